//! The steps of a query over one window.

use downpour_engine::state::State;
use downpour_formats::Type;

use super::record::{Arrival, Record, partitions};
use super::window::{Change, WindowState};
use super::{Prepared, Role, Stepper, Steps};
use crate::data::codec::{put_value, take_value};
use crate::plan::{Previous, Window};

pub struct Single {
    window: WindowState,
    change: Change,
    entering: Role,
    /// `None` if rows that leave change nothing.
    leaving: Option<Role>,
    /// For each `previous`: how far back, and the types of a row's values up to the one that it reads.
    previous: Vec<(usize, Vec<Type>)>,
}

impl Single {
    pub fn new(query: &Prepared, excludes_now: bool, previous: &[Previous]) -> Self {
        let (kind, has_groups) = (&query.plan.sides[0].window, query.has_groups());
        let is_summary = query.plan.select.as_ref().is_some_and(|select| select.is_summary);
        let (entering, leaving) = match () {
            () if kind.is_sorted() && is_summary => (Role::HELD_AFTER, Some(Role::RELEASED_AFTER)),
            () if kind.is_sorted() => (Role::HELD, Some(Role::RELEASED)),
            () if query.folds_sessions() => (Role::CLOSES, None),
            () if kind.is_transient() => (Role::PASSES, None),
            () if excludes_now => (Role::ENTERS_AFTER, Some(Role::LEAVES)),
            () => (Role::ENTERS, has_groups.then_some(Role::LEAVES)),
        };
        let mut window =
            WindowState::new(&query.plan.sides[0], leaving.is_some(), query.restores_in_parts(), &query.grouping());
        window.memory = previous.iter().map(|previous| previous.back).max().unwrap_or(0);
        window.keeps_only_ends = query.folds_sessions();
        let fields = &query.layout.sides[0];
        let up_to = |column| fields.iter().take_while(move |field| field.column <= column).map(|field| field.ty);
        let previous = previous.iter().map(|previous| (previous.back, up_to(previous.column).collect())).collect();
        Self { window, change: Change::default(), entering, leaving, previous }
    }

    /// The arrival's record, followed by the values of each `previous`.
    fn with_previous(&self, arrival: &Arrival) -> Vec<u8> {
        let mut record = arrival.record.0.to_vec();
        for (back, types) in &self.previous {
            let row = if *back == 0 { Some(arrival.record) } else { self.window.previous(arrival.partition, *back) };
            let value = row
                .map(Record::values)
                .and_then(|mut values| types.iter().fold(None, |_, &ty| take_value(ty, &mut values)));
            put_value(types[types.len() - 1], value, &mut record);
        }
        record
    }

    #[inline]
    fn step(&mut self, steps: &mut Steps) {
        let leaving = self.leaving.map(|role| if self.change.is_quiet { Role::DROPPED } else { role });
        let mut lists = [(&self.change.leave, leaving), (&self.change.enter, Some(self.entering))];
        // A sorted window may release the very row that has just entered.
        if self.window.kind.is_sorted() {
            lists.reverse();
        }
        for (rows, role) in lists.into_iter().filter_map(|(rows, role)| Some((rows, role?))) {
            rows.iter().for_each(|row| steps.push(role, &[Some(Record(row).values())]));
        }
        self.change.clear();
    }
}

impl Stepper for Single {
    fn warm(&self, arrivals: &[Arrival]) {
        self.window.warm(partitions(arrivals, 0));
    }

    fn arrive(&mut self, arrival: &Arrival, steps: &mut Steps) {
        if self.window.keeps_only_ends {
            steps.push(Role::HELD, &[Some(arrival.record.values())]);
        }
        self.window.make_room(arrival, &mut self.change);
        let extended = (!self.previous.is_empty()).then(|| self.with_previous(arrival));
        self.window.admit(arrival, extended.as_deref().map_or(arrival.record, Record), &mut self.change);
        self.step(steps);
    }

    fn next_due(&self, draining: bool) -> Option<i64> {
        self.window.next_due(draining)
    }

    fn fire(&mut self, due: i64, draining: bool, steps: &mut Steps) {
        self.window.warm_due(|_| {});
        for partition in self.window.take_due(due, draining) {
            self.window.fire(due, steps.reached, draining, &partition, &mut self.change);
            self.step(steps);
            steps.end_due(due, &partition, self.change.bounds);
        }
    }

    fn finish(&mut self, steps: &mut Steps) {
        for (number, partition) in self.window.unfinished().into_iter().enumerate() {
            self.window.finish(&partition, &mut self.change);
            self.step(steps);
            steps.end_last(&partition, if self.window.kind.is_sorted() { number } else { 0 });
        }
    }

    fn forget(&mut self, _: usize, partition: &[u8], steps: &mut Steps) {
        if self.window.kind == Window::Unbounded {
            return steps.forget_group(partition);
        }
        self.window.forget(partition, &mut self.change);
        self.change.is_quiet = true;
        self.step(steps);
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        self.window.state(visit);
    }

    fn restore_some(&mut self, clock: i64, steps: &mut Steps) -> bool {
        self.window.restore_some(clock, |row| self.leaving.iter().for_each(|_| steps.restore(&[Some(row.values())])))
    }
}
