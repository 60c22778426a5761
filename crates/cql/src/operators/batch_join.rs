//! Joins two equal clock batches. Rows wait unsorted, and are paired by a hash join when their window closes.

use std::sync::Arc;

use downpour_cql_expr::Expr;
use downpour_engine::operator::ThreadId;
use downpour_engine::state::{Bags, Grouping, KeyGroup, KeyIndex, KeyedRows, Slot, State};
use downpour_engine::time::Tick;
use downpour_engine::{Context, Operator, Routed};

use super::Setting;
use super::combiner::{Ruling, sort_into_panes};
use super::layout::{Assembler, Layout};
use super::parcel::{Parcel, Router};
use crate::data::Batch;
use crate::data::codec::{Encoder, NULL_KEY};
use crate::plan::BatchJoin;

const PIECE_ROWS: usize = 8 << 10;
const NONE: u32 = u32::MAX;

/// Sends one side's rows to the threads that own their keys.
pub struct Scatter {
    setting: Setting,
    plan: Arc<BatchJoin>,
    side: usize,
    /// The key, and then the columns that are kept.
    exprs: Vec<Expr>,
    router: Router,
}

impl Scatter {
    pub fn new(setting: Setting, plan: Arc<BatchJoin>, side: usize, layout: &Layout, thread: ThreadId) -> Self {
        let exprs = plan.keys[side].iter().chain(layout.stored(side)).cloned().collect();
        Self { setting, plan, side, exprs, router: Router::new(thread) }
    }
}

impl Operator<Batch, Routed<Parcel>> for Scatter {
    fn accept(&mut self, _: usize, batch: Batch, context: &mut Context<'_, Routed<Parcel>>) {
        let (plan, clock) = (&*self.plan, self.setting.clock.time(context.clocks()));
        let batch = self.setting.tally.project(&batch, &self.exprs);
        let (keys, stored) = batch.columns.split_at(plan.keys[self.side].len());
        let (keys, stored, mut key) = (Encoder::new(keys), Encoder::new(stored), Vec::new());
        for (pane, rows) in
            sort_into_panes(&batch, clock, &mut self.setting, |moment| Ruling::batch(&plan.calendar, moment))
        {
            for row in rows.unwrap_or_else(|| (0..batch.rows as u32).collect()) {
                key.clear();
                keys.put_join_key(row as usize, &mut key);
                if plan.preserved[self.side] || key != NULL_KEY {
                    self.router.push(KeyGroup::of(&key), &key, |out| stored.put(row as usize, out));
                } else {
                    self.setting.tally.filtered += 1;
                }
            }
            self.router.send(pane, context);
        }
        self.setting.tally.report(context);
    }

    fn end_epoch(&mut self, _: &Tick, _: &mut Context<'_, Routed<Parcel>>) {}
}

pub struct Pair {
    setting: Setting,
    plan: Arc<BatchJoin>,
    sides: [Bags; 2],
    assembler: Assembler,
    index: KeyIndex,
}

impl Pair {
    pub fn new(setting: Setting, plan: Arc<BatchJoin>, layout: &Layout) -> Self {
        let sides = [Bags::new(Grouping::Key), Bags::new(Grouping::Key)];
        Self { setting, plan, sides, assembler: Assembler::new(layout), index: KeyIndex::default() }
    }

    fn join(&mut self, due: i64, [left, right]: &[Vec<KeyedRows>; 2], context: &mut Context<'_, Batch>) {
        self.index.clear();
        // The right rows of each key form a chain, from the key's slot.
        let (mut heads, mut chained, mut slots) = (Vec::new(), Vec::<(&[u8], u32)>::new(), Vec::<Slot>::new());
        for KeyedRows { keys, rows } in right {
            self.index.intern_all(keys, 0..keys.len(), &mut slots);
            heads.resize(self.index.slot_count(), NONE);
            for (&slot, row) in slots.iter().zip(rows.iter()) {
                chained.push((row, std::mem::replace(&mut heads[slot as usize], chained.len() as u32)));
            }
        }
        let chain = |head: u32| std::iter::successors(chained.get(head as usize), |link| chained.get(link.1 as usize));
        let null = self.index.find(NULL_KEY);
        let (assembler, query) = (&mut self.assembler, self.setting.query);
        let mut flush = |assembler: &mut Assembler| {
            let (columns, rows) = assembler.finish();
            context.send(Batch::due(columns, rows, due, query));
        };
        let mut emit = |pair: [Option<&[u8]>; 2]| {
            assembler.push(&pair);
            if assembler.rows() >= PIECE_ROWS {
                flush(assembler);
            }
        };
        let mut is_matched = vec![false; heads.len()];
        for KeyedRows { keys, rows } in left {
            self.index.intern_all(keys, 0..keys.len(), &mut slots);
            for (&slot, row) in slots.iter().zip(rows.iter()) {
                match heads.get(slot as usize).filter(|_| Some(slot) != null) {
                    Some(&head) => {
                        is_matched[slot as usize] = true;
                        chain(head).for_each(|link| emit([Some(row), Some(link.0)]));
                    }
                    None if self.plan.preserved[0] => emit([Some(row), None]),
                    None => {}
                }
            }
        }
        if self.plan.preserved[1] {
            let unmatched = heads.iter().zip(is_matched).filter(|(_, is_matched)| !is_matched);
            unmatched.flat_map(|(&head, _)| chain(head)).for_each(|link| emit([None, Some(link.0)]));
        }
        if assembler.rows() > 0 {
            flush(assembler);
        }
    }

    fn next_due(&self) -> Option<i64> {
        self.sides.iter().filter_map(Bags::first).min()
    }
}

impl Operator<Parcel, Batch> for Pair {
    fn accept(&mut self, side: usize, parcel: Parcel, _: &mut Context<'_, Batch>) {
        self.sides[side].add(parcel.pane, parcel.rows);
    }

    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, Batch>) {
        while let Some(due) = self.next_due().filter(|&due| due <= self.setting.clock.time(&tick.clocks)) {
            let sides = self.sides.each_mut().map(|side| side.take(due));
            self.join(due, &sides, context);
        }
        self.setting.wake_at(self.next_due(), context);
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        self.sides.iter_mut().for_each(|side| visit(side));
    }
}
