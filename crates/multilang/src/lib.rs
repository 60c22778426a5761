//! Child processes that speak Storm's multilang protocol: JSON messages on standard input and output.
//!
//! A [`Bolt`] or a [`Spout`] is one task's child, across restarts. A child that dies, falls silent or breaks the
//! protocol is replaced after a growing pause. Only a program that cannot start is an [`Error`]. No child outlives
//! its host. Tuples pass through as JSON text, so no number is rounded here.
//!
//! | Layer | Modules |
//! |---|---|
//! | What to run, and what to tell it | `setup` |
//! | One life of a child | `process`, `pipes`, `message`, `child` |
//! | Its lives, one after another | `restart`, `bolt`, `spout` |

mod bolt;
mod child;
mod message;
mod pipes;
mod process;
mod restart;
mod setup;
mod spout;

pub use bolt::{Bolt, Listener, Origin};
pub use message::{Emit, MESSAGE_BYTES_MAX};
pub use setup::{ByStream, Context, Grouping, Level, Limits, Program, Setup};
pub use spout::{Command, MessageId, Spout};

/// Why a program cannot be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// What a child did that ends its life. It completes "the program ...".
type Fault = String;

/// The tasks that an emitted tuple went to, or why it is refused, which ends the child's life.
pub type Receivers = Result<Vec<i64>, String>;
