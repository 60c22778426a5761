//! CQL text to syntax trees.
//!
//! [`parse`] checks form only; names and types are the planner's business. Every node carries a
//! [`Span`], so any later stage can point at the script with a [`Diagnostic`]. Trees are never deeper
//! than [`EXPRESSION_DEPTH_MAX`] and [`SUBQUERY_DEPTH_MAX`], so they are safe to walk by recursion.
//!
//! ```
//! let script = "SELECT id FORM orders;";
//! let error = downpour_cql_syntax::parse(script).unwrap_err();
//! assert!(error.render("a.cql", script).ends_with("hint: did you mean FROM?"));
//! ```

pub mod ast;
mod diagnostic;
mod keywords;
mod lexer;
mod literal;
mod parser;
mod variables;

pub use ast::Span;
pub use diagnostic::Diagnostic;
pub use keywords::KEYWORDS;
pub use lexer::{Token, TokenKind, is_complete, tokenize};
pub use parser::{EXPRESSION_DEPTH_MAX, SUBQUERY_DEPTH_MAX};
pub use variables::Variables;

/// Parses a script, leaving every `${…}` as written.
pub fn parse(text: &str) -> Result<Vec<ast::Statement>, Diagnostic> {
    parser::Parser::new(text, None)?.script()
}

/// Parses a script, replacing `${…}` inside its string literals and property values.
pub fn parse_with(text: &str, variables: &mut Variables) -> Result<Vec<ast::Statement>, Diagnostic> {
    parser::Parser::new(text, Some(variables))?.script()
}

/// Parses text that is one expression and nothing else, leaving every `${…}` as written.
pub fn parse_expression(text: &str) -> Result<ast::Expr, Diagnostic> {
    parser::Parser::new(text, None)?.lone_expression()
}
