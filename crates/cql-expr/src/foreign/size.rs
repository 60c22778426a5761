//! Keeps a row from asking a function for more text than memory can hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_buffer::BooleanBuffer;
use downpour_formats::Type;

use crate::Expr;
use crate::batch::Batch;
use crate::coerce::is_integer;
use crate::describe::Form;
use crate::expr::Operation;

/// The most bytes by which a function may lengthen one value.
const GROWTH_BYTES_MAX: u64 = 1 << 20;
const ALLOWANCE_BYTES: u64 = 256 << 20;

/// Bounds the text that all calls of some expressions add, over all rows. Its clones share one count.
#[derive(Clone, Default)]
pub struct Allowance(Arc<AtomicU64>);

impl Allowance {
    fn covers(&self, bytes: u64) -> bool {
        self.0.fetch_add(bytes, Relaxed) + bytes <= ALLOWANCE_BYTES
    }
}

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

/// The rows that `name` should be given, with an error for each selected row that is left out.
pub(super) fn affordable_rows(name: &str, batch: &mut Batch, allowance: Option<&Allowance>) -> Option<BooleanBuffer> {
    let Some(growth) = growth(name, batch) else { return batch.selection.cloned() };
    let nulls = batch.nulls();
    let rows = BooleanBuffer::collect_bool(batch.rows, |row| {
        if batch.selection.is_some_and(|selection| !selection.value(row)) {
            return false;
        }
        let affordable = growth(row) <= GROWTH_BYTES_MAX;
        if !affordable && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            batch.errors.push((row, format!("{name}: the result would grow by more than 1 MiB")));
        }
        affordable
    });
    if allowance.is_some_and(|allowance| !allowance.covers(rows.set_indices().map(&growth).sum())) {
        let why = format!("{name}: the query would make more than {} MiB of text", ALLOWANCE_BYTES >> 20);
        batch.errors.extend(rows.set_indices().next().map(|row| (row, why)));
        return Some(BooleanBuffer::new_unset(batch.rows));
    }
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
