//! How a job is doing: its status and history, why it is held back, samples of its rows, its dead letters, and what
//! Prometheus and orchestrators ask. Each worker answers for itself, and the answers are merged here.

pub mod dead_letters;
mod history;
mod look;
mod prometheus;
mod why;

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use downpour_engine::JobHandle;
use downpour_engine::sample::Sample;
pub(crate) use history::History;
pub use look::{Look, Rates, Recent, ThreadRates};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub use why::{Cause, Severity, Why, why};

use crate::Role;
use crate::backend::Question;
use crate::extract::{Parameters, Segments};
use crate::served::Served;
use crate::table::{Content, Route};
use crate::wire::Refusal;

/// For a worker's answer from memory. One that hangs must not hold up a page or a scrape.
const ANSWER_TIME_MAX: Duration = Duration::from_secs(3);
/// How long a request for a sample waits for its first row.
const SAMPLE_TIME_MAX: Duration = Duration::from_secs(2);

pub(crate) fn routes() -> Vec<Route> {
    let status = async |State(served): State<Served>, Segments(job): Segments<String>| {
        served.blocking(move |served| look(served, &job)).await.map(Json)
    };
    let why = async |State(served): State<Served>, Segments(job): Segments<String>| {
        served.blocking(move |served| Ok(examine(served, &served.backend.job(&job)?).1)).await.map(Json)
    };
    let mut routes = vec![
        Route::get("/api/jobs/{job}/status", Role::Read, "The graph, counters, partitions and checkpoints", status),
        Route::get("/api/jobs/{job}/history", Role::Read, "The last five minutes, second by second", history)
            .parameters(&[("since", "Only the points after this time, in milliseconds since 1970")]),
        Route::get("/api/jobs/{job}/why", Role::Read, "What holds the job back, and what to do", why),
        Route::get("/api/jobs/{job}/sample/{operator}", Role::Read, "Some rows that left an operator", sample),
        Route::get("/metrics", Role::Read, "Metrics for Prometheus", prometheus::scrape).gives(Content::TEXT),
        Route::get("/healthz", Role::Open, "Whether the process answers", async || "ok\n").gives(Content::TEXT),
        Route::get("/readyz", Role::Open, "Whether it can do its work", ready).gives(Content::TEXT),
        Route::question::<AskLook>(),
        Route::question::<AskHistory>(),
        Route::question::<AskSample>(),
    ];
    routes.extend(dead_letters::routes());
    routes
}

/// The answers of the workers that gave one, unless none did.
fn answers<Q: Question>(served: &Served, job: &str, question: &Q) -> Result<Vec<Q::Answer>, Refusal> {
    let all = served.workers(job)?.ask_all(question);
    if all.iter().any(Result::is_ok) { Ok(all.into_iter().flatten().collect()) } else { all.into_iter().collect() }
}

#[derive(Clone, Serialize, Deserialize)]
struct AskLook {}

impl Question for AskLook {
    const PATH: &str = "/api/worker/status";
    const SUMMARY: &str = "This worker's status and rates";
    const TIME_MAX: Duration = ANSWER_TIME_MAX;
    type Answer = Look;

    fn answer(self, job: &JobHandle, served: &Served) -> Result<Look, Refusal> {
        Ok(served.history.look(job))
    }
}

/// A job's status, over those of its workers that answer. This blocks.
pub(crate) fn look(served: &Served, job: &str) -> Result<Look, Refusal> {
    Ok(answers(served, job, &AskLook {})?.into_iter().reduce(Look::merge).unwrap_or_default())
}

/// A job's status if all of its workers answer, and what holds it back. This blocks.
fn examine(served: &Served, job: &downpour_cluster::JobInfo) -> (Option<Look>, Why) {
    let look = look(served, &job.name);
    let free_slots = || {
        let supervisors = served.backend.overview().cluster.supervisors.into_iter().filter(|host| host.alive);
        supervisors.map(|host| host.slots.saturating_sub(host.used)).sum()
    };
    let why = why::in_cluster(job, look.as_ref().map_err(|refusal| &*refusal.message), free_slots);
    (look.ok().filter(|look| look.status.workers.len() == look.status.worker_count), why)
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct AskHistory {
    since: i64,
}

impl Question for AskHistory {
    const PATH: &str = "/api/worker/history";
    const SUMMARY: &str = "This worker's last five minutes";
    const TIME_MAX: Duration = ANSWER_TIME_MAX;
    type Answer = Vec<history::Point>;

    fn answer(self, _: &JobHandle, served: &Served) -> Result<Self::Answer, Refusal> {
        Ok(served.history.points(self.since))
    }
}

async fn history(
    State(served): State<Served>,
    Segments(job): Segments<String>,
    Parameters(question): Parameters<AskHistory>,
) -> Result<Json<Value>, Refusal> {
    let points = served.blocking(move |served| answers(served, &job, &question)).await?;
    Ok(Json(json!({"points": history::merge(points)})))
}

#[derive(Clone, Serialize, Deserialize)]
struct AskSample {
    operator: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Sampled {
    operator: String,
    #[serde(flatten)]
    sample: Sample,
}

impl Question for AskSample {
    const PATH: &str = "/api/worker/sample";
    const SUMMARY: &str = "Some rows that left an operator in this worker";
    type Answer = Sampled;

    fn answer(self, job: &JobHandle, _: &Served) -> Result<Sampled, Refusal> {
        let (operator, sample) = job.sample(&self.operator, SAMPLE_TIME_MAX)?;
        Ok(Sampled { operator, sample })
    }
}

async fn sample(
    State(served): State<Served>,
    Segments((job, operator)): Segments<(String, String)>,
) -> Result<Json<Sampled>, Refusal> {
    let mut parts = served.blocking(move |served| answers(served, &job, &AskSample { operator })).await?;
    let share = (Sample::ROWS_MAX / parts.iter().filter(|part| !part.sample.rows.is_empty()).count().max(1)).max(1);
    let mut whole = Sampled::default();
    for Sampled { operator, mut sample } in parts.drain(..) {
        sample.rows.drain(..sample.rows.len().saturating_sub(share));
        whole.sample.append(sample);
        whole.operator = operator;
    }
    Ok(Json(whole))
}

/// Anyone may ask, so the answer names no job and no address.
async fn ready(State(served): State<Served>) -> Result<&'static str, Refusal> {
    let trouble = served.blocking(|served| {
        Ok(match served.backend.local() {
            Some(job) => job.status().failure.map(|_| "the job has failed"),
            None => served.backend.overview().cluster.store.error.map(|_| "the cluster's store cannot be reached"),
        })
    });
    trouble.await?.map_or(Ok("ready\n"), |why| Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why)))
}
