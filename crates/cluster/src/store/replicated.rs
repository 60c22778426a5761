//! What etcd and ZooKeeper have in common: any member may fail at any moment, also while it holds our write.
//!
//! A call goes round the members until one answers. To make that safe for writes, a transaction first reads all of its
//! keys and commits only if none has changed, so that of several attempts at most one takes effect, however late it
//! arrives. Each value starts with a stamp, by which a transaction knows its own work after a lost answer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use super::address::Address;
use super::{Condition, Entry, Result, Store, StoreError, Wake, Watch, Write, check};

/// The format's version, with which a stamp starts. Then come 16 random hex digits and a blank.
const FORMAT: &str = "1:";
const STAMP_BYTES: usize = FORMAT.len() + 17;
/// How long a member may take at first. Each that runs out of time adds as much, in case it is we who are slow.
const ATTEMPT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(50);
/// A watch that has heard nothing for this long starts anew, as its member may hang or be cut off.
pub(super) const WATCH_SILENCE_MAX: Duration = Duration::from_secs(5);

/// Some keys at one moment. Values still have their stamps.
#[derive(Default)]
pub(super) struct Snapshot {
    pub entries: BTreeMap<String, Option<Entry>>,
    /// Whatever else the member needs to tell that they have not changed.
    #[cfg(feature = "zookeeper")]
    pub versions: BTreeMap<String, i32>,
}

/// One server of a store. Its errors need not name it.
pub(super) trait Member: Send + Sync {
    fn read(&self, keys: &[&str], limit: Duration) -> Result<Snapshot>;

    /// In any order.
    fn list(&self, folder: &str, limit: Duration) -> Result<Vec<Entry>>;

    /// Writes unless a key of the snapshot has changed. It may also return false for no reason.
    fn commit(&self, unchanged: &Snapshot, writes: &[Write], limit: Duration) -> Result<bool>;

    /// Calls `wake` once it is watching and after each change, until that returns false or [`WATCH_SILENCE_MAX`] passes.
    fn watch(&self, folder: &str, wake: &dyn Fn() -> bool) -> Result<()>;
}

pub(super) type Members = Vec<Box<dyn Member>>;

pub(super) struct Replicated {
    address: Address,
    members: Arc<Members>,
    /// The member that answered last.
    preferred: AtomicUsize,
}

impl Replicated {
    pub fn new(address: Address, members: Members) -> Self {
        let preferred = fastrand::usize(..members.len()).into();
        Self { address, members: Arc::new(members), preferred }
    }

    /// Repeats `attempt` until it has an outcome: on the same member if it has none, on the next if it fails.
    fn call<T>(&self, mut attempt: impl FnMut(&dyn Member, Duration) -> Result<Option<T>>) -> Result<T> {
        let deadline = Instant::now() + self.address.timeout;
        let (mut index, mut limit, mut failures) = (self.preferred.load(Relaxed), ATTEMPT, BTreeMap::new());
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            let (began, name) = (Instant::now(), &self.address.members[index]);
            match attempt(&*self.members[index], limit.min(left.max(PAUSE))) {
                Ok(Some(outcome)) => {
                    self.preferred.store(index, Relaxed);
                    return Ok(outcome);
                }
                Ok(None) => thread::sleep(began.elapsed().min(PAUSE).mul_f64(fastrand::f64())),
                Err(StoreError::Unavailable(why)) => {
                    failures.insert(name, format!("{name}: {why}"));
                    index = (index + 1) % self.members.len();
                    self.preferred.store(index, Relaxed);
                    if began.elapsed() < limit { thread::sleep(PAUSE) } else { limit += ATTEMPT }
                }
                Err(error) => return Err(StoreError::Refused(format!("the store {} refuses: {error}", self.address))),
            }
        }
        let why = match failures.into_values().collect::<Vec<_>>().join("; ") {
            none if none.is_empty() => "others keep changing the same keys".into(),
            all => format!("most of its members must be running and reachable ({all})"),
        };
        Err(StoreError::Unavailable(format!("the store {} is unavailable: {why}", self.address)))
    }

    fn unstamp(&self, mut entry: Entry) -> Result<Entry> {
        if !entry.value.starts_with(FORMAT.as_bytes()) || entry.value.len() < STAMP_BYTES {
            let (key, address) = (entry.key, &self.address);
            return Err(StoreError::Refused(format!(
                "{key:?} in the store {address} was written by a newer downpour or by something else; \
                 upgrade this one, or choose another prefix"
            )));
        }
        entry.value = entry.value.slice(STAMP_BYTES..);
        Ok(entry)
    }
}

/// What has become of a commit whose answer was lost.
enum Fate {
    Done,
    /// It can take effect only while the keys stay as they were, so it may be repeated.
    Pending,
    NotDone,
    Unknown,
}

fn fate(before: &Snapshot, now: &Snapshot, writes: &[Write], stamp: &[u8]) -> Fate {
    if now.entries.values().flatten().any(|entry| entry.value.starts_with(stamp)) {
        return Fate::Done;
    }
    let would_change = |write: &&Write| matches!(write, Write::Put(..)) || before.entries[write.key()].is_some();
    let is_untouched = |write: &Write| {
        // A key that is absent again may have been there in between.
        before.entries[write.key()].is_some() && before.entries[write.key()] == now.entries[write.key()]
    };
    let mut changes = writes.iter().filter(would_change).peekable();
    match before.entries == now.entries {
        true => Fate::Pending,
        false if changes.peek().is_none() || changes.any(is_untouched) => Fate::NotDone,
        false => Fate::Unknown,
    }
}

impl Store for Replicated {
    fn get(&self, key: &str) -> Result<Option<Entry>> {
        if check(&[Condition::Absent(key.to_owned())], &[]).is_err() {
            return Ok(None);
        }
        let mut found = self.call(|member, limit| member.read(&[key], limit).map(Some))?;
        found.entries.remove(key).flatten().map(|entry| self.unstamp(entry)).transpose()
    }

    fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let mut entries = self.call(|member, limit| member.list(folder.trim_end_matches('/'), limit).map(Some))?;
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        entries.into_iter().map(|entry| self.unstamp(entry)).collect()
    }

    fn transact(&self, conditions: &[Condition], writes: &[Write]) -> Result<bool> {
        check(conditions, writes)?;
        let keys: Vec<_> = conditions.iter().map(Condition::key).chain(writes.iter().map(Write::key)).collect();
        let stamp = format!("{FORMAT}{:016x} ", getrandom::u64().unwrap_or_else(|_| fastrand::u64(..))).into_bytes();
        let stamped = |write: &Write| match write {
            Write::Put(key, value) => Write::Put(key.clone(), [&stamp[..], value].concat().into()),
            Write::Delete(_) => write.clone(),
        };
        let writes: Vec<_> = writes.iter().map(stamped).collect();
        let mut unanswered: Option<Snapshot> = None;
        let outcome = self.call(|member, limit| {
            let now = member.read(&keys, limit)?;
            match unanswered.as_ref().map(|before| fate(before, &now, &writes, &stamp)) {
                Some(Fate::Done) => return Ok(Some(Some(true))),
                Some(Fate::Unknown) => return Ok(Some(None)),
                Some(Fate::NotDone) => unanswered = None,
                Some(Fate::Pending) | None => {}
            }
            let holds =
                |condition: &Condition| condition.holds(now.entries[condition.key()].as_ref().map(|e| e.revision));
            let all_hold = conditions.iter().all(holds);
            if !all_hold || writes.is_empty() {
                return Ok(Some(Some(all_hold)));
            }
            let committed = member.commit(&now, &writes, limit);
            if let Err(StoreError::Unavailable(_)) = committed {
                unanswered = Some(now);
            }
            Ok(committed?.then_some(Some(true)))
        });
        match outcome {
            Ok(Some(done)) => Ok(done),
            Ok(None) => Err(StoreError::Unavailable(format!(
                "a member of the store {} failed during a change, which may or may not have happened",
                self.address
            ))),
            Err(error) if unanswered.is_some() => Err(StoreError::Unavailable(error.to_string())),
            Err(error) => Err(error),
        }
    }

    fn watch(&self, folder: &str, wake: Wake) -> Watch {
        let (watch, wake) = Watch::new(wake);
        let (members, folder) = (self.members.clone(), folder.trim_end_matches('/').to_owned());
        let mut index = self.preferred.load(Relaxed);
        let follow = move || {
            while wake.strong_count() > 0 {
                if members[index].watch(&folder, &|| wake.upgrade().map(|wake| wake()).is_some()).is_err() {
                    index = (index + 1) % members.len();
                    thread::sleep(4 * PAUSE);
                }
            }
        };
        thread::Builder::new().name("store watch".into()).spawn(follow).expect("a thread for the store's watch");
        watch
    }

    fn location(&self) -> String {
        self.address.to_string()
    }
}
