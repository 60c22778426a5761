//! The records of jobs, and of what they keep in the shared storage.

use std::collections::BTreeMap;

use downpour_engine::Error;
use serde::{Deserialize, Serialize};

use super::{Record, SlotAddresses};
use crate::worker::Description;

const EVENTS_MAX: usize = 20;
const EVENT_LENGTH_MAX: usize = 500;

/// What is wanted of a job, and where it runs. It holds secrets, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// No other job has it while this one exists.
    pub name: String,
    /// Differs from that of any earlier job of this name.
    pub id: String,
    /// Who submitted it.
    pub owner: String,
    /// When.
    pub submitted_at: u64,
    /// See [`crate::worker::Orders::secret`].
    pub secret: String,
    /// Only the name is taken so far: the submitter is still preparing the checkpoint.
    pub reserved: bool,
    /// Whether its sources are to be read.
    pub active: bool,
    /// It has been killed, and its workers stop at this time.
    pub kill_at: Option<u64>,
    /// What runs.
    pub version: Version,
    /// What is to run instead, once its hosts have fetched it.
    pub next: Option<Version>,
    /// What to go back to if `version` fails before its first checkpoint.
    pub former: Option<Version>,
    /// The highest [`Version::number`] so far.
    pub versions: u64,
    /// The last version that did not make it.
    pub rejected: Option<Rejection>,
    /// The highest [`Assignment::term`] so far.
    pub term: u64,
    /// Where `version` runs.
    pub assignment: Option<Assignment>,
    /// The supervisors that are to fetch the newest version's artifact ahead of need.
    pub fetchers: Vec<String>,
    /// The supervisors on which it has failed lately, and when.
    pub shunned: BTreeMap<String, u64>,
    /// It has failed on one host after another, and has not run well since.
    pub is_to_blame: bool,
    /// It has lost a worker with its host, and has no slot to move to.
    pub stranded: bool,
    /// Why the leader cannot run it as wanted.
    pub problem: Option<Error>,
    /// The last things that happened to it, oldest first.
    pub events: Vec<Event>,
}

impl Job {
    pub(crate) fn note(&mut self, at: u64, text: impl AsRef<str>) {
        self.events.push(Event { at, text: text.as_ref().chars().take(EVENT_LENGTH_MAX).collect() });
        self.events.drain(..self.events.len().saturating_sub(EVENTS_MAX));
    }

    /// Its workers' slots, by index.
    pub fn placements(&self) -> &[Placement] {
        self.assignment.as_ref().map_or(&[], |assignment| &assignment.workers)
    }

    /// Every artifact that it may still run.
    pub(crate) fn artifacts(&self) -> impl Iterator<Item = &Artifact> {
        [&self.version].into_iter().chain(&self.next).chain(&self.former).map(|version| &version.artifact)
    }
}

impl Record for Job {
    const FOLDER: &'static str = "jobs";

    fn name(&self) -> String {
        self.name.clone()
    }
}

/// A job's code and size. Each upgrade and each rebalance makes a new one.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Version {
    /// From 1.
    pub number: u64,
    /// When it was asked for.
    pub created_at: u64,
    /// Whether a rebalance made it.
    pub is_rebalance: bool,
    /// Its files.
    pub artifact: Artifact,
    /// How to run them.
    pub command: Command,
    /// How many workers it is to have.
    pub workers: usize,
    /// Threads in each, unless they are to share their hosts' cores.
    pub threads: Option<usize>,
    /// Time between checkpoints, unless the default will do.
    pub checkpoint_interval_ms: Option<u64>,
    /// The memory that each worker keeps to, if any.
    pub memory_bytes: Option<usize>,
    /// What it may drop from the checkpoint.
    pub discard: Vec<String>,
    /// What it says of itself.
    pub description: Description,
}

/// What to run in an artifact's folder. The arguments may hold passwords, so `Debug` leaves them out.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Command {
    /// `downpour run FILE ARGS…`, for a CQL script or a Flux file.
    Script {
        /// Its path in the artifact.
        file: String,
        /// Such as `--set`.
        #[serde(default)]
        args: Vec<String>,
    },
    /// `./FILE ARGS…`, for a program that calls `downpour::launch`.
    Program {
        /// Its path in the artifact.
        file: String,
        /// The program's own.
        #[serde(default)]
        args: Vec<String>,
    },
}

impl Command {
    /// The script's or the program's path in the artifact.
    pub fn file(&self) -> &str {
        let (Self::Script { file, .. } | Self::Program { file, .. }) = self;
        file
    }

    pub(crate) fn args_mut(&mut self) -> &mut Vec<String> {
        let (Self::Script { args, .. } | Self::Program { args, .. }) = self;
        args
    }
}

impl Default for Command {
    fn default() -> Self {
        Self::Script { file: String::new(), args: Vec::new() }
    }
}

impl std::fmt::Debug for Command {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.file())
    }
}

/// Why a version was given up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    /// Its number.
    pub version: u64,
    /// The reason.
    pub error: Error,
}

/// Where a job runs. Any change to it takes a new term, and restarts all of the job's workers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assignment {
    /// See [`crate::worker::Orders::term`].
    pub term: u64,
    /// When it was made.
    pub made_at: u64,
    /// Threads in each worker.
    pub threads: usize,
    /// By index.
    pub workers: Vec<Placement>,
}

/// The slot of one worker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// Its supervisor's id.
    pub supervisor: String,
    /// Which of that one's slots.
    pub slot: usize,
    /// Where it listens.
    pub addresses: SlotAddresses,
}

/// Something that happened to a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// When, in milliseconds since 1970.
    pub at: u64,
    /// What.
    pub text: String,
}

/// What is remembered of a killed job, whose checkpoint the next job of its name resumes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ended {
    /// Its name.
    pub name: String,
    /// Whose checkpoint it is.
    pub owner: String,
    /// Its last term.
    pub term: u64,
}

impl Record for Ended {
    const FOLDER: &'static str = "ended";

    fn name(&self) -> String {
        self.name.clone()
    }
}

/// A `.tar.gz` in the shared storage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Artifact {
    /// Its SHA-256, in hexadecimal.
    pub hash: String,
    /// Its size.
    pub bytes: u64,
    /// Part of its pieces' names, so that deleting one upload cannot harm a later one of the same bytes.
    pub uploaded_at: u64,
    /// When it was last uploaded or submitted.
    pub used_at: u64,
}

impl Record for Artifact {
    const FOLDER: &'static str = "artifacts";

    fn name(&self) -> String {
        self.hash.clone()
    }
}

/// A copy of a checkpoint that stays until it is deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Savepoint {
    /// The job that it was taken from.
    pub job: String,
    /// Its name within that job.
    pub label: String,
    /// The number of the checkpoint that it copies.
    pub checkpoint: u64,
    /// When it was taken, in milliseconds since 1970.
    pub taken_at: u64,
    /// Its folder under `savepoints` in the shared storage.
    pub folder: String,
}

impl Savepoint {
    pub(crate) fn name_of(job: &str, label: &str) -> String {
        format!("{job}@{label}")
    }
}

impl Record for Savepoint {
    const FOLDER: &'static str = "savepoints";

    fn name(&self) -> String {
        Self::name_of(&self.job, &self.label)
    }
}
