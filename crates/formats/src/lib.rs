//! Bytes to rows and back: column types, their text, and the SerDes.
//!
//! [`serde()`] gives a stream's [`Format`]. On the way in, its [`Splitter`] cuts a partition into [`Chunk`]s
//! of whole records, and any thread's [`Decoder`] turns a chunk into Arrow columns. The records never depend
//! on where the cuts fall, and a bad one costs only itself. On the way out, an [`Encoder`] writes rows.
//!
//! ```
//! use downpour_formats::{Column, Properties, Type, Zone, serde};
//!
//! let columns = [Column::new("city", Type::String), Column::new("sold", Type::Int)];
//! let format = serde("CSVSerDe", &columns, Properties::new("CSVSerDe", vec![], vec![]), &Zone::default())?;
//! let mut splitter = format.splitter();
//! splitter.push(b"Oslo,3\nBergen,many\nTrom");
//! let decoded = format.decoder(&[1]).decode(&splitter.take().unwrap());
//! assert_eq!((decoded.rows, decoded.bad[0].line, splitter.pending()), (1, 1, 4));
//! # Ok::<(), downpour_formats::PropertyError>(())
//! ```

mod calendar;
mod container;
mod decimal;
mod decode;
mod definition;
mod envelope;
mod format;
mod json_rows;
mod pattern;
mod properties;
mod serdes;
mod split;
mod suggest;
pub mod text;
mod types;
mod zone;

pub use container::{Container, ContainerReader, ContainerWriter, Seekable, merge_parquet};
pub use decimal::Decimal;
pub use decode::Origins;
pub use definition::{DEFINITION_BYTES_MAX, read_definition, read_definition_text};
pub use envelope::{EnvelopeColumns, header_columns};
pub use format::{BadRecord, Decoded, Decoder, Encoder, Format, TableDecoders, Usage};
pub use json_rows::{JsonRows, TypedRows};
pub use pattern::TimePattern;
pub use properties::{Properties, PropertyError, parse_bytes, parse_duration};
#[cfg(feature = "avro")]
pub use serdes::avro::SchemaRegistry;
pub use serdes::{SERDES, serde};
pub use split::{Buffer, Chunk, Message, Messages, SplitPosition, Splitter};
pub use suggest::nearest;
pub use text::TextWriter;
pub use types::{Column, Type};
pub use zone::Zone;
