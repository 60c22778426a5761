//! The one object that describes a checkpoint.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use super::{Folder, Object, Storage, StoredState, frame};
use crate::metrics::Ledger;
use crate::sink::Prepared;
use crate::source::PartitionState;
use crate::time::{Batch, Clocks};
use crate::{Memory, Result};

/// JSON spells bytes as numbers, which for more than this costs too much time and room.
const INLINE_BYTES_MAX: usize = 4096;

/// A checkpoint: source positions and prepared output in full, state and dead letters by reference. Stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The job's name.
    pub job: String,
    /// The run's id, see [`crate::sink::Run`].
    pub run: String,
    /// The run's first generation. Anything older is left over from a run that was discarded.
    pub origin: u64,
    /// The number of the manifest with which this one's writer started.
    pub generation: u64,
    /// The highest [`super::Intent::term`] that has claimed the checkpoint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub term: Option<u64>,
    /// This manifest's number.
    pub number: u64,
    /// The number under which this cut was first stored, or 0 before the run's first checkpoint.
    pub checkpoint: u64,
    /// Whether the cut is at the end of all input.
    pub finished: bool,
    /// The clocks at the cut.
    pub clocks: Clocks,
    /// The highest event time up to the cut, see [`crate::time::Tick::latest_event`].
    pub latest_event: Option<i64>,
    /// The batch that ends at the cut, if the job runs in batches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<Batch>,
    /// The run's ledger up to the cut.
    pub ledger: Ledger,
    /// Each source's positions.
    pub sources: BTreeMap<String, SourceState>,
    /// The signature of each operator with state.
    pub operators: BTreeMap<String, String>,
    /// The state, as changes from oldest to newest.
    pub segments: Vec<SegmentFile>,
    /// Each sink's output that may not have been published.
    pub prepared: BTreeMap<String, Vec<Prepared>>,
    /// For each generation that has dead letters, its last checkpoint with any.
    pub dead_letters: BTreeMap<u64, u64>,
}

/// An object that holds a [`super::segment`], or some sections of one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SegmentFile {
    /// Its name in storage.
    pub name: String,
    /// Its size.
    pub bytes: u64,
}

/// One source at a cut.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceState {
    /// Its partitions, by name.
    pub partitions: BTreeMap<String, PartitionState>,
    /// For each [`Object::log_stream`], the entries covered.
    pub log: BTreeMap<String, u64>,
    /// Whether it has ever given a good row.
    pub had_rows: bool,
}

/// What happened to one source between two cuts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceChanges {
    /// Partitions that moved, or `None` for those forgotten.
    pub partitions: BTreeMap<String, Option<PartitionState>>,
    /// Log streams that moved.
    pub log: BTreeMap<String, u64>,
    /// Whether it gave a good row.
    pub had_rows: bool,
}

impl SourceChanges {
    pub(crate) fn append(&mut self, later: Self) {
        self.partitions.extend(later.partitions);
        self.log.extend(later.log);
        self.had_rows |= later.had_rows;
    }
}

impl SourceState {
    pub(crate) fn apply(&mut self, changes: SourceChanges) {
        for (name, state) in changes.partitions {
            match state {
                Some(state) => self.partitions.insert(name, state),
                None => self.partitions.remove(&name),
            };
        }
        self.log.extend(changes.log);
        self.had_rows |= changes.had_rows;
    }
}

impl Manifest {
    /// The newest manifest in `storage`. A damaged one is an error: going back to an older one would repeat output.
    pub fn latest(storage: &dyn Storage) -> Result<Option<Self>> {
        let mut vanished = None;
        // A listing can miss both of two manifests while a running job replaces one with the other.
        let list = || Object::list(storage, Folder::Manifests).map(|mut manifests| manifests.pop());
        while let Some(newest) = list()?.map_or_else(list, |newest| Ok(Some(newest)))? {
            let name = newest.to_string();
            match storage.get(&name)? {
                Some(object) => {
                    let body = frame::open(storage, &name, frame::MANIFEST, &object)?;
                    return Self::parse(body).map(Some).map_err(|why| frame::damaged(storage, &name, &why));
                }
                // A running job has just replaced it.
                None if vanished != Some(newest) => vanished = Some(newest),
                None => return Err(frame::damaged(storage, &name, "it cannot be opened")),
            }
        }
        Ok(None)
    }

    /// Reads the state.
    pub fn load_state(&self, storage: &dyn Storage, memory: Option<&Memory>) -> Result<StoredState> {
        StoredState::read(storage, &self.segments, memory, &|| true)
    }

    /// Whether the object is part of this checkpoint or, for the log, still has to be replayed on top of it.
    pub fn covers(&self, object: &Object) -> bool {
        match object.folder {
            Folder::Manifests => object.number == self.number,
            Folder::State => {
                let name = object.to_string();
                self.segments.iter().any(|segment| segment.name == name)
            }
            Folder::DeadLetters => self.dead_letters.get(&object.generation).is_some_and(|&last| object.number <= last),
            Folder::Log => object.generation >= self.origin && object.number > self.log_covered(&object.log_stream()),
        }
    }

    /// Whether nobody will need the object again: not this checkpoint, a later one, or a process that has taken over.
    pub(super) fn is_garbage(&self, object: &Object) -> bool {
        let later = match object.folder {
            Folder::Manifests => object.number > self.number,
            Folder::Log => object.generation > self.generation,
            Folder::State | Folder::DeadLetters => (object.generation, object.number) > (self.generation, self.number),
        };
        !later && !self.covers(object)
    }

    /// Where state goes that the writer of this manifest stores for it.
    pub(super) fn own_object(&self) -> Object {
        Object { folder: Folder::State, number: self.number, generation: self.generation, worker: 0, part: 0 }
    }

    pub(crate) fn log_covered(&self, stream: &str) -> u64 {
        self.sources.values().find_map(|source| source.log.get(stream)).copied().unwrap_or(0)
    }

    /// The stored object. Bulky prepared output follows the JSON as it is, in format 2.
    pub(super) fn seal(&self) -> Vec<Bytes> {
        if self.prepared.values().flatten().all(|prepared| prepared.data.len() <= INLINE_BYTES_MAX) {
            return frame::seal(frame::MANIFEST, vec![self.to_json().into()]);
        }
        let (mut head, mut body) = (self.clone(), vec![Bytes::from_static(b"\n")]);
        for Prepared { data, .. } in head.prepared.values_mut().flatten() {
            body.extend([Bytes::copy_from_slice(&(data.len() as u64).to_le_bytes()), std::mem::take(data)]);
        }
        body.insert(0, head.to_json().into());
        frame::seal_as(frame::MANIFEST, 2, body)
    }

    fn parse(mut body: Bytes) -> Result<Self, String> {
        let json = body.split_to(body.iter().position(|&byte| byte == b'\n').unwrap_or(body.len()));
        let mut manifest: Self = serde_json::from_slice(&json).map_err(|error| error.to_string())?;
        if body.try_get_u8().is_ok() {
            for Prepared { data, .. } in manifest.prepared.values_mut().flatten() {
                let length = body.try_get_u64_le().ok().filter(|&length| length <= body.len() as u64);
                *data = body.split_to(length.ok_or("its prepared output is cut short")? as usize);
            }
        }
        Ok(manifest)
    }

    pub(crate) fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("plain data serializes")
    }
}
