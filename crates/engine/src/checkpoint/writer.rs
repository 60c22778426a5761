//! Stores a segment as objects of a bounded size, since each is written and read whole.

use bytes::Bytes;

use super::{Folder, Object, SegmentFile, Storage, frame};
use crate::Result;

/// Who writes a segment. Its objects' parts are this number, and then every third.
#[derive(Clone, Copy)]
pub enum Author {
    /// A worker, with its share of a checkpoint.
    Worker,
    /// A merge of earlier segments.
    Merge,
    /// A start, or a copy of a checkpoint.
    Start,
}

const AUTHORS: u64 = 3;

/// What the objects of one segment have in common.
pub(super) fn segment_of(object: Object) -> Object {
    Object { part: object.part % AUTHORS, ..object }
}

/// A segment that is being stored.
pub struct SegmentWriter {
    next: Object,
    object_bytes: usize,
    sections: Vec<Bytes>,
    waiting_bytes: usize,
    files: Vec<SegmentFile>,
}

impl SegmentWriter {
    /// `at` gives the checkpoint, generation and worker. An object ends with the section that takes it to `object_bytes`.
    pub fn new(at: Object, author: Author, object_bytes: usize) -> Self {
        let next = Object { folder: Folder::State, part: author as u64, ..at };
        Self { next, object_bytes, sections: Vec::new(), waiting_bytes: 0, files: Vec::new() }
    }

    /// Adds sections, as [`super::segment::Changes::finish`] gives them.
    pub fn add(&mut self, storage: &dyn Storage, sections: Vec<Bytes>) -> Result<()> {
        for (index, piece) in sections.into_iter().enumerate() {
            self.waiting_bytes += piece.len();
            self.sections.push(piece);
            if index % 2 == 1 && self.waiting_bytes >= self.object_bytes {
                self.store(storage)?;
            }
        }
        Ok(())
    }

    /// Stores what is left, and returns all of the objects.
    pub fn finish(&mut self, storage: &dyn Storage) -> Result<Vec<SegmentFile>> {
        if !self.sections.is_empty() {
            self.store(storage)?;
        }
        Ok(std::mem::take(&mut self.files))
    }

    /// As [`SegmentWriter::finish`], for sections whose order does not matter but for some that must come `first`.
    pub(super) fn finish_with_first(&mut self, storage: &dyn Storage, first: Vec<Bytes>) -> Result<Vec<SegmentFile>> {
        self.waiting_bytes += first.iter().map(Bytes::len).sum::<usize>();
        self.sections.splice(..0, first);
        if !self.sections.is_empty() {
            self.store(storage)?;
            self.files.rotate_right(1);
        }
        Ok(std::mem::take(&mut self.files))
    }

    /// Removes what it has stored, if it can.
    pub(super) fn abandon(self, storage: &dyn Storage) {
        self.files.iter().for_each(|file| _ = storage.delete(&file.name));
    }

    fn store(&mut self, storage: &dyn Storage) -> Result<()> {
        self.next.create(storage, frame::seal_as(frame::STATE, 3, std::mem::take(&mut self.sections)))?;
        let bytes = std::mem::take(&mut self.waiting_bytes) as u64;
        self.files.push(SegmentFile { name: self.next.to_string(), bytes });
        self.next.part += AUTHORS;
        Ok(())
    }
}
