//! What a gateway stands in front of: one job in this process, or a cluster. All calls here block.
#![allow(dead_code)]

mod workers;

use axum::http::StatusCode;
use downpour_engine::JobHandle;
#[allow(unused_imports)]
pub use workers::{Question, Workers};

use crate::wire::Refusal;

/// The jobs that a [`Gateway`](crate::Gateway) serves. It is made from a [`JobHandle`].
#[derive(Clone)]
pub struct Backend {
    pub(crate) jobs: Jobs,
}

#[derive(Clone)]
pub(crate) enum Jobs {
    /// That of `downpour run`, or this worker's share of one in a cluster.
    Local { name: String, job: JobHandle },
}

impl From<JobHandle> for Backend {
    fn from(job: JobHandle) -> Self {
        Self { jobs: Jobs::Local { name: job.status().job, job } }
    }
}

impl Backend {
    /// The job in this process, unless this is a cluster's gateway.
    pub(crate) fn local(&self) -> Option<&JobHandle> {
        let Jobs::Local { job, .. } = &self.jobs;
        Some(job)
    }

    /// Like [`Self::local`], for routes that name no job.
    pub(crate) fn only_job(&self) -> Result<&JobHandle, Refusal> {
        let why = "this is a cluster, so name the job, as in /api/jobs/JOB/status";
        self.local().ok_or_else(|| Refusal::new(StatusCode::CONFLICT, why))
    }

    /// The names of the jobs, sorted.
    pub(crate) fn names(&self) -> Result<Vec<String>, Refusal> {
        let Jobs::Local { name, .. } = &self.jobs;
        Ok(vec![name.clone()])
    }
}

fn unknown_job(name: &str) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, format!("there is no job \"{name}\""))
}
