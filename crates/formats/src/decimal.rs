//! Exact decimal numbers with a scale for each value.

use std::cmp::Ordering;
use std::fmt;

use arrow_buffer::i256;
use serde::{Deserialize, Serialize};

use crate::text;

/// `POWERS_OF_TEN[n]` is 10ⁿ.
pub(crate) const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut n = 1;
    while n < powers.len() {
        powers[n] = powers[n - 1] * 10;
        n += 1;
    }
    powers
};

/// The number `unscaled` × 10^-`scale`, of up to 38 digits.
///
/// `==` compares representations, so `1.0` and `1.00` differ; [`Decimal::compare`] compares numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Decimal {
    /// The digits, as an integer.
    pub unscaled: i128,
    /// How many of them follow the point. A negative scale stands for zeros before it.
    pub scale: i16,
}

impl Decimal {
    /// The most digits that a value has.
    pub const DIGITS: u8 = 38;
    /// The length of [`Decimal::to_bytes`].
    pub const BYTES: usize = 18;

    /// The value, or `None` if it has more than 38 digits.
    #[inline]
    pub fn new(unscaled: i128, scale: i16) -> Option<Decimal> {
        Some(Decimal { unscaled, scale }).filter(|value| value.fits(Self::DIGITS))
    }

    /// Whether `unscaled` has at most `precision` digits.
    #[inline]
    pub fn fits(self, precision: u8) -> bool {
        self.unscaled.unsigned_abs() < POWERS_OF_TEN[usize::from(precision.min(Self::DIGITS))] as u128
    }

    /// The form held in an array: `unscaled` and then `scale`, little-endian.
    #[inline]
    pub fn to_bytes(self) -> [u8; 18] {
        let mut bytes = [0; Self::BYTES];
        bytes[..16].copy_from_slice(&self.unscaled.to_le_bytes());
        bytes[16..].copy_from_slice(&self.scale.to_le_bytes());
        bytes
    }

    /// The inverse of [`Decimal::to_bytes`].
    ///
    /// # Panics
    /// If there are fewer than 18 bytes.
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> Decimal {
        let [unscaled @ .., low, high] = *bytes.first_chunk::<18>().expect("a decimal is 18 bytes");
        Decimal { unscaled: i128::from_le_bytes(unscaled), scale: i16::from_le_bytes([low, high]) }
    }

    /// Reads the plain or the exponent form, keeping the scale. Outer blanks are ignored.
    pub fn parse(text: &[u8]) -> Option<Decimal> {
        text::parse_decimal(text)
    }

    /// The number that `value` prints as, so `0.1` is exactly 0.1. `None` for NaN and the infinities.
    pub fn from_f64(value: f64) -> Option<Decimal> {
        Self::parse(&text::collect(|out| text::write_double(value, out)))
    }

    /// As [`Decimal::from_f64`], by the digits that a FLOAT prints.
    pub fn from_f32(value: f32) -> Option<Decimal> {
        Self::parse(&text::collect(|out| text::write_float(value, out)))
    }

    /// The nearest DOUBLE.
    pub fn to_f64(self) -> f64 {
        // Both operands are exact, so the one rounding of the division is the right one.
        if self.unscaled.unsigned_abs() < 1 << 53 && (0..=18).contains(&self.scale) {
            return self.unscaled as i64 as f64 / POWERS_OF_TEN[self.scale as usize] as i64 as f64;
        }
        self.exponent_form().parse().expect("digits and an exponent are a float")
    }

    /// The nearest FLOAT.
    pub fn to_f32(self) -> f32 {
        self.exponent_form().parse().expect("digits and an exponent are a float")
    }

    fn exponent_form(self) -> String {
        format!("{}e{}", self.unscaled, -i32::from(self.scale))
    }

    /// The same number without trailing zeros, so that equal numbers have equal bytes.
    pub fn normalized(mut self) -> Decimal {
        if self.unscaled == 0 {
            return Decimal::default();
        }
        while self.unscaled % 10 == 0 && self.scale > i16::MIN {
            self.unscaled /= 10;
            self.scale -= 1;
        }
        self
    }

    /// Compares as numbers, whatever the scales.
    #[inline]
    pub fn compare(self, other: Decimal) -> Ordering {
        if self.scale == other.scale {
            return self.unscaled.cmp(&other.unscaled);
        }
        let scale = self.scale.max(other.scale);
        match (self.small_at(scale), other.small_at(scale)) {
            (Some(left), Some(right)) => left.cmp(&right),
            _ => self.compare_widely(other, scale),
        }
    }

    fn compare_widely(self, other: Decimal, scale: i16) -> Ordering {
        match (self.widened(scale), other.widened(scale)) {
            (Some(left), Some(right)) => left.cmp(&right),
            (None, _) => self.unscaled.cmp(&0),
            (_, None) => 0.cmp(&other.unscaled),
        }
    }

    /// The sum, at the larger scale. `None` on overflow.
    #[inline]
    pub fn checked_add(self, other: Decimal) -> Option<Decimal> {
        if self.scale == other.scale {
            return Self::new(self.unscaled.checked_add(other.unscaled)?, self.scale);
        }
        let scale = self.scale.max(other.scale);
        if let Some((left, right)) = self.small_at(scale).zip(other.small_at(scale)) {
            return Self::new(left + right, scale);
        }
        Self::new(self.widened(scale)?.checked_add(other.widened(scale)?)?.to_i128()?, scale)
    }

    /// The difference, at the larger scale. `None` on overflow.
    #[inline]
    pub fn checked_sub(self, other: Decimal) -> Option<Decimal> {
        self.checked_add(Decimal { unscaled: other.unscaled.checked_neg()?, ..other })
    }

    /// The product, at the sum of the scales. `None` on overflow.
    #[inline]
    pub fn checked_mul(self, other: Decimal) -> Option<Decimal> {
        Self::new(self.unscaled.checked_mul(other.unscaled)?, self.scale.checked_add(other.scale)?)
    }

    /// The quotient, rounded half away from zero to the larger scale. `None` on overflow or a zero divisor.
    pub fn checked_div(self, by: Decimal) -> Option<Decimal> {
        self.divide(by, self.scale.max(by.scale))
    }

    /// The remainder, with the dividend's sign and the larger scale. `None` for a zero divisor.
    pub fn checked_rem(self, by: Decimal) -> Option<Decimal> {
        let scale = self.scale.max(by.scale);
        let Some(divisor) = by.widened(scale) else { return Some(self) };
        let mut rest = i256::from_i128(self.unscaled).checked_rem(divisor)?;
        // The dividend is scaled in steps, as it may not fit in 256 bits although the remainder does.
        let mut places = i32::from(scale) - i32::from(self.scale);
        while places > 0 {
            let step = places.min(Self::DIGITS.into());
            rest = shifted(rest.to_i128()?, step)?.checked_rem(divisor)?;
            places -= step;
        }
        Self::new(rest.to_i128()?, scale)
    }

    /// The quotient, rounded half away from zero to `scale`. `None` on overflow or a zero divisor.
    pub fn divide(self, by: Decimal, scale: i16) -> Option<Decimal> {
        let places = i32::from(scale) - i32::from(self.scale) + i32::from(by.scale);
        let dividend = shifted(self.unscaled, places.max(0))?;
        let Some(divisor) = shifted(by.unscaled, (-places).max(0)) else { return Self::new(0, scale) };
        let (quotient, rest) = dividend.checked_div_rem(divisor)?;
        let rounds_away = rest.wrapping_abs() >= divisor.wrapping_abs() - rest.wrapping_abs();
        let step = if rounds_away { self.unscaled.signum() * by.unscaled.signum() } else { 0 };
        Self::new(quotient.to_i128()?.checked_add(step)?, scale)
    }

    /// The number at another scale, rounded half away from zero. `None` on overflow.
    #[inline]
    pub fn rescale(self, scale: i16) -> Option<Decimal> {
        let places = usize::try_from(i32::from(scale) - i32::from(self.scale));
        match places.ok().and_then(|places| POWERS_OF_TEN.get(places)) {
            Some(&factor) => Self::new(self.unscaled.checked_mul(factor)?, scale),
            None => self.divide(Decimal::from(1), scale),
        }
    }

    /// The unscaled value as a `DECIMAL(precision, scale)`, or `None` if that would lose a digit.
    pub fn to_fixed(self, precision: u8, scale: u8) -> Option<i128> {
        let fixed = self.rescale(scale.into())?;
        let exact = fixed.scale >= self.scale || fixed.compare(self).is_eq();
        (exact && fixed.fits(precision)).then_some(fixed.unscaled)
    }

    /// As [`Decimal::widened`], for the usual numbers, which one multiplication of 64 bits brings there.
    #[inline(always)]
    fn small_at(self, scale: i16) -> Option<i128> {
        let factor = *POWERS_OF_TEN[..=18].get((i32::from(scale) - i32::from(self.scale)) as usize)?;
        Some(i128::from(i64::try_from(self.unscaled).ok()?) * i128::from(factor as i64))
    }

    /// The digits at a scale no smaller than this value's, if they fit in 256 bits.
    fn widened(self, scale: i16) -> Option<i256> {
        shifted(self.unscaled, i32::from(scale) - i32::from(self.scale))
    }
}

/// `digits` × 10^`places`, if that fits in 256 bits.
fn shifted(digits: i128, places: i32) -> Option<i256> {
    let factor = match POWERS_OF_TEN.get(places as usize) {
        _ if digits == 0 || places == 0 => return Some(i256::from_i128(digits)),
        Some(&factor) => i256::from_i128(factor),
        None => i256::from_i128(10).checked_pow(places as u32)?,
    };
    i256::from_i128(digits).checked_mul(factor)
}

impl From<i64> for Decimal {
    fn from(value: i64) -> Decimal {
        Decimal { unscaled: value.into(), scale: 0 }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from_utf8_lossy(&text::collect(|out| text::write_decimal(*self, out))))
    }
}
