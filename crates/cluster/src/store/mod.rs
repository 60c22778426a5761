//! The small, consistent store that holds the cluster's truth: [`Embedded`] on one host, etcd or ZooKeeper on many.
//!
//! A key is `folder/name`, split at its last slash. Reads see every write that was answered before they began. There
//! are no leases, as a lease proves nothing to a process that was paused: a writer fences itself by making each write
//! conditional on the revision of a key that its successor would rewrite.

mod address;
mod embedded;
mod etcd;
mod replicated;
mod resolver;
#[cfg(feature = "zookeeper")]
mod zookeeper;

use std::sync::Arc;

use bytes::Bytes;

use self::address::{Address, Kind};
pub use self::embedded::Embedded;
use self::replicated::Replicated;
use crate::worker::TlsFiles;

/// The longest key, in bytes.
pub const KEY_BYTES_MAX: usize = 512;
/// The most that the keys and values of one transaction may hold. ZooKeeper takes little more.
pub const TRANSACTION_BYTES_MAX: usize = 768 << 10;
/// The most conditions and writes in one transaction. etcd takes little more.
pub const TRANSACTION_STEPS_MAX: usize = 100;

/// A key and what it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The whole key, with its folder.
    pub key: String,
    /// What was last put there.
    pub value: Bytes,
    /// Rises with each write of this key, also across its deletion.
    pub revision: u64,
}

/// What must hold for a transaction to happen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    /// There is no such key.
    Absent(String),
    /// The key exists, with this [`Entry::revision`].
    At(String, u64),
}

impl Condition {
    /// The key is still as a [`Store::get`] found it.
    pub fn unchanged(key: impl Into<String>, found: Option<&Entry>) -> Self {
        match found {
            Some(entry) => Self::At(key.into(), entry.revision),
            None => Self::Absent(key.into()),
        }
    }

    /// The key that it is about.
    pub fn key(&self) -> &str {
        let (Self::Absent(key) | Self::At(key, _)) = self;
        key
    }

    fn holds(&self, revision: Option<u64>) -> bool {
        match self {
            Self::Absent(_) => revision.is_none(),
            Self::At(_, expected) => revision == Some(*expected),
        }
    }
}

/// A change to one key. A transaction writes each key at most once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// Creates the key or replaces its value.
    Put(String, Bytes),
    /// Removes the key, if it is there.
    Delete(String),
}

impl Write {
    /// The key that it changes.
    pub fn key(&self) -> &str {
        let (Self::Put(key, _) | Self::Delete(key)) = self;
        key
    }
}

/// Why a call to the store failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// It may answer later. A write may or may not have happened.
    #[error("{0}")]
    Unavailable(String),
    /// Nothing happened, and trying again will not help until somebody changes something.
    #[error("{0}")]
    Refused(String),
    /// Nothing happened: the transaction holds so many bytes.
    #[error("the store takes at most {TRANSACTION_BYTES_MAX} bytes in one change, and this one has {0}")]
    TooLarge(usize),
}

/// The outcome of a call to the store.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Called, on any thread, when a folder may have changed. It must be quick, and must not call the store.
pub type Wake = Box<dyn Fn() + Send + Sync>;

/// Keeps a [`Store::watch`] going until it is dropped.
#[must_use = "the watch ends when this is dropped"]
pub struct Watch {
    /// Stores hold it weakly.
    _wake: Arc<Wake>,
}

impl Watch {
    fn new(wake: Wake) -> (Self, std::sync::Weak<Wake>) {
        let wake = Arc::new(wake);
        let weak = Arc::downgrade(&wake);
        (Self { _wake: wake }, weak)
    }
}

/// A consistent store. Calls block, and give up within a few seconds.
pub trait Store: Send + Sync {
    /// What a key holds.
    fn get(&self, key: &str) -> Result<Option<Entry>>;

    /// The keys directly in a folder, in order. Each is read at some moment during the call.
    fn list(&self, folder: &str) -> Result<Vec<Entry>>;

    /// Makes all of the writes if all of the conditions hold. Otherwise it makes none, and returns false.
    fn transact(&self, conditions: &[Condition], writes: &[Write]) -> Result<bool>;

    /// Calls `wake` after each change to a folder's keys, or once for several, and at times for no reason.
    fn watch(&self, folder: &str, wake: Wake) -> Watch;

    /// Where it is, for people.
    fn location(&self) -> String;

    /// Writes a key, whatever it held.
    fn put(&self, key: &str, value: Bytes) -> Result<()> {
        self.transact(&[], &[Write::Put(key.to_owned(), value)]).map(drop)
    }

    /// Removes a key, if it is there.
    fn delete(&self, key: &str) -> Result<()> {
        self.transact(&[], &[Write::Delete(key.to_owned())]).map(drop)
    }
}

/// Prepares to use `etcd://HOST:PORT,HOST:PORT/PREFIX` or `zk://…`, which need not be running yet. With `tls`, it speaks
/// only TLS and shows the certificate.
///
/// The URL may end in `?timeout=SECONDS`, after which a call gives up, and for etcd in `history=SECONDS`, after which
/// old revisions are compacted away, or `history=keep`.
pub fn open(url: &str, tls: Option<&TlsFiles>) -> Result<Arc<dyn Store>> {
    let address = Address::parse(url).map_err(StoreError::Refused)?;
    let members = match address.kind {
        Kind::Etcd => etcd::members(&address, tls),
        #[cfg(feature = "zookeeper")]
        Kind::ZooKeeper => zookeeper::members(&address, tls),
        #[cfg(not(feature = "zookeeper"))]
        Kind::ZooKeeper => return Err(StoreError::Refused("zk:// needs a build with the feature `zookeeper`".into())),
    };
    Ok(Arc::new(Replicated::new(address, members.map_err(|error| StoreError::Refused(error.to_string()))?)))
}

/// A key's folder and name.
fn split(key: &str) -> (&str, &str) {
    key.rsplit_once('/').unwrap_or(("", key))
}

/// What every key in a folder starts with.
fn start_of(folder: &str) -> String {
    match folder.trim_end_matches('/') {
        "" => String::new(),
        folder => format!("{folder}/"),
    }
}

fn is_in(folder: &str, key: &str) -> bool {
    split(key).0 == folder.trim_end_matches('/')
}

/// Refuses what any of the stores would, so that all behave alike.
fn check(conditions: &[Condition], writes: &[Write]) -> Result<()> {
    let refuse = |why| Err(StoreError::Refused(why));
    if conditions.len() + writes.len() > TRANSACTION_STEPS_MAX {
        return refuse(format!("one change to the store may have at most {TRANSACTION_STEPS_MAX} steps"));
    }
    let mut bytes = 0;
    for key in conditions.iter().map(Condition::key).chain(writes.iter().map(Write::key)) {
        if key.len() > KEY_BYTES_MAX {
            return refuse(format!("a key of the store may have at most {KEY_BYTES_MAX} bytes"));
        }
        if key.split('/').any(str::is_empty) {
            return refuse(format!("{key:?} is no key for the store: a part of it is empty"));
        }
        bytes += key.len();
    }
    for (index, write) in writes.iter().enumerate() {
        if writes[..index].iter().any(|former| former.key() == write.key()) {
            return refuse(format!("one change to the store writes {:?} twice", write.key()));
        }
        if let Write::Put(_, value) = write {
            bytes += value.len();
        }
    }
    if bytes > TRANSACTION_BYTES_MAX { Err(StoreError::TooLarge(bytes)) } else { Ok(()) }
}
