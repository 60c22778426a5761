//! Limits of what is sent to a server.

use super::{Outcome, Trial, capped, try_both_sides};
use crate::client::server;
use crate::cluster::support::Cluster;

const SCRIPT: &str = "CREATE INPUT STREAM s (v INT) SOURCE RandomGen; CREATE VIEW c AS SELECT count(*) FROM s;";

fn ask(cluster: &Cluster, line: &str) -> Outcome {
    let ended = cluster.sandbox.spawn(&mut capped(&cluster.sandbox, line)).wait();
    if ended.status.success() { Ok(()) } else { Err(ended.stderr) }
}

fn submit(cluster: &Cluster, options: &str) -> Outcome {
    ask(cluster, &format!("submit a.cql --inactive --no-wait {options}"))
}

pub const TRIALS: &[Trial<Cluster>] = &[
    ("Characters in a token's name", "at most 64", |at, n| {
        ask(at, &format!("token create --role read {}", "x".repeat(n)))
    }),
    ("Characters in a job's name", "up to 100 ASCII", |at, n| submit(at, &format!("--name {}", "x".repeat(n)))),
    ("Workers of a job", "1 to 256 workers", |at, n| submit(at, &format!("--name wide{n} --workers {n}"))),
    ("A job's arguments", "may have 64 KiB", |at, n| submit(at, &format!("--name long{n} --set a={}", "x".repeat(n)))),
    ("Parts of a path in an upload", "64 folders deep", |at, n| {
        at.sandbox.write(&format!("deep{n}{}", "/a".repeat(n - 1)), "");
        submit(at, &format!("--name deep{n} --file deep{n}"))
    }),
    ("The wait of a kill", "a day at most", |at, n| {
        submit(at, &format!("--name late{n}")).and_then(|()| ask(at, &format!("kill late{n} --wait {n}")))
    }),
];

#[test]
fn a_submission_at_a_limit_is_taken_and_one_past_it_is_not() {
    let cluster = server("--slots 1");
    cluster.sandbox.write("a.cql", SCRIPT);
    TRIALS.iter().for_each(|trial| try_both_sides(trial, &cluster));
}
