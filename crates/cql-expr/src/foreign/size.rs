//! Keeps a row from asking a function for more text than memory can hold, or for minutes of work.

use arrow_buffer::BooleanBuffer;
use downpour_formats::Type;

use crate::batch::Batch;
use crate::coerce::is_integer;
use crate::describe::Form;
use crate::expr::Operation;
use crate::{Expr, allowance};

/// The most bytes by which a function may lengthen one value.
const GROWTH_BYTES_MAX: u64 = 1 << 20;
/// The steps that a function may take for one value, if they are the product of two lengths.
const STEPS_MAX: u64 = 100_000_000;

/// How many bytes a function would add to its first argument in each row, if the rows can make that large.
fn growth<'a>(name: &str, batch: &Batch<'a>) -> Option<Box<dyn Fn(usize) -> u64 + 'a>> {
    let args = batch.args;
    let string = |index: usize| args.get(index).filter(|arg| arg.ty == Type::String).map(|arg| arg.strings());
    let count = || args.get(1).filter(|arg| is_integer(arg.ty)).map(|arg| arg.integers());
    match name {
        "repeat" => {
            let (text, count) = (string(0)?, count()?);
            Some(Box::new(move |row| (text(row).len() as u64).saturating_mul(count(row).max(1) as u64 - 1)))
        }
        "lpad" | "rpad" => {
            let count = count()?;
            Some(Box::new(move |row| count(row).max(0) as u64))
        }
        "replace" => {
            let (text, from, to) = (string(0)?, string(1)?, string(2)?);
            Some(Box::new(move |row| match to(row).len().saturating_sub(from(row).len()) as u64 {
                each if each * (text(row).len() as u64 + 1) <= GROWTH_BYTES_MAX => 0,
                each => each * text(row).matches(from(row)).count() as u64,
            }))
        }
        "regexp_replace" => {
            // The matches cannot be counted beforehand, so this supposes one in every 256 bytes.
            let (text, to) = (string(0)?, string(2)?);
            Some(Box::new(move |row| (text(row).len() / 256) as u64 * to(row).len() as u64))
        }
        _ => None,
    }
}

/// The selected rows that `is_affordable`, with an error for each of the others.
fn select(batch: &mut Batch, why: impl Fn() -> String, is_affordable: impl Fn(usize) -> bool) -> BooleanBuffer {
    let nulls = batch.nulls();
    BooleanBuffer::collect_bool(batch.rows, |row| {
        if batch.selection.is_some_and(|selection| !selection.value(row)) {
            return false;
        }
        let affordable = is_affordable(row);
        if !affordable && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            batch.errors.push((row, why()));
        }
        affordable
    })
}

/// The rows that `name` should be given, with an error for each selected row that is left out.
pub(super) fn affordable_rows(name: &str, batch: &mut Batch) -> Option<BooleanBuffer> {
    if let ("levenshtein", [left, right]) = (name, batch.args)
        && [left.ty, right.ty] == [Type::String; 2]
    {
        let (left, right) = (left.strings(), right.strings());
        let why = || format!("{name}: the product of the two lengths is more than {STEPS_MAX}");
        return Some(select(batch, why, |row| left(row).len() as u64 * right(row).len() as u64 <= STEPS_MAX));
    }
    let Some(growth) = growth(name, batch) else { return batch.selection.cloned() };
    let why = || format!("{name}: the result would grow by more than 1 MiB");
    let rows = select(batch, why, |row| growth(row) <= GROWTH_BYTES_MAX);
    allowance::grow(name, || rows.set_indices().map(&growth).sum());
    Some(rows)
}

/// DataFusion takes a negative length of padding for a huge one when it reserves memory.
pub(super) fn at_least_zero(length: Expr) -> Expr {
    if !is_integer(length.ty) {
        return length;
    }
    let operation = Operation::new(Form::Function("at_least_zero".to_owned()), |batch| {
        let lengths = batch.args[0].integers();
        batch.map(|row| Ok(lengths(row).max(0)))
    });
    operation.apply(Type::Long, vec![length])
}
