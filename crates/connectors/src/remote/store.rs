//! What S3 and HDFS each provide: one attempt at each operation, which is safe to repeat whatever became of it.

use std::fs::File;
use std::ops::Range;

use bytes::Bytes;

use crate::outage::Failure;

pub(super) type Attempt<T> = Result<T, Failure>;

/// An object's bytes as they arrive.
pub(super) type Body = Box<dyn Iterator<Item = Attempt<Bytes>> + Send>;

#[derive(Clone)]
pub(crate) struct Object {
    pub key: String,
    pub length: u64,
    pub modified_millis: u64,
    /// Changes when its bytes do.
    pub version: String,
}

#[derive(Default)]
pub(crate) struct Listed {
    pub objects: Vec<Object>,
    /// Their keys.
    pub folders: Vec<String>,
}

/// A conditional write, across its attempts. Rivals may write the very same bytes, so those cannot tell who won.
pub(super) struct Creation {
    pub pieces: Vec<Bytes>,
    pub nonce: String,
    /// Whether an earlier attempt may have worked although it was not heard to.
    pub is_in_doubt: bool,
}

/// Where they say no more, these do what [`super::Remote`]'s methods of the same names do.
pub(super) trait Store: Send + Sync {
    /// Finds out, within seconds, whether the address and the credentials are right.
    fn check(&self, folder: &str) -> Attempt<()>;
    fn list(&self, folder: &str, prefix: &str, enough: usize) -> Attempt<Listed>;
    fn head(&self, key: &str) -> Attempt<Option<Object>>;
    /// Starts to read at `offset`, which is 0 or inside the object. `None` if it is missing or has another `version`.
    fn get(&self, key: &str, offset: u64, version: Option<&str>) -> Attempt<Option<(Object, Body)>>;
    fn upload(&self, key: &str, file: &File, range: Range<u64>) -> Attempt<()>;
    fn create(&self, key: &str, creation: &mut Creation) -> Attempt<bool>;
    fn rename(&self, from: &str, to: &str) -> Attempt<bool>;
    fn remove(&self, key: &str) -> Attempt<()>;
    fn remove_folder(&self, key: &str) -> Attempt<()>;
}
