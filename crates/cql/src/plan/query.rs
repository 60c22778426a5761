//! Chooses the operators for a query or a view.

use downpour_cql_expr::{Environment, Expr};
use downpour_cql_syntax::ast::{self, FromClause, Name, Relation};
use downpour_cql_syntax::{Diagnostic, Span};
use downpour_formats::{Column, Type};

use super::catalog::{Role, Stream};
use super::join::{From, Joined, partition_by_key};
use super::scope::{Fields, Lookback, RowScope, index_of};
use super::select::{Bound, Mode, bind_select};
use super::source::{Source, length};
use super::*;
use crate::aggregate::{Aggregate, Function};
use crate::data::Calendar;

/// A query being planned.
struct Request<'a> {
    query: &'a ast::Query,
    name: &'a str,
    /// The stream that it must fit.
    target: Option<(&'a Name, &'a [Column])>,
    purpose: Purpose,
    retain: Option<i64>,
}

/// Binds a one-off SELECT over the rows of a view.
pub fn one_off(query: &ast::Query, view: &View, environment: &Environment) -> Result<(Select, Vec<Column>)> {
    let plain = match &query.from {
        FromClause::Source(source) if source.window.is_none() && source.filter.is_none() => Some(source),
        _ => None,
    };
    let Some((source, Relation::Named(name))) =
        plain.map(|source| (source, &source.relation)).filter(|_| query.emit_every.is_none() && query.retain.is_none())
    else {
        return fail(
            query.span,
            "a one-off SELECT reads one view, with no window, join, subquery, EMIT or RETAIN",
            "filter with WHERE",
        );
    };
    let fields = Fields::of(&view.columns, Some(name), source.alias.as_ref());
    let Bound { select, columns, .. } = bind_select(query, &mut RowScope::new(&fields, environment), Mode::default())?;
    Ok((select, columns))
}

fn is_within(exprs: &[Expr], keys: &[Expr]) -> bool {
    exprs.iter().all(|expr| keys.contains(expr))
}

impl Planner<'_> {
    pub(super) fn query(
        &mut self,
        query: &ast::Query,
        name: &str,
        target: Option<(&Name, &[Column])>,
    ) -> Result<NodeId> {
        let period = query.emit_every.map(|every| length(every.value, every.span)).transpose()?;
        let purpose = period.map_or(Purpose::Steps, |period| Purpose::Emit(Calendar::new(period, &self.plan.zone)));
        Ok(self.request(query, name, target, purpose)?.0)
    }

    pub(super) fn create_view(&mut self, name: &Name, query: &ast::Query) -> Result<()> {
        let (node, Bound { mut select, columns, shown_keys, .. }) =
            self.request(query, &format!("view {}", name.text), None, Purpose::View)?;
        let is_windowed =
            matches!(&self.plan.nodes[node].kind, Kind::Panes(panes) if matches!(panes.window, PaneWindow::Batch(_)));
        let Node { clock, inputs, .. } = &self.plan.nodes[node];
        let input_name = |column: usize| {
            self.plan.nodes[inputs[0]].columns.get(column).map_or_else(String::new, |column| column.name.clone())
        };
        let mut keys: Vec<_> =
            shown_keys.into_iter().zip(&select.keys).map(|(shown, key)| (shown, key.describe(&input_name))).collect();
        if is_windowed {
            let start = Expr::column(index_of(&mut select.parts, (Part::Start, clock.ty())), clock.ty());
            keys.insert(0, (start, "window_start".into()));
        }
        let outputs = &mut select.finish.outputs;
        let named = |(key, text): &(Expr, String)| {
            outputs.iter().position(|output| output == key).map_or(Column::new(text, key.ty), |at| columns[at].clone())
        };
        let key = keys.iter().map(named).collect();
        let values = (0..outputs.len()).filter(|&at| keys.iter().all(|(key, _)| *key != outputs[at])).collect();
        outputs.extend(keys.into_iter().map(|(key, _)| key));
        if let Kind::Panes(panes) = &mut self.plan.nodes[node].kind {
            panes.select = select.clone();
        }
        self.plan.views.push(View {
            name: name.text.clone(),
            node,
            columns: columns.clone(),
            select,
            key,
            is_windowed,
            values,
        });
        self.streams.push(Stream {
            name: name.clone(),
            columns,
            node,
            role: Role::View(Box::new(query.clone())),
            is_target: false,
        });
        Ok(())
    }

    fn request(
        &mut self,
        query: &ast::Query,
        name: &str,
        target: Option<(&Name, &[Column])>,
        purpose: Purpose,
    ) -> Result<(NodeId, Bound)> {
        let retain = query.retain.map(|retain| length(retain.value, retain.span)).transpose()?;
        if let (Purpose::Emit(periods), Some(written)) = (&purpose, query.retain.filter(|_| query.emit_every.is_some()))
            && written.value < periods.period
        {
            return fail(
                written.span,
                "RETAIN would free groups before EMIT EVERY has reported them",
                "retain them for at least one period",
            );
        }
        let request = Request { query, name, target, purpose, retain };
        let from = match &query.from {
            FromClause::Source(written) => {
                if let Some(span) = written.unidirection {
                    return fail(span, "UNIDIRECTION is for a side of a join", "remove it");
                }
                let mut source = self.source(written, name)?;
                let fields = source.fields.clone();
                self.window(&mut source, &fields, written.window.as_ref(), name)?;
                From::Source(Box::new(source))
            }
            FromClause::Join(join) => self.join(join, name)?,
            FromClause::Combine { sources, keys, span } => {
                From::Source(Box::new(self.combine(sources, keys, *span, retain, name)?))
            }
            FromClause::Lookup(lookup) => From::Source(Box::new(self.lookup(lookup, name)?)),
        };
        match from {
            From::Source(source) => self.over_source(&request, *source),
            From::Join(joined) => self.over_join(&request, *joined),
        }
    }

    /// Binds the clauses after FROM, checks them against the query's purpose, and fits the outputs to the target.
    fn bind<'a>(&self, request: &Request<'a>, scope: &mut RowScope<'a>, mode: Mode) -> Result<Bound> {
        let (query, is_view) = (request.query, request.purpose == Purpose::View);
        let mode = Mode {
            keeps_newest: is_view && !query.group_by.is_empty(),
            may_count_rows: mode.may_count_rows && !is_view,
            ..mode
        };
        let mut bound = bind_select(query, scope, mode)?;
        if request.purpose != Purpose::Steps && !bound.select.is_summary {
            let (span, what) = query
                .emit_every
                .filter(|_| !is_view)
                .map_or((query.span, "a view"), |every| (every.span, "EMIT EVERY"));
            return fail(
                span,
                format!("{what} needs a summary, with a row for each group"),
                "select only aggregates and the columns of GROUP BY",
            );
        }
        let Some((target, columns)) = request.target else { return Ok(bound) };
        if columns.len() != bound.columns.len() {
            let message = format!(
                "\"{}\" has {} columns, but the query gives {}",
                target.text,
                columns.len(),
                bound.columns.len()
            );
            let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
            return fail(target.span, message, format!("they match by position: {}", names.join(", ")));
        }
        for ((output, column), span) in bound.select.finish.outputs.iter_mut().zip(columns).zip(&bound.spans) {
            let message = format!("cannot insert {} into the {} column \"{}\"", output.ty, column.ty, column.name);
            let error =
                || Diagnostic::new(*span, message).hint("columns match by position; convert the value with CAST");
            *output = output.clone().assign(column.ty, &self.plan.zone).ok_or_else(error)?;
        }
        bound.columns = columns.to_vec();
        Ok(bound)
    }

    fn over_source(&mut self, request: &Request, mut source: Source) -> Result<(NodeId, Bound)> {
        let (environment, is_view) = (self.environment.clone(), request.purpose == Purpose::View);
        let window = source.side.window.clone();
        let lookback = match source.window {
            None if matches!(request.query.from, FromClause::Source(_)) => Lookback::Null,
            Some(_) if !window.is_sorted() && !window.is_transient() => Lookback::InWindow,
            _ => Lookback::Refused,
        };
        let scope = || RowScope {
            lookback,
            may_unnest: source.window.is_none(),
            ..RowScope::new(&source.fields, &environment)
        };
        let (mut rows, mode) =
            (scope(), Mode { has_step_bounds: true, may_count_rows: source.window.is_none(), ..Mode::default() });
        let mut bound = self.bind(request, &mut rows, mode)?;
        let pane_window = pane_window(request, &source.side, &bound.select)
            .filter(|_| rows.previous.is_empty() && source.excludes_now.is_none());
        if pane_window.is_none() && is_view && matches!(window, Window::ClockBatch(_)) && rows.previous.is_empty() {
            // The view has a group for each window and key, which no row ever leaves.
            rows = scope();
            bound = self.bind(request, &mut rows, Mode { groups_by_bounds: true, ..Mode::default() })?;
            source.side.window = Window::Unbounded;
        }
        let RowScope { previous, unnest, .. } = rows;
        self.check(request, &source, &bound, pane_window.is_some())?;
        let (name, select) = (request.name, &mut bound.select);
        if !previous.is_empty() && select.has_groups() && select.row_exprs().iter().any(Expr::is_volatile) {
            return Err(volatile(request.query.span));
        }
        let is_stateless =
            !select.has_groups() && previous.is_empty() && window.slides() && source.side.trigger.is_none();
        // Where no row is ever pushed out, one that WHERE rejects need not enter.
        let filters_first =
            is_stateless || pane_window.is_some() || (source.side.window == Window::Unbounded && previous.is_empty());
        let mut condition = select.condition.take_if(|_| filters_first);
        let mut node = source.node;
        if let Some((text, separator)) = unnest {
            let at = source.fields.width;
            if let Some(early) =
                condition.take_if(|condition| !crate::operators::stages::columns_of([&*condition]).contains(&at))
            {
                node = self.stage(name, node, Stage::Filter(early), None);
            }
            let columns = [source.fields.columns(), vec![Column::new("piece", Type::String)]].concat();
            node = self.stage(name, node, Stage::Unnest { text, separator, at }, Some(columns));
        }
        node =
            condition.into_iter().fold(node, |node, condition| self.stage(name, node, Stage::Filter(condition), None));
        if pane_window == Some(PaneWindow::Unbounded) && request.retain.is_some() {
            let columns = [self.plan.nodes[node].columns.clone(), vec![Column::new("arrival", Type::Long)]].concat();
            let (at, distinct) = (columns.len() - 1, false);
            node = self.stage(name, node, Stage::Arrival { at }, Some(columns));
            let arrival = |function| Aggregate { function, arguments: vec![Expr::column(at, Type::Long)], distinct };
            select.aggregates.extend([Function::Min, Function::Max].map(arrival));
        }
        let kind = match pane_window {
            _ if is_stateless => return Ok((self.row_by_row(name, node, &bound), bound)),
            Some(window) => Kind::Panes(Box::new(Panes {
                window,
                purpose: request.purpose.clone(),
                retain: request.retain,
                select: select.clone(),
            })),
            None => Kind::Ordered(Box::new(ordered(request, source, previous, select))),
        };
        Ok((self.add(name, &[node], bound.columns.clone(), kind), bound))
    }

    /// Checks what a window and a select list ask of each other.
    fn check(&self, request: &Request, source: &Source, bound: &Bound, is_order_free: bool) -> Result<()> {
        let (select, window, span) = (&bound.select, &source.side.window, source.window.unwrap_or(request.query.span));
        if let Some(span) = source.excludes_now.filter(|_| !select.is_summary || request.purpose != Purpose::Steps) {
            return fail(
                span,
                "EXCLUDE NOW is only for the steps of a summary",
                "select only aggregates and the columns of GROUP BY, with no EMIT EVERY or view",
            );
        }
        if window.is_sorted() && select.is_summary && !select.keys.is_empty() {
            return fail(
                span,
                "a SORT BY window cannot have a grouped summary",
                "sort in a subquery, and group its rows",
            );
        }
        let is_unsupported = match &request.purpose {
            Purpose::Steps => false,
            _ => !is_order_free && (window.is_transient() || matches!(window, Window::ClockBatch(_))),
        };
        if is_unsupported {
            return fail(
                span,
                "this window's groups cannot be kept for a view or for EMIT EVERY",
                "put the window in a subquery, and group that by its key",
            );
        }
        let has_one_row = match select.is_summary {
            true => select.keys.is_empty() || (*window == Window::Unbounded && request.purpose == Purpose::Steps),
            false => window.slides() || matches!(window, Window::RowsSorted(_)),
        };
        if let Some(span) = bound.rank_span.filter(|_| has_one_row) {
            return fail(
                span,
                "each step of this query has one row, so there is nothing to rank",
                "rank the rows of a batch or hopping window",
            );
        }
        match &bound.counted_by {
            Some((order, span)) if !order.is_empty() && !self.is_in_time_order(order, source.node) => fail(
                *span,
                "without a window, rows can only be numbered in the order of their time",
                "order by the event-time column, ascending, or leave ORDER BY out",
            ),
            _ => Ok(()),
        }
    }

    /// Whether rows arrive in this order. Through queries the event-time column is recognised by its name.
    fn is_in_time_order(&self, order: &[SortKey], node: NodeId) -> bool {
        let [SortKey { expr, descending: false }] = order else { return false };
        let column = expr.as_column().and_then(|column| self.plan.nodes[node].columns.get(column));
        self.plan.upstream_of([node]).into_iter().map(|node| &self.plan.nodes[node]).any(|input| {
            matches!(&input.kind, Kind::Input(Input { event: Some((time, _)), .. }) if input.columns.get(*time) == column)
        })
    }

    /// A query in which each row is a step of its own and needs no other.
    fn row_by_row(&mut self, name: &str, mut node: NodeId, bound: &Bound) -> NodeId {
        let Select { keys, details, parts, finish, .. } = &bound.select;
        let over_rows = |expr: &Expr| {
            expr.rewrite(&mut |expr| match parts[expr.as_column()?].0 {
                Part::Key(key) => Some(keys[key].clone()),
                Part::Detail(detail) => Some(details[detail].clone()),
                _ => None,
            })
        };
        for condition in finish.having.iter().chain(&finish.qualify) {
            node = self.stage(name, node, Stage::Filter(over_rows(condition)), None);
        }
        self.stage(
            name,
            node,
            Stage::Project(finish.outputs.iter().map(over_rows).collect()),
            Some(bound.columns.clone()),
        )
    }

    fn over_join(&mut self, request: &Request, mut joined: Joined) -> Result<(NodeId, Bound)> {
        let (environment, name) = (self.environment.clone(), request.name);
        let mode = Mode { has_step_bounds: joined.fields.share_bounds, ..Mode::default() };
        let mut bound = self.bind(request, &mut RowScope::new(&joined.fields, &environment), mode)?;
        // Under RETAIN even a row that is never output keeps its key alive.
        if let (Some(condition), None) = (&bound.select.condition, request.retain) {
            self.filter_sides(&mut joined, condition, name);
        }
        let Joined { nodes, mut sides, fields, preserved, only } = joined;
        let (select, purpose, retain, span) =
            (&mut bound.select, request.purpose.clone(), request.retain, request.query.span);
        let is_order_free =
            select.is_summary && only.is_none() && !select.aggregates.iter().any(Aggregate::needs_order);
        if let (Window::ClockBatch(calendar), true) = (sides[0].window.clone(), fields.share_bounds && is_order_free) {
            let join = BatchJoin { calendar: calendar.clone(), keys: sides.map(|side| side.join_key), preserved };
            let mut node = self.add(&format!("{name}, pairs"), &nodes, fields.columns(), Kind::BatchJoin(join));
            if let Some(condition) = select.condition.take() {
                node = self.stage(name, node, Stage::Filter(condition), None);
            }
            let panes = Panes { window: PaneWindow::Batch(calendar), purpose, retain, select: select.clone() };
            return Ok((self.add(name, &[node], bound.columns.clone(), Kind::Panes(Box::new(panes))), bound));
        }
        let keeps_pairs = only.is_none() && !sides.iter().any(|side| side.window.is_sorted());
        if purpose != Purpose::Steps && (!keeps_pairs || fields.share_bounds) {
            return fail(
                span,
                "this join's groups cannot be kept for a view or for EMIT EVERY",
                "join in a subquery, and group its rows",
            );
        }
        if keeps_pairs && select.has_groups() && select.row_exprs().iter().any(Expr::is_volatile) {
            return Err(volatile(span));
        }
        let is_keyed = if keeps_pairs && select.has_groups() {
            sides
                .iter_mut()
                .filter(|side| side.window == Window::Unbounded)
                .for_each(|side| side.partition = side.join_key.clone());
            false
        } else {
            partition_by_key(&mut sides)
        };
        let ordered = Ordered {
            sides: sides.into(),
            logic: Logic::Join { preserved, only },
            is_keyed,
            select: Some(select.clone()),
            purpose,
            retain,
        };
        Ok((self.add(name, &nodes, bound.columns.clone(), Kind::Ordered(Box::new(ordered))), bound))
    }
}

fn volatile(span: Span) -> Diagnostic {
    Diagnostic::new(
        span,
        "rows must leave these aggregates as they entered, but a function here may give another value each time",
    )
    .hint("compute it in a subquery first")
}

/// How a query's rows can be aggregated in any order, if they can.
fn pane_window(request: &Request, side: &Side, select: &Select) -> Option<PaneWindow> {
    // Partitions only divide a step into smaller ones, which changes nothing if each group lies within one.
    let is_undivided = side.partition.is_empty()
        || request.purpose != Purpose::Steps
        || (is_within(&side.partition, &select.keys) && !select.finish.needs_whole_step());
    if !select.is_summary || !is_undivided || select.aggregates.iter().any(Aggregate::needs_order) {
        return None;
    }
    match (&side.window, &request.purpose) {
        (Window::ClockBatch(calendar), _) => Some(PaneWindow::Batch(calendar.clone())),
        (Window::Hopping(hopping), Purpose::Steps | Purpose::View) => Some(PaneWindow::Hopping(hopping.clone())),
        (Window::Unbounded, Purpose::View) => Some(PaneWindow::Unbounded),
        (Window::Unbounded, Purpose::Emit(_)) if request.retain.is_none() => Some(PaneWindow::Unbounded),
        _ => None,
    }
}

/// A query over one window that needs its rows in order, spread over the threads as far as that allows.
fn ordered(request: &Request, source: Source, previous: Vec<Previous>, select: &Select) -> Ordered {
    let (mut side, is_whole) = (source.side, select.finish.needs_whole_step());
    // These windows treat each row alike whatever the others are, so each group can have one of its own.
    let is_by_group = match side.window {
        Window::Unbounded => true,
        Window::ClockSlide(_) => side.partition.is_empty() && !is_whole,
        _ => false,
    };
    if is_by_group && previous.is_empty() && select.has_groups() {
        (side.partition, side.is_spread) = (select.keys.clone(), true);
    }
    let is_separable = !select.has_groups() || side.window.is_transient() || is_within(&side.partition, &select.keys);
    let is_keyed = !side.partition.is_empty()
        && is_separable
        && !side.partition.iter().any(Expr::is_volatile)
        && (!matches!(request.purpose, Purpose::Emit(_)) || (side.partition == select.keys && !is_whole));
    Ordered {
        sides: vec![side],
        logic: Logic::Window { excludes_now: source.excludes_now.is_some(), previous },
        is_keyed,
        select: Some(select.clone()),
        purpose: request.purpose.clone(),
        retain: request.retain,
    }
}
