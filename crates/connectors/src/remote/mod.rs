//! S3 and HDFS, for files and for checkpoints.
//!
//! A [`Site`] is a URL with its options. Connecting gives a [`Remote`], which blocks, waits out outages, and leaves
//! each single attempt to a [`Store`]. Until a store has answered once nothing is waited for, so a wrong address fails.

mod checkpoints;
mod early;
mod file;
#[cfg(feature = "hdfs")]
mod hdfs;
#[cfg(any(feature = "hdfs", feature = "s3"))]
mod objects;
#[cfg(feature = "s3")]
mod s3;
mod site;
mod store;

use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use bytes::Bytes;
pub use checkpoints::CheckpointUrl;
use downpour_engine::job::Notify;
use downpour_engine::{Error, Result};
pub(crate) use early::EarlyUpload;
pub(crate) use file::RemoteFile;
use parking_lot::RwLock;
pub(crate) use site::{Kind, Site, scheme};
use store::{Attempt, Creation, Store};
pub(crate) use store::{Listed, Object};

use crate::outage::{Failure, Patience};

type IsStopping = Box<dyn Fn() -> bool + Send + Sync>;

/// A bucket, or a file system. Keys have no `/` at either end.
pub(crate) struct Remote {
    store: Box<dyn Store>,
    pub site: Site,
    watchers: RwLock<(Patience, IsStopping)>,
}

impl Remote {
    fn new(store: Box<dyn Store>, site: Site) -> Result<Self> {
        store.check(&site.fixed_folder()).map_err(|failure| {
            match failure {
                Failure::Passing(cause) => Error::new(cause).hint(site.address_hint()),
                Failure::Lasting(error) => error,
            }
            .within(format!("cannot use {}", site.url(&site.key)))
        })?;
        let watchers = RwLock::new((site.patience.clone(), Box::new(|| false) as IsStopping));
        Ok(Self { store, site, watchers })
    }

    /// Says whom to tell of outages, and when to stop waiting for their end.
    pub fn watch(&self, notify: Notify, is_stopping: impl Fn() -> bool + Send + Sync + 'static) {
        let mut watchers = self.watchers.write();
        (watchers.0.notify, watchers.1) = (notify, Box::new(is_stopping));
    }

    fn persist<T>(&self, verb: &str, key: &str, mut attempt: impl FnMut(&dyn Store) -> Attempt<T>) -> Result<T> {
        let (doing, watchers) = (format!("{verb} {}", self.site.url(key)), self.watchers.read());
        let lasting = |error: Error| Failure::Lasting(error.within(format!("cannot {doing}")));
        watchers.0.persist(&doing, || match attempt(&*self.store) {
            Err(Failure::Passing(cause)) if watchers.1() => Err(lasting(Error::new(cause))),
            Err(Failure::Lasting(error)) => Err(lasting(error)),
            outcome => outcome,
        })
    }

    /// What lies directly in a folder and has a name that starts with `prefix`. It may stop after `enough` names.
    pub fn list(&self, folder: &str, prefix: &str, enough: usize) -> Result<Listed> {
        self.persist("list", folder, |store| store.list(folder, prefix, enough))
    }

    pub fn head(&self, key: &str) -> Result<Option<Object>> {
        self.persist("read", key, |store| store.head(key))
    }

    /// Writes part of a local file as an object: whole or not at all, durably, and over any other.
    pub fn upload(&self, key: &str, file: &File, range: Range<u64>) -> Result<()> {
        let parts = store::parts(range);
        self.persist("write", key, |store| {
            store.upload(key, &mut parts.iter().map(|part| store::read_part(file, part)))
        })
    }

    /// Writes an object unless its name is taken, which only one of any number of rivals finds it not to be.
    pub fn create(&self, key: &str, pieces: Vec<Bytes>) -> Result<bool> {
        let mut creation = Creation { pieces, nonce: format!("{:032x}", fastrand::u128(..)), is_in_doubt: false };
        self.persist("write", key, |store| store.create(key, &mut creation))
    }

    /// Returns `false` if there was nothing to move, which may be because an attempt that seemed to fail did not.
    pub fn rename(&self, from: &str, to: &str) -> Result<bool> {
        self.persist("publish", to, |store| store.rename(from, to))
    }

    /// Removes an object, if it exists.
    pub fn remove(&self, key: &str) -> Result<()> {
        self.persist("delete", key, |store| store.remove(key))
    }

    /// Removes a folder and all that is in it, if it exists.
    pub fn remove_folder(&self, key: &str) -> Result<()> {
        self.persist("delete", key, |store| store.remove_folder(key))
    }
}

/// The key of `name` in `folder`, either of which may be empty.
pub(crate) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || name.is_empty() { format!("{folder}{name}") } else { format!("{folder}/{name}") }
}

/// Does `work` for each item on up to `threads` threads, since a request mostly waits. The first failure ends it.
pub(crate) fn at_once<T: Sync, R: Send, E: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    if threads.min(items.len()) <= 1 {
        return items.iter().map(work).collect();
    }
    let (next, has_failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let share = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let indexes = indexes.take_while(|&index| index < items.len() && !has_failed.load(Relaxed));
        indexes.map(|index| (index, work(&items[index]).inspect_err(|_| has_failed.store(true, Relaxed)))).collect()
    };
    let mut done: Vec<(usize, Result<R, E>)> = thread::scope(|scope| {
        let shares: Vec<_> = (0..threads.min(items.len())).map(|_| scope.spawn(share)).collect();
        let joined = shares.into_iter().map(|share| share.join());
        joined.flat_map(|share| -> Vec<_> { share.unwrap_or_else(|panic| std::panic::resume_unwind(panic)) }).collect()
    });
    done.sort_by_key(|&(index, _)| index);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}
