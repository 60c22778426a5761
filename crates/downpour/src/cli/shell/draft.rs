//! The statements entered so far, and which of them a query needs.

use std::collections::BTreeSet;

use downpour_cql_syntax::ast::{FromClause, Query, Relation, StatementKind};
use downpour_cql_syntax::{Diagnostic, parse};

#[derive(Clone)]
pub struct Statement {
    /// Without its semicolon.
    pub text: String,
    /// Its spans count from the start of `text`.
    pub kind: StatementKind,
}

pub fn split(text: &str) -> Result<Vec<Statement>, Diagnostic> {
    let mut statements = Vec::new();
    for whole in parse(text)? {
        let text = &text[whole.span.start..whole.span.end];
        statements.extend(parse(text)?.pop().map(|alone| Statement { text: text.into(), kind: alone.kind }));
    }
    Ok(statements)
}

impl Statement {
    /// The stream, table or view that it creates.
    pub fn creates(&self) -> Option<&str> {
        match &self.kind {
            StatementKind::CreateInput(external)
            | StatementKind::CreateOutput(external)
            | StatementKind::CreateTable(external) => Some(&external.name.text),
            StatementKind::CreateStream { name, .. } | StatementKind::CreateView { name, .. } => Some(&name.text),
            _ => None,
        }
    }

    /// Each stream that it defines or feeds, with those that it reads for that.
    fn flows(&self) -> Vec<(&str, Vec<&str>)> {
        match &self.kind {
            StatementKind::CreateView { name, query } => vec![(&name.text, sources(query))],
            StatementKind::Insert(insert) => vec![(&insert.target.text, sources(&insert.query))],
            StatementKind::MultiInsert(inserts) => {
                inserts.iter().map(|insert| (insert.target.text.as_str(), sources(&insert.query))).collect()
            }
            StatementKind::UseOperator { target, source, .. } => vec![(&target.text, vec![&source.text])],
            _ => self.creates().map(|name| (name, Vec::new())).into_iter().collect(),
        }
    }
}

/// The streams, tables and views that a query names.
pub fn sources(query: &Query) -> Vec<&str> {
    let sides = match &query.from {
        FromClause::Source(source) => vec![&**source],
        FromClause::Join(join) => vec![&join.left, &join.right],
        FromClause::Combine { sources, .. } => sources.iter().collect(),
        FromClause::Lookup(lookup) => vec![&lookup.source],
    };
    let names = sides.into_iter().flat_map(|side| match &side.relation {
        Relation::Named(name) => vec![name.text.as_str()],
        Relation::Subquery(inner) => sources(inner),
    });
    names.collect()
}

#[derive(Clone, Default)]
pub struct Draft(pub Vec<Statement>);

impl Draft {
    pub fn text(&self) -> String {
        self.0.iter().map(|statement| format!("{};\n", statement.text)).collect()
    }

    /// The script so far, and then `statement`.
    pub fn followed_by(&self, statement: &Statement) -> String {
        format!("{}{};\n", self.text(), statement.text)
    }

    /// Adds a statement. A CREATE takes the place of an earlier one of its name, and then this returns `true`.
    pub fn add(&mut self, statement: Statement) -> bool {
        let earlier = statement.creates().and_then(|name| self.0.iter().position(|old| old.creates() == Some(name)));
        match earlier {
            Some(index) => self.0[index] = statement,
            None => self.0.push(statement),
        }
        earlier.is_some()
    }

    /// Only what `query` depends on, so that a preview opens no other input and writes to no output.
    pub fn needed_by(&self, query: &Query) -> Self {
        let mut needed: BTreeSet<&str> = sources(query).into_iter().collect();
        let flows: Vec<_> = self.0.iter().flat_map(Statement::flows).collect();
        while let Some((_, sources)) =
            flows.iter().find(|(name, sources)| needed.contains(name) && !sources.iter().all(|it| needed.contains(it)))
        {
            needed.extend(sources);
        }
        let is_needed = |statement: &&Statement| {
            let flows = statement.flows();
            let is_setting = flows.is_empty() && !matches!(statement.kind, StatementKind::Select(_));
            is_setting || flows.iter().any(|(name, _)| needed.contains(name))
        };
        Self(self.0.iter().filter(is_needed).cloned().collect())
    }
}
