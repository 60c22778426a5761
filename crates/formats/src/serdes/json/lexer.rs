//! Reads the tokens of JSON. No token crosses a line feed, so a record cannot run into the next.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32};

use crate::decode::table::Span;

/// Where a record stops being JSON, and what should have been there.
#[derive(Clone, Copy)]
pub(super) struct Unexpected {
    pub at: usize,
    pub expected: &'static str,
}

pub(super) fn expected<T>(at: usize, expected: &'static str) -> Result<T, Unexpected> {
    Err(Unexpected { at, expected })
}

#[inline(always)]
pub(super) fn skip_blanks(text: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\r') = text.get(at) {
        at += 1;
    }
    at
}

/// The place of the first quote, backslash or control character from `at` on, or the end of the text.
#[inline(always)]
pub(super) fn plain_end<S: Simd>(simd: S, text: &[u8], mut at: usize) -> usize {
    while let Some(window) = text.get(at..at + 32) {
        let bytes = u8x32::from_slice(simd, window);
        let stops = (bytes.simd_eq(b'"') | bytes.simd_eq(b'\\') | bytes.simd_lt(b' ')).to_bitmask();
        if stops != 0 {
            return at + stops.trailing_zeros() as usize;
        }
        at += 32;
    }
    while text.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')) {
        at += 1;
    }
    at
}

#[inline(always)]
fn digits_end<S: Simd>(simd: S, text: &[u8], mut at: usize) -> usize {
    if let Some(window) = text.get(at..at + 16) {
        let digits = (u8x16::from_slice(simd, window) ^ b'0').simd_lt(10).to_bitmask();
        if digits != 0xFFFF {
            return at + digits.trailing_ones() as usize;
        }
    }
    while text.get(at).is_some_and(u8::is_ascii_digit) {
        at += 1;
    }
    at
}

/// The end of the number at `start`.
#[inline(always)]
pub(super) fn number_end<S: Simd>(simd: S, text: &[u8], start: usize) -> Result<usize, Unexpected> {
    let mut at = start;
    if text.get(at) == Some(&b'-') {
        at += 1;
    }
    let mut end = digits_end(simd, text, at);
    if end == at {
        return expected(start, "a value");
    }
    if text[at] == b'0' && end > at + 1 {
        return expected(start, "a number without a leading zero");
    }
    if text.get(end) == Some(&b'.') {
        (at, end) = (end + 1, digits_end(simd, text, end + 1));
    }
    if end > at && matches!(text.get(end), Some(b'e' | b'E')) {
        at = end + 1 + usize::from(matches!(text.get(end + 1), Some(b'+' | b'-')));
        end = digits_end(simd, text, at);
    }
    if end > at { Ok(end) } else { expected(end, "a digit") }
}

/// Reads the string, number, `true`, `false` or `null` at `at`, and returns its text and its end.
#[inline(always)]
pub(super) fn scalar<S: Simd>(
    simd: S,
    text: &[u8],
    at: usize,
    rewritten: &mut Vec<u8>,
) -> Result<(Span, usize), Unexpected> {
    let end = match text.get(at) {
        Some(b'"') => return string(simd, text, at, rewritten),
        Some(b'n') if text[at..].starts_with(b"null") => return Ok((Span::NULL, at + 4)),
        Some(b't') if text[at..].starts_with(b"true") => at + 4,
        Some(b'f') if text[at..].starts_with(b"false") => at + 5,
        _ => number_end(simd, text, at)?,
    };
    Ok((Span::of(at..end), end))
}

/// Reads the string whose opening quote is at `at`, and returns its content and its end.
#[inline(always)]
pub(super) fn string<S: Simd>(
    simd: S,
    text: &[u8],
    at: usize,
    rewritten: &mut Vec<u8>,
) -> Result<(Span, usize), Unexpected> {
    let end = plain_end(simd, text, at + 1);
    if text.get(end) != Some(&b'"') {
        return escaped_string(simd, text, at + 1, rewritten);
    }
    Ok((if end == at + 1 { Span::EMPTY_STRING } else { Span::of(at + 1..end) }, end + 1))
}

#[inline(never)]
fn escaped_string<S: Simd>(
    simd: S,
    text: &[u8],
    mut at: usize,
    rewritten: &mut Vec<u8>,
) -> Result<(Span, usize), Unexpected> {
    let start = rewritten.len();
    simd.vectorize(
        #[inline(always)]
        || loop {
            let end = plain_end(simd, text, at);
            rewritten.extend_from_slice(&text[at..end]);
            let (character, length) = match text[end..] {
                [b'"', ..] => return Ok((Span::rewritten(start, rewritten), end + 1)),
                [b'\\', b'u', ..] => unicode_escape(text, end)?,
                [b'\\', same @ (b'"' | b'\\' | b'/'), ..] => (same.into(), 2),
                [b'\\', b'n', ..] => ('\n', 2),
                [b'\\', b'r', ..] => ('\r', 2),
                [b'\\', b't', ..] => ('\t', 2),
                [b'\\', b'b', ..] => ('\u{8}', 2),
                [b'\\', b'f', ..] => ('\u{c}', 2),
                [b'\\', ..] => return expected(end, "a valid escape"),
                [] | [b'\n' | b'\r', ..] => return expected(end, "a closing quote"),
                _ => return expected(end, "an escape in place of a control character"),
            };
            rewritten.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            at = end + length;
        },
    )
}

/// The character of the `\u` escape at `at`, or of the surrogate pair that it begins, and its length.
fn unicode_escape(text: &[u8], at: usize) -> Result<(char, usize), Unexpected> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let Some(first) = unit(at) else { return expected(at, "four hexadecimal digits after \\u") };
    match char::decode_utf16(std::iter::once(first).chain(std::iter::once_with(|| unit(at + 6)).flatten())).next() {
        Some(Ok(character)) => Ok((character, 6 * character.len_utf16())),
        _ => expected(at, "both halves of a surrogate pair"),
    }
}
