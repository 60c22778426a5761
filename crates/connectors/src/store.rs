//! The contract for keeping a job's state in an outside database, and the databases that there are.

use downpour_engine::Result;
use downpour_formats::{Properties, PropertyError};

use crate::outage::Failure;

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
        Box::new(joined)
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
pub struct Write<'a> {
    /// What [`Store::owner`] must be.
    pub owner: &'a str,
    /// Near the time of writing, in epoch milliseconds. It is the same when a write is repeated, and higher for every
    /// later one. A store that cannot check the owner and write in one step can make it the values' version.
    pub version: i64,
    /// Each key once, with its value, or `None` to delete it.
    pub entries: &'a [(String, Option<String>)],
}

impl Store for Box<dyn Store> {
    fn open(&mut self) -> Result<(), Failure> {
        (**self).open()
    }

    fn key_layout(&self) -> KeyLayout {
        (**self).key_layout()
    }

    fn get(&mut self, keys: &[String]) -> Result<Vec<Option<String>>, Failure> {
        (**self).get(keys)
    }

    fn put(&mut self, write: &Write<'_>) -> Result<bool, Failure> {
        (**self).put(write)
    }

    fn scan(&mut self, visit: &mut dyn FnMut(&str, &str)) -> Result<(), Failure> {
        (**self).scan(visit)
    }

    fn owner(&mut self) -> Result<Option<String>, Failure> {
        (**self).owner()
    }

    fn claim(&mut self, old: Option<&str>, new: &str) -> Result<bool, Failure> {
        (**self).claim(old, new)
    }
}

pub(crate) fn joined(fields: &[String]) -> String {
    match fields {
        [only] => only.clone(),
        _ => serde_json::to_string(fields).expect("texts serialize"),
    }
}

/// Stands for a key that a database cannot hold. Stored state depends on this form.
#[cfg(any(feature = "hbase", feature = "sql"))]
pub(crate) fn digested(key: &str) -> String {
    let start = key[..key.floor_char_boundary(64)].replace('\0', "");
    format!("{start}#{:032x}", xxhash_rust::xxh3::xxh3_128(key.as_bytes()))
}

/// A state in Redis. Beside the properties that connect RedisOutput, it takes `hash` or `prefix`, and `expireAfter`.
#[doc(alias = "RedisMapState")]
pub fn redis<'a>(properties: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Box<dyn Store>> {
    named("redis", properties)
}

/// A state in HBase. Beside the properties that connect HBaseOutput, it takes `table`, `family`, `qualifier` and
/// `separator`.
#[doc(alias = "HBaseMapState")]
pub fn hbase<'a>(properties: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Box<dyn Store>> {
    named("hbase", properties)
}

/// A state in PostgreSQL, MySQL or SQLite. Beside the properties that connect SqlOutput, it takes `table`.
pub fn sql<'a>(properties: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Box<dyn Store>> {
    named("sql", properties)
}

fn named<'a>(feature: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Box<dyn Store>> {
    let pairs = pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    let properties = &mut Properties::new(&format!("store::{feature}"), pairs, Vec::new());
    let store = match feature {
        #[cfg(feature = "hbase")]
        "hbase" => crate::hbase::store(properties),
        #[cfg(feature = "redis")]
        "redis" => crate::redis::store(properties),
        #[cfg(feature = "sql")]
        "sql" => crate::sql::store(properties),
        _ => Err(PropertyError::new(format!("this build has no {}", properties.owner()))
            .with_hint(format!("build with the feature \"{feature}\""))),
    };
    let store = store.and_then(|store| properties.finish().map(|()| store));
    store.map_err(crate::explained)
}
