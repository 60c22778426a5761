//! The place that all hosts share for what is too large for the store.
//!
//! | Folder | Holds |
//! |---|---|
//! | `artifacts` | What was uploaded, in pieces |
//! | `checkpoints/JOB` | A job's checkpoints and dead letters. They outlive the job |
//! | `savepoints/…` | Copies of checkpoints |

use std::path::Path;
use std::sync::Arc;

use downpour_engine::Result;
use downpour_engine::checkpoint::{ObjectStorage, Storage};

/// Connects to the storage at a URL, such as `s3://…`.
pub type Opener = Arc<dyn Fn(&str) -> Result<Arc<dyn Storage>> + Send + Sync>;

/// A folder or a URL under which a cluster keeps artifacts, checkpoints and savepoints.
#[derive(Clone)]
pub struct SharedStorage {
    root: String,
    /// A URL's settings, with their question mark.
    query: String,
    opener: Opener,
}

impl SharedStorage {
    /// A folder that every host has mounted, or that of the only host.
    pub fn folder(path: &Path) -> Self {
        let root = std::path::absolute(path).as_deref().unwrap_or(path).display().to_string();
        let opener: Opener = Arc::new(|place| Ok(Arc::new(ObjectStorage::shared_folder(Path::new(place))?)));
        Self { root, query: String::new(), opener }
    }

    /// A URL, which `opener` gets with a longer path.
    pub fn url(url: &str, opener: Opener) -> Self {
        let (root, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        Self { root: root.trim_end_matches('/').into(), query: query.into(), opener }
    }

    /// Where it is, for people.
    pub fn location(&self) -> &str {
        &self.root
    }

    /// The folder or URL of a job's checkpoints, as `downpour run --checkpoint` takes it.
    pub fn checkpoints_of(&self, job: &str) -> String {
        self.place(&format!("/checkpoints/{job}"))
    }

    pub(crate) fn open_checkpoints(&self, job: &str) -> Result<Arc<dyn Storage>> {
        (self.opener)(&self.checkpoints_of(job))
    }

    pub(crate) fn open_savepoint(&self, folder: &str) -> Result<Arc<dyn Storage>> {
        (self.opener)(&self.place(&format!("/savepoints/{folder}")))
    }

    pub(crate) fn open_root(&self) -> Result<Arc<dyn Storage>> {
        (self.opener)(&self.place(""))
    }

    fn place(&self, path: &str) -> String {
        format!("{}{path}{}", self.root, self.query)
    }
}
