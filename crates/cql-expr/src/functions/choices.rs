//! Functions that choose among their arguments, with the types and comparisons of CASE.

use std::borrow::Cow;

use arrow_array::BooleanArray;
use arrow_select::nullif::nullif;
use downpour_cql_syntax::ast::BinaryOp;

use super::{Builtin, Call, builtin};
use crate::bind::{Bound, case, comparable};
use crate::coerce::unify;
use crate::compare::holds;
use crate::control::{self, merge};
use crate::value::Value;

pub(super) const BUILTINS: &[Builtin] = &[
    builtin("coalesce", "value, …", coalesce),
    builtin("greatest", "value, …", |call| extreme(call, BinaryOp::Greater)),
    builtin("ifnull", "value, fallback", coalesce),
    builtin("least", "value, …", |call| extreme(call, BinaryOp::Less)),
    builtin("nullif", "value, other", null_if),
    builtin("nvl", "value, fallback", coalesce),
    builtin("nvl2", "value, if_present, if_null", nvl2),
];

fn coalesce(call: Call) -> Bound {
    let conflict = |a, b| format!("the arguments of {} cannot be both {a} and {b}", call.name);
    Ok(control::coalesce(unify(call.operands(), call.zone, conflict)?))
}

fn nvl2(mut call: Call) -> Bound {
    call.args[0] = call.args[0].clone().null_test(true);
    case(None, call.operands(), call.zone)
}

fn null_if(mut call: Call) -> Bound {
    call.args = comparable(call.operands(), call.zone)?;
    let ty = call.args[0].ty;
    call.total(ty, |batch| {
        let equal = BooleanArray::new(holds(BinaryOp::NullSafeEq, &batch.args[0], &batch.args[1], batch.rows), None);
        nullif(&batch.args[0].clone().into_array(batch.rows), &equal).expect("the mask is as long as the array")
    })
}

/// The argument that `beats` the others, leaving out NULLs.
fn extreme(mut call: Call, beats: BinaryOp) -> Bound {
    call.args = comparable(call.operands(), call.zone)?;
    let ty = call.args[0].ty;
    call.total(ty, move |batch| {
        let rows = batch.rows;
        let best = batch.args[1..].iter().fold(batch.args[0].clone(), |best, next| {
            let wins = &next.valid(rows) & &(&holds(beats, next, &best, rows) | &!&best.valid(rows));
            Value::column(Cow::Owned(merge(&[(next.clone(), wins)], best, rows)), ty)
        });
        best.into_array(rows)
    })
}
