//! Joins and COMBINE. Those whose pairs are simply a stream become a [`Source`] for the rest of the query.

use downpour_cql_expr::{Expr, common_type};
use downpour_cql_syntax::ast::{self, BinaryOp, ExprKind, JoinKind, Relation};
use downpour_cql_syntax::{Diagnostic, Span};

use super::scope::{Fields, RowScope};
use super::source::{Source, length};
use super::{Kind, Logic, NodeId, Ordered, Planner, Purpose, Result, Side, Stage, Window, fail};
use crate::operators::stages::columns_of;

/// Two windows, joined.
pub struct Joined {
    pub nodes: [NodeId; 2],
    pub sides: [Side; 2],
    pub fields: Fields,
    pub preserved: [bool; 2],
    pub only: Option<usize>,
}

pub enum From {
    Source(Box<Source>),
    Join(Box<Joined>),
}

/// Keeps each side's state by its join key, if rows with different keys never meet in a window. Says whether they do.
pub fn partition_by_key(sides: &mut [Side; 2]) -> bool {
    let is_free =
        |side: &Side| side.partition.is_empty() && matches!(side.window, Window::Unbounded | Window::ClockSlide(_));
    let is_local = |side: &Side| is_free(side) || (side.window.slides() && side.partition == side.join_key);
    let is_keyed = sides
        .iter()
        .all(|side| is_local(side) && !side.join_key.is_empty() && !side.join_key.iter().any(Expr::is_volatile));
    for side in sides.iter_mut().filter(|side| is_keyed || side.window == Window::Unbounded) {
        (side.is_spread, side.partition) = (side.partition.is_empty(), side.join_key.clone());
    }
    is_keyed
}

fn conjuncts(node: &ast::Expr) -> Vec<&ast::Expr> {
    match &node.kind {
        ExprKind::Binary { op: BinaryOp::And, left, right } => [conjuncts(left), conjuncts(right)].concat(),
        _ => vec![node],
    }
}

/// An expression of joined rows as one of a single side, if it reads no other. `widths` are those of the sides.
fn of_one_side(expr: &Expr, widths: impl IntoIterator<Item = usize>) -> Option<(usize, Expr)> {
    let (columns, mut start) = (columns_of([expr]), 0);
    for (side, width) in widths.into_iter().enumerate() {
        if !columns.is_empty() && columns.iter().all(|column| (start..start + width).contains(column)) {
            return Some((side, expr.rewrite(&mut |expr| Some(Expr::column(expr.as_column()? - start, expr.ty)))));
        }
        start += width;
    }
    None
}

impl Planner<'_> {
    /// Converts keys to the one type in which `=` compares them all.
    fn comparable(&self, keys: Vec<Expr>, span: Span) -> Result<Vec<Expr>> {
        let ty = keys.iter().try_fold(keys[0].ty, |ty, key| {
            common_type(ty, key.ty).ok_or_else(|| {
                Diagnostic::new(span, format!("cannot compare {ty} with {}", key.ty)).hint("convert one with CAST")
            })
        })?;
        Ok(keys
            .into_iter()
            .map(|key| key.cast(ty, &self.plan.zone).expect("values convert to their common type"))
            .collect())
    }

    /// An expression of joined rows, as one of the side whose columns it reads.
    fn on_one_side(&self, node: &ast::Expr, sides: &[&Fields]) -> Result<Option<(usize, Expr)>> {
        let expr = RowScope::new(&Fields::joined(sides.iter().copied()), &self.environment).bind(node)?;
        Ok(of_one_side(&expr, sides.iter().map(|fields| fields.width)))
    }

    /// Applies before an inner join the parts of its WHERE that read only an unbounded side, which then does not keep
    /// the rows that could never be output. WHERE itself stays whole, so the state has the same form as without this.
    pub(super) fn filter_sides(&mut self, joined: &mut Joined, condition: &Expr, name: &str) {
        if joined.preserved.contains(&true) {
            return;
        }
        let widths = joined.nodes.map(|node| self.plan.nodes[node].columns.len());
        // A part that comes after one that can fail must not hide that failure.
        for part in condition.conjuncts().into_iter().take_while(|part| !part.can_fail() && !part.is_volatile()) {
            if let Some((side, part)) = of_one_side(part, widths)
                && joined.sides[side].window == Window::Unbounded
            {
                joined.nodes[side] = self.stage(name, joined.nodes[side], Stage::Filter(part), None);
            }
        }
    }

    fn join_keys(&self, on: Option<&ast::Expr>, sides: [&Fields; 2]) -> Result<[Vec<Expr>; 2]> {
        let mut keys = [Vec::new(), Vec::new()];
        for node in on.into_iter().flat_map(conjuncts) {
            let operands = match &node.kind {
                ExprKind::Binary { op: BinaryOp::Eq, left, right } => {
                    self.on_one_side(left, &sides)?.zip(self.on_one_side(right, &sides)?)
                }
                _ => None,
            };
            let (Some(((0, left), (1, right))) | Some(((1, right), (0, left)))) = operands else {
                return fail(
                    node.span,
                    "ON takes only equalities between the two sides, joined by AND",
                    "put other conditions in WHERE",
                );
            };
            keys.iter_mut().zip(self.comparable(vec![left, right], node.span)?).for_each(|(keys, key)| keys.push(key));
        }
        Ok(keys)
    }

    /// Adds a node whose output is the rows that its logic puts together.
    fn pairs(
        &mut self,
        name: &str,
        sources: &[Source],
        sides: Vec<Side>,
        logic: Logic,
        is_keyed: bool,
        retain: Option<i64>,
    ) -> Source {
        let fields = Fields::joined(sources.iter().map(|source| &source.fields));
        let ordered = Ordered { sides, logic, is_keyed, select: None, purpose: Purpose::Steps, retain };
        let inputs: Vec<NodeId> = sources.iter().map(|source| source.node).collect();
        Source::new(
            self.add(&format!("{name}, pairs"), &inputs, fields.columns(), Kind::Ordered(Box::new(ordered))),
            fields,
        )
    }

    pub(super) fn join(&mut self, join: &ast::Join, name: &str) -> Result<From> {
        let written = [&join.left, &join.right];
        let mut sources = [self.source(&join.left, name)?, self.source(&join.right, name)?];
        let preserved = [JoinKind::Left, JoinKind::Right].map(|kind| join.kind == kind || join.kind == JoinKind::Full);
        if join.within.is_some() || sources.iter().any(|source| source.primary_key.is_some()) {
            return self.join_rows(join, sources, preserved, name).map(|source| From::Source(Box::new(source)));
        }
        let clock = self.clock_of(&sources.each_ref().map(|source| source.node));
        for (source, written) in sources.iter_mut().zip(written) {
            source.node = self.on_clock(source.node, clock);
            self.window(source, &source.fields.clone(), written.window.as_ref(), name)?;
            if let Some(span) = source.excludes_now.or(source.window.filter(|_| source.side.window.is_transient())) {
                return fail(
                    span,
                    "a side of a join cannot have this window",
                    "use it in a subquery, or on the joined stream",
                );
            }
            if source.window.is_none() {
                source.side = Side::new(Window::RowsSlide(1));
                let warning =
                    Diagnostic::new(written.span, "a side of a join that has no window holds one row, its last");
                self.warnings.extend(
                    written
                        .unidirection
                        .is_none()
                        .then(|| warning.hint("give it a window, join WITHIN a time, or declare it with CREATE TABLE")),
                );
            }
        }
        let only = match written.map(|source| source.unidirection) {
            [Some(_), Some(span)] => {
                return fail(
                    span,
                    "only one side can be UNIDIRECTION",
                    "remove one; with neither, both sides cause output",
                );
            }
            marks => marks.iter().position(Option::is_some),
        };
        if matches!(written.map(|source| &source.relation), [Relation::Named(a), Relation::Named(b)] if a.text == b.text)
            && only.is_none()
        {
            return fail(
                join.span,
                "a stream that is joined with itself needs UNIDIRECTION",
                "write it after the alias of the side that causes output",
            );
        }
        if only.is_none() && sources[0].side.window.is_sorted() != sources[1].side.window.is_sorted() {
            return fail(
                join.span,
                "only one side of this join has SORT BY",
                "sort both, or make one side UNIDIRECTION",
            );
        }
        let keys = self.join_keys(join.on.as_ref(), sources.each_ref().map(|source| &source.fields))?;
        let mut fields = Fields::joined(sources.iter().map(|source| &source.fields));
        fields.share_bounds =
            matches!(sources[0].side.window, Window::ClockBatch(_)) && sources[0].side.window == sources[1].side.window;
        let mut sides = sources.each_ref().map(|source| source.side.clone());
        sides.iter_mut().zip(keys).for_each(|(side, key)| side.join_key = key);
        Ok(From::Join(Box::new(Joined { nodes: sources.map(|source| source.node), sides, fields, preserved, only })))
    }

    /// A join WITHIN a time, or with a table.
    fn join_rows(
        &mut self,
        join: &ast::Join,
        sources: [Source; 2],
        preserved: [bool; 2],
        name: &str,
    ) -> Result<Source> {
        let written = [&join.left, &join.right];
        let keys = self.join_keys(join.on.as_ref(), sources.each_ref().map(|source| &source.fields))?;
        let mut sides = keys.map(|join_key| Side { join_key, ..Side::new(Window::Unbounded) });
        let table = sources.iter().rposition(|source| source.primary_key.is_some());
        let may_have_window = |side| table == Some(1 - side);
        if let Some(window) = (0..2).find_map(|side| written[side].window.as_ref().filter(|_| !may_have_window(side))) {
            return fail(window.span, "a table, or a side of a join WITHIN a time, takes no window", "remove it");
        }
        let logic = match (join.within, table) {
            (Some(within), Some(_)) => {
                return fail(within.span, "a table's rows have no time to be WITHIN", "remove WITHIN");
            }
            (Some(within), None) => {
                if let Some(span) = join.left.unidirection.or(join.right.unidirection) {
                    return fail(span, "a join WITHIN a time cannot be UNIDIRECTION", "remove it");
                }
                let length = length(within.value, within.span)?;
                sides.iter_mut().for_each(|side| side.lateness = Window::ClockSlide(length + 1));
                Logic::Within { preserved, length }
            }
            (None, table) => {
                let table = table.expect("one side is a table");
                if preserved[table] {
                    return fail(
                        join.span,
                        "an outer join cannot keep a table's unmatched rows",
                        "keep those of the stream, or use an inner join",
                    );
                }
                (sides[table].window, sides[table].partition) =
                    (Window::RowsSlide(1), sources[table].primary_key.clone().unwrap_or_default());
                sides[table].is_table = true;
                Logic::Join { preserved, only: Some(1 - table) }
            }
        };
        let is_keyed = partition_by_key(&mut sides);
        let mut pairs = self.pairs(name, &sources, sides.into(), logic, is_keyed, None);
        if let Some(table) = table {
            // The stream's window holds the joined rows, and its expressions see the stream's columns.
            let mut own = sources.each_ref().map(|source| source.fields.clone());
            own[table].fields.clear();
            self.window(&mut pairs, &Fields::joined(&own), written[1 - table].window.as_ref(), name)?;
        }
        Ok(pairs)
    }

    pub(super) fn combine(
        &mut self,
        written: &[ast::Source],
        keys: &[ast::Expr],
        span: Span,
        retain: Option<i64>,
        name: &str,
    ) -> Result<Source> {
        if let Some(span) =
            written.iter().find_map(|source| source.window.as_ref().map(|window| window.span).or(source.unidirection))
        {
            return fail(span, "COMBINE takes no window and no UNIDIRECTION", "remove it, or use a join");
        }
        let sources: Vec<Source> = written.iter().map(|source| self.source(source, name)).collect::<Result<_>>()?;
        let fields: Vec<&Fields> = sources.iter().map(|source| &source.fields).collect();
        let mut by_side = vec![None; sources.len()];
        for node in keys {
            match self.on_one_side(node, &fields)? {
                Some((side, key)) if by_side[side].is_none() => by_side[side] = Some(key),
                _ => return fail(node.span, "COMBINE needs one key from each stream", "write COMBINE (a.k, b.k)"),
            }
        }
        let keys = self.comparable(by_side.into_iter().flatten().collect(), span)?;
        let is_keyed = !keys.iter().any(Expr::is_volatile);
        let side =
            |key: Expr| Side { partition: vec![key.clone()], join_key: vec![key], ..Side::new(Window::Unbounded) };
        Ok(self.pairs(name, &sources, keys.into_iter().map(side).collect(), Logic::Combine, is_keyed, retain))
    }
}
