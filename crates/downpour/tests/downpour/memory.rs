//! A job whose state outgrows its `--memory`.

use std::fmt::Write;
use std::fs;

use crate::support::{Sandbox, seed};

/// Their notes are four times what state may take of 128 MiB.
const ACCOUNTS: usize = 60_000;
const NOTE_BYTES: usize = 1024;

const SCRIPT: &str = r#"
CREATE INPUT STREAM payments (id LONG, account LONG, amount LONG, note STRING)
  SOURCE FileInput PROPERTIES (path = "payments", follow = "${follow}");
CREATE OUTPUT STREAM balances (id LONG, total LONG, mark STRING) SINK FileOutput PROPERTIES (path = "balances");
INSERT INTO STREAM balances SELECT id, sum(amount), substr(max(note), 1, 8) FROM payments GROUP BY account;
"#;

#[test]
fn state_on_disk_survives_a_kill_and_leaves_nothing_behind() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(seed()));
    sandbox.write("job.cql", SCRIPT);
    let (mut totals, mut expected) = (vec![0; ACCOUNTS], Vec::new());
    let mut pay = |count: usize| {
        let mut lines = String::new();
        for _ in 0..count {
            let (id, amount) = (expected.len(), random.u64(1..1000));
            let account = if id < ACCOUNTS { id } else { random.usize(..ACCOUNTS) };
            let note = if id < ACCOUNTS { format!("{id:08}").repeat(NOTE_BYTES / 8) } else { String::new() };
            totals[account] += amount;
            writeln!(lines, "{id},{account},{amount},{note}").unwrap();
            expected.push(format!("{id},{},{account:08}", totals[account]));
        }
        sandbox.append("payments", lines);
    };
    let run = "run job.cql --checkpoint saved --memory 128MiB --spill cold --checkpoint-interval 100ms";

    pay(ACCOUNTS + 5000);
    let mut job = sandbox.start(&format!("{run} --threads 2 --set follow=true"));
    let covered = || sandbox.manifest("saved").map_or(0, |manifest| manifest.ledger.read);
    job.until("a checkpoint of every account", |_| (covered() >= ACCOUNTS as u64).then_some(()));
    pay(5000);
    job.end_with(libc::SIGKILL);
    assert_eq!(sandbox.files("cold").len(), 2, "each thread has a store");

    pay(5000);
    sandbox.run(&format!("{run} --threads 3 --set follow=false")).ok().said("resuming");
    let written: String = sandbox.files("balances").iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    let mut written: Vec<&str> = written.lines().collect();
    written.sort_unstable();
    expected.sort_unstable();
    assert_eq!(written.len(), expected.len());
    assert_eq!(written.iter().zip(&expected).find(|(written, expected)| *written != expected), None);
    assert!(sandbox.files("cold").is_empty());
}
