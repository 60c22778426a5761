//! Functions of numbers. Exact numbers are rounded here, so that they never pass through a float.

use downpour_formats::{Decimal, Type};

use super::{Builtin, Call, builtin, conversion};
use crate::arithmetic::absolute;
use crate::batch::Miss;
use crate::bind::Bound;
use crate::cast::{fit, narrow, truncate};
use crate::coerce::{Digits, is_integer};
use crate::value::Value;

pub(super) const BUILTINS: &[Builtin] = &[
    builtin("abs", "number", abs),
    builtin("ceil", "number", |call| rounding(call, |value, scale| toward(1, value, scale))),
    builtin("floor", "number", |call| rounding(call, |value, scale| toward(-1, value, scale))),
    builtin("round", "number, places?", |call| rounding(call, Decimal::rescale)),
    builtin("toboolean", "value", |call| conversion(call, Type::Boolean)),
    builtin("todecimal", "value, scale?", todecimal),
    builtin("todouble", "value", |call| conversion(call, Type::Double)),
    builtin("tofloat", "value", |call| conversion(call, Type::Float)),
    builtin("toint", "value", |call| conversion(call, Type::Int)),
    builtin("tolong", "value", |call| conversion(call, Type::Long)),
    builtin("trunc", "number, places?", |call| rounding(call, truncate)),
];

fn abs(mut call: Call) -> Bound {
    call.expect(0, "a number", Type::Int, Type::is_number)?;
    Ok(absolute(call.args.remove(0)))
}

fn todecimal(mut call: Call) -> Bound {
    if call.args.len() == 1 {
        return conversion(call, Type::AnyDecimal);
    }
    call.integer(0)?;
    call.integer(1)?;
    call.checked(Type::AnyDecimal, |batch| {
        let (digits, scales) = (batch.args[0].integers(), batch.args[1].integers());
        batch.map(|row| Ok(Decimal { unscaled: digits(row).into(), scale: narrow(scales(row))? }))
    })
}

/// Rounds toward the infinity with the given sign.
fn toward(sign: i128, value: Decimal, scale: i16) -> Option<Decimal> {
    let cut = truncate(value, scale)?;
    let moves = value.unscaled.signum() == sign && cut.compare(value).is_ne();
    Decimal::new(cut.unscaled + if moves { sign } else { 0 }, scale)
}

fn rounding(mut call: Call, round: fn(Decimal, i16) -> Option<Decimal>) -> Bound {
    call.expect(0, "a number", Type::Int, Type::is_number)?;
    call.integer(1)?;
    let input = call.args[0].ty;
    if matches!(input, Type::Float | Type::Double) {
        return call.delegate();
    }
    let known_places = match call.args.get(1) {
        Some(places) => places.constant().map(|array| Value::constant(&array, places.ty).integers()(0)),
        None => Some(0),
    };
    let fixed = Digits::of(input).and_then(|Digits { whole, scale }| {
        Digits { whole: whole + 1, scale: known_places.map_or(scale, |places| places.clamp(0, scale.into()) as u8) }
            .capped()
    });
    let (ty, zone) = (fixed.unwrap_or(Type::AnyDecimal), call.zone);
    if is_integer(input) {
        call.args[0] = call.args[0].clone().widen(ty, zone);
    }
    let rounded = call.checked(ty, move |batch| {
        let (values, places) = (batch.args[0].decimals(), batch.args.get(1).map(|places| places.integers()));
        batch.map(|row| {
            let value = values(row);
            let places = places.map_or(0, |places| places(row).clamp(i16::MIN.into(), value.scale.into()) as i16);
            let rounded = round(value, places).ok_or(Miss::Overflow)?;
            // Rounding to hundreds gives 1200, not 1.2E+3.
            fit(rounded.rescale(places.max(value.scale.min(0))), ty)
        })
    })?;
    Ok(if is_integer(input) { rounded.widen(input, zone) } else { rounded })
}
