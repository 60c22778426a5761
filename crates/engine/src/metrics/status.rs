//! A look at a running job, as plain data. Times are milliseconds since 1970, and counters start with the process.

use serde::{Deserialize, Serialize};

use super::{CheckpointStatus, Latency, Ledger, Message, Outage};
use crate::Error;

/// A look at one running worker, or at several after [`Status::merge`]. Unlike a query's answer, it is not a cut.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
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
    /// When the look was taken. It follows the monotonic clock from `started_at`, so that rates can be trusted.
    pub time: i64,
    /// When the counters started.
    pub started_at: i64,
    /// Whether the job has been told to read nothing for now.
    pub paused: bool,
    /// Why the job has failed, if it has.
    pub failure: Option<Error>,
    /// The workers that this covers.
    pub workers: Vec<usize>,
    /// How many the job has.
    pub worker_count: usize,
    /// The threads of the workers covered.
    pub threads: usize,
    /// The open partitions, or the [`Status::PARTITIONS_MAX`] that are furthest behind, those first.
    pub partitions: Vec<PartitionStatus>,
    /// The latest checkpoints, oldest first.
    pub checkpoints: Vec<CheckpointStatus>,
    /// How many checkpoints have become durable.
    pub checkpoints_done: u64,
    /// A checkpoint that takes longer is overdue. `None` if the job takes none.
    pub checkpoint_overdue_ms: Option<u64>,
    /// Set while checkpoint storage cannot be reached.
    pub storage_outage: Option<Outage>,
    /// From a source's handing a chunk over until the chunk has passed through every operator.
    pub latency: Latency,
    /// What the job last told its user, oldest first.
    pub messages: Vec<Message>,
    /// What it costs to keep the workers in step.
    pub traffic: Traffic,
}

/// Epochs, and what has come in from other workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// Epochs that have ended.
    pub epochs: u64,
    /// Batches of rows, reports on epochs and news of progress.
    pub messages: u64,
    /// Their size.
    pub bytes: u64,
}

impl Status {
    /// The most that [`Status::partitions`] holds.
    pub const PARTITIONS_MAX: usize = 256;

    /// The operator with this [`OperatorStatus::id`].
    pub fn operator(&self, id: &str) -> Option<&OperatorStatus> {
        self.operators.iter().find(|operator| operator.id == id)
    }

    pub(super) fn keep_worst_partitions(&mut self) {
        self.partitions.sort_by_key(|partition| {
            let holds_at = partition.holds_clock.then_some(partition.watermark);
            (holds_at.is_none(), holds_at, std::cmp::Reverse(partition.lag))
        });
        self.partitions.truncate(Self::PARTITIONS_MAX);
    }
}

/// What a node of the graph is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// An input.
    Source,
    /// A step that remembers nothing.
    Map,
    /// A step that may block.
    Call,
    /// A step that remembers things.
    #[default]
    Operator,
    /// An output.
    Sink,
    /// The source that a topology's tasks run in.
    Host,
    /// A topology's spout.
    Spout,
    /// A topology's bolt.
    Bolt,
}

/// One node of the graph, with its counters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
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
    /// Its name, made unique. The engine sets it.
    pub id: String,
    /// What it is.
    pub kind: Kind,
    /// The ids of the nodes that it reads. In [`crate::source::Feed::set_parts`], their names.
    pub inputs: Vec<String>,
    /// Only in [`crate::source::Feed::set_parts`]: the names of the graph's nodes that this part sends to.
    #[serde(skip)]
    pub feeds: Vec<String>,
    /// Whether a row's key decides which of `threads` gets it.
    pub keyed: bool,
    /// The work of each of its threads or tasks.
    pub threads: Vec<Share>,
    /// Time for which it had something to send and no room for it.
    pub blocked_nanos: u64,
    /// Rows that wait for a sink or a bolt.
    pub queued_rows: u64,
    /// For a source, the sum of [`PartitionStatus::lag`] over all its partitions.
    pub lag: Option<u64>,
    /// The event time at which it next has a result.
    pub waits_for: Option<i64>,
    /// The reason of its newest dead letter.
    pub last_rejection: Option<String>,
    /// Set while its outside system cannot be reached.
    pub outage: Option<Outage>,
    /// For a spout or a bolt.
    pub tuples: Option<Tuples>,
}

/// One thread's or task's part in an operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// The worker that it runs in.
    pub worker: usize,
    /// Rows that it has taken.
    pub rows: u64,
    /// Time that it has spent, a call that is still running included.
    pub busy_nanos: u64,
}

/// What became of a component's tuples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tuples {
    /// How many were acked.
    pub acked: u64,
    /// How many failed or timed out.
    pub failed: u64,
    /// The sum of the times that the acked ones took, or 0 if they are not timed.
    pub latency_nanos: u64,
}

/// What a partition's offsets count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// As in a file.
    Bytes,
    /// As in a topic.
    Messages,
}

/// One open partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PartitionStatus {
    /// Its source's name.
    pub input: String,
    /// Its own.
    pub name: String,
    /// The worker that reads it.
    pub worker: usize,
    /// How far it has been read, in the source's own measure.
    pub offset: u64,
    /// Lines read, from its start.
    pub lines: u64,
    /// How much is left up to its present end, if the source can tell.
    pub lag: Option<u64>,
    /// What `lag` counts.
    pub unit: Option<Unit>,
    /// Its highest event time, less the allowed delay.
    pub watermark: Option<i64>,
    /// Since it last gave a line, or was opened.
    pub silent_ms: u64,
    /// Whether the event clock cannot pass its watermark.
    pub holds_clock: bool,
    /// Whether it has been quiet for so long that the clock no longer waits for it.
    pub idle: bool,
    /// Whether the job wants no more of it for now: it is ahead of the others, or the job is busy.
    pub held_back: bool,
}
