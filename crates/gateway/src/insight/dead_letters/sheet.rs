//! Dead letters as files: an export that no spreadsheet runs as a formula, and that export read back once corrected.

use downpour_engine::dead_letter::{Correction, Record};
use serde::{Deserialize, Serialize};

use super::Letter;

/// The record comes last, so that a separator typed into it shows as a cell too many.
const COLUMNS: [&str; 9] = ["id", "kind", "by", "partition", "line", "reason", "fed_back", "record_hex", "record"];
/// Excel takes a file without it for one in the system's own code page.
const BYTE_ORDER_MARK: char = '\u{feff}';
/// How far down a spreadsheet's user may have moved the header.
const TITLE_ROWS_MAX: usize = 20;
/// Some spreadsheets start a new cell after these, whatever the quotes say.
const CELL_BREAKS: [char; 4] = [';', '\t', '\n', '\r'];

/// The forms of an export.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Export {
    /// With a header, for spreadsheets.
    Csv,
    /// One JSON object a line.
    Jsonl,
}

impl Export {
    /// What comes before the first dead letter.
    pub fn start(self) -> String {
        if self == Self::Csv { format!("{BYTE_ORDER_MARK}{}\r\n", COLUMNS.join(",")) } else { String::new() }
    }

    /// One dead letter, with its line end.
    pub fn row(self, letter: &Letter) -> String {
        if self == Self::Jsonl {
            return serde_json::to_string(letter).expect("plain data serializes") + "\n";
        }
        let cells: [&str; COLUMNS.len()] = [
            &letter.id,
            letter.kind_name(),
            &letter.by,
            letter.partition.as_deref().unwrap_or_default(),
            &letter.line.map(|line| line.to_string()).unwrap_or_default(),
            &letter.reason,
            if letter.fed_back { "yes" } else { "no" },
            // Bare digits would be taken for a number.
            &letter.record_hex.as_ref().map(|hex| format!("0x{hex}")).unwrap_or_default(),
            &letter.record,
        ];
        let mut style = csv::WriterBuilder::new();
        let mut writer =
            style.quote_style(csv::QuoteStyle::Always).terminator(csv::Terminator::CRLF).from_writer(vec![]);
        writer.write_record(cells.map(defused)).expect("memory can be written to");
        String::from_utf8(writer.into_inner().expect("memory can be written to")).expect("the cells are text")
    }
}

fn is_formula(text: &str) -> bool {
    let bare = text.trim_start_matches(|letter: char| letter.is_whitespace() || "'\"".contains(letter));
    bare.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// Puts an apostrophe before whatever could start a formula.
fn defused(cell: &str) -> String {
    cell.split_inclusive(CELL_BREAKS).flat_map(|piece| [if is_formula(piece) { "'" } else { "" }, piece]).collect()
}

fn restored(cell: &str) -> String {
    let pieces = cell.split_inclusive(CELL_BREAKS);
    pieces.map(|piece| piece.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(piece)).collect()
}

/// One row of a corrected export. Its other fields are ignored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Corrected {
    /// The dead letter's.
    pub id: String,
    /// The record as it should have been.
    #[serde(default)]
    pub record: String,
    /// The same as bytes, for a record that is not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record_hex: Option<String>,
}

impl Corrected {
    /// Of a record that is given in both forms, the bytes count only if the text is not edited.
    pub(super) fn resolve(&self) -> Result<Correction, String> {
        let Self { id, record, record_hex } = self;
        let bytes = record_hex.as_deref().map(str::trim).filter(|hex| !hex.is_empty()).map(|hex| {
            let digits = hex.strip_prefix("0x").or(hex.strip_prefix("0X")).unwrap_or(hex);
            hex::decode(digits).map_err(|_| format!("the record_hex of {id} is not hexadecimal"))
        });
        let record = match bytes.transpose()? {
            Some(bytes) if record.is_empty() || *record == String::from_utf8_lossy(&bytes) => {
                Record::Bytes(bytes.into())
            }
            Some(_) if record.contains(char::REPLACEMENT_CHARACTER) => {
                return Err(format!("the record and the record_hex of {id} differ; empty the one that is not meant"));
            }
            _ => Record::Text(record.clone()),
        };
        Ok(Correction { id: id.clone(), record })
    }
}

/// Reads CSV with a header, JSON objects one after another, or a JSON array of them.
pub fn read_corrections(text: &str) -> Result<Vec<Corrected>, String> {
    let text = text.trim_start_matches(BYTE_ORDER_MARK);
    let in_json = |error| format!("{error}; each correction is an object with the strings \"id\" and \"record\"");
    let corrections = match text.trim_start().chars().next() {
        Some('[') => serde_json::from_str(text).map_err(in_json)?,
        Some('{') => serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>().map_err(in_json)?,
        Some(_) => read_sheet(text)?,
        None => Vec::new(),
    };
    corrections.iter().try_for_each(|corrected: &Corrected| corrected.resolve().map(drop))?;
    if corrections.is_empty() { Err("there are no corrections in it".into()) } else { Ok(corrections) }
}

fn read_sheet(text: &str) -> Result<Vec<Corrected>, String> {
    let is_named = |cell: &str, name: &str| cell.trim().replace([' ', '-'], "_").eq_ignore_ascii_case(name);
    let is_header =
        |row: &csv::StringRecord| ["id", "record"].iter().all(|name| row.iter().any(|at| is_named(at, name)));
    let found = b",;\t|".iter().find_map(|&separator| {
        let reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let mut rows = reader.into_records().flatten();
        let header = rows.by_ref().take(TITLE_ROWS_MAX).find(is_header)?;
        Some((header, rows))
    });
    let (header, rows) = found.ok_or("it has no header with the columns id and record, as an export has")?;
    let start = header.position().map_or(0, |at| at.byte() as usize);
    if text.as_bytes()[start..].iter().filter(|&&byte| byte == b'"').count() % 2 == 1 {
        return Err("it is cut short, or has a quote that is not doubled".into());
    }
    let column = |name: &str| match Vec::from_iter((0..header.len()).filter(|&at| is_named(&header[at], name)))[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        _ => Err(format!("it has more than one column {name}")),
    };
    let [id, record, hex] = [column("id")?, column("record")?, column("record_hex")?];
    let is_blank = |cell: &str| cell.trim().is_empty();
    let corrected = |row: csv::StringRecord| {
        let line = || line_at(text, row.position().map_or(0, |at| at.byte() as usize));
        let cell = |column: Option<usize>| row.get(column?);
        let is_astray = header.iter().zip(&row).any(|(name, cell)| is_blank(name) && !is_blank(cell));
        if row.len() > header.len() || is_astray {
            return Err(format!("line {} has more cells than the header names; put its record in quotes", line()));
        }
        Ok(Corrected {
            id: cell(id).filter(|id| !is_blank(id)).ok_or_else(|| format!("line {} has no id", line()))?.trim().into(),
            record: restored(cell(record).ok_or_else(|| format!("line {} has no record", line()))?),
            record_hex: cell(hex).filter(|hex| !is_blank(hex)).map(|hex| hex.trim().into()),
        })
    };
    rows.filter(|row| !row.iter().all(is_blank) && !is_header(row)).map(corrected).collect()
}

/// The line of a row, whose position is before any empty lines that precede it.
fn line_at(text: &str, position: usize) -> usize {
    let start = text.len() - text[position..].trim_start_matches(['\r', '\n']).len();
    text[..start].matches('\n').count() + 1
}
