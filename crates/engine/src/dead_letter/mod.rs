//! Records that the job could not use, kept with the reason.
//!
//! A job with checkpoints stores them with the checkpoint that covers their input, so a crash neither loses nor
//! repeats one. A job without keeps those of its latest run.

mod corrections;
mod judge;
mod listing;
mod receipts;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub(crate) use corrections::Desk;
pub use corrections::{Correction, FedBack, FeedError, FeedOptions, Record, Refusal};
pub use listing::{Entry, Order, list, read};

use crate::Error;
use crate::checkpoint::frame;

/// Why a record was set aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// It could not be read, computed or written.
    Bad,
    /// Its window had closed.
    Late,
}

/// A record that was set aside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadLetter {
    /// Late or bad.
    pub kind: Kind,
    /// The input, query or output that set it aside.
    pub by: String,
    /// The partition that it came from and its line there, from 1. A row that a query made has none.
    pub origin: Option<(String, u64)>,
    /// What was wrong.
    pub reason: String,
    /// The record as it was read, or else the row as text.
    pub record: Bytes,
}

impl DeadLetter {
    pub(crate) fn to_error(&self) -> Error {
        let place = self.origin.as_ref().map(|(partition, line)| format!(" at {partition}:{line}")).unwrap_or_default();
        Error::new(format!("\"{}\" met a bad record{place}: {}", self.by, self.reason))
            .hint("correct the record or the job, or run it without --fail-on-bad to keep the record as a dead letter")
    }
}

/// Where a run without checkpoints keeps its dead letters.
pub(crate) const LATEST_RUN: &str = "latest-run-dead-letters";

pub(crate) fn encode(letters: &[DeadLetter]) -> Vec<Bytes> {
    frame::seal_value(frame::DEAD_LETTERS, letters)
}
