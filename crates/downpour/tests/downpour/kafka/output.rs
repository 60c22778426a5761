//! KafkaOutput.

use bytes::Bytes;
use downpour_connectors::{Console, Output};
use downpour_engine::sink::Prepared;
use downpour_formats::{Column, Properties, Type, Zone};

use super::broker::{LIVE, SHARED, until_saved};
use crate::support::{Process, Sandbox};

/// Copies the file `rows`.
pub fn copy(sandbox: &Sandbox, follow: bool, properties: &str, options: &str) -> Process {
    let script = format!(
        "CREATE INPUT STREAM s (k STRING, v STRING) SERDE JsonSerDe
          SOURCE FileInput PROPERTIES (path = 'rows', follow = '{follow}');
        CREATE OUTPUT STREAM o (k STRING, v STRING) SERDE CSVSerDe SINK KafkaOutput PROPERTIES (KAFKA, {properties});
        INSERT INTO o SELECT * FROM s;"
    );
    SHARED.job(sandbox, &script, options)
}

#[test]
fn keys_go_where_java_would_put_them() {
    const SHORT_QUEUE: &str = "kafka.queue.buffering.max.messages = '50'";
    let mut rows: Vec<(Option<String>, String)> =
        (0..300).map(|row| (Some(format!("键{}", row * row)), row.to_string())).collect();
    rows.extend([(None, "no key".into()), (Some(String::new()), "empty key".into())]);
    let mut input: String = rows.iter().map(|(k, v)| format!("{}\n", serde_json::json!({"k": k, "v": v}))).collect();
    input += &format!("{{\"v\": \"{}\"}}\n", "x".repeat(1_000_000));
    let mut expected: Vec<_> =
        rows.iter().map(|(k, v)| (k.clone(), format!("{},{v}", k.as_deref().unwrap_or("")))).collect();
    expected.sort();
    let ways = [("exactlyOnce", "--checkpoint saved"), ("exactlyOnce", ""), ("atLeastOnce", "--checkpoint saved")];
    for (index, (guarantee, options)) in ways.into_iter().enumerate() {
        let (sandbox, topic) = (Sandbox::new(), format!("keyed{index}"));
        sandbox.write("rows", &input);
        SHARED.ask(&format!("create {topic} 7"));
        let properties = format!("topic = '{topic}', key = 'k', guarantee = '{guarantee}', {SHORT_QUEUE}");
        let ended = copy(&sandbox, false, &properties, options).wait().ok();
        assert_eq!(ended.ledger(), "read 303, filtered 0, late 0, bad 1, written 302");
        let messages = SHARED.read(&topic);
        let astray =
            messages.iter().find(|message| message.key.is_some() && message.partition != message.partition_in_java);
        assert!(astray.is_none(), "{astray:?}");
        let mut found: Vec<_> = messages.into_iter().map(|message| (message.key, message.value)).collect();
        found.sort();
        assert_eq!(found, expected);
    }
}

#[test]
fn checkpointed_output_outlives_its_transaction() {
    const OUTPUT: &str = "topic = 'outlived'";
    let sandbox = Sandbox::new();
    SHARED.ask("create outlived 1");
    sandbox.write("rows", "");
    let mut job = copy(&sandbox, true, OUTPUT, LIVE);
    job.url();
    job.end_with(libc::SIGINT).ok();

    // Two messages fill a batch and are written. The third lingers, so the transaction stays open.
    let lingering = "kafka.batch.num.messages = '2', kafka.linger.ms = '7000', kafka.transaction.timeout.ms = '8000'";
    sandbox.write("rows", "{\"v\": \"1\"}\n{\"v\": \"2\"}\n{\"v\": \"3\"}\n");
    let mut job = copy(&sandbox, true, &format!("{OUTPUT}, {lingering}"), LIVE);
    until_saved(&mut job, &sandbox, 3, 0);
    let is_written = || SHARED.ask("written outlived") != ["0"];
    job.until("an open transaction", |_| is_written().then_some(()));
    job.end_with(libc::SIGKILL);
    // This read waits until the broker has timed the transaction out.
    assert_eq!(SHARED.values("outlived"), [""; 0]);
    for _ in 0..2 {
        copy(&sandbox, false, OUTPUT, "--checkpoint saved").wait().ok();
        assert_eq!(SHARED.values("outlived"), [",1", ",2", ",3"]);
    }
}

#[test]
fn a_commit_that_kafka_has_forgotten_is_the_users_choice() {
    for (choice, expected) in [("skip", &[",1"][..]), ("send", &[",1", ",1"])] {
        let sandbox = Sandbox::new();
        sandbox.write("rows", "{\"v\": \"1\"}\n");
        let (topic, options) = (format!("forgotten-{choice}"), "--checkpoint saved --checkpoint-interval 1h");
        SHARED.ask(&format!("create {topic} 1"));
        let run = |more: &str| copy(&sandbox, false, &format!("topic = '{topic}'{more}"), options).wait();
        run("").ok();
        assert_eq!(SHARED.ask(&format!("expire {topic}")).len(), 1);
        run("").failed(1, &["cannot tell whether the topic", "onUnknownCommit"]);
        run(&format!(", onUnknownCommit = '{choice}'")).ok();
        assert_eq!(SHARED.values(&topic), expected);
    }
}

/// A KafkaOutput of lines, outside any job.
pub fn line_output(pairs: &[(&str, &str)]) -> Output {
    let (columns, zone) = ([Column::new("line", Type::String)], Zone::default());
    let format = downpour_formats::serde("LineSerDe", &columns, Properties::new("", vec![], vec![]), &zone).unwrap();
    let properties =
        Properties::new("", pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect(), vec![]);
    let console = &Console::default();
    let spec =
        downpour_connectors::OutputSpec { stream: "o", columns: &columns, format: &format, zone: &zone, console };
    downpour_connectors::output("KafkaOutput", &spec, properties).unwrap()
}

/// What a new process does with a parcel of the checkpoint 7. Returns the records that it rejects.
pub fn commit(topic: &str, parcel: &'static [u8]) -> Vec<Bytes> {
    let mut sink = line_output(&[("brokers", &SHARED.address), ("topic", topic), ("onUnknownCommit", "send")]).sink;
    sink.commit(&Prepared { checkpoint: 7, data: parcel.into() }).unwrap();
    sink.rejected().into_iter().map(|letter| letter.record).collect()
}

#[test]
fn prepared_output_of_version_1_is_committed_once() {
    /// The key `k` with `one`, and `two` without a key, in a zstd frame of one raw block.
    const PARCEL: &[u8] = b"\x01\x0adownpour-1\x06stored\x20\x28\xb5\x2f\xfd\x20\x17\xb9\0\0\
        \x01\0\0\0\x03\0\0\0kone\xff\xff\xff\xff\x03\0\0\0two";
    SHARED.ask("create stored 1");
    for _ in 0..2 {
        assert!(commit("stored", PARCEL).is_empty());
    }
    let found: Vec<_> = SHARED.read("stored").into_iter().map(|message| (message.key, message.value)).collect();
    assert_eq!(found, [(Some("k".into()), "one".into()), (None, "two".into())]);
}

#[test]
fn prepared_output_of_version_3_is_committed_once_even_if_its_partition_is_gone() {
    /// Two batches. For the partition 1: `one`, without a key and with the header `h=1`. For the partition 5, as a zstd
    /// frame of one raw block: the key `k` with `two`.
    const PARCEL: &[u8] = b"\x03\x0adownpour-3\x07batched\
        \x01\x01\x4b\x01\x00\x0e\x1a\0\0\0\x01\x06one\x02\x02h\x021\
        \x05\x01\x48\x00\x04\x14\x28\xb5\x2f\xfd\x20\x0b\x59\0\0\x14\0\0\0\x02k\x06two\0";
    SHARED.ask("create batched 2");
    for _ in 0..2 {
        assert!(commit("batched", PARCEL).is_empty());
    }
    let mut found = SHARED.ask("read batched");
    found.sort();
    assert_eq!(found, ["0 6b 74776f 0", "1 - 6f6e65 -1 h=31"]);
}
