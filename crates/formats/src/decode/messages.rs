//! Lays messages out so that each counts as one line, and the plain ones take the tokenizers' fast paths.

use std::borrow::Cow;

use encoding_rs::UTF_8;
use memchr::{memchr, memchr2};

use super::{Checked, Fault, invalid, strictly, too_long};
use crate::split::Envelopes;
use crate::split::framing::{Framing, LineFraming};

/// A message that is bad whatever its fields are leaves a blank record and a fault.
pub(super) fn check(framing: &Framing, bytes: &[u8], envelopes: &Envelopes, reads_wholes: bool) -> Checked {
    let count = envelopes.each.len();
    let (mut text, mut faults, mut wholes) = (Vec::with_capacity(bytes.len() + count), Vec::new(), Vec::new());
    // One look at all the bytes spares most messages their own.
    let plain = match framing {
        Framing::Lines(framing) if framing.encoding == UTF_8 && memchr2(b'\n', b'\r', bytes).is_none() => {
            simdutf8::basic::from_utf8(bytes).ok().map(|all| (all, framing.bytes_max))
        }
        _ => None,
    };
    for line in 0..count {
        let (message, start) = (&bytes[envelopes.place(line)], text.len());
        if plain.is_some_and(|(all, bytes_max)| message.len() < bytes_max && all.get(envelopes.place(line)).is_some())
            && message.first().is_some_and(|first| !first.is_ascii_whitespace())
        {
            text.extend_from_slice(message);
            text.push(b'\n');
            continue;
        }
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
                        let is_blank = record.trim_ascii().is_empty();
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
    // A quote that one message leaves open must not run on into the next.
    Checked { text: text.into(), faults, multiline_starts: Some(Vec::new()), wholes }
}

/// The message in UTF-8, without the line end that some producers add.
fn as_text<'a>(framing: &LineFraming, message: &'a [u8]) -> Result<Cow<'a, str>, String> {
    if framing.is_too_long(message) {
        return Err(too_long("message", framing));
    }
    let record = message.strip_suffix(b"\r\n").or(message.strip_suffix(b"\n")).unwrap_or(message);
    strictly(framing.encoding, record).ok_or_else(|| invalid("message", framing.encoding))
}
