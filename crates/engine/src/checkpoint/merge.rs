//! Replaces several segments by one, which has only the newest version of each key.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use super::object::fenced;
use super::stored::{fit_in, given_up, malformed};
use super::{Author, Manifest, Object, SegmentFile, SegmentWriter, Sieve, Storage, StoredState, frame};
use crate::memory::Shares;
use crate::{Memory, Result};

/// A merge of segments, which can run while later checkpoints are taken.
pub struct Compaction {
    pub(super) storage: Arc<dyn Storage>,
    pub(super) first: usize,
    pub(super) inputs: Vec<SegmentFile>,
    pub(super) target: Object,
}

/// Which of a manifest's files have been merged, and into which.
pub type Compacted = (Range<usize>, Vec<SegmentFile>);

impl Compaction {
    /// Does the [`merge`].
    pub fn run(self, memory: Option<&Memory>, is_wanted: &dyn Fn() -> bool) -> Result<Compacted> {
        let storage = &*self.storage;
        match merge(storage, &self.inputs, self.first == 0, self.target, memory, is_wanted) {
            Ok(merged) => Ok((self.first..self.first + self.inputs.len(), merged)),
            // Segments go missing without damage when another process has taken over and merged them itself.
            Err(error) => Err(match Manifest::latest(storage) {
                Ok(Some(newest)) if newest.generation > self.target.generation => fenced(storage),
                _ => error,
            }),
        }
    }
}

/// Writes one segment that can replace `inputs`, which go from oldest to newest. With `is_whole`, nothing is older.
///
/// It gives up, with an error, once `is_wanted` says no. That is called many times in each millisecond, so it can also
/// let other threads go first.
pub fn merge(
    storage: &dyn Storage,
    inputs: &[SegmentFile],
    is_whole: bool,
    at: Object,
    memory: Option<&Memory>,
    is_wanted: &dyn Fn() -> bool,
) -> Result<Vec<SegmentFile>> {
    let mut writer = SegmentWriter::new(at, Author::Merge, Shares::new(memory, 1).object);
    let mut add = |sections| if is_wanted() { writer.add(storage, sections) } else { Err(given_up()) };
    let records = Cell::new(0_u8);
    let step = || {
        if records.replace(records.get().wrapping_add(1)) == 0 {
            is_wanted();
        }
    };
    // A sieve is quicker, but remembers something of every key.
    let merged = if memory.is_none_or(|memory| fit_in(memory, inputs)) {
        let mut sieve = Sieve::new(is_whole);
        let sifted = inputs.iter().rev().try_for_each(|file| {
            let segment = frame::read(storage, &file.name, frame::STATE)?;
            add(sieve.sift(&segment, step).ok_or_else(|| malformed(storage, file))?)
        });
        sifted.and_then(|()| writer.finish_with_first(storage, sieve.finish()))
    } else {
        let state = StoredState::read(storage, inputs, memory, is_wanted);
        state.and_then(|state| state.merge(is_whole, step, add)).and_then(|()| writer.finish(storage))
    };
    merged.inspect_err(|_| writer.abandon(storage))
}
