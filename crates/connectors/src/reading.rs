//! How a source cuts its bytes into chunks.

use std::ops::RangeInclusive;
use std::sync::Arc;

use downpour_engine::Error;
use downpour_engine::source::Summary;
use downpour_formats::{Chunk, Decoded, Format, Properties, PropertyError};

/// Enough to make a chunk's fixed costs vanish, and little enough to stay in cache.
const READ_BYTES_DEFAULT: u64 = 512 << 10;
const READ_BYTES: RangeInclusive<u64> = 1..=64 << 20;

pub(crate) struct Reading {
    pub format: Arc<dyn Format>,
    /// The most that one read takes. It never changes the records.
    pub bytes: usize,
}

impl Reading {
    pub fn new(properties: &mut Properties, format: &Arc<dyn Format>) -> Result<Self, PropertyError> {
        let bytes = properties.bytes("readSize")?.unwrap_or(READ_BYTES_DEFAULT);
        if !READ_BYTES.contains(&bytes) {
            return Err(properties.invalid("readSize", "must be from 1 byte to 64MiB"));
        }
        Ok(Self { format: Arc::clone(format), bytes: bytes as usize })
    }
}

/// What the engine is told of a decoded chunk, apart from its event times.
pub fn summarize(chunk: &Chunk, decoded: &Decoded, format: &dyn Format) -> Summary {
    let leading = &decoded.bad[..decoded.bad.partition_point(|bad| bad.rows_before == 0)];
    Summary {
        lines: decoded.lines,
        rows: decoded.rows as u64,
        bad: decoded.bad.len() as u64,
        skipped: chunk.tombstones() + decoded.skipped,
        bad_leading: leading.len() as u64,
        complaint: leading
            .first()
            .map(|bad| Error { message: bad.reason.clone(), hint: format.likely_cause(&bad.bytes) }),
        ..Summary::default()
    }
}
