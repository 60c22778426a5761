//! Asks a job's workers: in this process by a call, and in a cluster by HTTP with the job's secret.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use downpour_cluster::Endpoints;
use downpour_engine::{Error, JobHandle};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Jobs;
use super::cluster::{Cluster, Errand, Reply};
use crate::Role;
use crate::extract::JsonBody;
use crate::served::Served;
use crate::table::Route;
use crate::wire::Refusal;

/// Something that one worker can answer. Each needs its [`Route::question`] in the table.
///
/// A program's workers may be of another release than nimbus, so fields are only ever added, with defaults.
pub trait Question: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {
    /// Where a worker takes it: `/api/worker/NAME`.
    const PATH: &'static str;
    /// What it asks, in a few words.
    const SUMMARY: &'static str;
    /// How long nimbus waits for the answer.
    const TIME_MAX: Duration = Duration::from_secs(10);
    type Answer: Serialize + DeserializeOwned + Send + 'static;

    /// Runs in the worker, on a thread that may block.
    fn answer(self, job: &JobHandle, served: &Served) -> Result<Self::Answer, Refusal>;
}

impl Route {
    /// The route on which a worker takes this question from nimbus.
    pub(crate) fn question<Q: Question>() -> Self {
        let handler = async |State(served): State<Served>, JsonBody(question): JsonBody<Q>| {
            served.blocking(|served| question.answer(served.backend.only_job()?, served)).await.map(Json)
        };
        Self::post(Q::PATH, Role::Admin, Q::SUMMARY, handler)
    }
}

/// The workers of one job.
pub enum Workers<'a> {
    Local(&'a JobHandle, &'a Served),
    Remote { cluster: &'a Cluster, job: String, endpoints: Arc<Endpoints> },
}

impl Served {
    /// Finds a job's workers, or refuses with 503 if it has none. This blocks, as do their methods.
    pub fn workers(&self, job: &str) -> Result<Workers<'_>, Refusal> {
        Ok(match &self.backend.jobs {
            Jobs::Local(local) => Workers::Local(&local.named(job)?.job, self),
            Jobs::Cluster(cluster) => {
                // Those of a moment ago may be too few, or belong to an earlier job of this name.
                Workers::Remote { cluster, job: job.into(), endpoints: cluster.endpoints(job, true)? }
            }
        })
    }
}

impl Workers<'_> {
    pub fn count(&self) -> usize {
        match self {
            Self::Local(..) => 1,
            Self::Remote { endpoints, .. } => endpoints.urls.len(),
        }
    }

    pub fn ask<Q: Question>(&self, worker: usize, question: &Q) -> Result<Q::Answer, Refusal> {
        match self {
            _ if worker >= self.count() => {
                Err(Refusal::new(StatusCode::NOT_FOUND, format!("the job has no worker {worker}")))
            }
            Self::Local(job, served) => question.clone().answer(job, served),
            Self::Remote { cluster, job, endpoints } => {
                by_http(question, |errand| cluster.send(job, endpoints, worker, errand))
            }
        }
    }

    /// Asks any worker that can be reached.
    pub fn ask_any<Q: Question>(&self, question: &Q) -> Result<Q::Answer, Refusal> {
        match self {
            Self::Local(..) => self.ask(0, question),
            Self::Remote { cluster, job, .. } => by_http(question, |errand| cluster.send_to_any(job, errand)),
        }
    }

    /// Asks all at once. The answers are in the workers' order.
    pub fn ask_all<Q: Question>(&self, question: &Q) -> Vec<Result<Q::Answer, Refusal>> {
        std::thread::scope(|scope| {
            let others: Vec<_> =
                (1..self.count()).map(|worker| scope.spawn(move || self.ask(worker, question))).collect();
            let others = others.into_iter().map(|asking| asking.join().unwrap_or_else(|panic| resume_unwind(panic)));
            [self.ask(0, question)].into_iter().chain(others).collect()
        })
    }
}

fn by_http<Q: Question>(
    question: &Q,
    send: impl FnOnce(&Errand) -> Result<Reply, Refusal>,
) -> Result<Q::Answer, Refusal> {
    let body = &serde_json::to_vec(question).expect("plain data serializes");
    let reply = send(&Errand { path: Q::PATH, body, time_max: Q::TIME_MAX })?;
    serde_json::from_slice(&reply.body).map_err(|error| {
        let error = Error::new(format!("a worker's answer cannot be read: {error}"));
        Refusal::of(StatusCode::BAD_GATEWAY, error.hint("build the job on the cluster's release of downpour"))
    })
}
