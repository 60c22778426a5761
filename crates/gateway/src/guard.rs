//! Keeps web pages from using a gateway through the browser of someone who can reach it.
//!
//! A page can make its own domain resolve to our address (DNS rebinding), but its requests still name that domain
//! in `Host`. So only names that no outsider can own are answered.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::http::header::{self, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;

use crate::wire::Refusal;

/// The names by which the gateway may be addressed.
#[derive(Clone)]
pub struct Hosts {
    pub bound: SocketAddr,
    pub given: Arc<[String]>,
    /// Then the browser checks the name, against the certificate.
    pub has_tls: bool,
}

impl Hosts {
    fn allows(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name.eq_ignore_ascii_case("localhost")
            || self.given.iter().any(|given| name.eq_ignore_ascii_case(given))
            // A name without a dot, such as a container's, is not in the public DNS.
            || !self.bound.ip().is_loopback() && !name.contains('.')
    }

    /// Whoever `has_token` gains nothing from a browser, so off loopback they may use any of the host's names.
    pub fn check(&self, headers: &HeaderMap, has_token: bool) -> Result<(), Refusal> {
        let takes_any = self.has_tls || has_token && !self.bound.ip().is_loopback();
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
        let host = host.filter(|host| takes_any || self.allows(host)).ok_or_else(|| {
            forbidden(
                "address this server by its IP address, as localhost, or by a name given to --listen or --allow-host",
            )
        })?;
        // A proxy in front may have ended the TLS.
        let schemes = if self.has_tls { &["https://"][..] } else { &["https://", "http://"] };
        match headers.get(header::ORIGIN) {
            Some(origin) if schemes.iter().all(|scheme| *origin != format!("{scheme}{host}")) => Err(other_site()),
            _ => Ok(()),
        }
    }
}

/// For links and images, whose requests have no `Origin`.
pub fn refuse_other_sites(headers: &HeaderMap) -> Result<(), Refusal> {
    let site = headers.get("sec-fetch-site");
    if site.is_none_or(|site| site == "same-origin" || site == "none") { Ok(()) } else { Err(other_site()) }
}

/// Another site's page cannot add a header without our leave, which is never given.
pub fn require_own_page(headers: &HeaderMap) -> Result<(), Refusal> {
    let why = "with a session's cookie, this needs the header X-Downpour-CSRF: 1";
    headers.get("x-downpour-csrf").map(drop).ok_or_else(|| forbidden(why))
}

fn other_site() -> Refusal {
    forbidden("requests from the pages of other sites are refused")
}

fn forbidden(why: &str) -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, why)
}

/// Unless a handler says otherwise, a browser runs nothing in an answer, keeps no copy, and lets no other page use it.
pub async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        ("cache-control", "no-store"),
        ("content-security-policy", "default-src 'none'; frame-ancestors 'none'; sandbox"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("x-frame-options", "DENY"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
