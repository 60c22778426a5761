//! The streams, tables, views and operators that a script has defined so far.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use downpour_cql_syntax::ast::{self, FromClause, Name, Relation, StatementKind};
use downpour_cql_syntax::{Diagnostic, Span};
use downpour_formats::{Column, nearest};

use super::{Kind, NodeId, Planner, Result, already_reported, fail};
use crate::RowOperator;
use crate::data::Clock;

#[derive(Clone)]
pub enum Role {
    Input,
    /// With the columns of its primary key.
    Table(Vec<usize>),
    Internal,
    Output,
    /// Its query, until something reads it as a stream; from then on it is internal.
    View(Box<ast::Query>),
}

#[derive(Clone)]
pub struct Stream {
    pub name: Name,
    pub columns: Vec<Column>,
    pub node: NodeId,
    pub role: Role,
    /// Whether INSERT may add to it.
    pub is_target: bool,
}

#[derive(Clone)]
pub enum Code {
    Rust(Arc<dyn RowOperator>),
    Program(Box<super::Program>),
}

#[derive(Clone)]
pub struct Operator {
    pub code: Code,
    pub input: Vec<Column>,
    pub output: Vec<Column>,
}

pub const COLUMNS_MAX: usize = 4096;

pub fn too_wide(span: Span) -> Diagnostic {
    Diagnostic::new(span, format!("a stream can have at most {COLUMNS_MAX} columns"))
        .hint("leave out those that are not needed")
}

pub fn columns(definitions: &[ast::ColumnDef]) -> Result<Vec<Column>> {
    if let Some(column) = definitions.get(COLUMNS_MAX) {
        return Err(too_wide(column.span));
    }
    let mut names = BTreeSet::new();
    if let Some(repeated) = definitions.iter().find(|column| !names.insert(&column.name.text)) {
        return fail(
            repeated.name.span,
            format!("there are two columns named \"{}\"", repeated.name.text),
            "rename one",
        );
    }
    Ok(definitions.iter().map(|column| Column::new(&column.name.text, column.ty)).collect())
}

/// The names that a query reads from, through any subqueries.
pub fn names_read(query: &ast::Query) -> Vec<&str> {
    let sources: Vec<&ast::Source> = match &query.from {
        FromClause::Source(source) => vec![source],
        FromClause::Join(join) => vec![&join.left, &join.right],
        FromClause::Combine { sources, .. } => sources.iter().collect(),
        FromClause::Lookup(lookup) => vec![&lookup.source],
    };
    let names = sources.into_iter().flat_map(|source| match &source.relation {
        Relation::Named(name) => vec![name.text.as_str()],
        Relation::Subquery(query) => names_read(query),
    });
    names.collect()
}

/// The streams that follow event time. A query can be planned before the INSERT that puts its source on that clock.
pub fn event_clocks(statements: &[ast::Statement]) -> BTreeMap<String, Clock> {
    let (mut pending, mut readers) = (Vec::new(), BTreeMap::<&str, Vec<&str>>::new());
    for statement in statements {
        let inserts = match &statement.kind {
            StatementKind::CreateInput(input) | StatementKind::CreateTable(input) => {
                let is_time = |column: &&ast::ColumnDef| {
                    input.watermark.as_ref().is_some_and(|mark| mark.column.text == column.name.text)
                };
                pending.extend(
                    input
                        .columns
                        .iter()
                        .find(is_time)
                        .map(|column| (input.name.text.as_str(), Clock::Event(column.ty))),
                );
                continue;
            }
            StatementKind::Insert(insert) => vec![(&insert.target, names_read(&insert.query))],
            StatementKind::MultiInsert(inserts) => {
                inserts.iter().map(|insert| (&insert.target, names_read(&insert.query))).collect()
            }
            StatementKind::CreateView { name, query } => vec![(name, names_read(query))],
            StatementKind::UseOperator { target, source, .. } => vec![(target, vec![source.text.as_str()])],
            _ => continue,
        };
        for (target, sources) in inserts {
            sources.into_iter().for_each(|source| readers.entry(source).or_default().push(&target.text));
        }
    }
    pending.reverse();
    let mut clocks = BTreeMap::new();
    while let Some((name, clock)) = pending.pop() {
        clocks.entry(name.to_owned()).or_insert(clock);
        pending.extend(readers.remove(name).into_iter().flatten().map(|reader| (reader, clock)));
    }
    clocks
}

impl Planner<'_> {
    pub(super) fn find(&self, name: &str) -> Option<&Stream> {
        self.streams.iter().find(|stream| stream.name.text == name)
    }

    pub(super) fn check_new(&self, name: &Name) -> Result<()> {
        match self.find(&name.text) {
            Some(_) => fail(name.span, format!("\"{}\" is already defined", name.text), "choose another name"),
            None => Ok(()),
        }
    }

    /// Defines a stream that INSERT adds to.
    pub(super) fn define_target(&mut self, name: &Name, columns: Vec<Column>, role: Role) -> NodeId {
        let clock = self.clocks.get(&name.text).copied().unwrap_or(Clock::Wall);
        let node = self.push(&name.text, clock, Vec::new(), columns.clone(), Kind::Union);
        self.streams.push(Stream { name: name.clone(), columns, node, role, is_target: true });
        node
    }

    /// A stream that a query may read.
    pub(super) fn readable(&mut self, name: &Name) -> Result<Stream> {
        let Some(index) = self.streams.iter().position(|stream| stream.name.text == name.text) else {
            if self.broken.contains(&name.text) {
                return Err(already_reported());
            }
            let known = self.streams.iter().map(|stream| stream.name.text.as_str());
            let error = Diagnostic::new(name.span, format!("there is no stream \"{}\"", name.text));
            return Err(error.hint("a stream must be defined before it is used").suggest(nearest(&name.text, known)));
        };
        match self.streams[index].role.clone() {
            Role::Output => {
                let message = format!("the output stream \"{}\" cannot be read from", name.text);
                return fail(name.span, message, "insert into an internal stream, and feed both from that");
            }
            Role::View(query) => {
                let (owner, warnings) =
                    (std::mem::replace(&mut self.owner, format!("query {}", name.text)), self.warnings.len());
                let node = self.query(&query, &format!("{} as a stream", name.text), None);
                self.owner = owner;
                self.warnings.truncate(warnings);
                (self.streams[index].node, self.streams[index].role) = (node?, Role::Internal);
            }
            _ => {}
        }
        Ok(self.streams[index].clone())
    }

    /// The columns that an INSERT must fit, unless it makes the stream.
    pub(super) fn target_columns(&self, name: &Name) -> Result<Option<Vec<Column>>> {
        match self.find(&name.text) {
            Some(stream) if !stream.is_target => fail(
                name.span,
                format!("nothing can be inserted into \"{}\"", name.text),
                "insert into an output or an internal stream",
            ),
            None if self.broken.contains(&name.text) => Err(already_reported()),
            stream => Ok(stream.map(|stream| stream.columns.clone())),
        }
    }

    /// Adds a node's rows to a stream, which is made if there is none.
    pub(super) fn insert(&mut self, target: &Name, node: NodeId) -> Result<()> {
        let union = match self.find(&target.text) {
            Some(stream) => stream.node,
            None => self.define_target(target, self.plan.nodes[node].columns.clone(), Role::Internal),
        };
        if self.plan.upstream_of([node]).contains(&union) {
            let message = format!("this would make \"{}\" feed itself", target.text);
            return fail(target.span, message, "insert into another stream; queries cannot form a loop");
        }
        let node = self.on_clock(node, self.plan.nodes[union].clock);
        self.plan.nodes[union].inputs.push(node);
        Ok(())
    }
}
