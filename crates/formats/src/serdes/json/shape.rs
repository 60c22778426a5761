//! The text between the values of a record, which the records that follow are likely to repeat.

use std::ops::Range;

use fearless_simd::Simd;

use super::marks::Marks;
use super::{Target, value};
use crate::decode::table::Span;

/// Text that must come next.
#[derive(Clone, Default)]
struct Literal {
    /// Its first sixteen bytes, and which bits of them it has.
    head: u128,
    mask: u128,
    length: usize,
    /// Where all of it is in [`Shape::bytes`].
    start: usize,
}

/// A value and the text before it.
struct Step {
    before: Literal,
    target: Target,
    depth: usize,
}

#[derive(Default)]
pub(super) struct Shape {
    bytes: Vec<u8>,
    steps: Vec<Step>,
    /// What follows the last value, with the line feed.
    ending: Literal,
    /// While it is being noted: where the last value ended, or `None` if the record cannot serve as a shape.
    noted_until: Option<usize>,
}

impl Shape {
    pub fn begin(&mut self, record_start: usize) {
        self.bytes.clear();
        self.steps.clear();
        self.noted_until = Some(record_start);
    }

    pub fn add(&mut self, text: &[u8], value: Range<usize>, target: Target, depth: usize) {
        if let Some(from) = self.noted_until {
            let before = self.literal(&text[from..value.start]);
            self.steps.push(Step { before, target, depth });
            self.noted_until = Some(value.end);
        }
    }

    pub fn spoil(&mut self) {
        self.noted_until = None;
    }

    /// Notes the rest of the record, with which `text` ends, and says whether the shape can be used.
    pub fn finish(&mut self, text: &[u8]) -> bool {
        let Some(from) = self.noted_until.filter(|_| text.ends_with(b"\n")) else { return false };
        self.ending = self.literal(&text[from..]);
        true
    }

    fn literal(&mut self, bytes: &[u8]) -> Literal {
        let (mut head, start) = ([0; 16], self.bytes.len());
        let length = bytes.len().min(head.len());
        head[..length].copy_from_slice(&bytes[..length]);
        self.bytes.extend_from_slice(bytes);
        let mask = u128::MAX.unbounded_shr(128 - 8 * length as u32);
        Literal { head: u128::from_le_bytes(head), mask, length: bytes.len(), start }
    }

    /// Where `literal` ends, if it is at `at`.
    #[inline(always)]
    fn pass(&self, literal: &Literal, text: &[u8], at: usize) -> Option<usize> {
        let matches = match text.get(at..at + 16).and_then(<[u8]>::first_chunk) {
            Some(window) if literal.length <= 16 => u128::from_le_bytes(*window) & literal.mask == literal.head,
            _ => text[at..].starts_with(&self.bytes[literal.start..][..literal.length]),
        };
        matches.then_some(at + literal.length)
    }

    /// Reads the record at `at` into `row` if it has this shape, and returns where the next starts.
    #[inline(always)]
    pub fn read<S: Simd>(
        &self,
        simd: S,
        text: &[u8],
        marks: &Marks,
        mut at: usize,
        row: &mut [Span],
        rewritten: &mut Vec<u8>,
    ) -> Option<usize> {
        for step in &self.steps {
            at = self.pass(&step.before, text, at)?;
            let (span, end) = match *text.get(at)? {
                b'"' if let Some(end) = marks.string_end(text, at)
                    && end > at + 2 =>
                {
                    (Span::of(at + 1..end - 1), end)
                }
                b'1'..=b'9' if let Some(end) = marks.digits_end(text, at) => (Span::of(at..end), end),
                b'{' if step.target.has_columns_inside => return None,
                _ => other_value(simd, text, at, step.depth, rewritten)?,
            };
            if let Some(column) = step.target.column {
                row[column] = span;
            }
            at = end;
        }
        self.pass(&self.ending, text, at)
    }
}

/// Kept out of line so that the loop over the commonest values has its registers to itself.
#[inline(never)]
fn other_value<S: Simd>(
    simd: S,
    text: &[u8],
    at: usize,
    depth: usize,
    rewritten: &mut Vec<u8>,
) -> Option<(Span, usize)> {
    simd.vectorize(
        #[inline(always)]
        || value(simd, text, at, depth, rewritten).ok(),
    )
}
