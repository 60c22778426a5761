//! A script's text, with a saved plan put in the place of whatever its LOAD replaces.

use downpour_cql_syntax::ast::{Statement, StatementKind};
use downpour_cql_syntax::{Diagnostic, Span, Variables, parse_with};

use crate::{Options, ScriptErrors};

/// Of errors, and of warnings. Finding the line of each takes a pass over the script.
pub const DIAGNOSTICS_MAX: usize = 100;

pub struct Script<'a> {
    file_name: &'a str,
    original: &'a str,
    /// The saved plan's file and length, and where the rest of `text` starts in `original`.
    loaded: Option<(String, usize, usize)>,
    pub text: String,
    pub statements: Vec<Statement>,
    pub variables: Variables,
}

impl<'a> Script<'a> {
    pub fn read(file_name: &'a str, original: &'a str, options: &Options) -> Result<Self, ScriptErrors> {
        let variables = Variables::new(&options.variables);
        let mut script =
            Self { file_name, original, loaded: None, text: original.into(), statements: Vec::new(), variables };
        script.parse()?;
        let load = script.statements.iter().enumerate().rev().find_map(|(index, statement)| match &statement.kind {
            StatementKind::Load(path) => {
                Some((path, script.statements.get(index + 1).map_or(original.len(), |next| next.span.start)))
            }
            StatementKind::Submit { plan: Some(path), .. } => Some((path, statement.span.start)),
            _ => None,
        });
        if let Some((path, rest)) = load {
            let saved = downpour_formats::read_definition_text(&path.value).map_err(|error| {
                let error = Diagnostic::new(path.span, format!("cannot read \"{}\": {error}", path.written));
                script.errors(&[error.hint("save a plan with EXPLAIN APPLICATION name \"path\"")])
            })?;
            if saved.trim_start().starts_with('<') {
                let error = Diagnostic::new(
                    path.span,
                    format!("\"{}\" is an XML plan, which only StreamCQL reads", path.written),
                );
                return Err(script.errors(&[error.hint("run the script that it was made from")]));
            }
            script.loaded = Some((path.written.clone(), saved.len() + 1, rest));
            script.text = format!("{saved}\n{}", &original[rest..]);
            script.parse()?;
        }
        Ok(script)
    }

    fn parse(&mut self) -> Result<(), ScriptErrors> {
        self.statements = parse_with(&self.text, &mut self.variables).map_err(|error| self.errors(&[error]))?;
        Ok(())
    }

    fn render(&self, diagnostic: &Diagnostic) -> String {
        match &self.loaded {
            None => diagnostic.render(self.file_name, self.original),
            Some((path, length, _)) if diagnostic.span.start < *length => diagnostic.render(path, &self.text),
            Some((_, length, rest)) => {
                let span =
                    Span { start: diagnostic.span.start - length + rest, end: diagnostic.span.end - length + rest };
                Diagnostic { span, ..diagnostic.clone() }.render(self.file_name, self.original)
            }
        }
    }

    pub fn render_all(&self, diagnostics: &[Diagnostic]) -> Vec<String> {
        let shown = diagnostics.iter().take(DIAGNOSTICS_MAX).map(|diagnostic| self.render(diagnostic));
        let more = || format!("{}: there are more, but only the first {DIAGNOSTICS_MAX} are shown", self.file_name);
        shown.chain((diagnostics.len() > DIAGNOSTICS_MAX).then(more)).collect()
    }

    pub fn errors(&self, errors: &[Diagnostic]) -> ScriptErrors {
        ScriptErrors(self.render_all(errors))
    }
}
