//! The one queue between a worker's sources and its threads. It divides the input into epochs and bounds what is in
//! flight, since Timely's own channels are unbounded.

mod epochs;
mod locked;
mod sources;

use std::collections::{BTreeMap, VecDeque};
use std::thread::Thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

pub use self::epochs::Task;
use self::locked::Wakes;
use super::erased::Chunk;
use super::partitions::{Event, Partitions, Pushed};
use super::timeline::{Read, Report};
use crate::checkpoint::SourceChanges;
use crate::memory::Shares;
use crate::source::{Stamp, Summary, WorkerId};
use crate::time::Epoch;

/// What a chunk or a piece of output costs beyond its own bytes, so that tiny ones cannot pile up unseen.
pub const ITEM_OVERHEAD_BYTES: usize = 256;
/// How long stopping sources have to hand over what they hold.
const STOP_GRACE: Duration = Duration::from_secs(1);

/// An event that has been given its epoch.
struct Admitted {
    event: Event,
    epoch: Epoch,
    thread: usize,
    wall: i64,
    horizon: i64,
    summary: Option<Summary>,
    /// For a chunk, once it is stamped.
    watermark: Option<i64>,
}

struct Inner {
    partitions: Partitions,
    queue: VecDeque<Event>,
    /// What waits for the sources that load first. A job that stops before then leaves it to the next start.
    held: Vec<Event>,
    admitted: VecDeque<Admitted>,
    /// The serial number of the first of `admitted`.
    settled: u64,
    stamps: Vec<Vec<(u64, Stamp)>>,
    /// The report on the epoch that is being filled.
    open: Report,
    open_since: Option<Instant>,
    open_bytes: usize,
    /// When the last sealed epoch that had input began. Others, which queries and peers cause, must not hold input up.
    admitted_at: Instant,
    /// Epochs that wait for their chunks to be decoded.
    sealed: VecDeque<Report>,
    /// The sources' changes in each reported epoch, until it is known whether the epoch is a cut.
    unconfirmed: VecDeque<BTreeMap<usize, SourceChanges>>,
    /// The bytes of each sealed epoch that is not yet complete.
    in_flight: VecDeque<usize>,
    backlog_bytes: usize,
    /// The part of the backlog that only a checkpoint can end.
    held_bytes: usize,
    shares: Shares,
    told_congested: bool,
    peer_congested: bool,
    /// Another worker has reported on the epochs before this one.
    peer_epoch: Epoch,
    wall: i64,
    wake_at: Option<i64>,
    /// Not after the next moment at which a partition may become idle.
    idle_check: Option<Instant>,
    stop_grace: Duration,
    stop_deadline: Option<Instant>,
    sources_running: usize,
    closed: bool,
    stopped: bool,
    loaded: bool,
    /// Whether the last checkpoint has been cut, after which the clocks stand still.
    over: bool,
    threads: Vec<Option<Thread>>,
    wakes: Wakes,
}

pub struct Intake {
    inner: Mutex<Inner>,
    /// Sources wait here for room.
    room: Condvar,
    /// Sleeping sources wait here for the stop, and the end of the job waits here for them.
    lifecycle: Condvar,
    worker: WorkerId,
}

impl Intake {
    pub fn new(partitions: Partitions, wall: i64, worker: WorkerId, threads: usize, shares: Shares) -> Self {
        let inner = Inner {
            sources_running: partitions.inputs.len(),
            partitions,
            queue: VecDeque::new(),
            held: Vec::new(),
            admitted: VecDeque::new(),
            settled: 0,
            stamps: vec![Vec::new(); threads],
            // The first epoch ends at once, so that restored timers are looked at.
            open: Report { active: true, ..Report::default() },
            open_since: None,
            open_bytes: 0,
            admitted_at: Instant::now(),
            sealed: VecDeque::new(),
            unconfirmed: VecDeque::new(),
            in_flight: VecDeque::new(),
            backlog_bytes: 0,
            held_bytes: 0,
            shares,
            told_congested: false,
            peer_congested: false,
            peer_epoch: 0,
            wall: wall.saturating_add(1),
            wake_at: None,
            idle_check: None,
            stop_grace: STOP_GRACE,
            stop_deadline: None,
            closed: false,
            stopped: false,
            loaded: false,
            over: false,
            threads: vec![None; threads],
            wakes: Wakes::default(),
        };
        Self { inner: Mutex::new(inner), room: Condvar::new(), lifecycle: Condvar::new(), worker }
    }

    /// Changes something that the threads must then look at.
    fn change<T>(&self, change: impl FnOnce(&mut Inner) -> T) -> T {
        let mut inner = self.lock();
        let result = change(&mut inner);
        inner.wake_threads();
        result
    }

    pub fn wake_threads(&self) {
        self.change(|_| {});
    }

    pub fn with_partitions<T>(&self, look: impl FnOnce(&mut Partitions) -> T) -> T {
        look(&mut self.lock().partitions)
    }

    /// Queues a chunk in a partition of its own, which its source and checkpoints never hear of, as the log entry
    /// `logged`. Returns `false` if it is too late for that.
    pub fn push_alone(&self, source: usize, name: &str, chunk: Chunk, bytes: usize, logged: (String, u64)) -> bool {
        self.change(|inner| {
            let is_reading = inner.stop_deadline.is_none() && inner.sources_running > 0;
            if is_reading {
                let (id, at) = (inner.partitions.add_fleeting(source, name, bytes), Instant::now());
                let (chunk, position, logged) = (Some(chunk), Default::default(), Some(logged));
                inner.enqueue(Event::Chunk(Pushed { id, chunk, bytes, position, logged, replayed: true, at }));
                inner.enqueue(Event::Ended { id, forget: true, stopping: false });
            }
            is_reading
        })
    }

    /// Replayed partitions are no sign that the senders are back, so the source still gives them time to connect.
    pub fn replayed(&self, source: usize) {
        self.lock().partitions.inputs[source].had_partitions = false;
    }

    pub fn source_returned(&self, source: usize) {
        self.change(|inner| {
            inner.sources_running -= 1;
            if inner.stop_deadline.is_none() {
                inner.partitions.inputs[source].returned = true;
                inner.enqueue(Event::Finished { source });
                inner.note_loaded();
            }
        });
        self.lifecycle.notify_all();
    }

    pub fn stop(&self) {
        self.change(|inner| _ = inner.stop_deadline.get_or_insert(Instant::now() + inner.stop_grace));
        self.room.notify_all();
        self.lifecycle.notify_all();
    }

    /// Gives stopping sources their time to let go of ports and files. One that is stuck in a read is left behind.
    pub fn wait_for_sources(&self) {
        let mut inner = self.lock();
        if let Some(deadline) = inner.stop_deadline {
            self.lifecycle.wait_while_until(&mut inner.guard, |inner| inner.sources_running > 0, deadline);
        }
    }

    pub fn is_loading(&self) -> bool {
        self.lock().partitions.loading
    }

    /// Returns the epoch at whose end it is asked for.
    pub fn request_checkpoint(&self) -> Epoch {
        self.change(|inner| {
            inner.open.checkpoint = true;
            inner.open.epoch
        })
    }

    /// Has no partition be wanted, or lifts that.
    pub fn halt(&self, is_halted: bool) {
        self.lock().partitions.is_halted = is_halted;
        self.room.notify_all();
    }

    pub fn ignore_halt(&self, source: usize) {
        self.lock().partitions.inputs[source].ignores_halt = true;
        self.room.notify_all();
    }

    pub fn is_halted(&self) -> bool {
        self.lock().partitions.is_halted
    }

    /// Has the next checkpoint taken when it is due, though no input has come.
    pub fn stir(&self) {
        self.change(|inner| inner.open.active = true);
    }

    pub fn request_read(&self, read: Read) {
        self.change(|inner| inner.open.reads.push(read));
    }

    pub fn add_backlog(&self, bytes: usize) {
        self.lock().backlog_bytes += bytes;
    }

    pub fn remove_backlog(&self, bytes: usize) {
        let mut inner = self.lock();
        let was_congested = inner.is_congested();
        inner.backlog_bytes -= bytes;
        if was_congested && !inner.is_congested() {
            inner.wake_threads();
        }
    }

    /// Notes that some of the backlog now waits for a checkpoint.
    pub fn hold_backlog(&self, bytes: usize) {
        self.lock().held_bytes += bytes;
    }

    pub fn release_backlog(&self, bytes: usize) {
        self.lock().held_bytes -= bytes;
        self.remove_backlog(bytes);
    }
}

impl Inner {
    fn wake_threads(&mut self) {
        self.wakes.add(self.threads.iter().flatten());
    }

    fn is_congested(&self) -> bool {
        self.backlog_bytes > self.shares.backlog
    }

    fn enqueue(&mut self, event: Event) {
        match event {
            _ if self.closed => {}
            event if self.partitions.must_wait(&event) => self.held.push(event),
            event => self.queue.push_back(event),
        }
    }

    fn note_loaded(&mut self) {
        if !self.closed && self.partitions.finish_loading() {
            self.queue.push_back(Event::Loaded);
            self.wake_threads();
        }
    }
}
