//! The type in which values of different types meet.

use downpour_cql_syntax::{Diagnostic, Span};
use downpour_formats::{Decimal, Type, Zone};

use crate::Expr;
use crate::expr::numbered;

/// The type in which `=` compares values of the two types, if it does.
pub fn common_type(a: Type, b: Type) -> Option<Type> {
    Some(match (a, b) {
        _ if a == b => a,
        (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Type::Timestamp,
        _ if !a.is_number() || !b.is_number() => return None,
        _ if is_decimal(a) || is_decimal(b) => match (Digits::of(a), Digits::of(b)) {
            (Some(a), Some(b)) => a.union(b).fixed().unwrap_or(Type::AnyDecimal),
            _ => Type::AnyDecimal,
        },
        _ => [Type::Double, Type::Float, Type::Long].into_iter().find(|ty| [a, b].contains(ty))?,
    })
}

pub(crate) fn is_decimal(ty: Type) -> bool {
    matches!(ty, Type::Decimal { .. } | Type::AnyDecimal)
}

pub(crate) fn is_integer(ty: Type) -> bool {
    matches!(ty, Type::Int | Type::Long)
}

pub(crate) fn is_time(ty: Type) -> bool {
    matches!(ty, Type::Date | Type::Time | Type::Timestamp)
}

/// The most digits that a number has on each side of its point.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Digits {
    pub whole: u8,
    pub scale: u8,
}

impl Digits {
    pub fn of(ty: Type) -> Option<Digits> {
        match ty {
            Type::Int => Some(Digits { whole: 10, scale: 0 }),
            Type::Long => Some(Digits { whole: 19, scale: 0 }),
            Type::Decimal { precision, scale } => Some(Digits { whole: precision - scale, scale }),
            _ => None,
        }
    }

    fn of_value(value: Decimal) -> Option<Digits> {
        let length = value.unscaled.unsigned_abs().checked_ilog10().map_or(1, |log| log as i32 + 1);
        let fitting = |digits: i32| u8::try_from(digits.max(0)).ok().filter(|digits| *digits <= Decimal::DIGITS);
        Some(Digits { whole: fitting(length - i32::from(value.scale))?, scale: fitting(value.scale.into())? })
    }

    pub fn union(self, other: Digits) -> Digits {
        Digits { whole: self.whole.max(other.whole), scale: self.scale.max(other.scale) }
    }

    /// The `DECIMAL(p, s)` that holds every such number, if there is one.
    pub fn fixed(self) -> Option<Type> {
        self.capped().filter(|_| self.whole + self.scale <= Decimal::DIGITS)
    }

    /// The `DECIMAL(p, s)` that keeps the scale and as many whole digits as it can.
    pub fn capped(self) -> Option<Type> {
        let precision = (self.whole + self.scale).clamp(1, Decimal::DIGITS);
        (self.scale <= precision).then_some(Type::Decimal { precision, scale: self.scale })
    }
}

impl Expr {
    /// A written number as the narrowest DECIMAL with its very digits; anything else as it is.
    pub(crate) fn exactly(self) -> Expr {
        let Some(value) = self.exact() else { return self };
        match Digits::of_value(value).and_then(Digits::fixed).zip(value.rescale(value.scale.max(0))) {
            Some((ty, fixed)) => Expr::of(fixed, ty),
            None => Expr::of(value, Type::AnyDecimal),
        }
    }

    /// Converts between types that [`common_type`] joins.
    pub(crate) fn widen(self, to: Type, zone: &Zone) -> Expr {
        self.cast(to, zone).expect("a type converts to what it has in common with another")
    }
}

/// Converts expressions to one type. `conflict` words the mistake when two types have none in common.
pub(crate) fn unify(
    exprs: Vec<(Expr, Span)>,
    zone: &Zone,
    conflict: impl Fn(Type, Type) -> String,
) -> Result<Vec<Expr>, Diagnostic> {
    let has_fixed = exprs.iter().any(|(expr, _)| matches!(expr.ty, Type::Decimal { .. }));
    let time = exprs.iter().map(|(expr, _)| expr.ty).find(|ty| is_time(*ty));
    let mut common = None;
    let mut adapted = Vec::with_capacity(exprs.len());
    for (expr, span) in exprs {
        let expr = match time {
            Some(time) if expr.constant_text().is_some() => read_time(expr, time, zone, span)?,
            _ if has_fixed => expr.exactly(),
            _ => expr,
        };
        if !expr.is_untyped() {
            let so_far = common.unwrap_or(expr.ty);
            let mismatch = || Diagnostic::new(span, conflict(so_far, expr.ty)).hint(conversion_hint(so_far, expr.ty));
            common = Some(common_type(so_far, expr.ty).ok_or_else(mismatch)?);
        }
        adapted.push(expr);
    }
    Ok(adapted.into_iter().map(|expr| expr.widen(common.unwrap_or(Type::String), zone)).collect())
}

/// Reads a string constant that stands beside a time. Days and instants may stand in for each other.
fn read_time(text: Expr, beside: Type, zone: &Zone, span: Span) -> Result<Expr, Diagnostic> {
    let (candidates, example): (&[Type], _) = match beside {
        Type::Time => (&[Type::Time], "'09:05:07'"),
        _ => (&[Type::Date, Type::Timestamp], "'2024-03-01' or '2024-03-01 09:05:07'"),
    };
    // Digits alone would pass for epoch milliseconds, which '20240301' is not meant to be.
    let has_fields = text.constant_text().is_some_and(|text| text.contains(['-', ':']));
    let mut readings = candidates.iter().filter_map(|ty| text.clone().cast(*ty, zone));
    readings.find(|time| has_fields && time.constant().is_some_and(|array| array.is_valid(0))).ok_or_else(|| {
        Diagnostic::new(span, format!("{} is not a {beside}", text.describe(&numbered)))
            .hint(format!("write it like {example}"))
    })
}

fn conversion_hint(a: Type, b: Type) -> &'static str {
    let either = |test: fn(Type) -> bool| test(a) || test(b);
    if either(is_time) && either(Type::is_number) {
        "tolong(x) gives a time's epoch milliseconds, and CAST(n AS TIMESTAMP) reads them"
    } else if either(|ty| ty == Type::String) && either(Type::is_number) {
        "text and numbers never convert by themselves; use CAST, or add or drop the quotes"
    } else {
        "convert one of them with CAST"
    }
}
