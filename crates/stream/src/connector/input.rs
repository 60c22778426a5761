//! Columns to records.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type, TimestampMillisecondType};
use arrow_array::{Array, ArrayRef, BooleanArray, FixedSizeBinaryArray, StringViewArray};
use downpour_connectors::Input;
use downpour_engine::dead_letter::{self, Kind};
use downpour_engine::source::{Decode, Stamp, Summary};
use downpour_engine::{DeadLetter, Error, Result};
use downpour_formats::{BadRecord, Chunk, Column, Decimal, Decoder, Format, Origins, Type};
use serde::de::value::StrDeserializer;
use serde::de::{Error as _, Visitor};

use super::fields::{self, Field, Row};
use super::{Connector, explained};
use crate::inputs::label;
use crate::packed::Misfit;
use crate::runtime::fault::guard;
use crate::runtime::parcel::{Body, Out, Parcel, Provenance};
use crate::runtime::plan::{Builder, Edge};
use crate::{Pipeline, Record, Stream};

impl Pipeline {
    /// The records of any source. One that cannot be read as a `T` is a dead letter.
    #[doc(alias = "newStream")]
    pub fn read<T: Record>(&self, name: &str, connector: Connector) -> Stream<'_, T> {
        let name = name.to_owned();
        let node = self.add_built(&[], move |builder, _| {
            build::<T>(builder, &name, &connector).map_err(|error| error.within(format!("input \"{name}\"")))
        });
        Stream::new(self, node, 1)
    }
}

fn build<T: Record>(builder: &mut Builder, name: &str, connector: &Connector) -> Result<Edge> {
    let (_, columns) = connector.layout::<T>()?;
    let (input, format) = connector.assembly(&columns).input(|columns| connector.format(columns)).map_err(explained)?;
    let null_is_empty = !connector.serde.as_ref().is_some_and(|(class, _)| {
        ["avro", "debezium", "json", "parquet"].iter().any(|start| class.to_ascii_lowercase().starts_with(start))
    });
    let own_name = name.to_owned();
    let decoder = move || Typing::<T> {
        name: own_name.clone(),
        decoder: format.decoder(&(0..columns.len()).collect::<Vec<_>>()),
        format: Arc::clone(&format),
        columns: columns.clone(),
        null_is_empty,
        record: PhantomData,
    };
    builder.has_source = true;
    Ok(match input {
        Input::Bytes(source) => builder.graph.source(name, source, None, decoder),
        Input::Rows(source) => builder.graph.source(name, source, None, decoder),
    })
}

enum Values<'a> {
    Boolean(&'a BooleanArray),
    Int(&'a [i32]),
    Long(&'a [i64]),
    Float(&'a [f32]),
    Double(&'a [f64]),
    Decimal(&'a FixedSizeBinaryArray),
    Text(&'a StringViewArray),
}

struct Cursor<'a> {
    columns: Vec<(Values<'a>, &'a dyn Array, bool)>,
    /// Most formats cannot tell an empty text from NULL.
    null_is_empty: bool,
    row: usize,
    column: usize,
}

impl<'a> Cursor<'a> {
    fn new(arrays: &'a [ArrayRef], columns: &[Column], null_is_empty: bool) -> Self {
        let values = |(array, column): (&'a ArrayRef, &Column)| {
            let values = match column.ty {
                Type::Boolean => Values::Boolean(array.as_boolean()),
                Type::Int => Values::Int(array.as_primitive::<Int32Type>().values()),
                Type::Long => Values::Long(array.as_primitive::<Int64Type>().values()),
                Type::Timestamp => Values::Long(array.as_primitive::<TimestampMillisecondType>().values()),
                Type::Float => Values::Float(array.as_primitive::<Float32Type>().values()),
                Type::Double => Values::Double(array.as_primitive::<Float64Type>().values()),
                Type::AnyDecimal => Values::Decimal(array.as_fixed_size_binary()),
                _ => Values::Text(array.as_string_view()),
            };
            (values, &**array, array.null_count() > 0)
        };
        Self { columns: arrays.iter().zip(columns).map(values).collect(), null_is_empty, row: 0, column: 0 }
    }

    #[inline]
    fn is_at_null(&self) -> bool {
        self.columns.get(self.column).is_some_and(|&(_, array, has_nulls)| has_nulls && array.is_null(self.row))
    }
}

impl Row for Cursor<'_> {
    #[inline]
    fn passes_null(&mut self) -> bool {
        let is_null = self.is_at_null();
        self.column += usize::from(is_null);
        is_null
    }

    #[inline]
    fn next<'de, V: Visitor<'de>>(
        &mut self,
        _: Field,
        variants: Option<&[&str]>,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        let (is_null, row) = (self.is_at_null(), self.row);
        self.column += 1;
        match self.columns[self.column - 1].0 {
            Values::Text(_) if is_null && self.null_is_empty && variants.is_none() => visitor.visit_str(""),
            _ if is_null => Err(Misfit::custom("it has no value, and its field is not an Option")),
            Values::Boolean(values) => visitor.visit_bool(values.value(row)),
            Values::Int(values) => visitor.visit_i32(values[row]),
            Values::Long(values) => visitor.visit_i64(values[row]),
            Values::Float(values) => visitor.visit_f32(values[row]),
            Values::Double(values) => visitor.visit_f64(values[row]),
            Values::Decimal(values) => visitor.visit_str(&Decimal::from_bytes(values.value(row)).to_string()),
            Values::Text(values) if variants.is_some() => visitor.visit_enum(StrDeserializer::new(values.value(row))),
            Values::Text(values) => visitor.visit_str(values.value(row)),
        }
    }
}

struct Typing<T> {
    name: String,
    format: Arc<dyn Format>,
    decoder: Box<dyn Decoder>,
    columns: Vec<Column>,
    null_is_empty: bool,
    record: PhantomData<T>,
}

struct Typed<T> {
    records: Vec<T>,
    /// The row of each record, unless they are the same.
    rows: Option<Vec<usize>>,
    /// Rows that are no `T`, and why.
    misfits: Vec<(usize, String)>,
    bad: Vec<BadRecord>,
    origins: Option<Origins>,
    skipped: usize,
}

impl<T: Record> Typing<T> {
    fn convert(&self, arrays: &[ArrayRef], count: usize, deleted: &[usize]) -> (Typed<T>, Summary) {
        let mut cursor = Cursor::new(arrays, &self.columns, self.null_is_empty);
        let (mut records, mut misfits) = (Vec::with_capacity(count), Vec::new());
        let is_deleted = |row: &usize| deleted.binary_search(row).is_ok();
        for row in (0..count).filter(|row| !is_deleted(row)) {
            (cursor.row, cursor.column) = (row, 0);
            match guard(|| fields::read(&mut cursor)) {
                Ok(Ok(record)) => records.push(record),
                Ok(Err(misfit)) => {
                    misfits.push((
                        row,
                        format!("column \"{}\": {misfit}", self.columns[cursor.column.saturating_sub(1)].name),
                    ));
                }
                Err(reason) => misfits.push((row, reason)),
            }
        }
        let is_record = |row: &usize| !is_deleted(row) && misfits.binary_search_by_key(row, |(row, _)| *row).is_err();
        let rows = (records.len() < count).then(|| (0..count).filter(is_record).collect::<Vec<_>>());
        let first_good = rows.as_ref().map_or(0, |rows| rows.first().copied().unwrap_or(count));
        let leading = &misfits[..misfits.partition_point(|(row, _)| *row < first_good)];
        let summary = Summary {
            lines: count as u64,
            rows: records.len() as u64,
            bad: misfits.len() as u64,
            skipped: deleted.len() as u64,
            bad_leading: leading.len() as u64,
            complaint: leading.first().map(|(_, reason)| Error::new(reason)),
            ..Summary::default()
        };
        (Typed { records, rows, misfits, bad: Vec::new(), origins: None, skipped: deleted.len() }, summary)
    }

    fn send(
        &self,
        Typed { records, rows, misfits, bad, origins, skipped }: Typed<T>,
        stamp: &Stamp,
        out: &mut Out<'_>,
    ) {
        let letter =
            |reason| DeadLetter { kind: Kind::Bad, by: self.name.clone(), origin: None, reason, record: "".into() };
        let (partition, first_line) = (Arc::clone(&stamp.partition), stamp.first_line);
        let source = origins.map(|origins| Arc::new(Provenance { partition, first_line, origins, rows }));
        for (BadRecord { line, bytes, reason, .. }, source) in bad.into_iter().zip(source.iter().cycle()) {
            let origin = Some((source.partition.to_string(), source.origins.number(first_line, line)));
            out.reject(DeadLetter { origin, record: bytes, ..letter(reason) });
        }
        for (row, reason) in misfits {
            out.reject(match &source {
                Some(source) => source.trace(row, letter(reason)),
                None => letter(reason),
            });
        }
        out.filtered(skipped);
        if !records.is_empty() {
            out.send(Parcel { source, ..Parcel::new(label(stamp), Body::of(records)) });
        }
    }
}

impl<T: Record> Decode<Chunk> for Typing<T> {
    type Decoded = Typed<T>;
    type Output = Parcel;

    fn chunk_of(&self, records: &[dead_letter::Record], header: Option<&str>) -> Result<Chunk, String> {
        downpour_connectors::corrected(&*self.format, records, header)
    }

    fn decode(&mut self, chunk: Chunk, _: i64) -> (Typed<T>, Summary) {
        let decoded = self.decoder.decode(&chunk);
        let (typed, mut summary) = self.convert(&decoded.columns, decoded.rows, &decoded.deleted);
        let leading = &decoded.bad[..decoded.bad.partition_point(|bad| bad.rows_before as u64 <= summary.bad_leading)];
        let complaint = leading
            .first()
            .map(|bad| Error { message: bad.reason.clone(), hint: self.format.likely_cause(&bad.bytes) });
        summary.lines = decoded.lines;
        summary.bad += decoded.bad.len() as u64;
        summary.skipped += chunk.tombstones() + decoded.skipped;
        summary.bad_leading += leading.len() as u64;
        summary.complaint = complaint.or(summary.complaint);
        let skipped = summary.skipped as usize;
        (Typed { bad: decoded.bad, origins: Some(decoded.origins), skipped, ..typed }, summary)
    }

    fn finish(&mut self, typed: Typed<T>, stamp: &Stamp, out: &mut Out<'_>) {
        self.send(typed, stamp, out);
    }
}

impl<T: Record> Decode<downpour_connectors::Rows> for Typing<T> {
    type Decoded = Typed<T>;
    type Output = Parcel;

    fn decode(&mut self, chunk: downpour_connectors::Rows, _: i64) -> (Typed<T>, Summary) {
        self.convert(&chunk.columns, chunk.rows, &[])
    }

    fn finish(&mut self, typed: Typed<T>, stamp: &Stamp, out: &mut Out<'_>) {
        self.send(typed, stamp, out);
    }
}
