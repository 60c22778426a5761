//! What users are told of a cluster and its jobs. Times are milliseconds since 1970.

use std::collections::BTreeMap;

use downpour_engine::Error;
use serde::{Deserialize, Serialize};

use super::Control;
use crate::error::Result;
use crate::model::{Command, Event, Host, Job, Leader, NimbusRecord, Record, Savepoint, Silent, WorkerStatus};
use crate::worker::{Description, Phase};

/// What a job is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// There is no slot for it.
    Waiting,
    /// Its workers are starting, for the first time or again.
    #[default]
    Starting,
    /// It processes records.
    Running,
    /// It runs, but does not read its sources.
    Inactive,
    /// It is changing its size.
    Rebalancing,
    /// It is changing its code.
    Upgrading,
    /// A worker has failed, and has not worked since. It is tried again and again.
    Failing,
    /// Its inputs have ended. It answers queries until it is killed.
    Finished,
    /// It is about to go.
    Killed,
}

impl std::fmt::Display for JobState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A job, without its secrets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobInfo {
    /// Its name.
    pub name: String,
    /// `NAME-NUMBER-SECONDS`, as in Storm.
    pub id: String,
    /// Who submitted it.
    pub owner: String,
    /// What it is doing.
    pub state: JobState,
    /// Whether its sources are to be read.
    pub active: bool,
    /// What keeps it from running as it should.
    pub problem: Option<Error>,
    /// When it was submitted.
    pub submitted_at: u64,
    /// From 1. Each upgrade and each rebalance makes a new one.
    pub version: u64,
    /// Rises whenever its workers are placed anew.
    pub term: u64,
    /// The hash of its files.
    pub artifact: String,
    /// The script or program among them.
    pub file: String,
    /// Whether that is a program.
    pub is_program: bool,
    /// How many workers it is to have.
    pub workers_wanted: usize,
    /// Those that it has.
    pub workers: Vec<WorkerInfo>,
    /// Threads in each.
    pub threads: usize,
    /// Time between checkpoints, unless it is the default.
    pub checkpoint_interval_ms: Option<u64>,
    /// The memory that each worker keeps to, if any.
    pub memory_bytes: Option<usize>,
    /// The folder or URL of its checkpoints.
    pub checkpoints: String,
    /// What it says of itself.
    pub description: Description,
    /// Those taken under its name, oldest first.
    pub savepoints: Vec<Savepoint>,
    /// The last things that happened to it, oldest first.
    pub events: Vec<Event>,
}

/// One of a job's workers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerInfo {
    /// From 0.
    pub index: usize,
    /// Its host's name or address.
    pub host: String,
    /// Its supervisor's id.
    pub supervisor: String,
    /// Its slot there.
    pub slot: usize,
    /// Where it serves HTTP, as `host:port`.
    pub http: String,
    /// Its process, while it has one.
    pub pid: Option<u32>,
    /// When that started.
    pub started_at: Option<u64>,
    /// How far that has come, or how the last one ended.
    pub phase: Phase,
    /// How often it has been started again in this slot and term.
    pub restarts: u32,
    /// Its last failure.
    pub error: Option<Error>,
    /// Where its sources listen, by input.
    pub addresses: BTreeMap<String, String>,
}

/// The daemons.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterInfo {
    /// By id.
    pub nimbuses: Vec<NimbusInfo>,
    /// By id.
    pub supervisors: Vec<SupervisorInfo>,
    /// If it has an error, the lists are empty.
    pub store: StoreInfo,
    /// The shared storage.
    pub storage: String,
}

/// A nimbus.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NimbusInfo {
    /// Stays the same across restarts.
    pub id: String,
    /// Where it serves HTTP.
    pub url: String,
    /// Whether it leads.
    pub leader: bool,
    /// Whether the leader hears from it.
    pub alive: bool,
    /// When it started.
    pub started_at: u64,
    /// Its release.
    pub version: String,
}

/// A supervisor.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SupervisorInfo {
    /// Stays the same across restarts.
    pub id: String,
    /// Its host's name or address.
    pub host: String,
    /// Whether the leader hears from it.
    pub alive: bool,
    /// How many workers it can have.
    pub slots: usize,
    /// How many are assigned to it.
    pub used: usize,
    /// Its host's cores.
    pub cores: usize,
    /// When it started.
    pub started_at: u64,
    /// Its release.
    pub version: String,
}

/// The store, as this nimbus finds it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoreInfo {
    /// Where it is.
    pub location: String,
    /// Why it cannot be read.
    pub error: Option<String>,
}

/// How to ask a job's workers. It holds a secret, so it has no `Debug`.
#[derive(Clone)]
pub struct Endpoints {
    /// By worker, such as `http://host:6702`. There are none while the job waits for a slot.
    pub urls: Vec<String>,
    /// The bearer token that they take.
    pub secret: String,
}

impl Control {
    /// All jobs, by name.
    pub fn jobs(&self) -> Result<Vec<JobInfo>> {
        let (jobs, hosts, savepoints) = (Job::all(&**self.store())?, Host::all(&**self.store())?, self.savepoints()?);
        Ok(jobs.into_iter().map(|job| self.info_among(job, &hosts, &savepoints)).collect())
    }

    /// One job.
    pub fn job(&self, name: &str) -> Result<JobInfo> {
        self.info(self.stored_job(name)?.value)
    }

    /// Where a job's workers serve HTTP. That changes only with [`JobInfo::term`].
    pub fn endpoints(&self, name: &str) -> Result<Endpoints> {
        let job = self.stored_job(name)?.value;
        let scheme = if self.tls().is_some() { "https" } else { "http" };
        let urls: Vec<_> = job.placements().iter().map(|slot| format!("{scheme}://{}", slot.addresses.http)).collect();
        Ok(Endpoints { urls, secret: job.secret })
    }

    /// The daemons, or why the store cannot tell.
    pub fn cluster(&self) -> ClusterInfo {
        let daemons = self.daemons();
        let store =
            StoreInfo { location: self.store().location(), error: daemons.as_ref().err().map(ToString::to_string) };
        let (nimbuses, supervisors) = daemons.unwrap_or_default();
        ClusterInfo { nimbuses, supervisors, store, storage: self.setup.storage.location().into() }
    }

    fn daemons(&self) -> Result<(Vec<NimbusInfo>, Vec<SupervisorInfo>)> {
        let store = &**self.store();
        let (leader, silent, jobs) = (Leader::get(store, Leader::NAME)?, Silent::read(store)?.ids, Job::all(store)?);
        let nimbuses = NimbusRecord::all(store)?.into_iter().map(|nimbus| NimbusInfo {
            leader: leader.as_ref().is_some_and(|leader| leader.value.id == nimbus.id),
            alive: !silent.contains(&nimbus.id),
            id: nimbus.id,
            url: nimbus.url,
            started_at: nimbus.started_at,
            version: nimbus.release,
        });
        let supervisors = Host::all(store)?.into_iter().map(|host| SupervisorInfo {
            alive: !silent.contains(&host.id),
            slots: host.slots.len(),
            used: jobs.iter().flat_map(Job::placements).filter(|slot| slot.supervisor == host.id).count(),
            id: host.id,
            host: host.host,
            cores: host.cores,
            started_at: host.started_at,
            version: host.release,
        });
        Ok((nimbuses.collect(), supervisors.collect()))
    }

    pub(super) fn info(&self, job: Job) -> Result<JobInfo> {
        Ok(self.info_among(job, &Host::all(&**self.store())?, &self.savepoints()?))
    }

    fn info_among(&self, job: Job, hosts: &[Host], savepoints: &[Savepoint]) -> JobInfo {
        let (mut workers, mut statuses) = (Vec::new(), Vec::new());
        for (index, placement) in job.placements().iter().enumerate() {
            let host = hosts.iter().find(|host| host.id == placement.supervisor);
            let status = host.and_then(|host| host.status(&job.name, job.term, placement)).cloned().unwrap_or_default();
            workers.push(WorkerInfo {
                index,
                host: host.map(|host| host.host.clone()).unwrap_or_default(),
                supervisor: placement.supervisor.clone(),
                slot: placement.slot,
                http: placement.addresses.http.clone(),
                pid: status.pid,
                started_at: status.started_at,
                phase: status.phase,
                restarts: status.restarts,
                error: status.error.clone(),
                addresses: status.addresses.clone(),
            });
            statuses.push(status);
        }
        let failing =
            statuses.iter().zip(&workers).filter_map(|(status, worker)| Some((status, failure(status, worker)?)));
        let failure = failing.rev().max_by_key(|(status, _)| status.failures).map(|(_, failure)| failure);
        JobInfo {
            state: state(&job, &statuses, failure.is_some()),
            active: job.active && job.kill_at.is_none(),
            problem: failure.or(job.problem),
            submitted_at: job.submitted_at,
            version: job.version.number,
            term: job.term,
            artifact: job.version.artifact.hash,
            file: job.version.command.file().into(),
            is_program: matches!(job.version.command, Command::Program { .. }),
            workers_wanted: job.version.workers,
            workers,
            threads: job.assignment.map(|assignment| assignment.threads).or(job.version.threads).unwrap_or(0),
            checkpoint_interval_ms: job.version.checkpoint_interval_ms,
            memory_bytes: job.version.memory_bytes,
            checkpoints: self.setup.storage.checkpoints_of(&job.name),
            description: job.version.description,
            savepoints: savepoints.iter().filter(|savepoint| savepoint.job == job.name).cloned().collect(),
            events: job.events,
            name: job.name,
            id: job.id,
            owner: job.owner,
        }
    }
}

/// What is wrong with a worker, unless it has got over it.
fn failure(status: &WorkerStatus, worker: &WorkerInfo) -> Option<Error> {
    let has_recovered = status.is_up() && (status.proven || status.failures < 2);
    let place = format!("worker {} on {}", worker.index, worker.host);
    let place = match (status.failures, status.missed_meetings) {
        _ if has_recovered => return None,
        (0, 0) => return None,
        (0 | 1, _) => place,
        (failures, _) => format!("{place} has failed {failures} times"),
    };
    status.error.clone().map(|error| error.within(place))
}

fn state(job: &Job, workers: &[WorkerStatus], is_failing: bool) -> JobState {
    let changing = job.next.as_ref().or(job.former.as_ref().map(|_| &job.version));
    match changing {
        _ if job.kill_at.is_some() => JobState::Killed,
        _ if job.stranded || workers.is_empty() && job.problem.is_some() => JobState::Waiting,
        Some(version) if version.is_rebalance => JobState::Rebalancing,
        Some(_) => JobState::Upgrading,
        None if is_failing => JobState::Failing,
        None if workers.is_empty() || !workers.iter().all(WorkerStatus::is_up) => JobState::Starting,
        None if workers.iter().all(|worker| worker.phase == Phase::Finished) => JobState::Finished,
        None if job.active => JobState::Running,
        None => JobState::Inactive,
    }
}
