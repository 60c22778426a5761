//! Filters and projections.

use std::collections::{BTreeMap, BTreeSet};

use downpour_cql_expr::Expr;
use downpour_formats::Type;

use super::{Setting, unnest};
use crate::data::{Batch, Builder, absent};
use crate::plan::Stage;

pub type Columns = BTreeSet<usize>;

/// The columns that some expressions read.
pub fn columns_of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Columns {
    let mut columns = Columns::new();
    exprs.into_iter().for_each(|expr| expr.visit_columns(&mut |column| _ = columns.insert(column)));
    columns
}

/// How many parts of a condition are looked for in the select list, each of which takes a pass over it.
const SHARED_CANDIDATES_MAX: usize = 64;

/// The same work, in which a projection does not compute again what the filter before it has, as with an alias in WHERE.
pub fn without_repeats(stages: &[Stage]) -> Vec<Stage> {
    let [earlier @ .., Stage::Filter(condition), Stage::Project(outputs)] = stages else { return stages.to_vec() };
    let (mut shared, mut pending) = (Vec::<Expr>::new(), Vec::from_iter(condition.certain_steps()));
    for _ in 0..SHARED_CANDIDATES_MAX {
        let Some(part) = pending.pop() else { break };
        if part.is_volatile() || !outputs.iter().any(|output| output.contains(part)) {
            pending.extend(part.certain_steps());
        } else if !shared.contains(part) {
            shared.push(part.clone());
        }
    }
    if shared.is_empty() {
        return stages.to_vec();
    }
    let (count, mut columns) = (shared.len(), BTreeMap::new());
    let mut over_shared = |expr: &Expr| {
        expr.rewrite(&mut |part| {
            let index = match part.as_column() {
                Some(column) => *columns.entry(column).or_insert_with(|| {
                    shared.push(part.clone());
                    shared.len() - 1
                }),
                None => shared[..count].iter().position(|known| known == part)?,
            };
            Some(Expr::column(index, part.ty))
        })
    };
    let (outputs, condition) = (outputs.iter().map(&mut over_shared).collect(), over_shared(condition));
    [earlier, &[Stage::Project(shared), Stage::Filter(condition), Stage::Project(outputs)]].concat()
}

/// The columns that are read before each stage, and last those `needed` after them all.
pub fn liveness(stages: &[Stage], needed: Columns) -> Vec<Columns> {
    let mut live = vec![needed];
    for stage in stages.iter().rev() {
        let before = |end: usize| live[0].range(..end).copied().collect::<Columns>();
        let columns = match stage {
            Stage::Filter(condition) => &columns_of([condition]) | &live[0],
            Stage::Bounds { at, .. } | Stage::Arrival { at } => before(*at),
            Stage::Unnest { text, at, .. } => &columns_of([text]) | &before(*at),
            Stage::Project(exprs) => columns_of(exprs),
        };
        live.insert(0, columns);
    }
    live
}

#[derive(Clone)]
pub struct Stages {
    pub setting: Setting,
    pub stages: Vec<Stage>,
    /// As [`liveness`] gives them.
    pub live: Vec<Columns>,
}

impl Stages {
    pub fn run(&mut self, mut batch: Batch) -> Batch {
        let Setting { tally, clock, query, is_ordered, .. } = &mut self.setting;
        // A filter alone is the start of the next node's query, and must not put its rows ahead of that query's others.
        if self.stages.iter().any(|stage| matches!(stage, Stage::Project(_) | Stage::Unnest { .. })) {
            batch.enter(*query);
        }
        for (stage, live) in self.stages.iter().zip(&self.live[1..]) {
            // A row that a query made has no record but its columns, which a dead letter may yet need.
            let take = |batch: &Batch, rows| {
                let kept = |index| live.contains(&index) || batch.read().is_none();
                let columns = batch.columns.iter().enumerate();
                let columns = columns.map(|(index, column)| if kept(index) { column.clone() } else { absent() });
                batch.with_columns(columns.collect()).take(rows)
            };
            match stage {
                Stage::Filter(condition) => {
                    if let Some(rows) = tally.passing(&batch, condition) {
                        batch = take(&batch, rows);
                    }
                }
                Stage::Bounds { at, .. } if live.range(at..).next().is_none() => {
                    batch.columns.extend([absent(), absent()])
                }
                Stage::Bounds { calendar, .. } => {
                    let (starts, ends) = batch.moments()[0].iter().map(|&time| calendar.interval(time)).unzip();
                    batch.columns.extend([starts, ends].map(|times| Builder::longs(clock.ty(), times)));
                }
                Stage::Arrival { .. } => batch.columns.push(Builder::longs(Type::Long, batch.moments()[1].to_vec())),
                Stage::Unnest { text, separator, .. } => {
                    let mut errors = Vec::new();
                    let texts = text.eval(&batch.columns, batch.rows, &mut errors);
                    if !errors.is_empty() {
                        tally.survivors(&batch, errors);
                    }
                    let (pieces, rows) = unnest::split(&texts, separator);
                    batch = take(&batch, rows);
                    batch.columns.push(pieces);
                    if *is_ordered {
                        batch = batch.numbered();
                    }
                }
                Stage::Project(exprs) => batch = tally.project(&batch, exprs),
            }
        }
        batch
    }
}
