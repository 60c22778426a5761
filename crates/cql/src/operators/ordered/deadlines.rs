//! The timers of a window. They are rebuilt from its rows after a restore, and so need not be saved.

use std::collections::VecDeque;

use smallvec::SmallVec;

pub type Key = SmallVec<[u8; 16]>;

/// Partitions that have something due, in order of time. Rows arrive in order, so a queue is enough.
#[derive(Default)]
pub struct Deadlines(VecDeque<(i64, Key)>);

impl Deadlines {
    #[inline]
    pub fn push(&mut self, due: i64, partition: &[u8]) {
        match self.0.back() {
            Some((last, key)) if *last == due && **key == *partition => {}
            Some((last, _)) if *last > due => {
                self.0.insert(self.0.partition_point(|(other, _)| *other <= due), (due, Key::from_slice(partition)));
            }
            _ => self.0.push_back((due, Key::from_slice(partition))),
        }
    }

    #[inline]
    pub fn next(&self) -> Option<i64> {
        self.0.front().map(|(due, _)| *due)
    }

    /// Removes and returns the partitions that are due, each once and in the order of their bytes.
    pub fn take(&mut self, due: i64) -> SmallVec<[Key; 1]> {
        let taken = std::iter::from_fn(|| self.0.pop_front_if(|(time, _)| *time <= due));
        let mut partitions: SmallVec<[Key; 1]> = taken.map(|(_, partition)| partition).collect();
        partitions.sort_unstable();
        partitions.dedup();
        partitions
    }

    pub fn bytes(&self) -> usize {
        self.0.capacity() * size_of::<(i64, Key)>()
    }
}

impl FromIterator<(i64, Key)> for Deadlines {
    fn from_iter<I: IntoIterator<Item = (i64, Key)>>(deadlines: I) -> Self {
        let mut deadlines: Vec<_> = deadlines.into_iter().collect();
        deadlines.sort_unstable_by_key(|(due, _)| *due);
        Self(deadlines.into())
    }
}
