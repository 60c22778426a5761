//! Reads files as they appear and grow. It polls, which works on every file system: each scan lists the input,
//! finds every known file again (see [`super::tail`]), and takes those that are left for new.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use downpour_engine::Result;
use downpour_engine::source::{Feed, WorkerId};
use downpour_formats::Chunk;
use xxhash_rust::xxh3::xxh3_64;

use super::cursor::{self, Bookmark, Cursor};
use super::listing::{self, Entry, Listing};
use super::tail::{Place, ROTATION_TIME, Tail, family};
use super::volume::Volume;
use crate::reading::Reading;

pub(super) const SCAN_INTERVAL: Duration = Duration::from_millis(25);
const SCAN_INTERVAL_MAX: Duration = Duration::from_secs(2);
/// A long listing is scanned less often, so that scanning takes only one part in this many of the time.
const SCAN_SHARE: u32 = 20;

struct Follower<'a> {
    listing: &'a Listing,
    volume: &'a Volume,
    worker: WorkerId,
    reading: &'a Reading,
    feed: &'a Feed<Chunk>,
    /// Oldest first, so that a rotated file is finished before its successor is begun.
    tails: Vec<Tail>,
    /// New files that look like copies of known ones, by identity: their length, and since when they have had it.
    held_back: HashMap<u64, (u64, Instant)>,
    next_number: u32,
    is_first_scan: bool,
}

pub(super) fn read(
    listing: &Listing,
    interval: Duration,
    volume: &Volume,
    worker: WorkerId,
    reading: &Reading,
    feed: &Feed<Chunk>,
) -> Result<()> {
    let (tails, held_back) = (Vec::new(), HashMap::new());
    let mut follower =
        Follower { listing, volume, worker, reading, feed, tails, held_back, next_number: 0, is_first_scan: true };
    follower.restore()?;
    while !feed.is_stopping() {
        let started = Instant::now();
        follower.scan()?;
        if std::mem::take(&mut follower.is_first_scan) {
            feed.ready();
            if let Some(remote) = volume.remote.as_ref().filter(|_| follower.tails.is_empty() && worker.count == 1) {
                feed.notify(&format!("waiting for files at {}", remote.site.url(&remote.site.key)));
            }
        }
        follower.read_until(Instant::now() + (started.elapsed() * SCAN_SHARE).min(SCAN_INTERVAL_MAX).max(interval))?;
    }
    Ok(())
}

impl Follower<'_> {
    /// A file and its rotations go to one worker, the only one that can tell that they are the same.
    fn owns(&self, path: &Path) -> bool {
        xxh3_64(family(path)) % self.worker.count as u64 == self.worker.index as u64
    }

    fn restore(&mut self) -> Result<()> {
        let mut restored: Vec<_> = self.feed.restored().into_iter().collect();
        restored.sort_by_key(|(_, state)| state.number);
        for (name, state) in restored {
            self.next_number = state.number.wrapping_add(1);
            if !self.owns(name.as_ref()) {
                continue;
            }
            let Some(bookmark) = Bookmark::restore(&state.position)? else {
                // Nothing was read from it, so the scan may as well find it anew.
                self.feed.forget(&name);
                continue;
            };
            let cursor = Cursor::resume(self.volume, bookmark);
            let can_grow = !cursor.is_packed() && !self.volume.has_whole_files();
            let partition = (!state.ended || can_grow).then(|| self.feed.open(&name, state.number));
            self.tails.push(Tail::new(name, partition, cursor));
        }
        Ok(())
    }

    fn scan(&mut self) -> Result<()> {
        let entries = self.listing.entries()?;
        // Links to one file count once.
        let mut free: HashMap<u64, &Entry> = entries.iter().rev().map(|entry| (entry.id, entry)).collect();
        free.retain(|_, entry| self.owns(&entry.path));
        if self.volume.remote.is_some() {
            self.find_by_name(&mut free);
        } else {
            self.find_rotated(&mut free);
        }
        let new = entries.iter().enumerate().filter(|(_, entry)| free.remove(&entry.id).is_some());
        self.admit(new.collect(), entries.len());

        let mut kept = Vec::with_capacity(self.tails.len());
        for mut tail in std::mem::take(&mut self.tails) {
            if !tail.settle(self.reading, self.feed)? {
                kept.push(tail);
            }
        }
        self.tails = kept;
        Ok(())
    }

    /// Finds the known remote files among the `free` ones, and takes them out.
    fn find_by_name(&mut self, free: &mut HashMap<u64, &Entry>) {
        let by_name: HashMap<&Path, &Entry> = free.values().map(|&entry| (entry.path.as_path(), entry)).collect();
        let mut missing = Vec::new();
        for tail in self.tails.iter_mut().filter(|tail| tail.place != Place::Gone) {
            match by_name.get(tail.cursor.path.as_path()) {
                Some(entry) if tail.is_still(entry) => {
                    tail.found(entry, Place::Listed);
                    free.remove(&entry.id);
                }
                successor => missing.push((tail, successor)),
            }
        }
        for (tail, successor) in missing {
            // Writers to HDFS often rename a file when they close it. S3 has no renaming.
            let is_renamed = |entry: &&Entry| entry.path != tail.cursor.path && tail.is_copied_to(entry);
            let candidates = free.values().copied().filter(|_| !self.volume.has_whole_files());
            if let Some(entry) = candidates.filter(is_renamed).max_by_key(|entry| entry.length) {
                tail.found(entry, Place::Listed);
                free.remove(&entry.id);
                continue;
            }
            if let Some(entry) = successor {
                self.feed.notify(&format!("{} was rewritten, and is read from its start", entry.name()));
                tail.cursor.close();
            }
            tail.lost(self.feed);
        }
    }

    /// The same for local files, which may have been rotated.
    fn find_rotated(&mut self, free: &mut HashMap<u64, &Entry>) {
        let mut missing = Vec::new();
        for (index, tail) in self.tails.iter_mut().enumerate() {
            match free.get(&tail.cursor.bookmark.id) {
                Some(entry) if tail.is(entry) => {
                    tail.found(entry, Place::Listed);
                    free.remove(&entry.id);
                }
                Some(_) => {
                    // It was truncated, so its descriptor now reads another file's records.
                    tail.cursor.close();
                    let path = tail.cursor.path.display();
                    self.feed.notify(&format!("{path} was truncated or rewritten, and is read from its start"));
                    missing.push(index);
                }
                None if tail.place == Place::Gone => {}
                None => missing.push(index),
            }
        }
        for index in missing {
            self.search(index, free);
        }
    }

    /// Looks for a file that is not where it was: under another name in its folder, and then for a copy.
    fn search(&mut self, index: usize, free: &mut HashMap<u64, &Entry>) {
        let tail = &self.tails[index];
        let last_path = Path::new(&tail.cursor.bookmark.canonical);
        let entry_at = |path| Entry::at(path).ok().flatten();
        let mut found = entry_at(last_path.into()).filter(|entry| tail.is(entry));
        if found.is_none() {
            let beside = last_path.parent().and_then(|folder| listing::children(folder).ok()).unwrap_or_default();
            let taken: HashSet<u64> = self.tails.iter().map(|other| other.cursor.bookmark.id).collect();
            let mut candidates: Vec<Entry> = free.values().copied().cloned().collect();
            candidates.extend(beside.into_iter().filter_map(entry_at));
            let is_free = |entry: &Entry| free.contains_key(&entry.id) || !taken.contains(&entry.id);
            let copies = candidates.iter().filter(|entry| is_free(entry) && tail.is_copied_to(entry));
            let itself = candidates.iter().find(|entry| tail.is(entry));
            found = itself.or_else(|| copies.max_by_key(|entry| entry.modified_nanos)).cloned();
        }
        let tail = &mut self.tails[index];
        match found {
            Some(entry) => match free.remove(&entry.id) {
                Some(listed) => tail.found(listed, Place::Listed),
                None => tail.found(&entry, Place::Aside),
            },
            None => tail.lost(self.feed),
        }
    }

    /// Opens partitions for new files, each given with its index among the `listed`.
    fn admit(&mut self, new: Vec<(usize, &Entry)>, listed: usize) {
        let known = self.tails.len();
        let held_before = std::mem::take(&mut self.held_back);
        for &(index, entry) in &new {
            // An empty file shows nothing to tell it from a copy that is just being made.
            if entry.length == 0 && !self.is_first_scan {
                continue;
            }
            let unchanged = held_before.get(&entry.id).filter(|&&(length, _)| length == entry.length);
            let since = unchanged.map_or_else(Instant::now, |&(_, since)| since);
            let may_wait = self.volume.remote.is_none() && since.elapsed() < ROTATION_TIME;
            if may_wait && self.tails[..known].iter().any(|tail| tail.may_be_rotating_to(entry)) {
                self.held_back.insert(entry.id, (entry.length, since));
                continue;
            }
            // No two workers pick the same number, and at the start numbers follow the order of names.
            let number =
                self.next_number.wrapping_add(if self.is_first_scan { index } else { self.worker.index } as u32);
            if !self.is_first_scan {
                self.next_number = self.next_number.wrapping_add(self.worker.count as u32);
            }
            let mut name = entry.name();
            if self.tails[..known].iter().any(|tail| tail.name == name) {
                name = format!("{name}#{number}");
            }
            let partition = self.feed.open(&name, number);
            let mut tail = Tail::new(name, Some(partition), Cursor::new(self.volume, entry));
            tail.found(entry, Place::Listed);
            self.tails.push(tail);
        }
        if self.is_first_scan {
            self.next_number = self.next_number.wrapping_add(listed as u32);
        }
    }

    fn read_until(&mut self, deadline: Instant) -> Result<()> {
        // A file that has grown gives a chunk without waiting its turn, or it would pass for idle while the job is busy.
        for index in 0..self.tails.len() {
            if self.tails[index].has_more && self.tails[index].is_caught_up {
                self.advance(index)?;
            }
        }
        let mut unread: Vec<usize> = (0..self.tails.len()).filter(|&index| self.tails[index].has_more).collect();
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            if unread.is_empty() {
                self.feed.sleep(left);
                break;
            }
            let partitions = unread.iter().filter_map(|&index| self.tails[index].partition.as_ref());
            let Some(wanted) = self.feed.wait_for(partitions, left) else { break };
            let index = unread[wanted];
            self.advance(index)?;
            if !self.tails[index].has_more {
                unread.remove(wanted);
            }
        }
        Ok(())
    }

    fn advance(&mut self, index: usize) -> Result<()> {
        if !self.tails[index].cursor.is_open() {
            let reopenable = self.tails.iter_mut().filter(|tail| tail.place != Place::Gone);
            cursor::make_room(reopenable.map(|tail| &mut tail.cursor), self.volume.open_files_max());
        }
        self.tails[index].advance(self.reading)
    }
}
