use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// A batch of byte strings, end to end in one buffer: keys, or encoded rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rows {
    /// The strings. Append to it, then call [`Rows::end_row`].
    #[serde(serialize_with = "serialize_whole", deserialize_with = "deserialize_whole")]
    pub bytes: Vec<u8>,
    /// Where each string ends.
    pub ends: Vec<usize>,
}

fn serialize_whole<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn deserialize_whole<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    Bytes::deserialize(deserializer).map(Vec::from)
}

impl Rows {
    /// How many strings there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Where a string starts in `bytes`.
    #[inline]
    pub fn start(&self, row: usize) -> usize {
        if row == 0 { 0 } else { self.ends[row - 1] }
    }

    /// One string.
    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.start(row)..self.ends[row]]
    }

    /// Every string.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|row| self.get(row))
    }

    /// Adds a string.
    #[inline]
    pub fn push(&mut self, row: &[u8]) {
        self.bytes.extend_from_slice(row);
        self.end_row();
    }

    /// Adds one of another batch's strings.
    #[inline(always)]
    pub fn push_from(&mut self, other: &Rows, row: usize) {
        let (start, end) = (other.start(row), other.ends[row]);
        match other.bytes[start..].first_chunk::<32>() {
            // A copy of fixed size that is then cut is far quicker than one of variable size.
            Some(window) if end - start <= 32 => {
                let length = self.bytes.len() + end - start;
                self.bytes.extend_from_slice(window);
                self.bytes.truncate(length);
                self.ends.push(length);
            }
            _ => self.push(&other.bytes[start..end]),
        }
    }

    /// Makes a string of what has been appended to `bytes`.
    #[inline]
    pub fn end_row(&mut self) {
        self.ends.push(self.bytes.len());
    }

    /// Removes every string and keeps the memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    /// The memory held.
    pub fn memory(&self) -> usize {
        self.bytes.capacity() + self.ends.capacity() * size_of::<usize>()
    }
}
