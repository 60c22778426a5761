//! The suite for sources. Its job copies JSON records to files, which are exactly once.

use std::thread::sleep;
use std::time::Duration;

use super::table::{awkward, numbered};
use super::{Mistake, OUTAGE, Outage, Row, SAVED, Table, assert_same_rows, distinct};
use crate::folders;
use crate::server::Restart;
use crate::support::{Process, Sandbox, seed};

const KILLS: usize = 8;
const ROWS_PER_SEND: usize = 100;

/// What becomes of a record that was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receipt {
    ExactlyOnce,
    AtLeastOnce,
    /// It is never repeated, but a crash may lose the latest.
    Unconfirmed,
}

/// A source, and the system that it reads.
pub trait Origin {
    fn receipt(&self) -> Receipt;

    /// Makes an empty topic, queue or the like. Returns `SOURCE ...`, for an input that reads all of it and never ends.
    fn create(&self, name: &str) -> String;

    /// Sends records, which have no line ends, with the system's own client. `job` is running, and reads them.
    fn send(&self, name: &str, records: &[String], job: &mut Process);

    /// `None` if there is no server that could be down.
    fn server(&self) -> Option<&dyn Restart>;

    /// Clauses that must fail at the start, and quickly. `name` exists; nothing listens on `dead_address`.
    fn mistakes(&self, name: &str, dead_address: &str) -> Vec<Mistake>;
}

/// The whole suite. It restarts the server.
pub fn check(origin: &dyn Origin) {
    check_without_outage(origin);
    if let Some(server) = origin.server() {
        an_outage_is_waited_out(origin, &mut |meanwhile| server.restart_around(meanwhile));
    }
}

/// For a server that other tests are using.
pub fn check_without_outage(origin: &dyn Origin) {
    values_arrive_unchanged_and_bad_ones_are_kept(origin);
    mistakes_fail_at_the_start(origin);
    kills_change_nothing(origin);
}

struct Copying<'a> {
    origin: &'a dyn Origin,
    table: Table,
    sandbox: Sandbox,
    sent: usize,
    /// What must arrive.
    owed: Vec<Row>,
}

impl<'a> Copying<'a> {
    fn new(origin: &'a dyn Origin, purpose: &str) -> Self {
        let copying = Self { origin, table: Table::sample(purpose), sandbox: Sandbox::new(), sent: 0, owed: vec![] };
        copying.write_script(&origin.create(&copying.table.name));
        copying
    }

    fn write_script(&self, clause: &str) {
        let columns = self.table.declaration();
        let script = format!(
            "CREATE INPUT STREAM s {columns} SERDE JsonSerDe {clause};
            CREATE OUTPUT STREAM o {columns} SERDE JsonSerDe SINK FileOutput PROPERTIES (path = 'copy');
            INSERT INTO o SELECT * FROM s;"
        );
        self.sandbox.write("job.cql", script);
    }

    fn start(&self, threads: usize) -> Process {
        let mut job = super::start(&self.sandbox, threads);
        job.url();
        job
    }

    fn send(&mut self, job: &mut Process) {
        let rows: Vec<Row> = (self.sent..).take(ROWS_PER_SEND).map(|n| numbered(n, usize::MAX)).collect();
        self.origin.send(&self.table.name, &rows.iter().map(|row| self.table.to_json(row)).collect::<Vec<_>>(), job);
        self.sent += rows.len();
        self.owed.extend(rows);
    }

    fn found(&self) -> Vec<Row> {
        folders::rows(&self.sandbox, "copy", &self.table)
    }

    fn until_all_arrive(&self, job: &mut Process) {
        job.until("the rows", |_| {
            let found = distinct(self.found());
            self.owed.iter().all(|row| found.binary_search(row).is_ok()).then_some(())
        });
    }

    #[track_caller]
    fn finish(mut self, mut job: Process) {
        self.send(&mut job);
        self.until_all_arrive(&mut job);
        job.end_with(libc::SIGINT).ok().said("late 0, bad 0");
        let mut found = self.found();
        match self.origin.receipt() {
            Receipt::ExactlyOnce => {}
            Receipt::AtLeastOnce => found = distinct(found),
            Receipt::Unconfirmed => {
                let sent = distinct((0..self.sent).map(|n| numbered(n, usize::MAX)).collect());
                self.owed = sent.into_iter().filter(|row| found.contains(row)).collect();
            }
        }
        assert_same_rows(found, self.owed);
    }
}

fn values_arrive_unchanged_and_bad_ones_are_kept(origin: &dyn Origin) {
    const BAD: &str = r#"{"id": "bad", "amount": 1e40}"#;
    let mut copying = Copying::new(origin, "values");
    copying.owed = awkward();
    let mut records: Vec<String> = copying.owed.iter().map(|row| copying.table.to_json(row)).collect();
    records.insert(3, BAD.into());
    let mut job = copying.start(2);
    origin.send(&copying.table.name, &records, &mut job);
    copying.until_all_arrive(&mut job);
    job.end_with(libc::SIGINT).ok();

    // After a clean stop, no source repeats anything.
    let mut job = copying.start(1);
    copying.send(&mut job);
    copying.until_all_arrive(&mut job);
    let (ended, good) = (job.end_with(libc::SIGINT).ok(), copying.owed.len());
    assert_eq!(ended.ledger(), format!("read {}, filtered 0, late 0, bad 1, written {good}", good + 1));
    assert_same_rows(copying.found(), copying.owed);
    let letters = copying.sandbox.run(&format!("dead-letters {SAVED}")).ok().stdout;
    assert!(letters.contains("1e40") && letters.contains("amount"), "{letters}");
}

fn mistakes_fail_at_the_start(origin: &dyn Origin) {
    let copying = Copying::new(origin, "mistakes");
    super::with_dead_address(|address| {
        let mistakes = origin.mistakes(&copying.table.name, address);
        assert!(!mistakes.is_empty());
        for Mistake { clause, complaint } in mistakes {
            copying.write_script(&clause);
            super::start(&copying.sandbox, 1).wait().failed(1, &[&complaint]);
        }
    });
}

fn kills_change_nothing(origin: &dyn Origin) {
    let (mut copying, mut random) = (Copying::new(origin, "kills"), fastrand::Rng::with_seed(seed()));
    let mut threads = 1;
    for kill in 0..KILLS {
        threads = (threads + random.usize(0..3)) % 4 + 1;
        if kill % 4 == 2 {
            let starting = super::start(&copying.sandbox, threads);
            sleep(Duration::from_millis(random.u64(0..200)));
            super::kill(starting);
            continue;
        }
        let mut job = copying.start(threads);
        copying.send(&mut job);
        copying.until_all_arrive(&mut job);
        let covered = copying.sandbox.manifest(SAVED).unwrap().ledger.read;
        copying.send(&mut job);
        match kill % 4 {
            0 => super::kill(job),
            // Before the origin hears of the checkpoint, if it is quick.
            1 => super::kill_at_checkpoint(job, &copying.sandbox, |manifest| manifest.ledger.read > covered),
            _ => {
                sleep(Duration::from_micros(random.u64(0..40_000)));
                super::kill(job);
            }
        }
        if origin.receipt() == Receipt::Unconfirmed {
            copying.owed.truncate(copying.owed.len() - ROWS_PER_SEND);
        }
    }
    let job = copying.start(2);
    copying.finish(job);
}

pub fn an_outage_is_waited_out(origin: &dyn Origin, outage: Outage) {
    let mut copying = Copying::new(origin, "outage");
    let mut job = copying.start(2);
    copying.send(&mut job);
    copying.until_all_arrive(&mut job);
    copying.send(&mut job);
    outage(&mut || _ = job.says(OUTAGE));
    job.until("word that the outage is over", |job| job.stderr().contains(" again\n").then_some(()));
    copying.finish(job);
}
