//! A limit on a worker's memory, and how it is shared out.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::Error;

/// What the program, its stacks and its fixed buffers take.
const RESERVED_BYTES: usize = 64 << 20;
const FOLDER_PREFIX: &str = "cold-";
const LOCK: &str = "lock";

/// Linux's huge pages speed up large state, but each keeps 2 MiB resident however little of it is used. This applies
/// to the whole process and its later children, and is safe between a fork and an exec.
pub fn allow_huge_pages(is_allowed: bool) {
    #[cfg(target_os = "linux")]
    // SAFETY: this sets a flag of the process, and takes no pointer.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, usize::from(!is_allowed), 0_usize, 0_usize, 0_usize);
    }
    let _ = is_allowed;
}

/// How much memory a worker may use. Keyed state that does not fit goes to disk.
#[derive(Clone, Debug)]
pub struct Memory {
    /// For the whole process. With none to spare, all state that can goes to disk after every step.
    pub bytes: usize,
    /// A local folder for that state, made only if there is any. Nothing in it outlives the process.
    pub folder: PathBuf,
}

/// The most bytes that each user of memory may hold, over all threads of the worker.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shares {
    /// Operators' state. It needs as much again while it grows, or while its changes wait to be stored.
    pub state: usize,
    /// The disk's blocks that were read last.
    pub cache: usize,
    /// Stored changes that are sorted at once, which takes about three times as much.
    pub sorting: usize,
    /// One stored object, which is written and read whole.
    pub object: usize,
    /// Input between the sources and the end of the graph.
    pub in_flight: usize,
    /// Output, dead letters, log entries and changes that wait for I/O.
    pub backlog: usize,
}

impl Shares {
    pub fn new(memory: Option<&Memory>, threads: usize) -> Self {
        let free = memory.map_or(usize::MAX, |memory| memory.bytes.saturating_sub(RESERVED_BYTES));
        Self {
            state: free / 5,
            cache: free / 10,
            sorting: free / 24,
            object: (free / 48).clamp(4 << 10, 16 << 20),
            in_flight: (free / 32).clamp(1 << 20, threads * (6 << 20)),
            backlog: (free / 16).clamp(1 << 20, 32 << 20),
        }
    }
}

impl Memory {
    fn make_folder(&self) -> io::Result<()> {
        // Memory has become short.
        allow_huge_pages(false);
        fs::create_dir_all(&self.folder)
    }

    /// A file that goes when it is closed, however that happens.
    pub(crate) fn temporary_file(&self) -> io::Result<File> {
        self.make_folder().and_then(|()| tempfile::tempfile_in(&self.folder))
    }

    /// A folder that goes when it is dropped, or else at a later [`Memory::sweep`].
    pub(crate) fn temporary_folder(&self) -> io::Result<TemporaryFolder> {
        self.make_folder()?;
        let folder = tempfile::Builder::new().prefix(FOLDER_PREFIX).tempdir_in(&self.folder)?;
        // It gets its name only once it is locked, or a sweep could take it for a dead process's.
        let unnamed = folder.path().join("new");
        let lock = File::create(&unnamed)?;
        lock.lock()?;
        fs::rename(unnamed, folder.path().join(LOCK))?;
        Ok(TemporaryFolder { _lock: lock, folder })
    }

    /// Removes what processes that were killed have left.
    pub(crate) fn sweep(&self) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let is_ours = entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX);
            if is_ours && File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    pub(crate) fn unusable(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(format!("cannot keep state in {}: {cause}", self.folder.display()))
            .hint("make room there, choose another folder with --spill, or raise --memory; the checkpoint is intact")
    }
}

pub(crate) struct TemporaryFolder {
    _lock: File,
    folder: tempfile::TempDir,
}

impl TemporaryFolder {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}
