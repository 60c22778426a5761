//! The timers of a window. They are rebuilt from its rows after a restore, and so need not be saved.

use std::collections::VecDeque;

use downpour_engine::state::cache::BLOCK;
use smallvec::SmallVec;

pub type Key = SmallVec<[u8; 16]>;

/// Partitions that have something due, in order of time. Rows arrive in order, so a queue is enough.
#[derive(Default)]
pub struct Deadlines {
    queue: VecDeque<(i64, Key)>,
    /// How many of the first [`Deadlines::upcoming`] has shown.
    shown: usize,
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
        self.queue.front().map(|(due, _)| *due)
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
        if partitions.len() > 1 {
            partitions.sort_unstable();
            partitions.dedup();
        }
        partitions
    }

    pub fn bytes(&self) -> usize {
        self.queue.capacity() * size_of::<(i64, Key)>()
    }
}

impl FromIterator<(i64, Key)> for Deadlines {
    fn from_iter<I: IntoIterator<Item = (i64, Key)>>(deadlines: I) -> Self {
        let mut deadlines: Vec<_> = deadlines.into_iter().collect();
        deadlines.sort_unstable_by_key(|(due, _)| *due);
        Self { queue: deadlines.into(), shown: 0 }
    }
}
