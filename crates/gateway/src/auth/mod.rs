//! Who asks, and what they may do. `docs/security.md` has the rules.
//!
//! | Module | Job |
//! |---|---|
//! | `access` | What the operator has decided |
//! | `caller` | Roles, and who holds one |
//! | `secret` | Makes tokens, and their digests |
//! | `keyring` | Named tokens and browser sessions, in the store and in a cache |
//! | `gate` | Turns a credential into a caller |
//! | `admit`, `sasl` | Ask the gate before each HTTP route, and at the start of each Thrift connection |
//! | `audit` | Records who changed what |
//! | `routes` | Logging in, tokens and the audit log, over HTTP |

mod access;
mod admit;
mod audit;
mod caller;
mod gate;
mod keyring;
mod routes;
pub(crate) mod sasl;
mod secret;

pub use access::{Access, Grant, Kerberos};
pub(crate) use admit::{Need, Peer, admit};
pub use audit::Change;
pub(crate) use audit::Subject;
pub use caller::{Caller, Role};
pub(crate) use gate::Gate;
pub use keyring::Token;
pub(crate) use routes::routes;
pub use routes::{IssuedToken, TokenOrder};
pub use secret::{Digest, read_or_make_token};
