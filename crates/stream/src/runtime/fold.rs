//! Aggregates one batch by key, on either side of the exchange.

use std::sync::Arc;

use downpour_engine::Operator;
use downpour_engine::operator::ThreadId;
use downpour_engine::state::{KeyGroup, KeyIndex, Slot};
use downpour_engine::time::Tick;

use super::fault::{Site, guard};
use super::gather::Inbox;
use super::parcel::{Out, Parcel, send_keyed};
use super::plan::Cadence;
use crate::Record;
use crate::packed::GLOBAL_KEY;

/// Takes a parcel's records into the values at their keys' slots. It hides the records' type from the operator.
pub type Absorb<A> = Arc<dyn Fn(Parcel, &[Slot], &mut [Option<A>], &mut Out<'_>) + Send + Sync>;

/// For user code. A record that makes it panic is a dead letter.
pub fn absorbing<V: Record, A>(site: Site, step: impl Fn(&mut Option<A>, &V) + Send + Sync + 'static) -> Absorb<A> {
    Arc::new(move |parcel, slots, values, out| {
        for (row, (record, &slot)) in parcel.body.view::<V>().iter().zip(slots).enumerate() {
            if let Err(reason) = guard(|| step(&mut values[slot as usize], record)) {
                out.reject(parcel.letter(row, site, reason));
            }
        }
    })
}

/// Adds the records to the lists that `list` picks.
pub fn collecting<V: Record, A: Default + 'static>(list: fn(&mut A) -> &mut Vec<V>) -> Absorb<A> {
    Arc::new(move |parcel, slots, values, _| {
        for (record, &slot) in parcel.body.open().into_iter().zip(slots) {
            list(values[slot as usize].get_or_insert_default()).push(record);
        }
    })
}

/// Values by key, which are not state.
pub struct Groups<A> {
    pub index: KeyIndex,
    pub values: Vec<Option<A>>,
    slots: Vec<Slot>,
}

impl<A> Default for Groups<A> {
    fn default() -> Self {
        Self { index: KeyIndex::default(), values: Vec::new(), slots: Vec::new() }
    }
}

impl<A: Record> Groups<A> {
    pub fn absorb(&mut self, parcel: Parcel, absorb: &Absorb<A>, out: &mut Out<'_>) {
        self.index.intern_all(&parcel.keys, 0..parcel.keys.len(), &mut self.slots);
        self.values.resize_with(self.index.slot_count(), || None);
        absorb(parcel, &self.slots, &mut self.values, out);
    }

    /// Sends every key with its value, and starts afresh. `zero` stands for the global key if that has no value.
    pub fn drain(&mut self, zero: Option<&A>, thread: ThreadId, out: &mut Out<'_>) {
        if let Some(zero) = zero.filter(|_| KeyGroup::of(GLOBAL_KEY).thread(thread.count) == thread.index) {
            self.index.intern(GLOBAL_KEY);
            self.values.resize_with(1, || None);
            self.values[0].get_or_insert_with(|| zero.clone());
        }
        if !self.values.is_empty() {
            let entries = (0..).zip(self.values.drain(..)).filter_map(|(slot, value)| Some((slot, value?)));
            send_keyed((thread.index, 0), &self.index, entries, out);
            self.index.clear();
        }
    }
}

pub struct Fold<A> {
    /// By input.
    pub absorbs: Vec<Absorb<A>>,
    /// Where records wait if their order matters.
    pub inbox: Option<Inbox>,
    pub groups: Groups<A>,
    pub zero: Option<A>,
    pub cadence: Cadence,
    pub thread: ThreadId,
}

impl<A: Record> Operator<Parcel, Parcel> for Fold<A> {
    fn accept(&mut self, port: usize, parcel: Parcel, out: &mut Out<'_>) {
        match &mut self.inbox {
            Some(inbox) => inbox.put(port, parcel),
            None => self.groups.absorb(parcel, &self.absorbs[port], out),
        }
    }

    fn end_epoch(&mut self, tick: &Tick, out: &mut Out<'_>) {
        if self.cadence.due(tick).is_some() {
            for (parcels, absorb) in self.inbox.iter_mut().flat_map(Inbox::take_all).zip(&self.absorbs) {
                parcels.into_iter().for_each(|parcel| self.groups.absorb(parcel, absorb, out));
            }
            self.groups.drain(self.zero.as_ref(), self.thread, out);
        }
    }
}
