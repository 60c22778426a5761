//! Jobs that log in to real servers with Kerberos.

use super::realm::{REALM, Realm, User};
use crate::hbase;
use crate::kafka::broker::SHARED as KAFKA;
use crate::server::{Restart, Server};
use crate::support::{Ended, Sandbox};

/// Copies lines of two fields.
fn copy(user: &User, source: &str, sink: &str) {
    let script = format!(
        "CREATE INPUT STREAM lines (id STRING, word STRING) SERDE CsvSerDe {source};
         CREATE OUTPUT STREAM copies (id STRING, word STRING) {sink};
         INSERT INTO STREAM copies SELECT * FROM lines;"
    );
    user.sandbox.write("job.cql", script);
}

const FILE: &str = "SOURCE FileInput PROPERTIES (path = 'lines')";
const CONSOLE: &str = "SERDE CsvSerDe SINK ConsoleOutput";

fn send(user: &User, sink: &str) -> Ended {
    user.sandbox.write("lines", "1,rain\n");
    copy(user, FILE, sink);
    user.run("run job.cql")
}

#[test]
fn kafka_is_written_to_with_a_keytab_and_read_with_a_ticket() {
    KAFKA.ask("create kerberos 1");
    let login = "kafka.security.protocol = 'sasl_plaintext', kafka.sasl.mechanism = 'GSSAPI'";
    let place = |more: &str| {
        format!("PROPERTIES (brokers = '{}', topic = 'kerberos', {login}{more})", KAFKA.server.addresses[4])
    };
    let sink = |more: &str| format!("SERDE CsvSerDe SINK KafkaOutput {}", place(more));
    let keytab = format!(", kafka.sasl.kerberos.keytab = {:?}", REALM.keytab("etl"));
    let service = REALM.user(Sandbox::new());
    send(&service, &sink("")).failed(1, &["No Kerberos credentials", "kinit"]);
    send(&service, &sink(&format!("{keytab}, kafka.sasl.kerberos.service.name = 'storm'")))
        .failed(1, &["refused the login"]);
    send(&REALM.expired(), &sink("")).failed(1, &["the Kerberos ticket has expired"]);
    copy(&service, FILE, &sink(&keytab));
    service.run("run job.cql --checkpoint saved").ok();
    assert_eq!(KAFKA.values("kerberos"), ["1,rain"]);

    let bob = REALM.logged_in("bob");
    copy(&bob, &format!("SOURCE KafkaInput {}", place(", start = 'earliest'")), CONSOLE);
    let mut job = bob.sandbox.spawn(&mut bob.command("run job.cql --listen 0"));
    job.until("the row", |job| (job.stdout() == "1,rain\n").then_some(()));
}

#[test]
fn hbases_gateway_is_written_to_beyond_a_tickets_life_and_an_outage_of_the_kdc() {
    let (hbase, realm) = (hbase::SHARED.read(), Realm(Server::new("kerberos")));
    hbase.create_table("kerberos");
    let sink = |login: &str| {
        hbase.sink("kerberos", &format!("key = 'id', family = 'f'{login}")).replace(hbase.url(), &hbase.0.addresses[1])
    };
    let bob = realm.logged_in("bob");
    send(&bob, &sink("")).failed(1, &["HTTP 401", "\"kerberos\""]);
    send(&bob, &sink(", kerberos = true")).ok();
    assert_eq!(hbase.show("kerberos"), "1 f:word=rain");

    let service = realm.user(Sandbox::new());
    service.sandbox.write("lines", "2,hail\n");
    copy(&service, &FILE.replace(')', ", follow = true)"), &sink(&format!(", keytab = {:?}", realm.keytab("brief"))));
    let mut job = service.sandbox.spawn(&mut service.command("run job.cql --listen 0 --checkpoint-interval 20ms"));
    job.until("the first row", |_| hbase.scan("kerberos").contains_key("2").then_some(()));
    let witness = realm.logged_in("brief");
    realm.0.restart_around(&mut || {
        witness.outlive_ticket();
        send(&witness, &sink(", kerberos = true")).failed(1, &["the Kerberos ticket has expired", "keytab"]);
        job.until("its own ticket to run out", |job| {
            service.sandbox.append("lines", "3,snow\n");
            job.stderr().contains("Cannot contact any KDC").then_some(())
        });
    });
    service.sandbox.append("lines", "4,sleet\n");
    job.until("the last row", |_| hbase.scan("kerberos").contains_key("4").then_some(()));
    job.end_with(libc::SIGINT).ok();
}

#[test]
fn hdfs_takes_files_and_checkpoints_from_a_keytab_and_gives_them_to_a_ticket() {
    let realm = Realm(Server::new("hdfs-kerberos"));
    let (root, keytab) = (format!("hdfs://{}", realm.0.addresses[0]), realm.keytab("etl"));
    let protection = "'hadoop.dfs.data.transfer.protection' = 'privacy'";
    let place = |login: &str| format!("PROPERTIES (path = '{root}/out', {protection}{login})");
    let sink = |login: &str| format!("SERDE CsvSerDe SINK FileOutput {}", place(login));
    let service = realm.user(Sandbox::new());
    send(&service, &sink("")).failed(1, &["\"kerberos\""]);
    send(&service, &sink(&format!(", keytab = {keytab:?}"))).failed(2, &["principal"]);

    service.sandbox.write("lines", "1,rain\n");
    copy(&service, FILE, &sink(&format!(", principal = 'etl/localhost', keytab = {keytab:?}")));
    let login = format!("principal=etl/localhost&keytab={}", keytab.display());
    let run = format!("run job.cql --checkpoint {root}/saved?{login}&hadoop.dfs.data.transfer.protection=privacy");
    service.run(&run).ok();
    service.run(&run).ok().said("had finished at checkpoint");

    let read = |user: User| {
        copy(&user, &format!("SOURCE FileInput {}", place(", kerberos = true")), CONSOLE);
        user.run("run job.cql")
    };
    assert_eq!(read(realm.logged_in("bob")).ok().stdout, "1,rain\n");
    read(realm.expired()).failed(1, &["the Kerberos ticket has expired"]);
    send(&realm.logged_in("bob"), &sink(", kerberos = true").replace("/out", "/more"))
        .failed(1, &["Permission denied: user=bob"]);
}
