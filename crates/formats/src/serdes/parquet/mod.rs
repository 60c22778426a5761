//! ParquetSerDe.
//!
//! On the way in, a file's footer is matched with the declared columns (`layout`), and its row groups are cut into
//! slices that are still compressed (`reader`). Any thread decodes a slice (`decoder`) and converts its values
//! (`convert`). On the way out, the job's threads pack rows (`rows`), and the sink's thread writes them (`writer`).

mod convert;
mod decoder;
mod depth;
mod layout;
mod reader;
mod rows;
mod value;
mod writer;

use std::fs::File;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
pub(crate) use writer::merge;

use crate::split::framing::Framing;
use crate::{
    Column, Container, ContainerReader, ContainerWriter, Decoder, Encoder, Format, Properties, PropertyError, Seekable,
    Splitter, Zone,
};

#[derive(Clone)]
pub(super) struct ParquetFormat {
    columns: Arc<[Column]>,
    zone: Zone,
    compression: Compression,
    allows_missing: bool,
}

impl ParquetFormat {
    pub fn new(columns: &[Column], properties: &mut Properties, zone: Zone) -> Result<Self, PropertyError> {
        let compressions = [
            ("snappy", Compression::SNAPPY),
            ("zstd", Compression::ZSTD(Default::default())),
            ("gzip", Compression::GZIP(Default::default())),
            ("lz4", Compression::LZ4_RAW),
            ("none", Compression::UNCOMPRESSED),
        ];
        Ok(Self {
            columns: columns.into(),
            zone,
            compression: properties.choice("compression", &compressions)?.unwrap_or(Compression::SNAPPY),
            allows_missing: properties.choice("missingColumns", &[("fail", false), ("null", true)])?.unwrap_or(false),
        })
    }
}

impl Format for ParquetFormat {
    fn splitter(&self) -> Splitter {
        Splitter::new(Framing::Fixed(1), 0, false)
    }

    fn decoder(&self, wanted: &[usize]) -> Box<dyn Decoder> {
        Box::new(decoder::SliceDecoder { format: self.clone(), wanted: wanted.into() })
    }

    /// JSON Lines, for whatever shows the rows in place of a file, as a test does.
    fn encoder(&self) -> Box<dyn Encoder> {
        let properties = Properties::new("JsonSerDe", Vec::new(), Vec::new());
        let json = super::serde("JsonSerDe", &self.columns, properties, &self.zone);
        json.or_else(|_| super::serde("CSVSerDe", &self.columns, Properties::new("", vec![], vec![]), &self.zone))
            .expect("CSV takes any columns")
            .encoder()
    }

    fn preamble(&self) -> Option<Vec<u8>> {
        None
    }

    fn extension(&self) -> &'static str {
        "parquet"
    }

    fn container(&self) -> Option<&dyn Container> {
        Some(self)
    }

    fn likely_cause(&self, _: &[u8]) -> Option<String> {
        Some("compare the declared types with the file's; STRING takes a value of any type".into())
    }
}

impl Container for ParquetFormat {
    fn reader(&self, file: Box<dyn Seekable>, rows_read: u64) -> io::Result<Box<dyn ContainerReader>> {
        Ok(Box::new(reader::FileReader::new(self, file, rows_read)?))
    }

    fn row_encoder(&self) -> Box<dyn Encoder> {
        Box::new(rows::Packer(Arc::clone(&self.columns)))
    }

    fn writer(&self, file: File) -> io::Result<Box<dyn ContainerWriter>> {
        Ok(Box::new(writer::FileWriter::new(self, file)?))
    }
}

/// Runs the library on bytes from outside, some of which make it panic.
fn guarded<T>(work: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, String> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).map_err(|_| "it contradicts itself".to_owned())?;
    outcome.map_err(|error| error.to_string())
}

/// Shows `length` bytes of `inner`, from `inner_start`, as those of a file from `start`.
struct Window<R> {
    inner: R,
    inner_start: u64,
    start: u64,
    length: u64,
}

impl<R> Window<R> {
    fn locate(&self, start: u64, length: usize) -> Result<u64, ParquetError> {
        let inside = start.checked_sub(self.start).filter(|at| at.saturating_add(length as u64) <= self.length);
        inside.map(|at| self.inner_start + at).ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))
    }
}

impl<R> Length for Window<R> {
    fn len(&self) -> u64 {
        self.start + self.length
    }
}

impl<R: ChunkReader> ChunkReader for Window<R> {
    type T = R::T;

    fn get_read(&self, start: u64) -> Result<R::T, ParquetError> {
        self.inner.get_read(self.locate(start, 0)?)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.inner.get_bytes(self.locate(start, length)?, length)
    }
}
