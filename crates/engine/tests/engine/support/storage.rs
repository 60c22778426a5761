//! Storage in memory that can fill up, and crash at any step.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use downpour_engine::checkpoint::{Manifest, Storage};
use downpour_engine::dead_letter;
use downpour_engine::{DeadLetter, Error, Result};
use parking_lot::{Mutex, MutexGuard};

#[derive(Default)]
pub struct Platter {
    pub objects: BTreeMap<String, Bytes>,
    /// Deletions are not synced, so a crash may undo them.
    deleted: BTreeMap<String, Bytes>,
    /// Writes to names that start like this find the disk full.
    pub full: Option<&'static str>,
    /// Steps until the crash. The step that it hits may or may not take effect, and none after it does.
    fuse: Option<usize>,
    crashed: bool,
    last_step_counts: bool,
    pub steps: usize,
    pub written_bytes: usize,
    interruption: Option<Interruption>,
}

/// Whether it is due before a step with this name, and what happens then.
type Interruption = (Box<dyn FnMut(&str) -> bool + Send>, Box<dyn FnOnce() + Send>);

#[derive(Clone, Default)]
pub struct Disk(Arc<Mutex<Platter>>);

impl Disk {
    pub fn platter(&self) -> MutexGuard<'_, Platter> {
        self.0.lock()
    }

    pub fn storage(&self) -> Arc<dyn Storage> {
        Arc::new(self.clone())
    }

    pub fn objects(&self) -> BTreeMap<String, Bytes> {
        self.platter().objects.clone()
    }

    pub fn names(&self, folder: &str) -> Vec<String> {
        self.platter().objects.keys().filter(|name| name.starts_with(&format!("{folder}/"))).cloned().collect()
    }

    pub fn manifest(&self) -> Manifest {
        Manifest::latest(self).unwrap().unwrap_or_default()
    }

    pub fn dead_letters(&self) -> Vec<DeadLetter> {
        let mut letters = Vec::new();
        dead_letter::read(self, |letter| {
            letters.push(letter);
            true
        })
        .unwrap();
        letters
    }

    pub fn crash_after(&self, steps: usize, last_step_counts: bool) {
        let mut platter = self.platter();
        (platter.fuse, platter.last_step_counts) = (Some(steps), last_step_counts);
    }

    /// Comes back from a crash, with some of the deleted objects.
    pub fn reboot(&self, random: &mut fastrand::Rng) {
        let platter = &mut *self.platter();
        platter.objects.extend(std::mem::take(&mut platter.deleted).into_iter().filter(|_| random.bool()));
        (platter.fuse, platter.crashed) = (None, false);
    }

    /// Pauses whoever is about to take the first step whose name `is_due`, until `meanwhile` has run.
    pub fn interrupt(
        &self,
        is_due: impl FnMut(&str) -> bool + Send + 'static,
        meanwhile: impl FnOnce() + Send + 'static,
    ) {
        self.platter().interruption = Some((Box::new(is_due), Box::new(meanwhile)));
    }

    /// One step of a process that uses this disk, on the disk or elsewhere.
    pub fn step<T>(&self, name: &str, action: impl FnOnce(&mut Platter) -> Result<T>) -> Result<T> {
        let due = self.platter().interruption.take_if(|(is_due, _)| is_due(name));
        due.into_iter().for_each(|(_, meanwhile)| meanwhile());
        let platter = &mut *self.platter();
        platter.steps += 1;
        if platter.fuse != Some(0) {
            platter.fuse = platter.fuse.map(|steps| steps - 1);
            return action(platter);
        }
        if !std::mem::replace(&mut platter.crashed, true) && platter.last_step_counts {
            let _ = action(platter);
        }
        Err(Error::new("the power failed"))
    }
}

impl Storage for Disk {
    fn location(&self) -> String {
        "memory".into()
    }

    fn create(&self, name: &str, pieces: Vec<Bytes>) -> Result<bool> {
        self.step(&format!("create {name}"), |platter| {
            if platter.full.is_some_and(|prefix| name.starts_with(prefix)) {
                return Err(Error::new(format!("cannot write memory/{name}: No space left on device")));
            }
            platter.written_bytes += pieces.iter().map(Bytes::len).sum::<usize>();
            let is_free = !platter.objects.contains_key(name);
            if is_free {
                platter.deleted.remove(name);
                platter.objects.insert(name.into(), pieces.concat().into());
            }
            Ok(is_free)
        })
    }

    fn get(&self, name: &str) -> Result<Option<Bytes>> {
        self.step("get", |platter| Ok(platter.objects.get(name).cloned()))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = format!("{folder}/");
        self.step("list", |platter| {
            Ok(platter.objects.keys().filter(|name| name.starts_with(&prefix)).cloned().collect())
        })
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.step("delete", |platter| {
            platter.deleted.extend(platter.objects.remove_entry(name));
            Ok(())
        })
    }
}
