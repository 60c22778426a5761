//! Publishes what checkpoints hold. Every step can be repeated: a staged file that is missing has been published, and
//! its reader may have taken it away since.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use downpour_engine::job::Notify;
use downpour_engine::{Error, Result};

use super::names::Names;
use super::open_file::finish_log;
use super::prepared::{Batch, Form, Staged};
use super::shelf::Shelf;
use crate::remote::at_once;

pub(super) struct Publisher {
    shelf: Arc<Shelf>,
    notify: Notify,
    /// The logs that earlier processes left open, by name, each as the newest checkpoint has it.
    orphans: BTreeMap<String, (Arc<Shelf>, Staged)>,
}

impl Publisher {
    pub fn new(shelf: &Arc<Shelf>, notify: &Notify) -> Self {
        Self { shelf: Arc::clone(shelf), notify: Arc::clone(notify), orphans: BTreeMap::new() }
    }

    /// `own` are the files that this process has staged, which cannot have been published yet.
    pub fn commit(&mut self, batch: Batch, own: &mut HashSet<String>) -> Result<()> {
        let is_moved = batch.folder != self.shelf.address;
        let former = if is_moved { self.shelf.former(&batch.folder, &self.notify)? } else { None }.map(Arc::new);
        let mut by_folder: BTreeMap<String, Vec<(Arc<Shelf>, Staged)>> = BTreeMap::new();
        for file in batch.files {
            // The script may name another folder by now, and the files may have been moved there.
            let shelf = match &former {
                Some(former) if former.holds_any(&file.name)? => Arc::clone(former),
                _ => Arc::clone(&self.shelf),
            };
            match &file.form {
                Form::Log { .. } if own.contains(&file.name) => {}
                Form::Log { .. } => _ = self.orphans.insert(file.name.clone(), (shelf, file)),
                Form::Whole { log } => {
                    log.iter().for_each(|log| _ = self.orphans.remove(log));
                    let folder = file.published.rsplit_once('/').map_or("", |(folder, _)| folder);
                    by_folder.entry(folder.into()).or_default().push((shelf, file));
                }
            }
        }
        let folders: Vec<_> = by_folder.into_values().collect();
        at_once(self.shelf.threads(), &folders, |files| {
            files.iter().try_for_each(|(shelf, file)| publish(shelf, file, own.contains(&file.name)))
        })?;
        for (_, file) in folders.iter().flatten() {
            own.remove(&file.name);
            if let Form::Whole { log: Some(log) } = &file.form {
                own.remove(log);
            }
        }
        Ok(())
    }

    /// Publishes the logs of the checkpoint that has just been committed again.
    pub fn recover(&mut self, names: &mut Names) -> Result<()> {
        for (shelf, Staged { name, published, form }) in std::mem::take(&mut self.orphans).into_values() {
            let Form::Log { length, last_segment } = form else { continue };
            // The copy is there before the log goes, and the log is gone before the copy is published.
            let copy = format!("{name}.recovered");
            if !shelf.holds(&copy)? {
                let Some(log) = shelf.load_log(&name, length)? else { continue };
                shelf.save_as(finish_log(&log, length, last_segment, &shelf, names.next_staged())?, &copy)?;
            }
            shelf.remove_log(&name)?;
            shelf.publish(&copy, &published)?;
        }
        Ok(())
    }
}

fn publish(shelf: &Shelf, file: &Staged, is_own: bool) -> Result<()> {
    if !shelf.publish(&file.name, &file.published)? && is_own && !shelf.holds(&file.published)? {
        return Err(Error::new(format!("cannot publish {shelf}/{}: its hidden file is gone", file.published))
            .hint("leave the files whose names start with .staged alone while a run can still resume"));
    }
    match &file.form {
        Form::Whole { log: Some(log) } => shelf.remove_log(log),
        _ => Ok(()),
    }
}
