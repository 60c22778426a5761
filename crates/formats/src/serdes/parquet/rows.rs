//! Rows on their way to the writer, which must get them one by one: they are put in order, and sorted into files.
//!
//! A row is its length in four bytes and then, for each column, a byte that says whether there is a value, and that
//! value: a number as it lies in memory, or a text after four bytes of length. Nothing stores this form.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, StringArray, StringViewArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ToByteSlice};
use arrow_schema::{DataType, TimeUnit};

use crate::{Column, Encoder, TextWriter, Type, Zone};

const LENGTH_BYTES: usize = 4;

/// What a column is written as. Parquet has one scale for a whole column, so only text keeps a bare DECIMAL's.
pub(super) fn stored_type(ty: Type) -> DataType {
    match ty {
        Type::String | Type::AnyDecimal => DataType::Utf8,
        Type::Time => DataType::Time32(TimeUnit::Millisecond),
        Type::Timestamp => DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into())),
        ty => ty.arrow(),
    }
}

pub(super) struct Packer(pub Arc<[Column]>);

enum Values<'a> {
    Flags(&'a BooleanArray),
    Four(&'a [[u8; 4]]),
    Eight(&'a [[u8; 8]]),
    Sixteen(&'a [[u8; 16]]),
    Texts(&'a StringViewArray),
    Written(TextWriter<'a>),
}

fn bytes_of<T: ArrowPrimitiveType, const N: usize>(array: &dyn Array) -> &[[u8; N]] {
    array.as_primitive::<T>().values()[..].to_byte_slice().as_chunks().0
}

/// Puts the length of what `write` appends before it.
fn with_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; LENGTH_BYTES]);
    write(out);
    let length = (out.len() - start - LENGTH_BYTES) as u32;
    out[start..start + LENGTH_BYTES].copy_from_slice(&length.to_ne_bytes());
}

impl Encoder for Packer {
    fn encode(
        &mut self,
        columns: &[ArrayRef],
        rows: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Vec<(usize, String)> {
        let all = self.0.iter().zip(columns).map(|(column, array)| {
            let values = match column.ty {
                Type::Boolean => Values::Flags(array.as_boolean()),
                Type::Int => Values::Four(bytes_of::<Int32Type, 4>(array)),
                Type::Float => Values::Four(bytes_of::<Float32Type, 4>(array)),
                Type::Date => Values::Four(bytes_of::<Date32Type, 4>(array)),
                Type::Time => Values::Four(bytes_of::<Time32SecondType, 4>(array)),
                Type::Long => Values::Eight(bytes_of::<Int64Type, 8>(array)),
                Type::Double => Values::Eight(bytes_of::<Float64Type, 8>(array)),
                Type::Timestamp => Values::Eight(bytes_of::<TimestampMillisecondType, 8>(array)),
                Type::Decimal { .. } => Values::Sixteen(bytes_of::<Decimal128Type, 16>(array)),
                Type::String => Values::Texts(array.as_string_view()),
                Type::AnyDecimal => Values::Written(TextWriter::new(array, column.ty, &Zone::default())),
            };
            (array.nulls(), values)
        });
        let all: Vec<_> = all.collect();
        for row in 0..rows {
            with_length(out, |out| {
                for (nulls, values) in &all {
                    let has_value = nulls.is_none_or(|nulls| nulls.is_valid(row));
                    out.push(has_value.into());
                    match values {
                        _ if !has_value => {}
                        Values::Flags(flags) => out.push(flags.value(row).into()),
                        Values::Four(numbers) => out.extend_from_slice(&numbers[row]),
                        Values::Eight(numbers) => out.extend_from_slice(&numbers[row]),
                        Values::Sixteen(numbers) => out.extend_from_slice(&numbers[row]),
                        Values::Texts(texts) => {
                            with_length(out, |out| out.extend_from_slice(texts.value(row).as_bytes()))
                        }
                        Values::Written(writer) => with_length(out, |out| writer.write(row, out)),
                    }
                }
            });
            ends.push(out.len() as u32);
        }
        Vec::new()
    }
}

fn take<const N: usize>(rest: &mut &[u8]) -> [u8; N] {
    let (taken, after) = rest.split_first_chunk().expect("the packer wrote it");
    *rest = after;
    *taken
}

fn take_counted<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let length = u32::from_ne_bytes(take(rest)) as usize;
    rest.split_off(..length).expect("the packer wrote it")
}

/// What is left of each row.
struct Unpacker<'a>(Vec<&'a [u8]>);

impl Unpacker<'_> {
    fn nulls(&mut self) -> Option<NullBuffer> {
        let has_values = BooleanBuffer::collect_bool(self.0.len(), |row| take(&mut self.0[row]) == [1]);
        Some(NullBuffer::new(has_values)).filter(|nulls| nulls.null_count() > 0)
    }

    fn numbers<T: ArrowPrimitiveType, const N: usize>(
        &mut self,
        ty: Type,
        read: impl Fn([u8; N]) -> T::Native,
    ) -> ArrayRef {
        let nulls = self.nulls();
        let has_value = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let number = |(row, rest)| if has_value(row) { read(take(rest)) } else { T::default_value() };
        let numbers: Vec<T::Native> = self.0.iter_mut().enumerate().map(number).collect();
        Arc::new(PrimitiveArray::<T>::new(numbers.into(), nulls).with_data_type(stored_type(ty)))
    }

    fn flags(&mut self) -> ArrayRef {
        let nulls = self.nulls();
        let has_value = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let flags = BooleanBuffer::collect_bool(self.0.len(), |row| has_value(row) && take(&mut self.0[row]) == [1]);
        Arc::new(BooleanArray::new(flags, nulls))
    }

    fn texts(&mut self) -> ArrayRef {
        let (nulls, mut bytes, mut offsets) = (self.nulls(), Vec::new(), vec![0]);
        for (row, rest) in self.0.iter_mut().enumerate() {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                bytes.extend_from_slice(take_counted(rest));
            }
            offsets.push(bytes.len() as i32);
        }
        Arc::new(StringArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls))
    }
}

/// The columns, each of its [`stored_type`], of the rows in `packed`.
pub(super) fn unpack(columns: &[Column], mut packed: &[u8]) -> Vec<ArrayRef> {
    let mut rows = Unpacker(std::iter::from_fn(|| (!packed.is_empty()).then(|| take_counted(&mut packed))).collect());
    let column = |&Column { ty, .. }: &Column| match ty {
        Type::Boolean => rows.flags(),
        Type::Int => rows.numbers::<Int32Type, 4>(ty, i32::from_ne_bytes),
        Type::Float => rows.numbers::<Float32Type, 4>(ty, f32::from_ne_bytes),
        Type::Date => rows.numbers::<Date32Type, 4>(ty, i32::from_ne_bytes),
        Type::Time => rows.numbers::<Time32MillisecondType, 4>(ty, |seconds| i32::from_ne_bytes(seconds) * 1000),
        Type::Long => rows.numbers::<Int64Type, 8>(ty, i64::from_ne_bytes),
        Type::Double => rows.numbers::<Float64Type, 8>(ty, f64::from_ne_bytes),
        Type::Timestamp => rows.numbers::<TimestampMillisecondType, 8>(ty, i64::from_ne_bytes),
        Type::Decimal { .. } => rows.numbers::<Decimal128Type, 16>(ty, i128::from_ne_bytes),
        Type::String | Type::AnyDecimal => rows.texts(),
    };
    columns.iter().map(column).collect()
}
