//! Logic, CASE and coalesce. They go from left to right, and compute an operand only for the rows
//! that those before it left undecided.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_select::interleave::interleave;
use arrow_select::nullif::nullif;
use downpour_cql_syntax::ast::BinaryOp;
use downpour_formats::Type;

use crate::Expr;
use crate::compare::holds;
use crate::describe::Form;
use crate::eval::{Frame, Selection};
use crate::expr::{Kind, Operation};
use crate::value::Value;

impl Expr {
    /// `self AND other`, for two conditions. `other` cannot fail a row in which `self` is false.
    pub fn and(self, other: Expr) -> Expr {
        let operands = [self, other].map(|operand| operand.or_typed(Type::Boolean));
        Operation::control(Form::Infix("AND"), connective::<false>).apply(Type::Boolean, operands.into())
    }

    /// The conditions that AND joins in this one, from left to right.
    pub fn conjuncts(&self) -> Vec<&Expr> {
        match &self.kind {
            Kind::Apply(operation, args) if operation.form == Form::Infix("AND") => {
                args.iter().flat_map(Expr::conjuncts).collect()
            }
            _ => vec![self],
        }
    }

    pub(crate) fn or(self, other: Expr) -> Expr {
        Operation::control(Form::Infix("OR"), connective::<true>).apply(Type::Boolean, vec![self, other])
    }

    pub(crate) fn not_if(self, negated: bool) -> Expr {
        if !negated {
            return self;
        }
        Operation::new(Form::Prefix("NOT "), |batch| batch.truth(batch.args[0].rows_that_are(false, batch.rows)))
            .apply(Type::Boolean, vec![self])
    }

    pub(crate) fn null_test(self, negated: bool) -> Expr {
        let form = Form::Postfix(if negated { "IS NOT NULL" } else { "IS NULL" }.to_owned());
        Operation::new(form, move |batch| {
            let valid = batch.args[0].valid(batch.rows);
            Arc::new(BooleanArray::new(if negated { valid } else { !&valid }, None))
        })
        .apply(Type::Boolean, vec![self])
    }
}

/// OR if one true operand is `DECISIVE`, and AND if one false operand is.
fn connective<const DECISIVE: bool>(args: &[Expr], frame: &mut Frame, selection: Selection) -> ArrayRef {
    let rows = frame.rows;
    let left = frame.value(&args[0], selection);
    let decided = left.rows_that_are(DECISIVE, rows);
    let open = selection.map_or_else(|| !&decided, |selection| selection & &!&decided);
    let right = frame.value(&args[1], Some(&open));
    let decided = &decided | &right.rows_that_are(DECISIVE, rows);
    let nulls = NullBuffer::union(left.nulls(rows).as_ref(), right.nulls(rows).as_ref());
    let nulls = nulls.map(|nulls| NullBuffer::new(nulls.inner() | &decided));
    Arc::new(BooleanArray::new(if DECISIVE { decided } else { !&decided }, nulls))
}

/// Takes arguments as [`Form::Case`] lists them, with all the results of one type.
pub(crate) fn case(args: Vec<Expr>) -> Expr {
    Operation::control(Form::Case, choose_case).apply(args[args.len() - 1].ty, args)
}

fn choose_case(args: &[Expr], frame: &mut Frame, selection: Selection) -> ArrayRef {
    let rows = frame.rows;
    let (operand, rest) = args.split_at(1 - args.len() % 2);
    let operand = operand.first().map(|operand| frame.value(operand, selection));
    let mut open = selection.cloned().unwrap_or_else(|| BooleanBuffer::new_set(rows));
    let mut branches = Vec::with_capacity(rest.len() / 2);
    for pair in rest.chunks_exact(2) {
        let when = frame.value(&pair[0], Some(&open));
        let matches = match &operand {
            Some(operand) => holds(BinaryOp::NullSafeEq, operand, &when, rows),
            None => when.rows_that_are(true, rows),
        };
        let taken = &open & &matches;
        if taken.count_set_bits() > 0 {
            open = &open ^ &taken;
            branches.push((frame.value(&pair[1], Some(&taken)), taken));
        }
    }
    merge(&branches, frame.value(&rest[rest.len() - 1], Some(&open)), rows)
}

/// The first of some arguments of one type that is not NULL.
pub(crate) fn coalesce(args: Vec<Expr>) -> Expr {
    Operation::control(Form::Function("coalesce".to_owned()), choose_present).apply(args[0].ty, args)
}

fn choose_present(args: &[Expr], frame: &mut Frame, selection: Selection) -> ArrayRef {
    let rows = frame.rows;
    let mut open = selection.cloned().unwrap_or_else(|| BooleanBuffer::new_set(rows));
    let mut branches = Vec::new();
    let mut value = frame.value(&args[0], selection);
    for next in &args[1..] {
        let Some(nulls) = value.nulls(rows) else { break };
        let taken = &open & nulls.inner();
        open = &open ^ &taken;
        branches.push((value, taken));
        value = frame.value(next, Some(&open));
    }
    merge(&branches, value, rows)
}

/// Takes each row from the branch that claims it, or else from `otherwise`.
pub(crate) fn merge(branches: &[(Value, BooleanBuffer)], otherwise: Value, rows: usize) -> ArrayRef {
    match branches {
        [] => return otherwise.into_array(rows),
        // With no ELSE, the values can stay where they are.
        [(value, taken)] if otherwise.is_constant() && otherwise.array().is_null(0) => {
            let others = BooleanArray::new(!taken, None);
            return nullif(&value.clone().into_array(rows), &others).expect("the mask is as long as the array");
        }
        _ => {}
    }
    let mut picks: Vec<(usize, usize)> = (0..rows).map(|row| (branches.len(), otherwise.index(row))).collect();
    for (branch, (value, taken)) in branches.iter().enumerate() {
        taken.set_indices().for_each(|row| picks[row] = (branch, value.index(row)));
    }
    let values = branches.iter().map(|(value, _)| value).chain([&otherwise]);
    let arrays: Vec<&dyn Array> = values.map(|value| value.array().as_ref()).collect();
    interleave(&arrays, &picks).expect("the branches have one type")
}
