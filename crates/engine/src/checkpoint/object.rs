//! Names of stored objects. A name says who wrote the object and when, so no two writers ever choose the same one.

use std::fmt;

use bytes::Bytes;

use super::Storage;
use crate::{Error, Result};

/// The kinds of object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Folder {
    /// One for each checkpoint and each start.
    Manifests,
    /// Changes to state.
    State,
    /// Input that cannot be read twice.
    Log,
    /// Late and bad records.
    DeadLetters,
}

impl Folder {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Manifests, Self::State, Self::Log, Self::DeadLetters];

    /// The folder's name in storage.
    pub fn name(self) -> &'static str {
        match self {
            Self::Manifests => "manifests",
            Self::State => "state",
            Self::Log => "log",
            Self::DeadLetters => "dead-letters",
        }
    }
}

/// The name of an object, taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object {
    /// Its kind.
    pub folder: Folder,
    /// The checkpoint that it was written for. In the log, the count of entries up to its end.
    pub number: u64,
    /// The start that wrote it. A manifest's name leaves this out, so that rivals collide.
    pub generation: u64,
    /// The worker that wrote it.
    pub worker: u64,
    /// Tells apart objects that agree in all else. In the log, a hash of the source's name.
    pub part: u64,
}

impl Object {
    /// The manifest with this number.
    pub fn manifest(number: u64) -> Self {
        Self { folder: Folder::Manifests, number, generation: 0, worker: 0, part: 0 }
    }

    /// Takes a name apart, if it is one of ours.
    pub fn parse(name: &str) -> Option<Self> {
        let (folder, file) = name.split_once('/')?;
        let folder = Folder::ALL.into_iter().find(|known| known.name() == folder)?;
        let numbers: Vec<u64> = file.split('-').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let object = match numbers[..] {
            [number] => Self::manifest(number),
            [number, generation, worker, part] => Self { folder, number, generation, worker, part },
            _ => return None,
        };
        (object.to_string() == name).then_some(object)
    }

    /// Our objects in a folder, by number.
    pub fn list(storage: &dyn Storage, folder: Folder) -> Result<Vec<Self>> {
        Ok(storage.list(folder.name())?.iter().filter_map(|name| Self::parse(name)).collect())
    }

    /// The object of the highest [`Object::start`], in any folder.
    pub(super) fn newest(storage: &dyn Storage) -> Result<Option<Self>> {
        let mut objects = Vec::new();
        for folder in Folder::ALL {
            objects.extend(Self::list(storage, folder)?);
        }
        Ok(objects.into_iter().max_by_key(|object| object.start()))
    }

    /// The manifest's number that a new run must be above, for this object to count as left over.
    pub(super) fn start(self) -> u64 {
        if self.folder == Folder::Manifests { self.number } else { self.generation }
    }

    /// The run of log entries that this object is part of.
    pub fn log_stream(&self) -> String {
        format!("{}-{}-{}", self.generation, self.worker, self.part)
    }

    /// Writes the object. If its name is taken, another process has been given the same generation.
    pub(crate) fn create(&self, storage: &dyn Storage, pieces: Vec<Bytes>) -> Result<()> {
        if storage.create(&self.to_string(), pieces)? { Ok(()) } else { Err(fenced(storage)) }
    }
}

pub(super) fn fenced(storage: &dyn Storage) -> Error {
    Error::new(format!("another process has taken over the checkpoint {}", storage.location()))
        .hint("only the process that started last goes on; give each job a --checkpoint of its own")
}

impl fmt::Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{:012}", self.folder.name(), self.number)?;
        match self.folder {
            Folder::Manifests => Ok(()),
            _ => write!(formatter, "-{}-{}-{:04}", self.generation, self.worker, self.part),
        }
    }
}
