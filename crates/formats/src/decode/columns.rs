//! Builds Arrow arrays from spans, one column of a block at a time.

use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, Time32SecondType,
    TimestampMillisecondType,
};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, FixedSizeBinaryArray, PrimitiveArray, StringViewArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer};

use super::table::Span;
use crate::{Decimal, Type};

/// One column of a block of rows.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    pub text: &'a [u8],
    pub rewritten: &'a [u8],
    /// The whole block, in rows of `width` spans, of which this column's is at `field`.
    pub spans: &'a [Span],
    pub width: usize,
    pub field: usize,
    pub first_row: usize,
}

impl<'a> Fields<'a> {
    #[inline(always)]
    fn spans(self) -> impl ExactSizeIterator<Item = Span> + 'a {
        assert!(self.field < self.width);
        self.spans.chunks_exact(self.width).map(move |row| row[self.field])
    }
}

/// Collects one column of a chunk.
pub(crate) trait Builder: Send {
    /// Makes room for this many rows in all.
    fn reserve(&mut self, rows: usize);

    /// Adds a value for each field, and lists the rows whose field is bad with their spans.
    fn append(&mut self, fields: Fields, bad: &mut Vec<(usize, Span)>);

    /// Forgets the values so far, for a column that is only checked.
    fn clear(&mut self);

    /// The array without the rows `dropped`, which are in order. `texts` are what the spans pointed into.
    fn finish(&mut self, dropped: &[usize], texts: &Arc<[Buffer]>) -> ArrayRef;
}

/// What a field turned out to be.
pub(crate) enum Parsed<T> {
    Value(T),
    Null,
    Bad,
}

/// How the values of a type are held.
pub(crate) trait Native: Copy + Default + Send + 'static {
    fn array(ty: Type, values: Vec<Self>, nulls: Option<NullBuffer>) -> ArrayRef;
}

fn primitive<T: ArrowPrimitiveType>(ty: Type, values: Vec<T::Native>, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(ty.arrow()))
}

impl Native for bool {
    fn array(_: Type, values: Vec<bool>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(BooleanArray::new(BooleanBuffer::from(values), nulls))
    }
}

impl Native for i32 {
    fn array(ty: Type, values: Vec<i32>, nulls: Option<NullBuffer>) -> ArrayRef {
        match ty {
            Type::Date => primitive::<Date32Type>(ty, values, nulls),
            Type::Time => primitive::<Time32SecondType>(ty, values, nulls),
            _ => primitive::<Int32Type>(ty, values, nulls),
        }
    }
}

impl Native for i64 {
    fn array(ty: Type, values: Vec<i64>, nulls: Option<NullBuffer>) -> ArrayRef {
        match ty {
            Type::Timestamp => primitive::<TimestampMillisecondType>(ty, values, nulls),
            _ => primitive::<Int64Type>(ty, values, nulls),
        }
    }
}

impl Native for f32 {
    fn array(ty: Type, values: Vec<f32>, nulls: Option<NullBuffer>) -> ArrayRef {
        primitive::<Float32Type>(ty, values, nulls)
    }
}

impl Native for f64 {
    fn array(ty: Type, values: Vec<f64>, nulls: Option<NullBuffer>) -> ArrayRef {
        primitive::<Float64Type>(ty, values, nulls)
    }
}

impl Native for i128 {
    fn array(ty: Type, values: Vec<i128>, nulls: Option<NullBuffer>) -> ArrayRef {
        primitive::<Decimal128Type>(ty, values, nulls)
    }
}

impl Native for [u8; Decimal::BYTES] {
    fn array(_: Type, values: Vec<Self>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(FixedSizeBinaryArray::new(Decimal::BYTES as i32, Buffer::from_vec(values.into_flattened()), nulls))
    }
}

/// The values of a column so far, and which rows are NULL.
#[derive(Default)]
struct Values<T> {
    values: Vec<T>,
    null_rows: Vec<usize>,
}

impl<T: Copy> Values<T> {
    fn reserve(&mut self, rows: usize) {
        self.values.reserve_exact(rows.saturating_sub(self.values.len()));
    }

    fn clear(&mut self) {
        self.values.clear();
        self.null_rows.clear();
    }

    fn finish(&mut self, dropped: &[usize]) -> (Vec<T>, Option<NullBuffer>) {
        let mut values = std::mem::take(&mut self.values);
        for (earlier, &row) in dropped.iter().enumerate() {
            let end = dropped.get(earlier + 1).copied().unwrap_or(values.len());
            values.copy_within(row + 1..end, row - earlier);
        }
        values.truncate(values.len() - dropped.len());
        let mut validity = None;
        for row in self.null_rows.drain(..) {
            if let Err(dropped_before) = dropped.binary_search(&row) {
                let all_valid = || {
                    let mut bits = BooleanBufferBuilder::new(values.len());
                    bits.append_n(values.len(), true);
                    bits
                };
                validity.get_or_insert_with(all_valid).set_bit(row - dropped_before, false);
            }
        }
        (values, validity.map(|mut bits| NullBuffer::new(bits.finish())))
    }
}

struct Typed<T, Quick, Full> {
    ty: Type,
    column: Values<T>,
    quick: Quick,
    full: Full,
}

/// A builder that tries `quick` on each field's place in the text, and if that declines, `full` on its bytes.
pub(crate) fn typed<T: Native>(
    ty: Type,
    quick: impl Fn(&[u8], Span) -> Option<T> + Send + 'static,
    full: impl Fn(&[u8]) -> Parsed<T> + Send + 'static,
) -> Box<dyn Builder> {
    Box::new(Typed { ty, column: Values::default(), quick, full })
}

#[cold]
#[inline(never)]
fn parse_fully<T: Native>(
    full: &impl Fn(&[u8]) -> Parsed<T>,
    fields: &Fields,
    (row, span): (usize, Span),
    null_rows: &mut Vec<usize>,
    bad: &mut Vec<(usize, Span)>,
) -> T {
    match full(span.bytes(fields.text, fields.rewritten)) {
        Parsed::Value(value) => return value,
        Parsed::Null => null_rows.push(fields.first_row + row),
        Parsed::Bad => bad.push((fields.first_row + row, span)),
    }
    T::default()
}

impl<T, Quick, Full> Builder for Typed<T, Quick, Full>
where
    T: Native,
    Quick: Fn(&[u8], Span) -> Option<T> + Send,
    Full: Fn(&[u8]) -> Parsed<T> + Send,
{
    fn reserve(&mut self, rows: usize) {
        self.column.reserve(rows);
    }

    fn append(&mut self, fields: Fields, bad: &mut Vec<(usize, Span)>) {
        let Values { values, null_rows } = &mut self.column;
        let (text, start) = (fields.text, values.len());
        values.resize(start + fields.spans().len(), T::default());
        for (row, (value, span)) in values[start..].iter_mut().zip(fields.spans()).enumerate() {
            *value = match (self.quick)(text, span) {
                Some(value) => value,
                None => parse_fully(&self.full, &fields, (row, span), null_rows, bad),
            };
        }
    }

    fn clear(&mut self) {
        self.column.clear();
    }

    fn finish(&mut self, dropped: &[usize], _: &Arc<[Buffer]>) -> ArrayRef {
        let (values, nulls) = self.column.finish(dropped);
        T::array(self.ty, values, nulls)
    }
}

/// The longest string that lies in its view.
const INLINE_MAX: usize = 12;

/// For each length, which bits of a view's halves are the string's bytes, and which say where it lies.
const VIEW_MASKS: [[u64; 4]; INLINE_MAX + 2] = {
    let mut masks = [[u64::MAX << 32, 0, u64::MAX, 0]; INLINE_MAX + 2];
    let mut length = 0;
    while length <= INLINE_MAX {
        let bytes = ((1u128 << (8 * length)) - 1) << 32;
        masks[length] = [bytes as u64, (bytes >> 64) as u64, 0, 0];
        length += 1;
    }
    masks
};

/// The view of a string that starts four bytes into `window`. `place` is its buffer, and above that its offset.
#[inline(always)]
fn view(window: &[u8; 16], length: u32, place: u64) -> u128 {
    let [low_mask, high_mask, place_mask, _] = VIEW_MASKS[(length as usize).min(INLINE_MAX + 1)];
    let halves = window.as_chunks().0;
    let low = u64::from_le_bytes(halves[0]) & low_mask | u64::from(length);
    let high = u64::from_le_bytes(halves[1]) & high_mask | place & place_mask;
    u128::from(high) << 64 | u128::from(low)
}

/// For a string that is rewritten, or too near an end of the text to load sixteen bytes.
#[cold]
#[inline(never)]
fn view_by_copy(fields: &Fields, span: Span) -> u128 {
    let bytes = span.bytes(fields.text, fields.rewritten);
    let mut window = [0; 16];
    let length = bytes.len().min(INLINE_MAX);
    window[4..4 + length].copy_from_slice(&bytes[..length]);
    view(&window, span.len, u64::from(span.start & !Span::REWRITTEN) << 32 | u64::from(span.start >= Span::REWRITTEN))
}

/// Builds views into the chunk, copying no string that does not fit in its view.
#[derive(Default)]
pub(crate) struct Strings {
    column: Values<u128>,
    has_long: bool,
}

impl Builder for Strings {
    fn reserve(&mut self, rows: usize) {
        self.column.reserve(rows);
    }

    fn append(&mut self, fields: Fields, _: &mut Vec<(usize, Span)>) {
        let Values { values, null_rows } = &mut self.column;
        let (text, start, rows) = (fields.text, values.len(), fields.spans().len());
        let mut lengths_seen = 0u32;
        values.reserve(rows);
        for (value, span) in values.spare_capacity_mut().iter_mut().zip(fields.spans()) {
            lengths_seen |= 1 << (span.len as usize).min(INLINE_MAX + 1);
            value.write(match text.get(..span.start as usize + INLINE_MAX).and_then(<[u8]>::last_chunk) {
                Some(window) => view(window, span.len, u64::from(span.start) << 32),
                None => view_by_copy(&fields, span),
            });
        }
        // SAFETY: there was room for a value for each span, and each has been written.
        unsafe { values.set_len(start + rows) };
        self.has_long |= lengths_seen >> (INLINE_MAX + 1) != 0;
        if lengths_seen & 1 != 0 {
            let nulls = fields.spans().enumerate().filter(|&(_, span)| span.len == 0 && span != Span::EMPTY_STRING);
            null_rows.extend(nulls.map(|(row, _)| fields.first_row + row));
        }
    }

    fn clear(&mut self) {
        self.column.clear();
    }

    fn finish(&mut self, dropped: &[usize], texts: &Arc<[Buffer]>) -> ArrayRef {
        let (views, nulls) = self.column.finish(dropped);
        // A column of short strings need not keep the chunk in memory.
        let texts = if std::mem::take(&mut self.has_long) { texts.clone() } else { Arc::from([]) };
        debug_assert!(StringViewArray::try_new(views.clone().into(), texts.clone(), nulls.clone()).is_ok());
        // SAFETY: each view was made from a span of `texts`. Tokenizers cut only between characters,
        // and the rows of lines that are not valid UTF-8 are among `dropped`.
        Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), texts, nulls) })
    }
}
