//! Reads the common spelling of numbers sixteen bytes at a time. Anything else is left to [`crate::text`].

use super::table::Span;

const LANES: u64 = 0x0101_0101_0101_0101;

/// `LAST_BYTES[n]` keeps the last `n` bytes of a little-endian window.
const LAST_BYTES: [u128; 17] = {
    let mut masks = [0; 17];
    let mut n = 1;
    while n <= 16 {
        masks[n] = u128::MAX << (128 - 8 * n);
        n += 1;
    }
    masks
};

/// A number spelt as an optional minus, and up to sixteen digits of which one may be a point instead.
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

/// The sign, the value of each byte as a digit with zeros before the first, and the length without the sign.
#[inline(always)]
fn window(text: &[u8], span: Span) -> Option<(bool, u128, usize)> {
    let (start, length) = (span.start as usize, span.len as usize);
    let bytes = text.get(..start + length)?.last_chunk::<16>()?;
    let negative = *bytes.get(16usize.wrapping_sub(length))? == b'-';
    let length = length - usize::from(negative);
    let values = u128::from_le_bytes(*bytes) ^ u128::from_le_bytes([b'0'; 16]);
    (length > 0).then_some((negative, values & LAST_BYTES[length], length))
}

/// Sets the top bit of each byte that is not a digit, and perhaps of the byte after a non-ASCII one.
#[inline(always)]
fn non_digits(values: u128) -> u128 {
    let half = |values: u64| u128::from((values.wrapping_add(0x76 * LANES) | values) & (0x80 * LANES));
    half(values as u64) | half((values >> 64) as u64) << 64
}

/// Joins digits into pairs, fours and eights, each step with one multiplication.
#[inline(always)]
fn join(values: u128) -> u64 {
    let eight = |digits: u64| {
        let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
        let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
        fours.wrapping_mul(10_000 << 32 | 1) >> 32
    };
    eight(values as u64) * 100_000_000 + eight((values >> 64) as u64)
}

#[inline(always)]
pub(super) fn integer(text: &[u8], span: Span) -> Option<i64> {
    let (negative, values, _) = window(text, span)?;
    (non_digits(values) == 0).then(|| Plain { negative, digits: join(values), scale: 0 }.signed())
}

#[inline(always)]
pub(super) fn plain(text: &[u8], span: Span) -> Option<Plain> {
    let (negative, values, length) = window(text, span)?;
    let others = non_digits(values);
    if others == 0 {
        return Some(Plain { negative, digits: join(values), scale: 0 });
    }
    let scale = others.leading_zeros() as usize / 8;
    let (fraction, whole) = (LAST_BYTES[scale], !LAST_BYTES[scale + 1]);
    let is_point = text[(span.start + span.len) as usize - scale - 1] == b'.';
    (is_point && others & whole == 0 && length > 1).then(|| Plain {
        negative,
        digits: join(values & fraction | (values & whole) << 8),
        scale,
    })
}
