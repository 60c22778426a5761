//! Replaces `${…}` in string literals. This happens after lexing, so a value can never become CQL.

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
    used: Vec<String>,
}

impl Variables {
    /// Takes names and values. Of two with the same name, the later wins.
    pub fn new(values: &[(String, String)]) -> Self {
        Variables { values: values.to_vec(), used: Vec::new() }
    }

    /// The names that scripts have asked for so far, set or not.
    pub fn used(&self) -> impl Iterator<Item = &str> {
        self.used.iter().map(String::as_str)
    }

    /// The names that were given but that no script has asked for.
    pub fn unused(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|(name, _)| name).filter(|name| !self.used.contains(name)).map(String::as_str)
    }

    pub(crate) fn expand(&mut self, written: &str, span: Span) -> Result<String, Diagnostic> {
        let mut value = String::new();
        let mut rest = written;
        while let Some((before, after)) = rest.split_once("${") {
            value.push_str(before);
            rest = after;
            if before.ends_with('$') {
                value.push('{');
            } else if let Some((reference, after)) = after.split_once('}')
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
        if !self.used().any(|used| used == name) {
            self.used.push(name.to_owned());
        }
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

fn is_name(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)) && text.chars().any(char::is_alphabetic)
}
