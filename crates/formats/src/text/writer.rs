//! Writes the values of an array as text.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, Time32SecondType,
    TimestampMillisecondType,
};
use arrow_array::{Array, BooleanArray, FixedSizeBinaryArray, StringViewArray};
use arrow_buffer::NullBuffer;

use crate::calendar::DAY_MILLIS;
use crate::{Decimal, TimePattern, Type, Zone, text};

/// Writes the values of one array as text. Make one for each batch: it looks at the type only once.
pub struct TextWriter<'a> {
    values: Values<'a>,
    nulls: Option<&'a NullBuffer>,
}

enum Values<'a> {
    Boolean(&'a BooleanArray),
    Int(&'a [i32]),
    Long(&'a [i64]),
    Float(&'a [f32]),
    Double(&'a [f64]),
    Decimal(&'a [i128], u8),
    AnyDecimal(&'a FixedSizeBinaryArray),
    String(&'a StringViewArray),
    Date(&'a [i32]),
    Time(&'a [i32]),
    Timestamp(&'a [i64], Zone),
    PatternedDate(&'a [i32], &'a TimePattern),
    PatternedTimestamp(&'a [i64], Zone, &'a TimePattern),
}

impl<'a> TextWriter<'a> {
    /// A writer that shows timestamps in `zone`.
    ///
    /// # Panics
    /// If the array is not of the type [`Type::arrow`] gives for `ty`.
    pub fn new(array: &'a dyn Array, ty: Type, zone: &Zone) -> TextWriter<'a> {
        let values = match ty {
            Type::Boolean => Values::Boolean(array.as_boolean()),
            Type::Int => Values::Int(array.as_primitive::<Int32Type>().values()),
            Type::Long => Values::Long(array.as_primitive::<Int64Type>().values()),
            Type::Float => Values::Float(array.as_primitive::<Float32Type>().values()),
            Type::Double => Values::Double(array.as_primitive::<Float64Type>().values()),
            Type::Decimal { scale, .. } => Values::Decimal(array.as_primitive::<Decimal128Type>().values(), scale),
            Type::AnyDecimal => Values::AnyDecimal(array.as_fixed_size_binary()),
            Type::String => Values::String(array.as_string_view()),
            Type::Date => Values::Date(array.as_primitive::<Date32Type>().values()),
            Type::Time => Values::Time(array.as_primitive::<Time32SecondType>().values()),
            Type::Timestamp => {
                Values::Timestamp(array.as_primitive::<TimestampMillisecondType>().values(), zone.clone())
            }
        };
        TextWriter { values, nulls: array.nulls() }
    }

    /// Writes dates and timestamps in these patterns, where they are given.
    pub(crate) fn with_patterns(self, date: Option<&'a TimePattern>, timestamp: Option<&'a TimePattern>) -> Self {
        let values = match (self.values, date, timestamp) {
            (Values::Date(values), Some(pattern), _) => Values::PatternedDate(values, pattern),
            (Values::Timestamp(values, zone), _, Some(pattern)) => Values::PatternedTimestamp(values, zone, pattern),
            (values, ..) => values,
        };
        TextWriter { values, nulls: self.nulls }
    }

    /// Whether the value is NULL.
    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends the value's text, or nothing for NULL.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            return;
        }
        match &self.values {
            Values::Boolean(values) => text::write_boolean(values.value(row), out),
            Values::Int(values) => text::write_int(values[row], out),
            Values::Long(values) => text::write_long(values[row], out),
            Values::Float(values) => text::write_float(values[row], out),
            Values::Double(values) => text::write_double(values[row], out),
            Values::Decimal(values, scale) => text::write_fixed_decimal(values[row], *scale, out),
            Values::AnyDecimal(values) => text::write_decimal(Decimal::from_bytes(values.value(row)), out),
            Values::String(values) => out.extend_from_slice(values.value(row).as_bytes()),
            Values::Date(values) => text::write_date(values[row], out),
            Values::Time(values) => text::write_time(values[row], out),
            Values::Timestamp(values, zone) => text::write_timestamp(values[row], zone, out),
            Values::PatternedDate(values, pattern) => {
                pattern.format(i64::from(values[row]) * DAY_MILLIS, &Zone::default(), out);
            }
            Values::PatternedTimestamp(values, zone, pattern) => pattern.format(values[row], zone, out),
        }
    }
}
