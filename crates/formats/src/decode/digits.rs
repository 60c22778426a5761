//! Reads the common spelling of numbers sixteen bytes at a time. Anything else is left to [`crate::text`].

use super::table::Span;
use super::window::{digit_bits, equal_bits, value};

/// A number of at most sixteen bytes: an optional minus, and digits with at most one point.
#[derive(Clone, Copy)]
pub(super) struct Plain {
    pub negative: bool,
    pub digits: u64,
    /// How many of the digits follow the point.
    pub scale: usize,
}

impl Plain {
    #[inline(always)]
    pub fn signed(self) -> i64 {
        if self.negative { -(self.digits as i64) } else { self.digits as i64 }
    }
}

/// The sixteen bytes that end with a field.
struct Field<'a> {
    window: &'a [u8; 16],
    length: usize,
    negative: bool,
    /// A bit for each of the field's bytes that is neither a digit nor its sign.
    others: u32,
}

/// `FIELD_BITS[n - 1]` has a bit for each byte of a field of `n`, and one for its first byte.
const FIELD_BITS: [(u32, u32); 16] = {
    let mut bits = [(0, 0); 16];
    let mut n = 0;
    while n < 16 {
        bits[n] = (0xFFFF_8000 >> n & 0xFFFF, 0x8000 >> n);
        n += 1;
    }
    bits
};

#[inline(always)]
fn field(text: &[u8], span: Span) -> Option<Field<'_>> {
    let length = span.len as usize;
    let &(all, first) = FIELD_BITS.get(length.wrapping_sub(1))?;
    let window = text.get(..span.start as usize + length)?.last_chunk()?;
    let (digits, minus) = (digit_bits(window) & all, equal_bits(window, b'-') & first);
    (digits != 0).then_some(Field { window, length, negative: minus != 0, others: all ^ digits ^ minus })
}

#[inline(always)]
pub(super) fn integer(text: &[u8], span: Span) -> Option<i64> {
    let Field { window, length, negative, others: 0 } = field(text, span)? else { return None };
    Some(Plain { negative, digits: value(window, length, None), scale: 0 }.signed())
}

#[inline(always)]
pub(super) fn plain(text: &[u8], span: Span) -> Option<Plain> {
    let Field { window, length, negative, others } = field(text, span)?;
    if others == 0 {
        return Some(Plain { negative, digits: value(window, length, None), scale: 0 });
    }
    let point = others.trailing_zeros() as usize % 16;
    if others & (others - 1) != 0 || window[point] != b'.' {
        return None;
    }
    Some(Plain { negative, digits: value(window, length, Some(15 - point)), scale: 15 - point })
}
