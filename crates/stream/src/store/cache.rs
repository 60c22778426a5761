//! A store as the job sees it: the values of batches that are not written yet, over a cache, over the store.

use std::collections::HashMap;
use std::sync::OnceLock;

use downpour_connectors::outage::Patience;
use downpour_engine::query::QueryError;
use downpour_engine::state::{KeyedRows, Rows};
use downpour_engine::{Error, Result};
use parking_lot::Mutex;

use super::value::Kind;
use super::{Failure, KEYS_AT_ONCE_MAX, KeyLayout, Store, Stored};
use crate::packed::{Check, Value};
use crate::query::{Readable, Request};

#[derive(Default)]
pub struct Cache {
    /// Each with the transaction that made it. They stay until the store has them.
    unwritten: HashMap<String, (u64, String)>,
    /// When the recent keys fill half of the cache, they replace the older ones.
    recent: HashMap<String, Option<String>>,
    older: HashMap<String, Option<String>>,
    keys_max: usize,
}

impl Cache {
    fn get(&mut self, key: &str) -> Option<Option<String>> {
        if let Some((_, value)) = self.unwritten.get(key) {
            return Some(Some(value.clone()));
        }
        self.recent.get(key).cloned().or_else(|| {
            let (key, value) = self.older.remove_entry(key)?;
            self.remember(key, value.clone());
            Some(value)
        })
    }

    fn remember(&mut self, key: String, value: Option<String>) {
        self.older.remove(&key);
        if self.keys_max > 0 {
            if self.recent.len() >= self.keys_max.div_ceil(2) && !self.recent.contains_key(&key) {
                self.older = std::mem::take(&mut self.recent);
            }
            self.recent.insert(key, value);
        }
    }

    /// Takes in a whole batch.
    pub fn hold(&mut self, txid: u64, entries: impl Iterator<Item = (String, String)>) {
        self.unwritten.extend(entries.map(|(key, value)| (key, (txid, value))));
    }

    /// Notes that the store has a key's value as of `txid`.
    pub fn written(&mut self, key: &str, txid: u64) {
        if self.unwritten.get(key).is_some_and(|&(made_by, _)| made_by <= txid)
            && let Some((key, (_, value))) = self.unwritten.remove_entry(key)
        {
            self.remember(key, Some(value));
        }
    }
}

/// Shared by a state's updater, its sink and queries. Whoever needs both locks takes the cache's first.
pub struct Backing {
    pub name: String,
    pub kind: Kind,
    pub check: Check,
    pub committed_txid: Option<u64>,
    pub store: Mutex<Box<dyn Store>>,
    pub cache: Mutex<Cache>,
    /// Set once this process may read: what is added to a batch's number to give its transaction's.
    pub txid_base: OnceLock<u64>,
    layout: KeyLayout,
}

impl Backing {
    pub fn new(name: &str, Stored { store, kind, cache_keys, committed_txid }: Stored, check: Check) -> Self {
        Self {
            name: name.into(),
            kind,
            check,
            committed_txid,
            layout: store.key_layout(),
            store: Mutex::new(store),
            cache: Mutex::new(Cache { keys_max: cache_keys, ..Cache::default() }),
            txid_base: OnceLock::new(),
        }
    }

    pub fn open(&self) -> Result<()> {
        self.store.lock().open().map_err(|failure| match failure {
            Failure::Passing(cause) => Error::new(format!("cannot reach the store: {cause}")),
            Failure::Lasting(error) => error,
        })
    }

    /// The store's key for a packed one.
    pub fn key(&self, packed: &[u8]) -> String {
        let text = |(_, field)| if let Value::None = field { "null".into() } else { Value::to_string(&field) };
        (self.layout)(&Value::of(packed).fields().into_iter().map(text).collect::<Vec<_>>())
    }

    /// Calls the store until it answers.
    pub fn persist<T>(
        &self,
        patience: &Patience,
        mut call: impl FnMut(&mut dyn Store) -> Result<T, Failure>,
    ) -> Result<T> {
        patience.persist(&format!("reach the store of \"{}\"", self.name), || call(&mut **self.store.lock()))
    }

    pub fn unreadable(&self, key: &str, text: &str, why: &str) -> Error {
        let shown: String = text.chars().take(100).collect();
        Error::new(format!("the store holds {shown} for the key {key:?}, but {why}"))
            .hint("check the kind of value and its type, and that nothing else uses this part of the store")
    }

    /// The packed value in a key's stored text.
    pub fn current(&self, key: &str, text: Option<&str>) -> Result<Option<Vec<u8>>> {
        text.map_or(Ok(None), |text| {
            self.kind.current(text, self.check).map_err(|why| self.unreadable(key, text, &why))
        })
    }

    /// For the updater. Only it changes values, so it need not keep queries waiting while it asks the store.
    pub fn fetch(&self, keys: &[String], patience: &Patience) -> Result<Vec<Option<String>>> {
        let cached = self.cache.lock().get_all(keys);
        let (values, fetched) = fill(keys, cached, |missing| self.persist(patience, |store| get(store, missing)))?;
        let mut cache = self.cache.lock();
        fetched.into_iter().for_each(|(key, value)| cache.remember(key, value));
        Ok(values)
    }
}

impl Cache {
    fn get_all(&mut self, keys: &[String]) -> Vec<Option<Option<String>>> {
        keys.iter().map(|key| self.get(key)).collect()
    }
}

fn get(store: &mut dyn Store, keys: &[String]) -> Result<Vec<Option<String>>, Failure> {
    let values = store.get(keys)?;
    if values.len() != keys.len() {
        return Err(Error::new(format!("the store gave {} values for {} keys", values.len(), keys.len())).into());
    }
    Ok(values)
}

type Entries = Vec<(String, Option<String>)>;

/// Every key's value, and the entries that had to be fetched.
fn fill<E>(
    keys: &[String],
    cached: Vec<Option<Option<String>>>,
    mut fetch: impl FnMut(&[String]) -> Result<Vec<Option<String>>, E>,
) -> Result<(Vec<Option<String>>, Entries), E> {
    let missing: Vec<String> =
        keys.iter().zip(&cached).filter(|(_, value)| value.is_none()).map(|(key, _)| key.clone()).collect();
    let mut fetched = Vec::new();
    for keys in missing.chunks(KEYS_AT_ONCE_MAX) {
        fetched.extend(fetch(keys)?);
    }
    let mut rest = fetched.iter().cloned();
    let values = cached.into_iter().map(|value| value.or_else(|| rest.next()).flatten()).collect();
    Ok((values, missing.into_iter().zip(fetched).collect()))
}

impl Readable for Backing {
    fn read(&self, request: &Request<'_>, wanted: Option<&Rows>) -> Result<KeyedRows, QueryError> {
        let failed = |why: &dyn std::fmt::Display| QueryError::Invalid(format!("cannot read \"{}\": {why}", self.name));
        let wanted = wanted.ok_or_else(|| failed(&"a state in an outside store is read by key only"))?;
        self.txid_base.get().ok_or_else(|| failed(&"only the job's first worker reads its store"))?;
        let keys: Vec<String> = wanted.iter().map(|key| self.key(key)).collect();
        let overdue = || QueryError::Deadline(request.timeout);
        // While the cache is held no batch comes in, so the store has nothing newer for the keys that it lacks.
        let mut cache = self.cache.try_lock_for(request.time_left()).ok_or_else(overdue)?;
        let (values, fetched) = fill(&keys, cache.get_all(&keys), |missing| {
            let mut store = self.store.try_lock_for(request.time_left()).ok_or_else(overdue)?;
            get(&mut **store, missing).map_err(|failure| match failure {
                Failure::Passing(cause) => failed(&cause),
                Failure::Lasting(error) => failed(&error),
            })
        })?;
        fetched.into_iter().for_each(|(key, value)| cache.remember(key, value));
        drop(cache);
        let mut found = KeyedRows::default();
        for ((packed, key), text) in wanted.iter().zip(&keys).zip(values) {
            if let Some(value) = self.current(key, text.as_deref()).map_err(|error| failed(&error))? {
                found.keys.push(packed);
                found.rows.push(&value);
            }
        }
        Ok(found)
    }
}
