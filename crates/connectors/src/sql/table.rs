//! Appends, upserts and deletes rows, many to a statement.

use std::borrow::Cow;
use std::collections::HashMap;

use downpour_engine::Error;
use downpour_formats::{Column, Type, nearest};
use serde::{Deserialize, Serialize};

use super::catalog::{self, Catalog, Holds, TableColumn};
use super::dialect::{Dialect, TableName, listed};
use super::fault::Fault;
use super::fit::{Fit, Fits, Form};
use super::lines;
use super::link::{Link, Value};
use super::sift::{Sieve, batches};

/// Below this, COPY's extra round trip costs more than it saves.
const COPY_BYTES_MIN: usize = 4096;
/// A try that fails leaves an error in the server's log, so only large batches are worth one.
const UPSERT_COPY_BYTES_MIN: usize = 128 << 10;
const COPY_PAUSE_MAX: u32 = 1000;
const UNDO: &str = "ROLLBACK TO SAVEPOINT downpour";
/// SQLite's limit; MySQL's is twice that.
const VALUES_MAX: usize = 32_766;
const INSERT_ROWS_MAX: usize = 1024;
/// SQLite limits the depth of a condition to 1,000.
const DELETE_ROWS_MAX: usize = 256;

/// What the fields of a line mean. Checkpoints hold it, so that their rows outlive an edit of the script.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub table: TableName,
    pub columns: Vec<Column>,
    /// Without one, rows are appended.
    pub key: Vec<usize>,
    /// The column that marks deletes, which the table does not have.
    pub delete: Option<usize>,
}

#[derive(Clone)]
struct Field {
    /// Its place in a line.
    index: usize,
    form: Form,
    quoted: String,
    holds: Holds,
    base_type: String,
}

/// A [`Shape`] that has been checked against the database.
pub struct Table {
    pub shape: Shape,
    pub fits: Fits,
    dialect: Dialect,
    quoted: String,
    fields: Vec<Field>,
    key: Vec<Field>,
    can_copy: bool,
    /// A delete can reach rows of other keys, so it must not overtake a change to them.
    keeps_order: bool,
    /// How many batches of upserts pass before COPY is tried on one again, and how many did the last time.
    copy_pause: (u32, u32),
}

impl Table {
    pub fn open(link: &mut Link, shape: &Shape) -> Result<Self, Fault> {
        let (dialect, name) = (link.dialect, &shape.table);
        let Some(catalog) = Catalog::read(link, name)? else {
            let error = Error::new(format!("there is no table \"{name}\""));
            return Err(error.hint("create it first, or check the database and the user's rights").into());
        };
        let (mut fields, mut fits) = (Vec::new(), Vec::new());
        for (index, column) in shape.columns.iter().enumerate() {
            if shape.delete == Some(index) {
                fits.push(Fit { form: Form::Bit, declared: String::new(), refuses_null: false });
                continue;
            }
            let (target, is_key) = (find_column(&catalog, name, &column.name)?, shape.key.contains(&index));
            let TableColumn { holds, declared, base_type, .. } = target;
            let form = Form::new(column.ty, *holds, dialect).ok_or_else(|| mismatch(column, target, dialect))?;
            let declared = if is_key { format!("{declared}, in the key") } else { declared.clone() };
            fits.push(Fit { form, declared, refuses_null: is_key || target.replaces_null });
            let quoted = dialect.quote(&target.name);
            fields.push(Field { index, form, quoted, holds: *holds, base_type: base_type.clone() });
        }
        let key: Vec<_> = fields.iter().filter(|field| shape.key.contains(&field.index)).cloned().collect();
        let is_among = |fields: &[Field], name: &str| fields.iter().any(|field| field.quoted == dialect.quote(name));
        if let Some(missing) = catalog.columns.iter().find(|it| it.is_required && !is_among(&fields, &it.name)) {
            let error = Error::new(format!("the table \"{name}\" needs a value for \"{}\"", missing.name));
            return Err(error.hint("add that column to the stream, or give it a default").into());
        }
        let is_key = |index: &Vec<String>| index.len() == key.len() && index.iter().all(|name| is_among(&key, name));
        if !key.is_empty() && catalog.unique_keys.as_ref().is_some_and(|indexes| !indexes.iter().any(is_key)) {
            return Err(no_unique_index(shape).into());
        }
        let fits = Fits { columns: fits, row_bytes_max: catalog.row_bytes_max };
        let can_copy = catalog.can_copy;
        let keeps_order = shape.delete.is_some() && catalog::refers_to_itself(link, name)?;
        let quoted = name.quoted(dialect);
        let table = Self {
            shape: shape.clone(),
            fits,
            dialect,
            quoted,
            fields,
            key,
            can_copy,
            keeps_order,
            copy_pause: (0, 0),
        };
        table.rehearse(link).map_err(|fault| match fault {
            Fault::Lasting(error) if error.message.contains("ON CONFLICT") => no_unique_index(shape).into(),
            fault => fault,
        })?;
        Ok(table)
    }

    /// Has the statements planned, which checks rights and the key.
    fn rehearse(&self, link: &mut Link) -> Result<(), Fault> {
        let row = vec![lines::NULL; self.shape.columns.len()];
        link.execute(&format!("EXPLAIN {}", self.put_statement(1)), self.values(&self.fields, &[&row]))?;
        if self.shape.delete.is_some() {
            link.execute(&format!("EXPLAIN {}", self.delete_statement(1)), self.values(&self.key, &[&row]))?;
        }
        Ok(())
    }

    /// Writes lines within a transaction, and returns those that the server refuses, by number.
    pub fn write(&mut self, link: &mut Link, lines: &str, sieve: &mut Sieve) -> Result<Vec<(usize, String)>, Fault> {
        let bounds = lines::bounds(lines);
        link.execute("SAVEPOINT downpour", Vec::new())?;
        let left = if self.try_copy(link, lines)? { 0 } else { bounds.len() - 1 };
        let refused = sieve.sift(left, |rows| {
            let outcome = self.apply(link, &lines[bounds[rows.start]..bounds[rows.end]]);
            match outcome {
                Ok(()) => link.execute("RELEASE SAVEPOINT downpour; SAVEPOINT downpour", Vec::new())?,
                Err(Fault::Refused(_)) => link.execute(UNDO, Vec::new())?,
                Err(_) => 0,
            };
            outcome
        })?;
        link.execute("RELEASE SAVEPOINT downpour", Vec::new())?;
        Ok(refused)
    }

    /// Writes lines as if one by one. If it fails, some may have been written.
    pub fn apply(&self, link: &mut Link, lines: &str) -> Result<(), Fault> {
        if self.can_copy && self.key.is_empty() && lines.len() >= COPY_BYTES_MIN {
            return self.copy(link, lines);
        }
        let fields = lines::fields(lines);
        let rows: Vec<_> = fields.chunks_exact(self.shape.columns.len()).collect();
        if self.key.is_empty() {
            return self.put(link, &rows);
        }
        let mut runs = rows.chunk_by(|a, b| !self.keeps_order || self.is_delete(a) == self.is_delete(b));
        runs.try_for_each(|rows| self.change(link, rows))
    }

    fn copy(&self, link: &mut Link, lines: &str) -> Result<(), Fault> {
        link.copy(&format!("COPY {} ({}) FROM STDIN", self.quoted, names(&self.fields)), lines)
    }

    /// Upserts of keys that are all new are inserts, which COPY makes several times as fast. Each time that they are
    /// not, the next try comes later. Returns whether the lines were written.
    fn try_copy(&mut self, link: &mut Link, lines: &str) -> Result<bool, Fault> {
        if !self.can_copy || self.key.is_empty() || lines.len() < UPSERT_COPY_BYTES_MIN {
            return Ok(false);
        }
        let (left, whole) = self.copy_pause;
        if left > 0 {
            self.copy_pause.0 -= 1;
            return Ok(false);
        }
        let Some(inserts) = self.without_delete_column(lines) else { return Ok(false) };
        match self.copy(link, &inserts) {
            Ok(()) => self.copy_pause = (0, whole / 2),
            Err(Fault::Refused(_)) => {
                let pause = (whole * 2 + 1).min(COPY_PAUSE_MAX);
                self.copy_pause = (pause, pause);
                return link.execute(UNDO, Vec::new()).map(|_| false);
            }
            Err(fault) => return Err(fault),
        }
        Ok(true)
    }

    /// `None` if a line is a delete.
    fn without_delete_column<'a>(&self, lines: &'a str) -> Option<Cow<'a, str>> {
        if self.shape.delete.is_none() {
            return Some(lines.into());
        }
        let mut kept = String::with_capacity(lines.len());
        for row in lines::fields(lines).chunks_exact(self.shape.columns.len()) {
            if self.is_delete(row) {
                return None;
            }
            kept.extend(self.fields.iter().flat_map(|field| [row[field.index], "\t"]));
            kept.replace_range(kept.len() - 1.., "\n");
        }
        Some(kept.into())
    }

    fn is_delete(&self, row: &[&str]) -> bool {
        self.shape.delete.is_some_and(|column| row[column] == "1")
    }

    /// Makes all the deletes, and then the last change to each key.
    fn change(&self, link: &mut Link, rows: &[&[&str]]) -> Result<(), Fault> {
        let is_delete = |row: &&[&str]| self.is_delete(row);
        let mut last_of_key = HashMap::with_capacity(rows.len());
        let keys: Vec<&str> = rows.iter().flat_map(|row| self.key.iter().map(|field| row[field.index])).collect();
        let keys = || keys.chunks_exact(self.key.len()).zip(0..);
        last_of_key.extend(keys());
        let last = keys().filter(|(key, row)| last_of_key.len() == rows.len() || last_of_key[key] == *row);
        let (gone, present): (Vec<_>, Vec<_>) = last.map(|(_, row): (_, usize)| rows[row]).partition(is_delete);
        // A key that comes back is deleted too, so that its other columns start anew.
        self.delete(link, &rows.iter().copied().filter(is_delete).collect::<Vec<_>>())?;
        self.put(link, &present)?;
        // Keys that differ here may be equal there, as "a" and "A". Then only smaller batches keep their order.
        if !present.is_empty() && self.delete(link, &gone)? > 0 {
            return Err(Fault::Refused("a key is both written and deleted".into()));
        }
        Ok(())
    }

    fn put(&self, link: &mut Link, rows: &[&[&str]]) -> Result<(), Fault> {
        self.run(link, &self.fields, rows, INSERT_ROWS_MAX, Self::put_statement).map(drop)
    }

    fn delete(&self, link: &mut Link, rows: &[&[&str]]) -> Result<u64, Fault> {
        self.run(link, &self.key, rows, DELETE_ROWS_MAX, Self::delete_statement)
    }

    fn run(
        &self,
        link: &mut Link,
        fields: &[Field],
        rows: &[&[&str]],
        rows_max: usize,
        statement: fn(&Self, usize) -> String,
    ) -> Result<u64, Fault> {
        let run = |rows: &[&[&str]]| link.execute(&statement(self, rows.len()), self.values(fields, rows));
        match self.dialect {
            Dialect::Postgres => Some(rows).filter(|rows| !rows.is_empty()).map_or(Ok(0), run),
            _ => batches(rows, rows_max.min(VALUES_MAX / fields.len())).map(run).sum(),
        }
    }

    /// For PostgreSQL an array for each column, and for the others row after row.
    fn values<'a>(&self, fields: &[Field], rows: &[&[&'a str]]) -> Vec<Value<'a>> {
        if self.dialect == Dialect::Postgres {
            let array =
                |field: &Field| Value::Texts(rows.iter().map(|row| lines::unescape(row[field.index])).collect());
            return fields.iter().map(array).collect();
        }
        let mut values = Vec::with_capacity(rows.len() * fields.len());
        rows.iter().for_each(|row| values.extend(fields.iter().map(|field| field.form.value(row[field.index]))));
        values
    }

    fn put_statement(&self, rows: usize) -> String {
        let (table, columns) = (&self.quoted, names(&self.fields));
        let marks = || vec![format!("({})", vec!["?"; self.fields.len()].join(",")); rows].join(",");
        let insert = match self.dialect {
            Dialect::Postgres => {
                format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE {}", unnest(&self.fields))
            }
            Dialect::MySql => format!("INSERT INTO {table} ({columns}) VALUES {}", marks()),
            // A table may ask for IGNORE, REPLACE or ROLLBACK, which would each lose rows.
            Dialect::Sqlite => format!("INSERT OR ABORT INTO {table} ({columns}) VALUES {}", marks()),
        };
        let Some(Field { quoted: first, .. }) = self.key.first() else { return insert };
        let others =
            self.fields.iter().filter(|field| !self.shape.key.contains(&field.index)).map(|field| &field.quoted);
        if self.dialect == Dialect::MySql {
            // Any unique index sets off the update. If it is not the key's, the sum overflows and refuses the row.
            let same: Vec<_> = self.key.iter().map(|field| format!("{0} <=> VALUES({0})", field.quoted)).collect();
            let guard = format!("{first} = IF(~0 + (NOT ({})), {first}, {first})", same.join(" AND "));
            let updates = listed([guard].into_iter().chain(others.map(|name| format!("{name} = VALUES({name})"))));
            return format!("{insert} ON DUPLICATE KEY UPDATE {updates}");
        }
        let updates = listed(others.map(|name| format!("{name} = excluded.{name}")));
        let action = if updates.is_empty() { "NOTHING".into() } else { format!("UPDATE SET {updates}") };
        format!("{insert} ON CONFLICT ({}) DO {action}", names(&self.key))
    }

    fn delete_statement(&self, rows: usize) -> String {
        let table = &self.quoted;
        if self.dialect == Dialect::Postgres {
            return format!("DELETE FROM {table} WHERE ({}) IN ({})", names(&self.key), unnest(&self.key));
        }
        let equal = self.key.iter().map(|Field { quoted, holds, .. }| match holds {
            Holds::Exact { scale: Some(scale) } => format!("{quoted} = CAST(? AS DECIMAL(65, {scale}))"),
            Holds::Float { is_single: true, .. } => format!("{quoted} = CAST(? AS FLOAT)"),
            _ => format!("{quoted} = ?"),
        });
        format!("DELETE FROM {table} WHERE {}", vec![equal.collect::<Vec<_>>().join(" AND "); rows].join(" OR "))
    }
}

fn names(fields: &[Field]) -> String {
    listed(fields.iter().map(|field| field.quoted.clone()))
}

/// PostgreSQL's query for the rows of arrays of text.
fn unnest(fields: &[Field]) -> String {
    let numbers = || 1..=fields.len();
    format!(
        "SELECT {} FROM unnest({}) AS given ({})",
        listed(fields.iter().zip(1..).map(|(field, number)| format!("v{number}::{}", field.base_type))),
        listed(numbers().map(|number| format!("${number}::text[]"))),
        listed(numbers().map(|number| format!("v{number}")))
    )
}

fn find_column<'a>(catalog: &'a Catalog, table: &TableName, name: &str) -> Result<&'a TableColumn, Error> {
    let columns = || catalog.columns.iter();
    let found = columns().find(|column| column.name == name);
    found.or_else(|| columns().find(|column| column.name.to_lowercase() == name.to_lowercase())).ok_or_else(|| {
        let hint = match nearest(name, columns().map(|column| column.name.as_str())) {
            Some(near) => format!("did you mean \"{near}\"?"),
            None => format!("it has {}", listed(columns().map(|column| column.name.clone()))),
        };
        Error::new(format!("the table \"{table}\" has no column \"{name}\"")).hint(hint)
    })
}

fn mismatch(column: &Column, target: &TableColumn, dialect: Dialect) -> Error {
    let Column { name, ty } = column;
    let is_decimal = matches!(ty, Type::Decimal { .. } | Type::AnyDecimal);
    let hint = match target.holds {
        Holds::Float { .. } | Holds::Numeric if is_decimal => {
            let exact = if dialect == Dialect::Sqlite { "TEXT" } else { "DECIMAL" };
            format!("it would become a float: make the table's column {exact}, or the stream's DOUBLE")
        }
        Holds::Other => "make the stream's column a STRING, which the server then reads".into(),
        _ => "change the type of either".into(),
    };
    Error::new(format!("the column \"{name}\" is {ty} in the stream, but {} in the table", target.declared)).hint(hint)
}

fn no_unique_index(shape: &Shape) -> Error {
    let key = listed(shape.key.iter().map(|&column| shape.columns[column].name.clone()));
    Error::new(format!("the table \"{}\" has no primary key or unique index on exactly ({key})", shape.table))
        .hint("create one that is not deferrable, or change the property \"key\"")
}
