//! The contract for writing results out.
//!
//! An exactly-once sink works in two phases. [`Sink::prepare`] makes what was written durable but not yet visible, and
//! its description becomes part of the checkpoint. [`Sink::commit`] publishes it once that checkpoint is durable. A
//! crash in between repeats the commit and never the writes. An at-least-once sink writes at once and prepares nothing,
//! or has a commit that repeats its output; another checkpoint then follows each commit, so that only a crash does that.

use std::time::Instant;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::job::Notify;
use crate::source::WorkerId;
use crate::{DeadLetter, Guarantee, Result};

/// Writes to an outside system. Each worker has its own instance, on a thread of its own, so every method may block;
/// while one does, the sources slow down. An error fails the job.
pub trait Sink<D>: Send + 'static {
    /// What a crash can do to this output.
    fn guarantee(&self) -> Guarantee;

    /// Whether a row replaces an earlier one with the same key. Workers commit in no set order, so an API then sends all
    /// rows to the first.
    fn replaces_rows(&self) -> bool {
        false
    }

    /// Called first, with the way to tell the user something, such as that the destination is unreachable.
    fn notify_with(&mut self, notify: &Notify) {
        let _ = notify;
    }

    /// Finds what can be found wrong before the job starts, such as a folder that holds another run's output.
    /// It must not remove or publish anything: this process does not own the checkpoint yet.
    fn open(&mut self, run: &Run) -> Result<()>;

    /// Called once before any write. By then, on worker 0, the restored checkpoint's output has been committed again,
    /// so whatever else earlier generations of this run left unpublished can be discarded there.
    fn start(&mut self, run: &Run, generation: u64) -> Result<()> {
        let _ = (run, generation);
        Ok(())
    }

    /// Takes the next piece of output.
    fn write(&mut self, data: D) -> Result<()>;

    /// Called whenever no more output is waiting: the moment for a sink that writes at once to empty its buffers.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// For a sink that holds output back across checkpoints: when it needs another, even if the job is idle by then.
    fn due(&self) -> Option<Instant> {
        None
    }

    /// Whether it holds so much in memory for the next checkpoint that this should be taken early. Asked after each write.
    fn is_full(&self) -> bool {
        false
    }

    /// Says that the next [`Sink::prepare`] is the last, so it should hold nothing back.
    fn ending(&mut self) {}

    /// Makes everything written so far durable, and returns what [`Sink::commit`] needs in order to publish it, even
    /// in another process or a later release. It may be called again before the earlier commit.
    fn prepare(&mut self, checkpoint: u64) -> Result<Option<Bytes>> {
        let _ = checkpoint;
        self.flush().map(|()| None)
    }

    /// Publishes prepared output, durably. After a crash it is called again, with any worker's output.
    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        let _ = prepared;
        Ok(())
    }

    /// Hands over the rows that the destination has refused since the last call, to be kept as dead letters.
    ///
    /// Those that a commit met are stored with a later checkpoint, which a crash can prevent. So a repeated commit
    /// must report them again, though it writes nothing; the engine then keeps each exactly once.
    fn rejected(&mut self) -> Vec<DeadLetter> {
        Vec::new()
    }
}

/// A job from its first start to its end, across any number of restarts.
#[derive(Clone, Debug)]
pub struct Run {
    /// Eight hexadecimal digits that tell this run's output from any other's.
    pub id: String,
    /// This process.
    pub worker: WorkerId,
    /// Whether the run takes checkpoints. If not, it prepares and commits once, at its end.
    pub checkpointed: bool,
}

/// Output that is durable but may not be visible yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prepared {
    /// The checkpoint that it was prepared for. Numbers only rise, across restarts too.
    pub checkpoint: u64,
    /// What [`Sink::prepare`] returned.
    pub data: Bytes,
}
