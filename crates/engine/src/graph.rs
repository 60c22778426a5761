//! Describes a job. Building a graph opens nothing and starts nothing.

use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::call::Call;
use crate::checkpoint::Shape;
use crate::operator::{Context, Operator, ThreadId};
use crate::query::{Queries, View};
use crate::runtime::erased::{self, AnySink, AnySource, Kind, Node};
use crate::sink::Sink;
use crate::source::{Decode, EventTime, Source};
use crate::time::Batches;
use crate::{Error, Result};

/// A batch of rows on its way from one operator to the next. It is cloned for each extra reader.
pub trait Data: Clone + Send + 'static {
    /// How many rows it holds.
    fn rows(&self) -> usize;

    /// The memory that it holds while it waits for a slow sink.
    fn bytes(&self) -> usize;
}

impl<T: Clone + Send + 'static> Data for Vec<T> {
    fn rows(&self) -> usize {
        self.len()
    }

    fn bytes(&self) -> usize {
        size_of_val(self.as_slice())
    }
}

/// Data addressed to one thread, for [`Graph::exchange`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Routed<D> {
    /// The [`ThreadId::index`] to deliver to, usually [`crate::state::KeyGroup::thread`].
    pub thread: usize,
    /// What to deliver.
    pub data: D,
}

impl<D: Data> Data for Routed<D> {
    fn rows(&self) -> usize {
        self.data.rows()
    }

    fn bytes(&self) -> usize {
        self.data.bytes()
    }
}

/// What a crash can do to the records, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guarantee {
    /// Some may be repeated.
    AtLeastOnce,
    /// None is repeated. Those not yet synced to the input log may be lost.
    ExactlyOnceFromLog,
    /// None is lost or repeated.
    ExactlyOnce,
}

impl fmt::Display for Guarantee {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::AtLeastOnce => "at least once",
            Self::ExactlyOnceFromLog => "exactly once, from the moment that a record is logged",
            Self::ExactlyOnce => "exactly once",
        })
    }
}

/// The output of a node, which stays on the thread that made it.
pub struct Stream<D> {
    pub(crate) node: usize,
    data: PhantomData<fn() -> D>,
}

impl<D> Clone for Stream<D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D> Copy for Stream<D> {}

/// A job's sources, operators and sinks.
///
/// Checkpoints find positions, state and prepared output by the nodes' names, so a name must not depend on a node's
/// place in the graph. Names must be unique among sources, among sinks, and among operators with state.
pub struct Graph {
    pub(crate) name: String,
    pub(crate) nodes: Vec<Node>,
    pub(crate) sources: Vec<Box<dyn AnySource>>,
    pub(crate) sinks: Vec<Box<dyn AnySink>>,
    /// By node.
    pub(crate) shows: std::collections::BTreeMap<usize, crate::sample::Show>,
    pub(crate) advances_when_idle: bool,
    pub(crate) batches: Option<Batches>,
    pub(crate) queries: Option<Arc<dyn Queries>>,
    workers: Option<usize>,
}

impl Graph {
    /// An empty job. A checkpoint can only be resumed by a job of the same name.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            nodes: Vec::new(),
            sources: Vec::new(),
            sinks: Vec::new(),
            shows: Default::default(),
            advances_when_idle: false,
            batches: None,
            queries: None,
            workers: None,
        }
    }

    /// The job's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Gives the job another name.
    pub fn rename(&mut self, name: impl Into<String>) {
        self.name = name.into();
    }

    /// Says how many workers a cluster should give the job, unless its submitter says otherwise.
    pub fn prefer_workers(&mut self, count: usize) {
        self.workers = Some(count);
    }

    /// What [`Graph::prefer_workers`] was told.
    pub fn preferred_workers(&self) -> Option<usize> {
        self.workers
    }

    /// The views that can be selected from and called.
    pub fn views(&self) -> Vec<View> {
        self.queries.as_ref().map_or_else(Vec::new, |queries| queries.views())
    }

    /// What the job keeps in a checkpoint. Fails if two of those parts have the same name.
    pub fn shape(&self) -> Result<Shape> {
        let sources = self.names(|node| matches!(node.kind, Kind::Source { .. }))?;
        let stateful = self.names(|node| node.signature().is_some())?;
        Ok(Shape {
            job: self.name.clone(),
            sources,
            operators: stateful.into_iter().zip(self.nodes.iter().filter_map(Node::signature).cloned()).collect(),
            sinks: self.names(|node| matches!(node.kind, Kind::Sink { .. }))?,
        })
    }

    fn names(&self, is_wanted: impl Fn(&Node) -> bool) -> Result<Vec<String>> {
        let names: Vec<_> = self.nodes.iter().filter(|node| is_wanted(node)).map(|node| node.name.clone()).collect();
        let mut seen = BTreeSet::new();
        match names.iter().find(|&name| !seen.insert(name)) {
            Some(name) => Err(Error::new(format!("two parts of the job are named \"{name}\""))),
            None => Ok(names),
        }
    }

    /// Whether every input ends by itself.
    pub fn is_bounded(&self) -> bool {
        self.sources.iter().all(|source| source.is_bounded())
    }

    /// The weakest guarantee among the sources and sinks.
    pub fn guarantee(&self) -> Guarantee {
        let sources = self.sources.iter().map(|source| source.guarantee());
        sources.chain(self.sinks.iter().map(|sink| sink.guarantee())).min().unwrap_or(Guarantee::ExactlyOnce)
    }

    /// Adds an input. `decoder` is called once on each thread.
    pub fn source<C: Send + 'static, D: Decode<C>>(
        &mut self,
        name: &str,
        source: Box<dyn Source<C>>,
        event_time: Option<EventTime>,
        decoder: impl Fn() -> D + Send + Sync + 'static,
    ) -> Stream<D::Output> {
        let kind = Kind::Source { event_time, loads_first: false, decoder: erased::decoder(decoder) };
        self.sources.push(Box::new(erased::Typed(source)));
        self.add(name, Vec::new(), kind)
    }

    /// Makes a source a table: the job reads it to its present end before it takes anything from the other
    /// sources, whose rows then come in later epochs. The end is reached when the source has returned, or is ready
    /// and each of its partitions has ended or [caught up](crate::source::Partition::caught_up).
    ///
    /// # Panics
    /// If `stream` is not one that [`Graph::source`] returned.
    pub fn load_first<D>(&mut self, stream: Stream<D>) {
        let Kind::Source { loads_first, .. } = &mut self.nodes[stream.node].kind else {
            panic!("only a source can be loaded first")
        };
        *loads_first = true;
    }

    /// Adds a step that remembers nothing, and so need not wait for epochs to end. `build` is called on each thread.
    pub fn map<I: Data, O: Data, F: FnMut(I, &mut Context<'_, O>) + 'static>(
        &mut self,
        name: &str,
        inputs: &[Stream<I>],
        build: impl Fn(ThreadId) -> F + Send + Sync + 'static,
    ) -> Stream<O> {
        self.add(name, inputs.iter().map(|input| input.node).collect(), Kind::Map(erased::map(build)))
    }

    /// Adds a step that may block. `build` is called once for each thread, on its side thread.
    pub fn call<I: Data, O: Data, C: Call<I, O>>(
        &mut self,
        name: &str,
        inputs: &[Stream<I>],
        build: impl Fn(ThreadId) -> C + Send + Sync + 'static,
    ) -> Stream<O> {
        self.add(name, inputs.iter().map(|input| input.node).collect(), Kind::Call(erased::call(build)))
    }

    /// Adds an [`Operator`]. `build` is called on each thread. One that has state gives a `signature`, a description
    /// of what the state means: a checkpoint whose signature differs is refused.
    pub fn operator<I: Data, O: Data, P: Operator<I, O>>(
        &mut self,
        name: &str,
        signature: Option<String>,
        inputs: &[Stream<I>],
        build: impl Fn(ThreadId) -> P + Send + Sync + 'static,
    ) -> Stream<O> {
        let kind = Kind::Operator { signature, build: erased::operator(build) };
        self.add(name, inputs.iter().map(|input| input.node).collect(), kind)
    }

    /// Moves data to the threads that it is addressed to. Only data that leaves the worker is serialized.
    pub fn exchange<D: Data + Serialize + DeserializeOwned>(&mut self, input: Stream<Routed<D>>) -> Stream<D> {
        self.add("", vec![input.node], Kind::Exchange(crate::runtime::dataflow::exchange::<D>))
    }

    /// Moves each thread's data, in order, to the next thread of the same worker. After an operator that keeps one
    /// thread busy, that lets another do the rest.
    pub fn pass_on<D: Data>(&mut self, input: Stream<D>) -> Stream<D> {
        self.add("", vec![input.node], Kind::PassOn)
    }

    /// Lets event time run on with the wall clock while every partition is idle. Otherwise it waits for them.
    pub fn advance_when_idle(&mut self) {
        self.advances_when_idle = true;
    }

    /// Divides the input into batches, which operators learn of by [`crate::time::Tick::batch`].
    ///
    /// Checkpoints are then taken only where a batch ends, so what an operator holds of the open batch need not be
    /// state. One is taken at each such end unless the one before is still under way, whatever the job's interval:
    /// a sink that acts in [`Sink::commit`] sees each batch soon, and with the same records after any crash.
    pub fn in_batches(&mut self, batches: Batches) {
        assert!(batches.interval_ms > 0, "a batch must last a millisecond or more");
        self.batches = Some(batches);
    }

    /// Adds an output. What one thread sends is written in order.
    pub fn sink<D: Data>(&mut self, name: &str, input: Stream<D>, sink: Box<dyn Sink<D>>) {
        let kind = Kind::Sink { index: self.sinks.len() };
        self.sinks.push(Box::new(erased::Typed(sink)));
        self.add::<D>(name, vec![input.node], kind);
    }

    /// Sets what answers [`crate::JobHandle::select`] and [`crate::JobHandle::call`].
    pub fn serve(&mut self, queries: Arc<dyn Queries>) {
        self.queries = Some(queries);
    }

    fn add<D>(&mut self, name: &str, inputs: Vec<usize>, kind: Kind) -> Stream<D> {
        self.nodes.push(Node { name: name.into(), inputs, kind });
        Stream { node: self.nodes.len() - 1, data: PhantomData }
    }
}
