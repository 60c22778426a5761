use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use super::cold::Shelf;
use super::{Changes, ColdStore, Entry, Grouping, Rows, State};
use crate::operator::ThreadId;

/// What an entry costs beyond its bytes.
const ENTRY_OVERHEAD: usize = 80;

struct Stored {
    value: Box<[u8]>,
    changed: bool,
    saved: bool,
}

/// Values in the order of their keys' bytes.
pub struct Sorted {
    entries: BTreeMap<Box<[u8]>, Stored>,
    /// May also name keys that have gone since.
    changed: Rows,
    removed: Rows,
    bytes: usize,
    grouping: Grouping,
    may_spill: bool,
    shelf: Option<Shelf>,
}

impl Sorted {
    /// No entries yet.
    pub fn new(grouping: Grouping) -> Self {
        let (entries, changed, removed) = Default::default();
        Self { entries, changed, removed, bytes: 0, grouping, may_spill: false, shelf: None }
    }

    /// Lets it go to disk between two calls of its operator. That must then [`Sorted::fetch`] each key before it
    /// uses it, and cannot count on their order.
    #[must_use]
    pub fn spillable(self) -> Self {
        Self { may_spill: true, ..self }
    }

    /// Brings a key into memory, if it is on disk.
    pub fn fetch(&mut self, key: &[u8]) {
        let shelf = self.shelf.as_ref().filter(|_| !self.entries.contains_key(key));
        if let Some(value) = shelf.and_then(|shelf| shelf.get(key)) {
            self.load(Entry { pane: 0, group: self.grouping.group(key), key, value: &value });
        }
    }

    /// A key's value.
    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.entries.get(key).map(|stored| &*stored.value)
    }

    /// The entries whose keys start with `prefix`, in order.
    pub fn with_prefix(&self, prefix: &[u8]) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> + use<'_> {
        let mut after = prefix[..prefix.iter().rposition(|&byte| byte != 0xFF).map_or(0, |at| at + 1)].to_vec();
        after.last_mut().into_iter().for_each(|last| *last += 1);
        let end = if after.is_empty() { Bound::Unbounded } else { Bound::Excluded(&after[..]) };
        self.entries.range::<[u8], _>((Bound::Included(prefix), end)).map(|(key, stored)| (&**key, &*stored.value))
    }

    /// The entry with the least key.
    pub fn first(&self) -> Option<(&[u8], &[u8])> {
        self.entries.first_key_value().map(|(key, stored)| (&**key, &*stored.value))
    }

    /// Sets a key's value.
    pub fn insert(&mut self, key: &[u8], value: Box<[u8]>) {
        self.bytes += value.len();
        let stored = self.entries.entry(key.into()).or_insert_with(|| {
            self.bytes += key.len() + ENTRY_OVERHEAD;
            Stored { value: Box::default(), changed: false, saved: false }
        });
        self.bytes -= std::mem::replace(&mut stored.value, value).len();
        if !std::mem::replace(&mut stored.changed, true) {
            self.changed.push(key);
        }
        // Without checkpoints nothing else would ever shorten the list.
        if self.changed.len() > 4 * self.entries.len() + 1024 {
            self.changed.clear();
            self.entries.iter().filter(|(_, stored)| stored.changed).for_each(|(key, _)| self.changed.push(key));
        }
    }

    /// Removes a key and returns its value.
    pub fn remove(&mut self, key: &[u8]) -> Option<Box<[u8]>> {
        let stored = self.entries.remove(key)?;
        self.bytes -= key.len() + stored.value.len() + ENTRY_OVERHEAD;
        if stored.saved {
            self.removed.push(key);
            self.shelf.iter_mut().for_each(|shelf| shelf.remove(key));
        }
        Some(stored.value)
    }
}

impl State for Sorted {
    fn load(&mut self, entry: Entry<'_>) {
        self.bytes += entry.key.len() + entry.value.len() + ENTRY_OVERHEAD;
        self.entries.insert(entry.key.into(), Stored { value: entry.value.into(), changed: false, saved: true });
    }

    fn save(&mut self, changes: &mut Changes, _: ThreadId) {
        for key in std::mem::take(&mut self.removed).iter() {
            changes.delete(0, self.grouping.group(key), key);
        }
        for key in std::mem::take(&mut self.changed).iter() {
            if let Some(stored) = self.entries.get_mut(key).filter(|stored| stored.changed) {
                (stored.changed, stored.saved) = (false, true);
                changes.put(0, self.grouping.group(key), key, &stored.value);
            }
        }
    }

    fn bytes(&self) -> usize {
        self.bytes + self.changed.memory() + self.removed.memory()
    }

    fn spillable_bytes(&self) -> usize {
        if self.may_spill && Shelf::suits(self.shelf.as_ref(), self.bytes, self.entries.len()) { self.bytes } else { 0 }
    }

    fn spill(&mut self, store: &ColdStore) {
        let (shelf, entries) = (self.shelf.get_or_insert_with(|| Shelf::new(store)), std::mem::take(&mut self.entries));
        shelf.put_all(entries.iter(), |(key, _)| key, |(_, stored), out| out.extend_from_slice(&stored.value));
        self.bytes = 0;
    }
}

/// Maps signed to unsigned numbers so that their order is kept. It is its own inverse.
#[inline]
pub fn order_preserving(number: i64) -> i64 {
    number ^ i64::MIN
}

/// Keys that fall due at a time, on whichever clock the operator follows. A key may have timers at several times.
pub struct Timers(Sorted);

impl Timers {
    /// No timers yet. `grouping` is that of the keys.
    pub fn new(grouping: Grouping) -> Self {
        Self(Sorted::new(Grouping::Custom(Arc::new(move |stored| grouping.group(&stored[8..])))))
    }

    fn stored(time: i64, key: &[u8]) -> Vec<u8> {
        [&order_preserving(time).to_be_bytes(), key].concat()
    }

    /// Sets a timer. Setting it again changes nothing.
    pub fn set(&mut self, time: i64, key: &[u8]) {
        self.0.insert(&Self::stored(time, key), Box::default());
    }

    /// Removes a timer, if it is set.
    pub fn cancel(&mut self, time: i64, key: &[u8]) {
        self.0.remove(&Self::stored(time, key));
    }

    /// When the earliest timer is due.
    #[inline]
    pub fn next(&self) -> Option<i64> {
        Some(order_preserving(i64::from_be_bytes(*self.0.first()?.0.first_chunk()?)))
    }

    /// Removes and returns the earliest timer, if it is due by `clock`. Ties come in the order of their keys.
    pub fn pop_due(&mut self, clock: i64) -> Option<(i64, Vec<u8>)> {
        let time = self.next().filter(|&time| time <= clock)?;
        let mut stored = self.0.first()?.0.to_vec();
        self.0.remove(&stored);
        stored.drain(..8);
        Some((time, stored))
    }
}

impl State for Timers {
    fn load(&mut self, entry: Entry<'_>) {
        self.0.load(entry);
    }

    fn save(&mut self, changes: &mut Changes, thread: ThreadId) {
        self.0.save(changes, thread);
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }
}
