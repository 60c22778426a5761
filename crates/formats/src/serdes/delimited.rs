//! Tokenizes CSVSerDe, SimpleSerDe and LineSerDe.
//!
//! Regular lines are read from the places that the [`Scanner`] finds. Every other record, and every
//! verdict on a bad one, is left to the exact reader, so the two cannot disagree on what is bad.

use std::ops::Range;

use encoding_rs::UTF_8;
use fearless_simd::Level;

use super::scan::{Scan, Scanner};
use super::text_format::TextFormat;
use super::{counted, diagnose, names};
use crate::decode::excerpt;
use crate::decode::table::{Layout, Span, Table, Tokenizer, WholeRecord};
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
            [separator] => Some(Scanner::new(Level::new(), separator, format.quote)),
            _ => None,
        };
        let exact = Exact {
            format: format.clone(),
            dialect: format.dialect(),
            framing: LineFraming { bytes_max: usize::MAX, encoding: UTF_8, ..LineFraming::clone(&format.framing) },
            seen: Lookahead::default(),
            width: format.columns.len(),
            width_is_from_header: false,
        };
        Delimited { scanner, exact, header: None }
    }
}

impl WholeRecord for Exact {
    fn read_whole(&mut self, text: &[u8], place: Range<usize>, table: &mut Table) -> Result<(), String> {
        let (ending, fields) = self.split(&text[place.clone()], place.start, table);
        self.judge(ending, fields)
    }
}

impl Tokenizer for Delimited {
    fn as_whole(&mut self) -> Option<&mut dyn WholeRecord> {
        Some(&mut self.exact)
    }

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
            let mut scan = match &mut self.scanner {
                Some(scanner) => scanner.scan(text, at, table.room() * width),
                None => Scan::default(),
            };
            let mut rows = if is_all_regular(text, at, scan, width) { scan.newlines } else { 0 };
            loop {
                if rows == 0 {
                    rows = count_regular(text, at, scan.places, width);
                }
                rows = rows.min(table.room());
                if self.exact.framing.blank_row_separator.is_some() {
                    rows = count_filled(at, &scan.places[..rows * width], width);
                }
                let (regular, rest) = scan.places.split_at(rows * width);
                at = fill_spans(text, at, Scan { places: regular, ..scan }, width, quote, table.free());
                table.accept(rows);
                if at == text.len() || table.room() == 0 {
                    return at;
                }
                at = self.exact.record(text, at, table);
                (scan.places, rows) = (&rest[rest.iter().take_while(|&&place| (place as usize) < at).count()..], 0);
                if scan.places.len() < width {
                    break;
                }
            }
        }
        at
    }
}

/// Whether each line of the scan has `width` fields and is not empty, judged by one byte of each.
fn is_all_regular(text: &[u8], at: usize, scan: Scan, width: usize) -> bool {
    match scan.places.get(..scan.newlines * width) {
        Some(places) if width == 1 => count_regular(text, at, places, width) == scan.newlines,
        Some(places) => places.chunks_exact(width).all(|row| text[row[width - 1] as usize] == b'\n'),
        None => false,
    }
}

/// How many lines from `at` on have `width` fields and are not empty.
fn count_regular(text: &[u8], mut at: usize, places: &[u32], width: usize) -> usize {
    let is_regular = |row: &&[u32]| {
        let end = row[width - 1] as usize + 1;
        row.iter().position(|&place| text[place as usize] == b'\n') == Some(width - 1)
            && !without_line_end(&text[std::mem::replace(&mut at, end)..end]).is_empty()
    };
    places.chunks_exact(width).take_while(is_regular).count()
}

/// How many of these regular lines are too long to hold only separators and a line end.
fn count_filled(mut at: usize, places: &[u32], width: usize) -> usize {
    let is_filled = |row: &&[u32]| {
        let end = row[width - 1] as usize + 1;
        end - std::mem::replace(&mut at, end) > width + 1
    };
    places.chunks_exact(width).take_while(is_filled).count()
}

/// Makes a span of each field of the regular lines from `at` on, and returns where they end.
fn fill_spans(text: &[u8], at: usize, scan: Scan, width: usize, quote: Option<u8>, spans: &mut [Span]) -> usize {
    let Some((&first, later)) = scan.places.split_first() else { return at };
    let spans = &mut spans[..scan.places.len()];
    // Where fields are all alike this reads no text, and the compiler vectorizes it.
    let margin = u32::from(scan.any_quoted && !scan.any_plain);
    let between = |start: u32, end: u32| Span { start: start + margin, len: end - start - 2 * margin };
    spans[0] = between(at as u32, first);
    for ((span, &before), &end) in spans[1..].iter_mut().zip(scan.places).zip(later) {
        *span = between(before + 1, end);
    }
    if let Some(quote) = quote.filter(|_| scan.any_quoted && scan.any_plain) {
        for span in &mut *spans {
            let margin = u32::from(text[span.start as usize] == quote);
            *span = Span { start: span.start + margin, len: span.len - 2 * margin };
        }
    }
    for (row, places) in spans.chunks_exact_mut(width).zip(scan.places.chunks_exact(width)) {
        if text[places[width - 1] as usize - 1] == b'\r' {
            row[width - 1].len -= 1;
        }
    }
    scan.places[later.len()] as usize + 1
}

impl Exact {
    /// Reads the record at `at`, and returns where the next starts.
    fn record(&mut self, text: &[u8], at: usize, table: &mut Table) -> usize {
        let (line, mut next) = line_at(text, at);
        let (mut ending, mut fields) = self.split(line, at, table);
        let mut lines = 1;
        if line.is_empty() || self.framing.is_blank_row(line) || (fields != self.width && line.trim_ascii().is_empty())
        {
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
        WholeLines(Scanner::new(Level::new(), b'\n', None))
    }
}

impl WholeRecord for WholeLines {
    fn read_whole(&mut self, _: &[u8], place: Range<usize>, table: &mut Table) -> Result<(), String> {
        table.next_row().0[0] = Span::of(place);
        Ok(())
    }
}

impl Tokenizer for WholeLines {
    fn as_whole(&mut self) -> Option<&mut dyn WholeRecord> {
        Some(self)
    }

    fn fill(&mut self, text: &[u8], mut at: usize, table: &mut Table) -> usize {
        let last = [text.len() as u32];
        let ends = Some(self.0.scan(text, at, table.room()).places).filter(|ends| !ends.is_empty()).unwrap_or(&last);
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
