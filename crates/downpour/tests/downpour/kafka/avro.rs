//! AvroSerDe, against Apicurio Registry and the bytes of Apache Avro's Java library.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::broker::{LIVE, SHARED, dead_letters, hex, until_saved};
use super::tables::look_up;
use crate::cases::repository;
use crate::manual::Reader;
use crate::server::Server;
use crate::suites::{OUTAGE, with_dead_address};
use crate::support::Sandbox;

static REGISTRY: LazyLock<Server> = LazyLock::new(|| Server::new("schema-registry"));
/// One test at a time: a new registry may answer 500 to schemas that are registered at once.
static TURN: Mutex<()> = Mutex::new(());

/// Each value as Java encodes it, in hexadecimal.
fn in_java<const N: usize>(values: [(&str, &str); N]) -> [String; N] {
    let mut java = Command::new("java");
    java.args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp"]).arg(REGISTRY.home().join("avro/*"));
    java.arg(repository("crates/downpour/tests/downpour/kafka/Avro.java"));
    let printed = java.args(values.iter().flat_map(|&(schema, value)| [schema, value])).output().unwrap();
    assert!(printed.status.success(), "{}", String::from_utf8_lossy(&printed.stderr));
    Vec::from_iter(String::from_utf8(printed.stdout).unwrap().lines().map(str::to_owned)).try_into().unwrap()
}

/// Posts `body`, if there is one.
fn ask(path: &str, body: Option<Value>) -> Value {
    let url = format!("{}/{path}", REGISTRY.addresses[0]);
    let answer = match body {
        Some(body) => ureq::post(url).content_type("application/json").send(body.to_string()),
        None => ureq::get(url).call(),
    };
    serde_json::from_str(&answer.unwrap().body_mut().read_to_string().unwrap()).unwrap()
}

/// What begins a message of the schema that the registry has described so.
fn prefix(described: &Value) -> String {
    format!("00{:08x}", described["id"].as_u64().unwrap())
}

fn register(subject: &str, schema: &str) -> String {
    prefix(&ask(&format!("subjects/{subject}/versions"), Some(json!({"schema": schema}))))
}

fn with_tls() -> String {
    format!("registry = '{}', registryCaFile = '{}'", REGISTRY.addresses[1], REGISTRY.folder.join("ca.pem").display())
}

fn send(topic: &str, values: &[String]) {
    SHARED.send_keyed(topic, &Vec::from_iter(values.iter().map(|value| ("-", &**value))));
}

fn written(topic: &str) -> Vec<String> {
    SHARED.ask(&format!("read {topic}")).iter().map(|line| line.split(' ').nth(2).unwrap().to_owned()).collect()
}

const OLD: &str = r#"{"type": "record", "name": "Order", "fields": [
    {"name": "id", "type": "int"}, {"name": "note", "type": "string"}, {"name": "weight", "type": "float"}]}"#;
const NEW: &str = r#"{"type": "record", "name": "Order", "namespace": "shop", "fields": [
    {"name": "unread", "type": {"type": "map", "values": {"type": "array", "items": ["null", "double", "bytes"]}}},
    {"name": "remark", "aliases": ["note"], "type": ["null", "string"], "default": null},
    {"name": "ID", "type": "long"},
    {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}},
    {"name": "tax", "type": {"type": "fixed", "name": "Tax", "size": 3, "logicalType": "decimal", "precision": 5, "scale": 3}},
    {"name": "day", "type": {"type": "int", "logicalType": "date"}},
    {"name": "clock", "type": {"type": "long", "logicalType": "time-micros"}},
    {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]}},
    {"name": "buyer", "type": ["null", {"type": "record", "name": "Buyer", "fields": [
        {"name": "city", "type": "string"}, {"name": "friend", "type": ["null", "Buyer"]}]}]},
    {"name": "tags", "type": {"type": "array", "items": "string"}}]}"#;
const ORDER: &str = r#"{"unread": {"a": [null, {"double": 1.5}, {"bytes": "x"}]}, "remark": {"string": "\u952e\n"},
    "ID": 9007199254740993, "price": "\u0001\u0000\u0000\u0000\u0000\u0000\u0000\u0000\u0001", "tax": "\u00ff\u00ff\u0085",
    "day": 19783, "clock": 32707250000, "ts": -1500, "state": "PAID",
    "buyer": {"shop.Buyer": {"city": "Oslo", "friend": {"shop.Buyer": {"city": "Rome", "friend": null}}}}, "tags": ["a", "b"]}"#;

#[test]
fn what_java_writes_is_read_by_field_name_and_tombstones_delete() {
    const KEY: &str = r#"{"type": "record", "name": "Key", "fields": [{"name": "id", "type": "int"}]}"#;
    const PAIR: &str = r#"{"type": "record", "name": "Pair", "fields": [{"name": "id", "type": "int"}, {"name": "v", "type": "string"}]}"#;
    let _turn = TURN.lock();
    let [old, new, key, one, two, three] = in_java([
        (OLD, r#"{"id": -1, "note": "", "weight": 0.1}"#),
        (NEW, ORDER),
        (KEY, r#"{"id": 1}"#),
        (PAIR, r#"{"id": 1, "v": "a"}"#),
        (PAIR, r#"{"id": 2, "v": "b"}"#),
        (PAIR, r#"{"id": 3, "v": "c"}"#),
    ]);
    let (sandbox, old_prefix) = (Sandbox::new(), register("old", OLD));
    SHARED.ask("create evolved 1");
    let bad = ["000000ffff02".into(), "00ffffffff02".into(), hex("{}"), old_prefix.clone() + "02feffffffffffffff7f"];
    send("evolved", &[&[old_prefix + &old, register("new", NEW) + &new][..], &bad].concat());
    let columns =
        "(id LONG, note STRING, weight FLOAT, price DECIMAL(30, 2), tax DECIMAL, day DATE, clock TIME, ts TIMESTAMP,
        state STRING, `buyer.city` STRING, `buyer.friend.city` STRING, tags STRING)";
    let script = format!(
        "CREATE INPUT STREAM s {columns} SERDE AvroSerDe PROPERTIES ({})
          SOURCE KafkaInput PROPERTIES (KAFKA, topic = 'evolved', start = 'earliest', end = 'latest');
        CREATE OUTPUT STREAM o {columns} SERDE CSVSerDe SINK ConsoleOutput;
        INSERT INTO o SELECT * FROM s;",
        with_tls()
    );
    let expected = "-1,,0.1,,,,,,,,,\n9007199254740993,\"键\n\",,184467440737095516.17,-0.123,2024-03-01,09:05:07,\
        1969-12-31 23:59:59.998 +0000,PAID,Oslo,Rome,\"[\"\"a\"\",\"\"b\"\"]\"\n";
    assert_eq!(SHARED.job(&sandbox, &script, "").wait().ok().stdout, expected);
    let reasons = [
        "the registry has no schema 65535",
        "the registry has no schema 4294967295",
        "it does not begin with the id of a schema",
        "column \"note\": the message ends too soon for its schema",
    ];
    assert_eq!(Vec::from_iter(dead_letters(&sandbox, "job.cql").into_iter().map(|(reason, _)| reason)), reasons);

    SHARED.ask("create pairs 1");
    let pair = register("pairs-value", PAIR);
    send("pairs", &[one, two, three].map(|value| pair.clone() + &value));
    SHARED.send_keyed("pairs", &[(&(register("pairs-key", KEY) + &key), "-"), (&hex("3"), "-")]);
    let table = format!("(id INT, v STRING, PRIMARY KEY (id)) SERDE AvroSerDe PROPERTIES ({})", with_tls());
    assert_eq!(look_up(&sandbox, &table, "topic = 'pairs'", "1 2 3").ok().stdout, "1,\n2,b\n3,\n");
}

#[test]
fn the_example_writes_what_java_would_and_registers_its_schema() {
    let _turn = TURN.lock();
    let (sandbox, script) = (Sandbox::new(), include_str!("../../../../../examples/kafka_avro.cql"));
    SHARED.ask("create payments 1");
    sandbox.write("payments.csv", "-300,键,-1.28,true,0.5,2024-03-01,2024-03-01 09:05:07.250\n7,,,,,,\n");
    let variables = format!("--set brokers={} --set registry={}", SHARED.address, REGISTRY.addresses[0]);
    SHARED.job(&sandbox, script, &format!("{variables} --checkpoint saved")).wait().ok();
    let registered = ask("subjects/payments-value/versions/latest", None);
    let full = r#"{"id": {"long": -300}, "payer": {"string": "\u952e"}, "amount": {"bytes": "\u0080"}, "paid": {"boolean": true},
        "risk": {"double": 0.5}, "due": {"int": 19783}, "ts": {"long": 1709283907250}}"#;
    let empty =
        r#"{"id": {"long": 7}, "payer": null, "amount": null, "paid": null, "risk": null, "due": null, "ts": null}"#;
    let fixed = NEW.replace(r#"{"type": "array", "items": "string"}"#, r#"["null", "int"]"#).replacen(
        r#"{"type": "map", "values": {"type": "array", "items": ["null", "double", "bytes"]}}"#,
        r#"["int", "null"]"#,
        1,
    );
    let order = r#"{"unread": null, "remark": {"string": "a"}, "ID": 1, "price": "\u0000\u0080", "tax": "\u00ff\u00ff\u0085",
        "day": 19783, "clock": 32707000000, "ts": -2000, "state": "PAID",
        "buyer": {"shop.Buyer": {"city": "Oslo", "friend": null}}, "tags": null}"#;
    let schema = registered["schema"].as_str().unwrap();
    let [full, empty, order] = in_java([(schema, full), (schema, empty), (&fixed, order)]);
    assert_eq!(written("payments"), [full, empty].map(|value| prefix(&registered) + &value));

    // With a fixed schema there is no prefix, and a row that it cannot hold is a dead letter.
    let columns = "(id INT, remark STRING, price DECIMAL, tax DECIMAL(5, 3), day DATE, clock TIME, ts TIMESTAMP,
        state STRING, `buyer.city` STRING)";
    let row = "1,a,1.28,-0.123,2024-03-01,09:05:07,1969-12-31 23:59:59.998 +0000,PAID,Oslo\n";
    sandbox.write("orders", [row, &row.replace("1.28", "1.281"), &row.replace("PAID", "LOST"), &row[1..]].concat());
    sandbox.write("order.avsc", &fixed);
    SHARED.ask("create bare 1");
    let avro = "SERDE AvroSerDe PROPERTIES (schemaFile = 'order.avsc')";
    let write = format!(
        "CREATE INPUT STREAM s {columns} SOURCE FileInput PROPERTIES (path = 'orders');
        CREATE OUTPUT STREAM o {columns} {avro} SINK KafkaOutput PROPERTIES (KAFKA, topic = 'bare');
        INSERT INTO o SELECT * FROM s;"
    );
    assert_eq!(SHARED.job(&sandbox, &write, "").wait().ok().ledger(), "read 4, filtered 0, late 0, bad 3, written 1");
    assert_eq!(written("bare"), [order]);
    let read = format!(
        "CREATE INPUT STREAM s {columns} {avro}
          SOURCE KafkaInput PROPERTIES (KAFKA, topic = 'bare', start = 'earliest', end = 'latest'); SELECT * FROM s;"
    );
    assert_eq!(SHARED.job(&sandbox, &read, "").wait().ok().stdout, row);

    // The subject now refuses a schema that its readers could not follow.
    let strict = ureq::put(format!("{}/config/payments-value", REGISTRY.addresses[0])).content_type("application/json");
    strict.send(r#"{"compatibility": "BACKWARD"}"#).unwrap();
    SHARED.job(&sandbox, &script.replace("id LONG", "id STRING"), &variables).wait().failed(1, &["refused the schema"]);
}

/// Stands before the registry, which cannot ask for a password by itself. It wants `ann` with `horse`.
struct Gate {
    url: String,
    is_down: Arc<AtomicBool>,
}

impl Gate {
    fn new() -> Self {
        let (listener, is_down) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicBool::new(false)));
        let (behind, path) = REGISTRY.addresses[0].trim_start_matches("http://").split_once('/').unwrap();
        let gate = Self { url: format!("http://{}/{path}", listener.local_addr().unwrap()), is_down: is_down.clone() };
        thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|client| _ = Self::serve(client, behind, is_down.load(Ordering::SeqCst)))
        });
        gate
    }

    fn serve(mut client: TcpStream, behind: &str, is_down: bool) -> io::Result<()> {
        let head: Vec<String> =
            BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let is_known = head.iter().any(|line| line.ends_with(": Basic YW5uOmhvcnNl"));
        if is_down || !is_known {
            // A proxy with nothing behind it may well say 404.
            return write!(client, "HTTP/1.1 {} No\r\nContent-Length: 0\r\n\r\n", if is_down { 404 } else { 401 });
        }
        let mut registry = TcpStream::connect(behind)?;
        write!(registry, "{}\r\nHost: {behind}\r\nConnection: close\r\n\r\n", head[0])?;
        io::copy(&mut registry, &mut client)?;
        client.shutdown(Shutdown::Both)
    }
}

#[test]
fn the_example_of_the_manual_logs_in_to_the_registry() {
    let (_turn, gate, mut reader) = (TURN.lock(), Gate::new(), Reader::of("docs/avro.md"));
    let payer = r#"{"type": "record", "name": "Payer", "fields": [{"name": "city", "type": "string"}]}"#;
    let fields = format!(r#"[{{"name": "id", "type": "long"}}, {{"name": "payer", "type": {payer}}}]"#);
    let prefix = register("transfers-value", &format!(r#"{{"type": "record", "name": "T", "fields": {fields}}}"#));
    SHARED.ask("create transfers 1");
    // The long 7, and a string of four bytes.
    send("transfers", &[format!("{prefix}0e08{}", hex("Oslo"))]);
    let brokers = format!("'{}', start = 'earliest', end = 'latest', connectTimeout = '2 minutes'", SHARED.address);
    reader.replace("https://registry:8081", &gate.url).replace("\"kafka:9092\"", brokers).follow();
    reader.run("echo 'SELECT * FROM transfers;' >>transfers.cql");
    reader.until("REGISTRY_PASSWORD=horse downpour run transfers.cql", "7,,Oslo\n");
}

fn numbers(serde: &str, properties: &str) -> String {
    format!(
        "CREATE INPUT STREAM s (n LONG) SERDE AvroSerDe PROPERTIES ({serde})
          SOURCE KafkaInput PROPERTIES ({properties}, topic = 'numbers', start = 'earliest'); SELECT * FROM s;"
    )
}

#[test]
fn a_wrong_registry_fails_at_the_start_and_an_outage_is_waited_out() {
    let _turn = TURN.lock();
    let (sandbox, gate) = (Sandbox::new(), Gate::new());
    SHARED.ask("create numbers 1");
    let login = |password| format!("registry = '{}', registryUser = 'ann', registryPassword = '{password}'", gate.url);
    let refused = SHARED.job(&sandbox, &numbers(&login("wrong-horse"), "KAFKA"), LIVE).wait();
    let told = [refused.failed(1, &["refused the login: 401"]), sandbox.run("explain job.cql").ok()];
    assert!(!format!("{told:?}").contains("horse"), "{told:?}");
    let untrusted = numbers(&format!("registry = '{}'", REGISTRY.addresses[1]), "KAFKA");
    SHARED.job(&sandbox, &untrusted, LIVE).wait().failed(1, &["is not trusted", "registryCaFile"]);
    with_dead_address(|address| {
        let hasty = format!("brokers = '{}', connectTimeout = '3s'", SHARED.address);
        let job = SHARED.job(&sandbox, &numbers(&format!("registry = 'http://{address}'"), &hasty), LIVE);
        job.wait().failed(1, &[&format!("cannot reach the schema registry at http://{address}")]);
    });

    let script = numbers(&login("horse"), "KAFKA");
    let mut job = SHARED.job(&sandbox, &script, LIVE);
    job.url();
    gate.is_down.store(true, Ordering::SeqCst);
    send("numbers", &[register("int", r#""int""#) + "02"]);
    job.says(OUTAGE);
    assert_eq!(job.end_with(libc::SIGINT).ok().ledger(), "read 0, filtered 0, late 0, bad 0, written 0");

    gate.is_down.store(false, Ordering::SeqCst);
    let mut job = SHARED.job(&sandbox, &script, LIVE);
    until_saved(&mut job, &sandbox, 1, 1);
    gate.is_down.store(true, Ordering::SeqCst);
    send("numbers", &[register("long", r#""long""#) + "04"]);
    job.says(OUTAGE);
    gate.is_down.store(false, Ordering::SeqCst);
    until_saved(&mut job, &sandbox, 2, 1);
    let ended = job.end_with(libc::SIGINT).ok().said("can reach the schema registry");
    assert_eq!((&*ended.stdout, ended.ledger()), ("1\n2\n", "read 2, filtered 0, late 0, bad 0, written 2"));
}
