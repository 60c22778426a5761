//! Merges the workers' reports on each epoch into what all threads agree on.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::checkpoint::Manifest;
use crate::time::{Batch, Batches, Clocks, Epoch, Mark, Tick};

/// Where a worker's input stands. The least among the workers is the job's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Reading,
    Stopped,
    Ended,
}

/// A request to read an operator's state at a cut.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Read {
    pub worker: usize,
    pub id: u64,
    pub node: usize,
    pub request: Bytes,
}

/// One worker's account of one epoch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub epoch: Epoch,
    /// The least watermark among the partitions that hold the clock back, if any does.
    pub held_at: Option<Mark>,
    pub highest_watermark: i64,
    pub latest_event: i64,
    pub wall: i64,
    pub phase: Phase,
    /// Whether anything happened that a checkpoint should record.
    pub active: bool,
    /// Whether the worker's sinks are behind, so that nobody should take more input.
    pub congested: bool,
    /// Whether the worker has read the sources that load first.
    pub loaded: bool,
    pub checkpoint: bool,
    pub reads: Vec<Read>,
}

/// The end of an epoch.
pub struct Step {
    pub tick: Tick,
    /// The checkpoint that will cover this epoch.
    pub number: u64,
    /// Whether that checkpoint is taken here.
    pub checkpoint: bool,
    /// Anything but `Reading` makes the checkpoint the last.
    pub phase: Phase,
    pub active: bool,
    pub congested: bool,
    pub loaded: bool,
    pub reads: Vec<Read>,
    /// When the open batch ends.
    pub batch_due: Option<i64>,
}

pub struct Timeline {
    workers: usize,
    reports: BTreeMap<Epoch, Vec<Report>>,
    /// From the oldest epoch that is not complete everywhere.
    steps: VecDeque<Rc<Step>>,
    next: Epoch,
    clocks: Clocks,
    latest_event: i64,
    number: u64,
    had_ended: bool,
    took_last: bool,
    batches: Option<Batches>,
    /// The newest batch that has ended.
    batch: Option<Batch>,
    /// A checkpoint has been asked for, and waits for the end of the batch.
    owes_checkpoint: bool,
}

impl Timeline {
    pub fn new(workers: usize, batches: Option<Batches>, restored: &Manifest) -> Self {
        Self {
            workers,
            reports: BTreeMap::new(),
            steps: VecDeque::new(),
            next: 0,
            clocks: restored.clocks,
            latest_event: restored.latest_event.unwrap_or(i64::MIN),
            number: restored.number + 1,
            had_ended: restored.finished,
            took_last: false,
            batches,
            batch: restored.batch,
            owes_checkpoint: false,
        }
    }

    pub fn add(&mut self, report: Report) {
        self.reports.entry(report.epoch).or_default().push(report);
    }

    /// Makes the next step, if every worker has reported on its epoch.
    pub fn advance(&mut self) -> Option<Rc<Step>> {
        self.reports.get(&self.next).filter(|reports| reports.len() == self.workers)?;
        let reports = self.reports.remove(&self.next)?;
        let any = |test: fn(&Report) -> bool| reports.iter().any(test);
        // A run that has ended stays so, even if this process is stopped before its sources have returned.
        let phase = if self.had_ended { Phase::Ended } else { reports.iter().map(|report| report.phase).min()? };
        let last = phase != Phase::Reading && !self.took_last;
        if !self.took_last && !self.had_ended {
            let highest = Mark::after(reports.iter().map(|report| report.highest_watermark).max()?);
            let event = reports.iter().filter_map(|report| report.held_at).min().unwrap_or(highest);
            self.clocks.event = self.clocks.event.max(if phase == Phase::Ended { Mark::END } else { event });
            self.clocks.wall = self.clocks.wall.max(reports.iter().map(|report| report.wall).min()?);
        }
        let batch = self.open_batch().filter(|batch| last || batch.time <= self.clocks.wall);
        self.batch = batch.or(self.batch);
        self.owes_checkpoint |= any(|report| report.checkpoint) && !self.took_last;
        let checkpoint = last || (self.owes_checkpoint && (self.batches.is_none() || batch.is_some()));
        self.owes_checkpoint &= !checkpoint;
        self.took_last |= last;
        let reads: Vec<Read> = reports.iter().flat_map(|report| report.reads.clone()).collect();
        let end = last && phase == Phase::Ended && !self.had_ended;
        let cut = checkpoint || !reads.is_empty();
        self.latest_event = reports.iter().map(|report| report.latest_event).fold(self.latest_event, i64::max);
        let step = Rc::new(Step {
            tick: Tick { epoch: self.next, clocks: self.clocks, cut, end, latest_event: self.latest_event, batch },
            number: self.number,
            checkpoint,
            phase,
            active: any(|report| report.active),
            congested: any(|report| report.congested),
            loaded: reports.iter().all(|report| report.loaded),
            reads,
            batch_due: self.open_batch().map(|batch| batch.time),
        });
        self.next += 1;
        self.number += u64::from(checkpoint);
        self.steps.push_back(Rc::clone(&step));
        Some(step)
    }

    fn open_batch(&mut self) -> Option<Batch> {
        let batches = self.batches.filter(|_| !self.took_last && !self.had_ended)?;
        let zero = Batch { number: 0, time: batches.start.unwrap_or(self.clocks.wall) };
        Some(batches.after(*self.batch.get_or_insert(zero)))
    }

    pub fn step(&self, epoch: Epoch) -> Option<Rc<Step>> {
        let first = self.steps.front()?.tick.epoch;
        self.steps.get(epoch.checked_sub(first)? as usize).cloned()
    }

    pub fn pop_before(&mut self, frontier: Epoch) -> Option<Rc<Step>> {
        self.steps.pop_front_if(|step| step.tick.epoch < frontier)
    }
}
