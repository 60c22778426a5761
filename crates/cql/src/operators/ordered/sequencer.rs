//! Holds rows back until no earlier one can come, and then gives them and the passing of time to a stepper, in order.

use std::sync::Arc;

use downpour_engine::state::State;
use downpour_engine::state::cache::BLOCK;
use downpour_engine::time::{Clocks, Mark, Tick};
use downpour_engine::{Context, Operator};
use smallvec::SmallVec;

use super::record::{Arrival, partitions};
use super::retention::Retention;
use super::runs::{Runs, Taker};
use super::{Prepared, Stepper, Steps, Summary};
use crate::data::{Batch, Moment};
use crate::operators::candidates::Answer;
use crate::operators::parcel::Parcel;
use crate::operators::{Paused, Setting};
use crate::plan::Purpose;

/// The clock's steps pause after so many batches, which then go on their way.
const READY_BATCHES_MAX: usize = 16;
/// Under a memory limit, a row is taken to bring so much state back from the disk, however short it is itself.
const FETCHED_BYTES: usize = 2 << 10;
const ROWS_AT_ONCE_MIN: usize = 7;

pub struct Sequencer {
    waiting: Runs,
    runner: Runner,
    /// The clock of the checkpoint, until all that is not saved has been rebuilt.
    restoring: Option<i64>,
    has_finished: bool,
}

/// What happens to rows once they are in order.
struct Runner {
    query: Arc<Prepared>,
    stepper: Box<dyn Stepper>,
    /// By side, under RETAIN.
    retention: Vec<Retention>,
    steps: Steps,
}

impl Sequencer {
    pub fn new(setting: Setting, query: Arc<Prepared>) -> Self {
        let retention =
            query.plan.sides.iter().filter_map(|_| Some(Retention::new(query.plan.retain?, query.grouping())));
        let (stepper, steps) = (query.stepper(), Steps::new(setting, Arc::clone(&query)));
        Self {
            waiting: Runs::new(query.grouping()),
            runner: Runner { retention: retention.collect(), stepper, steps, query },
            restoring: None,
            has_finished: false,
        }
    }
}

impl Taker for Runner {
    fn warm<'a>(&self, arrivals: impl Iterator<Item = Arrival<'a>>) {
        let arrivals: SmallVec<[Arrival; BLOCK]> = arrivals.collect();
        self.stepper.warm(&arrivals);
        self.retention.iter().enumerate().for_each(|(side, retention)| retention.warm(partitions(&arrivals, side)));
    }

    #[inline]
    fn arrive(&mut self, arrival: &Arrival) {
        let now = arrival.record.arrival();
        let _ = self.advance(now, false, usize::MAX);
        if let Some(retention) = self.retention.get_mut(arrival.side) {
            retention.note(arrival.partition, now);
        }
        if arrival.deletes {
            self.stepper.forget(arrival.side, arrival.partition, &mut self.steps);
        } else {
            self.stepper.arrive(arrival, &mut self.steps);
        }
        // Rows that a window has held back come out at the time of the step, however far behind its cause was.
        let time = if self.query.plan.sides[arrival.side].window.slides() { arrival.time } else { now };
        self.steps.end(Moment { time, arrival: now }, arrival.place);
    }
}

impl Runner {
    #[inline]
    fn next_due(&self, draining: bool) -> Option<i64> {
        let mut due = self.stepper.next_due(draining).unwrap_or(i64::MAX).min(self.steps.emit_due.unwrap_or(i64::MAX));
        for retention in self.retention.iter().filter(|_| !draining) {
            due = due.min(retention.next_due().unwrap_or(i64::MAX));
        }
        (due < i64::MAX).then_some(due)
    }

    /// Does everything that is due by `time`, in order, unless `ready_max` batches are ready before that.
    #[inline]
    fn advance(&mut self, time: i64, draining: bool, ready_max: usize) -> Result<(), Paused> {
        while let Some(due) = self.next_due(draining).filter(|&due| due <= time) {
            if self.steps.ready.len() >= ready_max {
                return Err(Paused);
            } else if self.stepper.next_due(draining) == Some(due) {
                self.stepper.fire(due, draining, &mut self.steps);
            } else if self.steps.emit_due == Some(due) {
                self.steps.emit(due);
            } else {
                for (side, retention) in self.retention.iter_mut().enumerate() {
                    while let Some(partition) = retention.pop(due) {
                        self.stepper.forget(side, &partition, &mut self.steps);
                        self.steps.end_due(due, &partition, (0, 0));
                    }
                }
            }
        }
        Ok(())
    }
}

impl Sequencer {
    fn restore(&mut self) -> Result<(), Paused> {
        let (Some(now), Runner { query, stepper, steps, .. }) = (self.restoring, &mut self.runner) else {
            return Ok(());
        };
        if stepper.restore_some(now, steps) {
            return Err(Paused);
        }
        steps.emit_due = match &query.plan.purpose {
            Purpose::Emit(periods) if steps.summary.as_ref().is_some_and(Summary::has_changes) => {
                Some(periods.end(now))
            }
            _ => None,
        };
        self.restoring = None;
        Ok(())
    }

    /// Returns when more is due.
    fn step(&mut self, tick: &Tick, has_ended: bool, rows_max: usize) -> Result<Option<i64>, Paused> {
        self.restore()?;
        let (clock, runner) = (self.runner.steps.setting.clock, &mut self.runner);
        if has_ended {
            return Ok(None);
        }
        if !self.has_finished {
            runner.steps.reached = clock.reached(tick);
            self.waiting.take(clock.mark(&tick.clocks), rows_max, runner)?;
            if tick.cut {
                self.waiting.save();
            }
            runner.advance(runner.steps.reached, false, READY_BATCHES_MAX)?;
        }
        // A view stays as the input left it.
        if tick.end && runner.query.plan.purpose != Purpose::View {
            if !std::mem::replace(&mut self.has_finished, true) {
                runner.stepper.finish(&mut runner.steps);
            }
            runner.advance(i64::MAX, true, READY_BATCHES_MAX)?;
        }
        Ok(runner.next_due(false).into_iter().chain(self.waiting.next_time()).min())
    }
}

impl Operator<Parcel, Batch> for Sequencer {
    fn accept(&mut self, _: usize, parcel: Parcel, _: &mut Context<'_, Batch>) {
        self.waiting.add(parcel.rows);
    }

    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, Batch>) {
        let rows_max = context.room_bytes().map_or(usize::MAX, |room| (room / FETCHED_BYTES).max(ROWS_AT_ONCE_MIN));
        let next = self.step(tick, context.clocks().event == Mark::END, rows_max);
        self.runner.steps.flush();
        let Steps { setting, ready, .. } = &mut self.runner.steps;
        ready.drain(..).for_each(|batch| setting.tally.send(batch, context));
        setting.conclude(next, context);
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        self.waiting.state(visit);
        self.runner.stepper.state(visit);
        self.runner.steps.summary.iter_mut().for_each(|summary| summary.state(visit));
        self.runner.retention.iter_mut().for_each(|retention| visit(retention));
    }

    fn restored(&mut self, clocks: &Clocks) {
        let clock = self.runner.steps.setting.clock;
        self.waiting.restored(clock.mark(clocks));
        self.runner.retention.iter_mut().for_each(Retention::restored);
        self.restoring = Some(clock.time(clocks));
    }

    fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        Answer::to(request, |request, answer| {
            self.runner.steps.summary.iter_mut().for_each(|summary| summary.groups().answer(request, answer));
        })
    }
}
