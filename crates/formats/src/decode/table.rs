//! What passes between a tokenizer and the column builders: where each field of a block of rows lies.

use std::collections::BTreeMap;
use std::ops::Range;

use super::origins::RowLines;

/// A block is small enough that its text and spans are still in the fastest cache for each column's pass.
const BLOCK_ROWS_MAX: usize = 256;
const BLOCK_SPANS_MAX: usize = 4096;

/// Where a value lies: in the chunk's text or, with [`Span::REWRITTEN`] set, among rewritten values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: u32,
    pub len: u32,
}

impl Span {
    pub const REWRITTEN: u32 = 1 << 31;
    /// Any span without length is NULL. This one starts at 0, as no value that follows a key does.
    pub const NULL: Span = Span { start: 0, len: 0 };
    /// The one span without length that is not NULL.
    pub const EMPTY_STRING: Span = Span { start: Span::REWRITTEN, len: 0 };

    #[inline(always)]
    pub fn of(range: Range<usize>) -> Span {
        Span { start: range.start as u32, len: (range.end - range.start) as u32 }
    }

    /// The span of what has been added to `rewritten` since it was `start` bytes long.
    pub fn rewritten(start: usize, rewritten: &[u8]) -> Span {
        Span { start: start as u32 | Span::REWRITTEN, len: (rewritten.len() - start) as u32 }
    }

    pub fn bytes<'a>(self, text: &'a [u8], rewritten: &'a [u8]) -> &'a [u8] {
        let source = if self.start < Span::REWRITTEN { text } else { rewritten };
        &source[(self.start & !Span::REWRITTEN) as usize..][..self.len as usize]
    }
}

/// Which field of a row each column is.
#[derive(Clone)]
pub(crate) struct Layout {
    /// The fields in a row.
    pub width: usize,
    pub field_of_column: Vec<usize>,
}

impl Layout {
    pub fn declared(columns: usize) -> Layout {
        Layout { width: columns, field_of_column: (0..columns).collect() }
    }
}

/// Finds the fields of records.
///
/// String columns are not validated again, so in a line that is valid UTF-8 every span must start and
/// end between characters, and rewritten values must be valid too.
pub(crate) trait Tokenizer: Send {
    /// Prepares for a chunk, or says why none of its records can be read.
    fn begin(&mut self, _header: Option<&str>) -> Result<Option<Layout>, String> {
        Ok(None)
    }

    /// Reads at least one record from `at` on, and no more than the block can take. Returns where it stopped.
    fn fill(&mut self, text: &[u8], at: usize, table: &mut Table) -> usize;

    /// `None` if a line break in a message means no more than a tab does.
    fn as_whole(&mut self) -> Option<&mut dyn WholeRecord> {
        None
    }
}

/// Reads a message that [`Tokenizer::fill`] would split or skip.
pub(crate) trait WholeRecord {
    /// Puts the fields of `text[place]` in the table's next row, or says why it is bad.
    fn read_whole(&mut self, text: &[u8], place: Range<usize>, table: &mut Table) -> Result<(), String>;
}

/// A record that gives no row.
pub(crate) struct Rejected {
    pub lines: usize,
    pub reason: String,
}

/// The current block of rows, and the account of the chunk's lines so far.
#[derive(Default)]
pub(crate) struct Table {
    /// Row after row of `width` spans; the first `block_rows` are filled.
    spans: Vec<Span>,
    width: usize,
    block_rows: usize,
    block_rows_max: usize,
    /// Values whose escapes have been undone.
    pub rewritten: Vec<u8>,
    /// The rows and the lines that the chunk has had.
    pub rows: usize,
    pub line: usize,
    pub row_lines: RowLines,
    /// By first line.
    pub rejected: BTreeMap<usize, Rejected>,
    /// The lines at which records of several lines start, if the size limit has already decided that.
    pub multiline_starts: Option<Vec<usize>>,
}

impl Table {
    pub fn begin(&mut self, width: usize) {
        let block_rows_max = (BLOCK_SPANS_MAX / width).clamp(1, BLOCK_ROWS_MAX);
        let mut spans = std::mem::take(&mut self.spans);
        spans.resize(block_rows_max * width, Span::NULL);
        *self = Table { spans, width, block_rows_max, ..Table::default() };
    }

    /// How many more rows the block can take.
    #[inline(always)]
    pub fn room(&self) -> usize {
        self.block_rows_max - self.block_rows
    }

    /// The rows that the block can still take, holding stale spans.
    #[inline(always)]
    pub fn free(&mut self) -> &mut [Span] {
        &mut self.spans[self.block_rows * self.width..]
    }

    /// The next row, all NULL, and the rewritten values.
    #[inline(always)]
    pub fn next_row(&mut self) -> (&mut [Span], &mut Vec<u8>) {
        let row = &mut self.spans[self.block_rows * self.width..][..self.width];
        row.fill(Span::NULL);
        (row, &mut self.rewritten)
    }

    /// Keeps the next `rows` rows, each of one line.
    #[inline(always)]
    pub fn accept(&mut self, rows: usize) {
        self.block_rows += rows;
        self.rows += rows;
        self.line += rows;
    }

    /// Keeps the next row, which came from `lines` lines, or rejects its record.
    pub fn conclude(&mut self, lines: usize, outcome: Result<(), String>) {
        match outcome {
            Ok(()) if lines == 1 => self.accept(1),
            Ok(()) => {
                self.row_lines.anchor(self.rows, self.line, lines);
                self.accept(1);
                self.skip(lines - 1);
            }
            Err(reason) => {
                self.rejected.insert(self.line, Rejected { lines, reason });
                self.skip(lines);
            }
        }
    }

    /// Passes over lines that give no row.
    pub fn skip(&mut self, lines: usize) {
        self.line += lines;
        self.row_lines.anchor(self.rows, self.line, 1);
    }

    /// Ends the block, and returns the number of its first row and its spans.
    pub fn take_block(&mut self) -> (usize, &[Span], &[u8]) {
        let rows = std::mem::take(&mut self.block_rows);
        (self.rows - rows, &self.spans[..rows * self.width], &self.rewritten)
    }
}
