//! Keyed state as queries read it: straight from the threads' tables, without waiting for the dataflow.
//!
//! A thread lets readers in between short steps of its work. While it takes a batch in, and until the next, it keeps
//! the values that the batch replaces, so all threads nearly always have some whole batch in common to show.

use std::sync::OnceLock;

use downpour_engine::operator::ThreadId;
use downpour_engine::query::QueryError;
use downpour_engine::state::{Changes, ColdStore, Entry, Grouping, KeyIndex, KeyedRows, Rows, Slot, State, Table};
use parking_lot::{RwLock, RwLockWriteGuard};

use super::cells::Cells;
use super::expiry::Idleness;
use crate::Record;
use crate::packed::{pack, packed};
use crate::query::{Readable, Request};
use crate::runtime::parcel::{Out, send_keyed};

/// How many keys a thread works on before it lets readers in.
pub const STEP_KEYS: usize = 1024;

pub type Writing<'a, S> = RwLockWriteGuard<'a, Shard<S>>;

/// One thread's keys. Each is marked with the time of the last batch that touched it.
pub struct Shard<S> {
    pub table: Table<Cells<S>>,
    pub thread: ThreadId,
    /// The slots that the newest batch has touched.
    pub touched: Vec<Slot>,
    /// For each slot, its place in `touched` from 1, or 0.
    places: Vec<u32>,
    /// What those slots held before, while there is an `earlier`.
    replaced: Vec<Option<S>>,
    /// The batch that the table shows, or 0 before this process's first. `None` while it shows no whole one.
    pub batch: Option<u64>,
    /// The batch that the table shows with `replaced` put back.
    pub earlier: Option<u64>,
}

impl<S: Record> Shard<S> {
    pub fn new(name: &str, thread: ThreadId) -> Self {
        let table = Table::new(Cells::new(name), Grouping::Key);
        Self {
            table,
            thread,
            touched: Vec::new(),
            places: Vec::new(),
            replaced: Vec::new(),
            batch: None,
            earlier: None,
        }
    }

    pub fn begin_batch(&mut self, is_queried: bool) {
        self.touched.drain(..).for_each(|slot| self.places[slot as usize] = 0);
        self.replaced.clear();
        self.earlier = self.batch.take().filter(|_| is_queried);
    }

    /// The slots of a parcel's keys, which the batch thereby touches.
    pub fn slots(&mut self, keys: &Rows) -> Vec<Slot> {
        let mut slots = Vec::new();
        self.table.slots(keys, 0..keys.len(), &mut slots);
        slots.iter().for_each(|&slot| self.touch(slot));
        slots
    }

    /// Must come before the slot's value changes.
    #[inline]
    pub fn touch(&mut self, slot: Slot) {
        if self.places.len() <= slot as usize {
            self.places.resize(self.table.keys().slot_count(), 0);
        }
        if self.places[slot as usize] == 0 {
            self.table.touch(slot);
            self.touched.push(slot);
            self.places[slot as usize] = self.touched.len() as u32;
            self.replaced.extend(self.earlier.map(|_| self.table.values.values[slot as usize].clone()));
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        self.earlier = None;
        self.table.remove(slot);
    }

    fn value(&self, slot: Slot, batch: Option<u64>) -> Option<&S> {
        match self.places.get(slot as usize) {
            Some(&place) if place > 0 && batch != self.batch => self.replaced[place as usize - 1].as_ref(),
            _ => self.table.values.values[slot as usize].as_ref(),
        }
    }

    pub fn get(&self, key: &[u8]) -> Option<&S> {
        self.value(self.table.keys().find(key)?, self.batch)
    }

    /// Adds those of the `wanted` keys that it has, or else all, wherever they are.
    pub fn fetch(&mut self, wanted: Option<&Rows>, found: &mut KeyedRows) {
        let Some(keys) = wanted else {
            while let Some((index, cells)) = self.table.next_page().map(Table::parts) {
                cells.iter().for_each(|(slot, value)| add(index, slot, value, found));
            }
            return;
        };
        keys.iter().for_each(|key| _ = self.table.fetch(key));
        self.copy(wanted, self.batch, found);
    }

    /// Adds those of the `wanted` keys that it had after `batch`, or else all, if they are in memory.
    pub fn copy(&self, wanted: Option<&Rows>, batch: Option<u64>, found: &mut KeyedRows) {
        let index = self.table.keys();
        let add = |slot| self.value(slot, batch).into_iter().for_each(|value| add(index, slot, value, found));
        match wanted {
            Some(keys) => keys.iter().filter_map(|key| index.find(key)).for_each(add),
            None => index.slots().for_each(add),
        }
    }

    pub fn send(&self, outlet: usize, slots: impl Iterator<Item = Slot>, out: &mut Out<'_>) {
        let entries = slots.filter_map(|slot| Some((slot, self.table.values.values[slot as usize].clone()?)));
        send_keyed((self.thread.index, outlet), self.table.keys(), entries, out);
    }
}

fn add<S: Record>(index: &KeyIndex, slot: Slot, value: &S, found: &mut KeyedRows) {
    index.copy_key(slot, &mut found.keys);
    pack(value, &mut found.rows.bytes);
    found.rows.end_row();
}

/// A shard as the engine sees it, with the order in which its keys expire, if they do.
pub struct Shared<'a, S>(pub &'a RwLock<Shard<S>>, pub Option<&'a mut Idleness>);

impl<S: Record> State for Shared<'_, S> {
    fn load(&mut self, entry: Entry<'_>) {
        self.0.write().table.load(entry);
    }

    fn save(&mut self, changes: &mut Changes, _: ThreadId) {
        let mut shard = self.0.write();
        while shard.table.save_some(changes, STEP_KEYS) {
            Writing::bump(&mut shard);
        }
    }

    fn bytes(&self) -> usize {
        let shard = self.0.read();
        shard.table.bytes() + size_of_val(shard.places.as_slice()) + size_of_val(shard.replaced.as_slice())
    }

    fn spillable_bytes(&self) -> usize {
        self.0.read().table.spillable_bytes()
    }

    fn spill(&mut self, store: &ColdStore) {
        let shard = &mut *self.0.write();
        self.1.iter_mut().for_each(|idleness| idleness.spill(&shard.table, store));
        (shard.touched, shard.places, shard.replaced, shard.earlier) = Default::default();
        shard.table.spill(store);
    }
}

pub struct Shards<S> {
    pub name: String,
    /// By thread. Those of other workers stay empty.
    threads: OnceLock<Vec<RwLock<Shard<S>>>>,
}

impl<S: Record> Shards<S> {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), threads: OnceLock::new() }
    }

    pub fn of(&self, thread: ThreadId) -> &RwLock<Shard<S>> {
        let shard = |index| RwLock::new(Shard::new(&self.name, ThreadId { index, ..thread }));
        &self.threads.get_or_init(|| (0..thread.count).map(shard).collect())[thread.index]
    }

    /// Reads them if all are here, in memory, and can show the same batch.
    fn read_here(&self, wanted: Option<&Rows>) -> Option<KeyedRows> {
        let shards: Vec<_> = self.threads.get()?.iter().map(RwLock::read).collect();
        shards.iter().all(|shard| !shard.table.is_spilled()).then_some(())?;
        let is_common = |batch: &Option<u64>| {
            batch.is_some() && shards.iter().all(|shard| [shard.batch, shard.earlier].contains(batch))
        };
        let batch = [shards[0].batch, shards[0].earlier].into_iter().find(is_common)?;
        let mut found = KeyedRows::default();
        shards.iter().for_each(|shard| shard.copy(wanted, batch, &mut found));
        Some(found)
    }
}

impl<S: Record> Readable for Shards<S> {
    fn read(&self, request: &Request<'_>, wanted: Option<&Rows>) -> Result<KeyedRows, QueryError> {
        if let Some(found) = self.read_here(wanted) {
            return Ok(found);
        }
        let (answers, _) = request.job.read(&self.name, packed(&wanted).into(), request.time_left())?;
        let mut found = KeyedRows::default();
        for answer in answers {
            let part: KeyedRows = postcard::from_bytes(&answer).expect("a keeper wrote it");
            part.keys.iter().for_each(|key| found.keys.push(key));
            part.rows.iter().for_each(|value| found.rows.push(value));
        }
        Ok(found)
    }
}
