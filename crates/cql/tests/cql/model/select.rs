//! What a step outputs. Every aggregate is computed afresh from the rows in the window.

use std::cmp::Ordering;

use super::case::{Numbering, Order, Query, Window};
use super::expr::{Context, Expr, Row, Value, apply};
use super::windows::Step;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Summary,
    GroupedSummary,
    Detail,
}

/// The rows of one step.
#[derive(Clone, Default)]
pub struct Output {
    pub rows: Vec<Vec<Value>>,
    pub ordered: bool,
    /// The rows that were lost to overflow.
    pub bad: u64,
}

impl Query {
    pub fn has_aggregate(&self) -> bool {
        self.items.iter().any(Expr::has_aggregate)
    }

    pub fn kind(&self) -> Kind {
        let is_column = |part: &Expr| matches!(part, Expr::Column(..) | Expr::Previous(..));
        match self.items.iter().any(|item| !self.group_by.contains(item) && item.has(&is_column)) {
            false if !self.group_by.is_empty() => Kind::GroupedSummary,
            false if self.has_aggregate() => Kind::Summary,
            _ => Kind::Detail,
        }
    }

    fn key(&self, row: &Row) -> Vec<Value> {
        self.group_by.iter().map(|expr| expr.of(row)).collect()
    }

    /// `present` holds the rows of the window that passed WHERE.
    pub fn output<'a>(&self, step: &Step<'a>, present: &mut Vec<Row<'a>>) -> Output {
        if step.forgets {
            present.clear();
        }
        let before = present.clone();
        let passes = |row: &&Row| self.filter.as_ref().is_none_or(|filter| filter.holds(row));
        let enter: Vec<Row> = step.enter.iter().filter(passes).cloned().collect();
        present.extend(enter.clone());
        present.retain(|row| step.vanish.iter().all(|gone| gone.identity() != row.identity()));
        let leaving = |row: &Row| step.leave.iter().position(|gone| gone.identity() == row.identity());
        let mut leave: Vec<Row> = present.extract_if(.., |row| leaving(row).is_some()).collect();
        leave.sort_by_key(leaving);

        let (kind, sorted) = (self.kind(), self.source.window.is_sorted() && self.join.is_none());
        let mut subjects: Vec<&Row> = Vec::new();
        for row in enter.iter().filter(|_| !sorted).chain(leave.iter().filter(|_| sorted || kind != Kind::Detail)) {
            if kind == Kind::Detail || subjects.iter().all(|other| self.key(other) != self.key(row)) {
                subjects.push(row);
            }
        }
        let counted = match kind {
            Kind::Summary if sorted => &before[..],
            _ if self.source.exclude_now => &present[..present.len() - enter.len()],
            _ => &present[..],
        };
        let candidate = |row: &&Row| -> Option<Vec<Value>> {
            let is_member = |other: &&Row| self.key(other) == self.key(row);
            let group: Vec<&Row> = counted.iter().take_while(|_| self.has_aggregate()).filter(is_member).collect();
            self.items.iter().map(|item| item.eval(&Context { row, group: &group, bounds: step.bounds })).collect()
        };
        let mut rows: Vec<Vec<Value>> = subjects.iter().filter_map(candidate).collect();
        let bad = (subjects.len() - rows.len()) as u64;

        if let Some((item, operator, number)) = self.having {
            rows.retain(|row| apply(row[item].clone(), operator, Value::Integer(number)) == Some(Value::Boolean(true)));
        }
        if let Some(numbering) = &self.numbering {
            rows = self.numbered(numbering, &rows, present);
        }
        rows.sort_by(|a, b| compare(&self.order_by, a, b));
        rows.truncate(self.limit.unwrap_or(usize::MAX));
        let in_arrival_order = kind == Kind::Detail && !step.shuffled && self.numbering.is_none();
        Output { rows, ordered: in_arrival_order || !self.order_by.is_empty(), bad }
    }

    fn numbered(&self, numbering: &Numbering, rows: &[Vec<Value>], present: &[Row]) -> Vec<Vec<Value>> {
        let place = |index: usize, row: &[Value]| {
            let is_beside = |value: &dyn Fn(usize) -> Value| numbering.partition.is_none_or(|at| value(at) == row[at]);
            if self.source.window == Window::None && self.join.is_none() {
                return present.iter().filter(|other| is_beside(&|at| self.items[at].of(other))).count();
            }
            let is_ahead = |(at, other): &(usize, &Vec<Value>)| {
                let tie = if numbering.function == "rank" { Ordering::Equal } else { at.cmp(&index) };
                is_beside(&|at| other[at].clone()) && compare(&numbering.order, other, row).then(tie).is_lt()
            };
            1 + rows.iter().enumerate().filter(is_ahead).count()
        };
        let places = rows.iter().enumerate().map(|(index, row)| (row, place(index, row) as i64));
        let kept = places.filter(|(_, place)| numbering.at_most.is_none_or(|most| *place <= most));
        kept.map(|(row, place)| [&row[..], &[Value::Integer(place)]].concat()).collect()
    }
}

fn compare(order: &Order, a: &[Value], b: &[Value]) -> Ordering {
    let by = |&(item, descending): &(usize, bool)| {
        if descending { b[item].order(&a[item]) } else { a[item].order(&b[item]) }
    };
    order.iter().map(by).fold(Ordering::Equal, Ordering::then)
}
