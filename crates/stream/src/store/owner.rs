//! Who may write to a store, and how a run takes over what Storm or an earlier run has left in it.

use downpour_connectors::outage::Patience;
use downpour_engine::time::now;
use downpour_engine::{Error, Result};
use serde::{Deserialize, Serialize};

use super::cache::Backing;
use super::value::Kind;
use super::{KEYS_AT_ONCE_MAX, Write};

const VERSION: u32 = 1;
const RETIRED_MAX: usize = 32;

/// The store keeps it as JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Record {
    version: u32,
    run: String,
    generation: u64,
    /// When the run first claimed the store.
    since: i64,
    /// The highest transaction before the run's first, once the store has been searched for it.
    txid_base: Option<u64>,
    /// Whether any run has got that far, so that the values are no longer Storm's.
    taken_over: bool,
    /// Earlier runs, whose checkpoints no longer agree with the values.
    retired: Vec<String>,
}

/// This process's right to write.
pub struct Claim {
    text: String,
    since: i64,
    pub txid_base: u64,
}

fn superseded() -> Error {
    Error::new("another job, or a newer start of this one, has taken over the store")
        .hint("run one job for each store; to count on from the values that it holds now, start with --fresh")
}

impl Claim {
    /// Fences every earlier owner. `txid_min` is the highest transaction that the checkpoint has yet to write.
    pub fn take(backing: &Backing, patience: &Patience, run: &str, generation: u64, txid_min: u64) -> Result<Self> {
        let mut found_base = None;
        loop {
            let stored = backing.persist(patience, |store| store.owner())?;
            let mut record = successor(stored.as_deref(), run, generation)?;
            record.txid_base = record.txid_base.or(found_base);
            record.taken_over |= record.txid_base.is_some();
            let text = serde_json::to_string(&record).expect("plain data serializes");
            if backing.persist(patience, |store| store.claim(stored.as_deref(), &text))? {
                let claim = Self { text, since: record.since, txid_base: record.txid_base.unwrap_or(0) };
                if record.txid_base.is_some() {
                    return Ok(claim);
                }
                let committed = backing.committed_txid.filter(|_| !record.taken_over);
                found_base = Some(claim.survey(backing, patience, committed)?.max(txid_min));
            }
        }
    }

    /// Checks every value, rolls back those after `committed`, and returns the highest transaction seen.
    fn survey(&self, backing: &Backing, patience: &Patience, committed: Option<u64>) -> Result<u64> {
        let (mut highest, mut undone, mut fault) =
            (committed.map_or(0, |txid| txid.saturating_add(1)), Vec::new(), None);
        let mut look = |key: &str, text: &str| {
            backing.kind.current(text, backing.check)?;
            let cell = backing.kind.parse(text)?;
            highest = highest.max(cell.txid);
            match committed.filter(|&committed| cell.txid > committed) {
                _ if cell.txid > i64::MAX as u64 => return Err("that is no transaction's number".into()),
                None => {}
                Some(committed) if cell.txid > committed + 1 => {
                    return Err(format!(
                        "the last committed transaction was given as {committed}, so that is too early"
                    ));
                }
                Some(committed) if backing.kind == Kind::Opaque => {
                    let before = cell.previous.map(|previous| Kind::Opaque.write(committed, previous.get(), None));
                    undone.push((key.to_owned(), before));
                }
                Some(_) => {
                    return Err(
                        "that transaction was not committed, and a transactional value cannot be rolled back: \
                                let Storm finish it first"
                            .into(),
                    );
                }
            }
            Ok::<(), String>(())
        };
        backing.persist(patience, |store| {
            store.scan(&mut |key, text| {
                if let Err(why) = look(key, text) {
                    fault.get_or_insert_with(|| backing.unreadable(key, text, &why));
                }
            })
        })?;
        fault.map_or(Ok(()), Err)?;
        // A scan that was made again has shown keys twice.
        undone.sort();
        undone.dedup();
        self.put(backing, patience, self.since, &undone)?;
        Ok(highest)
    }

    /// See [`Write::version`].
    pub fn version(&self, txid: u64, batch_time: i64) -> i64 {
        batch_time.max(self.since + txid.saturating_sub(self.txid_base).max(1) as i64)
    }

    pub fn put(
        &self,
        backing: &Backing,
        patience: &Patience,
        version: i64,
        entries: &[(String, Option<String>)],
    ) -> Result<()> {
        entries.chunks(KEYS_AT_ONCE_MAX).try_for_each(|entries| {
            let write = Write { owner: &self.text, version, entries };
            backing.persist(patience, |store| store.put(&write))?.then_some(()).ok_or_else(superseded)
        })
    }
}

fn successor(stored: Option<&str>, run: &str, generation: u64) -> Result<Record> {
    let old = stored.map_or(Ok(Record::default()), |text| {
        serde_json::from_str::<Record>(text).ok().filter(|record| record.version == VERSION).ok_or_else(|| {
            Error::new(format!("the store's owner is recorded in a form that this release cannot read: {text}"))
        })
    })?;
    if (old.run == run && old.generation > generation) || old.retired.iter().any(|retired| retired == run) {
        return Err(superseded());
    }
    if old.run == run {
        return Ok(Record { generation, ..old });
    }
    let mut retired = old.retired;
    retired.extend(stored.map(|_| old.run));
    retired.drain(..retired.len().saturating_sub(RETIRED_MAX));
    Ok(Record {
        version: VERSION,
        run: run.into(),
        generation,
        since: now(),
        txid_base: None,
        taken_over: old.taken_over,
        retired,
    })
}
