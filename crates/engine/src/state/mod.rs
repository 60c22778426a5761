//! Everything that operators remember.
//!
//! Each kind of state counts its bytes and tracks what has changed, so a checkpoint copies only that. Keys are bytes,
//! and each key belongs to one of 1,024 [`KeyGroup`]s; a thread owns a range of groups, so any number of threads can
//! restore a checkpoint.
//!
//! | Kind | Holds |
//! |---|---|
//! | [`Table`] | A value for each key, looked up a batch at a time |
//! | [`Panes`] | A table for each window; a closed one is dropped whole |
//! | [`Bags`] | Rows for each window, only ever added to and taken whole |
//! | [`Lists`] | A queue of rows for each key |
//! | [`Sorted`] | Values in the order of their keys |
//! | [`Timers`] | Keys that fall due at a time |
//!
//! Under a [`crate::Memory`] limit, a piece of state that its operator has made `spillable` goes to a [`ColdStore`].

mod bags;
pub mod cache;
mod cell;
pub mod cold;
mod index;
mod lists;
mod probing;
mod rows;
mod sorted;
mod table;

use std::ops::Range;
use std::sync::Arc;

pub use bags::{Bags, KeyedRows};
pub use cold::ColdStore;
pub use index::{KeyIndex, Slot};
pub use lists::{Item, Lists};
pub use rows::Rows;
pub use sorted::{Sorted, Timers, order_preserving};
pub use table::{Panes, Table, Unsaved, Values};

pub use crate::checkpoint::segment::{Changes, Entry};
use crate::operator::ThreadId;

/// A piece of an operator's state, as the engine sees it.
pub trait State {
    /// Whether an entry is this thread's to load. State that is placed by anything but its key group says so here.
    /// It is shown no value.
    fn restores(&self, entry: &Entry<'_>, thread: ThreadId) -> bool {
        entry.group.is_restored_by(thread)
    }

    /// Takes one entry of a checkpoint. Entries come sorted by pane, key group and key.
    fn load(&mut self, entry: Entry<'_>);

    /// Records what has changed since the last call, or since loading. `thread` is the caller.
    fn save(&mut self, changes: &mut Changes, thread: ThreadId);

    /// Records a few of the changes now, while the thread has nothing else to do, so that the next cut is quick.
    /// Returns whether it did.
    fn save_early(&mut self, changes: &mut Changes) -> bool {
        let _ = changes;
        false
    }

    /// The memory held.
    fn bytes(&self) -> usize;

    /// How much of that [`State::spill`] would free now.
    fn spillable_bytes(&self) -> usize {
        0
    }

    /// Moves to disk. It is called only if that frees anything, while loading or right after [`State::save`].
    fn spill(&mut self, store: &ColdStore) {
        let _ = store;
    }
}

/// The unit in which keyed state moves between threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyGroup(pub u16);

impl KeyGroup {
    /// How many there are, which is also the most threads that a job can have.
    pub const COUNT: usize = 1024;
    /// For state of which every thread has the same copy. It is saved once and restored everywhere.
    pub const BROADCAST: Self = Self(Self::COUNT as u16);

    /// The group of a key: the top ten bits of its XXH3-64 hash, with no seed. Checkpoints depend on this.
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        Self((stable_hash(key) >> 54) as u16)
    }

    /// The thread that owns this group, out of `threads`.
    #[inline]
    pub fn thread(self, threads: usize) -> usize {
        usize::from(self.0) * threads / Self::COUNT
    }

    /// The groups that a thread saves.
    fn saved_by(thread: ThreadId) -> Range<u16> {
        let first = |index: usize| (index * Self::COUNT).div_ceil(thread.count) as u16;
        first(thread.index)..first(thread.index + 1)
    }

    pub(crate) fn is_restored_by(self, thread: ThreadId) -> bool {
        self == Self::BROADCAST || self.thread(thread.count) == thread.index
    }
}

/// A hash that is the same on every machine and in every release.
#[inline]
pub fn stable_hash(bytes: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes)
}

/// Says which group a piece of state puts a key in. It must agree with how the operator's input is routed.
#[derive(Clone)]
pub enum Grouping {
    /// [`KeyGroup::of`] the whole key.
    Key,
    /// One group for all keys: the state of a single task, or [`KeyGroup::BROADCAST`].
    Fixed(KeyGroup),
    /// By a part of the key.
    Custom(Arc<GroupOf>),
}

/// Finds a key's group.
pub type GroupOf = dyn Fn(&[u8]) -> KeyGroup + Send + Sync;

impl Grouping {
    /// The group of `key`.
    #[inline]
    pub fn group(&self, key: &[u8]) -> KeyGroup {
        match self {
            Self::Key => KeyGroup::of(key),
            Self::Fixed(group) => *group,
            Self::Custom(group_of) => group_of(key),
        }
    }

    fn drop_pane(&self, pane: i64, changes: &mut Changes, thread: ThreadId) {
        match self {
            Self::Fixed(group) if group.is_restored_by(thread) => changes.drop_pane(pane, group.0..group.0 + 1),
            // The pane of a thread that does not own the group is empty, and says nothing about the owner's.
            Self::Fixed(_) => {}
            _ => changes.drop_pane(pane, KeyGroup::saved_by(thread)),
        }
    }
}
