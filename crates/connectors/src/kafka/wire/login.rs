//! SASL logins.

use std::time::Duration;

use downpour_engine::Error;
use downpour_kerberos::{Failure, Identity};
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};

use super::connection::Connection;
use super::{Code, Fault, Hash, check, scram, text};

/// Sends one message of a login, and returns the broker's.
pub type Exchange<'a> = &'a mut dyn FnMut(Vec<u8>) -> Result<Vec<u8>, Fault>;

/// It holds a secret, so there is no `Debug`.
pub enum Login {
    Plain { user: String, password: String },
    Scram { hash: Hash, user: String, password: String },
    Kerberos { identity: Identity, service: String },
}

impl Login {
    fn mechanism(&self) -> &'static str {
        match self {
            Self::Plain { .. } => "PLAIN",
            Self::Scram { hash: Hash::Sha256, .. } => "SCRAM-SHA-256",
            Self::Scram { hash: Hash::Sha512, .. } => "SCRAM-SHA-512",
            Self::Kerberos { .. } => "GSSAPI",
        }
    }

    /// Returns how long the login lasts, if the broker limits that.
    pub(super) fn perform(&self, connection: &mut Connection) -> Result<Option<Duration>, Fault> {
        let mechanism = self.mechanism();
        let offer = connection.ask(&SaslHandshakeRequest::default().with_mechanism(text(mechanism)))?;
        if offer.error_code == Code::IllegalSaslState.code() {
            return Err(Fault::Login(format!("{} takes no SASL login", connection.address)));
        }
        if offer.error_code != 0 {
            let offered = Vec::from_iter(offer.mechanisms.iter().map(|name| name.as_str())).join(", ");
            return Err(Fault::Login(format!("{} does not offer {mechanism}, but {offered}", connection.address)));
        }
        let (host, mut lifetime_ms) = (connection.address.host.clone(), 0);
        let exchange: Exchange = &mut |message| {
            let answer = connection.ask(&SaslAuthenticateRequest::default().with_auth_bytes(message.into()))?;
            check(answer.error_code)
                .map_err(|fault| Fault::Login(fault.with_words(answer.error_message).to_string()))?;
            lifetime_ms = answer.session_lifetime_ms;
            Ok(answer.auth_bytes.into())
        };
        match self {
            Self::Plain { user, password } => _ = exchange(format!("\0{user}\0{password}").into())?,
            Self::Scram { hash, user, password } => scram::log_in(*hash, user, password, exchange)?,
            Self::Kerberos { identity, service } => {
                let (mut client, mut challenge) = (identity.sasl(service, &host)?, Vec::new());
                while !client.is_done() {
                    challenge = exchange(client.step(&challenge)?)?;
                }
            }
        }
        Ok((lifetime_ms > 0).then(|| Duration::from_millis(lifetime_ms as u64)))
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        let kind = if failure.is_passing() { Self::Unreachable } else { Self::Login };
        let Error { message, hint } = failure.error;
        kind(hint.map_or(message.clone(), |hint| format!("{message}; {hint}")))
    }
}
