//! Logging in and out, named tokens, and the audit log.

use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, Method, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use downpour_engine::time::now;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::admit::{cookie_name, has_authorization, session_secret};
use super::gate::{Known, unauthorized};
use super::keyring::{SESSION_TIME, unavailable};
use super::{Caller, Change, Digest, Peer, Role, Subject, Token};
use crate::extract::{JsonBody, Parameters, Segments};
use crate::served::Served;
use crate::table::{Content, Route};
use crate::wire::Refusal;

const CHANGES_BY_DEFAULT: usize = 100;

/// Asks for a named token.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenOrder {
    /// Letters, digits, `.`, `_` and `-`.
    pub name: String,
    /// What it may do.
    pub role: Role,
    /// How long it works; by default, until it is revoked.
    pub lifetime_ms: Option<u64>,
}

/// A new token. This is the only time that its secret shows.
#[derive(Serialize, Deserialize)]
pub struct IssuedToken {
    /// The secret.
    pub token: String,
    /// All else.
    #[serde(flatten)]
    pub about: Token,
}

pub fn routes() -> Vec<Route> {
    let whoami = async |caller: Caller| describe(&caller);
    vec![
        Route::post("/api/login", Role::Open, "Begin a browser session, with a token or a Kerberos ticket", log_in)
            .takes(Content::Json),
        Route::post("/api/logout", Role::Open, "End the browser session", log_out),
        Route::get("/api/whoami", Role::Read, "The caller's name and role", whoami),
        Route::get("/api/tokens", Role::Admin, "The named tokens", list),
        Route::post("/api/tokens", Role::Admin, "Make a named token", create).takes(Content::Json),
        Route::new(Method::DELETE, "/api/tokens/{name}", Role::Admin, "Revoke a named token", revoke),
        Route::get("/api/audit", Role::Admin, "The newest changes, newest first", audit)
            .parameters(&[("limit", "How many: 100 by default, and 1000 at most")]),
    ]
}

fn describe(caller: &Caller) -> Json<Value> {
    Json(json!({ "name": (!caller.is_anonymous()).then_some(&caller.name), "role": caller.role }))
}

fn set_cookie(served: &Served, headers: &HeaderMap, secret: &str, seconds: u64) -> [(HeaderName, String); 1] {
    // A proxy in front may have ended the TLS.
    let is_secure = served.gate.tls.is_some()
        || headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https://"));
    let (name, secure) = (cookie_name(headers), if is_secure { "; Secure" } else { "" });
    [(header::SET_COOKIE, format!("{name}={secret}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"))]
}

#[derive(Deserialize)]
struct Login {
    token: Option<String>,
}

async fn log_in(
    State(served): State<Served>,
    Extension(Peer(address)): Extension<Peer>,
    shown: Option<Extension<Known>>,
    headers: HeaderMap,
    JsonBody(Login { token }): JsonBody<Login>,
) -> Result<Response, Refusal> {
    // A session must not prolong itself, so only `Authorization` stands in for a token.
    let shown = shown.filter(|_| has_authorization(&headers));
    let Known { caller, proof } = match (token, shown) {
        (Some(token), _) => served.check_token(token.trim()).await?,
        (None, Some(Extension(known))) => known,
        (None, None) => return Err(unauthorized("give a token, as in {\"token\": \"…\"}")),
    };
    caller.require(Role::Read)?;
    let secret = served.blocking(|served| Ok(served.gate.keyring.begin_session(proof))).await?;
    let response = (set_cookie(&served, &headers, &secret, SESSION_TIME.as_secs()), describe(&caller)).into_response();
    served.record(&caller, address, "POST /api/login".into(), response.status()).await;
    Ok(response)
}

async fn log_out(State(served): State<Served>, headers: HeaderMap) -> Response {
    let digest = Digest::of(session_secret(&headers).unwrap_or_default());
    let ended = match served.gate.keyring.session(&digest) {
        Some(_) => served.blocking(move |served| served.gate.keyring.end_session(&digest)).await,
        None => Ok(()),
    };
    (set_cookie(&served, &headers, "", 0), ended.map(|()| Json(json!({})))).into_response()
}

async fn list(State(served): State<Served>) -> Result<Json<Vec<Token>>, Refusal> {
    served.blocking(|served| served.gate.keyring.tokens()).await.map(Json)
}

async fn create(
    State(served): State<Served>,
    caller: Caller,
    JsonBody(TokenOrder { name, role, lifetime_ms }): JsonBody<TokenOrder>,
) -> Result<Response, Refusal> {
    role.to_string().parse::<Role>().map_err(Refusal::invalid)?;
    let (created_at, subject) = (now(), Subject(format!("{name} ({role})")));
    let expires_at = lifetime_ms.map(|lifetime| created_at.saturating_add_unsigned(lifetime));
    let about = Token { name, role, created_at, created_by: caller.name, expires_at };
    let issue = |served: &Served| Ok(IssuedToken { token: served.gate.keyring.add(about.clone())?, about });
    Ok((Extension(subject), Json(served.blocking(issue).await?)).into_response())
}

async fn revoke(State(served): State<Served>, Segments(name): Segments<String>) -> Result<Json<Value>, Refusal> {
    served.blocking(move |served| served.gate.keyring.revoke(&name)).await.map(|()| Json(json!({})))
}

#[derive(Deserialize)]
struct Page {
    limit: Option<usize>,
}

async fn audit(State(served): State<Served>, Parameters(page): Parameters<Page>) -> Result<Json<Vec<Change>>, Refusal> {
    let count = page.limit.unwrap_or(CHANGES_BY_DEFAULT);
    served.blocking(move |served| served.gate.audit.newest(count).map_err(unavailable)).await.map(Json)
}
