//! The operations that a program has declared, and how they become the engine's graph. Only what leads to an output
//! is built, and runs of per-record closures that nothing else reads are fused.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use downpour_engine::state::KeyGroup;
use downpour_engine::time::{Batch, Tick};
use downpour_engine::{Context, Data, Graph, Result, Routed};

use super::chain::{Chain, Link};
use super::parcel::{Out, Parcel};

pub type Edge = downpour_engine::Stream<Parcel>;

/// What a node is built from.
pub struct Wiring {
    /// Its parents' output.
    pub inputs: Vec<Edge>,
    /// Those of its outlets that are read.
    pub outlets: Vec<usize>,
}

pub type Build = Box<dyn FnOnce(&mut Builder, Wiring) -> Result<Edge>>;

pub enum Kind {
    Link(Link),
    Built(Build),
    /// One of the streams of a parent that has several.
    Outlet(usize),
}

pub struct Node {
    pub parents: Vec<usize>,
    pub kind: Option<Kind>,
}

/// Says in which batches a stream exists.
#[derive(Clone)]
pub struct Cadence {
    slide: u64,
    last: Arc<AtomicU64>,
}

impl Cadence {
    /// The batch that ends with this tick, if it is one of the stream's.
    pub fn due(&self, tick: &Tick) -> Option<Batch> {
        tick.batch.filter(|batch| batch.number.is_multiple_of(self.slide) && batch.number <= self.last.load(Relaxed))
    }
}

pub struct Builder {
    pub graph: Graph,
    /// Whether any input is read from outside.
    pub has_source: bool,
    /// The last batch that an input which is made batch by batch has records for, if there is such an input.
    pub made_until: Option<u64>,
    /// Batches after this one only pass while the job comes to its end, and are not shown.
    pub last_batch: Arc<AtomicU64>,
    nodes: Vec<Node>,
    readers: Vec<usize>,
    edges: Vec<Option<Edge>>,
}

/// Whether `node` is `ancestor` or is fed by it.
pub fn descends_from(nodes: &[Node], node: usize, ancestor: usize) -> bool {
    count_readers(nodes, &[node])[ancestor] > 0
}

fn count_readers(nodes: &[Node], roots: &[usize]) -> Vec<usize> {
    let (mut readers, mut reached) = (vec![0; nodes.len()], roots.to_vec());
    while let Some(node) = reached.pop() {
        readers[node] += 1;
        if readers[node] == 1 {
            reached.extend(&nodes[node].parents);
        }
    }
    readers
}

impl Builder {
    pub fn new(graph: Graph, nodes: Vec<Node>, roots: &[usize]) -> Self {
        Self {
            graph,
            has_source: false,
            made_until: None,
            last_batch: Arc::new(AtomicU64::new(u64::MAX)),
            readers: count_readers(&nodes, roots),
            edges: vec![None; nodes.len()],
            nodes,
        }
    }

    pub fn cadence(&self, slide: u64) -> Cadence {
        Cadence { slide, last: Arc::clone(&self.last_batch) }
    }

    /// A node's output. The node is built the first time.
    pub fn edge(&mut self, node: usize) -> Result<Edge> {
        if let Some(edge) = self.edges[node] {
            return Ok(edge);
        }
        let edge = match self.nodes[node].kind.take_if(|kind| !matches!(kind, Kind::Outlet(_))) {
            Some(Kind::Link(link)) => self.chain(node, link)?,
            Some(Kind::Built(build)) => self.operator(node, build)?,
            _ => {
                self.edge(self.nodes[node].parents[0])?;
                self.edges[node].expect("an outlet is built with its parent")
            }
        };
        self.graph.show(edge, Parcel::sample);
        Ok(*self.edges[node].insert(edge))
    }

    fn chain(&mut self, node: usize, last: Link) -> Result<Edge> {
        let (name, mut links, mut parent) = (last.site.to_string(), vec![last], self.nodes[node].parents[0]);
        while self.readers[parent] == 1
            && let Some(Kind::Link(link)) = self.nodes[parent].kind.take_if(|kind| matches!(kind, Kind::Link(_)))
        {
            links.insert(0, link);
            parent = self.nodes[parent].parents[0];
        }
        let input = self.edge(parent)?;
        Ok(self.graph.map(&name, &[input], move |_| {
            let mut chain = Chain::new(&links);
            move |parcel, out: &mut Out<'_>| chain.run(parcel, out)
        }))
    }

    fn operator(&mut self, node: usize, build: Build) -> Result<Edge> {
        let inputs = take(&mut self.nodes[node].parents).into_iter().map(|parent| self.edge(parent));
        let inputs = inputs.collect::<Result<_>>()?;
        let outlets = self.nodes.iter().enumerate().filter_map(|(index, child)| match child.kind {
            Some(Kind::Outlet(outlet)) if child.parents == [node] && self.readers[index] > 0 => Some((index, outlet)),
            _ => None,
        });
        let outlets: Vec<(usize, usize)> = outlets.collect();
        let edge = build(self, Wiring { inputs, outlets: outlets.iter().map(|&(_, outlet)| outlet).collect() })?;
        // These run before their readers, which then own the records and need not copy them.
        for (index, outlet) in outlets {
            self.edges[index] = Some(self.alter(edge, move |parcel| (parcel.outlet == outlet).then_some(parcel)));
        }
        Ok(edge)
    }

    /// An edge on which nothing comes.
    pub fn nothing(&mut self) -> Edge {
        let ticks = self.gather(&[], 1, 0);
        self.graph.map("", &[ticks], |_| |_, _: &mut Out<'_>| {})
    }

    /// Changes or drops whole parcels.
    pub fn alter(
        &mut self,
        input: Edge,
        change: impl Fn(Parcel) -> Option<Parcel> + Copy + Send + Sync + 'static,
    ) -> Edge {
        self.graph.map("", &[input], move |_| {
            move |parcel, out: &mut Out<'_>| change(parcel).into_iter().for_each(|parcel| out.send(parcel))
        })
    }

    /// Moves parcels between threads. `route` gets a parcel and the number of threads.
    pub fn exchange<I: IntoIterator<Item = (usize, Parcel)>>(
        &mut self,
        input: Edge,
        route: impl Fn(Parcel, usize) -> I + Copy + Send + Sync + 'static,
    ) -> Edge {
        let routed = self.graph.map("", &[input], move |threads| {
            move |parcel, out: &mut Context<'_, Routed<Parcel>>| {
                route(parcel, threads.count).into_iter().for_each(|(thread, data)| out.send(Routed { thread, data }));
            }
        });
        self.graph.exchange(routed)
    }

    /// Moves each record to the thread that owns its key.
    pub fn by_key(&mut self, input: Edge) -> Edge {
        self.exchange(input, |parcel, threads| {
            if threads == 1 {
                return vec![(0, parcel)];
            }
            let mut targets = Vec::with_capacity(parcel.rows());
            targets.extend(parcel.keys.iter().map(|key| KeyGroup::of(key).thread(threads)));
            parcel.scatter(&targets, threads).collect()
        })
    }

    pub fn on_first_thread(&mut self, input: Edge) -> Edge {
        self.exchange(input, |parcel, _| [(0, parcel)])
    }
}
