//! Rows that wait for the clock. Each parcel is in order already, so they are merged and never sorted.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use downpour_engine::Data;
use downpour_engine::state::cache::BLOCK;
use downpour_engine::state::{Bags, Grouping, KeyedRows, State};
use downpour_engine::time::Mark;

use super::record::Arrival;
use crate::data::read_place_mark;
use crate::operators::{Derived, Paused};

/// Rows in the order of their places, from `next` on.
struct Run {
    rows: Box<KeyedRows>,
    next: usize,
    /// The start of the next row's place.
    head: (Mark, u64),
    is_saved: bool,
}

impl Run {
    fn new(rows: KeyedRows, is_saved: bool) -> Self {
        Self { head: read_place_mark(Arrival::place(rows.rows.get(0))), rows: Box::new(rows), next: 0, is_saved }
    }

    #[inline]
    fn place(&self) -> &[u8] {
        Arrival::place(self.rows.rows.get(self.next))
    }

    fn rest(&self) -> KeyedRows {
        let mut rest = KeyedRows::default();
        for row in self.next..self.rows.keys.len() {
            rest.keys.push_from(&self.rows.keys, row);
            rest.rows.push_from(&self.rows.rows, row);
        }
        rest
    }
}

/// The run with the earliest row is the greatest.
impl Ord for Run {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.head.cmp(&self.head).then_with(|| other.place().cmp(self.place()))
    }
}

impl PartialOrd for Run {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Run {}

/// What rows are given to once they are in order.
pub trait Taker {
    /// Shows a block of rows that will come soon, though perhaps among others.
    fn warm<'a>(&self, arrivals: impl Iterator<Item = Arrival<'a>>);

    fn arrive(&mut self, arrival: &Arrival);
}

pub struct Runs {
    runs: BinaryHeap<Run>,
    has_unsaved: bool,
    /// A copy of the rows that were waiting at a cut, by the time of the last in their run. Those that have been
    /// taken since are told by the clock.
    saved: Bags,
}

impl Runs {
    pub fn new(grouping: Grouping) -> Self {
        Self { runs: BinaryHeap::new(), has_unsaved: false, saved: Bags::new(grouping) }
    }

    pub fn add(&mut self, rows: KeyedRows) {
        self.has_unsaved = true;
        self.runs.push(Run::new(rows, false));
    }

    /// The time of the earliest row.
    pub fn next_time(&self) -> Option<i64> {
        self.runs.peek().map(|run| run.head.0.time)
    }

    /// Takes the rows up to `mark`, in order, or pauses after `rows_max` of them.
    #[inline]
    pub fn take(&mut self, mark: Mark, mut rows_max: usize, taker: &mut impl Taker) -> Result<(), Paused> {
        while let Some(mut run) = self.runs.peek_mut().filter(|run| run.head.0 <= mark) {
            rows_max = rows_max.checked_sub(1).ok_or(Paused)?;
            let arrival = |row| Arrival::read(run.rows.keys.get(row), run.rows.rows.get(row));
            if run.next.is_multiple_of(BLOCK) {
                taker.warm((run.next..run.rows.keys.len()).take(BLOCK).map(arrival));
            }
            taker.arrive(&arrival(run.next));
            if run.next + 1 == run.rows.keys.len() {
                PeekMut::pop(run);
                continue;
            }
            run.next += 1;
            run.head = read_place_mark(run.place());
            // A few rows that are far ahead must not keep all the others in memory.
            if run.head.0 > mark && (run.rows.keys.len() - run.next) * 8 < run.next {
                *run = Run::new(run.rest(), run.is_saved);
            }
        }
        while let Some(pane) = self.saved.first().filter(|&pane| pane < mark.time || mark == Mark::END) {
            self.saved.take(pane);
        }
        Ok(())
    }

    /// Puts the waiting rows where a checkpoint finds them.
    pub fn save(&mut self) {
        if std::mem::take(&mut self.has_unsaved) {
            let mut runs = std::mem::take(&mut self.runs).into_vec();
            for run in runs.iter_mut().filter(|run| !run.is_saved) {
                let last = run.rows.rows.get(run.rows.keys.len() - 1);
                self.saved.add(read_place_mark(Arrival::place(last)).0.time, run.rest());
                run.is_saved = true;
            }
            self.runs = runs.into();
        }
    }

    pub fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.saved);
        visit(&mut Derived(self.runs.iter().map(|run| run.rows.bytes()).sum()));
    }

    /// `mark` is the clock of the checkpoint.
    pub fn restored(&mut self, mark: Mark) {
        for KeyedRows { keys, rows } in self.saved.batches() {
            let waits = |&row: &usize| read_place_mark(Arrival::place(rows.get(row))).0 > mark;
            let (mut order, mut run): (Vec<usize>, _) = ((0..keys.len()).filter(waits).collect(), KeyedRows::default());
            order.sort_by_key(|&row| Arrival::place(rows.get(row)));
            for row in order {
                run.keys.push_from(keys, row);
                run.rows.push_from(rows, row);
            }
            self.runs.extend((!run.keys.is_empty()).then(|| Run::new(run, true)));
        }
    }
}
