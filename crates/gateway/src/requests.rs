//! The JSON of the routes for jobs, for both ends of a connection. Jobs and clusters themselves are described by
//! [`downpour_cluster::JobInfo`] and [`ClusterInfo`].

use std::collections::BTreeMap;

use downpour_cluster::ClusterInfo;
use downpour_cluster::model::Command;
use serde::{Deserialize, Serialize};

/// What is behind a gateway.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// One job, in the gateway's process.
    Run,
    /// Nimbus.
    Cluster,
}

/// The answer of `GET /api/cluster`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overview {
    /// Whether this is a cluster at all.
    pub mode: Mode,
    /// The release of downpour that answers.
    pub version: String,
    /// Its daemons.
    #[serde(flatten)]
    pub cluster: ClusterInfo,
}

/// A new job, or a new version of one. It may hold passwords, so it has no `Debug`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Submit {
    /// A script, in the place of `artifact` and `command`.
    pub text: Option<String>,
    /// Values for a script's variables.
    pub set: BTreeMap<String, String>,
    /// The hash of an upload.
    pub artifact: Option<String>,
    /// What to run in it.
    pub command: Option<Command>,
    /// By default the name that the job gives itself.
    pub name: Option<String>,
    /// By default as many as the job asks for, or one.
    pub workers: Option<usize>,
    /// Threads in each worker.
    pub threads: Option<usize>,
    /// Time between checkpoints.
    pub checkpoint_interval_ms: Option<u64>,
    /// The memory that each worker keeps to, if any.
    pub memory_bytes: Option<usize>,
    /// The state, inputs and outputs that may be lost.
    pub discard: Vec<String>,
    /// Discard the checkpoint that an earlier job of this name has left.
    pub fresh: bool,
    /// Start from `LABEL` or `JOB/LABEL`.
    pub from_savepoint: Option<String>,
    /// Do not read the sources until it is activated.
    pub inactive: bool,
    /// Only list what an upgrade would change.
    pub dry_run: bool,
}

/// An upload that has been checked and stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Uploaded {
    /// For [`Submit::artifact`].
    pub hash: String,
}

/// How to end a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kill {
    /// How long it goes on without reading its sources.
    pub wait_secs: u64,
}

/// A job's new size. What is left out stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resize {
    /// How many workers.
    pub workers: Option<usize>,
    /// Threads in each.
    pub threads: Option<usize>,
    /// For a topology, by component.
    pub parallelism: BTreeMap<String, usize>,
}

/// A savepoint to take.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Label {
    /// Its name within the job.
    pub label: String,
}

/// A script to check.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Explain {
    /// CQL.
    pub text: String,
    /// Values for its variables.
    #[serde(default)]
    pub set: BTreeMap<String, String>,
}

/// What a sound script would do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Explained {
    /// The plan, its state and its guarantee, for people.
    pub plan: String,
    /// Each with its line and column.
    pub warnings: Vec<String>,
}
