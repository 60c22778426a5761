//! The store of a cluster of one host: a file that one process holds. A write is synced before it is answered.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Weak;

use bytes::Bytes;
use parking_lot::Mutex;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use super::{Condition, Entry, Result, Store, StoreError, Wake, Watch, Write, check, is_in, start_of};

const FILE: &str = "store.redb";
const VERSION: u64 = 1;
const CACHE_BYTES: usize = 8 << 20;
/// Each key's revision and value.
const ENTRIES: TableDefinition<&str, (u64, &[u8])> = TableDefinition::new("entries");
/// The format's `version`, and the newest `revision`.
const NUMBERS: TableDefinition<&str, u64> = TableDefinition::new("numbers");

/// A [`Store`] in a local folder.
pub struct Embedded {
    path: PathBuf,
    /// Empty after a failure, such as a full disk: redb then refuses everything until it is opened again.
    database: Mutex<Option<Database>>,
    watches: Mutex<Vec<(String, Weak<Wake>)>>,
}

impl Embedded {
    /// Opens the store in a folder, or makes one there.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let path = folder.as_ref().join(FILE);
        let refuse = |why: String| StoreError::Refused(format!("cannot open the store {}: {why}", path.display()));
        std::fs::create_dir_all(&folder).and_then(|()| create_private(&path)).map_err(|e| refuse(e.to_string()))?;
        match open_database(&path) {
            Ok((database, VERSION)) => {
                Ok(Self { path, database: Mutex::new(Some(database)), watches: Mutex::default() })
            }
            Ok((_, version)) => Err(refuse(format!("it has format {version}, which needs a newer downpour"))),
            Err(redb::Error::DatabaseAlreadyOpen) => {
                Err(refuse("another server is using it; stop that one, or choose another data folder".into()))
            }
            Err(error) => Err(refuse(error.to_string())),
        }
    }

    fn with<T>(&self, action: impl FnOnce(&Database) -> Result<T, redb::Error>) -> Result<T> {
        let failed = |error| StoreError::Unavailable(format!("the store {} failed: {error}", self.path.display()));
        let mut held = self.database.lock();
        let database = match held.take() {
            Some(database) => database,
            None => open_database(&self.path).map_err(failed)?.0,
        };
        let outcome = action(&database).map_err(failed)?;
        *held = Some(database);
        Ok(outcome)
    }
}

/// The store holds secrets, so only its owner may read it.
fn create_private(path: &Path) -> std::io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(path).map(drop)
}

/// Also returns the format's version.
fn open_database(path: &Path) -> Result<(Database, u64), redb::Error> {
    let database = Database::builder().set_cache_size(CACHE_BYTES).create(path)?;
    let found = match database.begin_read()?.open_table(NUMBERS) {
        Ok(numbers) => numbers.get("version")?.map(|version| version.value()),
        Err(redb::TableError::TableDoesNotExist(_)) => None,
        Err(error) => return Err(error.into()),
    };
    if found.is_none() {
        let transaction = database.begin_write()?;
        transaction.open_table(NUMBERS)?.insert("version", VERSION)?;
        transaction.open_table(ENTRIES)?;
        transaction.commit()?;
    }
    Ok((database, found.unwrap_or(VERSION)))
}

fn entry(key: &str, (revision, value): (u64, &[u8])) -> Entry {
    Entry { key: key.to_owned(), value: Bytes::copy_from_slice(value), revision }
}

impl Store for Embedded {
    fn get(&self, key: &str) -> Result<Option<Entry>> {
        self.with(|database| {
            let entries = database.begin_read()?.open_table(ENTRIES)?;
            Ok(entries.get(key)?.map(|found| entry(key, found.value())))
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let start = start_of(folder);
        self.with(|database| {
            let entries = database.begin_read()?.open_table(ENTRIES)?;
            let mut listed = Vec::new();
            for pair in entries.range(start.as_str()..)? {
                let (key, found) = pair?;
                if !key.value().starts_with(&start) {
                    break;
                }
                if is_in(folder, key.value()) {
                    listed.push(entry(key.value(), found.value()));
                }
            }
            Ok(listed)
        })
    }

    fn transact(&self, conditions: &[Condition], writes: &[Write]) -> Result<bool> {
        check(conditions, writes)?;
        let done = self.with(|database| {
            let transaction = database.begin_write()?;
            let mut entries = transaction.open_table(ENTRIES)?;
            for condition in conditions {
                if !condition.holds(entries.get(condition.key())?.map(|found| found.value().0)) {
                    return Ok(false);
                }
            }
            let mut numbers = transaction.open_table(NUMBERS)?;
            let revision = numbers.get("revision")?.map_or(0, |newest| newest.value()) + 1;
            numbers.insert("revision", revision)?;
            for write in writes {
                match write {
                    Write::Put(key, value) => entries.insert(key.as_str(), (revision, &value[..]))?,
                    Write::Delete(key) => entries.remove(key.as_str())?,
                };
            }
            drop((entries, numbers));
            transaction.commit()?;
            Ok(true)
        })?;
        if done {
            let touched = |folder: &str| writes.iter().any(|write| is_in(folder, write.key()));
            let watches = self.watches.lock().clone();
            let woken = watches.iter().filter(|(folder, _)| touched(folder));
            woken.filter_map(|(_, wake)| wake.upgrade()).for_each(|wake| wake());
        }
        Ok(done)
    }

    fn watch(&self, folder: &str, wake: Wake) -> Watch {
        let (watch, wake) = Watch::new(wake);
        let mut watches = self.watches.lock();
        watches.retain(|(_, wake)| wake.strong_count() > 0);
        watches.push((folder.to_owned(), wake));
        watch
    }

    fn location(&self) -> String {
        self.path.display().to_string()
    }
}
