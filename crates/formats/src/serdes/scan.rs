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
    places: Vec<u32>,
}

/// What one block tells the next, each in bit 0 except `in_quotes`, which is in all.
struct Carry {
    in_quotes: u64,
    after_delimiter: u64,
    after_closing: u64,
    after_closing_return: u64,
}

impl Scanner {
    pub fn new(separator: u8, quote: Option<u8>) -> Scanner {
        Scanner { level: Level::new(), separator, quote, places: Vec::new() }
    }

    /// The places of the delimiters from `start`, which begins a record: `wanted` or a few more, unless the
    /// text or its regular quoting ends first.
    pub fn scan(&mut self, text: &[u8], start: usize, wanted: usize) -> &[u32] {
        if self.places.len() < wanted + 64 {
            self.places.resize(wanted + 64, 0);
        }
        let found = dispatch!(self.level, simd => self.scan_with(simd, text, start, wanted));
        &self.places[..found]
    }

    #[inline(always)]
    fn scan_with<S: Simd>(&mut self, simd: S, text: &[u8], start: usize, wanted: usize) -> usize {
        let (separator, quote, places) = (self.separator, self.quote, &mut self.places[..]);
        let mut carry = Carry { in_quotes: 0, after_delimiter: 1, after_closing: 0, after_closing_return: 0 };
        let (mut at, mut found) = (start, 0);
        let mut padded = [PADDING; 64];
        while found < wanted && at < text.len() {
            let block = text[at..].first_chunk::<64>().unwrap_or_else(|| {
                padded[..text.len() - at].copy_from_slice(&text[at..]);
                &padded
            });
            let bytes = u8x64::from_slice(simd, block);
            let newlines = find(bytes, b'\n');
            let mut delimiters = newlines | find(bytes, separator);
            let mut irregular = 0;
            if let Some(quote) = quote {
                let quotes = find(bytes, quote);
                if quotes | carry.in_quotes | carry.after_closing | carry.after_closing_return != 0 {
                    irregular = carry.follow(quotes, newlines, find(bytes, b'\r'), &mut delimiters);
                }
                carry.after_delimiter = delimiters >> 63;
            }
            let before_irregular = irregular.wrapping_sub(1) & !irregular;
            found += flatten(delimiters & before_irregular, at as u32, &mut places[found..found + 64]);
            if irregular != 0 {
                break;
            }
            at += 64;
        }
        found
    }
}

#[inline(always)]
fn find<S: Simd>(bytes: u8x64<S>, byte: u8) -> u64 {
    bytes.simd_eq(byte).to_bitmask()
}

impl Carry {
    /// Removes the delimiters that are inside quotes, and returns the places of irregular quoting.
    #[inline(always)]
    fn follow(&mut self, quotes: u64, newlines: u64, returns: u64, delimiters: &mut u64) -> u64 {
        let mut inside = quotes;
        for shift in [1, 2, 4, 8, 16, 32] {
            inside ^= inside << shift;
        }
        inside ^= self.in_quotes;
        *delimiters &= !inside;
        let (opening, closing) = (quotes & inside, quotes & !inside);
        let after_closing = closing << 1 | self.after_closing;
        let closing_returns = after_closing & returns;
        let irregular = opening & !(*delimiters << 1 | self.after_delimiter)
            | after_closing & !(*delimiters | returns)
            | (closing_returns << 1 | self.after_closing_return) & !newlines
            | newlines & inside;
        self.in_quotes = (inside as i64 >> 63) as u64;
        self.after_closing = closing >> 63;
        self.after_closing_return = closing_returns >> 63;
        irregular
    }
}

/// Writes the place of each set bit. It writes in groups, past the last, since a branch for each would be mispredicted.
#[inline(always)]
fn flatten(mut bits: u64, base: u32, places: &mut [u32]) -> usize {
    let count = bits.count_ones() as usize;
    for group in places.as_chunks_mut::<8>().0 {
        for place in group {
            *place = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            break;
        }
    }
    count
}
