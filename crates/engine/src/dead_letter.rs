//! Records that the job could not use, kept with the reason.
//!
//! A job with checkpoints stores them with the checkpoint that covers their input, so a crash neither loses nor
//! repeats one. A job without keeps those of its latest run.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::checkpoint::{Folder, Manifest, Object, Storage, frame};
use crate::{Error, Result};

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

/// Calls `visit` with each dead letter in `storage`, checkpoint by checkpoint, until it returns `false`.
/// It is safe to call while the job runs.
pub fn read(storage: &dyn Storage, mut visit: impl FnMut(DeadLetter) -> bool) -> Result<()> {
    let mut names = storage.list(LATEST_RUN)?;
    if let Some(manifest) = Manifest::latest(storage)? {
        let kept = storage.list(Folder::DeadLetters.name())?.into_iter();
        names.extend(kept.filter(|name| Object::parse(name).is_some_and(|object| manifest.covers(&object))));
    }
    for name in names {
        let letters: Vec<DeadLetter> = frame::read_value(storage, &name, frame::DEAD_LETTERS)?;
        if !letters.into_iter().all(&mut visit) {
            break;
        }
    }
    Ok(())
}
