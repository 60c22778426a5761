//! Records who changed what, or tried to: all of it in this gateway's file, and the newest in the store for all.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use downpour_cluster::model::random_hex;
use downpour_cluster::store::{self, Store, TRANSACTION_STEPS_MAX, Write};
use downpour_engine::time::now;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::keyring::{decode, encode};

const FOLDER: &str = "audit";
/// In the store, and in memory while there is none.
pub const CHANGES_MAX: usize = 1000;
const ACTION_LENGTH_MAX: usize = 300;

/// One entry of the audit log. It never holds a request's body.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    /// When it was answered, in epoch milliseconds.
    pub time: i64,
    /// A token's name, or a principal.
    pub caller: String,
    /// The IP address that it came from.
    pub address: String,
    /// The method and the path, or the Thrift call.
    pub action: String,
    /// The HTTP status, or the one that a Thrift call would have had.
    pub outcome: u16,
}

/// In a response's extensions, names what was changed if the path does not.
#[derive(Clone)]
pub struct Subject(pub String);

pub struct Audit {
    file: Option<PathBuf>,
    store: Option<Arc<dyn Store>>,
    /// What the store does not have yet, by keys that sort by time.
    waiting: Mutex<BTreeMap<String, Change>>,
    /// Counts the changes, which orders those of one millisecond.
    count: Mutex<u64>,
}

impl Audit {
    pub fn new(file: Option<PathBuf>, store: Option<Arc<dyn Store>>) -> io::Result<Self> {
        file.as_deref().map(open).transpose()?;
        Ok(Self { file, store, waiting: Mutex::default(), count: Mutex::default() })
    }

    /// Blocks on the file, but not on the store.
    pub fn record(&self, caller: &str, address: &str, action: &str, outcome: u16) {
        let mut count = self.count.lock();
        *count += 1;
        let action = action.chars().take(ACTION_LENGTH_MAX).collect();
        let change = Change { time: now(), caller: caller.into(), address: address.into(), action, outcome };
        let line = [encode(&change), b"\n".into()].concat();
        let append = |path| open(path).and_then(|mut file| file.write_all(&line));
        if let Err(error) = self.file.as_deref().map(append).transpose() {
            tracing::error!("{error}; it lacks {}", String::from_utf8_lossy(&line).trim_end());
        }
        let mut waiting = self.waiting.lock();
        waiting.insert(format!("{FOLDER}/{:015}-{count:012}-{}", change.time, random_hex(4)), change);
        if waiting.len() > CHANGES_MAX {
            waiting.pop_first();
        }
    }

    /// Moves what waits to the store, and removes the oldest there.
    pub fn share(&self) -> store::Result<()> {
        let waiting = self.waiting.lock().clone();
        let Some(store) = self.store.as_ref().filter(|_| !waiting.is_empty()) else { return Ok(()) };
        let write = |writes: Vec<_>| {
            writes.chunks(TRANSACTION_STEPS_MAX).try_for_each(|some| store.transact(&[], some).map(drop))
        };
        write(waiting.iter().map(|(key, change)| Write::Put(key.clone(), encode(change).into())).collect())?;
        self.waiting.lock().retain(|key, _| !waiting.contains_key(key));
        write(store.list(FOLDER)?.into_iter().rev().skip(CHANGES_MAX).map(|entry| Write::Delete(entry.key)).collect())
    }

    /// Newest first.
    pub fn newest(&self, count: usize) -> store::Result<Vec<Change>> {
        // This order misses none that is moved meanwhile.
        let mut changes = self.waiting.lock().clone();
        if let Some(store) = &self.store {
            changes.extend(store.list(FOLDER)?.iter().filter_map(|entry| Some((entry.key.clone(), decode(entry)?))));
        }
        Ok(changes.into_values().rev().take(count.min(CHANGES_MAX)).collect())
    }
}

/// It is opened for each line, so that it can be rotated at any time.
fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let opened = options.create(true).append(true).open(path);
    opened.map_err(|error| io::Error::other(format!("cannot write the audit log {}: {error}", path.display())))
}
