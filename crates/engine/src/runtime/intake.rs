//! The one queue between a worker's sources and its threads. It divides the input into epochs and bounds what is in
//! flight, since Timely's own channels are unbounded.

use std::collections::{BTreeMap, VecDeque};
use std::thread::Thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::erased::Chunk;
use super::partitions::{Event, PartitionId, Partitions, Pushed};
use super::timeline::{Phase, Read, Report, Step};
use crate::Result;
use crate::checkpoint::SourceChanges;
use crate::memory::Shares;
use crate::source::{PartitionState, Stamp, Summary, WorkerId};
use crate::time::{self, Epoch};

const EPOCH_AGE_MAX: Duration = Duration::from_millis(1);
const EPOCHS_IN_FLIGHT_MAX: usize = 64;
/// What a chunk or a piece of output costs beyond its own bytes, so that tiny ones cannot pile up unseen.
pub const ITEM_OVERHEAD_BYTES: usize = 256;
/// How often event time moves while it runs on without input.
const IDLE_STEP_MS: i64 = 100;
/// How long stopping sources have to hand over what they hold.
const STOP_GRACE: Duration = Duration::from_secs(1);

/// A chunk for a thread to decode.
pub struct Task {
    pub serial: u64,
    pub epoch: Epoch,
    pub source: usize,
    pub chunk: Chunk,
    pub horizon: i64,
    pub pushed_at: Instant,
}

/// What the intake has for a thread.
#[derive(Default)]
pub struct News {
    /// For the chunks that it has decoded, by serial number.
    pub stamps: Vec<(u64, Stamp)>,
    pub reports: Vec<Report>,
    pub warnings: Vec<String>,
    /// No task will have an earlier epoch.
    pub frontier: Epoch,
    /// When to ask again, if nothing wakes the thread.
    pub deadline: Option<Instant>,
}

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
        };
        Self { inner: Mutex::new(inner), room: Condvar::new(), lifecycle: Condvar::new(), worker }
    }

    /// Changes something that the threads must then look at.
    fn change<T>(&self, change: impl FnOnce(&mut Inner) -> T) -> T {
        let mut inner = self.inner.lock();
        let result = change(&mut inner);
        inner.wake_threads();
        result
    }

    pub fn wake_threads(&self) {
        self.change(|_| {});
    }

    // What sources call, through their `Feed`.

    pub fn restored(&self, source: usize) -> BTreeMap<String, PartitionState> {
        self.inner.lock().partitions.inputs[source].restored.partitions.clone()
    }

    pub fn open_partition(&self, source: usize, name: &str, number: u32) -> PartitionId {
        self.change(|inner| {
            let id = inner.partitions.add(source, name, number);
            inner.enqueue(Event::Opened(id));
            if inner.partitions.inputs[source].ready_at.take().is_some() {
                inner.enqueue(Event::Ready { source });
            }
            id
        })
    }

    pub fn ready(&self, source: usize) {
        self.change(|inner| {
            let input = &mut inner.partitions.inputs[source];
            input.said_ready = true;
            match input.event_time.filter(|_| !input.had_partitions) {
                Some(event_time) => {
                    input.ready_at = Instant::now().checked_add(event_time.idle_timeout);
                    inner.idle_check = Some(Instant::now());
                }
                None => inner.enqueue(Event::Ready { source }),
            }
            inner.note_loaded();
        });
    }

    pub fn wait_for(&self, ids: &[PartitionId], timeout: Duration) -> Option<usize> {
        let deadline = Instant::now() + timeout.min(Duration::from_secs(u32::MAX.into()));
        let mut inner = self.inner.lock();
        while inner.stop_deadline.is_none() {
            let wanted = inner.partitions.most_wanted(ids);
            if wanted.is_some() || self.room.wait_until(&mut inner, deadline).timed_out() {
                return wanted;
            }
        }
        None
    }

    /// Queues a chunk. `log` is called under the lock, so that the log has the queue's order, with the partition's
    /// source, name and number and the source's count of logged entries; it returns the bytes that now wait for I/O.
    pub fn push(&self, mut pushed: Pushed, log: impl FnOnce(&mut Pushed, (usize, &str, u32), &mut u64) -> usize) {
        pushed.bytes += ITEM_OVERHEAD_BYTES;
        self.change(|inner| {
            let Some(partition) = inner.partitions.open.get_mut(&pushed.id).filter(|_| !inner.closed) else { return };
            partition.pending_bytes += pushed.bytes;
            (partition.quiet_since, partition.idle) = (None, false);
            let input = &mut inner.partitions.inputs[partition.source];
            input.queued_bytes += pushed.bytes;
            input.chunks += 1;
            inner.backlog_bytes +=
                log(&mut pushed, (partition.source, &partition.name, partition.number()), &mut input.logged);
            inner.enqueue(Event::Chunk(pushed));
        });
    }

    pub fn chunks_pushed(&self, source: usize) -> u64 {
        self.inner.lock().partitions.inputs[source].chunks
    }

    pub fn limit_chunks(&self, source: usize, total: u64) {
        self.inner.lock().partitions.inputs[source].chunks_max = total;
        self.room.notify_all();
    }

    pub fn caught_up(&self, id: PartitionId) {
        let inner = &mut *self.inner.lock();
        let Some(partition) = inner.partitions.open.get_mut(&id) else { return };
        partition.reached_end = true;
        if let Some(event_time) = inner.partitions.inputs[partition.source].event_time
            && partition.quiet_since.is_none()
        {
            let due = partition.quiet_since.insert(Instant::now()).checked_add(event_time.idle_timeout);
            if due.is_some() && (inner.idle_check.is_none() || due < inner.idle_check) {
                inner.idle_check = due;
                inner.wake_threads();
            }
        }
        inner.note_loaded();
    }

    pub fn end_partition(&self, id: PartitionId, forget: bool) {
        self.change(|inner| {
            inner.partitions.get(id).reached_end = true;
            inner.enqueue(Event::Ended { id, forget, stopping: inner.stop_deadline.is_some() });
            inner.note_loaded();
        });
    }

    pub fn forget(&self, source: usize, name: &str) {
        self.change(|inner| {
            inner.partitions.inputs[source].restored.partitions.remove(name);
            inner.enqueue(Event::Forgot { source, name: name.into() });
        });
    }

    pub fn sleep(&self, duration: Duration) -> bool {
        let mut inner = self.inner.lock();
        self.lifecycle.wait_while_for(&mut inner, |inner| inner.stop_deadline.is_none(), duration);
        inner.stop_deadline.is_none()
    }

    pub fn allow_for_stop(&self, time: Duration) {
        let inner = &mut *self.inner.lock();
        inner.stop_grace = inner.stop_grace.max(time);
    }

    pub fn is_stopping(&self) -> bool {
        self.inner.lock().stop_deadline.is_some()
    }

    // What the rest of the worker calls.

    pub fn with_partitions<T>(&self, look: impl FnOnce(&mut Partitions) -> T) -> T {
        look(&mut self.inner.lock().partitions)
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
        self.inner.lock().partitions.inputs[source].had_partitions = false;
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
        let mut inner = self.inner.lock();
        if let Some(deadline) = inner.stop_deadline {
            self.lifecycle.wait_while_until(&mut inner, |inner| inner.sources_running > 0, deadline);
        }
    }

    pub fn is_loading(&self) -> bool {
        self.inner.lock().partitions.loading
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
        self.inner.lock().partitions.is_halted = is_halted;
        self.room.notify_all();
    }

    pub fn ignore_halt(&self, source: usize) {
        self.inner.lock().partitions.inputs[source].ignores_halt = true;
        self.room.notify_all();
    }

    pub fn is_halted(&self) -> bool {
        self.inner.lock().partitions.is_halted
    }

    /// Has the next checkpoint taken when it is due, though no input has come.
    pub fn stir(&self) {
        self.change(|inner| inner.open.active = true);
    }

    pub fn request_read(&self, read: Read) {
        self.change(|inner| inner.open.reads.push(read));
    }

    pub fn add_backlog(&self, bytes: usize) {
        self.inner.lock().backlog_bytes += bytes;
    }

    pub fn remove_backlog(&self, bytes: usize) {
        let mut inner = self.inner.lock();
        let was_congested = inner.is_congested();
        inner.backlog_bytes -= bytes;
        if was_congested && !inner.is_congested() {
            inner.wake_threads();
        }
    }

    /// Notes that some of the backlog now waits for a checkpoint.
    pub fn hold_backlog(&self, bytes: usize) {
        self.inner.lock().held_bytes += bytes;
    }

    pub fn release_backlog(&self, bytes: usize) {
        self.inner.lock().held_bytes -= bytes;
        self.remove_backlog(bytes);
    }

    // What the Timely threads call.

    /// Whether too much waits that will go without the end of an epoch.
    pub fn is_output_behind(&self) -> bool {
        let inner = self.inner.lock();
        inner.backlog_bytes.saturating_sub(inner.held_bytes) > inner.shares.backlog
    }

    pub fn register(&self, thread: usize) {
        self.inner.lock().threads[thread] = Some(std::thread::current());
    }

    /// Takes the next chunk, unless there is none or too much is in flight.
    pub fn take(&self, thread: usize) -> Option<Task> {
        let mut inner = self.inner.lock();
        let mut task = None;
        let has_room = inner.in_flight.len() < EPOCHS_IN_FLIGHT_MAX
            && inner.in_flight.iter().sum::<usize>() + inner.open_bytes < inner.shares.in_flight
            && !inner.is_congested()
            && !inner.peer_congested;
        while has_room && task.is_none() {
            let Some(event) = inner.queue.pop_front() else { break };
            task = inner.admit(event, thread);
        }
        let is_old = |since: Instant| !has_room || inner.queue.is_empty() || since.elapsed() >= EPOCH_AGE_MAX;
        if inner.open_since.is_some_and(is_old) {
            inner.seal();
        }
        if task.as_ref().is_some_and(|task| inner.partitions.has_room(task.source)) {
            self.room.notify_all();
        }
        task
    }

    /// Records what a task's chunk held.
    pub fn decoded(&self, serial: u64, summary: Summary) {
        let inner = &mut *self.inner.lock();
        inner.admitted[(serial - inner.settled) as usize].summary = Some(summary);
        let mut blocked = Vec::new();
        for (serial, admitted) in
            (inner.settled..).zip(&mut inner.admitted).filter(|(_, admitted)| admitted.watermark.is_none())
        {
            let Event::Chunk(pushed) = &admitted.event else { continue };
            let Some(summary) = admitted.summary.as_ref().filter(|_| !blocked.contains(&pushed.id)) else {
                blocked.push(pushed.id);
                continue;
            };
            let (stamp, watermark) = inner.partitions.stamp(pushed, summary, admitted.horizon);
            let ticket = serial * self.worker.count as u64 + self.worker.index as u64;
            admitted.watermark = Some(watermark);
            inner.stamps[admitted.thread].push((serial, Stamp { wall: admitted.wall, ticket, ..stamp }));
            inner.threads[admitted.thread].iter().for_each(Thread::unpark);
        }
    }

    /// Does what is due, and collects a thread's news. `wake_at` is the earliest wish of the thread's operators.
    pub fn poll(&self, thread: usize, wake_at: Option<i64>) -> Result<News> {
        let mut inner = self.inner.lock();
        inner.wake_at = inner.wake_at.into_iter().chain(wake_at).min();
        let mut news = News { deadline: inner.keep_time(), ..News::default() };
        Self::settle(&mut inner, &mut news)?;
        news.stamps = std::mem::take(&mut inner.stamps[thread]);
        news.frontier = inner.sealed.front().map_or(inner.open.epoch, |report| report.epoch);
        Ok(news)
    }

    fn settle(inner: &mut Inner, news: &mut News) -> Result<()> {
        while let Some(epoch) = inner.sealed.front().map(|report| report.epoch) {
            while inner.admitted.front().is_some_and(|admitted| admitted.epoch == epoch) {
                let is_ready = |admitted: &mut Admitted| {
                    admitted.watermark.is_some() || !matches!(admitted.event, Event::Chunk(_))
                };
                let Some(admitted) = inner.admitted.pop_front_if(is_ready) else { return Ok(()) };
                inner.settled += 1;
                match (admitted.event, admitted.summary.zip(admitted.watermark)) {
                    (Event::Chunk(pushed), Some((summary, watermark))) => {
                        news.warnings.extend(inner.partitions.settle_chunk(pushed, summary, watermark)?);
                    }
                    (Event::Stopped, _) => inner.stopped = true,
                    (Event::Loaded, _) => inner.loaded = true,
                    (event, _) => inner.partitions.settle(event)?,
                }
            }
            let mut report = inner.sealed.pop_front().expect("just seen");
            if inner.partitions.run_on(report.wall) {
                inner.wake_at = Some(inner.wake_at.unwrap_or(i64::MAX).min(report.wall + IDLE_STEP_MS));
            }
            (report.held_at, report.highest_watermark) =
                (inner.partitions.held_at(), inner.partitions.highest_watermark);
            (report.latest_event, report.loaded) = (inner.partitions.latest_event, inner.loaded);
            if inner.partitions.all_finished() {
                report.phase = Phase::Ended;
            } else if inner.stopped {
                report.phase = Phase::Stopped;
            }
            let changes = std::mem::take(&mut inner.partitions.changes);
            inner.unconfirmed.push_back(changes);
            news.reports.push(report);
        }
        Ok(())
    }

    /// Notes that another worker has reported on `epoch`, which cannot end until this one has too.
    pub fn peer_reported(&self, epoch: Epoch) {
        let mut inner = self.inner.lock();
        inner.peer_epoch = inner.peer_epoch.max(epoch + 1);
    }

    /// Takes in the next step of the timeline, and returns what this worker's sources did in its epoch.
    pub fn confirm(&self, step: &Step) -> BTreeMap<usize, SourceChanges> {
        let mut inner = self.inner.lock();
        if std::mem::replace(&mut inner.peer_congested, step.congested) && !step.congested {
            inner.wake_threads();
        }
        let moved =
            std::mem::replace(&mut inner.partitions.clock, step.tick.clocks.event.time) < step.tick.clocks.event.time;
        inner.wake_at = inner.wake_at.into_iter().chain(step.batch_due).min();
        inner.over = step.phase != Phase::Reading;
        // Only epochs order the input of an operator, and every worker's tables are in this one or an earlier one.
        if step.loaded && !inner.closed && std::mem::take(&mut inner.partitions.loading) {
            let held = std::mem::take(&mut inner.held);
            inner.queue.extend(held);
            inner.wake_threads();
        }
        if moved && (0..inner.partitions.inputs.len()).any(|source| inner.partitions.has_room(source)) {
            self.room.notify_all();
        }
        inner.unconfirmed.pop_front().expect("a step follows this worker's report")
    }

    /// Notes that the oldest epoch in flight has passed through the whole graph.
    pub fn complete(&self) {
        let mut inner = self.inner.lock();
        inner.in_flight.pop_front();
        if !inner.queue.is_empty() {
            inner.wake_threads();
        }
    }
}

impl Inner {
    fn wake_threads(&self) {
        self.threads.iter().flatten().for_each(Thread::unpark);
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

    fn read_wall(&mut self) -> i64 {
        self.wall = self.wall.max(time::now());
        self.wall
    }

    fn admit(&mut self, mut event: Event, thread: usize) -> Option<Task> {
        let (wall, epoch, serial) = (self.read_wall(), self.open.epoch, self.settled + self.admitted.len() as u64);
        self.open_since.get_or_insert_with(Instant::now);
        self.open.active = true;
        let mut task = None;
        if let Event::Chunk(pushed) = &mut event {
            let source = self.partitions.get(pushed.id).source;
            let input = &mut self.partitions.inputs[source];
            input.queued_bytes -= pushed.bytes;
            self.open_bytes += pushed.bytes;
            let horizon = input.event_time.map_or(i64::MAX, |event_time| wall.saturating_add(event_time.future_ms_max));
            task =
                pushed.chunk.take().map(|chunk| Task { serial, epoch, source, chunk, horizon, pushed_at: pushed.at });
        }
        let horizon = task.as_ref().map_or(i64::MAX, |task| task.horizon);
        self.admitted.push_back(Admitted { event, epoch, thread, wall, horizon, summary: None, watermark: None });
        task
    }

    fn seal(&mut self) {
        let next = Report { epoch: self.open.epoch + 1, ..Report::default() };
        self.told_congested = self.is_congested();
        let report = Report {
            wall: self.read_wall(),
            congested: self.told_congested,
            ..std::mem::replace(&mut self.open, next)
        };
        self.sealed.push_back(report);
        self.in_flight.push_back(std::mem::take(&mut self.open_bytes));
        self.open_since = None;
        // Whoever polls next writes the report.
        std::thread::current().unpark();
    }

    /// Acts on deadlines and requests, and returns the next deadline.
    fn keep_time(&mut self) -> Option<Instant> {
        let now = Instant::now();
        if self.idle_check.is_some_and(|due| due <= now) {
            let (events, next) = self.partitions.find_idle(now);
            self.idle_check = next;
            events.into_iter().for_each(|event| self.enqueue(event));
        }
        if !self.closed && self.stop_deadline.is_some_and(|deadline| deadline <= now || self.sources_running == 0) {
            self.enqueue(Event::Stopped);
            self.closed = true;
        }
        let wall = self.read_wall();
        // Timers make output too, so they wait for a slow sink as input does.
        let keeps_timers = !self.over && !self.is_congested() && !self.peer_congested;
        if self.wake_at.take_if(|wake_at| keeps_timers && *wake_at <= wall).is_some() {
            self.open.active = true;
        }
        let open = &self.open;
        // What is queued ends the epoch by itself. Timers that are always due, as overdue batches are, would starve it.
        let is_asked_for = open.checkpoint
            || !open.reads.is_empty()
            || (open.active && self.open_since.is_none() && self.queue.is_empty())
            || (self.told_congested && !self.is_congested());
        if is_asked_for && self.in_flight.len() < EPOCHS_IN_FLIGHT_MAX {
            self.seal();
        }
        while self.open.epoch < self.peer_epoch {
            self.seal();
        }
        let wake = self
            .wake_at
            .filter(|_| keeps_timers)
            .map(|wake_at| now + Duration::from_millis(wake_at.abs_diff(wall).min(60_000)));
        [self.idle_check, self.stop_deadline.filter(|_| !self.closed), wake].into_iter().flatten().min()
    }
}
