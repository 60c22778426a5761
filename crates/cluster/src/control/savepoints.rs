//! Named copies of checkpoints. One exists once its record does, which is written after its files.

use std::sync::Arc;

use downpour_engine::checkpoint::{Folder, Manifest, Storage, savepoint};

use super::{Control, unknown_outcome};
use crate::error::{ControlError, Result};
use crate::model::{Record, Savepoint, check_name, now_ms, random_hex};
use crate::store::Condition;

impl Control {
    /// Copies a job's newest checkpoint, while the job runs or after it has been killed.
    pub fn savepoint(&self, name: &str, label: &str) -> Result<Savepoint> {
        check_name(label)?;
        if self.owner(name)?.is_none() {
            self.stored_job(name)?;
        }
        let taken = || {
            ControlError::conflict(format!("the job {name} has a savepoint {label} already"))
                .hint("choose another name, or delete that one")
        };
        let key = Savepoint::key(&Savepoint::name_of(name, label));
        if self.store().get(&key)?.is_some() {
            return Err(taken());
        }
        let from = self.checkpoints(name)?;
        if Manifest::latest(&*from).map_err(ControlError::Unavailable)?.is_none_or(|latest| latest.checkpoint == 0) {
            return Err(ControlError::conflict(format!("the job {name} has not taken a checkpoint yet")));
        }
        let folder = format!("{name}/{label}-{}", random_hex(4));
        let to = self.setup.storage.open_savepoint(&folder).map_err(ControlError::Unavailable)?;
        let abandon = |error| {
            let _ = delete_files(&*to);
            error
        };
        let checkpoint = savepoint::take(&*from, &*to).map_err(ControlError::Unavailable).map_err(abandon)?;
        let savepoint = Savepoint { job: name.into(), label: label.into(), checkpoint, taken_at: now_ms(), folder };
        let is_made = self.store().transact(&[Condition::Absent(key)], &[savepoint.put()]).map_err(unknown_outcome)?;
        if is_made { Ok(savepoint) } else { Err(abandon(taken())) }
    }

    /// The savepoints of all jobs, killed ones too, oldest first.
    pub fn savepoints(&self) -> Result<Vec<Savepoint>> {
        let mut savepoints = Savepoint::all(&**self.store())?;
        savepoints.sort_by_key(|savepoint| savepoint.taken_at);
        Ok(savepoints)
    }

    /// Deletes a savepoint. Jobs that started from it have copies of their own.
    pub fn delete_savepoint(&self, name: &str, label: &str) -> Result<()> {
        let savepoint = self.find_savepoint(name, label)?;
        let files = self.setup.storage.open_savepoint(&savepoint.folder).map_err(ControlError::Unavailable)?;
        self.store().transact(&[], &[savepoint.delete()]).map_err(unknown_outcome)?;
        delete_files(&*files).map_err(ControlError::Unavailable)
    }

    /// `wanted` is `JOB/LABEL`, or a label of the job `name`.
    pub(super) fn open_savepoint(&self, name: &str, wanted: &str) -> Result<Arc<dyn Storage>> {
        let (job, label) = wanted.split_once('/').unwrap_or((name, wanted));
        let savepoint = self.find_savepoint(job, label)?;
        self.setup.storage.open_savepoint(&savepoint.folder).map_err(ControlError::Unavailable)
    }

    fn find_savepoint(&self, job: &str, label: &str) -> Result<Savepoint> {
        check_name(job).and(check_name(label))?;
        let found = Savepoint::get(&**self.store(), &Savepoint::name_of(job, label))?;
        found.map(|stored| stored.value).ok_or_else(|| {
            ControlError::not_found(format!("the job {job} has no savepoint {label}"))
                .hint("name one of another job as JOB/LABEL")
        })
    }
}

fn delete_files(storage: &dyn Storage) -> downpour_engine::Result<()> {
    Folder::ALL
        .iter()
        .try_for_each(|folder| storage.list(folder.name())?.iter().try_for_each(|name| storage.delete(name)))
}
