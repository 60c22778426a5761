//! The simplest store.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Failure, Store, Write};

/// A store that lasts as long as the process, for tests. Clones share their contents.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<Contents>>);

#[derive(Debug, Default)]
struct Contents {
    values: BTreeMap<String, String>,
    owner: Option<String>,
}

impl MemoryStore {
    /// What it holds.
    pub fn values(&self) -> BTreeMap<String, String> {
        self.0.lock().values.clone()
    }

    /// Sets a value, as another program would.
    pub fn insert(&self, key: &str, value: &str) {
        self.0.lock().values.insert(key.into(), value.into());
    }
}

impl Store for MemoryStore {
    fn get(&mut self, keys: &[String]) -> Result<Vec<Option<String>>, Failure> {
        let contents = self.0.lock();
        Ok(keys.iter().map(|key| contents.values.get(key).cloned()).collect())
    }

    fn put(&mut self, write: &Write<'_>) -> Result<bool, Failure> {
        let mut contents = self.0.lock();
        if contents.owner.as_deref() != Some(write.owner) {
            return Ok(false);
        }
        for (key, value) in write.entries {
            match value {
                Some(value) => contents.values.insert(key.clone(), value.clone()),
                None => contents.values.remove(key),
            };
        }
        Ok(true)
    }

    fn scan(&mut self, visit: &mut dyn FnMut(&str, &str)) -> Result<(), Failure> {
        self.0.lock().values.iter().for_each(|(key, value)| visit(key, value));
        Ok(())
    }

    fn owner(&mut self) -> Result<Option<String>, Failure> {
        Ok(self.0.lock().owner.clone())
    }

    fn claim(&mut self, old: Option<&str>, new: &str) -> Result<bool, Failure> {
        let mut contents = self.0.lock();
        let is_unchanged = contents.owner.as_deref() == old;
        if is_unchanged {
            contents.owner = Some(new.into());
        }
        Ok(is_unchanged)
    }
}
