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
pub use downpour_connectors::store::{KEYS_AT_ONCE_MAX, KeyLayout, Store, Write, hbase, redis, sql};
pub use memory::MemoryStore;
use value::Kind;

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
