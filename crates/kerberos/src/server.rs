//! Checks the logins of clients. This needs only a keytab, never the KDC.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use downpour_engine::{Error, Result};

use crate::client::keytab_name;
use crate::gss::{Context, Credential, KERBEROS, SPNEGO, Usage};
use crate::{NEGOTIATE, NO_SECURITY_LAYER};

/// Accepts tickets for any principal in a keytab. The file is read at each login, so new keys need no restart.
#[derive(Clone, Debug)]
pub struct Acceptor {
    keytab: String,
}

impl Acceptor {
    /// Fails unless the file has keys.
    pub fn new(keytab: &Path) -> Result<Self> {
        let acceptor = Self { keytab: keytab_name(keytab)? };
        let unusable = |error: Error| Error::new(format!("cannot use the keytab {}: {error}", keytab.display()));
        acceptor.context(&[KERBEROS]).map_err(unusable)?;
        Ok(acceptor)
    }

    /// Takes what follows `Negotiate` in a request. Gives the client's principal, and the value of `WWW-Authenticate`
    /// that proves to it who answers. A token that was shown before is refused.
    pub fn negotiate(&self, token: &str) -> Result<(String, String)> {
        let token = BASE64_STANDARD.decode(token).map_err(|_| Error::new("the token is not base64"))?;
        match self.context(&[KERBEROS, SPNEGO])?.accept(&token)? {
            (Some(principal), reply) => Ok((principal, format!("{NEGOTIATE} {}", BASE64_STANDARD.encode(reply)))),
            (None, _) => Err(Error::new("the token holds no Kerberos ticket")),
        }
    }

    /// Begins to check a SASL login.
    pub fn sasl(&self) -> Result<SaslServer> {
        Ok(SaslServer { context: self.context(&[KERBEROS])?, principal: None, has_offered_layers: false })
    }

    fn context(&self, mechanisms: &[&'static [u8]]) -> Result<Context> {
        Ok(Context::new(Credential::new(None, Usage::Accept, mechanisms, &[("keytab", &self.keytab)])?))
    }
}

/// What a server does next.
pub enum SaslStep {
    /// Send this, and bring the response.
    Challenge(Vec<u8>),
    /// The client is this principal.
    Done(String),
}

/// The server's side of SASL's mechanism GSSAPI (RFC 4752).
pub struct SaslServer {
    context: Context,
    principal: Option<String>,
    has_offered_layers: bool,
}

impl SaslServer {
    /// Takes the client's next response. Nobody can act for another principal.
    pub fn step(&mut self, response: &[u8]) -> Result<SaslStep> {
        if self.principal.is_none() {
            let token;
            (self.principal, token) = self.context.accept(response)?;
            if self.principal.is_none() || !token.is_empty() {
                return Ok(SaslStep::Challenge(token));
            }
        }
        let (Some(principal), true) = (&self.principal, self.has_offered_layers) else {
            self.has_offered_layers = true;
            return Ok(SaslStep::Challenge(self.context.wrap(&NO_SECURITY_LAYER)?));
        };
        let choice = self.context.open(response)?;
        let Some(([1, ..], acting_as)) = choice.split_first_chunk::<4>() else {
            return Err(Error::new("the only protection on offer is \"auth\""));
        };
        let short = principal.split(['/', '@']).next().unwrap_or_default();
        if ["", short, principal].iter().all(|own| own.as_bytes() != acting_as) {
            return Err(Error::new(format!("{principal} cannot act for another user")));
        }
        Ok(SaslStep::Done(principal.clone()))
    }
}
