//! Runs jobs on many hosts. It knows a job only as an artifact to run.
//!
//! ```text
//! users ─▶ Control ─▶ store ◀─▶ Nimbus (the leader)
//!             │         ▲
//!             ▼         ▼
//!     shared storage ◀─ Supervisor ─▶ files in a slot ◀─▶ worker
//! ```
//!
//! [`Control`] records what is wanted, the leading [`Nimbus`] where it runs, and each [`Supervisor`] what does run.
//! They agree only through the [`store`], so any of them can be killed at any moment.

pub mod artifact;
mod control;
mod daemon;
mod error;
pub mod logs;
pub mod model;
mod net;
pub mod nimbus;
mod process;
mod signal;
mod storage;
pub mod store;
pub mod supervisor;
pub mod tls;
pub mod worker;

pub use control::*;
pub use daemon::make_data_folder;
pub use error::ControlError;
pub use logs::LogText;
pub use model::{Command, Event, Savepoint};
pub use nimbus::Nimbus;
pub use storage::{Opener, SharedStorage};
pub use supervisor::Supervisor;
