//! Says in one sentence what holds a job back. It is a pure function of a [`Look`].
//!
//! The checks run from the end of the job to its start, since whatever is stuck makes all before it look stuck too.

mod cause;
mod clock;
mod cluster;

pub use cause::{Cause, Severity};
pub(super) use cluster::in_cluster;
use downpour_engine::metrics::{Kind, OperatorStatus, Outage, Stage};
use serde::{Deserialize, Serialize};

use super::look::{Look, Rates};

/// Shares of time say little over less than this.
const SPAN_MS_MIN: u64 = 2000;
/// A thread that is this busy with one operator limits the job.
const BUSY: f64 = 0.8;
/// While an input is held back for this share of the time, an operator need only be `BUSIEST` to be the cause.
const HELD_BACK: f64 = 0.5;
const BUSIEST: f64 = 0.3;
/// Fewer dropped rows than this are no pattern.
const DROPPED_MIN: u64 = 5;
const NEARLY_ALL_PERCENT: u64 = 90;

/// What holds a job back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Why {
    /// For programs.
    #[serde(flatten)]
    pub cause: Cause,
    /// How much it matters.
    pub severity: Severity,
    /// For people, with what to do.
    pub sentence: String,
    /// The id of the operator to look at.
    pub operator: Option<String>,
}

impl From<Cause> for Why {
    fn from(cause: Cause) -> Self {
        Self { severity: cause.severity(), sentence: cause.sentence(), operator: None, cause }
    }
}

impl Why {
    fn at(operator: &OperatorStatus, cause: Cause) -> Self {
        Self { operator: Some(operator.id.clone()), ..cause.into() }
    }
}

/// The first cause that the look shows.
pub fn why(look: &Look) -> Why {
    let checks = [
        not_running,
        blocked_sink,
        stuck_in_storage,
        outage,
        paused,
        set_aside,
        slow_sink,
        slow_operator,
        overdue_checkpoint,
        clock::held_by_partition,
        clock::far_from_end,
        overloaded,
        all_filtered,
        clock::window_waiting,
    ];
    checks.iter().find_map(|check| check(look)).unwrap_or_else(|| nothing_wrong(look).into())
}

fn percent(share: f64) -> u64 {
    (share * 100.).round() as u64
}

fn seconds_since(look: &Look, outage: &Outage) -> u64 {
    (look.status.time - outage.since).max(0) as u64 / 1000
}

/// The operators whose shares of time can be trusted.
fn timed(look: &Look) -> impl Iterator<Item = (&OperatorStatus, &Rates)> + Clone {
    look.operators().filter(|_| look.span_ms >= SPAN_MS_MIN)
}

fn not_running(look: &Look) -> Option<Why> {
    let failure = look.status.failure.as_ref().map(|error| Cause::Failed { error: error.message.clone() });
    failure.or(look.status.finished.then_some(Cause::Finished {})).map(Why::from)
}

fn paused(look: &Look) -> Option<Why> {
    look.status.paused.then(|| Cause::Paused {}.into())
}

fn blocked_sink(look: &Look) -> Option<Why> {
    let mut sinks = look.operators().filter(|(operator, _)| operator.kind == Kind::Sink);
    sinks.find_map(|(sink, rates)| {
        let is_stuck = rates.threads.iter().any(|thread| thread.busy >= 0.99 && thread.rows == 0.);
        let (seconds, error) = match &sink.outage {
            Some(outage) => (seconds_since(look, outage), outage.text.clone()),
            None if is_stuck && look.span_ms >= SPAN_MS_MIN => (look.span_ms / 1000, String::new()),
            None => return None,
        };
        Some(Why::at(sink, Cause::BlockedSink { output: sink.name.clone(), seconds, error }))
    })
}

fn outage(look: &Look) -> Option<Why> {
    look.status.operators.iter().find_map(|operator| {
        let outage = operator.outage.as_ref()?;
        let (seconds, error) = (seconds_since(look, outage), outage.text.clone());
        Some(Why::at(operator, Cause::Outage { operator: operator.name.clone(), seconds, error }))
    })
}

/// One that still gathers may only be waiting for a slow operator.
fn stuck_in_storage(look: &Look) -> Option<Why> {
    let status = &look.status;
    let is_storing = status.checkpoints.iter().any(|checkpoint| checkpoint.stage == Stage::Storing);
    let Some(outage) = &status.storage_outage else { return overdue_checkpoint(look).filter(|_| is_storing) };
    let checkpoint = status.checkpoints.iter().find(|checkpoint| checkpoint.stage != Stage::Done);
    let checkpoint = checkpoint.map_or(status.checkpoint.unwrap_or(0) + 1, |checkpoint| checkpoint.number);
    Some(
        Cause::FailingCheckpoint { checkpoint, seconds: seconds_since(look, outage), error: outage.text.clone() }
            .into(),
    )
}

fn overdue_checkpoint(look: &Look) -> Option<Why> {
    let limit = look.status.checkpoint_overdue_ms?.max(SPAN_MS_MIN);
    let mut checkpoints = look.status.checkpoints.iter();
    let overdue = checkpoints.find(|checkpoint| checkpoint.stage != Stage::Done && checkpoint.duration_ms > limit)?;
    let (checkpoint, seconds) = (overdue.number, overdue.duration_ms / 1000);
    Some(Cause::FailingCheckpoint { checkpoint, seconds, error: String::new() }.into())
}

/// The percentage that `part` is of `whole`, if that is nearly all.
fn nearly_all(part: u64, whole: u64) -> Option<u64> {
    let percent = (part * 100).checked_div(whole)?.min(100);
    (part >= DROPPED_MIN && percent >= NEARLY_ALL_PERCENT).then_some(percent)
}

fn set_aside(look: &Look) -> Option<Why> {
    // A spout's tuples fail because a bolt fails them, so bolts come first.
    let (spouts, others): (Vec<_>, Vec<_>) = look.operators().partition(|(operator, _)| operator.kind == Kind::Spout);
    others.into_iter().chain(spouts).find_map(|(status, Rates { recent, .. })| {
        let operator = status.name.clone();
        let cause = if let Some(percent) = nearly_all(recent.ledger.bad, recent.rows_in) {
            Cause::AllBad { operator, percent, reason: status.last_rejection.clone().unwrap_or_default() }
        } else if let Some(percent) = nearly_all(recent.ledger.late, recent.rows_in) {
            Cause::AllLate { operator, percent }
        } else {
            Cause::TuplesFailing { operator, percent: nearly_all(recent.failed, recent.failed + recent.acked)? }
        };
        Some(Why::at(status, cause))
    })
}

fn all_filtered(look: &Look) -> Option<Why> {
    let drops_all = |Rates { recent, .. }: &Rates| nearly_all(recent.ledger.filtered, recent.rows_in) == Some(100);
    let (operator, _) = look.operators().find(|(_, rates)| drops_all(rates)).filter(|_| !is_writing(look))?;
    Some(Why::at(operator, Cause::AllFiltered { operator: operator.name.clone() }))
}

fn is_writing(look: &Look) -> bool {
    look.operators().any(|(operator, rates)| operator.kind == Kind::Sink && rates.rows_in > 0.)
}

fn slow_sink(look: &Look) -> Option<Why> {
    let (sink, rates) = timed(look).find(|(operator, rates)| operator.kind == Kind::Sink && rates.busy >= BUSY)?;
    Some(Why::at(sink, Cause::SlowSink { output: sink.name.clone(), percent: percent(rates.busy) }))
}

fn slow_operator(look: &Look) -> Option<Why> {
    // A spout that sleeps for want of input looks busy.
    let working = timed(look).filter(|(operator, _)| !matches!(operator.kind, Kind::Spout | Kind::Sink));
    let (status, rates) = working.max_by(|a, b| a.1.busy.total_cmp(&b.1.busy))?;
    let is_held_back = timed(look).any(|(_, rates)| rates.backpressure >= HELD_BACK);
    if rates.busy < if is_held_back { BUSIEST } else { BUSY } {
        return None;
    }
    let operator = status.name.clone();
    let cause = match hot_share(status, rates) {
        Some(share) => Cause::HotKey { operator, percent: percent(share), threads: status.threads.len() },
        None => Cause::SlowOperator { operator, percent: percent(rates.busy) },
    };
    Some(Why::at(status, cause))
}

fn overloaded(look: &Look) -> Option<Why> {
    // These share the job's threads. The others have their own.
    let sharing =
        timed(look).filter(|(operator, _)| matches!(operator.kind, Kind::Source | Kind::Map | Kind::Operator));
    let busy: f64 = sharing.flat_map(|(_, rates)| &rates.threads).map(|thread| thread.busy).sum();
    let share = (busy / look.status.threads.max(1) as f64).min(1.);
    (share >= BUSY).then(|| Cause::Overloaded { percent: percent(share) }.into())
}

/// The share of a keyed operator's rows that its busiest thread takes, if that is far more than is fair.
fn hot_share(status: &OperatorStatus, rates: &Rates) -> Option<f64> {
    // One long call may fill the whole span, and then only the totals tell.
    let rows: Vec<f64> = match rates.rows_in > 0. {
        true => rates.threads.iter().map(|thread| thread.rows).collect(),
        false => status.threads.iter().map(|thread| thread.rows as f64).collect(),
    };
    let busiest = rates.threads.iter().position(|thread| thread.busy == rates.busy)?;
    let share = rows.get(busiest)? / rows.iter().sum::<f64>();
    let all_busy = rates.threads.iter().map(|thread| thread.busy).sum::<f64>();
    let unfair = (3. / rows.len() as f64).min(0.75);
    // Slow threads that get their rows in turns are not unfairly loaded.
    (status.keyed && rows.len() > 1 && share >= unfair && rates.busy / all_busy >= unfair).then_some(share)
}

fn nothing_wrong(look: &Look) -> Cause {
    let status = &look.status;
    if look.read_rate > 0. || look.operators().any(|(_, rates)| rates.rows_in > 0.) {
        return Cause::Healthy { rate: look.read_rate.round() as u64 };
    }
    if look.span_ms < SPAN_MS_MIN {
        return Cause::Starting {};
    }
    let silent_ms = status.partitions.iter().map(|partition| partition.silent_ms).min();
    Cause::Idle { seconds: silent_ms.unwrap_or(0).max(look.span_ms) / 1000 }
}
