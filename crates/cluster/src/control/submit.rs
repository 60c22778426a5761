//! Takes a new job.

use std::sync::Arc;
use std::time::Duration;

use downpour_engine::Error;
use downpour_engine::checkpoint::{Checkpoints, Intent, Manifest, Shape, Storage, inspect, savepoint};
use serde::{Deserialize, Serialize};

use super::change::refuse_loss;
use super::{Control, JobInfo, unknown_outcome};
use crate::error::{ControlError, Result};
use crate::model::{Artifact, Command, Ended, Job, Record, Stored, Version, check_name, now_ms, random_hex};
use crate::store::Condition;

/// The most workers of one job.
pub const WORKERS_MAX: usize = 256;
/// The most threads of one job, in all of its workers: each needs a key group.
pub const THREADS_MAX: usize = downpour_engine::state::KeyGroup::COUNT;
/// Under this, the program and its buffers would leave too little for state. It is 128 MB, so either unit will do.
pub const MEMORY_BYTES_MIN: usize = 128_000_000;

/// A job to run. For an upgrade, what is left out stays as it is, and the fields from `name` on are not used.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Submission {
    /// What [`Control::put_artifact`] returned.
    pub artifact: String,
    /// What to run in it.
    pub command: Command,
    /// By default as many as the job asks for, or one.
    pub workers: Option<usize>,
    /// Threads in each worker. By default the job's workers on a host share its cores.
    pub threads: Option<usize>,
    /// Time between checkpoints.
    pub checkpoint_interval: Option<Duration>,
    /// The memory that each worker keeps to, if any.
    pub memory_bytes: Option<usize>,
    /// The state, inputs and outputs that may be dropped from the checkpoint or the savepoint that it resumes.
    pub discard: Vec<String>,
    /// By default the name that the job gives itself.
    pub name: Option<String>,
    /// Discard the checkpoint that an earlier job of this name has left.
    pub fresh: bool,
    /// Start from a savepoint instead: `JOB/LABEL`, or `LABEL` for one taken under this name.
    pub from_savepoint: Option<String>,
    /// Do not read the sources until it is activated.
    pub inactive: bool,
    /// Who submits it.
    #[serde(skip)]
    pub owner: String,
    /// Whether the owner may resume or discard a checkpoint that somebody else's job has left.
    #[serde(skip)]
    pub may_take_over: bool,
}

impl Control {
    /// Checks a job and records it. It then starts as soon as there is a slot.
    pub fn submit(&self, submission: Submission) -> Result<JobInfo> {
        submission.name.as_deref().map(check_name).transpose()?;
        if submission.fresh && submission.from_savepoint.is_some() {
            return Err(ControlError::invalid("a job cannot start both afresh and from a savepoint"));
        }
        let mut version = self.version_of(&submission, None)?;
        let name = submission.name.clone().unwrap_or_else(|| version.description.shape.job.clone());
        check_name(&name)?;
        (version.number, version.description.shape.job) = (1, name.clone());

        let ended = self.earlier_job(&name, &submission)?;
        let checkpoints = self.checkpoints(&name)?;
        let savepoint =
            submission.from_savepoint.as_ref().map(|label| self.open_savepoint(&name, label)).transpose()?;
        let start = match (&savepoint, submission.fresh) {
            (_, true) => None,
            (Some(savepoint), _) => check_resumable(&**savepoint, &version, "the savepoint", "")?,
            (None, _) => {
                let what = format!("the checkpoint that an earlier job {name} has left");
                check_resumable(&*checkpoints, &version, &what, ", or start from nothing with --fresh")?
            }
        };

        let now = now_ms();
        let mut job = Job {
            id: format!("{name}-{}-{}", now % 1000, now / 1000),
            name: name.clone(),
            owner: submission.owner,
            submitted_at: now,
            secret: random_hex(32),
            // The name comes first, or the loser of a race for it would discard the winner's checkpoint.
            reserved: submission.fresh || savepoint.is_some(),
            active: !submission.inactive,
            version,
            versions: 1,
            term: ended.as_ref().map_or(0, |ended| ended.value.term + 1).max(now),
            ..Job::default()
        };
        match (&submission.from_savepoint, start) {
            (Some(label), _) => job.note(now, format!("submitted, to start from the savepoint {label}")),
            (None, Some(checkpoint)) => job.note(now, format!("submitted, to resume from checkpoint {checkpoint}")),
            (None, None) => job.note(now, "submitted"),
        }
        let earlier = ended.map_or(Condition::Absent(Ended::key(&name)), |ended| ended.unchanged());
        let writes = [job.put(), job.version.artifact.put()];
        if !self.store().transact(&[Condition::Absent(Job::key(&name)), earlier], &writes).map_err(unknown_outcome)? {
            return Err(name_taken(&name));
        }
        if job.reserved {
            let prepared = match &savepoint {
                Some(from) => savepoint::restore(&**from, &*checkpoints, &name),
                None => start_afresh(checkpoints, &job),
            };
            job = self.release(&job, prepared)?;
        }
        self.info(job)
    }

    /// Checks what is submitted, and makes a version of it that has no number yet.
    pub(super) fn version_of(&self, submission: &Submission, current: Option<&Version>) -> Result<Version> {
        check_size(submission.workers.unwrap_or(1), submission.threads)?;
        if let Some(bytes) = submission.memory_bytes.filter(|&bytes| bytes < MEMORY_BYTES_MIN) {
            return Err(ControlError::invalid(format!("a worker needs {MEMORY_BYTES_MIN} bytes or more, not {bytes}")));
        }
        let is_hash = submission.artifact.len() == 64 && submission.artifact.bytes().all(|at| at.is_ascii_hexdigit());
        let artifact = if is_hash { Artifact::get(&**self.store(), &submission.artifact)? } else { None };
        let artifact = artifact.ok_or_else(|| {
            ControlError::not_found("there is no artifact with that hash").hint("upload the job's files first")
        })?;
        let description = self.describe(&artifact.value, &submission.command)?;
        let workers = submission.workers.or(current.map(|current| current.workers)).or(description.workers);
        let (workers, threads) = (workers.unwrap_or(1), submission.threads.or(current.and_then(|now| now.threads)));
        check_size(workers, threads)?;
        let interval = submission.checkpoint_interval.map(|time| time.as_millis().clamp(1, u32::MAX.into()) as u64);
        Ok(Version {
            number: 0,
            created_at: now_ms(),
            is_rebalance: false,
            artifact: Artifact { used_at: now_ms(), ..artifact.value },
            command: submission.command.clone(),
            workers,
            threads,
            checkpoint_interval_ms: interval.or(current.and_then(|current| current.checkpoint_interval_ms)),
            memory_bytes: submission.memory_bytes.or(current.and_then(|current| current.memory_bytes)),
            discard: submission.discard.clone(),
            description,
        })
    }

    /// Refuses a name that is not to be had, and returns the killed job that last had it.
    fn earlier_job(&self, name: &str, submission: &Submission) -> Result<Option<Stored<Ended>>> {
        if Job::get(&**self.store(), name)?.is_some() {
            return Err(name_taken(name));
        }
        match Ended::get(&**self.store(), name)? {
            Some(ended) if ended.value.owner != submission.owner && !submission.may_take_over => {
                let message = format!("the name {name} leads to the checkpoint of a job of {}", ended.value.owner);
                Err(ControlError::conflict(message).hint("choose another with --name"))
            }
            ended => Ok(ended),
        }
    }

    /// Lets a reserved job start, or gives its name up if its checkpoint could not be prepared.
    fn release(&self, reserved: &Job, prepared: Result<(), Error>) -> Result<Job> {
        let released = self.update(&reserved.name, |job| {
            if job.id != reserved.id {
                return Err(name_taken(&job.name));
            }
            job.reserved = false;
            job.kill_at = job.kill_at.or(prepared.is_err().then_some(0));
            Ok(Vec::new())
        });
        prepared.map_err(ControlError::Unavailable).and(released)
    }
}

/// Begins a new run in the same place, where its term fences any worker that the earlier job has left behind.
fn start_afresh(checkpoints: Arc<dyn Storage>, job: &Job) -> Result<(), Error> {
    let intent = Intent { fresh: true, term: Some(job.term), ..Intent::default() };
    let manifest = inspect(&*checkpoints, &job.version.description.shape, &intent)?;
    Checkpoints::claim(checkpoints, manifest).map(drop)
}

fn name_taken(name: &str) -> ControlError {
    ControlError::conflict(format!("there is a job {name} already"))
        .hint("replace it with `downpour upgrade`, kill it first, or choose another --name")
}

pub(super) fn check_size(workers: usize, threads: Option<usize>) -> Result<()> {
    if !(1..=WORKERS_MAX).contains(&workers) {
        return Err(ControlError::invalid(format!("a job can have 1 to {WORKERS_MAX} workers, not {workers}")));
    }
    match threads {
        Some(threads) if !(1..=THREADS_MAX / workers).contains(&threads) => Err(ControlError::invalid(format!(
            "each of {workers} workers can have 1 to {} threads, not {threads}",
            THREADS_MAX / workers
        ))),
        _ => Ok(()),
    }
}

/// Returns the checkpoint that the version would resume.
fn check_resumable(storage: &dyn Storage, version: &Version, what: &str, way_out: &str) -> Result<Option<u64>> {
    let manifest = Manifest::latest(storage).map_err(ControlError::Unavailable)?;
    let Some(manifest) = manifest.filter(|manifest| manifest.checkpoint > 0) else { return Ok(None) };
    let changes = version.description.shape.changes_from(&Shape::held_by(&manifest));
    refuse_loss(&changes, &version.discard, &format!("the job cannot start from {what}"), way_out)?;
    Ok(Some(manifest.checkpoint))
}
