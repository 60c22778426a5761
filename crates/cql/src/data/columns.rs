//! Reads and builds Arrow arrays a value at a time, whatever their type.

use std::mem::take;
use std::sync::Arc;

use arrow_array::builder::{StringViewBuilder, make_view};
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{ArrayRef, BooleanArray, FixedSizeBinaryArray, PrimitiveArray, StringViewArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, NullBufferBuilder};
use downpour_formats::{Decimal, Type};

use super::Value;
use super::codec::{put_value, take_value};

/// The longest string that lies within its Arrow view.
pub const INLINE_MAX: usize = 12;

enum Values<'a> {
    Boolean(&'a BooleanBuffer),
    I32(&'a [i32]),
    I64(&'a [i64]),
    I128(&'a [i128]),
    F32(&'a [f32]),
    F64(&'a [f64]),
    Decimal(&'a FixedSizeBinaryArray),
    Text(Texts<'a>),
}

pub struct Reader<'a> {
    ty: Type,
    values: Values<'a>,
    nulls: Option<&'a NullBuffer>,
}

impl<'a> Reader<'a> {
    pub fn new(array: &'a ArrayRef) -> Self {
        let ty = Type::from_arrow(array.data_type()).expect("a column that is read has been built");
        let values = match ty {
            Type::Boolean => Values::Boolean(array.as_boolean().values()),
            Type::Int => Values::I32(array.as_primitive::<Int32Type>().values()),
            Type::Date => Values::I32(array.as_primitive::<Date32Type>().values()),
            Type::Time => Values::I32(array.as_primitive::<Time32SecondType>().values()),
            Type::Long => Values::I64(array.as_primitive::<Int64Type>().values()),
            Type::Timestamp => Values::I64(array.as_primitive::<TimestampMillisecondType>().values()),
            Type::Decimal { .. } => Values::I128(array.as_primitive::<Decimal128Type>().values()),
            Type::Float => Values::F32(array.as_primitive::<Float32Type>().values()),
            Type::Double => Values::F64(array.as_primitive::<Float64Type>().values()),
            Type::AnyDecimal => Values::Decimal(array.as_fixed_size_binary()),
            Type::String => Values::Text((array.as_string_view(), array.as_string_view().views())),
        };
        Self { ty, values, nulls: array.nulls().filter(|nulls| nulls.null_count() > 0) }
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<Value<'a>> {
        if self.is_null(row) {
            return None;
        }
        Some(match self.values {
            Values::Boolean(values) => Value::Integer(values.value(row).into()),
            Values::I32(values) => Value::Integer(values[row].into()),
            Values::I64(values) => Value::Integer(values[row].into()),
            Values::I128(values) => Value::Integer(values[row]),
            Values::F32(values) => Value::Float(values[row].into()),
            Values::F64(values) => Value::Float(values[row]),
            Values::Decimal(values) => Value::Decimal(Decimal::from_bytes(values.value(row))),
            Values::Text((values, _)) => Value::Text(values.value(row)),
        })
    }

    #[inline]
    pub fn is_true(&self, row: usize) -> bool {
        matches!(self.get(row), Some(Value::Integer(1)))
    }

    /// The values of a LONG or TIMESTAMP column, if it is one and has no NULL.
    pub fn longs(&self) -> Option<&'a [i64]> {
        if let (Values::I64(values), None) = (&self.values, self.nulls) { Some(values) } else { None }
    }

    pub fn has_nulls(&self) -> bool {
        self.nulls.is_some()
    }

    /// Appends a value in the form of [`super::codec`].
    #[inline]
    pub fn put<const KEY: bool>(&self, row: usize, out: &mut Vec<u8>) {
        put_value(self.ty, self.get(row).map(|value| if KEY { value.canonical() } else { value }), out);
    }

    /// A STRING column, if it is one and has no NULL.
    pub fn texts(&self) -> Option<Texts<'a>> {
        if let (Values::Text(texts), None) = (&self.values, self.nulls) { Some(*texts) } else { None }
    }

    /// As [`Reader::put`] for the common values, and returns the length.
    #[inline(always)]
    pub fn put_quickly(&self, row: usize, out: &mut Window) -> Option<usize> {
        match &self.values {
            _ if self.is_null(row) => put_tagged(0, &[], out),
            Values::Text(texts) => put_text(texts, row, out),
            Values::I32(values) => put_tagged(1, &values[row].to_le_bytes(), out),
            Values::I64(values) => put_tagged(1, &values[row].to_le_bytes(), out),
            Values::I128(values) => put_tagged(1, &values[row].to_le_bytes(), out),
            _ => None,
        }
    }
}

/// Room for a field, which may be written on past its end: a copy of fixed size is far quicker than any other.
pub type Window = [u8; 33];

/// A STRING column and its views.
pub type Texts<'a> = (&'a StringViewArray, &'a [u128]);

#[inline(always)]
pub fn put_tagged(tag: usize, bytes: &[u8], out: &mut Window) -> Option<usize> {
    out[0] = tag as u8;
    out[1..][..bytes.len()].copy_from_slice(bytes);
    Some(1 + bytes.len())
}

#[inline(always)]
pub fn put_text(&(texts, views): &Texts, row: usize, out: &mut Window) -> Option<usize> {
    let view = views[row];
    let length = view as u32 as usize;
    if length <= INLINE_MAX {
        put_tagged(length + 1, &view.to_le_bytes()[4..], out);
    } else {
        let text = &texts.data_buffers()[(view >> 64) as u32 as usize][(view >> 96) as usize..];
        put_tagged(length + 1, text.first_chunk::<32>().filter(|_| length <= 32)?, out);
    }
    Some(length + 1)
}

/// The first field of an encoded row, which then starts at its next. An empty row gives NULL.
#[inline(always)]
fn take_field<'a>(ty: Type, row: &mut &'a [u8]) -> Option<Value<'a>> {
    if row.is_empty() { None } else { take_value(ty, row) }
}

fn take_texts(rows: &mut [&[u8]]) -> ArrayRef {
    let (mut nulls, mut buffers, mut long) = (NullBufferBuilder::new(0), Vec::new(), Vec::new());
    nulls.append_n_non_nulls(rows.len());
    let (mut views, count) = (vec![0; rows.len()], rows.len());
    // The first long text stands for the others, which together are at most all that is left of the rows.
    let mut room = rows.iter().map(|row| row.len()).sum::<usize>();
    for (at, (row, view)) in rows.iter_mut().zip(&mut views).enumerate() {
        let window = row.get(1..).and_then(<[u8]>::first_chunk::<16>);
        let Some(Value::Text(text)) = take_field(Type::String, row) else {
            nulls.set_bit(at, false);
            continue;
        };
        if let Some(inline) = window.and_then(|window| inline_view(window, text.len())) {
            *view = inline;
            continue;
        }
        if long.len() > 1 << 30 {
            buffers.push(Buffer::from_vec(take(&mut long)));
        }
        *view = make_view(text.as_bytes(), buffers.len() as u32, long.len() as u32);
        if text.len() > INLINE_MAX {
            long.reserve(take(&mut room).min(text.len().saturating_mul(count - at) / 4 * 5));
            long.extend_from_slice(text.as_bytes());
        }
    }
    buffers.extend((!long.is_empty()).then(|| Buffer::from_vec(long)));
    // SAFETY: each view is of a `str`, which lies within it or in the buffer that it names.
    Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers.into(), nulls.finish()) })
}

/// The view of the first `length` bytes of `window`, if they fit in one.
#[inline(always)]
pub fn inline_view(window: &[u8; 16], length: usize) -> Option<u128> {
    const FIRST_BYTES: [u128; INLINE_MAX + 1] = {
        let (mut masks, mut count) = ([0; INLINE_MAX + 1], 0);
        while count <= INLINE_MAX {
            masks[count] = (1 << (8 * count)) - 1;
            count += 1;
        }
        masks
    };
    FIRST_BYTES.get(length).map(|mask| (u128::from_le_bytes(*window) & mask) << 32 | length as u128)
}

enum Built {
    I32(Vec<i32>),
    I64(Vec<i64>),
    I128(Vec<i128>),
    F64(Vec<f64>),
    Decimal(Vec<u8>),
    Text(Box<StringViewBuilder>),
}

pub struct Builder {
    ty: Type,
    values: Built,
    nulls: NullBufferBuilder,
}

impl Builder {
    pub fn new(ty: Type) -> Self {
        let values = match ty {
            Type::Boolean | Type::Int | Type::Date | Type::Time => Built::I32(Vec::new()),
            Type::Long | Type::Timestamp => Built::I64(Vec::new()),
            Type::Decimal { .. } => Built::I128(Vec::new()),
            Type::Float | Type::Double => Built::F64(Vec::new()),
            Type::AnyDecimal => Built::Decimal(Vec::new()),
            Type::String => Built::Text(Box::new(StringViewBuilder::with_capacity(0))),
        };
        Self { ty, values, nulls: NullBufferBuilder::new(0) }
    }

    pub fn rows(&self) -> usize {
        self.nulls.len()
    }

    /// Appends a value, which must fit the type.
    #[inline(always)]
    pub fn push(&mut self, value: Option<Value>) {
        self.nulls.append(value.is_some());
        let integer = || if let Some(Value::Integer(value)) = value { value } else { 0 };
        match (&mut self.values, value) {
            (Built::I32(values), _) => values.push(integer() as i32),
            (Built::I64(values), _) => values.push(integer() as i64),
            (Built::I128(values), _) => values.push(integer()),
            (Built::F64(values), Some(Value::Float(value))) => values.push(value),
            (Built::F64(values), _) => values.push(0.0),
            (Built::Decimal(bytes), Some(Value::Decimal(value))) => bytes.extend(value.to_bytes()),
            (Built::Decimal(bytes), _) => bytes.extend([0; Decimal::BYTES]),
            (Built::Text(texts), Some(Value::Text(text))) => texts.append_value(text),
            (Built::Text(texts), _) => texts.append_null(),
        }
    }

    /// The array so far. The builder is then empty.
    pub fn finish(&mut self) -> ArrayRef {
        fn array<T: ArrowPrimitiveType>(values: Vec<T::Native>, nulls: Option<NullBuffer>, ty: Type) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(ty.arrow()))
        }
        let (ty, nulls) = (self.ty, self.nulls.finish());
        match (&mut self.values, ty) {
            (Built::I32(values), Type::Boolean) => {
                Arc::new(BooleanArray::new(values.drain(..).map(|value| value != 0).collect(), nulls))
            }
            (Built::I32(values), Type::Date) => array::<Date32Type>(take(values), nulls, ty),
            (Built::I32(values), Type::Time) => array::<Time32SecondType>(take(values), nulls, ty),
            (Built::I32(values), _) => array::<Int32Type>(take(values), nulls, ty),
            (Built::I64(values), Type::Timestamp) => array::<TimestampMillisecondType>(take(values), nulls, ty),
            (Built::I64(values), _) => array::<Int64Type>(take(values), nulls, ty),
            (Built::I128(values), _) => array::<Decimal128Type>(take(values), nulls, ty),
            (Built::F64(values), Type::Float) => {
                array::<Float32Type>(values.drain(..).map(|value| value as f32).collect(), nulls, ty)
            }
            (Built::F64(values), _) => array::<Float64Type>(take(values), nulls, ty),
            (Built::Decimal(bytes), _) => {
                Arc::new(FixedSizeBinaryArray::new(Decimal::BYTES as i32, take(bytes).into(), nulls))
            }
            (Built::Text(texts), _) => {
                Arc::new(std::mem::replace(&mut **texts, StringViewBuilder::with_capacity(0)).finish())
            }
        }
    }

    /// A column of the first field of each encoded row, which then starts at its next. An empty row gives NULL.
    pub fn take_column(ty: Type, rows: &mut [&[u8]]) -> ArrayRef {
        /// With the type known, each kind of column gets a loop of its own.
        #[inline(always)]
        fn fill<T: Copy>(
            ty: Type,
            rows: &mut [&[u8]],
            nulls: &mut NullBufferBuilder,
            convert: impl Fn(i128) -> T,
        ) -> Vec<T> {
            nulls.append_n_non_nulls(rows.len());
            let mut values = vec![convert(0); rows.len()];
            for (at, (row, slot)) in rows.iter_mut().zip(&mut values).enumerate() {
                match take_field(ty, row) {
                    Some(Value::Integer(value)) => *slot = convert(value),
                    _ => nulls.set_bit(at, false),
                }
            }
            values
        }
        if ty == Type::String {
            return take_texts(rows);
        }
        let mut builder = Self::new(ty);
        match (&mut builder.values, ty) {
            (Built::I64(values), _) => *values = fill(Type::Long, rows, &mut builder.nulls, |value| value as i64),
            (Built::I128(values), _) => {
                *values = fill(Type::Decimal { precision: 38, scale: 0 }, rows, &mut builder.nulls, |value| value)
            }
            (Built::I32(values), Type::Int) => {
                *values = fill(Type::Int, rows, &mut builder.nulls, |value| value as i32)
            }
            _ => rows.iter_mut().for_each(|row| builder.push(take_field(ty, row))),
        }
        builder.finish()
    }

    /// A LONG or TIMESTAMP column.
    pub fn longs(ty: Type, values: Vec<i64>) -> ArrayRef {
        Self { ty, values: Built::I64(values), nulls: NullBufferBuilder::new(0) }.finish()
    }
}
