//! A state in a table of keys and values. Its layout, and that of the table of owners, is a stored format.

use std::collections::HashMap;

use downpour_engine::Error;
use downpour_formats::{Properties, PropertyError};

use super::address::Address;
use super::dialect::{Dialect, TableName, listed};
use super::fault::Fault;
use super::ledger::create;
use super::link::{Link, Row, Value};
use crate::outage::Failure;
use crate::store::{KeyLayout, Store, Write, digested, joined};

const OWNERS: &str = "downpour_owners";
/// Within what every database can index.
const KEY_BYTES_MAX: usize = 1024;
const ROWS_AT_ONCE: usize = 512;

struct SqlStore {
    address: Address,
    table: TableName,
    link: Option<Link>,
}

pub(crate) fn store(properties: &mut Properties) -> Result<Box<dyn Store>, PropertyError> {
    let address = Address::new(properties)?;
    let table = TableName::parse(&properties.required("table")?, address.dialect())
        .ok_or_else(|| properties.invalid("table", "must be a name or schema.name"))?;
    Ok(Box::new(SqlStore { address, table, link: None }))
}

/// One table of keys and values, over a link.
struct Pairs<'a> {
    link: &'a mut Link,
    table: String,
}

fn pair(mut row: Row) -> [String; 2] {
    [0, 1].map(|column| row[column].take().unwrap_or_default())
}

impl Pairs<'_> {
    fn marks(&self, numbers: std::ops::Range<usize>) -> String {
        listed(numbers.map(|number| self.link.dialect.mark(number + 1)))
    }

    fn select(&mut self, rest: &str, values: Vec<Value>) -> Result<Vec<[String; 2]>, Fault> {
        let rows = self.link.fetch(&format!("SELECT state_key, state_value FROM {} {rest}", self.table), values)?;
        Ok(rows.into_iter().map(pair).collect())
    }

    /// Inside a transaction, keeps others from changing the value until that ends.
    fn lock(&mut self, key: &str) -> Result<Option<String>, Fault> {
        let lock = if self.link.dialect == Dialect::Sqlite { "" } else { "FOR UPDATE" };
        let found = self.select(&format!("WHERE state_key = {} {lock}", self.marks(0..1)), vec![key.into()])?;
        Ok(found.into_iter().next().map(|[_, value]| value))
    }

    /// Without `replaces`, a key that is there keeps its value.
    fn insert(&mut self, pairs: &[[&str; 2]], replaces: bool) -> Result<(), Fault> {
        let conflict = match (self.link.dialect, replaces) {
            (Dialect::MySql, true) => "ON DUPLICATE KEY UPDATE state_value = VALUES(state_value)",
            (Dialect::MySql, false) => "ON DUPLICATE KEY UPDATE state_value = state_value",
            (_, true) => "ON CONFLICT (state_key) DO UPDATE SET state_value = excluded.state_value",
            (_, false) => "ON CONFLICT DO NOTHING",
        };
        for pairs in pairs.chunks(ROWS_AT_ONCE) {
            let rows = listed((0..pairs.len()).map(|row| format!("({})", self.marks(2 * row..2 * row + 2))));
            let insert = format!("INSERT INTO {} (state_key, state_value) VALUES {rows} {conflict}", self.table);
            self.link.execute(&insert, pairs.as_flattened().iter().map(|&text| text.into()).collect())?;
        }
        Ok(())
    }

    fn delete(&mut self, keys: &[&str]) -> Result<(), Fault> {
        for keys in keys.chunks(ROWS_AT_ONCE) {
            let delete = format!("DELETE FROM {} WHERE state_key IN ({})", self.table, self.marks(0..keys.len()));
            self.link.execute(&delete, keys.iter().map(|&key| key.into()).collect())?;
        }
        Ok(())
    }
}

fn pairs<'a>(link: &'a mut Link, table: &TableName) -> Pairs<'a> {
    Pairs { table: table.quoted(link.dialect), link }
}

impl SqlStore {
    /// A fault costs the link, and with it any open transaction.
    fn with_link<T>(&mut self, work: impl FnOnce(&mut Link, &TableName) -> Result<T, Fault>) -> Result<T, Failure> {
        let mut link = self.link.take().map_or_else(|| Link::connect(&self.address), Ok)?;
        let done = work(&mut link, &self.table)?;
        self.link = Some(link);
        Ok(done)
    }

    /// Does `work` in one transaction, if the state's owner is `owner`. Empty text stands for none.
    fn if_owned_by(
        &mut self,
        owner: &str,
        work: impl FnOnce(&mut Link, &TableName) -> Result<(), Fault>,
    ) -> Result<bool, Failure> {
        self.with_link(|link, table| {
            link.execute(&link.dialect.begin(link.timeout), Vec::new())?;
            let mut owners = pairs(link, &table.sibling(OWNERS));
            if owner.is_empty() {
                owners.insert(&[[&table.name, ""]], false)?;
            }
            let is_owned = owners.lock(&table.name)?.as_deref() == Some(owner);
            if is_owned {
                work(link, table)?;
            }
            link.execute("COMMIT", Vec::new()).map(|_| is_owned)
        })
    }
}

impl Store for SqlStore {
    fn open(&mut self) -> Result<(), Failure> {
        self.link = Some(Link::connect(&self.address).map_err(|fault| self.address.unreachable(&fault))?);
        self.with_link(|link, table| {
            // MySQL's text ignores case and trailing blanks when it compares.
            let (key, value) =
                if link.dialect == Dialect::MySql { ("VARBINARY(1024)", "LONGTEXT") } else { ("TEXT", "TEXT") };
            let columns = format!("state_key {key} NOT NULL PRIMARY KEY, state_value {value} NOT NULL");
            [table, &table.sibling(OWNERS)].into_iter().try_for_each(|table| create(link, table, &columns))?;
            pairs(link, table).select("LIMIT 0", Vec::new()).map(drop)
        })
    }

    fn key_layout(&self) -> KeyLayout {
        Box::new(|fields| match joined(fields) {
            key if key.len() > KEY_BYTES_MAX || key.contains('\0') => digested(&key),
            key => key,
        })
    }

    fn get(&mut self, keys: &[String]) -> Result<Vec<Option<String>>, Failure> {
        self.with_link(|link, table| {
            let (mut pairs, mut found) = (pairs(link, table), HashMap::new());
            for keys in keys.chunks(ROWS_AT_ONCE) {
                let among = format!("WHERE state_key IN ({})", pairs.marks(0..keys.len()));
                let rows = pairs.select(&among, keys.iter().map(|key| key.as_str().into()).collect())?;
                found.extend(rows.into_iter().map(|[key, value]| (key, value)));
            }
            let values = keys.iter().map(|key| found.get(key).cloned()).collect();
            keys.iter().for_each(|key| _ = found.remove(key));
            match found.into_keys().next() {
                None => Ok(values),
                Some(key) => Err(Error::new(format!("the table \"{table}\" takes another key for {key:?}"))
                    .hint("give the column state_key a binary type or collation")
                    .into()),
            }
        })
    }

    fn put(&mut self, write: &Write<'_>) -> Result<bool, Failure> {
        let entries = || write.entries.iter().map(|(key, value)| (key.as_str(), value.as_deref()));
        self.if_owned_by(write.owner, |link, table| {
            let mut pairs = pairs(link, table);
            pairs.insert(&Vec::from_iter(entries().filter_map(|(key, value)| Some([key, value?]))), true)?;
            pairs.delete(&Vec::from_iter(entries().filter(|(_, value)| value.is_none()).map(|(key, _)| key)))
        })
    }

    fn scan(&mut self, visit: &mut dyn FnMut(&str, &str)) -> Result<(), Failure> {
        self.with_link(|link, table| {
            let (mut pairs, mut after) = (pairs(link, table), None::<String>);
            loop {
                let start =
                    after.as_ref().map_or(String::new(), |_| format!("WHERE state_key > {}", pairs.marks(0..1)));
                let values = after.iter().map(|key| key.as_str().into()).collect();
                let mut rows =
                    pairs.select(&format!("{start} ORDER BY state_key LIMIT {}", 8 * ROWS_AT_ONCE), values)?;
                rows.iter().for_each(|[key, value]| visit(key, value));
                let Some([last, _]) = rows.pop() else { return Ok(()) };
                after = Some(last);
            }
        })
    }

    fn owner(&mut self) -> Result<Option<String>, Failure> {
        let owner = self.with_link(|link, table| pairs(link, &table.sibling(OWNERS)).lock(&table.name))?;
        Ok(owner.filter(|owner| !owner.is_empty()))
    }

    fn claim(&mut self, old: Option<&str>, new: &str) -> Result<bool, Failure> {
        let claim = |link: &mut Link, table: &TableName| {
            pairs(link, &table.sibling(OWNERS)).insert(&[[&table.name, new]], true)
        };
        self.if_owned_by(old.unwrap_or_default(), claim)
    }
}
