//! Records to columns. Every thread encodes its own, and the first puts them in order for the sink.

use std::sync::Arc;

use arrow_array::builder::FixedSizeBinaryBuilder;
use arrow_array::{
    ArrayRef, BooleanArray, Float32Array, Float64Array, Int32Array, Int64Array, StringViewArray,
    TimestampMillisecondArray,
};
use downpour_connectors::{Console, Records};
use downpour_engine::state::Rows;
use downpour_engine::time::Tick;
use downpour_engine::{Context, Data, Operator, Result};
use downpour_formats::{Column, Decimal, Encoder, Type, Zone};

use super::fields::Field;
use super::{Connector, explained};
use crate::packed::Value;
use crate::runtime::fault::Site;
use crate::runtime::gather::Inbox;
use crate::runtime::parcel::{Out, Parcel};
use crate::runtime::plan::{Builder, Edge};
use crate::{Record, Stream};

impl<T: Record> Stream<'_, T> {
    /// Writes the records to any sink, in order and with that sink's guarantee. One that it cannot take is a dead letter.
    #[doc(alias(
        "saveAsHadoopFiles",
        "saveAsNewAPIHadoopFiles",
        "saveAsObjectFiles",
        "TridentKafkaState",
        "HdfsState"
    ))]
    #[track_caller]
    pub fn write(self, name: &str, connector: Connector) {
        let (site, name, console) = (Site::here("write"), name.to_owned(), self.pipeline.console.clone());
        let written: Self = self.packed(site).then(move |builder, wiring| {
            let built = connector.layout::<T>().and_then(|(fields, columns)| {
                build(builder, wiring.inputs[0], &name, &connector, &console, Table { fields, columns, site })
            });
            built.map_err(|error| error.within(format!("output \"{name}\"")))
        });
        self.pipeline.plan.borrow_mut().roots.push(written.node);
    }
}

fn build(
    builder: &mut Builder,
    input: Edge,
    name: &str,
    connector: &Connector,
    console: &Console,
    table: Table,
) -> Result<Edge> {
    let (assembly, serde) = (connector.assembly(&table.columns), |columns: &[Column]| connector.format(columns));
    let output =
        assembly.output(name, (&Zone::default(), console), connector.serde.is_some(), serde).map_err(explained)?;
    let (table, make_encoder) = (Arc::new(table), output.encoder);
    let encoded = builder.graph.map(&table.site.to_string(), &[input], move |_| {
        let (table, mut encoder) = (Arc::clone(&table), make_encoder());
        move |parcel, out: &mut Out<'_>| table.encode(parcel, &mut *encoder, out)
    });
    let together = builder.on_first_thread(encoded);
    let ordered = builder.graph.operator("", None, &[together], |_| InOrder(Inbox::new(1)));
    builder.graph.sink(name, ordered, output.sink);
    Ok(together)
}

struct Table {
    fields: Vec<Field>,
    columns: Vec<Column>,
    site: Site,
}

/// A value that fits its column.
#[derive(Clone, Copy)]
enum Datum<'a> {
    Null,
    Boolean(bool),
    Whole(i64),
    Float(f32),
    Double(f64),
    Decimal(Decimal),
    Text(&'a str),
}

fn datum<'a>(value: &Value<'a>, ty: Type) -> Option<Datum<'a>> {
    Some(match (value, ty) {
        (Value::None, _) => Datum::Null,
        (Value::Boolean(value), Type::Boolean) => Datum::Boolean(*value),
        (Value::Integer(value), Type::Int) => Datum::Whole(i32::try_from(*value).ok()?.into()),
        (Value::Integer(value), Type::Long | Type::Timestamp) => Datum::Whole((*value).try_into().ok()?),
        (Value::Float(value), Type::Float) => Datum::Float(*value),
        (Value::Double(value), Type::Double) => Datum::Double(*value),
        (Value::Decimal(digits), Type::AnyDecimal) => Datum::Decimal(Decimal::parse(digits.as_bytes())?),
        (Value::Text(text), Type::String) => Datum::Text(text),
        _ => return None,
    })
}

fn array<'a>(ty: Type, data: impl Iterator<Item = Datum<'a>>) -> ArrayRef {
    macro_rules! of {
        ($array:ident, $kind:ident($value:ident) => $native:expr) => {
            Arc::new(
                data.map(|datum| if let Datum::$kind($value) = datum { Some($native) } else { None })
                    .collect::<$array>(),
            )
        };
    }
    match ty {
        Type::Boolean => of!(BooleanArray, Boolean(value) => value),
        Type::Int => of!(Int32Array, Whole(value) => value as i32),
        Type::Long => of!(Int64Array, Whole(value) => value),
        Type::Timestamp => of!(TimestampMillisecondArray, Whole(value) => value),
        Type::Float => of!(Float32Array, Float(value) => value),
        Type::Double => of!(Float64Array, Double(value) => value),
        Type::AnyDecimal => {
            let mut builder = FixedSizeBinaryBuilder::new(Decimal::BYTES as i32);
            data.for_each(|datum| match datum {
                Datum::Decimal(value) => builder.append_value(value.to_bytes()).expect("the width is a decimal's"),
                _ => builder.append_null(),
            });
            Arc::new(builder.finish())
        }
        _ => of!(StringViewArray, Text(value) => value),
    }
}

impl Table {
    /// Appends a value for each column. A field that the record's `Serialize` has skipped is NULL.
    fn spread<'a>(&self, record: &'a [u8], data: &mut Vec<Datum<'a>>) -> Result<(), String> {
        let mut values = Value::of(record).fields().into_iter().peekable();
        for (field, column) in self.fields.iter().zip(&self.columns) {
            let value = values.next_if(|(name, _)| *name == field.name).map_or(Value::None, |(_, value)| value);
            data.push(
                datum(&value, column.ty)
                    .ok_or_else(|| format!("column \"{}\": {value} is no {}", column.name, column.ty))?,
            );
        }
        values.next().map_or(Ok(()), |(_, value)| Err(format!("there is no column for {value}")))
    }

    fn encode(&self, parcel: Parcel, encoder: &mut dyn Encoder, out: &mut Out<'_>) {
        let (records, width) = (parcel.body.packed(), self.columns.len());
        let (mut data, mut rows) = (Vec::with_capacity(records.len() * width), Vec::with_capacity(records.len()));
        for (row, record) in records.iter().enumerate() {
            match self.spread(record, &mut data) {
                Ok(()) => rows.push(row),
                Err(reason) => out.reject(parcel.letter(row, self.site, reason)),
            }
            data.truncate(rows.len() * width);
        }
        let columns = self.columns.iter().enumerate();
        let arrays: Vec<_> =
            columns.map(|(index, column)| array(column.ty, data.iter().copied().skip(index).step_by(width))).collect();
        let (mut bytes, mut ends) = (Vec::new(), Vec::new());
        for (index, reason) in encoder.encode(&arrays, rows.len(), &mut bytes, &mut ends) {
            out.reject(parcel.letter(rows[index], self.site, reason));
        }
        let encoded = Rows { bytes, ends: ends.into_iter().map(|end| end as usize).collect() };
        out.send(Parcel::new(parcel.label, encoded.into()));
    }
}

struct InOrder(Inbox);

impl Operator<Parcel, Records> for InOrder {
    fn accept(&mut self, port: usize, parcel: Parcel, _: &mut Context<'_, Records>) {
        self.0.put(port, parcel);
    }

    fn end_epoch(&mut self, _: &Tick, context: &mut Context<'_, Records>) {
        for parcel in self.0.take(0).into_iter().filter(|parcel| parcel.rows() > 0) {
            let encoded = parcel.body.packed();
            drop(parcel);
            let Rows { bytes, ends } = Arc::unwrap_or_clone(encoded);
            context.send(Records { bytes: bytes.into(), ends: ends.into_iter().map(|end| end as u32).collect() });
        }
    }
}
