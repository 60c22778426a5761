//! What a kernel is given, and the loops that keep its NULLs and errors.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use downpour_formats::Type;

use crate::RowErrors;
use crate::eval::Selection;
use crate::text_column::TextColumn;
use crate::value::{Cell, Value};

/// Why a row has no value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Miss {
    Null,
    /// The value does not fit the result type: an error of the row.
    Overflow,
}

pub(crate) type Outcome<T> = Result<T, Miss>;

/// One call of a kernel.
pub(crate) struct Batch<'a> {
    pub args: &'a [Value<'a>],
    pub rows: usize,
    /// The type of the result.
    pub ty: Type,
    pub selection: Selection<'a>,
    pub errors: &'a mut RowErrors,
    overflows: Vec<usize>,
}

impl<'a> Batch<'a> {
    pub fn new(
        args: &'a [Value<'a>],
        rows: usize,
        ty: Type,
        selection: Selection<'a>,
        errors: &'a mut RowErrors,
    ) -> Self {
        Batch { args, rows, ty, selection, errors, overflows: Vec::new() }
    }

    pub fn into_overflows(self) -> Vec<usize> {
        self.overflows
    }

    /// The rows in which some argument is NULL.
    pub fn nulls(&self) -> Option<NullBuffer> {
        self.args.iter().fold(None, |nulls, arg| NullBuffer::union(nulls.as_ref(), arg.nulls(self.rows).as_ref()))
    }

    fn skipped(&self) -> Option<NullBuffer> {
        NullBuffer::union(self.nulls().as_ref(), self.selection.cloned().map(NullBuffer::new).as_ref())
    }

    /// Computes each selected row that has no NULL argument.
    #[inline]
    pub fn map<T: Cell>(&mut self, mut compute: impl FnMut(usize) -> Outcome<T>) -> ArrayRef {
        let skipped = self.skipped();
        let mut misses = Vec::new();
        let mut values = vec![T::default(); self.rows];
        for (row, value) in values.iter_mut().enumerate() {
            if skipped.as_ref().is_none_or(|skipped| skipped.is_valid(row)) {
                match compute(row) {
                    Ok(result) => *value = result,
                    Err(miss) => misses.push((row, miss)),
                }
            }
        }
        T::array(values, self.settle(skipped, &misses), self.ty)
    }

    /// As [`Batch::map`] for a STRING: `write` adds one value to the column, or none if it fails.
    #[inline]
    pub fn map_text(&mut self, mut write: impl FnMut(usize, &mut TextColumn) -> Outcome<()>) -> ArrayRef {
        let skipped = self.skipped();
        let mut misses = Vec::new();
        let mut column = TextColumn::new(self.rows);
        for row in 0..self.rows {
            if skipped.as_ref().is_some_and(|skipped| skipped.is_null(row)) {
                column.push("");
            } else if let Err(miss) = write(row, &mut column) {
                column.push("");
                misses.push((row, miss));
            }
        }
        column.finish(self.settle(skipped, &misses))
    }

    /// A BOOLEAN result that is NULL wherever an argument is.
    pub fn truth(&self, values: BooleanBuffer) -> ArrayRef {
        Arc::new(BooleanArray::new(values, self.nulls()))
    }

    /// Notes the overflows, and gives the NULLs of the result.
    fn settle(&mut self, skipped: Option<NullBuffer>, misses: &[(usize, Miss)]) -> Option<NullBuffer> {
        if misses.is_empty() {
            return skipped;
        }
        let mut valid = BooleanBufferBuilder::new(self.rows);
        match &skipped {
            Some(skipped) => valid.append_buffer(skipped.inner()),
            None => valid.append_n(self.rows, true),
        }
        for &(row, miss) in misses {
            valid.set_bit(row, false);
            self.overflows.extend((miss == Miss::Overflow).then_some(row));
        }
        Some(NullBuffer::new(valid.finish()))
    }
}
