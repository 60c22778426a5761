//! The built-in SerDes, by name.

#[cfg(feature = "avro")]
pub(crate) mod avro;
mod binary;
mod debezium;
mod delimited;
mod diagnose;
mod encode;
mod json;
mod key_value;
pub(crate) mod keys;
mod logical;
#[cfg(feature = "parquet")]
pub(crate) mod parquet;
mod scan;
mod text_format;

use std::sync::Arc;

use crate::{Column, Format, Properties, PropertyError, Zone, nearest};
use binary::BinaryFormat;
use text_format::{Kind, TextFormat};

/// The names that [`serde()`] knows.
pub const SERDES: &[&str] = &[
    "CSVSerDe",
    "JsonSerDe",
    "SimpleSerDe",
    "LineSerDe",
    "KeyValueSerDe",
    "BinarySerDe",
    "ParquetSerDe",
    "AvroSerDe",
    "DebeziumSerDe",
];

/// Configures the SerDe of this name, in any case, for a stream's columns.
/// `zone` is that of its timestamps unless its properties name another.
pub fn serde(
    name: &str,
    columns: &[Column],
    mut properties: Properties,
    zone: &Zone,
) -> Result<Arc<dyn Format>, PropertyError> {
    let lower = name.to_ascii_lowercase();
    let kind = match lower.as_str() {
        "csvserde" => Some(Kind::Csv),
        "jsonserde" => Some(Kind::Json),
        "simpleserde" => Some(Kind::Simple),
        "lineserde" => Some(Kind::Line),
        "keyvalueserde" => Some(Kind::KeyValue),
        "binaryserde" | "debeziumserde" => None,
        "avroserde" if cfg!(feature = "avro") => None,
        "avroserde" => {
            return Err(PropertyError::new("this build has no AvroSerDe").with_hint("build with the feature \"avro\""));
        }
        "parquetserde" if cfg!(feature = "parquet") => None,
        "parquetserde" => {
            return Err(
                PropertyError::new("this build has no ParquetSerDe").with_hint("build with the feature \"parquet\"")
            );
        }
        _ => return Err(unknown(name)),
    };
    if columns.is_empty() {
        return Err(PropertyError::new(format!("{name} needs a stream with at least one column")));
    }
    properties.set_prefix(&format!("serde.{lower}."));
    let zone = read_zone(&mut properties, zone)?;
    let format: Arc<dyn Format> = match kind {
        Some(kind) => Arc::new(TextFormat::new(kind, columns, &mut properties, zone)?),
        #[cfg(feature = "parquet")]
        None if lower == "parquetserde" => Arc::new(parquet::ParquetFormat::new(columns, &mut properties, zone)?),
        #[cfg(feature = "avro")]
        None if lower == "avroserde" => Arc::new(avro::AvroFormat::new(columns, &mut properties, zone)?),
        None if lower == "debeziumserde" => Arc::new(debezium::DebeziumFormat::new(columns, &mut properties, zone)?),
        None => Arc::new(BinaryFormat::new(columns, &mut properties, zone)?),
    };
    properties.finish()?;
    Ok(format)
}

/// A text SerDe as the inner part of another.
pub(crate) fn inner(name: &str, columns: &[Column], record_size: &str, zone: &Zone) -> Arc<dyn Format> {
    let properties = Properties::new(name, vec![("maxRecordSize".into(), record_size.into())], Vec::new());
    serde(name, columns, properties, zone).expect("the properties are right")
}

fn unknown(name: &str) -> PropertyError {
    // Every name ends alike, so only what comes before that tells which was meant.
    let stem = |name: &str| name.to_ascii_lowercase().replace("serde", "");
    let stems: Vec<String> = SERDES.iter().map(|known| stem(known)).collect();
    let by_stem = nearest(&stem(name), stems.iter().map(String::as_str));
    let hint = match SERDES.iter().find(|known| Some(stem(known).as_str()) == by_stem) {
        Some(near) => format!("did you mean {near}?"),
        None => format!("the SerDes are {}", SERDES.join(", ")),
    };
    PropertyError::new(format!("there is no SerDe \"{name}\"")).with_hint(hint)
}

fn read_zone(properties: &mut Properties, default: &Zone) -> Result<Zone, PropertyError> {
    const NAME: &str = "timezoneForTimestamp";
    properties.alias(NAME, "streaming.operator.timezone");
    match properties.text(NAME) {
        Some(name) => Zone::parse(&name).map_err(|why| properties.invalid(NAME, format!("is wrong: {why}"))),
        None => Ok(default.clone()),
    }
}

/// "1 field", "2 fields".
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Whether a name in the input is this column's, ignoring case and outer blanks.
fn names(column: &Column, name: &str) -> bool {
    let (declared, name) = (column.name.trim(), name.trim());
    declared.eq_ignore_ascii_case(name) || (!name.is_ascii() && declared.to_lowercase() == name.to_lowercase())
}
