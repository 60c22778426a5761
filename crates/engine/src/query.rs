//! The contract for reading a running job's state.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::JobHandle;
use crate::time::Epoch;

/// How an API answers questions about its jobs, on top of [`JobHandle::read`]. Methods block, on the caller's thread.
pub trait Queries: Send + Sync {
    /// The views that can be selected from and called.
    fn views(&self) -> Vec<View>;

    /// Runs a one-off `SELECT`.
    fn select(&self, job: &JobHandle, sql: &str, timeout: Duration) -> Result<Table, QueryError>;

    /// Calls a DRPC function. The rows are the tuples of its answer.
    fn call(&self, job: &JobHandle, function: &str, arguments: &str, timeout: Duration) -> Result<Table, QueryError>;
}

/// State that can be read by name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// The name to select from or call.
    pub name: String,
    /// Its columns.
    pub columns: Vec<String>,
    /// What a DRPC argument gives, in order.
    pub key: Vec<String>,
}

/// The answer to a query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    /// The columns' names.
    pub columns: Vec<String>,
    /// One cell for each column.
    pub rows: Vec<Vec<Cell>>,
    /// The input that the answer covers.
    pub cut: Cut,
}

impl Table {
    /// The answer of a function that gives plain text rather than tuples: no columns, and one row of one cell.
    pub fn of_text(text: String) -> Self {
        Self { columns: Vec::new(), rows: vec![vec![Cell::Text(text)]], cut: Cut::default() }
    }

    /// The text, if this is an answer made by [`Table::of_text`].
    pub fn as_text(&self) -> Option<&str> {
        match (&self.columns[..], self.rows.first()?.as_slice()) {
            ([], [Cell::Text(text)]) => Some(text),
            _ => None,
        }
    }
}

/// A value in an answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cell {
    /// No value.
    Null,
    /// True or false.
    Boolean(bool),
    /// The digits of a valid JSON number, so that no decimal passes through a float.
    Number(String),
    /// Anything else.
    Text(String),
}

/// Exactly which input an answer covers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cut {
    /// The last epoch covered.
    pub epoch: Epoch,
    /// How far each partition had been read, sorted by input and partition.
    pub positions: Vec<CutPosition>,
}

/// How far one partition had been read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CutPosition {
    /// The source's name.
    pub input: String,
    /// The partition's name, such as a file's path.
    pub partition: String,
    /// Lines covered, from the start of the partition.
    pub lines: u64,
    /// The source's own measure, such as bytes.
    pub offset: u64,
}

/// Why a query has no answer. The variant says whose fault it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum QueryError {
    /// There is no such view or function.
    #[error("{0}")]
    Unknown(String),
    /// The query or its arguments are wrong.
    #[error("{0}")]
    Invalid(String),
    /// The job did not reach a cut in time.
    #[error("the job gave no answer within {0:?}")]
    Deadline(Duration),
    /// The job has stopped or failed.
    #[error("the job is no longer running")]
    NotRunning,
}
