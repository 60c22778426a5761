//! Decides, for one thread under a memory limit, whose state goes to disk and when.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::Worker;
use crate::memory::{Memory, Shares};
use crate::state::ColdStore;

/// Less state than this is no reason to warn, however low the limit.
const WARNING_BYTES_MIN: usize = 32 << 20;

pub struct Governor {
    pub store: ColdStore,
    /// For all state of this thread.
    budget: usize,
    /// What each node holds, and how much of that can go to disk.
    held: RefCell<BTreeMap<usize, (usize, usize)>>,
    /// What the pieces of state that have been loaded hold.
    loaded: Cell<usize>,
    has_warned: Cell<bool>,
}

impl Governor {
    pub fn new(memory: &Memory, shares: Shares, threads: usize) -> Self {
        let (held, loaded, has_warned) = Default::default();
        let store = ColdStore::new(memory.clone(), shares.cache / threads);
        Self { store, budget: shares.state / threads, held, loaded, has_warned }
    }

    /// Whether state must be measured again after so much input, which may make many times as much of it.
    pub fn is_due(&self, input_bytes: usize) -> bool {
        input_bytes >= self.budget / 256
    }

    /// See [`crate::Context::room_bytes`].
    pub fn room_bytes(&self) -> usize {
        self.budget / 8
    }

    /// What state that can go to disk may hold beside other state. It always has some room, or it would never stay.
    fn allowance(&self, other_bytes: usize) -> usize {
        self.budget.saturating_sub(other_bytes).max(self.budget / 4)
    }

    pub fn must_spill_loaded(&self, spillable: usize) -> bool {
        spillable > self.allowance(self.loaded.get())
    }

    pub fn loaded(&self, bytes: usize) {
        self.loaded.set(self.loaded.get() + bytes);
    }

    pub fn note(&self, node: usize, bytes: usize, spillable: usize) {
        self.held.borrow_mut().insert(node, (bytes, spillable));
    }

    /// Notes what a node holds. It must spill if the thread holds too much, and it has at least an average share.
    pub fn must_spill(&self, node: usize, bytes: usize, spillable: usize, worker: &Worker) -> bool {
        self.note(node, bytes, spillable);
        let held = self.held.borrow();
        let (all, all_spillable) = held.values().fold((0, 0), |sums, held| (sums.0 + held.0, sums.1 + held.1));
        let staying = bytes.saturating_sub(spillable);
        if staying > (2 * self.budget).max(WARNING_BYTES_MIN) && !self.has_warned.replace(true) {
            (worker.notify)(&format!(
                "warning: \"{}\" has {} MiB of state on one thread that cannot go to disk, so the job may pass its --memory",
                worker.nodes[node].name,
                staying >> 20
            ));
        }
        let sharing = held.values().filter(|held| held.1 > 0).count();
        all_spillable > self.allowance(all.saturating_sub(all_spillable)) && spillable * sharing >= all_spillable
    }
}
