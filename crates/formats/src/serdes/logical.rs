//! Decimals and times as Avro and Debezium hold them, in bytes and counts, respelt as JSON.

use crate::{Decimal, Type, text};

pub(super) const MILLIS: i64 = 1_000;
pub(super) const MICROS: i64 = 1_000_000;
pub(super) const NANOS: i64 = 1_000_000_000;
const DAY_SECONDS: i64 = 86_400;

/// What a whole number counts. All but a date give how many make a second.
#[derive(Clone, Copy)]
pub(super) enum Count {
    /// Days since 1970.
    Date,
    /// Since midnight.
    Time(i64),
    /// Since 1970 in UTC.
    #[cfg_attr(not(feature = "avro"), expect(dead_code))]
    Instant(i64),
    /// Since a clock of some unnamed zone showed 1970.
    Local(i64),
}

impl Count {
    /// A column of numbers gets the count itself, and any other its ISO text.
    pub fn write(self, count: i64, ty: Type, out: &mut Vec<u8>) -> Result<(), String> {
        if ty.is_number() {
            text::write_long(count, out);
            return Ok(());
        }
        let days = |days: i64| i32::try_from(days).map_err(|_| format!("{count} is beyond any calendar"));
        out.push(b'"');
        match self {
            Count::Date => text::write_date(days(count)?, out),
            Count::Time(unit) if !(0..DAY_SECONDS * unit).contains(&count) => {
                return Err(format!("{count} is not a time of day"));
            }
            Count::Time(unit) if ty == Type::Time => text::write_time((count / unit) as i32, out),
            Count::Time(unit) => write_clock(count, unit, out),
            Count::Instant(unit) | Count::Local(unit) => {
                text::write_date(days(count.div_euclid(DAY_SECONDS * unit))?, out);
                out.push(b'T');
                write_clock(count.rem_euclid(DAY_SECONDS * unit), unit, out);
                out.extend(matches!(self, Count::Instant(_)).then_some(b'Z'));
            }
        }
        out.push(b'"');
        Ok(())
    }
}

fn write_clock(count: i64, unit: i64, out: &mut Vec<u8>) {
    text::write_time((count / unit) as i32, out);
    out.push(b'.');
    text::write_padded(count % unit, unit.ilog10() as usize, out);
}

/// Writes the number whose digits are `unscaled`, in big-endian two's complement.
pub(super) fn write_decimal(unscaled: &[u8], scale: i64, out: &mut Vec<u8>) -> Result<(), String> {
    let first = *unscaled.first().ok_or("the decimal has no bytes")?;
    let digits = unscaled[1..].iter().try_fold(i128::from(first as i8), |digits, &byte| {
        digits.checked_mul(256).map(|digits| digits | i128::from(byte))
    });
    let decimal = digits.zip(scale.try_into().ok()).and_then(|(digits, scale)| Decimal::new(digits, scale));
    text::write_decimal(decimal.ok_or("the decimal has more than 38 digits")?, out);
    Ok(())
}
