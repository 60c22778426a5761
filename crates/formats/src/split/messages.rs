//! Chunks of records that arrive already apart, so that nothing in their bytes says where one ends.

use std::ops::Range;
use std::sync::Arc;

use super::Chunk;

/// A record of a topic's partition.
#[derive(Clone, Copy, Debug, Default)]
pub struct Message<'a> {
    /// Its place in the partition.
    pub offset: u64,
    /// In epoch milliseconds.
    pub timestamp: Option<i64>,
    /// One that is not UTF-8 makes the record bad, so give it only if it is read.
    pub key: Option<&'a [u8]>,
    /// A message without one is a tombstone, which is only counted.
    pub value: Option<&'a [u8]>,
}

#[derive(Debug)]
pub(crate) struct Envelope {
    pub offset: u64,
    pub timestamp: Option<i64>,
    key: Option<Range<u32>>,
    /// In the chunk's bytes.
    end: u32,
}

/// All that is known of a chunk's messages beside their values.
#[derive(Debug, Default)]
pub(crate) struct Envelopes {
    pub topic: String,
    pub partition: i32,
    pub each: Vec<Envelope>,
    keys: Vec<u8>,
    pub tombstones: u64,
}

impl Envelopes {
    pub fn place(&self, index: usize) -> Range<usize> {
        index.checked_sub(1).map_or(0, |before| self.each[before].end as usize)..self.each[index].end as usize
    }

    pub fn key(&self, index: usize) -> Option<&[u8]> {
        self.each[index].key.as_ref().map(|key| &self.keys[key.start as usize..key.end as usize])
    }
}

/// Gathers messages into a [`Chunk`]. Each gives exactly one row or one bad record, whatever bytes it holds.
#[derive(Default)]
pub struct Messages {
    values: Vec<u8>,
    envelopes: Envelopes,
}

impl Messages {
    /// None yet, of this partition.
    pub fn new(topic: &str, partition: i32) -> Messages {
        Messages { values: Vec::new(), envelopes: Envelopes { topic: topic.into(), partition, ..Envelopes::default() } }
    }

    /// Adds the next.
    pub fn push(&mut self, Message { offset, timestamp, key, value }: Message<'_>) {
        let Envelopes { each, keys, tombstones, .. } = &mut self.envelopes;
        let Some(value) = value else { return *tombstones += 1 };
        self.values.extend_from_slice(value);
        let key = key.map(|key| {
            keys.extend_from_slice(key);
            (keys.len() - key.len()) as u32..keys.len() as u32
        });
        each.push(Envelope { offset, timestamp, key, end: self.values.len() as u32 });
    }

    /// How many of them were tombstones.
    pub fn tombstones(&self) -> u64 {
        self.envelopes.tombstones
    }

    /// The memory that they take. Keep it under 1 GiB.
    pub fn bytes(&self) -> usize {
        self.values.len() + self.envelopes.keys.len() + size_of_val(self.envelopes.each.as_slice())
    }
}

impl From<Messages> for Chunk {
    fn from(Messages { values, envelopes }: Messages) -> Chunk {
        Chunk { bytes: values.into(), envelopes: Some(Arc::new(envelopes)), ..Chunk::default() }
    }
}
