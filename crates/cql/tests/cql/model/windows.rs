//! From arrivals to steps: what enters each window, what leaves it, and when.

use std::collections::BTreeMap;
use std::mem::{replace, take};

use super::case::{Source, Window};
use super::expr::{Arrival, Row};

const HOUR: i64 = 3_600_000;
const AFTER_ARRIVALS: usize = 1 << 20;

/// When a step happens. At one time, the clock's steps come before those of arrivals.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct When {
    pub time: i64,
    pub arrival: Option<usize>,
}

impl When {
    pub fn clock(time: i64) -> When {
        When { time, arrival: None }
    }

    fn of(arrival: Arrival) -> When {
        When { time: arrival.time(), arrival: Some(arrival.number) }
    }

    /// The steps that the end of input brings about, in order. Clock batches close after them.
    fn end(order: usize, world: &World) -> When {
        When { time: world.last_time, arrival: Some(AFTER_ARRIVALS * (1 + world.side) + order) }
    }
}

#[derive(Clone, Default)]
pub struct Step<'a> {
    pub enter: Vec<Row<'a>>,
    pub leave: Vec<Row<'a>>,
    /// Rows that are gone without their groups being reported.
    pub vanish: Vec<Row<'a>>,
    /// All earlier rows are gone, without their groups being reported.
    pub forgets: bool,
    /// The entering rows are in no set order.
    pub shuffled: bool,
    pub bounds: [i64; 2],
}

/// The steps of one moment belong to different partitions, and happen in no set order.
pub type Timeline<'a> = BTreeMap<When, Vec<Step<'a>>>;

/// What the windows of a job share.
pub struct World {
    /// The highest event time of the input, where the clock stops.
    pub clock_stop: i64,
    /// The time of the last arrival, which is later if a window upstream was closed by the end of input.
    pub last_time: i64,
    pub zone_hours: i64,
    /// The side of a join that is being worked out. At the end of input the left one closes first.
    pub side: usize,
    pub late: u64,
    pub bad: u64,
}

/// The least multiple of `length` above `time`.
pub fn boundary_after(time: i64, length: i64) -> i64 {
    (time.div_euclid(length) + 1) * length
}

fn is_late(window: Window, arrival: &Arrival) -> bool {
    let closes = match window {
        Window::RangeSlide(length) | Window::Session(length) => arrival.ts + length,
        Window::RangeBatch(length) => boundary_after(arrival.ts, length),
        Window::Hopping { length, period } => boundary_after(arrival.ts + length, period) - period,
        _ => return false,
    };
    // A row between two hops belongs to no window.
    arrival.ts < closes && closes <= arrival.watermark
}

fn time_column(window: Window) -> Option<&'static str> {
    match window {
        Window::TriggerSlide(_) | Window::TriggerBatch(_) | Window::RangeSort(_) => Some("e"),
        Window::Today => Some("day"),
        _ => None,
    }
}

pub fn timeline<'a>(source: &Source, arrivals: &[Arrival<'a>], world: &mut World) -> Timeline<'a> {
    let mut partitions: BTreeMap<String, Vec<Arrival>> = BTreeMap::new();
    for arrival in arrivals {
        if source.filter.as_ref().is_some_and(|filter| !filter.holds(&Row::of(*arrival))) {
            continue;
        } else if is_late(source.window, arrival) {
            world.late += 1;
        } else if time_column(source.window).is_some_and(|column| arrival.record.get(column).integer().is_none()) {
            world.bad += 1;
        } else {
            let column = source.partition.filter(|_| source.window != Window::Unbounded);
            let key = column.map(|column| arrival.record.get(column).to_string());
            partitions.entry(key.unwrap_or_default()).or_default().push(*arrival);
        }
    }
    let mut timeline = Timeline::new();
    for arrivals in partitions.values() {
        let steps = match source.window {
            Window::RowsBatch(_) | Window::TriggerBatch(_) => batches(source.window, arrivals, world),
            Window::RangeBatch(length) => clock_batches(length, arrivals, world),
            Window::Hopping { length, period } => hops(length, period, arrivals, world),
            Window::Session(gap) => sessions(gap, arrivals),
            _ => slides(source.window, arrivals, world),
        };
        for (when, step) in
            steps.into_iter().filter(|(_, step)| step.enter.len() + step.leave.len() + step.vanish.len() > 0)
        {
            timeline.entry(when).or_default().push(step);
        }
    }
    timeline
}

fn own_time(window: Window, arrival: Arrival) -> i64 {
    time_column(window).map_or(arrival.time(), |column| arrival.record.get(column).integer().unwrap())
}

/// The windows that each row enters as it arrives.
fn slides<'a>(window: Window, arrivals: &[Arrival<'a>], world: &World) -> Vec<(When, Step<'a>)> {
    let time = |row: &Row| own_time(window, row.arrival());
    let day = |row: &Row| (time(row) + world.zone_hours * HOUR).div_euclid(24 * HOUR);
    let (mut steps, mut held) = (Vec::new(), Vec::<Row>::new());
    let leading = |held: &mut Vec<Row<'a>>, goes: &dyn Fn(&Row) -> bool| -> Vec<Row<'a>> {
        let count = held.iter().take_while(|row| goes(row)).count();
        held.drain(..count).collect()
    };
    let run_clock = |held: &mut Vec<Row<'a>>, steps: &mut Vec<_>, clock: i64| {
        let (Window::RangeSlide(length) | Window::RangeSort(length)) = window else { return };
        while let Some(first) = held.first().map(time).filter(|first| first + length <= clock) {
            let leave = leading(held, &|row| time(row) == first);
            let is_silent = first + length > world.clock_stop && !window.is_sorted();
            let step =
                if is_silent { Step { vanish: leave, ..Step::default() } } else { Step { leave, ..Step::default() } };
            steps.push((When::clock(first + length), step));
        }
    };
    for &arrival in arrivals {
        run_clock(&mut held, &mut steps, arrival.time());
        let mut new = Row::of(arrival);
        held.push(new.clone());
        match window {
            Window::RowsSort(_, column) => {
                held.sort_by(|a, b| a.arrival().record.get(column).order(b.arrival().record.get(column)));
            }
            Window::RangeSort(_) => held.sort_by_key(time),
            _ => {}
        }
        let leave = match window {
            Window::RowsSlide(rows) | Window::RowsSort(rows, _) if held.len() > rows => vec![held.remove(0)],
            Window::TriggerSlide(length) => leading(&mut held, &|row| time(row) <= time(&new) - length),
            Window::Today => leading(&mut held, &|row| day(row) < day(&new)),
            Window::RangeSort(length) => leading(&mut held, &|row| time(row) + length <= arrival.time()),
            _ => Vec::new(),
        };
        if window != Window::None {
            new.window = held.iter().map(|row| row.arrival().record).collect();
        }
        steps.push((When::of(arrival), Step { enter: vec![new], leave, ..Step::default() }));
    }
    run_clock(&mut held, &mut steps, world.last_time);
    if window.is_sorted() {
        let releases = held.into_iter().map(|row| Step { leave: vec![row], ..Step::default() });
        steps.extend(releases.enumerate().map(|(order, step)| (When::end(order, world), step)));
    }
    steps
}

fn batch<'a>(arrivals: impl IntoIterator<Item = Arrival<'a>>) -> Vec<Row<'a>> {
    let mut window = Vec::new();
    let row = |arrival: Arrival<'a>| {
        window.push(arrival.record);
        Row { window: window.clone(), ..Row::of(arrival) }
    };
    arrivals.into_iter().map(row).collect()
}

fn batches<'a>(window: Window, arrivals: &[Arrival<'a>], world: &World) -> Vec<(When, Step<'a>)> {
    let (mut steps, mut open, mut before) = (Vec::new(), Vec::new(), Vec::new());
    let mut close = |open: &mut Vec<Arrival<'a>>, when| {
        let enter = batch(take(open));
        steps.push((when, Step { leave: replace(&mut before, enter.clone()), enter, ..Step::default() }));
    };
    for &arrival in arrivals {
        if let (Window::TriggerBatch(length), Some(first)) = (window, open.first())
            && own_time(window, arrival) - own_time(window, *first) >= length
        {
            close(&mut open, When::of(arrival));
        }
        open.push(arrival);
        if window == Window::RowsBatch(open.len()) {
            close(&mut open, When::of(arrival));
        }
    }
    if matches!(window, Window::TriggerBatch(_)) {
        close(&mut open, When::end(0, world));
    }
    steps
}

fn between<'a>(arrivals: &[Arrival<'a>], [start, end]: [i64; 2]) -> Vec<Row<'a>> {
    batch(arrivals.iter().copied().filter(|arrival| (start..end).contains(&arrival.ts) && arrival.watermark < end))
}

fn clock_batches<'a>(length: i64, arrivals: &[Arrival<'a>], world: &World) -> Vec<(When, Step<'a>)> {
    let ends = boundary_after(arrivals[0].time(), length)..=boundary_after(world.last_time, length);
    let step = |end: i64| {
        let bounds = [end - length, end];
        let (enter, leave) = (between(arrivals, bounds), between(arrivals, bounds.map(|bound| bound - length)));
        (When::clock(end), Step { enter, leave, bounds, ..Step::default() })
    };
    ends.step_by(length as usize).map(step).collect()
}

fn hops<'a>(length: i64, period: i64, arrivals: &[Arrival<'a>], world: &World) -> Vec<(When, Step<'a>)> {
    let ends = boundary_after(arrivals[0].time(), period)..=world.last_time + length;
    let step = |end: i64| {
        let bounds = [end - length, end];
        (When::clock(end), Step { enter: between(arrivals, bounds), forgets: true, bounds, ..Step::default() })
    };
    ends.step_by(period as usize).map(step).collect()
}

fn sessions<'a>(gap: i64, arrivals: &[Arrival<'a>]) -> Vec<(When, Step<'a>)> {
    let step = |session: &[Arrival<'a>]| {
        let bounds = [session[0].time(), session[session.len() - 1].time() + gap];
        (When::clock(bounds[1]), Step { enter: batch(session.to_vec()), forgets: true, bounds, ..Step::default() })
    };
    arrivals.chunk_by(|a, b| b.time() < a.time() + gap).map(step).collect()
}

/// `EMIT EVERY`: one step for each period, or for each part of a clock batch that lies in one period.
pub fn periodic(timeline: Timeline, window: Window, period: i64) -> Timeline {
    let mut merged: BTreeMap<i64, Step> = BTreeMap::new();
    for (when, steps) in timeline {
        for step in steps {
            if let Window::RangeBatch(_) = window {
                for (index, row) in step.enter.into_iter().enumerate() {
                    let part = merged.entry(boundary_after(row.arrival().time(), period).min(when.time)).or_default();
                    (part.forgets, part.bounds) = (part.forgets || index == 0, step.bounds);
                    part.enter.push(row);
                }
            } else {
                // What expires on a boundary is gone before the period is reported.
                let time = when.time - i64::from(when.arrival.is_none());
                let whole = merged.entry(boundary_after(time, period)).or_default();
                whole.enter.extend(step.enter);
                whole.leave.extend(step.leave);
                whole.vanish.extend(step.vanish);
            }
        }
    }
    merged.into_iter().map(|(time, step)| (When::clock(time), vec![step])).collect()
}
