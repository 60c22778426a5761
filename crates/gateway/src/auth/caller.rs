//! Roles, and who holds one.

use std::fmt::{self, Display};
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::{Deserialize, Serialize};

use crate::wire::Refusal;

/// What a caller may do, or a route needs. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Only what needs no credential.
    Open,
    /// Look at every job, and query it.
    Read,
    /// Submit jobs, which is running code, and change one's own.
    Operate,
    /// Change every job, manage tokens and read the audit log.
    Admin,
}

impl Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Open => "open",
            Self::Read => "read",
            Self::Operate => "operate",
            Self::Admin => "admin",
        })
    }
}

impl FromStr for Role {
    type Err = &'static str;

    /// Takes the roles that can be given to someone.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let role = [Self::Read, Self::Operate, Self::Admin].into_iter().find(|role| role.to_string() == text);
        role.ok_or("the roles are read, operate and admin")
    }
}

/// Who sent a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// A token's name, a Kerberos principal, or [`Caller::ANONYMOUS`].
    pub name: String,
    /// What they may do.
    pub role: Role,
}

impl Caller {
    /// The name of whoever shows no credential. No token can have it.
    pub const ANONYMOUS: &str = "anonymous";

    /// The name of whoever shows the server's own token. No other can have it.
    pub const ADMIN: &str = "admin";

    /// Someone who showed no credential.
    pub fn anonymous(role: Role) -> Self {
        Self { name: Self::ANONYMOUS.into(), role }
    }

    /// Whether they showed no credential.
    pub fn is_anonymous(&self) -> bool {
        self.name == Self::ANONYMOUS
    }

    /// Refuses with 401 if they showed no credential, and with 403 if theirs is too weak.
    pub(crate) fn require(&self, needed: Role) -> Result<(), Refusal> {
        let Self { name, role } = self;
        match *role >= needed {
            true => Ok(()),
            false if self.is_anonymous() => {
                Err(Refusal::new(StatusCode::UNAUTHORIZED, format!("this needs a credential with the role {needed}")))
            }
            false if *role == Role::Open => {
                let refusal = Refusal::new(StatusCode::FORBIDDEN, format!("{name} has no role here"));
                Err(Refusal { hint: Some("the server's --kerberos-role gives one".into()), ..refusal })
            }
            false => {
                Err(Refusal::new(StatusCode::FORBIDDEN, format!("this needs the role {needed}, and {name} has {role}")))
            }
        }
    }

    /// Refuses unless they may change a job that `owner` submitted.
    pub(crate) fn may_change(&self, owner: &str) -> Result<(), Refusal> {
        self.require(Role::Operate)?;
        if self.role == Role::Admin || self.name == owner {
            return Ok(());
        }
        Err(Refusal::new(StatusCode::FORBIDDEN, format!("only the job's owner, {owner}, or an admin may change it")))
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        Ok(head.extensions.get().cloned().unwrap_or_else(|| Self::anonymous(Role::Open)))
    }
}
