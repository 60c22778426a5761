//! Makes one status of those of a job's workers.

use super::{CheckpointStatus, OperatorStatus, Status, Tuples, checkpoints, messages};

/// The lesser of those that are there.
pub(super) fn least<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}

impl Status {
    /// Adds the status of another worker of the same job.
    #[must_use]
    pub fn merge(mut self, other: Self) -> Self {
        self.ledger += other.ledger;
        // A worker that has no file to read cannot tell its progress, and has none to add.
        self.progress = self.progress.into_iter().chain(other.progress).reduce(|a, b| (a.0 + b.0, a.1 + b.1));
        self.event_time = self.event_time.max(other.event_time);
        self.checkpoint = self.checkpoint.max(other.checkpoint);
        self.checkpoints_done = self.checkpoints_done.max(other.checkpoints_done);
        self.finished &= other.finished;
        self.paused |= other.paused;
        self.failure = self.failure.or(other.failure);
        // The time stays the first worker's, since the hosts' clocks may differ.
        self.started_at = self.started_at.max(other.started_at);
        self.workers.extend(other.workers);
        self.threads += other.threads;
        self.storage_outage = least(self.storage_outage, other.storage_outage);
        self.latency += other.latency;
        self.traffic.epochs = self.traffic.epochs.max(other.traffic.epochs);
        self.traffic.messages += other.traffic.messages;
        self.traffic.bytes += other.traffic.bytes;
        merge_by(&mut self.operators, other.operators, |a, b| a.id == b.id, OperatorStatus::add);
        merge_by(&mut self.checkpoints, other.checkpoints, |a, b| a.number == b.number, CheckpointStatus::add);
        keep_last(&mut self.checkpoints, checkpoints::KEPT, |checkpoint| checkpoint.number);
        self.messages.extend(other.messages);
        keep_last(&mut self.messages, messages::KEPT, |message| message.time);
        self.partitions.extend(other.partitions);
        self.keep_worst_partitions();
        self
    }
}

fn merge_by<T>(own: &mut Vec<T>, others: Vec<T>, is_same: fn(&T, &T) -> bool, add: fn(&mut T, T)) {
    for other in others {
        match own.iter_mut().find(|own| is_same(own, &other)) {
            Some(own) => add(own, other),
            None => own.push(other),
        }
    }
}

fn keep_last<T, K: Ord>(items: &mut Vec<T>, count: usize, order: fn(&T) -> K) {
    items.sort_by_key(order);
    items.drain(..items.len().saturating_sub(count));
}

impl OperatorStatus {
    fn add(&mut self, other: Self) {
        self.rows_in += other.rows_in;
        self.rows_out += other.rows_out;
        self.ledger += other.ledger;
        self.state_bytes += other.state_bytes;
        self.busy_nanos += other.busy_nanos;
        self.threads.extend(other.threads);
        self.blocked_nanos = self.blocked_nanos.max(other.blocked_nanos);
        self.queued_rows += other.queued_rows;
        self.lag = self.lag.into_iter().chain(other.lag).reduce(|a, b| a + b);
        self.waits_for = least(self.waits_for, other.waits_for);
        self.last_rejection = self.last_rejection.take().or(other.last_rejection);
        self.outage = least(self.outage.take(), other.outage);
        self.tuples = self.tuples.into_iter().chain(other.tuples).reduce(|a, b| Tuples {
            acked: a.acked + b.acked,
            failed: a.failed + b.failed,
            latency_nanos: a.latency_nanos + b.latency_nanos,
        });
    }
}

impl CheckpointStatus {
    fn add(&mut self, other: Self) {
        self.duration_ms = self.duration_ms.max(other.duration_ms);
        self.bytes += other.bytes;
        self.stage = self.stage.min(other.stage);
        self.failure = self.failure.take().or(other.failure);
    }
}
