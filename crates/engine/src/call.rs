//! The contract for steps that block, such as a lookup in a database or a child process.
//!
//! A call keeps no state of the engine's. Its epoch stays open until it has answered, so a checkpoint covers both its
//! input and its output or neither, and a crash repeats it.

use crate::job::Notify;
use crate::{Context, Result};

/// Each of the job's threads has its own instance, on a side thread, so every method may block; while one does, the
/// sources slow down. An error fails the job.
pub trait Call<I, O>: 'static {
    /// Finds what can be found wrong at the start, such as a wrong address. No epoch ends before this has returned.
    fn open(&mut self, notify: &Notify) -> Result<()> {
        let _ = notify;
        Ok(())
    }

    /// Takes data in the order in which it reached the thread, which may interleave epochs.
    fn call(&mut self, data: I, context: &mut Context<'_, O>) -> Result<()>;
}
