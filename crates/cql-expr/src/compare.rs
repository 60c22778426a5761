//! Comparisons, BETWEEN and IN. Their operands have been brought to one type.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_select::concat::concat;
use downpour_cql_syntax::ast::BinaryOp;
use downpour_formats::Type;

use crate::Expr;
use crate::describe::Form;
use crate::expr::{Operation, numbered};
use crate::text_column::INLINE_BYTES;
use crate::value::Value;

/// Up to this many values, IN tests each of them; beyond, it searches.
const SHORT_LIST_MAX: usize = 8;

/// Orders UTF-8 text by its UTF-16 code units, as Java does.
#[inline]
pub fn compare_strings(a: &[u8], b: &[u8]) -> Ordering {
    // The orders differ only in that surrogate pairs (lead bytes from F0) come before U+E000 to U+FFFF.
    let rank = |byte: u8| if matches!(byte, 0xee | 0xef) { byte + 0x10 } else { byte };
    match a.iter().zip(b).find(|(a, b)| a != b) {
        Some((a, b)) => rank(*a).cmp(&rank(*b)),
        None => a.len().cmp(&b.len()),
    }
}

/// The zeros are equal, and NaN equals itself and is above all else.
#[inline]
fn compare_floats<T: Into<f64>>(a: T, b: T) -> Ordering {
    let (a, b) = (a.into(), b.into());
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

/// Evaluates `$body` with `$order` comparing a row of `$a` to a row of `$b`, compiled for each type.
macro_rules! with_order {
    ($a:expr, $b:expr, |$order:ident| $body:expr) => {{
        macro_rules! by {
            ($read:path, $compare:expr) => {{
                let (a, b) = ($read($a), $read($b));
                let $order = |i: usize, j: usize| $compare(a(i), b(j));
                $body
            }};
        }
        match $a.ty {
            Type::Boolean => by!(Value::booleans, |a: bool, b| a.cmp(&b)),
            Type::Int | Type::Date | Type::Time => by!(Value::numbers::<i32>, |a: i32, b| a.cmp(&b)),
            Type::Long | Type::Timestamp => by!(Value::numbers::<i64>, |a: i64, b| a.cmp(&b)),
            Type::Float => by!(Value::numbers::<f32>, compare_floats),
            Type::Double => by!(Value::numbers::<f64>, compare_floats),
            Type::Decimal { .. } => by!(Value::numbers::<i128>, |a: i128, b| a.cmp(&b)),
            Type::AnyDecimal => by!(Value::decimals, downpour_formats::Decimal::compare),
            Type::String => by!(Value::strings, |a: &str, b: &str| compare_strings(a.as_bytes(), b.as_bytes())),
        }
    }};
}

/// The rows in which `a op b` holds. What it says of a NULL is unspecified, except with `<=>`.
pub(crate) fn holds(op: BinaryOp, a: &Value, b: &Value, rows: usize) -> BooleanBuffer {
    match op {
        BinaryOp::NullSafeEq => {
            let (a_valid, b_valid) = (a.valid(rows), b.valid(rows));
            &(&(&a_valid & &b_valid) & &holds(BinaryOp::Eq, a, b, rows)) | &!&(&a_valid | &b_valid)
        }
        BinaryOp::Eq if a.ty == Type::String => equal_strings(a, b, rows),
        BinaryOp::Eq => with_order!(a, b, |order| BooleanBuffer::collect_bool(rows, |row| order(row, row).is_eq())),
        BinaryOp::Less => with_order!(a, b, |order| BooleanBuffer::collect_bool(rows, |row| order(row, row).is_lt())),
        BinaryOp::NotEq => !&holds(BinaryOp::Eq, a, b, rows),
        BinaryOp::Greater => holds(BinaryOp::Less, b, a, rows),
        BinaryOp::GreaterEq => !&holds(BinaryOp::Less, a, b, rows),
        _ => !&holds(BinaryOp::Less, b, a, rows),
    }
}

/// A view starts with the length and the first four bytes, and holds all of a short string.
fn equal_strings(a: &Value, b: &Value, rows: usize) -> BooleanBuffer {
    let (a_views, b_views): (&[u128], &[u128]) =
        (a.array().as_string_view().views(), b.array().as_string_view().views());
    let (a_text, b_text) = (a.strings(), b.strings());
    BooleanBuffer::collect_bool(rows, |row| {
        let (x, y) = (a_views[a.index(row)], b_views[b.index(row)]);
        if y as u32 <= INLINE_BYTES as u32 { x == y } else { x as u64 == y as u64 && a_text(row) == b_text(row) }
    })
}

pub(crate) fn comparison(op: BinaryOp, operands: Vec<Expr>) -> Expr {
    Operation::new(Form::Infix(op.symbol()), move |batch| {
        let values = holds(op, &batch.args[0], &batch.args[1], batch.rows);
        if op == BinaryOp::NullSafeEq { Arc::new(BooleanArray::new(values, None)) } else { batch.truth(values) }
    })
    .apply(Type::Boolean, operands)
}

/// Takes the operand and its two bounds, which may come in either order.
pub(crate) fn between(operands: Vec<Expr>) -> Expr {
    Operation::new(Form::Between, |batch| {
        let (operand, first, second) = (&batch.args[0], &batch.args[1], &batch.args[2]);
        let beyond_both = |op| &holds(op, operand, first, batch.rows) & &holds(op, operand, second, batch.rows);
        batch.truth(!&(&beyond_both(BinaryOp::Less) | &beyond_both(BinaryOp::Greater)))
    })
    .apply(Type::Boolean, operands)
}

/// `operand IN (list)`, for a list of constants that are not NULL.
pub(crate) fn membership(operand: Expr, list: &[Expr]) -> Expr {
    let texts: Vec<String> = list.iter().map(|item| item.describe(&numbered)).collect();
    let form = Form::Postfix(format!("IN ({})", texts.join(", ")));
    let (ty, items): (_, Vec<_>) = (operand.ty, list.iter().filter_map(Expr::constant).collect());
    let operation = if items.len() <= SHORT_LIST_MAX {
        Operation::new(form, move |batch| {
            let equal = |item| holds(BinaryOp::Eq, &batch.args[0], &Value::constant(item, ty), batch.rows);
            batch.truth(items.iter().map(equal).reduce(|a, b| &a | &b).expect("a list is never empty"))
        })
    } else {
        let all =
            concat(&items.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>()).expect("the items have one type");
        let all = Value::column(Cow::Owned(all), ty);
        let mut sorted: Vec<usize> = (0..items.len()).collect();
        with_order!(&all, &all, |order| sorted.sort_by(|i, j| order(*i, *j)));
        Operation::new(form, move |batch| {
            batch.truth(with_order!(&all, &batch.args[0], |order| BooleanBuffer::collect_bool(batch.rows, |row| {
                sorted.binary_search_by(|item| order(*item, row)).is_ok()
            })))
        })
    };
    operation.apply(Type::Boolean, vec![operand])
}
