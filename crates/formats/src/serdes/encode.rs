//! Writes rows as lines of text. A value that would not read back as it was refuses its row.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, StringViewArray};
use encoding_rs::UTF_8;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x32};
use memchr::memmem;

use super::text_format::{Kind, TextFormat};
use crate::decode::excerpt;
use crate::text::write_long;
use crate::{Column, Encoder, TextWriter, Type};

/// Every byte that the default text of a number, boolean or time can hold.
fn can_be_in_typed_text(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+-.: ".contains(&byte)
}

/// What a column's text needs once it is written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Care {
    None,
    /// Quoting, or refusal, if it holds a special byte.
    Delimit,
    /// Quotes round `NaN` and `Infinity`, which JSON lacks.
    JsonFloat,
    JsonString,
}

struct Field {
    before: Vec<u8>,
    column: usize,
    care: Care,
}

/// One batch of a column.
struct Source<'a> {
    field: &'a Field,
    writer: TextWriter<'a>,
    strings: Option<&'a StringViewArray>,
    /// The values of a LONG column that has no NULL and needs no care.
    longs: Option<&'a [i64]>,
}

/// The bytes that a value cannot simply be left to hold: these, and any below the blank.
struct Special([u8; 2]);

impl Special {
    fn is_in(&self, value: &[u8]) -> bool {
        value.iter().fold(false, |found, &byte| found | (byte < b' ') | (byte == self.0[0]) | (byte == self.0[1]))
    }

    /// Appends a string if none of its bytes is special, and says whether it did. It checks and copies in whole
    /// vectors, so it also declines a string that is too near the end of its buffer.
    #[inline(always)]
    fn copy_plain<S: Simd>(&self, simd: S, strings: &StringViewArray, row: usize, out: &mut Vec<u8>) -> bool {
        let view = strings.views()[row];
        let (start, length) = (out.len(), view as u32 as usize);
        let source = match length {
            ..=12 => &strings.views().inner()[row * 16 + 4..],
            _ => &strings.data_buffers()[(view >> 64) as u32 as usize][(view >> 96) as usize..],
        };
        let mut copied = 0;
        for window in source.as_chunks::<32>().0 {
            let bytes = u8x32::from_slice(simd, window);
            let special = (bytes.simd_lt(b' ') | bytes.simd_eq(self.0[0]) | bytes.simd_eq(self.0[1])).to_bitmask();
            let plain = (special as u32).trailing_zeros() as usize;
            out.extend_from_slice(window);
            copied += plain;
            if copied >= length || plain < 32 {
                break;
            }
        }
        out.truncate(if copied >= length { start + length } else { start });
        copied >= length
    }
}

pub(super) struct TextEncoder {
    level: Level,
    format: TextFormat,
    fields: Vec<Field>,
    ending: Vec<u8>,
    special: Special,
}

impl TextEncoder {
    pub fn new(format: &TextFormat) -> TextEncoder {
        let special = Special(match format.kind {
            Kind::Json => *b"\"\\",
            Kind::KeyValue => [format.separator.as_bytes()[0], b'='],
            _ => [format.separator.as_bytes()[0], format.quote.unwrap_or(b'\n')],
        });
        let (mut fields, mut ending) = (Vec::new(), Vec::new());
        if format.kind == Kind::Json {
            let members: Vec<_> = format.columns.iter().map(|column| column.name.as_str()).zip(0..).collect();
            lay_out_object(&members, &format.columns, &mut fields, &mut ending);
        } else {
            let typed_is_safe = !special.0.into_iter().any(can_be_in_typed_text);
            for (index, column) in format.columns.iter().enumerate() {
                let mut before = if index == 0 { String::new() } else { format.separator.clone() };
                if format.kind == Kind::KeyValue {
                    before = format!("{before}{}=", column.name.to_lowercase());
                }
                let is_safe = typed_is_safe && !matches!(column.ty, Type::String | Type::Date | Type::Timestamp);
                let care = if is_safe { Care::None } else { Care::Delimit };
                fields.push(Field { before: before.into(), column: index, care });
            }
        }
        ending.push(b'\n');
        TextEncoder { level: Level::new(), format: format.clone(), fields, ending, special }
    }

    /// The line of column names.
    pub fn header(&self) -> Vec<u8> {
        let mut line = Vec::new();
        for field in &self.fields {
            line.extend_from_slice(&field.before);
            let start = line.len();
            line.extend_from_slice(self.format.columns[field.column].name.as_bytes());
            // A name that cannot be quoted is written as it is: there is no row to refuse.
            _ = self.delimit(start, &mut line);
        }
        line.push(b'\n');
        self.format.framing.encoding.encode(&String::from_utf8_lossy(&line)).0.into_owned()
    }

    #[inline(always)]
    fn write_row<S: Simd>(&self, simd: S, sources: &[Source], row: usize, out: &mut Vec<u8>) -> Result<(), String> {
        let row_start = out.len();
        for Source { field, writer, strings, longs } in sources {
            append(&field.before, out);
            if let Some(longs) = longs {
                write_long(longs[row], out);
                continue;
            }
            if writer.is_null(row) {
                append(if self.format.kind == Kind::Json { b"null" } else { b"" }, out);
                continue;
            }
            if field.care == Care::JsonString {
                out.push(b'"');
            }
            let start = out.len();
            let is_copied = matches!(strings, Some(strings) if self.special.copy_plain(simd, strings, row, out));
            if !is_copied {
                writer.write(row, out);
                if field.care != Care::None {
                    self.take_care(field, start, out)?;
                }
            }
            if field.care == Care::JsonString {
                out.push(b'"');
            }
        }
        if let Some(quote) = self.format.quote
            && self.format.framing.is_blank_row(&out[row_start..])
        {
            // Bare separators would be skipped when they are read back.
            out.extend_from_slice(&[quote; 2]);
        }
        append(&self.ending, out);
        if self.format.framing.encoding == UTF_8 { Ok(()) } else { self.transcode(row_start, out) }
    }

    /// Puts right the value that has been written from `start` on, or refuses it.
    fn take_care(&self, field: &Field, start: usize, out: &mut Vec<u8>) -> Result<(), String> {
        match field.care {
            Care::Delimit if self.special.is_in(&out[start..]) => {
                self.delimit(start, out).map_err(|why| self.refusal(field, &out[start..], why))?;
            }
            Care::JsonFloat if !out.last().is_some_and(u8::is_ascii_digit) => {
                out.insert(start, b'"');
                out.push(b'"');
            }
            Care::JsonString if self.special.is_in(&out[start..]) => {
                // Escaping brings its own quotes, in place of the caller's.
                let value = out.split_off(start);
                out.pop();
                write_json_string(&String::from_utf8_lossy(&value), out);
                out.pop();
            }
            _ => {}
        }
        Ok(())
    }

    /// Quotes the value from `start` on if it needs that, or says what it holds that cannot be written.
    fn delimit(&self, start: usize, out: &mut Vec<u8>) -> Result<(), &'static str> {
        let TextFormat { kind, quote, separator, columns, framing, .. } = &self.format;
        let value = &out[start..];
        let mark = separator.as_bytes();
        // A value that ends like the start of a long separator would also move the cut.
        let overlaps = |length| value.ends_with(&mark[..length]) && mark.starts_with(&mark[length..]);
        let has_separator = memmem::find(value, mark).is_some() || (1..mark.len()).any(overlaps);
        let has_break = value.contains(&b'\n');
        match *quote {
            Some(_) if has_break && framing.multiline.is_none() => Err("a line break"),
            Some(quote) if has_separator || has_break || value.contains(&quote) || value.contains(&b'\r') => {
                if value.contains(&quote) {
                    for byte in out.split_off(start) {
                        out.extend(std::iter::repeat_n(byte, if byte == quote { 2 } else { 1 }));
                    }
                }
                out.insert(start, quote);
                out.push(quote);
                Ok(())
            }
            _ if has_break || value.ends_with(b"\r") => Err("a line break"),
            _ if has_separator && !self.format.allows_separator && (columns.len() > 1 || *kind == Kind::KeyValue) => {
                Err("the separator")
            }
            _ if *kind == Kind::KeyValue && value.contains(&b'=') => Err("\"=\""),
            _ => Ok(()),
        }
    }

    fn refusal(&self, field: &Field, value: &[u8], what: &str) -> String {
        let name = &self.format.columns[field.column].name;
        let advice = if self.format.kind == Kind::Csv { "JsonSerDe can" } else { "CSVSerDe and JsonSerDe can" };
        format!("column \"{name}\": {} holds {what}, which this SerDe cannot write; {advice}", excerpt(value))
    }

    fn transcode(&self, start: usize, out: &mut Vec<u8>) -> Result<(), String> {
        if out[start..].is_ascii() {
            return Ok(());
        }
        let encoding = self.format.framing.encoding;
        let line = out.split_off(start);
        let line = String::from_utf8_lossy(&line);
        let (bytes, _, had_unmappable) = encoding.encode(&line);
        if had_unmappable {
            let character = line.chars().find(|c| encoding.encode(c.encode_utf8(&mut [0; 4])).2).unwrap_or_default();
            return Err(format!("the character {character:?} cannot be written in {}", encoding.name()));
        }
        out.extend_from_slice(&bytes);
        Ok(())
    }
}

/// Most text between values is one byte or none, for which a call to copy costs more than the copy.
#[inline(always)]
fn append(bytes: &[u8], out: &mut Vec<u8>) {
    match *bytes {
        [] => {}
        [byte] => out.push(byte),
        _ => out.extend_from_slice(bytes),
    }
}

fn write_json_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("writing to memory cannot fail");
}

/// Adds the fields of an object, nesting the columns whose names have dots. `members` are the rest of each
/// name and its column; `pending` is the text since the last value.
fn lay_out_object(members: &[(&str, usize)], columns: &[Column], fields: &mut Vec<Field>, pending: &mut Vec<u8>) {
    // A name that is a column's own cannot also be an object, so names under it keep their dots.
    let parent = |name| split_path(name).filter(|(parent, _)| members.iter().all(|(other, _)| other != parent));
    pending.push(b'{');
    let mut written = Vec::new();
    for &(name, column) in members {
        let key = parent(name).map_or(name, |(parent, _)| parent);
        if key != name && written.contains(&key) {
            continue;
        }
        pending.extend((!written.is_empty()).then_some(b','));
        written.push(key);
        write_json_string(key, pending);
        pending.push(b':');
        if key == name {
            let care = match columns[column].ty {
                Type::String | Type::Date | Type::Time | Type::Timestamp => Care::JsonString,
                Type::Float | Type::Double => Care::JsonFloat,
                _ => Care::None,
            };
            fields.push(Field { before: std::mem::take(pending), column, care });
        } else {
            let inside = |&(name, column)| parent(name).filter(|&(of, _)| of == key).map(|(_, rest)| (rest, column));
            lay_out_object(&members.iter().filter_map(inside).collect::<Vec<_>>(), columns, fields, pending);
        }
    }
    pending.push(b'}');
}

fn split_path(name: &str) -> Option<(&str, &str)> {
    name.split_once('.').filter(|(parent, rest)| !parent.is_empty() && !rest.is_empty())
}

/// Writes each row with `write`, and takes back the bytes of those that it refuses.
#[inline(always)]
pub(super) fn encode_rows(
    rows: usize,
    out: &mut Vec<u8>,
    ends: &mut Vec<u32>,
    mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<(), String>,
) -> Vec<(usize, String)> {
    let mut refused = Vec::new();
    ends.reserve(rows);
    for row in 0..rows {
        let start = out.len();
        let fits = |out: &[u8]| u32::try_from(out.len()).map_err(|_| "the batch's output is over 4 GiB".to_owned());
        ends.push(write(row, out).and_then(|()| fits(out)).unwrap_or_else(|reason| {
            refused.push((row, reason));
            out.truncate(start);
            start as u32
        }));
    }
    refused
}

impl Encoder for TextEncoder {
    fn encode(
        &mut self,
        arrays: &[ArrayRef],
        rows: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Vec<(usize, String)> {
        let TextFormat { columns, spelling, .. } = &self.format;
        let sources = Vec::from_iter(self.fields.iter().map(|field| {
            let array = &arrays[field.column];
            let writer = TextWriter::new(array, columns[field.column].ty, &spelling.zone)
                .with_patterns(spelling.date.as_ref(), spelling.timestamp.as_ref());
            let longs = array.as_primitive_opt::<Int64Type>().map(|longs| &longs.values()[..]);
            let longs = longs.filter(|_| array.null_count() == 0 && field.care == Care::None);
            Source { field, writer, strings: array.as_string_view_opt(), longs }
        }));
        dispatch!(self.level, simd => {
            encode_rows(rows, out, ends, #[inline(always)] |row, out| self.write_row(simd, &sources, row, out))
        })
    }
}
