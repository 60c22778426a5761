//! Holds rows back until no earlier one can come, and then gives them and the passing of time to a stepper, in order.

use std::collections::BTreeMap;
use std::sync::Arc;

use downpour_engine::state::{Bags, KeyedRows, State};
use downpour_engine::time::{Clocks, Mark, Tick};
use downpour_engine::{Context, Operator};

use super::record::Arrival;
use super::retention::Retention;
use super::{Prepared, Stepper, Steps, Summary};
use crate::data::{Batch, Moment, read_place_mark};
use crate::operators::Setting;
use crate::operators::candidates::Answer;
use crate::operators::parcel::Parcel;
use crate::plan::Purpose;

/// Rows wait in panes of this many milliseconds, so that a move of the clock only looks at those near it.
const PANE_MS: i64 = 16;

/// A row that is ready, with the start of its place read out for sorting.
#[derive(Clone, Copy)]
struct Ready {
    order: (Mark, u64),
    batch: u32,
    row: u32,
}

pub struct Sequencer {
    query: Arc<Prepared>,
    incoming: Vec<KeyedRows>,
    waiting: Bags,
    stepper: Box<dyn Stepper>,
    /// By side, under RETAIN.
    retention: Vec<Retention>,
    steps: Steps,
}

impl Sequencer {
    pub fn new(setting: Setting, query: Arc<Prepared>) -> Self {
        let retention =
            query.plan.sides.iter().filter_map(|_| Some(Retention::new(query.plan.retain?, query.grouping())));
        Self {
            incoming: Vec::new(),
            waiting: Bags::new(query.grouping()),
            stepper: query.stepper(),
            retention: retention.collect(),
            steps: Steps::new(setting, Arc::clone(&query)),
            query,
        }
    }

    /// The rows up to `mark`, in order. The others wait.
    fn sort(&mut self, batches: &[KeyedRows], mark: Mark) -> Vec<Ready> {
        let (mut ready, mut later) = (Vec::new(), BTreeMap::<i64, KeyedRows>::new());
        for (batch, KeyedRows { keys, rows }) in (0..).zip(batches) {
            for (row, bytes) in (0..).zip(rows.iter()) {
                let order = read_place_mark(Arrival::place(bytes));
                if order.0 <= mark {
                    ready.push(Ready { order, batch, row });
                } else {
                    let pane = later.entry(order.0.time.div_euclid(PANE_MS)).or_default();
                    pane.keys.push(keys.get(row as usize));
                    pane.rows.push(bytes);
                }
            }
        }
        later.into_iter().for_each(|(pane, rows)| self.waiting.add(pane, rows));
        let place = |ready: &Ready| Arrival::place(batches[ready.batch as usize].rows.get(ready.row as usize));
        ready.sort_by(|a, b| a.order.cmp(&b.order).then_with(|| place(a).cmp(place(b))));
        ready
    }

    #[inline]
    fn next_due(&self, draining: bool) -> Option<i64> {
        let retained = self.retention.iter().filter(|_| !draining).filter_map(Retention::next_due);
        [self.stepper.next_due(draining), self.steps.emit_due].into_iter().flatten().chain(retained).min()
    }

    /// Does everything that is due by `time`, in order.
    #[inline]
    fn advance(&mut self, time: i64, draining: bool) {
        while let Some(due) = self.next_due(draining).filter(|&due| due <= time) {
            if self.stepper.next_due(draining) == Some(due) {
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
    }
}

impl Operator<Parcel, Batch> for Sequencer {
    fn accept(&mut self, _: usize, parcel: Parcel, _: &mut Context<'_, Batch>) {
        self.incoming.push(parcel.rows);
    }

    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, Batch>) {
        let clock = self.steps.setting.clock;
        let (before, mark) = (clock.mark(context.clocks()), clock.mark(&tick.clocks));
        if before == Mark::END {
            return;
        }
        self.steps.reached = clock.reached(tick);
        let mut batches = Vec::new();
        while let Some(pane) =
            self.waiting.first().filter(|&pane| mark > before && pane <= mark.time.div_euclid(PANE_MS))
        {
            batches.extend(self.waiting.take(pane));
        }
        batches.append(&mut self.incoming);
        for Ready { batch, row, .. } in self.sort(&batches, mark) {
            let KeyedRows { keys, rows } = &batches[batch as usize];
            let arrival = Arrival::read(keys.get(row as usize), rows.get(row as usize));
            let now = arrival.record.arrival();
            self.advance(now, false);
            self.retention
                .get_mut(arrival.side)
                .into_iter()
                .for_each(|retention| retention.note(arrival.partition, now));
            self.stepper.arrive(&arrival, &mut self.steps);
            // Rows that a window has held back come out at the time of the step, however far behind its cause was.
            let time = if self.query.plan.sides[arrival.side].window.slides() { arrival.time } else { now };
            self.steps.end(Moment { time, arrival: now }, arrival.place);
        }
        self.advance(self.steps.reached, false);
        // A view stays as the input left it.
        if tick.end && self.query.plan.purpose != Purpose::View {
            self.stepper.finish(&mut self.steps);
            self.advance(i64::MAX, true);
        }
        self.steps.flush();
        let waiting = self.waiting.first().map(|pane| (pane * PANE_MS).max(mark.time.saturating_add(1)));
        let next = self.next_due(false).into_iter().chain(waiting).min();
        let Steps { setting, ready, .. } = &mut self.steps;
        ready.drain(..).for_each(|batch| setting.tally.send(batch, context));
        setting.tally.report(context);
        setting.wake_at(next, context);
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.waiting);
        self.stepper.state(visit);
        self.steps.summary.iter_mut().for_each(|summary| summary.state(visit));
        self.retention.iter_mut().for_each(|retention| retention.state(visit));
    }

    fn restored(&mut self, clocks: &Clocks) {
        let clock = self.steps.setting.clock.time(clocks);
        self.stepper.restored(clock, &mut self.steps);
        self.steps.flush();
        self.steps.emit_due = match &self.query.plan.purpose {
            Purpose::Emit(periods) if self.steps.summary.as_ref().is_some_and(Summary::has_changes) => {
                Some(periods.end(clock))
            }
            _ => None,
        };
    }

    fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        Answer::to(request, |request, answer| {
            self.steps.summary.iter_mut().for_each(|summary| summary.groups().answer(request, answer));
        })
    }
}
