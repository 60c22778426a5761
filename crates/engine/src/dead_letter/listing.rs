//! Reads dead letters back from storage, each with an id that stays the same for as long as it is kept.

use super::{DeadLetter, LATEST_RUN, receipts};
use crate::Result;
use crate::checkpoint::{Folder, Manifest, Object, Storage, frame};

/// A stored dead letter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Says where it is stored. It ends in a checksum, so that it fits no dead letter of another job.
    pub id: String,
    /// Whether a correction of it has entered the job.
    pub fed_back: bool,
    /// The dead letter.
    pub letter: DeadLetter,
}

/// Where a listing starts.
#[derive(Clone, Copy, Debug)]
pub enum Order<'a> {
    /// With the oldest.
    OldestFirst,
    /// With the newest, or with the one before the dead letter of this id.
    NewestFirst(Option<&'a str>),
}

/// Calls `visit` with each dead letter in `storage`, checkpoint by checkpoint, until it returns `false`.
/// It is safe to call while the job runs.
pub fn read(storage: &dyn Storage, mut visit: impl FnMut(DeadLetter) -> bool) -> Result<()> {
    list(storage, Order::OldestFirst, |entry| visit(entry.letter))
}

/// Like [`read`], with ids, and in either order.
pub fn list(storage: &dyn Storage, order: Order<'_>, mut visit: impl FnMut(Entry) -> bool) -> Result<()> {
    let manifest = Manifest::latest(storage)?;
    let fed_back = manifest.as_ref().map(|manifest| receipts::ids(storage, manifest)).transpose()?.unwrap_or_default();
    let mut names = objects(storage, manifest.as_ref())?;
    let mut after = None;
    if let Order::NewestFirst(id) = order {
        names.reverse();
        after = id;
    }
    for name in names {
        if after.is_some_and(|id| !id.starts_with(&prefix(&name))) {
            continue;
        }
        let mut letters = letters_in(storage, &name)?;
        if let Some(id) = after.take() {
            letters.truncate(letters.iter().position(|(other, _)| other == id).unwrap_or(0));
        }
        if matches!(order, Order::NewestFirst(_)) {
            letters.reverse();
        }
        if !letters.into_iter().all(|(id, letter)| visit(Entry { fed_back: fed_back.contains(&id), id, letter })) {
            break;
        }
    }
    Ok(())
}

/// The names of the objects that hold dead letters, oldest first.
pub(super) fn objects(storage: &dyn Storage, manifest: Option<&Manifest>) -> Result<Vec<String>> {
    let mut names = storage.list(LATEST_RUN)?;
    if let Some(manifest) = manifest {
        let kept = storage.list(Folder::DeadLetters.name())?.into_iter();
        names.extend(kept.filter(|name| Object::parse(name).is_some_and(|object| manifest.covers(&object))));
    }
    Ok(names)
}

/// How the ids of an object's dead letters start: with a letter, so that no spreadsheet takes one for a date.
pub(super) fn prefix(name: &str) -> String {
    match Object::parse(name) {
        Some(Object { number, generation, worker, part, .. }) => format!("dl{number}-{generation}-{worker}-{part}-"),
        None => format!("dl{}-", name.rsplit('/').next().unwrap_or(name)),
    }
}

pub(super) fn letters_in(storage: &dyn Storage, name: &str) -> Result<Vec<(String, DeadLetter)>> {
    let (letters, prefix) = (frame::read_value::<Vec<DeadLetter>>(storage, name, frame::DEAD_LETTERS)?, prefix(name));
    let identified = |(index, letter): (usize, DeadLetter)| {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(letter.by.as_bytes());
        checksum.update(&letter.record);
        (format!("{prefix}{index}-{:08x}", checksum.finalize()), letter)
    };
    Ok(letters.into_iter().enumerate().map(identified).collect())
}
