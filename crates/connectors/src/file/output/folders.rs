//! The property `folders`: which subfolder each row goes to, as in `day={ts:yyyy-MM-dd}/city={city}`.
//!
//! The job's threads put the folder before each record, after two bytes of length, and the sink sorts by it.
//! A value is escaped as Hive does it, so it can neither add a level, nor lead out, nor hide its folder.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int64Type, TimestampMillisecondType};
use arrow_array::{Array, ArrayRef};
use downpour_formats::{Encoder, Properties, PropertyError, TextWriter, TimePattern, Type, Zone, nearest};

use crate::{OutputSpec, Records};

const PROPERTY: &str = "folders";
/// The most that file systems allow in one name, and what leaves room in S3's keys for the rest.
const NAME_BYTES_MAX: usize = 255;
const PATH_BYTES_MAX: usize = 600;
const DAY_MILLIS: i64 = 86_400_000;
/// What Hive, Spark and Arrow read as NULL in a folder named `key=value`. Standing alone, it would hide the folder.
const HIVE_NULL: &[u8] = b"__HIVE_DEFAULT_PARTITION__";

enum Piece {
    Text(String),
    Value(usize, Type),
    Time(usize, Type, TimePattern),
}

#[derive(Clone)]
pub(super) struct Template {
    pieces: Arc<[Piece]>,
    zone: Zone,
}

impl Template {
    pub fn new(properties: &mut Properties, spec: &OutputSpec) -> Result<Option<Self>, PropertyError> {
        let Some(text) = properties.text(PROPERTY) else { return Ok(None) };
        let invalid = |complaint: String| {
            properties.invalid(PROPERTY, complaint).with_hint("write it like \"day={ts:yyyy-MM-dd}/city={city}\"")
        };
        let (mut pieces, mut sample, mut rest) = (Vec::new(), Vec::new(), text.trim_end_matches('/'));
        while !rest.is_empty() {
            let (literal, field) = rest.split_once('{').map_or((rest, None), |(literal, field)| (literal, Some(field)));
            if let Some(odd) = literal.chars().find(|&letter| letter.is_control() || "}\\:".contains(letter)) {
                return Err(invalid(format!("holds {odd:?} outside a column's braces")));
            }
            sample.extend_from_slice(literal.as_bytes());
            pieces.push(Piece::Text(literal.into()));
            let Some(field) = field else { break };
            let (field, after) = field.split_once('}').ok_or_else(|| invalid("has a { without its }".into()))?;
            let (name, pattern) = field.split_once(':').map_or((field, None), |(name, pattern)| (name, Some(pattern)));
            let Some(index) = spec.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name.trim()))
            else {
                let error = invalid(format!("names \"{name}\", which is not a column of the stream"));
                return Err(match nearest(name, spec.columns.iter().map(|column| column.name.as_str())) {
                    Some(near) => error.with_hint(format!("did you mean \"{near}\"?")),
                    None => error,
                });
            };
            pieces.push(match (spec.columns[index].ty, pattern) {
                (ty @ (Type::Timestamp | Type::Date | Type::Long), Some(pattern)) => {
                    let pattern =
                        TimePattern::new(pattern).map_err(|why| invalid(format!("has a wrong pattern: {why}")))?;
                    pattern.format(0, spec.zone, &mut sample);
                    Piece::Time(index, ty, pattern)
                }
                (ty, Some(_)) => return Err(invalid(format!("gives a date pattern to \"{name}\", which is a {ty}"))),
                (Type::Timestamp, None) => {
                    return Err(invalid(format!("would make a folder for each millisecond of \"{name}\"")));
                }
                (ty, None) => {
                    sample.push(b'0');
                    Piece::Value(index, ty)
                }
            });
            rest = after;
        }
        check(&sample).map_err(|fault| invalid(format!("gives a folder that {fault}")))?;
        Ok(Some(Self { pieces: pieces.into(), zone: spec.zone.clone() }))
    }

    pub fn around(&self, inner: Box<dyn Encoder>) -> Box<dyn Encoder> {
        Box::new(Addressing { template: self.clone(), inner, records: Vec::new(), ends: Vec::new() })
    }

    /// For each row, whether its folder is sure to be that of the row before, as it mostly is.
    fn repeats(&self, columns: &[ArrayRef], rows: usize) -> Vec<bool> {
        fn compare<T>(values: &[T], repeats: &mut [bool], is_same: impl Fn(&T, &T) -> bool) {
            let pairs = repeats.iter_mut().skip(1).zip(values.windows(2));
            pairs.for_each(|(repeats, pair)| *repeats &= is_same(&pair[0], &pair[1]));
        }
        let mut repeats = Vec::from_iter((0..rows).map(|row| row > 0));
        for piece in self.pieces.iter() {
            let (column, ty, unit) = match piece {
                Piece::Text(_) => continue,
                Piece::Value(index, ty) => (&columns[*index], ty, 1),
                // Offsets are whole seconds, and change at such.
                Piece::Time(index, ty, pattern) => (&columns[*index], ty, pattern.unit_millis()),
            };
            let is_same = |a: &i64, b: &i64| a == b || (unit > 1 && a.div_euclid(1000) == b.div_euclid(1000));
            match ty {
                _ if column.null_count() > 0 => repeats.fill(false),
                Type::Long => compare(column.as_primitive::<Int64Type>().values(), &mut repeats, is_same),
                Type::Timestamp => {
                    compare(column.as_primitive::<TimestampMillisecondType>().values(), &mut repeats, is_same)
                }
                Type::Date => compare(column.as_primitive::<Date32Type>().values(), &mut repeats, i32::eq),
                Type::String => compare(&Vec::from_iter(column.as_string_view()), &mut repeats, Option::eq),
                _ => repeats.fill(false),
            }
        }
        repeats
    }

    /// `writers` has one for each [`Piece::Value`], and `text` is room to work in.
    fn render(
        &self,
        columns: &[ArrayRef],
        writers: &[TextWriter],
        row: usize,
        text: &mut Vec<u8>,
        folder: &mut Vec<u8>,
    ) {
        let mut writers = writers.iter();
        for piece in self.pieces.iter() {
            text.clear();
            match piece {
                Piece::Text(literal) => {
                    folder.extend_from_slice(literal.as_bytes());
                    continue;
                }
                Piece::Value(..) => writers.next().expect("each value has a writer").write(row, text),
                Piece::Time(index, ..) if columns[*index].is_null(row) => {}
                Piece::Time(index, Type::Date, pattern) => {
                    let days = columns[*index].as_primitive::<Date32Type>().value(row);
                    pattern.format(i64::from(days) * DAY_MILLIS, &Zone::default(), text);
                }
                Piece::Time(index, Type::Long, pattern) => {
                    pattern.format(columns[*index].as_primitive::<Int64Type>().value(row), &self.zone, text);
                }
                Piece::Time(index, _, pattern) => {
                    let millis = columns[*index].as_primitive::<TimestampMillisecondType>().value(row);
                    pattern.format(millis, &self.zone, text);
                }
            }
            escape(text, matches!(piece, Piece::Time(..)), folder);
        }
        if cfg!(windows) {
            *folder = folder.split(|&byte| byte == b'/').map(escape_for_windows).collect::<Vec<_>>().join(&b'/');
        }
    }
}

/// Only a pattern, which the script gives, may have levels.
fn escape(value: &[u8], has_levels: bool, folder: &mut Vec<u8>) {
    if value.is_empty() {
        folder.extend_from_slice(if folder.last() == Some(&b'=') { HIVE_NULL } else { b"null" });
    }
    for &byte in value {
        let is_plain = match byte {
            b'/' => has_levels,
            b'.' | b'_' => !matches!(folder.last(), None | Some(b'/')),
            b'"' | b'#' | b'%' | b'\'' | b'*' | b':' | b'=' | b'?' | b'\\' | b'{' | b'}' | b'[' | b']' | b'^'
            | b'<' | b'>' | b'|' => false,
            _ => !byte.is_ascii_control(),
        };
        if is_plain {
            folder.push(byte);
        } else {
            push_escaped(byte, folder);
        }
    }
}

/// Windows takes some names for devices, and drops a dot or a blank from a name's end.
fn escape_for_windows(name: &[u8]) -> Vec<u8> {
    let stem = name.split(|&byte| byte == b'.').next().unwrap_or(name).trim_ascii_end().to_ascii_uppercase();
    let is_device = matches!(
        &stem[..],
        b"AUX" | b"CON" | b"NUL" | b"PRN" | [b'C', b'O', b'M', b'0'..=b'9'] | [b'L', b'P', b'T', b'0'..=b'9']
    );
    let mut escaped = Vec::with_capacity(name.len());
    for (index, &byte) in name.iter().enumerate() {
        if index == 0 && is_device || index + 1 == name.len() && matches!(byte, b'.' | b' ') {
            push_escaped(byte, &mut escaped);
        } else {
            escaped.push(byte);
        }
    }
    escaped
}

fn push_escaped(byte: u8, folder: &mut Vec<u8>) {
    folder.extend_from_slice(format!("%{byte:02X}").as_bytes());
}

/// The same for any two folders that a file system may take for one, whose files must therefore differ in name.
pub(super) fn likeness(folder: &str) -> String {
    // Beyond case, macOS ignores how an accented letter is composed.
    if cfg!(target_os = "macos") { String::new() } else { folder.to_uppercase() }
}

/// A fault completes "a folder that ...".
fn check(folder: &[u8]) -> Result<(), &'static str> {
    if folder.len() > PATH_BYTES_MAX {
        return Err("has a path of more than 600 bytes");
    }
    folder.split(|&byte| byte == b'/').try_for_each(|name| match name {
        [] => Err("has an empty name"),
        [b'.' | b'_', ..] => Err("readers would skip, as its name starts with . or _"),
        _ if name.len() > NAME_BYTES_MAX => Err("has a name of more than 255 bytes"),
        _ => Ok(()),
    })
}

/// Puts its folder before each of another encoder's records.
struct Addressing {
    template: Template,
    inner: Box<dyn Encoder>,
    records: Vec<u8>,
    ends: Vec<u32>,
}

impl Encoder for Addressing {
    fn encode(
        &mut self,
        columns: &[ArrayRef],
        rows: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Vec<(usize, String)> {
        self.records.clear();
        self.ends.clear();
        let mut refused = self.inner.encode(columns, rows, &mut self.records, &mut self.ends).into_iter().peekable();
        let writers = self.template.pieces.iter().filter_map(|piece| match *piece {
            Piece::Value(index, ty) => Some(TextWriter::new(&columns[index], ty, &self.template.zone)),
            _ => None,
        });
        let writers: Vec<TextWriter> = writers.collect();
        let (mut text, mut folder, mut start, mut all_refused) = (Vec::new(), Vec::new(), 0, Vec::new());
        let mut verdict = Ok(());
        for (row, (&end, repeats)) in self.ends.iter().zip(self.template.repeats(columns, rows)).enumerate() {
            if !repeats {
                folder.clear();
                self.template.render(columns, &writers, row, &mut text, &mut folder);
                verdict = check(&folder);
            }
            match (refused.next_if(|(refused, _)| *refused == row), verdict) {
                (Some(refusal), _) => all_refused.push(refusal),
                (None, Err(fault)) => all_refused.push((row, format!("its values give a folder that {fault}"))),
                (None, Ok(())) => {
                    out.extend_from_slice(&(folder.len() as u16).to_le_bytes());
                    out.extend_from_slice(&folder);
                    out.extend_from_slice(&self.records[start..end as usize]);
                }
            }
            start = end as usize;
            ends.push(out.len() as u32);
        }
        all_refused
    }
}

/// By folder: its records one after another, and where each ends.
pub(super) fn sort(records: &Records) -> BTreeMap<&[u8], (Vec<u8>, Vec<u32>)> {
    let mut sorted: BTreeMap<_, (Vec<u8>, Vec<u32>)> = BTreeMap::new();
    let addressed = records.iter().filter_map(<[u8]>::split_first_chunk);
    let addressed = Vec::from_iter(addressed.map(|(length, rest)| rest.split_at(u16::from_le_bytes(*length).into())));
    for run in addressed.chunk_by(|a, b| a.0 == b.0) {
        let (bytes, ends) = sorted.entry(run[0].0).or_default();
        bytes.reserve(run.iter().map(|(_, record)| record.len()).sum());
        for (_, record) in run {
            bytes.extend_from_slice(record);
            ends.push(bytes.len() as u32);
        }
    }
    sorted
}
