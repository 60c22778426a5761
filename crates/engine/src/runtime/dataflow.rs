//! Turns the graph into Timely operators, on one thread.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{Concatenate, Probe};
use timely::dataflow::{ProbeHandle, Scope};
use timely::progress::operate::FrontierInterest;
use timely::scheduling::Activator;

use super::erased::{AnyMap, Kind};
use super::governor::Governor;
use super::pace::Pace;
use super::progress::Progress;
use super::runner::Runner;
use super::timeline::Timeline;
use super::{Packet, Worker, side_thread, sink_thread};
use crate::checkpoint::{Manifest, StoredState};
use crate::dead_letter::DeadLetter;
use crate::metrics::Ledger;
use crate::operator::{Effects, ThreadId};
use crate::time::Epoch;
use crate::{Data, Routed};

/// How often an operator that has paused asks whether the sinks have caught up.
const PAUSE_CHECK: Duration = Duration::from_millis(1);

pub type Edge<'scope> = timely::dataflow::Stream<'scope, Epoch, Vec<Packet>>;

/// A node's edge, and its progress if all that is on the edge comes straight from this thread.
type Output<'scope> = (Edge<'scope>, Option<Rc<Progress>>);

/// What a thread's operators left behind in one epoch, for the checkpoint that covers it.
#[derive(Default)]
pub struct Residue {
    pub ledger: Ledger,
    pub dead_letters: Vec<DeadLetter>,
}

/// What the operators of one thread share with its driver.
pub struct Local {
    pub worker: Arc<Worker>,
    pub thread: ThreadId,
    pub timeline: RefCell<Timeline>,
    pub residue: RefCell<BTreeMap<Epoch, Residue>>,
    pub wake_at: Cell<Option<i64>>,
    /// Set by any operator that did something, so that the driver finishes one chunk before it decodes the next.
    pub busy: Cell<bool>,
    pub saves_state: bool,
    pub governor: Option<Governor>,
    pub pace: Pace,
}

impl Local {
    /// This thread's place among those of its worker.
    pub fn lane(&self) -> usize {
        self.thread.index - self.thread.worker_first
    }

    /// Runs a node's logic on `rows_in` rows, books its effects to `epoch`, and returns its output.
    pub fn run(&self, node: usize, epoch: Epoch, rows_in: usize, logic: impl FnOnce(&mut Effects)) -> Vec<Packet> {
        let mut effects = Effects::default();
        self.worker.metrics.begin(node, self.lane(), rows_in);
        logic(&mut effects);
        self.worker.metrics.end(node, self.lane(), &effects);
        self.busy.set(true);
        if effects.ledger != Ledger::default() {
            let mut residues = self.residue.borrow_mut();
            let residue = residues.entry(epoch).or_default();
            residue.ledger += effects.ledger;
            // A record is usually a slice, which would keep its whole chunk in memory.
            let copied = |letter: DeadLetter| DeadLetter { record: Bytes::copy_from_slice(&letter.record), ..letter };
            residue.dead_letters.extend(effects.dead_letters.into_iter().map(copied));
        }
        self.wake_at.set(self.wake_at.get().into_iter().chain(effects.wake_at).min());
        effects.output
    }
}

/// Where the driver puts a source's decoded rows.
#[derive(Default)]
pub struct Inlet {
    pub ready: VecDeque<(Epoch, Vec<Packet>)>,
    /// Nothing will be put in for an earlier epoch.
    pub frontier: Epoch,
}

/// The driver's ends of the dataflow.
#[derive(Default)]
pub struct Handles {
    /// By source.
    pub inlets: Vec<(Rc<RefCell<Inlet>>, Activator)>,
    /// The operators that wait for ticks.
    pub tickers: Vec<Activator>,
    pub runners: Vec<Rc<RefCell<Runner>>>,
    pub probe: ProbeHandle<Epoch>,
}

pub fn build(scope: Scope<'_, Epoch>, local: &Rc<Local>, restored: &Manifest, state: &StoredState) -> Handles {
    let nodes = &local.worker.nodes;
    let mut handles = Handles::default();
    let mut outputs: Vec<Output<'_>> = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let inputs: Vec<Output<'_>> = node.inputs.iter().map(|&input| outputs[input].clone()).collect();
        let runner = |logic| Runner::new(logic, index, Rc::clone(local), restored, state);
        outputs.push(match &node.kind {
            Kind::Source { .. } => source(scope, &mut handles),
            Kind::Map(build) => map(merged(scope, inputs), build(local.thread), index, Rc::clone(local)),
            Kind::Call(_) => (side_thread::call(merged(scope, inputs).0, index, Rc::clone(local)), None),
            Kind::PassOn => {
                let ThreadId { index, worker_first, .. } = local.thread;
                (pass_on(merged(scope, inputs).0, worker_first + (index + 1) % local.worker.threads), None)
            }
            Kind::Exchange(exchange) => (exchange(merged(scope, inputs).0), None),
            Kind::Operator { build, .. } => operator(scope, inputs, runner(build(local.thread)), &mut handles),
            Kind::Sink { index: sink } => {
                let sender = sink_thread::Sender {
                    worker: Arc::clone(&local.worker),
                    sink: *sink,
                    checkpoint: restored.number + 1,
                };
                operator(scope, inputs, runner(Box::new(sender)), &mut handles)
            }
        });
    }
    for (index, (edge, _)) in outputs.into_iter().enumerate() {
        if !nodes.iter().any(|node| node.inputs.contains(&index)) {
            edge.probe_with(&handles.probe);
        }
    }
    handles
}

/// Every Timely operator adds to the cost of an epoch, so one edge gets none.
fn merged<'scope>(scope: Scope<'scope, Epoch>, outputs: Vec<Output<'scope>>) -> Output<'scope> {
    match <[_; 1]>::try_from(outputs) {
        Ok([output]) => output,
        Err(outputs) => (scope.concatenate(outputs.into_iter().map(|(edge, _)| edge)), None),
    }
}

fn source<'scope>(scope: Scope<'scope, Epoch>, handles: &mut Handles) -> Output<'scope> {
    let mut builder = OperatorBuilder::new("source".into(), scope);
    let (mut output, edge) = builder.new_output();
    let inlet = Rc::<RefCell<Inlet>>::default();
    handles.inlets.push((Rc::clone(&inlet), scope.activator_for(builder.operator_info().address)));
    let progress = Rc::<Progress>::default();
    let result = (edge, Some(Rc::clone(&progress)));
    builder.build(move |mut capabilities| {
        move |_| {
            let (mut inlet, mut output) = (inlet.borrow_mut(), output.activate());
            while let Some((epoch, mut packets)) = inlet.ready.pop_front() {
                output.give(&capabilities[0].delayed(&epoch), &mut packets);
            }
            capabilities[0].downgrade(&inlet.frontier);
            progress.advance(inlet.frontier);
        }
    });
    result
}

/// An operator that passes each message on at once, in its epoch. `progress` is its input's and its own.
fn unary<'scope, I: 'static, O: 'static>(
    input: timely::dataflow::Stream<'scope, Epoch, Vec<I>>,
    pact: impl timely::dataflow::channels::pact::ParallelizationContract<Epoch, Vec<I>>,
    progress: Option<[Rc<Progress>; 2]>,
    mut logic: impl FnMut(Epoch, I, &mut Vec<O>) + 'static,
) -> timely::dataflow::Stream<'scope, Epoch, Vec<O>> {
    let mut builder = OperatorBuilder::new("map".into(), input.scope());
    if let Some([before, own]) = &progress {
        own.pass_on(Rc::clone(before), input.scope().activator_for(builder.operator_info().address));
    }
    let mut input = builder.new_input(input, pact);
    builder.set_notify_for(0, FrontierInterest::Never);
    let (mut output, edge) = builder.new_output();
    builder.build(move |_| {
        move |_| {
            let mut output = output.activate();
            input.for_each(|capability, items| {
                let (epoch, mut results) = (*capability.stamp().expect_singleton(), Vec::new());
                items.drain(..).for_each(|item| logic(epoch, item, &mut results));
                if !results.is_empty() {
                    output.give(&capability, &mut results);
                }
            });
            progress.iter().for_each(|[before, own]| own.advance(before.sent()));
        }
    });
    edge
}

fn map((input, before): Output<'_>, mut logic: Box<AnyMap>, node: usize, local: Rc<Local>) -> Output<'_> {
    let own = before.as_ref().map(|_| Rc::<Progress>::default());
    let edge = unary(input, Pipeline, before.zip(own.clone()).map(Into::into), move |epoch, packet: Packet, output| {
        output.extend(local.run(node, epoch, packet.rows(), |effects| logic(packet, effects)));
    });
    (edge, own)
}

pub fn exchange<D: Data + Serialize + DeserializeOwned>(input: Edge<'_>) -> Edge<'_> {
    let typed = unary(input, Pipeline, None, |_, packet: Packet, output| output.push(packet.open::<Routed<D>>()));
    let pact = Exchange::new(|routed: &Routed<D>| routed.thread as u64);
    unary(typed, pact, None, |_, routed, output| output.push(Packet::new(routed.data)))
}

/// Timely asks that whatever it exchanges can be serialized, but does so only between workers.
struct WithinWorker(Packet);

impl Serialize for WithinWorker {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        unreachable!("it is addressed to a thread of the same worker")
    }
}

impl<'de> serde::Deserialize<'de> for WithinWorker {
    fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        unreachable!("it is never serialized")
    }
}

fn pass_on(input: Edge<'_>, thread: usize) -> Edge<'_> {
    let wrapped = unary(input, Pipeline, None, |_, packet, output| output.push(WithinWorker(packet)));
    unary(wrapped, Exchange::new(move |_: &WithinWorker| thread as u64), None, |_, wrapped, output| {
        output.push(wrapped.0)
    })
}

/// Serves one operator an epoch at a time, which Timely by itself does not.
fn operator<'scope>(
    scope: Scope<'scope, Epoch>,
    inputs: Vec<Output<'scope>>,
    runner: Runner,
    handles: &mut Handles,
) -> Output<'scope> {
    let mut builder = OperatorBuilder::new("operator".into(), scope);
    let (mut inputs, before): (Vec<_>, Vec<_>) =
        inputs.into_iter().map(|(edge, progress)| (builder.new_input(edge, Pipeline), progress)).unzip();
    for (port, progress) in before.iter().enumerate().filter_map(|(port, progress)| Some((port, progress.as_ref()?))) {
        progress.add_follower(scope.activator_for(builder.operator_info().address));
        builder.set_notify_for(port, FrontierInterest::Never);
    }
    let ((mut output, edge), progress) = (builder.new_output(), Rc::<Progress>::default());
    let result = (edge, Some(Rc::clone(&progress)));
    handles.tickers.push(scope.activator_for(builder.operator_info().address));
    let (itself, runner) = (scope.activator_for(builder.operator_info().address), Rc::new(RefCell::new(runner)));
    handles.runners.push(Rc::clone(&runner));
    let mut waiting = BTreeMap::<Epoch, Vec<(usize, Packet)>>::new();
    builder.build(move |mut capabilities| {
        move |frontiers| {
            for (port, input) in inputs.iter_mut().enumerate() {
                input.for_each(|capability, packets| {
                    let epoch = *capability.stamp().expect_singleton();
                    waiting.entry(epoch).or_default().extend(packets.drain(..).map(|packet| (port, packet)));
                });
            }
            let runner = &mut *runner.borrow_mut();
            if runner.is_paused && runner.local().governor.is_some() && runner.local().worker.intake.is_output_behind()
            {
                return itself.activate_after(PAUSE_CHECK);
            }
            loop {
                let epoch = *capabilities[0].time();
                let mut results = Vec::new();
                for (port, packet) in waiting.remove(&epoch).unwrap_or_default() {
                    results.extend(runner.accept(epoch, port, packet));
                }
                let is_whole = frontiers.iter().zip(&before).all(|(frontier, before)| match before {
                    Some(before) => before.sent() > epoch,
                    None => !frontier.less_equal(&epoch),
                });
                let step = runner.local().timeline.borrow().step(epoch).filter(|_| is_whole);
                results.extend(step.iter().flat_map(|step| runner.end_epoch(step)));
                if !results.is_empty() {
                    output.activate().give(&capabilities[0], &mut results);
                }
                if runner.is_paused {
                    break itself.activate();
                } else if step.is_none() {
                    break;
                }
                capabilities[0].downgrade(&(epoch + 1));
                progress.advance(epoch + 1);
            }
        }
    });
    result
}
