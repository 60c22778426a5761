//! Keyed state that lasts from batch to batch.

pub(crate) mod cells;
mod expiry;
pub(crate) mod keeper;
mod shards;
mod updates;

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use downpour_engine::{Error, Result};

use crate::packed::packed;
use crate::query::Readable;
use crate::runtime::fault::Site;
use crate::runtime::plan::{Builder, Edge, Kind, Wiring, descends_from};
use crate::{Pipeline, Reader, Record, Stream};

/// The streams that come out of a state's operator.
pub(crate) mod outlet {
    pub const NEW_VALUES: usize = 0;
    pub const SNAPSHOTS: usize = 1;
    pub const EXPIRED: usize = 2;
    pub const RESULTS: usize = 3;

    /// For the lookups that come in by an input other than the first.
    pub const fn answers(port: usize) -> usize {
        RESULTS + port
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Expiry {
    idle_ms: i64,
    /// Keys are looked at in the batches whose number is a multiple of this.
    every: u64,
}

/// What can be said of a state after it has been declared.
#[derive(Default)]
pub(crate) struct Extras {
    initial: Vec<(Vec<u8>, Vec<u8>)>,
    expiry: Option<Expiry>,
    is_queried: bool,
}

pub(crate) struct Declared {
    readable: Arc<dyn Readable>,
    /// `None` for a state in an outside store.
    extras: Option<Rc<RefCell<Extras>>>,
}

/// A value of type `S` for each key of type `K`, which lasts across batches and restarts.
///
/// It is stored under its name, with its fields' names, so its type may change in the ways that serde can read: a new
/// field with a default, a wider integer, a value that becomes optional. Any other change stops the job at its start.
#[doc(alias("TridentState", "MapWithStateDStream"))]
pub struct State<'p, K, S> {
    stream: Stream<'p, ()>,
    index: usize,
    types: PhantomData<fn() -> (K, S)>,
}

impl<K, S> Clone for State<'_, K, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, S> Copy for State<'_, K, S> {}

impl<'p, K: Record, S: Record> State<'p, K, S> {
    /// `build` gets the updates as its first input, and lookups as the others.
    pub(crate) fn declare(
        pipeline: &'p Pipeline,
        updates: Option<Stream<'p, ()>>,
        readable: Arc<dyn Readable>,
        is_outside: bool,
        build: impl FnOnce(&mut Builder, Wiring, Extras) -> Result<Edge> + 'static,
    ) -> Self {
        let updates = updates.unwrap_or_else(|| {
            let nothing = pipeline.add_built(&[], |builder, _| Ok(builder.nothing()));
            Stream::new(pipeline, nothing, 1)
        });
        let extras = Rc::<RefCell<Extras>>::default();
        let declared = Declared { readable, extras: (!is_outside).then(|| Rc::clone(&extras)) };
        let stream = updates.with_partitions(1).then(move |builder, wiring| build(builder, wiring, extras.take()));
        let states = &mut pipeline.plan.borrow_mut().states;
        states.push(declared);
        Self { stream, index: states.len() - 1, types: PhantomData }
    }

    /// Makes it run though nothing reads it.
    pub(crate) fn running(self) -> Self {
        self.stream.pipeline.plan.borrow_mut().roots.push(self.stream.node);
        self
    }

    fn outlet<T>(self, outlet: usize) -> Stream<'p, T> {
        self.stream.at(self.stream.pipeline.add(&[self.stream.node], Kind::Outlet(outlet)))
    }

    /// Changes what only state in the job itself has.
    fn own(self, site: Site, change: impl FnOnce(&mut Extras)) {
        let extras = self.stream.pipeline.plan.borrow().states[self.index].extras.clone();
        match extras {
            Some(extras) => change(&mut extras.borrow_mut()),
            None => self.stream.pipeline.refuse(site, Error::new("a state in an outside store does not have this")),
        }
    }

    /// In each batch, the keys that it has touched, with their values after it.
    #[doc(alias = "newValuesStream")]
    #[track_caller]
    pub fn new_values(self) -> Stream<'p, (K, S)> {
        self.outlet::<S>(outlet::NEW_VALUES).joined_with_keys(Site::here("new_values"))
    }

    /// In each batch, every key with its value. Not for a state in an outside store.
    #[doc(alias = "stateSnapshots")]
    #[track_caller]
    pub fn snapshots(self) -> Stream<'p, (K, S)> {
        let site = Site::here("snapshots");
        self.own(site, |_| {});
        self.outlet::<S>(outlet::SNAPSHOTS).joined_with_keys(site)
    }

    /// Sets what the state holds before its first batch ever. Not for a state in an outside store.
    #[doc(alias = "initialState")]
    #[track_caller]
    pub fn with_initial(self, entries: impl IntoIterator<Item = (K, S)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (packed(&key), packed(&value)));
        self.own(Site::here("with_initial"), |extras| extras.initial.extend(entries));
        self
    }

    /// Forgets the keys that no batch has touched for more than `idle`. They are looked for every `sweep`, after that
    /// batch's records; until then a record revives its key. Not for a state in an outside store.
    #[doc(alias = "timeout")]
    #[track_caller]
    pub fn expire(self, idle: Duration, sweep: Duration) -> Self {
        let site = Site::here("expire");
        let every = self.stream.pipeline.batches_in(site, "time between sweeps", sweep, self.stream.slide);
        let idle_ms = idle.as_millis().try_into().unwrap_or(i64::MAX);
        self.own(site, |extras| extras.expiry = Some(Expiry { idle_ms, every }));
        self
    }

    /// The keys that [`State::expire`] forgets, with their last values.
    #[doc(alias = "isTimingOut")]
    #[track_caller]
    pub fn expired(self) -> Stream<'p, (K, S)> {
        let site = Site::here("expired");
        self.own(site, |_| {});
        self.outlet::<S>(outlet::EXPIRED).joined_with_keys(site)
    }

    /// A handle for the closures of [`Pipeline::query`].
    pub fn reader(self) -> Reader<K, S> {
        let plan = self.running().stream.pipeline.plan.borrow();
        let Declared { readable, extras } = &plan.states[self.index];
        extras.iter().for_each(|extras| extras.borrow_mut().is_queried = true);
        Reader::new(Arc::clone(readable))
    }
}

impl<'p, K: Record, V: Record> Stream<'p, (K, V)> {
    /// Gives each record the value that its key has in `state` after the same batch.
    #[doc(alias("stateQuery", "MapGet"))]
    #[track_caller]
    pub fn look_up<S: Record>(self, state: State<'p, K, S>) -> Stream<'p, (K, (V, Option<S>))> {
        let (site, pipeline, keeper) = (Site::here("look_up"), self.pipeline, state.stream.node);
        let requests: Stream<'p, V> = self.own_step(site, |(key, value), out| out.emit_packed(Some(&key), &value));
        let requests = requests.by_key();
        if !self.belongs_to(site, state.stream.pipeline) {
            return self.at(self.node);
        }
        if descends_from(&pipeline.plan.borrow().nodes, self.node, keeper) {
            let error = Error::new("the stream comes from the state that it looks up");
            pipeline.refuse(site, error.hint("join it with the state's new_values or snapshots"));
            return self.at(self.node);
        }
        let port = {
            let parents = &mut pipeline.plan.borrow_mut().nodes[keeper].parents;
            parents.push(requests.node);
            parents.len() - 1
        };
        let answers = state.outlet::<(V, Option<S>)>(outlet::answers(port));
        answers.with_slide(self.slide).joined_with_keys(site).with_partitions(self.partitions)
    }
}
