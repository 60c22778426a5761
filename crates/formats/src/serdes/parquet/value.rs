//! A stored value, whatever its width and unit.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType};
use arrow_buffer::i256;
use arrow_schema::{DataType, TimeUnit};

use crate::{Decimal, Zone, text};

pub(super) const SECOND_NANOS: i64 = 1_000_000_000;
pub(super) const DAY_NANOS: i64 = 86_400 * SECOND_NANOS;

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Null,
    Boolean(bool),
    Integer(i128),
    Float(f32),
    Double(f64),
    /// The digits, and how many of them follow the point.
    Decimal(i256, i8),
    Bytes(&'a [u8]),
    Uuid(&'a [u8]),
    /// Days since 1970-01-01.
    Date(i32),
    /// Nanoseconds since midnight.
    Time(i64),
    /// Epoch milliseconds.
    Timestamp(i64),
}

type Values<'a> = Box<dyn Fn(usize) -> Value<'a> + 'a>;

fn each<'a>(array: &'a dyn Array, value: impl Fn(usize) -> Value<'a> + 'a) -> Values<'a> {
    let nulls = array.nulls();
    Box::new(move |row| if nulls.is_some_and(|nulls| nulls.is_null(row)) { Value::Null } else { value(row) })
}

fn numbers<'a, T: ArrowPrimitiveType>(array: &'a dyn Array, value: impl Fn(T::Native) -> Value<'a> + 'a) -> Values<'a> {
    let numbers = array.as_primitive::<T>().values();
    each(array, move |row| value(numbers[row]))
}

fn integers<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array) -> Values<'_> {
    numbers::<T>(array, |number| Value::Integer(number.into()))
}

/// Looks at the type once. A timestamp that is not an instant is a reading of the clock of `zone`.
pub(super) fn values<'a>(array: &'a dyn Array, zone: &'a Zone) -> Values<'a> {
    match *array.data_type() {
        DataType::Boolean => {
            let flags = array.as_boolean();
            each(array, |row| Value::Boolean(flags.value(row)))
        }
        DataType::Int8 => integers::<Int8Type>(array),
        DataType::Int16 => integers::<Int16Type>(array),
        DataType::Int32 => integers::<Int32Type>(array),
        DataType::Int64 => integers::<Int64Type>(array),
        DataType::UInt8 => integers::<UInt8Type>(array),
        DataType::UInt16 => integers::<UInt16Type>(array),
        DataType::UInt32 => integers::<UInt32Type>(array),
        DataType::UInt64 => integers::<UInt64Type>(array),
        DataType::Float16 => numbers::<Float16Type>(array, |number| Value::Float(number.to_f32())),
        DataType::Float32 => numbers::<Float32Type>(array, Value::Float),
        DataType::Float64 => numbers::<Float64Type>(array, Value::Double),
        DataType::Decimal128(_, scale) => {
            numbers::<Decimal128Type>(array, move |digits| Value::Decimal(i256::from_i128(digits), scale))
        }
        DataType::Decimal256(_, scale) => numbers::<Decimal256Type>(array, move |digits| Value::Decimal(digits, scale)),
        DataType::BinaryView => {
            let texts = array.as_binary_view();
            each(array, |row| Value::Bytes(texts.value(row)))
        }
        DataType::FixedSizeBinary(_) => {
            let uuids = array.as_fixed_size_binary();
            each(array, |row| Value::Uuid(uuids.value(row)))
        }
        DataType::Date32 => numbers::<Date32Type>(array, Value::Date),
        DataType::Time32(_) => numbers::<Time32MillisecondType>(array, |time| Value::Time(i64::from(time) * 1_000_000)),
        DataType::Time64(TimeUnit::Microsecond) => {
            numbers::<Time64MicrosecondType>(array, |time| Value::Time(time.saturating_mul(1000)))
        }
        DataType::Time64(_) => numbers::<Time64NanosecondType>(array, Value::Time),
        DataType::Timestamp(unit, ref utc) => {
            let is_instant = utc.is_some();
            let at = move |millis| Value::Timestamp(if is_instant { millis } else { zone.instant_of_local(millis) });
            match unit {
                TimeUnit::Nanosecond => {
                    numbers::<TimestampNanosecondType>(array, move |it| at(it.div_euclid(1_000_000)))
                }
                TimeUnit::Microsecond => numbers::<TimestampMicrosecondType>(array, move |it| at(it.div_euclid(1000))),
                _ => numbers::<TimestampMillisecondType>(array, at),
            }
        }
        _ => Box::new(|_| Value::Null),
    }
}

impl Value<'_> {
    /// `None` if it is no exact number of up to 38 digits.
    pub fn decimal(self) -> Option<Decimal> {
        match self {
            Self::Integer(number) => Decimal::new(number, 0),
            Self::Decimal(digits, scale) => Decimal::new(digits.to_i128()?, scale.into()),
            Self::Bytes(text) => text::parse_decimal(text),
            _ => None,
        }
    }

    /// Appends its text, as a text format would have it.
    pub fn write(self, zone: &Zone, out: &mut Vec<u8>) {
        match self {
            Self::Null => {}
            Self::Boolean(flag) => text::write_boolean(flag, out),
            Self::Integer(number) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
            Self::Float(number) => text::write_float(number, out),
            Self::Double(number) => text::write_double(number, out),
            Self::Decimal(digits, scale) => {
                out.extend_from_slice(Decimal256Type::format_decimal(digits, u8::MAX, scale).as_bytes());
            }
            Self::Bytes(text) => out.extend_from_slice(text),
            Self::Uuid(bytes) => {
                let digits = |(at, byte)| format!("{}{byte:02x}", if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" });
                out.extend(bytes.iter().enumerate().map(digits).flat_map(String::into_bytes));
            }
            Self::Date(days) => text::write_date(days, out),
            Self::Time(nanos @ 0..DAY_NANOS) => {
                text::write_time((nanos / SECOND_NANOS) as i32, out);
                let fraction = format!(".{:09}", nanos % SECOND_NANOS);
                out.extend_from_slice(fraction.trim_end_matches('0').trim_end_matches('.').as_bytes());
            }
            Self::Time(nanos) => out.extend_from_slice(format!("{nanos} ns").as_bytes()),
            Self::Timestamp(millis) => text::write_timestamp(millis, zone, out),
        }
    }
}
