//! Epochs and the job's clocks. All times are milliseconds since 1970.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// The number of a slice of input, a millisecond or less wide. Numbers restart with the process.
pub type Epoch = u64;

/// A point in the order of rows: by time, then by partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    /// No partition that holds the clock back will bring an earlier row.
    pub time: i64,
    /// The lowest partition that may still bring a row at exactly `time`.
    pub rank: u64,
}

impl Mark {
    /// Before every row.
    pub const START: Self = Self { time: i64::MIN, rank: 0 };
    /// After every row.
    pub const END: Self = Self::after(i64::MAX);

    /// After every row at `time`.
    pub const fn after(time: i64) -> Self {
        Self { time, rank: u64::MAX }
    }
}

/// Where the job's two clocks stand. Neither goes back, even across a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clocks {
    /// The least watermark among the partitions that are neither idle nor ended.
    pub event: Mark,
    /// The wall clock of the slowest worker.
    pub wall: i64,
}

impl Default for Clocks {
    fn default() -> Self {
        Self { event: Mark::START, wall: i64::MIN }
    }
}

/// A run of epochs with a number and a time of its own, in a job that [runs in batches](crate::Graph::in_batches).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// From 1, without gaps. Once a checkpoint covers the batch, its number and its records never change.
    pub number: u64,
    /// A multiple of the interval. The batch ends with the first epoch at which the wall clock has reached it.
    pub time: i64,
}

/// When a job's batches end.
#[derive(Clone, Copy, Debug)]
pub struct Batches {
    /// From one batch's time to the next. At least 1.
    pub interval_ms: i64,
    /// A new run's first batch has the next multiple after this, or else after the start. Batches whose time has
    /// passed, as after a restart, are not skipped: they end one after another, as fast as the job takes them.
    pub start: Option<i64>,
}

impl Batches {
    pub(crate) fn after(self, previous: Batch) -> Batch {
        let time = (previous.time.div_euclid(self.interval_ms) + 1) * self.interval_ms;
        Batch { number: previous.number + 1, time }
    }
}

/// What every operator is told at the end of an epoch. It is the same on all threads of all workers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tick {
    /// The epoch that has ended.
    pub epoch: Epoch,
    /// The clocks after that epoch.
    pub clocks: Clocks,
    /// A checkpoint or a query looks at this epoch: whatever is held outside state must be sent on now.
    pub cut: bool,
    /// Every input has ended. This is true of one tick only.
    pub end: bool,
    /// The highest event time that any input has brought, up to the horizon. At the end, event time stops here.
    pub latest_event: i64,
    /// The batch that ends with this epoch. When the job stops or its input ends, the open one does, ahead of its time.
    pub batch: Option<Batch>,
}

/// The system's wall clock.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as i64)
}
