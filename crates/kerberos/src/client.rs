//! Logs in to a server.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use downpour_engine::Error;
use parking_lot::Mutex;

use crate::failure::Cause;
use crate::gss::{Context, Credential, KERBEROS, Name, PRINCIPAL, SERVICE_AT_HOST, SPNEGO, Usage};
use crate::{Failure, NEGOTIATE, NO_SECURITY_LAYER};

/// The number of the cache in memory that each principal of each keytab uses. It is locked while tickets are fetched,
/// as a renewal empties the cache that another thread could be reading.
static CACHES: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());

/// Who logs in. The default is whoever ran `kinit`.
///
/// Tickets are looked up at each login. With a keytab they are kept in memory, and replaced when half of their life is
/// over; without one, a later `kinit` counts at once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// By default, that of the ticket cache, or the first in the keytab.
    pub principal: Option<String>,
    /// A file with the principal's keys.
    pub keytab: Option<PathBuf>,
}

impl Identity {
    /// The value of `Authorization` for one HTTP request to the principal `HTTP/host`.
    pub fn negotiate(&self, host: &str) -> Result<String, Failure> {
        // SPNEGO hides why Kerberos failed, so that is asked directly.
        let begun =
            self.begin("HTTP", host, SPNEGO).map_err(|vague| self.begin("HTTP", host, KERBEROS).err().unwrap_or(vague));
        Ok(format!("{NEGOTIATE} {}", BASE64_STANDARD.encode(begun?.2)))
    }

    /// Fetches a ticket for the principal `service/host`, and begins a SASL login to it.
    pub fn sasl(&self, service: &str, host: &str) -> Result<SaslClient, Failure> {
        let (context, server, token) = self.begin(service, host, KERBEROS)?;
        Ok(SaslClient { context, server, stage: Stage::Begun(token) })
    }

    /// Fails unless there is a valid ticket, or the keytab yields one.
    pub fn check(&self) -> Result<(), Failure> {
        self.with_credential(KERBEROS, |_| Ok(())).map_err(|failure| failure.within("cannot log in with Kerberos"))
    }

    fn begin(&self, service: &str, host: &str, mechanism: &'static [u8]) -> Result<(Context, Name, Vec<u8>), Failure> {
        let begun = self.with_credential(mechanism, |credential| {
            let server = Name::new(&format!("{service}@{host}"), SERVICE_AT_HOST)?;
            let mut context = Context::new(credential);
            let (_, token) = context.initiate(&server, mechanism, &[])?;
            Ok((context, server, token))
        });
        begun.map_err(|failure| failure.within(format!("cannot log in to {service}/{host} with Kerberos")))
    }

    fn with_credential<T>(
        &self,
        mechanism: &'static [u8],
        work: impl Fn(Credential) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let name = self.principal.as_deref().map(|principal| Name::new(principal, PRINCIPAL)).transpose()?;
        let attempt =
            |store: &[(&str, &str)]| work(Credential::new(name.as_ref(), Usage::Initiate, &[mechanism], store)?);
        let Some(file) = &self.keytab else { return attempt(&[]) };
        let (keytab, whose) = (keytab_name(file)?, self.principal.as_deref().unwrap_or("any principal"));
        let mut caches = CACHES.lock();
        let number = caches.entry(format!("{whose} {keytab}")).or_default();
        let attempt =
            |number| attempt(&[("client_keytab", &keytab), ("ccache", &format!("MEMORY:{number} {whose} {keytab}"))]);
        let mut outcome = attempt(*number);
        // The library hides why a renewal failed, and then tries none for 30 s. With an empty cache it does neither.
        if outcome.as_ref().is_err_and(|failure| failure.cause == Cause::Expired) {
            *number += 1;
            outcome = attempt(*number);
        }
        let lacking = || Error::new(format!("the keytab {} has no keys for {whose}", file.display()));
        outcome.map_err(|failure| match failure.cause {
            Cause::NoTicket => lacking().hint("klist -k lists its principals").into(),
            _ => failure,
        })
    }
}

/// What the library calls this file. It would take one that cannot be read for one without keys.
pub(crate) fn keytab_name(path: &Path) -> Result<String, Error> {
    File::open(path).map_err(|error| Error::new(format!("cannot read the keytab {}: {error}", path.display())))?;
    Ok(format!("FILE:{}", path.display()))
}

enum Stage {
    Begun(Vec<u8>),
    Authenticating,
    ChoosingLayer,
    Done,
}

/// The client's side of SASL's mechanism GSSAPI (RFC 4752). The server proves who it is too.
pub struct SaslClient {
    context: Context,
    server: Name,
    stage: Stage,
}

impl SaslClient {
    /// Takes the server's challenge, which is empty at first, and gives the response. An empty one must be sent too.
    pub fn step(&mut self, challenge: &[u8]) -> Result<Vec<u8>, Failure> {
        let (next, response) = match &mut self.stage {
            Stage::Begun(token) => (Stage::Authenticating, std::mem::take(token)),
            Stage::Authenticating => match self.context.initiate(&self.server, KERBEROS, challenge)? {
                (true, token) => (Stage::ChoosingLayer, token),
                (false, token) => (Stage::Authenticating, token),
            },
            Stage::ChoosingLayer => match self.context.open(challenge)?[..] {
                [layers, _, _, _] if layers & NO_SECURITY_LAYER[0] != 0 => {
                    (Stage::Done, self.context.wrap(&NO_SECURITY_LAYER)?)
                }
                _ => return Err(Error::new("the server demands SASL's own encryption; have it use TLS instead").into()),
            },
            Stage::Done => return Err(Error::new("the server went on after the login's end").into()),
        };
        self.stage = next;
        Ok(response)
    }

    /// Whether the last response has been given.
    pub fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done)
    }
}
