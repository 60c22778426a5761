//! Collects the rows of many steps, so that they can be evaluated as columns.

use std::mem::take;
use std::sync::Arc;

use downpour_engine::state::Rows;

use super::summary::Work;
use super::{Prepared, Summary};
use crate::data::{Batch, Moment, Moments, TIME_MIN};
use crate::operators::Setting;
use crate::operators::candidates::Bounds;
use crate::plan::Purpose;

/// Steps are evaluated once they have this many rows, while those are still in cache.
const ROWS_MAX: usize = 2048;

/// What a row does in its step.
#[derive(Clone, Copy)]
pub struct Role {
    /// Whether aggregates gain (1) or lose (-1) it before the step's output is made, and after.
    pub before: i8,
    pub after: i8,
    /// Whether a summary reports its group.
    pub reports: bool,
    /// Whether a detail query outputs it.
    pub is_shown: bool,
    /// Whether it is seen for the first time, and so must be accounted for if it goes no further.
    pub is_new: bool,
}

impl Role {
    const NONE: Self = Self { before: 0, after: 0, reports: false, is_shown: false, is_new: false };
    pub const ENTERS: Self = Self { before: 1, reports: true, is_shown: true, is_new: true, after: 0 };
    pub const LEAVES: Self = Self { before: -1, reports: true, ..Self::NONE };
    /// Under EXCLUDE NOW.
    pub const ENTERS_AFTER: Self = Self { before: 0, after: 1, ..Self::ENTERS };
    /// Counts for its own step alone.
    pub const PASSES: Self = Self { after: -1, ..Self::ENTERS };
    /// Into and out of a SORT BY window, whose summaries show the state before the step.
    pub const HELD: Self = Self { before: 1, is_new: true, ..Self::NONE };
    pub const RELEASED: Self = Self { before: -1, is_shown: true, ..Self::NONE };
    pub const HELD_AFTER: Self = Self { after: 1, is_new: true, ..Self::NONE };
    pub const RELEASED_AFTER: Self = Self { after: -1, reports: true, ..Self::NONE };
    /// With no output.
    pub const RESTORED: Self = Self { before: 1, ..Self::NONE };
    pub const DROPPED: Self = Self { before: -1, ..Self::NONE };
}

pub struct Steps {
    pub setting: Setting,
    /// Where the input's time really stands.
    pub reached: i64,
    pub summary: Option<Summary>,
    /// The candidates so far, or without a select, the rows.
    pub ready: Vec<Batch>,
    /// When EMIT EVERY next has something to report.
    pub emit_due: Option<i64>,
    query: Arc<Prepared>,
    /// The stored values of each row, by side.
    rows: Vec<Rows>,
    work: Work,
    /// The step of each row.
    entries: Vec<u32>,
    moments: Moments,
    is_open: bool,
}

impl Steps {
    pub fn new(setting: Setting, query: Arc<Prepared>) -> Self {
        let summary = query.plan.select.as_ref().map(|select| {
            let (exprs, purpose) = (query.row_exprs.clone(), query.plan.purpose.clone());
            Summary::new(select.clone(), exprs, purpose, query.removal(), query.grouping())
        });
        let (rows, (ready, work, entries, moments)) =
            (vec![Rows::default(); query.stepped.sides.len()], Default::default());
        Self {
            setting,
            reached: TIME_MIN,
            summary,
            ready,
            emit_due: None,
            query,
            rows,
            work,
            entries,
            moments,
            is_open: false,
        }
    }

    /// Adds a row to the current step: the stored values from each side, or `None` for padding.
    #[inline]
    pub fn push(&mut self, role: Role, sides: &[Option<&[u8]>]) {
        self.rows.iter_mut().zip(sides).for_each(|(rows, row)| rows.push(row.unwrap_or_default()));
        self.work.roles.push(role);
        self.entries.push(self.moments.len() as u32);
        self.is_open = true;
    }

    /// Lets a row enter the aggregates again after a restore.
    pub fn restore(&mut self, sides: &[Option<&[u8]>]) {
        if self.query.has_groups() {
            self.push(Role::RESTORED, sides);
            self.end_due(0, &[], (0, 0));
        }
    }

    /// Frees a group that no window holds the rows of.
    pub fn forget_group(&mut self, key: &[u8]) {
        self.work.forgotten.push((self.entries.len(), key.into()));
    }

    /// Ends the step of an arrival.
    #[inline]
    pub fn end(&mut self, moment: Moment, place: &[u8]) {
        let place = if self.setting.is_placed { place } else { &[] };
        self.close(moment.arrival, (0, 0), |moments| moments.push(moment, |out| out.extend_from_slice(place)));
    }

    /// Ends a step that the clock caused.
    pub fn end_due(&mut self, due: i64, partition: &[u8], bounds: Bounds) {
        let query = self.setting.query;
        match self.setting.is_placed {
            true => self.close(due - 1, bounds, |moments| moments.push_due(due, partition, query)),
            false => {
                self.close(due - 1, bounds, |moments| moments.push(Moment { time: due - 1, arrival: due - 1 }, |_| {}))
            }
        }
    }

    /// Ends a step that the end of input caused.
    pub fn end_last(&mut self, partition: &[u8], number: usize) {
        let (time, query, name) =
            (self.reached, self.setting.query, [partition, &(number as u64).to_be_bytes()].concat());
        self.close(time, (0, 0), |moments| moments.push_after(time, i64::MAX, &name, query));
    }

    #[inline]
    fn close(&mut self, time: i64, bounds: Bounds, record: impl FnOnce(&mut Moments)) {
        if take(&mut self.is_open) {
            record(&mut self.moments);
            self.work.bounds.push(bounds);
            if let (Purpose::Emit(periods), None) = (&self.query.plan.purpose, self.emit_due) {
                self.emit_due = Some(periods.end(time));
            }
        }
        if self.entries.len() + self.work.forgotten.len() >= ROWS_MAX {
            self.flush();
        }
    }

    /// Evaluates the steps so far.
    pub fn flush(&mut self) {
        if self.entries.is_empty() && self.work.forgotten.is_empty() {
            return;
        }
        let columns = self.query.stepped.assemble(self.rows.iter().map(Rows::iter));
        self.rows.iter_mut().for_each(Rows::clear);
        let (batch, work) =
            (Batch::of_steps(columns, take(&mut self.entries), take(&mut self.moments)), take(&mut self.work));
        self.ready.push(match &mut self.summary {
            Some(summary) => summary.run(&batch, &work, &mut self.setting.tally),
            None if self.setting.is_ordered => batch.numbered(),
            None => batch,
        });
    }

    /// Reports the groups that have changed, for EMIT EVERY.
    pub fn emit(&mut self, due: i64) {
        self.flush();
        self.emit_due = None;
        self.ready.extend(self.summary.as_mut().map(|summary| summary.emit(due, &mut self.setting)));
    }
}
