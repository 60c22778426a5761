//! HAVING, ranks, QUALIFY, ORDER BY, LIMIT and the select list, each within one step.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use downpour_cql_expr::Expr;
use downpour_engine::operator::ThreadId;
use downpour_engine::state::{KeyGroup, Rows};
use downpour_engine::time::Tick;
use downpour_engine::{Context, Operator, Routed};
use downpour_formats::Type;

use super::Setting;
use super::parcel::{Parcel, Router};
use crate::data::codec::{Encoder, decode};
use crate::data::{Batch, Builder, Reader, Tally, compare};
use crate::plan::{Part, Rank, Select, SortKey};

/// Compares rows by their step, and then by some columns.
struct Order<'a> {
    batch: &'a Batch,
    keys: Vec<(Reader<'a>, bool)>,
}

impl<'a> Order<'a> {
    fn new(batch: &'a Batch, columns: &'a [ArrayRef], keys: &[SortKey]) -> Self {
        Self {
            batch,
            keys: columns.iter().zip(keys).map(|(column, key)| (Reader::new(column), key.descending)).collect(),
        }
    }

    /// Only the first `keys` columns count.
    #[inline]
    fn compare(&self, a: u32, b: u32, keys: usize) -> Ordering {
        let (a, b) = (a as usize, b as usize);
        let mut order = self.batch.entry(a).cmp(&self.batch.entry(b));
        for (column, descending) in &self.keys[..keys] {
            if order.is_ne() {
                break;
            }
            let (a, b) = if *descending { (b, a) } else { (a, b) };
            order =
                column.longs().map_or_else(|| compare(column.get(a), column.get(b)), |longs| longs[a].cmp(&longs[b]));
        }
        order
    }

    /// Ties keep their order.
    fn sorted(&self) -> Vec<u32> {
        // Leading keys that are plain numbers go with their rows, so that most comparisons look nothing up.
        let mut numbers =
            self.keys.iter().map_while(|(column, descending)| Some((column.longs()?, *descending))).fuse();
        let numbers = [numbers.next(), numbers.next()];
        let leading = |row: usize| numbers.map(|key| key.map_or(0, |(longs, falls)| longs[row] ^ -i64::from(falls)));
        let mut rows =
            Vec::from_iter((0..self.batch.rows).map(|row| (self.batch.entry(row) as u32, leading(row), row as u32)));
        rows.sort_by(|a, b| {
            (a.0, a.1[0], a.1[1]).cmp(&(b.0, b.1[0], b.1[1])).then_with(|| self.compare(a.2, b.2, self.keys.len()))
        });
        rows.into_iter().map(|(.., row)| row).collect()
    }
}

/// The values of sort keys. Rows for which one fails are taken out of the batch.
fn sort_columns(batch: &mut Batch, keys: &[SortKey], tally: &mut Tally) -> Vec<ArrayRef> {
    let exprs: Vec<Expr> = keys.iter().map(|key| key.expr.clone()).collect();
    let (columns, errors) = Tally::evaluate(batch, &exprs, None);
    if errors.is_empty() {
        return columns;
    }
    let rows = tally.survivors(batch, errors);
    *batch = batch.take(rows.clone());
    columns.iter().map(|column| crate::data::take(column, &rows.clone().into())).collect()
}

/// Fills in a rank's column, and returns the rows in the rank's order.
fn number(batch: &mut Batch, rank: &Rank, column: usize, tally: &mut Tally) -> Vec<u32> {
    let partition = rank.partition.iter().map(|expr| SortKey { expr: expr.clone(), descending: false });
    let keys: Vec<SortKey> = partition.chain(rank.order.iter().cloned()).collect();
    let columns = sort_columns(batch, &keys, tally);
    let order = Order::new(batch, &columns, &keys);
    let (sorted, mut numbers) = (order.sorted(), vec![0; batch.rows]);
    for partition in sorted.chunk_by(|&a, &b| order.compare(a, b, rank.partition.len()).is_eq()) {
        let mut number = 1;
        for tied in partition.chunk_by(|&a, &b| rank.shares_ties && order.compare(a, b, keys.len()).is_eq()) {
            tied.iter().for_each(|&row| numbers[row as usize] = number);
            number += tied.len() as i64;
        }
    }
    batch.columns[column] = Builder::longs(Type::Long, numbers);
    sorted
}

/// Turns candidates into output. The rows of a step must stand together and share their entry.
pub fn finish(select: &Select, candidates: Batch, tally: &mut Tally) -> Batch {
    let finish = &select.finish;
    let mut batch = tally.filter(candidates, finish.having.as_ref());
    for (column, (part, _)) in select.parts.iter().enumerate() {
        if let Part::Rank(index) = *part {
            let sorted = number(&mut batch, &finish.ranks[index], column, tally);
            // Groups have no order of their own, and people expect a top ten to start with the first.
            if select.is_summary && index + 1 == finish.ranks.len() {
                batch = batch.take(sorted);
            }
        }
    }
    batch = tally.filter(batch, finish.qualify.as_ref());
    if !finish.order.is_empty() || finish.limit.is_some() {
        let columns = sort_columns(&mut batch, &finish.order, tally);
        let order = Order::new(&batch, &columns, &finish.order);
        let (sorted, limit) = (order.sorted(), finish.limit.unwrap_or(usize::MAX));
        let steps = sorted.chunk_by(|&a, &b| order.compare(a, b, 0).is_eq());
        let kept: Vec<u32> = steps.flat_map(|step| step.iter().take(limit)).copied().collect();
        tally.filtered += batch.rows - kept.len();
        batch = batch.take(kept);
    }
    tally.project(&batch, &finish.outputs)
}

/// Finishes the candidates of whole steps.
pub fn finish_steps(select: &Select, candidates: Batch, setting: &mut Setting) -> Batch {
    let output = finish(select, candidates, &mut setting.tally);
    if setting.is_ordered { output.numbered() } else { output }
}

/// Finishes the candidates of a step whose groups may be on many threads, each for itself.
pub fn finish_groups(select: &Select, mut candidates: Batch, setting: &mut Setting) -> Batch {
    if setting.is_ordered {
        let keys = candidates.columns[..select.keys.len()].to_vec();
        let keys = Encoder::new(&keys);
        candidates = candidates.with_places(|row, place| keys.put(row, place));
    }
    finish(select, candidates, &mut setting.tally)
}

/// Encoded candidates in the order of their keys' bytes, which is the same however they were spread over threads.
pub fn in_key_order(shares: &[Rows]) -> Vec<&[u8]> {
    let mut rows: Vec<&[u8]> = shares.iter().flat_map(Rows::iter).collect();
    rows.sort_unstable();
    rows
}

/// Sends the candidates of one step to one thread.
pub fn send_step(thread: ThreadId) -> impl FnMut(Batch, &mut Context<'_, Routed<Parcel>>) {
    let mut router = Router::new(thread);
    move |candidates, context| {
        let due = candidates.extent().expect("a step has candidates")[0].time + 1;
        let (encoder, group) = (Encoder::new(&candidates.columns), KeyGroup::of(&due.to_le_bytes()));
        (0..candidates.rows).for_each(|row| router.push(group, &[], |out| encoder.put(row, out)));
        router.send(due, context);
    }
}

/// Finishes steps from what [`send_step`] has brought together.
pub struct FinishSteps {
    pub setting: Setting,
    pub select: Arc<Select>,
    pub steps: BTreeMap<i64, Vec<Rows>>,
}

impl Operator<Parcel, Batch> for FinishSteps {
    fn accept(&mut self, _: usize, parcel: Parcel, _: &mut Context<'_, Batch>) {
        self.steps.entry(parcel.pane).or_default().push(parcel.rows.rows);
    }

    fn end_epoch(&mut self, _: &Tick, context: &mut Context<'_, Batch>) {
        for (due, shares) in std::mem::take(&mut self.steps) {
            let rows = in_key_order(&shares);
            let columns = decode(self.select.part_types(), rows.iter().copied());
            let candidates = Batch::due(columns, rows.len(), due, self.setting.query);
            let output = finish_steps(&self.select, candidates, &mut self.setting);
            self.setting.tally.send(output, context);
        }
    }
}
