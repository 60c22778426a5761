//! Changes to a job that exists, for every API that offers them. Each checks that the caller may make it.

use std::time::Duration;

use axum::http::StatusCode;
use downpour_cluster::model::Savepoint;
use downpour_cluster::{Control, Rebalance, check_kill_wait};
use downpour_engine::JobHandle;
use serde::{Deserialize, Serialize};

use super::{Backend, Jobs, Question};
use crate::requests::Resize;
use crate::served::{QUERY_TIME_MAX, Served};
use crate::wire::Refusal;
use crate::{Caller, Role};

/// Has the job take a checkpoint, and gives its number.
#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {}

impl Question for Checkpoint {
    const PATH: &str = "/api/worker/checkpoint";
    const SUMMARY: &str = "Take a checkpoint";
    const TIME_MAX: Duration = QUERY_TIME_MAX.saturating_mul(2);
    type Answer = u64;

    fn answer(self, job: &JobHandle, _: &Served) -> Result<u64, Refusal> {
        Ok(job.checkpoint(QUERY_TIME_MAX)?)
    }
}

impl Backend {
    /// Refuses unless the caller may change this job, or what it has left behind.
    pub(crate) fn permit(&self, caller: &Caller, name: &str) -> Result<(), Refusal> {
        caller.require(Role::Operate)?;
        match &self.jobs {
            Jobs::Local(local) => local.named(name).map(drop),
            Jobs::Cluster(cluster) => match cluster.control.owner(name)? {
                Some(owner) => caller.may_change(&owner),
                None => Err(Refusal::new(StatusCode::NOT_FOUND, format!("there is no job {name:?}"))
                    .hint("`downpour list` shows the jobs")),
            },
        }
    }

    /// [`Self::permit`] and [`Self::control`].
    pub(crate) fn control_for(&self, caller: &Caller, name: &str, doing: &str) -> Result<&Control, Refusal> {
        self.permit(caller, name)?;
        self.control(doing)
    }

    pub(crate) fn kill(&self, caller: &Caller, name: &str, wait: Duration) -> Result<(), Refusal> {
        self.permit(caller, name)?;
        match &self.jobs {
            Jobs::Local(local) => check_kill_wait(wait).map(|()| local.kill(wait))?,
            Jobs::Cluster(cluster) => cluster.control.kill(name, wait)?,
        }
        Ok(())
    }

    pub(crate) fn set_active(&self, caller: &Caller, name: &str, active: bool) -> Result<(), Refusal> {
        self.permit(caller, name)?;
        match (&self.jobs, active) {
            (Jobs::Local(local), true) => local.job.resume(),
            (Jobs::Local(local), false) => local.job.pause(),
            (Jobs::Cluster(cluster), true) => cluster.control.activate(name)?,
            (Jobs::Cluster(cluster), false) => cluster.control.deactivate(name)?,
        }
        Ok(())
    }

    pub(crate) fn rebalance(&self, caller: &Caller, name: &str, size: Resize) -> Result<(), Refusal> {
        let args = size.parallelism.iter().map(|(component, count)| format!("--parallelism={component}={count}"));
        let rebalance = Rebalance { workers: size.workers, threads: size.threads, args: args.collect() };
        Ok(self.control_for(caller, name, "rebalance a job")?.rebalance(name, rebalance)?)
    }
}

impl Served {
    pub fn checkpoint(&self, caller: &Caller, name: &str) -> Result<u64, Refusal> {
        self.backend.permit(caller, name)?;
        self.workers(name)?.ask_any(&Checkpoint {})
    }

    /// Saves the job as it is now. One that does not run is saved as of its newest checkpoint.
    pub fn savepoint(&self, caller: &Caller, name: &str, label: &str) -> Result<Savepoint, Refusal> {
        let control = self.backend.control_for(caller, name, "keep savepoints")?;
        let _ = self.checkpoint(caller, name);
        Ok(control.savepoint(name, label)?)
    }
}
