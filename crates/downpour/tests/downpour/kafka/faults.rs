//! Lost answers, damaged batches, old brokers, moving leaders and stale workers.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};
use std::thread;

use arrow_array::{ArrayRef, StringViewArray};
use downpour_connectors::{Output, Records};
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::source::WorkerId;
use parking_lot::Mutex;

use super::broker::{Broker, LIVE, SHARED, until_saved};
use super::output::line_output;
use super::proxy::{ADD_OFFSETS_TO_TXN, API_VERSIONS, END_TXN, FETCH, PRODUCE, find, proxy};
use crate::stores::ByHand;
use crate::support::{Process, Sandbox, signal};
use crate::workers::Slots;

const BACKFILL: &str = "end = 'latest'";

/// Copies the topic `NAME-in` to `NAME-out`, by key.
fn relay(sandbox: &Sandbox, brokers: &str, name: &str, (input, output): (&str, &str), options: &str) -> Process {
    let common = format!("brokers = '{brokers}', connectTimeout = '2 minutes'");
    let script = format!(
        "CREATE INPUT STREAM s (line STRING) SERDE LineSerDe SOURCE KafkaInput
          PROPERTIES ({common}, topic = '{name}-in', start = 'earliest', groupId = '{name}', {input});
        CREATE OUTPUT STREAM o (line STRING) SERDE LineSerDe SINK KafkaOutput
          PROPERTIES ({common}, topic = '{name}-out', key = 'line', {output});
        INSERT INTO o SELECT * FROM s;"
    );
    sandbox.write("job.cql", script);
    sandbox.start(&format!("run job.cql {options}"))
}

fn lines(numbers: std::ops::Range<usize>) -> Vec<String> {
    numbers.map(|number| format!("line {number:05}")).collect()
}

fn create(broker: &Broker, name: &str, input: &[String]) {
    broker.ask(&format!("create {name}-in 1"));
    broker.ask(&format!("create {name}-out 2"));
    broker.send(&format!("{name}-in"), 0, input);
}

/// Each partition must have its lines in order.
#[track_caller]
fn relayed(broker: &Broker, name: &str) -> Vec<String> {
    let mut messages = broker.read(&format!("{name}-out"));
    messages.sort_by_key(|message| message.partition);
    assert!(messages.is_sorted_by_key(|message| (message.partition, message.value.clone())), "{messages:?}");
    let mut values = Vec::from_iter(messages.into_iter().map(|message| message.value));
    values.sort();
    values
}

#[test]
fn lost_answers_repeat_and_lose_nothing() {
    for (name, options) in [("lossy-a", "--checkpoint saved --checkpoint-interval 1h"), ("lossy-b", "")] {
        create(&SHARED, name, &lines(0..100));
        let counts = Arc::new(Mutex::new(HashMap::<i16, usize>::new()));
        let seen = Arc::clone(&counts);
        // Of the transactions, the first only marks the start. The second has the rows.
        let brokers = proxy(&SHARED, move |key, _| {
            let count = *counts.lock().entry(key).and_modify(|count| *count += 1).or_insert(1);
            !matches!((key, count), (FETCH, 1) | (PRODUCE, 1 | 3) | (END_TXN | API_VERSIONS, 2))
        });
        relay(&Sandbox::new(), &brokers, name, (BACKFILL, "kafka.batch.num.messages = '10'"), options).wait().ok();
        assert_eq!(relayed(&SHARED, name), lines(0..100));
        assert!(seen.lock()[&PRODUCE] > 3);
    }
}

#[test]
fn old_versions_of_the_requests_serve() {
    /// Each key's newest version in that release.
    const KAFKA_0_11: &[(i16, i16)] = &[(0, 3), (1, 5), (2, 2), (3, 4), (8, 3), (9, 3), (10, 1), (22, 0), (32, 0)];
    const KAFKA_2_5: &[(i16, i16)] = &[
        (0, 8),
        (1, 11),
        (2, 5),
        (3, 9),
        (8, 8),
        (9, 7),
        (10, 3),
        (22, 3),
        (24, 1),
        (25, 1),
        (26, 1),
        (28, 3),
        (32, 2),
    ];
    let posing_as = |release: &'static [(i16, i16)]| {
        proxy(&SHARED, move |key, answer| {
            // After a correlation id, an error code and a count: each request's key, and its oldest and newest version.
            for entry in answer[10..].as_chunks_mut::<6>().0.iter_mut().filter(|_| key == API_VERSIONS) {
                if let Some((_, newest)) = release.iter().find(|(key, _)| key.to_be_bytes() == entry[..2]) {
                    entry[4..].copy_from_slice(&newest.to_be_bytes());
                }
            }
            true
        })
    };
    let run = |name, release, guarantee| {
        create(&SHARED, name, &lines(0..10));
        let output = format!("guarantee = '{guarantee}'");
        relay(&Sandbox::new(), &posing_as(release), name, (BACKFILL, &output), "--checkpoint saved").wait()
    };
    for (name, release, guarantee) in [("aged-a", KAFKA_2_5, "exactlyOnce"), ("aged-b", KAFKA_0_11, "atLeastOnce")] {
        run(name, release, guarantee).ok();
        assert_eq!(relayed(&SHARED, name), lines(0..10));
        assert_eq!(SHARED.offsets(&format!("{name}-in")), [format!("{name}-in-0=10")]);
    }
    run("aged-c", KAFKA_0_11, "exactlyOnce").failed(1, &["too old", "atLeastOnce"]);
}

#[test]
fn a_damaged_batch_stops_the_job() {
    create(&SHARED, "damaged", &lines(0..1));
    let cases = [
        // The length of the value, and its first byte.
        (0, "kafka.check.crcs = 'false'", "its batch is damaged"),
        (1, "kafka.check.crcs = 'true'", "the checksum of its batch does not match"),
    ];
    for (place, input, complaint) in cases {
        let brokers = proxy(&SHARED, move |_, answer| {
            find(answer, b"\x14line 00000").inspect(|at| answer[at + place] = 0x7E);
            true
        });
        let sandbox = Sandbox::new();
        let ended = relay(&sandbox, &brokers, "damaged", (input, "guarantee = 'atLeastOnce'"), "");
        ended.wait().failed(1, &["cannot read damaged-in-0 at offset 0", complaint]);
    }
    assert_eq!(relayed(&SHARED, "damaged"), [""; 0]);
}

#[test]
fn every_compression_is_written_and_read_back() {
    let input = Vec::from_iter((0..3000).map(|number| format!("line {number:05} {:100}", number * number)));
    create(&SHARED, "squeezed", &[]);
    for (part, codec) in input.chunks(750).zip(["gzip", "lz4", "snappy", "zstd"]) {
        SHARED.send_as("squeezed-in", codec, part.iter().map(|line| (0, None, Some(line.as_bytes()))));
    }
    for codec in ["gzip", "lz4", "snappy", "zstd"] {
        let (sandbox, topic) = (Sandbox::new(), format!("squeezed-{codec}"));
        SHARED.ask(&format!("create {topic} 1 max.message.bytes 200000"));
        let script = |from: &str, sink: &str| {
            format!(
                "CREATE INPUT STREAM s (line STRING) SERDE LineSerDe SOURCE KafkaInput
                  PROPERTIES (KAFKA, topic = '{from}', start = 'earliest', {BACKFILL}, kafka.check.crcs = 'true');
                CREATE OUTPUT STREAM o (line STRING) SERDE LineSerDe SINK {sink}; INSERT INTO o SELECT * FROM s;"
            )
        };
        let sink = format!("KafkaOutput PROPERTIES (KAFKA, topic = '{topic}', kafka.compression.type = '{codec}')");
        SHARED.job(&sandbox, &script("squeezed-in", &sink), "--checkpoint saved").wait().ok();
        assert_eq!(SHARED.values(&topic), input);
        let printed = SHARED.job(&sandbox, &script(&topic, "ConsoleOutput"), "").wait().ok().stdout;
        assert_eq!(Vec::from_iter(printed.lines()), input);
    }
}

/// A worker's sink, as the engine has it once it has committed `restored` again.
fn worker(brokers: &str, (index, count): (usize, usize), restored: &[&Prepared], generation: u64) -> Output {
    let mut output = line_output(&[("brokers", brokers), ("topic", "fenced")]);
    let run = Run { id: "0123abcd".into(), worker: WorkerId { index, count }, checkpointed: true };
    output.sink.open(&run).unwrap();
    restored.iter().for_each(|prepared| output.sink.commit(prepared).unwrap());
    output.sink.start(&run, generation).unwrap();
    output
}

fn prepare(output: &mut Output, line: &str, checkpoint: u64) -> Prepared {
    let (mut bytes, mut ends) = (Vec::new(), Vec::new());
    let column: ArrayRef = Arc::new(StringViewArray::from(vec![line]));
    assert!((output.encoder)().encode(&[column], 1, &mut bytes, &mut ends).is_empty());
    output.sink.write(Records { bytes: bytes.into(), ends }).unwrap();
    Prepared { checkpoint, data: output.sink.prepare(checkpoint).unwrap().unwrap() }
}

#[test]
fn stale_workers_repeat_nothing_when_fewer_have_taken_over() {
    SHARED.ask("create fenced 1");
    let (is_armed, gate) = (Arc::new(AtomicBool::new(false)), Arc::new(Barrier::new(2)));
    let (arms, opens) = (Arc::clone(&is_armed), Arc::clone(&gate));
    let slow = proxy(&SHARED, move |key, _| {
        if key == ADD_OFFSETS_TO_TXN && is_armed.swap(false, Ordering::SeqCst) {
            gate.wait();
            gate.wait();
        }
        true
    });
    let (mut first, mut second) = (worker(&SHARED.address, (0, 2), &[], 1), worker(&slow, (1, 2), &[], 1));
    let (of_first, of_second) = (prepare(&mut first, "a", 2), prepare(&mut second, "b", 2));
    // The first stalls before its transaction, and the second in the middle of its own.
    arms.store(true, Ordering::SeqCst);
    thread::scope(|threads| {
        let stalled = threads.spawn(|| second.sink.commit(&of_second));
        opens.wait();
        let mut heir = worker(&SHARED.address, (0, 1), &[&of_first, &of_second], 3);
        let later = prepare(&mut heir, "c", 4);
        heir.sink.commit(&later).unwrap();
        opens.wait();
        stalled.join().unwrap().unwrap();
        first.sink.commit(&of_first).unwrap();
        // The first has fenced the heir in turn.
        let last = prepare(&mut heir, "d", 5);
        heir.sink.commit(&last).unwrap();
    });
    assert_eq!(SHARED.values("fenced"), ["a", "b", "c", "d"]);
}

#[test]
fn an_old_copy_of_the_checkpoint_is_refused() {
    SHARED.ask("create overtaken 1");
    let open = || ByHand::open("KafkaOutput", &[("brokers", &SHARED.address), ("topic", "overtaken")]);
    let mut newest = open();
    newest.start(1);
    let prepared = newest.prepare(5, &[("k", None)]);
    newest.commit(&prepared);
    assert!(open().try_start(3).unwrap_err().contains("already has the output of a later checkpoint"));
    open().start(6);
}

#[test]
fn partitions_are_dealt_anew_when_the_workers_change_and_a_paused_one_wakes() {
    const PARTITIONS: usize = 5;
    ["dealt-in", "dealt-out"].iter().for_each(|topic| _ = SHARED.ask(&format!("create {topic} {PARTITIONS}")));
    let send = |lines: Vec<String>| {
        let messages = lines.iter().zip(0..).map(|(line, at)| (at % PARTITIONS, None, Some(line.as_bytes())));
        SHARED.send_as("dealt-in", "none", messages);
    };
    send(vec!["before the start".into(); PARTITIONS]);
    let (mut slots, common) = (Slots::new(2), format!("brokers = '{}', connectTimeout = '2 minutes'", SHARED.address));
    slots.command = "run job.cql";
    let script = format!(
        "CREATE INPUT STREAM s (line STRING) SERDE LineSerDe SOURCE KafkaInput PROPERTIES ({common}, topic = 'dealt-in', checkTopicId = 'false');
        CREATE OUTPUT STREAM o (line STRING) SERDE LineSerDe SINK KafkaOutput PROPERTIES ({common}, topic = 'dealt-out');
        INSERT INTO o SELECT * FROM s;"
    );
    slots.sandbox.write("job.cql", &script);
    let until_covered = |slots: &Slots, worker: &mut Process, records| {
        worker.until("a checkpoint", |_| {
            let manifest = slots.sandbox.manifest("checkpoint")?;
            let states = Vec::from_iter(manifest.sources.get("s")?.partitions.values());
            let have_begun =
                states.iter().filter(|state| state.position.resume.get(1) == Some(&1)).count() == PARTITIONS;
            (have_begun && manifest.ledger.read >= records).then(|| states[0].position.resume.clone())
        })
    };
    let mut former = slots.start_all("");
    // Version 2 of a position: the run has begun, has no end, and began with five partitions. Later releases must read it.
    assert_eq!(until_covered(&slots, &mut former[0], 0), b"\x02\x01\x00\x05"[..]);
    send(lines(0..100));
    until_covered(&slots, &mut former[0], 100);
    former.iter().for_each(|worker| signal(&worker.child, libc::SIGSTOP));
    // They hold the locks of their slots, as they would on hosts of their own.
    for slot in ["slot0", "slot1"] {
        std::fs::rename(slots.sandbox.path(slot), slots.sandbox.path(&format!("former-{slot}"))).unwrap();
    }
    send(lines(100..200));
    slots.sandbox.write("job.cql", script.replace("'false'", "'true'"));
    slots.assign(3);
    let mut heirs = slots.start_all("");
    until_covered(&slots, &mut heirs[0], 200);
    heirs.drain(..).for_each(|heir| _ = heir.end_with(libc::SIGKILL));
    former.iter().for_each(|worker| signal(&worker.child, libc::SIGCONT));
    former.into_iter().for_each(|worker| _ = worker.wait());
    send(lines(200..300));
    slots.assign(1);
    let mut last = slots.start_all("").remove(0);
    until_covered(&slots, &mut last, 300);
    last.end_with(libc::SIGTERM).ok();
    let mut found = SHARED.values("dealt-out");
    found.sort();
    assert_eq!(found, lines(0..300));
}

#[test]
fn leaders_and_coordinators_are_followed_and_a_truncation_is_noticed() {
    const TOPICS: &str = "moved-in moved-out __transaction_state __consumer_offsets";
    let (kafka, sandbox) = (&Broker::cluster(2), Sandbox::new());
    create(kafka, "moved", &lines(0..100));
    let is_deposed = Arc::new(AtomicBool::new(true));
    let hides_errors = Arc::clone(&is_deposed);
    // A batch that has the first leader's epoch, at an offset that this never reached, is one that has been cut off.
    let brokers = proxy(kafka, move |key, answer| {
        // At first, the old leader answers as one that has not heard of the new.
        if let Some(error_of_partition) = answer.get_mut(37..39).filter(|_| key == FETCH)
            && hides_errors.load(Ordering::SeqCst)
        {
            error_of_partition.fill(0);
        }
        let epoch_before_value = 61 - 12 + 6;
        if let Some(at) = find(answer, b"cut off").filter(|_| key == FETCH) {
            answer[at - epoch_before_value..][..4].fill(0);
        }
        true
    });
    let mut job = relay(&sandbox, &brokers, "moved", ("onLostOffsets = 'fail'", "guarantee = 'exactlyOnce'"), LIVE);
    until_saved(&mut job, &sandbox, 100, 1);
    for (round, node) in [(1, 2), (2, 1)] {
        kafka.ask(&format!("move {node} {TOPICS}"));
        lines(round * 100..round * 100 + 99).chunks(10).for_each(|some| kafka.send("moved-in", 0, some));
        kafka.ask(&format!("moved {node} {TOPICS}"));
        kafka.send("moved-in", 0, &lines(round * 100 + 99..round * 100 + 100));
        until_saved(&mut job, &sandbox, round as u64 * 100 + 100, 1);
        is_deposed.store(false, Ordering::SeqCst);
    }
    job.until("every line", |_| (kafka.peek("moved-out").len() >= 300).then_some(()));
    job.until("the group's offset", |_| (kafka.offsets("moved-in") == ["moved-in-0=300"]).then_some(()));
    assert_eq!(relayed(kafka, "moved"), lines(0..300));
    kafka.send("moved-in", 0, &["cut off"]);
    job.wait().failed(1, &["moved-in-0 was truncated to offset", "read up to offset 301", "onLostOffsets"]);
}
