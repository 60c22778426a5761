//! Makes candidate rows from a table of groups, for a step or for a reader of a view.

use std::cmp::Ordering;

use arrow_array::ArrayRef;
use downpour_cql_expr::{Expr, RowErrors};
use downpour_engine::state::{Rows, Slot, Table};
use serde::{Deserialize, Serialize};

use super::Setting;
use super::stages::columns_of;
use crate::aggregate::Accumulators;
use crate::data::codec::{Encoder, decode};
use crate::data::{Batch, Builder, Reader, absent, compare};
use crate::plan::{Part, Select};

/// A large step goes on in pieces of so many groups, which stay in cache.
const PIECE_GROUPS: usize = 8 << 10;

/// A window's start and end.
pub type Bounds = (i64, i64);

/// The groups of one window.
pub struct Groups<'a> {
    pub select: &'a Select,
    pub table: &'a mut Table<Accumulators>,
    pub bounds: Bounds,
}

impl Groups<'_> {
    /// The `wanted` columns of the candidates for some groups.
    fn columns(&mut self, slots: &[Slot], wanted: impl Fn(usize) -> bool, errors: &mut RowErrors) -> Vec<ArrayRef> {
        let (select, (index, accumulators)) = (self.select, self.table.parts());
        let keys = match (0..select.keys.len()).any(&wanted) {
            true => decode(select.keys.iter().map(|key| key.ty), slots.iter().map(|&slot| index.key(slot))),
            false => Vec::new(),
        };
        let columns = select.parts.iter().enumerate().map(|(column, &(part, ty))| match part {
            _ if !wanted(column) => absent(),
            Part::Key(key) => keys[key].clone(),
            Part::Count => Builder::longs(ty, slots.iter().map(|&slot| accumulators.rows[slot as usize]).collect()),
            Part::Aggregate(aggregate) => accumulators.values(aggregate, slots, errors),
            Part::Start => Builder::longs(ty, vec![self.bounds.0; slots.len()]),
            Part::End => Builder::longs(ty, vec![self.bounds.1; slots.len()]),
            Part::Rank(_) => Builder::longs(ty, vec![0; slots.len()]),
            Part::Detail(_) => unreachable!("a summary has no details"),
        });
        columns.collect()
    }

    /// The candidates of the step at `due`, without those that cannot be among the top rows.
    pub fn report(&mut self, slots: &[Slot], due: i64, setting: &mut Setting, mut send: impl FnMut(Batch)) {
        let contenders = self.contenders(slots);
        setting.tally.filtered += contenders.as_ref().map_or(0, |contenders| slots.len() - contenders.len());
        for slots in contenders.as_deref().unwrap_or(slots).chunks(PIECE_GROUPS) {
            let batch = self.candidates(slots, due, setting);
            if batch.rows > 0 {
                send(batch);
            }
        }
    }

    pub fn candidates(&mut self, slots: &[Slot], due: i64, setting: &mut Setting) -> Batch {
        let mut errors = RowErrors::new();
        let batch = Batch::due(self.columns(slots, |_| true, &mut errors), slots.len(), due, setting.query);
        if errors.is_empty() { batch } else { batch.take(setting.tally.survivors(&batch, errors)) }
    }

    /// The groups that are among the top by the first key alone, ties included. That key is usually a count or a sum,
    /// so most groups are ruled out before their own keys are even decoded. `None` if any value fails.
    fn contenders(&mut self, slots: &[Slot]) -> Option<Vec<Slot>> {
        let finish = &self.select.finish;
        let is_undivided = finish.ranks.iter().all(|rank| rank.partition.is_empty());
        let (key, count) = finish.top.as_ref().filter(|(_, count)| is_undivided && *count < slots.len() / 2)?;
        let (used, mut errors) = (columns_of(finish.having.iter().chain([&key.expr])), RowErrors::new());
        // Any aggregate but a count may fail, and that must not go unreported for a group that is ruled out.
        let parts = &self.select.parts;
        let wanted = |column: usize| used.contains(&column) || matches!(parts[column].0, Part::Aggregate(_));
        let columns = self.columns(slots, wanted, &mut errors);
        let passed = finish.having.as_ref().map(|having| having.eval(&columns, slots.len(), &mut errors));
        let values = key.expr.eval(&columns, slots.len(), &mut errors);
        let (values, passed) = (Reader::new(&values), passed.as_ref().map(Reader::new));
        let passes = |row| passed.as_ref().is_none_or(|passed| passed.is_true(row));
        let rows = match (values.longs(), key.descending) {
            (Some(longs), true) => least(longs.iter().copied(), *count, |a, b| b.cmp(&a), passes),
            (_, descending) => {
                let order = |a, b| if descending { compare(b, a) } else { compare(a, b) };
                least((0..slots.len()).map(|row| values.get(row)), *count, order, passes)
            }
        };
        errors.is_empty().then(|| rows.into_iter().map(|row| slots[row]).collect())
    }

    /// Whether a group passes a condition, if that can be told from its aggregates alone.
    pub fn passes_by_aggregates(&mut self, condition: &Expr, slot: Slot) -> Option<bool> {
        let (used, mut errors) = (columns_of([condition]), RowErrors::new());
        let is_aggregate = |&column: &usize| matches!(self.select.parts[column].0, Part::Count | Part::Aggregate(_));
        used.iter().all(is_aggregate).then_some(())?;
        let columns = self.columns(&[slot], |column| used.contains(&column), &mut errors);
        let passed = condition.eval(&columns, 1, &mut errors);
        errors.is_empty().then(|| Reader::new(&passed).is_true(0))
    }

    /// Adds this window's share of what a reader asks for.
    pub fn answer(&mut self, request: &Request, answer: &mut Answer) {
        request.find(self.table, self.bounds.0, |table, slots| {
            Groups { select: self.select, table, bounds: self.bounds }.add_to(answer, slots);
        });
    }

    fn add_to(&mut self, answer: &mut Answer, slots: &[Slot]) {
        let (mut errors, mut rows) = (RowErrors::new(), Rows::default());
        let columns = self.columns(slots, |_| true, &mut errors);
        let encoder = Encoder::new(&columns);
        for row in 0..slots.len() {
            encoder.put(row, &mut rows.bytes);
            rows.end_row();
        }
        answer.windows.push((self.bounds.1, rows));
        answer.errors.extend(errors.into_iter().take(1).map(|(_, why)| why));
    }
}

/// The positions of the `count` least values that pass, and of any that tie with the last of them.
pub fn least<T: Copy>(
    values: impl Iterator<Item = T>,
    count: usize,
    order: impl Fn(T, T) -> Ordering,
    passes: impl Fn(usize) -> bool,
) -> Vec<usize> {
    let trim = |kept: &mut Vec<(T, usize)>| {
        let last = (kept.len() > count).then(|| kept.select_nth_unstable_by(count - 1, |a, b| order(a.0, b.0)).1.0)?;
        kept.retain(|(value, _)| order(*value, last).is_le());
        Some(last)
    };
    let (mut kept, mut threshold, mut trim_at) = (Vec::new(), None, 2 * count + 16);
    for (row, value) in values.enumerate() {
        if threshold.is_none_or(|threshold| order(value, threshold).is_le()) && passes(row) {
            kept.push((value, row));
            if kept.len() >= trim_at {
                threshold = trim(&mut kept);
                trim_at = 2 * kept.len() + 16;
            }
        }
    }
    trim(&mut kept);
    kept.into_iter().map(|(_, row)| row).collect()
}

/// What a reader of a view asks each thread for.
#[derive(Default, Serialize, Deserialize)]
pub struct Request {
    /// Only these groups, each perhaps of the window with a given start.
    pub keys: Option<Vec<(Option<i64>, Vec<u8>)>>,
}

impl Request {
    /// Shows the groups asked for, in the window with this start, perhaps in parts.
    pub fn find(
        &self,
        table: &mut Table<Accumulators>,
        window_start: i64,
        mut found: impl FnMut(&mut Table<Accumulators>, &[Slot]),
    ) {
        let Some(keys) = &self.keys else {
            while let Some(page) = table.next_page() {
                let slots = page.values.occupied();
                found(page, &slots);
            }
            return;
        };
        let keys = keys.iter().filter(|(start, _)| start.is_none_or(|start| start == window_start));
        let mut slots: Vec<Slot> = keys.filter_map(|(_, key)| table.fetch(key)).collect();
        slots.sort_unstable();
        slots.dedup();
        found(table, &slots);
    }
}

/// One thread's candidates.
#[derive(Default, Serialize, Deserialize)]
pub struct Answer {
    /// By the window's end.
    pub windows: Vec<(i64, Rows)>,
    pub errors: Vec<String>,
}

impl Answer {
    /// Answers an encoded request.
    pub fn to(request: &[u8], fill: impl FnOnce(&Request, &mut Self)) -> Vec<u8> {
        let mut answer = Self::default();
        fill(&postcard::from_bytes(request).expect("this crate wrote the request"), &mut answer);
        postcard::to_stdvec(&answer).expect("plain data serializes")
    }
}
