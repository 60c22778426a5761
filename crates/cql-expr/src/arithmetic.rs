//! `+ - * / %` and the sign. Overflow is an error of its row, and a zero divisor gives NULL.

use arrow_array::ArrayRef;
use downpour_cql_syntax::ast::BinaryOp;
use downpour_formats::{Decimal, Type, Zone};

use crate::batch::{Batch, Miss};
use crate::cast::fit;
use crate::coerce::{Digits, is_decimal, is_integer};
use crate::constant::Role;
use crate::describe::Form;
use crate::expr::Operation;
use crate::value::Value;
use crate::{Expr, common_type};

/// `left op right`, or `None` if the types have no arithmetic.
pub(crate) fn arithmetic(op: BinaryOp, left: Expr, right: Expr, zone: &Zone) -> Option<Expr> {
    let is_interval = |expr: &Expr| matches!(expr.role(), Role::Interval(_));
    let is_movable = |expr: &Expr| matches!(expr.ty, Type::Date | Type::Timestamp);
    if op == BinaryOp::Add && is_interval(&left) && is_movable(&right) {
        return arithmetic(op, right, left, zone);
    }
    if is_movable(&left) && is_interval(&right) {
        let shifts = matches!(op, BinaryOp::Add | BinaryOp::Subtract);
        return shifts.then(|| binary(op, Type::Timestamp, left.widen(Type::Timestamp, zone), right));
    }
    let left = left.or_typed(if right.is_untyped() { Type::Int } else { right.ty });
    let right = right.or_typed(left.ty);
    let ty = common_type(left.ty, right.ty).filter(|ty| ty.is_number())?;

    // `price * (1 - 0.07)` must see 0.93, which is not the DOUBLE that the subtraction gives.
    let exact = left.exact().zip(right.exact()).and_then(|(a, b)| exact_result(op, a, b, ty));
    let result = if is_decimal(ty) {
        decimal_arithmetic(op, left, right, zone)
    } else {
        binary(op, ty, left.widen(ty, zone), right.widen(ty, zone))
    };
    Some(result.with_role(exact.map_or(Role::Plain, Role::Exact)))
}

fn exact_result(op: BinaryOp, a: Decimal, b: Decimal, ty: Type) -> Option<Decimal> {
    if op != BinaryOp::Divide || ty == Type::AnyDecimal {
        return decimal_operator(op)(a, b);
    }
    if is_integer(ty) {
        return Decimal::new(a.unscaled.checked_div(b.unscaled)?, 0);
    }
    let quotient = a.divide(b, 18)?.normalized();
    quotient.checked_mul(b)?.compare(a).is_eq().then_some(quotient)
}

fn decimal_arithmetic(op: BinaryOp, left: Expr, right: Expr, zone: &Zone) -> Expr {
    let has_fixed = [&left, &right].iter().any(|operand| matches!(operand.ty, Type::Decimal { .. }));
    let [left, right] = [left, right].map(|operand| {
        let operand = if has_fixed { operand.exactly() } else { operand };
        let ty = Digits::of(operand.ty).and_then(Digits::fixed).unwrap_or(Type::AnyDecimal);
        operand.widen(ty, zone)
    });
    let Some((a, b)) = Digits::of(left.ty).zip(Digits::of(right.ty)) else {
        return binary(op, Type::AnyDecimal, left, right);
    };
    let scale = a.scale.max(b.scale);
    let digits = match op {
        BinaryOp::Multiply => Digits { whole: a.whole + b.whole, scale: a.scale + b.scale },
        BinaryOp::Divide => Digits { whole: a.whole + b.scale, scale },
        BinaryOp::Remainder => Digits { whole: a.whole.min(b.whole), scale },
        _ => Digits { whole: a.whole.max(b.whole) + 1, scale },
    };
    match digits.fixed() {
        Some(ty) if !matches!(op, BinaryOp::Divide | BinaryOp::Remainder) => {
            let factors = [a, b].map(|operand| 10i128.pow((scale - operand.scale).into()));
            Operation::new(Form::Infix(op.symbol()), move |batch| roomy_decimals(op, factors, batch))
                .apply(ty, vec![left, right])
        }
        _ => binary(op, digits.capped().unwrap_or(Type::AnyDecimal), left, right),
    }
}

/// Fixed decimals whose result type has room for any result, so that nothing needs checking.
fn roomy_decimals(op: BinaryOp, [a_factor, b_factor]: [i128; 2], batch: &mut Batch) -> ArrayRef {
    let (a, b) = (batch.args[0].numbers::<i128>(), batch.args[1].numbers::<i128>());
    if op == BinaryOp::Multiply {
        return batch.map(|row| Ok(a(row).wrapping_mul(b(row))));
    }
    let b_factor = if op == BinaryOp::Subtract { -b_factor } else { b_factor };
    batch.map(|row| Ok(a(row).wrapping_mul(a_factor).wrapping_add(b(row).wrapping_mul(b_factor))))
}

macro_rules! integers {
    ($native:ty, $op:expr, $batch:expr) => {{
        let (a, b) = ($batch.args[0].numbers::<$native>(), $batch.args[1].numbers::<$native>());
        let divisor = |row| if b(row) == 0 { Err(Miss::Null) } else { Ok(b(row)) };
        match $op {
            BinaryOp::Add => $batch.map(|row| a(row).checked_add(b(row)).ok_or(Miss::Overflow)),
            BinaryOp::Subtract => $batch.map(|row| a(row).checked_sub(b(row)).ok_or(Miss::Overflow)),
            BinaryOp::Multiply => $batch.map(|row| a(row).checked_mul(b(row)).ok_or(Miss::Overflow)),
            // Milliseconds to seconds is the usual division, and a known divisor compiles to a multiplication.
            BinaryOp::Divide if $batch.args[1].is_constant() && b(0) == 1000 => $batch.map(|row| Ok(a(row) / 1000)),
            BinaryOp::Divide => $batch.map(|row| a(row).checked_div(divisor(row)?).ok_or(Miss::Overflow)),
            _ => $batch.map(|row| Ok(a(row).wrapping_rem(divisor(row)?))),
        }
    }};
}

macro_rules! floats {
    ($native:ty, $op:expr, $batch:expr) => {{
        let (a, b) = ($batch.args[0].numbers::<$native>(), $batch.args[1].numbers::<$native>());
        let divisor = |row| if b(row) == 0.0 { Err(Miss::Null) } else { Ok(b(row)) };
        match $op {
            BinaryOp::Add => $batch.map(|row| Ok(a(row) + b(row))),
            BinaryOp::Subtract => $batch.map(|row| Ok(a(row) - b(row))),
            BinaryOp::Multiply => $batch.map(|row| Ok(a(row) * b(row))),
            BinaryOp::Divide => $batch.map(|row| Ok(a(row) / divisor(row)?)),
            _ => $batch.map(|row| Ok(a(row) % divisor(row)?)),
        }
    }};
}

fn binary(op: BinaryOp, ty: Type, left: Expr, right: Expr) -> Expr {
    let fallible = match (ty, op) {
        (Type::Float | Type::Double, _) | (Type::Int | Type::Long, BinaryOp::Remainder) => false,
        (Type::Int | Type::Long, BinaryOp::Divide) => {
            right.constant().is_none_or(|divisor| Value::constant(&divisor, ty).integers()(0) == -1)
        }
        _ => true,
    };
    let kernel = move |batch: &mut Batch| match ty {
        Type::Int => integers!(i32, op, batch),
        Type::Long | Type::Timestamp => integers!(i64, op, batch),
        Type::Float => floats!(f32, op, batch),
        Type::Double => floats!(f64, op, batch),
        _ => decimals(op, batch),
    };
    Operation::new(Form::Infix(op.symbol()), kernel).fallible(fallible).apply(ty, vec![left, right])
}

fn decimals(op: BinaryOp, batch: &mut Batch) -> ArrayRef {
    let (a, b, ty) = (batch.args[0].decimals(), batch.args[1].decimals(), batch.ty);
    let (operator, divides) = (decimal_operator(op), matches!(op, BinaryOp::Divide | BinaryOp::Remainder));
    batch.map(|row| if divides && b(row).unscaled == 0 { Err(Miss::Null) } else { fit(operator(a(row), b(row)), ty) })
}

fn decimal_operator(op: BinaryOp) -> fn(Decimal, Decimal) -> Option<Decimal> {
    match op {
        BinaryOp::Add => Decimal::checked_add,
        BinaryOp::Subtract => Decimal::checked_sub,
        BinaryOp::Multiply => Decimal::checked_mul,
        BinaryOp::Divide => Decimal::checked_div,
        _ => Decimal::checked_rem,
    }
}

/// `-operand`, for a number.
pub(crate) fn negate(operand: Expr) -> Expr {
    change_sign(Form::Prefix("-"), operand, true)
}

/// `abs(operand)`, for a number.
pub(crate) fn absolute(operand: Expr) -> Expr {
    change_sign(Form::Function("abs".to_owned()), operand, false)
}

/// Flips the sign of negative numbers, and with `always`, of the others too.
fn change_sign(form: Form, operand: Expr, always: bool) -> Expr {
    macro_rules! flip {
        ($batch:expr, $native:ty, |$value:ident| $negative:expr, $flipped:expr) => {{
            let values = $batch.args[0].numbers::<$native>();
            $batch.map(|row| {
                let $value = values(row);
                if always || $negative { $flipped.ok_or(Miss::Overflow) } else { Ok($value) }
            })
        }};
    }
    let decimal = move |value: Decimal| Decimal {
        unscaled: if always { value.unscaled.wrapping_neg() } else { value.unscaled.wrapping_abs() },
        ..value
    };
    let kernel = move |batch: &mut Batch| match batch.ty {
        Type::Int => flip!(batch, i32, |value| value < 0, value.checked_neg()),
        Type::Long => flip!(batch, i64, |value| value < 0, value.checked_neg()),
        Type::Float => flip!(batch, f32, |value| value.is_sign_negative(), Some(-value)),
        Type::Double => flip!(batch, f64, |value| value.is_sign_negative(), Some(-value)),
        _ => {
            let values = batch.args[0].decimals();
            batch.map(|row| Ok(decimal(values(row))))
        }
    };
    let (ty, role) = (operand.ty, operand.exact().map(decimal).map_or(Role::Plain, Role::Exact));
    Operation::new(form, kernel).fallible(is_integer(ty)).apply(ty, vec![operand]).with_role(role)
}
