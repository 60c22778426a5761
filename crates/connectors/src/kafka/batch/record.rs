//! One record of a batch: its length, a byte of attributes, its time and offset relative to the batch's, and its
//! [`Content`]. Numbers are zigzag varints.

use super::HEAD_BYTES;

#[inline(always)]
pub fn put_varint(out: &mut Vec<u8>, number: i64) {
    let mut bits = ((number << 1) ^ (number >> 63)) as u64;
    while bits >= 0x80 {
        out.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    out.push(bits as u8);
}

/// How many bytes [`put_varint`] writes.
#[inline(always)]
pub(super) fn varint_bytes(number: usize) -> usize {
    ((number * 2) | 1).ilog2() as usize / 7 + 1
}

#[inline(always)]
fn take_varint(bytes: &mut &[u8]) -> Option<i64> {
    let (bits, rest) = match **bytes {
        [low @ ..0x80, ref rest @ ..] => (u64::from(low), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7F) | u64::from(high) << 7, rest),
        _ => split_long_varint(bytes)?,
    };
    *bytes = rest;
    Some((bits >> 1) as i64 ^ -((bits & 1) as i64))
}

fn split_long_varint(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (varint, rest) = bytes.split_at(bytes.iter().take(10).position(|&byte| byte < 0x80)? + 1);
    Some((varint.iter().rfold(0, |bits, &byte| bits << 7 | u64::from(byte & 0x7F)), rest))
}

/// Appends bytes after their length, which is -1 for none.
#[inline(always)]
pub fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(out, field.map_or(-1, |field| field.len() as i64));
    field.inspect(|field| out.extend_from_slice(field));
}

#[inline(always)]
fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(take_varint(bytes)?) {
        Ok(length) => bytes.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

/// All of a record that does not depend on its batch: the fields of its key and its value, the number of its headers,
/// and the fields of each one's name and value.
#[derive(Clone, Copy)]
pub struct Content<'a>(pub &'a [u8]);

pub struct Fields<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    headers: &'a [u8],
}

impl<'a> Content<'a> {
    #[inline(always)]
    pub fn key(mut self) -> Option<&'a [u8]> {
        take_field(&mut self.0)?
    }

    /// `None` if it is damaged.
    #[inline(always)]
    pub fn fields(mut self) -> Option<Fields<'a>> {
        Some(Fields { key: take_field(&mut self.0)?, value: take_field(&mut self.0)?, headers: self.0 })
    }

    /// The size of a batch of this alone, uncompressed.
    #[inline]
    pub fn bytes_alone(self) -> usize {
        // Its attributes, and its time and offset within the batch, take a byte each.
        let record = 3 + self.0.len();
        HEAD_BYTES + varint_bytes(record) + record
    }
}

impl<'a> Fields<'a> {
    /// The value of the last header with this name.
    pub fn header(&self, name: &[u8]) -> Option<&'a [u8]> {
        let (mut rest, mut found) = (self.headers, None);
        for _ in 0..take_varint(&mut rest)? {
            let (its_name, value) = (take_field(&mut rest)?, take_field(&mut rest)?);
            if its_name == Some(name) {
                found = value;
            }
        }
        found
    }
}

pub struct Record<'a> {
    pub time_delta: i64,
    pub offset_delta: i64,
    pub content: Content<'a>,
}

/// Each record of a batch's expanded body. One that is damaged is `None`, and the caller must stop there.
#[inline(always)]
pub fn records(mut body: &[u8]) -> impl Iterator<Item = Option<Record<'_>>> {
    std::iter::from_fn(
        #[inline(always)]
        move || (!body.is_empty()).then(|| take_record(&mut body)),
    )
}

#[inline(always)]
fn take_record<'a>(body: &mut &'a [u8]) -> Option<Record<'a>> {
    let mut record = take_field(body)??.get(1..)?;
    let (time_delta, offset_delta) = (take_varint(&mut record)?, take_varint(&mut record)?);
    Some(Record { time_delta, offset_delta, content: Content(record) })
}
