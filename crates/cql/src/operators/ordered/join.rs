//! Joins two windows. Each side has an index, by join key, of the rows that have entered its window and not left.

use std::collections::HashSet;

use downpour_engine::state::cache::BLOCK;
use downpour_engine::state::{Lists, Rows, State};
use smallvec::SmallVec;

use super::record::{Arrival, Record, partitions};
use super::window::{Change, Rereading, WindowState, all_rows, rows_of};
use super::{Prepared, Role, Stepper, Steps};
use crate::data::codec::NULL_KEY;
use crate::plan::Window;

struct Side {
    window: WindowState,
    change: Change,
    /// Each row is a record's values, and then a byte that says whether it was output with padding.
    index: Lists,
    /// Whether its steps cause output.
    probes: bool,
    is_preserved: bool,
    /// How many of an unpartitioned window's oldest rows the indexes are ready for.
    warmed: usize,
}

/// Prepares both indexes for a block of rows.
fn warm<'a>(indexes: [&Lists; 2], rows: impl Iterator<Item = Record<'a>>) {
    if indexes.iter().any(|index| index.is_cold()) {
        let keys: SmallVec<[_; BLOCK]> = rows.take(BLOCK).map(Record::join_key).collect();
        indexes.into_iter().for_each(|index| index.warm(keys.iter().copied()));
    }
}

/// One of a step's rows. Within a step that has many, the indexes are prepared as it goes.
#[inline]
fn nth<'a>(rows: &'a Rows, row: usize, indexes: [&mut Lists; 2]) -> Record<'a> {
    if rows.len() >= BLOCK && row.is_multiple_of(BLOCK) {
        warm(indexes.each_ref().map(|index| &**index), (row..rows.len()).map(|row| Record(rows.get(row))));
    }
    let record = Record(rows.get(row));
    indexes.into_iter().filter(|index| index.is_spilled()).for_each(|index| index.fetch(record.join_key()));
    record
}

fn values(indexed: &[u8]) -> &[u8] {
    &indexed[..indexed.len() - 1]
}

fn was_padded(indexed: &[u8]) -> bool {
    indexed.last() == Some(&1)
}

/// The values of the rows that a key matches, oldest first.
#[inline]
fn matches<'a>(index: &'a Lists, key: &[u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    rows_of(index, key).take(if matches!(key, NULL_KEY) { 0 } else { usize::MAX }).map(values)
}

/// A side's row and the other's, from left to right.
#[inline]
pub fn pair<'a>(side: usize, own: &'a [u8], other: Option<&'a [u8]>) -> [Option<&'a [u8]>; 2] {
    if side == 0 { [Some(own), other] } else { [other, Some(own)] }
}

pub struct Join {
    sides: [Side; 2],
    /// Whether aggregates cover the pairs that are present, rather than those of one step.
    keeps_pairs: bool,
    /// By side, of its index.
    rereadings: [Rereading; 2],
}

impl Join {
    pub fn new(query: &Prepared, preserved: [bool; 2], only: Option<usize>) -> Self {
        let sides = [0, 1].map(|side| {
            let is_probed = only != Some(side);
            Side {
                window: WindowState::new(&query.plan.sides[side], is_probed, true, &query.grouping()),
                change: Change::default(),
                index: if query.restores_in_parts() {
                    Lists::new(query.grouping()).spillable()
                } else {
                    Lists::new(query.grouping())
                },
                probes: only.is_none_or(|only| only == side),
                is_preserved: preserved[side],
                warmed: 0,
            }
        });
        let keeps_pairs = query.has_groups() && sides.iter().all(|side| side.probes && !side.window.kind.is_sorted());
        Self { sides, keeps_pairs, rereadings: Default::default() }
    }

    fn split(&mut self, side: usize) -> (&mut Side, &mut Side) {
        let [left, right] = &mut self.sides;
        if side == 0 { (left, right) } else { (right, left) }
    }

    /// Applies both sides' changes as one step, in which each pair is formed once.
    fn step(&mut self, steps: &mut Steps) {
        let is_quiet = self.sides.iter().all(|side| side.change.is_quiet || side.change.leave.is_empty());
        let is_quiet = is_quiet && self.sides.iter().all(|side| side.change.enter.is_empty());
        // A sorted side may release the very row that has just entered it.
        let order = if self.sides[0].probes { [1, 0] } else { [0, 1] };
        let sorted = self.sides.each_ref().map(|side| side.window.kind.is_sorted());
        order.into_iter().filter(|&side| !sorted[side]).for_each(|side| self.leave(side, is_quiet, steps));
        for side in order {
            self.enter(side, side == order[0], steps);
            if sorted[side] {
                self.leave(side, is_quiet, steps);
            }
        }
        self.sides.iter_mut().for_each(|side| side.change.clear());
    }

    fn leave(&mut self, side: usize, is_quiet: bool, steps: &mut Steps) {
        if self.sides[side].change.leave.is_empty() {
            return;
        }
        let (keeps_pairs, role) = (self.keeps_pairs, if is_quiet { Role::DROPPED } else { Role::LEAVES });
        let (own, other) = self.split(side);
        own.warmed = own.warmed.saturating_sub(own.change.leave.len());
        if own.warmed == 0 {
            own.warmed = BLOCK;
            warm([&own.index, &other.index], own.window.unpartitioned());
        }
        for row in 0..own.change.leave.len() {
            let record = nth(&own.change.leave, row, [&mut own.index, &mut other.index]);
            let (key, row) = (record.join_key(), record.values());
            let index = &mut own.index;
            let item =
                index.keys().find(key).and_then(|list| index.items(list).find(|&item| values(index.row(item)) == row));
            let padding = item.is_some_and(|item| was_padded(index.row(item))).then_some(None);
            item.into_iter().for_each(|item| index.remove(item));
            if keeps_pairs {
                matches(&other.index, key)
                    .map(Some)
                    .chain(padding)
                    .for_each(|found| steps.push(role, &pair(side, row, found)));
            } else if own.probes && own.window.kind.is_sorted() {
                probe(side, record, &other.index, own.is_preserved, Role::PASSES, steps);
            }
        }
    }

    /// With `is_first`, the other side's rows of this step are not in its index yet, and will do the pairing.
    fn enter(&mut self, side: usize, is_first: bool, steps: &mut Steps) {
        if self.sides[side].change.enter.is_empty() {
            return;
        }
        let (keeps_pairs, role) = (self.keeps_pairs, if self.keeps_pairs { Role::ENTERS } else { Role::PASSES });
        let (own, other) = self.split(side);
        let is_waiting = is_first && own.is_preserved && !other.change.enter.is_empty();
        let waiting: Option<HashSet<&[u8]>> =
            is_waiting.then(|| other.change.enter.iter().map(|row| Record(row).join_key()).collect());
        for row in 0..own.change.enter.len() {
            let record = nth(&own.change.enter, row, [&mut own.index, &mut other.index]);
            let key = record.join_key();
            let pads =
                own.is_preserved && (key == NULL_KEY || !waiting.as_ref().is_some_and(|keys| keys.contains(key)));
            let padded =
                own.probes && !own.window.kind.is_sorted() && probe(side, record, &other.index, pads, role, steps);
            if other.probes && (key != NULL_KEY || (padded && keeps_pairs)) {
                own.index.push(key, &[record.values(), &[padded.into()]]);
            }
        }
    }
}

/// Outputs a row with each of its matches, or else, if it `pads`, with none. Returns whether it did that.
#[inline]
fn probe(side: usize, record: Record, index: &Lists, pads: bool, role: Role, steps: &mut Steps) -> bool {
    let mut found = matches(index, record.join_key()).peekable();
    let padded = pads && found.peek().is_none();
    found
        .map(Some)
        .chain(padded.then_some(None))
        .for_each(|found| steps.push(role, &pair(side, record.values(), found)));
    padded
}

impl Stepper for Join {
    fn warm(&self, arrivals: &[Arrival]) {
        self.sides.iter().enumerate().for_each(|(side, own)| own.window.warm(partitions(arrivals, side)));
        let entering = arrivals.iter().filter(|arrival| self.sides[arrival.side].window.kind.slides());
        warm(self.sides.each_ref().map(|side| &side.index), entering.map(|arrival| arrival.record));
    }

    fn arrive(&mut self, arrival: &Arrival, steps: &mut Steps) {
        let Side { window, change, .. } = &mut self.sides[arrival.side];
        window.make_room(arrival, change);
        window.admit(arrival, arrival.record, change);
        self.step(steps);
    }

    fn next_due(&self, draining: bool) -> Option<i64> {
        self.sides.iter().filter_map(|side| side.window.next_due(draining)).min()
    }

    fn fire(&mut self, due: i64, draining: bool, steps: &mut Steps) {
        let mut bounds = (0, 0);
        for side in 0..2 {
            let (Side { window, change, index, .. }, other) = self.split(side);
            window.warm_due(|rows| warm([index, &other.index], rows));
            for partition in window.take_due(due, draining) {
                window.fire(due, steps.reached, draining, &partition, change);
                bounds = change.bounds;
            }
        }
        self.step(steps);
        steps.end_due(due, &[], bounds);
    }

    fn finish(&mut self, steps: &mut Steps) {
        let unfinished =
            [0, 1].map(|side| self.sides[side].window.unfinished().into_iter().map(move |key| (side, key)));
        for (number, (side, partition)) in unfinished.into_iter().flatten().enumerate() {
            let Side { window, change, .. } = &mut self.sides[side];
            window.finish(&partition, change);
            self.step(steps);
            steps.end_last(&[], number);
        }
    }

    fn forget(&mut self, side: usize, partition: &[u8], steps: &mut Steps) {
        let Side { window, change, index, .. } = &mut self.sides[side];
        window.forget(partition, change);
        index.fetch(partition);
        // An unbounded side is partitioned by its join key, and has its rows in the index alone.
        for indexed in rows_of(index, partition).filter(|_| window.kind == Window::Unbounded) {
            Record::begin(crate::data::Moment { time: 0, arrival: 0 }, partition, &mut change.leave.bytes);
            change.leave.push(values(indexed));
        }
        change.is_quiet = true;
        self.step(steps);
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        for side in &mut self.sides {
            side.window.state(visit);
            visit(&mut side.index);
        }
    }

    fn restore_some(&mut self, clock: i64, steps: &mut Steps) -> bool {
        if self.sides.iter_mut().any(|side| side.window.restore_some(clock, |_| {})) {
            return true;
        }
        if !self.keeps_pairs {
            return false;
        }
        let [left, right] = self.sides.each_mut().map(|side| &mut side.index);
        if let Some((_, page)) = self.rereadings[0].next([left]) {
            for (key, indexed) in all_rows(page) {
                right.fetch(key);
                let found = matches(right, key).map(Some).chain(was_padded(indexed).then_some(None));
                found.for_each(|found| steps.restore(&pair(0, values(indexed), found)));
            }
            return true;
        }
        let Some((_, page)) = self.rereadings[1].next([right]) else { return false };
        let padded = all_rows(page).filter(|(_, indexed)| was_padded(indexed));
        padded.for_each(|(_, indexed)| steps.restore(&pair(1, values(indexed), None)));
        true
    }
}
