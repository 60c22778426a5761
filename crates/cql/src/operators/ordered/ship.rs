//! Encodes one side's rows for an ordered query. Late rows stop here, while their records are still at hand.

use std::sync::Arc;

use downpour_cql_expr::Expr;
use downpour_engine::dead_letter::Kind;
use downpour_engine::operator::ThreadId;
use downpour_engine::state::{KeyGroup, Rows};
use downpour_engine::time::Tick;
use downpour_engine::{Context, Operator, Routed};
use downpour_formats::Type;

use super::Prepared;
use super::contenders::Contenders;
use super::record::{Arrival, Record};
use crate::data::codec::{Encoder, put_sortable};
use crate::data::{Batch, Moment, Reader};
use crate::operators::Setting;
use crate::operators::input::{bad_time, times};
use crate::operators::parcel::{Parcel, Router};
use crate::plan::{Logic, Window};

pub struct Ship {
    setting: Setting,
    query: Arc<Prepared>,
    side: usize,
    exprs: Vec<Expr>,
    contenders: Option<Contenders>,
    router: Router,
    /// The stored values, partition and join key of each row. They are kept for their memory.
    encoded: [Rows; 3],
}

impl Ship {
    pub fn new(setting: Setting, query: Arc<Prepared>, side: usize, thread: ThreadId) -> Self {
        let exprs = query.shipped(side).cloned().chain([Expr::column(query.widths[side], Type::Boolean)]).collect();
        Self {
            setting,
            contenders: Contenders::of(&query),
            query,
            side,
            exprs,
            router: Router::new(thread),
            encoded: Default::default(),
        }
    }
}

impl Operator<Batch, Routed<Parcel>> for Ship {
    fn accept(&mut self, _: usize, mut batch: Batch, context: &mut Context<'_, Routed<Parcel>>) {
        batch.enter(self.setting.query);
        let (query, Setting { tally, clock, .. }) = (&*self.query, &mut self.setting);
        let (side, clock, stored) =
            (&query.plan.sides[self.side], clock.time(context.clocks()), query.layout.stored(self.side).count());
        // A table's batch has one more column if it has deletions.
        let has_deletions = side.is_table && batch.columns.len() > query.widths[self.side];
        let exprs = &self.exprs[..self.exprs.len() - usize::from(!has_deletions)];
        let mut batch = tally.project_guarded(&batch, exprs, query.is_guarded.then_some(0..stored));
        if let Some(contenders) = &mut self.contenders {
            batch = contenders.sift(batch, clock, tally);
        }
        let mut columns = &batch.columns[..];
        let mut next = |count: usize| columns.split_off(..count).unwrap_or_default();
        let [values, partitions, join_keys] =
            [stored, side.partition.len(), side.join_key.len()].map(|count| Encoder::new(next(count)));
        let sort = next(side.sort.iter().len()).first().map(Reader::new);
        let triggers = next(side.trigger.iter().len()).first().map(times);
        let deletes = next(has_deletions.into()).first().map(Reader::new);
        // A row that reaches both sides enters the one that is only kept up to date first, and so matches itself.
        let turn = if let Logic::Join { only: Some(only), .. } = query.plan.logic {
            usize::from(only == self.side)
        } else {
            self.side
        };
        let [times, arrivals] = batch.moments();
        let ([stored, partition_keys, join_key], rows) = (&mut self.encoded, Vec::from_iter(0..batch.rows as u32));
        values.rows(&rows, stored);
        partitions.keys(&rows, partition_keys);
        join_keys.join_keys(&rows, join_key);
        let (mut place, mut sortable) = (Vec::new(), Vec::new());
        for row in batch.in_order().into_iter().map(|row| row as usize) {
            let (time, arrival) = (times[row], arrivals[row].max(clock));
            if let Some(closed) = (time < arrival || matches!(side.window, Window::Hopping(_)))
                .then(|| side.lateness.closes(time))
                .flatten()
                .filter(|&closed| closed <= arrival)
            {
                if closed > time {
                    tally.reject_late(&batch, row, closed, arrival)
                } else {
                    tally.filtered += 1
                }
                continue;
            }
            let trigger = triggers.as_ref().map(|triggers| triggers[row]);
            if let Some(reason) = trigger.and_then(bad_time) {
                tally.reject(&batch, row, Kind::Bad, reason);
                continue;
            }
            place.clear();
            batch.put_place(row, false, &mut place);
            place.push(turn as u8);
            sortable.clear();
            sort.iter().for_each(|sort| put_sortable(sort.get(row), &mut sortable));
            let partition = if sort.is_some() { &sortable[..] } else { partition_keys.get(row) };
            let group = if query.plan.is_keyed { KeyGroup::of(partition) } else { query.group };
            self.router.push(group, partition, |out| {
                Arrival::begin(&place, self.side, deletes.as_ref().is_some_and(|it| it.is_true(row)), time, out);
                Record::begin(Moment { time: trigger.unwrap_or(time), arrival }, join_key.get(row), out);
                out.extend_from_slice(stored.get(row));
            });
        }
        self.router.send(0, context);
        tally.report(context);
    }

    fn end_epoch(&mut self, _: &Tick, _: &mut Context<'_, Routed<Parcel>>) {}
}
