//! Reads a file's footer, and then the declared columns of one row group at a time.

use std::io::{self, ErrorKind, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_select::nullif::nullif;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection, RowSelector};
use parquet::basic::Compression;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::layout::{Leaf, match_columns};
use super::{ParquetFormat, Window, depth, guarded};
use crate::{Chunk, ContainerReader, Seekable};

const MAGIC: &[u8; 4] = b"PAR1";
const FOOTER_BYTES_MAX: u64 = 256 << 20;
/// The most that the declared columns of one row group may take in the file.
const GROUP_BYTES_MAX: u64 = 2 << 30;
/// A row group is cut into slices of about these sizes. Each decodes its dictionaries and first pages again.
const SLICE_ROWS_MAX: u64 = 128 << 10;
const SLICE_BYTES: u64 = 32 << 20;

struct Footer {
    metadata: ParquetMetaData,
    /// For each declared column.
    leaves: Vec<Option<Leaf>>,
}

struct Group {
    footer: Arc<Footer>,
    index: usize,
    /// The compressed pages of each declared column.
    pages: Vec<Option<Arc<Window<Bytes>>>>,
    /// About how much memory one row takes when decoded.
    row_bytes: u64,
}

/// Some rows of a row group.
pub(super) struct Slice {
    group: Arc<Group>,
    pub rows: Range<usize>,
}

pub(super) struct FileReader {
    file: Box<dyn Seekable>,
    length: u64,
    footer: Arc<Footer>,
    rows_read: u64,
    /// The row group that reading has come to, and the rows before it.
    index: usize,
    rows_before: u64,
    group: Option<Arc<Group>>,
}

fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why.into())
}

fn read_at(file: &mut dyn Seekable, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut bytes).map(|()| bytes)
}

fn read_footer(file: &mut dyn Seekable, length: u64) -> io::Result<ParquetMetaData> {
    let unfinished = || io::Error::new(ErrorKind::UnexpectedEof, "it is cut short: Parquet's footer is missing");
    let end = read_at(file, length.saturating_sub(8), length.min(8))?;
    let Some((size, _)) = end.split_first_chunk().filter(|(_, magic)| magic == MAGIC && length >= 12) else {
        return Err(match &read_at(file, 0, length.min(4))?[..] {
            b"PARE" => invalid("it is encrypted"),
            start if MAGIC.starts_with(start) => unfinished(),
            _ => invalid("it is not a Parquet file"),
        });
    };
    let size = u64::from(u32::from_le_bytes(*size));
    if size > FOOTER_BYTES_MAX.min(length - 12) {
        return Err(invalid(format!("its footer claims {size} bytes, which is more than the file or 256 MiB")));
    }
    let footer = read_at(file, length - 8 - size, size)?;
    let damaged = |why: &str| invalid(format!("its footer is damaged: {why}"));
    let metadata = guarded(|| depth::check(&footer).and_then(|()| ParquetMetaDataReader::decode_metadata(&footer)))
        .map_err(|why| damaged(&why))?;
    let rows: i128 = metadata.row_groups().iter().map(|group| i128::from(group.num_rows())).sum();
    if rows == metadata.file_metadata().num_rows().into() {
        Ok(metadata)
    } else {
        Err(damaged("its rows do not add up"))
    }
}

impl FileReader {
    pub fn new(format: &ParquetFormat, mut file: Box<dyn Seekable>, rows_read: u64) -> io::Result<Self> {
        let length = file.seek(SeekFrom::End(0))?;
        let metadata = read_footer(&mut *file, length)?;
        let leaves = guarded(|| Ok(match_columns(format, metadata.file_metadata().schema_descr())));
        let footer = Arc::new(Footer { leaves: leaves.flatten().map_err(invalid)?, metadata });
        Ok(Self { file, length, footer, rows_read, index: 0, rows_before: 0, group: None })
    }

    fn load_group(&mut self, rows: u64) -> io::Result<Group> {
        let (footer, mut wanted, mut decoded_bytes) = (Arc::clone(&self.footer), Vec::new(), 0u64);
        let damaged = || invalid(format!("its footer describes row group {} wrongly", self.index));
        for (place, leaf) in footer.leaves.iter().enumerate() {
            let Some(leaf) = leaf else { continue };
            let column = footer.metadata.row_group(self.index).columns().get(leaf.index).ok_or_else(damaged)?;
            if matches!(column.compression(), Compression::BROTLI(_) | Compression::LZO) {
                return Err(invalid("it is compressed with Brotli or LZO, which cannot be read"));
            }
            let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
            let range = u64::try_from(start).ok().zip(u64::try_from(column.compressed_size()).ok());
            let is_inside =
                |&(start, length): &(u64, u64)| start + length <= self.length && column.file_path().is_none();
            let is_whole = u64::try_from(column.num_values()) == Ok(rows);
            wanted.push((range.filter(|range| is_inside(range) && is_whole).ok_or_else(damaged)?, place));
            decoded_bytes = decoded_bytes.saturating_add(column.uncompressed_size().max(0) as u64);
        }
        if wanted.iter().map(|((_, length), _)| length).sum::<u64>() > GROUP_BYTES_MAX {
            return Err(invalid("it has a row group of more than 2 GiB; write it with smaller ones"));
        }
        wanted.sort_unstable();
        let mut pages = vec![None; footer.leaves.len()];
        for ((start, length), place) in wanted {
            let inner = Bytes::from(read_at(&mut *self.file, start, length)?);
            pages[place] = Some(Arc::new(Window { inner, inner_start: 0, start, length }));
        }
        let row_bytes = (decoded_bytes / rows).clamp(8 * pages.len() as u64, GROUP_BYTES_MAX);
        Ok(Group { footer, index: self.index, pages, row_bytes })
    }
}

impl ContainerReader for FileReader {
    fn next_chunk(&mut self) -> io::Result<Option<(Chunk, u64)>> {
        let rows = loop {
            let Some(group) = self.footer.metadata.row_groups().get(self.index) else { return Ok(None) };
            let rows = u64::try_from(group.num_rows()).map_err(|_| invalid("a row group has fewer than no rows"))?;
            if self.rows_read - self.rows_before < rows {
                break rows;
            }
            (self.index, self.rows_before, self.group) = (self.index + 1, self.rows_before + rows, None);
        };
        let group = self.group.take().map_or_else(|| self.load_group(rows).map(Arc::new), Ok)?;
        let first = self.rows_read - self.rows_before;
        let count = (SLICE_BYTES / group.row_bytes).clamp(1, SLICE_ROWS_MAX).min(rows - first);
        self.rows_read += count;
        self.group = (first + count < rows).then(|| Arc::clone(&group));
        let (bytes, rows) = ((count * group.row_bytes) as usize, first as usize..(first + count) as usize);
        Ok(Some((Chunk::of_container(Arc::new(Slice { group, rows }), bytes), self.rows_read)))
    }
}

impl Slice {
    pub fn leaf(&self, column: usize) -> Option<&Leaf> {
        self.group.footer.leaves.get(column)?.as_ref()
    }

    /// A declared column's values as they are stored, or `None` if the file lacks it. An error says what is damaged.
    pub fn read(&self, column: usize) -> Result<Option<ArrayRef>, String> {
        let (Some(leaf), Some(Some(pages))) = (self.leaf(column), self.group.pages.get(column)) else {
            return Ok(None);
        };
        let (only, rows) = (OneColumn { group: &self.group, leaf, pages }, self.rows.len());
        let selection = RowSelection::from(vec![RowSelector::skip(self.rows.start), RowSelector::select(rows)]);
        let batch = guarded(|| {
            let selection = (self.rows.start > 0).then_some(selection);
            Ok(ParquetRecordBatchReader::try_new_with_row_groups(&leaf.levels, &only, rows, selection)?
                .next()
                .transpose()?)
        })?;
        let batch = batch.filter(|batch| batch.num_rows() == rows).ok_or("it has too few values")?;
        let mut values = Arc::clone(batch.column(0));
        while let Some(group) = values.as_struct_opt() {
            // A field that cannot be NULL by itself is so where its struct is.
            values = match group.nulls() {
                Some(nulls) if !group.fields()[0].is_nullable() => {
                    nullif(group.column(0), &BooleanArray::new(!nulls.inner(), None))
                        .map_err(|error| error.to_string())?
                }
                _ => Arc::clone(group.column(0)),
            };
        }
        Ok(Some(values))
    }
}

/// One column of one row group, as if the file had no other.
struct OneColumn<'a> {
    group: &'a Group,
    leaf: &'a Leaf,
    pages: &'a Arc<Window<Bytes>>,
}

impl OneColumn<'_> {
    fn group(&self) -> &RowGroupMetaData {
        self.metadata().row_group(self.group.index)
    }
}

impl RowGroups for OneColumn<'_> {
    fn num_rows(&self) -> usize {
        self.group().num_rows() as usize
    }

    fn column_chunks(&self, _: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let column = self.group().column(self.leaf.index);
        let pages = SerializedPageReader::new(Arc::clone(self.pages), column, self.num_rows(), None)?;
        Ok(Box::new(Once(Some(Box::new(pages)))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group()))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.group.footer.metadata
    }
}

struct Once(Option<Box<dyn PageReader>>);

impl Iterator for Once {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for Once {}
