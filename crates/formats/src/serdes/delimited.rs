//! Tokenizes CSVSerDe, SimpleSerDe and LineSerDe.
//!
//! Regular lines are read from the places that the [`Scanner`] finds. Every other record, and every
//! verdict on a bad one, is left to the exact reader, so the two cannot disagree on what is bad.

use encoding_rs::UTF_8;

use super::scan::Scanner;
use super::text_format::TextFormat;
use super::{counted, diagnose, names};
use crate::decode::excerpt;
use crate::decode::table::{Layout, Span, Table, Tokenizer};
use crate::split::framing::{Dialect, LineEnd, LineFraming, Lookahead, count_lines, line_at, without_line_end};

pub(super) struct Delimited {
    /// `None` if the separator is longer than a byte.
    scanner: Option<Scanner>,
    exact: Exact,
    /// The last header seen, and what it gave.
    header: Option<(String, Result<Layout, String>)>,
}

/// Reads any record, one field at a time.
struct Exact {
    format: TextFormat,
    dialect: Dialect,
    /// That of the decoded text, to which the size limit has been applied already.
    framing: LineFraming,
    seen: Lookahead,
    width: usize,
    width_is_from_header: bool,
}

impl Delimited {
    pub fn new(format: &TextFormat) -> Delimited {
        let scanner = match *format.separator.as_bytes() {
            [separator] => Some(Scanner::new(separator, format.quote)),
            _ => None,
        };
        let exact = Exact {
            format: format.clone(),
            dialect: format.dialect(),
            framing: LineFraming {
                bytes_max: usize::MAX,
                encoding: UTF_8,
                multiline: format.framing.multiline.clone(),
            },
            seen: Lookahead::default(),
            width: format.columns.len(),
            width_is_from_header: false,
        };
        Delimited { scanner, exact, header: None }
    }
}

impl Tokenizer for Delimited {
    fn begin(&mut self, header: Option<&str>) -> Result<Option<Layout>, String> {
        let exact = &mut self.exact;
        let layout = header.map(|header| {
            self.header.take_if(|(known, _)| known != header);
            self.header.get_or_insert_with(|| (header.to_owned(), match_header(&exact.format, header))).1.clone()
        });
        let layout = layout.transpose()?;
        exact.seen = Lookahead::default();
        exact.width = layout.as_ref().map_or(exact.format.columns.len(), |layout| layout.width);
        exact.width_is_from_header = layout.is_some();
        Ok(layout)
    }

    fn fill(&mut self, text: &[u8], mut at: usize, table: &mut Table) -> usize {
        let (width, quote) = (self.exact.width, self.exact.dialect.quote);
        while at < text.len() && table.room() > 0 {
            let mut places = match &mut self.scanner {
                Some(scanner) => scanner.scan(text, at, table.room() * width),
                None => &[],
            };
            loop {
                let rows = regular_rows(text, &mut at, places, width, quote, table.free());
                table.accept(rows);
                if at == text.len() || table.room() == 0 {
                    return at;
                }
                at = self.exact.record(text, at, table);
                places = &places[rows * width..];
                places = &places[places.iter().take_while(|&&place| (place as usize) < at).count()..];
                if places.len() < width {
                    break;
                }
            }
        }
        at
    }
}

/// Fills `rows` from the delimiters at `places` for as long as each line has `width` fields and is not
/// empty. Moves `at` past those lines and returns their number.
fn regular_rows(
    text: &[u8],
    at: &mut usize,
    places: &[u32],
    width: usize,
    quote: Option<u8>,
    rows: &mut [Span],
) -> usize {
    let quote = quote.map_or(u32::MAX, u32::from);
    let (mut line_start, mut count) = (*at as u32, 0);
    let unquoted = |start: u32, end: u32| {
        let quoted = u32::from(u32::from(text[start as usize]) == quote);
        Span { start: start + quoted, len: end - start - 2 * quoted }
    };
    for (row, places) in rows.chunks_exact_mut(width).zip(places.chunks_exact(width)) {
        let (Some((last, others)), Some((&newline, separators))) = (row.split_last_mut(), places.split_last()) else {
            break;
        };
        let (mut start, mut is_regular) = (line_start, text[newline as usize] == b'\n');
        for (span, &end) in others.iter_mut().zip(separators) {
            is_regular &= text[end as usize] != b'\n';
            *span = unquoted(start, end);
            start = end + 1;
        }
        let end = newline - u32::from(newline > start && text[newline as usize - 1] == b'\r');
        if !is_regular || end == line_start {
            break;
        }
        *last = unquoted(start, end);
        (line_start, count) = (newline + 1, count + 1);
    }
    *at = line_start as usize;
    count
}

impl Exact {
    /// Reads the record at `at`, and returns where the next starts.
    fn record(&mut self, text: &[u8], at: usize, table: &mut Table) -> usize {
        let (line, mut next) = line_at(text, at);
        let (mut ending, mut fields) = self.split(line, at, table);
        let mut lines = 1;
        if line.is_empty() || (fields != self.width && line.trim_ascii().is_empty()) {
            table.skip(1);
            return next;
        }
        if ending == LineEnd::Open
            && table.multiline_starts.as_ref().is_none_or(|starts| starts.binary_search(&table.line).is_ok())
            && let Some(end) = self.framing.record_end(text, at, None, &mut self.seen).filter(|&end| end > next)
        {
            (ending, fields) = self.split(without_line_end(&text[at..end]), at, table);
            (lines, next) = (count_lines(&text[at..end]), end);
        }
        table.conclude(lines, self.judge(ending, fields));
        next
    }

    /// Puts the fields of the record at `at` in the next row, and returns how it ends and their number.
    fn split(&self, record: &[u8], at: usize, table: &mut Table) -> (LineEnd, usize) {
        let (row, rewritten) = table.next_row();
        let mut fields = 0;
        let ending = self.dialect.fields(record, false, |range, doubled| {
            if let Some(span) = row.get_mut(fields) {
                *span = Span::of(at + range.start..at + range.end);
                if let Some(quote) = self.dialect.quote.filter(|_| doubled) {
                    let start = rewritten.len();
                    undouble(&record[range], quote, rewritten);
                    *span = Span::rewritten(start, rewritten);
                }
            }
            fields += 1;
        });
        (ending, fields)
    }

    fn judge(&self, ending: LineEnd, fields: usize) -> Result<(), String> {
        match ending {
            LineEnd::Closed if fields == self.width => Ok(()),
            LineEnd::Closed => {
                let (owner, unit) = if self.width_is_from_header { ("header", "field") } else { ("stream", "column") };
                let (found, expected) = (counted(fields, "field"), counted(self.width, unit));
                Err(format!("the record has {found}, but the {owner} has {expected}"))
            }
            LineEnd::Open => Err(format!("the quote that opens field {} is never closed", fields + 1)),
            LineEnd::Broken => Err(format!(
                "field {} has text after its closing quote; a quote inside a quoted field must be doubled",
                fields + 1
            )),
        }
    }
}

fn undouble(mut field: &[u8], quote: u8, out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr(quote, field) {
        out.extend_from_slice(&field[..=at]);
        field = &field[at + 2..];
    }
    out.extend_from_slice(field);
}

/// The text of each field of a record, or `None` if its quoting is wrong.
pub(super) fn field_texts(dialect: &Dialect, record: &str) -> Option<Vec<String>> {
    let mut fields = Vec::new();
    let ending = dialect.fields(record.as_bytes(), false, |range, doubled| {
        let mut text = Vec::new();
        match dialect.quote.filter(|_| doubled) {
            Some(quote) => undouble(record[range].as_bytes(), quote, &mut text),
            None => text.extend_from_slice(record[range].as_bytes()),
        }
        fields.push(String::from_utf8_lossy(&text).into_owned());
    });
    (ending == LineEnd::Closed).then_some(fields)
}

fn match_header(format: &TextFormat, header: &str) -> Result<Layout, String> {
    let fault = |what: String, cause: Option<String>| {
        let cause = cause.map_or(String::new(), |cause| format!("; {cause}"));
        format!("the header {} {what}{cause}", excerpt(header.as_bytes()))
    };
    let Some(fields) = field_texts(&format.dialect(), header) else {
        return Err(fault("has a stray quote".into(), diagnose::other_separator(format, header)));
    };
    let mut field_of_column = Vec::new();
    for column in format.columns.iter() {
        let mut places = (0..fields.len()).filter(|&place| names(column, &fields[place]));
        match (places.next(), places.next()) {
            (Some(place), None) => field_of_column.push(place),
            (Some(_), Some(_)) => return Err(fault(format!("has the column \"{}\" twice", column.name), None)),
            (None, _) => {
                let cause = diagnose::missing_from_header(format, header, &fields, column);
                return Err(fault(format!("has no column \"{}\"", column.name), cause));
            }
        }
    }
    Ok(Layout { width: fields.len(), field_of_column })
}

/// Makes each line, empty or not, a row of one field.
pub(super) struct WholeLines(Scanner);

impl WholeLines {
    pub fn new() -> WholeLines {
        WholeLines(Scanner::new(b'\n', None))
    }
}

impl Tokenizer for WholeLines {
    fn fill(&mut self, text: &[u8], mut at: usize, table: &mut Table) -> usize {
        let last = [text.len() as u32];
        let ends = Some(self.0.scan(text, at, table.room())).filter(|ends| !ends.is_empty()).unwrap_or(&last);
        let mut rows = 0;
        for (span, &end) in table.free().iter_mut().zip(ends) {
            let line = &text[at..end as usize];
            *span = Span::of(at..at + line.len() - usize::from(line.last() == Some(&b'\r')));
            (at, rows) = (end as usize + 1, rows + 1);
        }
        table.accept(rows);
        at.min(text.len())
    }
}
