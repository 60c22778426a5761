//! Tables, tombstones and change events.

use super::broker::{LIVE, SHARED, dead_letters, hex, until_saved};
use crate::support::{Ended, Sandbox};

/// Loads the table `t (id, v, ...)` from all of a topic, and prints `v` for each of `ids`.
pub fn look_up(sandbox: &Sandbox, table: &str, properties: &str, ids: &str) -> Ended {
    sandbox.write("ids", ids.replace(' ', "\n"));
    let ty = table.split([' ', ',']).nth(1).unwrap();
    let script = format!(
        "CREATE TABLE t {table} SOURCE KafkaInput PROPERTIES (KAFKA, start = 'earliest', end = 'latest', {properties});
        CREATE INPUT STREAM s (id {ty}) SOURCE FileInput PROPERTIES (path = 'ids');
        SELECT s.id, t.v FROM s LEFT JOIN t ON s.id = t.id;"
    );
    SHARED.job(sandbox, &script, "").wait()
}

fn fill(topic: &str, messages: &[(Option<&str>, Option<&str>)]) {
    let word = |text: Option<&str>| text.map_or("-".into(), hex);
    let words = Vec::from_iter(messages.iter().map(|&(key, value)| (word(key), word(value))));
    SHARED.ask(&format!("create {topic} 1"));
    SHARED.send_keyed(topic, &Vec::from_iter(words.iter().map(|(key, value)| (&**key, &**value))));
}

#[test]
fn a_table_is_loaded_to_its_present_end_and_then_follows_deletions() {
    let sandbox = Sandbox::new();
    SHARED.ask("create prices 2");
    SHARED.send("prices", 0, &["tea,1", "rice,2", "tea,3"]);
    sandbox.write("sold", "tea\nrice\n");
    let script = "CREATE TABLE prices (item STRING, price INT, PRIMARY KEY (item))
          SOURCE KafkaInput PROPERTIES (KAFKA, topic = 'prices', start = 'earliest');
        CREATE INPUT STREAM sold (item STRING) SOURCE FileInput PROPERTIES (path = 'sold', follow = 'true');
        SELECT s.item, p.price FROM sold s LEFT JOIN prices p ON s.item = p.item;";
    let mut job = SHARED.job(&sandbox, script, LIVE);
    until_saved(&mut job, &sandbox, 5, 2);
    SHARED.send_keyed("prices", &[(&hex("tea"), "-")]);
    until_saved(&mut job, &sandbox, 6, 2);
    assert_eq!(job.end_with(libc::SIGINT).ok().stdout, "tea,3\nrice,2\n");

    sandbox.append("sold", "tea\nrice\n");
    let mut job = SHARED.job(&sandbox, script, LIVE);
    until_saved(&mut job, &sandbox, 8, 2);
    assert_eq!(job.end_with(libc::SIGINT).ok().stdout, "tea,\nrice,2\n");
}

#[test]
fn a_tombstone_deletes_by_its_key_unless_told_otherwise() {
    const TABLE: &str = "(id INT, v STRING, PRIMARY KEY (id))";
    let wrapped = r#"{"schema": {"type": "struct"}, "payload": {"id": 4}}"#;
    let mut messages = Vec::from_iter(["1,a", "2,b", "3,c", "4,d", "5,e"].map(|row| (Some(&row[..1]), Some(row))));
    messages
        .extend([Some("1"), Some("2"), Some(r#"{"ID": 3}"#), Some(wrapped), Some("five"), None].map(|key| (key, None)));
    messages.push((Some("2"), Some("2,back")));
    fill("deleted", &messages);
    let sandbox = Sandbox::new();
    let ended = look_up(&sandbox, TABLE, "topic = 'deleted'", "1 2 3 4 5").ok();
    assert_eq!(ended.stdout, "1,\n2,back\n3,\n4,\n5,e\n");
    let letters = dead_letters(&sandbox, "job.cql");
    assert!(letters.len() == 2 && letters[0].0.contains("\"five\" is not an INT"), "{letters:?}");
    assert_eq!(letters[1].0, "the tombstone has no key");

    assert_eq!(look_up(&sandbox, TABLE, "topic = 'deleted', onTombstone = 'skip'", "1").ok().stdout, "1,a\n");
    look_up(&sandbox, TABLE, "topic = 'deleted', onTombstone = 'fail'", "1").failed(1, &["deleted-0 has a tombstone"]);
}

#[test]
fn written_tombstones_delete_from_a_table() {
    let sandbox = Sandbox::new();
    SHARED.ask("create erased 1");
    sandbox.write("changes", "a,1,false\nb,2,\na,,true\n,3,true\n");
    let script =
        "CREATE INPUT STREAM s (id STRING, v INT, gone BOOLEAN) SOURCE FileInput PROPERTIES (path = 'changes');
        CREATE OUTPUT STREAM o (id STRING, v INT, gone BOOLEAN) SINK KafkaOutput
          PROPERTIES (KAFKA, topic = 'erased', keyColumn = 'id', tombstoneColumn = 'gone');
        INSERT INTO o SELECT * FROM s;";
    SHARED.job(&sandbox, script, "--checkpoint saved").wait().ok();
    assert_eq!(SHARED.ask("read erased"), ["0 61 31 0", "0 62 32 0", "0 61 - 0"]);
    assert_eq!(dead_letters(&sandbox, "saved")[0].0, "a tombstone needs a key, but this one is NULL");
    let ended = look_up(&sandbox, "(id STRING, v INT, PRIMARY KEY (id))", "topic = 'erased', keyColumn = 'id'", "a b");
    assert_eq!(ended.ok().stdout, "a,\nb,2\n");
}

#[test]
fn the_example_of_change_events_runs() {
    let row = |id, name| format!(r#"{{"id": {id}, "name": "{name}", "credit": "12.50"}}"#);
    let event = |op, before: &str, after: &str| format!(r#"{{"op": "{op}", "before": {before}, "after": {after}}}"#);
    let events = [
        event("r", "null", &row(1, "Ann")),
        event("c", "null", &row(2, "Bob")),
        event("c", "null", &row(3, "Cy")),
        event("c", "null", &row(4, "Di")),
        event("u", "null", &row(1, "Anne")),
        event("u", &row(2, "Bob"), &row(5, "Bob")),
        event("d", &row(3, "Cy"), "null"),
        event("t", "null", "null"),
    ];
    let mut messages = Vec::from_iter(events.iter().map(|event| (None, Some(&**event))));
    // Compaction has left only the second of these deletions' two messages.
    messages.extend([(Some(r#"{"id": 3}"#), None), (Some(r#"{"id": 4}"#), None)]);
    fill("shop.public.customers", &messages);
    let (sandbox, script) = (Sandbox::new(), include_str!("../../../../../examples/kafka_customers.cql"));
    sandbox.write("visits.txt", "1\n2\n3\n4\n5\n");
    let mut job = SHARED.job(&sandbox, script, &format!("--set brokers={} {LIVE}", SHARED.address));
    job.until("five rows", |job| (job.stdout().matches('\n').count() == 5).then_some(()));
    assert_eq!(job.end_with(libc::SIGINT).ok().stdout, "1,Anne,12.50\n2,,\n3,,\n4,,\n5,Bob,12.50\n");
    let letters = dead_letters(&sandbox, "saved");
    assert!(letters.len() == 1 && letters[0].0.contains("was truncated"), "{letters:?}");
}
