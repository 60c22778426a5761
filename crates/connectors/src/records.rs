//! What sinks take: rows that a SerDe has already encoded.

use bytes::Bytes;
use downpour_engine::Data;

/// Encoded rows.
#[derive(Clone, Debug, Default)]
pub struct Records {
    /// The rows one after another, each with its terminator.
    pub bytes: Bytes,
    /// Where each row ends in `bytes`.
    pub ends: Vec<u32>,
}

impl Records {
    /// Each row, with its terminator.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.bytes[start as usize..end as usize])
    }
}

impl Data for Records {
    fn rows(&self) -> usize {
        self.ends.len()
    }

    fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(self.ends.as_slice())
    }
}
