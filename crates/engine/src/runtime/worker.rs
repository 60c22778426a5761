//! What all threads of one worker share.

use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::Sender;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};

use super::erased::{Chunk, Node};
use super::intake::Intake;
use super::partitions::{PartitionId, Pushed};
use super::timeline::{Read, Report};
use super::{checkpointer, input_log, sink_thread};
use crate::job::{Notify, Outcome};
use crate::memory::{Memory, Shares};
use crate::metrics::{Ledger, Metrics, Status, Traffic};
use crate::query::{Cut, CutPosition, QueryError};
use crate::source::{Position, WorkerId};
use crate::time::{Batches, Epoch};
use crate::{DeadLetter, Error, Result};

/// What workers and threads tell each other beside the dataflow.
#[derive(Clone, Serialize, Deserialize)]
pub enum Mail {
    Report(Report),
    Share(checkpointer::Share),
    Committed(checkpointer::Committed),
    Answer { id: u64, answer: Bytes },
    Positions { id: u64, epoch: Epoch, positions: Vec<CutPosition> },
    Stop,
    Pause(bool),
    Hurry,
    Letter { source: usize, from: usize, letter: Bytes },
    Failed(Error),
}

#[derive(Default)]
struct Answers {
    parts: Vec<Bytes>,
    cut: Cut,
    received: usize,
}

#[derive(Default)]
struct Life {
    failure: Option<Error>,
    failed_elsewhere: bool,
    outcome: Option<Outcome>,
    checkpoint: Option<u64>,
    /// The epoch and number of the newest checkpoint that has been cut, though it may not be durable.
    cut: Option<(Epoch, u64)>,
    addresses: BTreeMap<String, String>,
    event_time: Option<i64>,
    reads: HashMap<u64, Answers>,
}

/// The parts of a [`Worker`] that differ from job to job.
pub struct Setup {
    pub job: String,
    pub id: WorkerId,
    pub threads: usize,
    pub nodes: Vec<Node>,
    pub source_names: Vec<String>,
    pub intake: Intake,
    pub metrics: Arc<Metrics>,
    pub notify: Notify,
    pub stay: bool,
    /// Whether a checkpoint should follow the next output at once, so that a restart interrupts it only briefly.
    pub hurries_first_output: AtomicBool,
    pub checkpoint_overdue_after: Duration,
    /// Between checkpoints, if they come by the clock.
    pub checkpoint_interval: Option<Duration>,
    /// Whether an input has no end.
    pub is_live: bool,
    pub memory: Option<Memory>,
    pub shares: Shares,
    pub fails_on_bad: bool,
    pub batches: Option<Batches>,
    pub checkpointer: Sender<checkpointer::Message>,
    pub sinks: Vec<Sender<sink_thread::Message>>,
    pub log: Option<input_log::Appender>,
}

pub struct Worker {
    setup: Setup,
    /// Mail from threads that are not Timely's, each with the worker that it is for.
    outbox: Mutex<Vec<(usize, Mail)>>,
    pub(crate) addressees: crate::mail::Addressees,
    pub traffic: Mutex<Traffic>,
    life: Mutex<Life>,
    changed: Condvar,
    exiting: AtomicBool,
    next_read: AtomicU64,
    /// Whether anything has happened since the last checkpoint.
    pub dirty: AtomicBool,
    /// Whether its first thread has time to spare.
    pub avoids_pauses: AtomicBool,
    /// Each is disconnected once its call has been dropped.
    pub calls: Mutex<Vec<std::sync::mpsc::Receiver<()>>>,
}

impl std::ops::Deref for Worker {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

impl Worker {
    pub fn new(setup: Setup) -> Self {
        Self {
            setup,
            outbox: Mutex::default(),
            addressees: Default::default(),
            traffic: Mutex::default(),
            life: Mutex::default(),
            changed: Condvar::new(),
            exiting: AtomicBool::new(false),
            next_read: AtomicU64::new(0),
            dirty: AtomicBool::new(false),
            avoids_pauses: AtomicBool::new(false),
            calls: Mutex::default(),
        }
    }

    /// Runs part of the job. Its error or panic fails the whole job.
    pub fn guard(&self, work: impl FnOnce() -> Result<()>) {
        let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            if let Some(error) = panic.downcast_ref::<Error>() {
                return Err(error.clone());
            }
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            let error = Error::new(format!("internal error: {}", text.unwrap_or("a panic")));
            Err(error.hint("this is a fault in downpour: please report it"))
        });
        if let Err(error) = result {
            self.fail(error);
        }
    }

    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        work: impl FnOnce(&Arc<Self>) -> Result<()> + Send + 'static,
    ) -> Option<JoinHandle<()>> {
        let worker = Arc::clone(self);
        let spawned = std::thread::Builder::new().name(name.into()).spawn(move || worker.guard(|| work(&worker)));
        spawned.inspect_err(|error| self.fail(Error::new(format!("cannot start a thread: {error}")))).ok()
    }

    pub fn push(&self, id: PartitionId, chunk: Chunk, bytes: usize, position: Position, logged: Option<Vec<u8>>) {
        let pushed =
            Pushed { id, chunk: Some(chunk), bytes, position, logged: None, replayed: false, at: Instant::now() };
        self.intake.push(pushed, |pushed, partition, count| match self.log.as_ref().zip(logged) {
            Some((log, encoded)) => log.append(pushed, partition, count, encoded),
            None => 0,
        });
    }

    /// Sends dead letters, and what has not been counted for them elsewhere, to the checkpoint `number`.
    pub fn keep(&self, number: u64, letters: Vec<DeadLetter>, ledger: Ledger) {
        if self.fails_on_bad
            && let Some(bad) = letters.iter().find(|letter| letter.kind == crate::dead_letter::Kind::Bad)
        {
            self.fail(bad.to_error());
        } else if !letters.is_empty() {
            let size = |letter: &DeadLetter| size_of::<DeadLetter>() + letter.record.len() + letter.reason.len();
            let bytes = letters.iter().map(size).sum();
            self.intake.add_backlog(bytes);
            let _ = self.checkpointer.send(checkpointer::Message::DeadLetters { number, letters, bytes, ledger });
        }
    }

    pub fn post(&self, worker: usize, mail: Mail) {
        self.outbox.lock().push((worker, mail));
        self.intake.wake_threads();
    }

    pub fn post_to_all(&self, mail: &Mail) {
        self.outbox.lock().extend((0..self.id.count).map(|worker| (worker, mail.clone())));
        self.intake.wake_threads();
    }

    pub fn take_outbox(&self) -> Vec<(usize, Mail)> {
        std::mem::take(&mut self.outbox.lock())
    }

    pub fn status(&self) -> Status {
        let (partitions, paused) = self.intake.with_partitions(|all| (all.statuses(), all.is_halted));
        let life = self.life.lock();
        let finished = life.outcome.is_some_and(|outcome| outcome.finished);
        Status {
            job: self.job.clone(),
            checkpoint: life.checkpoint,
            event_time: life.event_time,
            finished,
            paused,
            traffic: *self.traffic.lock(),
            ..self.metrics.status(partitions, self.checkpoint_overdue_after, life.failure.clone())
        }
    }

    pub fn set_checkpoint(&self, number: u64) {
        self.metrics.checkpoint_done(number);
        self.life.lock().checkpoint = Some(number);
        self.changed.notify_all();
    }

    pub fn newest_checkpoint(&self) -> Option<u64> {
        self.life.lock().checkpoint
    }

    pub fn is_finished(&self) -> bool {
        self.life.lock().outcome.is_some_and(|outcome| outcome.finished)
    }

    pub fn set_cut(&self, epoch: Epoch, number: u64) {
        self.metrics.checkpoint_cut(number);
        self.life.lock().cut = Some((epoch, number));
        self.changed.notify_all();
    }

    /// Takes a checkpoint now, and waits until it is durable.
    pub fn checkpoint(&self, timeout: Duration) -> Result<u64, QueryError> {
        if self.log.is_none() {
            return Err(QueryError::Invalid("this job takes no checkpoints: run it with --checkpoint".into()));
        }
        let (asked_in, mut wanted, mut life) = (self.intake.request_checkpoint(), None, self.life.lock());
        let mut durable = |life: &Life| {
            wanted = wanted.or(life.cut.filter(|&(epoch, _)| epoch >= asked_in).map(|(_, number)| number));
            life.checkpoint.filter(|&newest| life.outcome.is_some() || wanted.is_some_and(|wanted| newest >= wanted))
        };
        self.changed.wait_while_for(&mut life, |life| durable(life).is_none() && !self.is_exiting(), timeout);
        durable(&life).ok_or(if self.is_exiting() { QueryError::NotRunning } else { QueryError::Deadline(timeout) })
    }

    pub fn set_address(&self, source: usize, address: &str) {
        self.life.lock().addresses.insert(self.source_names[source].clone(), address.into());
    }

    pub fn addresses(&self) -> BTreeMap<String, String> {
        self.life.lock().addresses.clone()
    }

    pub fn listen(&self, source: usize, listener: checkpointer::Listener) {
        let _ = self.checkpointer.send(checkpointer::Message::Listen(self.source_names[source].clone(), listener));
    }

    /// The first worker decides when to take one.
    pub fn hurry_checkpoint(&self) {
        if self.id.index == 0 { self.hurry_checkpoint_here() } else { self.post(0, Mail::Hurry) }
    }

    pub fn hurry_checkpoint_here(&self) {
        let _ = self.checkpointer.send(checkpointer::Message::Hurry);
    }

    pub fn set_event_time(&self, time: i64) {
        if time != i64::MIN && time != i64::MAX {
            self.life.lock().event_time = Some(time);
        }
    }

    pub fn stop(&self) {
        self.post_to_all(&Mail::Stop);
    }

    pub fn pause(&self, is_paused: bool) {
        self.intake.halt(is_paused);
        let others = (0..self.id.count).filter(|&worker| worker != self.id.index);
        others.for_each(|worker| self.post(worker, Mail::Pause(is_paused)));
    }

    pub fn stop_here(&self) {
        self.intake.stop();
        if self.life.lock().outcome.is_some() {
            self.exit();
        }
    }

    /// Notes that the last checkpoint's output is published.
    pub fn finish(&self, outcome: Outcome) {
        self.life.lock().outcome = Some(outcome);
        self.changed.notify_all();
        if !self.stay || self.intake.is_stopping() {
            self.exit();
        }
    }

    pub fn abort(&self) {
        self.fail(Error::new("the job was aborted"));
    }

    pub fn fail(&self, error: Error) {
        self.end_with(error, false);
    }

    /// Fails because another worker has, or cannot be reached.
    pub fn fail_elsewhere(&self, error: Error) {
        self.end_with(error, true);
    }

    pub fn has_failed_elsewhere(&self) -> bool {
        self.life.lock().failed_elsewhere
    }

    fn end_with(&self, error: Error, is_elsewhere: bool) {
        let mut life = self.life.lock();
        if life.failure.is_some() || life.outcome.is_some() && self.is_exiting() {
            return;
        }
        (life.failure, life.failed_elsewhere) = (Some(error.clone()), is_elsewhere);
        drop(life);
        self.post_to_all(&Mail::Failed(error));
        self.exit();
    }

    fn exit(&self) {
        self.exiting.store(true, Ordering::SeqCst);
        self.intake.stop();
        let _ = self.checkpointer.send(checkpointer::Message::Exit);
        self.sinks.iter().for_each(|sink| _ = sink.send(sink_thread::Message::Exit));
        self.log.iter().for_each(input_log::Appender::close);
        let _life = self.life.lock();
        self.changed.notify_all();
    }

    pub fn is_exiting(&self) -> bool {
        self.exiting.load(Ordering::SeqCst)
    }

    pub fn result(&self) -> Result<Outcome> {
        let life = self.life.lock();
        life.failure
            .clone()
            .map_or_else(|| life.outcome.ok_or_else(|| Error::new("the job's threads ended early")), Err)
    }

    pub fn read(&self, operator: &str, request: Bytes, timeout: Duration) -> Result<(Vec<Bytes>, Cut), QueryError> {
        let is_wanted = |node: &Node| node.name == operator && node.signature().is_some();
        let node = self.nodes.iter().position(is_wanted);
        let node = node.ok_or_else(|| QueryError::Unknown(format!("the job has no state named \"{operator}\"")))?;
        let id = self.next_read.fetch_add(1, Ordering::Relaxed);
        self.life.lock().reads.insert(id, Answers::default());
        self.intake.request_read(Read { worker: self.id.index, id, node, request });
        // Every thread answers, and every worker gives its positions.
        let expected = self.id.count * (self.threads + 1);
        let mut life = self.life.lock();
        self.changed.wait_while_for(
            &mut life,
            |life| life.reads[&id].received < expected && !self.is_exiting(),
            timeout,
        );
        let Answers { parts, mut cut, received } = life.reads.remove(&id).unwrap_or_default();
        if received < expected {
            return Err(if self.is_exiting() { QueryError::NotRunning } else { QueryError::Deadline(timeout) });
        }
        // Every worker knows the restored partitions; the one that reads a partition is the furthest.
        cut.positions.sort_by(|a, b| b.cmp(a));
        cut.positions.dedup_by(|a, b| (&a.input, &a.partition) == (&b.input, &b.partition));
        cut.positions.reverse();
        Ok((parts, cut))
    }

    pub fn receive_answer(&self, id: u64, answer: Bytes) {
        self.receive(id, |answers| answers.parts.push(answer));
    }

    pub fn receive_positions(&self, id: u64, epoch: Epoch, positions: Vec<CutPosition>) {
        self.receive(id, |answers| {
            answers.cut.epoch = epoch;
            answers.cut.positions.extend(positions);
        });
    }

    fn receive(&self, id: u64, add: impl FnOnce(&mut Answers)) {
        if let Some(answers) = self.life.lock().reads.get_mut(&id) {
            add(answers);
            answers.received += 1;
            self.changed.notify_all();
        }
    }
}
