//! Where checkpoints are kept.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use tokio::runtime::Runtime;

use crate::{Error, Result};

/// What the checkpoint protocol asks of a store. Names are `folder/file`. Every method blocks.
pub trait Storage: Send + Sync {
    /// The place, as the user knows it.
    fn location(&self) -> String;

    /// Writes an object whole or not at all, and durably before it returns. Returns `false` if the name is taken.
    fn create(&self, name: &str, pieces: Vec<Bytes>) -> Result<bool>;

    /// Reads an object, if it exists.
    fn get(&self, name: &str) -> Result<Option<Bytes>>;

    /// The names in a folder, sorted.
    fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// Removes an object, if it exists. A crash may bring it back.
    fn delete(&self, name: &str) -> Result<()>;

    /// Says whom to tell from now on of outages that are being waited out.
    fn notify_with(&self, notify: &crate::job::Notify) {
        let _ = notify;
    }

    /// Removes what is left of writes that were cut short before the start of `generation`, if no listing shows it.
    fn sweep(&self, generation: u64) {
        let _ = generation;
    }
}

/// [`Storage`] on any [`ObjectStore`].
pub struct ObjectStorage {
    store: Arc<dyn ObjectStore>,
    location: String,
    runtime: Runtime,
    local: Option<PathBuf>,
    lock: Option<File>,
}

impl ObjectStorage {
    /// Uses a store whose writes are durable when they return.
    pub fn new(store: Arc<dyn ObjectStore>, location: impl Into<String>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::new(format!("cannot start an I/O runtime: {error}")))?;
        Ok(Self { store, location: location.into(), runtime, local: None, lock: None })
    }

    /// Uses a local folder, made if missing, that others may be using: to read it, or as a job's second worker.
    pub fn shared_folder(path: &Path) -> Result<Self> {
        create_durably(path).map_err(|error| unusable(path, error))?;
        let store = LocalFileSystem::new_with_prefix(path).map_err(|error| unusable(path, error))?;
        let mut storage = Self::new(Arc::new(store.with_fsync(true)), path.display().to_string())?;
        storage.local = Some(path.into());
        Ok(storage)
    }

    /// Uses a local folder, made if missing, and refuses it if another process has done the same and still runs.
    pub fn folder(path: &Path) -> Result<Self> {
        let mut storage = Self::shared_folder(path)?;
        let lock = File::create(path.join("lock")).map_err(|error| unusable(path, error))?;
        match lock.try_lock() {
            Ok(()) => storage.sweep(u64::MAX),
            Err(TryLockError::WouldBlock) => {
                let error = Error::new(format!("the checkpoint {} is in use by another process", path.display()));
                return Err(error.hint("stop that process first, or give this one another --checkpoint"));
            }
            // Some network file systems have no locks. The protocol still fences the older process.
            Err(TryLockError::Error(_)) => {}
        }
        storage.lock = Some(lock);
        Ok(storage)
    }

    /// Outside a runtime the local store works on the calling thread. Inside one it would hand each call to a pool,
    /// which a steady trickle of calls keeps from ever shrinking.
    fn wait_for<T>(&self, call: impl Future<Output = T>) -> T {
        if self.local.is_some() { futures_executor::block_on(call) } else { self.runtime.block_on(call) }
    }

    fn failed(&self, action: &str, name: &str, error: object_store::Error) -> Error {
        let mut cause: &dyn std::error::Error = &error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        Error::new(format!("cannot {action} {}/{name}: {cause}", self.location))
            .hint("the last checkpoint is intact: remove the cause and run the same command again")
    }
}

impl Drop for ObjectStorage {
    /// Closing is not enough: a child process that another thread is starting holds a copy of the file for a moment.
    fn drop(&mut self) {
        self.lock.iter().for_each(|lock| _ = lock.unlock());
    }
}

/// The store syncs only what is inside its folder. Were the folder lost, the job would start from zero.
fn create_durably(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(&folder)?;
    // Only Unix can sync a folder.
    let mut parents = folder.ancestors().skip(1).take(missing).filter(|_| cfg!(unix));
    parents.try_for_each(|parent| File::open(parent)?.sync_all())
}

fn unusable(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot use the folder {}: {error}", path.display()))
}

impl Storage for ObjectStorage {
    fn location(&self) -> String {
        self.location.clone()
    }

    /// The local store stages a write as `name#1`.
    fn sweep(&self, generation: u64) {
        let Some(path) = &self.local else { return };
        for folder in super::Folder::ALL.map(super::Folder::name) {
            for file in fs::read_dir(path.join(folder)).into_iter().flatten().flatten() {
                let name = format!("{folder}/{}", file.file_name().to_string_lossy());
                let object = name.split_once('#').and_then(|(object, _)| super::Object::parse(object));
                if object.is_some_and(|object| object.start() <= generation) {
                    let _ = fs::remove_file(file.path());
                }
            }
        }
    }

    fn create(&self, name: &str, pieces: Vec<Bytes>) -> Result<bool> {
        let payload = PutPayload::from_iter(pieces);
        match self.wait_for(self.store.put_opts(&name.into(), payload, PutMode::Create.into())) {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(self.failed("write", name, error)),
        }
    }

    fn get(&self, name: &str) -> Result<Option<Bytes>> {
        match self.wait_for(async { self.store.get(&name.into()).await?.bytes().await }) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failed("read", name, error)),
        }
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let names = async {
            self.store.list(Some(&folder.into())).map_ok(|meta| meta.location.to_string()).try_collect().await
        };
        let mut names: Vec<String> = self.wait_for(names).map_err(|error| self.failed("list", folder, error))?;
        names.sort_unstable();
        Ok(names)
    }

    fn delete(&self, name: &str) -> Result<()> {
        match self.wait_for(self.store.delete(&name.into())) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failed("delete", name, error)),
        }
    }
}
