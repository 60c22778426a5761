//! Crashes a job at chosen places in its input.
//!
//! Each life reads up to one place and waits there for a checkpoint, reads on to a second place, and dies while it
//! writes the checkpoint that covers that. Either the manifest is lost, and the next life must redo work without
//! repeating output, or it is kept, and the next life must publish what this one had only prepared.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use downpour_engine::checkpoint::{Folder, Manifest, Storage};
use downpour_engine::{Error, Result};
use parking_lot::{Condvar, Mutex};

use super::replay::Tapes;

/// Places are counts of chunks, over all inputs.
#[derive(Clone, Copy)]
pub struct Fate {
    checkpoint_at: u64,
    crash_at: u64,
    keeps_manifest: bool,
}

impl Fate {
    pub const SURVIVE: Self = Self { checkpoint_at: 0, crash_at: u64::MAX, keeps_manifest: true };

    /// The fates of up to `crashes` lives, in order. An input that is too short for that many gets fewer.
    pub fn draw(random: &mut fastrand::Rng, crashes: usize, chunks: u64) -> Vec<Self> {
        let mut places: Vec<u64> = (1..=chunks.max(1)).collect();
        random.shuffle(&mut places);
        places.truncate(crashes.saturating_mul(2));
        places.sort_unstable();
        let fate = |pair: &[u64]| Self {
            checkpoint_at: pair[0],
            crash_at: pair[pair.len() - 1],
            keeps_manifest: random.bool(),
        };
        places.chunks(2).map(fate).collect()
    }
}

/// Checkpoints in memory, which outlive each [`Life`].
#[derive(Default)]
pub struct Objects(Mutex<BTreeMap<String, Bytes>>);

impl Storage for Objects {
    fn location(&self) -> String {
        "(in memory)".into()
    }

    fn create(&self, name: &str, pieces: Vec<Bytes>) -> Result<bool> {
        let mut objects = self.0.lock();
        let is_free = !objects.contains_key(name);
        objects.entry(name.into()).or_insert_with(|| pieces.concat().into());
        Ok(is_free)
    }

    fn get(&self, name: &str) -> Result<Option<Bytes>> {
        Ok(self.0.lock().get(name).cloned())
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = format!("{folder}/");
        Ok(self.0.lock().keys().filter(|name| name.starts_with(&prefix)).cloned().collect())
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.0.lock().remove(name);
        Ok(())
    }
}

/// One start of a job: its view of the storage, and the gate in front of its inputs.
pub struct Life {
    objects: Arc<Objects>,
    tapes: Arc<Tapes>,
    fate: Fate,
    progress: Mutex<Progress>,
    checkpointed: Condvar,
}

struct Progress {
    /// The chunks of the tables, which are played before any other.
    first: u64,
    played: u64,
    covered: u64,
    has_crashed: bool,
}

impl Life {
    pub fn new(objects: &Arc<Objects>, tapes: &Arc<Tapes>, fate: Fate) -> Result<Arc<Self>> {
        let covered = Manifest::latest(&**objects)?.map_or(0, |manifest| tapes.covered_by(&manifest));
        Ok(Arc::new(Self {
            objects: Arc::clone(objects),
            tapes: Arc::clone(tapes),
            fate,
            progress: Mutex::new(Progress { first: 0, played: covered, covered, has_crashed: false }),
            checkpointed: Condvar::new(),
        }))
    }

    /// A stream's chunk is in no checkpoint until the tables are loaded, so it must not use up their turns.
    pub fn put_first(&self, chunks: u64) {
        self.progress.lock().first += chunks;
    }

    /// Lets one more chunk into the job, unless that is still too early after `patience`.
    pub fn admit(&self, is_table: bool, patience: Duration) -> bool {
        let Fate { checkpoint_at, crash_at, .. } = self.fate;
        let must_wait = |progress: &mut Progress| {
            (!is_table && progress.played < progress.first)
                || progress.played >= if progress.covered < checkpoint_at { checkpoint_at } else { crash_at }
        };
        let mut progress = self.progress.lock();
        self.checkpointed.wait_while_for(&mut progress, must_wait, patience);
        let is_admitted = !must_wait(&mut progress);
        progress.played += u64::from(is_admitted);
        is_admitted
    }

    pub fn has_crashed(&self) -> bool {
        self.progress.lock().has_crashed
    }

    /// Whether the newest checkpoint covers some of the input, and not all.
    pub fn is_midway(&self) -> bool {
        (1..self.tapes.chunks()).contains(&self.progress.lock().covered)
    }

    fn check_alive(&self) -> Result<()> {
        if self.has_crashed() { Err(Error::new("the test has crashed the job")) } else { Ok(()) }
    }
}

impl Storage for Life {
    fn location(&self) -> String {
        self.objects.location()
    }

    fn create(&self, name: &str, pieces: Vec<Bytes>) -> Result<bool> {
        self.check_alive()?;
        let is_created = self.objects.create(name, pieces)?;
        if is_created
            && name.starts_with(Folder::Manifests.name())
            && let Some(manifest) = Manifest::latest(&*self.objects)?
            // The manifest with which a start claims the storage is a copy of an earlier checkpoint.
            && manifest.checkpoint == manifest.number
        {
            let covered = self.tapes.covered_by(&manifest);
            let mut progress = self.progress.lock();
            progress.covered = covered;
            progress.has_crashed =
                self.fate.crash_at != u64::MAX && (covered >= self.fate.crash_at || manifest.finished);
            if progress.has_crashed && !self.fate.keeps_manifest {
                self.objects.delete(name)?;
            }
            self.checkpointed.notify_all();
        }
        self.check_alive().map(|()| is_created)
    }

    fn get(&self, name: &str) -> Result<Option<Bytes>> {
        self.objects.get(name)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.objects.list(folder)
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.check_alive().and_then(|()| self.objects.delete(name))
    }
}
