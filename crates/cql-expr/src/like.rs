//! LIKE and RLIKE, with constant patterns.

use downpour_formats::Type;
use memchr::memmem::Finder;
use regex::Regex;

use crate::Expr;
use crate::describe::Form;
use crate::expr::{Operation, numbered};

/// A part of a LIKE pattern.
enum Piece {
    Text(String),
    /// `%`
    Run,
    /// `_` or a class, as a regular expression.
    One(String),
}

/// Matches a STRING against `pattern`, whose value is `text`. The error says what is wrong with the pattern.
pub(crate) fn like(operand: Expr, pattern: &Expr, text: &str, regex: bool) -> Result<Expr, String> {
    let form = Form::Postfix(format!("{} {}", if regex { "RLIKE" } else { "LIKE" }, pattern.describe(&numbered)));
    let operation = if regex { searching(form, text)? } else { matching(form, &pieces(text))? };
    Ok(operation.apply(Type::Boolean, vec![operand]))
}

fn testing(form: Form, test: impl Fn(&str) -> bool + Send + Sync + 'static) -> Operation {
    Operation::new(form, move |batch| {
        let strings = batch.args[0].strings();
        batch.map(|row| Ok(test(strings(row))))
    })
}

/// The error says what is wrong with the expression.
pub(crate) fn compile(expression: &str) -> Result<Regex, String> {
    // The lines before the last only repeat the pattern.
    Regex::new(expression)
        .map_err(|error| error.to_string().lines().last().unwrap_or("").trim_start_matches("error: ").to_owned())
}

fn searching(form: Form, expression: &str) -> Result<Operation, String> {
    let regex = compile(expression)?;
    Ok(testing(form, move |value| regex.is_match(value)))
}

fn matching(form: Form, pieces: &[Piece]) -> Result<Operation, String> {
    Ok(match pieces {
        [Piece::Text(text), Piece::Run] => {
            let prefix = text.clone();
            testing(form, move |value| value.starts_with(&prefix))
        }
        [Piece::Run, Piece::Text(text)] => {
            let suffix = text.clone();
            testing(form, move |value| value.ends_with(&suffix))
        }
        [Piece::Run, Piece::Text(text), Piece::Run] => {
            let finder = Finder::new(text).into_owned();
            testing(form, move |value| finder.find(value.as_bytes()).is_some())
        }
        _ => {
            let parts = pieces.iter().map(|piece| match piece {
                Piece::Text(text) => regex::escape(text),
                Piece::Run => ".*".to_owned(),
                Piece::One(class) => class.clone(),
            });
            searching(form, &format!("(?s)^{}$", parts.collect::<String>()))?
        }
    })
}

fn pieces(pattern: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        if c == '%' {
            pieces.push(Piece::Run);
        } else if c == '_' {
            pieces.push(Piece::One(".".to_owned()));
        } else if let Some((class, rest)) = (c == '[').then(|| class(chars.as_str())).flatten() {
            pieces.push(Piece::One(class));
            chars = rest.chars();
        } else {
            let c = if c == '\\' { chars.next().unwrap_or(c) } else { c };
            match pieces.last_mut() {
                Some(Piece::Text(text)) => text.push(c),
                _ => pieces.push(Piece::Text(c.into())),
            }
        }
    }
    pieces
}

/// Translates the class whose `[` came just before `text`, and gives what follows it. A bracket that
/// is never closed starts no class, and a `]` that comes first is a member.
fn class(text: &str) -> Option<(String, &str)> {
    let members = text.strip_prefix('^').unwrap_or(text);
    let mut class = if members.len() < text.len() { "[^" } else { "[" }.to_owned();
    let mut chars = members.chars();
    let mut first = true;
    loop {
        match chars.next()? {
            ']' if !first => return Some((class + "]", chars.as_str())),
            '-' if !first && !class.ends_with('-') && !chars.as_str().starts_with(']') => class.push('-'),
            c => class.extend((if c == '\\' { chars.next()? } else { c }).escape_unicode()),
        }
        first = false;
    }
}
