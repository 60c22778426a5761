//! `--checkpoint` with a URL.

use std::sync::{Arc, Barrier};
use std::thread;

use downpour_connectors::CheckpointUrl;

use super::hdfs::HDFS;
use super::relay::{Relay, Treatment};
use super::s3::S3;
use super::store::{Disk, Store, unique};
use super::writing::Copying;
use super::{in_remote_stores, lines};
use crate::suites::{self, OUTAGE};
use crate::support::{Process, Sandbox, signal};

const RUN: &str = "run job.cql --checkpoint-interval 20ms --listen 127.0.0.1:0";

fn start(sandbox: &Sandbox, store: &dyn Store, key: &str) -> Process {
    let mut command = sandbox.command(RUN);
    store.keep_checkpoints(key, &mut command);
    let mut job = sandbox.spawn(&mut command);
    job.url();
    job
}

fn feed_and_await(copying: &mut Copying, job: &mut Process) {
    let expected = lines(copying.feed(10));
    job.until("the rows", |_| (copying.store.text(&copying.folder).len() >= expected.len()).then_some(()));
    assert_eq!(copying.store.text(&copying.folder), expected);
}

#[test]
fn state_and_dead_letters_survive_kills() {
    in_remote_stores(|store| {
        let (sandbox, key, disk) = (Sandbox::new(), unique("saved"), Disk(Sandbox::new()));
        let script = format!(
            "CREATE INPUT STREAM s (id LONG) SOURCE FileInput PROPERTIES (path = 'rows', follow = 'true');
             CREATE OUTPUT STREAM o (total LONG) SINK FileOutput PROPERTIES ({});
             INSERT INTO o SELECT sum(id) FROM s[ROWS 3 BATCH];",
            disk.properties("out")
        );
        sandbox.write("job.cql", script);
        for (rows, totals) in [("1\n2\n3\n4\nfive\n", "6\n"), ("5\n6\n7\n8\n", "6\n15\n"), ("9\n", "6\n15\n24\n")] {
            sandbox.append("rows", rows);
            let mut job = start(&sandbox, store, &key);
            job.until("the sums", |_| (disk.text("out").len() >= totals.len()).then_some(()));
            suites::kill(job);
            assert_eq!(disk.text("out"), totals);
        }
        let list = |key: &str| {
            let mut command = sandbox.command("dead-letters");
            store.keep_checkpoints(key, &mut command);
            sandbox.spawn(&mut command).wait()
        };
        assert!(list(&key).ok().said("1 dead letter in").stdout.ends_with("  five\n"));
        list("misspelt").failed(1, &["there is no checkpoint at"]);
        assert!(!sandbox.path(".downpour").exists());
    });
}

#[test]
fn a_stale_process_is_fenced_and_publishes_nothing() {
    in_remote_stores(|store| {
        let (mut copying, key) = (Copying::new(store, "CSVSerDe", ""), unique("saved"));
        let mut stale = start(&copying.sandbox, store, &key);
        feed_and_await(&mut copying, &mut stale);
        // On S3, its commit lasts until the hidden object is gone.
        stale.until("the commit's end", |_| store.hidden(&copying.folder).is_empty().then_some(()));
        signal(&stale.child, libc::SIGSTOP);
        let mut newer = start(&copying.sandbox, store, &key);
        feed_and_await(&mut copying, &mut newer);
        stale.end_with(libc::SIGCONT).failed(1, &["another process has taken over the checkpoint"]);
        feed_and_await(&mut copying, &mut newer);
        newer.end_with(libc::SIGINT).ok();
        start(&copying.sandbox, store, &key).end_with(libc::SIGINT).ok();
        assert_eq!((store.text(&copying.folder), store.hidden(&copying.folder)), (lines(0..30), vec![]));
    });
}

#[test]
fn of_rivals_on_hdfs_one_creates_the_object() {
    let (hdfs, key) = (HDFS.read(), unique("saved"));
    let (url, gate) = (CheckpointUrl::parse(&hdfs.url(&key)).unwrap(), Barrier::new(4));
    let rival = || {
        let storage = url.open(Arc::new(|_| {})).unwrap();
        gate.wait();
        storage.create("manifests/1", vec!["the same bytes".into()]).unwrap()
    };
    let won = thread::scope(|scope| [(); 4].map(|()| scope.spawn(rival)).map(|rival| rival.join().unwrap()));
    assert_eq!(won.iter().filter(|&&won| won).count(), 1);
    assert_eq!(hdfs.list(&key), [format!("{key}/manifests/1")]);
}

/// Runs the job to its end, with the first conditional write of a manifest treated so.
fn run_with_first_manifest(treat: impl Fn(&str) -> Treatment + Send + Sync + 'static) -> crate::support::Ended {
    let (s3, disk, once) = (S3.read(), Disk(Sandbox::new()), std::sync::Once::new());
    let relay = Relay::new(s3.address(), move |request| {
        let mut treatment = Treatment::Pass;
        if request.starts_with("PUT") && request.contains("/manifests/") {
            once.call_once(|| treatment = treat(request));
        }
        treatment
    });
    let mut copying = Copying::new(&disk, "CSVSerDe", "");
    let (rows, mut command) = (copying.feed(10), copying.sandbox.command("run job.cql --set follow=false"));
    s3.keep_checkpoints_at(&relay.address, &unique("saved"), &mut command);
    let ended = copying.sandbox.spawn(&mut command).wait();
    assert_eq!(disk.text(&copying.folder), if ended.status.success() { lines(rows) } else { String::new() });
    ended
}

#[test]
fn a_write_whose_answer_is_lost_is_not_taken_for_a_rivals() {
    let ended = run_with_first_manifest(|_| Treatment::LoseAnswer).ok().said(OUTAGE);
    assert!(!ended.stderr.contains("resuming"));
}

#[test]
fn a_rivals_write_is_not_taken_for_one_whose_answer_is_lost() {
    let rival = |request: &str| {
        let key = request.split(' ').nth(1).unwrap().strip_prefix("/bucket/").unwrap();
        S3.read_recursive().put(key, b"a rival's");
        Treatment::LoseAnswer
    };
    // It goes on to read the rival's manifest, which is none.
    run_with_first_manifest(rival).failed(1, &["manifests/000000000001", "damaged"]);
}

/// Goes through `outage` with its checkpoints in `store`.
pub fn an_outage_is_waited_out(store: &dyn Store, outage: suites::Outage) {
    let disk = Disk(Sandbox::new());
    let mut copying = Copying::new(&disk, "CSVSerDe", "");
    let mut job = start(&copying.sandbox, store, &unique("saved"));
    feed_and_await(&mut copying, &mut job);
    outage(&mut || {
        copying.feed(10);
        job.says(OUTAGE);
        assert_eq!(disk.text(&copying.folder), lines(0..10));
    });
    feed_and_await(&mut copying, &mut job);
    job.end_with(libc::SIGINT).ok().said(" again\n");
}
