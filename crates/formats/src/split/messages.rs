//! Chunks of records that arrive already apart, so that nothing in their bytes says where one ends.

use std::ops::Range;
use std::sync::Arc;

use super::Chunk;

/// Where the messages of a chunk end, and their offsets in the partition.
#[derive(Debug, Default)]
pub(crate) struct Envelopes {
    ends: Vec<u32>,
    pub offsets: Vec<u64>,
    pub tombstones: u64,
}

impl Envelopes {
    pub fn place(&self, index: usize) -> Range<usize> {
        index.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..self.ends[index] as usize
    }
}

/// Gathers messages into a [`Chunk`]. Each gives exactly one row or one bad record, whatever bytes it holds.
#[derive(Default)]
pub struct Messages {
    bytes: Vec<u8>,
    envelopes: Envelopes,
}

impl Messages {
    /// Adds a message. One without a value is a tombstone, which is only counted.
    pub fn push(&mut self, offset: u64, value: Option<&[u8]>) {
        let Some(value) = value else { return self.envelopes.tombstones += 1 };
        self.bytes.extend_from_slice(value);
        self.envelopes.ends.push(self.bytes.len() as u32);
        self.envelopes.offsets.push(offset);
    }

    /// The memory that they take. Keep it under 1 GiB.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.envelopes.ends.len() * (size_of::<u32>() + size_of::<u64>())
    }
}

impl From<Messages> for Chunk {
    fn from(Messages { bytes, envelopes }: Messages) -> Chunk {
        Chunk { bytes: bytes.into(), envelopes: Some(Arc::new(envelopes)), ..Chunk::default() }
    }
}
