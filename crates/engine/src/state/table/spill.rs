//! A table whose keys are partly on disk.
//!
//! All keys go there at once, and each comes back when it is next used. So slots stay dense, the memory is really
//! freed, and the disk gets long sorted runs. The copy on disk of a key that is in memory is never read.

use super::{CHANGED, SAVED, SHELVED, Table, UNSHELVED, Values};
use crate::operator::ThreadId;
use crate::state::cold::{Bookmark, ColdStore, Shelf};
use crate::state::{Changes, Entry, Slot, State};

pub struct Cold<V> {
    pub shelf: Shelf,
    /// How many keys are only there.
    keys: usize,
    page: Table<V>,
}

/// How far [`Table::next_page`] has come.
#[derive(Default)]
pub enum Reading {
    #[default]
    NotBegun,
    After(Bookmark),
}

impl<V: Values> Table<V> {
    /// Lets it go to disk between two calls of its operator, which must therefore keep no slot from one to the next.
    /// [`Table::keys`] then has only those in memory: see [`Table::fetch`] and [`Table::next_page`].
    #[must_use]
    pub fn spillable(self) -> Self {
        Self { may_spill: true, ..self }
    }

    /// Whether any keys have gone to disk.
    #[inline]
    pub fn is_spilled(&self) -> bool {
        self.cold.is_some()
    }

    /// Whether it has no keys, in memory or on disk.
    pub fn is_empty(&self) -> bool {
        self.index.is_empty() && self.cold.as_ref().is_none_or(|cold| cold.keys == 0)
    }

    /// The slot of a key, if it has a value. To change that, [`Table::touch`] it.
    #[inline]
    pub fn fetch(&mut self, key: &[u8]) -> Option<Slot> {
        self.index.find(key).or_else(|| self.cold.is_some().then(|| self.bring_back(key))?)
    }

    /// Undoes a [`Table::fetch`] that found the key on disk.
    pub fn put_back(&mut self, slot: Slot) {
        if let Some(cold) = self.cold.as_mut().filter(|_| self.flags[slot as usize] & UNSHELVED == 0) {
            cold.keys += 1;
            self.pieces.remove(&slot);
            self.free(slot);
        }
    }

    /// Brings a key from the disk, if it is there, into its slot. It may have been given one that is still unused.
    pub(super) fn bring_back(&mut self, key: &[u8]) -> Option<Slot> {
        let mut cold = self.cold.take()?;
        let slot = cold.shelf.get(key, |value| self.take_in(key, value));
        cold.keys -= usize::from(slot.is_some());
        self.cold = Some(cold);
        slot
    }

    /// Fills those of some slots that are new with what the disk has for their keys.
    #[cold]
    pub(super) fn fill(&mut self, slots: &[Slot]) {
        let mut key = Vec::new();
        for &slot in slots {
            if self.flags[slot as usize] & (SHELVED | UNSHELVED) == 0 {
                key.clear();
                key.extend_from_slice(self.index.key(slot));
                self.bring_back(&key);
                self.flags[slot as usize] |= UNSHELVED;
            }
        }
    }

    fn take_in(&mut self, key: &[u8], value: &[u8]) -> Slot {
        let slot = self.index.intern(key);
        self.fit();
        let (header, value) = postcard::take_from_bytes::<u64>(value).expect("a value follows its header");
        self.flags[slot as usize] |= SHELVED | if header & 1 == 1 { SAVED } else { 0 };
        self.pieces.extend((header > 1).then_some((slot, (header >> 1) as u32)));
        self.values.bring_back(slot, value);
        slot
    }

    /// The keys a part at a time, each in a table to read: first this one, then those of pages from the disk, and at
    /// last `None`, after which it begins again. Meanwhile, only keys that have been shown may be used.
    pub fn next_page(&mut self) -> Option<&mut Self> {
        let Reading::After(bookmark) = &mut self.reading else {
            self.reading = Reading::After(Bookmark::default());
            return Some(self);
        };
        let has_page = self.cold.as_deref_mut().is_some_and(|Cold { shelf, page, .. }| {
            page.clear();
            shelf.read_page(bookmark, |key, value| {
                if self.index.find(key).is_none() {
                    page.take_in(key, value);
                }
            })
        });
        if !has_page {
            self.reading = Reading::NotBegun;
        }
        self.cold.as_mut().filter(|_| has_page).map(|cold| &mut cold.page)
    }

    /// What [`Table::put_on_shelf`] and the save before it would free.
    pub(super) fn freeable_bytes(&self) -> usize {
        let shelf = self.cold.as_ref().map(|cold| &cold.shelf);
        match self.reading {
            _ if !self.may_spill => 0,
            Reading::NotBegun if Shelf::suits(shelf, self.bytes(), self.index.slot_count()) => self.bytes(),
            _ => self.removed.bytes.len(),
        }
    }

    pub(super) fn put_on_shelf(&mut self, store: &ColdStore) {
        if !matches!(self.reading, Reading::NotBegun) || self.freeable_bytes() == 0 {
            return;
        }
        let blank = || Table::new(self.values.blank(), self.grouping.clone());
        let mut cold =
            self.cold.take().unwrap_or_else(|| Box::new(Cold { shelf: Shelf::new(store), keys: 0, page: blank() }));
        let fresh = blank().spillable();
        let Self { index, mut values, flags, pieces, .. } = std::mem::replace(self, fresh);
        let write = |slot: Slot, out: &mut Vec<u8>| {
            let pieces = u64::from(pieces.get(&slot).copied().unwrap_or(0));
            let header = pieces << 1 | u64::from(flags[slot as usize] & SAVED != 0);
            postcard::to_io(&header, &mut *out).expect("a number serializes");
            values.put_away(slot, out);
        };
        let unshelved = index.slots().filter(|&slot| flags[slot as usize] & UNSHELVED != 0);
        cold.shelf.put_all(unshelved, |slot| index.key(slot), write);
        cold.keys += index.len();
        self.cold = Some(cold);
    }

    /// Frees a slot. It may still be listed as changed.
    #[inline]
    pub(super) fn free(&mut self, slot: Slot) {
        self.flags[slot as usize] &= CHANGED;
        self.index.remove(slot);
        self.values.reset(slot);
    }
}

/// A table that its operator rebuilds from other state after a restore: it is counted and may go to disk, but is not saved.
pub struct Unsaved<'a, V>(pub &'a mut Table<V>);

impl<V: Values> State for Unsaved<'_, V> {
    fn load(&mut self, _: Entry<'_>) {}

    fn save(&mut self, _: &mut Changes, _: ThreadId) {}

    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn spillable_bytes(&self) -> usize {
        self.0.freeable_bytes()
    }

    fn spill(&mut self, store: &ColdStore) {
        self.0.put_on_shelf(store);
    }
}
