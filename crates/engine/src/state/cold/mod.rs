//! Where state goes that does not fit in memory: an embedded LSM tree for each thread, on the local disk.
//!
//! It is no part of a checkpoint. State is saved before it is put here, so a crash loses nothing, and a start fills
//! the tree again from the checkpoint. A failure to read or write fails the job.

mod agenda;
mod readers;
mod shelf;
mod tree;

use std::sync::{Arc, OnceLock};

pub use agenda::Agenda;
pub use readers::read_all;
pub use shelf::{Bookmark, Shelf, Value};
use tree::Tree;

use crate::memory::Memory;

/// One thread's store. It touches the disk only once something is put in it.
#[derive(Clone)]
pub struct ColdStore(Arc<Inner>);

struct Inner {
    memory: Memory,
    cache_bytes: usize,
    tree: OnceLock<Tree>,
}

impl ColdStore {
    /// An empty store in the limit's folder.
    pub fn new(memory: Memory, cache_bytes: usize) -> Self {
        Self(Arc::new(Inner { memory, cache_bytes, tree: OnceLock::new() }))
    }

    /// How much of the disk it takes.
    pub fn bytes(&self) -> u64 {
        self.0.tree.get().map_or(0, Tree::bytes)
    }

    fn tree(&self) -> &Tree {
        self.0.tree.get_or_init(|| self.check(Tree::open(&self.0.memory, self.0.cache_bytes)))
    }

    fn check<T>(&self, result: lsm_tree::Result<T>) -> T {
        result.unwrap_or_else(|error| match error {
            lsm_tree::Error::Io(error) => self.0.memory.unusable(error).raise(),
            error => self.0.memory.unusable(error).raise(),
        })
    }
}
