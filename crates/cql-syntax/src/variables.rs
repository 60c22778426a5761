//! Replaces `${…}` in string literals. This happens after lexing, so a value can never become CQL.

use std::collections::BTreeSet;

use downpour_formats::nearest;

use crate::{Diagnostic, Span};

/// The values given with `--set`, and a record of which of them scripts have used.
///
/// `${name}` takes a value from here and `${env:NAME}` from the environment; either may end in
/// `:-default`. `$${` stands for a plain `${`. `${conf:…}`, `${system:…}` and what does not look like
/// a name, such as the group reference `${1}`, stay as they are.
#[derive(Clone, Default)]
pub struct Variables {
    values: Vec<(String, String)>,
    used: BTreeSet<String>,
}

impl Variables {
    /// Takes names and values. Of two with the same name, the later wins.
    pub fn new(values: &[(String, String)]) -> Self {
        Variables { values: values.to_vec(), used: BTreeSet::new() }
    }

    /// The names that scripts have asked for so far, set or not.
    pub fn used(&self) -> impl Iterator<Item = &str> {
        self.used.iter().map(String::as_str)
    }

    /// The names that were given but that no script has asked for.
    pub fn unused(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|(name, _)| name).filter(|name| !self.used.contains(*name)).map(String::as_str)
    }

    pub(crate) fn expand(&mut self, written: &str, span: Span) -> Result<String, Diagnostic> {
        let mut value = String::new();
        let mut rest = written;
        // Searching afresh from each of many openings would take quadratic time.
        let after_last_closing = written.len() - written.rfind('}').unwrap_or(0);
        while let Some((before, after)) = rest.split_once("${") {
            value.push_str(before);
            rest = after;
            if before.ends_with('$') {
                value.push('{');
            } else if after.len() >= after_last_closing
                && starts_reference(after)
                && let Some((reference, after)) = after.split_once('}')
                && let Some(replacement) = self.resolve(reference, span)?
            {
                value.push_str(&replacement);
                rest = after;
            } else {
                value.push_str("${");
            }
        }
        Ok(value + rest)
    }

    /// `None` if the reference is not ours to replace.
    fn resolve(&mut self, reference: &str, span: Span) -> Result<Option<String>, Diagnostic> {
        let (name, default) = reference.split_once(":-").map_or((reference, None), |(n, d)| (n, Some(d.to_owned())));
        if let Some(name) = name.strip_prefix("env:").filter(|name| is_name(name)) {
            return std::env::var(name).ok().or(default).map(Some).ok_or_else(|| {
                Diagnostic::new(span, format!("the environment variable {name} is not set"))
                    .hint(format!("set it, or give a default: ${{env:{name}:-text}}"))
            });
        }
        if !is_name(name) {
            return Ok(None);
        }
        self.used.insert(name.to_owned());
        let given = self.values.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.clone());
        given.or(default).map(Some).ok_or_else(|| {
            let hint = match nearest(name, self.unused()) {
                Some(other) => format!("pass --set {name}=VALUE; is --set {other} a misspelling of it?"),
                None => format!("pass --set {name}=VALUE, or give a default: ${{{name}:-text}}"),
            };
            Diagnostic::new(span, format!("${{{name}}} has no value")).hint(hint)
        })
    }
}

/// Whether the text after an opening has a name, and then its end or a default.
fn starts_reference(text: &str) -> bool {
    let names = |text: &str| {
        let (name, rest) = text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()));
        is_name(name) && (rest.starts_with('}') || rest.starts_with(":-"))
    };
    names(text) || text.strip_prefix("env:").is_some_and(names)
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || "_.-".contains(c)
}

fn is_name(text: &str) -> bool {
    text.chars().all(is_in_name) && text.chars().any(char::is_alphabetic)
}
