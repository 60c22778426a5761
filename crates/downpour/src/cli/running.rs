//! The list of this user's jobs that are listening, so that `query` and `drpc` find one without trying ports.
//!
//! A job keeps its entry locked for as long as it runs. One that nobody holds was left by a crash, and is removed.

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use downpour_engine::Error;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::security::LocalKeys;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    job: String,
    url: String,
    working_directory: String,
    views: Vec<String>,
    #[serde(default)]
    keys: LocalKeys,
}

/// Where downpour keeps what belongs to the user rather than to a job. It may not exist yet.
pub fn state_folder() -> io::Result<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
    Ok(state.ok_or_else(|| io::Error::other("there is no home folder"))?.join("downpour"))
}

fn folder() -> io::Result<PathBuf> {
    Ok(state_folder()?.join("running"))
}

fn working_directory() -> String {
    env::current_dir().unwrap_or_default().display().to_string()
}

/// A job's entry in the list, until this is dropped.
pub struct Announcement {
    path: PathBuf,
    _locked: File,
}

impl Announcement {
    pub fn make(job: &str, url: &str, views: Vec<String>, keys: LocalKeys) -> io::Result<Self> {
        let folder = folder()?;
        fs::create_dir_all(&folder)?;
        // Sweeps away what crashes have left, even if nobody ever asks a question.
        live_entries();
        let entry = Entry {
            version: VERSION,
            job: job.into(),
            url: url.into(),
            working_directory: working_directory(),
            views,
            keys,
        };
        // It gets its name only when it is locked and whole.
        let mut file = NamedTempFile::new_in(&folder)?;
        file.as_file().lock()?;
        file.write_all(&serde_json::to_vec(&entry)?)?;
        let path = folder.join(format!("{:016x}.json", fastrand::u64(..)));
        Ok(Self { _locked: file.persist(&path)?, path })
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn live_entries() -> Vec<Entry> {
    let read = |path: &Path| {
        let file = File::open(path).ok()?;
        if file.try_lock_shared().is_ok() {
            let _ = fs::remove_file(path);
            return None;
        }
        serde_json::from_reader(io::BufReader::new(file)).ok().filter(|entry: &Entry| entry.version == VERSION)
    };
    let paths = folder().and_then(fs::read_dir).into_iter().flatten().flatten().map(|file| file.path());
    paths.filter(|path| path.extension().is_some_and(|end| end == "json")).filter_map(|path| read(&path)).collect()
}

/// The files of this user's job or server at this very URL. No other is shown their token.
pub fn keys_for(url: &str) -> LocalKeys {
    let spelt =
        |url: &str| url.replacen("://localhost:", "://127.0.0.1:", 1).replacen("://0.0.0.0:", "://127.0.0.1:", 1);
    live_entries().into_iter().find(|entry| spelt(&entry.url) == spelt(url)).map(|entry| entry.keys).unwrap_or_default()
}

/// The URL of the job that a question about one of `names` is meant for: the only job, or else the only one with
/// such a view, or else the only one of those that was started in this folder.
pub fn find(names: &[&str]) -> Result<String, Error> {
    let mut jobs = live_entries();
    let mut prefer = |is_preferred: &dyn Fn(&Entry) -> bool| {
        if jobs.iter().any(is_preferred) {
            jobs.retain(is_preferred);
        }
    };
    prefer(&|job| job.views.iter().any(|view| names.iter().any(|name| name.eq_ignore_ascii_case(view))));
    prefer(&|job| job.working_directory == working_directory());
    match &jobs[..] {
        [job] => Ok(job.url.clone()),
        [] => Err(Error::new("no job of yours is answering queries on this machine").hint(
            "start one with `downpour run` (and --stay if its input ends), or give a job's address with --server",
        )),
        _ => {
            let describe =
                |job: &Entry| format!("\n  --server {}  for {} in {}", job.url, job.job, job.working_directory);
            let mut choices: Vec<String> = jobs.iter().map(describe).collect();
            choices.sort();
            Err(Error::new("more than one job is running").hint(format!("choose one:{}", choices.concat())))
        }
    }
}
