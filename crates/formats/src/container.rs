//! Formats whose files are not a run of records but have a structure of their own, as Parquet's do.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;

use crate::{Chunk, Encoder};

/// A file that can be read in any order.
pub trait Seekable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Seekable for T {}

/// What such a format offers in place of [`crate::Format::splitter`] and [`crate::Format::encoder`].
pub trait Container: Send + Sync {
    /// Opens a file to go on after its first `rows_read` rows. One that is not finished is
    /// [`io::ErrorKind::UnexpectedEof`].
    fn reader(&self, file: Box<dyn Seekable>, rows_read: u64) -> io::Result<Box<dyn ContainerReader>>;

    /// An encoder for one thread, whose records are only for [`ContainerWriter::write`] in the same process.
    fn row_encoder(&self) -> Box<dyn Encoder>;

    /// Starts a whole file of this format where `file` stands.
    fn writer(&self, file: File) -> io::Result<Box<dyn ContainerWriter>>;
}

/// Cuts one file into chunks, which any thread's [`crate::Decoder`] can take.
pub trait ContainerReader: Send {
    /// The next chunk, and the number of the file's rows up to its end.
    fn next_chunk(&mut self) -> io::Result<Option<(Chunk, u64)>>;
}

/// Writes one file.
pub trait ContainerWriter: Send {
    /// Takes whole records of the [`Container::row_encoder`], one after another.
    fn write(&mut self, records: &[u8]) -> io::Result<()>;

    /// About how long the file would be if it were finished now.
    fn length(&self) -> u64;

    /// The memory taken by rows that are not in the file yet.
    fn held_bytes(&self) -> usize;

    /// Puts those rows in the file.
    fn release(&mut self) -> io::Result<()>;

    /// Ends the file.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// Writes to `merged` one Parquet file with the rows of those that lie at `parts` of `file`. It needs no
/// [`Container`], since after a crash the script may name other columns or another format.
pub fn merge_parquet(file: &File, parts: &[Range<u64>], merged: &File) -> io::Result<()> {
    #[cfg(feature = "parquet")]
    return crate::serdes::parquet::merge(file, parts, merged);
    #[cfg(not(feature = "parquet"))]
    {
        let _ = (file, parts, merged);
        Err(io::Error::other("this build has no ParquetSerDe"))
    }
}
