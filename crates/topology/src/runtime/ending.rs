//! How a topology ends: at each lull the next bolt, upstream first, is told that its input has ended.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::TaskId;
use crate::plan::Plan;

/// A moment at which no input comes, no task runs and no bolt has work.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Lull {
    /// In how many turns spouts have emitted so far.
    pub inputs: u64,
    pub is_stopping: bool,
    /// Whether a spout awaits verdicts, or a bolt holds something for the journal.
    pub is_unsettled: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Step {
    EndInputOf(Range<TaskId>),
    Done,
}

pub struct Ending {
    /// The bolts' tasks, upstream first, and how many of these have been told since the last input.
    bolts: Vec<Range<TaskId>>,
    told: usize,
    inputs: u64,
}

impl Ending {
    pub fn new(plan: &Plan) -> Self {
        let bolts = plan.upstream_first().filter(|component| !component.is_spout());
        Self { bolts: bolts.map(|bolt| bolt.tasks()).collect(), told: 0, inputs: 0 }
    }

    /// What to do at a lull, if not to wait.
    pub fn step(&mut self, lull: Lull) -> Option<Step> {
        if std::mem::replace(&mut self.inputs, lull.inputs) != lull.inputs {
            self.told = 0;
        }
        match self.bolts.get(self.told).filter(|_| !lull.is_stopping) {
            Some(tasks) => {
                self.told += 1;
                Some(Step::EndInputOf(tasks.clone()))
            }
            None => (!lull.is_unsettled).then_some(Step::Done),
        }
    }
}
