//! `unnest(split(text, separator))`. The pieces are views of the texts, so long ones are not copied.

use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringViewArray};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use memchr::memmem;

use crate::data::{INLINE_MAX, inline_view};

/// Calls `found` with each position of `byte` among the first `length` of `text`. Pieces are mostly short, so
/// testing a block at a time beats starting a search for each.
#[inline(always)]
fn find_byte<S: Simd>(simd: S, text: &[u8], length: usize, byte: u8, mut found: impl FnMut(usize)) {
    for start in (0..length).step_by(128) {
        let mut padded;
        let block = match text[start..].first_chunk::<128>() {
            Some(block) => block,
            None => {
                padded = [0; 128];
                padded[..text.len() - start].copy_from_slice(&text[start..]);
                &padded
            }
        };
        let (low, high) = (u8x64::from_slice(simd, &block[..64]), u8x64::from_slice(simd, &block[64..]));
        let matches = u128::from(high.simd_eq(byte).to_bitmask()) << 64 | u128::from(low.simd_eq(byte).to_bitmask());
        let mut matches = matches & u128::MAX >> 128_usize.saturating_sub(length - start);
        while matches != 0 {
            found(start + matches.trailing_zeros() as usize);
            matches &= matches - 1;
        }
    }
}

/// The pieces of all the texts, and the row of each. NULL has none.
pub fn split(texts: &ArrayRef, separator: &str) -> (ArrayRef, Vec<u32>) {
    dispatch!(Level::new(), simd => split_with(simd, texts.as_string_view(), separator))
}

#[inline(always)]
fn split_with<S: Simd>(simd: S, texts: &StringViewArray, separator: &str) -> (ArrayRef, Vec<u32>) {
    let (finder, mut ends) = (memmem::Finder::new(separator), Vec::new());
    let expected = texts.len() + texts.lengths().map(|length| length as usize).sum::<usize>() / 5;
    let (mut views, mut rows) = (Vec::with_capacity(expected), Vec::with_capacity(expected));
    for (row, &view) in texts.views().iter().enumerate().filter(|(row, _)| texts.is_valid(*row)) {
        let (length, buffer, offset) = (view as u32 as usize, (view >> 64) as u32, (view >> 96) as u32);
        // It goes on past the text where it can, which allows reads of a fixed size.
        let text = match length {
            ..=INLINE_MAX => &texts.views().inner()[row * 16 + 4..],
            _ => &texts.data_buffers()[buffer as usize][offset as usize..],
        };
        ends.clear();
        match separator.as_bytes() {
            &[byte] => find_byte(simd, text, length, byte, |end| ends.push(end)),
            _ => ends.extend(finder.find_iter(&text[..length])),
        }
        ends.push(length);
        let mut next = 0;
        views.extend(ends.iter().map(|&end| {
            let start = std::mem::replace(&mut next, end + separator.len());
            let inline = text[start..].first_chunk().and_then(|window| inline_view(window, end - start));
            inline.unwrap_or_else(|| make_view(&text[start..end], buffer, offset.wrapping_add(start as u32)))
        }));
        rows.resize(views.len(), row as u32);
    }
    // SAFETY: each view is of a piece of a valid text, in that text's buffer. UTF-8 that is cut at a whole UTF-8
    // separator is cut between characters.
    let pieces = unsafe { StringViewArray::new_unchecked(views.into(), texts.data_buffers().clone(), None) };
    (Arc::new(pieces), rows)
}
