//! Fetches artifacts on threads of their own, so that slow storage delays no restart of another job.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use downpour_engine::Error;

use crate::artifact::Cache;
use crate::model::Artifact;
use crate::signal::Signal;

const RETRY_AFTER: Duration = Duration::from_secs(5);

struct Fetch {
    started_at: Duration,
    result: Arc<OnceLock<Result<PathBuf, Error>>>,
}

pub struct Fetcher {
    pub cache: Cache,
    done: Signal,
    fetches: BTreeMap<String, Fetch>,
}

impl Fetcher {
    pub fn new(cache: Cache, done: Signal) -> Self {
        Self { cache, done, fetches: BTreeMap::new() }
    }

    /// Starts to fetch what is missing of these, and forgets all others.
    pub fn want<'a>(&mut self, artifacts: impl Iterator<Item = &'a Artifact>, now: Duration) {
        let wanted: BTreeMap<_, _> = artifacts.map(|artifact| (&artifact.hash, artifact)).collect();
        self.fetches.retain(|hash, fetch| match fetch.result.get() {
            None => true,
            Some(Ok(folder)) => wanted.contains_key(hash) && folder.is_dir(),
            Some(Err(_)) => wanted.contains_key(hash) && now - fetch.started_at < RETRY_AFTER,
        });
        for (hash, artifact) in wanted {
            self.fetches.entry(hash.clone()).or_insert_with(|| {
                let fetch = Fetch { started_at: now, result: Arc::default() };
                let (cache, artifact) = (self.cache.clone(), artifact.clone());
                let (result, done) = (Arc::clone(&fetch.result), self.done.clone());
                std::thread::spawn(move || {
                    let _ = result.set(cache.fetch(&artifact).map_err(Error::from));
                    done.raise();
                });
                fetch
            });
        }
    }

    /// `None` while it is under way.
    pub fn result(&self, hash: &str) -> Option<&Result<PathBuf, Error>> {
        self.fetches.get(hash)?.result.get()
    }

    /// The hashes that are here, and those that could not be had.
    pub fn results(&self) -> (BTreeSet<String>, BTreeMap<String, Error>) {
        let done = self.fetches.keys().filter_map(|hash| Some((hash.clone(), self.result(hash)?)));
        let fetched = done.clone().filter(|(_, result)| result.is_ok()).map(|(hash, _)| hash).collect();
        (fetched, done.filter_map(|(hash, result)| Some((hash, result.clone().err()?))).collect())
    }
}
