//! State in an outside database, in Trident's encoding, so that a job can go on with the tables that Storm left.
//!
//! A batch reads the values that it needs, through a cache, and computes the new ones. Those become part of its
//! checkpoint, and are written once that is durable. A crash repeats the very same writes, so every kind of value is
//! exact, and nothing is written for a batch that might yet turn out differently.
//!
//! Each start records itself in the store as its owner, and a store takes writes from its owner alone.

mod cache;
mod memory;
mod operators;
mod owner;
mod value;

pub use downpour_connectors::outage::Failure;
pub use memory::MemoryStore;
use value::Kind;

/// Makes a store's key from the fields of a state's key, each as Java would print it. The key `()` has no fields.
pub type KeyLayout = Box<dyn Fn(&[String]) -> String + Send + Sync>;

/// Text by key, for one state: a table's column, a Redis hash or the like.
///
/// Calls come one at a time, never on the job's own threads, and may block. One that gives [`Failure::Passing`] is
/// made again until it works, so it may already have had its effect. [`Failure::Lasting`] fails the job.
#[doc(alias("IBackingMap", "MapState", "StateFactory"))]
pub trait Store: Send + 'static {
    /// Called first. Finds what can be found wrong at the start, such as an address or a table. Any failure stops it.
    fn open(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    /// By default one field is the key itself, and any other number of them is a JSON array. Keys that come out the
    /// same share their value.
    fn key_layout(&self) -> KeyLayout {
        Box::new(|fields| match fields {
            [only] => only.clone(),
            _ => serde_json::to_string(fields).expect("texts serialize"),
        })
    }

    /// The value of each key, in order. There are at most [`KEYS_AT_ONCE_MAX`].
    #[doc(alias = "multiGet")]
    fn get(&mut self, keys: &[String]) -> Result<Vec<Option<String>>, Failure>;

    /// Sets values, durably, unless another owner has claimed the store: then it returns `false`. They need not appear
    /// together, but none may ever replace what a later owner has written.
    #[doc(alias = "multiPut")]
    fn put(&mut self, write: &Write<'_>) -> Result<bool, Failure>;

    /// Shows every key and value, in any order, but not the owner. It is needed only at a run's first start.
    fn scan(&mut self, visit: &mut dyn FnMut(&str, &str)) -> Result<(), Failure>;

    /// The text of the last [`Store::claim`] that took effect.
    fn owner(&mut self) -> Result<Option<String>, Failure>;

    /// Makes `new` the owner if `old` still is, in one step, and says whether it did. Keep it apart from the values.
    fn claim(&mut self, old: Option<&str>, new: &str) -> Result<bool, Failure>;
}

/// The most keys in one [`Store::get`] or [`Store::put`].
pub const KEYS_AT_ONCE_MAX: usize = 4096;

/// Values for [`Store::put`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Write<'a> {
    /// What [`Store::owner`] must be.
    pub owner: &'a str,
    /// Near the time of writing, in epoch milliseconds. It is the same when a write is repeated, and higher for every
    /// later one. A store that cannot check the owner and write in one step can make it the values' version.
    pub version: i64,
    /// Each key once, with its value, or `None` to delete it.
    pub entries: &'a [(String, Option<String>)],
}

/// A [`Store`], and how a state is kept in it. Nothing in the store says which kind of value it holds.
#[must_use]
pub struct Stored {
    store: Box<dyn Store>,
    kind: Kind,
    cache_keys: usize,
    committed_txid: Option<u64>,
}

impl Stored {
    fn new(store: impl Store, kind: Kind) -> Self {
        Self { store: Box::new(store), kind, cache_keys: 100_000, committed_txid: None }
    }

    /// Each value as bare JSON: `12.5`.
    #[doc(alias = "NonTransactionalMap")]
    pub fn non_transactional(store: impl Store) -> Self {
        Self::new(store, Kind::NonTransactional)
    }

    /// Each value with the transaction that wrote it: `[7,12.5]`.
    #[doc(alias("TransactionalMap", "TransactionalValue"))]
    pub fn transactional(store: impl Store) -> Self {
        Self::new(store, Kind::Transactional)
    }

    /// Each value with the transaction that wrote it and the value before: `[7,12.5,10.0]`.
    #[doc(alias("OpaqueMap", "OpaqueValue"))]
    pub fn opaque(store: impl Store) -> Self {
        Self::new(store, Kind::Opaque)
    }

    /// How many of the keys in recent use are remembered: 100,000 unless set. The cache hides changes by others.
    #[doc(alias("CachedMap", "cacheSize"))]
    pub fn cache(self, keys: usize) -> Self {
        Self { cache_keys: keys, ..self }
    }

    /// For a store whose Storm topology was not drained: `txid` is the last transaction that it committed, and the one
    /// at whose offsets this job's input starts. At the first start, opaque values that the next transaction had
    /// already written are put back as they were, so that its tuples do not count twice.
    pub fn take_over_after(self, txid: u64) -> Self {
        Self { committed_txid: Some(txid), ..self }
    }
}
