//! The timers of a window. They are rebuilt from its rows after a restore, and so need not be saved.

use std::collections::VecDeque;

use downpour_engine::operator::ThreadId;
use downpour_engine::state::cache::BLOCK;
use downpour_engine::state::cold::Agenda;
use downpour_engine::state::{Changes, ColdStore, Entry, State};
use smallvec::SmallVec;

pub type Key = SmallVec<[u8; 16]>;

/// Partitions that have something due, in order of time. Rows arrive in order, so a queue is enough.
#[derive(Default)]
pub struct Deadlines {
    queue: VecDeque<(i64, Key)>,
    /// How many of the first [`Deadlines::upcoming`] has shown.
    shown: usize,
    /// Those that have gone to disk.
    agenda: Agenda,
}

impl Deadlines {
    #[inline]
    pub fn push(&mut self, due: i64, partition: &[u8]) {
        match self.queue.back() {
            Some((last, key)) if *last == due && **key == *partition => {}
            Some((last, _)) if *last > due => {
                self.queue
                    .insert(self.queue.partition_point(|(other, _)| *other <= due), (due, Key::from_slice(partition)));
            }
            _ => self.queue.push_back((due, Key::from_slice(partition))),
        }
    }

    #[inline]
    pub fn next(&self) -> Option<i64> {
        self.queue.front().map(|(due, _)| *due).into_iter().chain(self.agenda.next()).min()
    }

    /// The next block of partitions that will be due, once those shown before have been taken.
    #[inline]
    pub fn upcoming(&mut self) -> Option<impl Iterator<Item = &[u8]> + Clone> {
        if self.shown > 0 || self.queue.len() < BLOCK {
            return None;
        }
        self.shown = BLOCK;
        Some(self.queue.range(..BLOCK).map(|(_, partition)| &partition[..]))
    }

    /// Removes and returns the partitions that are due, each once and in the order of their bytes.
    pub fn take(&mut self, due: i64) -> SmallVec<[Key; 1]> {
        let taken = std::iter::from_fn(|| self.queue.pop_front_if(|(time, _)| *time <= due));
        let mut partitions: SmallVec<[Key; 1]> = taken.map(|(_, partition)| partition).collect();
        self.shown = self.shown.saturating_sub(partitions.len());
        while let Some((_, partition)) = self.agenda.pop(due) {
            partitions.push(Key::from_slice(&partition));
        }
        if partitions.len() > 1 {
            partitions.sort_unstable();
            partitions.dedup();
        }
        partitions
    }

    /// Adds deadlines in any order.
    pub fn restore(&mut self, deadlines: impl Iterator<Item = (i64, Key)>) {
        self.queue.extend(deadlines);
        self.queue.make_contiguous().sort_by_key(|(due, _)| *due);
    }
}

impl State for Deadlines {
    fn load(&mut self, _: Entry<'_>) {}

    fn save(&mut self, _: &mut Changes, _: ThreadId) {}

    fn bytes(&self) -> usize {
        let long_key = self.queue.back().filter(|(_, key)| key.spilled()).map_or(0, |(_, key)| key.len());
        self.queue.capacity() * size_of::<(i64, Key)>() + self.queue.len() * long_key
    }

    fn spillable_bytes(&self) -> usize {
        self.bytes()
    }

    fn spill(&mut self, store: &ColdStore) {
        self.agenda.extend(store, self.queue.iter().map(|(due, partition)| (*due, &partition[..])));
        (self.queue, self.shown) = Default::default();
    }
}

/// Two queues as one piece of state, since the pieces after them are named by their count.
pub struct Both<'a>(pub &'a mut Deadlines, pub &'a mut Deadlines);

impl State for Both<'_> {
    fn load(&mut self, _: Entry<'_>) {}

    fn save(&mut self, _: &mut Changes, _: ThreadId) {}

    fn bytes(&self) -> usize {
        self.0.bytes() + self.1.bytes()
    }

    fn spillable_bytes(&self) -> usize {
        self.bytes()
    }

    fn spill(&mut self, store: &ColdStore) {
        self.0.spill(store);
        self.1.spill(store);
    }
}
