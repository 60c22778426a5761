//! The steps of starting from, taking and cleaning up after a checkpoint.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::object::fenced;
use super::writer::segment_of;
use super::{
    Author, Compacted, Compaction, Folder, Manifest, Object, SegmentFile, SegmentWriter, Shape, SourceChanges, Storage,
    StoredState, frame,
};
use crate::dead_letter::{self, DeadLetter};
use crate::metrics::Ledger;
use crate::sink::Prepared;
use crate::time::{Batch, Clocks};
use crate::{Error, Result};

/// Segments are merged this many at a time or more, so each byte is rewritten a logarithmic number of times.
const MERGE_WIDTH: usize = 8;
/// Merging a segment of this size would leave no fewer objects, so it is done only to be rid of garbage.
const LARGE_SEGMENT_BYTES: u64 = 16 << 20;
/// How often a start races a running process for the next manifest before it gives up.
const TAKE_OVER_TRIES: usize = 100;

/// How a process wants to start.
#[derive(Clone, Debug, Default)]
pub struct Intent {
    /// Discards what is stored and starts a new run.
    pub fresh: bool,
    /// See [`crate::Options::term`].
    pub term: Option<u64>,
    /// See [`crate::Options::discard`].
    pub discard: Vec<String>,
}

/// Decides where a start goes on from, and changes nothing. Returns the manifest to [`Checkpoints::claim`].
pub fn inspect(storage: &dyn Storage, shape: &Shape, intent: &Intent) -> Result<Manifest> {
    let latest = if intent.fresh { None } else { Manifest::latest(storage)? };
    let Some(stored) = latest else {
        let newest = Object::newest(storage)?;
        if let Some(object) = newest.filter(|_| !intent.fresh) {
            return Err(frame::damaged(storage, &object.to_string(), "no manifest describes it"));
        }
        return Ok(Manifest { term: intent.term, ..shape.new_run(newest.map_or(0, Object::start) + 1) });
    };
    let refusal = |why| Error::new(format!("cannot resume from the checkpoint {}: {why}", storage.location()));
    if stored.job != shape.job {
        let error = refusal(format!("it belongs to the job \"{}\", not to \"{}\"", stored.job, shape.job));
        return Err(error.hint("undo the change, choose another --checkpoint, or discard this one with --fresh"));
    }
    if intent.term.is_some() && intent.term < stored.term {
        return Err(refusal("the job has been given to other workers".into()));
    }
    let dropped = shape.changes_from(&Shape::held_by(&stored)).dropped;
    let lost: Vec<_> = dropped.iter().filter(|change| !intent.discard.contains(&change.name)).collect();
    if let Some(first) = lost.first() {
        let why: Vec<_> = lost.iter().map(|change| change.why.as_str()).collect();
        return Err(refusal(why.join("\n  and ")).hint(format!(
            "undo the change, give each such part up by name, as in --discard {:?}, or discard everything with --fresh",
            first.name
        )));
    }
    let number = stored.number + 1;
    Ok(Manifest { generation: number, number, term: stored.term.max(intent.term), ..stored })
}

/// One worker's share of a checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Part {
    /// What its sources have read since the last checkpoint.
    pub sources: BTreeMap<String, SourceChanges>,
    /// Its sinks' unpublished output.
    pub prepared: BTreeMap<String, Vec<Prepared>>,
    /// What it has counted since the last checkpoint.
    pub ledger: Ledger,
    /// The highest event time so far.
    pub latest_event: Option<i64>,
    /// The batch that ends at the cut.
    pub batch: Option<Batch>,
    /// Its changed state, from a [`SegmentWriter`].
    pub segments: Vec<SegmentFile>,
    dead_letter_files: u64,
}

impl Part {
    /// Stores some of the worker's dead letters. They count only once the checkpoint is real.
    pub fn store_dead_letters(&mut self, storage: &dyn Storage, at: Object, letters: &[DeadLetter]) -> Result<()> {
        let object = Object { folder: Folder::DeadLetters, part: self.dead_letter_files, ..at };
        self.dead_letter_files += 1;
        object.create(storage, dead_letter::encode(letters))
    }
}

/// The right to write manifests, held by a job's first worker until another process claims it.
pub struct Checkpoints {
    storage: Arc<dyn Storage>,
    manifest: Manifest,
    compacting: Option<Object>,
    compacted: Option<Compacted>,
    /// The job as it now is, and a segment that erases the state that it has given up.
    reshaped: Option<(Shape, Vec<Bytes>)>,
}

impl Checkpoints {
    /// Starts a generation with the manifest that [`inspect`] returned, which fences any earlier process.
    pub fn claim(storage: Arc<dyn Storage>, manifest: Manifest) -> Result<Self> {
        let checkpoints = Self { storage, manifest, compacting: None, compacted: None, reshaped: None };
        checkpoints.write_manifest(None)?;
        Ok(checkpoints)
    }

    /// For a start that failed with `error` between [`inspect`] and [`Checkpoints::claim`]. If the cause may be that an
    /// earlier process still runs and has moved on from `inspected`, claims its newest checkpoint instead.
    pub fn take_over(
        storage: &Arc<dyn Storage>,
        shape: &Shape,
        intent: &Intent,
        inspected: &Manifest,
        mut error: Error,
    ) -> Result<Self> {
        let mut number = inspected.number;
        for _ in 0..TAKE_OVER_TRIES {
            let manifests = Object::list(&**storage, Folder::Manifests).unwrap_or_default();
            if manifests.last().is_none_or(|newest| newest.number < number) {
                break;
            }
            // The sinks have been opened for the run that was inspected, so no other will do.
            let next = inspect(&**storage, shape, intent)?;
            if !intent.fresh && next.run != inspected.run {
                break;
            }
            number = next.number;
            match Self::claim(Arc::clone(storage), Manifest { run: inspected.run.clone(), ..next }) {
                Ok(checkpoints) => return Ok(checkpoints),
                Err(failure) => error = failure,
            }
        }
        Err(error)
    }

    /// The newest checkpoint.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Has the next checkpoint be one of an edited job, and lose what that no longer has. Until then the former job
    /// can still resume. `state` is what [`Manifest::load_state`] returned.
    pub fn reshape(&mut self, shape: Shape, state: &StoredState) {
        let is_lost = |piece: &str| piece.rsplit_once('#').is_some_and(|(name, _)| !shape.keeps(&self.manifest, name));
        let erasure = state.erasure(is_lost);
        self.reshaped = Some((shape, erasure));
    }

    /// Makes the next checkpoint real. Only if this succeeds may its output be published; if not, the job must stop.
    pub fn commit(&mut self, parts: Vec<Part>, clocks: Clocks, finished: bool) -> Result<()> {
        let manifest = &mut self.manifest;
        manifest.number += 1;
        (manifest.checkpoint, manifest.clocks, manifest.finished) = (manifest.number, clocks, finished);
        manifest.prepared.clear();
        if let Some((replaced, merged)) = self.compacted.take() {
            manifest.segments.splice(replaced, merged);
            self.compacting = None;
        }
        if let Some((shape, erasure)) = self.reshaped.take() {
            manifest.sources.retain(|name, _| shape.sources.contains(name));
            manifest.operators = shape.operators;
            let mut writer = SegmentWriter::new(manifest.own_object(), Author::Start, usize::MAX);
            writer.add(&*self.storage, erasure)?;
            manifest.segments.extend(writer.finish(&*self.storage)?);
        }
        for part in parts {
            for (name, changes) in part.sources {
                manifest.sources.entry(name).or_default().apply(changes);
            }
            for (name, prepared) in part.prepared.into_iter().filter(|(_, prepared)| !prepared.is_empty()) {
                manifest.prepared.entry(name).or_default().extend(prepared);
            }
            manifest.ledger += part.ledger;
            manifest.latest_event = manifest.latest_event.max(part.latest_event);
            manifest.batch = part.batch.or(manifest.batch);
            manifest.segments.extend(part.segments);
            if part.dead_letter_files > 0 {
                manifest.dead_letters.insert(manifest.generation, manifest.number);
            }
        }
        manifest.prepared.values_mut().for_each(|prepared| prepared.sort_by_key(|prepared| prepared.checkpoint));
        let previous = Object::manifest(manifest.number - 1);
        self.write_manifest(Some(previous))
    }

    fn write_manifest(&self, previous: Option<Object>) -> Result<()> {
        let (storage, object) = (&*self.storage, Object::manifest(self.manifest.number));
        object.create(storage, self.manifest.seal())?;
        // The name may have been free only because a newer process has already deleted its own. A listing can miss
        // that process's manifests while it replaces them, but it has then deleted the previous one too.
        let manifests = Object::list(storage, Folder::Manifests)?;
        let is_alone = manifests.last() == Some(&object) && previous.is_none_or(|object| manifests.contains(&object));
        if is_alone { Ok(()) } else { Err(fenced(storage)) }
    }

    /// Deletes what nobody needs any more.
    pub fn collect_garbage(&self) -> Result<()> {
        // Dead letters can be many, and only a crash leaves any over.
        let just_started = self.manifest.number == self.manifest.generation;
        // There may be thousands, which asking the manifest for each would search again and again.
        let segments: HashSet<_> = self.manifest.segments.iter().map(|file| &file.name).collect();
        for folder in Folder::ALL.into_iter().filter(|&folder| just_started || folder != Folder::DeadLetters) {
            for object in Object::list(&*self.storage, folder)? {
                let is_kept = || self.compacting == Some(segment_of(object)) || segments.contains(&object.to_string());
                if !is_kept() && self.manifest.is_garbage(&object) {
                    self.storage.delete(&object.to_string())?;
                }
            }
        }
        Ok(())
    }

    /// Chooses segments to merge, if that is due and no merge is under way. The job's state takes `held_bytes`.
    pub fn plan_compaction(&mut self, held_bytes: u64) -> Option<Compaction> {
        let files = &self.manifest.segments;
        let segment = |file: &SegmentFile| Object::parse(&file.name).map(segment_of);
        let segments: Vec<_> = files.chunk_by(|a, b| segment(a) == segment(b)).collect();
        let bytes: Vec<u64> = segments.iter().map(|files| files.iter().map(|file| file.bytes).sum()).collect();
        let is_outgrown = |&first: &usize| bytes[first] <= bytes[first + 1..].iter().sum();
        let has_garbage = bytes.iter().sum::<u64>() > held_bytes + held_bytes / 4;
        let left_alone = bytes.iter().rposition(|&bytes| bytes >= LARGE_SEGMENT_BYTES && !has_garbage);
        let first =
            (left_alone.map_or(0, |last| last + 1)..(segments.len() + 1).saturating_sub(MERGE_WIDTH)).find(is_outgrown);
        let first = segments[..first.filter(|_| self.compacting.is_none())?].iter().map(|files| files.len()).sum();
        let target = Object { part: Author::Merge as u64, ..self.manifest.own_object() };
        self.compacting = Some(target);
        Some(Compaction { storage: Arc::clone(&self.storage), first, inputs: files[first..].to_vec(), target })
    }

    /// Takes the result of [`Compaction::run`]. The next manifest uses it.
    pub fn adopt(&mut self, compacted: Compacted) {
        self.compacted = Some(compacted);
    }
}

/// A sink's prepared output, from its first phase until its second is known to be over.
///
/// Every manifest lists all of it, so a checkpoint need not wait for the one before to be published.
#[derive(Debug, Default)]
pub struct Unpublished(Vec<Prepared>);

impl Unpublished {
    /// Adds what a sink prepared, and returns everything that the checkpoint must hold for it.
    pub fn add(&mut self, checkpoint: u64, data: Option<Bytes>) -> Vec<Prepared> {
        self.0.extend(data.map(|data| Prepared { checkpoint, data }));
        self.0.clone()
    }

    /// Commits, in order, what the durable checkpoint `checkpoint` covers.
    pub fn publish(&mut self, checkpoint: u64, mut commit: impl FnMut(&Prepared) -> Result<()>) -> Result<()> {
        while let Some(prepared) = self.0.first().filter(|prepared| prepared.checkpoint <= checkpoint) {
            commit(prepared)?;
            self.0.remove(0);
        }
        Ok(())
    }
}
