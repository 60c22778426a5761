//! What a job knows about itself: its graph, its counters, its partitions, its checkpoints and its messages.
//!
//! Nothing here is done for each row. Counters move once for each batch, behind a lock that only one thread uses, and
//! all else is worked out when a [`Status`] is asked for.

mod checkpoints;
mod latency;
mod layout;
mod merge;
mod messages;
mod recorder;
mod sinks;
mod status;
mod stopwatch;

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

pub use checkpoints::{CheckpointStatus, Stage};
pub use latency::Latency;
pub(crate) use messages::shortened;
pub use messages::{Level, Message, Outage};
pub(crate) use recorder::Metrics;
pub use status::{Kind, OperatorStatus, PartitionStatus, Share, Status, Traffic, Tuples, Unit};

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
