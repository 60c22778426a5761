//! A job's status together with how it has lately changed. Each worker works out its own, on its own clock.

use std::collections::BTreeMap;

use downpour_engine::metrics::{Ledger, OperatorStatus, Share, Status};
use serde::{Deserialize, Serialize};

/// Rates cover about this long.
const SPAN_MS: i64 = 5000;
/// [`Recent`] reaches back for this many records, so that it says something of a job with little input too.
const RECENT_RECORDS: u64 = 20;

/// The answer of the status route, and all that [`why`](super::why) needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Look {
    /// The counters as they stand.
    #[serde(flatten)]
    pub status: Status,
    /// By operator.
    pub rates: BTreeMap<String, Rates>,
    /// How long the rates cover.
    pub span_ms: u64,
    /// Records read each second.
    pub read_rate: f64,
    /// Whether the event clock has moved in that time.
    pub clock_moved: bool,
}

/// What one operator has lately done.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rates {
    /// Rows taken each second.
    pub rows_in: f64,
    /// Rows sent on each second.
    pub rows_out: f64,
    /// The share of the time that its busiest thread spent in it.
    pub busy: f64,
    /// The share of the time for which what follows held it back.
    pub backpressure: f64,
    /// The most rows that a thread took, over the mean.
    pub skew: f64,
    /// As [`OperatorStatus::threads`].
    pub threads: Vec<ThreadRates>,
    /// Its part in the job's last records, which may be older than the rates.
    pub recent: Recent,
}

/// What one thread or task has lately done in an operator.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadRates {
    /// Rows taken each second.
    pub rows: f64,
    /// The share of the time.
    pub busy: f64,
}

/// What became of some rows in an operator.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Recent {
    /// How many it took.
    pub rows_in: u64,
    /// Those that it dropped.
    pub ledger: Ledger,
    /// Tuples acked.
    pub acked: u64,
    /// Tuples failed.
    pub failed: u64,
}

pub(super) fn ledger_since(now: Ledger, then: Ledger) -> Ledger {
    Ledger {
        read: now.read.saturating_sub(then.read),
        filtered: now.filtered.saturating_sub(then.filtered),
        late: now.late.saturating_sub(then.late),
        bad: now.bad.saturating_sub(then.bad),
        written: now.written.saturating_sub(then.written),
    }
}

impl Look {
    /// Compares a worker's status with its `earlier` ones, which come oldest first.
    pub fn new<'a>(earlier: impl DoubleEndedIterator<Item = &'a Status> + Clone, status: Status) -> Self {
        let old_enough = || earlier.clone().rev().filter(|then| status.time - then.time >= SPAN_MS - 500);
        let oldest = earlier.clone().next().unwrap_or(&status);
        let then = old_enough().next().unwrap_or(oldest);
        let before =
            old_enough().find(|then| then.ledger.read + RECENT_RECORDS <= status.ledger.read).unwrap_or(oldest);
        let span_ms = status.time.abs_diff(then.time);
        let (seconds, unknown) = (span_ms.max(1) as f64 / 1e3, OperatorStatus::default());
        let rates = status.operators.iter().map(|now| {
            let [then, before] = [then, before].map(|status| status.operator(&now.id).unwrap_or(&unknown));
            (now.id.clone(), Rates { recent: Recent::between(before, now), ..Rates::between(then, now, seconds) })
        });
        Self {
            rates: rates.collect(),
            span_ms,
            read_rate: status.ledger.read.saturating_sub(then.ledger.read) as f64 / seconds,
            clock_moved: status.event_time != then.event_time,
            status,
        }
    }

    /// Adds another worker's.
    #[must_use]
    pub fn merge(mut self, other: Self) -> Self {
        for (id, rates) in other.rates {
            self.rates.entry(id).or_default().add(rates);
        }
        Self {
            status: self.status.merge(other.status),
            rates: self.rates,
            span_ms: self.span_ms.min(other.span_ms),
            read_rate: self.read_rate + other.read_rate,
            clock_moved: self.clock_moved || other.clock_moved,
        }
    }

    /// Each operator with its rates.
    pub fn operators(&self) -> impl Iterator<Item = (&OperatorStatus, &Rates)> + Clone {
        self.status.operators.iter().filter_map(|operator| Some((operator, self.rates.get(&operator.id)?)))
    }
}

impl Rates {
    pub(super) fn between(then: &OperatorStatus, now: &OperatorStatus, seconds: f64) -> Self {
        let rate = |now: u64, then: u64| now.saturating_sub(then) as f64 / seconds;
        let share_of_time = |now, then| (rate(now, then) / 1e9).min(1.);
        let thread = |(index, now): (usize, &Share)| {
            let then = then.threads.get(index).copied().unwrap_or_default();
            ThreadRates { rows: rate(now.rows, then.rows), busy: share_of_time(now.busy_nanos, then.busy_nanos) }
        };
        let mut rates = Self {
            rows_in: rate(now.rows_in, then.rows_in),
            rows_out: rate(now.rows_out, then.rows_out),
            backpressure: share_of_time(now.blocked_nanos, then.blocked_nanos),
            threads: now.threads.iter().enumerate().map(thread).collect(),
            ..Self::default()
        };
        rates.sum_up_threads();
        rates
    }

    fn sum_up_threads(&mut self) {
        let rows = || self.threads.iter().map(|thread| thread.rows);
        let (most, all) = (rows().fold(0., f64::max), rows().sum::<f64>());
        self.skew = if all > 0. { most * self.threads.len() as f64 / all } else { 1. };
        self.busy = self.threads.iter().map(|thread| thread.busy).fold(0., f64::max);
    }

    fn add(&mut self, other: Self) {
        self.rows_in += other.rows_in;
        self.rows_out += other.rows_out;
        self.backpressure = self.backpressure.max(other.backpressure);
        self.threads.extend(other.threads);
        self.sum_up_threads();
        self.recent.rows_in += other.recent.rows_in;
        self.recent.ledger += other.recent.ledger;
        self.recent.acked += other.recent.acked;
        self.recent.failed += other.recent.failed;
    }
}

impl Recent {
    fn between(then: &OperatorStatus, now: &OperatorStatus) -> Self {
        let [earlier, tuples] = [then, now].map(|status| status.tuples.unwrap_or_default());
        Self {
            rows_in: now.rows_in.saturating_sub(then.rows_in),
            ledger: ledger_since(now.ledger, then.ledger),
            acked: tuples.acked.saturating_sub(earlier.acked),
            failed: tuples.failed.saturating_sub(earlier.failed),
        }
    }
}
