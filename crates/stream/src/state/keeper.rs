//! The operator that holds keyed state. It changes only where a batch ends, so whoever reads it sees whole batches.

use std::sync::Arc;

use downpour_engine::Operator;
use downpour_engine::operator::ThreadId;
use downpour_engine::state::{Grouping, KeyGroup, KeyedRows, Rows, Slot, Sorted, State, Table};
use downpour_engine::time::{Clocks, Tick};

use super::cells::{Cells, check_keys};
use super::expiry::Idleness;
use super::shards::{STEP_KEYS, Shard, Shards, Shared, Writing};
use super::{Extras, outlet};
use crate::packed::{Check, pack_found, packed};
use crate::runtime::gather::Inbox;
use crate::runtime::parcel::{Out, Parcel, unpacked};
use crate::runtime::plan::Cadence;
use crate::{Batch, Record};

/// Takes a batch's parcels, in order, into the state.
pub type Update<S> = Arc<dyn Fn(Vec<Parcel>, &mut Writing<'_, S>, &mut Out<'_>) + Send + Sync>;

pub struct Settings<S> {
    pub shards: Arc<Shards<S>>,
    pub update: Update<S>,
    /// Whether `update` looks at every key in every batch.
    pub visits_all: bool,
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
    /// If keys expire.
    idleness: Option<Idleness>,
}

impl<S: Record> Keeper<S> {
    pub fn new(settings: Arc<Settings<S>>, thread: ThreadId) -> Self {
        if !settings.visits_all && !settings.outlets.contains(&outlet::SNAPSHOTS) {
            let table = Table::new(Cells::new(&settings.shards.name), Grouping::Key);
            settings.shards.of(thread).write().table = table.spillable();
        }
        Self {
            inbox: Inbox::new(settings.ports),
            idleness: settings.extras.expiry.map(|_| Idleness::default()),
            settings,
            thread,
            flags: Sorted::new(Grouping::Fixed(KeyGroup::BROADCAST)),
        }
    }

    fn queue(&mut self, slot: Slot, time: i64) {
        self.idleness.iter_mut().for_each(|idleness| idleness.queue(slot, time));
    }

    fn seed(&mut self, shard: &mut Shard<S>, batch: Batch) {
        self.flags.insert(SEEDED, Box::default());
        let settings = Arc::clone(&self.settings);
        for (key, value) in &settings.extras.initial {
            if KeyGroup::of(key).thread(self.thread.count) == self.thread.index {
                shard.earlier = None;
                let slot = shard.table.slot(key);
                shard.table.values.values[slot as usize] = Some(unpacked(value));
                shard.table.values.marks[slot as usize] = batch.time;
                self.queue(slot, batch.time);
            }
        }
    }

    fn update(&mut self, shard: &mut Writing<'_, S>, batch: Batch, out: &mut Out<'_>) {
        if self.flags.get(SEEDED).is_none() {
            self.seed(shard, batch);
        }
        (self.settings.update)(self.inbox.take(0), shard, out);
        let mut emptied = Vec::new();
        for place in 0..shard.touched.len() {
            let slot = shard.touched[place];
            if shard.table.values.values[slot as usize].is_some() {
                shard.table.values.marks[slot as usize] = batch.time;
                self.queue(slot, batch.time);
            } else {
                emptied.push(slot);
            }
            if place % STEP_KEYS == 0 {
                Writing::bump(shard);
            }
        }
        emptied.into_iter().for_each(|slot| shard.remove(slot));
        if let Some(expiry) = self.settings.extras.expiry.filter(|expiry| batch.number.is_multiple_of(expiry.every)) {
            self.expire(shard, batch.time.saturating_sub(expiry.idle_ms), out);
        }
    }

    fn expire(&mut self, shard: &mut Shard<S>, before: i64, out: &mut Out<'_>) {
        let expired =
            self.idleness.as_mut().map(|idleness| idleness.idle(&mut shard.table, before)).unwrap_or_default();
        if self.settings.outlets.contains(&outlet::EXPIRED) {
            shard.send(outlet::EXPIRED, expired.iter().copied(), out);
        }
        expired.into_iter().for_each(|slot| shard.remove(slot));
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
        shard.begin_batch(settings.extras.is_queried);
        let is_due = batch.number.is_multiple_of(settings.slide);
        if is_due {
            self.update(&mut shard, batch, out);
        }
        shard.batch = Some(batch.number);
        let lookups: Vec<_> = (1..settings.ports).map(|port| (port, self.inbox.take(port))).collect();
        if shard.table.is_spilled() {
            let keys = lookups.iter().flat_map(|(_, parcels)| parcels).flat_map(|parcel| parcel.keys.iter());
            keys.for_each(|key| _ = shard.table.fetch(key));
        }
        let shard = Writing::downgrade(shard);
        if settings.outlets.contains(&outlet::NEW_VALUES) {
            shard.send(outlet::NEW_VALUES, shard.touched.iter().copied(), out);
        }
        if is_due && settings.outlets.contains(&outlet::SNAPSHOTS) {
            shard.send(outlet::SNAPSHOTS, shard.table.keys().slots(), out);
        }
        for (port, parcels) in lookups {
            for mut parcel in parcels {
                parcel.label.place.push(self.thread.index as u64);
                let keys = Arc::clone(&parcel.keys);
                out.send(answer(port, parcel, |row| shard.get(keys.get(row)).map(packed)));
            }
        }
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut Shared(self.settings.shards.of(self.thread), self.idleness.as_mut()));
        visit(&mut self.flags);
    }

    fn restored(&mut self, _: &Clocks) {
        let settings = Arc::clone(&self.settings);
        let mut shard = settings.shards.of(self.thread).write();
        while let Some(page) = shard.table.next_page() {
            check_keys(&settings.shards.name, page.keys(), settings.check_key);
        }
        shard.table.keys().slots().for_each(|slot| self.queue(slot, shard.table.values.marks[slot as usize]));
        shard.batch = Some(0);
    }

    fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        let mut found = KeyedRows::default();
        self.settings.shards.of(self.thread).write().fetch(unpacked::<Option<Rows>>(request).as_ref(), &mut found);
        postcard::to_stdvec(&found).expect("plain data serializes")
    }
}

impl<S: Record> Drop for Keeper<S> {
    fn drop(&mut self) {
        // A handle on the job may outlive it, and must not keep its state in memory.
        *self.settings.shards.of(self.thread).write() = Shard::new("", self.thread);
    }
}
