//! Turns a credential into a caller, for HTTP and Thrift alike.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use axum::http::StatusCode;
use tokio_rustls::TlsAcceptor;

use super::audit::Audit;
use super::keyring::{Keyring, Proof, SESSIONS, TOKENS};
use super::secret::PREFIX;
use super::{Access, Caller, Digest, Role};
use crate::served::Served;
use crate::wire::Refusal;

/// Even if the store tells of no change, or is away.
const REFRESH_EVERY: Duration = Duration::from_secs(5);

pub struct Gate {
    pub access: Access,
    pub tls: Option<TlsAcceptor>,
    pub(super) keyring: Keyring,
    pub(super) audit: Audit,
    /// Wakes the thread that talks to the store.
    wake: SyncSender<()>,
}

impl Gate {
    pub fn open(access: Access, tls: Option<TlsAcceptor>) -> io::Result<Arc<Self>> {
        let (store, (wake, woken)) = (access.store.clone(), mpsc::sync_channel(1));
        let (keyring, audit) = (Keyring::new(store.clone()), Audit::new(access.audit_file.clone(), store.clone())?);
        let gate = Arc::new(Self { access, tls, keyring, audit, wake: wake.clone() });
        let Some(store) = store else { return Ok(gate) };
        let watches = [TOKENS, SESSIONS].map(|folder| {
            let wake = wake.clone();
            store.watch(folder, Box::new(move || _ = wake.try_send(())))
        });
        let kept = Arc::downgrade(&gate);
        std::thread::Builder::new().name("gateway-keys".into()).spawn(move || {
            let _watches = watches;
            // The daemons tell of an outage. This just tries again.
            while kept.upgrade().map(|gate| gate.keyring.refresh().and_then(|()| gate.audit.share())).is_some() {
                let _ = woken.recv_timeout(REFRESH_EVERY);
            }
        })?;
        Ok(gate)
    }

    /// What someone without a credential may do at a port that is bound to this address.
    pub fn anonymous_role(&self, bound: SocketAddr) -> Role {
        if bound.ip().is_loopback() && !self.access.is_private { Role::Read } else { Role::Open }
    }

    /// The role that calling a DRPC function needs.
    pub fn role_for(&self, function: &str) -> Role {
        if self.access.open_functions.iter().any(|open| open == function) { Role::Open } else { Role::Read }
    }

    /// `None` for a token that is unknown, revoked or expired. A principal without a grant has [`Role::Open`].
    pub(super) fn caller(&self, proof: &Proof) -> Option<Caller> {
        match proof {
            Proof::Token(digest) if self.access.admin_token.as_ref() == Some(digest) => {
                Some(Caller { name: Caller::ADMIN.into(), role: Role::Admin })
            }
            Proof::Token(digest) => self.keyring.holder(digest),
            Proof::Principal(name) => {
                Some(Caller { name: name.clone(), role: self.access.kerberos.as_ref()?.role_of(name) })
            }
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        let _ = self.wake.try_send(());
    }
}

/// A caller, and how to tell later whether they still are one.
#[derive(Clone)]
pub struct Known {
    pub caller: Caller,
    pub proof: Proof,
}

impl Served {
    pub(super) async fn check_token(&self, token: &str) -> Result<Known, Refusal> {
        let known = self.find(token, |_, digest| Some(Proof::Token(digest.clone()))).await;
        let is_cut_off = self.gate.access.store.is_some() && !self.gate.keyring.can_refresh();
        let or_new = if is_cut_off { ", or else this nimbus has not heard of it: its store is away" } else { "" };
        known.ok_or_else(|| unauthorized(format!("the token is wrong, revoked or expired{or_new}")))
    }

    pub(super) async fn check_session(&self, secret: &str) -> Result<Known, Refusal> {
        self.find(secret, Keyring::session).await.ok_or_else(|| unauthorized("the session has ended; log in again"))
    }

    /// Also gives the value of `WWW-Authenticate` for the answer.
    pub(super) async fn check_ticket(&self, token: &str) -> Result<(Known, String), Refusal> {
        let token = token.to_owned();
        let check = move |Served { gate, .. }: &Served| {
            let kerberos = gate.access.kerberos.as_ref().ok_or_else(|| unauthorized("this server has no Kerberos"))?;
            let accepted = kerberos.acceptor.negotiate(&token);
            let (name, reply) = accepted.map_err(|error| unauthorized(format!("the ticket is refused: {error}")))?;
            let caller = Caller { role: kerberos.role_of(&name), name: name.clone() };
            Ok((Known { caller, proof: Proof::Principal(name) }, reply))
        };
        self.blocking(check).await
    }

    async fn find(&self, secret: &str, prove: fn(&Keyring, &Digest) -> Option<Proof>) -> Option<Known> {
        let (gate, digest) = (&self.gate, Digest::of(secret));
        let look =
            || prove(&gate.keyring, &digest).and_then(|proof| Some(Known { caller: gate.caller(&proof)?, proof }));
        let known = look();
        if known.is_some() || !secret.starts_with(PREFIX) || !gate.keyring.can_refresh() {
            return known;
        }
        // Another gateway may have made it a moment ago.
        let _ = self.blocking(|served| Ok(served.gate.keyring.refresh())).await;
        look()
    }

    /// Adds an entry to the audit log.
    pub(super) async fn record(&self, caller: &Caller, address: SocketAddr, action: String, outcome: StatusCode) {
        let (gate, caller) = (Arc::clone(&self.gate), caller.name.clone());
        let record = move || {
            gate.audit.record(&caller, &address.ip().to_canonical().to_string(), &action, outcome.as_u16());
            let _ = gate.wake.try_send(());
        };
        let _ = tokio::task::spawn_blocking(record).await;
    }
}

pub fn unauthorized(message: impl Into<String>) -> Refusal {
    Refusal::new(StatusCode::UNAUTHORIZED, message)
}
