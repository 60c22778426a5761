//! A table's values as the records of a checkpoint.

use super::{CHANGED, SAVED, Table, UNSHELVED, Values, bulk};
use crate::state::cache::{BLOCK, is_cold, prefetch};
use crate::state::{Changes, Entry, Slot};

/// An early save takes a few microseconds, and a cut that finds no more than this is as quick.
const EARLY_SLOTS: usize = 128;

/// What a record holds of its key's value: the `Whole`, or else the `Bulk` and the `Rest`, and any pieces of `Growth`.
#[derive(Clone, Copy)]
enum Part {
    Whole,
    Growth(u32),
    Bulk,
    /// It ends with the place of the bulk, in eight bytes.
    Rest,
}

impl Part {
    /// Takes a record's key apart.
    fn split(stored: &[u8]) -> (&[u8], Self) {
        match stored {
            [key @ .., a, b, c, d, 1] => (key, Self::Growth(u32::from_be_bytes([*a, *b, *c, *d]))),
            [key @ .., 2] => (key, Self::Bulk),
            [key @ .., 3] => (key, Self::Rest),
            _ => (&stored[..stored.len() - 1], Self::Whole),
        }
    }

    /// Appends a record's key.
    #[inline]
    fn append(self, key: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(key);
        match self {
            Self::Whole => out.push(0),
            Self::Growth(piece) => out.extend(piece.to_be_bytes().into_iter().chain([1])),
            Self::Bulk => out.push(2),
            Self::Rest => out.push(3),
        }
    }

    fn of_value(has_bulk: bool) -> &'static [Self] {
        if has_bulk { &[Self::Bulk, Self::Rest] } else { &[Self::Whole] }
    }
}

impl<V: Values> Table<V> {
    /// [`crate::state::State::save`] in steps, for a table that others read meanwhile. Returns whether changes are left.
    pub fn save_some(&mut self, changes: &mut Changes, slots_max: usize) -> bool {
        self.save_from(0, changes, self.changed.len().saturating_sub(slots_max));
        !self.changed.is_empty()
    }

    pub(super) fn save_pane_early(&mut self, pane: i64, changes: &mut Changes) -> bool {
        let is_worth_it = self.changed.len() + self.removed.len() > EARLY_SLOTS;
        if is_worth_it {
            self.save_from(pane, changes, self.changed.len().saturating_sub(EARLY_SLOTS));
        }
        is_worth_it
    }

    pub(super) fn save_pane(&mut self, pane: i64, changes: &mut Changes) {
        self.save_from(pane, changes, 0);
    }

    fn save_from(&mut self, pane: i64, changes: &mut Changes, first: usize) {
        for stored in std::mem::take(&mut self.removed).iter() {
            changes.delete(pane, self.grouping.group(Part::split(stored).0), stored);
        }
        let (mut stored, mut value) = (Vec::new(), Vec::new());
        // In order, the reads below are sequential.
        self.changed[first..].sort_unstable();
        let changed = &self.changed[first..];
        let is_sparse = is_cold(self.flags.len()) && changed.len() < self.flags.len() / 2;
        for (at, &slot) in changed.iter().enumerate() {
            if is_sparse && at.is_multiple_of(BLOCK) {
                let block = &changed[at..changed.len().min(at + BLOCK)];
                block.iter().for_each(|&slot| prefetch(&self.flags, slot as usize));
                self.values.warm(block);
                self.index.warm_keys(block);
            }
            let flags = &mut self.flags[slot as usize];
            *flags &= !CHANGED;
            if !self.index.is_live(slot) {
                continue;
            }
            let was_saved = std::mem::replace(flags, *flags | SAVED) & SAVED != 0;
            let key = self.index.key(slot);
            let group = self.grouping.group(key);
            let mut record = |part: Part, value: Option<&[u8]>| {
                stored.clear();
                part.append(key, &mut stored);
                match value {
                    Some(value) => changes.put(pane, group, &stored, value),
                    None => changes.delete(pane, group, &stored),
                }
            };
            value.clear();
            let bulk = bulk::of(self.values.save_fields(slot, &mut value));
            let digest = bulk.clone().map(|bulk| bulk::digest(&value[bulk]));
            let saved_digest = match digest {
                Some(digest) => self.saved_bulks.insert(slot, digest),
                None if self.saved_bulks.is_empty() => None,
                None => self.saved_bulks.remove(&slot),
            };
            if was_saved && saved_digest.is_some() != digest.is_some() {
                Part::of_value(saved_digest.is_some()).iter().for_each(|&part| record(part, None));
            }
            if let Some(bulk) = bulk {
                if digest != saved_digest {
                    record(Part::Bulk, Some(&value[bulk.clone()]));
                }
                value.extend((bulk.start as u64).to_le_bytes());
                value.drain(bulk);
                record(Part::Rest, Some(&value));
            } else {
                record(Part::Whole, Some(&value));
            }
            value.clear();
            self.values.save_growth(slot, &mut value);
            if !value.is_empty() {
                let count = self.pieces.entry(slot).or_default();
                record(Part::Growth(*count), Some(&value));
                *count += 1;
            }
        }
        self.changed.truncate(first);
    }

    /// Has the next save remove all that checkpoints hold for a slot.
    pub(super) fn remove_records(&mut self, slot: Slot) {
        let has_bulk = !self.saved_bulks.is_empty() && self.saved_bulks.remove(&slot).is_some();
        let growth = (0..self.pieces.remove(&slot).unwrap_or(0)).map(Part::Growth);
        for part in growth.chain(Part::of_value(has_bulk).iter().copied()) {
            part.append(self.index.key(slot), &mut self.removed.bytes);
            self.removed.end_row();
        }
    }

    pub(super) fn load_record(&mut self, entry: Entry<'_>) {
        let (key, part) = Part::split(entry.key);
        match part {
            Part::Whole => {
                let slot = self.loaded_slot(key);
                self.values.load(slot, entry.value);
            }
            Part::Growth(piece) => {
                let slot = self.loaded_slot(key);
                self.pieces.insert(slot, piece + 1);
                self.values.load_growth(slot, entry.value);
            }
            Part::Bulk => self.loose_bulks.push(entry.value.into()),
            Part::Rest => {
                // Only longer keys sort between a bulk and its rest, each with both of its own.
                let parts = self.loose_bulks.pop().zip(entry.value.split_last_chunk());
                let (bulk, (rest, gap)) = parts.expect("a bulk is saved with its rest");
                let slot = self.loaded_slot(key);
                self.saved_bulks.insert(slot, bulk::digest(&bulk));
                self.values.load(slot, &bulk::join(rest, u64::from_le_bytes(*gap) as usize, &bulk));
            }
        }
    }

    fn loaded_slot(&mut self, key: &[u8]) -> Slot {
        let slot = self.index.intern(key);
        self.fit();
        if self.is_spilled() {
            self.fill(&[slot]);
        }
        self.flags[slot as usize] |= SAVED | UNSHELVED;
        slot
    }
}
