//! Merges the combiners' groups into checkpointed panes, and reports each pane when the clock closes it.
//!
//! A pane is named by the time at which it closes. Those up to the clock have been reported, so nothing else needs to
//! be remembered in order to go on after a restore.

use std::sync::Arc;

use downpour_engine::state::{self, Grouping, KeyedRows, Slot, State, Table};
use downpour_engine::time::Tick;
use downpour_engine::{Context, Operator};

use super::candidates::{Answer, Bounds, Groups};
use super::combiner::BLOCK_ROWS;
use super::parcel::Parcel;
use super::{Paused, Setting, by_pages};
use crate::aggregate::{Accumulators, Removal};
use crate::data::{Batch, Calendar};
use crate::plan::{PaneWindow, Panes, Purpose, Select};

pub fn new_panes(select: &Select) -> state::Panes<Accumulators> {
    let aggregates = select.aggregates.clone();
    state::Panes::new(move || Accumulators::new(&aggregates, Removal::Never), Grouping::Key)
}

/// Adds exported groups to a table, and returns their slots.
pub fn merge(table: &mut Table<Accumulators>, groups: &KeyedRows) -> Vec<Slot> {
    let mut slots = Vec::new();
    table.slots(&groups.keys, 0..groups.keys.len(), &mut slots);
    table.values.merge_all(&slots, &groups.rows, 1);
    slots
}

/// Every group of a table from which none has been removed.
pub fn export(table: &mut Table<Accumulators>) -> KeyedRows {
    let ((index, accumulators), mut groups) = (table.parts(), KeyedRows::default());
    accumulators.export_all(index, 0..index.slot_count() as Slot, &mut groups);
    groups
}

/// Batches, EMIT EVERY and views.
pub struct Merge {
    setting: Setting,
    plan: Arc<Panes>,
    panes: state::Panes<Accumulators>,
    /// For EMIT EVERY, where a pane is one period's changes: each open window up to its last period.
    totals: state::Panes<Accumulators>,
    /// Whether a group with no rows can be output, so that the batch before must be remembered.
    shows_emptied: bool,
    /// Whether it is output in every later batch too.
    stays: bool,
    /// How far batches have been reported, which within an epoch is ahead of its clock.
    closed: i64,
    /// Whether the batch that is being reported must be remembered.
    keeps: bool,
}

impl Merge {
    pub fn new(setting: Setting, plan: Arc<Panes>, shows_empty_windows: bool) -> Self {
        let (panes, totals) = (new_panes(&plan.select).spillable(), new_panes(&plan.select).spillable());
        Self {
            setting,
            shows_emptied: shows_emptied(&plan.select),
            stays: shows_empty_windows && plan.select.keys.is_empty(),
            plan,
            panes,
            totals,
            closed: i64::MIN,
            keeps: false,
        }
    }

    /// The window that a pane is part of.
    fn bounds(plan: &Panes, pane: i64) -> Bounds {
        if let PaneWindow::Batch(calendar) = &plan.window { calendar.interval(pane - 1) } else { (0, i64::MAX) }
    }

    /// Returns when the next step is due.
    fn close_batches(
        &mut self,
        calendar: &Calendar,
        tick: &Tick,
        send: &mut impl FnMut(Batch),
    ) -> Result<Option<i64>, Paused> {
        let (now, reached) = (self.setting.clock.time(&tick.clocks), self.setting.clock.reached(tick));
        loop {
            let before = self.panes.range(..=self.closed).next_back();
            let emptying = before.filter(|&before| before <= reached).map(|before| calendar.end(before));
            let due = match self.panes.range(self.closed + 1..).next().into_iter().chain(emptying).min() {
                Some(due) if due <= now => due,
                later => return Ok(later),
            };
            if let Some(before) = before {
                if emptying == Some(due) {
                    self.carry_keys(before, due)?;
                }
                self.panes.remove(before);
            }
            if let Some(table) = self.panes.get(due) {
                by_pages(table, |table| {
                    let slots: Vec<Slot> = table.keys().slots().collect();
                    self.keeps |= self.shows_emptied && (self.stays || table.values.rows.iter().any(|&rows| rows > 0));
                    let mut groups = Groups { select: &self.plan.select, table, bounds: calendar.interval(due - 1) };
                    groups.report(&slots, due, &mut self.setting, &mut *send);
                })?;
                if !std::mem::take(&mut self.keeps) {
                    self.panes.remove(due);
                }
            }
            self.closed = due;
        }
    }

    /// Gives a batch the groups of the one before, with no rows.
    fn carry_keys(&mut self, before: i64, due: i64) -> Result<(), Paused> {
        let mut keys = state::Rows::default();
        let outcome = by_pages(self.panes.open(before), |table| {
            let slots = if self.stays { table.keys().slots().collect() } else { table.values.occupied() };
            slots.into_iter().for_each(|slot| table.keys().copy_key(slot, &mut keys));
        });
        if !keys.is_empty() {
            self.panes.open(due).slots(&keys, 0..keys.len(), &mut Vec::new());
        }
        outcome
    }

    fn emit(&mut self, now: i64, send: &mut impl FnMut(Batch)) -> Result<Option<i64>, Paused> {
        while let Some(due) = { self.panes.range(..=now).next() } {
            let bounds = Self::bounds(&self.plan, due);
            by_pages(self.panes.open(due), |changes| {
                let (table, (index, accumulators)) = (self.totals.open(bounds.1), changes.parts());
                let (mut slots, mut groups, count) = (Vec::new(), KeyedRows::default(), index.slot_count() as Slot);
                for first in (0..count).step_by(BLOCK_ROWS) {
                    accumulators.export_all(index, first..count.min(first + BLOCK_ROWS as Slot), &mut groups);
                    slots.extend(merge(table, &groups));
                }
                Groups { select: &self.plan.select, table, bounds }.report(&slots, due, &mut self.setting, &mut *send);
            })?;
            self.panes.remove(due);
        }
        while let Some(end) = { self.totals.range(..=now).next() } {
            self.totals.remove(end);
        }
        Ok(self.panes.range(..).next())
    }

    fn forget(&mut self, now: i64) -> Option<i64> {
        let retain = self.plan.retain?;
        while let Some(end) = { self.panes.range(..=now - retain).next() } {
            self.panes.remove(end);
        }
        self.panes.range(..).next().map(|end| end.saturating_add(retain))
    }
}

/// False if HAVING rejects a group with no rows whatever its key, as `HAVING count(*) > 0` does.
fn shows_emptied(select: &Select) -> bool {
    let Some(having) = select.finish.having.as_ref().filter(|having| !having.is_volatile()) else { return true };
    let mut empty = Table::new(Accumulators::new(&select.aggregates, Removal::Never), Grouping::Key);
    let slot = empty.slot(&vec![0; select.keys.len()]);
    Groups { select, table: &mut empty, bounds: (0, 0) }.passes_by_aggregates(having, slot).unwrap_or(true)
}

impl Operator<Parcel, Batch> for Merge {
    fn accept(&mut self, _: usize, parcel: Parcel, _: &mut Context<'_, Batch>) {
        merge(self.panes.open(parcel.pane), &parcel.rows);
    }

    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, Batch>) {
        let Some(closed) = self.setting.clock_before(context) else { return };
        self.closed = self.closed.max(closed);
        let (plan, clock) = (Arc::clone(&self.plan), self.setting.clock);
        let send = &mut |batch| context.send(batch);
        let next = match (&plan.purpose, &plan.window) {
            (Purpose::View, _) => Ok(self.forget(clock.reached(tick))),
            (Purpose::Steps, PaneWindow::Batch(calendar)) => self.close_batches(calendar, tick, send),
            _ => self.emit(clock.time(&tick.clocks), send),
        };
        self.setting.conclude(next, context);
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.panes);
        visit(&mut self.totals);
    }

    fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        Answer::to(request, |request, answer| {
            for pane in self.panes.range(..).collect::<Vec<_>>() {
                let (table, bounds) = (self.panes.open(pane), Self::bounds(&self.plan, pane));
                Groups { select: &self.plan.select, table, bounds }.answer(request, answer);
            }
        })
    }
}
