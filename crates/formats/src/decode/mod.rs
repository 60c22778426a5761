//! The decoder that every SerDe shares.
//!
//! A chunk's encoding is checked once. Then, a block of rows at a time, the SerDe's [`Tokenizer`] finds
//! the fields and each column's [`Builder`] reads its own. Rows that turn out bad are removed at the end.

pub(crate) mod columns;
mod digits;
mod messages;
mod origins;
pub(crate) mod spelling;
pub(crate) mod table;
pub(crate) mod translate;
mod window;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};

use crate::split::framing::{Framing, LineFraming, Lookahead, count_lines, line_at};
use crate::split::{Header, Mark, OVERSIZE_BYTES_KEPT};
use crate::{BadRecord, Chunk, Column, Decoded, Decoder, Type};
use columns::{Builder, Fields};
pub use origins::Origins;
use table::{Layout, Rejected, Span, Table, Tokenizer};

/// How much of a value a reason quotes.
const EXCERPT_CHARS_MAX: usize = 60;

pub(crate) const IS_UTF_16: &str =
    "the input is UTF-16, which cannot be read; convert it, as with iconv -f UTF-16 -t UTF-8";

pub(crate) const HAS_CARRIAGE_RETURNS: &str =
    "the lines end in a carriage return alone; convert them, as with tr '\\r' '\\n'";

/// A value in quotes for a message, shortened and with its control characters escaped.
pub(crate) fn excerpt(value: &[u8]) -> String {
    let text = String::from_utf8_lossy(&value[..value.len().min(EXCERPT_CHARS_MAX * 4 + 4)]);
    let mut chars = text.chars();
    let shown: String = chars.by_ref().take(EXCERPT_CHARS_MAX).collect();
    format!("{shown:?}{}", if chars.next().is_some() { "..." } else { "" })
}

/// A column that is built or checked.
struct Reader {
    index: usize,
    name: String,
    expected: String,
    is_wanted: bool,
    builder: Box<dyn Builder>,
}

pub(crate) struct TableDecoder {
    framing: Framing,
    tokenizer: Box<dyn Tokenizer>,
    declared: Layout,
    readers: Vec<Reader>,
    /// For each output column, its place in `readers`.
    outputs: Vec<usize>,
    table: Table,
}

impl TableDecoder {
    /// `reader` gives a type's builder, and what its values should be.
    pub fn new(
        framing: Framing,
        tokenizer: Box<dyn Tokenizer>,
        columns: &[Column],
        wanted: &[usize],
        reader: impl Fn(Type) -> (Box<dyn Builder>, String),
    ) -> TableDecoder {
        let mut readers = Vec::new();
        for (index, column) in columns.iter().enumerate() {
            let is_wanted = wanted.contains(&index);
            if is_wanted || column.ty != Type::String {
                let (builder, expected) = reader(column.ty);
                readers.push(Reader { index, name: column.name.clone(), expected, is_wanted, builder });
            }
        }
        let place = |&index| readers.iter().position(|reader| reader.index == index).expect("a declared column");
        let outputs = wanted.iter().map(place).collect();
        let declared = Layout::declared(columns.len());
        TableDecoder { framing, tokenizer, declared, readers, outputs, table: Table::default() }
    }

    /// The layout that the chunk's header gives, or why none of its records can be read.
    fn begin(&mut self, chunk: &Chunk) -> Result<Option<Layout>, String> {
        let Framing::Lines(framing) = &self.framing else { return self.tokenizer.begin(None) };
        let encoding = framing.encoding;
        let header = match (chunk.mark, &chunk.header) {
            (Some(Mark::Utf16), _) => return Err(IS_UTF_16.into()),
            (Some(Mark::CarriageReturns), _) => return Err(HAS_CARRIAGE_RETURNS.into()),
            (Some(Mark::Utf8), _) if encoding != UTF_8 => {
                return Err(format!("the input is marked as UTF-8, but encoding is \"{}\"", encoding.name()));
            }
            (_, Some(Header::TooLong)) => return Err(too_long("header", framing)),
            (_, Some(Header::Line(line))) => Some(strictly(encoding, line).ok_or_else(|| invalid("header", encoding))?),
            (_, None) => None,
        };
        self.tokenizer.begin(header.as_deref())
    }

    /// Fills the builders, and returns the reason for each row that has a bad field.
    fn read(&mut self, text: &[u8], mut wholes: &[Range<usize>], layout: Option<&Layout>) -> BTreeMap<usize, String> {
        let layout = layout.unwrap_or(&self.declared);
        let mut bad_rows = BTreeMap::new();
        let mut bad_fields: Vec<(usize, Span)> = Vec::new();
        let mut at = 0;
        while at < text.len() {
            at = match (wholes.first(), self.tokenizer.as_whole()) {
                (Some(whole), Some(reader)) if whole.start == at => {
                    let outcome = reader.read_whole(text, whole.clone(), &mut self.table);
                    self.table.conclude(1, outcome);
                    wholes = &wholes[1..];
                    whole.end + 1
                }
                (next, _) => {
                    self.tokenizer.fill(&text[..next.map_or(text.len(), |next| next.start)], at, &mut self.table)
                }
            };
            let rows_expected = self.table.rows * text.len() / at;
            let (first_row, spans, rewritten) = self.table.take_block();
            for reader in &mut self.readers {
                if reader.is_wanted && first_row == 0 {
                    reader.builder.reserve(rows_expected + rows_expected / 16);
                }
                let field = layout.field_of_column[reader.index];
                let fields = Fields { text, rewritten, spans, width: layout.width, field, first_row };
                reader.builder.append(fields, &mut bad_fields);
                if !reader.is_wanted {
                    reader.builder.clear();
                }
                for (row, span) in bad_fields.drain(..) {
                    let value = excerpt(span.bytes(text, rewritten));
                    let reason = || format!("column \"{}\": {value} is not {}", reader.name, reader.expected);
                    bad_rows.entry(row).or_insert_with(reason);
                }
            }
        }
        bad_rows
    }

    fn reject_all(&mut self, chunk: &Chunk, reason: &str) {
        let Framing::Lines(framing) = &self.framing else { unreachable!("only lines have a header or a mark") };
        for record in records(framing, &chunk.bytes) {
            match record.trim_ascii() {
                [] => self.table.skip(1),
                _ => self.table.conclude(count_lines(record), Err(reason.to_owned())),
            }
        }
    }

    /// Makes the record that holds `line` bad for this reason, whatever was made of it.
    fn condemn(&mut self, line: usize, reason: String, bad_rows: &mut BTreeMap<usize, String>) {
        let table = &mut self.table;
        let row = table.row_lines.rows_before(line, table.rows);
        if row < table.rows && table.row_lines.lines_of(row).contains(&line) {
            bad_rows.insert(row, reason);
            return;
        }
        match table.rejected.range_mut(..=line).next_back() {
            Some((first, rejected)) if line < first + rejected.lines => rejected.reason = reason,
            _ => _ = table.rejected.insert(line, Rejected { lines: 1, reason }),
        }
    }

    fn finish_columns(&mut self, text: Bytes, dropped: &[usize]) -> Vec<ArrayRef> {
        let mut texts = vec![Buffer::from(text)];
        if !self.table.rewritten.is_empty() {
            texts.push(Buffer::from_vec(std::mem::take(&mut self.table.rewritten)));
        }
        let texts: Arc<[Buffer]> = texts.into();
        let mut built = vec![None; self.readers.len()];
        let finish = |&place: &usize| {
            built[place].get_or_insert_with(|| self.readers[place].builder.finish(dropped, &texts)).clone()
        };
        self.outputs.iter().map(finish).collect()
    }

    fn account(&mut self, chunk: &Chunk, bad_rows: BTreeMap<usize, String>, dropped: &[usize]) -> Decoded {
        let Table { rows, line: lines, .. } = self.table;
        let row_lines = std::mem::take(&mut self.table.row_lines);
        let mut rejected = std::mem::take(&mut self.table.rejected);
        for (row, reason) in bad_rows {
            let lines = row_lines.lines_of(row);
            rejected.insert(lines.start, Rejected { lines: lines.len(), reason });
        }
        let good_rows_before = |&line| {
            let rows_before = row_lines.rows_before(line, rows);
            rows_before - dropped.partition_point(|&row| row < rows_before)
        };
        let places: Vec<usize> = rejected.keys().map(good_rows_before).collect();

        let (width, limited) = match &self.framing {
            Framing::Fixed(width) => (Some(*width), None),
            Framing::Lines(framing) => (None, Some(framing)),
        };
        let mut bad = Vec::new();
        if let (Some(bytes), Some(framing)) = (chunk.oversize.clone(), limited) {
            bad.push(BadRecord {
                line: chunk.lines_skipped,
                rows_before: 0,
                bytes,
                reason: too_long("record", framing),
            });
        }
        let first_line = chunk.lines_skipped + bad.len() as u64;
        let mut origins = Origins::new(chunk.bytes.clone(), width, first_line, row_lines, dropped);
        origins.envelopes = chunk.envelopes.clone();
        for ((line, Rejected { lines, reason }), rows_before) in rejected.into_iter().zip(places) {
            let whole = origins.lines(line..line + lines);
            let record = match limited {
                Some(framing) if framing.is_too_long(whole) => &whole[..OVERSIZE_BYTES_KEPT.min(framing.bytes_max)],
                _ => origins.record(line..line + lines),
            };
            let bytes = Bytes::copy_from_slice(record);
            bad.push(BadRecord { line: first_line + line as u64, rows_before, bytes, reason });
        }
        Decoded {
            columns: Vec::new(),
            rows: rows - dropped.len(),
            lines: first_line + lines as u64,
            bad,
            deleted: Vec::new(),
            skipped: 0,
            origins,
        }
    }
}

impl Decoder for TableDecoder {
    fn decode(&mut self, chunk: &Chunk) -> Decoded {
        let Checked { text, mut faults, multiline_starts, wholes } = match (&self.framing, &chunk.envelopes) {
            (framing, Some(envelopes)) => {
                messages::check(framing, &chunk.bytes, envelopes, self.tokenizer.as_whole().is_some())
            }
            (Framing::Lines(framing), None) => check(framing, &chunk.bytes),
            (Framing::Fixed(_), None) => Checked { text: chunk.bytes.clone(), ..Checked::default() },
        };
        assert!(text.len() < Span::REWRITTEN as usize, "a chunk is too big for 31-bit offsets");
        let layout = self.begin(chunk);
        self.table.begin(layout.iter().flatten().next().unwrap_or(&self.declared).width);
        self.table.multiline_starts = multiline_starts;
        let mut bad_rows = BTreeMap::new();
        match layout {
            Ok(layout) => bad_rows = self.read(&text, &wholes, layout.as_ref()),
            Err(reason) => {
                self.reject_all(chunk, &reason);
                faults.retain(|fault| fault.is_oversize);
            }
        }
        for fault in faults {
            self.condemn(fault.line, fault.reason, &mut bad_rows);
        }
        let dropped: Vec<usize> = bad_rows.keys().copied().collect();
        Decoded { columns: self.finish_columns(text, &dropped), ..self.account(chunk, bad_rows, &dropped) }
    }
}

/// A line that is bad whatever its fields are.
struct Fault {
    line: usize,
    reason: String,
    is_oversize: bool,
}

#[derive(Default)]
struct Checked {
    /// The chunk line for line, in UTF-8 except in the lines of `faults`.
    text: Bytes,
    faults: Vec<Fault>,
    multiline_starts: Option<Vec<usize>>,
    /// The messages that are not plain lines. A line feed follows each.
    wholes: Vec<Range<usize>>,
}

/// Applies the encoding and the size limit.
fn check(framing: &LineFraming, bytes: &Bytes) -> Checked {
    let encoding = framing.encoding;
    let (text, is_valid) = if encoding == UTF_8 {
        (bytes.clone(), simdutf8::basic::from_utf8(bytes).is_ok())
    } else {
        match encoding.decode_without_bom_handling(bytes) {
            (Cow::Borrowed(_), had_errors) => (bytes.clone(), !had_errors),
            (Cow::Owned(text), had_errors) => (Bytes::from(text), !had_errors),
        }
    };
    let mut checked = Checked { text, ..Checked::default() };
    let mut at = 0;
    for line in 0..if is_valid { 0 } else { count_lines(bytes) } {
        let (content, next) = line_at(bytes, at);
        if strictly(encoding, content).is_none() {
            checked.faults.push(Fault { line, reason: invalid("record", encoding), is_oversize: false });
        }
        at = next;
    }
    // The limit counts bytes as they came, so it is applied here and not to the transcoded text.
    if bytes.len() > framing.bytes_max {
        let (mut line, mut starts) = (0, Vec::new());
        for record in records(framing, bytes) {
            let lines = count_lines(record);
            if framing.is_too_long(record) {
                checked.faults.push(Fault { line, reason: too_long("record", framing), is_oversize: true });
            } else if lines > 1 {
                starts.push(line);
            }
            line += lines;
        }
        checked.multiline_starts = Some(starts);
    }
    checked
}

/// Each record with its line end.
fn records<'a>(framing: &'a LineFraming, bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let (mut at, mut seen) = (0, Lookahead::default());
    std::iter::from_fn(move || {
        let end = framing.record_end(bytes, at, None, &mut seen).filter(|&end| end > at)?;
        Some(&bytes[std::mem::replace(&mut at, end)..end])
    })
}

pub(crate) fn strictly<'a>(encoding: &'static Encoding, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
    encoding.decode_without_bom_handling_and_without_replacement(bytes)
}

fn invalid(what: &str, encoding: &'static Encoding) -> String {
    let example = if encoding == UTF_8 { "GBK" } else { "UTF-8" };
    let name = encoding.name();
    format!("the {what} is not valid {name}; set the input's encoding, as in encoding = \"{example}\"")
}

fn too_long(what: &str, framing: &LineFraming) -> String {
    format!("the {what} is too long: maxRecordSize is {} bytes", framing.bytes_max)
}
