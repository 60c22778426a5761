//! `run` on a script that has been edited since its checkpoint, and from a savepoint.

use crate::support::{Ended, Sandbox};

const INPUT: &str =
    r#"CREATE INPUT STREAM s (k STRING, v INT) SOURCE FileInput PROPERTIES (path = "in", follow = "true");"#;
const SUMS: &str = "CREATE VIEW sums AS SELECT k, sum(v) AS total FROM s GROUP BY k;";
const COUNTS: &str = "CREATE VIEW counts AS SELECT k, count(*) AS total FROM s GROUP BY k;";

/// Appends a line, waits until `view` shows `total`, and stops the job.
#[track_caller]
fn add(sandbox: &Sandbox, options: &[&str], line: &str, (view, total): (&str, &str)) -> Ended {
    sandbox.append("in", line);
    let mut job = sandbox.spawn(sandbox.command("run job.cql --listen 127.0.0.1:0").args(options));
    job.url();
    let expected = format!("[[\"a\",{total}]]");
    job.until("the total", |_| (sandbox.run(&format!("drpc {view} a")).ok().stdout.trim() == expected).then_some(()));
    job.end_with(libc::SIGINT).ok()
}

#[test]
fn state_is_lost_only_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write("job.cql", [INPUT, SUMS].concat());
    sandbox.run("run job.cql --dry-run").failed(2, &["there is no checkpoint in .downpour/job"]);
    add(&sandbox, &[], "a,5\n", ("sums", "5"));

    sandbox.write("job.cql", [INPUT, COUNTS].concat());
    let listed = sandbox.run("run job.cql --dry-run").ok().stdout;
    assert_eq!(listed, "kept     input   s\nnew      state   view counts\ndropped  state   view sums\n");
    sandbox
        .run("run job.cql --listen 127.0.0.1:0")
        .failed(1, &["it holds state for \"view sums\"", "--discard \"view sums\""]);
    add(&sandbox, &["--discard", "view sums"], "a,7\n", ("counts", "1"));

    sandbox.write("job.cql", [INPUT, COUNTS, SUMS].concat());
    add(&sandbox, &[], "a,9\n", ("sums", "9"));
}

#[test]
fn a_savepoint_replaces_a_checkpoint_only_if_asked_and_only_if_it_fits() {
    let sandbox = Sandbox::new();
    sandbox.write("job.cql", [INPUT, SUMS].concat());
    add(&sandbox, &["--checkpoint=saved"], "a,5\n", ("sums", "5"));
    add(&sandbox, &["--from-savepoint=saved"], "a,7\n", ("sums", "12")).said("after 1 records");
    let run = |options: &str| sandbox.run(&format!("run job.cql --listen 127.0.0.1:0 --from-savepoint {options}"));
    run("saved").failed(2, &["already has a checkpoint", "--fresh"]);
    run("missing --fresh").failed(2, &["there is no checkpoint in missing"]);

    let before = sandbox.manifest(".downpour/job");
    sandbox.write("job.cql", [INPUT, COUNTS].concat());
    run("saved --fresh").failed(1, &["it holds state for \"view sums\""]);
    assert_eq!(sandbox.manifest(".downpour/job"), before);
    add(&sandbox, &["--from-savepoint=saved", "--fresh", "--discard=view sums"], "a,9\n", ("counts", "2"));
}
