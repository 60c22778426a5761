//! One stream or subquery in FROM, with its filter and window.

use downpour_cql_expr::Expr;
use downpour_cql_syntax::Span;
use downpour_cql_syntax::ast::{self, Relation, WindowKind};
use downpour_formats::Type;

use super::catalog::{Role, names_read};
use super::scope::{Fields, RowScope};
use super::{Hopping, NodeId, Planner, Result, Side, Stage, Window, fail};
use crate::data::Calendar;
use crate::operators::hopping::is_representable;

const DAY: i64 = 86_400_000;
const LENGTH_MAX: i64 = 36_525 * DAY;

/// Checks a length of time against the limit.
pub fn length(millis: i64, span: Span) -> Result<i64> {
    if millis > LENGTH_MAX {
        fail(span, "a length of time can be at most 100 years", "for no limit, use RANGE UNBOUNDED")
    } else {
        Ok(millis)
    }
}

pub struct Source {
    pub node: NodeId,
    pub fields: Fields,
    pub side: Side,
    /// Where its window is written, if it has one.
    pub window: Option<Span>,
    pub excludes_now: Option<Span>,
    /// If it is a table, its primary key.
    pub primary_key: Option<Vec<Expr>>,
}

impl Source {
    pub fn new(node: NodeId, fields: Fields) -> Self {
        Self { node, fields, side: Side::new(Window::Unbounded), window: None, excludes_now: None, primary_key: None }
    }
}

impl Planner<'_> {
    /// A source with its filter, but not yet its window.
    pub(super) fn source(&mut self, source: &ast::Source, name: &str) -> Result<Source> {
        let (mut node, stream, mut key) = match &source.relation {
            Relation::Named(stream) => {
                let found = self.readable(stream)?;
                (found.node, Some(stream), if let Role::Table(key) = found.role { Some(key) } else { None })
            }
            Relation::Subquery(query) => {
                let name = self.unique(&format!("{name}, subquery of {}", names_read(query).join(", ")));
                (self.query(query, &name, None)?, None, None)
            }
        };
        let fields = Fields::of(&self.plan.nodes[node].columns, stream, source.alias.as_ref());
        if let Some(filter) = &source.filter {
            if key.is_some() {
                return fail(
                    filter.span,
                    "a table takes no filter of its own, as that would hide updates",
                    "filter in WHERE",
                );
            }
            let condition = RowScope::new(&fields, &self.environment).condition(filter, "a filter")?;
            node = self.stage(name, node, Stage::Filter(condition), None);
        }
        let primary_key = key
            .take()
            .map(|key| key.into_iter().map(|column| Expr::column(column, fields.fields[column].ty)).collect());
        Ok(Source { primary_key, ..Source::new(node, fields) })
    }

    /// Gives a source its window, whose expressions see the fields `own`.
    pub(super) fn window(
        &mut self,
        source: &mut Source,
        own: &Fields,
        window: Option<&ast::Window>,
        name: &str,
    ) -> Result<()> {
        let Some(window) = window else { return Ok(()) };
        source.side = self.side(window, own)?;
        (source.window, source.excludes_now) = (Some(window.span), window.exclude_now);
        let ty = self.plan.nodes[source.node].clock.ty();
        match &source.side.window {
            Window::ClockBatch(calendar) => {
                let stage = Stage::Bounds { calendar: calendar.clone(), at: source.fields.width };
                source.fields.add_bounds(ty, true);
                source.node = self.stage(name, source.node, stage, Some(source.fields.columns()));
            }
            window if window.is_transient() => source.fields.add_bounds(ty, false),
            _ => {}
        }
        Ok(())
    }

    fn side(&self, window: &ast::Window, fields: &Fields) -> Result<Side> {
        let (zone, span, mut scope) = (&self.plan.zone, window.span, RowScope::new(fields, &self.environment));
        let (sort_by, trigger_by) = (window.sort_by.as_ref(), window.trigger_by.as_ref());
        let count = |count: u64| usize::try_from(count).unwrap_or(usize::MAX);
        let (kind, time) = match (&window.kind, sort_by, trigger_by) {
            (_, Some(sort), Some(_)) => {
                return fail(sort.span, "a window cannot have both SORT BY and TRIGGER BY", "remove one");
            }
            (_, Some(sort), _) if !window.partition_by.is_empty() => {
                return fail(sort.span, "a window cannot have both PARTITION BY and SORT BY", "remove one");
            }
            (&WindowKind::Rows { count: rows, batch: false }, Some(_), _) => (Window::RowsSorted(count(rows)), None),
            (&WindowKind::Range { length_ms, batch: false }, Some(sort), _) => {
                (Window::ClockSorted(length(length_ms, span)?), Some(sort))
            }
            (_, Some(sort), _) => {
                return fail(
                    sort.span,
                    "SORT BY is for ROWS n SLIDE and RANGE t SLIDE",
                    "to sort each batch, use ORDER BY",
                );
            }
            (&WindowKind::Range { length_ms, batch }, _, Some(time)) => {
                (if batch { Window::TriggerBatch } else { Window::TriggerSlide }(length(length_ms, span)?), Some(time))
            }
            (_, _, Some(time)) => {
                return fail(
                    time.span,
                    "TRIGGER BY is for RANGE t SLIDE and RANGE t BATCH",
                    "remove it, or give the window a length of time",
                );
            }
            (&WindowKind::Rows { count: rows, batch }, ..) => {
                (if batch { Window::RowsBatch } else { Window::RowsSlide }(count(rows)), None)
            }
            (&WindowKind::Range { length_ms, batch: true }, ..) => {
                (Window::ClockBatch(Calendar::new(length(length_ms, span)?, zone)), None)
            }
            (&WindowKind::Range { length_ms, .. }, ..) => (Window::ClockSlide(length(length_ms, span)?), None),
            (&WindowKind::Hopping { length_ms, period_ms }, ..) => {
                let (ends, length) = (Calendar::new(length(period_ms, span)?, zone), length(length_ms, span)?);
                let hopping = Hopping { starts: ends.starts(length), ends, length };
                if !is_representable(&hopping) {
                    return fail(span, "this window is too long for so short a period", "lengthen the period");
                }
                (Window::Hopping(hopping), None)
            }
            (&WindowKind::Session { gap_ms }, ..) => (Window::Session(length(gap_ms, span)?), None),
            (WindowKind::Unbounded, ..) => (Window::Unbounded, None),
            (WindowKind::Today(time), ..) => (Window::Today(Calendar::new(DAY, zone)), Some(time)),
        };
        if let Some(span) = window.exclude_now.filter(|_| !kind.slides() || matches!(kind, Window::ClockSlide(_))) {
            return fail(
                span,
                "this window cannot EXCLUDE NOW",
                "ROWS n SLIDE, RANGE t SLIDE TRIGGER BY, TODAY and UNBOUNDED can",
            );
        }
        let mut trigger = None;
        if let Some(node) = time {
            let expr = scope.bind(node)?;
            if !expr.ty.is_number() && !matches!(expr.ty, Type::Timestamp | Type::Date) {
                return fail(
                    node.span,
                    format!("the window needs a time, not {}", expr.ty),
                    "give a TIMESTAMP, a DATE or epoch milliseconds",
                );
            }
            // A date is a day of the job's own calendar, whatever the instant of its midnight in UTC.
            let is_local_day = expr.ty == Type::Date && matches!(kind, Window::Today(_));
            trigger = Some(
                if is_local_day { expr.cast(Type::Timestamp, zone) } else { Some(expr) }
                    .and_then(|expr| expr.cast(Type::Long, zone))
                    .expect("times and numbers convert to LONG"),
            );
        }
        let mut partition: Vec<Expr> =
            window.partition_by.iter().map(|node| scope.bind(node)).collect::<Result<_>>()?;
        partition.retain(|_| kind != Window::Unbounded);
        Ok(Side { partition, trigger, sort: sort_by.map(|node| scope.bind(node)).transpose()?, ..Side::new(kind) })
    }
}
