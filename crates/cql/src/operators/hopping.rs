//! Summaries over windows that overlap. A row is aggregated once, into a pane; a running table adds each pane when
//! its first window closes and takes it back out after its last, so the cost does not depend on the overlap.
//!
//! Windows are numbered by their end. A pane's name gives its first window and how many follow.

use std::collections::BTreeMap;
use std::sync::Arc;

use downpour_engine::state::{self, Grouping, Rows, Slot, State, Table};
use downpour_engine::time::{Clocks, Tick};
use downpour_engine::{Context, Operator};

use super::candidates::{Answer, Groups};
use super::combiner::{Ruling, Verdict};
use super::panes::{export, merge, new_panes};
use super::parcel::Parcel;
use super::{Derived, Setting};
use crate::aggregate::{Accumulators, Removal};
use crate::data::{Batch, Moment, TIME_MAX};
use crate::plan::{Hopping, Panes, Purpose};

/// More than the windows that a row can be in, even where a change of offset lengthens them.
fn stride(hopping: &Hopping) -> i64 {
    hopping.length / hopping.ends.period + 3
}

/// Whether every pane of these windows has a name.
pub fn is_representable(hopping: &Hopping) -> bool {
    ((TIME_MAX + 2 * hopping.length) / hopping.ends.period + 2).checked_mul(stride(hopping)).is_some()
}

/// A row joins the windows that hold its time and have not closed by its arrival.
pub fn ruling(hopping: &Hopping, Moment { time, arrival }: Moment) -> Ruling {
    let Hopping { ends, starts, .. } = hopping;
    let (own, first, last) = (ends.number(time) + 1, ends.number(arrival) + 1, starts.number(time));
    let verdict = match () {
        () if first <= last => Verdict::Pane(first * stride(hopping) + last - first),
        () if own <= last => Verdict::Late(ends.boundary(last)),
        () => Verdict::Outside,
    };
    let times = starts.boundary(last).max(ends.boundary(own - 1))..starts.boundary(last + 1).min(ends.boundary(own));
    Ruling { verdict, times, arrivals: ends.boundary(first - 1)..ends.boundary(first) }
}

/// When a pane's first window closes.
pub fn due(hopping: &Hopping, pane: i64) -> i64 {
    hopping.ends.boundary(pane.div_euclid(stride(hopping)))
}

/// A pane as it was added to the running table.
struct Added {
    pane: i64,
    slots: Vec<Slot>,
    exported: Rows,
}

pub struct Slide {
    setting: Setting,
    plan: Arc<Panes>,
    hopping: Hopping,
    panes: state::Panes<Accumulators>,
    /// The groups of the window numbered `window`. It is rebuilt from the panes, as is `added`.
    running: Table<Accumulators>,
    window: i64,
    /// By their last window.
    added: BTreeMap<i64, Vec<Added>>,
}

impl Slide {
    pub fn new(setting: Setting, plan: Arc<Panes>, hopping: Hopping) -> Self {
        let running = Table::new(Accumulators::new(&plan.select.aggregates, Removal::AnyOrder), Grouping::Key);
        Self { setting, panes: new_panes(&plan.select), plan, hopping, running, window: 0, added: BTreeMap::new() }
    }

    /// Makes the running table that of a window, by adding the panes from the name `first` on that are part of it.
    fn move_to(&mut self, window: i64, first: i64) {
        let stride = stride(&self.hopping);
        for pane in self.panes.range(first..(window + 1) * stride).collect::<Vec<_>>() {
            let groups = export(self.panes.open(pane));
            let added = Added { pane, slots: merge(&mut self.running, &groups), exported: groups.rows };
            self.added.entry(pane.div_euclid(stride) + pane.rem_euclid(stride)).or_default().push(added);
        }
        while let Some(leaving) = self.added.first_entry().filter(|entry| *entry.key() < window) {
            for Added { pane, mut slots, exported } in leaving.remove() {
                self.panes.remove(pane);
                self.running.values.merge_all(&slots, &exported, -1);
                slots.retain(|&slot| self.running.values.rows[slot as usize] == 0);
                self.running.remove_all(&slots);
            }
        }
        self.window = window;
    }

    /// The next window after `closed` that may have rows.
    fn next_window(&self, closed: i64) -> Option<i64> {
        let stride = stride(&self.hopping);
        let waiting = || self.panes.range((closed + 1) * stride..).next().map(|pane| pane.div_euclid(stride));
        if self.added.is_empty() { waiting() } else { Some(closed + 1) }
    }

    fn groups(&mut self) -> (Groups<'_>, &mut Setting) {
        let bounds = (self.hopping.starts.boundary(self.window), self.hopping.ends.boundary(self.window));
        (Groups { select: &self.plan.select, table: &mut self.running, bounds }, &mut self.setting)
    }
}

impl Operator<Parcel, Batch> for Slide {
    fn accept(&mut self, _: usize, parcel: Parcel, _: &mut Context<'_, Batch>) {
        merge(self.panes.open(parcel.pane), &parcel.rows);
    }

    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, Batch>) {
        let Some(before) = self.setting.clock_before(context) else { return };
        let (clock, is_view) = (self.setting.clock, self.plan.purpose == Purpose::View);
        let now = if is_view { clock.reached(tick) } else { clock.time(&tick.clocks) };
        let mut next = self.next_window(self.hopping.ends.number(before));
        while let Some(window) = next.filter(|&window| self.hopping.ends.boundary(window) <= now) {
            self.move_to(window, window * stride(&self.hopping));
            if !is_view {
                let (mut groups, setting) = self.groups();
                let slots = groups.table.values.occupied();
                groups.report(&slots, groups.bounds.1, setting, |batch| context.send(batch));
            }
            next = self.next_window(window);
        }
        self.setting.tally.report(context);
        self.setting.wake_at(next.map(|window| self.hopping.ends.boundary(window)), context);
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.panes);
        let added = self.added.values().flatten().map(|added| added.exported.memory() + added.slots.len() * 4);
        visit(&mut Derived(self.running.bytes() + added.sum::<usize>()));
    }

    fn restored(&mut self, clocks: &Clocks) {
        // After the end of input only a view has panes, and the last of its windows is the first that one leaves in.
        let stride = stride(&self.hopping);
        let window = match self.setting.clock.time(clocks) {
            i64::MAX => self.panes.range(..).map(|pane| pane.div_euclid(stride) + pane.rem_euclid(stride)).min(),
            time => Some(self.hopping.ends.number(time)),
        };
        window.into_iter().for_each(|window| self.move_to(window, i64::MIN));
    }

    fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        Answer::to(request, |request, answer| self.groups().0.answer(request, answer))
    }
}
