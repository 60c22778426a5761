//! Output that waits for a checkpoint, and then lies in it, compressed.

use std::io::{BufRead, BufReader, Write};

use bytes::Bytes;

/// The server waits while this compresses, so speed counts for more than size.
const COMPRESSION_LEVEL: i32 = -3;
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

/// Reads what [`Spool::take`] returned, a little at a time.
pub(crate) fn reader(packed: &[u8]) -> impl BufRead + '_ {
    let decoder = zstd::Decoder::with_buffer(packed).expect("a decoder needs only memory");
    BufReader::with_capacity(zstd::zstd_safe::DCtx::out_size(), decoder)
}
