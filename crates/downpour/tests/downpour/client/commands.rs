//! From `submit` to `kill`.

use downpour_cluster::JobState;

use super::{WORDS, counts, json, published, rows, run, server};
use crate::queries::thrift_calls;
use crate::support::Sandbox;

const QUICK: &str = "--threads 1 --checkpoint-interval 100ms";

#[test]
fn a_job_lives_its_whole_life_by_the_commands() {
    let mut cluster = server("--drpc 0");
    let thrift = cluster.process("server").says("answering DRPC over Thrift at ");
    let (cluster, sandbox) = (&cluster, &cluster.sandbox);
    sandbox.write("words.cql", WORDS);
    sandbox.write("lines", "rain\nrain\nhail\n");
    run(cluster, "list").ok().said("there are no jobs");
    run(cluster, &format!("submit words.cql --set input=lines --workers 2 --memory 256MiB {QUICK}"))
        .ok()
        .said("submitted words\nwords is running, with 2 workers of 1 thread");
    run(cluster, "submit words.cql").failed(1, &["there is a job words already", "hint: replace it"]);

    counts(cluster, "words", "rain", 2);
    assert_eq!(run(cluster, "drpc counts rain").ok().stdout, "[[\"rain\",2]]\n");
    assert_eq!(thrift_calls(sandbox, &thrift, &[("counts", "rain")]), ["[[\"rain\",2]]"]);
    counts(cluster, "words", "hail", 1);
    assert_eq!(rows(&sandbox.shell("downpour query 'SELECT sum(seen) FROM counts'").ok().stdout), [["3"]]);
    run(cluster, "drpc missing x").failed(2, &["no job has a view or a function \"missing\""]);

    let listed = run(cluster, "list").ok().stdout;
    assert!(
        matches!(rows(&listed)[..], [ref row] if row[..4] == ["words", "running", "2", "1"] && row[5] == "admin"),
        "{listed}"
    );
    assert_eq!(json(cluster, "list --json")[0]["workers"][1]["index"], 1);
    let status = run(cluster, "status words").ok().stdout;
    assert!(
        status.contains("runs         words.cql, version 1\n") && status.contains("views        counts\n"),
        "{status}"
    );
    assert_eq!(
        rows(&status).iter().map(|row| (row[0], row[3])).collect::<Vec<_>>(),
        [("0", "running"), ("1", "running")]
    );
    assert!(run(cluster, "status").ok().stdout.contains("2 of 16"));
    assert_eq!(json(cluster, "status --json")["mode"], "cluster");

    let logs = run(cluster, "logs words").ok().stdout;
    assert!(logs.contains("[0] ") && logs.contains("[1] ") && logs.contains("worker 1 of words"), "{logs}");
    assert!(logs.contains("it keeps to 256.00 MiB of memory"), "{logs}");
    run(cluster, "logs words --worker 2").failed(2, &["words has 2 workers"]);
    let mut following = sandbox.start("logs words -f --worker 0");

    run(cluster, "savepoint words early").ok().said("--from-savepoint words/early");
    assert_eq!(rows(&run(cluster, "savepoints").ok().stdout)[0][..2], ["words", "early"]);
    run(cluster, "deactivate words").ok().said("deactivated words");
    assert_eq!(json(cluster, "status words --json")["active"], false);
    run(cluster, "activate words").ok();
    run(cluster, "rebalance words -n 1 --threads 2").ok().said("it has 1 worker of 2 threads");
    following.until("a new line", |logs| logs.stdout().contains("resumes from checkpoint").then_some(()));
    sandbox.append("lines", "rain\n");
    counts(cluster, "words", "rain", 3);

    sandbox.write("words.cql", WORDS.replace("count(*) AS seen", "max(word) AS last"));
    let changes = json(cluster, "upgrade words.cql --set input=lines --dry-run --json");
    let lost = changes["dropped"][0]["name"].as_str().unwrap();
    run(cluster, "upgrade words.cql --set input=lines").failed(1, &["the upgrade is refused", lost, "--discard"]);
    sandbox.write("words.cql", format!("{WORDS}CREATE VIEW total AS SELECT count(*) AS seen FROM words;"));
    let upgraded = run(cluster, "upgrade words.cql --set input=lines").ok().said("upgraded words to version 3").stdout;
    assert!(
        upgraded.contains(&format!("kept     state   {lost}\n")) && upgraded.contains("new      state"),
        "{upgraded}"
    );
    counts(cluster, "words", "rain", 3);
    assert!(run(cluster, "status words").ok().stdout.contains("memory       256.00 MiB in each worker\n"));

    run(cluster, "kill words").ok().said("killed words");
    assert_eq!(published(cluster, "out"), ["hail", "rain", "rain", "rain"]);
    following.wait().ok().said("words is gone");
    run(cluster, "kill words").failed(2, &["there is no job \"words\""]);

    sandbox.write("words.cql", WORDS);
    run(
        cluster,
        &format!(
            "submit words.cql --name twin -i --from-savepoint words/early --set input=lines --set output=twin {QUICK}"
        ),
    )
    .ok()
    .said("submitted twin, to start from the savepoint words/early\ntwin is ready");
    counts(cluster, "twin", "rain", 2);
    run(cluster, "savepoint words early --delete").ok();
    assert_eq!(json(cluster, "savepoints --json"), serde_json::json!([]));
}

#[test]
fn what_cannot_run_is_refused_or_reported() {
    let cluster = &server("--slots 1");
    let sandbox = &cluster.sandbox;
    sandbox.write("wrong.cql", WORDS.replace("SELECT word FROM", "SELECT wrod FROM"));
    run(cluster, "submit wrong.cql").failed(2, &["wrong.cql:3:27: ", "did you mean \"word\"?"]);
    sandbox.write("broken.cql", "\nCREATE STRAEM");
    run(cluster, "submit broken.cql").failed(2, &["broken.cql:2:8: "]);
    run(cluster, "submit missing.cql").failed(2, &["cannot read the script missing.cql"]);
    sandbox.write("words.cql", WORDS);
    run(cluster, "submit words.cql --name a/b").failed(2, &["cannot be a name"]);
    run(cluster, "submit words.cql -- more").failed(2, &["are for programs"]);
    run(cluster, "submit words.cql --file nothing").failed(2, &["cannot send nothing"]);
    run(cluster, "upgrade words.cql").failed(2, &["there is no job \"words\""]);
    // More than a socket holds, so the refusal must come before the upload.
    sandbox.write("large", (0..1 << 19).flat_map(|_| fastrand::u64(..).to_le_bytes()).collect::<Vec<u8>>());
    let mut stranger = sandbox.command("submit words.cql --file large");
    sandbox.spawn(stranger.env("DOWNPOUR_TOKEN", "not-the-token-at-all")).wait().failed(1, &["set DOWNPOUR_TOKEN"]);
    assert_eq!(json(cluster, "list --json"), serde_json::json!([]));

    sandbox.write("words.cql", WORDS.replace(", follow = \"true\"", ""));
    let missing =
        format!("{} does not exist", sandbox.path("in").canonicalize().unwrap_or(sandbox.path("in")).display());
    run(cluster, "submit words.cql").failed(1, &["words failed to start", &missing, "downpour logs words"]);
    sandbox.write("in", "");
    cluster.until("words", "to be tried again", |job| job.state == JobState::Finished);
    run(cluster, "submit words.cql --name second --set inptu=a")
        .ok()
        .said("second is waiting")
        .said("warning: words.cql: the script has no ${inptu}\nhint: did you mean \"input\"?");

    let deaf = tokio::net::TcpSocket::new_v4().unwrap();
    deaf.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let gone = deaf.local_addr().unwrap();
    assert_eq!(json(cluster, &format!("list --json --server {gone},{}", cluster.url())).as_array().unwrap().len(), 2);
    run(cluster, &format!("list --server {gone}")).failed(1, &["no answer from"]);
}

#[test]
fn a_job_in_its_own_process_takes_the_commands_that_make_sense() {
    let sandbox = Sandbox::new();
    sandbox.run("list").failed(1, &["no server of yours is running", "downpour server"]);
    sandbox.write("words.cql", format!("DROP APPLICATION IF EXISTS words;\n{WORDS}"));
    sandbox.write("in", "");
    let mut job = sandbox.start("run words.cql --listen 0 --threads 1");
    let url = job.url();
    assert_eq!(rows(&sandbox.run("list").ok().stdout)[0][..4], ["words", "running", "1", "1"]);
    sandbox.run("deactivate words").ok();
    crate::support::wait_for("the pause", || {
        sandbox.run("status").ok().stdout.contains("state        inactive\n").then_some(())
    });
    sandbox.run("rebalance words -n 2").failed(1, &["only a cluster can rebalance a job"]);
    sandbox.run(&format!("submit words.cql --server {url}")).failed(1, &["only a cluster can take new jobs"]);
    sandbox.run("status other").failed(1, &["nor a job \"other\""]);
    sandbox.run("kill words").ok().said("killed words");
    job.wait().ok().said("DROP APPLICATION has no effect").said("stopped after");
}
