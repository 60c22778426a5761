//! From statements to a [`Plan`]: checks names and types, and chooses how each query runs.

mod catalog;
mod external;
mod join;
mod lookup;
mod node;
mod pinned;
mod program;
mod query;
mod scope;
mod select;
mod settings;
mod source;
mod statement;

use std::collections::BTreeMap;

use downpour_cql_expr::Environment;
use downpour_cql_syntax::ast::Component;
use downpour_cql_syntax::{Diagnostic, Span};
use downpour_formats::Column;

use crate::Options;
use crate::data::Clock;
use catalog::{Operator, Stream};
pub use lookup::Lookup;
pub use node::*;
pub use pinned::pinned_keys;
pub use program::Program;
pub use query::one_off;
use settings::Settings;
pub use statement::{Closing, Planned, plan};

/// The most nodes in a plan. A query takes up to five.
const NODES_MAX: usize = 10_000;

type Result<T> = std::result::Result<T, Diagnostic>;

fn fail<T>(span: Span, message: impl Into<String>, hint: impl Into<String>) -> Result<T> {
    Err(Diagnostic::new(span, message).hint(hint))
}

/// A mistake that only follows from one that has been reported.
fn already_reported() -> Diagnostic {
    Diagnostic::new(Span::default(), "")
}

struct Planner<'a> {
    options: &'a Options,
    settings: Settings,
    environment: Environment,
    plan: Plan,
    streams: Vec<Stream>,
    /// Names whose definitions were wrong.
    broken: Vec<String>,
    operators: BTreeMap<String, Operator>,
    /// The paths of ADD FILE.
    files: Vec<String>,
    data_sources: BTreeMap<String, Component>,
    /// The streams that follow event time, whichever statement makes them do so.
    clocks: BTreeMap<String, Clock>,
    name_uses: BTreeMap<String, usize>,
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
    /// The statement being planned, as dead letters name it.
    owner: String,
}

impl Planner<'_> {
    /// Adds a node that follows event time if any of its inputs does.
    fn add(&mut self, name: &str, inputs: &[NodeId], columns: Vec<Column>, kind: Kind) -> NodeId {
        let clock = self.clock_of(inputs);
        let inputs = inputs.iter().map(|&input| self.on_clock(input, clock)).collect();
        self.push(name, clock, inputs, columns, kind)
    }

    fn push(&mut self, name: &str, clock: Clock, inputs: Vec<NodeId>, columns: Vec<Column>, kind: Kind) -> NodeId {
        self.plan.nodes.push(Node { name: name.into(), owner: self.owner.clone(), clock, inputs, columns, kind });
        self.plan.nodes.len() - 1
    }

    fn clock_of(&self, nodes: &[NodeId]) -> Clock {
        nodes.iter().map(|&node| self.plan.nodes[node].clock).find(|&clock| clock != Clock::Wall).unwrap_or(Clock::Wall)
    }

    fn on_clock(&mut self, node: NodeId, clock: Clock) -> NodeId {
        let Node { name, columns, clock: own, .. } = &self.plan.nodes[node];
        if *own != Clock::Wall || clock == Clock::Wall {
            return node;
        }
        self.push(&name.clone(), clock, vec![node], columns.clone(), Kind::Retime)
    }

    /// Adds a stage after a node. `columns` are those after it, if they change.
    fn stage(&mut self, name: &str, node: NodeId, stage: Stage, columns: Option<Vec<Column>>) -> NodeId {
        let (is_last, before) = (node + 1 == self.plan.nodes.len(), &mut self.plan.nodes[node]);
        let columns = columns.unwrap_or_else(|| before.columns.clone());
        match &mut before.kind {
            Kind::Stages(stages) if is_last && before.name == name && before.owner == self.owner => {
                stages.push(stage);
                before.columns = columns;
                node
            }
            _ => self.add(name, &[node], columns, Kind::Stages(vec![stage])),
        }
    }

    /// `name`, with a number from its second use on.
    fn unique(&mut self, name: &str) -> String {
        match *self.name_uses.entry(name.into()).and_modify(|uses| *uses += 1).or_insert(1) {
            1 => name.into(),
            uses => format!("{name} ({uses})"),
        }
    }
}
