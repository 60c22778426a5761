//! A state in HBase, laid out as Trident's HBaseMapState does: one cell for each key.
//!
//! HBase cannot check one row while it writes others. So each value has its write's version as its timestamp, and what
//! a process writes after it has been replaced lies hidden under its successor's values.

use downpour_engine::Error;
use downpour_engine::time::now;
use downpour_formats::{Properties, PropertyError};

use super::client::{Cell, FoundRow, Gateway, KEY_BYTES_MAX, Row, Table};
use super::columns;
use crate::outage::Failure;
use crate::store::{KeyLayout, Store, Write, digested};

const GLOBAL_KEY: &str = "$HBASE_STATE_GLOBAL$";
const OWNER_KEY: &str = "downpour_owner_of_this_column";
const ROWS_AT_ONCE: usize = 1000;

struct HBaseStore {
    /// With the one column.
    table: Table,
    separator: String,
    /// The newest timestamp that a scan has met. Nothing written under an older one would show.
    timestamp_min: i64,
}

pub(crate) fn store(properties: &mut Properties) -> Result<Box<dyn Store>, PropertyError> {
    let (gateway, name) = (Gateway::new(properties)?, columns::table(properties)?);
    let (family, qualifier) = (properties.required("family")?, properties.required("qualifier")?);
    if family.is_empty() || family.contains(':') {
        return Err(properties.invalid("family", "must be the name of a column family"));
    }
    let table = Table { gateway, name, columns: vec![format!("{family}:{qualifier}")] };
    Ok(Box::new(HBaseStore { table, separator: properties.text("separator").unwrap_or_default(), timestamp_min: 0 }))
}

impl HBaseStore {
    fn own<'a>(&self, cells: &'a [Cell]) -> Option<&'a Cell> {
        cells.iter().find(|cell| cell.column == self.table.columns[0].as_bytes())
    }

    fn text<'a>(&self, bytes: &'a [u8]) -> Result<&'a str, Error> {
        str::from_utf8(bytes).map_err(|_| {
            Error::new(format!("{} holds a key or a value that is not UTF-8 text", self.table.description()))
                .hint("if Storm ran with another default charset, such as GBK, convert the table first")
        })
    }

    fn refusal(&self, cause: String) -> Failure {
        Error::new(format!("{} refuses a value: {cause}", self.table.description())).into()
    }
}

impl Store for HBaseStore {
    fn open(&mut self) -> Result<(), Failure> {
        Ok(self.table.check()?)
    }

    fn key_layout(&self) -> KeyLayout {
        let separator = self.separator.clone();
        Box::new(move |fields| match fields.join(&separator) {
            _ if fields.is_empty() => GLOBAL_KEY.into(),
            key if key.is_empty() || key.len() > KEY_BYTES_MAX || key == OWNER_KEY => digested(&key),
            key => key,
        })
    }

    fn get(&mut self, keys: &[String]) -> Result<Vec<Option<String>>, Failure> {
        let found = self.table.get(keys.iter().map(String::as_str))?;
        let cells = keys.iter().map(|key| found.get(key.as_bytes()).and_then(|cells| self.own(cells)));
        cells.map(|cell| Ok(cell.map(|cell| self.text(&cell.value)).transpose()?.map(str::to_owned))).collect()
    }

    fn put(&mut self, write: &Write<'_>) -> Result<bool, Failure> {
        if self.owner()?.as_deref() != Some(write.owner) {
            return Ok(false);
        }
        let (timestamp, mut rows) = (write.version.max(self.timestamp_min), Vec::new());
        for (key, value) in write.entries {
            match value {
                Some(value) => rows.push(Row { key, values: vec![Some(value.as_bytes())] }),
                None => self.table.delete(key, &[&self.table.columns[0]], timestamp)?.map_err(|it| self.refusal(it))?,
            }
        }
        for rows in rows.chunks(ROWS_AT_ONCE) {
            self.table.put(&Vec::from_iter(rows), timestamp)?.map_err(|cause| self.refusal(cause))?;
        }
        Ok(true)
    }

    fn scan(&mut self, visit: &mut dyn FnMut(&str, &str)) -> Result<(), Failure> {
        let mut start = Vec::new();
        loop {
            let rows = self.table.rows_from(&start, ROWS_AT_ONCE)?;
            let Some(last) = rows.last() else { break };
            start = [&last.key, &b"\0"[..]].concat();
            for FoundRow { key, cells } in rows.iter().filter(|row| row.key != OWNER_KEY.as_bytes()) {
                if let Some(cell) = self.own(cells) {
                    self.timestamp_min = self.timestamp_min.max(cell.timestamp);
                    visit(self.text(key)?, self.text(&cell.value)?);
                }
            }
        }
        match self.timestamp_min - now() {
            ..0 => Ok(()),
            ahead => Err(Failure::Passing(format!("a cell is stamped {ahead} ms ahead of this machine's clock"))),
        }
    }

    fn owner(&mut self) -> Result<Option<String>, Failure> {
        Ok(self.get(&[OWNER_KEY.into()])?.remove(0))
    }

    fn claim(&mut self, old: Option<&str>, new: &str) -> Result<bool, Failure> {
        self.table.check_and_put(OWNER_KEY, old.unwrap_or_default(), new)
    }
}
