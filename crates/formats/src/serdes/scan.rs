//! Finds the separators and line feeds outside quotes, 64 bytes at a time.
//!
//! It follows only regular quoting: a quote opens at the start of a field and closes at its end, on the
//! same line. It stops before anything else, and leaves that line to the exact reader.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

/// Pads the last block. It is not ASCII, so it is no separator or quote.
const PADDING: u8 = 0xFF;

pub(super) struct Scanner {
    level: Level,
    separator: u8,
    quote: Option<u8>,
    /// The delimiters of each block.
    blocks: Vec<u64>,
    places: Vec<u32>,
}

/// What a scan found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Scan<'a> {
    /// Where the delimiters are.
    pub places: &'a [u32],
    /// How many of them are line feeds.
    pub newlines: usize,
    /// Whether any of the fields that they end may be quoted, and whether any may not be.
    pub any_quoted: bool,
    pub any_plain: bool,
}

/// What one block tells the next.
struct Carry {
    /// All ones or all zeros.
    in_quotes: u64,
    /// Bit 0 only.
    after_delimiter: u64,
    after_closing: u64,
}

/// How many blocks are marked before their places are listed. As separate loops, neither waits for the other.
const BATCH_BLOCKS: usize = 64;

impl Scanner {
    pub fn new(level: Level, separator: u8, quote: Option<u8>) -> Scanner {
        Scanner { level, separator, quote, blocks: vec![0; BATCH_BLOCKS], places: Vec::new() }
    }

    /// The places of the delimiters from `start`, which begins a record: `wanted` or a few more, unless the
    /// text or its regular quoting ends first.
    pub fn scan(&mut self, text: &[u8], start: usize, wanted: usize) -> Scan<'_> {
        if self.places.len() < wanted + 64 {
            self.places.resize(wanted + 64, 0);
        }
        dispatch!(self.level, simd => self.scan_with(simd, text, start, wanted))
    }

    #[inline(always)]
    fn scan_with<S: Simd>(&mut self, simd: S, text: &[u8], mut at: usize, wanted: usize) -> Scan<'_> {
        let (separator, quote) = (self.separator, self.quote);
        let mut carry = Carry { in_quotes: 0, after_delimiter: 1, after_closing: 0 };
        let (mut found, mut lines, mut all_quotes, mut plain_starts, mut irregular) = (0, 0, 0, 0, 0);
        let mut padded = [PADDING; 64];
        while found < wanted && at < text.len() && irregular == 0 {
            let mut blocks = text[at..].as_chunks::<64>().0;
            if blocks.is_empty() {
                padded[..text.len() - at].copy_from_slice(&text[at..]);
                blocks = std::slice::from_ref(&padded);
            }
            let (mut marked, mut expected) = (0, found);
            for (block, slot) in blocks.iter().zip(&mut self.blocks) {
                marked += 1;
                let bytes = u8x64::from_slice(simd, block);
                let newlines = find(bytes, b'\n');
                let mut delimiters = newlines | find(bytes, separator);
                let quotes = if let Some(quote) = quote { find(bytes, quote) } else { 0 };
                if quotes | carry.in_quotes | carry.after_closing == 0 {
                    plain_starts = 1;
                    carry.after_delimiter = delimiters >> 63;
                } else {
                    let inside = odd_prefixes(simd, quotes) ^ carry.in_quotes;
                    let (opening, closing) = (quotes & inside, quotes & !inside);
                    delimiters &= !inside;
                    let starts = delimiters << 1 | carry.after_delimiter;
                    let next_is_newline = u64::from(text.get(at + marked * 64) == Some(&b'\n'));
                    let ends = delimiters | find(bytes, b'\r') & (newlines >> 1 | next_is_newline << 63);
                    irregular = opening & !starts | (closing << 1 | carry.after_closing) & !ends | newlines & inside;
                    (carry.in_quotes, carry.after_closing) = ((inside as i64 >> 63) as u64, closing >> 63);
                    // There is no next block after an irregular one, so the next need not wait to hear of that.
                    carry.after_delimiter = delimiters >> 63;
                    delimiters &= irregular.wrapping_sub(1) & !irregular;
                    all_quotes |= quotes;
                    plain_starts |= starts & !opening;
                }
                lines += (delimiters & newlines).count_ones() as usize;
                expected += delimiters.count_ones() as usize;
                *slot = delimiters;
                if irregular != 0 || expected >= wanted {
                    break;
                }
            }
            for &delimiters in &self.blocks[..marked] {
                list(simd, delimiters, at as u32, &mut self.places[found..found + 64]);
                found += delimiters.count_ones() as usize;
                at += 64;
            }
        }
        let (any_quoted, any_plain) = (all_quotes != 0, plain_starts != 0);
        Scan { places: &self.places[..found], newlines: lines, any_quoted, any_plain }
    }
}

#[inline(always)]
fn find<S: Simd>(bytes: u8x64<S>, byte: u8) -> u64 {
    bytes.simd_eq(byte).to_bitmask()
}

/// Sets each bit at or below which an odd number are set.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn odd_prefixes<S: Simd>(simd: S, bits: u64) -> u64 {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = simd.level().as_avx512() {
        return multiply_by_ones(avx512, bits);
    }
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn multiply_by_ones(avx512: Avx512, bits: u64) -> u64 {
        use std::arch::x86_64::{_mm_clmulepi64_si128, _mm_cvtsi64_si128, _mm_cvtsi128_si64, _mm_set1_epi8};
        _mm_cvtsi128_si64(_mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(bits as i64), _mm_set1_epi8(-1))) as u64
    }
);

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn first_sixteen(avx512: Avx512, bits: u64, base: u32) -> [u32; 16] {
        use std::arch::x86_64::*;
        let offsets: __m512i = u8x64::from_fn(avx512, |offset| offset as u8).into();
        // The form that fills with zeros would, on AMD's processors, wait for the result of the block before.
        let chosen = _mm512_castsi512_si128(_mm512_mask_compress_epi8(offsets, bits, offsets));
        let places = _mm512_add_epi32(_mm512_cvtepu8_epi32(chosen), _mm512_set1_epi32(base as i32));
        // SAFETY: both are 64 bytes in which any bits are valid.
        unsafe { std::mem::transmute(places) }
    }
);

/// Writes the place of each set bit. It writes in groups, past the last, as a branch for each would be mispredicted.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn list<S: Simd>(simd: S, mut bits: u64, base: u32, places: &mut [u32]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = simd.level().as_avx512()
        && bits.count_ones() <= 16
    {
        return places[..16].copy_from_slice(&first_sixteen(avx512, bits, base));
    }
    for group in places.as_chunks_mut::<8>().0 {
        for place in group {
            *place = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            break;
        }
    }
}
