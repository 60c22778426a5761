//! The causes that only a cluster knows of: slots, and workers that are not there to speak for themselves.

use downpour_cluster::{JobInfo, JobState};

use super::{Cause, Look, Severity, Why, why};

/// What holds a job back, given what its workers show or why none answers.
pub fn in_cluster(job: &JobInfo, look: Result<&Look, &str>, free_slots: impl FnOnce() -> usize) -> Why {
    let problem = || job.problem.as_ref().map(|problem| problem.message.clone()).unwrap_or_default();
    let is_short = job.workers.len() < job.workers_wanted;
    let no_slots = || Cause::NoSlots { needed: job.workers_wanted - job.workers.len(), free: free_slots() };
    let cause = match (job.state, look) {
        (JobState::Waiting, _) if is_short => no_slots(),
        (JobState::Failing, _) => Cause::Failed { error: problem() },
        (JobState::Starting | JobState::Waiting, _) => Cause::Starting {},
        (JobState::Killed | JobState::Rebalancing | JobState::Upgrading, _) => {
            Cause::Stopped { state: job.state.to_string() }
        }
        (_, Err(error)) => Cause::WorkerDown { worker: 0, error: error.into() },
        (_, Ok(look)) => match (0..look.status.worker_count).find(|worker| !look.status.workers.contains(worker)) {
            Some(worker) => Cause::WorkerDown { worker, error: problem() },
            None => match why(look) {
                // It runs, on fewer workers than it asked for.
                own if is_short && own.severity != Severity::Error => {
                    return Why { severity: Severity::Warning, ..no_slots().into() };
                }
                own => return own,
            },
        },
    };
    cause.into()
}
