//! What users do to jobs, on `downpour server`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use downpour_cluster::{Changes, JobInfo, JobState, artifact};
use serde_json::{Value, json};

use super::support::{Cluster, SERVER, signal_worker};
use super::tally::{Tally, VIEW, script};

const BROKEN_INPUT: &str = r#"
CREATE INPUT STREAM others (n LONG) SERDE CSVSerDe SOURCE FileInput PROPERTIES (path = "${root}/missing", follow = "true");
CREATE VIEW other_counts AS SELECT n, count(*) AS seen FROM others GROUP BY n;"#;

#[track_caller]
fn assert_refused((status, problem): (u16, Value), expected: u16, words: &[&str]) {
    assert_eq!(status, expected, "{problem}");
    words.iter().for_each(|word| assert!(problem.to_string().contains(word), "no {word:?} in {problem}"));
}

fn upgrade(cluster: &Cluster, more_script: &str, more: Value) -> (u16, Value) {
    cluster.post("/api/jobs/tally/upgrade", &cluster.submission("tally", &script("sums", more_script), more))
}

/// How many records a view of counts has seen.
fn seen(cluster: &Cluster, view: &str) -> u64 {
    let sql = format!("SELECT sum(seen) AS seen FROM {view}");
    let ask =
        || Some(cluster.request("POST", "/api/jobs/tally/query", sql.clone().into())).filter(|answer| answer.0 != 503);
    let (status, answer) = cluster.wait("an answer", ask);
    assert_eq!(status, 200, "{answer}");
    answer["rows"][0][0].as_u64().unwrap_or(0)
}

fn kill(cluster: &Cluster, name: &str) {
    cluster.run(&format!("kill {name}")).ok();
    assert!(cluster.job(name).is_none());
}

#[test]
fn a_job_keeps_its_state_through_rebalances_upgrades_and_a_rollback() {
    let cluster = Cluster::server("");
    let tally = Tally::new(&cluster);
    // What has never run has no state to lose.
    cluster.submit("tally", &script("sums", BROKEN_INPUT), json!({}));
    cluster.until("tally", "to fail", |job| job.state == JobState::Failing);
    assert_eq!(upgrade(&cluster, VIEW, json!({})).0, 200);
    tally.flows(&cluster);

    for (workers, threads) in [(3, 2), (2, 1)] {
        tally.feed(&cluster);
        cluster.change("/api/jobs/tally/rebalance", &json!({"workers": workers, "threads": threads}));
        let job = cluster.running("tally");
        assert_eq!((job.workers.len(), job.threads, job.workers[0].slot), (workers, threads, 0));
        tally.flows(&cluster);
        cluster.wait("the old workers to go", || (cluster.workers(SERVER).len() == workers).then_some(()));
    }
    assert_refused(cluster.post("/api/jobs/tally/rebalance", &json!({"workers": 0})), 400, &["1 to 256 workers"]);

    let (renamed, before) = (VIEW.replace("counts", "recounts"), cluster.running("tally"));
    let changes: Changes = serde_json::from_value(upgrade(&cluster, &renamed, json!({"dry_run": true})).1).unwrap();
    let names = |changes: &[downpour_cluster::Change]| changes.iter().map(|at| at.name.clone()).collect::<Vec<_>>();
    let (kept, new, dropped) = (names(&changes.kept), names(&changes.new), names(&changes.dropped));
    assert!(kept.contains(&"numbers".into()) && kept.contains(&"sums".into()), "{changes:?}");
    assert!(matches!((&new[..], &dropped[..]), ([new], [old]) if new.contains("recounts") && old.contains("counts")));
    assert_refused(upgrade(&cluster, &renamed, json!({})), 409, &["would lose", "--discard", &dropped[0]]);
    assert_refused(upgrade(&cluster, "SELEC 1;", json!({})), 400, &["tally.cql:"]);
    let after = cluster.job("tally").unwrap();
    assert_eq!((after.version, after.term), (before.version, before.term), "none of these touched the job");

    // It was allowed to drop the view, but never got as far as a checkpoint.
    tally.feed(&cluster);
    let failed = upgrade(&cluster, BROKEN_INPUT, json!({"discard": dropped}));
    assert_refused(failed, 409, &["version 5 of tally failed", "back on 4", "missing"]);
    tally.flows(&cluster);
    assert_eq!((cluster.running("tally").version, seen(&cluster, "counts")), (4, tally.fed()));

    let fed_before = tally.fed();
    assert_eq!(upgrade(&cluster, &renamed, json!({"discard": dropped})).0, 200);
    tally.flows(&cluster);
    assert_eq!((cluster.running("tally").version, seen(&cluster, "recounts")), (6, tally.fed() - fed_before));
}

#[test]
fn a_status_comes_from_the_workers_that_a_name_has_now() {
    let cluster = Cluster::server("");
    let _tally = Tally::new(&cluster);
    for workers in [1, 2, 1] {
        cluster.submit("tally", &script("sums", ""), json!({"workers": workers}));
        cluster.running("tally");
        let (code, status) = cluster.get("/api/jobs/tally/status");
        assert_eq!((code, &status["workers"]), (200, &json!(Vec::from_iter(0..workers))), "{status}");
        kill(&cluster, "tally");
    }
}

#[test]
fn a_job_is_paused_killed_resumed_and_started_from_a_savepoint() {
    let cluster = Cluster::server("--slots 1");
    let tally = Tally::new(&cluster);
    tally.feed(&cluster);
    cluster.submit("tally", &script("sums", VIEW), json!({"inactive": true}));
    cluster.until("tally", "to idle", |job| job.state == JobState::Inactive);
    cluster.change("/api/jobs/tally/checkpoint", &json!({}));
    assert_eq!(seen(&cluster, "counts"), 0);
    cluster.change("/api/jobs/tally/activate", &json!({}));
    tally.flows(&cluster);
    assert_refused(
        cluster.post("/api/scripts", &cluster.submission("tally", &script("x", ""), json!({}))),
        409,
        &["already"],
    );

    let saved_at = tally.fed();
    cluster.change("/api/jobs/tally/savepoints", &json!({"label": "early"}));
    assert_refused(cluster.post("/api/jobs/tally/savepoints", &json!({"label": "early"})), 409, &["already"]);
    tally.flows(&cluster);

    // It waits for the only slot, and then writes what came after the savepoint, on top of that state.
    cluster.submit("copy", &script("copied", VIEW), json!({"from_savepoint": "tally/early"}));
    let waiting = cluster.until("copy", "to wait", |job| job.state == JobState::Waiting);
    assert!(waiting.problem.unwrap().message.contains("no free slot"));
    kill(&cluster, "tally");
    tally.check_from(&cluster, "copied", saved_at);
    kill(&cluster, "copy");
    let is_clean = || cluster.workers(SERVER).is_empty() && cluster.sandbox.files("server/work").is_empty();
    cluster.wait("nothing to be left", || is_clean().then_some(()));

    let without_view = cluster.submission("tally", &script("sums", ""), json!({}));
    assert_refused(cluster.post("/api/scripts", &without_view), 409, &["counts", "--fresh"]);
    cluster.submit("tally", &script("sums", VIEW), json!({"workers": 2}));
    tally.flows(&cluster);
    let short = cluster.until("tally", "to lack a slot", |job| job.problem.is_some() && job.state == JobState::Running);
    assert!(short.problem.unwrap().message.contains("1 of its 2 workers"));

    kill(&cluster, "tally");
    cluster.submit("tally", &script("afresh", ""), json!({"fresh": true}));
    tally.check_from(&cluster, "afresh", 0);
    assert_eq!(cluster.job("tally").unwrap().savepoints.len(), 1);
    assert_eq!(cluster.request("DELETE", "/api/jobs/tally/savepoints/early", Vec::new()).0, 200);
    let from_deleted = cluster.submission("copy", &script("copied", VIEW), json!({"from_savepoint": "tally/early"}));
    assert_refused(cluster.post("/api/scripts", &from_deleted), 404, &["no savepoint early"]);
}

#[test]
fn a_server_restarts_workers_adopts_them_and_stops_them() {
    let mut cluster = Cluster::server("");
    let tally = Tally::new(&cluster);
    cluster.submit("tally", &script("sums", ""), json!({}));
    tally.flows(&cluster);
    let first = cluster.running("tally");
    let pid = |job: &JobInfo| job.workers[0].pid.unwrap();

    cluster.crash(SERVER);
    tally.flows(&cluster);
    cluster.start(SERVER);
    tally.flows(&cluster);
    assert_eq!(cluster.workers(SERVER), [pid(&first)]);

    tally.feed(&cluster);
    signal_worker(pid(&first), libc::SIGKILL);
    tally.flows(&cluster);
    let second =
        cluster.until("tally", "a restart", |job| job.workers[0].restarts > 0 && job.state == JobState::Running);
    assert_eq!((second.term, &second.problem), (first.term, &None));
    let (_, log) = cluster.get("/api/jobs/tally/logs?worker=0&from=0");
    assert!(log["text"].as_str().unwrap().contains("resumes from checkpoint"), "{log}");
    let (_, rest) = cluster.get(&format!("/api/jobs/tally/logs?worker=0&from={}", log["next"]));
    assert!(!rest["text"].as_str().unwrap().contains("resumes"), "{rest}");

    cluster.sandbox.run("server --data server --listen 127.0.0.1:0").failed(1, &["another"]);
    cluster.end(SERVER, libc::SIGINT).ok().said("its workers have stopped");
    assert_eq!(cluster.workers(SERVER), [0; 0]);
    cluster.start(SERVER);
    tally.flows(&cluster);

    tally.feed(&cluster);
    cluster.lose_host(SERVER);
    cluster.start(SERVER);
    tally.flows(&cluster);
}

#[test]
fn a_program_is_checked_and_one_that_cannot_start_backs_off_and_says_why() {
    let cluster = Cluster::server("");
    let submit = |name: &str, shell: &str| {
        cluster.sandbox.write("job/run", format!("#!/bin/sh\n{shell}\n"));
        fs::set_permissions(cluster.sandbox.path("job/run"), fs::Permissions::from_mode(0o755)).unwrap();
        let packed = artifact::pack([("", cluster.sandbox.path("job"))], Vec::new()).unwrap();
        let hash = cluster.request("POST", "/api/artifacts", packed).1["hash"].clone();
        cluster
            .post("/api/jobs", &json!({"name": name, "artifact": hash, "command": {"kind": "program", "file": "run"}}))
    };
    assert_refused(submit("mute", "echo hello"), 400, &["did not describe a job", "hello", "launch"]);
    assert_refused(submit("../up", "true"), 400, &["cannot be a name"]);

    let doomed = r#"[ "$1" = --describe ] && echo '{}' >"$2" && exit; echo kept >output; echo no licence >&2; exit 3"#;
    assert!(submit("doomed", doomed).0 < 300);
    let job = cluster.until("doomed", "to fail again", |job| job.workers.iter().any(|worker| worker.restarts >= 2));
    let problem = job.problem.unwrap().message;
    assert!(
        job.state == JobState::Failing && problem.contains("no licence") && problem.contains("status: 3"),
        "{problem}"
    );
    kill(&cluster, "doomed");
    let left = cluster.sandbox.path("server/work/doomed/output");
    cluster.wait("only its output to stay", || (cluster.sandbox.files("server/work/doomed") == [&*left]).then_some(()));
}
