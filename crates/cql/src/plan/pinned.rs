//! Finds the groups of a view to which a one-off SELECT's WHERE confines it, so that it need not read the others.

use arrow_array::ArrayRef;
use downpour_cql_syntax::ast::{BinaryOp, Expr, ExprKind, Literal};
use downpour_formats::{Column, Type};

use super::View;
use crate::data::{Builder, Value};

/// Lists for several columns multiply. Past this many keys, the whole view is read.
const KEYS_MAX: usize = 1 << 16;

/// The columns of keys, without any `window_start`, that include every group which passes `condition`, and their count.
pub fn pinned_keys(condition: &Expr, view: &View) -> Option<(Vec<ArrayRef>, usize)> {
    let (shown, keys) = view.select.finish.outputs.split_at(view.columns.len());
    let choices_of = |key| {
        let mut columns = view.columns.iter().zip(shown).filter(|(_, output)| *output == key);
        columns.find_map(|(column, _)| Some((column.ty, allowed(condition, column)?)))
    };
    let choices: Vec<_> = keys[usize::from(view.is_windowed)..].iter().map(choices_of).collect::<Option<_>>()?;
    let count = choices.iter().try_fold(1_usize, |count, (_, values)| count.checked_mul(values.len()))?;
    if choices.is_empty() || count > KEYS_MAX {
        return None;
    }
    let mut run = 1;
    let every_combination = choices.iter().map(|(ty, values)| {
        let mut column = Builder::new(*ty);
        (0..count).for_each(|row| column.push(Some(values[row / run % values.len()])));
        run *= values.len();
        column.finish()
    });
    Some((every_combination.collect(), count))
}

/// The values that a column may have where the condition is true, if it names them.
fn allowed<'a>(condition: &'a Expr, column: &Column) -> Option<Vec<Value<'a>>> {
    let is_column = |expr: &Expr| matches!(&expr.kind, ExprKind::Column { name, .. } if name.text == column.name);
    match &condition.kind {
        ExprKind::Binary { op: BinaryOp::And, left, right } => allowed(left, column).or_else(|| allowed(right, column)),
        ExprKind::Binary { op: BinaryOp::Or, left, right } => {
            Some([allowed(left, column)?, allowed(right, column)?].concat())
        }
        ExprKind::Binary { op: BinaryOp::Eq, left, right } => {
            let (_, other) = [(left, right), (right, left)].into_iter().find(|(side, _)| is_column(side))?;
            Some(vec![only_equal(other, column.ty)?])
        }
        ExprKind::In { operand, list, negated: false } if is_column(operand) => {
            list.iter().map(|item| only_equal(item, column.ty)).collect()
        }
        _ => None,
    }
}

/// The one value of a type that equals a literal. Across types, and among floats and decimals, several may.
fn only_equal(literal: &Expr, ty: Type) -> Option<Value<'_>> {
    match (&literal.kind, ty) {
        (ExprKind::Literal(Literal::String(text)), Type::String) => Some(Value::Text(&text.value)),
        (ExprKind::Literal(Literal::Int(number)), Type::Int | Type::Long) => Some(Value::Integer((*number).into())),
        (ExprKind::Literal(Literal::Long(number)), Type::Long) => Some(Value::Integer((*number).into())),
        _ => None,
    }
}
