//! Tokenizes KeyValueSerDe: one `name=value` pair for each column, in any order.

use std::ops::Range;
use std::sync::Arc;

use super::text_format::TextFormat;
use super::{counted, names};
use crate::Column;
use crate::decode::excerpt;
use crate::decode::table::{Span, Table, Tokenizer, WholeRecord};
use crate::split::framing::{Dialect, line_at};

pub(super) struct KeyValues {
    columns: Arc<[Column]>,
    dialect: Dialect,
    pairs: Vec<Range<usize>>,
}

impl KeyValues {
    pub fn new(format: &TextFormat) -> KeyValues {
        KeyValues { columns: format.columns.clone(), dialect: format.dialect(), pairs: Vec::new() }
    }

    fn read(&mut self, line: &[u8], at: usize, row: &mut [Span]) -> Result<(), String> {
        let mut count = 0;
        self.pairs.clear();
        self.dialect.fields(line, false, |pair, _| {
            count += 1;
            self.pairs.extend((count <= row.len()).then_some(pair));
        });
        if count != row.len() {
            let (found, expected) = (counted(count, "pair"), counted(row.len(), "column"));
            return Err(format!("the record has {found}, but the stream has {expected}"));
        }
        for (place, pair) in self.pairs.iter().enumerate() {
            let text = &line[pair.clone()];
            let mut parts = text.split(|&byte| byte == b'=');
            let (Some(name), Some(value), None) = (parts.next(), parts.next(), parts.next()) else {
                return Err(format!("{} is not a name=value pair with exactly one \"=\"", excerpt(text)));
            };
            let Some(column) = self.column(name, place) else {
                if name.trim_ascii_start().starts_with(b"\"") {
                    return Err(format!("{} is quoted, which KeyValueSerDe does not undo", excerpt(text)));
                }
                continue;
            };
            // A value follows its "=", so even an empty one does not start at 0 as `Span::NULL` does.
            if row[column] != Span::NULL {
                return Err(format!("column \"{}\" is given twice", self.columns[column].name));
            }
            row[column] = Span::of(at + pair.end - value.len()..at + pair.end);
        }
        Ok(())
    }

    fn column(&self, name: &[u8], likeliest: usize) -> Option<usize> {
        if self.columns[likeliest].name.as_bytes() == name {
            return Some(likeliest);
        }
        let name = str::from_utf8(name).ok()?;
        self.columns.iter().position(|column| names(column, name))
    }
}

impl WholeRecord for KeyValues {
    fn read_whole(&mut self, text: &[u8], place: Range<usize>, table: &mut Table) -> Result<(), String> {
        self.read(&text[place.clone()], place.start, table.next_row().0)
    }
}

impl Tokenizer for KeyValues {
    fn as_whole(&mut self) -> Option<&mut dyn WholeRecord> {
        Some(self)
    }

    fn fill(&mut self, text: &[u8], mut at: usize, table: &mut Table) -> usize {
        while at < text.len() && table.room() > 0 {
            let (line, next) = line_at(text, at);
            if line.trim_ascii().is_empty() {
                table.skip(1);
            } else {
                let outcome = self.read(line, at, table.next_row().0);
                table.conclude(1, outcome);
            }
            at = next;
        }
        at
    }
}
