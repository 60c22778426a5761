//! What a gateway stands in front of: one job in this process, or a cluster. All calls here block.

mod changes;
mod cluster;
mod local;
mod submit;
mod workers;

use std::sync::Arc;

use axum::http::StatusCode;
use downpour_cluster::{ClusterInfo, Control, ControlError, JobInfo, StoreInfo};
use downpour_engine::{Error, JobHandle};

pub use self::changes::Checkpoint;
use self::cluster::Cluster;
pub use self::cluster::{Errand, Reply, is_unconnected};
pub use self::local::About;
use self::local::Local;
pub use self::submit::{Scripts, put_files, unwritable};
pub use self::workers::Question;
use crate::requests::{Mode, Overview};
use crate::wire::Refusal;

/// The jobs that a [`Gateway`](crate::Gateway) serves. It is made from a [`JobHandle`] or a cluster's [`Control`].
#[derive(Clone)]
pub struct Backend {
    jobs: Jobs,
    scripts: Option<Arc<dyn Scripts>>,
}

#[derive(Clone)]
enum Jobs {
    /// That of `downpour run`, or this worker's share of one in a cluster.
    Local(Arc<Local>),
    Cluster(Arc<Cluster>),
}

impl From<JobHandle> for Backend {
    fn from(job: JobHandle) -> Self {
        Self::of_job(job, About::default())
    }
}

impl From<Control> for Backend {
    fn from(control: Control) -> Self {
        Self { jobs: Jobs::Cluster(Arc::new(Cluster::new(control))), scripts: None }
    }
}

impl Backend {
    /// A job in this process, with what its handle cannot tell.
    pub fn of_job(job: JobHandle, about: About) -> Self {
        Self { jobs: Jobs::Local(Arc::new(Local::new(job, about))), scripts: None }
    }

    /// Lets it explain CQL, and take scripts as text.
    #[must_use]
    pub fn with_scripts(self, scripts: Option<Arc<dyn Scripts>>) -> Self {
        Self { scripts, ..self }
    }

    /// The job in this process, unless this is a cluster's gateway.
    pub(crate) fn local(&self) -> Option<&JobHandle> {
        if let Jobs::Local(local) = &self.jobs { Some(&local.job) } else { None }
    }

    /// Like [`Self::local`], for routes that name no job.
    pub(crate) fn only_job(&self) -> Result<&JobHandle, Refusal> {
        let why = "this is a cluster, so name the job, as in /api/jobs/JOB/status";
        self.local().ok_or_else(|| Refusal::new(StatusCode::CONFLICT, why))
    }

    /// `doing` is what needs one, as in "rebalance a job".
    pub(crate) fn cluster(&self, doing: &str) -> Result<&Cluster, Refusal> {
        match &self.jobs {
            Jobs::Cluster(cluster) => Ok(cluster),
            Jobs::Local(_) => {
                let error =
                    Error::new(format!("only a cluster can {doing}, and this is one job in a process of its own"));
                Err(Refusal::of(
                    StatusCode::CONFLICT,
                    error.hint("start `downpour server`, and submit the job to that"),
                ))
            }
        }
    }

    pub(crate) fn control(&self, doing: &str) -> Result<&Control, Refusal> {
        Ok(&self.cluster(doing)?.control)
    }

    pub(crate) fn overview(&self) -> Overview {
        let (mode, cluster) = match &self.jobs {
            Jobs::Cluster(cluster) => (Mode::Cluster, cluster.control.cluster()),
            Jobs::Local(local) => {
                let (store, storage) =
                    (StoreInfo { location: String::new(), error: None }, local.about.checkpoints.clone());
                (Mode::Run, ClusterInfo { nimbuses: Vec::new(), supervisors: Vec::new(), store, storage })
            }
        };
        Overview { mode, version: env!("CARGO_PKG_VERSION").into(), cluster }
    }

    /// All jobs, by name.
    pub(crate) fn jobs(&self) -> Result<Vec<JobInfo>, Refusal> {
        match &self.jobs {
            Jobs::Local(local) => Ok(vec![local.info()]),
            Jobs::Cluster(cluster) => Ok(cluster.control.jobs()?),
        }
    }

    pub(crate) fn job(&self, name: &str) -> Result<JobInfo, Refusal> {
        match &self.jobs {
            Jobs::Local(local) => Ok(local.named(name)?.info()),
            Jobs::Cluster(cluster) => Ok(cluster.control.job(name)?),
        }
    }

    /// By [`JobInfo::id`].
    pub(crate) fn job_with_id(&self, id: &str) -> Result<JobInfo, Refusal> {
        let found = self.jobs()?.into_iter().find(|job| job.id == id);
        found.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, format!("no job has the id {id:?}")))
    }

    /// Refuses a name that is not the local job's. A cluster's calls check by themselves.
    pub(crate) fn local_named(&self, name: Option<&str>) -> Result<Option<&JobHandle>, Refusal> {
        match (&self.jobs, name) {
            (Jobs::Local(local), Some(name)) => Ok(Some(&local.named(name)?.job)),
            _ => Ok(self.local()),
        }
    }
}

impl From<ControlError> for Refusal {
    fn from(error: ControlError) -> Self {
        let status = match error {
            ControlError::NotFound(_) => StatusCode::NOT_FOUND,
            ControlError::Conflict(_) => StatusCode::CONFLICT,
            ControlError::Invalid(_) => StatusCode::BAD_REQUEST,
            ControlError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::of(status, error.into())
    }
}
