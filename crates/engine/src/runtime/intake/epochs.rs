//! What the Timely threads call: they take chunks, which fills and seals epochs, and report on those.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Admitted, Inner, Intake};
use crate::Result;
use crate::checkpoint::SourceChanges;
use crate::runtime::erased::Chunk;
use crate::runtime::partitions::Event;
use crate::runtime::timeline::{Phase, Report, Step};
use crate::source::{Stamp, Summary};
use crate::time::{self, Epoch};

const EPOCH_AGE_MAX: Duration = Duration::from_millis(1);
/// Less input than this costs less than an epoch does.
const TRICKLE_BYTES: usize = 32 << 10;
const TRICKLE_GAP: Duration = Duration::from_micros(100);
const EPOCHS_IN_FLIGHT_MAX: usize = 64;
/// How often event time moves while it runs on without input.
const IDLE_STEP_MS: i64 = 100;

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

impl Intake {
    /// Whether too much waits that will go without the end of an epoch.
    pub fn is_output_behind(&self) -> bool {
        let inner = self.lock();
        inner.backlog_bytes.saturating_sub(inner.held_bytes) > inner.shares.backlog
    }

    pub fn register(&self, thread: usize) {
        self.lock().threads[thread] = Some(std::thread::current());
    }

    /// Takes the next chunk, unless there is none or too much is in flight.
    pub fn take(&self, thread: usize) -> Option<Task> {
        let mut inner = self.lock();
        let mut task = None;
        let has_room = inner.in_flight.len() < EPOCHS_IN_FLIGHT_MAX
            && inner.in_flight.iter().sum::<usize>() + inner.open_bytes < inner.shares.in_flight
            && !inner.is_congested()
            && !inner.peer_congested
            && inner.gathers_until().is_none();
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
        let inner = &mut *self.lock();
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
            inner.wakes.add(&inner.threads[admitted.thread]);
        }
    }

    /// Does what is due, and collects a thread's news. `wake_at` is the earliest wish of the thread's operators.
    pub fn poll(&self, thread: usize, wake_at: Option<i64>) -> Result<News> {
        let mut inner = self.lock();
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
        let mut inner = self.lock();
        inner.peer_epoch = inner.peer_epoch.max(epoch + 1);
    }

    /// Takes in the next step of the timeline, and returns what this worker's sources did in its epoch.
    pub fn confirm(&self, step: &Step) -> BTreeMap<usize, SourceChanges> {
        let mut inner = self.lock();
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
        let mut inner = self.lock();
        inner.in_flight.pop_front();
        if !inner.queue.is_empty() {
            inner.wake_threads();
        }
    }
}

impl Inner {
    /// Among several threads, a trickle of input waits a moment for more, and for the epoch before it to end.
    /// Otherwise they would do little but wake each other, and one would start epochs on the core that another needs.
    pub(super) fn gathers_until(&self) -> Option<Instant> {
        let would_start_epoch = self.threads.len() > 1 && self.open_since.is_none() && !self.queue.is_empty();
        let until = self.admitted_at + if self.in_flight.is_empty() { TRICKLE_GAP } else { EPOCH_AGE_MAX };
        (would_start_epoch && self.queued_bytes() < TRICKLE_BYTES && Instant::now() < until).then_some(until)
    }

    fn queued_bytes(&self) -> usize {
        self.partitions.inputs.iter().map(|input| input.queued_bytes).sum()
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
        self.admitted_at = self.open_since.take().unwrap_or(self.admitted_at);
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
        [self.idle_check, self.stop_deadline.filter(|_| !self.closed), wake, self.gathers_until()]
            .into_iter()
            .flatten()
            .min()
    }
}
