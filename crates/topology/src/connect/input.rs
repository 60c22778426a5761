//! Decodes a source's chunks into tuples, on the job's threads.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, TimestampMillisecondType};
use arrow_array::{Array, ArrayRef};
use downpour_connectors::Rows;
use downpour_engine::dead_letter::Kind;
use downpour_engine::source::{Decode, Stamp, Summary};
use downpour_engine::{Context, DeadLetter};
use downpour_formats::{Chunk, Column, Decoded, Decoder, Format, TextWriter, Type, Zone};

use super::backlog::Tuples;
use super::order::Ticketed;
use crate::{Value, Values};

#[derive(Clone)]
pub struct Layout {
    pub spout: String,
    pub columns: Vec<Column>,
    pub zone: Zone,
    /// The column that holds the whole record, which is empty rather than null when there is nothing in it.
    pub line: Option<usize>,
}

impl Layout {
    fn reader<'a>(&'a self, index: usize, array: &'a ArrayRef) -> impl FnMut(usize) -> Value + 'a {
        let ty = self.columns[index].ty;
        let (writer, mut text) = (TextWriter::new(array, ty, &self.zone), Vec::new());
        move |row| match ty {
            _ if array.is_null(row) => (self.line == Some(index)).then_some("").into(),
            Type::String => array.as_string_view().value(row).into(),
            Type::Boolean => array.as_boolean().value(row).into(),
            Type::Int => array.as_primitive::<Int32Type>().value(row).into(),
            Type::Long => array.as_primitive::<Int64Type>().value(row).into(),
            Type::Double => array.as_primitive::<Float64Type>().value(row).into(),
            Type::Timestamp => array.as_primitive::<TimestampMillisecondType>().value(row).into(),
            Type::Float | Type::Decimal { .. } | Type::AnyDecimal | Type::Date | Type::Time => {
                text.clear();
                writer.write(row, &mut text);
                let text = String::from_utf8_lossy(&text);
                match ty {
                    // By way of its text, 0.1 does not become 0.10000000149.
                    Type::Float => text.parse::<f64>().ok().into(),
                    Type::Date | Type::Time => (*text).into(),
                    _ => Value::Decimal(text.into()),
                }
            }
        }
    }

    fn values(&self, columns: &[ArrayRef], rows: usize) -> Vec<Values> {
        let mut readers: Vec<_> = columns.iter().enumerate().map(|(index, array)| self.reader(index, array)).collect();
        (0..rows).map(|row| readers.iter_mut().map(|read| read(row)).collect()).collect()
    }
}

/// A chunk without rows is sent too, since the spout counts chunks.
fn send(each: Vec<Option<(u64, Values)>>, stamp: &Stamp, context: &mut Context<'_, Ticketed<Tuples>>) {
    let contents = Tuples { partition: stamp.partition.to_string(), each };
    context.send(Ticketed { ticket: stamp.ticket, rows: contents.each.len(), contents });
}

impl Decode<Rows> for Layout {
    type Decoded = Vec<Values>;
    type Output = Ticketed<Tuples>;

    fn decode(&mut self, Rows { columns, rows }: Rows, _: i64) -> (Vec<Values>, Summary) {
        (self.values(&columns, rows), Summary { lines: rows as u64, rows: rows as u64, ..Summary::default() })
    }

    fn finish(&mut self, values: Vec<Values>, stamp: &Stamp, context: &mut Context<'_, Self::Output>) {
        send((stamp.first_line + 1..).zip(values).map(Some).collect(), stamp, context);
    }
}

pub struct Records {
    layout: Layout,
    format: Arc<dyn Format>,
    decoder: Box<dyn Decoder>,
}

impl Records {
    pub fn new(layout: Layout, format: Arc<dyn Format>) -> Self {
        Self { decoder: format.decoder(&Vec::from_iter(0..layout.columns.len())), layout, format }
    }
}

impl Decode<Chunk> for Records {
    type Decoded = (Decoded, Vec<Values>, u64);
    type Output = Ticketed<Tuples>;

    fn decode(&mut self, chunk: Chunk, _: i64) -> (Self::Decoded, Summary) {
        let decoded = self.decoder.decode(&chunk);
        let summary = downpour_connectors::summarize(&chunk, &decoded, &*self.format);
        let values = self.layout.values(&decoded.columns, decoded.rows);
        ((decoded, values, summary.skipped), summary)
    }

    fn finish(&mut self, decoded: Self::Decoded, stamp: &Stamp, context: &mut Context<'_, Self::Output>) {
        let (Decoded { bad, origins, deleted, .. }, values, skipped) = decoded;
        context.filtered(skipped as usize + deleted.len());
        let number = |line| origins.number(stamp.first_line, line);
        for bad in bad {
            let (by, origin) = (self.layout.spout.clone(), Some((stamp.partition.to_string(), number(bad.line))));
            context.reject(DeadLetter { kind: Kind::Bad, by, origin, reason: bad.reason, record: bad.bytes });
        }
        let kept = values.into_iter().enumerate().filter(|(row, _)| deleted.binary_search(row).is_err());
        send(kept.map(|(row, values)| Some((number(origins.locate(row).0), values))).collect(), stamp, context);
    }
}
