//! Rows on their way to any database are lines in the text format of PostgreSQL's COPY: fields between tabs, `\N` for
//! NULL, and a backslash before `\`, `t`, `n` and `r`. Checkpoints hold them in this form.

use std::borrow::Cow;

pub const NULL: &str = "\\N";

/// Escapes the field that starts at `start` and ends `out`.
#[inline]
pub fn escape(out: &mut Vec<u8>, start: usize) {
    if !out[start..].iter().any(|&byte| byte <= b'\r' || byte == b'\\') {
        return;
    }
    for byte in out.split_off(start) {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            _ => out.push(byte),
        }
    }
}

/// The value of a field.
pub fn unescape(field: &str) -> Option<Cow<'_, str>> {
    if !field.bytes().any(|byte| byte == b'\\') {
        return Some(field.into());
    }
    if field == NULL {
        return None;
    }
    let (mut value, mut characters) = (String::with_capacity(field.len()), field.chars());
    while let Some(character) = characters.next() {
        value.push(match (character == '\\').then(|| characters.next()).flatten() {
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            _ => character,
        });
    }
    Some(value.into())
}

/// The fields of whole lines, one line after another and still escaped.
pub fn fields(lines: &str) -> Vec<&str> {
    let mut start = 0;
    let ends = memchr::memchr2_iter(b'\t', b'\n', lines.as_bytes());
    ends.map(|end| &lines[std::mem::replace(&mut start, end + 1)..end]).collect()
}

/// Where each line starts, and then where the last one ends.
pub fn bounds(lines: &str) -> Vec<usize> {
    std::iter::once(0).chain(memchr::memchr_iter(b'\n', lines.as_bytes()).map(|end| end + 1)).collect()
}
