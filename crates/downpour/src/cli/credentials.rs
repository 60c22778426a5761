//! How a command proves to a server who runs it, and whom it trusts for TLS.
//!
//! The first of these that there is counts: `DOWNPOUR_TOKEN`; the token file of the server, if this user runs it on
//! this machine; a Kerberos ticket, if the server asks for one.

use std::env;
use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use downpour_cluster::tls;
use downpour_engine::Error;
use downpour_kerberos::{Identity, NEGOTIATE};
use parking_lot::Mutex;
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::http::{Uri, header};
use ureq::typestate::AgentScope;

use super::running;
use super::security::LocalKeys;

pub struct Credentials {
    url: String,
    token: Option<String>,
    authority: Option<PathBuf>,
    offers_kerberos: OnceLock<bool>,
    /// Why the last request had no ticket, which matters only if it was refused.
    kerberos_failure: Mutex<Option<Error>>,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Credentials {
    /// `url` has a scheme, and no final slash.
    pub fn for_server(url: &str) -> Result<Self, Error> {
        let LocalKeys { token_file, authority } = running::keys_for(url);
        let token =
            variable("DOWNPOUR_TOKEN").or_else(|| Some(fs::read_to_string(token_file?).ok()?.trim().to_owned()));
        if token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::new("the token is not one word of ASCII").hint("check DOWNPOUR_TOKEN"));
        }
        let authority = variable("DOWNPOUR_TLS_AUTHORITY").map(PathBuf::from).or(authority);
        Ok(Self {
            url: url.into(),
            token,
            authority,
            offers_kerberos: OnceLock::new(),
            kerberos_failure: Mutex::default(),
        })
    }

    /// Add time limits to it.
    pub fn agent(&self) -> Result<ConfigBuilder<AgentScope>, Error> {
        tls::agent_trusting(self.authority.as_deref().filter(|_| self.url.starts_with("https://")))
    }

    /// The header `Authorization`. Ask for each request, as a Kerberos one is good only once.
    pub fn authorization(&self, agent: &Agent) -> Option<String> {
        if let Some(token) = &self.token {
            return Some(format!("Bearer {token}"));
        }
        // A request of its own asks, as the real one may be an upload that cannot be repeated.
        if self.offers_kerberos.get().is_none() {
            let answer = agent.get(format!("{}/api/whoami", self.url)).call().ok()?;
            let offers = answer.headers().get_all(header::WWW_AUTHENTICATE).iter().any(|offer| offer == NEGOTIATE);
            self.offers_kerberos.get_or_init(|| offers);
        }
        let uri = self.url.parse::<Uri>().ok().filter(|_| self.offers_kerberos.get() == Some(&true))?;
        let identity = Identity {
            principal: variable("DOWNPOUR_PRINCIPAL"),
            keytab: variable("DOWNPOUR_KEYTAB").map(PathBuf::from),
        };
        let (authorization, failure) = match identity.negotiate(uri.host()?) {
            Ok(authorization) => (Some(authorization), None),
            Err(failure) => (None, Some(failure.into())),
        };
        *self.kerberos_failure.lock() = failure;
        authorization
    }

    /// The error for an answer with the status 401 and this message.
    pub fn refusal(&self, message: String) -> Error {
        self.kerberos_failure.lock().clone().unwrap_or_else(|| {
            Error::new(message).hint(
                "set DOWNPOUR_TOKEN to a token of this server; its first is in the file `token` in its data folder",
            )
        })
    }

    /// The error for a request that got no answer, if TLS is why.
    pub fn distrust(&self, error: &ureq::Error) -> Option<Error> {
        let why = Some(error.to_string()).filter(|why| why.contains("certificate"))?;
        let hint = "set DOWNPOUR_TLS_AUTHORITY to the file of its authority, and use a name that its certificate has";
        Some(Error::new(format!("{} is not trusted: {why}", self.url)).hint(hint))
    }
}
