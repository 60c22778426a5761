//! Guesses why an input cannot be read, to name the property that would put it right.

use encoding_rs::{GB18030, UTF_8};

use super::delimited::field_texts;
use super::text_format::{Kind, TextFormat};
use super::{counted, names};
use crate::decode::{HAS_CARRIAGE_RETURNS, IS_UTF_16, strictly};
use crate::split::framing::Dialect;
use crate::{Column, nearest};

const SEPARATORS: [&str; 9] = [",", "\t", ";", "|", "||", "&", "\u{1}", "，", " "];

pub(super) fn likely_cause(format: &TextFormat, record: &[u8]) -> Option<String> {
    if let Some(cause) = not_text(record) {
        return Some(cause.to_owned());
    }
    let encoding = format.framing.encoding;
    let Some(line) = strictly(encoding, record) else {
        let other =
            [(UTF_8, "UTF-8"), (GB18030, "GBK")].into_iter().find(|(other, _)| strictly(other, record).is_some());
        return Some(match other {
            Some((_, name)) => {
                format!("the input looks like {name}, not {}; set encoding = \"{name}\"", encoding.name())
            }
            None => format!("the input is not {}; set encoding to the one that it is in", encoding.name()),
        });
    };
    if line.contains('\r') && !line.contains('\n') {
        return Some(HAS_CARRIAGE_RETURNS.into());
    }
    match format.kind {
        Kind::Line => None,
        Kind::Json => not_json_lines(format, line.trim()),
        _ if line.trim().starts_with('{') && line.trim().ends_with('}') => {
            Some("the records look like JSON; use JsonSerDe".into())
        }
        Kind::KeyValue if !line.contains('=') => {
            Some("the records have no name=value pairs; use CSVSerDe or SimpleSerDe".into())
        }
        _ => wrong_fields(format, &line),
    }
}

fn not_text(record: &[u8]) -> Option<&'static str> {
    let zeros = record.iter().filter(|&&byte| byte == 0).count();
    Some(match record {
        [0x1F, 0x8B, ..] => "the input is compressed with gzip; a file is unpacked only if its name ends in .gz",
        [0x28, 0xB5, 0x2F, 0xFD, ..] => {
            "the input is compressed with zstd; a file is unpacked only if its name ends in .zst"
        }
        [b'P', b'K', 3, 4, ..] => "the input is a zip archive or a spreadsheet; unpack it, or export it as CSV",
        [b'P', b'A', b'R', b'1', 0x15, ..] => "the input is a Parquet file, not text",
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => IS_UTF_16,
        _ if zeros * 5 > record.len() && !record.windows(3).any(|bytes| bytes == [0; 3]) => IS_UTF_16,
        _ if zeros > 0 => "the input is binary, not text; records of fixed length are read by BinarySerDe",
        _ => return None,
    })
}

fn not_json_lines(format: &TextFormat, line: &str) -> Option<String> {
    let is_member = line.starts_with('"') && line.contains("\":");
    if line.starts_with('[') || line.ends_with("},") {
        Some(
            "the input is a JSON array, but JsonSerDe reads one object per line; convert it, as with jq -c '.[]'"
                .into(),
        )
    } else if line == "{" || line == "}" || is_member {
        Some(
            "the JSON is spread over lines, but JsonSerDe reads one object per line; convert it, as with jq -c ."
                .into(),
        )
    } else if line.starts_with('{') {
        None
    } else {
        Some(match fitting_separator(format, line, Some(b'"')) {
            Some(separator) => format!("the records are not JSON; use CSVSerDe with separator = {}", quoted(separator)),
            None => "the records are not JSON objects; use CSVSerDe for delimited text, or LineSerDe".into(),
        })
    }
}

fn wrong_fields(format: &TextFormat, line: &str) -> Option<String> {
    let columns = format.columns.len();
    let fields = field_texts(&format.dialect(), line);
    let named = |column| fields.iter().flatten().any(|field| names(column, field));
    if format.kind != Kind::KeyValue && !format.has_header && format.columns.iter().all(named) {
        return Some("the first line is a header; set header = \"true\"".into());
    }
    let count = fields.as_ref().map(Vec::len);
    let with_quotes = field_texts(&Dialect::new(&format.separator, Some(b'"')), line);
    if format.kind == Kind::Simple && line.contains('"') && with_quotes.is_some_and(|fields| fields.len() == columns) {
        return Some("the fields are quoted, which SimpleSerDe does not undo; use CSVSerDe".into());
    }
    if count == Some(columns) {
        let are_pairs = format.kind != Kind::KeyValue && fields.iter().flatten().all(|field| field.contains('='));
        return are_pairs.then(|| "the fields are name=value pairs; use KeyValueSerDe".into());
    }
    other_separator(format, line).or_else(|| match count? {
        // With a header, the number of fields is the header's to decide.
        _ if format.has_header => None,
        1 => Some(format!(
            "the separator {} is not in the record; set separator, or skipLines if the input starts with a title",
            quoted(&format.separator)
        )),
        count => Some(format!(
            "the records have {}, but the stream has {}; declare one column for each field{}",
            counted(count, "field"),
            counted(columns, "column"),
            if format.kind == Kind::KeyValue { "" } else { ", or set header = \"true\" if a header line names them" },
        )),
    })
}

/// Advice to set another separator, if one would give `line` a field for each column.
pub(super) fn other_separator(format: &TextFormat, line: &str) -> Option<String> {
    let separator = quoted(fitting_separator(format, line, format.quote).filter(|&other| other != format.separator)?);
    Some(format!(
        "the fields look separated by {separator}, not {}; set separator = {separator}",
        quoted(&format.separator)
    ))
}

fn fitting_separator(format: &TextFormat, line: &str, quote: Option<u8>) -> Option<&'static str> {
    let columns = format.columns.len();
    let count = |separator| field_texts(&Dialect::new(separator, quote), line).map_or(0, |fields| fields.len());
    let exact = SEPARATORS.into_iter().find(|separator| columns > 1 && count(separator) == columns);
    // A header may name more fields than the stream declares, but any title has blanks.
    let ample = |&separator: &&'static str| format.has_header && separator != " " && count(separator) > columns;
    exact.or_else(|| SEPARATORS.into_iter().find(ample))
}

/// Why a header with these fields might lack `column`.
pub(super) fn missing_from_header(
    format: &TextFormat,
    header: &str,
    fields: &[String],
    column: &Column,
) -> Option<String> {
    let is_declared = |field: &str| format.columns.iter().any(|column| names(column, field));
    if let Some(near) =
        nearest(&column.name, fields.iter().map(|field| field.trim()).filter(|field| !is_declared(field)))
        && fields.len() >= format.columns.len()
    {
        return Some(format!("it has \"{near}\""));
    }
    if fields.iter().any(|field| is_declared(field)) {
        return None;
    }
    let mentions_column = header.to_lowercase().contains(&column.name.to_lowercase());
    other_separator(format, header)
        .filter(|_| mentions_column)
        .or_else(|| Some("if that line is a title, set skipLines; if there is no header, remove header".into()))
}

/// A separator as a CQL string.
fn quoted(separator: &str) -> String {
    format!("{separator:?}").replace("\\u{1}", "\\u0001")
}
