//! Where an input's files lie, and so how one is opened. A remote file's path is its URL.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::packing::Packing;
use super::{listing, remote_listing};
use crate::remote::{Kind, Remote, RemoteFile};

/// How many files one input keeps open in one worker.
const OPEN_FILES_MAX: usize = 128;
/// The same for Parquet, where each holds a row group.
const OPEN_CONTAINERS_MAX: usize = 16;

#[derive(Clone)]
pub(super) struct Volume {
    pub remote: Option<Arc<Remote>>,
    /// Whether the format is a [`downpour_formats::Container`].
    pub has_containers: bool,
}

impl Volume {
    /// Opens a file, and gives its [`listing::Entry::id`].
    pub fn open(&self, path: &Path) -> io::Result<(Handle, u64)> {
        let Some(remote) = &self.remote else {
            let file = File::open(path)?;
            let id = listing::identity(path, &file.metadata()?);
            return Ok((Handle::Local(Arc::new(file)), id));
        };
        let url = path.to_string_lossy();
        let key = url.strip_prefix(&remote.site.url("")).and_then(|rest| rest.strip_prefix('/'));
        let file = RemoteFile::open(remote, key.ok_or(ErrorKind::NotFound)?).map_err(io::Error::other)?;
        let file = file.ok_or(ErrorKind::NotFound)?;
        let id = remote_listing::identity(&file.object);
        Ok((Handle::Remote(Arc::new(Mutex::new(file))), id))
    }

    /// A container compresses its own parts, whatever its name says.
    pub fn packing(&self, path: &Path) -> Option<Packing> {
        Packing::of(path).filter(|_| !self.has_containers)
    }

    /// Whether a place in this file is something other than an offset in its bytes.
    pub fn is_packed(&self, path: &Path) -> bool {
        self.has_containers || Packing::of(path).is_some()
    }

    /// Whether a file is complete once it can be seen.
    pub fn has_whole_files(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.site.kind == Kind::S3)
    }

    pub fn open_files_max(&self) -> usize {
        if self.has_containers { OPEN_CONTAINERS_MAX } else { OPEN_FILES_MAX }
    }
}

/// An open file. Its clones share one position.
#[derive(Clone)]
pub(super) enum Handle {
    Local(Arc<File>),
    Remote(Arc<Mutex<RemoteFile>>),
}

impl Read for Handle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Local(file) => file.read(buffer),
            Self::Remote(file) => file.lock().read(buffer),
        }
    }
}

impl Seek for Handle {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match self {
            Self::Local(file) => file.seek(to),
            Self::Remote(file) => file.lock().seek(to),
        }
    }
}
