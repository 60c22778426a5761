//! How a source cuts its bytes into chunks.

use std::ops::RangeInclusive;
use std::sync::Arc;

use downpour_formats::{Format, Properties, PropertyError};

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
