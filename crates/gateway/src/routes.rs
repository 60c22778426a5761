//! What each request means.

use std::sync::Arc;
use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Json, Router, middleware};
use downpour_engine::JobHandle;
use downpour_engine::query::{QueryError, Table};
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use crate::Answer;
use crate::guard::{self, Hosts};
use crate::wire::Refusal;

/// The largest body of a request, as in Storm.
pub const REQUEST_BYTES_MAX: usize = 1 << 20;
const BODY_TIME_MAX: Duration = Duration::from_secs(10);
/// Each takes a thread and may copy a whole view. More wait their turn, within their deadline.
const QUERIES_AT_ONCE_MAX: usize = 16;
const QUERY_TIME_MAX: Duration = Duration::from_secs(30);

const ROUTES: &str = "/api/status, /api/views, /api/query?sql=SELECT, /api/drpc/VIEW/KEYS and /drpc/VIEW/KEYS";

#[derive(Clone)]
pub struct Served {
    job: JobHandle,
    turns: Arc<Semaphore>,
}

pub fn router(served: Served, hosts: Hosts) -> Router {
    let status = async |State(served): State<Served>| Json(served.job.status());
    let wrong_method = async || Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method");
    Router::new()
        .route("/", get(status))
        .route("/api/status", get(status))
        .route("/api/views", get(async |State(served): State<Served>| Json(served.job.views())))
        .route("/api/query", get(select).post(select))
        .nest("/api/drpc", drpc(whole))
        .nest("/drpc", drpc(bare))
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, format!("no such route; there are {ROUTES}")))
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::from_fn_with_state(hosts, guard::screen))
        .with_state(served)
}

/// Turns an answer into a response's content type and body.
type Render = fn(Table) -> (&'static str, String);

const JSON: &str = "application/json";

fn whole(table: Table) -> (&'static str, String) {
    (JSON, serde_json::to_string(&Answer::from(table)).expect("plain data serializes"))
}

/// As Storm's DRPC server answers.
pub fn bare(table: Table) -> (&'static str, String) {
    match table.as_text() {
        Some(text) => ("text/plain; charset=utf-8", text.into()),
        None => (JSON, Answer::from(table).tuples()),
    }
}

fn drpc(render: Render) -> Router<Served> {
    let call = move |State(served): State<Served>, Call { function, arguments }| {
        served.answer(render, move |job, time| job.call(&function, &arguments.unwrap_or_default(), time))
    };
    let route: MethodRouter<Served> = get(call).post(call);
    Router::new()
        .route("/{function}", route.clone())
        .route("/{function}/", route)
        .route("/{function}/{arguments}", get(call))
}

async fn select(State(served): State<Served>, request: Request) -> Result<Response, Refusal> {
    #[derive(Deserialize)]
    struct Parameters {
        sql: String,
    }
    let sql = if request.method() == Method::POST {
        body(request).await?
    } else {
        let missing = |_| Refusal::new(StatusCode::BAD_REQUEST, "give the SELECT as ?sql=, or as the body of a POST");
        Query::<Parameters>::try_from_uri(request.uri()).map_err(missing)?.0.sql
    };
    served.answer(whole, move |job, time| job.select(&sql, time)).await
}

#[derive(Deserialize)]
struct Call {
    function: String,
    arguments: Option<String>,
}

impl FromRequest<Served> for Call {
    type Rejection = Refusal;

    async fn from_request(request: Request, served: &Served) -> Result<Self, Refusal> {
        let (mut head, rest) = request.into_parts();
        let path = Path::<Self>::from_request_parts(&mut head, served).await;
        let Path(mut call) = path.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error.body_text()))?;
        if head.method == Method::POST {
            call.arguments = Some(body(Request::from_parts(head, rest)).await?);
        }
        Ok(call)
    }
}

async fn body(request: Request) -> Result<String, Refusal> {
    let too_large = || {
        Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body must be whole, and {REQUEST_BYTES_MAX} bytes at most"),
        )
    };
    let declared = request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    if declared.is_some_and(|length: u64| length > REQUEST_BYTES_MAX as u64) {
        return Err(too_large());
    }
    let read = timeout(BODY_TIME_MAX, to_bytes(request.into_body(), REQUEST_BYTES_MAX)).await;
    let read = read.map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time"))?;
    let bytes = read.map_err(|_| too_large())?;
    String::from_utf8(bytes.into()).map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "the body is not UTF-8 text"))
}

impl Served {
    pub fn new(job: JobHandle) -> Self {
        Self { job, turns: Arc::new(Semaphore::new(QUERIES_AT_ONCE_MAX)) }
    }

    async fn answer(
        self,
        render: Render,
        ask: impl FnOnce(&JobHandle, Duration) -> Result<Table, QueryError> + Send + 'static,
    ) -> Result<Response, Refusal> {
        let (kind, body) = self.ask(render, ask).await?;
        Ok(([(header::CONTENT_TYPE, kind)], body).into_response())
    }

    /// Waits for a turn, then asks and renders on a thread that may block.
    pub async fn ask<T: Send + 'static>(
        self,
        render: fn(Table) -> T,
        ask: impl FnOnce(&JobHandle, Duration) -> Result<Table, QueryError> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (deadline, overdue) = (Instant::now() + QUERY_TIME_MAX, || QueryError::Deadline(QUERY_TIME_MAX));
        let turn = timeout_at(deadline, self.turns.acquire_owned()).await.map_err(|_| overdue())?;
        let work = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let left = deadline.saturating_duration_since(Instant::now());
            // A job may also give up sooner, by a timeout of its own.
            let whole_time = |error| if error == QueryError::Deadline(left) { overdue() } else { error };
            ask(&self.job, left).map(render).map_err(whole_time)
        });
        match work.await {
            Ok(answer) => Ok(answer?),
            Err(_) => Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the query met a fault in downpour")),
        }
    }
}
