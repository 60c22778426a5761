//! The order job from Kafka to Kafka, with the job killed thirty times and the broker once.

use std::os::unix::process::ExitStatusExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::broker::{Broker, LIVE, until_saved};
use crate::shop::{self, OUTPUTS};
use crate::support::{Process, Sandbox};

const KILLS: usize = 30;
const ORDERS: usize = 16_500;
const IDLE_TIMEOUT: Duration = Duration::from_secs(12);

/// `linger_ms` keeps the transactions of the output `minute` open for that long.
fn script(input: &str, linger_ms: u32) -> String {
    let source =
        format!("KafkaInput PROPERTIES (KAFKA, topic = 'orders', start = 'earliest', idleTimeout = '1h'{input})");
    let mut script =
        shop::SCRIPT.replace(r#"FileInput PROPERTIES (path = "${input}", follow = "${follow:-false}")"#, &source);
    for output in OUTPUTS {
        let linger_ms = if output == "minute" { linger_ms } else { 5 };
        let sink = format!(
            "KafkaOutput PROPERTIES (KAFKA, topic = '{output}', key = 'orders', kafka.linger.ms = '{linger_ms}')"
        );
        script =
            script.replace(&format!("FileOutput PROPERTIES (path = \"${{output:-order_stats}}/{output}\")"), &sink);
    }
    assert!(!script.contains("FileInput") && !script.contains("FileOutput"));
    script
}

/// Kills the broker under the order job and two others: one whose partitions would go idle if they were only quiet,
/// and one that writes at least once.
fn outage(kafka: &Broker, orders: &mut Process) {
    let (reading, writing) = (Sandbox::new(), Sandbox::new());
    kafka.ask("create copies 1");
    writing.write("lines", "");
    let copy = "CREATE INPUT STREAM s (line STRING) SERDE LineSerDe SOURCE FileInput PROPERTIES (path = 'lines', follow = 'true');
        CREATE OUTPUT STREAM o (line STRING) SINK KafkaOutput PROPERTIES (KAFKA, topic = 'copies', guarantee = 'atLeastOnce');
        INSERT INTO o SELECT * FROM s;";
    let mut writer = kafka.job(&writing, copy, LIVE);
    writer.url();
    kafka.ask("create ticks 2");
    kafka.send("ticks", 0, &["1000"]);
    kafka.send("ticks", 1, &["99000"]);
    let count = format!(
        "CREATE INPUT STREAM s (ts LONG, WATERMARK FOR ts AS ts) SOURCE KafkaInput
          PROPERTIES (KAFKA, topic = 'ticks', start = 'earliest', idleTimeout = '{IDLE_TIMEOUT:?}');
        SELECT count(*) FROM s[RANGE 10 SECONDS BATCH] HAVING count(*) > 0;"
    );
    let mut reader = kafka.job(&reading, &count, LIVE);
    until_saved(&mut reader, &reading, 2, 2);

    kafka.kill();
    let killed = Instant::now();
    writing.append("lines", "during the outage\n");
    writer.says("warning: cannot write to the topic \"copies\"");
    orders.says("warning: cannot read from Kafka");
    sleep((IDLE_TIMEOUT + Duration::from_secs(1)).saturating_sub(killed.elapsed()));
    assert_eq!(reader.stdout(), "", "an unreachable partition went idle");
    kafka.start();
    orders.says("can read from Kafka at");
    writer.says("can write to the topic");
    assert_eq!(kafka.values("copies"), ["during the outage"]);
}

#[test]
fn thirty_kills_and_a_broker_restart_change_nothing() {
    let seed = std::env::var("DOWNPOUR_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("DOWNPOUR_TEST_SEED={seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let (kafka, sandbox, orders) = (Broker::new(), Sandbox::new(), shop::orders(seed, ORDERS));
    kafka.ask("create orders 3");
    OUTPUTS.iter().for_each(|output| _ = kafka.ask(&format!("create {output} 2")));
    let lines: Vec<_> =
        orders.lines().enumerate().map(|(index, line)| (index % 3, None, Some(line.as_bytes()))).collect();
    let mut shares = lines.chunks(ORDERS / (KILLS + 3));
    let mut fed = 0;
    let mut feed = || {
        let share = shares.next().unwrap();
        kafka.send_as("orders", "none", share.iter().copied());
        fed += share.len() as u64;
        fed
    };
    let prepared =
        || sandbox.manifest("saved").and_then(|saved| Some(saved.prepared.get("per_minute")?.last()?.checkpoint));

    let mut kills_before_commit = 0;
    for kill in 0..KILLS {
        let (linger_ms, fed) = (if kill % 3 == 0 { 600 } else { 5 }, feed());
        let mut job = kafka.job(&sandbox, &script("", linger_ms), &format!("{LIVE} --threads {}", random.usize(1..=3)));
        // One kill in five does not wait, and so falls in start-up or recovery.
        let pause_ms_max = if kill % 5 == 4 {
            1000
        } else {
            until_saved(&mut job, &sandbox, fed, 3);
            100
        };
        if kill == KILLS / 2 {
            outage(&kafka, &mut job);
            until_saved(&mut job, &sandbox, feed(), 3);
            // A later checkpoint is taken only once the sinks have reconnected and committed.
            until_saved(&mut job, &sandbox, feed(), 3);
        }
        sleep(Duration::from_millis(random.u64(0..pause_ms_max)));
        let killed = job.end_with(libc::SIGKILL);
        assert_eq!(killed.status.signal(), Some(libc::SIGKILL), "start {kill} ended by itself:\n{}", killed.stderr);
        let committed = kafka.offsets("minute").pop().map(|offset| offset.split_once('=').unwrap().1.parse().unwrap());
        kills_before_commit += usize::from(prepared() > committed);
    }
    println!("{kills_before_commit} kills fell between prepare and commit");
    assert!(kills_before_commit >= 3);

    feed();
    let last = kafka.job(&sandbox, &script(", end = 'latest'", 5), "--checkpoint saved").wait().ok();
    let expected = shop::recount(&orders, 0);
    assert_eq!(last.ledger(), format!("read {ORDERS}, filtered 0, late 0, bad 0, written {}", expected.len()));
    let rows = |output| kafka.values(output).into_iter().map(move |row| format!("{output}:{row}"));
    let mut found: Vec<String> = OUTPUTS.into_iter().flat_map(rows).collect();
    found.sort();
    shop::assert_same(&found, &expected);
}
