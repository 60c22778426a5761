//! Where a worker's threads write down what they do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::checkpoints::Checkpoints;
use super::messages::{Messages, Speaker};
use super::sinks::Watched;
use super::stopwatch::Stopwatch;
use super::{Kind, Latency, Ledger, Level, OperatorStatus, PartitionStatus, Share, Status, layout, merge, shortened};
use crate::dead_letter::Desk;
use crate::job::{Durability, Notify};
use crate::operator::Effects;
use crate::sample::{Show, Tap};
use crate::source::WorkerId;
use crate::{DeadLetter, Error, Graph, Options, time};

const REASON_BYTES_MAX: usize = 300;

#[derive(Default)]
struct Counters {
    rows_in: u64,
    rows_out: u64,
    ledger: Ledger,
    state_bytes: u64,
    busy: Stopwatch,
    waits_for: Option<i64>,
}

/// One thread's counters for one node, in a cache line of their own.
#[derive(Default)]
#[repr(align(128))]
struct Lane(Mutex<Counters>);

struct Node {
    /// One for each thread, and a last one for a sink's own thread.
    lanes: Vec<Lane>,
    last_rejection: Mutex<Option<String>>,
    tap: Option<(Arc<Tap>, Show)>,
}

struct Source {
    node: usize,
    progress: Mutex<(u64, u64)>,
    blocked: Mutex<Stopwatch>,
    parts: Mutex<Vec<OperatorStatus>>,
}

pub(crate) struct Metrics {
    worker: WorkerId,
    threads: usize,
    started: (Instant, i64),
    outline: Vec<OperatorStatus>,
    nodes: Vec<Node>,
    sources: Vec<Source>,
    /// By id.
    taps: Mutex<BTreeMap<String, Arc<Tap>>>,
    latency: Mutex<Latency>,
    /// `None` if the job takes none.
    checkpoints: Option<Mutex<Checkpoints>>,
    messages: Arc<Messages>,
    pub dead_letters: Desk,
}

impl Metrics {
    /// Also puts itself between the job and its sinks, and between the job and its user.
    pub fn attach(graph: &mut Graph, options: &mut Options, worker: WorkerId) -> Arc<Self> {
        let (outline, messages) = (layout::outline(&graph.nodes), Messages::new(options.notify.clone(), worker.index));
        options.notify = messages.voice(Speaker::Job);
        let mut checkpoints = None;
        if let Durability::Checkpoints { storage, .. } = &options.durability {
            storage.notify_with(&messages.voice(Speaker::Storage));
            checkpoints = Some(Mutex::default());
        }
        let node = |index| Node {
            lanes: (0..=options.threads).map(|_| Lane::default()).collect(),
            last_rejection: Mutex::default(),
            tap: graph.shows.remove(&index).map(|show| (Arc::default(), show)),
        };
        let nodes: Vec<Node> = (0..outline.len()).map(node).collect();
        let taps = outline.iter().zip(&nodes).filter(|(named, _)| !named.id.is_empty());
        let taps = taps.filter_map(|(named, node)| Some((named.id.clone(), Arc::clone(&node.tap.as_ref()?.0))));
        let of_kind = |kind| Vec::from_iter((0..outline.len()).filter(|&node| outline[node].kind == kind));
        let source = |node| Source { node, progress: <_>::default(), blocked: <_>::default(), parts: <_>::default() };
        let (sources, sinks) = (of_kind(Kind::Source).into_iter().map(source).collect(), of_kind(Kind::Sink));
        let metrics = Arc::new(Self {
            worker,
            threads: options.threads,
            started: (Instant::now(), time::now()),
            taps: Mutex::new(taps.collect()),
            outline,
            nodes,
            sources,
            latency: Mutex::default(),
            checkpoints,
            messages,
            dead_letters: Desk::new(&options.durability),
        });
        let watched = |(sink, node)| Box::new(Watched { sink, metrics: Arc::clone(&metrics), node }) as _;
        graph.sinks = std::mem::take(&mut graph.sinks).into_iter().zip(sinks).map(watched).collect();
        metrics
    }

    fn now(&self) -> i64 {
        self.started.1 + self.started.0.elapsed().as_millis() as i64
    }

    /// `thread` counts within this worker.
    fn lane(&self, node: usize, thread: usize) -> MutexGuard<'_, Counters> {
        self.nodes[node].lanes[thread].0.lock()
    }

    /// A thread hands a node some rows, or a tick.
    pub fn begin(&self, node: usize, thread: usize, rows: usize) {
        let mut counters = self.lane(node, thread);
        counters.rows_in += rows as u64;
        counters.busy.start();
    }

    /// The node has done with them.
    pub fn end(&self, node: usize, thread: usize, effects: &Effects) {
        let mut counters = self.lane(node, thread);
        counters.busy.stop();
        counters.rows_out += effects.output.iter().map(|packet| packet.rows() as u64).sum::<u64>();
        counters.ledger += effects.ledger;
        counters.waits_for = effects.waits_for.unwrap_or(counters.waits_for);
        drop(counters);
        self.note_reason(node, &effects.dead_letters);
        if let Some((tap, show)) = &self.nodes[node].tap {
            effects.output.iter().for_each(|packet| tap.offer(|most| show(packet, most)));
        }
    }

    /// Counts work on a side thread as that of the thread which it serves.
    pub fn timed<T>(&self, node: usize, thread: usize, work: impl FnOnce() -> T) -> T {
        self.lane(node, thread).busy.start();
        let result = work();
        self.lane(node, thread).busy.stop();
        result
    }

    pub(super) fn in_sink<T>(&self, node: usize, rows: usize, work: impl FnOnce() -> T) -> T {
        let result = self.timed(node, self.threads, work);
        self.lane(node, self.threads).rows_in += rows as u64;
        result
    }

    pub fn refused_by_sink(&self, node: usize, letters: &[DeadLetter]) {
        self.lane(node, self.threads).ledger.bad += letters.len() as u64;
        self.note_reason(node, letters);
    }

    fn note_reason(&self, node: usize, letters: &[DeadLetter]) {
        if let Some(letter) = letters.last() {
            *self.nodes[node].last_rejection.lock() = Some(shortened(&letter.reason, REASON_BYTES_MAX));
        }
    }

    pub fn set_state_bytes(&self, node: usize, thread: usize, bytes: u64) {
        self.lane(node, thread).state_bytes = bytes;
    }

    pub fn observe_latency(&self, time: Duration) {
        self.latency.lock().observe(time);
    }

    /// Counts a wait as time for which the job held a source back.
    pub fn blocking<T>(&self, source: usize, wait: impl FnOnce() -> T) -> T {
        self.sources[source].blocked.lock().start();
        let result = wait();
        self.sources[source].blocked.lock().stop();
        result
    }

    pub fn set_progress(&self, source: usize, done: u64, total: u64) {
        *self.sources[source].progress.lock() = (done, total);
    }

    pub fn set_parts(&self, source: usize, parts: Vec<OperatorStatus>) {
        *self.sources[source].parts.lock() = parts;
    }

    pub fn checkpoint_cut(&self, number: u64) {
        self.checkpoints.iter().for_each(|checkpoints| checkpoints.lock().cut(number, self.now()));
    }

    pub fn checkpoint_storing(&self, number: u64, bytes: u64) {
        self.checkpoints.iter().for_each(|checkpoints| checkpoints.lock().storing(number, bytes));
    }

    pub fn checkpoint_done(&self, number: u64) {
        self.checkpoints.iter().for_each(|checkpoints| checkpoints.lock().done(number, self.now()));
    }

    /// The way for a node to tell the user something.
    pub fn voice(&self, node: usize) -> Notify {
        self.messages.voice(Speaker::Operator(self.outline[node].id.clone()))
    }

    /// A message from a source, or from a part within it.
    pub fn say(&self, source: usize, part: Option<&str>, level: Level, message: &str) {
        let own = || self.outline[self.sources[source].node].id.clone();
        let id = part.map_or_else(own, |name| layout::part_id(&self.outline, name));
        self.messages.say(&Speaker::Operator(id), level, message);
    }

    pub fn tap_of_part(&self, name: &str) -> Arc<Tap> {
        Arc::clone(self.taps.lock().entry(layout::part_id(&self.outline, name)).or_default())
    }

    pub fn tap(&self, id: &str) -> Option<Arc<Tap>> {
        self.taps.lock().get(id).cloned()
    }

    fn operator(&self, index: usize) -> OperatorStatus {
        let (mut status, node) = (self.outline[index].clone(), &self.nodes[index]);
        for lane in &node.lanes {
            let counters = lane.0.lock();
            let share = Share { worker: self.worker.index, rows: counters.rows_in, busy_nanos: counters.busy.nanos() };
            status.threads.push(share);
            status.rows_out += counters.rows_out;
            status.ledger += counters.ledger;
            status.state_bytes += counters.state_bytes;
            status.busy_nanos += share.busy_nanos;
            status.waits_for = merge::least(status.waits_for, counters.waits_for);
        }
        let own_thread = status.threads.pop().expect("every node has a last lane");
        status.rows_in = status.threads.iter().map(|share| share.rows).sum();
        if status.kind == Kind::Sink {
            (status.queued_rows, status.threads) = (status.rows_in.saturating_sub(own_thread.rows), vec![own_thread]);
        }
        OperatorStatus { last_rejection: node.last_rejection.lock().clone(), ..status }
    }

    pub fn status(&self, mut partitions: Vec<PartitionStatus>, overdue: Duration, failure: Option<Error>) -> Status {
        let mut operators: Vec<_> = (0..self.nodes.len()).map(|node| self.operator(node)).collect();
        let mut ledger = Ledger::default();
        operators.iter().for_each(|operator| ledger += operator.ledger);
        partitions.iter_mut().for_each(|partition| partition.worker = self.worker.index);
        for source in &self.sources {
            let status = &mut operators[source.node];
            let own = partitions.iter().filter(|partition| partition.input == status.name);
            status.lag = own.filter_map(|partition| partition.lag).reduce(|a, b| a + b);
            status.blocked_nanos = source.blocked.lock().nanos();
        }
        operators.retain(|operator| !operator.id.is_empty());
        for source in &self.sources {
            let parts = source.parts.lock().clone();
            layout::add_parts(&mut operators, &self.outline[source.node].id, parts);
        }
        let progress = self.sources.iter().try_fold((0, 0), |sum, source| {
            let (done, total) = *source.progress.lock();
            (total > 0).then_some((sum.0 + done, sum.1 + total))
        });
        let mut status = Status {
            ledger,
            progress,
            operators,
            time: self.now(),
            started_at: self.started.1,
            workers: vec![self.worker.index],
            worker_count: self.worker.count,
            threads: self.threads,
            partitions,
            latency: *self.latency.lock(),
            ..Status::default()
        };
        if let Some(checkpoints) = self.checkpoints.as_ref().map(Mutex::lock) {
            status.checkpoints = checkpoints.list(self.now(), failure.as_ref());
            status.checkpoints_done = checkpoints.done;
            status.checkpoint_overdue_ms = Some(overdue.as_millis().min(u32::MAX.into()) as u64);
        }
        status.keep_worst_partitions();
        self.messages.add_to(&mut status);
        Status { failure, ..status }
    }
}
