//! What the connectors that make HTTP requests share.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use url::{Host, Url};

/// Servers close idle connections after as little as five seconds, and a request may cross that.
const IDLE_TIME_MAX: Duration = Duration::from_secs(3);

/// For a client of `url` that trusts the system's roots, follows no redirect and takes any status for an answer.
pub(crate) fn client_config(url: &Url, request_timeout: Duration) -> ConfigBuilder<AgentScope> {
    let config = Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_global(Some(request_timeout))
        .user_agent(concat!("downpour/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_idle_age(IDLE_TIME_MAX)
        .max_redirects(0);
    if is_loopback(url) { config.proxy(None) } else { config }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The header `Authorization` for `user:password`.
pub(crate) fn basic_authorization(login: impl AsRef<[u8]>) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}
