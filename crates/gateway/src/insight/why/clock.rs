//! The causes that lie in partitions and in event time.

use downpour_engine::metrics::{Kind, OperatorStatus, PartitionStatus, Status, Unit};

use super::{Cause, Look, Why, is_writing};

/// A partition that has given nothing for this long is silent.
const SILENT_MS: u64 = 3000;
/// Partitions that are all read at once differ by less than this in event time.
const BEHIND_MS: i64 = 5000;
/// A partition lags if reading what is left would take this long, and that is this many records or more.
const LAG_SECONDS: f64 = 5.;
const LAG_RECORDS: f64 = 100.;

/// The operator whose result is due first, and when. Only results that reach an output count.
fn first_waiting(status: &Status) -> Option<(&OperatorStatus, i64)> {
    let waiting = status.operators.iter().filter_map(|operator| Some((operator, operator.waits_for?)));
    // Of a query's steps that wait for the same time, the last bears its plain name.
    waiting.filter(|(operator, _)| leads_to_sink(status, operator)).rev().min_by_key(|&(_, time)| time)
}

fn leads_to_sink(status: &Status, operator: &OperatorStatus) -> bool {
    let mut reached = vec![&operator.id];
    // What has event time is in the order of the graph.
    status.operators.iter().any(|later| {
        let is_reached = later.inputs.iter().any(|input| reached.contains(&input));
        reached.extend(is_reached.then_some(&later.id));
        is_reached && later.kind == Kind::Sink
    })
}

fn at_input(status: &Status, partition: &PartitionStatus, cause: Cause) -> Why {
    let input = status.operators.iter().find(|operator| operator.name == partition.input);
    Why { operator: input.map(|input| input.id.clone()), ..cause.into() }
}

fn behind_its_end(partition: &PartitionStatus) -> Option<Cause> {
    let (input, lag) = (partition.input.clone(), partition.lag.filter(|&lag| lag > 0)?);
    let unit = if partition.unit? == Unit::Bytes { "bytes" } else { "messages" }.into();
    Some(Cause::LaggingPartition { input, partition: partition.name.clone(), lag, unit })
}

/// A window that would have closed but for one partition.
pub fn held_by_partition(look: &Look) -> Option<Why> {
    let status = &look.status;
    let (operator, due) = first_waiting(status)?;
    let holding = status.partitions.iter().filter(|partition| partition.holds_clock);
    let last = holding.min_by_key(|partition| partition.watermark)?;
    let furthest = status.partitions.iter().filter_map(|partition| partition.watermark).max()?;
    if furthest < due || last.watermark >= Some(due) {
        return None;
    }
    let (input, partition) = (last.input.clone(), last.name.clone());
    let cause = if last.silent_ms >= SILENT_MS && last.lag.unwrap_or(0) == 0 {
        Cause::SilentPartition { input, partition, seconds: last.silent_ms / 1000, operator: operator.name.clone() }
    } else {
        let gap = Some(furthest.saturating_sub(last.watermark?)).filter(|&gap| gap >= BEHIND_MS)?;
        let in_time = Cause::LaggingPartition { input, partition, lag: gap as u64 / 1000, unit: "seconds".into() };
        behind_its_end(last).filter(|_| is_far_from_end(look, last)).unwrap_or(in_time)
    };
    Some(at_input(status, last, cause))
}

fn is_far_from_end(look: &Look, partition: &PartitionStatus) -> bool {
    let records_each = match partition.unit {
        Some(Unit::Bytes) => partition.lines as f64 / partition.offset.max(1) as f64,
        _ => 1.,
    };
    partition.lag.unwrap_or(0) as f64 * records_each >= LAG_RECORDS.max(look.read_rate * LAG_SECONDS)
}

/// A partition that comes in too slowly, though the job has room for it.
pub fn far_from_end(look: &Look) -> Option<Why> {
    let lagging = look.status.partitions.iter().filter(|each| !each.held_back && is_far_from_end(look, each));
    let partition = lagging.max_by_key(|partition| partition.lag)?;
    Some(at_input(&look.status, partition, behind_its_end(partition)?))
}

pub fn window_waiting(look: &Look) -> Option<Why> {
    let (operator, due) = first_waiting(&look.status).filter(|_| !is_writing(look))?;
    let text =
        |time| jiff::Timestamp::from_millisecond(time).map_or_else(|_| time.to_string(), |time| time.to_string());
    let clock = look.status.event_time;
    let cause = Cause::WindowWaiting {
        operator: operator.name.clone(),
        closes_at: text(due),
        watermark: clock.map(text).unwrap_or_default(),
        seconds: clock.map_or(0, |clock| due.saturating_sub(clock).max(0) as u64).div_ceil(1000),
        moving: look.clock_moved,
    };
    Some(Why::at(operator, cause))
}
