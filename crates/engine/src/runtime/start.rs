//! Starts a worker's threads, and waits for them.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use timely::communication::WorkerGuards;

use super::checkpointer::{Checkpointer, Store};
use super::erased::Kind;
use super::input_log::{self, Appender};
use super::intake::Intake;
use super::network::{Links, Network};
use super::partitions::{Input, Partitions};
use super::worker::Setup;
use super::{Worker, driver, sink_thread};
use crate::checkpoint::{self, Checkpoints, Intent, Manifest, Shape, StoredState};
use crate::job::{Durability, Options, Outcome, Resumed};
use crate::memory::{Memory, Shares};
use crate::metrics::Metrics;
use crate::sink::Run;
use crate::state::KeyGroup;
use crate::{Error, Graph, Result, dead_letter};

/// How long a job that has failed waits for a sink. One that is stuck in a write is then left behind.
const SINK_GRACE: Duration = Duration::from_secs(2);
/// How long a job that has ended well waits for a call to clean up, such as for a child process to end.
const CALL_GRACE: Duration = Duration::from_secs(10);
/// A checkpoint is overdue after two intervals and this.
const CHECKPOINT_GRACE: Duration = Duration::from_secs(1);

pub struct Running {
    pub worker: Arc<Worker>,
    pub resumed: Option<Resumed>,
    timely: Option<(WorkerGuards<()>, Links)>,
    threads: Vec<JoinHandle<()>>,
    /// Disconnected once every sink has been dropped.
    sinks: Receiver<()>,
}

impl Running {
    pub fn join(&mut self) -> Result<Outcome> {
        if let Some((timely, links)) = self.timely.take() {
            timely.join();
            self.worker.fail(Error::new("the job's threads ended early"));
            self.threads.drain(..).for_each(|thread| _ = thread.join());
            let ended_well = self.worker.result().is_ok();
            let _ = self.sinks.recv_timeout(if ended_well { Duration::MAX } else { SINK_GRACE });
            if ended_well {
                let calls = std::mem::take(&mut *self.worker.calls.lock());
                calls.iter().for_each(|call| _ = call.recv_timeout(CALL_GRACE));
            }
            self.worker.intake.wait_for_sources();
            links.close(ended_well);
        }
        self.worker.result()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.worker.abort();
        let _ = self.join();
    }
}

pub(super) fn in_input(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.within(format!("input \"{name}\""))
}

fn in_output(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.within(format!("output \"{name}\""))
}

/// What a worker starts from.
struct Recovered {
    manifest: Manifest,
    state: StoredState,
    store: Store,
    replays: Vec<Vec<input_log::Replay>>,
}

/// Everything that can refuse the start comes before the claim, so a refused start leaves storage as it was.
fn recover(graph: &mut Graph, shape: &Shape, options: &Options, network: &mut Network) -> Result<Recovered> {
    let (is_first, sources) = (network.id.index == 0, &shape.sources);
    let fresh = matches!(options.durability, Durability::Checkpoints { fresh: true, .. });
    let intent = Intent { fresh, term: options.term, discard: options.discard.clone() };
    let mut manifest = match &options.durability {
        _ if !is_first => network.hear(options.threads)?,
        Durability::Checkpoints { storage, .. } => checkpoint::inspect(&**storage, shape, &intent)?,
        Durability::None { .. } => shape.new_run(0),
    };
    let checkpointed = matches!(options.durability, Durability::Checkpoints { .. });
    let run = Run { id: manifest.run.clone(), worker: network.id, checkpointed };
    for (source, name) in graph.sources.iter_mut().zip(sources).filter(|_| !manifest.finished) {
        source.open(network.id).map_err(in_input(name))?;
    }
    for (sink, name) in graph.sinks.iter_mut().zip(&shape.sinks) {
        sink.notify_with(&options.notify);
        sink.open(&run).map_err(in_output(name))?;
    }

    let (mut state, mut replays) = (StoredState::default(), Vec::new());
    options.memory.iter().for_each(Memory::sweep);
    let store = match &options.durability {
        Durability::Checkpoints { storage, interval, .. } => {
            let mut checkpoints = None;
            if is_first {
                let mut load = |manifest: &Manifest| {
                    state = manifest.load_state(&**storage, options.memory.as_ref())?;
                    replays = input_log::load(&**storage, manifest, sources)?;
                    Ok(())
                };
                let claimed = load(&manifest).and_then(|()| Checkpoints::claim(Arc::clone(storage), manifest.clone()));
                let mut claimed = claimed.or_else(|error| {
                    let claimed = Checkpoints::take_over(storage, shape, &intent, &manifest, error)?;
                    load(claimed.manifest()).map(|()| claimed)
                })?;
                claimed.reshape(shape.clone(), &state);
                manifest = claimed.manifest().clone();
                storage.sweep(manifest.generation);
                checkpoints = Some(Box::new(claimed));
                storage.list(dead_letter::LATEST_RUN)?.iter().try_for_each(|name| storage.delete(name))?;
            } else {
                state = manifest.load_state(&**storage, options.memory.as_ref())?;
            }
            Store::Durable { storage: Arc::clone(storage), checkpoints, interval: *interval }
        }
        Durability::None { dead_letters } => {
            dead_letters.iter().filter(|_| is_first).try_for_each(|folder| clear_dead_letters(folder))?;
            Store::Transient { dead_letters: dead_letters.clone() }
        }
    };
    for (sink, name) in graph.sinks.iter_mut().zip(&shape.sinks) {
        let mut prepared = manifest.prepared.get(name).filter(|_| is_first).into_iter().flatten();
        prepared.try_for_each(|prepared| sink.commit(prepared)).map_err(in_output(name))?;
        sink.start(&run, manifest.generation).map_err(in_output(name))?;
    }
    if is_first {
        network.announce(&manifest, options.threads)?;
    }
    replays.resize_with(sources.len(), Vec::new);
    Ok(Recovered { manifest, state, store, replays })
}

fn clear_dead_letters(folder: &Path) -> Result<()> {
    let folder = folder.join(dead_letter::LATEST_RUN);
    match std::fs::remove_dir_all(&folder) {
        Err(error) if folder.exists() => Err(Error::new(format!("cannot clear {}: {error}", folder.display()))),
        _ => Ok(()),
    }
}

pub fn start(mut graph: Graph, mut options: Options) -> Result<Running> {
    let mut network = Network::new(options.peers.take().map_or_else(|| vec![None], |peers| peers.links))?;
    let (id, threads) = (network.id, options.threads);
    if !(1..=KeyGroup::COUNT).contains(&threads.saturating_mul(id.count)) {
        return Err(Error::new(format!("a job needs from 1 to {} threads in all", KeyGroup::COUNT)));
    }
    let shape = graph.shape()?;
    let metrics = Metrics::attach(&mut graph, &mut options, id);
    let source_names = shape.sources.clone();
    let Recovered { manifest, state, store, replays } = recover(&mut graph, &shape, &options, &mut network)?;

    let inputs = graph.nodes.iter().filter_map(|node| {
        let Kind::Source { event_time, loads_first, .. } = node.kind else { return None };
        let restored = manifest.sources.get(&node.name).cloned().unwrap_or_default();
        Some(Input::new(node.name.clone(), event_time, loads_first, restored))
    });
    let mut partitions = Partitions::new(inputs.collect(), manifest.clocks.event.time, threads);
    (partitions.advances_when_idle, partitions.is_halted) = (graph.advances_when_idle, options.paused);
    let storage = if let Store::Durable { storage, .. } = &store { Some(Arc::clone(storage)) } else { None };
    let checkpoint_overdue_after = match (&store, graph.batches) {
        (Store::Transient { .. }, _) => Duration::MAX,
        (_, Some(batches)) => Duration::from_millis(batches.interval_ms as u64) * 2 + CHECKPOINT_GRACE,
        (Store::Durable { interval, .. }, _) => interval.saturating_mul(2).saturating_add(CHECKPOINT_GRACE),
    };
    let checkpoint_interval = match store {
        Store::Durable { interval, .. } if graph.batches.is_none() => Some(interval),
        _ => None,
    };
    let shares = Shares::new(options.memory.as_ref(), threads);
    let (log, log_inbox) = Appender::new(&source_names, manifest.generation, id.index);
    let (checkpointer, checkpointer_inbox) = channel();
    let (sinks, sink_inboxes): (Vec<_>, Vec<_>) = graph.sinks.iter().map(|_| channel()).unzip();
    let worker = Arc::new(Worker::new(Setup {
        is_live: !graph.is_bounded(),
        job: graph.name,
        id,
        threads,
        intake: Intake::new(partitions, manifest.clocks.wall, id, threads, shares),
        metrics,
        nodes: graph.nodes,
        source_names,
        notify: options.notify,
        stay: options.stay,
        hurries_first_output: options.term.is_some().into(),
        checkpoint_overdue_after,
        checkpoint_interval,
        memory: options.memory,
        shares,
        fails_on_bad: options.fails_on_bad,
        batches: graph.batches,
        checkpointer,
        sinks,
        log: storage.is_some().then_some(log),
    }));

    let Manifest { generation, number, ledger, finished, checkpoint, .. } = manifest;
    if checkpoint > 0 {
        worker.set_checkpoint(checkpoint);
    }
    let (allocators, links) = network.connect(&worker)?;
    let (shared, saves_state) = (Arc::clone(&worker), storage.is_some());
    // Each thread takes its own handle, so the restored bytes are freed when the last has loaded them.
    let states = Mutex::new(Vec::from_iter(std::iter::repeat_n(Arc::new(state), threads)));
    // A thread that spins keeps the core from the source, the sink or the peer that it waits for.
    let config = timely::WorkerConfig::default().idle_spin(Duration::ZERO);
    let timely = timely::execute::execute_from(allocators, Box::new(()), config, move |timely| {
        let state = states.lock().pop().unwrap_or_default();
        driver::run(timely, &shared, &manifest, state, saves_state);
    });
    let timely = timely.map_err(|error| Error::new(format!("cannot start the job's threads: {error}")))?;

    let mut helpers = Vec::new();
    helpers.extend(worker.spawn("checkpointer", move |worker| {
        Checkpointer::new(Arc::clone(worker), store, generation, ledger).run(&checkpointer_inbox)
    }));
    if let Some(storage) = storage {
        helpers.extend(worker.spawn("input log", move |worker| input_log::write(worker, &*storage, &log_inbox)));
    }
    let (sink_lives, sinks) = channel();
    for ((sink, name), inbox) in graph.sinks.into_iter().zip(shape.sinks).zip(sink_inboxes) {
        let lives = sink_lives.clone();
        worker.spawn("sink", move |worker| {
            let _lives = lives;
            sink_thread::run(worker, &name, sink, number + 1, &inbox).map_err(in_output(&name))
        });
    }
    for ((index, source), replay) in graph.sources.into_iter().enumerate().zip(replays) {
        worker.spawn("source", move |worker| {
            if !finished {
                // A failure must be on record before the source counts as ended.
                worker.guard(|| {
                    source.run(Arc::clone(worker), index, replay).map_err(in_input(&worker.source_names[index]))
                });
            }
            worker.intake.source_returned(index);
            Ok(())
        });
    }
    let resumed = (checkpoint > 0).then_some(Resumed { checkpoint, ledger, finished });
    Ok(Running { worker, resumed, timely: Some((timely, links)), threads: helpers, sinks })
}
