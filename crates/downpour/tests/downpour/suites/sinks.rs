//! The suite for sinks. Its job copies a growing file to the destination.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::thread::sleep;
use std::time::Duration;

use super::table::{awkward, number_of, numbered};
use super::{Mistake, OUTAGE, Outage, Row, SAVED, Table, assert_same_rows, distinct};
use crate::server::Restart;
use crate::support::{Ended, Process, Sandbox, seed, wait_for};
use crate::workers::Slots;

const KILLS: usize = 8;
const KILLS_BEFORE_COMMIT: usize = 2;
/// Kills go on, up to this many, until enough have fallen between prepare and commit.
const KILLS_MAX: usize = 200;
const ROWS_PER_WRITE: usize = 100;
/// Few enough that one write has a key several times.
const UPSERTED_KEYS: usize = 37;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// Each row is added exactly once, and only when a checkpoint covers it.
    Appends,
    /// Each key ends with its last row.
    Upserts,
    /// Each row is added, some perhaps twice.
    AtLeastOnce,
}

/// A sink, and the system that it writes to.
pub trait Destination {
    fn delivery(&self) -> Delivery;

    /// Makes the table, empty. Returns what follows the columns in `CREATE OUTPUT STREAM`: `[SERDE ...] SINK ...`.
    fn create(&self, table: &Table) -> String;

    /// All rows, in any order, as the system's own client reads them.
    fn read(&self, table: &Table) -> Vec<Row>;

    /// For a system where `read` would wait for what a killed job has left open.
    fn read_without_waiting(&self, table: &Table) -> Vec<Row> {
        self.read(table)
    }

    /// `None` if there is no server that could be down.
    fn server(&self) -> Option<&dyn Restart>;

    /// Clauses that must fail at the start, and quickly. The table exists; nothing listens on `dead_address`.
    fn mistakes(&self, table: &Table, dead_address: &str) -> Vec<Mistake>;
}

/// The whole suite. It restarts the server.
pub fn check(destination: &dyn Destination) {
    check_without_outage(destination);
    if let Some(server) = destination.server() {
        an_outage_is_waited_out(destination, &mut |meanwhile| server.restart_around(meanwhile));
    }
}

/// For a server that other tests are using.
pub fn check_without_outage(destination: &dyn Destination) {
    values_arrive_unchanged(destination);
    mistakes_fail_at_the_start(destination);
    kills_change_nothing(destination);
    workers_change_nothing(destination);
}

struct Copying<'a> {
    destination: &'a dyn Destination,
    table: Table,
    sandbox: Rc<Sandbox>,
    /// What follows `s` in the query.
    window: &'static str,
    fed: Vec<Row>,
}

impl<'a> Copying<'a> {
    fn new(destination: &'a dyn Destination, purpose: &str) -> Self {
        Self::through(destination, purpose, "")
    }

    fn through(destination: &'a dyn Destination, purpose: &str, window: &'static str) -> Self {
        let (table, sandbox) = (Table::sample(purpose), Sandbox::new().into());
        let copying = Self { destination, table, sandbox, window, fed: Vec::new() };
        copying.write_script(&destination.create(&copying.table));
        copying.sandbox.write("rows", "");
        copying
    }

    fn write_script(&self, clause: &str) {
        let (name, columns, window) = (&self.table.name, self.table.declaration(), self.window);
        // Small reads give each thread a share of every write.
        let script = format!(
            "CREATE INPUT STREAM s {columns} SERDE JsonSerDe
              SOURCE FileInput PROPERTIES (path = 'rows', follow = '${{follow:-true}}', readSize = '2KiB');
            CREATE OUTPUT STREAM {name} {columns} {clause};
            INSERT INTO {name} SELECT * FROM s{window};"
        );
        self.sandbox.write("job.cql", script);
    }

    fn append(&mut self, rows: Vec<Row>) {
        self.sandbox.append("rows", rows.iter().map(|row| self.table.to_json(row) + "\n").collect::<String>());
        self.fed.extend(rows);
    }

    fn feed(&mut self) {
        let keys = if self.destination.delivery() == Delivery::Upserts { UPSERTED_KEYS } else { usize::MAX };
        self.append((self.fed.len()..).take(ROWS_PER_WRITE).map(|n| numbered(n, keys)).collect());
    }

    fn run_to_the_end(&self, options: &str) -> Ended {
        self.sandbox.run(&format!("run job.cql --set follow=false {options}"))
    }

    /// The rows that the newest checkpoint covers.
    fn covered(&self) -> usize {
        self.sandbox.manifest(SAVED).map_or(0, |manifest| manifest.ledger.read as usize)
    }

    /// Each key's last row among the first so many.
    fn expected(&self, count: usize) -> Vec<Row> {
        self.fed[..count].iter().map(|row| (&row[0], row)).collect::<BTreeMap<_, _>>().into_values().cloned().collect()
    }

    /// Whether each of the first so many rows is there, or a later one with its key.
    fn has_arrived(&self, count: usize, found: &[Row]) -> bool {
        let found: BTreeMap<_, _> = found.iter().map(|row| (&row[0], number_of(row))).collect();
        self.expected(count).iter().all(|row| found.get(&row[0]).is_some_and(|&n| n >= number_of(row)))
    }

    fn peek(&self) -> Vec<Row> {
        self.destination.read_without_waiting(&self.table)
    }

    fn until_all_arrive(&self, job: &mut Process) {
        job.until("a checkpoint", |_| (self.covered() == self.fed.len()).then_some(()));
        job.until("the rows", |_| self.has_arrived(self.fed.len(), &self.peek()).then_some(()));
    }

    #[track_caller]
    fn assert_complete(&self) {
        let (found, expected) = (self.destination.read(&self.table), self.expected(self.fed.len()));
        let may_repeat = self.destination.delivery() == Delivery::AtLeastOnce;
        assert_same_rows(if may_repeat { distinct(found) } else { found }, expected);
    }

    /// Runs the rest, and then once more, which must change nothing.
    #[track_caller]
    fn finish(&self) {
        for _ in 0..2 {
            let ended = self.run_to_the_end(&format!("--checkpoint {SAVED}")).ok();
            assert_eq!(ended.ledger(), format!("read {0}, filtered 0, late 0, bad 0, written {0}", self.fed.len()));
            self.assert_complete();
        }
    }

    /// Readers may look at any moment, so what a kill leaves must be right. Returns whether it left a commit undone.
    fn inspect_remains(&self) -> bool {
        let (found, covered, delivery) = (self.peek(), self.covered(), self.destination.delivery());
        assert_eq!(found.iter().find(|row| self.fed.get(number_of(row)) != Some(row)), None, "a wrong row");
        if delivery == Delivery::Appends {
            assert_eq!(found.iter().find(|row| number_of(row) >= covered), None, "a row ahead of its checkpoint");
            assert_eq!(distinct(found.clone()).len(), found.len(), "repeated rows");
        }
        if self.has_prepared() {
            return !self.has_arrived(covered, &found);
        }
        wait_for("the rows that a checkpoint covers", || self.has_arrived(covered, &self.peek()).then_some(()));
        false
    }

    fn has_prepared(&self) -> bool {
        self.sandbox.manifest(SAVED).is_some_and(|saved| saved.prepared.values().any(|output| !output.is_empty()))
    }
}

/// Awkward text and exact numbers, with checkpoints and without.
pub fn values_arrive_unchanged(destination: &dyn Destination) {
    for options in ["", "--checkpoint saved"] {
        let mut copying = Copying::new(destination, "values");
        copying.append(awkward());
        copying.run_to_the_end(options).ok();
        assert_same_rows(destination.read(&copying.table), awkward());
    }
}

pub fn mistakes_fail_at_the_start(destination: &dyn Destination) {
    let copying = Copying::new(destination, "mistakes");
    super::with_dead_address(|address| {
        let mistakes = destination.mistakes(&copying.table, address);
        assert!(!mistakes.is_empty());
        for Mistake { clause, complaint } in mistakes {
            copying.write_script(&clause);
            // There are no rows, so it is not a write that finds the mistake.
            super::start(&copying.sandbox, 1).wait().failed(1, &[&complaint]);
        }
    });
}

pub fn kills_change_nothing(destination: &dyn Destination) {
    let (mut copying, mut random) = (Copying::new(destination, "kills"), fastrand::Rng::with_seed(seed()));
    let (mut kills, mut before_commit, mut threads) = (0, 0, 1);
    let mut has_two_phases = destination.delivery() == Delivery::Appends;
    while kills < KILLS || (has_two_phases && before_commit < KILLS_BEFORE_COMMIT) {
        assert!(kills < KILLS_MAX, "only {before_commit} kills fell between prepare and commit");
        threads = (threads + random.usize(0..3)) % 4 + 1;
        copying.feed();
        let mut job = super::start(&copying.sandbox, threads);
        if kills < KILLS && kills % 4 == 2 {
            // In start-up, or while it repeats the commit that the last kill cut off.
            sleep(Duration::from_millis(random.u64(0..200)));
            super::kill(job);
        } else {
            job.url();
            copying.until_all_arrive(&mut job);
            let covered = copying.fed.len() as u64;
            copying.feed();
            if kills < KILLS && kills % 2 == 0 {
                sleep(Duration::from_micros(random.u64(0..80_000)));
                copying.feed();
                super::kill(job);
            } else {
                super::kill_at_checkpoint(job, &copying.sandbox, |manifest| manifest.ledger.read > covered);
            }
        }
        let was_aimed = kills >= KILLS || kills % 2 == 1;
        before_commit += usize::from(copying.inspect_remains() && was_aimed);
        has_two_phases |= copying.has_prepared();
        kills += 1;
    }
    println!("at least {before_commit} of {kills} kills fell between prepare and commit");
    copying.finish();
}

/// The window deals the rows of each key to all workers. Another number of workers takes over what a kill leaves.
fn workers_change_nothing(destination: &dyn Destination) {
    let (mut copying, mut slots) =
        (Copying::through(destination, "workers", "[ROWS 1 SLIDE PARTITION BY n]"), Slots::new(0));
    (slots.sandbox, slots.command) = (Rc::clone(&copying.sandbox), "run job.cql");
    (slots.orders.job, slots.orders.checkpoint) = ("job".into(), SAVED.into());
    for count in [3, 2] {
        copying.feed();
        slots.assign(count);
        let mut workers = slots.start_all("");
        copying.until_all_arrive(&mut workers[0]);
        let covered = copying.fed.len() as u64;
        copying.feed();
        super::kill_at_checkpoint(workers.remove(0), &copying.sandbox, |manifest| manifest.ledger.read > covered);
    }
    copying.run_to_the_end(&format!("--checkpoint {SAVED}")).ok();
    copying.assert_complete();
}

pub fn an_outage_is_waited_out(destination: &dyn Destination, outage: Outage) {
    let mut copying = Copying::new(destination, "outage");
    copying.feed();
    let mut job = super::start(&copying.sandbox, 2);
    job.url();
    copying.until_all_arrive(&mut job);
    outage(&mut || {
        copying.feed();
        job.says(OUTAGE);
        copying.feed();
    });
    job.until("word that the outage is over", |job| job.stderr().contains(" again\n").then_some(()));
    copying.feed();
    copying.until_all_arrive(&mut job);
    job.end_with(libc::SIGINT).ok();
    copying.finish();
}
