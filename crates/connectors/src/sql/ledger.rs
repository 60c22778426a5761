//! Our two tables beside the user's: how far each writer has come, and which of its last rows were refused.
//!
//! Both change in the transaction that writes the rows. Their names and columns are a stored format: another layout
//! needs other names.

use downpour_engine::Error;
use downpour_formats::{Column, Type};

use super::catalog::Catalog;
use super::dialect::{Dialect, TableName};
use super::fault::Fault;
use super::lines;
use super::link::{Link, Value};
use super::table::{Shape, Table};

const COMMITS: (&str, &str) =
    ("downpour_commits", "writer VARCHAR(64) NOT NULL PRIMARY KEY, checkpoint BIGINT NOT NULL");
const REJECTIONS: (&str, &str) = (
    "downpour_rejections",
    "writer VARCHAR(64) NOT NULL, checkpoint BIGINT NOT NULL, line BIGINT NOT NULL, reason TEXT NOT NULL, \
     PRIMARY KEY (writer, checkpoint, line)",
);
const REASON_BYTES_MAX: usize = 1000;
const REJECTIONS_AT_ONCE: usize = 512;

/// A row's number among those of its checkpoint, and the server's words.
pub type Rejection = (usize, String);

/// A reason as it is recorded.
pub fn shorten(reason: &str) -> String {
    reason[..reason.floor_char_boundary(REASON_BYTES_MAX)].replace('\0', " ")
}

pub struct Ledger {
    commits: String,
    rejections: Table,
}

impl Ledger {
    /// Creates the tables if they are missing.
    pub fn open(link: &mut Link, beside: &TableName) -> Result<Self, Fault> {
        for (name, columns) in [COMMITS, REJECTIONS] {
            create(link, &beside.sibling(name), columns)?;
        }
        let columns =
            [("writer", Type::String), ("checkpoint", Type::Long), ("line", Type::Long), ("reason", Type::String)];
        let columns = columns.map(|(name, ty)| Column::new(name, ty)).into();
        let shape = Shape { table: beside.sibling(REJECTIONS.0), columns, key: Vec::new(), delete: None };
        Ok(Self { commits: beside.sibling(COMMITS.0).quoted(link.dialect), rejections: Table::open(link, &shape)? })
    }

    /// Begins a transaction, waits for any other of this writer, and returns its last number, or 0.
    pub fn begin(&self, link: &mut Link, writer: &str) -> Result<u64, Fault> {
        let (commits, mark) = (&self.commits, link.dialect.mark(1));
        link.execute(&link.dialect.begin(link.timeout), Vec::new())?;
        let (unless_there, lock) = match link.dialect {
            Dialect::Postgres => ("ON CONFLICT DO NOTHING", "FOR UPDATE"),
            Dialect::MySql => ("ON DUPLICATE KEY UPDATE checkpoint = checkpoint", "FOR UPDATE"),
            Dialect::Sqlite => ("ON CONFLICT DO NOTHING", ""),
        };
        let insert = format!("INSERT INTO {commits} (writer, checkpoint) VALUES ({mark}, 0) {unless_there}");
        link.execute(&insert, vec![writer.into()])?;
        let select = format!("SELECT CAST(checkpoint AS CHAR(20)) FROM {commits} WHERE writer = {mark} {lock}");
        Ok(number(link.fetch(&select, vec![writer.into()])?.first().and_then(|row| row[0].as_deref()))?)
    }

    /// The rows of a checkpoint that were refused, in order.
    pub fn rejections(&self, link: &mut Link, writer: &str, checkpoint: u64) -> Result<Vec<Rejection>, Fault> {
        let (table, [first, second]) = (self.rejections_name(link), marks(link));
        let select = format!(
            "SELECT CAST(line AS CHAR(20)) AS digits, reason FROM {table} \
             WHERE writer = {first} AND checkpoint = {second} ORDER BY line"
        );
        let rows = link.fetch(&select, vec![writer.into(), Value::Integer(checkpoint as i64)])?.into_iter();
        rows.map(|mut row| Ok((number(row[0].as_deref())? as usize, row[1].take().unwrap_or_default()))).collect()
    }

    /// Notes a checkpoint as written, and forgets the rejections from before `oldest_needed`.
    pub fn record(
        &self,
        link: &mut Link,
        writer: &str,
        checkpoint: u64,
        oldest_needed: u64,
        rejections: &[Rejection],
    ) -> Result<(), Fault> {
        let (table, [first, second]) = (self.rejections_name(link), marks(link));
        for rejections in rejections.chunks(REJECTIONS_AT_ONCE) {
            let mut text = Vec::new();
            for (line, reason) in rejections {
                text.extend_from_slice(format!("{writer}\t{checkpoint}\t{line}\t").as_bytes());
                let start = text.len();
                text.extend_from_slice(reason.as_bytes());
                lines::escape(&mut text, start);
                text.push(b'\n');
            }
            self.rejections.apply(link, &String::from_utf8_lossy(&text))?;
        }
        let forget = format!("DELETE FROM {table} WHERE writer = {first} AND checkpoint < {second}");
        link.execute(&forget, vec![writer.into(), Value::Integer(oldest_needed as i64)])?;
        let update = format!("UPDATE {} SET checkpoint = {first} WHERE writer = {second}", self.commits);
        link.execute(&update, vec![Value::Integer(checkpoint as i64), writer.into()]).map(drop)
    }

    /// Removes all trace of a writer that will never be heard of again.
    pub fn forget(&self, link: &mut Link, writer: &str) -> Result<(), Fault> {
        for table in [&self.commits, &self.rejections_name(link)] {
            link.execute(&format!("DELETE FROM {table} WHERE writer = {}", link.dialect.mark(1)), vec![writer.into()])?;
        }
        Ok(())
    }

    fn rejections_name(&self, link: &Link) -> String {
        self.rejections.shape.table.quoted(link.dialect)
    }
}

fn marks(link: &Link) -> [String; 2] {
    [1, 2].map(|number| link.dialect.mark(number))
}

fn number(text: Option<&str>) -> Result<u64, Error> {
    let damaged = || Error::new(format!("the table \"{}\" or \"{}\" is damaged", COMMITS.0, REJECTIONS.0));
    text.and_then(|text| text.trim().parse().ok()).ok_or_else(damaged)
}

pub fn create(link: &mut Link, table: &TableName, columns: &str) -> Result<(), Fault> {
    // Even with IF NOT EXISTS, the statement needs a right that the user may lack.
    if Catalog::read(link, table)?.is_some() {
        return Ok(());
    }
    let options = if link.dialect == Dialect::MySql { " ENGINE = InnoDB CHARACTER SET utf8mb4" } else { "" };
    let create = format!("CREATE TABLE IF NOT EXISTS {} ({columns}){options}", table.quoted(link.dialect));
    match link.execute(&create, Vec::new()) {
        Ok(_) => Ok(()),
        Err(fault @ Fault::Passing(_)) => Err(fault),
        // Another process was creating it too.
        Err(_) if Catalog::read(link, table)?.is_some() => Ok(()),
        Err(fault) => Err(Error::new(format!("cannot create the table \"{table}\": {}", fault.cause()))
            .hint(format!("have it created, and grant SELECT, INSERT, UPDATE and DELETE on it: {create}"))
            .into()),
    }
}
