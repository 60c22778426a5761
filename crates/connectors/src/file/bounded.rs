//! Reads a fixed list of files to their ends, in the order that the job asks for them.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use downpour_engine::source::{Feed, Partition, PartitionState, WorkerId};
use downpour_engine::{Error, Result};
use downpour_formats::Chunk;

use super::cursor::{self, Bookmark, Cursor};
use super::listing::Entry;
use super::volume::Volume;
use crate::reading::Reading;

/// Threads that unpack at once. Plain files need one, which only copies.
const READERS_MAX: usize = 8;
/// How soon a waiting reader notices that another has failed.
const PATIENCE: Duration = Duration::from_millis(100);

/// A partition in the checkpoint.
struct Saved {
    name: String,
    state: PartitionState,
    bookmark: Option<Bookmark>,
}

struct Unfinished {
    cursor: Cursor,
    partition: Partition<Chunk>,
    length: u64,
    /// Its share of [`Readers::done`].
    counted: u64,
}

/// What the reading threads share.
struct Readers<'a> {
    feed: &'a Feed<Chunk>,
    reading: &'a Reading,
    open_files_max: usize,
    done: AtomicU64,
    total: u64,
    has_failed: AtomicBool,
}

pub(super) fn read(
    entries: &[Entry],
    volume: &Volume,
    worker: WorkerId,
    reading: &Reading,
    feed: &Feed<Chunk>,
) -> Result<()> {
    let restored = feed.restored();
    let mut numbers = restored.values().map(|state| state.number + 1).max().unwrap_or(0)..;
    let (mut planned, mut done, mut total) = (Vec::new(), 0, 0);
    for (index, (entry, saved)) in entries.iter().zip(pair(entries, restored)?).enumerate() {
        let number = saved.as_ref().map(|saved| saved.state.number).or_else(|| numbers.next()).unwrap_or_default();
        if index % worker.count != worker.index {
            continue;
        }
        total += entry.length;
        match saved {
            Some(saved) if saved.state.ended => {
                done += entry.length;
                if !is_unchanged(saved.bookmark.as_ref(), volume, entry) {
                    let name = entry.name();
                    feed.notify(&format!("{name} has changed since it was read to its end, and is not read again"));
                }
            }
            Some(Saved { name, bookmark: Some(bookmark), .. }) => {
                planned.push((name, number, resume(bookmark, volume, entry)?, entry.length));
            }
            saved => {
                let name = saved.map_or_else(|| entry.name(), |saved| saved.name);
                planned.push((name, number, Cursor::new(volume, entry), entry.length));
            }
        }
    }

    let packed = planned.iter().filter(|(_, _, cursor, _)| volume.packing(&cursor.path).is_some()).count();
    let threads = packed.clamp(1, feed.threads().min(READERS_MAX));
    let mut shares: Vec<Vec<Unfinished>> = (0..threads).map(|_| Vec::new()).collect();
    for (index, (name, number, cursor, length)) in planned.into_iter().enumerate() {
        shares[index % threads].push(Unfinished { cursor, partition: feed.open(&name, number), length, counted: 0 });
    }
    feed.ready();
    feed.set_progress(done, total);

    let open_files_max = volume.open_files_max() / threads;
    let readers = &Readers { feed, reading, open_files_max, done: done.into(), total, has_failed: false.into() };
    thread::scope(|scope| {
        let read = |files| readers.read(files).inspect_err(|_| readers.has_failed.store(true, Relaxed));
        let own = shares.swap_remove(0);
        let others: Vec<_> = shares.into_iter().map(|files| scope.spawn(move || read(files))).collect();
        read(own)?;
        others.into_iter().try_for_each(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Finds each entry's partition in the checkpoint, however its path was spelt then.
fn pair(entries: &[Entry], restored: BTreeMap<String, PartitionState>) -> Result<Vec<Option<Saved>>> {
    let mut pairs: Vec<Option<Saved>> = entries.iter().map(|_| None).collect();
    let mut left = Vec::new();
    for (name, state) in restored {
        left.push(Saved { bookmark: Bookmark::restore(&state.position)?, name, state });
    }
    let mut pair_by = |of_entry: fn(&Entry) -> String, of_saved: fn(&Saved) -> Option<String>| {
        if left.is_empty() {
            return;
        }
        let mut free: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, entry) in entries.iter().enumerate().rev().filter(|&(index, _)| pairs[index].is_none()) {
            free.entry(of_entry(entry)).or_default().push(index);
        }
        for saved in std::mem::take(&mut left) {
            match of_saved(&saved).and_then(|key| free.get_mut(&key)?.pop()) {
                Some(index) => pairs[index] = Some(saved),
                None => left.push(saved),
            }
        }
    };
    pair_by(Entry::name, |saved| Some(saved.name.clone()));
    pair_by(|entry| cursor::canonical(&entry.path), |saved| Some(saved.bookmark.as_ref()?.canonical.clone()));
    // A file that was renamed, or whose folder was.
    pair_by(|entry| entry.id.to_string(), |saved| Some(saved.bookmark.as_ref()?.id.to_string()));
    // Only the name is known of a file that nothing was read from.
    pair_by(|entry| last_part(&entry.path), |saved| saved.bookmark.is_none().then(|| last_part(saved.name.as_ref())));
    match left.iter().find(|saved| !saved.state.ended) {
        Some(saved) => Err(changed(saved.name.as_ref(), "removed or left out of the input")),
        None => Ok(pairs),
    }
}

fn last_part(path: &Path) -> String {
    path.file_name().map(OsStr::to_string_lossy).unwrap_or_default().into_owned()
}

fn is_unchanged(bookmark: Option<&Bookmark>, volume: &Volume, entry: &Entry) -> bool {
    bookmark.is_none_or(|bookmark| {
        bookmark.first_length == entry.length
            && (bookmark.first_modified_nanos == entry.modified_nanos
                || bookmark.matches(volume, &entry.path).unwrap_or(false))
    })
}

fn resume(bookmark: Bookmark, volume: &Volume, entry: &Entry) -> Result<Cursor> {
    let mut cursor = Cursor::resume(volume, bookmark);
    cursor.move_to(entry);
    if entry.length < cursor.bookmark.first_length.max(cursor.progress()) {
        return Err(changed(&entry.path, "truncated or replaced by a shorter one"));
    }
    match cursor.matches(&entry.path) {
        Ok(true) if !cursor.is_packed() || entry.length == cursor.bookmark.first_length => Ok(cursor),
        Ok(_) => Err(changed(&entry.path, "edited or replaced")),
        Err(error) => Err(cursor.unreadable(&error)),
    }
}

fn changed(path: &Path, how: &str) -> Error {
    Error::new(format!("the file {} was {how} before it had been read to its end", path.display()))
        .hint("put the file back as it was, or start a new run with --fresh")
}

impl Readers<'_> {
    fn read(&self, all: Vec<Unfinished>) -> Result<()> {
        // Files that have not been begun are all alike to the job, so it is offered one of them at a time.
        let (mut files, unbegun): (Vec<_>, Vec<_>) = all.into_iter().partition(Unfinished::is_begun);
        let mut unbegun = unbegun.into_iter();
        while !self.feed.is_stopping() && !self.has_failed.load(Relaxed) {
            if files.last().is_none_or(Unfinished::is_begun) {
                files.extend(unbegun.next());
            }
            if files.is_empty() {
                break;
            }
            let Some(index) = self.feed.wait_for(files.iter().map(|file| &file.partition), PATIENCE) else { continue };
            if !files[index].cursor.is_open() {
                cursor::make_room(files.iter_mut().map(|file| &mut file.cursor), self.open_files_max);
                self.open(&mut files[index].cursor)?;
            }
            let file = &mut files[index];
            let has_more = file.advance()?;
            let progress = if has_more { file.cursor.progress().clamp(file.counted, file.length) } else { file.length };
            let gained = progress - std::mem::replace(&mut file.counted, progress);
            self.feed.set_progress(self.done.fetch_add(gained, Relaxed) + gained, self.total);
            if !has_more {
                files.remove(index).partition.end();
            }
        }
        Ok(())
    }

    fn open(&self, cursor: &mut Cursor) -> Result<()> {
        match cursor.open(self.reading) {
            Ok(true) => Ok(()),
            Ok(false) => Err(changed(&cursor.path, "edited or replaced")),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(changed(&cursor.path, "removed")),
            Err(error) => Err(cursor.unreadable(&error)),
        }
    }
}

impl Unfinished {
    fn is_begun(&self) -> bool {
        self.cursor.bookmark.is_started()
    }

    /// Pushes a chunk, and returns whether there may be more.
    fn advance(&mut self) -> Result<bool> {
        let Self { cursor, partition, length, .. } = self;
        let push_next = |cursor: &mut Cursor| cursor.push_next(partition).map_err(|error| cursor.unreadable(&error));
        let mut has_more = push_next(cursor)?;
        // Looking for the end at once frees a small file's buffers, though the job may not want it for a long time.
        if has_more && !cursor.is_packed() && cursor.bytes_read() == *length {
            has_more = push_next(cursor)?;
        }
        if !has_more {
            if !cursor.is_packed() && cursor.bytes_read() < *length {
                return Err(changed(&cursor.path, "truncated"));
            }
            cursor.finish(partition);
        }
        Ok(has_more)
    }
}
