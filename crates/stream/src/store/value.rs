//! Trident's three kinds of stored value.

use serde_json::value::RawValue;

use crate::packed::{Check, from_json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    NonTransactional,
    Transactional,
    Opaque,
}

/// A stored value, taken apart. A `null` is no value.
#[derive(Clone, Copy, Default)]
pub struct Cell<'a> {
    pub txid: u64,
    pub current: Option<&'a RawValue>,
    pub previous: Option<&'a RawValue>,
}

/// What a transaction does to a key.
pub enum Step<'a> {
    /// Applies its batch to this value.
    From(Option<&'a RawValue>),
    /// Leaves the value, which it has written already.
    Keep,
}

impl Kind {
    pub fn parse(self, text: &str) -> Result<Cell<'_>, String> {
        let (cell, form) = match self {
            Self::NonTransactional => (serde_json::from_str(text).map(|value| (0, value, None)), "JSON"),
            Self::Transactional => (
                serde_json::from_str(text).map(|(txid, value)| (txid, value, None)),
                "a transactional value, [txid,value]",
            ),
            Self::Opaque => (serde_json::from_str(text), "an opaque value, [txid,current,previous]"),
        };
        cell.map(|(txid, current, previous)| Cell { txid, current, previous }).map_err(|_| format!("it is not {form}"))
    }

    /// The packed value that a query sees, which must pass `check`.
    pub fn current(self, text: &str, check: Check) -> Result<Option<Vec<u8>>, String> {
        let value =
            self.parse(text)?.current.map(|json| from_json(json).and_then(|value| check(&value).map(|()| value)));
        value.transpose().map_err(|misfit| misfit.to_string())
    }

    pub fn step(self, stored: Cell<'_>, txid: u64) -> Result<Step<'_>, String> {
        match self {
            Self::Transactional if stored.txid == txid => Ok(Step::Keep),
            Self::Opaque if stored.txid == txid => Ok(Step::From(stored.previous)),
            Self::Opaque if stored.txid > txid => {
                Err(format!("this job is only at transaction {txid}, so something else writes to the store"))
            }
            _ => Ok(Step::From(stored.current)),
        }
    }

    pub fn write(self, txid: u64, current: &str, previous: Option<&RawValue>) -> String {
        match self {
            Self::NonTransactional => current.into(),
            Self::Transactional => format!("[{txid},{current}]"),
            Self::Opaque => format!("[{txid},{current},{}]", previous.map_or("null", RawValue::get)),
        }
    }
}
