//! Kills, outages and stale processes.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use super::database::{Database, Product};
use super::destination::Tables;
use super::job::{Job, dead_letters};
use crate::cases::repository;
use crate::server::Restart;
use crate::suites::sinks::{self, Delivery};
use crate::suites::{self, OUTAGE, SAVED};
use crate::support::Sandbox;

on_each_database!(
    rejected_rows_are_kept_once_across_kills,
    rejections_are_found_in_every_block,
    an_old_copy_of_the_checkpoint_is_refused,
    a_lock_is_waited_for_in_sight,
    without_checkpoints_rows_do_not_wait_for_the_end,
);

fn numbers(range: std::ops::Range<usize>) -> impl Iterator<Item = serde_json::Value> {
    range.map(|n| json!({"n": n}))
}

fn rejected_rows_are_kept_once_across_kills(database: &Database) {
    database.create("picky", "n INT CHECK (n % 7 <> 0 AND n NOT BETWEEN 110 AND 190)");
    let job = Job::new(database, "n INT", "table = 'picky'");
    let sandbox = &job.sandbox;
    for round in 0..4 {
        job.feed(numbers(round * 100..round * 100 + 100));
        let fed = round as u64 * 100 + 100;
        if round % 2 == 0 {
            suites::kill_at_checkpoint(suites::start(sandbox, 2), sandbox, |manifest| manifest.ledger.read == fed);
            continue;
        }
        // This kill comes after the commit, and races with the checkpoint that holds its rejections.
        let mut running = suites::start(sandbox, 2);
        let last = (fed - 2).to_string();
        running.until("the rows", |_| {
            (database.lines(&["n"], &format!("picky WHERE n = {last}")) == [&*last]).then_some(())
        });
        suites::kill(running);
    }
    job.feed(numbers(400..500));
    let (taken, refused): (Vec<usize>, Vec<_>) = (0..500).partition(|n| n % 7 != 0 && !(110..=190).contains(n));
    for _ in 0..2 {
        job.run(&format!("--checkpoint {SAVED}")).ok().said(&format!("bad {},", refused.len()));
        assert_eq!(database.lines(&["n"], "picky ORDER BY n"), taken.iter().map(usize::to_string).collect::<Vec<_>>());
        let mut kept: Vec<usize> =
            dead_letters(sandbox, SAVED).iter().map(|letter| letter.0.parse().unwrap()).collect();
        kept.sort_unstable();
        assert_eq!(kept, refused);
    }
}

fn an_old_copy_of_the_checkpoint_is_refused(database: &Database) {
    database.create("copied", "n INT");
    let job = Job::new(database, "n INT", "table = 'copied'");
    for round in 1..=2 {
        job.feed(numbers(round - 1..round));
        let mut running = suites::start(&job.sandbox, 1);
        running.until("the row", |_| (database.lines(&["n"], "copied").len() == round).then_some(()));
        running.end_with(libc::SIGINT).ok();
        job.sandbox.shell(&format!("cp -r {SAVED} copy{round}")).ok();
    }
    job.run("--checkpoint copy1").failed(1, &["already has the output of a later checkpoint"]);
    assert_eq!(database.lines(&["n"], "copied ORDER BY n"), ["0", "1"]);
}

fn a_lock_is_waited_for_in_sight(database: &Database) {
    database.create("locked", "n INT");
    let job = Job::new(database, "n INT", "table = 'locked', statementTimeout = '500ms'");
    let mut running = suites::start(&job.sandbox, 1);
    running.url();
    let mut holder = database.client().spawn().unwrap();
    let lock = database.pick("BEGIN; LOCK locked", "LOCK TABLES locked WRITE", "BEGIN IMMEDIATE");
    writeln!(holder.stdin.as_mut().unwrap(), "{lock}; SELECT 1;").unwrap();
    assert_eq!(BufReader::new(holder.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), "1");
    let warnings = running.stderr().matches(OUTAGE).count();
    job.feed(numbers(0..1));
    running.until("a warning", |running| (running.stderr().matches(OUTAGE).count() > warnings).then_some(()));
    holder.wait().unwrap();
    running.end_with(libc::SIGINT).ok();
    assert_eq!(database.lines(&["n"], "locked"), ["0"]);
}

fn without_checkpoints_rows_do_not_wait_for_the_end(database: &Database) {
    database.create("piped", "n INT");
    let job = Job::new(database, "n INT", "table = 'piped'");
    job.sandbox.shell("rm rows; mkfifo rows").ok();
    let mut running = job.sandbox.start("run job.cql --set follow=false");
    let mut pipe = std::fs::OpenOptions::new().read(true).write(true).open(job.sandbox.path("rows")).unwrap();
    writeln!(pipe, "{}", json!({"n": 1})).unwrap();
    running.until("the row", |_| (database.lines(&["n"], "piped") == ["1"]).then_some(()));
    drop(pipe);
    running.wait().ok();
    assert_eq!(job.sandbox.files(".downpour/job/manifests"), [] as [std::path::PathBuf; 0]);
}

/// The fixture is a checkpoint whose rows have not been written: two upserts, a delete, and one that is refused. To
/// start from it twice is to crash between a commit and the checkpoint that holds its dead letters.
#[test]
fn a_stored_checkpoint_is_committed_once_and_reports_its_rejections_each_time() {
    for database in [Product::Postgres, Product::MariaDb, Product::Sqlite].map(Database::shared) {
        database.create("kept", "id INT PRIMARY KEY, note TEXT CHECK (note <> 'no'), price TEXT");
        database.run("INSERT INTO kept VALUES (2, 'old', '0')");
        for note in ["a\tb", "changed since"] {
            let sandbox = Sandbox::new();
            sandbox
                .shell(&format!("cp -r '{}'/* .", repository("crates/downpour/tests/fixtures/sql-1").display()))
                .ok();
            let url = database.url_at(database.address());
            sandbox.run(&format!("run job.cql --checkpoint {SAVED} --set url={url}")).ok().said("bad 1");
            let rows = database.lines(&["id", "note", "price"], "kept ORDER BY id");
            assert_eq!(rows, [format!("1|{note}|1.50"), "4|<null>|<null>".into()]);
            let [(record, reason)] = &dead_letters(&sandbox, SAVED)[..] else { panic!("not one dead letter") };
            assert!(record == "3,no,3.00,0" && reason.to_lowercase().contains("constraint"), "{record}: {reason}");
            database.run("UPDATE kept SET note = 'changed since' WHERE id = 1");
        }
    }
}

fn a_restart_is_waited_out(product: Product) {
    let database = Database::new(product);
    database.run("CREATE TABLE names (id INT, name TEXT); INSERT INTO names VALUES (1, 'one'), (2, 'two')");
    let sandbox =
        super::lookups::script(&database, "id INT", "name STRING", "'SELECT name FROM names WHERE id = ?', s.id");
    sandbox.write("rows", "1\n");
    let mut asking = sandbox.start("run job.cql --set follow=true --listen 127.0.0.1:0");
    asking.until("an answer", |job| (job.stdout() == "1,one\n").then_some(()));
    sinks::an_outage_is_waited_out(&Tables { database: &database, delivery: Delivery::Appends }, &mut |meanwhile| {
        database.server.restart_around(&mut || {
            sandbox.append("rows", "2\n");
            meanwhile();
            asking.says(OUTAGE);
        });
    });
    asking.until("an answer", |job| (job.stdout() == "1,one\n2,two\n").then_some(()));
}

#[test]
fn a_restart_of_postgresql_is_waited_out() {
    a_restart_is_waited_out(Product::Postgres);
}

#[test]
fn a_restart_of_mariadb_is_waited_out() {
    a_restart_is_waited_out(Product::MariaDb);
}

#[test]
fn a_table_may_change_once_it_has_the_rows_of_the_checkpoint() {
    let database = Database::shared(Product::Sqlite);
    database.create("edited", "n INT");
    let job = Job::new(&database, "n INT", "table = 'edited'");
    job.feed(numbers(0..1));
    job.run("--checkpoint saved").ok();
    database.run("ALTER TABLE edited RENAME n TO m");
    job.sandbox.shell("cp -r saved copy; sed -i.old 's/o (n INT)/o (m INT)/' job.cql").ok();
    job.run("--checkpoint saved").ok();
    database.run("DELETE FROM edited; DELETE FROM downpour_commits");
    job.run("--checkpoint copy").failed(1, &["has no column \"n\"", "undo the change"]);
}

fn rejections_are_found_in_every_block(database: &Database) {
    database.create("wide", "n INT CHECK (n % 1000 <> 999), pad TEXT");
    let job = Job::new(database, "n INT, pad STRING", "table = 'wide'");
    job.feed((0..3000).map(|n| json!({"n": n, "pad": "x".repeat(1000)})));
    job.run("--checkpoint saved --checkpoint-interval 1h").ok();
    let letters = dead_letters(&job.sandbox, SAVED);
    let refused: Vec<_> = letters.iter().map(|(record, _)| record.trim_end_matches('x')).collect();
    assert_eq!(refused, ["999,", "1999,", "2999,"]);
    assert_eq!(database.lines(&["count(DISTINCT n)", "count(*)"], "wide"), ["2997|2997"]);
}
