//! The operator that holds keyed state. It changes only where a batch ends, so whoever reads it sees whole batches.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::{Arc, OnceLock};

use downpour_engine::Operator;
use downpour_engine::operator::ThreadId;
use downpour_engine::query::QueryError;
use downpour_engine::state::{Grouping, KeyGroup, KeyedRows, Rows, Slot, Sorted, State, Table};
use downpour_engine::time::{Clocks, Tick};
use parking_lot::RwLock;

use super::cells::{Cells, check_keys};
use super::{Extras, outlet};
use crate::packed::{Check, pack, pack_found, packed};
use crate::query::{Readable, Request};
use crate::runtime::gather::Inbox;
use crate::runtime::parcel::{Out, Parcel, send_keyed, unpacked};
use crate::runtime::plan::Cadence;
use crate::{Batch, Record};

/// One thread's keys. Each is marked with the time of the last batch that touched it.
pub struct Shard<S> {
    pub table: Table<Cells<S>>,
    pub thread: ThreadId,
    /// The slots that the batch has touched.
    touched: Vec<Slot>,
    is_touched: Vec<bool>,
    /// The last batch taken in, or 0 before this process's first. `None` unless the job is running.
    batch: Option<u64>,
}

impl<S: Record> Shard<S> {
    /// The slots of a parcel's keys, which the batch thereby touches.
    pub fn slots(&mut self, keys: &Rows) -> Vec<Slot> {
        let mut slots = Vec::new();
        self.table.slots(keys, 0..keys.len(), &mut slots);
        slots.iter().for_each(|&slot| self.touch(slot));
        slots
    }

    #[inline]
    pub fn touch(&mut self, slot: Slot) {
        if self.is_touched.len() <= slot as usize {
            self.is_touched.resize(self.table.keys().slot_count(), false);
        }
        if !std::mem::replace(&mut self.is_touched[slot as usize], true) {
            self.table.touch(slot);
            self.touched.push(slot);
        }
    }

    fn get(&self, key: &[u8]) -> Option<&S> {
        self.table.values.values[self.table.keys().find(key)? as usize].as_ref()
    }

    /// Adds those of the `wanted` keys that it has, or else all.
    fn copy(&self, wanted: Option<&Rows>, found: &mut KeyedRows) {
        let mut add = |key: &[u8], value: &S| {
            found.keys.push(key);
            pack(value, &mut found.rows.bytes);
            found.rows.end_row();
        };
        match wanted {
            Some(keys) => keys.iter().for_each(|key| self.get(key).into_iter().for_each(|value| add(key, value))),
            None => self.table.values.iter().for_each(|(slot, value)| add(self.table.keys().key(slot), value)),
        }
    }

    fn send(&self, outlet: usize, slots: impl Iterator<Item = Slot>, out: &mut Out<'_>) {
        let entries = slots.filter_map(|slot| Some((slot, self.table.values.values[slot as usize].clone()?)));
        send_keyed((self.thread.index, outlet), self.table.keys(), entries, out);
    }
}

/// A state's shards, which queries in the same process read without waiting for the dataflow.
pub struct Shards<S> {
    name: String,
    /// By thread. Those of other workers stay empty.
    threads: OnceLock<Vec<RwLock<Shard<S>>>>,
}

impl<S: Record> Shards<S> {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), threads: OnceLock::new() }
    }

    fn of(&self, thread: ThreadId) -> &RwLock<Shard<S>> {
        let shard = |index| Shard {
            table: Table::new(Cells::new(&self.name), Grouping::Key),
            thread: ThreadId { index, ..thread },
            touched: Vec::new(),
            is_touched: Vec::new(),
            batch: None,
        };
        &self.threads.get_or_init(|| (0..thread.count).map(shard).map(RwLock::new).collect())[thread.index]
    }

    /// Reads them if all are here and have taken in the same batch.
    fn read_here(&self, wanted: Option<&Rows>) -> Option<KeyedRows> {
        let shards = self.threads.get()?;
        // Waiting for one while holding another would hold that one's thread up.
        let shards: Vec<_> = shards.iter().map(RwLock::try_read).collect::<Option<_>>()?;
        shards[0].batch.filter(|&batch| shards.iter().all(|shard| shard.batch == Some(batch)))?;
        let mut found = KeyedRows::default();
        shards.iter().for_each(|shard| shard.copy(wanted, &mut found));
        Some(found)
    }
}

impl<S: Record> Readable for Shards<S> {
    fn read(&self, request: &Request<'_>, wanted: Option<&Rows>) -> Result<KeyedRows, QueryError> {
        let after_writers = || {
            self.threads.get()?.iter().for_each(|shard| drop(shard.read()));
            self.read_here(wanted)
        };
        if let Some(found) = self.read_here(wanted).or_else(after_writers) {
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

/// Takes a batch's parcels, in order, into the state.
pub type Update<S> = Arc<dyn Fn(Vec<Parcel>, &mut Shard<S>, &mut Out<'_>) + Send + Sync>;

pub struct Settings<S> {
    pub shards: Arc<Shards<S>>,
    pub update: Update<S>,
    pub extras: Extras,
    pub outlets: Vec<usize>,
    pub ports: usize,
    pub check_key: Check,
    pub slide: u64,
    pub cadence: Cadence,
}

const SEEDED: &[u8] = b"seeded";

/// Its first input updates the state, and the others look keys up.
pub struct Keeper<S: Record> {
    settings: Arc<Settings<S>>,
    thread: ThreadId,
    inbox: Inbox,
    /// Holds [`SEEDED`] from the state's first batch on.
    flags: Sorted,
    /// If keys expire: an entry for each, no later than its mark.
    oldest: BinaryHeap<Reverse<(i64, Slot)>>,
    is_queued: Vec<bool>,
}

impl<S: Record> Keeper<S> {
    pub fn new(settings: Arc<Settings<S>>, thread: ThreadId) -> Self {
        Self {
            inbox: Inbox::new(settings.ports),
            settings,
            thread,
            flags: Sorted::new(Grouping::Fixed(KeyGroup::BROADCAST)),
            oldest: BinaryHeap::new(),
            is_queued: Vec::new(),
        }
    }

    fn queue(&mut self, slot: Slot, time: i64) {
        if self.settings.extras.expiry.is_some() {
            self.is_queued.resize(self.is_queued.len().max(slot as usize + 1), false);
            if !std::mem::replace(&mut self.is_queued[slot as usize], true) {
                self.oldest.push(Reverse((time, slot)));
            }
        }
    }

    fn seed(&mut self, shard: &mut Shard<S>, batch: Batch) {
        self.flags.insert(SEEDED, Box::default());
        let settings = Arc::clone(&self.settings);
        for (key, value) in &settings.extras.initial {
            if KeyGroup::of(key).thread(self.thread.count) == self.thread.index {
                let slot = shard.table.slot(key);
                shard.table.values.values[slot as usize] = Some(unpacked(value));
                shard.table.values.marks[slot as usize] = batch.time;
                self.queue(slot, batch.time);
            }
        }
    }

    fn update(&mut self, shard: &mut Shard<S>, batch: Batch, out: &mut Out<'_>) {
        if self.flags.get(SEEDED).is_none() {
            self.seed(shard, batch);
        }
        (self.settings.update)(self.inbox.take(0), shard, out);
        let touched = std::mem::take(&mut shard.touched);
        for &slot in &touched {
            shard.is_touched[slot as usize] = false;
            if shard.table.values.values[slot as usize].is_some() {
                shard.table.values.marks[slot as usize] = batch.time;
                self.queue(slot, batch.time);
            } else {
                shard.table.remove(slot);
            }
        }
        if self.settings.outlets.contains(&outlet::NEW_VALUES) {
            shard.send(outlet::NEW_VALUES, touched.into_iter(), out);
        }
        if let Some(expiry) = self.settings.extras.expiry.filter(|expiry| batch.number.is_multiple_of(expiry.every)) {
            self.expire(shard, batch.time.saturating_sub(expiry.idle_ms), out);
        }
        if self.settings.outlets.contains(&outlet::SNAPSHOTS) {
            shard.send(outlet::SNAPSHOTS, shard.table.keys().slots(), out);
        }
    }

    fn expire(&mut self, shard: &mut Shard<S>, before: i64, out: &mut Out<'_>) {
        let mut expired = Vec::new();
        while let Some(&Reverse((_, slot))) = self.oldest.peek().filter(|Reverse((time, _))| *time < before) {
            self.oldest.pop();
            self.is_queued[slot as usize] = false;
            match shard.table.values.marks[slot as usize] {
                _ if !shard.table.keys().is_live(slot) => {}
                time if time < before => expired.push(slot),
                time => self.queue(slot, time),
            }
        }
        if self.settings.outlets.contains(&outlet::EXPIRED) {
            shard.send(outlet::EXPIRED, expired.iter().copied(), out);
        }
        expired.into_iter().for_each(|slot| shard.table.remove(slot));
    }
}

/// Answers a parcel of packed records that came in by `port`. `found` gives the packed value for a row's key.
pub fn answer(port: usize, parcel: Parcel, mut found: impl FnMut(usize) -> Option<Vec<u8>>) -> Parcel {
    let mut answers = Rows::default();
    for (row, record) in parcel.body.packed().iter().enumerate() {
        pack_found(record, found(row).as_deref(), &mut answers.bytes);
        answers.end_row();
    }
    Parcel { outlet: outlet::answers(port), body: answers.into(), ..parcel }
}

impl<S: Record> Operator<Parcel, Parcel> for Keeper<S> {
    fn accept(&mut self, port: usize, parcel: Parcel, _: &mut Out<'_>) {
        self.inbox.put(port, parcel);
    }

    fn end_epoch(&mut self, tick: &Tick, out: &mut Out<'_>) {
        let Some(batch) = self.settings.cadence.due(tick) else { return };
        let settings = Arc::clone(&self.settings);
        let mut shard = settings.shards.of(self.thread).write();
        // A panic must not leave half of a batch to be read.
        shard.batch = None;
        if batch.number.is_multiple_of(settings.slide) {
            self.update(&mut shard, batch, out);
        }
        shard.batch = Some(batch.number);
        let shard = parking_lot::RwLockWriteGuard::downgrade(shard);
        for port in 1..settings.ports {
            for mut parcel in self.inbox.take(port) {
                parcel.label.place.push(self.thread.index as u64);
                let keys = Arc::clone(&parcel.keys);
                out.send(answer(port, parcel, |row| shard.get(keys.get(row)).map(packed)));
            }
        }
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.settings.shards.of(self.thread).write().table);
        visit(&mut self.flags);
    }

    fn restored(&mut self, _: &Clocks) {
        let settings = Arc::clone(&self.settings);
        let mut shard = settings.shards.of(self.thread).write();
        check_keys(&settings.shards.name, shard.table.keys(), settings.check_key);
        shard.table.keys().slots().for_each(|slot| self.queue(slot, shard.table.values.marks[slot as usize]));
        shard.batch = Some(0);
    }

    fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        let mut found = KeyedRows::default();
        self.settings.shards.of(self.thread).read().copy(unpacked::<Option<Rows>>(request).as_ref(), &mut found);
        postcard::to_stdvec(&found).expect("plain data serializes")
    }
}

impl<S: Record> Drop for Keeper<S> {
    fn drop(&mut self) {
        let mut shard = self.settings.shards.of(self.thread).write();
        // A handle on the job may outlive it, and must not keep its state in memory.
        (shard.batch, shard.table) = (None, Table::new(Cells::new(""), Grouping::Key));
    }
}
