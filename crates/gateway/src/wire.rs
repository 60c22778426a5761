//! The JSON of answers and errors, for both ends of a connection.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use downpour_engine::Error;
use downpour_engine::query::{Cell, Cut, CutPosition, QueryError, Table};
use downpour_engine::time::Epoch;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

/// Rows, and exactly which input they cover. Numbers keep every digit: none passes through a float.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    /// The columns' names.
    pub columns: Vec<String>,
    /// One JSON value for each column.
    pub rows: Vec<Vec<Box<RawValue>>>,
    /// The last epoch covered.
    pub epoch: Epoch,
    /// How far each partition had been read.
    pub positions: Vec<CutPosition>,
}

impl Answer {
    /// The rows alone, as Trident's DRPC gives them: `[["a",1],["b",2]]`.
    pub fn tuples(&self) -> String {
        serde_json::to_string(&self.rows).expect("JSON values serialize")
    }
}

impl From<Table> for Answer {
    fn from(Table { columns, rows, cut: Cut { epoch, positions } }: Table) -> Self {
        let rows = rows.into_iter().map(|row| row.iter().map(to_json).collect()).collect();
        Self { columns, rows, epoch, positions }
    }
}

impl From<Answer> for Table {
    fn from(Answer { columns, rows, epoch, positions }: Answer) -> Self {
        let rows = rows.iter().map(|row| row.iter().map(|value| to_cell(value.get())).collect()).collect();
        Self { columns, rows, cut: Cut { epoch, positions } }
    }
}

fn to_json(cell: &Cell) -> Box<RawValue> {
    let value = match cell {
        Cell::Null => to_raw_value(&()),
        Cell::Boolean(value) => to_raw_value(value),
        Cell::Number(digits) => RawValue::from_string(digits.clone()).or_else(|_| to_raw_value(digits)),
        Cell::Text(text) => to_raw_value(text),
    };
    value.expect("plain values serialize")
}

/// The cell for one JSON value. A number keeps its digits.
pub fn to_cell(json: &str) -> Cell {
    match json {
        "null" => Cell::Null,
        "true" | "false" => Cell::Boolean(json == "true"),
        _ => serde_json::from_str(json).map_or_else(|_| Cell::Number(json.to_owned()), Cell::Text),
    }
}

/// The body of an error, in the form that Storm's DRPC server uses.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    /// `FAILED_REQUEST`, `SERVER_SHUTDOWN`, `SERVER_TIMEOUT` or `INTERNAL_ERROR`.
    pub error: String,
    /// What went wrong, for people.
    pub error_message: String,
    /// What to do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

/// A request that gets no answer.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
    pub hint: Option<String>,
}

impl Refusal {
    /// Its name and number among Storm's types of DRPC failure.
    pub fn kind(&self) -> (&'static str, i32) {
        match self.status {
            StatusCode::SERVICE_UNAVAILABLE => ("SERVER_SHUTDOWN", 1),
            StatusCode::GATEWAY_TIMEOUT => ("SERVER_TIMEOUT", 2),
            status if status.is_client_error() => ("FAILED_REQUEST", 3),
            _ => ("INTERNAL_ERROR", 0),
        }
    }

    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), hint: None }
    }

    pub fn of(status: StatusCode, Error { message, hint }: Error) -> Self {
        Self { status, message, hint }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// The message and the hint, for Storm's clients, which know of no hints.
    pub fn in_one(&self) -> String {
        self.hint.as_ref().map_or(self.message.clone(), |hint| format!("{}; {hint}", self.message))
    }

    /// The request itself is wrong.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }
}

impl From<QueryError> for Refusal {
    fn from(error: QueryError) -> Self {
        let status = match error {
            QueryError::Unknown(_) => StatusCode::NOT_FOUND,
            QueryError::Invalid(_) => StatusCode::BAD_REQUEST,
            QueryError::Deadline(_) => StatusCode::GATEWAY_TIMEOUT,
            QueryError::NotRunning => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let problem = Problem { error: self.kind().0.to_owned(), error_message: self.message, hint: self.hint };
        (self.status, Json(problem)).into_response()
    }
}
