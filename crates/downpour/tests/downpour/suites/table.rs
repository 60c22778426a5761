//! The rows that the suites send through a connector.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// Each column's value as text, a decimal with all digits of its scale. None is NULL.
pub type Row = Vec<String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// STRING
    Text,
    /// LONG
    Long,
    /// DECIMAL(38, 2)
    Decimal,
}

/// A place for rows: a table, a topic, a folder or a prefix of keys.
pub struct Table {
    /// Lower-case letters, digits and `_`, as are the columns' names. The stream has this name too.
    pub name: String,
    /// The first is the key: a text of up to 100 characters.
    pub columns: Vec<(&'static str, Kind)>,
}

impl Table {
    /// The suites' own, under a name that no other has.
    pub(super) fn sample(purpose: &str) -> Self {
        let columns = vec![("id", Kind::Text), ("n", Kind::Long), ("amount", Kind::Decimal), ("note", Kind::Text)];
        Self { name: format!("{purpose}_{:08x}", fastrand::u32(..)), columns }
    }

    pub fn key(&self) -> &'static str {
        self.columns[0].0
    }

    /// As in `CREATE STREAM`.
    pub(super) fn declaration(&self) -> String {
        let column = |(name, kind): &(&str, Kind)| match kind {
            Kind::Text => format!("{name} STRING"),
            Kind::Long => format!("{name} LONG"),
            Kind::Decimal => format!("{name} DECIMAL(38, 2)"),
        };
        format!("({})", self.columns.iter().map(column).collect::<Vec<_>>().join(", "))
    }

    pub(super) fn to_json(&self, row: &Row) -> String {
        let field = |((name, kind), value): (&(&str, Kind), &String)| match kind {
            Kind::Text => format!("\"{name}\":{}", serde_json::json!(value)),
            Kind::Long | Kind::Decimal => format!("\"{name}\":{value}"),
        };
        format!("{{{}}}", self.columns.iter().zip(row).map(field).collect::<Vec<_>>().join(","))
    }

    /// Reads an object such as JsonSerDe writes. Numbers keep their digits.
    #[track_caller]
    pub fn parse_json(&self, object: &str) -> Row {
        let fields: BTreeMap<&str, &RawValue> = serde_json::from_str(object).expect(object);
        let text = |value: &str| serde_json::from_str(value).unwrap_or_else(|_| value.to_owned());
        self.columns.iter().map(|(name, _)| text(fields[name].get())).collect()
    }
}

/// The `n`th row of [`Table::sample`], which has one of so many keys.
pub(super) fn numbered(n: usize, keys: usize) -> Row {
    vec![format!("k{}", n % keys), n.to_string(), format!("{n}.{:02}", n % 100), format!("row {n}")]
}

pub(super) fn number_of(row: &Row) -> usize {
    row[1].parse().unwrap()
}

/// Rows of [`Table::sample`] that quoting, splicing or a float would spoil.
pub(super) fn awkward() -> Vec<Row> {
    let texts = [
        "o'clock'); DROP TABLE t; --",
        "\"quoted\", and\ta tab",
        "two\nlines\r\n",
        "back\\slash \\N \\",
        "杭州 🌧 é",
        "a/b?c=%20&d#e *",
        "$1 ? {id} ${n} %s",
        " blanks around ",
        "NULL",
    ];
    let longs = [i64::MAX, i64::MIN, (1 << 53) + 1, 0];
    let largest = "999999999999999999999999999999999999.99";
    let decimals = [largest, &format!("-{largest}"), "0.10", "-0.01", "0.00", "100.00", "9007199254740993.01"];
    let long_note = "long ".repeat(4000);
    let pairs = texts.into_iter().map(|text| (format!("k{text}."), text));
    let pairs = pairs.chain([("empty".into(), ""), ("long".into(), &*long_note)]);
    let row = |(at, (id, note)): (usize, (String, &str))| {
        vec![id, longs[at % longs.len()].to_string(), decimals[at % decimals.len()].into(), note.into()]
    };
    pairs.enumerate().map(row).collect()
}
