//! Binds a query's clauses after FROM, and finds out whether it is a summary or a detail query.

use std::collections::BTreeMap;

use downpour_cql_expr::{Expr, ForeignAggregate, Scope, bind};
use downpour_cql_syntax::ast::{self, BinaryOp, ExprKind, Literal, Name, SelectItem};
use downpour_cql_syntax::{Diagnostic, Span};
use downpour_formats::{Column, Type};

use super::catalog::{COLUMNS_MAX, too_wide};
use super::scope::{Field, RowScope, aliased, condition, formula, index_of};
use super::{Finish, Part, Rank, Result, Select, SortKey, fail};
use crate::aggregate::{Aggregate, Function};

/// What the rest of the query means for its select list.
#[derive(Clone, Copy, Default)]
pub struct Mode {
    /// `window_start` and `window_end` are the same for all rows of a step.
    pub has_step_bounds: bool,
    /// They are not, and are grouped by.
    pub groups_by_bounds: bool,
    /// In a view, a column outside GROUP BY is that of the group's newest row.
    pub keeps_newest: bool,
    /// With no window, `row_number()` may count rows since the start.
    pub may_count_rows: bool,
}

pub struct Bound {
    pub select: Select,
    pub columns: Vec<Column>,
    /// Where each output is written.
    pub spans: Vec<Span>,
    /// How the select list shows each key.
    pub shown_keys: Vec<Expr>,
    /// Where the first rank is written.
    pub rank_span: Option<Span>,
    /// The ORDER BY of a `row_number()` that counts rows since the start.
    pub counted_by: Option<(Vec<SortKey>, Span)>,
}

struct Binder<'a, 'b> {
    rows: &'b mut RowScope<'a>,
    mode: Mode,
    select: Select,
    /// In HAVING, QUALIFY and ORDER BY, an alias wins over a column.
    prefers_aliases: bool,
    /// The aliases being bound, which cannot refer to themselves.
    expanding: Vec<&'a ast::Expr>,
    /// The last column that was met outside GROUP BY and the aggregates.
    plain: Option<Span>,
    rank_span: Option<Span>,
    counted_by: Option<(Vec<SortKey>, Span)>,
}

fn is_aggregate(name: &str) -> bool {
    matches!(name, "count" | "sum" | "avg" | "min" | "max") || ForeignAggregate::is_name(name)
}

fn clauses(query: &ast::Query) -> impl Iterator<Item = &ast::Expr> {
    let items =
        query.items.iter().filter_map(|item| if let SelectItem::Expr { expr, .. } = item { Some(expr) } else { None });
    items.chain(&query.having).chain(&query.qualify).chain(query.order_by.iter().map(|key| &key.expr))
}

pub fn bind_select<'a>(query: &'a ast::Query, rows: &mut RowScope<'a>, mut mode: Mode) -> Result<Bound> {
    let calls_aggregate = |node: &ast::Expr| matches!(&node.kind, ExprKind::Call(call) if call.over.is_none() && is_aggregate(&call.name.text));
    mode.may_count_rows &=
        query.group_by.is_empty() && clauses(query).all(|node| node.find(&mut |node| calls_aggregate(node)).is_none());
    rows.items = &query.items;
    let select = Select {
        condition: query.filter.as_ref().map(|filter| rows.condition(filter, "WHERE")).transpose()?,
        keys: Vec::new(),
        aggregates: Vec::new(),
        details: Vec::new(),
        is_summary: false,
        parts: Vec::new(),
        finish: Finish::default(),
    };
    let mut binder = Binder {
        rows,
        mode,
        select,
        prefers_aliases: false,
        expanding: Vec::new(),
        plain: None,
        rank_span: None,
        counted_by: None,
    };
    binder.keys(query)?;
    let (outputs, columns, spans) = binder.items(&query.items)?;
    let is_plain = binder.plain.take().is_some() || binder.counted_by.is_some();
    binder.prefers_aliases = true;
    let having = query.having.as_ref().map(|node| binder.condition(node, "HAVING")).transpose()?;
    if let Some((node, having)) = query.having.as_ref().zip(having.as_ref()).filter(|_| binder.rank_span.is_some()) {
        let mut is_ranked = false;
        having.visit_columns(&mut |column| is_ranked |= matches!(binder.select.parts[column].0, Part::Rank(_)));
        if is_ranked {
            return fail(node.span, "rows are numbered after HAVING", "filter on their numbers with QUALIFY");
        }
    }
    let qualify = query.qualify.as_ref().map(|node| binder.condition(node, "QUALIFY")).transpose()?;
    let order = binder.sort_keys(&query.order_by)?;
    let is_summary =
        !is_plain && binder.counted_by.is_none() && (!query.group_by.is_empty() || binder.select.has_groups());
    if let Some(span) = binder.plain.filter(|_| is_summary) {
        return fail(
            span,
            "a summary has no single value for this column",
            "add it to GROUP BY, or put it inside an aggregate",
        );
    }
    let limit = query.limit.map(|limit| usize::try_from(limit.value).unwrap_or(usize::MAX));
    let top = match &binder.select.finish.ranks[..] {
        [] if qualify.is_none() => order.first().cloned().zip(limit),
        [rank] => rank.order.first().cloned().zip(query.qualify.as_ref().and_then(|node| binder.rank_limit(node))),
        _ => None,
    };
    let shown_keys = (0..binder.select.keys.len()).map(|key| binder.key(key)).collect();
    let Binder { mut select, rank_span, counted_by, .. } = binder;
    select.is_summary = is_summary;
    select.finish = Finish { having, qualify, order, limit, top, outputs, ranks: select.finish.ranks };
    Ok(Bound { select, columns, spans, shown_keys, rank_span, counted_by })
}

impl<'a> Binder<'a, '_> {
    fn bind(&mut self, node: &ast::Expr) -> Result<Expr> {
        let environment = self.rows.environment;
        bind(node, self, environment)
    }

    fn condition(&mut self, node: &ast::Expr, clause: &str) -> Result<Expr> {
        condition(self.bind(node)?, node.span, clause, self.rows.environment)
    }

    /// A column of the candidate rows.
    fn part(&mut self, part: Part, ty: Type) -> Expr {
        Expr::column(index_of(&mut self.select.parts, (part, ty)), ty)
    }

    fn add_key(&mut self, key: Expr) {
        let (ty, index) = (key.ty, index_of(&mut self.select.keys, key));
        self.part(Part::Key(index), ty);
    }

    fn keys(&mut self, query: &'a ast::Query) -> Result<()> {
        let by_bounds = self.mode.groups_by_bounds;
        for field in self.rows.fields.fields.iter().filter(|field| field.bound.is_some() && by_bounds) {
            self.add_key(Expr::column(field.column.expect("a batch's bounds are columns"), field.ty));
        }
        for node in &query.group_by {
            let meant = match &node.kind {
                ExprKind::Column { qualifier: None, name } if self.rows.fields.find(None, name)?.is_none() => {
                    aliased(&query.items, name)
                }
                _ => None,
            };
            if self.step_bound(meant.unwrap_or(node))?.is_none() {
                let key = self.rows.bind(node)?;
                if matches!(node.kind, ExprKind::Literal(_)) {
                    return fail(node.span, "GROUP BY takes no constant or position", "name the column or its alias");
                }
                self.add_key(key);
            }
        }
        Ok(())
    }

    /// A key as it is output. Equal bare decimals share a key without their trailing zeros, so it shows one of theirs.
    fn key(&mut self, index: usize) -> Expr {
        let key = self.select.keys[index].clone();
        let shown = self.part(Part::Key(index), key.ty);
        if key.ty != Type::AnyDecimal {
            return shown;
        }
        let spelt = self.add_aggregate(Aggregate { function: Function::Max, arguments: vec![key], distinct: false });
        formula("CASE WHEN a IS NULL THEN b ELSE a END", &[&spelt, &shown], self.rows.environment)
    }

    fn items(&mut self, items: &'a [SelectItem]) -> Result<(Vec<Expr>, Vec<Column>, Vec<Span>)> {
        let mut outputs: Vec<(Expr, Option<&str>, Span)> = Vec::new();
        for item in items {
            match item {
                SelectItem::Star { qualifier, span } => {
                    for field in self
                        .rows
                        .fields
                        .qualified(qualifier.as_ref())?
                        .into_iter()
                        .filter(|field| field.bound.is_none())
                    {
                        let expr = Expr::column(field.column.expect("only bounds lack a column"), field.ty);
                        outputs.push((self.row_value(expr, *span), Some(&field.name), *span));
                    }
                }
                SelectItem::Expr { expr, alias } => {
                    let copied = if let ExprKind::Column { name, .. } = &expr.kind { Some(name) } else { None };
                    self.expanding = vec![expr];
                    outputs.push((
                        self.bind(expr)?,
                        alias.as_ref().or(copied).map(|name| name.text.as_str()),
                        expr.span,
                    ));
                }
            }
            if let Some(&(_, _, span)) = outputs.get(COLUMNS_MAX) {
                return Err(too_wide(span));
            }
        }
        self.expanding.clear();
        let (mut columns, mut unnamed, mut uses) = (Vec::new(), 0.., BTreeMap::<String, usize>::new());
        for (expr, name, _) in &outputs {
            let wanted = name.map_or_else(|| format!("x_col_{}", unnamed.next().unwrap_or(0)), str::to_owned);
            let mut name = wanted.clone();
            while uses.contains_key(&name) {
                name = format!("{wanted}_{}", uses.entry(wanted.clone()).and_modify(|uses| *uses += 1).or_default());
            }
            uses.insert(name.clone(), 0);
            columns.push(Column::new(name, expr.ty));
        }
        let (outputs, spans) = outputs.into_iter().map(|(expr, _, span)| (expr, span)).unzip();
        Ok((outputs, columns, spans))
    }

    fn sort_keys(&mut self, keys: &[ast::OrderKey]) -> Result<Vec<SortKey>> {
        let key = |key: &ast::OrderKey| match key.expr.kind {
            ExprKind::Literal(_) => {
                fail(key.expr.span, "ORDER BY takes no constant or position", "name the column or its alias")
            }
            _ => Ok(SortKey { expr: self.bind(&key.expr)?, descending: key.descending }),
        };
        keys.iter().map(key).collect()
    }

    /// The highest rank that a condition lets through, if that is plain to see.
    fn rank_limit(&mut self, node: &ast::Expr) -> Option<usize> {
        let ExprKind::Binary { op, left, right } = &node.kind else { return None };
        let highest = match (op, &right.kind) {
            (BinaryOp::And, _) => return self.rank_limit(left).or_else(|| self.rank_limit(right)),
            (BinaryOp::LessEq | BinaryOp::Eq, ExprKind::Literal(Literal::Int(limit @ 1..))) => *limit,
            (BinaryOp::Less, ExprKind::Literal(Literal::Int(limit @ 2..))) => limit - 1,
            _ => return None,
        };
        let column = self.bind(left).ok()?.as_column()?;
        matches!(self.select.parts[column].0, Part::Rank(_)).then_some(highest as usize)
    }

    /// The part and type of a node that is nothing but a bound of the step's window.
    fn step_bound(&self, node: &ast::Expr) -> Result<Option<(Part, Type)>> {
        let ExprKind::Column { qualifier, name } = &node.kind else { return Ok(None) };
        let field = self.rows.fields.find(qualifier.as_ref(), name)?.filter(|_| self.mode.has_step_bounds);
        Ok(field.and_then(|&Field { bound, ty, .. }| Some((bound?, ty))))
    }

    /// A value of the entering row.
    fn row_value(&mut self, expr: Expr, span: Span) -> Expr {
        if let Some(key) = self.select.keys.iter().position(|key| *key == expr).filter(|_| !self.mode.may_count_rows) {
            return self.key(key);
        }
        if self.mode.keeps_newest {
            return self.add_aggregate(Aggregate {
                function: Function::Newest,
                arguments: vec![expr],
                distinct: false,
            });
        }
        self.plain = Some(span);
        let (ty, index) = (expr.ty, index_of(&mut self.select.details, expr));
        self.part(Part::Detail(index), ty)
    }

    fn add_aggregate(&mut self, aggregate: Aggregate) -> Expr {
        let (ty, index) = (aggregate.ty(), index_of(&mut self.select.aggregates, aggregate));
        self.part(Part::Aggregate(index), ty)
    }

    fn aggregate(&mut self, call: &ast::Call, span: Span) -> Result<Expr> {
        let (name, environment) = (call.name.text.as_str(), self.rows.environment);
        if call.star {
            return match name {
                "count" if !call.distinct => Ok(self.part(Part::Count, Type::Long)),
                _ => fail(span, format!("{name} cannot take *"), "name a column; only count(*) counts rows"),
            };
        }
        let function = match name {
            "count" => Function::Count,
            "sum" => Function::Sum,
            "avg" => Function::Avg,
            "min" => Function::Min,
            "max" => Function::Max,
            _ if call.distinct => {
                return fail(span, format!("{name} takes no DISTINCT"), "count, sum, avg, min and max do");
            }
            _ => {
                let arguments: Vec<Expr> = call.args.iter().map(|arg| self.rows.bind(arg)).collect::<Result<_>>()?;
                let foreign = ForeignAggregate::find(name, &arguments)
                    .expect("it is an aggregate")
                    .map_err(|why| Diagnostic::new(span, why))?;
                let arguments = foreign.arguments().to_vec();
                return Ok(self.add_aggregate(Aggregate {
                    function: Function::Foreign(foreign),
                    arguments,
                    distinct: false,
                }));
            }
        };
        let argument = match &call.args[..] {
            [value] => self.rows.bind(value)?,
            [value, test] => {
                let (value, test) =
                    (self.rows.bind(value)?, self.rows.condition(test, "an aggregate's second argument")?);
                formula("CASE WHEN b THEN a END", &[&value, &test], environment)
            }
            _ => {
                return fail(
                    span,
                    format!("{name} takes a value, and perhaps a condition"),
                    format!("write {name}(x) or {name}(x, x > 0)"),
                );
            }
        };
        if matches!(function, Function::Sum | Function::Avg) && !argument.ty.is_number() {
            return fail(
                call.args[0].span,
                format!("{name} needs a number, not {}", argument.ty),
                "convert it with CAST",
            );
        }
        let distinct = call.distinct && !matches!(function, Function::Min | Function::Max);
        Ok(self.add_aggregate(Aggregate { function, arguments: vec![argument], distinct }))
    }

    fn rank(&mut self, call: &ast::Call, over: &ast::Over, span: Span) -> Result<Expr> {
        let is_ranked = |node: &ast::Expr| matches!(&node.kind, ExprKind::Call(call) if call.over.is_some());
        let mut operands = over.partition_by.iter().chain(over.order_by.iter().map(|key| &key.expr));
        if !call.args.is_empty() || call.star || operands.any(|node| node.find(&mut |node| is_ranked(node)).is_some()) {
            return fail(
                span,
                format!("{} takes no arguments, and does not nest", call.name.text),
                "write row_number() OVER (ORDER BY …)",
            );
        }
        if self.mode.may_count_rows && call.name.text == "row_number" {
            return self.count_rows(over);
        }
        let partition = over.partition_by.iter().map(|node| self.bind(node)).collect::<Result<_>>()?;
        let rank = Rank { shares_ties: call.name.text == "rank", partition, order: self.sort_keys(&over.order_by)? };
        self.rank_span.get_or_insert(span);
        let index = index_of(&mut self.select.finish.ranks, rank);
        Ok(self.part(Part::Rank(index), Type::Long))
    }

    /// A row's number in its partition is that partition's `count(*)` when it enters.
    fn count_rows(&mut self, over: &ast::Over) -> Result<Expr> {
        let keys: Vec<Expr> = over.partition_by.iter().map(|node| self.rows.bind(node)).collect::<Result<_>>()?;
        let order = over
            .order_by
            .iter()
            .map(|key| Ok(SortKey { expr: self.rows.bind(&key.expr)?, descending: key.descending }));
        let order = order.collect::<Result<_>>()?;
        if self.counted_by.replace((order, over.span)).is_some() && self.select.keys != keys {
            return fail(
                over.span,
                "without a window, a query can number its rows in only one way",
                "number them the other way in a subquery",
            );
        }
        self.select.keys = keys;
        Ok(self.part(Part::Count, Type::Long))
    }

    fn alias(&mut self, name: &Name) -> Result<Option<Expr>> {
        let is_open = |node: &&ast::Expr| !self.expanding.iter().any(|open| std::ptr::eq(*open, *node));
        // A chain of aliases could grow an expression without limit.
        let Some(node) = aliased(self.rows.items, name).filter(is_open).filter(|_| self.expanding.len() < 2) else {
            return Ok(None);
        };
        if !self.prefers_aliases && self.rows.fields.find(None, name)?.is_some() {
            return Ok(None);
        }
        self.rows.expand(node, name)?;
        let preferred = std::mem::replace(&mut self.prefers_aliases, false);
        self.expanding.push(node);
        let expr = self.bind(node);
        self.expanding.pop();
        self.prefers_aliases = preferred;
        expr.map(Some)
    }
}

impl Scope for Binder<'_, '_> {
    fn resolve(&mut self, node: &ast::Expr) -> Result<Option<Expr>> {
        if let ExprKind::Column { qualifier: None, name } = &node.kind
            && let Some(expr) = self.alias(name)?
        {
            return Ok(Some(expr));
        }
        if let Some((part, ty)) = self.step_bound(node)? {
            return Ok(Some(self.part(part, ty)));
        }
        if let ExprKind::Call(call) = &node.kind {
            let name = call.name.text.as_str();
            match &call.over {
                Some(over) if matches!(name, "row_number" | "rank") => {
                    return self.rank(call, over, node.span).map(Some);
                }
                None if is_aggregate(name) && !self.rows.environment.functions.contains_key(name) => {
                    return self.aggregate(call, node.span).map(Some);
                }
                _ => {}
            }
        }
        if let Some(expr) = self.rows.resolve(node)? {
            return Ok(Some(self.row_value(expr, node.span)));
        }
        let is_computed = |key: &Expr| key.as_column().is_none() && !self.mode.may_count_rows;
        let whole = self.select.keys.iter().any(is_computed).then(|| self.rows.bind(node).ok()).flatten();
        let key = whole
            .filter(|whole| whole.constant().is_none())
            .and_then(|whole| self.select.keys.iter().position(|key| *key == whole));
        Ok(key.map(|key| self.key(key)))
    }
}
