//! How spouts and bolts emit, ack and fail.

use std::fmt::Display;
use std::ops::DerefMut;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use downpour_engine::dead_letter::{DeadLetter, Kind};

use crate::runtime::Slot;
use crate::runtime::outlet::{Address, Lineage, Outlet};
use crate::runtime::trees::{Report, Trees};
use crate::{Context, Result, TaskId, Tuple, Values};

/// Past so many anchors and trees, it pays to have one tuple stand in for them.
const DIRECT_ANCHORS_MAX: usize = 16;

/// A bolt's way to emit, ack and fail. A clone works from any thread.
///
/// An emit returns the tasks that will get the tuple. It is an error if the stream is not declared, if the number of
/// values is not that of its fields, or if the emit is direct and a subscriber is not, or the other way round.
/// Emitting far more than the receivers can take blocks until they have caught up.
#[doc(alias = "OutputCollector")]
pub struct Collector {
    pub(crate) context: Context,
    /// Whether this is the task's own, whose output is sent on at the end of each turn.
    is_batching: bool,
    receivers: Vec<TaskId>,
}

impl Clone for Collector {
    fn clone(&self) -> Self {
        self.context.collector()
    }
}

impl Collector {
    pub(crate) fn new(context: Context, is_batching: bool) -> Self {
        Self { context, is_batching, receivers: Vec::new() }
    }

    /// The task's context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Emits on the default stream. The new tuple joins the trees of its anchors: `[&input]`, several, or `[]`.
    #[inline]
    pub fn emit<'t>(&mut self, anchors: impl IntoIterator<Item = &'t Tuple>, values: Values) -> Result<&[TaskId]> {
        self.send_anchored(Address { stream: None, task: None }, anchors, values)
    }

    /// Emits on a named stream.
    #[inline]
    pub fn emit_on<'t>(
        &mut self,
        stream: &str,
        anchors: impl IntoIterator<Item = &'t Tuple>,
        values: Values,
    ) -> Result<&[TaskId]> {
        self.send_anchored(Address { stream: Some(stream), task: None }, anchors, values)
    }

    /// Emits to one task, which gets nothing unless it subscribes to the stream.
    #[doc(alias = "emitDirect")]
    pub fn emit_direct<'t>(
        &mut self,
        task: TaskId,
        stream: &str,
        anchors: impl IntoIterator<Item = &'t Tuple>,
        values: Values,
    ) -> Result<&[TaskId]> {
        self.send_anchored(Address { stream: Some(stream), task: Some(task) }, anchors, values)
    }

    /// Says that the tuple has been dealt with.
    #[inline]
    pub fn ack(&mut self, mut input: Tuple) {
        self.settle(&mut input, Outlet::ack);
    }

    /// Acks the tuple once a checkpoint is durable that covers all that has been pushed into the job's graph so far.
    /// It does not time out meanwhile. A job without checkpoints acks it at once.
    pub fn ack_at_checkpoint(&mut self, mut input: Tuple) {
        self.settle(&mut input, Outlet::hold_ack);
        self.wake_task();
    }

    /// Fails each tree that the tuple belongs to, at once.
    pub fn fail(&mut self, mut input: Tuple) {
        input.call = 0;
        self.with_outlet(|outlet| outlet.fail(&input));
    }

    /// Keeps the tuple as a dead letter and acks it, since a replay would do no good.
    pub fn reject(&mut self, input: Tuple, reason: impl Display) {
        self.set_aside(input, Kind::Bad, reason.to_string());
    }

    /// Deals with the suspects of one crash, as after a panic: they are failed, but for those that no spout tracks or
    /// that are blamed for the third time, which are [rejected](Self::reject).
    pub fn blame(&mut self, suspects: impl IntoIterator<Item = Tuple>, reason: impl Display) {
        let component = self.context.slot().component;
        let crash = self.context.shared.troubles[component].new_crash();
        for tuple in suspects.into_iter().filter(|tuple| !tuple.is_tick()) {
            if tuple.edges.is_empty() || self.context.shared.is_hopeless(component, &tuple, crash) {
                self.reject(tuple, &reason);
            } else {
                self.fail(tuple);
            }
        }
    }

    /// Starts the timeout of the tuple's trees again.
    #[doc(alias = "resetTimeout")]
    pub fn reset_timeout(&mut self, input: &Tuple) {
        self.with_outlet(|outlet| input.edges.iter().for_each(|edge| outlet.report(Report::Alive(edge.root))));
    }

    pub(crate) fn set_aside(&mut self, mut input: Tuple, kind: Kind, reason: String) {
        let (by, record) = (self.context.component().id().into(), input.values.to_string().into());
        self.context.shared.journal.keep(DeadLetter { kind, by, origin: None, reason, record });
        input.call = 0;
        self.with_outlet(|outlet| outlet.hold_ack(&input));
        self.wake_task();
    }

    #[inline]
    fn settle(&mut self, input: &mut Tuple, ack: impl FnOnce(&mut Outlet, &Tuple)) {
        input.call = 0;
        self.context.shared.acquit(self.context.slot().component, input);
        self.with_outlet(|outlet| ack(outlet, input));
    }

    /// Held acks are handed to the journal in the task's own turns.
    fn wake_task(&self) {
        if !self.is_batching {
            self.context.shared.wake(self.context.task);
        }
    }

    /// A tuple that is anchored to all of these, and is in only one tree: a [relay](crate::runtime::relays).
    #[cold]
    fn stand_in_for(&self, anchors: &[Tuple]) -> Tuple {
        let slot = self.context.slot();
        let edges = slot.outlet.lock().join(&Vec::from_iter(anchors));
        let edges = if edges.len() > 1 { slot.relays.lock().plant(edges) } else { edges };
        Tuple::new(Values::default(), anchors[0].stream, self.context.task, edges)
    }

    #[inline]
    fn send_anchored<'t>(
        &mut self,
        address: Address<'_>,
        anchors: impl IntoIterator<Item = &'t Tuple>,
        values: Values,
    ) -> Result<&[TaskId]> {
        let mut tracked = anchors.into_iter().filter(|anchor| !anchor.edges.is_empty());
        let many: Vec<&Tuple>;
        let lineage = match (tracked.next(), tracked.next()) {
            (None, _) => Lineage::None,
            (Some(anchor), None) => Lineage::One(anchor),
            (Some(first), Some(second)) => {
                many = [first, second].into_iter().chain(tracked).collect();
                Lineage::Many(&many)
            }
        };
        self.send(address, lineage, values)?;
        Ok(&self.receivers)
    }

    /// Returns the XOR of the new edges, for a root.
    #[inline(always)]
    fn send(&mut self, address: Address<'_>, lineage: Lineage<'_>, values: Values) -> Result<u64> {
        let (context, slot) = (&self.context, self.context.slot());
        let mut outlet = slot.outlet.lock();
        let sent = outlet.emit(context, address, lineage, values, &mut self.receivers);
        self.let_go(slot, outlet);
        sent
    }

    /// The lock is uncontended unless a clone is in use, or the task blocks and the pool sends its output on for it.
    #[inline]
    fn with_outlet(&self, work: impl FnOnce(&mut Outlet)) {
        let slot = self.context.slot();
        let mut outlet = slot.outlet.lock();
        work(&mut outlet);
        self.let_go(slot, outlet);
    }

    #[inline(always)]
    fn let_go(&self, slot: &Slot, mut outlet: impl DerefMut<Target = Outlet>) {
        let shared = &*self.context.shared;
        if (!self.is_batching || outlet.is_full() || slot.is_slow.load(Relaxed)) && outlet.flush(shared) {
            drop(outlet);
            shared.wait_for_credit(slot);
        }
    }
}

/// A collector that anchors by itself: to the input, or to the whole window. Emits are as for [`Collector`].
#[doc(alias("BasicOutputCollector", "BatchOutputCollector"))]
pub struct BasicCollector<'a> {
    out: &'a mut Collector,
    anchors: &'a [Tuple],
    emits: usize,
    stand_in: Option<Tuple>,
}

impl<'a> BasicCollector<'a> {
    #[inline]
    pub(crate) fn new(out: &'a mut Collector, anchors: &'a [Tuple]) -> Self {
        Self { out, anchors, emits: 0, stand_in: None }
    }

    /// The first emit is anchored directly. A stand-in would save it nothing, and its size uses the task's credit.
    #[inline]
    fn send(&mut self, address: Address<'_>, values: Values) -> Result<&[TaskId]> {
        self.emits += 1;
        let weight = |anchor: &Tuple| anchor.edges.len().max(1);
        if self.emits == 2 && self.anchors.iter().map(weight).sum::<usize>() > DIRECT_ANCHORS_MAX {
            self.stand_in = Some(self.out.stand_in_for(self.anchors));
        }
        self.out.send_anchored(address, self.stand_in.as_ref().map_or(self.anchors, std::slice::from_ref), values)
    }

    /// The task's context.
    pub fn context(&self) -> &Context {
        &self.out.context
    }

    /// Emits on the default stream.
    #[inline]
    pub fn emit(&mut self, values: Values) -> Result<&[TaskId]> {
        self.send(Address { stream: None, task: None }, values)
    }

    /// Emits on a named stream.
    pub fn emit_on(&mut self, stream: &str, values: Values) -> Result<&[TaskId]> {
        self.send(Address { stream: Some(stream), task: None }, values)
    }

    /// Emits to one task.
    #[doc(alias = "emitDirect")]
    pub fn emit_direct(&mut self, task: TaskId, stream: &str, values: Values) -> Result<&[TaskId]> {
        self.send(Address { stream: Some(stream), task: Some(task) }, values)
    }
}

impl Drop for BasicCollector<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(stand_in) = &self.stand_in {
            self.out.with_outlet(|outlet| outlet.ack_uncounted(stand_in));
        }
    }
}

/// A spout's way to emit. Emits are as for [`Collector`]; one with `Some(id)` is tracked, and ends in one `ack` or
/// `fail`.
#[doc(alias = "SpoutOutputCollector")]
pub struct SpoutCollector<Id> {
    pub(crate) out: Collector,
    pub(crate) trees: Trees<Id>,
    pub(crate) emitted: u64,
    pub(crate) paused_until: Duration,
    pub(crate) is_finished: bool,
    /// Whether the `fail` under way is for a timeout.
    pub(crate) has_timed_out: bool,
}

impl<Id> SpoutCollector<Id> {
    pub(crate) fn new(context: Context) -> Self {
        let (trees, out) = (Trees::new(context.task), Collector::new(context, true));
        Self { out, trees, emitted: 0, paused_until: Duration::ZERO, is_finished: false, has_timed_out: false }
    }

    /// The task's context.
    pub fn context(&self) -> &Context {
        &self.out.context
    }

    /// Emits on the default stream.
    pub fn emit(&mut self, values: Values, id: Option<Id>) -> Result<&[TaskId]> {
        self.send(Address { stream: None, task: None }, values, id)
    }

    /// Emits on a named stream.
    pub fn emit_on(&mut self, stream: &str, values: Values, id: Option<Id>) -> Result<&[TaskId]> {
        self.send(Address { stream: Some(stream), task: None }, values, id)
    }

    /// Emits to one task, which gets nothing unless it subscribes to the stream.
    #[doc(alias = "emitDirect")]
    pub fn emit_direct(&mut self, task: TaskId, stream: &str, values: Values, id: Option<Id>) -> Result<&[TaskId]> {
        self.send(Address { stream: Some(stream), task: Some(task) }, values, id)
    }

    /// How many of this task's tracked tuples await their verdict.
    #[doc(alias = "getPendingCount")]
    pub fn pending(&self) -> usize {
        self.trees.len()
    }

    /// Puts off the next `next_tuple`, unless the task is woken. Unlike a sleep, this lets acks through, needs no
    /// thread, and follows the clock of [`Local`](crate::Local) mode.
    #[doc(alias = "sleep")]
    pub fn pause(&mut self, duration: Duration) {
        self.paused_until = self.context().shared.clock.now().saturating_add(duration);
    }

    /// Says that there is nothing more to emit. `next_tuple` is called again only after a `fail` or a wake. The job
    /// ends once all spouts have finished and all their tuples have been dealt with.
    pub fn finish(&mut self) {
        self.is_finished = true;
    }

    fn send(&mut self, address: Address<'_>, values: Values, id: Option<Id>) -> Result<&[TaskId]> {
        let is_tracked = id.is_some() && self.context().shared.plan.is_acking;
        let lineage = if is_tracked { Lineage::Root(self.trees.next_root()?) } else { Lineage::None };
        let edges = self.out.send(address, lineage, values)?;
        self.emitted += 1;
        if let Some(id) = id {
            // A quick turn is short enough for its start to stand for all of it.
            if self.out.context.slot().is_slow.load(Relaxed) {
                self.trees.now_nanos = self.out.context.shared.clock.now().as_nanos() as u64;
            }
            self.trees.plant(id, edges);
        }
        Ok(&self.out.receivers)
    }
}
