//! Gathers a worker's share of each checkpoint and stores it. On the first worker it also decides when to take one,
//! and commits it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::timeline::Phase;
use super::worker::Mail;
use super::{Worker, sink_thread};
use crate::Result;
use crate::checkpoint::{
    Author, Checkpoints, Compacted, Folder, Object, ObjectStorage, Part, SegmentWriter, SourceChanges, Storage,
};
use crate::dead_letter::{self, DeadLetter};
use crate::job::Outcome;
use crate::metrics::Ledger;
use crate::sink::Prepared;
use crate::source::Position;
use crate::time::{Clocks, Tick};

/// Dead letters are written out when this many bytes wait, without waiting for their checkpoint.
const DEAD_LETTER_BYTES_MAX: usize = 4 << 20;
/// In a job with time to spare, a merge leaves its core for a moment after working for this long.
const MERGE_TURN: Duration = Duration::from_micros(120);

/// See [`crate::source::Feed::on_checkpoint`].
pub type Listener = Box<dyn FnMut(BTreeMap<String, Position>, bool) + Send>;

pub enum Message {
    Listen(String, Listener),
    /// Asks for a checkpoint now, or right after the one that is under way.
    Hurry,
    DeadLetters {
        number: u64,
        letters: Vec<DeadLetter>,
        bytes: usize,
        ledger: Ledger,
    },
    /// Changes that belong to a checkpoint, which may not have been cut yet, and what they add to the backlog.
    State {
        number: u64,
        sections: Vec<Bytes>,
        backlog: usize,
    },
    /// One thread's operators have passed the cut.
    Thread {
        number: u64,
        ledger: Ledger,
        held_bytes: u64,
    },
    Sources {
        number: u64,
        changes: BTreeMap<String, SourceChanges>,
        tick: Tick,
        phase: Phase,
    },
    Prepared {
        number: u64,
        sink: String,
        prepared: Vec<Prepared>,
    },
    Share(Share),
    Committed(Committed),
    /// A sink has committed output that a restart would send again.
    Delivered,
    Published(u64),
    Compacted(Compacted),
    Exit,
}

/// A worker's stored share of a checkpoint.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Share {
    number: u64,
    part: Part,
    /// What its state takes, in memory and on disk.
    held_bytes: u64,
    clocks: Clocks,
    phase: Phase,
    is_epilogue: bool,
    has_delivered: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Committed {
    number: u64,
    phase: Phase,
    ledger: Ledger,
}

#[derive(Default)]
struct Gathering {
    share: Share,
    state: Option<SegmentWriter>,
    state_bytes: u64,
    letters: Vec<DeadLetter>,
    letter_bytes: usize,
    received: usize,
}

/// Where things go.
pub enum Store {
    /// `checkpoints` is held by the first worker alone.
    Durable {
        storage: Arc<dyn Storage>,
        checkpoints: Option<Box<Checkpoints>>,
        interval: Duration,
    },
    Transient {
        dead_letters: Option<PathBuf>,
    },
}

type Moves = BTreeMap<u64, BTreeMap<String, Position>>;

pub struct Checkpointer {
    worker: Arc<Worker>,
    store: Store,
    generation: u64,
    /// On the first worker, the newest checkpoint for which all shares have come.
    committed: u64,
    gathering: BTreeMap<u64, Gathering>,
    shares: BTreeMap<u64, Vec<Share>>,
    ledger: Ledger,
    /// When to ask for the next checkpoint. `None` while one is under way.
    due: Option<Instant>,
    asked_at: Instant,
    is_hurried: bool,
    /// The last cut, and how many sinks have yet to publish it. What they reject meanwhile goes into an epilogue: one
    /// more checkpoint of the same cut, which is stored only if there is anything, or if `has_delivered`.
    last: Option<(Committed, usize)>,
    has_delivered: bool,
    compactor: Option<JoinHandle<()>>,
    /// By source, each with the positions of the checkpoints that are not durable yet.
    listeners: BTreeMap<String, (Listener, Moves)>,
}

impl Checkpointer {
    pub fn new(worker: Arc<Worker>, store: Store, generation: u64, ledger: Ledger) -> Self {
        let (gathering, shares, asked_at) = (BTreeMap::new(), BTreeMap::new(), Instant::now());
        Self {
            worker,
            store,
            generation,
            committed: generation,
            gathering,
            shares,
            ledger,
            due: None,
            asked_at,
            is_hurried: false,
            last: None,
            has_delivered: false,
            compactor: None,
            listeners: BTreeMap::new(),
        }
    }

    pub fn run(mut self, inbox: &Receiver<Message>) -> Result<()> {
        let result = self.serve(inbox);
        // The storage's lock must be free once the job has ended.
        self.compactor.take().map(JoinHandle::join);
        result
    }

    fn serve(&mut self, inbox: &Receiver<Message>) -> Result<()> {
        self.tidy()?;
        // Runs too short for any checkpoint but their last would otherwise only ever add segments.
        self.compact(0);
        while !self.worker.is_exiting() {
            let wait = self.due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
            // A steady flow of messages must not put the checkpoint off.
            match if wait.is_zero() { Err(RecvTimeoutError::Timeout) } else { inbox.recv_timeout(wait) } {
                Ok(message) => self.handle(message)?,
                Err(RecvTimeoutError::Timeout) => self.ask(),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        Ok(())
    }

    fn ask(&mut self) {
        (self.asked_at, self.is_hurried) = (Instant::now(), false);
        if self.worker.batches.is_some() || self.worker.dirty.load(Ordering::Relaxed) {
            self.due = None;
            self.worker.intake.request_checkpoint();
        } else {
            self.schedule();
        }
    }

    fn schedule(&mut self) {
        if let Store::Durable { checkpoints: Some(_), interval, .. } = self.store {
            let interval = if self.worker.batches.is_some() || self.is_hurried { Duration::ZERO } else { interval };
            self.due = self.asked_at.checked_add(interval.max(Duration::from_millis(1)));
        }
    }

    fn handle(&mut self, message: Message) -> Result<()> {
        match message {
            Message::DeadLetters { number, letters, bytes, ledger } => {
                let gathering = self.gathering.entry(number).or_default();
                gathering.letters.extend(letters);
                gathering.letter_bytes += bytes;
                gathering.share.part.ledger += ledger;
                let most = DEAD_LETTER_BYTES_MAX.min(self.worker.shares.backlog / 4);
                if gathering.letter_bytes >= most { self.store_dead_letters(number) } else { Ok(()) }
            }
            Message::State { number, sections, backlog } => {
                self.store_state(number, sections).map(|()| self.worker.intake.remove_backlog(backlog))
            }
            Message::Thread { number, ledger, held_bytes } => self.gather(number, |Gathering { share, .. }| {
                share.part.ledger += ledger;
                share.held_bytes += held_bytes;
            }),
            Message::Listen(source, listener) => {
                self.listeners.insert(source, (listener, Moves::new()));
                Ok(())
            }
            Message::Delivered => {
                self.has_delivered = true;
                self.worker.dirty.store(true, Ordering::Relaxed);
                Ok(())
            }
            Message::Hurry => {
                self.worker.dirty.store(true, Ordering::Relaxed);
                (self.due, self.is_hurried) = (self.due.map(|_| Instant::now()), true);
                Ok(())
            }
            Message::Sources { number, changes, tick, phase } => {
                for (source, (_, moves)) in &mut self.listeners {
                    let moved = changes.get(source).into_iter().flat_map(|changes| &changes.partitions);
                    let moved =
                        moved.filter_map(|(name, state)| Some((name.clone(), state.as_ref()?.position.clone())));
                    moves.insert(number, moved.collect());
                }
                self.gather(number, |Gathering { share, .. }| {
                    (share.part.sources, share.clocks, share.phase) = (changes, tick.clocks, phase);
                    share.part.batch = tick.batch;
                    share.part.latest_event = Some(tick.latest_event).filter(|&time| time != i64::MIN);
                })
            }
            Message::Prepared { number, sink, prepared } => {
                self.gather(number, |gathering| _ = gathering.share.part.prepared.insert(sink, prepared))
            }
            Message::Share(share) => self.commit(share),
            Message::Committed(Committed { phase, ledger, .. }) if self.last.is_some() => {
                self.worker.finish(Outcome { finished: phase == Phase::Ended, ledger });
                Ok(())
            }
            Message::Committed(committed) => {
                if matches!(self.store, Store::Durable { .. }) {
                    self.worker.set_checkpoint(committed.number);
                }
                self.worker.sinks.iter().for_each(|sink| _ = sink.send(sink_thread::Message::Commit(committed.number)));
                for (listener, moves) in self.listeners.values_mut() {
                    listener(moves.remove(&committed.number).unwrap_or_default(), committed.phase != Phase::Reading);
                }
                if committed.phase != Phase::Reading {
                    self.last = Some((committed, self.worker.sinks.len() + 1));
                }
                self.handle(Message::Published(committed.number))
            }
            Message::Published(number) => {
                if let Some((last, waiting)) = self.last.as_mut().filter(|(last, _)| last.number == number) {
                    *waiting -= 1;
                    if *waiting == 0 {
                        let share = &mut self.gathering.entry(number + 1).or_default().share;
                        (share.phase, share.is_epilogue, share.has_delivered) = (last.phase, true, self.has_delivered);
                        return self.share(number + 1);
                    }
                }
                Ok(())
            }
            Message::Compacted(compacted) => {
                if let Store::Durable { checkpoints: Some(checkpoints), .. } = &mut self.store {
                    checkpoints.adopt(compacted);
                }
                Ok(())
            }
            Message::Exit => Ok(()),
        }
    }

    fn object(&self, number: u64) -> Object {
        Object {
            folder: Folder::State,
            number,
            generation: self.generation,
            worker: self.worker.id.index as u64,
            part: 0,
        }
    }

    fn gather(&mut self, number: u64, add: impl FnOnce(&mut Gathering)) -> Result<()> {
        let gathering = self.gathering.entry(number).or_default();
        add(gathering);
        gathering.received += 1;
        if gathering.received < self.worker.threads + 1 + self.worker.sinks.len() {
            return Ok(());
        }
        self.share(number)
    }

    fn share(&mut self, number: u64) -> Result<()> {
        self.store_dead_letters(number)?;
        let Gathering { mut share, state, state_bytes, .. } = self.gathering.remove(&number).unwrap_or_default();
        self.worker.metrics.checkpoint_storing(number, state_bytes);
        if let (Store::Durable { storage, .. }, Some(mut state)) = (&self.store, state) {
            share.part.segments = state.finish(&**storage)?;
        }
        self.worker.post(0, Mail::Share(Share { number, ..share }));
        Ok(())
    }

    fn store_state(&mut self, number: u64, sections: Vec<Bytes>) -> Result<()> {
        let Store::Durable { storage, .. } = &self.store else { return Ok(()) };
        let writer = SegmentWriter::new(self.object(number), Author::Worker, self.worker.shares.object);
        let gathering = self.gathering.entry(number).or_default();
        gathering.state_bytes += sections.iter().map(|piece| piece.len() as u64).sum::<u64>();
        gathering.state.get_or_insert(writer).add(&**storage, sections)
    }

    fn store_dead_letters(&mut self, number: u64) -> Result<()> {
        let at = self.object(number);
        let gathering = self.gathering.entry(number).or_default();
        let letters = std::mem::take(&mut gathering.letters);
        match &self.store {
            _ if letters.is_empty() => {}
            Store::Durable { storage, .. } => gathering.share.part.store_dead_letters(&**storage, at, &letters)?,
            Store::Transient { dead_letters: Some(folder) } => {
                let name = format!("{}/{}-{:08x}", dead_letter::LATEST_RUN, crate::time::now(), fastrand::u32(..));
                ObjectStorage::shared_folder(folder)?.create(&name, dead_letter::encode(&letters))?;
            }
            Store::Transient { dead_letters: None } => {}
        }
        self.worker.intake.remove_backlog(std::mem::take(&mut gathering.letter_bytes));
        Ok(())
    }

    /// Takes a worker's share, and commits each checkpoint that is then whole, in order.
    fn commit(&mut self, share: Share) -> Result<()> {
        self.shares.entry(share.number).or_default().push(share);
        loop {
            let next = self.committed + 1;
            if self.shares.get(&next).is_none_or(|shares| shares.len() < self.worker.id.count) {
                return Ok(());
            }
            let shares = self.shares.remove(&next).unwrap_or_default();
            let Share { clocks, phase, is_epilogue, .. } = shares[0];
            let held_bytes = shares.iter().map(|share| share.held_bytes).sum();
            self.committed = next;
            shares.iter().for_each(|share| self.ledger += share.part.ledger);
            if let Store::Durable { checkpoints: Some(checkpoints), .. } = &mut self.store
                && (!is_epilogue || shares.iter().any(|share| share.part.ledger.bad > 0 || share.has_delivered))
            {
                let clocks = if is_epilogue { checkpoints.manifest().clocks } else { clocks };
                checkpoints.commit(
                    shares.into_iter().map(|share| share.part).collect(),
                    clocks,
                    phase == Phase::Ended,
                )?;
            }
            self.worker.post_to_all(&Mail::Committed(Committed { number: next, phase, ledger: self.ledger }));
            self.tidy()?;
            if phase == Phase::Reading {
                self.compact(held_bytes);
            } else {
                self.due = None;
            }
        }
    }

    fn tidy(&mut self) -> Result<()> {
        self.schedule();
        match &self.store {
            Store::Durable { checkpoints: Some(checkpoints), .. } => checkpoints.collect_garbage(),
            _ => Ok(()),
        }
    }

    fn compact(&mut self, held_bytes: u64) {
        if let Store::Durable { checkpoints: Some(checkpoints), .. } = &mut self.store
            && !checkpoints.manifest().finished
            && let Some(compaction) = checkpoints.plan_compaction(held_bytes)
        {
            self.compactor = self.worker.spawn("compactor", |worker| {
                let rested_at = Cell::new(Instant::now());
                let is_wanted = || {
                    // Input would otherwise wait a whole turn behind this. A busy job must not starve it, though.
                    if worker.avoids_pauses.load(Ordering::Relaxed) && rested_at.get().elapsed() > MERGE_TURN {
                        std::thread::sleep(MERGE_TURN / 4);
                        rested_at.set(Instant::now());
                    }
                    !worker.is_exiting()
                };
                match compaction.run(worker.memory.as_ref(), &is_wanted) {
                    Ok(compacted) => _ = worker.checkpointer.send(Message::Compacted(compacted)),
                    Err(error) if !worker.is_exiting() => return Err(error),
                    Err(_) => {}
                }
                Ok(())
            });
        }
    }
}
