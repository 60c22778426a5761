//! Routes what a task emits and acks, and gathers it in one outbox for each receiving task.

use std::collections::VecDeque;

use fastrand::Rng;
use smallvec::SmallVec;

use super::Shared;
use super::inbox::CREDIT_BYTES;
use super::peers::Courier;
use super::trees::{Edge, Edges, Report, Root};
use crate::grouping::Router;
use crate::{Context, DEFAULT_STREAM, Error, Result, Stream, TaskId, Tuple, Value, Values};

/// An outlet that holds this much is sent on without waiting for the end of the turn.
const BATCH_BYTES_MAX: usize = 2 * CREDIT_BYTES;

#[derive(Clone, Copy)]
pub struct Address<'a> {
    /// `None` for the default stream, which is found without comparing names.
    pub stream: Option<&'a str>,
    /// For a direct emit.
    pub task: Option<TaskId>,
}

impl Address<'_> {
    #[cold]
    fn refusal(self, why: &Error) -> Error {
        format!("cannot emit on the stream \"{}\": {why}", self.stream.unwrap_or(DEFAULT_STREAM)).into()
    }
}

/// Which trees a new tuple joins.
#[derive(Clone, Copy)]
pub enum Lineage<'a> {
    None,
    Root(Root),
    One(&'a Tuple),
    Many(&'a [&'a Tuple]),
}

/// All that one task has for another. Nothing else passes between tasks.
#[derive(Default)]
pub struct Outbox {
    pub tuples: VecDeque<Tuple>,
    pub bytes: usize,
    pub reports: Vec<Report>,
}

pub struct Outlet {
    task: TaskId,
    routes: Vec<(&'static Stream, Vec<Router>)>,
    default_route: Option<usize>,
    /// By receiving task.
    outboxes: Vec<Outbox>,
    /// The tasks whose outboxes hold something.
    addressed: Vec<TaskId>,
    bytes: usize,
    random: Rng,
    is_debugged: bool,
    /// Acks that wait for a checkpoint, and are not yet in the journal.
    pub held: Vec<Edge>,
    /// In local mode every emit, and otherwise those for a sample.
    pub record: Vec<(&'static Stream, Values)>,
    /// How many more to record.
    record_room: usize,
    emitted: u64,
    transferred: u64,
    acked: u64,
    failed: u64,
}

impl Outlet {
    pub fn new(task: TaskId) -> Self {
        Self {
            task,
            routes: Vec::new(),
            default_route: None,
            outboxes: Vec::new(),
            addressed: Vec::new(),
            bytes: 0,
            random: Rng::new(),
            is_debugged: false,
            held: Vec::new(),
            record: Vec::new(),
            record_room: 0,
            emitted: 0,
            transferred: 0,
            acked: 0,
            failed: 0,
        }
    }

    /// Sets up the routes. Custom groupings make this user code.
    pub fn connect(&mut self, context: &Context) {
        if context.shared.clock.is_virtual() {
            self.random.seed(self.task as u64);
            self.record_room = usize::MAX;
        }
        self.is_debugged = context.component().is_debugged;
        self.outboxes.resize_with(context.shared.plan.task_end() as usize, Outbox::default);
        for &stream in context.component().streams() {
            let mut routers = Vec::new();
            for bolt in context.components() {
                let inputs = bolt.inputs().iter().filter(|input| input.stream() == stream);
                routers.extend(inputs.map(|input| Router::new(context, input, bolt.tasks(), &mut self.random)));
            }
            self.routes.push((stream, routers));
        }
        self.default_route = self.find_route(DEFAULT_STREAM);
    }

    fn find_route(&self, id: &str) -> Option<usize> {
        self.routes.iter().position(|(stream, _)| stream.id() == id)
    }

    /// Puts a tuple in the outbox of each of its `receivers`, and returns the XOR of the edges from a root.
    #[inline(always)]
    pub fn emit(
        &mut self,
        context: &Context,
        address: Address<'_>,
        lineage: Lineage<'_>,
        values: Values,
        receivers: &mut Vec<TaskId>,
    ) -> Result<u64> {
        receivers.clear();
        let stream = self.route(context, address, &values, receivers);
        let stream = stream.map_err(|error| address.refusal(&error))?;
        if self.is_debugged || self.record_room > 0 {
            self.show(context, stream, &values, receivers);
        }
        self.emitted += 1;
        self.transferred += receivers.len() as u64;
        let Some((&last, others)) = receivers.split_last() else { return Ok(0) };
        let copies = if others.is_empty() { 0 } else { self.post_copies(others, stream, lineage, &values) };
        Ok(copies ^ self.post(last, stream, lineage, values))
    }

    fn post_copies(&mut self, to: &[TaskId], stream: &'static Stream, lineage: Lineage<'_>, values: &Values) -> u64 {
        to.iter().fold(0, |edges, &receiver| edges ^ self.post(receiver, stream, lineage, values.clone()))
    }

    #[inline(always)]
    fn route(
        &mut self,
        context: &Context,
        address: Address<'_>,
        values: &[Value],
        receivers: &mut Vec<TaskId>,
    ) -> Result<&'static Stream> {
        let route = address.stream.map_or(self.default_route, |id| self.find_route(id));
        let (stream, routers) = &mut self.routes[route.ok_or("it is not declared")?];
        if values.len() != stream.fields().len() {
            return Err(format!("its fields are {:?}, but there are {} values", stream.fields(), values.len()).into());
        }
        for router in routers {
            match address.task {
                Some(task) => router.choose_direct(task, receivers)?,
                None => router.choose(context, values, &mut self.random, receivers)?,
            }
        }
        Ok(stream)
    }

    #[cold]
    fn show(&mut self, context: &Context, stream: &'static Stream, values: &Values, receivers: &[TaskId]) {
        if self.is_debugged {
            context.log(format_args!("emits {values} on {} to {receivers:?}", stream.id()));
        }
        if self.record_room > 0 {
            self.record_room -= 1;
            self.record.push((stream, values.clone()));
        }
    }

    /// Takes the emits that have been recorded, and has up to `most` more recorded.
    pub fn take_sample(&mut self, most: usize) -> Vec<(&'static Stream, Values)> {
        self.record_room = most;
        std::mem::take(&mut self.record)
    }

    /// Returns the edge from the root, if the tuple is one.
    #[inline(always)]
    fn post(&mut self, to: TaskId, stream: &'static Stream, lineage: Lineage<'_>, values: Values) -> u64 {
        let mut from_root = 0;
        let edges = match lineage {
            Lineage::None => SmallVec::new(),
            Lineage::Root(root) => {
                from_root = self.random.u64(..);
                SmallVec::from_buf([Edge { root, value: from_root }])
            }
            Lineage::One(anchor) if anchor.edges.len() == 1 => {
                SmallVec::from_buf([Edge { root: anchor.edges[0].root, value: self.edge_from(anchor) }])
            }
            Lineage::One(anchor) => self.join(&[anchor]),
            Lineage::Many(anchors) => self.join(anchors),
        };
        let heap_bytes: usize = values.iter().map(Value::heap_bytes).sum();
        let bytes = size_of::<Tuple>() + heap_bytes + size_of_val(&*values) + size_of_val(&*edges);
        self.bytes += bytes;
        let (sender, outbox) = (self.task, self.outbox(to));
        outbox.bytes += bytes;
        outbox.tuples.push_back(Tuple::new(values, stream, sender, edges));
        from_root
    }

    #[inline]
    fn edge_from(&mut self, anchor: &Tuple) -> u64 {
        let value = self.random.u64(..);
        anchor.children.set(anchor.children.get() ^ value);
        value
    }

    /// One new edge from each anchor, in each of its trees.
    pub fn join(&mut self, anchors: &[&Tuple]) -> Edges {
        let mut edges = Edges::new();
        for anchor in anchors {
            let value = self.edge_from(anchor);
            edges.extend(anchor.edges.iter().map(|edge| Edge { root: edge.root, value }));
        }
        edges.sort_unstable_by_key(|edge| edge.root);
        edges.dedup_by(|later, kept| {
            let is_same_tree = later.root == kept.root;
            kept.value ^= if is_same_tree { later.value } else { 0 };
            is_same_tree
        });
        edges
    }

    #[inline]
    fn outbox(&mut self, task: TaskId) -> &mut Outbox {
        let outbox = &mut self.outboxes[task as usize];
        if outbox.bytes == 0 && outbox.reports.is_empty() {
            self.addressed.push(task);
        }
        outbox
    }

    #[inline]
    pub fn ack(&mut self, tuple: &Tuple) {
        self.acked += 1;
        self.ack_uncounted(tuple);
    }

    #[inline]
    pub fn ack_uncounted(&mut self, tuple: &Tuple) {
        acks(tuple).for_each(|edge| self.report(Report::Acked(edge)));
    }

    pub fn hold_ack(&mut self, tuple: &Tuple) {
        self.acked += 1;
        self.held.extend(acks(tuple));
    }

    pub fn fail(&mut self, tuple: &Tuple) {
        self.failed += 1;
        tuple.edges.iter().for_each(|edge| self.report(Report::Failed(edge.root)));
    }

    #[inline]
    pub fn report(&mut self, report: Report) {
        self.outbox(report.root().task()).reports.push(report);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.bytes >= BATCH_BYTES_MAX
    }

    /// Sends everything on. Returns whether the task is so far past its credit that it must not emit more for now.
    pub fn flush(&mut self, shared: &Shared) -> bool {
        let counters = &shared.slot(self.task).counters;
        counters.emitted.add(std::mem::take(&mut self.emitted));
        counters.transferred.add(std::mem::take(&mut self.transferred));
        counters.acked.add(std::mem::take(&mut self.acked));
        counters.failed.add(std::mem::take(&mut self.failed));
        self.bytes = 0;
        let (mut courier, mut must_wait) = (Courier::new(shared), false);
        for receiver in self.addressed.drain(..) {
            must_wait |= courier.take(self.task, receiver, &mut self.outboxes[receiver as usize]);
        }
        must_wait
    }
}

/// What an ack reports to each of the tuple's trees.
#[inline]
fn acks(tuple: &Tuple) -> impl Iterator<Item = Edge> {
    tuple.edges.iter().map(|edge| Edge { root: edge.root, value: edge.value ^ tuple.children.get() })
}
