//! Feeds corrected dead letters back into a running job, each at most once. See [`super::receipts`] for crashes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::judge::Judge;
use super::receipts::{self, Receipt};
use crate::checkpoint::{Manifest, ObjectStorage, Storage};
use crate::job::Durability;
use crate::runtime::Worker;
use crate::{Error, JobHandle, Result, time};

/// How often to look whether the checkpoint has come.
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// A corrected record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    /// To be put into the input's own encoding.
    Text(String),
    /// To be read as it is.
    Bytes(Bytes),
}

impl Record {
    pub(super) fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

/// What should have been read in place of a dead letter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Correction {
    /// The dead letter's [`super::Entry::id`].
    pub id: String,
    /// In the form that the input reads.
    pub record: Record,
}

/// How corrections are to be taken.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FeedOptions {
    /// The input for those dead letters that do not show which they came from.
    pub input: Option<String>,
    /// The header line that names the records' fields, for an input that reads one.
    pub header: Option<String>,
    /// Takes a record even though part of the job may have counted it already.
    pub force: bool,
}

/// What became of some corrections, by the ids of their dead letters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FedBack {
    /// These have entered the job, and a checkpoint covers them.
    pub accepted: Vec<String>,
    /// These had done so before, and were left out.
    pub already: Vec<String>,
    /// These changed nothing.
    pub refused: Vec<Refusal>,
}

/// A correction that was not taken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    /// Its dead letter.
    pub id: String,
    /// Why, and what to do.
    pub reason: String,
}

/// Why it is not known that any correction was taken. It is always safe to send them again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FeedError {
    /// This job cannot take any.
    #[error("{0}")]
    Impossible(&'static str),
    /// Storage failed.
    #[error(transparent)]
    Storage(#[from] Error),
    /// They wait in the job.
    #[error("no checkpoint has covered the corrections yet; send them again, and none will be taken twice")]
    NotYetDurable,
}

const ENDED: FeedError = FeedError::Impossible("the job's input has ended, so it can take no more records");

/// A worker's way to its dead letters.
pub(crate) struct Desk {
    place: Place,
    taken: Mutex<Taken>,
}

enum Place {
    /// Weak, since the storage's lock must be free once the job has ended.
    Checkpoints(Weak<dyn Storage>),
    LatestRun(Option<PathBuf>),
}

/// What this process has let in.
#[derive(Default)]
struct Taken {
    /// By source. Only within a source do checkpoints count in order.
    last: BTreeMap<usize, Receipt>,
    /// By id, until a checkpoint covers them.
    pending: HashMap<String, Receipt>,
}

impl Desk {
    pub fn new(durability: &Durability) -> Self {
        let place = match durability {
            Durability::Checkpoints { storage, .. } => Place::Checkpoints(Arc::downgrade(storage)),
            Durability::None { dead_letters } => Place::LatestRun(dead_letters.clone()),
        };
        Self { place, taken: Mutex::default() }
    }
}

impl JobHandle {
    /// Where the job's dead letters are, for [`super::list`]. `None` if it has kept none, or has ended.
    pub fn dead_letter_storage(&self) -> Result<Option<Arc<dyn Storage>>> {
        match &self.worker.metrics.dead_letters.place {
            Place::Checkpoints(storage) => Ok(storage.upgrade()),
            Place::LatestRun(Some(folder)) if folder.is_dir() => {
                Ok(Some(Arc::new(ObjectStorage::shared_folder(folder)?)))
            }
            Place::LatestRun(_) => Ok(None),
        }
    }

    /// Pushes corrections into the inputs of their dead letters, and waits until a checkpoint covers them.
    /// Only a job's first worker takes them.
    pub fn feed_back(
        &self,
        corrections: Vec<Correction>,
        options: &FeedOptions,
        timeout: Duration,
    ) -> Result<FedBack, FeedError> {
        let (worker, started) = (&*self.worker, Instant::now());
        let storage = match &worker.metrics.dead_letters.place {
            _ if worker.id.index > 0 => {
                return Err(FeedError::Impossible("only a job's first worker takes corrections"));
            }
            Place::Checkpoints(storage) => storage.upgrade().ok_or(ENDED)?,
            Place::LatestRun(_) => {
                return Err(FeedError::Impossible("a job without checkpoints takes no corrections: correct its input"));
            }
        };
        let (outcome, awaited) = take(worker, &*storage, corrections, options)?;
        let mut seen = None;
        while !awaited.is_empty() {
            // In this order, the last checkpoint of a job that is ending cannot be missed.
            let (is_exiting, newest) = (worker.is_exiting(), worker.newest_checkpoint());
            if std::mem::replace(&mut seen, newest) != newest {
                let manifest = Manifest::latest(&*storage)?.unwrap_or_default();
                if awaited.iter().all(|receipt| receipts::is_counted(&manifest, receipt)) {
                    break;
                }
            }
            if is_exiting || started.elapsed() > timeout {
                return Err(FeedError::NotYetDurable);
            }
            worker.hurry_checkpoint();
            std::thread::sleep(LOOK_EVERY);
        }
        Ok(outcome)
    }
}

/// Lets in what may go in. Also returns the receipts that a checkpoint must count before the outcome is true.
fn take(
    worker: &Worker,
    storage: &dyn Storage,
    corrections: Vec<Correction>,
    options: &FeedOptions,
) -> Result<(FedBack, HashSet<Receipt>), FeedError> {
    let taken = &mut *worker.metrics.dead_letters.taken.lock();
    let manifest = Manifest::latest(storage)?.unwrap_or_default();
    let fed_back = receipts::ids(storage, &manifest)?;
    taken.pending.retain(|id, _| !fed_back.contains(id));
    let mut judge = Judge::new(worker, storage, &manifest, options, &corrections)?;
    let (mut outcome, mut awaited, mut by_source) = (FedBack::default(), HashSet::new(), BTreeMap::<_, Vec<_>>::new());
    for Correction { id, record } in corrections {
        if fed_back.contains(&id) || taken.pending.contains_key(&id) {
            awaited.extend(taken.pending.get(&id).cloned());
            outcome.already.push(id);
            continue;
        }
        match judge.source_for(&id, &record) {
            Ok(source) => by_source.entry(source).or_default().push((id, record)),
            Err(reason) => outcome.refused.push(Refusal { id, reason }),
        }
    }
    for (source, corrections) in by_source {
        let (ids, records): (Vec<String>, Vec<Record>) = corrections.into_iter().unzip();
        let chunk = judge.decoders[source].chunk_of(&records, options.header.as_deref()).map_err(Error::new)?;
        // A receipt that is stored for nothing ends its stream, or a later one would make it count.
        let receipt = receipts::next(taken.last.remove(&source));
        receipts::store(storage, &receipt, &ids.iter().map(String::as_str).collect::<Vec<_>>())?;
        let bytes = records.iter().map(|record| record.as_bytes().len()).sum();
        let partition = format!("corrections at {}", time::now());
        if !worker.intake.push_alone(source, &partition, chunk, bytes, receipt.clone()) {
            return Err(ENDED);
        }
        taken.pending.extend(ids.iter().map(|id| (id.clone(), receipt.clone())));
        taken.last.insert(source, receipt.clone());
        awaited.insert(receipt);
        outcome.accepted.extend(ids);
    }
    Ok((outcome, awaited))
}
