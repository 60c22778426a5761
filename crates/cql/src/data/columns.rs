//! Reads and builds Arrow arrays a value at a time, whatever their type.

use std::mem::take;
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{ArrayRef, BooleanArray, FixedSizeBinaryArray, PrimitiveArray, StringViewArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, NullBufferBuilder};
use downpour_formats::{Decimal, Type};

use super::Value;
use super::codec::{put_bytes, put_fixed, put_value};

/// The longest string that lies within its Arrow view.
const INLINE_MAX: usize = 12;

enum Values<'a> {
    Boolean(&'a BooleanBuffer),
    I32(&'a [i32]),
    I64(&'a [i64]),
    I128(&'a [i128]),
    F32(&'a [f32]),
    F64(&'a [f64]),
    Decimal(&'a FixedSizeBinaryArray),
    Text(&'a StringViewArray),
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
            Type::String => Values::Text(array.as_string_view()),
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
            Values::Text(values) => Value::Text(values.value(row)),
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

    /// Appends a value in the form of [`super::codec`].
    #[inline(always)]
    pub fn put<const KEY: bool>(&self, row: usize, out: &mut Vec<u8>) {
        match self.values {
            _ if self.is_null(row) => out.push(0),
            Values::Text(values) => {
                let view = values.views()[row];
                let length = view as u32 as usize;
                if length <= INLINE_MAX {
                    // A copy of fixed size that is then cut is far quicker than one of variable size.
                    let end = out.len() + 1 + length;
                    out.extend_from_slice(&(view >> 32 << 8 | (length as u128 + 1)).to_le_bytes());
                    out.truncate(end);
                } else {
                    put_bytes(values.value(row).as_bytes(), out);
                }
            }
            Values::I64(values) => put_fixed(values[row].to_le_bytes(), out),
            Values::I32(values) => put_fixed(values[row].to_le_bytes(), out),
            _ => self.put_other(row, KEY, out),
        }
    }

    fn put_other(&self, row: usize, is_key: bool, out: &mut Vec<u8>) {
        put_value(self.ty, self.get(row).map(|value| if is_key { value.canonical() } else { value }), out);
    }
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

    pub fn ty(&self) -> Type {
        self.ty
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

    /// A LONG or TIMESTAMP column.
    pub fn longs(ty: Type, values: Vec<i64>) -> ArrayRef {
        Self { ty, values: Built::I64(values), nulls: NullBufferBuilder::new(0) }.finish()
    }
}
