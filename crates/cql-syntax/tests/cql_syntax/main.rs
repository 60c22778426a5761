//! Tests of the lexer and parser through their public interface.

mod errors;
mod expressions;
mod robustness;
mod statements;
mod variables;

use downpour_cql_syntax::ast::{Query, StatementKind};

fn statement(text: &str) -> StatementKind {
    let mut statements = downpour_cql_syntax::parse(text).unwrap_or_else(|error| panic!("{}", error.render("", text)));
    assert_eq!(statements.len(), 1, "{text}");
    statements.remove(0).kind
}

fn query(text: &str) -> Query {
    match statement(text) {
        StatementKind::Select(query) => *query,
        StatementKind::Insert(insert) => *insert.query,
        other => panic!("not a query: {other:?}"),
    }
}
