//! One connection to any of the databases, with calls that block and have a deadline.

use std::borrow::Cow;
use std::time::Duration;

use downpour_engine::Error;
use downpour_formats::text;
use futures_util::TryStreamExt;
use sqlx::mysql::{MySqlArguments, MySqlRow};
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::sqlite::{SqliteArguments, SqliteRow};
use sqlx::{
    Arguments, AssertSqlSafe, ConnectOptions, Database, Either, Executor, MySqlConnection, PgConnection, Row as _,
    SqlSafeStr, SqliteConnection, Statement, TypeInfo, ValueRef,
};
use tokio::runtime::Runtime;

use super::address::{Address, Options};
use super::dialect::Dialect;
use super::fault::Fault;

/// A value to bind.
pub enum Value<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
    /// PostgreSQL's `text[]`.
    Texts(Vec<Option<Cow<'a, str>>>),
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

/// A row of an answer, as text.
pub type Row = Vec<Option<String>>;

/// What the server makes of a query.
pub struct Description {
    pub columns: usize,
    /// Only PostgreSQL tells these.
    pub parameter_oids: Vec<u32>,
}

enum Connection {
    Postgres(PgConnection),
    MySql(MySqlConnection),
    Sqlite(SqliteConnection),
}

/// After any fault but [`Fault::Refused`] it must be dropped, which also ends its transaction.
pub struct Link {
    connection: Connection,
    runtime: Runtime,
    pub dialect: Dialect,
    pub timeout: Duration,
}

impl Link {
    pub fn connect(address: &Address) -> Result<Self, Fault> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Fault::Passing(error.to_string()))?;
        let connection = wait(&runtime, address.connect_timeout, "connectTimeout", async {
            Ok(match &address.options {
                Options::Postgres(options) => Connection::Postgres(options.connect().await?),
                Options::MySql(options) => {
                    let mut link = options.connect().await?;
                    // Where it is off, every lookup would see the snapshot of the first.
                    link.execute("SET autocommit = 1").await?;
                    Connection::MySql(link)
                }
                Options::Sqlite(options) => Connection::Sqlite(options.connect().await?),
            })
        })?;
        Ok(Self { connection, runtime, dialect: address.dialect(), timeout: address.statement_timeout })
    }

    /// Runs a statement, or without values several, and counts the rows that changed.
    pub fn execute(&mut self, sql: &str, values: Vec<Value>) -> Result<u64, Fault> {
        let (sql, connection) = (AssertSqlSafe(sql), &mut self.connection);
        wait(&self.runtime, self.timeout, "statementTimeout", async {
            Ok(match connection {
                Connection::Postgres(link) => link.execute((sql, for_postgres(values)?)).await?.rows_affected(),
                Connection::MySql(link) => link.execute((sql, for_mysql(values)?)).await?.rows_affected(),
                Connection::Sqlite(link) => link.execute((sql, for_sqlite(values)?)).await?.rows_affected(),
            })
        })
    }

    /// The rows of a query. One that has values must select only text, unless it is SQLite's.
    pub fn fetch(&mut self, sql: &str, values: Vec<Value>) -> Result<Vec<Row>, Fault> {
        Ok(self.fetch_each(sql, values)?.into_iter().flatten().collect())
    }

    /// The rows of each of several statements.
    pub fn fetch_each(&mut self, sql: &str, values: Vec<Value>) -> Result<Vec<Vec<Row>>, Fault> {
        let connection = &mut self.connection;
        wait(&self.runtime, self.timeout, "statementTimeout", async {
            match connection {
                Connection::Postgres(link) => gather(link, sql, for_postgres(values)?, postgres_text).await,
                Connection::MySql(link) => gather(link, sql, for_mysql(values)?, mysql_text).await,
                Connection::Sqlite(link) => gather(link, sql, for_sqlite(values)?, sqlite_text).await,
            }
        })
    }

    /// Has a query checked, but not run.
    pub fn describe(&mut self, sql: &str) -> Result<Description, Fault> {
        let (sql, connection) = (AssertSqlSafe(sql).into_sql_str(), &mut self.connection);
        wait(&self.runtime, self.timeout, "statementTimeout", async {
            let (columns, parameter_oids) = match connection {
                Connection::Postgres(link) => {
                    let statement = link.prepare(sql).await?;
                    let types = statement.parameters().and_then(Either::left).unwrap_or_default();
                    (statement.columns().len(), types.iter().map(|ty| ty.oid().map_or(0, |oid| oid.0)).collect())
                }
                Connection::MySql(link) => (link.prepare(sql).await?.columns().len(), Vec::new()),
                Connection::Sqlite(link) => (link.prepare(sql).await?.columns().len(), Vec::new()),
            };
            Ok(Description { columns, parameter_oids })
        })
    }

    /// Runs PostgreSQL's `COPY ... FROM STDIN`.
    pub fn copy(&mut self, sql: &str, data: &str) -> Result<(), Fault> {
        let Connection::Postgres(link) = &mut self.connection else { unreachable!("only PostgreSQL has COPY") };
        wait(&self.runtime, self.timeout, "statementTimeout", async {
            let mut copy = link.copy_in_raw(sql).await?;
            copy.send(data.as_bytes()).await?;
            copy.finish().await?;
            Ok(())
        })
    }
}

fn wait<T>(
    runtime: &Runtime,
    timeout: Duration,
    property: &str,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let outcome = runtime.block_on(async { tokio::time::timeout(timeout, work).await });
    outcome.unwrap_or_else(|_| Err(Fault::Passing(format!("no answer within {timeout:?} (\"{property}\")"))))
}

async fn gather<'c, D: Database>(
    link: impl Executor<'c, Database = D>,
    sql: &str,
    arguments: Option<D::Arguments>,
    text: fn(&D::Row, usize) -> Result<Option<String>, sqlx::Error>,
) -> Result<Vec<Vec<Row>>, Fault> {
    let (mut sets, mut rows, mut unreadable) = (Vec::new(), Vec::new(), None);
    let mut answers = link.fetch_many((AssertSqlSafe(sql), arguments));
    while let Some(answer) = answers.try_next().await? {
        match answer.map_right(|row| (0..row.len()).map(|column| text(&row, column)).collect()) {
            Either::Left(_) => sets.push(std::mem::take(&mut rows)),
            Either::Right(Ok(row)) => rows.push(row),
            Either::Right(Err(error)) => unreadable = Some(Fault::Refused(format!("the answer is not text: {error}"))),
        }
    }
    unreadable.map_or(Ok(sets), Err)
}

fn postgres_text(row: &PgRow, column: usize) -> Result<Option<String>, sqlx::Error> {
    row.try_get_unchecked(column)
}

fn mysql_text(row: &MySqlRow, column: usize) -> Result<Option<String>, sqlx::Error> {
    if row.try_get_raw(column)?.type_info().name() == "BIT" {
        return Ok(row.try_get_unchecked::<Option<u64>, _>(column)?.map(|bits| bits.to_string()));
    }
    row.try_get_unchecked(column)
}

fn sqlite_text(row: &SqliteRow, column: usize) -> Result<Option<String>, sqlx::Error> {
    let value = row.try_get_raw(column)?;
    if value.is_null() || value.type_info().name() != "REAL" {
        return row.try_get_unchecked(column);
    }
    // SQLite's own text of a float need not read back the same.
    let mut digits = Vec::new();
    text::write_double(row.try_get_unchecked(column)?, &mut digits);
    Ok(String::from_utf8(digits).ok())
}

/// Defines the function that binds values for one database, with any further kinds of value that it takes.
macro_rules! binder {
    ($name:ident, $arguments:ty $(, $kind:ident)*) => {
        fn $name(values: Vec<Value>) -> Result<Option<$arguments>, Fault> {
            if values.is_empty() {
                return Ok(None);
            }
            let mut arguments = <$arguments>::default();
            arguments.reserve(values.len(), 0);
            for value in values {
                let added = match value {
                    Value::Null => arguments.add(None::<&str>),
                    Value::Integer(value) => arguments.add(value),
                    Value::Real(value) => arguments.add(value),
                    Value::Text(value) => arguments.add(&*value),
                    $(Value::$kind(value) => arguments.add(value),)*
                    #[allow(unreachable_patterns)]
                    _ => unreachable!("only PostgreSQL has arrays"),
                };
                added.map_err(|error| Error::new(format!("cannot bind a value: {error}")))?;
            }
            Ok(Some(arguments))
        }
    };
}

binder!(for_postgres, PgArguments, Texts);
binder!(for_mysql, MySqlArguments);
binder!(for_sqlite, SqliteArguments);
