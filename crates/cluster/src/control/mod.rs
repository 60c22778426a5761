//! What users ask of a cluster. Each request is a conditional change to the store, so any nimbus can take it, and the
//! leader does the rest.

mod change;
mod describe;
mod info;
mod savepoints;
mod submit;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use downpour_engine::checkpoint::{Change, ChangeKind, Changes};

pub use self::change::Rebalance;
pub use self::info::{ClusterInfo, Endpoints, JobInfo, JobState, NimbusInfo, StoreInfo, SupervisorInfo, WorkerInfo};
pub use self::submit::{MEMORY_BYTES_MIN, Submission, THREADS_MAX, WORKERS_MAX};
use crate::artifact::Cache;
use crate::error::{ControlError, Result};
use crate::logs::{self, LogText};
use crate::model::{Artifact, Ended, Host, Job, Record, Stored, check_name, now_ms};
use crate::signal::Signal;
use crate::storage::SharedStorage;
use crate::store::{Store, Write};
use crate::worker::TlsFiles;

/// How long a kill waits to see the workers gone.
const KILL_TIME: Duration = Duration::from_secs(30);
const KILL_WAIT_MAX: Duration = Duration::from_secs(24 * 3600);

/// What every daemon is started with.
#[derive(Clone)]
pub struct Setup {
    /// Holds the truth.
    pub store: Arc<dyn Store>,
    /// Holds artifacts, checkpoints and savepoints.
    pub storage: SharedStorage,
    /// The daemon's own folder, as an absolute path.
    pub data: PathBuf,
    /// The `downpour` that runs scripts.
    pub executable: PathBuf,
    /// Turns TLS on, between daemons and workers.
    pub tls: Option<TlsFiles>,
}

/// A handle on a cluster, cheap to clone. Every method blocks.
#[derive(Clone)]
pub struct Control {
    setup: Arc<Setup>,
    cache: Arc<Cache>,
}

impl Control {
    /// Calls neither the store nor the storage, which may be down.
    pub fn new(setup: Setup) -> Result<Self> {
        let cache = Arc::new(Cache::open(&setup.data, setup.storage.clone())?);
        Ok(Self { setup: Arc::new(setup), cache })
    }

    /// The cluster's store, in which others may keep folders of their own.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.setup.store
    }

    /// What workers' addresses need, if they speak TLS.
    pub fn tls(&self) -> Option<&TlsFiles> {
        self.setup.tls.as_ref()
    }

    /// The daemon's own folder.
    pub fn data(&self) -> &Path {
        &self.setup.data
    }

    /// A job's checkpoints and dead letters, which outlive it.
    pub fn checkpoints(&self, name: &str) -> Result<Arc<dyn downpour_engine::checkpoint::Storage>> {
        check_name(name)?;
        self.setup.storage.open_checkpoints(name).map_err(ControlError::Unavailable)
    }

    /// Checks and stores a `.tar.gz`, as [`crate::artifact::pack`] makes, and returns its hash. It is deleted an hour
    /// after its last use.
    pub fn put_artifact(&self, upload: impl Read) -> Result<String> {
        let mut received = self.cache.receive(upload)?;
        // Even if it is known: uploading it again is how a damaged copy is mended.
        let known = Artifact::get(&**self.store(), &received.artifact.hash)?;
        let uploaded_at = &mut received.artifact.uploaded_at;
        *uploaded_at = known.map_or(0, |known| known.value.uploaded_at + 1).max(*uploaded_at);
        self.cache.share(&mut received)?;
        self.store().transact(&[], &[received.artifact.put()])?;
        Ok(received.artifact.hash)
    }

    /// The folder on this host with a job's files, and what it runs there. Both may hold passwords.
    pub fn files(&self, name: &str) -> Result<(PathBuf, crate::Command)> {
        let version = self.stored_job(name)?.value.version;
        Ok((self.cache.fetch(&version.artifact)?, version.command))
    }

    /// A folder for passing use, which is cleared away even after a crash.
    pub fn scratch(&self) -> Result<tempfile::TempDir> {
        self.cache.scratch()
    }

    /// Whose a name is: a job's, or a killed job's, whose checkpoint and savepoints the name still leads to.
    pub fn owner(&self, name: &str) -> Result<Option<String>> {
        check_name(name)?;
        match Job::get(&**self.store(), name)? {
            Some(job) => Ok(Some(job.value.owner)),
            None => Ok(Ended::get(&**self.store(), name)?.map(|ended| ended.value.owner)),
        }
    }

    /// Stops reading a job's sources, and after `wait` stops its workers, with a last checkpoint, and frees its name.
    ///
    /// Without a wait it returns when the job is gone, or after half a minute. With one it returns at once.
    pub fn kill(&self, name: &str, wait: Duration) -> Result<()> {
        check_kill_wait(wait)?;
        let job = self.update(name, |job| {
            let at = now_ms() + wait.as_millis() as u64;
            if job.kill_at.is_none() {
                job.note(now_ms(), "killed");
            }
            job.kill_at = Some(job.kill_at.map_or(at, |earlier| earlier.min(at)));
            Ok(Vec::new())
        })?;
        if wait.is_zero() {
            self.wait_for(KILL_TIME, || {
                Ok(Job::get(&**self.store(), name)?.is_none_or(|now| now.value.id != job.id).then_some(()))
            });
        }
        Ok(())
    }

    /// Has a job read its sources again.
    pub fn activate(&self, name: &str) -> Result<()> {
        self.set_active(name, true)
    }

    /// Has a job stop reading its sources. It keeps its slots, and answers queries.
    pub fn deactivate(&self, name: &str) -> Result<()> {
        self.set_active(name, false)
    }

    fn set_active(&self, name: &str, active: bool) -> Result<()> {
        let changed = self.update(name, |job| {
            refuse_killed(job)?;
            if std::mem::replace(&mut job.active, active) != active {
                job.note(now_ms(), if active { "activated" } else { "deactivated" });
            }
            Ok(Vec::new())
        });
        changed.map(drop)
    }

    /// A piece of a worker's log: from where an earlier piece ended, or else its last lines.
    pub fn logs(&self, name: &str, worker: usize, from: Option<u64>) -> Result<LogText> {
        let job = self.stored_job(name)?.value;
        let placement = job.placements().get(worker);
        let host = placement.map(|placement| Host::get(&**self.store(), &placement.supervisor)).transpose()?.flatten();
        let host = host.ok_or_else(|| {
            let count = job.placements().len();
            ControlError::not_found(format!("the job {name} has no worker {worker}: it has {count}, numbered from 0"))
        })?;
        logs::fetch(&host.value, self.tls(), &logs::Request { job: job.name, worker, from })
    }

    /// Deletes the artifacts that no job needs, from the shared storage and from this daemon's folder.
    pub(crate) fn collect_garbage(&self) -> Result<()> {
        self.cache.sweep(&crate::artifact::collect_garbage(&**self.store(), &self.setup.storage, now_ms())?);
        Ok(())
    }

    fn stored_job(&self, name: &str) -> Result<Stored<Job>> {
        let job = if check_name(name).is_ok() { Job::get(&**self.store(), name)? } else { None };
        job.ok_or_else(|| {
            ControlError::not_found(format!("there is no job {name:?}")).hint("`downpour list` shows the jobs")
        })
    }

    /// Edits a job, again if somebody else has meanwhile. `edit` returns other writes to make with it.
    fn update(&self, name: &str, mut edit: impl FnMut(&mut Job) -> Result<Vec<Write>>) -> Result<Job> {
        loop {
            let mut job = self.stored_job(name)?;
            let mut writes = edit(&mut job.value)?;
            writes.push(job.value.put());
            if self.store().transact(&[job.unchanged()], &writes).map_err(unknown_outcome)? {
                return Ok(job.value);
            }
        }
    }

    /// Asks at each change to a job or a host, until there is an answer or the time is up. Errors count as no answer.
    fn wait_for<T>(&self, time: Duration, mut ask: impl FnMut() -> Result<Option<T>>) -> Option<T> {
        let (signal, started) = (Signal::default(), Instant::now());
        let _watches = [Job::FOLDER, Host::FOLDER].map(|folder| signal.watch(&**self.store(), folder));
        loop {
            match ask() {
                Ok(Some(answer)) => return Some(answer),
                _ if started.elapsed() > time => return None,
                _ => signal.wait(Duration::from_millis(500)),
            };
        }
    }
}

/// Refuses too long a wait between a kill and the job's end.
pub fn check_kill_wait(wait: Duration) -> Result<()> {
    if wait > KILL_WAIT_MAX { Err(ControlError::invalid("a kill can wait for a day at most")) } else { Ok(()) }
}

fn refuse_killed(job: &Job) -> Result<()> {
    match job.kill_at {
        Some(_) => Err(ControlError::conflict(format!("the job {} has been killed", job.name))
            .hint("submit it again once it is gone: it then resumes from its checkpoint")),
        None => Ok(()),
    }
}

/// For a write that got no answer.
fn unknown_outcome(error: crate::store::StoreError) -> ControlError {
    match error {
        crate::store::StoreError::Unavailable(_) => ControlError::from(error)
            .hint("the change may or may not have been made: look with `downpour status` once the store is back"),
        _ => error.into(),
    }
}
