//! The contents of a slot's files.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use downpour_engine::Error;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The version of [`Orders`], [`Report`] and [`Description`]. A program may be built on another release than its
/// supervisor, so fields are only ever added, with defaults.
pub const VERSION: u32 = 1;
/// See [`Orders`].
pub const ORDERS_FILE: &str = "orders.json";
/// See [`Report`].
pub const REPORT_FILE: &str = "report.json";
/// Free once the worker's process has ended.
pub const LOCK_FILE: &str = "lock";
/// Holds a script's `--set` values, as a JSON array of `NAME=VALUE`. They may be secrets, and every user of a host can
/// read a command line.
pub const VALUES_VARIABLE: &str = "DOWNPOUR_WORKER_VALUES";
/// How often a worker writes its report, even if nothing has changed.
pub const REPORT_EVERY: Duration = Duration::from_millis(500);

/// What one worker is to do. While it runs it heeds changes to `active` and `stop`; any other needs a new process.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Orders {
    /// [`VERSION`].
    pub version: u32,
    /// The job's name in the cluster, which replaces the one that it gives itself.
    pub job: String,
    /// Rises with each new assignment of the job. Checkpoints refuse workers of a lower term than they have seen.
    pub term: u64,
    /// This worker's place in `links`.
    pub index: usize,
    /// Where each of the job's workers listens for the others, as `host:port`.
    pub links: Vec<String>,
    /// Where this worker serves HTTP, as `host:port`.
    pub listen: String,
    /// Threads in each worker.
    pub threads: usize,
    /// The job's checkpoints: a folder that every host shares, or a URL.
    pub checkpoint: String,
    /// Time between checkpoints, unless the default will do.
    pub checkpoint_interval_ms: Option<u64>,
    /// The memory that each worker keeps to, if any.
    pub memory_bytes: Option<usize>,
    /// Proves to workers that a link or an HTTP request belongs to this job.
    pub secret: String,
    /// Turns TLS on, for links and HTTP.
    pub tls: Option<TlsFiles>,
    /// State, inputs and outputs in the checkpoint that the job may discard.
    pub discard: Vec<String>,
    /// Whether the sources are read.
    pub active: bool,
    /// Take a last checkpoint, publish its output and exit.
    pub stop: bool,
}

/// A host's identity and whom it trusts, as PEM files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TlsFiles {
    /// The host's certificate chain.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
    /// The authorities that sign the other hosts' certificates.
    pub authority: PathBuf,
}

/// How far a worker has come. The last five are final.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Waits for the job's other workers.
    #[default]
    Connecting,
    /// Opens inputs and outputs, and restores state.
    Starting,
    /// Processes records.
    Running,
    /// Every input has ended and all output is published. It answers queries until it is told to stop.
    Finished,
    /// It was told to stop, and did so cleanly.
    Stopped,
    /// It failed by itself.
    Failed,
    /// Another of the job's workers failed, or could not be reached.
    PeerLost,
    /// A higher term has taken the checkpoint over: starting again on these orders is of no use.
    Superseded,
}

/// A worker's account of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// [`VERSION`].
    pub version: u32,
    /// The worker's process.
    pub pid: u32,
    /// That of its orders.
    pub term: u64,
    /// Rises with each report, so that a worker that hangs shows.
    pub beat: u64,
    /// How far it has come.
    pub phase: Phase,
    /// Whether this process has taken part in a durable checkpoint. Until one has, the job's former version can still
    /// resume with all of its state.
    pub proven: bool,
    /// The newest durable checkpoint.
    pub checkpoint: Option<u64>,
    /// Why it ended, unless it ended well.
    pub error: Option<Error>,
    /// Where sources in this worker listen, by input.
    pub addresses: BTreeMap<String, String>,
}

/// What a job says of itself when it is run with `--describe FILE`, which starts nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    /// [`VERSION`].
    pub version: u32,
    /// Its name, state, inputs and outputs.
    pub shape: downpour_engine::checkpoint::Shape,
    /// What a crash can do to its records, in words.
    pub guarantee: String,
    /// The views and DRPC functions that it answers.
    pub views: Vec<downpour_engine::query::View>,
    /// How many workers it asks for, as with `topology.workers`.
    pub workers: Option<usize>,
    /// The warnings that it printed meanwhile, which nimbus adds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Replaces a file with JSON, whole or not at all. Only this user can read it.
pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(&serde_json::to_vec(value)?)?;
    Ok(file.persist(path).map(drop)?)
}

/// Reads what [`write_json`] wrote.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&std::fs::read(path)?)?)
}
