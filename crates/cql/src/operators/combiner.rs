//! Aggregates on the thread that read the rows, so that only one row for each group crosses the exchange.
//!
//! What it holds is in no checkpoint: it sends everything on at each cut.

use std::collections::BTreeMap;
use std::sync::Arc;

use downpour_cql_expr::Expr;
use downpour_engine::operator::ThreadId;
use downpour_engine::state::{KeyIndex, KeyedRows, Rows, Slot, Values};
use downpour_engine::time::Tick;
use downpour_engine::{Context, Operator, Routed};

use super::parcel::{Parcel, Router};
use super::{Setting, hopping};
use crate::aggregate::{Accumulators, Removal};
use crate::data::codec::Encoder;
use crate::data::{Batch, Calendar, Moment};
use crate::plan::{PaneWindow, Panes, Purpose};

/// Past this many groups a combiner sends what it has. More would save little and miss the cache more.
const GROUPS_MAX: usize = 1 << 20;
/// A thread with time to spare sends what it has at this many, so that no cut finds more.
const RELAXED_GROUPS_MAX: usize = 512;
/// Keys are encoded so many at a time, so that they are still in cache when they are looked up.
pub const BLOCK_ROWS: usize = 1024;

/// Where a row belongs.
#[derive(Clone, Copy)]
pub enum Verdict {
    Pane(i64),
    /// Its last window closed at this time.
    Late(i64),
    /// It falls between two windows.
    Outside,
}

/// A verdict, and the times and arrivals for which it holds.
#[derive(Clone)]
pub struct Ruling {
    pub verdict: Verdict,
    pub times: std::ops::Range<i64>,
    pub arrivals: std::ops::Range<i64>,
}

const ALWAYS: std::ops::Range<i64> = i64::MIN..i64::MAX;

impl Ruling {
    #[inline(always)]
    fn covers(&self, time: i64, arrival: i64) -> bool {
        (self.times.start <= time)
            & (time < self.times.end)
            & (self.arrivals.start <= arrival)
            & (arrival < self.arrivals.end)
    }

    /// For batches, which are named by their end.
    pub fn batch(calendar: &Calendar, Moment { time, arrival }: Moment) -> Self {
        let (start, end) = calendar.interval(time);
        let (verdict, arrivals) =
            if arrival < end { (Verdict::Pane(end), i64::MIN..end) } else { (Verdict::Late(end), end..i64::MAX) };
        Self { verdict, times: start..end, arrivals }
    }

    fn of(plan: &Panes, moment: Moment) -> Self {
        let mut ruling = match &plan.window {
            PaneWindow::Unbounded if let Some(length) = plan.retain => {
                let start = moment.arrival.div_euclid(length) * length;
                Self { verdict: Verdict::Pane(start + length), times: ALWAYS, arrivals: start..start + length }
            }
            PaneWindow::Unbounded => Self { verdict: Verdict::Pane(i64::MAX), times: ALWAYS, arrivals: ALWAYS },
            PaneWindow::Batch(calendar) => Self::batch(calendar, moment),
            PaneWindow::Hopping(hopping) => return hopping::ruling(hopping, moment),
        };
        if let (Purpose::Emit(periods), Verdict::Pane(pane)) = (&plan.purpose, &mut ruling.verdict) {
            let (start, end) = periods.interval(moment.arrival);
            *pane = end.min(*pane);
            ruling.arrivals = start..*pane;
        }
        ruling
    }
}

/// The rows of a batch by pane. Late rows become dead letters.
pub fn sort_into_panes(
    batch: &Batch,
    clock: i64,
    setting: &mut Setting,
    rule: impl Fn(Moment) -> Ruling,
) -> Vec<(i64, Vec<u32>)> {
    let rule = |time, arrival: i64| rule(Moment { time, arrival: arrival.max(clock) });
    let Some([least, most]) = batch.extent() else { return Vec::new() };
    let first = rule(least.time, least.arrival);
    if let (Verdict::Pane(pane), true) = (first.verdict, first.covers(most.time, most.arrival.max(clock))) {
        return vec![(pane, (0..batch.rows as u32).collect())];
    }
    let [times, arrivals] = batch.moments();
    let moments = times.iter().zip(&*arrivals).map(|(&time, &arrival)| (time, arrival.max(clock)));
    // Disorder near a boundary switches between two rulings, so the last two are remembered, each with its rows.
    let mut panes = BTreeMap::<i64, Vec<u32>>::new();
    let mut recent = [(first.clone(), Vec::new()), (first, Vec::new())];
    let mut settle = |(ruling, rows): &mut (Ruling, Vec<u32>)| match ruling.verdict {
        _ if rows.is_empty() => {}
        Verdict::Pane(pane) => panes.entry(pane).or_default().append(rows),
        Verdict::Outside => setting.tally.filtered += rows.drain(..).len(),
        Verdict::Late(closed) => rows.drain(..).map(|row| row as usize).for_each(|row| {
            setting.tally.reject_late(batch, row, closed, arrivals[row].max(clock));
        }),
    };
    for (row, (time, arrival)) in moments.enumerate() {
        let is_older = recent[1].0.covers(time, arrival) & !recent[0].0.covers(time, arrival);
        if !(is_older | recent[0].0.covers(time, arrival)) {
            settle(&mut recent[1]);
            recent[1].0 = rule(time, arrival);
            recent.swap(0, 1);
        }
        recent[usize::from(is_older)].1.push(row as u32);
    }
    recent.iter_mut().rev().for_each(settle);
    panes.into_iter().collect()
}

struct Partial {
    index: KeyIndex,
    accumulators: Accumulators,
}

pub struct Combiner {
    setting: Setting,
    plan: Arc<Panes>,
    /// The keys, and then the aggregates' arguments.
    exprs: Vec<Expr>,
    partials: BTreeMap<i64, Partial>,
    spare: Vec<Partial>,
    groups: usize,
    router: Router,
    exported: KeyedRows,
    keys: Rows,
    slots: Vec<Slot>,
}

impl Combiner {
    pub fn new(setting: Setting, plan: Arc<Panes>, thread: ThreadId) -> Self {
        let (partials, spare, exported, keys, slots) = Default::default();
        Self {
            setting,
            exprs: plan.select.row_exprs(),
            plan,
            partials,
            spare,
            groups: 0,
            router: Router::new(thread),
            exported,
            keys,
            slots,
        }
    }

    /// When the first window that a pane is part of closes.
    fn due(&self, pane: i64) -> i64 {
        if let PaneWindow::Hopping(hopping) = &self.plan.window { hopping::due(hopping, pane) } else { pane }
    }

    fn send_until(&mut self, time: i64, context: &mut Context<'_, Routed<Parcel>>) {
        while self.partials.first_key_value().is_some_and(|(&pane, _)| self.due(pane) <= time) {
            let (pane, mut partial) = self.partials.pop_first().expect("just seen");
            for (block, first) in (1..).zip((0..partial.index.slot_count()).step_by(BLOCK_ROWS)) {
                let slots = first as Slot..partial.index.slot_count().min(first + BLOCK_ROWS) as Slot;
                partial.accumulators.export_all(&partial.index, slots, &mut self.exported);
                self.router.push_all(&self.exported);
                if block % 16 == 0 {
                    self.router.send(pane, context);
                }
            }
            self.router.send(pane, context);
            self.groups -= partial.index.len();
            if self.spare.len() < if partial.index.bytes() < 32 << 10 { 256 } else { 4 } {
                partial.index.clear();
                partial.accumulators.resize(0);
                self.spare.push(partial);
            }
        }
    }
}

impl Operator<Batch, Routed<Parcel>> for Combiner {
    fn accept(&mut self, _: usize, batch: Batch, context: &mut Context<'_, Routed<Parcel>>) {
        let (plan, clock) = (&*self.plan, self.setting.clock.time(context.clocks()));
        let batch = self.setting.tally.project(&batch, &self.exprs);
        let (keys, arguments) = batch.columns.split_at(plan.select.keys.len());
        let encoder = Encoder::new(keys);
        for (pane, rows) in sort_into_panes(&batch, clock, &mut self.setting, |moment| Ruling::of(plan, moment)) {
            let Partial { index, accumulators } = self.partials.entry(pane).or_insert_with(|| {
                self.spare.pop().unwrap_or_else(|| Partial {
                    index: KeyIndex::default(),
                    accumulators: Accumulators::new(&plan.select.aggregates, Removal::Never),
                })
            });
            self.groups -= index.len();
            for rows in rows.chunks(BLOCK_ROWS) {
                if keys.is_empty() {
                    self.slots = vec![index.intern(&[]); rows.len()];
                } else {
                    encoder.keys(rows, &mut self.keys);
                    index.intern_all(&self.keys, 0..rows.len(), &mut self.slots);
                }
                accumulators.resize(index.slot_count());
                accumulators.add(arguments, rows, &self.slots);
            }
            self.groups += index.len();
        }
        self.setting.tally.report(context);
        let bytes = || self.partials.values().map(|partial| partial.index.bytes() + partial.accumulators.bytes()).sum();
        if context.room_bytes().is_some_and(|room| room < bytes()) {
            self.send_until(i64::MAX, context);
            self.spare.clear();
        } else if self.groups > if context.is_relaxed() { RELAXED_GROUPS_MAX } else { GROUPS_MAX } {
            self.send_until(i64::MAX, context);
        }
    }

    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, Routed<Parcel>>) {
        self.send_until(if tick.cut { i64::MAX } else { self.setting.clock.time(&tick.clocks) }, context);
        let due = self.partials.keys().next().map(|&pane| self.due(pane));
        self.setting.wake_at(due.filter(|_| self.plan.purpose != Purpose::View), context);
    }
}
