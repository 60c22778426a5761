//! Finds the files that a path stands for.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use downpour_engine::{Error, Result};
use glob::MatchOptions;
use xxhash_rust::xxh3::xxh3_64;

use super::failed;
use super::remote_listing::RemoteListing;

/// A regular file, as it was when listed.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Entry {
    pub path: PathBuf,
    /// Stays with a local file when it is renamed.
    pub id: u64,
    pub length: u64,
    pub modified_nanos: u64,
}

impl Entry {
    /// `None` if there is no regular file at `path`.
    pub fn at(path: PathBuf) -> Result<Option<Self>> {
        match fs::metadata(&path) {
            Ok(metadata) if metadata.is_file() => Ok(Some(Self {
                id: identity(&path, &metadata),
                length: metadata.len(),
                modified_nanos: nanos(metadata.modified()),
                path,
            })),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(failed("read", &path, &error)),
            _ => Ok(None),
        }
    }

    /// The name of its partition.
    pub fn name(&self) -> String {
        self.path.to_string_lossy().into_owned()
    }
}

/// Unix's file systems hand a removed file's number to the next, so the time of creation is part of the identity.
pub(super) fn identity(path: &Path, metadata: &Metadata) -> u64 {
    let (device, number) = file_number(path, metadata);
    // Windows numbers each file anew, but gives a rotated file the creation time of the one whose name it takes.
    let created = if cfg!(windows) { 0 } else { nanos(metadata.created()) };
    xxh3_64([device, number, created].map(u64::to_le_bytes).as_flattened())
}

#[cfg(unix)]
fn file_number(_: &Path, metadata: &Metadata) -> (u64, u64) {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

#[cfg(not(unix))]
fn file_number(path: &Path, metadata: &Metadata) -> (u64, u64) {
    use file_id::FileId;
    match file_id::get_file_id(path) {
        Ok(FileId::Inode { device_id, inode_number }) => (device_id, inode_number),
        Ok(FileId::LowRes { volume_serial_number, file_index }) => (volume_serial_number.into(), file_index),
        Ok(FileId::HighRes { volume_serial_number, file_id }) => (volume_serial_number, file_id as u64),
        Err(_) => (0, nanos(metadata.created())),
    }
}

fn nanos(time: io::Result<SystemTime>) -> u64 {
    time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map_or(0, |since| since.as_nanos() as u64)
}

/// What the property `path` turned out to be.
pub(super) enum Listing {
    File(PathBuf),
    Folder(PathBuf),
    Glob(String),
    Remote(RemoteListing),
}

impl Listing {
    pub fn new(path: &str) -> Result<Self> {
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => Ok(Self::Folder(path.into())),
            Ok(_) => Ok(Self::File(path.into())),
            Err(_) if path.contains(['*', '?', '[']) => Ok(Self::Glob(crate::origin::as_pattern(path))),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(with_base_hint(path, Error::new(format!("the file or folder {path} does not exist"))))
            }
            Err(error) => Err(failed("read", Path::new(path), &error)),
        }
    }

    /// The files that exist now, in name order.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let mut paths = match self {
            Self::File(path) => vec![path.clone()],
            Self::Folder(folder) => children(folder)?,
            Self::Glob(pattern) => matches(pattern)?,
            Self::Remote(listing) => return listing.entries(),
        };
        if !matches!(self, Self::File(_)) {
            paths.retain(|path| !is_hidden(path));
        }
        paths.sort_unstable();
        paths.into_iter().filter_map(|path| Entry::at(path).transpose()).collect()
    }

    /// The complaint when there are no entries.
    pub fn empty(&self) -> Error {
        match self {
            Self::File(path) => Error::new(format!("{} is not a file", path.display())),
            Self::Folder(folder) => Error::new(format!("the folder {} holds no files", folder.display())).hint(
                "subfolders and names that start with . or _ are skipped; follow = \"true\" waits for files to come",
            ),
            Self::Glob(pattern) => with_base_hint(pattern, Error::new(format!("no file matches {pattern}"))),
            Self::Remote(listing) => listing.empty(),
        }
    }
}

fn with_base_hint(path: &str, error: Error) -> Error {
    match std::env::current_dir() {
        Ok(base) if Path::new(path).is_relative() => error.hint(format!("relative paths start at {}", base.display())),
        _ => error,
    }
}

pub(super) fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]))
}

/// Everything in a folder; nothing if the folder is gone.
pub(super) fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        paths => paths.map_err(|error| failed("list", folder, &error)),
    }
}

fn matches(pattern: &str) -> Result<Vec<PathBuf>> {
    let found = glob::glob_with(pattern, MatchOptions::new())
        .map_err(|error| Error::new(format!("{pattern} does not exist, and is not a valid glob: {}", error.msg)))?;
    // Hidden folders such as `_temporary` are skipped too, unless the pattern spells them out.
    let is_spelt = |folder: &Path| Path::new(pattern).iter().any(|part| Some(part) == folder.file_name());
    let mut paths = Vec::new();
    for path in found {
        match path {
            Ok(path) if path.ancestors().skip(1).any(|folder| is_hidden(folder) && !is_spelt(folder)) => {}
            Ok(path) => paths.push(path),
            Err(error) if error.error().kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(failed("list", error.path(), error.error())),
        }
    }
    Ok(paths)
}
