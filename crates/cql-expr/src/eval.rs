//! Walks an expression over a batch.
//!
//! A node is computed for a selection of the rows. The others cause no errors, and what the result
//! holds for them is unspecified. That is how a branch not taken is kept from failing its row.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_select::concat::concat;
use arrow_select::nullif::nullif;

use crate::batch::Batch;
use crate::describe::{Form, value_text};
use crate::expr::{Action, Kind};
use crate::value::Value;
use crate::{Expr, allowance};

/// A one-off query computes its rows in pieces, and looks at its allowance between them. They grow while they are quick.
const PIECE_ROWS: RangeInclusive<usize> = 8..=1024;
const QUICK: Duration = Duration::from_millis(100);

/// The rows that could not be computed, each with the reason. They may be in any order, and a row may
/// come more than once; then its first reason is the cause.
pub type RowErrors = Vec<(usize, String)>;

/// The rows whose values are needed; `None` is all of them.
pub(crate) type Selection<'a> = Option<&'a BooleanBuffer>;

/// What all the nodes of one evaluation share.
pub(crate) struct Frame<'a, 'e> {
    columns: &'a [ArrayRef],
    pub rows: usize,
    errors: &'e mut RowErrors,
}

impl Expr {
    /// Computes `rows` values. A row that fails is NULL and is added to `errors`.
    ///
    /// The columns that the expression uses must have `rows` rows and the types it was bound with;
    /// the others are not looked at.
    pub fn eval(&self, columns: &[ArrayRef], rows: usize, errors: &mut RowErrors) -> ArrayRef {
        match allowance::held() {
            Some(_) if rows > *PIECE_ROWS.start() && matches!(self.kind, Kind::Apply(..)) => {
                self.eval_in_pieces(columns, rows, errors)
            }
            _ => self.eval_at_once(columns, rows, errors),
        }
    }

    fn eval_in_pieces(&self, columns: &[ArrayRef], rows: usize, errors: &mut RowErrors) -> ArrayRef {
        let (mut pieces, mut start, mut piece_rows) = (Vec::new(), 0, *PIECE_ROWS.start());
        while start < rows {
            let (length, known, began) = (piece_rows.min(rows - start), errors.len(), Instant::now());
            let slice =
                |column: &ArrayRef| if column.len() == rows { column.slice(start, length) } else { column.clone() };
            pieces.push(self.eval_at_once(&Vec::from_iter(columns.iter().map(slice)), length, errors));
            errors[known..].iter_mut().for_each(|(row, _)| *row += start);
            start += length;
            if piece_rows < *PIECE_ROWS.end() && began.elapsed() < QUICK {
                piece_rows *= 2;
            }
        }
        concat(&Vec::from_iter(pieces.iter().map(AsRef::as_ref))).expect("the pieces have one type")
    }

    fn eval_at_once(&self, columns: &[ArrayRef], rows: usize, errors: &mut RowErrors) -> ArrayRef {
        let known = errors.len();
        let array = Frame { columns, rows, errors }.value(self, None).into_array(rows);
        if errors.len() == known {
            return array;
        }
        // IS NULL, coalesce and their kin will have turned the NULL of a failure into a value.
        let mut failed = vec![false; rows];
        errors[known..].iter().for_each(|(row, _)| failed[*row] = true);
        nullif(&array, &BooleanArray::from(failed)).expect("the mask is as long as the array")
    }
}

impl<'a> Frame<'a, '_> {
    pub fn value<'v>(&mut self, expr: &'v Expr, selection: Selection) -> Value<'v>
    where
        'a: 'v,
    {
        let Some(held) = allowance::held() else { return self.compute(expr, selection) };
        let known = self.errors.len();
        let value = self.compute(expr, selection);
        let reasons: usize = self.errors[known..].iter().map(|error| size_of_val(error) + error.1.len()).sum();
        allowance::hold_only(held + value.bytes(self.rows) + reasons as u64);
        value
    }

    fn compute<'v>(&mut self, expr: &'v Expr, selection: Selection) -> Value<'v>
    where
        'a: 'v,
    {
        let array = match &expr.kind {
            Kind::Column(index) => Cow::Borrowed(&self.columns[*index]),
            Kind::Constant(constant) => return Value::constant(&constant.array, expr.ty),
            Kind::Apply(operation, args) => Cow::Owned(match &operation.action {
                Action::Control(control) => control(args, self, selection),
                Action::Kernel(kernel) => {
                    let mut values = Vec::with_capacity(args.len());
                    for arg in args {
                        values.push(self.value(arg, selection));
                    }
                    let mut batch = Batch::new(&values, self.rows, expr.ty, selection, self.errors);
                    let array = kernel(&mut batch);
                    for row in batch.into_overflows() {
                        let source = row_text(&operation.form, expr, args, &values, row);
                        self.errors.push((row, format!("{source} does not fit in {}", expr.ty)));
                    }
                    array
                }
            }),
        };
        Value::column(array, expr.ty)
    }
}

/// An operation with the values that it had in one row.
fn row_text(form: &Form, expr: &Expr, args: &[Expr], values: &[Value], row: usize) -> String {
    let text = |(arg, value): (&Expr, &Value)| {
        let written = arg.as_constant().and_then(|constant| constant.written.clone());
        written.unwrap_or_else(|| value_text(value.array(), value.ty, value.index(row)))
    };
    let mut texts: Vec<String> = args.iter().zip(values).map(text).collect();
    match form {
        Form::Cast => texts.remove(0),
        Form::Prefix(symbol) => format!("{symbol}({})", texts[0]),
        _ => form.write(&texts, expr.ty),
    }
}
