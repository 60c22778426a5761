//! Runs before each route's handler: first who asks, then from where, and then whether they may.

use std::net::SocketAddr;

use axum::extract::{FromRequestParts, RawPathParams, Request, State};
use axum::http::header::{self, HeaderValue};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use downpour_kerberos::NEGOTIATE;

use super::gate::{Known, unauthorized};
use super::{Caller, Role, Subject};
use crate::guard::{self, Hosts};
use crate::served::Served;
use crate::wire::Refusal;

/// Checking a script changes nothing, and what a nimbus asks of a worker is in that nimbus's log.
const NOT_AUDITED: [&str; 2] = ["/api/explain", "/api/worker/"];

/// In each request's extensions: where it came from.
#[derive(Clone, Copy)]
pub struct Peer(pub SocketAddr);

/// What one route asks of its callers.
#[derive(Clone)]
pub struct Need {
    pub served: Served,
    pub hosts: Hosts,
    pub role: Role,
}

/// How a request shows who sends it.
enum Shown<'a> {
    Nothing,
    Token(&'a str),
    Ticket(&'a str),
    Session(&'a str),
}

impl<'a> Shown<'a> {
    fn by(headers: &'a HeaderMap) -> Self {
        let authorization = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        match authorization {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Self::Token(token.trim()),
            Some((scheme, token)) if scheme.eq_ignore_ascii_case(NEGOTIATE) => Self::Ticket(token.trim()),
            _ => session_secret(headers).map_or(Self::Nothing, Self::Session),
        }
    }
}

pub fn has_authorization(headers: &HeaderMap) -> bool {
    matches!(Shown::by(headers), Shown::Token(_) | Shown::Ticket(_))
}

/// Browsers share cookies between a host's ports, so the name has the port.
pub fn cookie_name(headers: &HeaderMap) -> String {
    let port = headers.get(header::HOST).and_then(|host| host.to_str().ok()?.rsplit_once(':')?.1.parse::<u16>().ok());
    format!("downpour-session-{}", port.unwrap_or_default())
}

pub fn session_secret(headers: &HeaderMap) -> Option<&str> {
    let (name, values) = (cookie_name(headers), headers.get_all(header::COOKIE));
    let mut cookies = values.into_iter().filter_map(|value| value.to_str().ok()).flat_map(|value| value.split(';'));
    cookies.find_map(|cookie| cookie.trim().strip_prefix(&name)?.strip_prefix('='))
}

pub async fn admit(State(need): State<Need>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let Need { served, role, .. } = &need;
    let (mut proof_of_server, needed) = (None, need.role_for(&mut head).await);
    let checked = match Shown::by(&head.headers) {
        Shown::Nothing => Err(unauthorized(format!("this needs a credential with the role {needed}"))),
        Shown::Token(token) => served.check_token(token).await,
        Shown::Session(secret) => served.check_session(secret).await,
        Shown::Ticket(token) => served.check_ticket(token).await.map(|(known, reply)| {
            proof_of_server = HeaderValue::try_from(reply).ok();
            known
        }),
    };
    let is_anonymous = checked.is_err();
    let mut response = match need.screen(&head, checked, needed) {
        Err(refusal) => refusal.into_response(),
        Ok((caller, known)) => {
            let path = head.uri.path();
            let is_change = !head.method.is_safe()
                && *role >= Role::Operate
                && !NOT_AUDITED.iter().any(|start| path.starts_with(start));
            let action = is_change.then(|| format!("{} {path}", head.method));
            head.extensions.insert(caller.clone());
            known.map(|known| head.extensions.insert(known));
            run(served.clone(), caller, needed, action, Request::from_parts(head, body), next).await
        }
    };
    let is_unauthorized = response.status() == StatusCode::UNAUTHORIZED;
    // Kerberos is also offered with answers that need no credential, from which a client learns of it.
    let offer = (is_anonymous && served.gate.access.kerberos.is_some()).then_some(HeaderValue::from_static(NEGOTIATE));
    let bearer = is_unauthorized.then_some(HeaderValue::from_static("Bearer realm=\"downpour\""));
    for challenge in [proof_of_server, offer, bearer].into_iter().flatten() {
        response.headers_mut().append(header::WWW_AUTHENTICATE, challenge);
    }
    response
}

/// Runs the handler if the caller's role will do, and records the outcome of an `action`.
async fn run(
    served: Served,
    caller: Caller,
    needed: Role,
    action: Option<String>,
    request: Request,
    next: Next,
) -> Response {
    let (allowed, peer) = (caller.require(needed), request.extensions().get().copied());
    let answer = async move {
        match allowed {
            Ok(()) => next.run(request).await,
            Err(refusal) => refusal.into_response(),
        }
    };
    let (Some(action), Some(Peer(address))) = (action, peer) else { return answer.await };
    // A task of its own goes on if the client leaves, so no change escapes the log.
    let recorded = tokio::spawn(async move {
        let response = answer.await;
        let subject = response.extensions().get().map(|Subject(name)| format!(" {name}"));
        served.record(&caller, address, action + &subject.unwrap_or_default(), response.status()).await;
        response
    });
    recorded.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

impl Need {
    async fn role_for(&self, head: &mut Parts) -> Role {
        let segments = RawPathParams::from_request_parts(head, &()).await.ok().filter(|_| self.role == Role::Read);
        let function = segments.iter().flatten().find(|(name, _)| *name == "function");
        function.map_or(self.role, |(_, function)| self.served.gate.role_for(function))
    }

    /// A credential that fails counts as none, which does where none is needed.
    fn screen(
        &self,
        head: &Parts,
        checked: Result<Known, Refusal>,
        needed: Role,
    ) -> Result<(Caller, Option<Known>), Refusal> {
        let Parts { method, headers, .. } = head;
        let anonymous = Caller::anonymous(self.served.gate.anonymous_role(self.hosts.bound));
        let known = match checked {
            Err(refusal) if anonymous.role < needed => return Err(refusal),
            checked => checked.ok(),
        };
        let shown = if known.is_some() { Shown::by(headers) } else { Shown::Nothing };
        self.hosts.check(headers, matches!(shown, Shown::Token(_)))?;
        // A browser adds these by itself, also for the pages of others.
        if matches!(shown, Shown::Session(_) | Shown::Ticket(_)) && self.role > Role::Open {
            guard::refuse_other_sites(headers)?;
        }
        if matches!(shown, Shown::Session(_)) && !matches!(*method, Method::GET | Method::HEAD) {
            guard::require_own_page(headers)?;
        }
        let mut caller = known.as_ref().map_or_else(|| anonymous.clone(), |known| known.caller.clone());
        caller.role = caller.role.max(anonymous.role);
        Ok((caller, known))
    }
}
