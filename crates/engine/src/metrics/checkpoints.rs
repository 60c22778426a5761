//! The record of a worker's latest checkpoints.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::Error;

pub(super) const KEPT: usize = 32;

/// How far a checkpoint has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// The job failed before it was durable.
    Failed,
    /// It waits for operators to pass its cut, and for sinks to prepare their output.
    Gathering,
    /// It waits for storage.
    Storing,
    /// It is durable.
    Done,
}

/// One checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointStatus {
    /// Its number.
    pub number: u64,
    /// The time of its cut.
    pub started_at: i64,
    /// From its cut until it was durable, or until now.
    pub duration_ms: u64,
    /// The changes of state that it holds.
    pub bytes: u64,
    /// How far it has come.
    pub stage: Stage,
    /// What failed the job, if that cut it short.
    pub failure: Option<String>,
}

#[derive(Default)]
pub(super) struct Checkpoints {
    latest: VecDeque<CheckpointStatus>,
    pub done: u64,
}

impl Checkpoints {
    pub fn cut(&mut self, number: u64, started_at: i64) {
        if self.latest.len() == KEPT {
            self.latest.pop_front();
        }
        let stage = Stage::Gathering;
        self.latest.push_back(CheckpointStatus { number, started_at, duration_ms: 0, bytes: 0, stage, failure: None });
    }

    pub fn storing(&mut self, number: u64, bytes: u64) {
        self.find(number).into_iter().for_each(|found| (found.stage, found.bytes) = (Stage::Storing, bytes));
    }

    pub fn done(&mut self, number: u64, now: i64) {
        if let Some(found) = self.find(number) {
            (found.stage, found.duration_ms) = (Stage::Done, now.abs_diff(found.started_at));
            self.done += 1;
        }
    }

    fn find(&mut self, number: u64) -> Option<&mut CheckpointStatus> {
        self.latest.iter_mut().rfind(|checkpoint| checkpoint.number == number)
    }

    pub fn list(&self, now: i64, failure: Option<&Error>) -> Vec<CheckpointStatus> {
        let mut latest = Vec::from(self.latest.clone());
        for checkpoint in latest.iter_mut().filter(|checkpoint| checkpoint.stage != Stage::Done) {
            checkpoint.duration_ms = now.abs_diff(checkpoint.started_at);
            if let Some(failure) = failure {
                (checkpoint.stage, checkpoint.failure) = (Stage::Failed, Some(failure.message.clone()));
            }
        }
        latest
    }
}
