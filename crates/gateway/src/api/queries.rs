//! Views, one-off queries and DRPC.

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::{Method, header};
use axum::response::{IntoResponse, Response};
use downpour_engine::query::Table;
use serde::Deserialize;

use crate::extract::{Parameters, Segments, Text};
use crate::served::Served;
use crate::table::{Content, Route};
use crate::wire::Refusal;
use crate::{Answer, Role};

pub fn routes() -> Vec<Route> {
    let status = async |State(served): State<Served>| served.backend.only_job().map(|job| Json(job.status()));
    let views = async |State(served): State<Served>| served.backend.only_job().map(|job| Json(job.views()));
    let (answer, sql) = (Content::Schema("Answer"), &[("sql", "A SELECT over a view")]);
    let mut routes = vec![
        Route::get("/", Role::Read, "The job's counters", status),
        Route::get("/api/status", Role::Read, "The job's counters", status),
        Route::get("/api/views", Role::Read, "The views", views).gives(Content::List("View")),
        Route::get("/api/query", Role::Read, "Select from a view", select).parameters(sql).gives(answer),
        Route::post("/api/query", Role::Read, "Select from a view", select).takes(Content::TEXT).gives(answer),
    ];
    routes.extend(drpc(["/api/drpc/{function}", "/api/drpc/{function}/", "/api/drpc/{function}/{arguments}"], whole));
    routes.extend(drpc(["/drpc/{function}", "/drpc/{function}/", "/drpc/{function}/{arguments}"], bare));
    routes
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

fn drpc([plain, slashed, with_arguments]: [&'static str; 3], render: Render) -> Vec<Route> {
    let call = move |State(served): State<Served>, Call { function, arguments }| async move {
        call(&served, function, arguments.unwrap_or_default(), render).await.map(respond)
    };
    let summary = "Look keys up in a view, or call a topology's function";
    let gets = [plain, slashed, with_arguments].map(|path| Route::get(path, Role::Read, summary, call));
    let posts = [plain, slashed].map(|path| Route::post(path, Role::Read, summary, call).takes(Content::TEXT));
    gets.into_iter().chain(posts).collect()
}

pub async fn call(
    served: &Served,
    function: String,
    arguments: String,
    render: Render,
) -> Result<(&'static str, String), Refusal> {
    let job = served.backend.only_job()?.clone();
    served.querying(move |time| job.call(&function, &arguments, time).map(render)).await
}

async fn select(State(served): State<Served>, request: Request) -> Result<Response, Refusal> {
    #[derive(Deserialize)]
    struct Select {
        sql: String,
    }
    let sql = if request.method() == Method::POST {
        Text::from_request(request, &served).await?.0
    } else {
        let given = Parameters::<Select>::from_request_parts(&mut request.into_parts().0, &served).await;
        given.map_err(|_| Refusal::invalid("give the SELECT as ?sql=, or as the body of a POST"))?.0.sql
    };
    let job = served.backend.only_job()?.clone();
    served.querying(move |time| job.select(&sql, time).map(whole)).await.map(respond)
}

fn respond((kind, body): (&'static str, String)) -> Response {
    ([(header::CONTENT_TYPE, kind)], body).into_response()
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
        let Segments(mut call) = Segments::<Self>::from_request_parts(&mut head, served).await?;
        if head.method == Method::POST {
            call.arguments = Some(Text::from_request(Request::from_parts(head, rest), served).await?.0);
        }
        Ok(call)
    }
}
