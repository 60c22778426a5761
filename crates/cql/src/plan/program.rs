//! Operators that are programs: from `CREATE OPERATOR o AS "python3 split.py"` to a command line and a node.

use std::path::Path;

use downpour_cql_expr::Expr;
use downpour_cql_syntax::ast::{Component, Text};
use downpour_cql_syntax::{Diagnostic, Span};
use downpour_formats::{Column, JsonRows, Zone};
use downpour_multilang::Limits;
use serde_json::{Map, Value};

use super::external::describe;
use super::{Kind, Logic, NodeId, Ordered, Planner, Result, fail};

/// What runs a file that is named alone, by its extension.
const INTERPRETERS: &[(&str, &str)] = &[("py", "python3"), ("js", "node"), ("rb", "ruby"), ("sh", "sh")];

#[derive(Clone)]
pub struct Program {
    pub operator: String,
    pub arguments: Vec<String>,
    pub conf: Map<String, Value>,
    pub description: String,
    pub input: Vec<Column>,
    pub output: Vec<Column>,
    /// Where it is used: the stream that it reads, and the DISTRIBUTE BY column.
    pub source: String,
    pub key: Option<String>,
    pub zone: Zone,
}

/// Splits at blanks outside quotes. Nothing else is special.
fn words(line: &str, span: Span) -> Result<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for letter in line.chars() {
        match (letter, quote) {
            ('\'' | '"', None) => (quote, word) = (Some(letter), word.or(Some(String::new()))),
            (_, None) if letter.is_whitespace() => words.extend(word.take()),
            _ if quote == Some(letter) => quote = None,
            _ => word.get_or_insert_default().push(letter),
        }
    }
    match quote {
        Some(_) => fail(span, "a quote in this command is not closed", "close it"),
        None => Ok(words.into_iter().chain(word).collect()),
    }
}

/// The command's words, if it is one: it names an added file, or has a blank or a slash.
fn arguments(command: &Text, files: &[String]) -> Result<Option<Vec<String>>> {
    let mut arguments = words(&command.value, command.span)?;
    if arguments.len() != words(&command.written, command.span)?.len() {
        let message = "a variable's value cannot add words to a command, or remove them";
        return fail(command.span, message, "put single quotes round the variable");
    }
    let mut is_command = arguments.len() > 1 || arguments.first().is_some_and(|word| word.contains(['/', '\\']));
    for (index, word) in arguments.iter_mut().enumerate() {
        if let Some(file) = files.iter().rfind(|file| Path::new(file).ends_with(&*word) && !word.is_empty()) {
            // Without a folder it would be looked for on the PATH.
            *word = if index == 0 { Path::new(".").join(file).display().to_string() } else { file.clone() };
            is_command = true;
        }
    }
    let extension = arguments.first().and_then(|first| Path::new(first).extension());
    if let Some((_, interpreter)) = INTERPRETERS.iter().find(|(known, _)| extension.is_some_and(|it| it == *known)) {
        if !Path::new(&arguments[0]).is_file() {
            let message = format!("there is no file for the operator \"{}\"", command.written);
            return fail(command.span, message, "name it in an ADD FILE statement");
        }
        is_command = true;
        if !has_own_interpreter(&arguments[0]) {
            arguments.insert(0, (*interpreter).to_owned());
        } else if !arguments[0].contains('/') {
            arguments[0].insert_str(0, "./");
        }
    }
    Ok(is_command.then_some(arguments))
}

#[cfg(unix)]
fn has_own_interpreter(path: &str) -> bool {
    use std::io::Read;
    use std::os::unix::fs::PermissionsExt;

    let look = |mut file: std::fs::File| {
        let mut start = [0; 2];
        file.read_exact(&mut start)?;
        Ok(start == *b"#!" && file.metadata()?.permissions().mode() & 0o111 != 0)
    };
    std::fs::File::open(path).and_then(look).unwrap_or(false)
}

#[cfg(not(unix))]
fn has_own_interpreter(_: &str) -> bool {
    false
}

impl Planner<'_> {
    /// The program that an operator names, unless it names something else.
    pub(super) fn program(
        &self,
        name: &str,
        component: &Component,
        input: &[Column],
        output: &[Column],
    ) -> Result<Option<Program>> {
        if self.options.registry.operators.contains_key(&component.class.value.to_lowercase()) {
            return Ok(None);
        }
        let Some(arguments) = arguments(&component.class, &self.files)? else { return Ok(None) };
        let properties = component.properties.iter().map(|it| (it.key.text.clone(), it.value.value.clone().into()));
        let conf: Map<String, Value> = properties.collect();
        Limits::of(&conf).map_err(|error| Diagnostic::new(component.span, error.0))?;
        let zone = self.plan.zone.clone();
        JsonRows::new(output, &zone).map_err(|error| Diagnostic::new(component.span, error.message))?;
        Ok(Some(Program {
            operator: name.to_owned(),
            arguments,
            conf,
            description: describe(component),
            input: input.to_vec(),
            output: output.to_vec(),
            source: String::new(),
            key: None,
            zone,
        }))
    }

    /// Brings the rows of `node` into order, on the thread of their key, and hands them to the program there.
    pub(super) fn run_program(
        &mut self,
        name: &str,
        node: NodeId,
        partition: Vec<Expr>,
        program: Program,
        columns: Vec<Column>,
    ) -> NodeId {
        let in_order = Kind::Ordered(Box::new(Ordered::of_operator(partition, Logic::Pass)));
        let node = self.add(name, &[node], self.plan.nodes[node].columns.clone(), in_order);
        self.add(name, &[node], columns, Kind::Program(Box::new(program)))
    }
}
