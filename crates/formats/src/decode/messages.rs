//! Lays messages out so that each counts as one line, and the plain ones take the tokenizers' fast paths.

use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::UTF_8;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use memchr::{memchr, memchr_iter};

use super::{Checked, Fault, invalid, strictly, too_long};
use crate::split::Envelopes;
use crate::split::framing::{Framing, LineFraming};

/// A message that is bad whatever its fields are leaves a blank record and a fault.
pub(super) fn check(framing: &Framing, bytes: &Bytes, envelopes: &Envelopes, reads_wholes: bool) -> Checked {
    let count = envelopes.each.len();
    // A quote that one message leaves open must not run on into the next.
    let multiline_starts = Some(Vec::new());
    if matches!(framing, Framing::Lines(framing) if are_plain_lines(framing, bytes, envelopes)) {
        return Checked { text: bytes.clone(), multiline_starts, ..Checked::default() };
    }
    let (mut text, mut faults, mut wholes) = (Vec::with_capacity(bytes.len()), Vec::new(), Vec::new());
    for line in 0..count {
        let (message, start) = (&bytes[envelopes.place(line)], text.len());
        let mut fault = |reason| faults.push(Fault { line, reason, is_oversize: false });
        match framing {
            Framing::Fixed(width) if message.len() == *width => text.extend_from_slice(message),
            Framing::Fixed(width) => {
                fault(format!("the message has {} bytes, but a record has {width}", message.len()));
                text.resize(start + width, 0);
            }
            Framing::Lines(framing) => {
                match as_text(framing, message) {
                    Err(reason) => fault(reason),
                    Ok(record) => {
                        text.extend_from_slice(record.as_bytes());
                        let is_blank = record.trim_ascii().is_empty() || framing.is_blank_row(record.as_bytes());
                        if is_blank || record.ends_with('\r') || memchr(b'\n', record.as_bytes()).is_some() {
                            if reads_wholes {
                                wholes.push(start..text.len());
                            } else {
                                // Unlike a blank, a tab is as wrong inside a JSON string as the line feed was.
                                text[start..].iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b'\t');
                                if is_blank {
                                    fault("the message is empty".into());
                                }
                            }
                        }
                    }
                }
                text.push(b'\n');
            }
        }
    }
    Checked { text: text.into(), faults, multiline_starts, wholes }
}

/// Whether the chunk can be read as it lies, with the line feed that follows each message.
fn are_plain_lines(framing: &LineFraming, bytes: &[u8], envelopes: &Envelopes) -> bool {
    let count = envelopes.each.len();
    framing.encoding == UTF_8
        && framing.blank_row_separator.is_none()
        && envelopes.bytes_max < framing.bytes_max
        && !envelopes.any_starts_blank
        && (dispatch!(Level::new(), simd => count_unprintable(simd, bytes)) == count
            || memchr_iter(b'\n', bytes).count() == count
                && memchr(b'\r', bytes).is_none()
                && simdutf8::basic::from_utf8(bytes).is_ok())
}

/// Control characters, and bytes that are not ASCII.
#[inline(always)]
fn count_unprintable<S: Simd>(simd: S, bytes: &[u8]) -> usize {
    let (blocks, rest) = bytes.as_chunks::<64>();
    let mut count = rest.iter().filter(|&&byte| !(b' '..0x80).contains(&byte)).count();
    for block in blocks {
        let bytes = u8x64::from_slice(simd, block);
        count += (bytes.simd_lt(b' ') | bytes.simd_gt(0x7F)).to_bitmask().count_ones() as usize;
    }
    count
}

/// The message in UTF-8, without the line end that some producers add.
fn as_text<'a>(framing: &LineFraming, message: &'a [u8]) -> Result<Cow<'a, str>, String> {
    if framing.is_too_long(message) {
        return Err(too_long("message", framing));
    }
    let record = message.strip_suffix(b"\r\n").or(message.strip_suffix(b"\n")).unwrap_or(message);
    strictly(framing.encoding, record).ok_or_else(|| invalid("message", framing.encoding))
}
