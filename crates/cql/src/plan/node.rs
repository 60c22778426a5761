//! What the planner decides and the operators carry out.

use std::collections::BTreeSet;
use std::sync::Arc;

use downpour_connectors::Records;
use downpour_cql_expr::Expr;
use downpour_engine::Sink;
use downpour_engine::source::EventTime;
use downpour_formats::{Column, Format, Type, Zone};

use crate::RowOperator;
use crate::aggregate::Aggregate;
use crate::data::{Calendar, Clock};

/// A node's index in [`Plan::nodes`], which is also the order of the queries in the script.
pub type NodeId = usize;

#[derive(Default)]
pub struct Plan {
    pub nodes: Vec<Node>,
    pub views: Vec<View>,
    pub zone: Zone,
    /// Whether a summary without groups reports every clock batch after its first, with rows or not.
    pub shows_empty_windows: bool,
    pub advances_when_idle: bool,
    /// How many it asks a cluster for.
    pub workers: usize,
}

pub struct Node {
    /// Names its state, so it comes from the names of streams and never from a position.
    pub name: String,
    /// The input, query or output that it is part of, as dead letters name it.
    pub owner: String,
    pub clock: Clock,
    pub inputs: Vec<NodeId>,
    pub columns: Vec<Column>,
    pub kind: Kind,
}

pub enum Kind {
    Input(Input),
    /// A named stream: whatever is inserted into it.
    Union,
    /// Puts rows without event time on the event clock.
    Retime,
    Stages(Vec<Stage>),
    Lookup(super::Lookup),
    Program(Box<super::Program>),
    Panes(Box<Panes>),
    BatchJoin(BatchJoin),
    Ordered(Box<Ordered>),
    Output(Output),
}

pub struct Input {
    /// Until the graph takes it.
    pub source: Option<downpour_connectors::Input>,
    pub format: Arc<dyn Format>,
    /// The event-time column.
    pub event: Option<(usize, EventTime)>,
    pub is_table: bool,
    pub description: String,
}

pub struct Output {
    /// Until the graph takes it.
    pub sink: Option<Box<dyn Sink<Records>>>,
    pub encoder: downpour_connectors::MakeEncoder,
    pub description: String,
}

/// Work on a row that needs no other row.
#[derive(Clone)]
pub enum Stage {
    Filter(Expr),
    /// Appends the start and end of the row's batch, as the columns `at` and `at + 1`.
    Bounds {
        calendar: Calendar,
        at: usize,
    },
    /// Appends the time of the row's arrival, as the column `at`.
    Arrival {
        at: usize,
    },
    /// Repeats the row for each piece of a text, which becomes the column `at`.
    Unnest {
        text: Expr,
        separator: String,
        at: usize,
    },
    Project(Vec<Expr>),
}

/// What a query computes from the rows of a step.
#[derive(Clone)]
pub struct Select {
    /// WHERE, unless an earlier stage has applied it.
    pub condition: Option<Expr>,
    pub keys: Vec<Expr>,
    pub aggregates: Vec<Aggregate>,
    /// What each candidate row takes from its entering row.
    pub details: Vec<Expr>,
    /// Whether there is a candidate for each group that a step touches, rather than for each entering row.
    pub is_summary: bool,
    /// The columns of a candidate row, starting with the keys.
    pub parts: Vec<(Part, Type)>,
    pub finish: Finish,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Key(usize),
    Count,
    Aggregate(usize),
    Start,
    End,
    Detail(usize),
    Rank(usize),
}

impl Select {
    pub fn arguments(&self) -> impl Iterator<Item = &Expr> {
        self.aggregates.iter().flat_map(|aggregate| &aggregate.arguments)
    }

    /// Everything computed from a row: the condition, the keys, the aggregates' arguments and the details.
    pub fn row_exprs(&self) -> Vec<Expr> {
        self.condition.iter().chain(&self.keys).chain(self.arguments()).chain(&self.details).cloned().collect()
    }

    pub fn has_groups(&self) -> bool {
        self.is_summary || self.parts.iter().any(|(part, _)| matches!(part, Part::Count | Part::Aggregate(_)))
    }

    pub fn part_types(&self) -> impl Iterator<Item = Type> {
        self.parts.iter().map(|(_, ty)| *ty)
    }
}

#[derive(Clone, PartialEq)]
pub struct SortKey {
    pub expr: Expr,
    pub descending: bool,
}

#[derive(Clone, PartialEq)]
pub struct Rank {
    /// `rank()`, rather than `row_number()`.
    pub shares_ties: bool,
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
}

/// From the candidates of a step to its output. Its expressions are over [`Select::parts`].
#[derive(Clone, Default)]
pub struct Finish {
    pub having: Option<Expr>,
    pub ranks: Vec<Rank>,
    pub qualify: Option<Expr>,
    pub order: Vec<SortKey>,
    pub limit: Option<usize>,
    /// If only the first rows in some order can be output, of the step or of each partition of its one rank: the first
    /// key of that order, and how many.
    pub top: Option<(SortKey, usize)>,
    pub outputs: Vec<Expr>,
}

impl Finish {
    /// Whether all the candidates of a step must be seen together.
    pub fn needs_whole_step(&self) -> bool {
        !self.ranks.is_empty() || !self.order.is_empty() || self.limit.is_some()
    }
}

/// When a query's groups are reported.
#[derive(Clone, PartialEq)]
pub enum Purpose {
    Steps,
    Emit(Calendar),
    /// Never; they are read.
    View,
}

/// Windows that end at each boundary of a calendar and may overlap.
#[derive(Clone, PartialEq)]
pub struct Hopping {
    pub ends: Calendar,
    pub starts: Calendar,
    pub length: i64,
}

#[derive(Clone, PartialEq)]
pub enum PaneWindow {
    Unbounded,
    Batch(Calendar),
    Hopping(Hopping),
}

/// A summary that does not depend on the order of its rows.
#[derive(Clone)]
pub struct Panes {
    pub window: PaneWindow,
    pub purpose: Purpose,
    /// How long a view keeps a closed batch, or without a window, a group that gets no rows.
    pub retain: Option<i64>,
    pub select: Select,
}

/// Pairs the rows of two equal clock batches, in no set order.
#[derive(Clone)]
pub struct BatchJoin {
    pub calendar: Calendar,
    pub keys: [Vec<Expr>; 2],
    /// Which sides keep their unmatched rows.
    pub preserved: [bool; 2],
}

#[derive(Clone, PartialEq)]
pub enum Window {
    Unbounded,
    RowsSlide(usize),
    RowsBatch(usize),
    ClockSlide(i64),
    ClockBatch(Calendar),
    TriggerSlide(i64),
    TriggerBatch(i64),
    Today(Calendar),
    RowsSorted(usize),
    ClockSorted(i64),
    Session(i64),
    Hopping(Hopping),
}

impl Window {
    pub fn is_sorted(&self) -> bool {
        matches!(self, Self::RowsSorted(_) | Self::ClockSorted(_))
    }

    /// Whether a step is one arrival, so that at most one row enters.
    pub fn slides(&self) -> bool {
        matches!(
            self,
            Self::Unbounded | Self::RowsSlide(_) | Self::ClockSlide(_) | Self::TriggerSlide(_) | Self::Today(_)
        )
    }

    /// Whether each step stands alone, with no rows that stay for the next.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Session(_) | Self::Hopping(_))
    }

    /// When the last window that holds a row with this time closes, if the clock closes it.
    #[inline]
    pub fn closes(&self, time: i64) -> Option<i64> {
        match self {
            Self::ClockSlide(length) | Self::Session(length) => Some(time + length),
            Self::ClockBatch(calendar) => Some(calendar.end(time)),
            Self::Hopping(hopping) => Some(hopping.ends.boundary(hopping.starts.number(time))),
            _ => None,
        }
    }
}

/// One input of an [`Ordered`] query.
#[derive(Clone)]
pub struct Side {
    pub window: Window,
    /// What the side's state is kept by, and freed by under RETAIN.
    pub partition: Vec<Expr>,
    /// The query has no PARTITION BY: the partition only spreads the rows over threads.
    pub is_spread: bool,
    /// Whether it is a table, from which a row can delete its key.
    pub is_table: bool,
    pub sort: Option<Expr>,
    /// A LONG that stands for the row's time: TRIGGER BY, TODAY, or SORT BY on a clock.
    pub trigger: Option<Expr>,
    pub join_key: Vec<Expr>,
    /// Rows for which this window has closed are late. It is usually the side's own.
    pub lateness: Window,
}

impl Side {
    pub fn new(window: Window) -> Self {
        let (partition, join_key) = Default::default();
        Self {
            lateness: window.clone(),
            window,
            partition,
            is_spread: false,
            is_table: false,
            sort: None,
            trigger: None,
            join_key,
        }
    }
}

/// `previous(back, column)`
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Previous {
    pub back: usize,
    pub column: usize,
}

#[derive(Clone)]
pub enum Logic {
    /// One side. The values of `previous` follow its columns.
    Window {
        excludes_now: bool,
        previous: Vec<Previous>,
    },
    /// `only` is the UNIDIRECTION side.
    Join {
        preserved: [bool; 2],
        only: Option<usize>,
    },
    Within {
        preserved: [bool; 2],
        length: i64,
    },
    Combine,
    User(Arc<dyn RowOperator>),
    /// The rows themselves, in order.
    Pass,
}

/// A query that takes its rows one at a time, in order.
#[derive(Clone)]
pub struct Ordered {
    pub sides: Vec<Side>,
    pub logic: Logic,
    /// Whether partitions have nothing to do with each other, and so may be on different threads.
    pub is_keyed: bool,
    /// Without one, the output is the rows that the logic makes: the columns of all sides, end to end.
    pub select: Option<Select>,
    pub purpose: Purpose,
    pub retain: Option<i64>,
}

impl Ordered {
    /// Runs a user's operator for each value of `partition`, or if that is empty, once.
    pub fn of_operator(partition: Vec<Expr>, logic: Logic) -> Self {
        let (is_keyed, sides) = (!partition.is_empty(), vec![Side { partition, ..Side::new(Window::Unbounded) }]);
        Self { is_keyed, sides, logic, select: None, purpose: Purpose::Steps, retain: None }
    }
}

/// State that can be read while the job runs.
#[derive(Clone)]
pub struct View {
    pub name: String,
    pub node: NodeId,
    pub columns: Vec<Column>,
    /// Its outputs are the view's columns, followed by its key.
    pub select: Select,
    pub key: Vec<Column>,
    /// Whether the key starts with a `window_start` that is not among the select's keys.
    pub is_windowed: bool,
    /// The columns that are not part of the key.
    pub values: Vec<usize>,
}

impl Plan {
    /// Some nodes and all that they depend on.
    pub fn upstream_of(&self, nodes: impl IntoIterator<Item = NodeId>) -> BTreeSet<NodeId> {
        let (mut pending, mut found) = (Vec::from_iter(nodes), BTreeSet::new());
        while let Some(node) = pending.pop() {
            pending.extend(self.nodes[node].inputs.iter().filter(|_| !found.contains(&node)));
            found.insert(node);
        }
        found
    }

    /// The nodes that an output or a view depends on, each after its inputs and otherwise in the script's order.
    pub fn running_order(&self) -> Vec<NodeId> {
        let outputs = (0..self.nodes.len()).filter(|&node| matches!(self.nodes[node].kind, Kind::Output(_)));
        let live = self.upstream_of(outputs.chain(self.views.iter().map(|view| view.node)));
        let mut readers = vec![Vec::new(); self.nodes.len()];
        live.iter().for_each(|&node| self.nodes[node].inputs.iter().for_each(|&input| readers[input].push(node)));
        let mut missing: Vec<usize> = self.nodes.iter().map(|node| node.inputs.len()).collect();
        let (mut ready, mut order) =
            (BTreeSet::from_iter(live.into_iter().filter(|&node| missing[node] == 0)), Vec::new());
        while let Some(node) = ready.pop_first() {
            order.push(node);
            for &reader in &readers[node] {
                missing[reader] -= 1;
                ready.extend((missing[reader] == 0).then_some(reader));
            }
        }
        order
    }
}
