//! A view with RETAIN and no window, without putting its rows in order.
//!
//! Rows are aggregated by periods as long as the retention, so a key cannot expire between two rows of one period.
//! Each group knows its first and last arrival, which says exactly whether it goes on from the periods before.

use std::sync::Arc;

use downpour_engine::state::{self, Grouping, KeyedRows, Rows, Slot, State, Table};
use downpour_engine::time::Tick;
use downpour_engine::{Context, Operator};

use super::candidates::{Answer, Groups};
use super::input::times;
use super::panes::{merge, new_panes};
use super::parcel::Parcel;
use super::{Paused, Setting, by_pages};
use crate::aggregate::{Accumulators, Removal};
use crate::data::Batch;
use crate::plan::Panes;

pub struct Retained {
    setting: Setting,
    /// Its last two aggregates are the first and the last arrival.
    plan: Arc<Panes>,
    length: i64,
    /// By their end.
    periods: state::Panes<Accumulators>,
    /// The periods that have closed.
    totals: Table<Accumulators>,
    now: i64,
    /// The period that has been added to the totals, while they are searched for groups that expire at its end.
    closing: Option<i64>,
}

fn new_table(plan: &Panes) -> Table<Accumulators> {
    Table::new(Accumulators::new(&plan.select.aggregates, Removal::Never), Grouping::Key)
}

impl Retained {
    pub fn new(setting: Setting, plan: Arc<Panes>, length: i64) -> Self {
        let (periods, totals) = (new_panes(&plan.select).spillable(), new_table(&plan).spillable());
        Self { setting, periods, totals, plan, length, now: i64::MIN, closing: None }
    }

    /// Adds some groups of a period to those of the periods before it.
    fn extend(
        plan: &Panes,
        length: i64,
        totals: &mut Table<Accumulators>,
        period: &mut Table<Accumulators>,
        slots: &[Slot],
    ) {
        let (count, mut groups, mut known) = (plan.select.aggregates.len(), KeyedRows::default(), Vec::new());
        let (index, accumulators) = period.parts();
        accumulators.export_all(index, slots.iter().copied(), &mut groups);
        totals.slots(&groups.keys, 0..slots.len(), &mut known);
        let firsts = times(&accumulators.values(count - 2, slots, &mut Vec::new()));
        let lasts = times(&totals.values.values(count - 1, &known, &mut Vec::new()));
        for ((slot, first), last) in known.into_iter().zip(&firsts).zip(&lasts) {
            if last + length <= *first {
                totals.remove(slot);
            }
        }
        merge(totals, &groups);
    }

    /// Frees the groups that have expired by `time`.
    fn expire(plan: &Panes, length: i64, totals: &mut Table<Accumulators>, time: i64) -> Result<(), Paused> {
        let mut expired = Rows::default();
        let outcome = by_pages(totals, |page| {
            let slots = page.values.occupied();
            let lasts = times(&page.values.values(plan.select.aggregates.len() - 1, &slots, &mut Vec::new()));
            let slots = slots.into_iter().zip(&lasts).filter(|(_, last)| *last + length <= time);
            slots.for_each(|(slot, _)| page.keys().copy_key(slot, &mut expired));
        });
        for key in expired.iter() {
            totals.fetch(key).into_iter().for_each(|slot| totals.remove(slot));
        }
        outcome
    }

    /// Returns when the next period closes.
    fn close_periods(&mut self) -> Result<Option<i64>, Paused> {
        while let Some(end) = self.closing.or_else(|| self.periods.range(..=self.now).next()) {
            if self.closing.is_none() {
                by_pages(self.periods.open(end), |period| {
                    let slots = period.values.occupied();
                    Self::extend(&self.plan, self.length, &mut self.totals, period, &slots);
                })?;
                self.periods.remove(end);
                self.closing = Some(end);
            }
            Self::expire(&self.plan, self.length, &mut self.totals, end)?;
            self.closing = None;
            // What is left expires in the next period, which must close even if it gets no rows.
            if !self.totals.is_empty() {
                self.periods.open(end + self.length);
            }
        }
        Ok(self.periods.range(..).next())
    }
}

impl Operator<Parcel, Batch> for Retained {
    fn accept(&mut self, _: usize, parcel: Parcel, _: &mut Context<'_, Batch>) {
        merge(self.periods.open(parcel.pane), &parcel.rows);
    }

    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, Batch>) {
        self.now = self.setting.clock.reached(tick);
        let next = self.close_periods();
        self.setting.conclude(next, context);
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.periods);
        visit(&mut self.totals);
    }

    fn restored(&mut self, clocks: &downpour_engine::time::Clocks) {
        let now = self.setting.clock.time(clocks);
        if now < i64::MAX && !self.totals.is_empty() {
            self.periods.open((now.div_euclid(self.length) + 1) * self.length);
        }
    }

    fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        Answer::to(request, |request, answer| {
            let mut present = new_table(&self.plan);
            for end in [None].into_iter().chain(self.periods.range(..).map(Some).collect::<Vec<_>>()) {
                let table = if let Some(end) = end { self.periods.open(end) } else { &mut self.totals };
                request
                    .find(table, 0, |table, slots| Self::extend(&self.plan, self.length, &mut present, table, slots));
            }
            while Self::expire(&self.plan, self.length, &mut present, self.now).is_err() {}
            Groups { select: &self.plan.select, table: &mut present, bounds: (0, 0) }.answer(request, answer);
        })
    }
}
