//! Upgrades and rebalances. Both propose a new version, which the leader swaps in, and takes back if it fails.

use std::time::Duration;

use downpour_engine::checkpoint::{Manifest, Shape};

use super::submit::check_size;
use super::{Changes, Control, JobState, Submission, refuse_killed};
use crate::error::{ControlError, Result};
use crate::model::{Artifact, Job, Record, Version, now_ms};

/// How long a request waits to see what becomes of its version.
const OUTCOME_TIME: Duration = Duration::from_secs(100);

/// A job's new size. What is left out stays as it is, and the workers are spread over the hosts anew.
#[derive(Clone, Default)]
pub struct Rebalance {
    /// How many workers.
    pub workers: Option<usize>,
    /// Threads in each.
    pub threads: Option<usize>,
    /// Added to the job's arguments.
    pub args: Vec<String>,
}

impl Control {
    /// Changes a job's size, keeping all of its state. Returns as [`Control::upgrade`] does.
    pub fn rebalance(&self, name: &str, rebalance: Rebalance) -> Result<()> {
        let job = self.stored_job(name)?.value;
        refuse_busy(&job)?;
        let mut next = Version { is_rebalance: true, created_at: now_ms(), ..job.version.clone() };
        next.workers = rebalance.workers.unwrap_or(next.workers);
        next.threads = rebalance.threads.or(next.threads);
        check_size(next.workers, next.threads)?;
        if !rebalance.args.is_empty() {
            next.command.args_mut().extend(rebalance.args);
            next.description = self.describe(&next.artifact, &next.command)?;
            next.description.shape.job.clone_from(&job.name);
            let changes = next.description.shape.changes_from(&job.version.description.shape);
            refuse_loss(&changes, &[], "the rebalance is refused", " in an upgrade")?;
        }
        self.propose(&job, next)
    }

    /// Replaces a job with an edited one, which may lose only the state that [`Submission::discard`] names.
    ///
    /// Returns when the new version has taken a checkpoint, or with an error when it has been rolled back. A dry run
    /// changes nothing, and lists a loss rather than refuse it.
    pub fn upgrade(&self, name: &str, submission: Submission, dry_run: bool) -> Result<Changes> {
        let job = self.stored_job(name)?.value;
        refuse_busy(&job)?;
        let mut next = self.version_of(&submission, Some(&job.version))?;
        next.description.shape.job.clone_from(&job.name);
        let changes = next.description.shape.changes_from(&self.at_stake(&job)?);
        if !dry_run {
            refuse_loss(&changes, &next.discard, "the upgrade is refused and the job goes on unchanged", "")?;
            self.propose(&job, next)?;
        }
        Ok(changes)
    }

    /// What an upgrade could lose. A job that fails may never have had the state that it describes, and one that runs
    /// is about to have it.
    fn at_stake(&self, job: &Job) -> Result<Shape> {
        let shape = &job.version.description.shape;
        if self.info(job.clone())?.state != JobState::Failing {
            return Ok(shape.clone());
        }
        let latest = Manifest::latest(&*self.checkpoints(&job.name)?).map_err(ControlError::Unavailable)?;
        Ok(if latest.is_some_and(|latest| latest.checkpoint > 0) { shape.clone() } else { Shape::default() })
    }

    /// `checked` is the job as it was when `next` was compared with it.
    fn propose(&self, checked: &Job, next: Version) -> Result<()> {
        let job = self.update(&checked.name, |job| {
            refuse_busy(job)?;
            if (&job.id, job.version.number) != (&checked.id, checked.version.number) {
                let message = format!("somebody else has just changed the job {}", job.name);
                return Err(ControlError::conflict(message).hint("look at it, and try again"));
            }
            job.versions += 1;
            job.next = Some(Version { number: job.versions, ..next.clone() });
            job.shunned.clear();
            Ok(vec![Artifact { used_at: now_ms(), ..next.artifact.clone() }.put()])
        })?;
        self.wait_for(OUTCOME_TIME, || self.outcome(&job)).unwrap_or_else(|| {
            Err(ControlError::unavailable(format!(
                "version {} of {} is recorded, but has not started yet",
                job.versions, job.name
            ))
            .hint("the cluster goes on trying, and rolls it back if it fails: follow it with `downpour status`"))
        })
    }

    fn outcome(&self, proposed: &Job) -> Result<Option<Result<()>>> {
        let (name, number) = (&proposed.name, proposed.versions);
        let job = Job::get(&**self.store(), name)?.map(|job| job.value);
        let Some(job) = job.filter(|job| job.id == proposed.id && job.kill_at.is_none()) else {
            return Ok(Some(Err(ControlError::conflict(format!("the job {name} has been killed meanwhile")))));
        };
        if let Some(rejection) = job.rejected.as_ref().filter(|rejection| rejection.version == number) {
            let place = format!("version {number} of {name} failed, and the job is back on {}", job.version.number);
            return Ok(Some(Err(ControlError::Conflict(rejection.error.clone().within(place)))));
        }
        if job.version.number < number {
            return Ok(None);
        }
        if job.version.number > number {
            return Ok(Some(Ok(())));
        }
        let is_on_trial = job.former.is_some();
        let info = self.info(job)?;
        Ok((info.state == JobState::Waiting || !is_on_trial && info.state != JobState::Starting).then_some(Ok(())))
    }
}

fn refuse_busy(job: &Job) -> Result<()> {
    refuse_killed(job)?;
    if job.reserved || job.next.is_some() || job.former.is_some() {
        let message = format!("the job {} is in the middle of another change", job.name);
        return Err(ControlError::conflict(message).hint("wait for that to end, which `downpour status` shows"));
    }
    Ok(())
}

/// Refuses changes that drop what `discard` does not name.
pub(super) fn refuse_loss(changes: &Changes, discard: &[String], refusal: &str, way_out: &str) -> Result<()> {
    let lost: Vec<_> = changes.dropped.iter().filter(|change| !discard.contains(&change.name)).collect();
    if lost.is_empty() {
        return Ok(());
    }
    let lines: String = lost.iter().map(|change| format!("\n  {}", change.why)).collect();
    let options: String = lost.iter().map(|change| format!(" --discard {:?}", change.name)).collect();
    Err(ControlError::conflict(format!("{refusal}, as its checkpoint would lose something:{lines}"))
        .hint(format!("undo that change, or accept the loss with{options}{way_out}")))
}
