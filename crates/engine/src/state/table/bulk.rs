//! A value's bulk is its longest field, if that is long. Checkpoints and the disk keep it apart from the rest, so that
//! a counter beside a document does not have the document written again.

use std::ops::Range;
use std::sync::LazyLock;

/// A shorter field costs less to write again than to keep apart.
const BYTES_MIN: usize = 384;

/// Tells whether a bulk has changed. It means nothing to another process.
pub type Digest = [u8; 16];

pub fn of(longest: Range<usize>) -> Option<Range<usize>> {
    Some(longest).filter(|field| field.len() >= BYTES_MIN)
}

pub fn digest(bulk: &[u8]) -> Digest {
    static SEED: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..));
    xxhash_rust::xxh3::xxh3_128_with_seed(bulk, *SEED).to_le_bytes()
}

/// The value that has `bulk` at `gap` among the `rest`.
pub fn join(rest: &[u8], gap: usize, bulk: &[u8]) -> Vec<u8> {
    [&rest[..gap], bulk, &rest[gap..]].concat()
}
