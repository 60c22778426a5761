//! The part of a task's state that is on disk.
//!
//! A key is looked up by a borrowed form, which can be hashed but not stored. So the disk has a *bucket* for each hash,
//! with all keys that share it. A bucket is read whole, and is then in memory until everything goes to disk again.

use std::hash::{BuildHasher, Hash};

use downpour_engine::state::ColdStore;
use downpour_engine::state::cold::{Bookmark, Shelf};
use elsa::FrozenMap;
use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;

/// What a bucket in memory costs beyond its entries.
const BUCKET_BYTES: usize = 48;
/// Values are measured by storing them, which is done for one call in so many.
const MEASURE_EVERY: usize = 64;

pub struct Cold<K, V> {
    store: ColdStore,
    bytes_max: usize,
    shelf: Option<Shelf>,
    hasher: RandomState,
    /// Buckets that have only been read. References to their entries live as long as one to the state does.
    read: FrozenMap<u64, Vec<(K, V)>, RandomState>,
    /// Buckets whose entries are among the state's own.
    taken: HashSet<u64>,
    decode: fn(&[u8]) -> Vec<(K, V)>,
    calls: usize,
    /// About how large a key and its value are when stored.
    stored_bytes: usize,
}

impl<K: Eq + Hash, V> Cold<K, V> {
    fn bucket(&self, hash: u64) -> &[(K, V)] {
        let Some(shelf) = self.shelf.as_ref().filter(|_| !self.taken.contains(&hash)) else { return &[] };
        let read =
            || self.read.insert(hash, shelf.get(&hash.to_be_bytes()).as_deref().map(self.decode).unwrap_or_default());
        self.read.get(&hash).unwrap_or_else(read)
    }

    /// The entries on disk that may have this key.
    pub fn candidates(&self, key: impl Hash) -> &[(K, V)] {
        self.bucket(self.hasher.hash_one(key))
    }

    /// Moves those entries to `entries`, to be changed there.
    pub fn take(&mut self, key: impl Hash, entries: &mut HashMap<K, V>) {
        let Some(shelf) = &self.shelf else { return };
        let hash = self.hasher.hash_one(key);
        if self.taken.insert(hash) {
            let read = self.read.as_mut().remove(&hash);
            entries.extend(
                read.or_else(|| shelf.get(&hash.to_be_bytes()).as_deref().map(self.decode)).into_iter().flatten(),
            );
        }
    }

    /// Reads every entry that is only on disk.
    pub fn all(&self) -> Vec<&(K, V)> {
        let (mut bookmark, mut all) = (Bookmark::default(), Vec::new());
        let mut add = |hash: &[u8], bucket: &[u8]| {
            let hash = u64::from_be_bytes(hash.try_into().expect("a bucket is named by its hash"));
            if !self.taken.contains(&hash) {
                all.extend(self.read.get(&hash).unwrap_or_else(|| self.read.insert(hash, (self.decode)(bucket))));
            }
        };
        while self.shelf.as_ref().is_some_and(|shelf| shelf.read_page(&mut bookmark, &mut add)) {}
        all
    }
}

impl<K: Eq + Hash + Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> Cold<K, V> {
    pub fn new(store: ColdStore, bytes_max: usize) -> Self {
        let (hasher, read, taken) = Default::default();
        let decode = |bucket: &[u8]| {
            rmp_serde::from_slice(bucket).unwrap_or_else(|error| {
                downpour_engine::Error::new(format!("the state's types cannot read what they wrote: {error}")).raise()
            })
        };
        Self { store, bytes_max, shelf: None, hasher, read, taken, decode, calls: 0, stored_bytes: 0 }
    }

    /// Whether the state holds too much. `changed` is an entry that has just been set, if any has.
    pub fn is_needed(&mut self, entries: usize, changed: Option<(&K, &V)>) -> Result<bool> {
        if let Some(entry) = changed {
            if self.calls.is_multiple_of(MEASURE_EVERY) {
                let (bytes, weight) = (rmp_serde::to_vec(&entry)?.len(), (self.calls / MEASURE_EVERY).min(15));
                self.stored_bytes = (self.stored_bytes * weight + bytes).div_ceil(weight + 1);
            }
            self.calls += 1;
        }
        // A hash table is often half empty, and what is on the heap takes more than its stored form.
        let (entry_bytes, read) = (2 * (size_of::<(K, V)>() + self.stored_bytes), self.read.as_mut().len());
        Ok((entries + read) * entry_bytes + (read + self.taken.len()) * BUCKET_BYTES > self.bytes_max)
    }

    /// Puts all of `entries` on disk.
    pub fn spill(&mut self, entries: &mut HashMap<K, V>) -> Result {
        let mut hashed: Vec<_> =
            entries.iter().map(|entry| (self.hasher.hash_one(entry.0).to_be_bytes(), entry)).collect();
        hashed.sort_unstable_by_key(|(hash, _)| *hash);
        let (shelf, mut outcome) = (self.shelf.get_or_insert_with(|| Shelf::new(&self.store)), Ok(()));
        let write = |bucket: &[(_, (&K, &V))], out: &mut Vec<u8>| {
            let entries: Vec<_> = bucket.iter().map(|&(_, entry)| entry).collect();
            outcome = std::mem::replace(&mut outcome, Ok(())).and(rmp_serde::encode::write_named(out, &entries));
        };
        shelf.put_all(hashed.chunk_by(|a, b| a.0 == b.0), |bucket| &bucket[0].0, write);
        outcome?;
        hashed.iter().for_each(|(hash, _)| _ = self.taken.remove(&u64::from_be_bytes(*hash)));
        self.taken.iter().for_each(|emptied| shelf.remove(&emptied.to_be_bytes()));
        (*entries, self.read, self.taken) = Default::default();
        Ok(())
    }
}
