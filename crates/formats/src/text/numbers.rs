//! The text of numbers and booleans.

use std::str::FromStr;

use crate::Decimal;
use crate::decimal::POWERS_OF_TEN;

/// Reads `true/false`, `t/f`, `yes/no` or `1/0` in any case.
pub fn parse_boolean(text: &[u8]) -> Option<bool> {
    let text = text.trim_ascii();
    let among = |words: [&str; 4]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    if among(["true", "t", "yes", "1"]) { Some(true) } else { among(["false", "f", "no", "0"]).then_some(false) }
}

/// Reads an optional sign and digits that fit in 32 bits.
#[inline]
pub fn parse_int(text: &[u8]) -> Option<i32> {
    parse_long(text)?.try_into().ok()
}

/// Reads an optional sign and digits that fit in 64 bits.
#[inline]
pub fn parse_long(text: &[u8]) -> Option<i64> {
    let (negative, digits) = split_sign(text.trim_ascii());
    let magnitude = atoi_simd::parse_pos::<u64, true>(digits).ok()?;
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }
}

/// As [`parse_double`], rounded once to a FLOAT.
pub fn parse_float(text: &[u8]) -> Option<f32> {
    parse_ieee(text)
}

/// Reads the plain or exponent form with an optional final `f` or `d`, `NaN` or `Infinity`.
/// Digits too large for the type are refused rather than read as infinity.
pub fn parse_double(text: &[u8]) -> Option<f64> {
    parse_ieee(text)
}

fn parse_ieee<T: FromStr + Into<f64> + Copy>(text: &[u8]) -> Option<T> {
    let text = text.trim_ascii();
    let named = matches!(split_sign(text).1, b"NaN" | b"Infinity");
    let number = match text {
        [number @ .., b'f' | b'F' | b'd' | b'D'] => number,
        _ => text,
    };
    let value: T = str::from_utf8(number).ok()?.parse().ok()?;
    (named || value.into().is_finite()).then_some(value)
}

/// Reads the plain or exponent form of up to 38 digits, keeping the scale.
pub fn parse_decimal(text: &[u8]) -> Option<Decimal> {
    read_decimal(text, false)
}

/// Reads the unscaled value of a `DECIMAL(precision, scale)`. Nothing is rounded: only zeros may follow the scale.
pub fn parse_fixed_decimal(text: &[u8], precision: u8, scale: u8) -> Option<i128> {
    read_decimal(text, true)?.to_fixed(precision, scale)
}

fn read_decimal(text: &[u8], drop_trailing_zeros: bool) -> Option<Decimal> {
    let (negative, text) = split_sign(text.trim_ascii());
    let (mantissa, exponent) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
        Some(at) => (&text[..at], str::from_utf8(&text[at + 1..]).ok()?.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let (whole, mut fraction) = match mantissa.iter().position(|&byte| byte == b'.') {
        Some(at) => (&mantissa[..at], &mantissa[at + 1..]),
        None => (mantissa, &[][..]),
    };
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    while drop_trailing_zeros && let [rest @ .., b'0'] = fraction {
        fraction = rest;
    }
    let mut unscaled = 0i128;
    for &byte in whole.iter().chain(fraction) {
        if !byte.is_ascii_digit() || unscaled >= 10i128.pow(Decimal::DIGITS as u32 - 1) {
            return None;
        }
        unscaled = unscaled * 10 + i128::from(byte - b'0');
    }
    let scale = (fraction.len() as i64 - i64::from(exponent)).try_into().ok()?;
    Some(Decimal { unscaled: if negative { -unscaled } else { unscaled }, scale })
}

#[inline]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// Writes `true` or `false`.
#[inline]
pub fn write_boolean(value: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if value { b"true" } else { b"false" });
}

/// Writes the digits.
#[inline]
pub fn write_int(value: i32, out: &mut Vec<u8>) {
    write_long(value.into(), out);
}

/// Writes the digits.
#[inline(always)]
pub fn write_long(value: i64, out: &mut Vec<u8>) {
    if value < 0 {
        out.push(b'-');
    }
    write_digits(value.unsigned_abs(), 1, out);
}

/// Writes at least `least` digits, from one to eight, in stores of fixed size that need no call to copy.
#[inline(always)]
fn write_digits(value: u64, least: u8, out: &mut Vec<u8>) {
    const EIGHT: u64 = 100_000_000;
    if value < EIGHT {
        return write_eight(value as u32, least, out);
    }
    let high = value / EIGHT;
    if high < EIGHT {
        write_eight(high as u32, 1, out);
    } else {
        out.extend_from_slice(itoa::Buffer::new().format(high).as_bytes());
    }
    write_eight((value % EIGHT) as u32, 8, out);
}

/// As [`write_digits`], for a value of at most eight digits.
#[inline(always)]
fn write_eight(value: u32, least: u8, out: &mut Vec<u8>) {
    // Splits in halves, quarters and digits, each step dividing all the parts by one multiplication.
    let fours = u64::from(value / 10_000) | u64::from(value % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x0000_007F_0000_007F;
    let pairs = hundreds | (fours - hundreds * 100) << 16;
    let tens = (pairs * 103) >> 10 & 0x000F_000F_000F_000F;
    let digits = tens | (pairs - tens * 10) << 8;
    // The length comes from the value, so that the next field's place need not wait for these digits.
    let length = (value | 1).ilog10().max(u32::from(least) - 1) + 1;
    let end = out.len() + length as usize;
    out.extend_from_slice(&((digits | u64::from_le_bytes([b'0'; 8])) >> (64 - 8 * length)).to_le_bytes());
    out.truncate(end);
}

/// As [`write_double`], with the shortest digits that read back as this FLOAT.
pub fn write_float(value: f32, out: &mut Vec<u8>) {
    write_ieee(value.into(), ryu::Buffer::new().format(value), out);
}

/// Writes the shortest digits that read back: `1.0` and `0.001`, but `1.0E7` and `2.5E-4`.
pub fn write_double(value: f64, out: &mut Vec<u8>) {
    write_ieee(value, ryu::Buffer::new().format(value), out);
}

fn write_ieee(value: f64, shortest: &str, out: &mut Vec<u8>) {
    if value.is_nan() || value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
        return out.extend_from_slice(shortest.as_bytes());
    }
    match parse_decimal(shortest.as_bytes()) {
        Some(digits) => write_scientific(digits.normalized(), ".0", "E", out),
        None => out.extend_from_slice(if value < 0.0 { b"-Infinity" } else { b"Infinity" }),
    }
}

/// Writes all the scale's digits, in exponent form if the scale is negative (`1E+10`) or the
/// leading digit lies beyond the sixth decimal place (`1E-8`).
pub fn write_decimal(value: Decimal, out: &mut Vec<u8>) {
    let digits = || value.unscaled.unsigned_abs().checked_ilog10().map_or(1, |log| log as i16 + 1);
    match value.scale {
        ..0 => write_scientific(value, "", "E+", out),
        scale if scale > 6 && scale - digits() >= 6 => write_scientific(value, "", "E", out),
        scale => write_fixed_decimal(value.unscaled, scale as u8, out),
    }
}

/// Writes a `DECIMAL(p, scale)` with `scale` digits after the point, never in exponent form.
pub fn write_fixed_decimal(unscaled: i128, scale: u8, out: &mut Vec<u8>) {
    if let (Ok(magnitude), 1..=8) = (u64::try_from(unscaled.unsigned_abs()), scale) {
        let one = POWERS_OF_TEN[usize::from(scale)] as u64;
        if unscaled < 0 {
            out.push(b'-');
        }
        write_digits(magnitude / one, 1, out);
        out.push(b'.');
        return write_digits(magnitude % one, scale, out);
    }
    let mut buffer = itoa::Buffer::new();
    let digits = write_sign(unscaled, &mut buffer, out);
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale.into()));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + usize::from(scale) - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

fn write_scientific(value: Decimal, after_lone_digit: &str, mark: &str, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let (first, rest) = write_sign(value.unscaled, &mut buffer, out).split_at(1);
    out.extend_from_slice(first);
    out.extend_from_slice(if rest.is_empty() { after_lone_digit } else { "." }.as_bytes());
    out.extend_from_slice(rest);
    out.extend_from_slice(mark.as_bytes());
    write_long(rest.len() as i64 - i64::from(value.scale), out);
}

/// Writes the minus sign, if any, and returns the digits that are to follow it.
fn write_sign<'a>(value: i128, buffer: &'a mut itoa::Buffer, out: &mut Vec<u8>) -> &'a [u8] {
    if value < 0 {
        out.push(b'-');
    }
    match u64::try_from(value.unsigned_abs()) {
        Ok(small) => buffer.format(small).as_bytes(),
        Err(_) => buffer.format(value.unsigned_abs()).as_bytes(),
    }
}
