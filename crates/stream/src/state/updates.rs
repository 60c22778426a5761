//! The operations that make keyed state.

use std::sync::Arc;

use downpour_engine::Data;

use super::keeper::{Keeper, Settings, Update};
use super::shards::{STEP_KEYS, Shards, Writing};
use super::{State, outlet};
use crate::keyed::Partials;
use crate::packed::{check_key, pack, packed, try_pack};
use crate::runtime::fault::{Site, guard};
use crate::runtime::parcel::{Body, Label, Out, Parcel, describe_pair, unpacked};
use crate::{Aggregator, Record, Stream};

/// The three kinds of state are stored alike, so a program may change from one to another.
const SIGNATURE: &str = "a value for each key (1)";

fn kept<'p, K: Record, S: Record>(
    input: Stream<'p, ()>,
    name: &str,
    visits_all: bool,
    update: Update<S>,
) -> State<'p, K, S> {
    let (shards, name, slide) = (Arc::new(Shards::new(name)), name.to_owned(), input.slide);
    let shared = Arc::clone(&shards);
    State::declare(input.pipeline, Some(input), shared, false, move |builder, wiring, extras| {
        let (ports, outlets, cadence) = (wiring.inputs.len(), wiring.outlets, builder.cadence(1));
        let settings = Arc::new(Settings {
            shards,
            update,
            visits_all,
            extras,
            outlets,
            ports,
            check_key: check_key::<K>,
            slide,
            cadence,
        });
        Ok(builder.graph.operator(&name, Some(SIGNATURE.into()), &wiring.inputs, move |thread| {
            Keeper::new(Arc::clone(&settings), thread)
        }))
    })
}

impl<'p, K: Record, V: Record> Stream<'p, (K, V)> {
    /// Folds every batch into a value for each key, in the job's own state. A batch costs only the keys that it has.
    /// For one value in all, give every record the key `()`.
    #[doc(alias("persistentAggregate", "MemoryMapState"))]
    #[track_caller]
    pub fn persistent_aggregate<A: Record>(self, name: &str, aggregator: Aggregator<V, A>) -> State<'p, K, A> {
        let site = Site::here("persistent_aggregate");
        let Partials { stream, absorb, .. } = self.with_keys_apart(site).partials(site, &aggregator);
        let update = move |parcels: Vec<Parcel>, shard: &mut Writing<'_, A>, out: &mut Out<'_>| {
            for parcel in parcels {
                Writing::bump(shard);
                let slots = shard.slots(&parcel.keys);
                absorb(parcel, &slots, &mut shard.table.values.values, out);
            }
        };
        kept(stream, name, false, Arc::new(update)).running()
    }

    /// In every batch, calls `update` for every key that has state or new values, with those values in order. It
    /// returns the new state, or `None` to forget the key. So a batch costs every key, even an idle one.
    #[doc(alias = "updateStateByKey")]
    #[track_caller]
    pub fn update_state_by_key<S: Record>(
        self,
        name: &str,
        update: impl Fn(&K, &[V], Option<&S>) -> Option<S> + Send + Sync + 'static,
    ) -> State<'p, K, S> {
        let site = Site::here("update_state_by_key");
        let update = move |parcels: Vec<Parcel>, shard: &mut Writing<'_, S>, out: &mut Out<'_>| {
            let mut lists: Vec<Vec<V>> = Vec::new();
            for parcel in parcels {
                Writing::bump(shard);
                let slots = shard.slots(&parcel.keys);
                lists.resize_with(shard.table.keys().slot_count(), Vec::new);
                slots.into_iter().zip(parcel.body.open()).for_each(|(slot, value)| lists[slot as usize].push(value));
            }
            let (mut before, mut after) = (Vec::new(), Vec::new());
            for slot in shard.table.keys().slots().collect::<Vec<_>>() {
                if (slot as usize).is_multiple_of(STEP_KEYS) {
                    Writing::bump(shard);
                }
                let values = lists.get(slot as usize).map_or(&[][..], Vec::as_slice);
                let (index, cells) = shard.table.parts();
                let (key, state) = (index.key(slot), &mut cells.values[slot as usize]);
                match guard(|| update(&unpacked(key), values, state.as_ref())) {
                    Err(reason) => out.reject(site.letter(reason, describe_pair(key, &packed(values)))),
                    Ok(new) if !values.is_empty() => *state = new,
                    // An idle key that stays as it was is not written to the checkpoint again.
                    Ok(new) => {
                        before.clear();
                        after.clear();
                        pack(state, &mut before);
                        pack(&new, &mut after);
                        if before != after {
                            shard.touch(slot);
                            shard.table.values.values[slot as usize] = new;
                        }
                    }
                }
            }
        };
        kept(self.with_keys_apart(site).by_key(), name, true, Arc::new(update))
    }

    /// Calls `function` for each record, in the order of the input, with its key's state to read, set or take.
    /// Returns the stream of its results, and the state, on which [`State::expire`] sets a timeout.
    #[doc(alias("mapWithState", "StateSpec"))]
    #[track_caller]
    pub fn map_with_state<S: Record, U: Record>(
        self,
        name: &str,
        function: impl Fn(K, V, &mut Option<S>) -> U + Send + Sync + 'static,
    ) -> (Stream<'p, U>, State<'p, K, S>) {
        let site = Site::here("map_with_state");
        let update = move |parcels: Vec<Parcel>, shard: &mut Writing<'_, S>, out: &mut Out<'_>| {
            let mut copy = Vec::new();
            for (serial, parcel) in (0..).zip(parcels) {
                Writing::bump(shard);
                let (slots, mut results) = (shard.slots(&parcel.keys), Vec::with_capacity(parcel.rows()));
                for ((key, slot), value) in parcel.keys.iter().zip(slots).zip(parcel.body.open::<V>()) {
                    copy.clear();
                    let _ = try_pack(&value, &mut copy);
                    match guard(|| function(unpacked(key), value, &mut shard.table.values.values[slot as usize])) {
                        Ok(result) => results.push(result),
                        Err(reason) => out.reject(site.letter(reason, describe_pair(key, &copy))),
                    }
                }
                let label = Label { partition: 0, place: vec![shard.thread.index as u64, serial] };
                out.send(Parcel { outlet: outlet::RESULTS, ..Parcel::new(label, Body::of(results)) });
            }
        };
        let state = kept(self.with_keys_apart(site).by_key(), name, false, Arc::new(update));
        (state.outlet(outlet::RESULTS), state)
    }
}
