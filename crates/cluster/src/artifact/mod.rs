//! A job's files: packed by a client, kept in the shared storage under their hash, and unpacked where they are needed.

mod archive;
mod cache;
mod garbage;
pub(crate) mod workspace;

pub(crate) use self::archive::is_inside;
pub use self::archive::{ENTRIES_MAX, PACKED_BYTES_MAX, UNPACKED_BYTES_MAX, pack, unpack};
pub(crate) use self::cache::Cache;
pub use self::garbage::collect_garbage;
use crate::model::Artifact;

/// The folder of the pieces, in the shared storage.
const FOLDER: &str = "artifacts";
/// The storage takes and gives whole objects, so this bounds the memory that a transfer needs.
const PIECE_BYTES: u64 = 8 << 20;

/// The names of an artifact's pieces, in order.
fn pieces(artifact: &Artifact) -> impl Iterator<Item = String> {
    let Artifact { hash, uploaded_at, bytes, .. } = artifact;
    (0..bytes.div_ceil(PIECE_BYTES)).map(move |index| format!("{FOLDER}/{hash}-{uploaded_at}-{index:04}"))
}
