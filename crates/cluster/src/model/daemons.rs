//! The records that daemons keep of themselves.

use std::collections::{BTreeMap, BTreeSet};

use downpour_engine::Error;
use serde::{Deserialize, Serialize};

use super::{Placement, Record};
use crate::worker::Phase;

/// A supervisor's account of its host. It holds a secret, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// Stays the same across restarts.
    pub id: String,
    /// The name or address by which others reach it.
    pub host: String,
    /// The supervisor's release.
    pub release: String,
    /// When the supervisor started.
    pub started_at: u64,
    /// How many threads can run at once.
    pub cores: usize,
    /// Where it serves its workers' logs, as `host:port`.
    pub logs: String,
    /// What a reader of those must know.
    pub secret: String,
    /// One for each worker that it can have.
    pub slots: Vec<SlotAddresses>,
    /// The workers that it runs, tries to run or is stopping.
    pub workers: Vec<WorkerStatus>,
    /// Of the artifacts that it has been asked for, those that it has.
    pub fetched: BTreeSet<String>,
    /// Those that it could not get, and why.
    pub fetch_errors: BTreeMap<String, Error>,
}

impl Host {
    /// What it says of the worker that an assignment puts in one of its slots.
    pub fn status(&self, job: &str, term: u64, placement: &Placement) -> Option<&WorkerStatus> {
        self.workers.iter().find(|worker| (&*worker.job, worker.term, worker.slot) == (job, term, placement.slot))
    }
}

impl Record for Host {
    const FOLDER: &'static str = "supervisors";

    fn name(&self) -> String {
        self.id.clone()
    }
}

/// Where the worker in a slot listens, as `host:port`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SlotAddresses {
    /// For the job's other workers.
    pub link: String,
    /// For HTTP.
    pub http: String,
}

/// One worker in one term, across its restarts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerStatus {
    /// Its slot.
    pub slot: usize,
    /// Its job's name.
    pub job: String,
    /// The term of its orders.
    pub term: u64,
    /// Its process, while it has one.
    pub pid: Option<u32>,
    /// When that started.
    pub started_at: Option<u64>,
    /// How far that has come, or how the last one ended.
    pub phase: Phase,
    /// Whether that has taken part in a checkpoint, or has found the input at its end.
    pub proven: bool,
    /// Whether any of its processes has.
    pub has_worked: bool,
    /// How often it has been started again, for any reason.
    pub restarts: u32,
    /// How often it has failed by itself since it last ran well for a while.
    pub failures: u32,
    /// How often in a row it has waited in vain for the job's other workers.
    pub missed_meetings: u32,
    /// Its last failure.
    pub error: Option<Error>,
    /// Where its sources listen, by input.
    pub addresses: BTreeMap<String, String>,
}

impl WorkerStatus {
    /// Whether it has a process that has got past its start.
    pub fn is_up(&self) -> bool {
        self.pid.is_some() && matches!(self.phase, Phase::Running | Phase::Finished)
    }

    /// Whether it has given up, because a higher term has taken the checkpoint.
    pub fn is_superseded(&self) -> bool {
        self.pid.is_none() && self.phase == Phase::Superseded
    }
}

/// A nimbus, leading or not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NimbusRecord {
    /// Stays the same across restarts.
    pub id: String,
    /// Where it serves HTTP.
    pub url: String,
    /// Its release.
    pub release: String,
    /// When it started.
    pub started_at: u64,
}

impl Record for NimbusRecord {
    const FOLDER: &'static str = "nimbuses";

    fn name(&self) -> String {
        self.id.clone()
    }
}

/// A daemon's sign of life. Observers look only at whether its revision changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Beat {
    /// The daemon.
    pub id: String,
}

impl Record for Beat {
    const FOLDER: &'static str = "beats";

    fn name(&self) -> String {
        self.id.clone()
    }
}

/// Which nimbus leads. All that it writes as the leader is conditional on this record's revision.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Leader {
    /// The nimbus.
    pub id: String,
}

impl Leader {
    /// The name of the only one.
    pub const NAME: &'static str = "leader";
}

impl Record for Leader {
    const FOLDER: &'static str = "cluster";

    fn name(&self) -> String {
        Self::NAME.into()
    }
}

/// The daemons whose beats have stopped, as the leader sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Silent {
    /// Their ids.
    pub ids: BTreeSet<String>,
}

impl Silent {
    /// The name of the only one.
    pub const NAME: &'static str = "silent";

    pub(crate) fn read(store: &dyn crate::store::Store) -> crate::error::Result<Self> {
        Ok(Self::get(store, Self::NAME)?.map(|stored| stored.value).unwrap_or_default())
    }
}

impl Record for Silent {
    const FOLDER: &'static str = "cluster";

    fn name(&self) -> String {
        Self::NAME.into()
    }
}
