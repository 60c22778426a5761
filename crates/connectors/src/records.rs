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

/// A row that the destination of the output `stream` has refused.
#[cfg(any(feature = "hbase", feature = "http", feature = "kafka", feature = "redis", feature = "sql"))]
pub(crate) fn refused(stream: &str, record: impl Into<Bytes>, reason: String) -> downpour_engine::DeadLetter {
    let (kind, by) = (downpour_engine::dead_letter::Kind::Bad, format!("output {stream}"));
    downpour_engine::DeadLetter { kind, by, origin: None, reason, record: record.into() }
}
