//! A value for each key.

mod panes;
mod shelves;
mod spill;
mod values;

use std::collections::BTreeMap;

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

/// An early save takes a few microseconds, and a cut that finds no more than this is as quick.
const EARLY_SLOTS: usize = 128;

/// A stored key ends in one of these. Before `GROWTH` stands the number of the piece.
const WHOLE: u8 = 0;
const GROWTH: u8 = 1;

/// The key and, for a piece of growth, its number.
fn split_stored(stored: &[u8]) -> (&[u8], Option<u32>) {
    match stored {
        [key @ .., a, b, c, d, GROWTH] => (key, Some(u32::from_be_bytes([*a, *b, *c, *d]))),
        _ => (&stored[..stored.len() - 1], None),
    }
}

fn append_stored(key: &[u8], piece: Option<u32>, out: &mut Vec<u8>) {
    out.extend_from_slice(key);
    out.extend(piece.into_iter().flat_map(u32::to_be_bytes));
    out.push(if piece.is_some() { GROWTH } else { WHOLE });
}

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
            for piece in (0..self.pieces.remove(&slot).unwrap_or(0)).map(Some).chain([None]) {
                append_stored(self.index.key(slot), piece, &mut self.removed.bytes);
                self.removed.end_row();
            }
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
        (self.cold, self.reading) = (None, Reading::NotBegun);
    }

    /// Removes those of `slots` that are still in use.
    pub fn remove_all(&mut self, slots: &[Slot]) {
        for block in slots.chunks(BLOCK) {
            if is_cold(self.flags.len()) {
                block.iter().for_each(|&slot| self.index.warm_key(slot));
                self.values.warm(block);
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

    /// [`State::save`] in steps, for a table that others read meanwhile. Returns whether changes are left.
    pub fn save_some(&mut self, changes: &mut Changes, slots_max: usize) -> bool {
        self.save_from(0, changes, self.changed.len().saturating_sub(slots_max));
        !self.changed.is_empty()
    }

    fn save_pane_early(&mut self, pane: i64, changes: &mut Changes) -> bool {
        let is_worth_it = self.changed.len() + self.removed.len() > EARLY_SLOTS;
        if is_worth_it {
            self.save_from(pane, changes, self.changed.len().saturating_sub(EARLY_SLOTS));
        }
        is_worth_it
    }

    fn save_pane(&mut self, pane: i64, changes: &mut Changes) {
        self.save_from(pane, changes, 0);
    }

    fn save_from(&mut self, pane: i64, changes: &mut Changes, first: usize) {
        for stored in std::mem::take(&mut self.removed).iter() {
            changes.delete(pane, self.grouping.group(split_stored(stored).0), stored);
        }
        let (mut stored, mut value) = (Vec::new(), Vec::new());
        // In order, the reads below are sequential.
        self.changed[first..].sort_unstable();
        for slot in self.changed.drain(first..) {
            self.flags[slot as usize] &= !CHANGED;
            if self.index.is_live(slot) {
                self.flags[slot as usize] |= SAVED;
                let key = self.index.key(slot);
                let group = self.grouping.group(key);
                let mut put = |piece, value: &mut Vec<u8>| {
                    stored.clear();
                    append_stored(key, piece, &mut stored);
                    changes.put(pane, group, &stored, value);
                    value.clear();
                };
                self.values.save(slot, &mut value);
                put(None, &mut value);
                self.values.save_growth(slot, &mut value);
                if !value.is_empty() {
                    let count = self.pieces.entry(slot).or_default();
                    put(Some(*count), &mut value);
                    *count += 1;
                }
            }
        }
    }
}

impl<V: Values> State for Table<V> {
    fn load(&mut self, entry: Entry<'_>) {
        let (key, piece) = split_stored(entry.key);
        let slot = self.index.intern(key);
        self.fit();
        if self.is_spilled() {
            self.fill(&[slot]);
        }
        self.flags[slot as usize] |= SAVED | UNSHELVED;
        match piece {
            None => self.values.load(slot, entry.value),
            Some(piece) => {
                self.pieces.insert(slot, piece + 1);
                self.values.load_growth(slot, entry.value);
            }
        }
    }

    fn save(&mut self, changes: &mut Changes, _: ThreadId) {
        self.save_pane(0, changes);
    }

    fn bytes(&self) -> usize {
        self.index.bytes()
            + self.values.bytes()
            + self.flags.capacity()
            + self.changed.capacity() * 4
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
