//! `unnest(split(text, separator))`. The pieces are views of the texts, so long ones are not copied.

use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringViewArray};
use memchr::memmem;

const INLINE_MAX: usize = 12;

/// Calls `found` with each position of `byte` among the first `length` of `text`. Pieces are mostly short, so
/// testing a word at a time beats starting a search for each.
#[inline(always)]
fn find_byte(text: &[u8], length: usize, byte: u8, mut found: impl FnMut(usize)) {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7F; 8]);
    for start in (0..length).step_by(64) {
        let mut padded = [0; 64];
        let block = text[start..].first_chunk::<64>().unwrap_or_else(|| {
            padded[..text.len() - start].copy_from_slice(&text[start..]);
            &padded
        });
        let mut matches = 0;
        for (index, word) in block.as_chunks::<8>().0.iter().enumerate() {
            let differences = u64::from_le_bytes(*word) ^ u64::from_ne_bytes([byte; 8]);
            let top_bits = !(((differences & LOW_BITS) + LOW_BITS) | differences | LOW_BITS);
            matches |= ((top_bits >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (index * 8);
        }
        matches &= u64::MAX >> 64_usize.saturating_sub(length - start);
        while matches != 0 {
            found(start + matches.trailing_zeros() as usize);
            matches &= matches - 1;
        }
    }
}

/// The pieces of all the texts, and the row of each. NULL has none.
pub fn split(texts: &ArrayRef, separator: &str) -> (ArrayRef, Vec<u32>) {
    let (texts, finder) = (texts.as_string_view(), memmem::Finder::new(separator));
    let (mut views, mut rows) = (Vec::with_capacity(texts.len() * 8), Vec::with_capacity(texts.len() * 8));
    for (row, &view) in texts.views().iter().enumerate().filter(|(row, _)| texts.is_valid(*row)) {
        let (length, buffer, offset) = (view as u32 as usize, (view >> 64) as u32, (view >> 96) as u32);
        // It goes on past the text where it can, which allows reads of a fixed size.
        let text = match length {
            ..=INLINE_MAX => &texts.views().inner()[row * 16 + 4..],
            _ => &texts.data_buffers()[buffer as usize][offset as usize..],
        };
        let mut start = 0;
        let mut cut = |end: usize| {
            let size = end - start;
            views.push(match text[start..].first_chunk::<16>() {
                Some(window) if size <= INLINE_MAX => {
                    (u128::from_le_bytes(*window) & ((1 << (8 * size)) - 1)) << 32 | size as u128
                }
                _ => make_view(&text[start..end], buffer, offset.wrapping_add(start as u32)),
            });
            start = end + separator.len();
        };
        match separator.as_bytes() {
            &[byte] => find_byte(text, length, byte, &mut cut),
            _ => finder.find_iter(&text[..length]).for_each(&mut cut),
        }
        cut(length);
        rows.resize(views.len(), row as u32);
    }
    // SAFETY: each view is of a piece of a valid text, in that text's buffer. UTF-8 that is cut at a whole UTF-8
    // separator is cut between characters.
    let pieces = unsafe { StringViewArray::new_unchecked(views.into(), texts.data_buffers().clone(), None) };
    (Arc::new(pieces), rows)
}
