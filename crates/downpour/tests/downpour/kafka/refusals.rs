//! What is wrong is said at the start, without any secret.

use super::broker::{PASSWORD, SHARED};
use crate::support::{Ended, Sandbox};

fn reading(properties: &str) -> String {
    format!(
        "CREATE INPUT STREAM s (line STRING) SERDE LineSerDe SOURCE KafkaInput PROPERTIES ({properties}); SELECT * FROM s;"
    )
}

fn writing(properties: &str) -> String {
    format!(
        "CREATE INPUT STREAM s (n INT) SOURCE RandomGen PROPERTIES (totalNumber = '1');
        CREATE OUTPUT STREAM o (n INT) SINK KafkaOutput PROPERTIES ({properties});
        INSERT INTO o SELECT 7 FROM s;"
    )
}

fn with_serde(script: fn(&str) -> String, serde: &str) -> String {
    script("brokers = 'b', topic = 't'").replace("LineSerDe", serde).replace("SINK", &format!("SERDE {serde} SINK"))
}

fn run(script: &str, line: &str) -> Ended {
    let sandbox = Sandbox::new();
    sandbox.write("job.cql", script);
    sandbox.run(line)
}

#[test]
fn wrong_properties_say_what_to_write() {
    let cases = [
        (reading("topic = 't', zookeepers = 'z:2181'"), "ZooKeeper is not used"),
        (reading("brokers = 'b'"), "needs the property \"topic\""),
        (reading("brokers = 'b', topic = 'a b'"), "the names of topics"),
        (reading("brokers = 'b', topicPattern = 'a)(b'"), "a regular expression"),
        (reading("brokers = 'b', topic = 't', start = 'yesterday'"), "must be earliest, latest, group"),
        (reading("brokers = 'b', topic = 't', start = 'group'"), "needs the property \"groupId\""),
        (reading("brokers = 'b', topic = 't', end = 'latest'"), "leaves nothing to read"),
        (reading("brokers = 'b', topic = 't', kafka.auto.offset.reset = 'latest'"), "use the property \"start\""),
        (reading("brokers = 'b', topic = 't', kafka.key.deserializer = '1'"), "the settings are librdkafka's"),
        (reading("brokers = 'b', topic = 't', kafka.fetch.max.byte = '1'"), "did you mean \"kafka.fetch.max.bytes\""),
        (reading("brokers = 'b', topic = 't', kafka.fetch.max.bytes = '0'"), "must be a whole number from 1 to"),
        (reading("brokers = 'b', topic = 't', kafka.ssl.keystore.location = 'a'"), "give PEM files"),
        (reading("brokers = 'b', topic = 't', kafka.security.protocol = 'sasl_ssl'"), "needed for a SASL login"),
        (reading("brokers = 'b:port', topic = 't'"), "must be hosts and ports"),
        (writing("brokers = 'b', topic = 't', kafka.acks = '1'"), "must be one of all"),
        (reading("brokers = 'b', topic = 't', offsetColumn = 'line'"), "needs a column of the type LONG"),
        (
            reading("brokers = 'b', topic = 't'").replace("LineSerDe", "CSVSerDe PROPERTIES (header = 'true')"),
            "no header line",
        ),
        (writing("brokers = 'b', topic = 'a,b'"), "the name of one topic"),
        (writing("brokers = 'b', topic = 't', key = 'm'"), "must be one of n"),
        (writing("brokers = 'b', topic = 't', key = 'n', tombstoneColumn = 'n'"), "of the type BOOLEAN"),
        (writing("brokers = 'b', topic = 't', headerColumns = 'm=x'"), "must be columns of the stream"),
        (reading("brokers = 'b', topic = 't', onTombstone = 'delete'"), "must be one of skip, fail"),
        (with_serde(reading, "AvroSerDe"), "needs the property \"registry\", \"schema\" or \"schemaFile\""),
        (with_serde(reading, "AvroSerDe PROPERTIES (schema = '{}')"), "is not an Avro schema"),
        (with_serde(reading, "AvroSerDe PROPERTIES (registry = 'http://a:b@c')"), "cannot hold a login"),
        (with_serde(writing, "AvroSerDe PROPERTIES (schema = '\"boolean\"')"), "cannot hold the type INT"),
        (with_serde(writing, "DebeziumSerDe"), "only reads"),
        (
            "CREATE INPUT STREAM s (n INT) SERDE AvroSerDe PROPERTIES (schema = '\"int\"')
              SOURCE FileInput PROPERTIES (path = 'job.cql'); SELECT * FROM s;"
                .into(),
            "needs a connector of messages",
        ),
    ];
    for (script, expected) in cases {
        run(&script, "explain job.cql").failed(2, &[expected]);
    }
}

#[test]
fn a_login_works_and_its_password_never_shows() {
    SHARED.ask("create guarded 1");
    let properties = |password: &str| {
        format!(
            "brokers = '{}', connectTimeout = '2 minutes', topic = 'guarded', zookeepers = 'z:2181', zkSyncTime = '1',
            kafka.security.protocol = 'sasl_plaintext', kafka.sasl.mechanism = 'PLAIN',
            kafka.sasl.username = 'ann', kafka.sasl.password = '{password}'",
            SHARED.guarded_address
        )
    };
    let backfill = |properties: &str| reading(&format!("{properties}, start = 'earliest', end = 'latest'"));
    let no_effect = "have no effect: zookeepers, zkSyncTime";
    let mut told = vec![run(&writing(&properties(PASSWORD)), "run job.cql --checkpoint saved").ok().said(no_effect)];
    assert_eq!(SHARED.values("guarded"), ["7"]);
    told.push(run(&backfill(&properties(PASSWORD)), "run job.cql").ok().said(no_effect));
    assert_eq!(told[1].stdout, "7\n");
    for script in [writing(&properties("wrong-horse")), backfill(&properties("wrong-horse"))] {
        told.push(run(&script, "run job.cql").failed(1, &["refused the login", "Invalid username or password"]));
        told.push(run(&script, "explain job.cql").ok());
    }
    told.iter().for_each(|ended| assert!(!format!("{ended:?}").contains("horse"), "{ended:?}"));
}

#[test]
fn tls_works_and_a_wrong_password_or_certificate_fails_at_the_start() {
    SHARED.ask("create secured 1");
    let file = |name: &str| SHARED.server.folder.join(name).display().to_string();
    let trust = format!(", kafka.ssl.ca.location = '{}'", file("ca.pem"));
    let at = |listener: usize| {
        let address = &SHARED.server.addresses[listener];
        format!("brokers = '{address}', connectTimeout = '2 minutes', topic = 'secured'")
    };
    let login = |mechanism: &str, password: &str| {
        format!(
            "{}, kafka.security.protocol = 'sasl_ssl', kafka.sasl.mechanism = '{mechanism}',
            kafka.sasl.username = 'ann', kafka.sasl.password = '{password}'",
            at(2)
        )
    };
    let certified = format!(
        "{}, kafka.security.protocol = 'ssl', kafka.ssl.certificate.location = '{}', kafka.ssl.key.location = '{}'",
        at(3),
        file("server.pem"),
        file("server.key")
    );
    let read =
        |properties: String| run(&reading(&(properties + ", start = 'earliest', end = 'latest'")), "run job.cql");
    run(&writing(&(login("SCRAM-SHA-512", PASSWORD) + &trust)), "run job.cql --checkpoint saved").ok();
    for properties in [login("PLAIN", PASSWORD), login("SCRAM-SHA-256", PASSWORD), certified] {
        assert_eq!(read(properties + &trust).ok().stdout, "7\n");
    }
    let refused =
        read(login("SCRAM-SHA-256", "wrong-horse") + &trust).failed(1, &["refused the login", "invalid credentials"]);
    assert!(!refused.stderr.contains("horse"), "{}", refused.stderr);
    run(&writing(&login("PLAIN", PASSWORD)), "run job.cql").failed(1, &["is not trusted", "certificate verify failed"]);

    // The certificate names only the address.
    let by_name = login("PLAIN", PASSWORD).replace("127.0.0.1", "localhost");
    read(by_name.clone() + &trust).failed(1, &["is not trusted", "localhost"]);
    for leniency in [
        format!("{trust}, kafka.ssl.endpoint.identification.algorithm = 'none'"),
        ", kafka.enable.ssl.certificate.verification = 'false'".into(),
    ] {
        assert_eq!(read(by_name.clone() + &leniency).ok().stdout, "7\n");
    }
    let in_the_clear = at(2).replace("2 minutes", "300ms");
    read(in_the_clear).failed(1, &["cannot reach Kafka", "kafka.security.protocol"]);
}
