//! Interprets a whole case, and judges a job's output by it.

use std::collections::BTreeSet;

use super::case::{Case, Query, Source, Window, list};
use super::expr::{Arrival, Expr, Row};
use super::joins;
use super::select::{Kind, Output};
use super::windows::{Step, World, periodic, timeline};

pub struct Expected {
    /// For each moment, the outputs of its steps in each order that they may take.
    moments: Vec<Vec<Vec<Output>>>,
    /// The late and the bad rows, unless WHERE could have discarded them first.
    pub dead_letters: Option<[u64; 2]>,
}

/// Whether the query passes each row on as it is read.
fn ignores_order(query: &Query) -> bool {
    let looks_back = query.source.window != Window::None
        && query.items.iter().chain(&query.filter).any(|e| e.has(&|part| matches!(part, Expr::Previous(..))));
    let delays = query.source.window.is_batch() || query.source.window.is_sorted();
    let has_own_time = matches!(query.source.window, Window::TriggerSlide(_) | Window::Today);
    let remembers = query.has_aggregate() || query.numbering.is_some() || query.join.is_some();
    query.kind() == Kind::Detail && !(looks_back || delays || has_own_time || remembers)
}

fn arrivals<'a>(case: &'a Case, world: &mut World) -> Vec<Arrival<'a>> {
    let mut arrivals = Vec::new();
    for file in &case.files {
        let mut watermark = i64::MIN;
        for record in file {
            let Some(ts) = case.lag.map_or(Some(0), |_| record.get("ts").integer()) else {
                world.bad += 1;
                continue;
            };
            watermark = watermark.max(ts - case.lag.unwrap_or(0));
            world.last_time = world.last_time.max(ts);
            arrivals.push(Arrival { record, number: 0, ts, watermark });
        }
    }
    world.clock_stop = world.last_time;
    if case.upstream.is_some() || !ignores_order(&case.query) {
        arrivals.sort_by_key(Arrival::time);
    }
    if let Some(upstream) = &case.upstream {
        arrivals = released(upstream, &numbered(arrivals), world);
    }
    if ignores_order(&case.query) {
        arrivals.iter_mut().for_each(|arrival| (arrival.ts, arrival.watermark) = (0, 0));
    }
    numbered(arrivals)
}

fn numbered(arrivals: Vec<Arrival>) -> Vec<Arrival> {
    arrivals.into_iter().enumerate().map(|(number, arrival)| Arrival { number, ..arrival }).collect()
}

/// The rows of a plain select over a batch window, with the times that they have downstream.
fn released<'a>(source: &Source, arrivals: &[Arrival<'a>], world: &mut World) -> Vec<Arrival<'a>> {
    let mut released = Vec::new();
    for (when, steps) in timeline(source, arrivals, world) {
        let ts = when.time - i64::from(source.window.has_bounds());
        released.extend(steps[0].enter.iter().map(|row| Arrival { ts, watermark: ts, ..row.arrival() }));
    }
    world.last_time = released.iter().map(Arrival::time).fold(world.last_time, i64::max);
    released
}

/// The outputs of the steps in every order. What is present afterwards does not depend on the order.
fn in_every_order<'a>(query: &Query, steps: &[&Step<'a>], present: &mut Vec<Row<'a>>) -> Vec<Vec<Output>> {
    let (before, mut orders) = (present.clone(), vec![Vec::new(); usize::from(steps.is_empty())]);
    for first in 0..steps.len() {
        present.clone_from(&before);
        let output = query.output(steps[first], present);
        let rest = in_every_order(query, &[&steps[..first], &steps[first + 1..]].concat(), present);
        orders.extend(rest.into_iter().map(|rest| [vec![output.clone()], rest].concat()));
    }
    orders
}

fn mingled(outputs: &[Output]) -> Output {
    let rows = outputs.iter().flat_map(|output| output.rows.clone()).collect();
    Output { rows, ordered: false, bad: outputs.iter().map(|output| output.bad).sum() }
}

pub fn expect(case: &Case) -> Expected {
    let query = &case.query;
    let mut world =
        World { clock_stop: i64::MIN, last_time: i64::MIN, zone_hours: case.zone_hours, side: 0, late: 0, bad: 0 };
    let arrivals = arrivals(case, &mut world);
    let mut steps = match &query.join {
        Some(join) => joins::join(&query.source, join, &arrivals, &mut world),
        None => timeline(&query.source, &arrivals, &mut world),
    };
    if let Some(period) = query.emit_every {
        steps = periodic(steps, query.source.window, period);
    }
    let mut present = Vec::new();
    let mut moments: Vec<Vec<Vec<Output>>> =
        steps.values().map(|steps| in_every_order(query, &Vec::from_iter(steps), &mut present)).collect();
    // Neither the partitions of a moment nor the groups of a step have an order, so their rows may mingle.
    for order in moments.iter_mut().flatten().filter(|order| order.iter().all(|output| !output.ordered)) {
        *order = vec![mingled(order)];
    }
    world.bad += moments.iter().flat_map(|orders| &orders[0]).map(|output| output.bad).sum::<u64>();
    if ignores_order(query) && case.upstream.is_none() && case.files.len() > 1 {
        moments = vec![vec![vec![mingled(&moments.concat().concat())]]];
    }
    Expected { moments, dead_letters: query.filter.is_none().then_some([world.late, world.bad]) }
}

/// Where `lines` go on after the output, if they have it at `start`.
fn skip(lines: &[String], start: usize, output: &Output) -> Option<usize> {
    let mut wanted: Vec<String> = output.rows.iter().map(|row| list(row, ",")).collect();
    let mut found = lines.get(start..start + wanted.len())?.to_vec();
    if !output.ordered {
        wanted.sort();
        found.sort();
    }
    (wanted == found).then_some(start + found.len())
}

impl Expected {
    pub fn allows(&self, lines: &[String]) -> bool {
        let follow = |start, order: &Vec<Output>| order.iter().try_fold(start, |at, output| skip(lines, at, output));
        let ends = self.moments.iter().fold(BTreeSet::from([0]), |starts, orders| {
            starts.iter().flat_map(|start| orders.iter().filter_map(|order| follow(*start, order))).collect()
        });
        ends.contains(&lines.len())
    }

    /// One of the outputs that are allowed, with a line for each step.
    pub fn example(&self) -> String {
        let outputs = self.moments.iter().flat_map(|orders| &orders[0]).filter(|output| !output.rows.is_empty());
        let line = |output: &Output| {
            let rows = output.rows.iter().map(|row| list(row, ","));
            list(rows, if output.ordered { "  then  " } else { "  and  " }) + "\n"
        };
        outputs.map(line).collect()
    }
}
