use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// Why a job cannot start or go on, in the user's terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// What went wrong, and where.
    pub message: String,
    /// What to do about it.
    pub hint: Option<String>,
}

pub(crate) const LOST_WHILE_STARTING: &str = "the link to another worker was lost while the job was starting";

/// The result of anything that can stop a job.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error with no hint.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None }
    }

    /// Adds what the user should do next.
    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Fails the job from one of its threads where no error can be returned, as in [`crate::state::State::load`].
    pub fn raise(self) -> ! {
        std::panic::resume_unwind(Box::new(self))
    }

    /// Whether [`crate::Job::start`] failed only because another worker went away.
    pub fn is_of_lost_link(&self) -> bool {
        self.message.starts_with(LOST_WHILE_STARTING)
    }

    /// Says where the error arose, as in `input "orders": …`.
    #[must_use]
    pub fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}
