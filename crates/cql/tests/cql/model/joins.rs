//! From the steps of two windows to steps of pairs.

use std::collections::BTreeSet;

use super::case::{Join, Source, Streams, Window};
use super::expr::{Arrival, Row, Value};
use super::windows::{Step, Timeline, When, World, timeline};

impl Join {
    fn matches(&self, [left, right]: [Arrival; 2]) -> bool {
        let equal =
            |(a, b): &(&str, &str)| *left.record.get(a) != Value::Null && left.record.get(a) == right.record.get(b);
        self.keys.iter().all(equal) && self.within.is_none_or(|within| (left.ts - right.ts).abs() <= within)
    }

    /// The pairs of a row of `side` with those of the other side, oldest first, or else its padding.
    fn probe<'a>(&self, side: usize, row: Arrival<'a>, others: &[Arrival<'a>]) -> Vec<Row<'a>> {
        let pairs = others.iter().map(|other| if side == 0 { [row, *other] } else { [*other, row] });
        let mut found: Vec<[Option<Arrival<'a>>; 2]> =
            pairs.filter(|pair| self.matches(*pair)).map(|pair| pair.map(Some)).collect();
        // With WITHIN, a partner that is behind its watermark may come after the row has been padded.
        let deadline = self.within.map_or(i64::MAX, |within| row.time() + within);
        let is_matched = found.iter().any(|pair| pair[1 - side].is_some_and(|other| other.time() <= deadline));
        if !is_matched && ["FULL", ["LEFT", "RIGHT"][side]].contains(&self.kind) {
            found.push([0, 1].map(|place| (place == side).then_some(row)));
        }
        found.into_iter().map(|sides| Row { sides, window: Vec::new() }).collect()
    }
}

pub fn join<'a>(left: &Source, join: &Join, arrivals: &[Arrival<'a>], world: &mut World) -> Timeline<'a> {
    let sources = [left, &join.right];
    let timelines = [0, 1].map(|side| {
        let is_here = |arrival: &&Arrival| *arrival.record.get("side") == Value::Text(["L", "R"][side]);
        let mut own: Vec<Arrival> =
            arrivals.iter().filter(|row| join.streams == Streams::Same || is_here(row)).copied().collect();
        let is_late = |row: &mut Arrival| {
            join.within.is_some_and(|within| row.ts + within < row.watermark)
                && sources[side].filter.as_ref().is_none_or(|filter| filter.holds(&Row::of(*row)))
        };
        world.late += own.extract_if(.., is_late).count() as u64;
        world.side = side;
        let one_row = sources[side].window == Window::None && join.within.is_none();
        let window = if one_row { Window::RowsSlide(1) } else { sources[side].window };
        timeline(&Source { window, ..sources[side].clone() }, &own, world)
    });
    if join.within.is_some() {
        let sides = timelines.map(|steps| steps.values().map(|steps| steps[0].enter[0].arrival()).collect::<Vec<_>>());
        let enter = probe_all(join, [&sides[0], &sides[1]], &sides);
        return Timeline::from([(When::clock(0), vec![Step { enter, shuffled: true, ..Step::default() }])]);
    }

    let mut present: [Vec<Arrival>; 2] = Default::default();
    let (mut joined, mut pairs) = (Timeline::new(), Vec::<Row>::new());
    for when in timelines.iter().flat_map(Timeline::keys).collect::<BTreeSet<_>>() {
        let mut probes: [Vec<Arrival>; 2] = Default::default();
        let mut is_silent = true;
        let mut step = Step { forgets: join.unidirection.is_some(), ..Step::default() };
        for side in 0..2 {
            let Some([own]) = timelines[side].get(when).map(Vec::as_slice) else { continue };
            present[side].extend(own.enter.iter().map(Row::arrival));
            present[side]
                .retain(|row| own.leave.iter().chain(&own.vanish).all(|gone| gone.arrival().number != row.number));
            if join.unidirection.is_none_or(|active| active == side) {
                let rows = if sources[side].window.is_sorted() { &own.leave } else { &own.enter };
                probes[side] = rows.iter().map(Row::arrival).collect();
            }
            step.bounds = own.bounds;
            is_silent &= !own.vanish.is_empty();
        }
        step.enter = probe_all(join, [&probes[0], &probes[1]], &present);
        step.shuffled = probes.iter().all(|rows| !rows.is_empty());
        if !step.forgets {
            let stays = |side: usize, number| present[side].iter().any(|row| row.number == number);
            let is_gone =
                |pair: &mut Row| (0..2).any(|side| pair.identity()[side].is_some_and(|row| !stays(side, row)));
            *(if is_silent { &mut step.vanish } else { &mut step.leave }) = pairs.extract_if(.., is_gone).collect();
            pairs.extend(step.enter.clone());
        }
        joined.insert(*when, vec![step]);
    }
    joined
}

/// A pair of two rows that both probe is formed once.
fn probe_all<'a>(join: &Join, probes: [&[Arrival<'a>]; 2], present: &[Vec<Arrival<'a>>; 2]) -> Vec<Row<'a>> {
    let mut seen = BTreeSet::new();
    let pairs =
        (0..2).flat_map(|side| probes[side].iter().flat_map(move |row| join.probe(side, *row, &present[1 - side])));
    pairs.filter(|pair| seen.insert(pair.identity())).collect()
}
