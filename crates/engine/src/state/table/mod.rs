//! A value for each key.

mod bulk;
mod panes;
mod records;
mod shelves;
mod spill;
mod values;

use std::collections::BTreeMap;

use bulk::Digest;
use foldhash::HashMap;
pub use panes::Panes;
pub use spill::Unsaved;
use spill::{Cold, Reading};
pub use values::Values;

use super::cache::{BLOCK, is_cold};
use super::{Changes, ColdStore, Entry, Grouping, KeyIndex, Rows, Slot, State};
use crate::operator::ThreadId;

const CHANGED: u8 = 1;
const SAVED: u8 = 2;
/// The disk has a copy of the key, and does not have its present value. A slot in use has one of these or both.
const SHELVED: u8 = 4;
const UNSHELVED: u8 = 8;
/// The copy on disk has a [patch](shelves).
const PATCHED: u8 = 16;

/// A value for each key.
pub struct Table<V> {
    index: KeyIndex,
    /// The values. Change only those whose slots were returned for writing, or touched, during this call.
    pub values: V,
    flags: Vec<u8>,
    changed: Vec<Slot>,
    /// Stored keys that a checkpoint holds and the table no longer does.
    removed: Rows,
    /// How many pieces of growth are stored for a slot, if any are.
    pieces: BTreeMap<Slot, u32>,
    /// For each value that a checkpoint holds apart from its [bulk].
    saved_bulks: HashMap<Slot, Digest>,
    /// While loading, the bulks whose values have yet to come.
    loose_bulks: Vec<Vec<u8>>,
    grouping: Grouping,
    may_spill: bool,
    cold: Option<Box<Cold<V>>>,
    reading: Reading,
}

impl<V: Values> Table<V> {
    /// An empty table.
    pub fn new(values: V, grouping: Grouping) -> Self {
        Self {
            index: KeyIndex::default(),
            values,
            flags: Vec::new(),
            changed: Vec::new(),
            removed: Rows::default(),
            pieces: BTreeMap::new(),
            saved_bulks: HashMap::default(),
            loose_bulks: Vec::new(),
            grouping,
            may_spill: false,
            cold: None,
            reading: Reading::NotBegun,
        }
    }

    /// The keys, for reading.
    pub fn keys(&self) -> &KeyIndex {
        &self.index
    }

    /// The keys beside the values, for reading both.
    pub fn parts(&mut self) -> (&KeyIndex, &mut V) {
        (&self.index, &mut self.values)
    }

    /// The slot of a key, for writing. A new key gets a value in its initial state.
    #[inline]
    pub fn slot(&mut self, key: &[u8]) -> Slot {
        let slot = self.index.intern(key);
        self.fit();
        if self.is_spilled() {
            self.fill(&[slot]);
        }
        self.touch(slot);
        slot
    }

    /// [`Table::slot`] for the chosen rows of a batch. Replaces the contents of `slots`.
    pub fn slots(&mut self, keys: &Rows, rows: impl ExactSizeIterator<Item = usize>, slots: &mut Vec<Slot>) {
        self.index.intern_all(keys, rows, slots);
        self.fit();
        if self.is_spilled() {
            self.fill(slots);
        }
        slots.iter().for_each(|&slot| self.touch(slot));
    }

    /// Says that a slot's value changes.
    #[inline]
    pub fn touch(&mut self, slot: Slot) {
        let flags = &mut self.flags[slot as usize];
        if std::mem::replace(flags, *flags | CHANGED | UNSHELVED) & CHANGED == 0 {
            self.changed.push(slot);
        }
    }

    /// Removes a key and its value.
    pub fn remove(&mut self, slot: Slot) {
        if self.flags[slot as usize] & SAVED != 0 {
            self.remove_records(slot);
        }
        if let Some(cold) = &mut self.cold {
            cold.remove(self.index.key(slot), self.flags[slot as usize]);
        }
        self.free(slot);
    }

    /// Removes every key, with no record of that, and keeps the memory.
    fn clear(&mut self) {
        self.index.clear();
        self.values.resize(0);
        self.flags.clear();
        self.changed.clear();
        self.removed.clear();
        self.pieces.clear();
        self.saved_bulks.clear();
        (self.cold, self.reading) = (None, Reading::NotBegun);
    }

    /// Removes those of `slots` that are still in use.
    pub fn remove_all(&mut self, slots: &[Slot]) {
        for block in slots.chunks(BLOCK) {
            if is_cold(self.flags.len()) {
                self.values.warm(block);
                self.index.warm_keys(block);
                block.iter().for_each(|&slot| self.index.warm_bucket(slot));
            }
            for &slot in block {
                if self.index.is_live(slot) {
                    self.remove(slot);
                }
            }
        }
    }

    #[inline]
    fn fit(&mut self) {
        let slots = self.index.slot_count();
        if slots > self.flags.len() {
            self.flags.resize(slots, 0);
            self.values.resize(slots);
        }
    }
}

impl<V: Values> State for Table<V> {
    fn load(&mut self, entry: Entry<'_>) {
        self.load_record(entry);
    }

    fn save(&mut self, changes: &mut Changes, _: ThreadId) {
        self.save_pane(0, changes);
    }

    fn bytes(&self) -> usize {
        self.index.bytes()
            + self.values.bytes()
            + self.flags.capacity()
            + self.changed.capacity() * 4
            + self.saved_bulks.capacity() * size_of::<(Slot, Digest)>()
            + self.removed.memory()
    }

    fn save_early(&mut self, changes: &mut Changes) -> bool {
        self.save_pane_early(0, changes)
    }

    fn spillable_bytes(&self) -> usize {
        self.freeable_bytes()
    }

    fn spill(&mut self, store: &ColdStore) {
        self.put_on_shelf(store);
    }
}
