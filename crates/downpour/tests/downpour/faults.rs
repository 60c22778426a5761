//! Bad input, and faults around a job. Each stops no more than it must, says why, and loses nothing stored.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;

use crate::shop::{self, CHECKPOINT, FOLLOW, RUN};
use crate::support::Sandbox;

/// A job that was stopped part of the way through the orders that are returned, with all of them now in its file.
fn part_done() -> (Sandbox, String) {
    let (part, orders) = (shop::orders(6, 500), shop::orders(6, 4000));
    let sandbox = shop::open(&part);
    shop::follow_until(&sandbox, 500);
    sandbox.append("orders", &orders[part.len()..]);
    (sandbox, orders)
}

/// Everything in the checkpoint and the output.
fn stored(sandbox: &Sandbox) -> (BTreeMap<PathBuf, Vec<u8>>, Vec<String>) {
    let files = ["manifests", "state"].into_iter().flat_map(|folder| sandbox.files(&format!("{CHECKPOINT}/{folder}")));
    (files.map(|file| (file.clone(), fs::read(file).unwrap())).collect(), shop::published(sandbox, "stats"))
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, line: &str, texts: &[&str]) {
    let before = stored(sandbox);
    sandbox.run(line).failed(1, texts);
    assert!(stored(sandbox) == before, "a refused start changed what was stored");
}

#[track_caller]
fn assert_can_finish(sandbox: &Sandbox, orders: &str) {
    shop::finish(sandbox).said("resuming order_stats from checkpoint");
    shop::assert_same(&shop::published(sandbox, "stats"), &shop::recount(orders, 0));
}

#[track_caller]
fn assert_nothing_started(sandbox: &Sandbox) {
    assert!(!sandbox.path("stats").exists());
    assert_eq!(sandbox.files(&format!("{CHECKPOINT}/manifests")), [] as [PathBuf; 0]);
}

#[test]
fn a_bad_record_costs_nothing_else() {
    let orders = shop::orders(7, 300);
    let bad: [&[u8]; 6] = [
        b"too few fields\n",
        b"\"soon\" \"a\" \"b\" \"1.00\" \"c\" \"d\" \"e\"\n",
        b"\"1472371300000\" \"a\" \"b\" \"cheap\" \"c\" \"d\" \"e\"\n",
        b"\"1472371300000\" \"a\" \"b\" \"99999999999999.00\" \"c\" \"d\" \"e\"\n",
        b"\"1472371300000\" \"a\" \"b\" \"1.00\" \"c\" \"d\" \"\xff\xfe\"\n",
        b"\"1472371300000\" \"a\" \"b\" \"1.00\" \"c\" \"d\" \"e\" \"one too many\"\n",
    ];
    let sandbox = shop::open("");
    for (good, bad) in orders.split_inclusive('\n').collect::<Vec<_>>().chunks(50).zip(bad) {
        sandbox.append("orders", [good.concat().as_bytes(), bad].concat());
    }
    let expected = shop::recount(&orders, 0);
    let run = sandbox.run(RUN).ok().said("downpour dead-letters .downpour/order_stats");
    assert!(run.ledger().starts_with("read 306,"), "{}", run.stderr);
    assert!(run.ledger().ends_with(&format!("late 0, bad 6, written {}", expected.len())), "{}", run.stderr);
    shop::assert_same(&shop::published(&sandbox, "stats"), &expected);
    let listed = sandbox.run("dead-letters order_stats.cql").ok().said("6 dead letters").stdout;
    (1..=6).for_each(|nth| assert!(listed.contains(&format!("orders:{}: bad in ", nth * 51)), "{listed}"));
}

#[test]
fn a_file_of_another_kind_fails_with_the_likely_cause() {
    let sandbox = shop::open(&shop::orders(7, 200).replace("\" \"", "\",\""));
    sandbox.run(RUN).failed(1, &["separator"]);
    assert!(shop::published(&sandbox, "stats").is_empty());
}

#[test]
fn a_record_past_the_size_limit_is_refused_without_being_held() {
    const RECORD_BYTES: u64 = 192 << 20;
    let (half, orders) = (shop::orders(8, 100), shop::orders(8, 200));
    let sandbox = shop::open(&half);
    let file = fs::File::options().write(true).open(sandbox.path("orders")).unwrap();
    file.set_len(half.len() as u64 + RECORD_BYTES).unwrap();
    sandbox.append("orders", format!("\n{}", &orders[half.len()..]));

    let mut job = sandbox.start(&format!("{RUN} --threads 2 --stay --listen 127.0.0.1:0"));
    job.says("the input has ended");
    if cfg!(target_os = "linux") {
        let status = fs::read_to_string(format!("/proc/{}/status", job.child.id())).unwrap();
        let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        assert!(peak.parse::<u64>().unwrap() << 10 < RECORD_BYTES, "{peak} KiB at the peak");
    }
    job.end_with(libc::SIGINT).ok().said("bad 1,");
    shop::assert_same(&shop::published(&sandbox, "stats"), &shop::recount(&orders, 0));
    let listed = sandbox.run("dead-letters order_stats").ok().stdout;
    assert!(
        listed.starts_with("orders:101: bad") && listed.contains("too long") && listed.contains("16777216"),
        "{listed}"
    );
}

#[test]
fn a_wrong_script_starts_nothing() {
    let sandbox = shop::open(&shop::orders(9, 10));
    let line = shop::SCRIPT.lines().position(|line| line.contains("sum(price)")).unwrap() + 1;
    sandbox.write("order_stats.cql", shop::SCRIPT.replacen("sum(price)", "sum(prize)", 1));
    sandbox.run(RUN).failed(2, &[&format!("order_stats.cql:{line}:"), "prize", "did you mean \"price\""]);
    sandbox.write("order_stats.cql", shop::SCRIPT);
    sandbox.run("run order_stats.cql --set output=stats").failed(2, &["--set input="]);
    sandbox.run(&format!("{RUN} --set timezone=Asia/Shangai")).failed(2, &["zone"]);
    sandbox.run("run nothing.cql").failed(2, &["cannot read the script nothing.cql"]);
    sandbox.write("gbk.cql", b"-- one\n-- \xb6\xa9\xb5\xa5\n");
    sandbox.run("run gbk.cql").failed(2, &["gbk.cql:2: ", "UTF-8"]);
    assert_nothing_started(&sandbox);
}

#[test]
fn a_missing_file_starts_nothing() {
    let sandbox = shop::open("");
    fs::remove_file(sandbox.path("orders")).unwrap();
    for flags in ["", "--checkpoint .downpour/order_stats"] {
        let run = sandbox.run(&format!("{RUN} {flags}")).failed(1, &["input \"order_lines\"", "orders"]);
        assert!(run.stderr.starts_with("error: "), "{}", run.stderr);
    }
    assert_nothing_started(&sandbox);
}

#[test]
fn a_busy_port_starts_nothing() {
    let sandbox = shop::open(&shop::orders(9, 10));
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    sandbox.run(&format!("{RUN} --listen {address}")).failed(1, &[&format!("cannot listen on {address}"), "--listen"]);

    let (start, end) = (shop::SCRIPT.find("FileInput").unwrap(), shop::SCRIPT.find("false}\")").unwrap() + 8);
    let source = format!("TCPServerInput PROPERTIES (address = \"{address}\")");
    sandbox.write("tcp.cql", [&shop::SCRIPT[..start], &source, &shop::SCRIPT[end..]].concat());
    sandbox.run("run tcp.cql --set output=stats --listen 127.0.0.1:0").failed(1, &[&address, "in use"]);
    assert_nothing_started(&sandbox);
}

/// A limit on the size of files makes writes fail part of the way through, as a full disk does, and needs no rights.
#[test]
fn a_full_disk_stops_the_run_and_loses_nothing() {
    let (sandbox, orders) = part_done();
    let before = shop::published(&sandbox, "stats");
    // In blocks of 512 bytes: too small for a manifest, and then only for the 25 kB of rows per minute.
    for blocks in [2, 16] {
        let line = format!("ulimit -f {blocks}; downpour {RUN} --checkpoint {CHECKPOINT} --checkpoint-interval 1h");
        sandbox.shell(&line).failed(1, &["cannot write", "File too large"]);
        shop::assert_same(&shop::published(&sandbox, "stats"), &before);
    }
    assert_can_finish(&sandbox, &orders);
}

#[test]
fn a_damaged_checkpoint_is_refused() {
    let (sandbox, orders) = part_done();
    let (line, manifest) = (format!("{RUN} {FOLLOW}"), sandbox.manifest(CHECKPOINT).unwrap());
    let newest = sandbox.files(&format!("{CHECKPOINT}/manifests")).pop().unwrap();
    for file in [newest, sandbox.path(CHECKPOINT).join(&manifest.segments[0].name)] {
        let sound = fs::read(&file).unwrap();
        let mut flipped = sound.clone();
        flipped[sound.len() / 2] ^= 1;
        for damaged in [&flipped[..], &sound[..sound.len() / 2], b""] {
            fs::write(&file, damaged).unwrap();
            assert_refused(&sandbox, &line, &["the checkpoint is damaged", "--fresh"]);
        }
        fs::remove_file(&file).unwrap();
        assert_refused(&sandbox, &line, &["the checkpoint is damaged"]);
        fs::write(&file, sound).unwrap();
    }
    assert_can_finish(&sandbox, &orders);
}

#[test]
fn a_checkpoint_of_a_newer_release_is_refused() {
    let (sandbox, _) = part_done();
    let file = sandbox.files(&format!("{CHECKPOINT}/manifests")).pop().unwrap();
    let mut bytes = fs::read(&file).unwrap();
    bytes.truncate(bytes.len() - 4);
    bytes[4..8].copy_from_slice(&999_u32.to_le_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    fs::write(file, bytes).unwrap();
    assert_refused(&sandbox, &format!("{RUN} {FOLLOW}"), &["format 999", "a newer downpour"]);
}

#[test]
fn a_checkpoint_of_another_job_or_other_state_is_refused() {
    let (sandbox, orders) = part_done();
    let line = format!("run other.cql --set input=orders --set output=stats --checkpoint {CHECKPOINT}");
    sandbox.write("other.cql", shop::SCRIPT.replace("APPLICATION order_stats", "APPLICATION other"));
    assert_refused(&sandbox, &line, &["belongs to the job \"order_stats\", not to \"other\""]);
    sandbox.write("other.cql", shop::SCRIPT.replacen("1 HOUR", "2 HOURS", 1));
    assert_refused(&sandbox, &line, &["cannot resume", "per_hour"]);
    // Days that begin at another hour must not be added to those in the state.
    assert_refused(&sandbox, &format!("{RUN} {FOLLOW} --set timezone=Asia/Shanghai"), &["cannot resume"]);
    assert_can_finish(&sandbox, &orders);
}

#[test]
fn a_second_process_on_a_checkpoint_is_refused() {
    let (sandbox, orders) = part_done();
    let mut first = sandbox.start(&format!("{RUN} {FOLLOW}"));
    first.url();
    for flags in ["", "--fresh"] {
        sandbox.run(&format!("{RUN} {FOLLOW} {flags}")).failed(1, &["in use by another process"]);
    }
    first.end_with(libc::SIGINT).ok();
    assert_can_finish(&sandbox, &orders);
}

#[test]
fn a_lost_checkpoint_does_not_repeat_published_output() {
    let (sandbox, _) = part_done();
    assert_refused(&sandbox, &format!("{RUN} {FOLLOW} --fresh"), &["holds the output of another run"]);
    fs::remove_dir_all(sandbox.path(CHECKPOINT)).unwrap();
    assert_refused(&sandbox, &format!("{RUN} {FOLLOW}"), &["holds the output of another run"]);
}
