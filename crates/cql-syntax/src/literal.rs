//! The values of number and string tokens.

use crate::ast::Literal;
use crate::{Diagnostic, Span};

/// Reads a number token, perhaps with a minus sign in front.
pub(crate) fn number(text: &str, span: Span) -> Result<Literal, Diagnostic> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let whole = digits.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    let too_large = |ty: &str| Diagnostic::new(span, format!("{text} is too large for {ty}"));
    let malformed = || {
        Diagnostic::new(span, format!("{text} is not a number"))
            .hint("numbers look like 12, 12L, 1.5, 1.5F, 1.5D or 1.50BD")
    };
    let value: f64 = digits.parse().map_err(|_| malformed())?;
    match text[digits.len()..].to_ascii_lowercase().as_str() {
        "" if whole => digits.parse().map(Literal::Int).map_err(|_| match digits.parse::<i64>() {
            Ok(_) => too_large("INT").hint(format!("write {digits}L for a LONG")),
            Err(_) => too_large("INT").hint(format!("write {digits}BD for a DECIMAL")),
        }),
        "l" if whole => digits
            .parse()
            .map(Literal::Long)
            .map_err(|_| too_large("LONG").hint(format!("write {digits}BD for a DECIMAL"))),
        "l" => whole_with_exponent(digits).map(Literal::Long).ok_or_else(malformed),
        "f" => {
            digits.parse().ok().filter(|v: &f32| v.is_finite()).map(Literal::Float).ok_or_else(|| too_large("FLOAT"))
        }
        "" | "d" if value.is_finite() => Ok(Literal::Double { value, digits: digits.to_owned() }),
        "" | "d" => Err(too_large("DOUBLE")),
        "bd" => Ok(Literal::Decimal(digits.to_owned())),
        _ => Err(malformed()),
    }
}

fn whole_with_exponent(digits: &str) -> Option<i64> {
    let (mantissa, exponent) = digits.split_once(['e', 'E'])?;
    mantissa.parse::<i64>().ok()?.checked_mul(10i64.checked_pow(exponent.parse().ok()?)?)
}

/// Reads a string token, which the lexer has found to be closed.
pub(crate) fn string(token: &str, span: Span) -> Result<String, Diagnostic> {
    let mut value = String::new();
    let mut rest = token;
    while let Some(quote) = take(&mut rest) {
        while let Some(c) = take(&mut rest).filter(|c| *c != quote) {
            match c {
                '\\' => {
                    let start = span.end - rest.len() - 1;
                    escape(&mut rest, &mut value).ok_or_else(|| {
                        Diagnostic::new(Span { start, end: start + 2 }, "\\u needs the four hex digits of a character")
                            .hint("write \\\\ for a backslash")
                    })?;
                }
                // A script means the same whichever line ends it was saved with.
                '\r' if rest.starts_with('\n') => {}
                _ => value.push(c),
            }
        }
        if rest.starts_with(quote) {
            value.push(quote);
        }
    }
    Ok(value)
}

fn take(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

fn take_digits(rest: &mut &str, count: usize, radix: u32) -> Option<u16> {
    let digits = rest.get(..count).filter(|digits| digits.chars().all(|c| c.is_digit(radix)))?;
    *rest = &rest[count..];
    u16::from_str_radix(digits, radix).ok()
}

/// Appends what the text after a backslash stands for.
fn escape(rest: &mut &str, value: &mut String) -> Option<()> {
    let octal = if rest.starts_with(['0', '1']) { take_digits(rest, 3, 8) } else { None };
    let c = match octal {
        Some(code) => char::from_u32(code.into())?,
        None => match take(rest)? {
            'n' => '\n',
            't' => '\t',
            'r' => '\r',
            'b' => '\u{8}',
            '0' => '\0',
            'Z' => '\u{1a}',
            'u' => unicode_escape(rest)?,
            wildcard @ ('%' | '_') => {
                value.push('\\');
                wildcard
            }
            other => other,
        },
    };
    value.push(c);
    Some(())
}

/// One UTF-16 code unit, or a surrogate pair written as two escapes.
fn unicode_escape(rest: &mut &str) -> Option<char> {
    let first = take_digits(rest, 4, 16)?;
    char::from_u32(first.into()).or_else(|| {
        *rest = rest.strip_prefix("\\u")?;
        char::decode_utf16([first, take_digits(rest, 4, 16)?]).next()?.ok()
    })
}
