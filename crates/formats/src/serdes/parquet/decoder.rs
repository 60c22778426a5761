//! Decodes a slice of a row group: the wanted columns, and those others that could make a row bad.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, BooleanArray, new_empty_array, new_null_array};
use bytes::Bytes;

use super::ParquetFormat;
use super::convert::convert;
use super::reader::Slice;
use super::value::{Value, values};
use crate::decode::excerpt;
use crate::{BadRecord, Chunk, Decoded, Decoder, Origins, Type, text};

pub(super) struct SliceDecoder {
    pub format: ParquetFormat,
    pub wanted: Vec<usize>,
}

/// Gives a slice's rows as text, for dead letters. Few slices have any, so the columns are read for it on demand.
struct Speller {
    format: ParquetFormat,
    slice: Arc<Slice>,
    stored: OnceLock<Vec<Option<ArrayRef>>>,
}

impl Speller {
    /// A JSON object with the columns that can be read.
    fn record(&self, row: usize) -> Bytes {
        let ParquetFormat { columns, zone, .. } = &self.format;
        let read = |index| self.slice.read(index).ok().flatten();
        let stored = self.stored.get_or_init(|| (0..columns.len()).map(read).collect());
        let fields = columns.iter().zip(stored).filter_map(|(column, stored)| {
            let value = values(stored.as_ref()?, zone)(row);
            let text = String::from_utf8_lossy(&text::collect(|out| value.write(zone, out))).into_owned();
            let json = match value {
                Value::Null => "null".into(),
                Value::Boolean(_) | Value::Integer(_) | Value::Decimal(..) => text,
                _ => serde_json::Value::from(text).to_string(),
            };
            Some(format!("{}:{json}", serde_json::Value::from(column.name.as_str())))
        });
        format!("{{{}}}", fields.collect::<Vec<_>>().join(",")).into()
    }
}

impl SliceDecoder {
    /// `None` if the column is neither wanted nor in doubt. Each bad row gets a reason, unless it has one.
    fn column(&self, slice: &Slice, index: usize, bad_rows: &mut BTreeMap<usize, String>) -> Option<ArrayRef> {
        if !self.wanted.contains(&index) && slice.leaf(index).is_none_or(|leaf| leaf.always_fits) {
            return None;
        }
        let (column, zone, rows) = (&self.format.columns[index], &self.format.zone, slice.rows.len());
        let stored = slice.read(index).unwrap_or_else(|why| {
            for row in 0..rows {
                bad_rows.entry(row).or_insert_with(|| format!("column \"{}\" is damaged: {why}", column.name));
            }
            None
        });
        let Some(stored) = stored else { return Some(new_null_array(&column.ty.arrow(), rows)) };
        let mut bad = Vec::new();
        let converted = convert(&stored, column.ty, zone, &mut bad);
        let value = values(&stored, zone);
        for row in bad {
            let shown = excerpt(&text::collect(|out| value(row).write(zone, out)));
            let fault =
                if column.ty == Type::String { "is not UTF-8".into() } else { format!("does not fit {}", column.ty) };
            bad_rows.entry(row).or_insert_with(|| format!("column \"{}\": {shown} {fault}", column.name));
        }
        Some(converted)
    }

    /// For bytes that some source has cut from a stream.
    fn refuse(&self, chunk: &Chunk) -> Decoded {
        let columns =
            self.wanted.iter().map(|&index| new_empty_array(&self.format.columns[index].ty.arrow())).collect();
        let reason = "Parquet can be read only from whole files".into();
        let bad = vec![BadRecord { line: 0, rows_before: 0, bytes: chunk.bytes.clone(), reason }];
        Decoded { columns, rows: 0, lines: 1, bad, deleted: Vec::new(), skipped: 0, origins: Origins::default() }
    }
}

impl Decoder for SliceDecoder {
    fn decode(&mut self, chunk: &Chunk) -> Decoded {
        let Some(slice) = chunk.part_of_container::<Slice>() else { return self.refuse(chunk) };
        let (lines, mut bad_rows) = (slice.rows.len(), BTreeMap::new());
        let all: Vec<_> =
            (0..self.format.columns.len()).map(|index| self.column(&slice, index, &mut bad_rows)).collect();
        let mut columns: Vec<ArrayRef> = self.wanted.iter().filter_map(|&index| all[index].clone()).collect();
        if !bad_rows.is_empty() {
            let kept: BooleanArray = (0..lines).map(|row| Some(!bad_rows.contains_key(&row))).collect();
            for column in &mut columns {
                *column = arrow_select::filter::filter(column, &kept).expect("they are equally long");
            }
        }
        let speller = Speller { format: self.format.clone(), slice, stored: OnceLock::new() };
        let dropped: Vec<usize> = bad_rows.keys().copied().collect();
        let bad = bad_rows.into_iter().enumerate().map(|(earlier, (row, reason))| BadRecord {
            line: row as u64,
            rows_before: row - earlier,
            bytes: speller.record(row),
            reason,
        });
        let bad = bad.collect();
        let origins = Origins::spelt(&dropped, move |row| speller.record(row));
        Decoded {
            columns,
            rows: lines - dropped.len(),
            lines: lines as u64,
            bad,
            deleted: Vec::new(),
            skipped: 0,
            origins,
        }
    }
}
