//! A worker's partitions: their watermarks, their positions, and which one should be read next.
//!
//! Each partition has two views. The *live* one moves as soon as a chunk and those before it are decoded, and stamps
//! the next chunk. The *settled* one moves in the order in which all input entered, so between epochs it is a cut.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::erased::Chunk;
use crate::checkpoint::{SourceChanges, SourceState};
use crate::metrics::{PartitionStatus, Unit};
use crate::source::{EventTime, PartitionState, Position, Stamp, Summary};
use crate::time::Mark;
use crate::{Error, Result};

/// An input whose first records are all bad, this many or all that it has, is surely being read the wrong way.
const BAD_LEADING_MAX: u64 = 100;

/// These two are for each thread of the worker.
const QUEUED_BYTES_MAX: usize = 2 << 20;
const AHEAD_BYTES_MAX: usize = 6 << 20;
/// Keeps a tiny idle timeout from turning the watch on a paused partition into a busy loop.
const PAUSED_CHECK_MIN: Duration = Duration::from_millis(10);

pub type PartitionId = u64;

/// Something that a source did, in the order in which it did so.
pub enum Event {
    Opened(PartitionId),
    Chunk(Pushed),
    Idle(PartitionId),
    Ended {
        id: PartitionId,
        forget: bool,
        /// The job's stop may be the only reason, so the partition's watermark goes on holding the clock.
        stopping: bool,
    },
    Forgot {
        source: usize,
        name: String,
    },
    Ready {
        source: usize,
    },
    Finished {
        source: usize,
    },
    /// The sources that load first have done so.
    Loaded,
    Stopped,
}

pub struct Pushed {
    pub id: PartitionId,
    /// Until a thread takes it.
    pub chunk: Option<Chunk>,
    pub bytes: usize,
    pub position: Position,
    /// The log stream that holds it, and the count of entries up to it.
    pub logged: Option<(String, u64)>,
    pub replayed: bool,
    pub at: Instant,
}

pub struct Partition {
    pub source: usize,
    pub name: Arc<str>,
    rank: u64,
    live: PartitionState,
    settled: PartitionState,
    holds_clock: bool,
    /// Bytes pushed and not yet stamped.
    pub pending_bytes: usize,
    /// The starting watermark and size of each chunk that the job's clock has not reached.
    ahead: VecDeque<(i64, usize)>,
    ahead_bytes: usize,
    pub quiet_since: Option<Instant>,
    pub idle: bool,
    /// Whether it was too far ahead, or its source's queue full, when last reviewed.
    paused: bool,
    /// Whether it has ever caught up, or has ended.
    pub reached_end: bool,
    /// The offset at which it ends for now, if its source has said.
    pub end: Option<(u64, Unit)>,
    /// When it last gave a line.
    heard_at: Instant,
    /// Whether checkpoints leave it out.
    is_fleeting: bool,
}

impl Partition {
    pub fn number(&self) -> u32 {
        self.live.number
    }

    /// Time for which it may not be read is no proof that it is quiet.
    fn set_paused(&mut self, paused: bool) {
        if (std::mem::replace(&mut self.paused, paused) || paused) && self.quiet_since.is_some() {
            self.quiet_since = Some(Instant::now());
        }
    }
}

pub struct Input {
    pub name: String,
    pub event_time: Option<EventTime>,
    loads_first: bool,
    pub restored: SourceState,
    pub queued_bytes: usize,
    /// Chunks pushed in this process, and how many the source has asked to be held to.
    pub chunks: u64,
    pub chunks_max: u64,
    pub ignores_halt: bool,
    /// Entries that this process has logged.
    pub logged: u64,
    /// A source with no partition yet holds the clock until then, as a quiet partition would.
    pub ready_at: Option<Instant>,
    pub had_partitions: bool,
    /// What the source has said and done. `ready` and `finished` follow when that has settled.
    pub said_ready: bool,
    pub returned: bool,
    ready: bool,
    finished: bool,
    had_rows: bool,
    bad_leading: u64,
    complaint: Option<Error>,
    warned_of_future: bool,
}

impl Input {
    pub fn new(name: String, event_time: Option<EventTime>, loads_first: bool, restored: SourceState) -> Self {
        Self {
            name,
            event_time,
            loads_first,
            had_rows: restored.had_rows,
            restored,
            queued_bytes: 0,
            chunks: 0,
            chunks_max: u64::MAX,
            ignores_halt: false,
            logged: 0,
            ready_at: None,
            had_partitions: false,
            said_ready: false,
            returned: false,
            ready: false,
            finished: false,
            bad_leading: 0,
            complaint: None,
            warned_of_future: false,
        }
    }

    fn moves_clock(&self) -> bool {
        self.event_time.is_some() && !self.finished
    }

    fn unreadable(&mut self) -> Result<()> {
        let Some(complaint) = self.complaint.take() else { return Ok(()) };
        let records = match self.bad_leading {
            1 => "its only record is".into(),
            count if count < BAD_LEADING_MAX => format!("all of its {count} records are"),
            _ => format!("its first {BAD_LEADING_MAX} records are all"),
        };
        Err(complaint.within(format!("cannot read the input \"{}\": {records} bad", self.name)))
    }
}

pub struct Partitions {
    pub inputs: Vec<Input>,
    pub open: BTreeMap<PartitionId, Partition>,
    next_id: PartitionId,
    threads: usize,
    /// Whether the sources that load first are still doing so, in any worker.
    pub loading: bool,
    has_loaded: bool,
    /// Whether the user has paused the job.
    pub is_halted: bool,
    /// The job's event clock, as last heard.
    pub clock: i64,
    /// The least watermark among the partitions that ended while the job was stopping.
    stopped_at: Option<Mark>,
    pub highest_watermark: i64,
    pub latest_event: i64,
    pub advances_when_idle: bool,
    /// The wall clock and the highest watermark when all partitions had gone idle.
    idle_since: Option<(i64, i64)>,
    /// By source, since the last report.
    pub changes: BTreeMap<usize, SourceChanges>,
}

impl Partitions {
    pub fn new(inputs: Vec<Input>, clock: i64, threads: usize) -> Self {
        let restored = inputs.iter().flat_map(|input| input.restored.partitions.values());
        let highest_watermark = restored.map(|state| state.watermark).fold(clock, i64::max);
        let loading = inputs.iter().any(|input| input.loads_first);
        let (open, changes) = Default::default();
        Self {
            inputs,
            advances_when_idle: false,
            idle_since: None,
            open,
            next_id: 0,
            threads,
            loading,
            has_loaded: !loading,
            is_halted: false,
            clock,
            stopped_at: None,
            highest_watermark,
            latest_event: i64::MIN,
            changes,
        }
    }

    pub fn add(&mut self, source: usize, name: &str, number: u32) -> PartitionId {
        let new = PartitionState {
            number,
            position: Position::default(),
            lines: 0,
            rows: 0,
            watermark: i64::MIN,
            ended: false,
        };
        let input = &mut self.inputs[source];
        input.had_partitions = true;
        // Only the first partition of that name goes on from the checkpoint.
        let state = PartitionState { number, ended: false, ..input.restored.partitions.remove(name).unwrap_or(new) };
        let partition = Partition {
            source,
            name: name.into(),
            rank: (source as u64 + 1) << 32 | u64::from(number),
            live: state.clone(),
            settled: state,
            holds_clock: false,
            pending_bytes: 0,
            ahead: VecDeque::new(),
            ahead_bytes: 0,
            quiet_since: None,
            idle: false,
            paused: false,
            reached_end: false,
            end: None,
            heard_at: Instant::now(),
            is_fleeting: false,
        };
        self.next_id += 1;
        self.open.insert(self.next_id, partition);
        self.next_id
    }

    /// Adds a partition for one chunk of `bytes` that does not come from the source.
    pub fn add_fleeting(&mut self, source: usize, name: &str, bytes: usize) -> PartitionId {
        let had_partitions = self.inputs[source].had_partitions;
        // Sources number theirs from 0.
        let id = self.add(source, name, fastrand::u32(1 << 31..));
        let (partition, input) = (self.open.get_mut(&id).expect("just added"), &mut self.inputs[source]);
        (partition.is_fleeting, partition.reached_end, partition.pending_bytes) = (true, true, bytes);
        (input.had_partitions, input.queued_bytes) = (had_partitions, input.queued_bytes + bytes);
        id
    }

    pub fn statuses(&self) -> Vec<PartitionStatus> {
        let status = |partition: &Partition| {
            let PartitionState { position: Position { offset, .. }, lines, watermark, .. } = partition.settled;
            PartitionStatus {
                input: self.inputs[partition.source].name.clone(),
                name: partition.name.to_string(),
                worker: 0,
                offset,
                lines,
                lag: partition.end.map(|(end, _)| end.saturating_sub(offset)),
                unit: partition.end.map(|(_, unit)| unit),
                watermark: Some(watermark).filter(|&watermark| watermark != i64::MIN),
                silent_ms: partition.heard_at.elapsed().as_millis() as u64,
                holds_clock: self.holding(partition).is_some(),
                idle: partition.idle,
                held_back: partition.paused,
            }
        };
        self.open.values().filter(|partition| !partition.is_fleeting).map(status).collect()
    }

    pub fn get(&mut self, id: PartitionId) -> &mut Partition {
        self.open.get_mut(&id).expect("a partition stays until its end has settled")
    }

    /// The index in `ids` of the partition to read next, unless all are too far ahead or their source's queue is full.
    pub fn most_wanted(&mut self, ids: &[PartitionId]) -> Option<usize> {
        let wanted = ids.iter().enumerate().filter_map(|(index, &id)| {
            let partition = self.review(id).filter(|partition| !partition.paused)?;
            let (source, urgency) = (partition.source, (partition.live.watermark, partition.pending_bytes));
            Some((self.inputs[source].event_time.map(|_| urgency), index))
        });
        wanted.min().map(|(_, index)| index)
    }

    /// Decides anew whether a partition is paused.
    fn review(&mut self, id: PartitionId) -> Option<&Partition> {
        let partition = self.open.get_mut(&id)?;
        while let Some((_, bytes)) = partition.ahead.pop_front_if(|(watermark, _)| *watermark <= self.clock) {
            partition.ahead_bytes -= bytes;
        }
        let input = &self.inputs[partition.source];
        // Waiting for the clock would never end if the clock waits for this source.
        let can_wait = input.said_ready && !(self.loading && input.loads_first);
        let is_ahead = can_wait && partition.ahead_bytes >= AHEAD_BYTES_MAX * self.threads;
        let is_full = input.queued_bytes >= QUEUED_BYTES_MAX * self.threads || input.chunks >= input.chunks_max;
        partition.set_paused(is_ahead || is_full || self.is_halted && !input.ignores_halt);
        Some(partition)
    }

    /// Whether to wake a source. Waiting until half of its queue is gone lets it read several chunks in a row.
    pub fn has_room(&self, source: usize) -> bool {
        self.inputs[source].queued_bytes <= QUEUED_BYTES_MAX * self.threads / 2
    }

    /// The events that have fallen due because partitions or sources were quiet, and when the next may.
    pub fn find_idle(&mut self, now: Instant) -> (Vec<Event>, Option<Instant>) {
        let ids: Vec<_> = self.open.keys().copied().collect();
        ids.into_iter().for_each(|id| _ = self.review(id));
        let (mut events, mut next) = (Vec::new(), None);
        let mut is_due = |due: Option<Instant>| {
            next = next.into_iter().chain(due.filter(|&due| due > now)).min();
            due.is_some_and(|due| due <= now)
        };
        for (&id, partition) in self.open.iter_mut().filter(|(_, partition)| !partition.idle) {
            let quiet = partition.quiet_since.zip(self.inputs[partition.source].event_time);
            let least = if partition.paused { PAUSED_CHECK_MIN } else { Duration::ZERO };
            if is_due(quiet.and_then(|(since, event_time)| since.checked_add(event_time.idle_timeout.max(least)))) {
                partition.idle = true;
                events.push(Event::Idle(id));
            }
        }
        for (source, input) in self.inputs.iter_mut().enumerate() {
            if let Some(event_time) = input.event_time.filter(|_| self.is_halted && input.ready_at.is_some()) {
                input.ready_at = now.checked_add(event_time.idle_timeout.max(PAUSED_CHECK_MIN));
            }
            if is_due(input.ready_at) {
                input.ready_at = None;
                events.push(Event::Ready { source });
            }
        }
        (events, next)
    }

    /// Whether an event must wait for the sources that load first.
    pub fn must_wait(&self, event: &Event) -> bool {
        let source = match event {
            _ if !self.loading => return false,
            Event::Opened(id) | Event::Idle(id) | Event::Ended { id, .. } | Event::Chunk(Pushed { id, .. }) => {
                self.open[id].source
            }
            Event::Forgot { source, .. } | Event::Ready { source } | Event::Finished { source } => *source,
            Event::Loaded | Event::Stopped => return false,
        };
        !self.inputs[source].loads_first
    }

    /// Whether this worker's sources that load first have reached their present ends just now.
    pub fn finish_loading(&mut self) -> bool {
        let is_loaded = |(source, input): (usize, &Input)| {
            let mut partitions = self.open.values().filter(|partition| partition.source == source);
            !input.loads_first
                || input.returned
                || input.said_ready && partitions.all(|partition| partition.reached_end)
        };
        let finished = !self.has_loaded && self.inputs.iter().enumerate().all(is_loaded);
        self.has_loaded |= finished;
        finished
    }

    /// Moves the live view past a decoded chunk. Returns the chunk's stamp, but for its wall time and ticket, and the
    /// watermark after it.
    pub fn stamp(&mut self, pushed: &Pushed, summary: &Summary, horizon: i64) -> (Stamp, i64) {
        let partition = self.open.get_mut(&pushed.id).expect("a partition stays until its end has settled");
        let live = &mut partition.live;
        // This moves only a partition that is new or was idle: any other has held the clock back.
        live.watermark = live.watermark.max(self.clock);
        let stamp = Stamp {
            partition: Arc::clone(&partition.name),
            rank: partition.rank,
            first_line: live.lines,
            first_row: live.rows,
            watermark: live.watermark,
            horizon,
            wall: 0,
            ticket: 0,
        };
        partition.pending_bytes -= pushed.bytes;
        if let Some(event_time) = self.inputs[partition.source].event_time {
            if live.watermark > self.clock {
                partition.ahead.push_back((live.watermark, pushed.bytes));
                partition.ahead_bytes += pushed.bytes;
            }
            let reached = summary.time_max.map_or(i64::MIN, |time| time.saturating_sub(event_time.delay_ms));
            live.watermark = live.watermark.max(reached);
        }
        if summary.lines > 0 {
            partition.heard_at = pushed.at;
        }
        live.lines += summary.lines;
        live.rows += summary.rows;
        (stamp, live.watermark)
    }

    /// Moves the settled view past a stamped chunk. Returns a warning for the user, if one is due.
    pub fn settle_chunk(&mut self, pushed: Pushed, summary: Summary, watermark: i64) -> Result<Option<String>> {
        let partition = self.get(pushed.id);
        partition.holds_clock = true;
        let settled = &mut partition.settled;
        (settled.position, settled.watermark) = (pushed.position, watermark);
        settled.lines += summary.lines;
        settled.rows += summary.rows;
        let (source, name) = (partition.source, Arc::clone(&partition.name));
        self.highest_watermark = self.highest_watermark.max(watermark);
        self.latest_event = self.latest_event.max(summary.time_max.unwrap_or(i64::MIN));
        let changes = self.record(pushed.id);
        changes.log.extend(pushed.logged);
        changes.had_rows |= summary.rows > 0;

        let input = &mut self.inputs[source];
        // Failing on logged records would fail every restart too.
        if !input.had_rows && !pushed.replayed {
            input.bad_leading += summary.bad_leading;
            input.complaint = input.complaint.take().or(summary.complaint.map(|complaint| complaint.within(&name)));
            if input.bad_leading >= BAD_LEADING_MAX {
                input.unreadable()?;
            }
        }
        input.had_rows |= summary.rows > 0;
        let warn = summary.time_in_future.filter(|_| !std::mem::replace(&mut input.warned_of_future, true));
        Ok(warn.map(|time| {
            let hours = time.saturating_sub(crate::time::now()) as f64 / 3_600_000.0;
            format!(
                "warning: {name} has a row stamped {hours:.1} hours in the future. Such rows are kept for their own \
                 window but do not move the clock. Is the time zone of the input \"{}\" right?",
                input.name
            )
        }))
    }

    /// Moves the settled view past anything but a chunk.
    pub fn settle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Opened(id) => {
                self.get(id).holds_clock = true;
                self.record(id);
            }
            Event::Idle(id) => self.open.get_mut(&id).into_iter().for_each(|partition| partition.holds_clock = false),
            Event::Ended { id, forget, stopping } => {
                let held_at = self.holding(&self.open[&id]).filter(|_| stopping);
                self.stopped_at = self.stopped_at.into_iter().chain(held_at).min();
                self.get(id).settled.ended = true;
                self.record(id);
                if let Some(partition) = self.open.remove(&id).filter(|_| forget) {
                    self.settle(Event::Forgot { source: partition.source, name: partition.name.to_string() })?;
                }
            }
            Event::Forgot { source, name } => _ = self.changes.entry(source).or_default().partitions.insert(name, None),
            Event::Ready { source } => self.inputs[source].ready = true,
            Event::Finished { source } => {
                let input = &mut self.inputs[source];
                input.finished = true;
                if !input.had_rows {
                    input.unreadable()?;
                }
            }
            Event::Chunk(_) | Event::Loaded | Event::Stopped => {}
        }
        Ok(())
    }

    fn record(&mut self, id: PartitionId) -> &mut SourceChanges {
        let partition = &self.open[&id];
        let changes = self.changes.entry(partition.source).or_default();
        if !partition.is_fleeting {
            changes.partitions.insert(partition.name.to_string(), Some(partition.settled.clone()));
        }
        changes
    }

    /// Moves event time on with the wall clock, if that was asked for and all is idle. Says whether it did.
    pub fn run_on(&mut self, wall: i64) -> bool {
        let has_time = self.highest_watermark > i64::MIN && self.inputs.iter().any(Input::moves_clock);
        if !self.advances_when_idle || !has_time || self.held_at().is_some() {
            self.idle_since = None;
            return false;
        }
        let (since, watermark) = *self.idle_since.get_or_insert((wall, self.highest_watermark));
        self.highest_watermark = self.highest_watermark.max(watermark + wall - since);
        self.latest_event = self.latest_event.max(self.highest_watermark);
        true
    }

    pub fn all_finished(&self) -> bool {
        self.inputs.iter().all(|input| input.finished)
    }

    /// The least settled watermark that holds the clock back.
    pub fn held_at(&self) -> Option<Mark> {
        if self.inputs.iter().any(|input| input.moves_clock() && !input.ready) {
            return Some(Mark::START);
        }
        self.open.values().filter_map(|partition| self.holding(partition)).chain(self.stopped_at).min()
    }

    fn holding(&self, partition: &Partition) -> Option<Mark> {
        let holds = partition.holds_clock && self.inputs[partition.source].moves_clock();
        holds.then_some(Mark { time: partition.settled.watermark, rank: partition.rank })
    }
}
