//! Finds the record that a row came from. Only departures from "row n is line n" are stored.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::split::Envelopes;
use crate::split::framing::without_line_end;
use crate::{BadRecord, Chunk};

/// From `row` on, rows follow each other line by line.
#[derive(Clone, Copy, Debug)]
struct Anchor {
    row: usize,
    line: usize,
    /// The lines of each such row. More than one only when another anchor follows at the next row.
    height: usize,
}

/// The lines of each row that a tokenizer gave.
#[derive(Clone, Debug, Default)]
pub(crate) struct RowLines(Vec<Anchor>);

impl RowLines {
    pub fn anchor(&mut self, row: usize, line: usize, height: usize) {
        self.0.pop_if(|last| last.row == row);
        self.0.push(Anchor { row, line, height });
    }

    pub fn lines_of(&self, row: usize) -> Range<usize> {
        let before = self.0[..self.0.partition_point(|anchor| anchor.row <= row)].last();
        let (line, height) = before.map_or((row, 1), |anchor| (anchor.line + row - anchor.row, anchor.height));
        line..line + height
    }

    /// How many of the first `rows` rows end at or before the start of `line`.
    pub fn rows_before(&self, line: usize, rows: usize) -> usize {
        let index = self.0.partition_point(|anchor| anchor.line <= line);
        let reached = self.0[..index].last().map_or(line, |anchor| anchor.row + (line - anchor.line) / anchor.height);
        reached.min(self.0.get(index).map_or(rows, |next| next.row))
    }
}

/// Where the rows of a chunk came from, so that a later stage can make a dead letter of one.
/// It keeps the chunk in memory.
#[derive(Clone, Debug, Default)]
pub struct Origins {
    bytes: Bytes,
    /// The length of each record, if they are not lines.
    width: Option<usize>,
    /// The lines of the chunk that come before `bytes`.
    first_line: u64,
    row_lines: RowLines,
    /// For each row that was found bad after tokenizing, the number of good rows before it.
    dropped_after: Box<[usize]>,
    line_starts: OnceLock<Box<[u32]>>,
    /// If the rows were made from other rows: the one that each was made from.
    picked: Option<Arc<Vec<u32>>>,
    /// Set if each line is a message.
    pub(crate) envelopes: Option<Arc<Envelopes>>,
    speller: Option<Arc<Speller>>,
}

/// Gives the record on a line, in a format whose bytes do not lie row by row.
struct Speller(Box<dyn Fn(usize) -> Bytes + Send + Sync>);

impl std::fmt::Debug for Speller {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Speller")
    }
}

impl Origins {
    pub(crate) fn new(bytes: Bytes, width: Option<usize>, first_line: u64, rows: RowLines, dropped: &[usize]) -> Self {
        let dropped_after = dropped.iter().enumerate().map(|(earlier, row)| row - earlier).collect();
        Origins { bytes, width, first_line, row_lines: rows, dropped_after, ..Origins::default() }
    }

    /// For rows of one line each, whose records `spell` makes on demand. The lines `dropped` gave no row.
    pub fn spelt(dropped: &[usize], spell: impl Fn(usize) -> Bytes + Send + Sync + 'static) -> Self {
        let speller = Some(Arc::new(Speller(Box::new(spell))));
        Origins { speller, ..Origins::new(Bytes::new(), None, 0, RowLines::default(), dropped) }
    }

    /// Of a chunk of messages, as if each were a row.
    pub(crate) fn of_messages(chunk: &Chunk) -> Self {
        Origins { bytes: chunk.bytes.clone(), envelopes: chunk.envelopes.clone(), ..Origins::default() }
    }

    /// For the rows that were made from these rows of this.
    pub(crate) fn pick(self, rows: Vec<u32>) -> Self {
        Origins { picked: Some(Arc::new(rows)), ..self }
    }

    /// What users call a line of the chunk, given the partition's lines before it: its number from 1, or the offset
    /// of a message.
    pub fn number(&self, lines_before: u64, line: u64) -> u64 {
        self.envelopes.as_ref().map_or(lines_before + line + 1, |envelopes| envelopes.each[line as usize].offset)
    }

    /// The first line of a row, counted from 0 within the chunk, and its record without the line end.
    /// The first call makes one pass over the chunk.
    pub fn locate(&self, row: usize) -> (u64, Bytes) {
        if let Some(Speller(spell)) = self.speller.as_deref() {
            let line = self.lines_of(row).start;
            return (line as u64, spell(line));
        }
        let (line, record) = self.find(row);
        (line, self.bytes.slice_ref(record))
    }

    pub(crate) fn find(&self, row: usize) -> (u64, &[u8]) {
        (self.line_of(row), self.record(self.lines_of(row)))
    }

    pub(crate) fn line_of(&self, row: usize) -> u64 {
        self.first_line + self.lines_of(row).start as u64
    }

    fn lines_of(&self, row: usize) -> Range<usize> {
        let row = self.picked.as_ref().map_or(row, |picked| picked[row] as usize);
        self.row_lines.lines_of(row + self.dropped_after.partition_point(|&good| good <= row))
    }

    /// Puts bad records in order, and tells each how many of the `rows` come before it.
    pub(crate) fn place(&self, bad: &mut [BadRecord], rows: usize) {
        bad.sort_by_key(|bad| bad.line);
        let mut before = 0;
        for bad in bad {
            before += (before..rows).take_while(|&row| self.line_of(row) < bad.line).count();
            bad.rows_before = before;
        }
    }

    /// These lines with their line ends.
    pub(crate) fn lines(&self, lines: Range<usize>) -> &[u8] {
        if let Some(envelopes) = &self.envelopes {
            return &self.bytes[envelopes.place(lines.start)];
        }
        let start_of = |line: usize| match self.width {
            Some(width) => (line * width).min(self.bytes.len()),
            None => self.line_starts().get(line).map_or(self.bytes.len(), |&start| start as usize),
        };
        &self.bytes[start_of(lines.start)..start_of(lines.end)]
    }

    pub(crate) fn record(&self, lines: Range<usize>) -> &[u8] {
        if self.width.is_some() || self.envelopes.is_some() {
            self.lines(lines)
        } else {
            without_line_end(self.lines(lines))
        }
    }

    fn line_starts(&self) -> &[u32] {
        self.line_starts.get_or_init(|| {
            std::iter::once(0).chain(memchr::memchr_iter(b'\n', &self.bytes).map(|at| at as u32 + 1)).collect()
        })
    }
}
