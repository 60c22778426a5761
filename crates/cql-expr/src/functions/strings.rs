//! Functions of text. Lengths and positions count UTF-16 code units.

use arrow_array::ArrayRef;
use downpour_cql_syntax::Diagnostic;
use downpour_formats::Type;

use super::{Builtin, Call, builtin, conversion};
use crate::Expr;
use crate::batch::{Batch, Miss};
use crate::bind::Bound;
use crate::describe::Form;
use crate::expr::Operation;
use crate::text_column::TextColumn;
use crate::value::Cell;

pub(super) const BUILTINS: &[Builtin] = &[
    builtin("concat", "text, text, …", concat),
    builtin("lower", "text", |call| change_case(call, <[u8]>::make_ascii_lowercase, str::to_lowercase)),
    builtin("regexp_extract", "text, pattern, group?", regexp_extract),
    builtin("strlength", "text", strlength),
    builtin("substr", "text, position, length?", substr),
    builtin("tostring", "value", |call| conversion(call, Type::String)),
    builtin("trim", "text", trim),
    builtin("upper", "text", |call| change_case(call, <[u8]>::make_ascii_uppercase, str::to_uppercase)),
];

fn concat(mut call: Call) -> Bound {
    (0..call.args.len()).try_for_each(|index| call.string(index))?;
    Ok(concatenation(call.args))
}

/// Joins STRINGs.
pub(crate) fn concatenation(parts: Vec<Expr>) -> Expr {
    Operation::new(Form::Function("concat".to_owned()), |batch| {
        let parts: Vec<_> = batch.args.iter().map(|part| part.strings()).collect();
        batch.map_text(|row, column| {
            column.write(|out| parts.iter().for_each(|part| out.extend_from_slice(part(row).as_bytes())));
            Ok(())
        })
    })
    .apply(Type::String, parts)
}

fn change_case(mut call: Call, ascii: fn(&mut [u8]), unicode: fn(&str) -> String) -> Bound {
    call.string(0)?;
    // Only letters outside ASCII that have a case need the full mapping, and Chinese has none.
    let is_simple = |c: char| c.is_ascii() || ('\u{3000}'..='\u{9fff}').contains(&c);
    call.total(Type::String, move |batch| {
        let strings = batch.args[0].strings();
        batch.map_text(|row, column| {
            let text = strings(row);
            if text.is_ascii() || text.chars().all(is_simple) {
                column.write(|out| {
                    let start = out.len();
                    out.extend_from_slice(text.as_bytes());
                    ascii(&mut out[start..]);
                });
            } else {
                column.push(&unicode(text));
            }
            Ok(())
        })
    })
}

/// Reads the only argument, with NULL as the empty string.
fn strings_or_empty<'a>(batch: &Batch<'a>) -> impl Iterator<Item = &'a str> {
    let (strings, nulls) = (batch.args[0].strings(), batch.nulls());
    (0..batch.rows)
        .map(move |row| if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) { "" } else { strings(row) })
}

fn strlength(mut call: Call) -> Bound {
    call.string(0)?;
    call.total(Type::Int, |batch| {
        i32::array(strings_or_empty(batch).map(|text| utf16_length(text) as i32).collect(), None, Type::Int)
    })
}

fn trim(mut call: Call) -> Bound {
    call.string(0)?;
    call.total(Type::String, |batch| {
        let mut column = TextColumn::new(batch.rows);
        strings_or_empty(batch).for_each(|text| column.push(text.trim_matches(|c| c <= ' ')));
        column.finish(None)
    })
}

fn regexp_extract(mut call: Call) -> Bound {
    call.string(0)?;
    call.integer(2)?;
    let pattern = call.args[1].constant_text().ok_or_else(|| {
        Diagnostic::new(call.spans[1], "the pattern of regexp_extract must be a constant string")
            .hint("write one like 'id=([0-9]+)'")
    })?;
    let regex = crate::like::compile(pattern)
        .map_err(|why| Diagnostic::new(call.spans[1], format!("this is not a valid pattern: {why}")))?;
    let last = regex.captures_len() - 1;
    let group = match call.args.get(2) {
        None => last.min(1),
        Some(group) => {
            let known = group.constant_integer().and_then(|group| usize::try_from(group).ok());
            known.filter(|&group| group <= last).ok_or_else(|| {
                Diagnostic::new(call.spans[2], format!("the group must be a constant from 0 to {last}"))
                    .hint("0 is the whole match, and 1 what the first parentheses match")
            })?
        }
    };
    call.total(Type::String, move |batch| {
        let (strings, mut groups) = (batch.args[0].strings(), regex.capture_locations());
        batch.map_text(|row, column| {
            let text = strings(row);
            let (start, end) =
                regex.captures_read(&mut groups, text).and_then(|_| groups.get(group)).ok_or(Miss::Null)?;
            column.push(&text[start..end]);
            Ok(())
        })
    })
}

fn utf16_length(text: &str) -> usize {
    // Each character has one byte that is not a continuation, and those of four bytes are two units.
    text.bytes().map(|byte| usize::from(byte & 0xc0 != 0x80) + usize::from(byte >= 0xf0)).sum()
}

fn substr(mut call: Call) -> Bound {
    call.string(0)?;
    call.integer(1)?;
    call.integer(2)?;
    call.total(Type::String, substrings)
}

fn substrings(batch: &mut Batch) -> ArrayRef {
    let (strings, positions) = (batch.args[0].strings(), batch.args[1].integers());
    let lengths = batch.args.get(2).map(|lengths| lengths.integers());
    batch.map_text(|row, column| {
        let (text, position) = (strings(row), positions(row));
        // The rest of a long text makes no difference, as no unit takes more than three bytes.
        let reach = lengths.filter(|_| position >= 0).map(|lengths| position.saturating_add(lengths(row).max(0)));
        let text = reach.map_or(text, |units| &text[..text.ceil_char_boundary(units.saturating_mul(3) as usize)]);
        let units = utf16_length(text) as i64;
        let start = if position < 0 { units + position } else { (position - 1).max(0) };
        let end = lengths.map_or(units, |lengths| start.saturating_add(lengths(row)).min(units));
        if start < 0 || start >= end {
            column.push("");
        } else if units == text.len() as i64 {
            column.push(&text[start as usize..end as usize]);
        } else {
            column.write(|out| write_units(text, start as usize, end as usize, out));
        }
        Ok(())
    })
}

/// Half of a surrogate pair is not text, so it becomes U+FFFD.
fn write_units(text: &str, start: usize, end: usize, out: &mut Vec<u8>) {
    for c in char::decode_utf16(text.encode_utf16().take(end).skip(start)) {
        out.extend_from_slice(c.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut [0; 4]).as_bytes());
    }
}
