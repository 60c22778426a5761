//! Pairs rows whose times are close, and pads an outer row once its time is up with no match.

use downpour_engine::state::{Lists, State};

use super::deadlines::{Both, Deadlines};
use super::join::pair;
use super::record::{Arrival, Record};
use super::window::{Rereading, all_rows, pop_while, rows_of};
use super::{Prepared, Role, Stepper, Steps};
use crate::data::codec::NULL_KEY;

struct Side {
    /// Rows that will not be padded.
    settled: Lists,
    /// Rows of a preserved side that have no match yet.
    waiting: Lists,
    is_preserved: bool,
}

impl Side {
    fn lists(&self) -> [&Lists; 2] {
        [&self.settled, &self.waiting]
    }
}

pub struct Within {
    sides: [Side; 2],
    length: i64,
    /// When waiting rows are padded, and when any row is dropped.
    paddings: Deadlines,
    expiries: Deadlines,
    rereading: Rereading,
}

impl Within {
    pub fn new(query: &Prepared, preserved: [bool; 2], length: i64) -> Self {
        let lists = || Lists::new(query.grouping()).spillable();
        let sides = preserved.map(|is_preserved| Side { settled: lists(), waiting: lists(), is_preserved });
        let (paddings, expiries, rereading) = Default::default();
        Self { sides, length, paddings, expiries, rereading }
    }
}

/// The first time at which no punctual row can arrive that is close enough.
fn padding(record: Record, length: i64) -> i64 {
    record.arrival() + length + 1
}

/// The first time at which any row that is close enough would be late.
fn expiry(record: Record, length: i64) -> i64 {
    padding(record, length) + length
}

fn warm<'a>(lists: impl Iterator<Item = &'a Lists>, keys: impl Iterator<Item = &'a [u8]> + Clone) {
    lists.for_each(|lists| lists.warm(keys.clone()));
}

impl Stepper for Within {
    fn warm(&self, arrivals: &[Arrival]) {
        warm(self.sides.iter().flat_map(Side::lists), arrivals.iter().map(|arrival| arrival.partition));
    }

    fn arrive(&mut self, arrival: &Arrival, steps: &mut Steps) {
        let (side, key, record) = (arrival.side, arrival.partition, arrival.record);
        let is_close = |row: &[u8]| (Record(row).time() - record.time()).abs() <= self.length;
        let (other, mut is_matched) = (&mut self.sides[1 - side], false);
        if record.join_key() != NULL_KEY {
            other.waiting.fetch(key);
            other.settled.fetch(key);
            let mut next = other.waiting.keys().find(key).and_then(|list| other.waiting.first(list));
            while let Some(item) = next {
                next = other.waiting.after(item);
                if is_close(other.waiting.row(item)) {
                    other.settled.push(key, &[other.waiting.row(item)]);
                    other.waiting.remove(item);
                }
            }
            for row in rows_of(&other.settled, key).filter(|row| is_close(row)) {
                is_matched = true;
                steps.push(Role::PASSES, &pair(side, record.values(), Some(Record(row).values())));
            }
        }
        let own = &mut self.sides[side];
        if own.is_preserved && !is_matched {
            own.waiting.push(key, &[record.0]);
            self.paddings.push(padding(record, self.length), key);
        } else {
            own.settled.push(key, &[record.0]);
        }
        self.expiries.push(expiry(record, self.length), key);
    }

    fn next_due(&self, _: bool) -> Option<i64> {
        self.paddings.next().into_iter().chain(self.expiries.next()).min()
    }

    fn fire(&mut self, due: i64, _: bool, steps: &mut Steps) {
        let length = self.length;
        if let Some(keys) = self.paddings.upcoming() {
            warm(self.sides.iter().filter(|side| side.is_preserved).flat_map(Side::lists), keys);
        }
        if let Some(keys) = self.expiries.upcoming() {
            warm(self.sides.iter().map(|side| &side.settled), keys);
        }
        for key in self.paddings.take(due) {
            for (side, Side { waiting, settled, .. }) in self.sides.iter_mut().enumerate() {
                pop_while(
                    waiting,
                    &key,
                    |record, _| padding(record, length) <= due,
                    |row| {
                        steps.push(Role::PASSES, &pair(side, Record(row).values(), None));
                        settled.push(&key, &[row]);
                    },
                );
            }
            steps.end_due(due, &key, (0, 0));
        }
        for key in self.expiries.take(due) {
            for side in &mut self.sides {
                pop_while(&mut side.settled, &key, |record, _| expiry(record, length) <= due, |_| {});
            }
        }
    }

    fn forget(&mut self, _: usize, _: &[u8], _: &mut Steps) {}

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        for side in &mut self.sides {
            visit(&mut side.settled);
            visit(&mut side.waiting);
        }
        visit(&mut Both(&mut self.paddings, &mut self.expiries));
    }

    fn restore_some(&mut self, clock: i64, _: &mut Steps) -> bool {
        let lists = self.sides.iter_mut().flat_map(|side| [&mut side.settled, &mut side.waiting]);
        let Some((place, page)) = self.rereading.next(lists) else { return false };
        if place % 2 == 1 {
            self.paddings.restore(all_rows(page).map(|(key, row)| (padding(Record(row), self.length), key.into())));
        }
        // A settled row may have outstayed its time behind a later one, and goes with that.
        let expiries = all_rows(page).map(|(key, row)| (expiry(Record(row), self.length), key.into()));
        self.expiries.restore(expiries.filter(|(due, _)| *due > clock));
        true
    }
}
