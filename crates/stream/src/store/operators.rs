//! A stored state in the graph: one updater beside the first thread, and a sink that writes what it has computed.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use downpour_connectors::outage::Patience;
use downpour_engine::job::Notify;
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::state::{KeyIndex, Rows, Slot};
use downpour_engine::{Call, Error, Guarantee, Result, Sink};
use serde::{Deserialize, Serialize};

use super::Stored;
use super::cache::Backing;
use super::owner::Claim;
use super::value::{Cell, Step};
use crate::keyed::Partials;
use crate::outputs::{from_prepared, to_prepared};
use crate::packed::{Value, check_value, from_json, packed, unpack};
use crate::runtime::fault::Site;
use crate::runtime::fold::Absorb;
use crate::runtime::gather::Bundle;
use crate::runtime::parcel::{Body, Out, Parcel, describe_pair, send_keyed};
use crate::state::keeper::answer;
use crate::state::outlet;
use crate::{Aggregator, Batch, Pipeline, Record, State, Stream};

/// The outlet to the sink.
const CHANGES: usize = usize::MAX;

/// What some batches write, as a checkpoint holds it.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Changes {
    /// Those of the last batch.
    txid: u64,
    time: i64,
    values: BTreeMap<String, String>,
}

impl Changes {
    fn append(&mut self, mut later: Self) {
        self.values.append(&mut later.values);
        (self.txid, self.time) = (later.txid, later.time);
    }
}

impl<'p, K: Record, V: Record> Stream<'p, (K, V)> {
    /// [`Stream::persistent_aggregate`] in an outside store. Values that are there already are counted on from, under
    /// transaction numbers above the highest that it holds.
    #[doc(alias("persistentAggregate", "HBaseMapState", "RedisMapState"))]
    #[track_caller]
    pub fn persistent_aggregate_in<A: Record>(
        self,
        name: &str,
        stored: Stored,
        aggregator: Aggregator<V, A>,
    ) -> State<'p, K, A> {
        let site = Site::here("persistent_aggregate_in");
        let Partials { stream, absorb, .. } = self.with_keys_apart(site).partials(site, &aggregator);
        declare(self.pipeline, site, Backing::new(name, stored, check_value::<A>), Some((stream, absorb)))
    }
}

impl Pipeline {
    /// Values that something else keeps in a store, to be looked up and queried. They are read anew every time.
    #[doc(alias = "newStaticState")]
    #[track_caller]
    pub fn static_state<K: Record, S: Record>(&self, name: &str, stored: Stored) -> State<'_, K, S> {
        declare(self, Site::here("static_state"), Backing::new(name, stored.cache(0), check_value::<S>), None)
    }
}

fn declare<'p, K: Record, A: Record>(
    pipeline: &'p Pipeline,
    site: Site,
    backing: Backing,
    updates: Option<(Stream<'p, ()>, Absorb<A>)>,
) -> State<'p, K, A> {
    let (backing, (stream, absorb)) = (Arc::new(backing), updates.unzip());
    let state = State::declare(pipeline, stream, Arc::clone(&backing) as _, true, move |builder, wiring, _| {
        let (bundles, shared, writes) = (builder.gather_all(&wiring.inputs, 1), Arc::clone(&backing), absorb.is_some());
        let sends_new_values = wiring.outlets.contains(&outlet::NEW_VALUES);
        let edge = builder.graph.call(&backing.name, &[bundles], move |_| Updater {
            backing: Arc::clone(&shared),
            absorb: absorb.clone(),
            sends_new_values,
            site,
            patience: Patience::default(),
        });
        let changes = builder.alter(edge, |parcel| (parcel.outlet == CHANGES).then_some(parcel));
        let (name, patience) = (backing.name.clone(), Patience::default());
        let writer = Writer { backing, patience, writes, is_checkpointed: false, claim: None, waiting: None };
        builder.graph.sink(&name, changes, Box::new(writer));
        Ok(edge)
    });
    state.running()
}

struct Updater<A> {
    backing: Arc<Backing>,
    absorb: Option<Absorb<A>>,
    sends_new_values: bool,
    site: Site,
    patience: Patience,
}

/// The keys of some parcels, and the store's keys, of which several may share one.
#[derive(Default)]
struct Keys {
    index: KeyIndex,
    /// For each slot of `index`, its place in `stored`.
    places: Vec<Slot>,
    stored_index: KeyIndex,
    stored: Vec<String>,
}

impl Keys {
    /// The place in `stored` of each key.
    fn add(&mut self, keys: &Rows, backing: &Backing) -> Vec<Slot> {
        let place = |key| {
            let slot = self.index.intern(key) as usize;
            if slot == self.places.len() {
                let stored = backing.key(key);
                self.places.push(self.stored_index.intern(stored.as_bytes()));
                self.stored.extend((self.stored.len() < self.stored_index.len()).then_some(stored));
            }
            self.places[slot]
        };
        keys.iter().map(place).collect()
    }
}

impl<A: Record> Updater<A> {
    fn update(&self, absorb: &Absorb<A>, batch: Batch, parcels: Vec<Parcel>, out: &mut Out<'_>) -> Result<()> {
        let (backing, mut keys) = (&*self.backing, Keys::default());
        let txid = backing.txid_base.get().expect("the sink starts first") + batch.number;
        let places: Vec<_> = parcels.iter().map(|parcel| keys.add(&parcel.keys, backing)).collect();
        let texts = backing.fetch(&keys.stored, &self.patience)?;
        let (mut steps, mut values) = (Vec::new(), Vec::new());
        for (key, text) in keys.stored.iter().zip(&texts) {
            let refuse = |why: String| backing.unreadable(key, text.as_deref().unwrap_or_default(), &why);
            let cell = text.as_deref().map_or(Ok(Cell::default()), |text| backing.kind.parse(text)).map_err(refuse)?;
            let step = backing.kind.step(cell, txid).map_err(refuse)?;
            let start = if let Step::From(start) = step { start } else { cell.current };
            let value = start.map(|json| unpack::<A>(&from_json(json)?)).transpose();
            values.push(value.map_err(|misfit| refuse(misfit.to_string()))?);
            steps.push(step);
        }
        let before = values.clone();
        parcels.into_iter().zip(places).for_each(|(parcel, places)| absorb(parcel, &places, &mut values, out));

        let mut changes = Changes { txid, time: batch.time, values: BTreeMap::new() };
        for (((key, step), value), before) in keys.stored.iter().zip(steps).zip(&mut values).zip(before) {
            let (Step::From(previous), Some(new)) = (step, value.as_ref().map(packed)) else {
                *value = before;
                continue;
            };
            let mut json = String::new();
            if Value::of(&new).write_json(&mut json) {
                changes.values.insert(key.clone(), backing.kind.write(txid, &json, previous));
            } else {
                let reason = "JSON has no NaN or infinity, so the store keeps the value that it had";
                out.reject(self.site.letter(reason.into(), describe_pair(&packed(key), &new)));
                *value = before;
            }
        }
        if self.sends_new_values {
            let entries =
                (0..).zip(&keys.places).filter_map(|(slot, &place)| Some((slot, values[place as usize].clone()?)));
            send_keyed((0, outlet::NEW_VALUES), &keys.index, entries, out);
        }
        backing.cache.lock().hold(txid, changes.values.clone().into_iter());
        let mut body = Rows::default();
        body.push(&to_prepared(&changes));
        out.send(Parcel { outlet: CHANGES, body: Body::from(body), ..Parcel::default() });
        Ok(())
    }

    fn look_up(&self, port: usize, parcels: Vec<Parcel>, out: &mut Out<'_>) -> Result<()> {
        let (backing, mut keys) = (&*self.backing, Keys::default());
        let places: Vec<_> = parcels.iter().map(|parcel| keys.add(&parcel.keys, backing)).collect();
        let texts = backing.fetch(&keys.stored, &self.patience)?;
        let values = keys.stored.iter().zip(texts).map(|(key, text)| backing.current(key, text.as_deref()));
        let values = values.collect::<Result<Vec<_>>>()?;
        for (serial, (mut parcel, places)) in (0..).zip(parcels.into_iter().zip(places)) {
            parcel.label.place.push(serial);
            out.send(answer(port, parcel, |row| values[places[row] as usize].clone()));
        }
        Ok(())
    }
}

impl<A: Record> Call<Bundle, Parcel> for Updater<A> {
    fn open(&mut self, notify: &Notify) -> Result<()> {
        self.patience.notify = Arc::clone(notify);
        Ok(())
    }

    fn call(&mut self, Bundle { batch, inputs }: Bundle, out: &mut Out<'_>) -> Result<()> {
        inputs.into_iter().enumerate().filter(|(_, parcels)| !parcels.is_empty()).try_for_each(|(port, parcels)| {
            match self.absorb.as_ref().filter(|_| port == 0) {
                Some(absorb) => self.update(absorb, batch, parcels, out),
                None => self.look_up(port, parcels, out),
            }
        })
    }
}

struct Writer {
    backing: Arc<Backing>,
    patience: Patience,
    /// A static state's does nothing but open the store.
    writes: bool,
    is_checkpointed: bool,
    claim: Option<Claim>,
    /// Before the start, what the restored checkpoint has to write; after it, what the next will.
    waiting: Option<Changes>,
}

impl Writer {
    fn keep(&mut self, data: &[u8]) -> Result<()> {
        self.waiting.get_or_insert_default().append(from_prepared(data)?);
        Ok(())
    }

    fn put(&self, Changes { txid, time, values }: Changes) -> Result<()> {
        let claim = self.claim.as_ref().ok_or_else(|| Error::new("only the job's first worker writes to its store"))?;
        let entries: Vec<_> = values.into_iter().map(|(key, value)| (key, Some(value))).collect();
        claim.put(&self.backing, &self.patience, claim.version(txid, time), &entries)?;
        let mut cache = self.backing.cache.lock();
        entries.iter().for_each(|(key, _)| cache.written(key, txid));
        Ok(())
    }

    fn put_waiting(&mut self) -> Result<()> {
        self.waiting.take().map_or(Ok(()), |changes| self.put(changes))
    }
}

impl Sink<Parcel> for Writer {
    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnce
    }

    fn notify_with(&mut self, notify: &Notify) {
        self.patience.notify = Arc::clone(notify);
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.is_checkpointed = run.checkpointed;
        if run.worker.index == 0 { self.backing.open() } else { Ok(()) }
    }

    fn start(&mut self, run: &Run, generation: u64) -> Result<()> {
        if run.worker.index == 0 {
            if self.writes {
                let txid_min = self.waiting.as_ref().map_or(0, |changes| changes.txid);
                self.claim = Some(Claim::take(&self.backing, &self.patience, &run.id, generation, txid_min)?);
                self.put_waiting()?;
            }
            self.backing.txid_base.get_or_init(|| self.claim.as_ref().map_or(0, |claim| claim.txid_base));
        }
        Ok(())
    }

    fn write(&mut self, parcel: Parcel) -> Result<()> {
        self.keep(parcel.body.packed().get(0))?;
        if self.is_checkpointed { Ok(()) } else { self.put_waiting() }
    }

    fn prepare(&mut self, _: u64) -> Result<Option<Bytes>> {
        Ok(self.waiting.take().as_ref().map(to_prepared))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        // The restored checkpoint's commits come before the start, and so before the store has been claimed.
        if self.claim.is_some() { self.put(from_prepared(&prepared.data)?) } else { self.keep(&prepared.data) }
    }
}
