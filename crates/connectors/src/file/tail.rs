//! One followed file, and how to find it again after it was rotated.
//!
//! A file is known by its identity in the file system and by its first bytes, never by its name alone. So one that
//! is renamed, copied before being truncated, or compressed stays one partition and is read once.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use downpour_engine::Result;
use downpour_engine::metrics::Unit;
use downpour_engine::source::{Feed, Partition};
use downpour_formats::Chunk;

use super::cursor::{self, Cursor};
use super::listing::Entry;
use super::packing::Packing;
use crate::reading::Reading;

/// How long a rotation may take: for a writer to leave the old file, or for a copy's original to be truncated.
pub(super) const ROTATION_TIME: Duration = Duration::from_secs(5);

/// The part of a file's name that rotation keeps: `app` of `app.log`, `app.log.1` and `app.log.2.gz`.
pub(super) fn family(path: &Path) -> &[u8] {
    let name = path.file_name().map_or(&[][..], OsStr::as_encoded_bytes);
    name.split(|byte| matches!(byte, b'.' | b'#')).next().unwrap_or(name)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// Among the input's files.
    Listed,
    /// Rotated to a name that the input does not cover. It is read until it has gone quiet.
    Aside,
    /// Nowhere. It is read to its end if it is still open.
    Gone,
}

pub(super) struct Tail {
    pub name: String,
    /// `None` once a file that cannot grow, such as a compressed one, has been read to its end.
    pub partition: Option<Partition<Chunk>>,
    pub cursor: Cursor,
    pub place: Place,
    /// Whether it may hold bytes that have not been read.
    pub has_more: bool,
    /// Whether the job was last told that it has been read to its end.
    pub is_caught_up: bool,
    /// As it was last listed.
    seen: Option<Entry>,
    changed_at: Instant,
    /// A compressed file that stops short, perhaps because it is still being written.
    is_cut_short: bool,
}

impl Tail {
    pub fn new(name: String, partition: Option<Partition<Chunk>>, cursor: Cursor) -> Self {
        let (place, changed_at) = (Place::Listed, Instant::now());
        Self {
            name,
            partition,
            cursor,
            place,
            has_more: false,
            is_caught_up: false,
            seen: None,
            changed_at,
            is_cut_short: false,
        }
    }

    /// Whether `entry` is this very file, and still holds what was read from it.
    pub fn is(&self, entry: &Entry) -> bool {
        entry.id == self.cursor.bookmark.id && (self.seen.as_ref() == Some(entry) || self.goes_on_in(entry))
    }

    /// Whether `entry` is another file that holds the same records.
    pub fn is_copied_to(&self, entry: &Entry) -> bool {
        let bookmark = &self.cursor.bookmark;
        if family(&entry.path) != family(&self.cursor.path) {
            false
        } else if cursor::canonical(&entry.path) == bookmark.canonical {
            self.goes_on_in(entry)
        } else {
            // A copy may be shorter, if lines were read between the copying and the truncation.
            self.may_be_older_than(entry) && self.cursor.matches(&entry.path).unwrap_or(false)
        }
    }

    /// Whether a new file may be the first half of a rotation, with this file about to be truncated or removed.
    pub fn may_be_rotating_to(&self, entry: &Entry) -> bool {
        family(&entry.path) == family(&self.cursor.path)
            && self.may_be_older_than(entry)
            && (Packing::of(&entry.path).is_some() || self.seen.as_ref().is_some_and(|own| entry.length <= own.length))
            && self.cursor.matches(&entry.path).unwrap_or(true)
    }

    /// Whether `entry`, the remote file of this name, is unchanged or has only grown while it was being read.
    pub fn is_still(&self, entry: &Entry) -> bool {
        let bookmark = &self.cursor.bookmark;
        let can_go_on = self.partition.is_some() || entry.length == bookmark.first_length;
        entry.id == bookmark.id || can_go_on && self.goes_on_in(entry)
    }

    fn may_be_older_than(&self, entry: &Entry) -> bool {
        // Some compressors keep only the whole seconds of the original's time.
        let seconds = |nanos: u64| nanos / 1_000_000_000;
        let bookmark = &self.cursor.bookmark;
        bookmark.is_started() && seconds(bookmark.first_modified_nanos) <= seconds(entry.modified_nanos)
    }

    fn goes_on_in(&self, entry: &Entry) -> bool {
        let is_long_enough = self.cursor.volume.is_packed(&entry.path) || entry.length >= self.cursor.bytes_read();
        // A file that cannot be opened now has not been shown to differ. Reading it will tell.
        is_long_enough && self.cursor.matches(&entry.path).unwrap_or(true)
    }

    /// Records where the file, or its copy, is now.
    pub fn found(&mut self, entry: &Entry, place: Place) {
        if self.seen.as_ref() != Some(entry) || self.place != place {
            self.cursor.move_to(entry);
            (self.seen, self.changed_at, self.place) = (Some(entry.clone()), Instant::now(), place);
            (self.has_more, self.is_cut_short) = (self.partition.is_some(), false);
            self.set_end(entry.length);
        }
    }

    /// Only in a plain file does a position count its bytes.
    fn set_end(&self, length: u64) {
        let is_plain = !self.cursor.is_packed() && !self.cursor.volume.has_containers;
        self.partition.iter().filter(|_| is_plain).for_each(|partition| partition.set_end(length, Unit::Bytes));
    }

    /// Records that the file is nowhere to be found.
    pub fn lost(&mut self, feed: &Feed<Chunk>) {
        let is_known_to_be_read = self.seen.is_some() && !self.has_more;
        if self.partition.is_some() && !self.cursor.is_open() && !is_known_to_be_read {
            let (name, bytes) = (&self.name, self.cursor.bytes_read());
            feed.notify(&format!("{name} is gone: whatever it held after byte {bytes} has not been read"));
        }
        (self.place, self.has_more) = (Place::Gone, self.cursor.is_open());
    }

    /// Pushes a chunk, or finds that there is none for now.
    pub fn advance(&mut self, reading: &Reading) -> Result<()> {
        let Some(partition) = &self.partition else { return Ok(()) };
        let is_open = if self.cursor.is_open() { Ok(true) } else { self.cursor.open(reading) };
        let pushed = is_open.and_then(|is_open| is_open.then(|| self.cursor.push_next(partition)).transpose());
        self.has_more = matches!(pushed, Ok(Some(true)));
        self.is_caught_up = matches!(pushed, Ok(Some(false)));
        match pushed {
            Ok(Some(true)) => {}
            Ok(Some(false)) if self.cursor.is_packed() || self.cursor.volume.has_whole_files() => {
                self.cursor.finish(partition);
                self.partition.take().into_iter().for_each(Partition::end);
            }
            Ok(Some(false)) => {
                // Half a record at the end is not lag.
                self.set_end(self.cursor.progress());
                partition.caught_up();
            }
            // It has been rotated since it was listed, so the next listing will say where to.
            Ok(None) => self.seen = None,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.seen = None;
                self.cursor.close();
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                self.is_cut_short = true;
                self.cursor.close();
                partition.caught_up();
            }
            Err(error) => return Err(self.cursor.unreadable(&error)),
        }
        Ok(())
    }

    /// Does what is due when a file has been quiet. Returns whether it is over and done with.
    pub fn settle(&mut self, reading: &Reading, feed: &Feed<Chunk>) -> Result<bool> {
        let is_quiet = self.changed_at.elapsed() >= ROTATION_TIME;
        if is_quiet && std::mem::take(&mut self.is_cut_short) {
            feed.notify(&format!("{} is cut short: waiting for the rest of it", self.cursor.path.display()));
        }
        let is_over = self.place == Place::Gone || (self.place == Place::Aside && is_quiet);
        if self.has_more || !is_over {
            return Ok(false);
        }
        if self.place == Place::Aside && !self.cursor.is_open() {
            // It was closed to make room, and may end in half a line.
            self.advance(reading)?;
        }
        match self.partition.take() {
            Some(partition) => {
                self.cursor.finish(&partition);
                partition.close();
            }
            None => feed.forget(&self.name),
        }
        Ok(true)
    }
}
