//! The list of this user's jobs and servers that are listening, so that other commands find one without trying ports.
//!
//! A job holds its entry for as long as it runs. One that nobody holds was left by a crash, and is removed.

use std::collections::BTreeMap;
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
    #[serde(default)]
    is_server: bool,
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
    _held: File,
}

impl Announcement {
    pub fn make(job: &str, url: &str, views: Vec<String>, keys: LocalKeys) -> io::Result<Self> {
        Self::write(job, url, views, keys, false)
    }

    /// For a cluster's gateway.
    pub fn server(url: &str, keys: LocalKeys) -> io::Result<Self> {
        Self::write("the server", url, Vec::new(), keys, true)
    }

    fn write(job: &str, url: &str, views: Vec<String>, keys: LocalKeys, is_server: bool) -> io::Result<Self> {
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
            is_server,
        };
        // It gets its name only when it is held and whole.
        let mut file = NamedTempFile::new_in(&folder)?;
        if !cfg!(windows) {
            file.as_file().lock()?;
        }
        file.write_all(&serde_json::to_vec(&entry)?)?;
        let path = folder.join(format!("{:016x}.json", fastrand::u64(..)));
        Ok(Self { _held: file.persist(&path)?, path })
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

#[cfg(not(windows))]
fn is_abandoned(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok())
}

/// A lock would keep readers out, so an entry is held by being open for writing.
#[cfg(windows)]
fn is_abandoned(path: &Path) -> bool {
    use std::os::windows::fs::OpenOptionsExt;

    const SHARE_READING_AND_DELETING: u32 = 1 | 4;
    File::options().read(true).share_mode(SHARE_READING_AND_DELETING).open(path).is_ok()
}

fn live_entries() -> Vec<Entry> {
    let read = |path: &Path| {
        if is_abandoned(path) {
            let _ = fs::remove_file(path);
            return None;
        }
        let file = File::open(path).ok()?;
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

/// The token files of this user's jobs and servers, each with a URL at which it counts.
pub fn token_files() -> BTreeMap<PathBuf, String> {
    live_entries().into_iter().filter_map(|entry| Some((entry.keys.token_file?, entry.url))).collect()
}

/// What a command needs of a server.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// That it is a cluster's.
    Cluster,
    /// The job of this name.
    Job(&'a str),
    /// A view or a function with one of these names.
    Views(&'a [&'a str]),
}

/// Those of all jobs and servers, sorted.
pub fn urls() -> Vec<String> {
    let mut urls: Vec<String> = live_entries().into_iter().map(|entry| entry.url).collect();
    urls.sort();
    urls
}

pub fn has_server() -> bool {
    live_entries().iter().any(|entry| entry.is_server)
}

/// The URL that is meant: of the only job or server, or else the only job that has what is wanted, or else the only
/// server, or else the only one of those that was started in this folder.
pub fn find(wanted: Wanted) -> Result<String, Error> {
    let mut entries = live_entries();
    entries.retain(|entry| match wanted {
        Wanted::Cluster => entry.is_server,
        Wanted::Job(name) => entry.is_server || entry.job == name,
        Wanted::Views(_) => true,
    });
    let mut prefer = |is_preferred: &dyn Fn(&Entry) -> bool| {
        if entries.iter().any(is_preferred) {
            entries.retain(is_preferred);
        }
    };
    prefer(&|entry| match wanted {
        Wanted::Views(names) => entry.views.iter().any(|view| names.iter().any(|name| name.eq_ignore_ascii_case(view))),
        _ => !entry.is_server,
    });
    prefer(&|entry| entry.is_server);
    prefer(&|entry| entry.working_directory == working_directory());
    match (&entries[..], wanted) {
        ([entry], _) => Ok(entry.url.clone()),
        ([], Wanted::Views(_)) => Err(Error::new("no job of yours is answering queries on this machine").hint(
            "start one with `downpour run` (and --stay if its input ends), or give a job's address with --server",
        )),
        ([], _) => {
            let job = if let Wanted::Job(name) = wanted { format!(", nor a job {name:?},") } else { String::new() };
            Err(Error::new(format!("no server of yours{job} is running on this machine"))
                .hint("start one with `downpour server`, or give its address with --server or DOWNPOUR_SERVER"))
        }
        _ => {
            let describe = |it: &Entry| format!("\n  --server {}  for {} in {}", it.url, it.job, it.working_directory);
            let mut choices: Vec<String> = entries.iter().map(describe).collect();
            choices.sort();
            let kind = if entries[0].is_server { "server" } else { "job" };
            Err(Error::new(format!("more than one {kind} is running")).hint(format!("choose one:{}", choices.concat())))
        }
    }
}
