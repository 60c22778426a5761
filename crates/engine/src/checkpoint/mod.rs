//! Checkpoints: their formats, and the protocol that makes one real.
//!
//! The protocol talks only to a [`Storage`] and has no clock or thread of its own, so a test can crash it at any step.
//!
//! 1. A start [`inspect`]s the newest manifest and claims the next number, its *generation*, by writing a copy.
//! 2. At a cut each worker writes its changed state and dead letters, and its sinks prepare their output.
//! 3. The first worker creates the next manifest. That one write is what makes the checkpoint real.
//! 4. It lists the manifests: a higher one means that another process took over, and this one publishes nothing.
//! 5. The sinks commit, and whatever the manifest no longer needs is deleted.

pub(crate) mod frame;
mod manifest;
mod merge;
mod object;
mod protocol;
mod run;
pub mod savepoint;
pub mod segment;
mod shape;
mod sieve;
mod storage;
mod stored;
mod writer;

pub use manifest::{Manifest, SegmentFile, SourceChanges, SourceState};
pub use merge::{Compacted, Compaction, merge};
pub use object::{Folder, Object};
pub use protocol::{Checkpoints, Intent, Part, Unpublished, inspect};
pub use shape::{Change, ChangeKind, Changes, Shape};
pub use sieve::Sieve;
pub use storage::{ObjectStorage, Storage};
pub use stored::StoredState;
pub use writer::{Author, SegmentWriter};
