//! How a stream spells its values as text, and the builder that reads each type.

use std::ops::Neg;

use super::columns::{Builder, Native, Parsed, Strings, typed};
use super::digits::{self, Plain};
use super::table::Span;
use crate::calendar::READABLE_MILLIS;
use crate::decimal::POWERS_OF_TEN;
use crate::{Decimal, TimePattern, Type, Zone, text};

/// The zone and the patterns of a stream's times.
#[derive(Clone, Default)]
pub(crate) struct Spelling {
    pub zone: Zone,
    pub timestamp: Option<TimePattern>,
    pub date: Option<TimePattern>,
}

fn from_text<T: Native>(
    ty: Type,
    quick: impl Fn(&[u8], Span) -> Option<T> + Send + 'static,
    parse: impl Fn(&[u8]) -> Option<T> + Send + 'static,
) -> Box<dyn Builder> {
    typed(ty, quick, move |field| match field.trim_ascii() {
        [] => Parsed::Null,
        text => parse(text).map_or(Parsed::Bad, Parsed::Value),
    })
}

pub(crate) fn no_shortcut<T>(_: &[u8], _: Span) -> Option<T> {
    None
}

#[inline(always)]
fn with_sign<T: Neg<Output = T>>(number: Plain, magnitude: T) -> T {
    if number.negative { -magnitude } else { magnitude }
}

impl Spelling {
    pub fn builder(&self, ty: Type) -> Box<dyn Builder> {
        let zone = self.zone.clone();
        match ty {
            Type::String => Box::new(Strings::default()),
            Type::Boolean => from_text(ty, no_shortcut, text::parse_boolean),
            Type::Int => from_text(ty, |text, span| digits::integer(text, span)?.try_into().ok(), text::parse_int),
            Type::Long => from_text(ty, digits::integer, text::parse_long),
            // With an exact dividend and divisor, the one rounding of the division is the right one.
            Type::Float => {
                let quick = |text: &[u8], span| {
                    let number = digits::plain(text, span).filter(|n| n.digits < 1 << 24 && n.scale <= 10)?;
                    Some(with_sign(number, number.digits as i32 as f32 / POWERS_OF_TEN[number.scale] as i64 as f32))
                };
                from_text(ty, quick, text::parse_float)
            }
            Type::Double => {
                let quick = |text: &[u8], span| {
                    let number = digits::plain(text, span).filter(|number| number.digits < 1 << 53)?;
                    Some(with_sign(number, number.digits as i64 as f64 / POWERS_OF_TEN[number.scale] as i64 as f64))
                };
                from_text(ty, quick, text::parse_double)
            }
            Type::Decimal { precision, scale } => {
                // For each scale that a field may have: its factor, and the least digits that are too many.
                let limit = POWERS_OF_TEN[usize::from(precision.min(18))];
                let by_scale: [(i64, u64); 16] = std::array::from_fn(|written| {
                    let factor = POWERS_OF_TEN.get(usize::from(scale).wrapping_sub(written));
                    factor.map_or((0, 0), |&factor| (factor as i64, (limit / factor) as u64))
                });
                let quick = move |text: &[u8], span| {
                    let number = digits::plain(text, span)?;
                    let (factor, too_many) = by_scale[number.scale];
                    (number.digits < too_many).then(|| i128::from(number.signed() * factor))
                };
                from_text(ty, quick, move |text| text::parse_fixed_decimal(text, precision, scale))
            }
            Type::AnyDecimal => {
                let quick = |text: &[u8], span| {
                    let number = digits::plain(text, span)?;
                    Some(Decimal { unscaled: number.signed().into(), scale: number.scale as i16 }.to_bytes())
                };
                from_text(ty, quick, |text| text::parse_decimal(text).map(Decimal::to_bytes))
            }
            Type::Date => match self.date.clone() {
                Some(pattern) => from_text(ty, no_shortcut, move |text| pattern.parse_date(text)),
                None => from_text(ty, no_shortcut, text::parse_date),
            },
            Type::Time => from_text(ty, no_shortcut, text::parse_time),
            Type::Timestamp => match self.timestamp.clone() {
                Some(pattern) => from_text(ty, no_shortcut, move |text| pattern.parse(text, &zone)),
                None => from_text(
                    ty,
                    |text, span| digits::integer(text, span).filter(|millis| READABLE_MILLIS.contains(millis)),
                    move |text| text::parse_timestamp(text, &zone),
                ),
            },
        }
    }

    /// What a value of this type should have been, to follow "is not".
    pub fn expected(&self, ty: Type) -> String {
        match (ty, &self.date, &self.timestamp) {
            (Type::Boolean, ..) => "a BOOLEAN (true/false, t/f, yes/no or 1/0)".into(),
            (Type::Int, ..) => format!("an INT (a whole number from {} to {})", i32::MIN, i32::MAX),
            (Type::Long, ..) => "a LONG (a whole number that fits in 64 bits)".into(),
            (Type::Decimal { precision, scale }, ..) => {
                let whole = precision.saturating_sub(scale);
                format!("a {ty} (a number with at most {whole} digits before the point and {scale} after it)")
            }
            (Type::AnyDecimal, ..) => "a DECIMAL (a number of at most 38 digits)".into(),
            (Type::Date, Some(pattern), _) => format!("a DATE in the dateFormat \"{pattern}\""),
            (Type::Date, ..) => "a DATE like 2024-03-01 (set dateFormat for another spelling)".into(),
            (Type::Time, ..) => "a TIME like 09:05:07".into(),
            (Type::Timestamp, _, Some(pattern)) => format!("a TIMESTAMP in the timestampFormat \"{pattern}\""),
            (Type::Timestamp, ..) => "a TIMESTAMP like 2024-03-01 09:05:07, RFC 3339 or epoch milliseconds \
                (set timestampFormat for another spelling)"
                .into(),
            (Type::Float | Type::Double | Type::String, ..) => format!("a {ty}"),
        }
    }
}
