//! Rows as bytes, for keys, state and exchanges. Checkpoints hold these bytes, so their form must not change.
//!
//! A row is its fields end to end. NULL is the byte 0. A string is its length plus one (from 254 bytes on: 255 and
//! four bytes of length) and its UTF-8. Any other value is the byte 1 and its little-endian bytes.

use arrow_array::ArrayRef;
use downpour_engine::state::Rows;
use downpour_formats::{Decimal, Type};
use smallvec::SmallVec;

use super::columns::{Window, put_tagged, put_text};
use super::{Builder, Reader, Value};

const LONG_TEXT: u8 = 255;

/// A join key that matches nothing, not even itself. No row is encoded like this.
pub const NULL_KEY: &[u8] = &[LONG_TEXT];

/// Takes a fixed number of bytes from the front of what this crate wrote.
#[inline(always)]
pub fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (head, rest) = bytes.split_first_chunk().expect("the state's signature was checked");
    *bytes = rest;
    *head
}

#[inline(always)]
pub fn take_i64(bytes: &mut &[u8]) -> i64 {
    i64::from_le_bytes(take(bytes))
}

#[inline(always)]
fn put_length(length: usize, out: &mut Vec<u8>) {
    if length + 1 < usize::from(LONG_TEXT) {
        out.push(length as u8 + 1);
    } else {
        out.push(LONG_TEXT);
        out.extend_from_slice(&(length as u32).to_le_bytes());
    }
}

#[inline(always)]
pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_length(bytes.len(), out);
    out.extend_from_slice(bytes);
}

/// Reads what [`put_bytes`] wrote.
#[inline(always)]
pub fn take_bytes<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = match take(bytes) {
        [LONG_TEXT] => u32::from_le_bytes(take(bytes)) as usize,
        [tag] => usize::from(tag) - 1,
    };
    let (head, rest) = bytes.split_at(length);
    *bytes = rest;
    head
}

#[inline(always)]
pub fn put_fixed<const N: usize>(value: [u8; N], out: &mut Vec<u8>) {
    out.push(1);
    out.extend_from_slice(&value);
}

/// Appends one field. The value must fit the type.
#[inline(always)]
pub fn put_value(ty: Type, value: Option<Value>, out: &mut Vec<u8>) {
    match (value, ty) {
        (None, _) => out.push(0),
        (Some(Value::Integer(value)), Type::Boolean) => put_fixed([value as u8], out),
        (Some(Value::Integer(value)), Type::Long | Type::Timestamp) => put_fixed((value as i64).to_le_bytes(), out),
        (Some(Value::Integer(value)), Type::Decimal { .. }) => put_fixed(value.to_le_bytes(), out),
        (Some(Value::Integer(value)), _) => put_fixed((value as i32).to_le_bytes(), out),
        (Some(Value::Float(value)), Type::Float) => put_fixed((value as f32).to_le_bytes(), out),
        (Some(Value::Float(value)), _) => put_fixed(value.to_le_bytes(), out),
        (Some(Value::Decimal(value)), _) => put_fixed(value.to_bytes(), out),
        (Some(Value::Text(text)), _) => put_bytes(text.as_bytes(), out),
    }
}

/// Reads one field.
#[inline(always)]
pub fn take_value<'a>(ty: Type, bytes: &mut &'a [u8]) -> Option<Value<'a>> {
    let tag = bytes[0];
    if tag == 0 || ty != Type::String {
        *bytes = &bytes[1..];
    }
    if tag == 0 {
        return None;
    }
    Some(match ty {
        // SAFETY: the field was written from a `str`. Checkpoints are checksummed and their signatures checked.
        Type::String => Value::Text(unsafe { str::from_utf8_unchecked(take_bytes(bytes)) }),
        Type::Boolean => Value::Integer(take::<1>(bytes)[0].into()),
        Type::Int | Type::Date | Type::Time => Value::Integer(i32::from_le_bytes(take(bytes)).into()),
        Type::Long | Type::Timestamp => Value::Integer(take_i64(bytes).into()),
        Type::Decimal { .. } => Value::Integer(i128::from_le_bytes(take(bytes))),
        Type::Float => Value::Float(f32::from_le_bytes(take(bytes)).into()),
        Type::Double => Value::Float(f64::from_le_bytes(take(bytes))),
        Type::AnyDecimal => Value::Decimal(Decimal::from_bytes(&take::<{ Decimal::BYTES }>(bytes))),
    })
}

/// Appends bytes that sort as [`super::compare`] does, and that no other value's bytes begin with.
pub fn put_sortable(value: Option<Value>, out: &mut Vec<u8>) {
    out.push(value.is_some().into());
    match value.map(Value::canonical) {
        None => {}
        Some(Value::Integer(value)) => out.extend((value ^ i128::MIN).to_be_bytes()),
        Some(Value::Float(value)) => {
            let bits = value.to_bits();
            out.extend((if value.is_sign_negative() { !bits } else { bits | 1 << 63 }).to_be_bytes());
        }
        Some(Value::Decimal(Decimal { unscaled, scale })) => {
            let digits = unscaled.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1);
            let exponent = (digits as i32 - i32::from(scale) + (1 << 16)) * unscaled.signum() as i32;
            let aligned = if digits == 0 { 0 } else { unscaled * 10_i128.pow(u32::from(Decimal::DIGITS) - digits) };
            out.extend((exponent ^ i32::MIN).to_be_bytes());
            out.extend((aligned ^ i128::MIN).to_be_bytes());
        }
        Some(Value::Text(text)) => {
            out.extend(text.encode_utf16().flat_map(|unit| [1, (unit >> 8) as u8, unit as u8]));
            out.push(0);
        }
    }
}

/// Writes rows of a batch.
pub struct Encoder<'a>(Vec<Reader<'a>>);

impl<'a> Encoder<'a> {
    pub fn new(columns: &'a [ArrayRef]) -> Self {
        Self(columns.iter().map(Reader::new).collect())
    }

    #[inline(always)]
    pub fn put(&self, row: usize, out: &mut Vec<u8>) {
        self.0.iter().for_each(|column| column.put::<false>(row, out));
    }

    /// Replaces the contents of `keys` by the key of each of the chosen rows.
    pub fn keys(&self, rows: &[u32], keys: &mut Rows) {
        self.encode::<true>(rows, keys);
    }

    /// As [`Encoder::keys`], but with [`NULL_KEY`] for a row in which any value is NULL.
    pub fn join_keys(&self, rows: &[u32], keys: &mut Rows) {
        if !self.0.iter().any(Reader::has_nulls) {
            return self.keys(rows, keys);
        }
        keys.clear();
        for row in rows.iter().map(|&row| row as usize) {
            if self.0.iter().any(|column| column.is_null(row)) {
                keys.bytes.extend_from_slice(NULL_KEY);
            } else {
                self.0.iter().for_each(|column| column.put::<true>(row, &mut keys.bytes));
            }
            keys.end_row();
        }
    }

    /// Replaces the contents of `out` by the chosen rows.
    pub fn rows(&self, rows: &[u32], out: &mut Rows) {
        self.encode::<false>(rows, out);
    }

    /// Keys are written so that rows which `=` finds equal have equal bytes.
    fn encode<const KEY: bool>(&self, rows: &[u32], out: &mut Rows) {
        // Most keys are one column, or all text; those get loops with no choice of type inside.
        let texts: Option<SmallVec<[_; 4]>> = self.0.iter().map(Reader::texts).collect();
        match (&self.0[..], texts.as_deref()) {
            (_, Some(&[text])) => self.write::<KEY, _>(&[text], rows, out, put_text),
            (_, Some(&[a, b])) => self.write::<KEY, _>(&[a, b], rows, out, put_text),
            (_, Some(&[a, b, c])) => self.write::<KEY, _>(&[a, b, c], rows, out, put_text),
            ([column], _) if let Some(longs) = column.longs() => {
                self.write::<KEY, _>(&[longs], rows, out, |longs, row, out| {
                    put_tagged(1, &longs[row].to_le_bytes(), out)
                });
            }
            _ => self.write::<KEY, _>(&self.0, rows, out, Reader::put_quickly),
        }
    }

    /// `quick` writes the common values of a column in place, and declines the others.
    #[inline(always)]
    fn write<const KEY: bool, C>(
        &self,
        columns: &[C],
        rows: &[u32],
        Rows { bytes, ends }: &mut Rows,
        quick: impl Fn(&C, usize, &mut Window) -> Option<usize>,
    ) {
        ends.resize(rows.len(), 0);
        let (mut at, mut field, mut room) = (0, Vec::new(), &mut bytes[..]);
        for (&row, end) in rows.iter().zip(ends) {
            for (index, column) in columns.iter().enumerate() {
                let window = room.get_mut(at..).and_then(<[u8]>::first_chunk_mut);
                match window.and_then(|window| quick(column, row as usize, window)) {
                    Some(length) => at += length,
                    None => {
                        at += put_slowly::<KEY>(&self.0[index], row as usize, &mut field, bytes, at);
                        room = &mut bytes[..];
                    }
                }
            }
            *end = at;
        }
        bytes.truncate(at);
    }
}

/// Writes any field at `at`, with room after it for quick ones, and returns its length.
#[inline(never)]
fn put_slowly<const KEY: bool>(
    column: &Reader,
    row: usize,
    field: &mut Vec<u8>,
    bytes: &mut Vec<u8>,
    at: usize,
) -> usize {
    field.clear();
    // A long text is copied only once.
    let text = match column.get(row) {
        Some(Value::Text(text)) => {
            put_length(text.len(), field);
            text.as_bytes()
        }
        _ => {
            column.put::<KEY>(row, field);
            &[]
        }
    };
    let (middle, end) = (at + field.len(), at + field.len() + text.len());
    if bytes.len() < end + 64 {
        bytes.resize(end + 4096, 0);
    }
    match field[..] {
        [byte] => bytes[at] = byte,
        _ => bytes[at..middle].copy_from_slice(field),
    }
    bytes[middle..end].copy_from_slice(text);
    end - at
}

/// The columns of some encoded rows. An empty row stands for NULLs.
pub fn decode<'a>(types: impl IntoIterator<Item = Type>, rows: impl Iterator<Item = &'a [u8]>) -> Vec<ArrayRef> {
    let mut rows: Vec<&[u8]> = rows.collect();
    types.into_iter().map(|ty| Builder::take_column(ty, &mut rows)).collect()
}
