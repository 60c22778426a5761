//! One bit for each byte of a chunk, so that finding the end of a value need not wait for a vector compare.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

#[derive(Default)]
pub(super) struct Marks {
    /// Quotes, backslashes and control characters.
    string_stops: Vec<u8>,
    non_digits: Vec<u8>,
}

impl Marks {
    /// Marks the whole blocks of 64 bytes.
    #[inline(always)]
    pub fn scan<S: Simd>(&mut self, simd: S, text: &[u8]) {
        let blocks = text.as_chunks::<64>().0;
        self.string_stops.resize(blocks.len() * 8, 0);
        self.non_digits.resize(blocks.len() * 8, 0);
        let words = self.string_stops.as_chunks_mut().0.iter_mut().zip(self.non_digits.as_chunks_mut().0);
        for (block, (string_stops, non_digits)) in blocks.iter().zip(words) {
            let bytes = u8x64::from_slice(simd, block);
            *string_stops =
                (bytes.simd_eq(b'"') | bytes.simd_eq(b'\\') | bytes.simd_lt(b' ')).to_bitmask().to_le_bytes();
            *non_digits = (bytes ^ b'0').simd_gt(9).to_bitmask().to_le_bytes();
        }
    }

    /// The end of the string at `at`, past its closing quote, if it is short and has no escape.
    #[inline(always)]
    pub fn string_end(&self, text: &[u8], at: usize) -> Option<usize> {
        let stop = next(&self.string_stops, at + 1)?;
        (*text.get(stop)? == b'"').then_some(stop + 1)
    }

    /// The end of the digits at `at`, if no fraction or exponent follows them.
    #[inline(always)]
    pub fn digits_end(&self, text: &[u8], at: usize) -> Option<usize> {
        next(&self.non_digits, at).filter(|&end| text.get(end).is_some_and(|&byte| byte == b',' || byte == b'}'))
    }
}

/// The place of the first mark from `at` on, if it is within about 56 bytes.
#[inline(always)]
fn next(marks: &[u8], at: usize) -> Option<usize> {
    let bits = u64::from_le_bytes(*marks.get(at / 8..at / 8 + 8)?.first_chunk()?) >> (at % 8);
    (bits != 0).then(|| at + bits.trailing_zeros() as usize)
}
