//! RETAIN: finds the partitions that have had no row for a while. Each has one timer, which is moved when it fires.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use downpour_engine::state::{Grouping, Slot, State, Table};

use super::deadlines::Key;

pub struct Retention {
    length: i64,
    /// When each partition last had a row.
    seen: Table<Vec<i64>>,
    /// Rebuilt from `seen`. A new partition's timer is later than all others, so those stand in a plain queue.
    new: VecDeque<(i64, Slot)>,
    moved: BinaryHeap<Reverse<(i64, Slot)>>,
}

impl Retention {
    pub fn new(length: i64, grouping: Grouping) -> Self {
        Self { length, seen: Table::new(Vec::new(), grouping), new: Default::default(), moved: BinaryHeap::new() }
    }

    pub fn note(&mut self, partition: &[u8], now: i64) {
        let known = self.seen.keys().len();
        let slot = self.seen.slot(partition);
        self.seen.values[slot as usize] = now;
        if self.seen.keys().len() > known {
            self.new.push_back((now + self.length, slot));
        }
    }

    #[inline]
    pub fn next_due(&self) -> Option<i64> {
        self.new.front().into_iter().chain(self.moved.peek().map(|timer| &timer.0)).map(|(due, _)| *due).min()
    }

    /// The next partition to free, up to the time `due`.
    pub fn pop(&mut self, due: i64) -> Option<Key> {
        loop {
            self.next_due().filter(|&next| next <= due)?;
            let (_, slot) =
                self.new.pop_front_if(|(time, _)| *time <= due).or_else(|| self.moved.pop().map(|timer| timer.0))?;
            match self.seen.values[slot as usize] + self.length {
                later if later > due => self.moved.push(Reverse((later, slot))),
                _ => {
                    let partition = Key::from_slice(self.seen.keys().key(slot));
                    self.seen.remove(slot);
                    return Some(partition);
                }
            }
        }
    }

    pub fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.seen);
    }

    pub fn restored(&mut self) {
        self.moved = self
            .seen
            .keys()
            .slots()
            .map(|slot| Reverse((self.seen.values[slot as usize] + self.length, slot)))
            .collect();
    }
}
