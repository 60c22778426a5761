//! Asks a job's workers: in this process by a call, and in a cluster by HTTP with the job's secret.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use downpour_engine::JobHandle;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Jobs, unknown_job};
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
pub struct Workers<'a> {
    served: &'a Served,
    job: &'a JobHandle,
}

impl Served {
    /// Finds a job's workers. This blocks, as do their methods.
    pub fn workers(&self, job: &str) -> Result<Workers<'_>, Refusal> {
        match &self.backend.jobs {
            Jobs::Local { name, job: handle } if name == job => Ok(Workers { served: self, job: handle }),
            Jobs::Local { .. } => Err(unknown_job(job)),
        }
    }
}

impl Workers<'_> {
    /// None, while a job waits for slots.
    pub fn count(&self) -> usize {
        1
    }

    pub fn ask<Q: Question>(&self, worker: usize, question: &Q) -> Result<Q::Answer, Refusal> {
        if worker >= self.count() {
            return Err(Refusal::new(StatusCode::NOT_FOUND, format!("the job has no worker {worker}")));
        }
        question.clone().answer(self.job, self.served)
    }

    /// Asks the first worker that can be reached.
    pub fn ask_any<Q: Question>(&self, question: &Q) -> Result<Q::Answer, Refusal> {
        self.ask(0, question)
    }

    /// Asks all at once. The answers are in the workers' order.
    pub fn ask_all<Q: Question>(&self, question: &Q) -> Vec<Result<Q::Answer, Refusal>> {
        vec![self.ask(0, question)]
    }
}
