//! Mistakes in a script, and how they are shown.

use std::fmt;

use unicode_width::UnicodeWidthChar;

use crate::Span;

/// Characters of a long line shown before the mistake, and twice as many from its start on.
const CONTEXT_CHARS: usize = 100;

/// A mistake in a script: what, where, and perhaps what to do next.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    /// The text at fault.
    pub span: Span,
    /// What is wrong.
    pub message: String,
    /// What to try.
    pub hint: Option<String>,
}

impl Diagnostic {
    /// A diagnostic with no hint.
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Diagnostic { span, message: message.into(), hint: None }
    }

    /// Adds advice.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Diagnostic { hint: Some(hint.into()), ..self }
    }

    /// Asks `did you mean "…"?` if there is a candidate, and otherwise keeps the present hint.
    pub fn suggest(self, candidate: Option<impl fmt::Display>) -> Self {
        match candidate {
            Some(candidate) => self.hint(format!("did you mean \"{candidate}\"?")),
            None => self,
        }
    }

    /// `file:line:column: message`, the source line with carets under the span, and the hint.
    /// Columns count characters from 1. There is no final newline.
    pub fn render(&self, file_name: &str, text: &str) -> String {
        let start = text.floor_char_boundary(self.span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line = text[..start].matches('\n').count() + 1;
        let before: Vec<char> = text[line_start..start].trim_start_matches('\u{feff}').chars().collect();
        let rest = text[start..].lines().next().unwrap_or("");
        let marked = &rest[..rest.floor_char_boundary(self.span.end.saturating_sub(start))];

        let hidden = before.len().saturating_sub(CONTEXT_CHARS);
        let lead = printable((hidden > 0).then_some('…').into_iter().chain(before[hidden..].iter().copied()));
        let cut = rest.chars().nth(2 * CONTEXT_CHARS).map(|_| '…');
        let tail = printable(rest.chars().take(2 * CONTEXT_CHARS).chain(cut));
        let indent = " ".repeat(width(&lead));
        let carets = "^".repeat(width(&printable(marked.chars().take(2 * CONTEXT_CHARS))).max(1));

        let (column, message) = (before.len() + 1, &self.message);
        let hint = self.hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
        format!("{file_name}:{line}:{column}: {message}\n  {lead}{tail}\n  {indent}{carets}{hint}")
    }
}

/// Tabs and other controls would move the text away from its carets.
fn printable(characters: impl Iterator<Item = char>) -> String {
    characters.map(|c| if c.is_control() { ' ' } else { c }).collect()
}

fn width(text: &str) -> usize {
    text.chars().filter_map(UnicodeWidthChar::width).sum()
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Diagnostic {}
