//! What tasks have for the next checkpoint: dead letters, changes of state, and the acks that wait for them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use downpour_engine::DeadLetter;
use downpour_engine::state::ColdStore;
use downpour_engine::state::cold::{Bookmark, Shelf};
use parking_lot::Mutex;

use super::Shared;
use super::trees::{Edge, Report, Root};
use crate::{Result, TaskId};

/// Bolts take no input while this much waits for the engine.
const BYTES_MAX: usize = 16 << 20;

/// A key with its new value, or with none if it was deleted.
pub type Change = (Vec<u8>, Option<Vec<u8>>);
/// A key with its value.
pub type Entry = (Vec<u8>, Vec<u8>);

/// A task's state as a checkpoint held it.
#[derive(Default)]
pub struct Restored {
    entries: Vec<Entry>,
    shelf: Option<Shelf>,
}

impl Restored {
    pub fn try_for_each(self, mut visit: impl FnMut(&[u8], &[u8]) -> Result) -> Result {
        let (mut entries, mut bookmark) = (self.entries, Bookmark::default());
        loop {
            entries.drain(..).try_for_each(|(key, value)| visit(&key, &value))?;
            let add = |key: &[u8], value: &[u8]| entries.push((key.into(), value.into()));
            if !self.shelf.as_ref().is_some_and(|shelf| shelf.read_page(&mut bookmark, add)) {
                return Ok(());
            }
        }
    }
}

/// What was written between two visits of the job.
#[derive(Default)]
pub struct Page {
    /// From 1.
    pub number: u64,
    pub letters: Vec<DeadLetter>,
    pub changes: Vec<(TaskId, Vec<Change>)>,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Journal {
    inner: Mutex<Inner>,
    bytes: AtomicUsize,
    is_durable: AtomicBool,
    room: OnceLock<(ColdStore, usize)>,
}

#[derive(Default)]
struct Inner {
    page: Page,
    pages_taken: u64,
    pages_durable: u64,
    /// Each with the page that must be durable first.
    acks: VecDeque<(u64, Vec<Edge>)>,
    restored: BTreeMap<TaskId, Restored>,
}

impl Journal {
    pub fn set_durable(&self, is_durable: bool) {
        self.is_durable.store(is_durable, Relaxed);
    }

    pub fn is_durable(&self) -> bool {
        self.is_durable.load(Relaxed)
    }

    pub fn is_full(&self) -> bool {
        self.bytes.load(Relaxed) > BYTES_MAX
    }

    pub fn restore(&self, task: TaskId, entry: Entry) {
        self.inner.lock().restored.entry(task).or_default().entries.push(entry);
    }

    /// Moves to disk what has been restored for some tasks so far.
    pub fn shelve_restored(&self, tasks: std::ops::Range<TaskId>, store: &ColdStore) {
        for (_, Restored { entries, shelf }) in self.inner.lock().restored.range_mut(tasks) {
            let (shelf, entries) = (shelf.get_or_insert_with(|| Shelf::new(store)), std::mem::take(entries));
            shelf.put_all(entries.iter(), |(key, _)| key, |(_, value), out| out.extend_from_slice(value));
        }
    }

    pub fn set_room(&self, room: (ColdStore, usize)) {
        self.room.get_or_init(|| room);
    }

    /// Under a memory limit: where a task's state goes, and how much of it may stay in memory.
    pub fn room(&self) -> Option<(ColdStore, usize)> {
        self.room.get().cloned()
    }

    pub fn take_restored(&self, task: TaskId) -> Restored {
        self.inner.lock().restored.remove(&task).unwrap_or_default()
    }

    pub fn keep(&self, letter: DeadLetter) {
        let page = &mut self.inner.lock().page;
        self.bytes.fetch_add(size_of::<DeadLetter>() + letter.record.len() + letter.reason.len(), Relaxed);
        page.letters.push(letter);
    }

    /// Takes the open page, if anything depends on it or `even_if_blank`.
    pub fn take_page(&self, even_if_blank: bool) -> Option<Page> {
        let inner = &mut *self.inner.lock();
        let has_acks = inner.acks.back().is_some_and(|&(page, _)| page > inner.pages_taken);
        let bytes = self.bytes.swap(0, Relaxed);
        (bytes > 0 || has_acks || even_if_blank).then(|| {
            inner.pages_taken += 1;
            Page { number: inner.pages_taken, bytes, ..std::mem::take(&mut inner.page) }
        })
    }

    pub fn has_saved(&self, page: u64) -> bool {
        page <= self.inner.lock().pages_durable
    }

    pub fn held_acks(&self) -> usize {
        self.inner.lock().acks.iter().map(|(_, acks)| acks.len()).sum()
    }

    pub fn visit_held(&self, visit: impl FnMut(Root)) {
        self.inner.lock().acks.iter().flat_map(|(_, acks)| acks).map(|edge| edge.root).for_each(visit);
    }
}

impl Shared {
    /// Returns the page to wait for.
    pub fn write_journal(&self, task: TaskId, changes: Vec<Change>, acks: Vec<Edge>) -> u64 {
        if !self.journal.is_durable() {
            self.send_reports(acks.into_iter().map(Report::Acked));
            return 0;
        }
        let inner = &mut *self.journal.inner.lock();
        if !changes.is_empty() {
            let size = |(key, value): &Change| size_of::<Change>() + key.len() + value.as_ref().map_or(0, Vec::len);
            self.journal.bytes.fetch_add(changes.iter().map(size).sum(), Relaxed);
            inner.page.changes.push((task, changes));
        }
        if !acks.is_empty() {
            inner.acks.push_back((inner.pages_taken + 1, acks));
        }
        inner.pages_taken + 1
    }

    /// Releases the acks that waited for the pages up to `durable`.
    pub fn release_acks(&self, durable: u64) {
        let Inner { acks, pages_durable, .. } = &mut *self.journal.inner.lock();
        *pages_durable = durable;
        while let Some((_, released)) = acks.pop_front_if(|(page, _)| *page <= durable) {
            self.send_reports(released.into_iter().map(Report::Acked));
        }
    }
}
