//! What the operator has decided about who may ask.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use downpour_cluster::store::Store;
use downpour_kerberos::Acceptor;

use super::{Digest, Role};

/// Who may ask a gateway. By default anyone may read on loopback, and nobody may do more.
#[derive(Clone, Default)]
pub struct Access {
    /// The token that has the name and the role `admin`. It needs no store.
    pub admin_token: Option<Digest>,
    /// Shares named tokens, sessions and the audit log with other gateways.
    pub store: Option<Arc<dyn Store>>,
    /// Gets a line of JSON for each change made through this gateway.
    pub audit_file: Option<PathBuf>,
    /// Whether reads need a credential on loopback too.
    pub is_private: bool,
    /// More names that a request's `Host` may have.
    pub hosts: Vec<String>,
    /// DRPC functions that anyone may call.
    pub open_functions: Vec<String>,
    /// The role of those who reach Nimbus's Thrift port without logging in.
    pub thrift_anonymous: Option<Role>,
    /// Lets principals in.
    pub kerberos: Option<Kerberos>,
}

impl Access {
    /// For a worker, which answers only those who know its job's secret.
    pub fn with_secret(secret: &str) -> Self {
        Self { admin_token: Some(Digest::of(secret)), is_private: true, ..Self::default() }
    }
}

/// A server's keys, and the roles of principals.
#[derive(Clone)]
pub struct Kerberos {
    /// Checks tickets.
    pub acceptor: Acceptor,
    /// A principal has the highest role that one of these gives it.
    pub grants: Vec<Grant>,
}

impl Kerberos {
    pub(super) fn role_of(&self, principal: &str) -> Role {
        let roles = self.grants.iter().filter(|grant| grant.covers(principal)).map(|grant| grant.role);
        roles.max().unwrap_or(Role::Open)
    }
}

/// Gives a role to principals. It is written as `ann@EXAMPLE.COM=admin`, where `*` may stand for any one part of
/// the name, but not for the realm: `*@EXAMPLE.COM` or `etl/*@EXAMPLE.COM`.
#[derive(Clone, Debug)]
pub struct Grant {
    name: String,
    realm: String,
    role: Role,
}

impl Grant {
    /// Whether it is about this principal.
    pub fn covers(&self, principal: &str) -> bool {
        // The library escapes an `@` or `/` within a part, and such a name must not pass for another.
        let Some((name, realm)) = principal.split_once('@').filter(|_| !principal.contains('\\')) else { return false };
        let (wanted, found) = (self.name.split('/'), name.split('/'));
        realm == self.realm
            && wanted.clone().count() == found.clone().count()
            && wanted.zip(found).all(|(wanted, found)| wanted == found || wanted == "*" && found != "WELLKNOWN")
    }
}

impl FromStr for Grant {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let form = "write NAME@REALM=ROLE, such as ann@EXAMPLE.COM=admin or *@EXAMPLE.COM=read";
        let (principal, role) = text.rsplit_once('=').ok_or(form)?;
        let (name, realm) = principal.split_once('@').ok_or(form)?;
        let is_plain = |part: &str| !part.is_empty() && !part.contains(['*', '@', '\\']);
        if !is_plain(realm) || !name.split('/').all(|part| part == "*" || is_plain(part)) {
            return Err(form);
        }
        Ok(Self { name: name.into(), realm: realm.into(), role: role.parse()? })
    }
}
