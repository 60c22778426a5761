//! For a query that outputs only the top rows of each clock batch: drops the rows that others beside them already
//! beat, before they are sent and stored.

use downpour_cql_expr::Expr;
use downpour_engine::state::{KeyIndex, Rows};
use downpour_formats::Type;

use super::Prepared;
use crate::data::codec::Encoder;
use crate::data::{Batch, Builder, Calendar, Reader, Tally, compare};
use crate::operators::candidates::least;
use crate::operators::stages::columns_of;
use crate::plan::{Logic, Part, Purpose, Window};

pub struct Contenders {
    calendar: Calendar,
    /// Over the shipped values: the first sort key, WHERE and HAVING, and then what rows must share to compete.
    exprs: Vec<Expr>,
    conditions: usize,
    descending: bool,
    count: usize,
    groups: KeyIndex,
}

impl Contenders {
    /// `None` unless dropping a row can change neither another row's values nor the dead letters.
    pub fn of(query: &Prepared) -> Option<Self> {
        let (plan, side, select) = (&query.plan, &query.plan.sides[0], query.plan.select.as_ref()?);
        let (finish, (key, count)) = (&select.finish, select.finish.top.as_ref()?);
        let (Window::ClockBatch(calendar), Logic::Window { previous, .. }) = (&side.window, &plan.logic) else {
            return None;
        };
        let (ranked, ordered) = (finish.ranks.first(), finish.order.iter().map(|key| &key.expr));
        let partition = ranked.into_iter().flat_map(|rank| &rank.partition);
        let keys = ranked.into_iter().flat_map(|rank| &rank.order).map(|key| &key.expr).chain(ordered);
        let mut judged = keys.chain(partition.clone()).chain(&finish.having).chain(&finish.qualify);
        if select.has_groups()
            || !previous.is_empty()
            || plan.purpose != Purpose::Steps
            || plan.retain.is_some()
            || judged.any(|expr| expr.can_fail() || expr.is_volatile())
        {
            return None;
        }
        let (condition, values) = query.row_exprs.split_at(select.condition.iter().len());
        let stored = |column: usize| match select.parts[column].0 {
            Part::Key(key) => Some(values[key].clone()),
            Part::Detail(detail) => Some(values[select.keys.len() + detail].clone()),
            _ => None,
        };
        let over_rows = |expr: &Expr| {
            let is_known = columns_of([expr]).into_iter().all(|column| stored(column).is_some());
            is_known.then(|| expr.rewrite(&mut |expr| stored(expr.as_column()?)))
        };
        let mut exprs = vec![over_rows(&key.expr)?];
        exprs.extend_from_slice(condition);
        for expr in finish.having.iter().chain(partition) {
            exprs.push(over_rows(expr)?);
        }
        let windows = (query.layout.stored(0).count()..).zip(&side.partition);
        exprs.extend(windows.map(|(column, expr)| Expr::column(column, expr.ty)));
        Some(Self {
            calendar: calendar.clone(),
            exprs,
            conditions: condition.len() + finish.having.iter().len(),
            descending: key.descending,
            count: *count,
            groups: KeyIndex::default(),
        })
    }

    /// Keeps the rows that may be among the top, ties included, and those that are late. `batch` has the shipped values.
    pub fn sift(&mut self, batch: Batch, clock: i64, tally: &mut Tally) -> Batch {
        let (mut columns, _) = Tally::evaluate(&batch, &self.exprs, None);
        let ([times, arrivals], mut window) = (batch.moments(), (0, 0));
        let end = |&time: &i64| {
            if !(window.0..window.1).contains(&time) {
                window = self.calendar.interval(time);
            }
            window.1
        };
        let ends: Vec<i64> = times.iter().map(end).collect();
        let (mut rivals, mut kept): (Vec<u32>, Vec<u32>) =
            (0..batch.rows as u32).partition(|&row| arrivals[row as usize].max(clock) < ends[row as usize]);
        columns.push(Builder::longs(Type::Long, ends));
        let (conditions, shared) = columns[1..].split_at(self.conditions);
        for condition in conditions.iter().map(Reader::new) {
            rivals.retain(|&row| condition.is_true(row as usize));
        }

        let (mut keys, mut slots) = (Rows::default(), Vec::new());
        Encoder::new(shared).keys(&rivals, &mut keys);
        self.groups.clear();
        self.groups.intern_all(&keys, 0..rivals.len(), &mut slots);
        let mut members = vec![Vec::new(); self.groups.slot_count()];
        slots.into_iter().zip(rivals).for_each(|(slot, row)| members[slot as usize].push(row));

        let values = Reader::new(&columns[0]);
        let order = |a, b| if self.descending { compare(b, a) } else { compare(a, b) };
        for rows in members {
            if rows.len() <= self.count {
                kept.extend(rows);
                continue;
            }
            let best = least(rows.iter().map(|&row| values.get(row as usize)), self.count, order, |_| true);
            kept.extend(best.into_iter().map(|at| rows[at]));
        }
        if kept.len() == batch.rows {
            return batch;
        }
        tally.filtered += batch.rows - kept.len();
        kept.sort_unstable();
        batch.take(kept)
    }
}
