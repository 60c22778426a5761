//! The output's folder, on this machine or not.
//!
//! A local file is written in place and synced. A remote one is written to a temporary file and uploaded from there, so
//! that an upload can be repeated after an outage. Its log is a hidden folder with an object for each checkpoint.

use std::fmt;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use downpour_engine::job::Notify;
use downpour_engine::{Error, Result};

use crate::file::{Location, failed};
use crate::remote::{self, EarlyUpload, Remote, RemoteFile, Site, at_once, join};

const REQUESTS_AT_ONCE: usize = 8;
/// How many of a remote folder's names are enough to tell whose output it holds.
const NAMES_ENOUGH: usize = 1000;

pub(super) struct Shelf {
    /// An absolute path, or a URL.
    pub address: String,
    place: Place,
}

enum Place {
    Local(PathBuf),
    Remote(Arc<Remote>),
}

/// Bytes of a staged file that are to be made durable.
pub(super) struct Save {
    pub name: String,
    pub file: File,
    pub range: Range<u64>,
    /// Whether more may follow them.
    pub is_log: bool,
}

fn key(remote: &Remote, name: &str) -> String {
    join(&remote.site.key, name)
}

fn log_folder(remote: &Remote, name: &str) -> String {
    key(remote, &format!("{name}.log"))
}

fn log_piece(remote: &Remote, name: &str, start: u64) -> String {
    format!("{}/.{start}", log_folder(remote, name))
}

fn last_part(key: &str) -> String {
    key.rsplit('/').next().unwrap_or(key).into()
}

impl Shelf {
    pub fn new(location: &Location, notify: &Notify) -> Result<Self> {
        match location {
            Location::Local(folder) => {
                let absolute = std::path::absolute(folder).map_err(|error| failed("use", folder.as_ref(), &error))?;
                Ok(Self { address: absolute.to_string_lossy().into_owned(), place: Place::Local(folder.into()) })
            }
            Location::Remote(site) => {
                let remote = site.connect()?;
                remote.watch(Arc::clone(notify), || false);
                Ok(Self { address: site.url(&site.key), place: Place::Remote(Arc::new(remote)) })
            }
        }
    }

    /// The folder at an `address` that a checkpoint holds, unless it is local and gone.
    pub fn former(&self, address: &str, notify: &Notify) -> Result<Option<Self>> {
        let location = match (remote::scheme(address), &self.place) {
            (None, _) if !Path::new(address).is_dir() => return Ok(None),
            (None, _) => Location::Local(address.into()),
            (Some(_), Place::Local(_)) => Location::Remote(Box::new(Site::former(address, None)?)),
            (Some(_), Place::Remote(now)) => Location::Remote(Box::new(Site::former(address, Some(&now.site))?)),
        };
        Self::new(&location, notify)
            .map(Some)
            .map_err(|error| error.within("the checkpoint holds output for another path"))
    }

    pub fn is_local(&self) -> bool {
        matches!(self.place, Place::Local(_))
    }

    /// How many of its files are worth handling at once.
    pub fn threads(&self) -> usize {
        if self.is_local() { 1 } else { REQUESTS_AT_ONCE }
    }

    /// Has an outage fail from now on.
    pub fn stop_waiting(&self) {
        if let Place::Remote(remote) = &self.place {
            remote.watch(Arc::new(|_| {}), || true);
        }
    }

    /// Makes the folder if it is missing.
    pub fn make(&self) -> Result<()> {
        let is_file = match &self.place {
            Place::Local(folder) => folder.is_file(),
            Place::Remote(remote) => {
                // Keys that are limited to the folder may not be allowed to ask.
                !remote.site.key.is_empty() && remote.head(&remote.site.key).is_ok_and(|found| found.is_some())
            }
        };
        match &self.place {
            _ if is_file => Err(Error::new(format!("{self} is a file, but FileOutput writes to a folder"))
                .hint("give the path of a folder; it is made if it is missing")),
            Place::Local(folder) => make_folder(folder).map_err(|error| failed("make the folder", folder, &error)),
            Place::Remote(_) => Ok(()),
        }
    }

    /// Finds out whether files can be written and removed.
    pub fn probe(&self, name: &str) -> Result<()> {
        let file = self.create(name)?;
        if let Place::Remote(remote) = &self.place {
            remote.upload(&key(remote, name), &file, 0..0)?;
        }
        drop(file);
        self.remove(name)
    }

    /// The files and the folders in `inner` whose names start with `prefix`.
    fn list(&self, inner: &str, prefix: &str, enough: usize) -> Result<(Vec<String>, Vec<String>)> {
        match &self.place {
            Place::Local(folder) => {
                let (folder, mut files, mut folders) = (folder.join(inner), Vec::new(), Vec::new());
                let unlistable = |error| failed("list", &folder, &error);
                for entry in fs::read_dir(&folder).map_err(unlistable)? {
                    let entry = entry.map_err(unlistable)?;
                    let name = entry.file_name().to_string_lossy().into_owned();
                    let names =
                        if entry.file_type().is_ok_and(|kind| kind.is_dir()) { &mut folders } else { &mut files };
                    names.extend(name.starts_with(prefix).then_some(name));
                }
                Ok((files, folders))
            }
            Place::Remote(remote) => {
                let listed = remote.list(&key(remote, inner), prefix, enough)?;
                let files = listed.objects.iter().map(|object| last_part(&object.key));
                Ok((files.collect(), listed.folders.iter().map(|key| last_part(key)).collect()))
            }
        }
    }

    /// Of a remote folder, only the first.
    pub fn files(&self, inner: &str, prefix: &str) -> Result<Vec<String>> {
        Ok(self.list(inner, prefix, NAMES_ENOUGH)?.0)
    }

    /// Of a remote folder, only the first.
    pub fn folders(&self, inner: &str) -> Result<Vec<String>> {
        Ok(self.list(inner, "", NAMES_ENOUGH)?.1)
    }

    pub fn holds(&self, name: &str) -> Result<bool> {
        match &self.place {
            Place::Local(folder) => folder.join(name).try_exists().map_err(|error| failed("read", folder, &error)),
            Place::Remote(remote) => Ok(remote.head(&key(remote, name))?.is_some()),
        }
    }

    /// Whether it holds a staged file in any of its forms.
    pub fn holds_any(&self, name: &str) -> Result<bool> {
        let (files, folders) = self.list("", name, usize::MAX)?;
        Ok(files.iter().chain(&folders).any(|found| found == name || found[name.len()..].starts_with('.')))
    }

    /// An empty file for the bytes of the staged file `name`.
    pub fn create(&self, name: &str) -> Result<File> {
        let created = match &self.place {
            Place::Local(folder) => {
                OpenOptions::new().read(true).write(true).create(true).truncate(true).open(folder.join(name))
            }
            Place::Remote(_) => tempfile::tempfile(),
        };
        created.map_err(|error| self.write_failed(&error))
    }

    /// For a remote folder: a way to [save](Self::save) a whole file while it is still being written.
    pub fn early_upload(&self, name: &str) -> Option<EarlyUpload> {
        let Place::Remote(remote) = &self.place else { return None };
        Some(EarlyUpload::new(remote, key(remote, name)))
    }

    /// Makes the bytes durable, and for a checkpoint their names too.
    pub fn save(&self, saves: &[Save], is_for_checkpoint: bool) -> Result<()> {
        match &self.place {
            Place::Local(folder) => {
                let sync = || {
                    if is_for_checkpoint && saves.iter().any(|save| save.range.start == 0) {
                        // Recovery takes a staged file that is missing for one that was published.
                        sync_folder(folder)?;
                    }
                    saves.iter().try_for_each(|save| {
                        save.file.sync_data()?;
                        fs::metadata(folder.join(&save.name)).map(drop)
                    })
                };
                sync().map_err(|error| self.write_failed(&error))
            }
            Place::Remote(remote) => {
                let upload = |Save { name, file, range, is_log }: &Save| {
                    let key = if *is_log { log_piece(remote, name, range.start) } else { key(remote, name) };
                    remote.upload(&key, file, range.clone())
                };
                at_once(REQUESTS_AT_ONCE, saves, upload).map(drop)
            }
        }
    }

    /// Makes a whole file durable under another name, where it appears whole or not at all.
    pub fn save_as(&self, save: Save, name: &str) -> Result<()> {
        if matches!(self.place, Place::Remote(_)) {
            return self.save(&[Save { name: name.into(), ..save }], true);
        }
        let written_as = save.name.clone();
        self.save(&[save], false)?;
        self.publish(&written_as, name)?.then_some(()).ok_or_else(|| self.write_failed(&ErrorKind::NotFound.into()))
    }

    /// A file with the first `length` bytes of a log, if it has as many. `None` if there is no such log.
    pub fn load_log(&self, name: &str, length: u64) -> Result<Option<File>> {
        let remote = match &self.place {
            Place::Remote(remote) => remote,
            Place::Local(folder) => {
                return match File::open(folder.join(name)) {
                    Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                    opened => opened.map(Some).map_err(|error| failed("read", &folder.join(name), &error)),
                };
            }
        };
        let mut pieces = remote.list(&log_folder(remote, name), "", usize::MAX)?.objects;
        let start = |key: &str| last_part(key).strip_prefix('.')?.parse::<u64>().ok().filter(|&start| start < length);
        pieces.retain(|piece| start(&piece.key).is_some());
        pieces.sort_by_key(|piece| start(&piece.key));
        if pieces.is_empty() {
            return Ok(None);
        }
        let mut log = self.create(name)?;
        for some in pieces.chunks(REQUESTS_AT_ONCE) {
            for mut piece in
                at_once(REQUESTS_AT_ONCE, some, |piece| RemoteFile::open(remote, &piece.key))?.into_iter().flatten()
            {
                io::copy(&mut piece, &mut log)
                    .map_err(|error| error.downcast().unwrap_or_else(|own| self.write_failed(&own)))?;
            }
        }
        Ok(Some(log))
    }

    /// Renames a staged file, durably. Returns `false` if it is missing.
    pub fn publish(&self, name: &str, published: &str) -> Result<bool> {
        let folder = match &self.place {
            Place::Local(folder) => folder,
            Place::Remote(remote) => return remote.rename(&key(remote, name), &key(remote, published)),
        };
        let (from, to) = (folder.join(name), folder.join(published));
        let inner = to.parent().filter(|_| published.contains('/'));
        let rename = || {
            let is_there = from.try_exists()?;
            if is_there {
                inner.map_or(Ok(()), make_folder)?;
                fs::rename(&from, &to)?;
            }
            // An earlier process may have renamed it without getting as far as this.
            inner.filter(|inner| inner.exists()).map_or(Ok(()), sync_folder)?;
            sync_folder(folder).map(|()| is_there)
        };
        rename().or_else(|error| match error.kind() {
            // A stale process has just done it.
            ErrorKind::NotFound if !from.exists() => Ok(false),
            _ => Err(failed("publish", &to, &error)),
        })
    }

    /// Removes a staged file, if it exists.
    pub fn remove(&self, name: &str) -> Result<()> {
        match &self.place {
            Place::Local(folder) => match fs::remove_file(folder.join(name)) {
                Err(error) if error.kind() != ErrorKind::NotFound => Err(self.write_failed(&error)),
                _ => Ok(()),
            },
            Place::Remote(remote) => remote.remove(&key(remote, name)),
        }
    }

    /// Removes a log durably, if it exists.
    pub fn remove_log(&self, name: &str) -> Result<()> {
        match &self.place {
            Place::Local(folder) => {
                self.remove(name)?;
                sync_folder(folder).map_err(|error| self.write_failed(&error))
            }
            Place::Remote(remote) => remote.remove_folder(&log_folder(remote, name)),
        }
    }

    /// Removes the staged files and logs whose names start with `prefix` and are `unwanted`.
    pub fn discard(&self, prefix: &str, unwanted: impl Fn(&str) -> bool) -> Result<()> {
        let (files, folders) = self.list("", prefix, usize::MAX)?;
        // One that stays is hidden, and costs only space.
        files.iter().filter(|name| unwanted(name)).for_each(|name| _ = self.remove(name));
        let logs = folders.iter().filter(|name| unwanted(name)).filter_map(|name| name.strip_suffix(".log"));
        logs.for_each(|name| _ = self.remove_log(name));
        Ok(())
    }

    /// The error for a failed write to a file that [`Self::create`] gave.
    pub fn write_failed(&self, error: &io::Error) -> Error {
        let failure = match &self.place {
            Place::Local(folder) => failed("write to the folder", folder, error),
            Place::Remote(_) => failed(&format!("prepare a file for {self} in"), &std::env::temp_dir(), error),
        };
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                failure.hint("the disk is full: free some space and run the same command again")
            }
            _ => failure,
        }
    }
}

impl fmt::Display for Shelf {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Local(folder) => folder.display().fmt(formatter),
            Place::Remote(_) => formatter.write_str(&self.address),
        }
    }
}

/// Makes a folder and its parents so that they survive a power cut.
fn make_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(&folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    // Elsewhere a folder cannot be opened as a file, and the file system journals its entries.
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
