//! Conversions. Text that cannot be read is NULL; a number that does not fit is an error of its row.

use arrow_array::ArrayRef;
use downpour_formats::{Decimal, TextWriter, Type, Zone, text};

use crate::Expr;
use crate::batch::{Batch, Miss, Outcome};
use crate::coerce::{Digits, is_decimal, is_integer, is_time};
use crate::describe::Form;
use crate::expr::Operation;

pub(crate) const DAY_MILLIS: i64 = 86_400_000;

impl Expr {
    /// `CAST(self AS to)`, or `None` if there is no such conversion. Timestamps are read, written and
    /// taken apart in `zone`.
    pub fn cast(self, to: Type, zone: &Zone) -> Option<Expr> {
        let from = self.ty;
        if self.is_untyped() || from == to {
            return Some(self.or_typed(to));
        }
        let allowed = match (from, to) {
            (Type::String, _) | (_, Type::String) => true,
            (Type::Boolean, _) => false,
            (_, Type::Timestamp) => from == Type::Date || is_integer(from),
            (_, Type::Date | Type::Time) => from == Type::Timestamp,
            _ => !(is_time(from) && is_decimal(to)),
        };
        let source = match self.exact() {
            Some(digits) if is_decimal(to) => Expr::of(digits, Type::AnyDecimal),
            _ => self,
        };
        let zone = zone.clone();
        let operation = Operation::new(Form::Cast, move |batch| convert(batch, &zone));
        allowed.then(|| operation.fallible(may_overflow(from, to)).apply(to, vec![source]))
    }

    /// The conversion that INSERT makes for a column of type `to`, or `None` if it makes none: number to
    /// number, anything to STRING, and epoch milliseconds to TIMESTAMP.
    pub fn assign(self, to: Type, zone: &Zone) -> Option<Expr> {
        let allowed = self.is_untyped()
            || self.ty == to
            || to == Type::String
            || (self.ty.is_number() && to.is_number())
            || (self.ty == Type::Long && to == Type::Timestamp);
        if allowed { self.cast(to, zone) } else { None }
    }
}

fn may_overflow(from: Type, to: Type) -> bool {
    match (from, to) {
        (Type::String, _) | (_, Type::String | Type::Boolean | Type::Time | Type::Timestamp) => false,
        (_, Type::Float) => matches!(from, Type::Double | Type::AnyDecimal),
        (_, Type::Double) => from == Type::AnyDecimal,
        (_, Type::Long) => !is_integer(from) && !is_time(from),
        (_, Type::AnyDecimal) => matches!(from, Type::Float | Type::Double),
        (_, Type::Decimal { .. }) => Digits::of(from).zip(Digits::of(to)).is_none_or(|(from, to)| to.union(from) != to),
        _ => true,
    }
}

fn convert(batch: &mut Batch, zone: &Zone) -> ArrayRef {
    let source = &batch.args[0];
    match (source.ty, batch.ty) {
        (_, Type::String) => {
            let writer = TextWriter::new(source.array(), source.ty, zone);
            batch.map_text(|row, column| {
                column.write(|out| writer.write(source.index(row), out));
                Ok(())
            })
        }
        (Type::String, _) => from_text(batch, zone),
        (Type::Timestamp, Type::Date | Type::Time) | (Type::Date, Type::Timestamp) => between_times(batch, zone),
        (Type::Float, _) => {
            let value = source.numbers::<f32>();
            from_float(batch, |row| value(row).into(), |row| Decimal::from_f32(value(row)))
        }
        (Type::Double, _) => {
            let value = source.numbers::<f64>();
            from_float(batch, value, |row| Decimal::from_f64(value(row)))
        }
        (Type::Decimal { .. } | Type::AnyDecimal, _) => from_decimal(batch),
        _ => from_integer(batch),
    }
}

fn from_text(batch: &mut Batch, zone: &Zone) -> ArrayRef {
    let (strings, ty) = (batch.args[0].strings(), batch.ty);
    let bytes = |row| strings(row).as_bytes();
    match ty {
        Type::Boolean => batch.map(|row| text::parse_boolean(bytes(row)).ok_or(Miss::Null)),
        Type::Int => batch.map(|row| text::parse_int(bytes(row)).ok_or(Miss::Null)),
        Type::Long => batch.map(|row| text::parse_long(bytes(row)).ok_or(Miss::Null)),
        Type::Float => batch.map(|row| text::parse_float(bytes(row)).ok_or(Miss::Null)),
        Type::Double => batch.map(|row| text::parse_double(bytes(row)).ok_or(Miss::Null)),
        Type::Date => batch.map(|row| text::parse_date(bytes(row)).ok_or(Miss::Null)),
        Type::Time => batch.map(|row| text::parse_time(bytes(row)).ok_or(Miss::Null)),
        Type::Timestamp => batch.map(|row| text::parse_timestamp(bytes(row), zone).ok_or(Miss::Null)),
        _ => batch.map(|row| fit(Decimal::parse(bytes(row)), ty).or(Err(Miss::Null))),
    }
}

fn between_times(batch: &mut Batch, zone: &Zone) -> ArrayRef {
    let value = batch.args[0].integers();
    let local = |row| value(row).saturating_add(zone.offset_millis_at(value(row)));
    match batch.ty {
        Type::Date => batch.map(|row| narrow::<i32>(local(row).div_euclid(DAY_MILLIS))),
        Type::Time => batch.map(|row| narrow::<i32>(local(row).rem_euclid(DAY_MILLIS) / 1000)),
        _ => batch.map(|row| Ok(zone.instant_of_local(value(row) * DAY_MILLIS))),
    }
}

/// A time counts as its epoch milliseconds.
fn from_integer(batch: &mut Batch) -> ArrayRef {
    let (stored, ty) = (batch.args[0].integers(), batch.ty);
    let unit = match batch.args[0].ty {
        Type::Date => DAY_MILLIS,
        Type::Time => 1000,
        _ => 1,
    };
    let value = |row| stored(row) * unit;
    match ty {
        Type::Boolean => batch.map(|row| Ok(value(row) != 0)),
        Type::Int => batch.map(|row| narrow::<i32>(value(row))),
        Type::Long | Type::Timestamp => batch.map(|row| Ok(value(row))),
        Type::Float => batch.map(|row| Ok(value(row) as f32)),
        Type::Double => batch.map(|row| Ok(value(row) as f64)),
        _ => to_decimal(batch, |row| Some(value(row).into())),
    }
}

fn from_float(batch: &mut Batch, value: impl Fn(usize) -> f64, digits: impl Fn(usize) -> Option<Decimal>) -> ArrayRef {
    // `as` saturates far outside either integer type, but would turn NaN into 0.
    let whole = |row| if value(row).is_nan() { i128::MAX } else { value(row) as i128 };
    match batch.ty {
        Type::Boolean => batch.map(|row| Ok(value(row) != 0.0)),
        Type::Int => batch.map(|row| narrow::<i32>(whole(row))),
        Type::Long => batch.map(|row| narrow::<i64>(whole(row))),
        Type::Float => {
            batch.map(|row| if value(row).is_finite() { finite(value(row) as f32) } else { Ok(value(row) as f32) })
        }
        Type::Double => batch.map(|row| Ok(value(row))),
        _ => to_decimal(batch, digits),
    }
}

fn from_decimal(batch: &mut Batch) -> ArrayRef {
    let value = batch.args[0].decimals();
    let whole = |row| truncate(value(row), 0).map_or(i128::MAX, |whole| whole.unscaled);
    match batch.ty {
        Type::Boolean => batch.map(|row| Ok(value(row).unscaled != 0)),
        Type::Int => batch.map(|row| narrow::<i32>(whole(row))),
        Type::Long => batch.map(|row| narrow::<i64>(whole(row))),
        Type::Float => batch.map(|row| finite(value(row).to_f32())),
        Type::Double => batch.map(|row| finite(value(row).to_f64())),
        _ => to_decimal(batch, |row| Some(value(row))),
    }
}

fn to_decimal(batch: &mut Batch, value: impl Fn(usize) -> Option<Decimal>) -> ArrayRef {
    match batch.ty {
        Type::AnyDecimal => batch.map(|row| value(row).ok_or(Miss::Overflow)),
        ty => batch.map(|row| fit(value(row), ty).map(|fixed| fixed.unscaled)),
    }
}

/// The value in a DECIMAL type, rounded half away from zero to its scale.
#[inline]
pub(crate) fn fit(value: Option<Decimal>, ty: Type) -> Outcome<Decimal> {
    let value = value.ok_or(Miss::Overflow)?;
    let Type::Decimal { precision, scale } = ty else { return Ok(value) };
    let fixed = if value.scale == i16::from(scale) { Some(value) } else { value.rescale(scale.into()) };
    fixed.filter(|fixed| fixed.fits(precision)).ok_or(Miss::Overflow)
}

/// The value at `scale`, rounded toward zero.
pub(crate) fn truncate(value: Decimal, scale: i16) -> Option<Decimal> {
    let Ok(dropped) = u32::try_from(i32::from(value.scale) - i32::from(scale)) else { return value.rescale(scale) };
    Decimal::new(10i128.checked_pow(dropped).map_or(0, |unit| value.unscaled / unit), scale)
}

#[inline]
pub(crate) fn narrow<T: TryFrom<i128>>(value: impl Into<i128>) -> Outcome<T> {
    T::try_from(value.into()).or(Err(Miss::Overflow))
}

fn finite<T: Into<f64> + Copy>(value: T) -> Outcome<T> {
    if value.into().is_finite() { Ok(value) } else { Err(Miss::Overflow) }
}
