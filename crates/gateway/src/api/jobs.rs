//! Lists, submits and changes jobs.

use std::time::Duration;

use axum::extract::State;
use axum::{Extension, Json};
use downpour_cluster::JobInfo;
use downpour_cluster::logs::LogText;
use downpour_cluster::model::Savepoint;
use downpour_engine::checkpoint::Changes;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Caller;
use crate::Role::{Operate, Read};
use crate::auth::Subject;
use crate::backend::Checkpoint;
use crate::extract::{JsonBody, Parameters, Segments};
use crate::requests::{Explain, Explained, Kill, Label, Overview, Resize, Submit};
use crate::served::Served;
use crate::table::Content::{List, Schema};
use crate::table::Route;
use crate::wire::Refusal;

type Answer<T> = Result<Json<T>, Refusal>;
type Job = Segments<String>;

pub fn routes() -> Vec<Route> {
    let (job, submission) = (Schema("Job"), Schema("Submission"));
    vec![
        Route::get("/api/cluster", Read, "The daemons", cluster).gives(Schema("Cluster")),
        Route::get("/api/jobs", Read, "Every job", list).gives(List("Job")),
        Route::post("/api/jobs", Operate, "Check a job and record it", submit).takes(submission).gives(job),
        Route::post("/api/scripts", Operate, "Check a script and record it as a job", submit)
            .takes(submission)
            .gives(job),
        Route::post("/api/explain", Operate, "Plan a script", explain)
            .takes(Schema("Explain"))
            .gives(Schema("Explained")),
        Route::get("/api/jobs/{job}", Read, "One job", show).gives(job),
        Route::get("/api/jobs/{job}/logs", Read, "A piece of a worker's log", logs)
            .parameters(&[
                ("worker", "From 0, the default"),
                ("from", "The `next` of the last piece; by default the last lines"),
            ])
            .gives(Schema("Log")),
        Route::get("/api/jobs/{job}/script", Operate, "The job's script or Flux file", script).gives(Schema("Script")),
        Route::post("/api/jobs/{job}/activate", Operate, "Read the sources again", set_active::<true>).gives(job),
        Route::post("/api/jobs/{job}/deactivate", Operate, "Stop reading the sources", set_active::<false>).gives(job),
        Route::post("/api/jobs/{job}/kill", Operate, "Stop the job, and keep its checkpoint", kill)
            .takes(Schema("Kill")),
        Route::post("/api/jobs/{job}/rebalance", Operate, "Change the job's size", rebalance)
            .takes(Schema("Resize"))
            .gives(job),
        Route::post("/api/jobs/{job}/upgrade", Operate, "Swap in an edited job", upgrade)
            .takes(submission)
            .gives(Schema("Changes")),
        Route::post("/api/jobs/{job}/checkpoint", Operate, "Take a checkpoint now", checkpoint)
            .gives(Schema("Checkpoint")),
        Route::get("/api/savepoints", Read, "Every savepoint", savepoints).gives(List("Savepoint")),
        Route::get("/api/jobs/{job}/savepoints", Read, "The savepoints under this name", savepoints_of)
            .gives(List("Savepoint")),
        Route::post("/api/jobs/{job}/savepoints", Operate, "Take a savepoint", save)
            .takes(Schema("Label"))
            .gives(Schema("Savepoint")),
        Route::new(
            axum::http::Method::DELETE,
            "/api/jobs/{job}/savepoints/{label}",
            Operate,
            "Delete a savepoint",
            forget,
        ),
        Route::question::<Checkpoint>(),
    ]
}

async fn cluster(State(served): State<Served>) -> Answer<Overview> {
    served.blocking(|served| Ok(served.backend.overview())).await.map(Json)
}

async fn list(State(served): State<Served>) -> Answer<Vec<JobInfo>> {
    served.blocking(|served| served.backend.jobs()).await.map(Json)
}

async fn show(State(served): State<Served>, Segments(job): Job) -> Answer<JobInfo> {
    served.blocking(move |served| served.backend.job(&job)).await.map(Json)
}

async fn submit(
    State(served): State<Served>,
    caller: Caller,
    JsonBody(submit): JsonBody<Submit>,
) -> Result<(Extension<Subject>, Json<JobInfo>), Refusal> {
    let job = served.blocking(move |served| served.backend.submit(&caller, submit)).await?;
    Ok((Extension(Subject(job.name.clone())), Json(job)))
}

async fn explain(State(served): State<Served>, JsonBody(script): JsonBody<Explain>) -> Answer<Explained> {
    served.blocking(move |served| served.backend.explain(&script)).await.map(Json)
}

#[derive(Deserialize)]
struct Piece {
    #[serde(default)]
    worker: usize,
    from: Option<u64>,
}

async fn logs(
    State(served): State<Served>,
    Segments(job): Job,
    Parameters(piece): Parameters<Piece>,
) -> Answer<LogText> {
    let read = move |served: &Served| {
        let control =
            served.backend.control("keep logs").map_err(|it| it.hint("this job's log is its standard error"))?;
        Ok(control.logs(&job, piece.worker, piece.from)?)
    };
    served.blocking(read).await.map(Json)
}

async fn script(State(served): State<Served>, caller: Caller, Segments(job): Job) -> Answer<Value> {
    let (file, text) = served.blocking(move |served| served.backend.script(&caller, &job)).await?;
    Ok(Json(json!({"file": file, "text": text})))
}

async fn set_active<const ACTIVE: bool>(
    State(served): State<Served>,
    caller: Caller,
    Segments(job): Job,
) -> Answer<JobInfo> {
    let change = move |Served { backend, .. }: &Served| {
        backend.set_active(&caller, &job, ACTIVE).and_then(|()| backend.job(&job))
    };
    served.blocking(change).await.map(Json)
}

async fn kill(
    State(served): State<Served>,
    caller: Caller,
    Segments(job): Job,
    JsonBody(kill): JsonBody<Kill>,
) -> Answer<Value> {
    served.blocking(move |served| served.backend.kill(&caller, &job, Duration::from_secs(kill.wait_secs))).await?;
    Ok(Json(json!({})))
}

async fn rebalance(
    State(served): State<Served>,
    caller: Caller,
    Segments(job): Job,
    JsonBody(size): JsonBody<Resize>,
) -> Answer<JobInfo> {
    let change =
        move |Served { backend, .. }: &Served| backend.rebalance(&caller, &job, size).and_then(|()| backend.job(&job));
    served.blocking(change).await.map(Json)
}

async fn upgrade(
    State(served): State<Served>,
    caller: Caller,
    Segments(job): Job,
    JsonBody(submit): JsonBody<Submit>,
) -> Answer<Changes> {
    served.blocking(move |served| served.backend.upgrade(&caller, &job, submit)).await.map(Json)
}

async fn checkpoint(State(served): State<Served>, caller: Caller, Segments(job): Job) -> Answer<Value> {
    let number = served.blocking(move |served| served.checkpoint(&caller, &job)).await?;
    Ok(Json(json!({"checkpoint": number})))
}

async fn savepoints(State(served): State<Served>) -> Answer<Vec<Savepoint>> {
    served.blocking(|served| Ok(served.backend.control("keep savepoints")?.savepoints()?)).await.map(Json)
}

async fn savepoints_of(served: State<Served>, Segments(job): Job) -> Answer<Vec<Savepoint>> {
    let Json(all) = savepoints(served).await?;
    Ok(Json(all.into_iter().filter(|savepoint| savepoint.job == job).collect()))
}

async fn save(
    State(served): State<Served>,
    caller: Caller,
    Segments(job): Job,
    JsonBody(Label { label }): JsonBody<Label>,
) -> Answer<Savepoint> {
    served.blocking(move |served| served.savepoint(&caller, &job, &label)).await.map(Json)
}

async fn forget(
    State(served): State<Served>,
    caller: Caller,
    Segments((job, label)): Segments<(String, String)>,
) -> Answer<Value> {
    let delete = move |served: &Served| {
        Ok(served.backend.control_for(&caller, &job, "keep savepoints")?.delete_savepoint(&job, &label)?)
    };
    served.blocking(delete).await.map(|()| Json(json!({})))
}
