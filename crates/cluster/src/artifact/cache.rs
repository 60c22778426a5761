//! A daemon's unpacked artifacts, and their way to and from the shared storage.
//!
//! An artifact's folder gets its name only when it is whole and its hash has been checked.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use super::{PACKED_BYTES_MAX, PIECE_BYTES, pieces, unpack};
use crate::error::{ControlError, Result};
use crate::model::{Artifact, now_ms};
use crate::storage::SharedStorage;

/// How long a folder stays after its last use.
const UNUSED_TIME: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
    storage: SharedStorage,
}

/// An upload that has been checked, and is not yet in the shared storage.
pub struct Received {
    file: File,
    pub artifact: Artifact,
}

impl Cache {
    pub fn open(data: &Path, storage: SharedStorage) -> Result<Self> {
        let cache = Self { folder: data.join("artifacts"), storage };
        fs::create_dir_all(&cache.folder).map_err(|error| cache.unusable(error))?;
        Ok(cache)
    }

    /// A folder for passing use, on the same disk as the artifacts.
    pub fn scratch(&self) -> Result<tempfile::TempDir> {
        tempfile::tempdir_in(&self.folder).map_err(|error| self.unusable(error))
    }

    /// Reads an upload, and checks it by unpacking it.
    pub fn receive(&self, mut upload: impl Read) -> Result<Received> {
        let (mut file, mut hasher, mut bytes) = (self.spool()?, Sha256::new(), 0);
        let mut buffer = vec![0; 64 << 10];
        loop {
            let piece = match upload.read(&mut buffer) {
                Ok(0) => break,
                Ok(length) => &buffer[..length],
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(ControlError::invalid(format!("the upload broke off: {error}"))),
            };
            bytes += piece.len() as u64;
            if bytes > PACKED_BYTES_MAX {
                return Err(ControlError::invalid(format!("an artifact may have {} GiB", PACKED_BYTES_MAX >> 30)));
            }
            hasher.update(piece);
            file.write_all(piece).map_err(|error| self.unusable(error))?;
        }
        if bytes == 0 {
            return Err(ControlError::invalid("the upload is empty").hint("send the job's files as a .tar.gz"));
        }
        let artifact =
            Artifact { hash: hex::encode(hasher.finalize()), bytes, uploaded_at: now_ms(), used_at: now_ms() };
        if self.find(&artifact.hash).is_none() {
            self.install(&mut file, &artifact.hash)?;
        }
        Ok(Received { file, artifact })
    }

    /// Copies an upload to the shared storage.
    pub fn share(&self, received: &mut Received) -> Result<()> {
        let storage = self.storage.open_root().map_err(ControlError::Unavailable)?;
        received.file.rewind().map_err(|error| self.unusable(error))?;
        for name in pieces(&received.artifact) {
            let mut piece = Vec::new();
            (&received.file).take(PIECE_BYTES).read_to_end(&mut piece).map_err(|error| self.unusable(error))?;
            storage.create(&name, vec![piece.into()]).map_err(ControlError::Unavailable)?;
        }
        Ok(())
    }

    /// An artifact's folder, if it is here. That counts as a use.
    pub fn find(&self, hash: &str) -> Option<PathBuf> {
        let folder = self.folder.join(hash);
        let _ = File::open(&folder).and_then(|folder| folder.set_modified(SystemTime::now()));
        folder.is_dir().then_some(folder)
    }

    /// An artifact's folder, from the shared storage if need be.
    pub fn fetch(&self, artifact: &Artifact) -> Result<PathBuf> {
        if let Some(folder) = self.find(&artifact.hash) {
            return Ok(folder);
        }
        let storage = self.storage.open_root().map_err(ControlError::Unavailable)?;
        let (mut file, mut hasher, location) = (self.spool()?, Sha256::new(), self.storage.location());
        for name in pieces(artifact) {
            let piece = storage.get(&name).map_err(ControlError::Unavailable)?.ok_or_else(|| {
                ControlError::unavailable(format!("the job's files are missing: there is no {location}/{name}"))
                    .hint("--storage must be the same shared place for every nimbus and supervisor")
            })?;
            hasher.update(&piece);
            file.write_all(&piece).map_err(|error| self.unusable(error))?;
        }
        if hex::encode(hasher.finalize()) != artifact.hash {
            let message = format!("the job's files in {location} do not have their hash, {}", artifact.hash);
            return Err(ControlError::unavailable(message).hint("upload them again, with `downpour upgrade`"));
        }
        self.install(&mut file, &artifact.hash)
    }

    /// Removes what is not in `needed` and has not been used lately, and what crashes have left.
    pub fn sweep(&self, needed: &BTreeSet<String>) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let unused = entry.metadata().and_then(|metadata| metadata.modified()).map(|time| time.elapsed());
            if matches!(unused, Ok(Ok(time)) if time > UNUSED_TIME)
                && !needed.contains(&*entry.file_name().to_string_lossy())
                && let Ok(bin) = self.scratch()
            {
                // It goes with the bin, and never stands half deleted under its name.
                let _ = fs::rename(entry.path(), bin.path().join("unused"));
            }
        }
    }

    fn install(&self, file: &mut File, hash: &str) -> Result<PathBuf> {
        let (partial, folder) = (self.scratch()?, self.folder.join(hash));
        file.rewind().map_err(|error| self.unusable(error))?;
        unpack(BufReader::new(file), partial.path())?;
        match fs::rename(partial.path(), &folder) {
            Err(error) if !folder.is_dir() => Err(self.unusable(error)),
            _ => Ok(folder),
        }
    }

    fn spool(&self) -> Result<File> {
        tempfile::tempfile_in(&self.folder).map_err(|error| self.unusable(error))
    }

    fn unusable(&self, error: io::Error) -> ControlError {
        ControlError::unavailable(format!("cannot write in {}: {error}", self.folder.display()))
    }
}
