//! Pairs rows whose times are close, and pads an outer row once its time is up with no match.

use downpour_engine::state::{Lists, State};

use super::deadlines::Deadlines;
use super::join::pair;
use super::record::{Arrival, Record};
use super::window::{all_rows, pop_while, rows_of};
use super::{Prepared, Role, Stepper, Steps};
use crate::data::codec::NULL_KEY;
use crate::operators::Derived;

struct Side {
    /// Rows that will not be padded.
    settled: Lists,
    /// Rows of a preserved side that have no match yet.
    waiting: Lists,
    is_preserved: bool,
}

pub struct Within {
    sides: [Side; 2],
    length: i64,
    deadlines: Deadlines,
}

impl Within {
    pub fn new(query: &Prepared, preserved: [bool; 2], length: i64) -> Self {
        let lists = || Lists::new(query.grouping());
        let sides = preserved.map(|is_preserved| Side { settled: lists(), waiting: lists(), is_preserved });
        Self { sides, length, deadlines: Deadlines::default() }
    }

    /// The first time at which no row can arrive that is close enough.
    fn expiry(record: Record, length: i64) -> i64 {
        record.arrival() + length + 1
    }
}

impl Stepper for Within {
    fn arrive(&mut self, arrival: &Arrival, steps: &mut Steps) {
        let (side, key, record) = (arrival.side, arrival.partition, arrival.record);
        let is_close = |row: &[u8]| (Record(row).time() - record.time()).abs() <= self.length;
        let (other, mut is_matched) = (&mut self.sides[1 - side], false);
        if record.join_key() != NULL_KEY {
            let mut at = 0;
            while let Some((list, row)) =
                other.waiting.keys().find(key).and_then(|list| Some((list, other.waiting.get(list, at)?)))
            {
                if is_close(row) {
                    other.waiting.remove(list, at).map(|row| other.settled.push(key, row));
                } else {
                    at += 1;
                }
            }
            for row in rows_of(&other.settled, key).filter(|row| is_close(row)) {
                is_matched = true;
                steps.push(Role::PASSES, &pair(side, record.values(), Some(Record(row).values())));
            }
        }
        let own = &mut self.sides[side];
        if own.is_preserved && !is_matched { &mut own.waiting } else { &mut own.settled }.push(key, record.0.into());
        self.deadlines.push(Self::expiry(record, self.length), key);
    }

    fn next_due(&self, _: bool) -> Option<i64> {
        self.deadlines.next()
    }

    fn fire(&mut self, due: i64, _: bool, steps: &mut Steps) {
        let is_over = |record: Record, _| Self::expiry(record, self.length) <= due;
        for key in self.deadlines.take(due) {
            for (side, own) in self.sides.iter_mut().enumerate() {
                pop_while(&mut own.settled, &key, is_over, drop);
                pop_while(&mut own.waiting, &key, is_over, |row| {
                    steps.push(Role::PASSES, &pair(side, Record(&row).values(), None))
                });
            }
            steps.end_due(due, &key, (0, 0));
        }
    }

    fn forget(&mut self, _: usize, _: &[u8], _: &mut Steps) {}

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        for side in &mut self.sides {
            visit(&mut side.settled);
            visit(&mut side.waiting);
        }
        visit(&mut Derived(self.deadlines.bytes()));
    }

    fn restored(&mut self, clock: i64, _: &mut Steps) {
        let rows = self.sides.iter().flat_map(|side| [&side.settled, &side.waiting]).flat_map(all_rows);
        // A settled row may have outstayed its time behind a later one, and goes with that.
        let deadlines = rows.map(|(key, row)| (Self::expiry(Record(row), self.length), key.into()));
        self.deadlines = deadlines.filter(|(due, _)| *due > clock).collect();
    }
}
