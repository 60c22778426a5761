//! Why the cluster did not do what it was asked to.

use downpour_engine::Error;

use crate::store::StoreError;

/// A refusal or a failure. The variant tells the caller what to do, and the [`Error`] tells the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ControlError {
    /// There is no such job, worker, artifact or savepoint.
    #[error("{0}")]
    NotFound(Error),
    /// The request is sound, but does not go with the state of things.
    #[error("{0}")]
    Conflict(Error),
    /// The request is wrong, or the job in it is.
    #[error("{0}")]
    Invalid(Error),
    /// The store, the storage or a host has failed. The same request may work later.
    #[error("{0}")]
    Unavailable(Error),
}

pub(crate) type Result<T, E = ControlError> = std::result::Result<T, E>;

impl ControlError {
    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::NotFound(Error::new(message))
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::Conflict(Error::new(message))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(Error::new(message))
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::Unavailable(Error::new(message))
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        let (Self::NotFound(error) | Self::Conflict(error) | Self::Invalid(error) | Self::Unavailable(error)) =
            &mut self;
        error.hint = Some(hint.into());
        self
    }
}

impl From<ControlError> for Error {
    fn from(error: ControlError) -> Self {
        use ControlError::{Conflict, Invalid, NotFound, Unavailable};
        let (NotFound(error) | Conflict(error) | Invalid(error) | Unavailable(error)) = error;
        error
    }
}

impl From<StoreError> for ControlError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(why) => Self::unavailable(format!("the cluster's store does not answer: {why}"))
                .hint("running jobs go on; try again once a majority of the store's servers is back"),
            StoreError::Refused(why) => Self::unavailable(format!("the cluster's store refuses: {why}")),
            StoreError::TooLarge(_) => Self::invalid(error.to_string()),
        }
    }
}
