//! Output that waits for a checkpoint, and then lies in it, compressed.

use std::io::Write;

use bytes::Bytes;
use downpour_engine::{Error, Result};

const COMPRESSION_LEVEL: i32 = 1;
const IN_MEMORY: &str = "compressing into memory cannot fail";

#[derive(Default)]
pub(crate) struct Spool(Option<zstd::Encoder<'static, Vec<u8>>>);

impl Spool {
    pub fn push(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            let new = || zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL).expect(IN_MEMORY);
            self.0.get_or_insert_with(new).write_all(bytes).expect(IN_MEMORY);
        }
    }

    /// All that was pushed since the last call, if anything was.
    pub fn take(&mut self) -> Option<Bytes> {
        self.0.take().map(|encoder| encoder.finish().expect(IN_MEMORY).into())
    }
}

/// Undoes [`Spool::take`].
pub(crate) fn unpack(packed: &[u8]) -> Result<Vec<u8>> {
    zstd::decode_all(packed)
        .map_err(|error| Error::new(format!("the checkpoint's prepared output is damaged: {error}")))
}
