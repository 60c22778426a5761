//! Workers' logs: bounded files on their hosts, which a nimbus reads through their supervisors.

mod files;
mod remote;

use serde::{Deserialize, Serialize};

pub use self::files::Logs;
pub(crate) use self::remote::{LogServer, Request, fetch};

/// A piece of a worker's log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogText {
    /// Whole lines, unless one is longer than a piece. Empty at the end of the log.
    pub text: String,
    /// Where to read on.
    pub next: u64,
}

/// Holds `json` if logs are to be one JSON object a line. Workers inherit it from their supervisor.
pub const FORMAT_VARIABLE: &str = "DOWNPOUR_LOG_FORMAT";
