//! KafkaInput.

use super::broker::{LIVE, SHARED, dead_letters, hex, sorted, until_saved};
use crate::insight;
use crate::support::{Ended, Process, Sandbox, signal, wait_for};

/// Prints each message.
fn echo(sandbox: &Sandbox, properties: &str, options: &str) -> Process {
    let script = format!(
        "CREATE INPUT STREAM s (line STRING) SERDE LineSerDe SOURCE KafkaInput PROPERTIES (KAFKA, {properties});
        SELECT line FROM s;"
    );
    SHARED.job(sandbox, &script, options)
}

fn backfill(properties: &str) -> Ended {
    echo(&Sandbox::new(), properties, "").wait()
}

#[test]
fn a_message_is_one_record_and_gaps_are_passed() {
    let (kafka, sandbox) = (&*SHARED, Sandbox::new());
    kafka.ask("create awkward 1");
    let values: [Option<&[u8]>; 8] = [
        Some(b"1,plain"),
        Some(b"2,\"two\nlines\"\n"),
        Some(b"3,\"open"),
        Some(b"4,closed\""),
        None,
        Some(b""),
        Some(b"5,a\n6,b"),
        Some(b"7,\xff"),
    ];
    kafka.send_as("awkward", "none", values.map(|value| (0, None, value)));
    kafka.send_as("awkward", "abort", [(0, None, Some(&b"8,aborted"[..]))]);
    kafka.send_as("awkward", "commit", [(0, None, Some(&b"9,committed"[..])), (0, None, Some(b"bad"))]);
    kafka.send_as("awkward", "abort", [(0, None, Some(&b"10,aborted"[..]))]);
    let script = "CREATE INPUT STREAM s (n INT, t STRING) SERDE CSVSerDe SOURCE KafkaInput
          PROPERTIES (KAFKA, topic = 'awkward', groupId = 'awkward', fromBeginning = 'true', end = 'latest',
                        checkTopicId = 'false');
        CREATE OUTPUT STREAM o (n INT, t STRING) SERDE JsonSerDe SINK ConsoleOutput;
        INSERT INTO o SELECT * FROM s;";
    let ended = kafka.job(&sandbox, script, "--checkpoint saved").wait().ok();
    let rows = [r#"1,"t":"plain""#, r#"2,"t":"two\nlines""#, r#"4,"t":"closed\"""#, r#"9,"t":"committed""#];
    assert_eq!(ended.stdout, rows.map(|row| format!("{{\"n\":{row}}}\n")).concat());
    assert_eq!(ended.ledger(), "read 10, filtered 1, late 0, bad 5, written 4");

    let letters = sandbox.run("dead-letters saved").ok().stdout;
    let origins: Vec<_> =
        letters.lines().filter_map(|line| line.strip_prefix("awkward-0:")?.split(':').next()).collect();
    assert_eq!(origins, ["2", "5", "6", "7", "11"], "{letters}");
    assert_eq!(kafka.offsets("awkward"), ["awkward-0=15"]);
    // Version 1 of a position: the run has begun, and ends at `latest`, which was 15. Later releases must read it.
    let position = &sandbox.manifest("saved").unwrap().sources["s"].partitions["awkward-0"].position;
    assert_eq!((position.offset, &position.resume[..]), (15, &b"\x01\x01\x01\x01\x0f"[..]));
}

#[test]
fn the_envelope_can_be_read_as_columns() {
    SHARED.ask("create labelled 2");
    // The values are `1,a`, `bad`, none, `2,b` and `3,c`; the keys `k`, none, `k`, one that is not UTF-8, and none.
    SHARED.ask("send labelled none 1,1000,312c61,6b 1,2000,626164 1,3000,-,6b 1,4000,322c62,ff 1,5000,332c63");
    let script = "CREATE INPUT STREAM s (k STRING, n INT, p INT, ts TIMESTAMP, t STRING, o LONG, name STRING, WATERMARK FOR ts AS ts)
          SOURCE KafkaInput PROPERTIES (KAFKA, topic = 'labelled', start = 'earliest', end = 'latest', keyColumn = 'k',
            partitionColumn = 'p', timestampColumn = 'ts', offsetColumn = 'o', topicColumn = 'name');
        SELECT name, p, o, k, t, ts FROM s;";
    let ended = SHARED.job(&Sandbox::new(), script, "").wait().ok().said("labelled-1 has tombstones");
    assert_eq!(
        ended.stdout,
        "labelled,1,0,k,a,1970-01-01 00:00:01.000 +0000\nlabelled,1,4,,c,1970-01-01 00:00:05.000 +0000\n"
    );
    assert_eq!(ended.ledger(), "read 5, filtered 1, late 0, bad 2, written 2");
}

#[test]
fn headers_are_read_and_written() {
    let (sandbox, [a, b]) = (Sandbox::new(), ["a", "键"].map(hex));
    SHARED.ask("create headed 1");
    SHARED.ask("create reheaded 1");
    let headers = [&format!("trace-id={a},other=ff,trace-id={b},tenant={a}"), "tenant=", "tenant=-", "trace-id=ff"];
    SHARED.ask(&format!(
        "send headed none 0,-,31,-,{} 0,-,32,-,{} 0,-,33,-,{} 0,-,34,-,{} 0,-,35",
        headers[0], headers[1], headers[2], headers[3]
    ));
    let script = "CREATE INPUT STREAM s (trace STRING, n INT, tenant STRING) SOURCE KafkaInput PROPERTIES (KAFKA,
          topic = 'headed', start = 'earliest', end = 'latest', headerColumns = 'trace=trace-id, tenant');
        CREATE OUTPUT STREAM o (n INT, k INT, trace STRING, tenant STRING) SINK KafkaOutput PROPERTIES (KAFKA,
          topic = 'reheaded', keyColumn = 'k', headerColumns = 'trace=Trace, tenant');
        INSERT INTO o SELECT n, n + 1, trace, tenant FROM s;";
    SHARED.job(&sandbox, script, "--checkpoint saved").wait().ok();
    let expected = [&*format!("0 32 31 0 Trace={b} tenant={a}"), "0 33 32 0 tenant=", "0 34 33 0", "0 36 35 0"];
    assert_eq!(SHARED.ask("read reheaded"), expected);
    assert_eq!(dead_letters(&sandbox, "saved"), [("the header \"trace-id\" is not valid UTF-8".into(), "4".into())]);
}

#[test]
fn offsets_that_compaction_has_removed_are_passed() {
    SHARED.ask("create compacted 1 cleanup.policy compact segment.ms 1000 min.cleanable.dirty.ratio 0");
    // A later time begins a new segment, and only closed ones are cleaned.
    SHARED.ask("send compacted none 0,1000,30,61 0,1000,31,62 0,1000,32,62 0,1000,33,61 0,1000,34,62");
    SHARED.ask("send compacted none 0,9000,35,63");
    wait_for("compaction", || (SHARED.values("compacted") == ["3", "4", "5"]).then_some(()));
    let read = backfill("topic = 'compacted', groupId = 'compacted', start = 'compacted-0=1', end = 'latest'");
    assert_eq!(read.ok().stdout, "3\n4\n5\n");
    assert_eq!(SHARED.offsets("compacted"), ["compacted-0=6"]);
}

#[test]
fn every_compression_is_read() {
    SHARED.ask("create packed 1");
    let values = ["gzip", "lz4", "snappy", "zstd"].map(|codec| codec.repeat(100));
    for value in &values {
        SHARED.send_as("packed", &value[..value.len() / 100], [(0, None, Some(value.as_bytes()))]);
    }
    assert_eq!(sorted(&backfill("topic = 'packed', start = 'earliest', end = 'latest'").ok().stdout), values);
}

#[test]
fn it_starts_and_ends_where_it_is_told() {
    let kafka = &*SHARED;
    for (topic, values) in [("span.a", ["a0", "a1", "a2", "a3"]), ("span.b", ["b0", "b1", "b2", "b3"])] {
        kafka.ask(&format!("create {topic} 2"));
        let timed = values.iter().zip(0..).map(|(value, at)| (at % 2, Some(1000 * at as i64), Some(value.as_bytes())));
        kafka.send_as(topic, "none", timed);
    }
    kafka.ask("create span.ab 1");
    kafka.send("span.ab", 0, &["stranger"]);
    let cases = [
        ("topic = 'span.a, span.b', start = 'earliest', end = 'latest'", "a0 a1 a2 a3 b0 b1 b2 b3"),
        ("topicPattern = 'span[.].', start = '1970-01-01T08:00:01+08:00', end = '3000'", "a1 a2 b1 b2"),
        ("topic = 'span.a', start = '2500', end = 'latest'", "a3"),
        ("topic = 'span.a,span.b', start = 'span.a-0=1, span.a-1=2, span.b-1=1', end = 'latest'", "a2 b0 b2 b3"),
        // The second run of a group goes on from the first.
        ("topic = 'span.a', groupId = 'span', fromBeginning = 'true', end = '1000'", "a0"),
        ("topic = 'span.a', groupId = 'span', end = 'latest'", "a1 a2 a3"),
        ("topic = 'span.b', groupId = 'span', end = 'latest'", ""),
    ];
    for (properties, expected) in cases {
        assert_eq!(sorted(&backfill(properties).ok().stdout).join(" "), expected, "{properties}");
    }
    assert_eq!(kafka.offsets("span.a"), ["span.a-0=2", "span.a-1=2"]);
    backfill("topic = 'span.a', start = 'span.a-2=0'").failed(1, &["span.a-2, which is not a partition"]);
    backfill("topic = 'span.a', start = 'span.a-0=9'").failed(1, &["span.a-0 has no offset 9", "ends at 2"]);
}

#[test]
fn new_partitions_are_read_from_their_first_message() {
    const INPUT: &str =
        "topicPattern = 'growing.*', start = 'latest', groupId = 'growing', discoveryInterval = '100ms'";
    let (kafka, sandbox) = (&*SHARED, Sandbox::new());
    kafka.ask("create growing 2");
    kafka.send("growing", 0, &["before the start"]);
    let mut job = echo(&sandbox, INPUT, LIVE);
    until_saved(&mut job, &sandbox, 0, 2);
    kafka.ask("grow growing 3");
    kafka.send("growing", 2, &["new partition"]);
    kafka.ask("create growing-too 1");
    kafka.send("growing-too", 0, &["new topic"]);
    until_saved(&mut job, &sandbox, 2, 4);
    job.until("the group's offsets", |_| (kafka.offsets("growing-too") == ["growing-too-0=1"]).then_some(()));
    assert_eq!(sorted(&job.end_with(libc::SIGKILL).stdout), ["new partition", "new topic"]);

    kafka.ask("grow growing 4");
    kafka.send("growing", 3, &["added while stopped"]);
    kafka.send("growing", 1, &["empty until now"]);
    let mut job = echo(&sandbox, INPUT, LIVE);
    until_saved(&mut job, &sandbox, 4, 5);
    assert_eq!(sorted(&job.end_with(libc::SIGINT).ok().stdout), ["added while stopped", "empty until now"]);
    assert_eq!(kafka.offsets("growing"), ["growing-0=1", "growing-1=1", "growing-2=1", "growing-3=1"]);
}

#[test]
fn a_lost_range_stops_the_job_unless_it_may_be_skipped() {
    const INPUT: &str = "topic = 'trimmed', start = 'earliest'";
    let (kafka, sandbox) = (&*SHARED, Sandbox::new());
    kafka.ask("create trimmed 1");
    kafka.send("trimmed", 0, &["0", "1"]);
    let mut job = echo(&sandbox, INPUT, LIVE);
    until_saved(&mut job, &sandbox, 2, 1);
    job.end_with(libc::SIGINT).ok();
    kafka.send("trimmed", 0, &["2", "3", "4", "5", "6"]);
    kafka.ask("trim trimmed 5");

    let loss = "the offsets 2 to 4 of trimmed-0 were removed";
    assert_eq!(echo(&sandbox, INPUT, LIVE).wait().failed(1, &[loss, "onLostOffsets"]).stdout, "");
    let skipping =
        echo(&sandbox, &format!("{INPUT}, onLostOffsets = 'earliest', end = 'latest'"), "--checkpoint saved");
    assert_eq!(skipping.wait().ok().said(loss).stdout, "5\n6\n");
}

#[test]
fn a_topic_that_is_made_anew_is_not_read_on_from_the_old_offset() {
    const INPUT: &str = "topic = 'remade', start = 'earliest'";
    const LOSS: &str = "the topic of remade-0 was made anew after it had been read up to offset 2";
    let (kafka, sandbox) = (&*SHARED, Sandbox::new());
    let remake = |values: &[&str]| {
        kafka.ask("delete remade");
        kafka.ask("create remade 1");
        kafka.send("remade", 0, values);
    };
    let resume = || Some(sandbox.manifest("saved")?.sources["s"].partitions["remade-0"].position.resume.clone());
    kafka.ask("create remade 1");
    kafka.send("remade", 0, &["a", "b"]);
    let mut job = echo(&sandbox, &format!("{INPUT}, checkTopicId = 'false'"), LIVE);
    until_saved(&mut job, &sandbox, 2, 1);
    job.end_with(libc::SIGINT).ok();
    assert_eq!(resume().unwrap()[0], 1);

    let mut job = echo(&sandbox, INPUT, LIVE);
    // Version 3 of a position: the run has begun, has no end and no peers, and then comes the topic's id.
    job.until("the topic's id", |_| resume().filter(|it| it.starts_with(b"\x03\x01\x00\x00") && it.len() == 20));
    // Stopped, it sees nothing of the time without a topic.
    signal(&job.child, libc::SIGSTOP);
    remake(&["c", "d", "e"]);
    signal(&job.child, libc::SIGCONT);
    assert_eq!(job.wait().failed(1, &[LOSS, "onLostOffsets", "checkTopicId"]).stdout, "");
    assert_eq!(echo(&sandbox, INPUT, LIVE).wait().failed(1, &[LOSS]).stdout, "");

    let mut job = echo(&sandbox, &format!("{INPUT}, onLostOffsets = 'earliest'"), LIVE);
    until_saved(&mut job, &sandbox, 5, 1);
    remake(&["f"]);
    until_saved(&mut job, &sandbox, 6, 1);
    assert_eq!(job.end_with(libc::SIGINT).ok().said(LOSS).stdout, "c\nd\ne\nf\n");
}

#[test]
fn a_matching_topic_that_is_deleted_does_not_hide_new_ones() {
    let (kafka, sandbox) = (&*SHARED, Sandbox::new());
    kafka.ask("create daily-1 1");
    kafka.send("daily-1", 0, &["first"]);
    let mut job = echo(&sandbox, "topicPattern = 'daily-.', start = 'earliest', discoveryInterval = '100ms'", LIVE);
    until_saved(&mut job, &sandbox, 1, 1);
    kafka.ask("delete daily-1");
    job.says("daily-1-0 was deleted after it had been read up to offset 1");
    kafka.ask("create daily-2 1");
    kafka.send("daily-2", 0, &["second"]);
    until_saved(&mut job, &sandbox, 2, 2);
    assert_eq!(job.end_with(libc::SIGINT).ok().stdout, "first\nsecond\n");
}

#[test]
fn a_partition_with_an_open_transaction_is_not_idle() {
    let (kafka, sandbox) = (&*SHARED, Sandbox::new());
    kafka.ask("create pending 2");
    kafka.send("pending", 0, &["1", "1500"]);
    kafka.send_as("pending", "open", [(1, None, Some(&b"2"[..]))]);
    let script = "CREATE INPUT STREAM s (ts LONG, WATERMARK FOR ts AS ts) SERDE CSVSerDe
            SOURCE KafkaInput PROPERTIES (KAFKA, topic = 'pending', start = 'earliest', idleTimeout = '200ms');
        SELECT count(*) FROM s[RANGE 1 SECONDS BATCH];";
    let mut job = kafka.job(&sandbox, script, LIVE);
    let url = job.url();
    let held = job.until("an idle partition", |_| {
        let status: serde_json::Value = serde_json::from_str(&insight::get(&url, "/api/jobs/job/status").1).ok()?;
        let named = |name: &str| status["partitions"].as_array()?.iter().find(|it| it["name"] == name).cloned();
        named("pending-0").filter(|it| it["idle"] == true).and(named("pending-1"))
    });
    assert_eq!((held["idle"].as_bool(), held["lag"].as_u64()), (Some(false), Some(1)));
    kafka.ask("commit-open");
    kafka.send("pending", 1, &["1501"]);
    until_saved(&mut job, &sandbox, 4, 2);
    job.until("a window", |job| (!job.stdout().is_empty()).then_some(()));
    let ended = job.end_with(libc::SIGINT).ok();
    assert_eq!((&*ended.stdout, ended.ledger()), ("2\n", "read 4, filtered 0, late 0, bad 0, written 1"));
}

#[test]
fn an_empty_partition_goes_idle_and_a_paused_one_does_not() {
    const ROWS: usize = 1000;
    let (kafka, sandbox) = (&*SHARED, Sandbox::new());
    kafka.ask("create skewed 3");
    // Each is more than the job lets a partition run ahead, and the second lies wholly after the first.
    for partition in [1, 0] {
        let rows: Vec<String> = (0..ROWS).map(|row| format!("{},{:8000}", partition * ROWS + row, "")).collect();
        rows.chunks(200).for_each(|rows| kafka.send("skewed", partition, rows));
    }
    let script = "CREATE INPUT STREAM s (ts LONG, padding STRING, WATERMARK FOR ts AS ts) SERDE CSVSerDe
          SOURCE KafkaInput PROPERTIES (KAFKA, topic = 'skewed', start = 'earliest', idleTimeout = '200ms');
        SELECT count(*) FROM s[RANGE 500 MILLISECONDS BATCH];";
    let mut job = kafka.job(&sandbox, script, &format!("{LIVE} --threads 1"));
    until_saved(&mut job, &sandbox, 2 * ROWS as u64, 3);
    job.until("three windows", |job| (job.stdout().lines().count() >= 3).then_some(()));
    let ended = job.end_with(libc::SIGINT).ok();
    assert_eq!(
        (&*ended.stdout, ended.ledger()),
        ("500\n500\n500\n", "read 2000, filtered 0, late 0, bad 0, written 3")
    );
}
