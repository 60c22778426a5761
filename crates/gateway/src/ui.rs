//! The web UI: the files of `ui/static`, built into the binary. They hold no data, so they need no credential.

use std::sync::{Arc, OnceLock};

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::Role;
use crate::extract::Segments;
use crate::guard::Hosts;
use crate::served::Served;
use crate::table::{Content, Route};
use crate::wire::Refusal;

/// Only our own files run, and they reach only this server. Trusted types make the browser refuse any attempt to
/// parse text as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const PAGE: &str = include_str!("../ui/static/index.html");

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../ui/static/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "app.js" "icon.svg" "lib/cells.js" "lib/chinese-causes.js" "lib/chinese.js" "lib/components.js" "lib/poll.js"
    "lib/preferences.js" "lib/route.js" "lib/server.js" "lib/shared.js" "lib/text.js" "lib/why.js" "pages/access.js"
    "pages/cluster.js" "pages/editor/editor.js" "pages/editor/script.js" "pages/job/actions.js"
    "pages/job/checkpoints.js" "pages/job/dead-letters.js" "pages/job/inspector.js" "pages/job/job.js"
    "pages/job/logs.js" "pages/job/overview.js" "pages/job/trends.js" "pages/job/views.js" "pages/job/workers.js"
    "pages/jobs.js" "pages/login.js" "parts/answer.js" "parts/basics.js" "parts/chart.js" "parts/code.js"
    "parts/dialog.js" "parts/graph.js" "parts/icons.js" "parts/table.js" "styles/base.css" "styles/code.css"
    "styles/graph.css" "styles/pages.css" "styles/parts.css" "vendor/dagre.js" "vendor/licenses.txt"
    "vendor/preact.js" "vendor/uplot.css" "vendor/uplot.js"
];

/// The link that the UI opens on, if not its usual first page.
pub type Home = Arc<OnceLock<String>>;

pub fn routes() -> Vec<Route> {
    let home = async |State(served): State<Served>| served.home.get().cloned().unwrap_or_default();
    vec![
        Route::get("/ui/home", Role::Read, "The link that the web UI opens on, or nothing", home).gives(Content::TEXT),
        Route::get("/ui/{*file}", Role::Open, "A file of the web UI", file).gives(Content::Media("*/*")),
    ]
}

/// Gives browsers the page at `/`, where other clients get JSON and may need a credential.
pub async fn greet_browsers(State(hosts): State<Hosts>, request: Request, next: Next) -> Response {
    let accepted = request.headers().get(header::ACCEPT).and_then(|types| types.to_str().ok()).unwrap_or_default();
    if request.method() != Method::GET || request.uri().path() != "/" || !accepted.contains("text/html") {
        return next.run(request).await;
    }
    let headers = [(header::CONTENT_TYPE, "text/html; charset=utf-8"), (header::CONTENT_SECURITY_POLICY, POLICY)];
    hosts.check(request.headers(), false).map(|()| (headers, PAGE)).into_response()
}

async fn file(Segments(name): Segments<String>) -> Result<Response, Refusal> {
    let found = FILES.iter().find(|(known, _)| *known == name);
    let (_, text) = found.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "the web UI has no such file; open /"))?;
    let media_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, media_type)], *text).into_response())
}
