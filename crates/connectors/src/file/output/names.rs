//! The names of staged and of published files.

use downpour_engine::sink::Run;
use downpour_engine::{Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::shelf::Shelf;
use crate::remote::join;

const LABEL_CHARS_MAX: usize = 40;
/// How many subfolders are searched for another run's output.
const FOLDERS_SEARCHED_MAX: usize = 100;

pub(super) struct Names {
    run: String,
    worker: usize,
    /// The output's name, fit for a file name.
    label: String,
    extension: &'static str,
    pub generation: u64,
    files_staged: u64,
}

impl Names {
    pub fn new(run: &Run, stream: &str, extension: &'static str) -> Self {
        let (run, worker) = (run.id.clone(), run.worker.index);
        Self { run, worker, label: label(stream), extension, generation: 0, files_staged: 0 }
    }

    pub fn staged_prefix(&self) -> String {
        format!(".staged-{}-{}-", self.run, self.label)
    }

    pub fn probe(&self) -> String {
        format!("{}probe-{}", self.staged_prefix(), self.worker)
    }

    pub fn next_staged(&mut self) -> String {
        self.files_staged += 1;
        format!("{}{}-{}-{}", self.staged_prefix(), self.generation, self.worker, self.files_staged)
    }

    /// Whether an earlier generation of this output staged it, or an earlier start was killed while it probed.
    pub fn is_older(&self, name: &str) -> bool {
        let stage = name.strip_prefix(&self.staged_prefix()).and_then(|rest| rest.split('-').next());
        stage.is_some_and(|stage| {
            stage == "probe" || stage.parse().is_ok_and(|generation: u64| generation < self.generation)
        })
    }

    /// `earlier` is how many other files this checkpoint has in the same folder.
    pub fn published(&self, checkpoint: u64, earlier: usize) -> String {
        let Self { run, worker, label, extension, .. } = self;
        let serial = if earlier == 0 { String::new() } else { format!("_{earlier:06}") };
        format!("part-{checkpoint:010}-{worker:03}-{label}-{run}{serial}.{extension}")
    }

    /// Looks as far as the first folder with any output: that of a later run would have been refused.
    pub fn refuse_other_runs(&self, shelf: &Shelf, has_folders: bool) -> Result<()> {
        let mut folders = vec![String::new()];
        for _ in 0..FOLDERS_SEARCHED_MAX {
            let Some(folder) = folders.pop() else { break };
            let mut parts = shelf.files(&folder, "part-")?;
            parts.retain(|name| run_of(name).is_some());
            if let Some(name) = parts.iter().filter(|name| run_of(name) != Some(&self.run)).min() {
                let name = join(&folder, name);
                let message = format!("the folder {shelf} holds the output of another run, such as {name}");
                return Err(Error::new(message).hint(
                    "move or remove those files, or choose another folder; \
                     only a job that resumes from its checkpoint goes on with a run, and --fresh starts another",
                ));
            }
            if !has_folders || !parts.is_empty() {
                break;
            }
            let inner = shelf.folders(&folder)?.into_iter().filter(|name| !name.starts_with(['.', '_']));
            folders.extend(inner.map(|name| join(&folder, &name)));
        }
        Ok(())
    }
}

/// Different streams get different labels, and none holds a `-` or a `.`.
fn label(stream: &str) -> String {
    let safe = |letter: char| if letter.is_alphanumeric() { letter } else { '_' };
    let label: String = stream.chars().take(LABEL_CHARS_MAX).map(safe).collect();
    if label == stream { label } else { format!("{label}_{:08x}", xxh3_64(stream.as_bytes()) as u32) }
}

/// The run that published a file of this name, if any did.
fn run_of(name: &str) -> Option<&str> {
    let fields: Vec<&str> = name.split('.').next()?.split('-').collect();
    match fields[..] {
        ["part", checkpoint, _worker, _label, run] if checkpoint.parse::<u64>().is_ok() => run.split('_').next(),
        _ => None,
    }
}
