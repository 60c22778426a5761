//! Summaries over windows that overlap. A row is aggregated once, into a pane; a running table adds each pane when
//! its first window closes and takes it back out after its last, so the cost does not depend on the overlap.
//!
//! Windows are numbered by their end. A pane's name gives its first window and how many follow.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use downpour_engine::operator::ThreadId;
use downpour_engine::state::{self, Changes, ColdStore, Entry, Grouping, Rows, Slot, State, Table};
use downpour_engine::time::{Clocks, Tick};
use downpour_engine::{Context, Operator};

use super::candidates::{Answer, Bounds, Groups};
use super::combiner::{Ruling, Verdict};
use super::panes::{export, merge, new_panes};
use super::parcel::Parcel;
use super::{Paused, Setting, by_pages};
use crate::aggregate::{Accumulators, Aggregate, Removal};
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

/// The groups of a window. They are rebuilt from the panes after a restore.
struct Running {
    table: Table<Accumulators>,
    /// By pane, the slots that it was added to and what was added, for as long as the table is all in memory.
    added: BTreeMap<i64, (Vec<Slot>, Rows)>,
}

impl Running {
    fn add(&mut self, name: i64, pane: &mut Table<Accumulators>) -> Result<(), Paused> {
        let remembers = !pane.is_spilled() && !self.table.is_spilled();
        by_pages(pane, |pane| {
            let groups = export(pane);
            let slots = merge(&mut self.table, &groups);
            self.added.extend(remembers.then_some((name, (slots, groups.rows))));
        })
    }

    fn subtract(&mut self, name: i64, pane: &mut Table<Accumulators>) -> Result<(), Paused> {
        let take_out = |table: &mut Table<Accumulators>, mut slots: Vec<Slot>, exported: &Rows| {
            table.values.merge_all(&slots, exported, -1);
            slots.retain(|&slot| table.values.rows[slot as usize] == 0);
            table.remove_all(&slots);
        };
        if let Some((slots, exported)) = self.added.remove(&name) {
            take_out(&mut self.table, slots, &exported);
            return Ok(());
        }
        by_pages(pane, |pane| {
            let (groups, mut slots) = (export(pane), Vec::new());
            self.table.slots(&groups.keys, 0..groups.keys.len(), &mut slots);
            take_out(&mut self.table, slots, &groups.rows);
        })
    }

    fn added_bytes(&self) -> usize {
        self.added.values().map(|(slots, exported)| exported.memory() + size_of_val(slots.as_slice())).sum()
    }
}

impl State for Running {
    fn load(&mut self, _: Entry<'_>) {}

    fn save(&mut self, _: &mut Changes, _: ThreadId) {}

    fn bytes(&self) -> usize {
        self.table.bytes() + self.added_bytes()
    }

    fn spillable_bytes(&self) -> usize {
        Some(self.table.spillable_bytes()).filter(|&bytes| bytes > 0).map_or(0, |bytes| bytes + self.added_bytes())
    }

    fn spill(&mut self, store: &ColdStore) {
        self.added.clear();
        self.table.spill(store);
    }
}

enum Task {
    Add(i64),
    Subtract(i64),
    Report,
}

pub struct Slide {
    setting: Setting,
    plan: Arc<Panes>,
    hopping: Hopping,
    panes: state::Panes<Accumulators>,
    /// It is the window numbered `window` once the tasks are done.
    running: Running,
    window: i64,
    tasks: VecDeque<Task>,
    /// That window's panes, by their last window.
    members: BTreeMap<i64, Vec<i64>>,
}

impl Slide {
    pub fn new(setting: Setting, plan: Arc<Panes>, hopping: Hopping) -> Self {
        let aggregates = &plan.select.aggregates;
        let (mut panes, mut table) =
            (new_panes(&plan.select), Table::new(Accumulators::new(aggregates, Removal::AnyOrder), Grouping::Key));
        if aggregates.iter().all(Aggregate::spills_while_sliding) {
            (panes, table) = (panes.spillable(), table.spillable());
        }
        let (added, tasks, members) = Default::default();
        Self { setting, panes, plan, hopping, running: Running { table, added }, window: i64::MIN, tasks, members }
    }

    /// Plans the way to a window, which has the panes from the name `first` on that have begun by then.
    fn move_to(&mut self, window: i64, first: i64) {
        let stride = stride(&self.hopping);
        for pane in self.panes.range(first..(window + 1) * stride) {
            self.tasks.push_back(Task::Add(pane));
            self.members.entry(pane.div_euclid(stride) + pane.rem_euclid(stride)).or_default().push(pane);
        }
        while let Some(leaving) = self.members.first_entry().filter(|entry| *entry.key() < window) {
            self.tasks.extend(leaving.remove().into_iter().map(Task::Subtract));
        }
        self.window = window;
    }

    fn do_tasks(&mut self, context: &mut Context<'_, Batch>) -> Result<(), Paused> {
        while let Some(task) = self.tasks.front() {
            match *task {
                Task::Add(pane) => self.running.add(pane, self.panes.open(pane))?,
                Task::Subtract(pane) => {
                    self.running.subtract(pane, self.panes.open(pane))?;
                    self.panes.remove(pane);
                }
                Task::Report => {
                    let bounds = self.bounds();
                    by_pages(&mut self.running.table, |table| {
                        let slots = table.values.occupied();
                        let mut groups = Groups { select: &self.plan.select, table, bounds };
                        groups.report(&slots, bounds.1, &mut self.setting, |batch| context.send(batch));
                    })?;
                }
            }
            self.tasks.pop_front();
        }
        Ok(())
    }

    /// Returns when the next window closes.
    fn close_windows(&mut self, tick: &Tick, context: &mut Context<'_, Batch>) -> Result<Option<i64>, Paused> {
        self.do_tasks(context)?;
        let Some(before) = self.setting.clock_before(context) else { return Ok(None) };
        let (clock, is_view) = (self.setting.clock, self.plan.purpose == Purpose::View);
        let now = if is_view { clock.reached(tick) } else { clock.time(&tick.clocks) };
        let mut next = self.next_window(self.hopping.ends.number(before).max(self.window));
        while let Some(window) = next.filter(|&window| self.hopping.ends.boundary(window) <= now) {
            self.move_to(window, window * stride(&self.hopping));
            self.tasks.extend((!is_view).then_some(Task::Report));
            self.do_tasks(context)?;
            next = self.next_window(window);
        }
        Ok(next.map(|window| self.hopping.ends.boundary(window)))
    }

    /// The next window after `closed` that may have rows.
    fn next_window(&self, closed: i64) -> Option<i64> {
        let stride = stride(&self.hopping);
        let waiting = || self.panes.range((closed + 1) * stride..).next().map(|pane| pane.div_euclid(stride));
        if self.members.is_empty() { waiting() } else { Some(closed + 1) }
    }

    fn bounds(&self) -> Bounds {
        // A view that has had no window has no groups either.
        let window = if self.window == i64::MIN { 0 } else { self.window };
        (self.hopping.starts.boundary(window), self.hopping.ends.boundary(window))
    }
}

impl Operator<Parcel, Batch> for Slide {
    fn accept(&mut self, _: usize, parcel: Parcel, _: &mut Context<'_, Batch>) {
        merge(self.panes.open(parcel.pane), &parcel.rows);
    }

    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, Batch>) {
        let next = self.close_windows(tick, context);
        self.setting.conclude(next, context);
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.panes);
        visit(&mut self.running);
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
        let mut groups = Groups { bounds: self.bounds(), select: &self.plan.select, table: &mut self.running.table };
        Answer::to(request, |request, answer| groups.answer(request, answer))
    }
}
