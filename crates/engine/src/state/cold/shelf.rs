//! One piece of state's keys in a [`ColdStore`].

use std::ops::{Bound, ControlFlow, Deref};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use lsm_tree::{AbstractTree, Guard, UserValue};
use smallvec::SmallVec;

use super::ColdStore;
use super::tree::NEWEST;
use crate::checkpoint::segment::{put_bytes, take_bytes};

/// The tree takes keys of under 64 KiB. A longer one is cut here and given its hash, and stands whole in its value.
const KEY_BYTES_MAX: usize = 60_000;
/// Fewer entries than this are not worth a file of their own.
const FILE_ENTRIES_MIN: usize = 256;
const PAGE_BYTES: usize = 512 << 10;
/// A value of this size that comes back was a waste to put away.
const BULKY_BYTES: usize = 64 << 10;

/// Values on disk, in the order of their keys. Dropping it frees them.
pub struct Shelf {
    store: ColdStore,
    space: u64,
    seed: u64,
    /// The bulky values read since the last [`Shelf::put_all`].
    bulky_bytes: AtomicUsize,
}

/// How far the pages of a [`Shelf`] have been read.
#[derive(Default)]
pub struct Bookmark(Option<Vec<u8>>);

/// What a [`Shelf`] has for a key.
pub struct Value {
    stored: UserValue,
    start: usize,
}

impl Deref for Value {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.stored[self.start..]
    }
}

type Stored = SmallVec<[u8; 128]>;

impl Shelf {
    /// An empty shelf.
    pub fn new(store: &ColdStore) -> Self {
        Self { store: store.clone(), space: store.tree().new_space(), seed: fastrand::u64(..), bulky_bytes: 0.into() }
    }

    fn stored(&self, key: &[u8]) -> Stored {
        let mut stored = Stored::from_slice(&self.space.to_be_bytes());
        stored.extend_from_slice(&key[..key.len().min(KEY_BYTES_MAX)]);
        if key.len() > KEY_BYTES_MAX {
            stored.extend_from_slice(&xxhash_rust::xxh3::xxh3_128_with_seed(key, self.seed).to_be_bytes());
        }
        stored
    }

    /// The key and value of what the tree holds.
    fn entry<'a>(stored: &'a [u8], mut value: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        match &stored[size_of::<u64>()..] {
            key if key.len() <= KEY_BYTES_MAX => (key, value),
            _ => (take_bytes(&mut value).expect("a long key starts its value"), value),
        }
    }

    /// Reads a key's value, if it has one.
    pub fn get(&self, key: &[u8]) -> Option<Value> {
        let stored = self.stored(key);
        let value = self.store.check(self.store.tree().lsm.get(&stored, NEWEST))?;
        if value.len() >= BULKY_BYTES {
            self.bulky_bytes.fetch_add(value.len(), Relaxed);
        }
        Some(Value { start: value.len() - Self::entry(&stored, &value).1.len(), stored: value })
    }

    /// Removes a key.
    pub fn remove(&mut self, key: &[u8]) {
        self.store.check(self.store.tree().write(&self.stored(key), None));
    }

    /// Sets the values of some entries, whose keys differ. `write` appends an entry's value.
    pub fn put_all<'k, E: Copy>(
        &mut self,
        entries: impl Iterator<Item = E>,
        key_of: impl Fn(E) -> &'k [u8],
        mut write: impl FnMut(E, &mut Vec<u8>),
    ) {
        let (tree, mut value) = (self.store.tree(), Vec::new());
        let entries = self.sorted(entries, &key_of);
        let mut file = (entries.len() >= FILE_ENTRIES_MIN).then(|| self.store.check(tree.lsm.ingestion()));
        for (_, entry) in entries {
            let key = key_of(entry);
            value.clear();
            if key.len() > KEY_BYTES_MAX {
                put_bytes(&mut value, key);
            }
            write(entry, &mut value);
            self.store.check(match &mut file {
                Some(file) => file.write(&self.stored(key)[..], &value[..]),
                None => tree.write(&self.stored(key), Some(&value)),
            });
        }
        if let Some(file) = file {
            self.store.check(file.finish().and_then(|()| tree.file_added()));
        }
        self.bulky_bytes.store(0, Relaxed);
    }

    /// In the tree's order, each with a number of no further use. Most comparisons are settled by the first bytes in which keys differ, which spares loads.
    pub fn sorted<'k, E: Copy>(
        &self,
        entries: impl Iterator<Item = E>,
        key_of: impl Fn(E) -> &'k [u8],
    ) -> Vec<(u64, E)> {
        let mut entries: Vec<(u64, E)> = entries.map(|entry| (0, entry)).collect();
        let shared = |a: &'k [u8], b: &'k [u8]| &a[..a.iter().zip(b).take_while(|(a, b)| a == b).count()];
        let common = entries.iter().map(|&(_, entry)| key_of(entry)).reduce(shared).map_or(0, <[u8]>::len);
        let common = common.min(KEY_BYTES_MAX - 8);
        for (start, entry) in &mut entries {
            let (rest, mut bytes) = (&key_of(*entry)[common..], [0; 8]);
            bytes[..rest.len().min(8)].copy_from_slice(&rest[..rest.len().min(8)]);
            *start = u64::from_be_bytes(bytes);
        }
        let stored = |entry| self.stored(key_of(entry));
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| stored(a.1).cmp(&stored(b.1))));
        entries
    }

    /// Shows the next page of keys and values, in order. Returns `false` if there was none.
    pub fn read_page(&self, bookmark: &mut Bookmark, mut visit: impl FnMut(&[u8], &[u8])) -> bool {
        let (from, mut bytes) =
            (bookmark.0.clone().map_or(Bound::Included(self.stored(&[]).into_vec()), Bound::Excluded), 0);
        self.scan(from, |stored, value| {
            let (key, value) = Self::entry(stored, value);
            visit(key, value);
            bytes += stored.len() + value.len();
            let last = bookmark.0.get_or_insert_default();
            last.clear();
            last.extend_from_slice(stored);
            if bytes < PAGE_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        bytes > 0
    }

    /// Shows the values of the keys from `start` up to `end`.
    pub fn read_between(&self, start: &[u8], end: &[u8], mut visit: impl FnMut(&[u8])) {
        self.scan(Bound::Included(self.stored(start).into_vec()), |stored, value| match Self::entry(stored, value) {
            (key, value) if key < end => {
                visit(value);
                ControlFlow::Continue(())
            }
            _ => ControlFlow::Break(()),
        });
    }

    fn scan(&self, from: Bound<Vec<u8>>, mut visit: impl FnMut(&[u8], &[u8]) -> ControlFlow<()>) {
        let range = (from, Bound::Excluded((self.space + 1).to_be_bytes().to_vec()));
        let _ = self.store.tree().lsm.range(range, NEWEST, None).try_for_each(|entry| {
            let (stored, value) = self.store.check(entry.into_inner());
            visit(&stored, &value)
        });
    }

    /// Whether state of `bytes` in memory, with so many keys, is worth putting on its shelf. It is not if most of it
    /// is in a few large values, which the next rows would only bring back.
    pub fn suits(shelf: Option<&Self>, bytes: usize, keys: usize) -> bool {
        keys > 0
            && bytes / keys < 256 * BULKY_BYTES
            && shelf.is_none_or(|shelf| shelf.bulky_bytes.load(Relaxed) < bytes / 8)
    }
}

impl Drop for Shelf {
    fn drop(&mut self) {
        self.store.tree().drop_space(self.space);
    }
}
