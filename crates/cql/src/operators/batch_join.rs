//! Joins two equal clock batches. Rows wait unsorted, and are paired by a hash join when their window closes.

use std::sync::Arc;

use downpour_cql_expr::Expr;
use downpour_engine::operator::ThreadId;
use downpour_engine::state::{Bags, Grouping, KeyGroup, KeyIndex, KeyedRows, Slot, State};
use downpour_engine::time::Tick;
use downpour_engine::{Context, Operator, Routed};

use super::Setting;
use super::combiner::{BLOCK_ROWS, Ruling, sort_into_panes};
use super::layout::Layout;
use super::parcel::{Parcel, Router};
use crate::data::Batch;
use crate::data::codec::{Encoder, NULL_KEY};
use crate::plan::BatchJoin;

const PIECE_ROWS: usize = 4 << 10;
/// A window that is on disk is joined so much at a time, by key groups.
const PART_BYTES: usize = 4 << 20;
const NONE: u32 = u32::MAX;

/// Sends one side's rows to the threads that own their keys.
pub struct Scatter {
    setting: Setting,
    plan: Arc<BatchJoin>,
    side: usize,
    /// The key, and then the columns that are kept.
    exprs: Vec<Expr>,
    router: Router,
    encoded: KeyedRows,
}

impl Scatter {
    pub fn new(setting: Setting, plan: Arc<BatchJoin>, side: usize, layout: &Layout, thread: ThreadId) -> Self {
        let exprs = plan.keys[side].iter().chain(layout.stored(side)).cloned().collect();
        Self { setting, plan, side, exprs, router: Router::new(thread), encoded: KeyedRows::default() }
    }
}

impl Operator<Batch, Routed<Parcel>> for Scatter {
    fn accept(&mut self, _: usize, batch: Batch, context: &mut Context<'_, Routed<Parcel>>) {
        let (plan, clock) = (&*self.plan, self.setting.clock.time(context.clocks()));
        let batch = self.setting.tally.project(&batch, &self.exprs);
        let (keys, stored) = batch.columns.split_at(plan.keys[self.side].len());
        let (keys, stored, encoded) = (Encoder::new(keys), Encoder::new(stored), &mut self.encoded);
        for (pane, rows) in
            sort_into_panes(&batch, clock, &mut self.setting, |moment| Ruling::batch(&plan.calendar, moment))
        {
            for rows in rows.chunks(BLOCK_ROWS) {
                keys.join_keys(rows, &mut encoded.keys);
                stored.rows(rows, &mut encoded.rows);
                self.router.push_all(encoded);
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
    layout: Layout,
    index: KeyIndex,
    /// In such a window, the first key group that has not been joined.
    next_group: u16,
}

impl Pair {
    pub fn new(setting: Setting, plan: Arc<BatchJoin>, layout: &Layout) -> Self {
        let sides = [(); 2].map(|()| Bags::new(Grouping::Key).spillable());
        Self { setting, plan, sides, layout: layout.clone(), index: KeyIndex::default(), next_group: 0 }
    }

    fn join<'a>(&mut self, due: i64, [left, right]: &'a [Vec<KeyedRows>; 2], context: &mut Context<'_, Batch>) {
        self.index.clear();
        // The right rows of each key form a chain, from the key's slot.
        let (mut heads, mut slots) = (Vec::new(), Vec::<Slot>::new());
        let mut chained = Vec::<(&[u8], u32)>::with_capacity(right.iter().map(|batch| batch.keys.len()).sum());
        for KeyedRows { keys, rows } in right {
            self.index.intern_all(keys, 0..keys.len(), &mut slots);
            heads.resize(self.index.slot_count(), NONE);
            for (&slot, row) in slots.iter().zip(rows.iter()) {
                chained.push((row, std::mem::replace(&mut heads[slot as usize], chained.len() as u32)));
            }
        }
        let mut send = |pairs: &mut Vec<[&[u8]; 2]>, least: usize| {
            if pairs.len() >= least {
                let columns = self.layout.assemble([0, 1].map(|side| pairs.iter().map(move |pair| pair[side])));
                context.send(Batch::due(columns, pairs.len(), due, self.setting.query));
                pairs.clear();
            }
        };
        // Follows many chains a link at a time, so that no load waits for another and no branch for a load.
        let mut follow = |links: &mut Vec<(&'a [u8], u32)>, pairs: &mut Vec<[&'a [u8]; 2]>| {
            while !links.is_empty() {
                let mut kept = 0;
                for at in 0..links.len() {
                    let (left, link) = links[at];
                    let (right, next) = chained.get(link as usize).copied().unwrap_or((&[], NONE));
                    pairs.push([left, right]);
                    links[kept] = (left, next);
                    kept += usize::from(next != NONE);
                }
                links.truncate(kept);
                send(pairs, PIECE_ROWS);
            }
        };
        let (null, [keeps_left, keeps_right]) = (self.index.find(NULL_KEY), self.plan.preserved);
        let (mut is_matched, mut links, mut pairs) = (vec![false; heads.len() + 1], Vec::new(), Vec::new());
        heads.push(NONE);
        for KeyedRows { keys, rows } in left {
            self.index.find_all(keys, &mut slots);
            links.resize(slots.len(), (&[][..], NONE));
            let mut kept = 0;
            for (&slot, row) in slots.iter().zip(rows.iter()) {
                let slot = (if Some(slot) == null { usize::MAX } else { slot as usize }).min(heads.len() - 1);
                is_matched[slot] = true;
                links[kept] = (row, heads[slot]);
                kept += usize::from(keeps_left | (heads[slot] != NONE));
            }
            links.truncate(kept);
            follow(&mut links, &mut pairs);
        }
        if keeps_right {
            let unmatched = heads.iter().zip(is_matched).filter(|&(&head, is_matched)| head != NONE && !is_matched);
            follow(&mut unmatched.map(|(&head, _)| (&[][..], head)).collect(), &mut pairs);
        }
        send(&mut pairs, 1);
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
            let spilled: usize = self.sides.iter().map(|side| side.spilled_bytes(due)).sum();
            if spilled > 0 && usize::from(self.next_group) < KeyGroup::COUNT {
                let first = self.next_group;
                self.next_group += KeyGroup::COUNT.div_ceil(spilled / PART_BYTES + 2) as u16;
                let sides = self.sides.each_mut().map(|side| vec![side.take_groups(due, first..self.next_group)]);
                self.join(due, &sides, context);
                return context.pause();
            }
            self.next_group = 0;
            let sides = self.sides.each_mut().map(|side| side.take(due));
            self.join(due, &sides, context);
        }
        self.setting.wake_at(self.next_due(), context);
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        self.sides.iter_mut().for_each(|side| visit(side));
    }
}
