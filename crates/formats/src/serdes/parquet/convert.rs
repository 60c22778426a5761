//! Stored values to declared types, by the rules of the text formats: what does not fit is bad, never rounded.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, TimestampMillisecondType};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Date32Array, Decimal128Array, FixedSizeBinaryArray, Float32Array, Float64Array,
    Int32Array, Int64Array, Time32SecondArray, TimestampMillisecondArray,
};
use arrow_schema::{DataType, TimeUnit};

use super::value::{DAY_NANOS, SECOND_NANOS, Value, values};
use crate::calendar::{DAY_MILLIS, READABLE_MILLIS};
use crate::{Decimal, Type, Zone, text};

/// Whether the values of a stored type can be had as a declared one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    Always,
    Sometimes,
    Never,
}

pub(super) fn fit(stored: &DataType, ty: Type) -> Fit {
    use DataType as Stored;
    let is_exact = stored.is_integer() || matches!(stored, Stored::Decimal128(..) | Stored::Decimal256(..));
    let is_temporal = matches!(stored, Stored::Date32 | Stored::Time32(_) | Stored::Time64(_) | Stored::Timestamp(..));
    match (stored, ty) {
        (Stored::Null, _) | (Stored::Boolean, Type::Boolean) => Fit::Always,
        (Stored::Utf8 | Stored::Boolean | Stored::FixedSizeBinary(_), Type::String) => Fit::Always,
        (Stored::Utf8 | Stored::Binary, _) => Fit::Sometimes,
        (_, Type::String) if is_exact || is_temporal || stored.is_floating() => Fit::Always,
        (Stored::Int8 | Stored::Int16 | Stored::Int32 | Stored::UInt8 | Stored::UInt16, Type::Int) => Fit::Always,
        (_, Type::Long) if stored.is_integer() && *stored != Stored::UInt64 => Fit::Always,
        (Stored::Float16 | Stored::Float32, Type::Float | Type::Double) | (Stored::Float64, Type::Double) => {
            Fit::Always
        }
        (Stored::Decimal128(..), _) if ty == Type::AnyDecimal || *stored == ty.arrow() => Fit::Always,
        _ if is_exact && ty.is_number() => Fit::Sometimes,
        (Stored::Float64, Type::Float)
        | (Stored::Date32, Type::Date)
        | (Stored::Time32(_) | Stored::Time64(_), Type::Time)
        | (Stored::Timestamp(..), Type::Timestamp | Type::Long)
        | (Stored::Int64, Type::Timestamp) => Fit::Sometimes,
        _ => Fit::Never,
    }
}

/// The values as `ty`, with NULL for each that does not fit. Those rows are added to `bad`.
pub(super) fn convert(stored: &ArrayRef, ty: Type, zone: &Zone, bad: &mut Vec<usize>) -> ArrayRef {
    if let Some(same) = unchanged(stored, ty) {
        return same;
    }
    let column = Converting { value: &*values(stored, zone), rows: stored.len(), bad };
    match ty {
        Type::Boolean => Arc::new(column.collect::<_, BooleanArray>(|value| match value {
            Value::Boolean(flag) => Some(flag),
            value => parsed(value, text::parse_boolean),
        })),
        Type::Int => Arc::new(column.collect::<i32, Int32Array>(|value| long(value)?.try_into().ok())),
        Type::Long => Arc::new(column.collect::<_, Int64Array>(long)),
        Type::Float => Arc::new(column.collect::<_, Float32Array>(|value| match value {
            Value::Float(number) => Some(number),
            Value::Double(number) => Some(number as f32).filter(|narrow| narrow.is_finite() == number.is_finite()),
            Value::Bytes(bytes) => text::parse_float(bytes),
            value => value.decimal().map(Decimal::to_f32),
        })),
        Type::Double => Arc::new(column.collect::<_, Float64Array>(|value| match value {
            Value::Float(number) => Some(number.into()),
            Value::Double(number) => Some(number),
            Value::Bytes(bytes) => text::parse_double(bytes),
            value => value.decimal().map(Decimal::to_f64),
        })),
        Type::Decimal { precision, scale } => {
            let digits = column.collect::<_, Decimal128Array>(|value| value.decimal()?.to_fixed(precision, scale));
            Arc::new(digits.with_data_type(ty.arrow()))
        }
        Type::AnyDecimal => {
            let decimals: Vec<_> = column.collect(|value| value.decimal().map(Decimal::to_bytes));
            let decimals =
                FixedSizeBinaryArray::try_from_sparse_iter_with_size(decimals.into_iter(), Decimal::BYTES as i32);
            Arc::new(decimals.expect("each has that size"))
        }
        Type::String => column.texts(zone),
        Type::Date => Arc::new(column.collect::<_, Date32Array>(|value| match value {
            Value::Date(days) => READABLE_MILLIS.contains(&(i64::from(days) * DAY_MILLIS)).then_some(days),
            value => parsed(value, text::parse_date),
        })),
        Type::Time => Arc::new(column.collect::<_, Time32SecondArray>(|value| match value {
            Value::Time(nanos @ 0..DAY_NANOS) if nanos % SECOND_NANOS == 0 => Some((nanos / SECOND_NANOS) as i32),
            value => parsed(value, text::parse_time),
        })),
        Type::Timestamp => Arc::new(column.collect::<_, TimestampMillisecondArray>(|value| match value {
            Value::Bytes(bytes) => text::parse_timestamp(bytes, zone),
            value => long(value).filter(|millis| READABLE_MILLIS.contains(millis)),
        })),
    }
}

/// The stored array itself, if it is of that type and all its values fit.
fn unchanged(stored: &ArrayRef, ty: Type) -> Option<ArrayRef> {
    match (stored.data_type(), ty) {
        (DataType::BinaryView, Type::String) => Some(Arc::new(stored.as_binary_view().clone().to_string_view().ok()?)),
        (DataType::Timestamp(TimeUnit::Millisecond, Some(_)), Type::Timestamp) => {
            let times = stored.as_primitive::<TimestampMillisecondType>();
            let all_fit = times.values().iter().all(|millis| READABLE_MILLIS.contains(millis));
            all_fit.then(|| Arc::new(times.clone().with_timezone_opt(None::<String>)) as _)
        }
        (same, _) if *same != ty.arrow() => None,
        (_, Type::Boolean | Type::Int | Type::Long | Type::Float | Type::Double) => Some(Arc::clone(stored)),
        (_, Type::Decimal { precision, .. }) => {
            let fits = |&unscaled: &i128| Decimal { unscaled, scale: 0 }.fits(precision);
            stored.as_primitive::<Decimal128Type>().values().iter().all(fits).then(|| Arc::clone(stored))
        }
        _ => None,
    }
}

fn parsed<T>(value: Value, parse: fn(&[u8]) -> Option<T>) -> Option<T> {
    if let Value::Bytes(bytes) = value { parse(bytes) } else { None }
}

fn long(value: Value) -> Option<i64> {
    match value {
        Value::Integer(number) => number.try_into().ok(),
        Value::Timestamp(millis) => Some(millis),
        Value::Bytes(bytes) => text::parse_long(bytes),
        value => value.decimal()?.to_fixed(Decimal::DIGITS, 0)?.try_into().ok(),
    }
}

struct Converting<'a, 'v> {
    value: &'a dyn Fn(usize) -> Value<'v>,
    rows: usize,
    bad: &'a mut Vec<usize>,
}

impl Converting<'_, '_> {
    fn collect<T, A: FromIterator<Option<T>>>(self, convert: impl Fn(Value) -> Option<T>) -> A {
        let converted = (0..self.rows).map(|row| match (self.value)(row) {
            Value::Null => None,
            Value::Bytes(bytes) if bytes.trim_ascii().is_empty() => None,
            value => convert(value).or_else(|| {
                self.bad.push(row);
                None
            }),
        });
        converted.collect()
    }

    fn texts(self, zone: &Zone) -> ArrayRef {
        let (mut texts, mut bytes) = (StringViewBuilder::with_capacity(self.rows), Vec::new());
        for row in 0..self.rows {
            let value = (self.value)(row);
            bytes.clear();
            value.write(zone, &mut bytes);
            let text = str::from_utf8(&bytes).inspect_err(|_| self.bad.push(row)).ok();
            texts.append_option(text.filter(|_| !matches!(value, Value::Null)));
        }
        Arc::new(texts.finish())
    }
}
