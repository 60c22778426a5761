//! Why a command did not succeed, and the exit status that says so.

use std::io::{self, ErrorKind};
use std::process::ExitCode;

#[cfg(feature = "cql")]
use downpour_cql::ScriptErrors;
use downpour_engine::Error;

use super::print;

#[derive(Debug)]
pub enum Failure {
    /// The job or the system failed: status 1.
    Failed(Error),
    /// Wrong usage: status 2.
    Usage(Error),
    /// A wrong script: status 2.
    #[cfg(feature = "cql")]
    Script(ScriptErrors),
    /// The reader of standard output has seen enough, as with `| head`: status 0, and nothing to say.
    OutputClosed,
}

impl Failure {
    /// Prints the error and its hint on standard error.
    pub fn report(&self) {
        match self {
            Self::Failed(error) | Self::Usage(error) => print::note(format!("error: {}", explained(error.clone()))),
            #[cfg(feature = "cql")]
            Self::Script(errors) => errors.0.iter().for_each(|error| print::note(format!("error: {error}"))),
            Self::OutputClosed => {}
        }
    }

    /// For an error in writing to standard output.
    pub fn output(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Error::new(format!("cannot write to standard output: {error}")).into(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error.message.ends_with(downpour_connectors::OUTPUT_CLOSED) {
            Self::OutputClosed
        } else {
            Self::Failed(error)
        }
    }
}

#[cfg(feature = "cql")]
impl From<ScriptErrors> for Failure {
    fn from(errors: ScriptErrors) -> Self {
        Self::Script(errors)
    }
}

/// The message, and any hint on a line of its own.
pub fn explained(Error { message, hint }: Error) -> String {
    hint.iter().fold(message, |message, hint| format!("{message}\nhint: {hint}"))
}

/// Reports a failure, if that is what a command ended in.
pub fn exit_code(result: Result<(), Failure>) -> ExitCode {
    match result.inspect_err(Failure::report) {
        Ok(()) | Err(Failure::OutputClosed) => ExitCode::SUCCESS,
        Err(Failure::Failed(_)) => ExitCode::FAILURE,
        Err(Failure::Usage(_)) => ExitCode::from(2),
        #[cfg(feature = "cql")]
        Err(Failure::Script(_)) => ExitCode::from(2),
    }
}
