//! RETAIN: finds the partitions that have had no row for a while. Each has one timer, which is moved when it fires.

use downpour_engine::state::{Grouping, State, Table, Timers};

pub struct Retention {
    length: i64,
    /// When each partition last had a row.
    seen: Table<Vec<i64>>,
    timers: Timers,
}

impl Retention {
    pub fn new(length: i64, grouping: Grouping) -> Self {
        Self { length, seen: Table::new(Vec::new(), grouping.clone()), timers: Timers::new(grouping) }
    }

    pub fn note(&mut self, partition: &[u8], now: i64) {
        let known = self.seen.keys().len();
        let slot = self.seen.slot(partition);
        self.seen.values[slot as usize] = now;
        if self.seen.keys().len() > known {
            self.timers.set(now + self.length, partition);
        }
    }

    pub fn next_due(&self) -> Option<i64> {
        self.timers.next()
    }

    /// The next partition to free, up to the time `due`.
    pub fn pop(&mut self, due: i64) -> Option<Vec<u8>> {
        loop {
            let (_, partition) = self.timers.pop_due(due)?;
            let slot = self.seen.slot(&partition);
            match self.seen.values[slot as usize] + self.length {
                later if later > due => self.timers.set(later, &partition),
                _ => {
                    self.seen.remove(slot);
                    return Some(partition);
                }
            }
        }
    }

    pub fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.seen);
        visit(&mut self.timers);
    }
}
