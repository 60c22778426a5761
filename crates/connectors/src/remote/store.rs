//! What S3 and HDFS each provide: one attempt at each operation, which is safe to repeat whatever became of it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use bytes::Bytes;
use downpour_engine::{Error, Result};

use crate::outage::Failure;

/// How much of an upload is held in memory and sent at a time.
pub(super) const PART_BYTES: u64 = 8 << 20;

pub(super) type Attempt<T> = Result<T, Failure>;

/// An object's bytes as they arrive.
pub(super) type Body = Box<dyn Iterator<Item = Attempt<Bytes>> + Send>;

/// The bytes of an upload. All but the last have [`PART_BYTES`], and the next may be slow to come.
pub(super) type Parts<'a> = &'a mut (dyn Iterator<Item = Result<Bytes>> + Send);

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
    fn upload(&self, key: &str, parts: Parts) -> Attempt<()>;
    fn create(&self, key: &str, creation: &mut Creation) -> Attempt<bool>;
    fn rename(&self, from: &str, to: &str) -> Attempt<bool>;
    fn remove(&self, key: &str) -> Attempt<()>;
    fn remove_folder(&self, key: &str) -> Attempt<()>;
}

/// Cuts a range into pieces of at most [`PART_BYTES`].
pub(super) fn parts(range: Range<u64>) -> Vec<Range<u64>> {
    range.clone().step_by(PART_BYTES as usize).map(|start| start..range.end.min(start + PART_BYTES)).collect()
}

pub(super) fn read_part(mut file: &File, range: &Range<u64>) -> Result<Bytes> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    let read = file.seek(SeekFrom::Start(range.start)).and_then(|_| file.read_exact(&mut bytes));
    read.map(|()| bytes.into()).map_err(|error| Error::new(format!("cannot read its local copy: {error}")))
}
