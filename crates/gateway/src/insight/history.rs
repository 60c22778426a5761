//! What a worker remembers of its statuses: the last minute in full, and a few figures for each second of five.
//! Nimbus keeps nothing and polls nobody, so any nimbus gives the same charts.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use downpour_engine::metrics::{Kind, OperatorStatus, Status};
use downpour_engine::{JobHandle, time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::look::{Look, Rates, ledger_since};

const STATUSES_KEPT: usize = 60;
const POINTS_KEPT: usize = 300;
const SECOND_MS: i64 = 1000;

/// One second of a job. Counts are for each second.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Point {
    /// A whole second of the wall clock, so that workers' points line up.
    time: i64,
    read: f64,
    written: f64,
    filtered: f64,
    late: f64,
    bad: f64,
    latency_p50_ms: Option<f64>,
    latency_p99_ms: Option<f64>,
    lag: Option<u64>,
    watermark_delay_ms: Option<i64>,
    state_bytes: u64,
    backpressure: f64,
}

#[derive(Default)]
pub struct History {
    statuses: Mutex<VecDeque<Status>>,
    points: Mutex<VecDeque<Point>>,
}

impl History {
    /// Looks at the job at each whole second, for ever.
    pub async fn keep(self: Arc<Self>, job: JobHandle) {
        let started_at = job.status().started_at;
        self.statuses.lock().push_back(Status { time: started_at, ..Status::default() });
        loop {
            let now = time::now();
            // Timers may fire a little early by the wall clock.
            let due = (now + SECOND_MS + SECOND_MS / 10) / SECOND_MS * SECOND_MS;
            tokio::time::sleep(Duration::from_millis(due.abs_diff(now))).await;
            self.add(job.status(), due);
        }
    }

    fn add(&self, status: Status, second: i64) {
        let (mut statuses, mut points) = (self.statuses.lock(), self.points.lock());
        // The wall clock may have been set back.
        points.retain(|point| point.time < second);
        points.extend(statuses.back().map(|then| Point::between(then, &status, second)));
        statuses.push_back(Status { messages: Vec::new(), partitions: Vec::new(), checkpoints: Vec::new(), ..status });
        keep_last(&mut statuses, STATUSES_KEPT);
        keep_last(&mut points, POINTS_KEPT);
    }

    pub fn look(&self, job: &JobHandle) -> Look {
        let statuses = self.statuses.lock();
        Look::new(statuses.iter(), job.status())
    }

    pub fn points(&self, since: i64) -> Vec<Point> {
        self.points.lock().iter().filter(|point| point.time > since).copied().collect()
    }
}

fn keep_last<T>(items: &mut VecDeque<T>, count: usize) {
    items.drain(..items.len().saturating_sub(count));
}

/// The points of a whole job: the seconds that each of its workers has.
pub fn merge(workers: Vec<Vec<Point>>) -> Vec<Point> {
    let (count, mut by_time) = (workers.len(), BTreeMap::<i64, Vec<Point>>::new());
    workers.into_iter().flatten().for_each(|point| by_time.entry(point.time).or_default().push(point));
    let whole = by_time.into_values().filter(|points| points.len() == count);
    whole.filter_map(|points| points.into_iter().reduce(Point::add)).collect()
}

impl Point {
    fn between(then: &Status, now: &Status, time: i64) -> Self {
        let seconds = now.time.abs_diff(then.time).max(1) as f64 / 1e3;
        let (ledger, latency) = (ledger_since(now.ledger, then.ledger), now.latency.since(&then.latency));
        let unknown = OperatorStatus::default();
        let pairs = now.operators.iter().map(|now| (then.operator(&now.id).unwrap_or(&unknown), now));
        let inputs = pairs.clone().filter(|(_, now)| matches!(now.kind, Kind::Source | Kind::Spout));
        // A topology's tuples are in no chunk. Only the mean of their trees' times is known.
        let is_topology = now.operators.iter().any(|operator| operator.kind == Kind::Host);
        let quantile = |quantile| latency.quantile_ms(quantile).filter(|_| !is_topology);
        Self {
            time,
            read: ledger.read as f64 / seconds,
            written: ledger.written as f64 / seconds,
            filtered: ledger.filtered as f64 / seconds,
            late: ledger.late as f64 / seconds,
            bad: ledger.bad as f64 / seconds,
            latency_p50_ms: quantile(0.5).or_else(|| mean_tree_ms(inputs.clone())),
            latency_p99_ms: quantile(0.99),
            lag: now.operators.iter().filter_map(|operator| operator.lag).reduce(|a, b| a + b),
            watermark_delay_ms: now.event_time.map(|event_time| time.saturating_sub(event_time)),
            state_bytes: now.operators.iter().map(|operator| operator.state_bytes).sum(),
            backpressure: inputs.map(|(then, now)| Rates::between(then, now, seconds).backpressure).fold(0., f64::max),
        }
    }

    fn add(self, other: Self) -> Self {
        let worse = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(f64::max);
        Self {
            time: self.time,
            read: self.read + other.read,
            written: self.written + other.written,
            filtered: self.filtered + other.filtered,
            late: self.late + other.late,
            bad: self.bad + other.bad,
            latency_p50_ms: worse(self.latency_p50_ms, other.latency_p50_ms),
            latency_p99_ms: worse(self.latency_p99_ms, other.latency_p99_ms),
            lag: self.lag.into_iter().chain(other.lag).reduce(|a, b| a + b),
            watermark_delay_ms: self.watermark_delay_ms.max(other.watermark_delay_ms),
            state_bytes: self.state_bytes + other.state_bytes,
            backpressure: self.backpressure.max(other.backpressure),
        }
    }
}

fn mean_tree_ms<'a>(spouts: impl Iterator<Item = (&'a OperatorStatus, &'a OperatorStatus)>) -> Option<f64> {
    let (mut acked, mut nanos) = (0, 0);
    for (then, now) in spouts.filter_map(|(then, now)| Some((then.tuples.unwrap_or_default(), now.tuples?))) {
        acked += now.acked.saturating_sub(then.acked);
        nanos += now.latency_nanos.saturating_sub(then.latency_nanos);
    }
    (acked > 0 && nanos > 0).then(|| nanos as f64 / acked as f64 / 1e6)
}
