//! What a job keeps in a checkpoint, and what becomes of that when the job is edited.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Manifest;

/// What a checkpoint must agree with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// The job's name.
    pub job: String,
    /// The sources' names.
    pub sources: Vec<String>,
    /// The signature of each operator with state.
    pub operators: BTreeMap<String, String>,
    /// The sinks' names.
    pub sinks: Vec<String>,
}

/// The kinds of thing that a checkpoint holds by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// An operator's state.
    State,
    /// A source's positions.
    Input,
    /// A sink's rows that may not have been published.
    Output,
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::State => "state",
            Self::Input => "input",
            Self::Output => "output",
        })
    }
}

/// One part of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// What it is.
    pub kind: ChangeKind,
    /// The name to discard it by.
    pub name: String,
    /// For a part that is dropped, a sentence about the checkpoint that says why.
    pub why: String,
}

/// What an edit does to a job's parts. State whose meaning has changed is both dropped and new.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes {
    /// These go on.
    pub kept: Vec<Change>,
    /// These start empty.
    pub new: Vec<Change>,
    /// These are lost.
    pub dropped: Vec<Change>,
}

impl Shape {
    /// What a checkpoint holds, which is nothing before a run's first.
    pub fn held_by(stored: &Manifest) -> Self {
        Self {
            job: stored.job.clone(),
            sources: stored.sources.keys().cloned().collect(),
            operators: if stored.checkpoint > 0 { stored.operators.clone() } else { BTreeMap::new() },
            sinks: stored.prepared.keys().cloned().collect(),
        }
    }

    /// Compares this job with the one that it replaces.
    pub fn changes_from(&self, old: &Self) -> Changes {
        let (now, mut changes) = (self.parts(), Changes::default());
        for &(kind, name, was) in &old.parts() {
            let why = match now.iter().find(|part| (part.0, part.1) == (kind, name)) {
                Some(&(.., is)) if is == was => continue,
                Some((.., is)) => format!("the state of \"{name}\" was: {was}\n  but is now: {is}"),
                None => {
                    let held = match kind {
                        ChangeKind::State => "state for",
                        // A renamed input would be read from its start, into state that already counts it.
                        ChangeKind::Input => "positions for the input",
                        ChangeKind::Output => "rows for the output",
                    };
                    format!("it holds {held} \"{name}\", which the job no longer has")
                }
            };
            changes.dropped.push(Change { kind, name: name.into(), why });
        }
        for part @ (kind, name, _) in now {
            let list = if old.parts().contains(&part) { &mut changes.kept } else { &mut changes.new };
            list.push(Change { kind, name: name.into(), why: String::new() });
        }
        changes
    }

    /// Each with its signature.
    fn parts(&self) -> Vec<(ChangeKind, &str, &str)> {
        let state = self.operators.iter().map(|(name, signature)| (ChangeKind::State, &**name, &**signature));
        let inputs = self.sources.iter().map(|name| (ChangeKind::Input, &**name, ""));
        state.chain(inputs).chain(self.sinks.iter().map(|name| (ChangeKind::Output, &**name, ""))).collect()
    }

    /// Whether this job goes on with the state that a checkpoint holds for an operator.
    pub(super) fn keeps(&self, stored: &Manifest, operator: &str) -> bool {
        self.operators.get(operator).is_some_and(|signature| stored.operators.get(operator) == Some(signature))
    }

    /// The first manifest of a new run.
    pub(crate) fn new_run(&self, number: u64) -> Manifest {
        Manifest {
            job: self.job.clone(),
            run: new_run_id(),
            origin: number,
            generation: number,
            number,
            operators: self.operators.clone(),
            ..Manifest::default()
        }
    }
}

pub(super) fn new_run_id() -> String {
    format!("{:08x}", fastrand::u32(..))
}
