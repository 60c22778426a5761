use std::collections::BTreeMap;
use std::ops::RangeBounds;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cache::{BLOCK, is_cold};
use super::{Changes, Entry, Grouping, KeyIndex, Rows, Slot, State};
use crate::operator::ThreadId;

/// The values of a [`Table`], by slot, laid out as the operator likes: usually one column for each field.
pub trait Values {
    /// Makes room for `slots` values, or drops those past it. A new one is in its initial state.
    fn resize(&mut self, slots: usize);

    /// Puts a value back in its initial state.
    fn reset(&mut self, slot: Slot);

    /// Prepares for work on a [block](super::cache) of values.
    fn warm(&self, slots: &[Slot]) {
        let _ = slots;
    }

    /// Appends a value's bytes. They outlive the release that wrote them.
    fn save(&mut self, slot: Slot, out: &mut Vec<u8>);

    /// Sets a value that is in its initial state to what [`Values::save`] wrote.
    fn load(&mut self, slot: Slot, saved: &[u8]);

    /// For a value with a part that only grows, such as a set: appends what that part has gained since the last call,
    /// or since loading. [`Values::save`] can then leave it out, and a checkpoint writes each member once.
    fn save_growth(&mut self, slot: Slot, out: &mut Vec<u8>) {
        let _ = (slot, out);
    }

    /// Adds what one call of [`Values::save_growth`] wrote, before or after [`Values::load`].
    fn load_growth(&mut self, slot: Slot, saved: &[u8]) {
        let _ = (slot, saved);
    }

    /// The memory held.
    fn bytes(&self) -> usize;
}

impl<T: Copy + Default + Serialize + DeserializeOwned> Values for Vec<T> {
    fn resize(&mut self, slots: usize) {
        Vec::resize(self, slots, T::default());
    }

    fn reset(&mut self, slot: Slot) {
        self[slot as usize] = T::default();
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) {
        postcard::to_io(&self[slot as usize], out).expect("plain data serializes");
    }

    fn load(&mut self, slot: Slot, saved: &[u8]) {
        self[slot as usize] = postcard::from_bytes(saved).expect("the state's signature was checked");
    }

    fn bytes(&self) -> usize {
        self.capacity() * size_of::<T>()
    }
}

const CHANGED: u8 = 1;
const SAVED: u8 = 2;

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
        self.touch(slot);
        slot
    }

    /// [`Table::slot`] for the chosen rows of a batch. Replaces the contents of `slots`.
    pub fn slots(&mut self, keys: &Rows, rows: impl ExactSizeIterator<Item = usize>, slots: &mut Vec<Slot>) {
        self.index.intern_all(keys, rows, slots);
        self.fit();
        slots.iter().for_each(|&slot| self.touch(slot));
    }

    /// Says that a slot's value changes.
    #[inline]
    pub fn touch(&mut self, slot: Slot) {
        let flags = &mut self.flags[slot as usize];
        if *flags & CHANGED == 0 {
            *flags |= CHANGED;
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
        self.flags[slot as usize] &= !SAVED;
        self.index.remove(slot);
        self.values.reset(slot);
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
            self.flags[slot as usize] = 0;
            if self.index.is_live(slot) {
                self.flags[slot as usize] = SAVED;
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
        self.flags[slot as usize] = SAVED;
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
}

const SPARES_MAX: usize = 256;
const SMALL_BYTES_MAX: usize = 32 << 10;

/// A [`Table`] for each window, in the order of a time that names it. That order serves as the windows' timers.
pub struct Panes<V> {
    /// Each with whether a checkpoint holds any of it.
    tables: BTreeMap<i64, (Table<V>, bool)>,
    dropped: Vec<i64>,
    /// Tables of dropped panes, kept for their memory: one of any size, or many small ones.
    spare: Vec<Table<V>>,
    new_values: Box<dyn Fn() -> V>,
    grouping: Grouping,
}

impl<V: Values> Panes<V> {
    /// No panes yet.
    pub fn new(new_values: impl Fn() -> V + 'static, grouping: Grouping) -> Self {
        Self {
            tables: BTreeMap::new(),
            dropped: Vec::new(),
            spare: Vec::new(),
            new_values: Box::new(new_values),
            grouping,
        }
    }

    /// A pane's table, which is made if there is none.
    pub fn open(&mut self, pane: i64) -> &mut Table<V> {
        &mut self.entry(pane).0
    }

    fn entry(&mut self, pane: i64) -> &mut (Table<V>, bool) {
        self.tables.entry(pane).or_insert_with(|| {
            (self.spare.pop().unwrap_or_else(|| Table::new((self.new_values)(), self.grouping.clone())), false)
        })
    }

    /// A pane's table, if there is one.
    pub fn get(&mut self, pane: i64) -> Option<&mut Table<V>> {
        self.tables.get_mut(&pane).map(|(table, _)| table)
    }

    /// The panes in a range, in order.
    pub fn range(&self, range: impl RangeBounds<i64>) -> impl DoubleEndedIterator<Item = i64> {
        self.tables.range(range).map(|(&pane, _)| pane)
    }

    /// Drops a pane whole, at no cost for each key.
    pub fn remove(&mut self, pane: i64) {
        if let Some((mut table, saved)) = self.tables.remove(&pane) {
            self.dropped.extend(saved.then_some(pane));
            table.index.clear();
            table.values.resize(0);
            table.flags.clear();
            table.changed.clear();
            table.removed.clear();
            table.pieces.clear();
            if self.spare.is_empty() || (self.spare.len() < SPARES_MAX && table.bytes() < SMALL_BYTES_MAX) {
                self.spare.push(table);
            }
        }
    }
}

impl<V: Values> State for Panes<V> {
    fn load(&mut self, entry: Entry<'_>) {
        let (table, saved) = self.entry(entry.pane);
        *saved = true;
        table.load(entry);
    }

    fn save(&mut self, changes: &mut Changes, thread: ThreadId) {
        self.dropped.drain(..).for_each(|pane| self.grouping.drop_pane(pane, changes, thread));
        for (&pane, (table, saved)) in &mut self.tables {
            *saved = true;
            table.save_pane(pane, changes);
        }
    }

    fn bytes(&self) -> usize {
        self.tables.values().map(|(table, _)| table).chain(&self.spare).map(Table::bytes).sum()
    }
}
