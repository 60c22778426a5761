//! Counters for the job and each of its operators.

use std::ops::AddAssign;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// What became of the records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    /// Records taken from the inputs, bad ones included.
    pub read: u64,
    /// Rows that a condition discarded, counted once for each query that did, and tombstones.
    pub filtered: u64,
    /// Rows that came after their window had closed, counted once for each query. They are dead letters.
    pub late: u64,
    /// Records that could not be read, computed or written. They are dead letters.
    pub bad: u64,
    /// Rows handed to the outputs.
    pub written: u64,
}

impl AddAssign for Ledger {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.filtered += other.filtered;
        self.late += other.late;
        self.bad += other.bad;
        self.written += other.written;
    }
}

/// One operator's counters in this worker, since it started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperatorStatus {
    /// Its name in the graph.
    pub name: String,
    /// Rows taken.
    pub rows_in: u64,
    /// Rows sent on.
    pub rows_out: u64,
    /// Its share of the job's ledger.
    pub ledger: Ledger,
    /// Memory held by its state.
    pub state_bytes: u64,
    /// Time spent in it, over all threads.
    pub busy_nanos: u64,
}

/// A look at a running worker. Unlike a query's answer, it is not a cut.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// The job's name.
    pub job: String,
    /// Since this process started.
    pub ledger: Ledger,
    /// How much of the input has been read and how much there is, if every source can tell.
    pub progress: Option<(u64, u64)>,
    /// The job's event clock, once it has moved.
    pub event_time: Option<i64>,
    /// The newest durable checkpoint.
    pub checkpoint: Option<u64>,
    /// Whether every input has ended and all output is published.
    pub finished: bool,
    /// Sources, operators and sinks, in the order of the graph, and then what runs inside the sources.
    pub operators: Vec<OperatorStatus>,
}

pub(crate) struct Metrics {
    operators: Vec<Mutex<OperatorStatus>>,
    progress: Vec<[AtomicU64; 2]>,
    parts: Vec<Mutex<Vec<OperatorStatus>>>,
}

impl Metrics {
    pub fn new<'a>(names: impl Iterator<Item = &'a str>, sources: usize) -> Self {
        Self {
            operators: names
                .map(|name| Mutex::new(OperatorStatus { name: name.into(), ..Default::default() }))
                .collect(),
            progress: (0..sources).map(|_| Default::default()).collect(),
            parts: (0..sources).map(|_| Default::default()).collect(),
        }
    }

    pub fn update(&self, node: usize, change: impl FnOnce(&mut OperatorStatus)) {
        change(&mut self.operators[node].lock());
    }

    pub fn set_progress(&self, source: usize, done: u64, total: u64) {
        self.progress[source][0].store(done, Relaxed);
        self.progress[source][1].store(total, Relaxed);
    }

    pub fn set_parts(&self, source: usize, parts: Vec<OperatorStatus>) {
        *self.parts[source].lock() = parts;
    }

    pub fn status(&self) -> Status {
        let mut operators: Vec<_> = self.operators.iter().map(|operator| operator.lock().clone()).collect();
        operators.retain(|operator| !operator.name.is_empty());
        let mut ledger = Ledger::default();
        operators.iter().for_each(|operator| ledger += operator.ledger);
        operators.extend(self.parts.iter().flat_map(|parts| parts.lock().clone()));
        let progress = self.progress.iter().try_fold((0, 0), |sum, [done, total]| {
            let total = total.load(Relaxed);
            (total > 0).then(|| (sum.0 + done.load(Relaxed), sum.1 + total))
        });
        Status { ledger, progress, operators, ..Default::default() }
    }
}
