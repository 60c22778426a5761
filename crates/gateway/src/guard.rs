//! Keeps web pages from reading a job through the browser of someone who can reach it.
//!
//! A page can make its own domain resolve to our address (DNS rebinding), but its requests still name that domain
//! in `Host`. So only names that no outsider can own are answered.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::wire::Refusal;

/// The names by which the gateway may be addressed.
#[derive(Clone)]
pub struct Hosts {
    given: String,
    is_loopback: bool,
}

impl Hosts {
    pub fn new(given: String, bound: SocketAddr) -> Self {
        Self { given, is_loopback: bound.ip().is_loopback() }
    }

    fn allows(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name.eq_ignore_ascii_case("localhost")
            || name.eq_ignore_ascii_case(&self.given)
            // A name without a dot, such as a container's, is not in the public DNS.
            || !self.is_loopback && !name.contains('.')
    }

    fn check(&self, headers: &HeaderMap) -> Result<(), &'static str> {
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).filter(|host| self.allows(host));
        let host = host.ok_or("address this job by its IP address, as localhost, or by the name given to --listen")?;
        match headers.get(header::ORIGIN) {
            Some(origin) if origin.as_bytes().strip_prefix(b"http://") != Some(host.as_bytes()) => {
                Err("requests from the pages of other sites are refused")
            }
            _ => Ok(()),
        }
    }
}

pub async fn screen(State(hosts): State<Hosts>, request: Request, next: Next) -> Response {
    let mut response = match hosts.check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(why) => Refusal::new(StatusCode::FORBIDDEN, why).into_response(),
    };
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
    response
}
