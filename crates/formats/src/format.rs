//! What every SerDe offers to sources and sinks.

use arrow_array::ArrayRef;
use bytes::Bytes;

use crate::{Chunk, Container, Origins, PropertyError, Splitter};

/// A SerDe, configured for the columns of one stream.
pub trait Format: Send + Sync {
    /// Cuts one partition (a file, a connection) into chunks. Cheap enough to run on an I/O thread.
    fn splitter(&self) -> Splitter;

    /// A decoder for one thread. Its output columns are those at the indexes `wanted`, in that order.
    /// Which records are bad does not depend on `wanted`.
    fn decoder(&self, wanted: &[usize]) -> Box<dyn Decoder>;

    /// An encoder for one thread.
    fn encoder(&self) -> Box<dyn Encoder>;

    /// The header line that starts each output file, if one was asked for.
    fn preamble(&self) -> Option<Vec<u8>>;

    /// The file name extension, without its dot.
    fn extension(&self) -> &'static str;

    /// Whether each encoded row ends in a line feed, which a sink of separate messages may drop.
    fn writes_lines(&self) -> bool {
        true
    }

    /// For a format that only whole files can hold: how to read and write those.
    fn container(&self) -> Option<&dyn Container> {
        None
    }

    /// Why records like this bad one might all be bad, and which property to set.
    fn likely_cause(&self, record: &[u8]) -> Option<String>;

    /// Refuses a use that it cannot serve.
    fn check(&self, usage: Usage) -> Result<(), PropertyError> {
        let _ = usage;
        Ok(())
    }

    /// For a table with these columns as its primary key, if that takes more than [`Format::decoder`] and keys in
    /// plain text or JSON.
    fn table_decoders(&self, key: &[usize], wanted: &[usize]) -> Option<TableDecoders> {
        let _ = (key, wanted);
        None
    }

    /// Whether its decoders take [`crate::Messages::with_tombstones`].
    fn reads_tombstones(&self) -> bool {
        false
    }

    /// Whether some columns come from what surrounds a message's value, such as its key.
    fn reads_envelopes(&self) -> bool {
        false
    }

    /// The registry that the connector must consult for it.
    #[cfg(feature = "avro")]
    fn registry(&self) -> Option<std::sync::Arc<crate::SchemaRegistry>> {
        None
    }
}

/// What a connector does with a SerDe.
#[derive(Clone, Copy)]
pub struct Usage {
    /// Whether it is a sink.
    pub writes: bool,
    /// Whether it keeps records apart by itself.
    pub has_messages: bool,
    /// Whether it serves a schema registry.
    pub has_registry: bool,
}

/// The decoders of a table. Both give the same columns.
pub struct TableDecoders {
    /// For its records.
    pub values: Box<dyn Decoder>,
    /// For messages that hold the keys of its tombstones.
    pub keys: Box<dyn Decoder>,
}

/// Turns chunks into columns.
pub trait Decoder: Send {
    /// Decodes a chunk of any partition, in any order. No input makes it fail or panic.
    fn decode(&mut self, chunk: &Chunk) -> Decoded;
}

/// The rows and the bad records of one chunk.
#[derive(Debug)]
pub struct Decoded {
    /// The wanted columns. Strings may point into the chunk, and so keep it in memory.
    pub columns: Vec<ArrayRef>,
    /// The length of each column.
    pub rows: usize,
    /// The physical lines that the chunk covers, skipped ones included. In a binary format, its records.
    pub lines: u64,
    /// The records that gave no row, in order.
    pub bad: Vec<BadRecord>,
    /// The rows, in order, that delete their key from a table. Only their key need have values.
    pub deleted: Vec<usize>,
    /// How many records were read but say nothing about any row.
    pub skipped: u64,
    /// Where each row came from.
    pub origins: Origins,
}

/// A record that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadRecord {
    /// Its first line, counted from 0 within the chunk.
    pub line: u64,
    /// How many rows of the chunk come before it.
    pub rows_before: usize,
    /// The record without its line end; only the first KiB, if it is over the size limit.
    pub bytes: Bytes,
    /// The column, the value and what was expected.
    pub reason: String,
}

/// Turns columns into records.
pub trait Encoder: Send {
    /// Appends `rows` records to `out`, and for each the length of `out` after it to `ends`. `columns` are
    /// all those of the stream. Returns the rows that the format cannot carry, and why; they add no bytes.
    fn encode(
        &mut self,
        columns: &[ArrayRef],
        rows: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Vec<(usize, String)>;
}
