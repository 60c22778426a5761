//! Keeps a panic in user code from stopping the job, which would meet the same record again after its restart.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};

use downpour_engine::dead_letter::Kind;
use downpour_engine::{DeadLetter, Error};

use crate::packed::{self, Misfit};

/// An operation in the user's program.
#[derive(Clone, Copy)]
pub struct Site {
    operation: &'static str,
    at: &'static Location<'static>,
}

impl Site {
    #[track_caller]
    pub fn here(operation: &'static str) -> Self {
        Self { operation, at: Location::caller() }
    }

    pub fn letter(self, reason: String, record: String) -> DeadLetter {
        DeadLetter { kind: Kind::Bad, by: self.to_string(), origin: None, reason, record: record.into() }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}:{}", self.operation, self.at.file(), self.at.line())
    }
}

/// Runs user code, and gives the reason if it panics.
#[inline(always)]
pub fn guard<R>(code: impl FnOnce() -> R) -> Result<R, String> {
    catch_unwind(AssertUnwindSafe(code)).map_err(reason)
}

#[cold]
fn reason(panic: Box<dyn Any + Send>) -> String {
    if panic.is::<Error>() {
        resume_unwind(panic);
    }
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    format!("panicked: {}", text.unwrap_or("no message"))
}

/// For something in a checkpoint that the program's type no longer fits.
pub fn type_changed(name: &str, stored: &[u8], misfit: &Misfit) -> Error {
    let shown: String = packed::text(stored).chars().take(100).collect();
    Error::new(format!("\"{name}\" holds {shown}, which does not fit its type in this program: {misfit}"))
        .hint("undo the change, give new fields #[serde(default)], or discard the checkpoint with --fresh")
}
