//! A table whose keys are partly on disk.
//!
//! All keys go there at once, and each comes back when it is next used. So slots stay dense, the memory is really
//! freed, and the disk gets long sorted runs. The copy on disk of a key that is in memory is never read.

use std::ops::Range;

use foldhash::HashMap;

use super::bulk::Digest;
use super::shelves::Shelves;
use super::{CHANGED, PATCHED, SAVED, SHELVED, Table, UNSHELVED, Values};
use crate::operator::ThreadId;
use crate::state::cold::{Bookmark, ColdStore, Shelf, read_all};
use crate::state::{Changes, Entry, Rows, Slot, State};

/// The values of so many keys are read before any is taken in.
const READ_KEYS: usize = 2048;

pub struct Cold<V> {
    shelves: Shelves,
    /// How many keys are only there.
    keys: usize,
    /// For each value that came back with a bulk.
    bulks: HashMap<Slot, Digest>,
    page: Table<V>,
}

impl<V> Cold<V> {
    /// Removes what a key's flags say that the disk has.
    pub fn remove(&mut self, key: &[u8], flags: u8) {
        for (flag, shelf) in [(SHELVED, &mut self.shelves.whole), (PATCHED, &mut self.shelves.patches)] {
            if flags & flag != 0 {
                shelf.remove(key);
            }
        }
    }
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
            self.saved_bulks.remove(&slot);
            self.free(slot);
        }
    }

    #[cold]
    fn bring_back(&mut self, key: &[u8]) -> Option<Slot> {
        let (whole, patch) = self.cold.as_ref()?.shelves.get(key)?;
        let slot = self.index.intern(key);
        self.fit();
        self.take_in(slot, &whole, patch.as_deref());
        Some(slot)
    }

    /// Fills those of some slots that are new with what the disk has for their keys.
    #[cold]
    pub(super) fn fill(&mut self, slots: &[Slot]) {
        let Some(cold) = &self.cold else { return };
        let is_new = |&slot: &Slot| {
            let flags = &mut self.flags[slot as usize];
            let is_new = *flags & (SHELVED | UNSHELVED) == 0;
            *flags |= if is_new { UNSHELVED } else { 0 };
            is_new
        };
        // In the disk's order, neighbours share the blocks of filters and indexes.
        let new = cold.shelves.whole.sorted(slots.iter().copied().filter(is_new), |slot| self.index.key(slot));
        for new in new.chunks(READ_KEYS) {
            let (Some(Cold { shelves, .. }), index) = (self.cold.as_deref(), &self.index) else { return };
            let found = read_all(new, |&(_, slot)| shelves.get(index.key(slot)));
            for (slot, (whole, patch)) in new.iter().zip(found).filter_map(|(new, found)| Some((new.1, found?))) {
                self.take_in(slot, &whole, patch.as_deref());
            }
        }
    }

    /// Gives an unused slot its key's value from the disk.
    fn take_in(&mut self, slot: Slot, whole: &[u8], patch: Option<&[u8]>) {
        let Some(cold) = &mut self.cold else { return };
        let (value, digest) = Shelves::open(whole, patch);
        cold.keys -= 1;
        cold.bulks.extend(digest.map(|digest| (slot, digest)));
        self.flags[slot as usize] |= if patch.is_some() { PATCHED } else { 0 };
        self.read_value(slot, &value);
    }

    fn read_value(&mut self, slot: Slot, value: &[u8]) {
        let (header, mut value) = postcard::take_from_bytes::<u64>(value).expect("a value follows its header");
        self.flags[slot as usize] |= SHELVED | if header & 1 != 0 { SAVED } else { 0 };
        if let Some((digest, rest)) = value.split_first_chunk().filter(|_| header & 2 != 0) {
            self.saved_bulks.insert(slot, *digest);
            value = rest;
        }
        self.pieces.extend((header > 3).then_some((slot, (header >> 2) as u32)));
        self.values.bring_back(slot, value);
    }

    /// Returns where the longest field is.
    fn write_value(&self, values: &mut V, slot: Slot, out: &mut Vec<u8>) -> Range<usize> {
        let pieces = u64::from(self.pieces.get(&slot).copied().unwrap_or(0));
        let saved_bulk = self.saved_bulks.get(&slot);
        let header =
            pieces << 2 | u64::from(saved_bulk.is_some()) << 1 | u64::from(self.flags[slot as usize] & SAVED != 0);
        postcard::to_io(&header, &mut *out).expect("a number serializes");
        out.extend(saved_bulk.into_iter().flatten());
        values.put_away(slot, out)
    }

    /// The keys a part at a time, each in a table to read: first this one, then those of pages from the disk, and at
    /// last `None`, after which it begins again. Meanwhile, only keys that have been shown may be used.
    pub fn next_page(&mut self) -> Option<&mut Self> {
        let Reading::After(bookmark) = &mut self.reading else {
            self.reading = Reading::After(Bookmark::default());
            return Some(self);
        };
        let has_page = self.cold.as_deref_mut().is_some_and(|Cold { shelves, page, .. }| {
            page.clear();
            shelves.whole.read_page(bookmark, |key, whole| {
                if self.index.find(key).is_none() {
                    let slot = page.index.intern(key);
                    page.fit();
                    page.read_value(slot, &Shelves::open(whole, shelves.patch(key, whole).as_deref()).0);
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
        let shelf = self.cold.as_ref().map(|cold| &cold.shelves.whole);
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
        let (fresh, page) = (blank().spillable(), blank());
        let mut full = std::mem::replace(self, fresh);
        self.loose_bulks = std::mem::take(&mut full.loose_bulks);
        let mut values = std::mem::replace(&mut full.values, self.values.blank());
        let mut cold = full.cold.take().unwrap_or_else(|| {
            Box::new(Cold { shelves: Shelves::new(store), keys: 0, bulks: HashMap::default(), page })
        });
        let bulks = std::mem::take(&mut cold.bulks);
        let (mut whole, mut patched, mut patches, mut value) = (Vec::new(), Vec::new(), Rows::default(), Vec::new());
        for slot in full.index.slots().filter(|&slot| full.flags[slot as usize] & UNSHELVED != 0) {
            let is_patch = bulks.get(&slot).is_some_and(|&digest| {
                value.clear();
                let longest = full.write_value(&mut values, slot, &mut value);
                Shelves::end_patch(&mut value, longest, digest)
            });
            if is_patch {
                patched.push(slot);
                patches.push(&value);
            } else {
                whole.push(slot);
                cold.remove(full.index.key(slot), full.flags[slot as usize] & PATCHED);
            }
        }
        let write = |slot, out: &mut Vec<u8>| {
            let longest = full.write_value(&mut values, slot, out);
            Shelves::end_whole(out, longest);
        };
        cold.shelves.whole.put_all(whole.into_iter(), |slot| full.index.key(slot), write);
        drop(values);
        let patches = patched.into_iter().zip(patches.iter());
        cold.shelves.patches.put_all(patches, |(slot, _)| full.index.key(slot), |(_, patch), out| out.extend(patch));
        cold.keys += full.index.len();
        self.cold = Some(cold);
    }

    /// Frees a slot. It may still be listed as changed.
    #[inline]
    pub(super) fn free(&mut self, slot: Slot) {
        self.flags[slot as usize] &= CHANGED;
        if let Some(cold) = &mut self.cold {
            cold.bulks.remove(&slot);
        }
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
