//! The sources and sinks that a script names, as it spells them: a stand-in must be registered under that very name.

use downpour_cql_syntax::ast::{Statement, StatementKind};
use downpour_cql_syntax::{Variables, parse_with};

use super::case::Case;

/// The sink of a bare SELECT.
pub const CONSOLE: &str = "ConsoleOutput";

pub struct Classes {
    pub sources: Vec<String>,
    pub sinks: Vec<String>,
    /// The names of the inputs that are tables.
    pub tables: Vec<String>,
}

impl Classes {
    /// What cannot be read or parsed is left out, since the script will not compile.
    pub fn of(case: &Case) -> Self {
        let parse = |text: &str| parse_with(text, &mut Variables::new(&case.variables)).unwrap_or_default();
        let with_loaded = |statement: Statement| match &statement.kind {
            StatementKind::Load(path) | StatementKind::Submit { plan: Some(path), .. } => {
                parse(&downpour_formats::read_definition_text(&path.value).unwrap_or_default())
            }
            _ => vec![statement],
        };
        let mut classes = Self { sources: Vec::new(), sinks: vec![CONSOLE.into()], tables: Vec::new() };
        for statement in parse(&case.script).into_iter().flat_map(with_loaded) {
            match statement.kind {
                StatementKind::CreateInput(input) | StatementKind::CreateTable(input) => {
                    classes.tables.extend(input.primary_key.first().map(|_| input.name.text));
                    classes.sources.push(input.connector.class.value);
                }
                StatementKind::CreateOutput(output) => classes.sinks.push(output.connector.class.value),
                _ => {}
            }
        }
        classes
    }
}

/// Whether `written` is the built-in `class`, with or without its Java package.
pub fn names(written: &str, class: &str) -> bool {
    written.rsplit('.').next().is_some_and(|name| name.eq_ignore_ascii_case(class))
}
