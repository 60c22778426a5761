//! Views, one-off queries and DRPC. A cluster's gateway passes them on to one of the job's workers.

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::{Method, header};
use axum::response::{IntoResponse, Response};
use downpour_engine::query::{Table, View};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use crate::backend::{Errand, Reply};
use crate::extract::{Parameters, Segments, Text};
use crate::served::{QUERY_TIME_MAX, Served};
use crate::table::{Content, Route};
use crate::wire::Refusal;
use crate::{Answer, Role};

const ANSWER: Content = Content::Schema("Answer");

pub fn routes() -> Vec<Route> {
    let status = async |State(served): State<Served>| served.backend.only_job().map(|job| Json(job.status()));
    let mut routes = vec![
        Route::get("/", Role::Read, "The counters of a job under `run`, or a cluster's daemons", front),
        Route::get("/api/status", Role::Read, "The counters of a job under `run`", status),
    ];
    for path in ["/api/views", "/api/jobs/{job}/views"] {
        routes.push(Route::get(path, Role::Read, "The views", views).gives(Content::List("View")));
    }
    for path in ["/api/query", "/api/jobs/{job}/query"] {
        let (summary, sql) = ("Select from a view", &[("sql", "A SELECT over a view")]);
        routes.push(Route::get(path, Role::Read, summary, select).parameters(sql).gives(ANSWER));
        routes.push(Route::post(path, Role::Read, summary, select).takes(Content::TEXT).gives(ANSWER));
    }
    routes.extend(drpc(
        Form::Whole,
        ["/api/drpc/{function}", "/api/drpc/{function}/", "/api/drpc/{function}/{arguments}"],
    ));
    routes.extend(drpc(
        Form::Whole,
        [
            "/api/jobs/{job}/drpc/{function}",
            "/api/jobs/{job}/drpc/{function}/",
            "/api/jobs/{job}/drpc/{function}/{arguments}",
        ],
    ));
    routes.extend(drpc(Form::Bare, ["/drpc/{function}", "/drpc/{function}/", "/drpc/{function}/{arguments}"]));
    routes
}

/// How much of an answer is sent.
#[derive(Clone, Copy)]
pub enum Form {
    Whole,
    /// As Storm's DRPC server answers.
    Bare,
}

impl Form {
    fn render(self, table: Table) -> Reply {
        let (is_text, body) = match (self, table.as_text()) {
            (Self::Bare, Some(text)) => (true, text.into()),
            (Self::Bare, None) => (false, Answer::from(table).tuples()),
            (Self::Whole, _) => (false, serde_json::to_string(&Answer::from(table)).expect("plain data serializes")),
        };
        Reply { is_text, body: body.into() }
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let content_type = if self.is_text { "text/plain; charset=utf-8" } else { "application/json" };
        ([(header::CONTENT_TYPE, content_type)], self.body).into_response()
    }
}

async fn front(State(served): State<Served>) -> Result<Response, Refusal> {
    match served.backend.local() {
        Some(job) => Ok(Json(job.status()).into_response()),
        None => served.blocking(|served| Ok(Json(served.backend.overview()).into_response())).await,
    }
}

/// The job, if the route names one.
#[derive(Deserialize)]
struct Named {
    job: Option<String>,
}

async fn views(
    State(served): State<Served>,
    Segments(Named { job }): Segments<Named>,
) -> Result<Json<Vec<View>>, Refusal> {
    let list = move |Served { backend, .. }: &Served| {
        let jobs = job.map_or_else(|| backend.jobs(), |job| Ok(vec![backend.job(&job)?]))?;
        Ok(jobs.into_iter().flat_map(|job| job.description.views).collect())
    };
    served.blocking(list).await.map(Json)
}

fn drpc(form: Form, [plain, slashed, with_arguments]: [&'static str; 3]) -> Vec<Route> {
    let call = move |State(served): State<Served>, call: Call| async move { call.make(&served, form).await };
    let summary = "Look keys up in a view, or call a topology's function";
    let gets = [plain, slashed, with_arguments].map(|path| Route::get(path, Role::Read, summary, call));
    let posts = [plain, slashed].map(|path| Route::post(path, Role::Read, summary, call).takes(Content::TEXT));
    let gives = if let Form::Whole = form { ANSWER } else { Content::TEXT };
    gets.into_iter().chain(posts).map(|route| route.gives(gives)).collect()
}

#[derive(Deserialize)]
pub struct Call {
    pub job: Option<String>,
    pub function: String,
    #[serde(default)]
    pub arguments: String,
}

impl Call {
    pub async fn make(self, served: &Served, form: Form) -> Result<Reply, Refusal> {
        let Self { job, function, arguments } = self;
        if let Some(job) = served.backend.local_named(job.as_deref())?.cloned() {
            return served
                .querying(move |time| job.call(&function, &arguments, time).map(|table| form.render(table)))
                .await;
        }
        let prefix = if let Form::Whole = form { "/api" } else { "" };
        let path = format!("{prefix}/drpc/{}", utf8_percent_encode(&function, NON_ALPHANUMERIC));
        served.blocking(move |served| pass_on(served, job, &[&function], &path, &arguments)).await
    }
}

impl FromRequest<Served> for Call {
    type Rejection = Refusal;

    async fn from_request(request: Request, served: &Served) -> Result<Self, Refusal> {
        let (mut head, rest) = request.into_parts();
        let Segments(mut call) = Segments::<Self>::from_request_parts(&mut head, served).await?;
        if head.method == Method::POST {
            call.arguments = Text::from_request(Request::from_parts(head, rest), served).await?.0;
        }
        Ok(call)
    }
}

async fn select(
    State(served): State<Served>,
    Segments(Named { job }): Segments<Named>,
    request: Request,
) -> Result<Reply, Refusal> {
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
    match served.backend.local_named(job.as_deref())?.cloned() {
        Some(job) => served.querying(move |time| job.select(&sql, time).map(|table| Form::Whole.render(table))).await,
        None => served.blocking(move |served| pass_on(served, job, &words_after_from(&sql), "/api/query", &sql)).await,
    }
}

/// The view is among these. Only the job itself parses the query.
fn words_after_from(sql: &str) -> Vec<&str> {
    let words = || sql.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty());
    words().zip(words().skip(1)).filter(|(word, _)| word.eq_ignore_ascii_case("from")).map(|(_, next)| next).collect()
}

/// Asks the job that is named, or else the one that has one of `views`.
fn pass_on(served: &Served, job: Option<String>, views: &[&str], path: &str, body: &str) -> Result<Reply, Refusal> {
    let cluster = served.backend.cluster("pass queries on")?;
    if job.is_none() && views.is_empty() {
        return Err(Refusal::invalid("the query must be a SELECT … FROM a view"));
    }
    let job = job.map_or_else(|| cluster.job_with(views), Ok)?;
    // The worker's own deadline comes first, and says more.
    cluster.send_to_any(&job, &Errand { path, body: body.as_bytes(), time_max: QUERY_TIME_MAX + QUERY_TIME_MAX / 6 })
}
