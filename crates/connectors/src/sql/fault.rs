//! Sorts a database's errors by what to do about them.

use downpour_engine::Error;
use sqlx::error::DatabaseError;
use sqlx::mysql::MySqlDatabaseError;
use sqlx::postgres::PgDatabaseError;

use crate::outage::Failure;

#[derive(Debug)]
pub enum Fault {
    /// The values are to blame, and others may work.
    Refused(String),
    /// The server is unreachable, starting or busy.
    Passing(String),
    /// Nothing will work until the user changes something.
    Lasting(Error),
}

impl Fault {
    pub fn cause(&self) -> &str {
        match self {
            Self::Refused(cause) | Self::Passing(cause) => cause,
            Self::Lasting(error) => &error.message,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Lasting(error)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refused(cause) => Self::Lasting(Error::new(cause)),
            Fault::Passing(cause) => Self::Passing(cause),
            Fault::Lasting(error) => Self::Lasting(error),
        }
    }
}

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::Database(error) => match (error.try_downcast_ref(), error.try_downcast_ref()) {
                (Some(error), _) => of_postgres(error),
                (_, Some(error)) => of_mysql(error),
                _ => of_sqlite(&*error),
            },
            sqlx::Error::Io(error) => Self::Passing(error.to_string()),
            // A server that goes down may stop in the middle of a message.
            sqlx::Error::Protocol(cause) => Self::Passing(cause),
            error => lasting(error.to_string()),
        }
    }
}

fn lasting(cause: String) -> Fault {
    Fault::Lasting(Error::new(cause))
}

fn of_postgres(error: &PgDatabaseError) -> Fault {
    let message = error.message();
    let cause = error.detail().map_or_else(|| message.to_owned(), |detail| format!("{message}: {detail}"));
    match (error.code().get(..2).unwrap_or_default(), error.code()) {
        // One key twice, a bad value, a constraint, a view's check, a trigger's exception, too long for an index.
        ("21" | "22" | "23" | "44" | "P0", _) | (_, "54000") => Fault::Refused(cause),
        (_, "42501") if error.routine() == Some("ExecWithCheckOptions") => Fault::Refused(cause),
        // The link, a deadlock, resources, a shutdown, the disk, a standby, an idle transaction, a lock.
        ("08" | "40" | "53" | "57" | "58", _) | (_, "25006" | "25P03" | "55P03") => Fault::Passing(cause),
        _ => lasting(cause),
    }
}

fn of_mysql(error: &MySqlDatabaseError) -> Fault {
    let cause = error.message().to_owned();
    match (error.code().and_then(|state| state.get(..2)).unwrap_or_default(), error.number()) {
        // An ambiguous column, which has the state of a constraint.
        (_, 1052) => lasting(cause),
        // The overflow that `Table::put_statement` provokes.
        (_, 1690) if cause.contains('~') => Fault::Refused("a row with another key has the same unique value".into()),
        // Truncation, a bad value, a constraint, a trigger's signal; then a long row, a subquery of several rows, text
        // outside the character set, a view's check, no partition and a failed check.
        ("01" | "22" | "23" | "45", _) | (_, 1118 | 1242 | 1267 | 1270 | 1271 | 1366 | 1369 | 1526 | 3819 | 3988) => {
            Fault::Refused(cause)
        }
        // The link, a deadlock, an interruption; then a full disk, too many connections, a lock, a replica, idleness.
        ("08" | "40" | "70", _) | (_, 1021 | 1040 | 1114 | 1203 | 1205 | 1226 | 1290 | 1792 | 1836 | 4031) => {
            Fault::Passing(cause)
        }
        _ => lasting(cause),
    }
}

fn of_sqlite(error: &dyn DatabaseError) -> Fault {
    const BUSY: u8 = 5;
    const LOCKED: u8 = 6;
    const FULL: u8 = 13;
    const TOO_BIG: u8 = 18;
    const CONSTRAINT: u8 = 19;
    const MISMATCH: u8 = 20;
    let cause = error.message().to_owned();
    // The low byte of an extended code is the primary one.
    match error.code().and_then(|code| code.parse::<u32>().ok()).map(|code| code as u8) {
        Some(TOO_BIG | CONSTRAINT | MISMATCH) => Fault::Refused(cause),
        Some(BUSY | LOCKED | FULL) => Fault::Passing(cause),
        _ => lasting(cause),
    }
}
