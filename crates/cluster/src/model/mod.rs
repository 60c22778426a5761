//! What the store holds: the whole truth about a cluster. Daemons keep only caches of it.
//!
//! | Key | Record | Written by |
//! |---|---|---|
//! | `jobs/NAME` | [`Job`] | any nimbus what is wanted, the leader where it runs |
//! | `ended/NAME` | [`Ended`] | the leader |
//! | `artifacts/HASH`, `savepoints/JOB@LABEL` | [`Artifact`], [`Savepoint`] | any nimbus |
//! | `supervisors/ID`, `nimbuses/ID` | [`Host`], [`NimbusRecord`] | that daemon, when something changes |
//! | `beats/ID` | [`Beat`] | that daemon, every second |
//! | `cluster/leader`, `cluster/silent` | [`Leader`], [`Silent`] | the leader |
//!
//! A value is JSON with a [`FORMAT`]. Within a format, fields are only added, with defaults. Times are milliseconds
//! since 1970 on the writer's clock, and never decide whether a daemon is alive.

mod daemons;
mod job;

use bytes::Bytes;
use downpour_engine::Error;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::daemons::{Beat, Host, Leader, NimbusRecord, Silent, SlotAddresses, WorkerStatus};
pub use self::job::{Artifact, Assignment, Command, Ended, Event, Job, Placement, Rejection, Savepoint, Version};
use crate::error::{ControlError, Result};
use crate::store::{Condition, Entry, Store, Write};

/// The version of every record.
pub const FORMAT: u32 = 1;
const NAME_LENGTH_MAX: usize = 100;

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    record: T,
}

/// A record as it was read.
#[derive(Clone, Debug)]
pub struct Stored<T> {
    /// Its contents.
    pub value: T,
    /// The revision of its key.
    pub revision: u64,
}

impl<T: Record> Stored<T> {
    /// Nobody has written it since.
    pub fn unchanged(&self) -> Condition {
        Condition::At(T::key(&self.value.name()), self.revision)
    }
}

/// One kind of value in the store.
pub trait Record: Serialize + DeserializeOwned {
    /// Where those of its kind are.
    const FOLDER: &'static str;

    /// Its name in that folder.
    fn name(&self) -> String;

    /// The key of the record with this name.
    fn key(name: &str) -> String {
        format!("{}/{name}", Self::FOLDER)
    }

    /// What is stored.
    fn encode(&self) -> Bytes {
        serde_json::to_vec(&Envelope { format: FORMAT, record: self }).expect("plain data serializes").into()
    }

    /// Reads what [`Record::encode`] made, in this release or an earlier one. `place` is for messages.
    fn decode(place: &str, bytes: &[u8]) -> Result<Self, Error> {
        let damaged = |error: serde_json::Error| {
            // The parser's own words could quote a secret.
            Error::new(format!("the record {place} is damaged, at byte {}", error.column()))
        };
        let head: Envelope<serde::de::IgnoredAny> = serde_json::from_slice(bytes).map_err(damaged)?;
        if head.format > FORMAT {
            let message = format!("the record {place} has the format {}, and this release knows {FORMAT}", head.format);
            return Err(Error::new(message).hint("upgrade downpour on this host"));
        }
        Ok(serde_json::from_slice::<Envelope<Self>>(bytes).map_err(damaged)?.record)
    }

    /// The write that stores it.
    fn put(&self) -> Write {
        Write::Put(Self::key(&self.name()), self.encode())
    }

    /// The write that removes it.
    fn delete(&self) -> Write {
        Write::Delete(Self::key(&self.name()))
    }

    /// Reads one.
    fn get(store: &dyn Store, name: &str) -> Result<Option<Stored<Self>>> {
        store.get(&Self::key(name))?.map(stored).transpose()
    }

    /// Reads all, by name. One that cannot be read is an error: to leave it out would be to take it for deleted.
    fn list(store: &dyn Store) -> Result<Vec<Stored<Self>>> {
        store.list(Self::FOLDER)?.into_iter().map(stored).collect()
    }

    /// As [`Record::list`], for a reader that will not write.
    fn all(store: &dyn Store) -> Result<Vec<Self>> {
        Ok(Self::list(store)?.into_iter().map(|stored| stored.value).collect())
    }
}

fn stored<T: Record>(entry: Entry) -> Result<Stored<T>> {
    let value = T::decode(&entry.key, &entry.value).map_err(ControlError::Unavailable)?;
    Ok(Stored { value, revision: entry.revision })
}

/// Refuses a name of a job or a savepoint that would not be safe in a key, a path and a URL.
pub fn check_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    if is_plain && (1..=NAME_LENGTH_MAX).contains(&name.len()) && !name.starts_with(['.', '-']) {
        return Ok(());
    }
    let shown: String = name.chars().take(NAME_LENGTH_MAX + 1).collect();
    Err(ControlError::invalid(format!("{shown:?} cannot be a name in a cluster")).hint(format!(
        "give one of up to {NAME_LENGTH_MAX} ASCII letters, digits, \"_\", \"-\" and \".\", which starts with neither of the last two"
    )))
}

/// The wall clock, as records have it.
pub fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// Whole seconds from a time of [`now_ms`] until now.
pub fn seconds_since(milliseconds: u64) -> u64 {
    now_ms().saturating_sub(milliseconds) / 1000
}

/// Hexadecimal digits that nobody can guess.
pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).expect("the system has random numbers");
    hex::encode(random)
}
