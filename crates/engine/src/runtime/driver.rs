//! The loop of one Timely thread: decode a chunk, run the dataflow, pass mail, and hand finished epochs on.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use timely::Bincode;
use timely::communication::{Pull, Push};

use super::Worker;
use super::checkpointer::Message;
use super::dataflow::{self, Handles, Local};
use super::erased::{AnyDecoder, Kind};
use super::governor::Governor;
use super::intake::Task;
use super::pace::Pace;
use super::start::in_input;
use super::timeline::{Step, Timeline};
use super::worker::Mail;
use crate::Result;
use crate::checkpoint::{Manifest, SourceChanges, SourceState, StoredState};
use crate::metrics::Ledger;
use crate::operator::ThreadId;
use crate::query::CutPosition;
use crate::source::Packed;
use crate::time::Epoch;

/// Steps in a row without work after which the dataflow is taken to be still. Exchanges and progress take a few.
const QUIET_STEPS: usize = 3;
/// Early saves leave the core to the sources and sinks for this long, unless work comes.
const EARLY_SAVE_GAP: Duration = Duration::from_micros(100);

/// A decoded chunk that waits for those before it in its partition.
struct Parked {
    epoch: Epoch,
    source: usize,
    records: u64,
    decoded: Box<dyn Any>,
}

/// The worker's source positions at the newest tick. Its first thread keeps them.
struct Positions {
    current: Vec<SourceState>,
    since_checkpoint: BTreeMap<String, SourceChanges>,
}

struct Driver {
    local: Rc<Local>,
    /// Among this worker's threads.
    index: usize,
    handles: Handles,
    /// By source, each with its node.
    decoders: Vec<(usize, Box<dyn AnyDecoder>)>,
    parked: BTreeMap<u64, Parked>,
    senders: Vec<Box<dyn Push<Bincode<Mail>>>>,
    receiver: Box<dyn Pull<Bincode<Mail>>>,
    positions: Option<Positions>,
    /// Since the last checkpoint.
    ledger: Ledger,
    /// When each chunk that this thread took was pushed, until its epoch is complete.
    arrivals: VecDeque<(Epoch, Instant)>,
}

pub fn run(
    timely: &mut timely::worker::Worker,
    worker: &Arc<Worker>,
    restored: &Manifest,
    state: Arc<StoredState>,
    saves_state: bool,
) {
    let index = timely.index() % worker.threads;
    let thread = ThreadId { index: timely.index(), count: timely.peers(), worker_first: timely.index() - index };
    worker.intake.register(index);
    // Mail has no epoch, so it needs no operator: the address only has to wake the thread.
    let (senders, receiver) = timely.allocate(timely.new_identifier(), [usize::MAX].into());
    let local = Rc::new(Local {
        worker: Arc::clone(worker),
        thread,
        timeline: Timeline::new(worker.id.count, worker.batches, restored).into(),
        residue: Default::default(),
        wake_at: Default::default(),
        busy: Default::default(),
        saves_state,
        governor: worker.memory.as_ref().map(|memory| Governor::new(memory, worker.shares, worker.threads)),
        pace: Pace::new(worker.checkpoint_interval, worker.is_live),
    });
    let positions = (index == 0).then(|| Positions {
        current: worker
            .source_names
            .iter()
            .map(|name| restored.sources.get(name).cloned().unwrap_or_default())
            .collect(),
        since_checkpoint: BTreeMap::new(),
    });
    let (handles, decoders, parked, ledger, arrivals) = Default::default();
    let mut driver = Driver { local, index, handles, decoders, parked, senders, receiver, positions, ledger, arrivals };
    worker.guard(|| {
        driver.handles = timely.dataflow(|scope| dataflow::build(scope, &driver.local, restored, &state));
        drop(state);
        for (node, kind) in worker.nodes.iter().map(|node| &node.kind).enumerate() {
            if let Kind::Source { decoder, .. } = kind {
                driver.decoders.push((node, decoder(thread)));
            }
        }
        driver.serve(timely)
    });
    // The other workers must hear why this one goes.
    worker.guard(|| {
        driver.send_outbox();
        timely.installed_dataflows().into_iter().for_each(|dataflow| timely.drop_dataflow(dataflow));
        timely.step();
        Ok(())
    });
}

impl Driver {
    fn serve(&mut self, timely: &mut timely::worker::Worker) -> Result<()> {
        let worker = Arc::clone(&self.local.worker);
        while !worker.is_exiting() {
            let (mut quiet, mut deadline) = (0, None);
            while quiet < QUIET_STEPS && !worker.is_exiting() {
                if quiet == 0 {
                    self.receive_mail();
                    deadline = self.poll_intake()?;
                    self.send_outbox();
                }
                timely.step();
                self.receive_mail();
                self.finish_epochs();
                quiet = if self.local.busy.take() { 0 } else { quiet + 1 };
            }
            let (task, now) = (worker.intake.take(self.index), Instant::now());
            if self.index == 0 {
                worker.avoids_pauses.store(self.local.pace.avoids_pauses(), Ordering::Relaxed);
            }
            if let Some(task) = task {
                self.local.pace.waited(now, now);
                self.decode(task)?;
                continue;
            }
            let is_saving = self.local.pace.should_save_early(now)
                && self.handles.runners.iter().any(|runner| runner.borrow_mut().save_early());
            let wait = deadline.map(|deadline| deadline.saturating_duration_since(now));
            timely.step_or_park(wait.into_iter().chain(is_saving.then_some(EARLY_SAVE_GAP)).min());
            self.local.pace.waited(now, Instant::now());
        }
        Ok(())
    }

    fn decode(&mut self, Task { serial, epoch, source, chunk, horizon, pushed_at }: Task) -> Result<()> {
        self.arrivals.push_back((epoch, pushed_at));
        let ((node, decoder), worker) = (&mut self.decoders[source], &self.local.worker);
        let chunk = match chunk.downcast::<Packed>() {
            Ok(packed) => packed.0(&worker.notify).map_err(in_input(&worker.nodes[*node].name))?,
            Err(chunk) => chunk,
        };
        self.local.run(*node, epoch, 0, |_| {
            let (decoded, summary) = decoder.decode(chunk, horizon);
            self.parked.insert(
                serial,
                Parked { epoch, source, records: summary.rows + summary.bad + summary.skipped, decoded },
            );
            self.local.worker.intake.decoded(serial, summary);
        });
        Ok(())
    }

    /// Returns when to poll again.
    fn poll_intake(&mut self) -> Result<Option<Instant>> {
        let news = self.local.worker.intake.poll(self.index, self.local.wake_at.take())?;
        news.warnings.iter().for_each(|warning| (self.local.worker.notify)(warning));
        for (serial, stamp) in news.stamps {
            let Parked { epoch, source, records, decoded } =
                self.parked.remove(&serial).expect("only parked chunks are stamped");
            let (node, decoder) = &mut self.decoders[source];
            let output = self.local.run(*node, epoch, records as usize, |effects| {
                effects.ledger.read += records;
                decoder.finish(decoded, &stamp, effects);
            });
            let (inlet, activator) = &self.handles.inlets[source];
            inlet.borrow_mut().ready.extend((!output.is_empty()).then_some((epoch, output)));
            activator.activate();
        }
        let frontier = self.parked.values().map(|parked| parked.epoch).fold(news.frontier, Epoch::min);
        for (inlet, activator) in &self.handles.inlets {
            if std::mem::replace(&mut inlet.borrow_mut().frontier, frontier) != frontier {
                activator.activate();
                self.local.busy.set(true);
            }
        }
        for report in news.reports {
            (0..self.senders.len()).for_each(|thread| self.send(thread, Mail::Report(report.clone())));
        }
        Ok(news.deadline)
    }

    fn send(&mut self, thread: usize, mail: Mail) {
        self.senders[thread].send(mail.into());
        self.senders[thread].done();
        self.local.busy.set(true);
    }

    fn send_outbox(&mut self) {
        // One sender keeps a worker's mail in order.
        if self.index == 0 {
            for (worker, mail) in self.local.worker.take_outbox() {
                self.send(worker * self.local.worker.threads, mail);
            }
        }
    }

    fn receive_mail(&mut self) {
        let local = Rc::clone(&self.local);
        let worker = &local.worker;
        while let Some(mail) = self.receiver.recv() {
            local.busy.set(true);
            match mail.payload {
                Mail::Report(report) => {
                    if worker.id.count > 1 {
                        worker.intake.peer_reported(report.epoch);
                    }
                    let mut timeline = local.timeline.borrow_mut();
                    timeline.add(report);
                    while let Some(step) = timeline.advance() {
                        self.handles.tickers.iter().for_each(|ticker| ticker.activate());
                        self.positions.iter_mut().for_each(|positions| positions.advance(worker, &step));
                    }
                }
                Mail::Share(share) => _ = worker.checkpointer.send(Message::Share(share)),
                Mail::Committed(committed) => _ = worker.checkpointer.send(Message::Committed(committed)),
                Mail::Letter { source, from, letter } => worker.addressees.deliver(source, from, letter),
                Mail::Answer { id, answer } => worker.receive_answer(id, answer),
                Mail::Positions { id, epoch, positions } => worker.receive_positions(id, epoch, positions),
                Mail::Stop => worker.stop_here(),
                Mail::Pause(is_paused) => worker.intake.halt(is_paused),
                Mail::Hurry => worker.hurry_checkpoint_here(),
                Mail::Failed(error) => worker.fail_elsewhere(error),
            }
        }
    }

    /// Hands on what is left of each epoch that has passed through the whole graph, on every thread.
    fn finish_epochs(&mut self) {
        let worker = &self.local.worker;
        let frontier = self.handles.probe.with_frontier(|frontier| frontier.first().copied().unwrap_or(Epoch::MAX));
        while let Some(step) = self.local.timeline.borrow_mut().pop_before(frontier) {
            let residue = self.local.residue.borrow_mut().remove(&step.tick.epoch).unwrap_or_default();
            let (number, letters) = (step.number, residue.dead_letters);
            self.ledger += residue.ledger;
            while let Some((_, pushed_at)) = self.arrivals.pop_front_if(|(epoch, _)| *epoch <= step.tick.epoch) {
                worker.metrics.observe_latency(pushed_at.elapsed());
            }
            worker.keep(number, letters, Ledger::default());
            if step.checkpoint {
                self.local.pace.cut();
                let in_memory = self.handles.runners.iter().map(|runner| runner.borrow().bytes);
                let held_bytes = in_memory.chain(self.local.governor.iter().map(|it| it.store.bytes())).sum();
                let ledger = std::mem::take(&mut self.ledger);
                let _ = worker.checkpointer.send(Message::Thread { number, ledger, held_bytes });
            }
            if self.index == 0 {
                worker.intake.complete();
                self.local.busy.set(true);
            }
        }
    }
}

impl Positions {
    fn advance(&mut self, worker: &Worker, step: &Step) {
        for (source, changes) in worker.intake.confirm(step) {
            self.current[source].apply(changes.clone());
            if worker.log.is_some() {
                self.since_checkpoint.entry(worker.source_names[source].clone()).or_default().append(changes);
            }
        }
        worker.traffic.lock().epochs += 1;
        worker.set_event_time(step.tick.clocks.event.time);
        if step.active || step.checkpoint {
            worker.dirty.store(!step.checkpoint, Ordering::Relaxed);
        }
        if step.checkpoint {
            worker.set_cut(step.tick.epoch, step.number);
            let mut changes = std::mem::take(&mut self.since_checkpoint);
            // Without storage there is only the last checkpoint, whose positions a source may still want to hear.
            for (name, source) in worker.source_names.iter().zip(&self.current).filter(|_| worker.log.is_none()) {
                let partitions = source.partitions.iter().map(|(name, state)| (name.clone(), Some(state.clone())));
                changes.entry(name.clone()).or_default().partitions.extend(partitions);
            }
            let _ = worker.checkpointer.send(Message::Sources {
                number: step.number,
                changes,
                tick: step.tick,
                phase: step.phase,
            });
        }
        for read in &step.reads {
            let positions = worker.source_names.iter().zip(&self.current).flat_map(|(input, source)| {
                source.partitions.iter().map(|(partition, state)| CutPosition {
                    input: input.clone(),
                    partition: partition.clone(),
                    lines: state.lines,
                    offset: state.position.offset,
                })
            });
            worker.post(
                read.worker,
                Mail::Positions { id: read.id, epoch: step.tick.epoch, positions: positions.collect() },
            );
        }
    }
}
