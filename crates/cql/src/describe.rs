//! A plan in words: for `explain`, and as the signatures by which a checkpoint knows what its state means.

use downpour_cql_expr::Expr;
use downpour_engine::Guarantee;
use downpour_formats::Column;

use crate::aggregate::Aggregate;
use crate::data::{Calendar, Clock};
use crate::operators::layout::Layout;
use crate::plan::*;

fn duration(millis: i64) -> String {
    let units = [(86_400_000, "day"), (3_600_000, "hour"), (60_000, "minute"), (1000, "second")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| millis % size == 0 && millis > 0).unwrap_or((1, "millisecond"));
    format!("{} {unit}{}", millis / size, if millis == size { "" } else { "s" })
}

/// Writes expressions over some columns.
struct Names {
    columns: Vec<String>,
    /// For signatures, which must also change when a type or an alignment does.
    is_exact: bool,
}

impl Names {
    fn of<'a>(columns: impl IntoIterator<Item = &'a Column>, is_exact: bool) -> Self {
        Self { columns: columns.into_iter().map(|column| column.name.clone()).collect(), is_exact }
    }

    fn expr(&self, expr: &Expr) -> String {
        let text = expr.describe(&|column| self.columns.get(column).cloned().unwrap_or_default());
        if self.is_exact { format!("{text} {}", expr.ty) } else { text }
    }

    fn list<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> String {
        exprs.into_iter().map(|expr| self.expr(expr)).collect::<Vec<_>>().join(", ")
    }

    /// `label` and the expressions, unless there are none.
    fn clause<'a>(&self, label: &str, exprs: impl IntoIterator<Item = &'a Expr>) -> Option<String> {
        Some(self.list(exprs)).filter(|list| !list.is_empty()).map(|list| format!("{label} {list}"))
    }

    fn aggregate(&self, aggregate: &Aggregate) -> String {
        format!(
            "{}({}{})",
            aggregate.name(),
            if aggregate.distinct { "DISTINCT " } else { "" },
            self.list(&aggregate.arguments)
        )
    }

    fn calendar(&self, calendar: &Calendar) -> String {
        if self.is_exact {
            format!("{} ({})", duration(calendar.period), calendar.alignment())
        } else {
            duration(calendar.period)
        }
    }

    fn window(&self, window: &Window) -> String {
        match window {
            Window::Unbounded => "all rows".into(),
            Window::RowsSlide(count) => format!("the last {count} rows"),
            Window::RowsBatch(count) => format!("batches of {count} rows"),
            Window::ClockSlide(length) | Window::TriggerSlide(length) => format!("the last {}", duration(*length)),
            Window::ClockBatch(calendar) => format!("batches of {}", self.calendar(calendar)),
            Window::TriggerBatch(length) => format!("batches of {}", duration(*length)),
            Window::Today(days) => format!("the current calendar {}", self.calendar(days)),
            Window::RowsSorted(count) => format!("the greatest {count} rows"),
            Window::ClockSorted(length) => format!("rows less than {} old", duration(*length)),
            Window::Session(gap) => format!("sessions with a gap of {}", duration(*gap)),
            Window::Hopping(hopping) => {
                format!("the last {} every {}", duration(hopping.length), self.calendar(&hopping.ends))
            }
        }
    }

    fn side(&self, side: &Side) -> String {
        let partition = (!side.is_spread).then(|| self.clause("for each", &side.partition)).flatten();
        let clauses = [
            partition,
            self.clause("sorted by", &side.sort),
            self.clause("timed by", &side.trigger),
            self.clause("keyed by", &side.join_key),
        ];
        std::iter::once(self.window(&side.window)).chain(clauses.into_iter().flatten()).collect::<Vec<_>>().join(", ")
    }

    /// The lines that say what a select's state holds.
    fn groups(&self, select: &Select, purpose: &Purpose) -> Vec<String> {
        let aggregates: Vec<String> = select.aggregates.iter().map(|aggregate| self.aggregate(aggregate)).collect();
        let kept =
            select.has_groups().then(|| format!("keep {}", [vec!["count(*)".into()], aggregates].concat().join(", ")));
        let purpose = match purpose {
            Purpose::Steps => None,
            Purpose::Emit(periods) => Some(format!("emit changed groups every {}", self.calendar(periods))),
            Purpose::View => Some("answer queries".into()),
        };
        [self.clause("group by", &select.keys), kept, purpose].into_iter().flatten().collect()
    }

    /// The lines that say how a select makes its output.
    fn finish(&self, select: &Select) -> Vec<String> {
        let part = |(part, _): &(Part, _)| match *part {
            Part::Key(key) => self.expr(&select.keys[key]),
            Part::Count => "count(*)".into(),
            Part::Aggregate(aggregate) => self.aggregate(&select.aggregates[aggregate]),
            Part::Start => "window_start".into(),
            Part::End => "window_end".into(),
            Part::Detail(detail) => self.expr(&select.details[detail]),
            Part::Rank(rank) => if select.finish.ranks[rank].shares_ties { "rank()" } else { "row_number()" }.into(),
        };
        let (names, finish) =
            (Self { columns: select.parts.iter().map(part).collect(), is_exact: false }, &select.finish);
        let order = |keys: &[SortKey]| {
            keys.iter()
                .map(|key| names.expr(&key.expr) + if key.descending { " DESC" } else { "" })
                .collect::<Vec<_>>()
                .join(", ")
        };
        let ranks = finish.ranks.iter().map(|rank| {
            Some(format!(
                "number by {}{}",
                order(&rank.order),
                names.clause(" for each", &rank.partition).unwrap_or_default()
            ))
        });
        let lines = [names.clause("having", &finish.having)].into_iter().chain(ranks).chain([
            names.clause("qualify", &finish.qualify),
            (!finish.order.is_empty()).then(|| format!("order by {}", order(&finish.order))),
            finish.limit.map(|limit| format!("limit {limit}")),
            names.clause("select", &finish.outputs),
        ]);
        lines.flatten().collect()
    }
}

fn join_kind(preserved: [bool; 2]) -> &'static str {
    ["inner join", "right join", "left join", "full join"][2 * usize::from(preserved[0]) + usize::from(preserved[1])]
}

/// The names of a node's input columns end to end, and then those of its `previous` values.
fn row_names(plan: &Plan, node: &Node, is_exact: bool) -> Names {
    let mut names = Names::of(node.inputs.iter().flat_map(|&input| &plan.nodes[input].columns), is_exact);
    if let Kind::Ordered(ordered) = &node.kind
        && let Logic::Window { previous, .. } = &ordered.logic
    {
        let texts: Vec<String> =
            previous.iter().map(|it| format!("previous({}, {})", it.back, names.columns[it.column])).collect();
        names.columns.extend(texts);
    }
    names
}

/// The lines that say what a node's state holds.
fn state_lines(plan: &Plan, node: &Node, is_exact: bool) -> Vec<String> {
    let (names, input) =
        (row_names(plan, node, is_exact), |side: usize| Names::of(&plan.nodes[node.inputs[side]].columns, is_exact));
    match &node.kind {
        Kind::Panes(panes) => {
            let window = match &panes.window {
                PaneWindow::Unbounded => Window::Unbounded,
                PaneWindow::Batch(calendar) => Window::ClockBatch(calendar.clone()),
                PaneWindow::Hopping(hopping) => Window::Hopping(hopping.clone()),
            };
            [vec![format!("take {}", names.window(&window))], names.groups(&panes.select, &panes.purpose)].concat()
        }
        Kind::BatchJoin(join) => {
            let [left, right] = [0, 1].map(|side| input(side).list(&join.keys[side]));
            vec![format!(
                "{} of batches of {}, on ({left}) = ({right})",
                join_kind(join.preserved),
                names.calendar(&join.calendar)
            )]
        }
        Kind::Ordered(ordered) => {
            let logic = match &ordered.logic {
                Logic::Window { excludes_now, .. } => excludes_now.then(|| "report before each row enters".into()),
                Logic::Join { preserved, only: None } => Some(join_kind(*preserved).into()),
                Logic::Join { preserved, only: Some(side) } => {
                    Some(format!("{}, driven by side {}", join_kind(*preserved), side + 1))
                }
                Logic::Within { preserved, length } => {
                    Some(format!("{} within {}", join_kind(*preserved), duration(*length)))
                }
                Logic::Pass => None,
                Logic::Combine => Some("combine".into()),
                Logic::User(_) => Some("run the user's operator".into()),
            };
            let sides =
                ordered.sides.iter().enumerate().map(|(index, side)| format!("take {}", input(index).side(side)));
            let groups = ordered.select.iter().flat_map(|select| {
                names
                    .clause("where", &select.condition)
                    .filter(|_| !is_exact)
                    .into_iter()
                    .chain(names.groups(select, &ordered.purpose))
            });
            sides.chain(logic).chain(groups).collect()
        }
        _ => Vec::new(),
    }
}

/// What a node's state means, if it has any. `stored` is what it keeps of each row.
pub fn signature(plan: &Plan, id: NodeId, stored: Option<&Layout>) -> Option<String> {
    let node = &plan.nodes[id];
    let mut lines = Some(state_lines(plan, node, true)).filter(|lines| !lines.is_empty())?;
    for (side, layout) in stored.into_iter().flat_map(|layout| (0..layout.sides.len()).map(move |side| (side, layout)))
    {
        lines.push(format!(
            "store ({})",
            Names::of(&plan.nodes[node.inputs[side]].columns, true).list(layout.stored(side))
        ));
    }
    if let Kind::Panes(panes) = &node.kind {
        lines.extend(
            panes
                .retain
                .filter(|_| panes.window == PaneWindow::Unbounded)
                .map(|length| format!("retained for {}", duration(length))),
        );
    }
    if let Kind::Ordered(ordered) = &node.kind {
        lines.push(if ordered.is_keyed { "by partition" } else { "on one thread" }.into());
        lines.extend(ordered.retain.map(|_| "retained for a time".into()));
        let names = row_names(plan, node, true).columns;
        lines.extend(names[node.inputs.iter().map(|&input| plan.nodes[input].columns.len()).sum()..].iter().cloned());
    }
    let select = match &node.kind {
        Kind::Panes(panes) => Some(&panes.select),
        Kind::Ordered(ordered) => ordered.select.as_ref(),
        _ => None,
    };
    // A computed key may be a day or an hour, which would then mean another.
    if select.is_some_and(|select| select.keys.iter().any(|key| key.as_column().is_none())) {
        lines.push(Calendar::new(86_400_000, &plan.zone).alignment());
    }
    lines.push(if node.clock == Clock::Wall { "on the wall clock" } else { "on event time" }.into());
    Some(lines.join("; "))
}

/// Whether a node's state grows for as long as new keys or rows come, and RETAIN if that frees it.
fn growth(node: &Node) -> Option<(bool, Option<i64>)> {
    match &node.kind {
        Kind::Panes(panes) => Some(match &panes.window {
            PaneWindow::Unbounded => {
                (!panes.select.keys.is_empty() || panes.select.aggregates.iter().any(|it| it.distinct), panes.retain)
            }
            PaneWindow::Batch(_) => (panes.purpose == Purpose::View, panes.retain),
            PaneWindow::Hopping(_) => (false, None),
        }),
        Kind::BatchJoin(_) => Some((false, None)),
        Kind::Ordered(ordered) => {
            let is_distinct =
                ordered.select.iter().flat_map(|select| &select.aggregates).any(|it| it.distinct || it.needs_order());
            let grows = |(index, side): (usize, &Side)| match (&ordered.logic, &side.window) {
                (Logic::Within { .. } | Logic::Pass, _) => false,
                (Logic::Join { only, .. }, Window::Unbounded) => *only != Some(index),
                (_, Window::Unbounded) => !side.partition.is_empty() || is_distinct,
                (_, window) => !side.partition.is_empty() && window.closes(0).is_none(),
            };
            Some((ordered.sides.iter().enumerate().any(grows), ordered.retain))
        }
        _ => None,
    }
}

fn lines(plan: &Plan, node: &Node) -> Vec<String> {
    let mut names = row_names(plan, node, false);
    let mut lines = state_lines(plan, node, false);
    match &node.kind {
        Kind::Input(input) => {
            lines.push(format!("read {}", input.description));
            lines.extend(input.event.map(|(column, time)| {
                format!("event time {}, less {}", node.columns[column].name, duration(time.delay_ms))
            }));
        }
        Kind::Output(output) => lines.push(format!("write {}", output.description)),
        Kind::Program(program) => {
            lines.push(format!("then run the program {}, whose memory is not checkpointed", program.description));
        }
        Kind::Lookup(lookup) => {
            lines.push(format!("look up ({}) in {}", names.list(&lookup.arguments), lookup.description));
        }
        Kind::Retime => lines.push("give rows the time of the event clock".into()),
        Kind::Stages(stages) => {
            for stage in stages {
                match stage {
                    Stage::Filter(condition) => lines.extend(names.clause("where", [condition])),
                    Stage::Bounds { .. } => names.columns.extend(["window_start".into(), "window_end".into()]),
                    Stage::Arrival { .. } => names.columns.push("arrival".into()),
                    Stage::Unnest { text, .. } => {
                        lines.extend(names.clause("split into pieces", [text]));
                        names.columns.push("piece".into());
                    }
                    Stage::Project(exprs) => lines.extend(names.clause("select", exprs)),
                }
            }
        }
        Kind::Panes(panes) => {
            lines.extend(names.finish(&panes.select));
            lines.push("runs on every thread, and aggregates before the exchange".into());
        }
        Kind::Ordered(ordered) => {
            lines.extend(ordered.select.iter().flat_map(|select| names.finish(select)));
            lines.push(format!(
                "runs in order, on {}",
                if ordered.is_keyed { "every thread by key" } else { "one thread" }
            ));
        }
        Kind::Union | Kind::BatchJoin(_) => {}
    }
    let clock = if node.clock == Clock::Wall { "the wall clock" } else { "event time" };
    lines.extend(growth(node).map(|growth| match growth {
        (false, _) => format!("state: bounded; follows {clock}"),
        (true, Some(retain)) => format!("state: freed after {} without a row; follows {clock}", duration(retain)),
        (true, None) => format!("state: no bound, unless RETAIN gives it one; follows {clock}"),
    }));
    lines
}

pub fn explain(plan: &Plan, job: &str, guarantee: Guarantee) -> String {
    let (mut text, mut heading) = (format!("job {job}\n"), String::new());
    for node in plan.running_order().into_iter().map(|id| &plan.nodes[id]) {
        let lines = lines(plan, node);
        let own = match node.kind {
            Kind::Input(_) | Kind::Output(_) | Kind::Retime => node.owner.clone(),
            _ if node.name.starts_with("view ") => node.name.clone(),
            _ => format!("query {}", node.name),
        };
        if !lines.is_empty() && own != heading {
            text += &format!("\n{own}\n");
            heading = own;
        }
        lines.iter().for_each(|line| text += &format!("  {line}\n"));
    }
    text + &format!("\nguarantee: {guarantee}\n")
}
