//! The routes of Storm's UI, under `/api/v1`.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use downpour_cluster::{JobInfo, JobState};
use serde::Deserialize;
use serde_json::{Value, json};

use super::counters::{AskCounters, Counters, WINDOWS};
use super::topology_pages::Topology;
use super::{begin, cluster_pages, summary};
use crate::Caller;
use crate::Role::{Operate, Read};
use crate::extract::{JsonBody, Parameters, Segments};
use crate::requests::Resize;
use crate::served::Served;
use crate::table::Route;
use crate::wire::Refusal;

type Page = Result<Json<Value>, Fault>;
type Id = Segments<String>;

pub fn routes() -> Vec<Route> {
    let of_cluster = |path, summary, page: fn(&Served) -> Result<Value, Refusal>| {
        Route::get(path, Read, summary, move |State(served): State<Served>| async move {
            Page::Ok(Json(served.blocking(page).await?))
        })
    };
    let of_topology = |path, summary, page: fn(&Topology) -> Value| {
        Route::get(path, Read, summary, move |State(served), Segments(id): Id, Parameters(asked)| {
            look(served, id, asked, move |topology| Ok(page(topology)))
        })
    };
    let window = &[("window", "600, 10800, 86400 or :all-time, the default")];
    vec![
        of_cluster("/api/v1/cluster/summary", "Storm's: the cluster", cluster_pages::cluster),
        of_cluster("/api/v1/cluster/configuration", "Storm's: settings", |_| Ok(summary::configuration())),
        of_cluster("/api/v1/nimbus/summary", "Storm's: the nimbuses", cluster_pages::nimbuses),
        of_cluster("/api/v1/supervisor/summary", "Storm's: the supervisors", cluster_pages::supervisors),
        Route::get("/api/v1/supervisor", Read, "Storm's: a supervisor and its workers", supervisor)
            .parameters(&[("id", "The supervisor"), ("host", "Or all on this host")]),
        of_cluster("/api/v1/topology/summary", "Storm's: the topologies", cluster_pages::topologies),
        of_topology("/api/v1/topology/{id}", "Storm's: a topology", |it| it.page()).parameters(window),
        of_topology("/api/v1/topology/{id}/lag", "Storm's: the lag of Kafka spouts", |it| it.lag()),
        of_topology("/api/v1/topology-workers/{id}", "Storm's: a topology's workers", |it| it.addresses()),
        Route::get("/api/v1/topology/{id}/component/{component}", Read, "Storm's: a component", component)
            .parameters(window),
        Route::post("/api/v1/topology/{id}/activate", Operate, "Storm's: activate", set_active::<true>),
        Route::post("/api/v1/topology/{id}/deactivate", Operate, "Storm's: deactivate", set_active::<false>),
        Route::post("/api/v1/topology/{id}/rebalance/{wait}", Operate, "Storm's: rebalance", rebalance),
        Route::post("/api/v1/topology/{id}/kill/{wait}", Operate, "Storm's: kill", kill),
        Route::question::<AskCounters>(),
    ]
}

/// A refusal in the UI's form.
struct Fault(Refusal);

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        // Scripts know a topology that is gone by this status.
        let status =
            if self.0.status == StatusCode::NOT_FOUND { StatusCode::INTERNAL_SERVER_ERROR } else { self.0.status };
        (status, Json(json!({"error": status.to_string(), "errorMessage": self.0.in_one()}))).into_response()
    }
}

#[derive(Deserialize)]
struct Asked {
    window: Option<String>,
}

async fn look(
    served: Served,
    id: String,
    asked: Asked,
    page: impl FnOnce(&Topology) -> Result<Value, Refusal> + Send + 'static,
) -> Page {
    let window = match asked.window.as_deref() {
        None | Some("" | ":all-time") => WINDOWS.len(),
        Some(seconds) => (WINDOWS.iter().position(|window| window.to_string() == seconds))
            .ok_or(Refusal::invalid("the windows are 600, 10800, 86400 and :all-time"))?,
    };
    let make = move |served: &Served| {
        let job = served.backend.job_with_id(&id)?;
        page(&Topology { counters: &Counters::of(served, &job), job: &job, window })
    };
    Ok(Json(served.blocking(make).await?))
}

async fn component(
    State(served): State<Served>,
    Segments((id, name)): Segments<(String, String)>,
    Parameters(asked): Parameters<Asked>,
) -> Page {
    let page = move |topology: &Topology| {
        let unknown = || Refusal::new(StatusCode::NOT_FOUND, format!("no running worker has a component {name:?}"));
        topology.component(&name).ok_or_else(unknown)
    };
    look(served, id, asked, page).await
}

#[derive(Deserialize)]
struct Host {
    id: Option<String>,
    host: Option<String>,
}

async fn supervisor(State(served): State<Served>, Parameters(Host { id, host }): Parameters<Host>) -> Page {
    Ok(Json(served.blocking(move |served| cluster_pages::supervisor(served, id.as_deref(), host.as_deref())).await?))
}

async fn job_with(served: &Served, id: String) -> Result<JobInfo, Refusal> {
    served.blocking(move |served| served.backend.job_with_id(&id)).await
}

fn done(operation: &str, id: &str) -> Page {
    Ok(Json(json!({"topologyOperation": operation, "topologyId": id, "status": "success"})))
}

async fn set_active<const ACTIVE: bool>(State(served): State<Served>, caller: Caller, Segments(id): Id) -> Page {
    let JobInfo { name, id, .. } = job_with(&served, id).await?;
    served.blocking(move |served| served.backend.set_active(&caller, &name, ACTIVE)).await?;
    done(if ACTIVE { "activate" } else { "deactivate" }, &id)
}

async fn kill(State(served): State<Served>, caller: Caller, Segments((id, wait)): Segments<(String, u64)>) -> Page {
    let job = job_with(&served, id).await?;
    let change = move |served: &Served, name: &str| served.backend.kill(&caller, name, Duration::from_secs(wait));
    begin(&served, &job.name, JobState::Killed, change).await?;
    done("kill", &job.id)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rebalancing {
    rebalance_options: Options,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    num_workers: Option<usize>,
    executors: BTreeMap<String, usize>,
}

/// Nothing is lost in a rebalance, so it needs no wait.
async fn rebalance(
    State(served): State<Served>,
    caller: Caller,
    Segments((id, _wait)): Segments<(String, u64)>,
    JsonBody(body): JsonBody<Rebalancing>,
) -> Page {
    let (job, options) = (job_with(&served, id).await?, body.rebalance_options);
    let size = Resize { workers: options.num_workers, threads: None, parallelism: options.executors };
    begin(&served, &job.name, JobState::Rebalancing, move |served, name| served.backend.rebalance(&caller, name, size))
        .await?;
    done("rebalance", &job.id)
}
