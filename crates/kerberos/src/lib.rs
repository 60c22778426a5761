//! Kerberos logins, for clients ([`Identity`]) and servers ([`Acceptor`]), by SPNEGO over HTTP and by SASL's mechanism
//! GSSAPI. They prove who is there and encrypt nothing: that is left to TLS.
//!
//! MIT's GSSAPI library is loaded at the first login, so neither a build nor a start needs it. Its configuration and
//! variables (`KRB5_CONFIG`, `KRB5CCNAME`, `KRB5_CLIENT_KTNAME`) apply. Every call may block on a file or the KDC.

mod client;
mod failure;
mod gss;
mod library;
mod server;

pub use client::{Identity, SaslClient};
pub use failure::Failure;
pub use server::{Acceptor, SaslServer, SaslStep};

/// The scheme of SPNEGO in `Authorization` and `WWW-Authenticate`.
pub const NEGOTIATE: &str = "Negotiate";

/// How SASL offers or chooses to protect nothing after the login: that layer's bit, and no size for its messages.
const NO_SECURITY_LAYER: [u8; 4] = [1, 0, 0, 0];
