//! Writes files, and merges them.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use super::rows::{stored_type, unpack};
use super::{ParquetFormat, Window};
use crate::{Column, ContainerWriter};

/// Packed rows wait until they come to this much, as columns are encoded faster many rows at a time.
const BATCH_BYTES: usize = 256 << 10;
const GROUP_ROWS_MAX: usize = 1 << 20;
const GROUP_BYTES_MAX: usize = 128 << 20;

pub(super) struct FileWriter {
    columns: Arc<[Column]>,
    schema: SchemaRef,
    writer: ArrowWriter<File>,
    packed: Vec<u8>,
}

/// Keeps the kind of an I/O error, so that a full disk is known for one.
fn as_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => inner.downcast::<io::Error>().map_or_else(io::Error::other, |inner| *inner),
        error => io::Error::other(error),
    }
}

fn start(file: File, schema: SchemaRef, compression: Compression) -> Result<ArrowWriter<File>, ParquetError> {
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_max_row_group_row_count(Some(GROUP_ROWS_MAX))
        .set_max_row_group_bytes(Some(GROUP_BYTES_MAX));
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    ArrowWriter::try_new_with_options(file, schema, options)
}

impl FileWriter {
    pub fn new(format: &ParquetFormat, file: File) -> io::Result<Self> {
        let fields = format.columns.iter().map(|column| Field::new(&column.name, stored_type(column.ty), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let writer = start(file, Arc::clone(&schema), format.compression).map_err(as_io)?;
        Ok(Self { columns: Arc::clone(&format.columns), schema, writer, packed: Vec::new() })
    }

    fn encode(&mut self, packed: &[u8]) -> io::Result<()> {
        let batch = RecordBatch::try_new(Arc::clone(&self.schema), unpack(&self.columns, packed));
        self.writer.write(&batch.map_err(io::Error::other)?).map_err(as_io)
    }

    fn encode_waiting(&mut self) -> io::Result<()> {
        let packed = std::mem::take(&mut self.packed);
        if packed.is_empty() { Ok(()) } else { self.encode(&packed) }
    }
}

impl ContainerWriter for FileWriter {
    fn write(&mut self, records: &[u8]) -> io::Result<()> {
        if self.packed.is_empty() && records.len() >= BATCH_BYTES {
            return self.encode(records);
        }
        self.packed.extend_from_slice(records);
        if self.packed.len() >= BATCH_BYTES { self.encode_waiting() } else { Ok(()) }
    }

    fn length(&self) -> u64 {
        (self.writer.bytes_written() + self.writer.in_progress_size() + self.packed.len()) as u64
    }

    fn held_bytes(&self) -> usize {
        self.writer.memory_size() + self.packed.capacity()
    }

    fn release(&mut self) -> io::Result<()> {
        self.encode_waiting()?;
        self.writer.flush().map_err(as_io)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.encode_waiting()?;
        self.writer.close().map(drop).map_err(as_io)
    }
}

/// See [`crate::merge_parquet`]. The rows are encoded again, since each part's row groups may be tiny.
pub(crate) fn merge(file: &File, parts: &[Range<u64>], merged: &File) -> io::Result<()> {
    let mut writer = None;
    let mut add = |part: &Range<u64>| -> Result<(), ParquetError> {
        let part =
            Window { inner: file.try_clone()?, inner_start: part.start, start: 0, length: part.end - part.start };
        let reader = ParquetRecordBatchReaderBuilder::try_new(part)?;
        let Some(group) = reader.metadata().row_groups().first() else { return Ok(()) };
        let row_bytes = (group.total_byte_size() / group.num_rows().max(1)).max(1) as usize;
        let writer = match &mut writer {
            Some(writer) => writer,
            None => {
                writer.insert(start(merged.try_clone()?, Arc::clone(reader.schema()), group.column(0).compression())?)
            }
        };
        let mut batches = reader.with_batch_size((BATCH_BYTES / row_bytes).clamp(1, 8192)).build()?;
        batches.try_for_each(|batch| writer.write(&batch?))
    };
    parts.iter().try_for_each(&mut add).map_err(as_io)?;
    writer.map_or(Ok(()), |writer| writer.close().map(drop).map_err(as_io))
}
