//! A CQL script, with the files that it names in ADD FILE and LOAD.
//!
//! It is only parsed here. Its meaning is checked in the cluster, whose environment and user code may differ.

use std::path::Path;

use downpour_cql::ScriptErrors;
use downpour_cql_syntax::ast::{Statement, StatementKind, Text};
use downpour_cql_syntax::{Diagnostic, parse, parse_with};

use super::{Bundle, confined, file_name};
use crate::cli::failure::Failure;
use crate::cli::job_file::{self, Variables};

/// `name` is that of the script's file, for messages and as the job's default name.
pub fn gather(name: &str, text: &str, given: &Variables) -> Result<Bundle, Failure> {
    let arguments = given.values.iter().map(|(name, value)| format!("--set={name}={value}"));
    let mut bundle = Bundle::script(name, arguments.collect())?;
    let text = with_files(&mut bundle, name, text, given, true)?;
    bundle.add_text(name, text)?;
    Ok(bundle)
}

/// Adds the files that a script names, and returns it with its paths pointing at them. Lines keep their numbers.
fn with_files(
    bundle: &mut Bundle,
    name: &str,
    text: &str,
    given: &Variables,
    may_load: bool,
) -> Result<String, Failure> {
    let wrong = |error: Diagnostic| ScriptErrors(vec![error.render(name, text)]);
    let (mut rewritten, mut copied) = (String::new(), 0);
    for statement in parse(text).map_err(wrong)? {
        let Some(Text { span, written, .. }) = path_in(&statement) else { continue };
        let is_script = !matches!(statement.kind, StatementKind::AddFile(_));
        let resolved = with_values(text, &statement, given).map_err(wrong)?;
        let path = path_in(&resolved).map_or(written, |path| &path.value);
        if !Path::new(path).is_file() {
            let error = Diagnostic::new(*span, format!("there is no file \"{written}\""));
            return Err(wrong(error.hint("relative paths start at the working directory")).into());
        }
        let place = match confined(path).filter(|place| *place != bundle.file && bundle.lacks(place)) {
            Some(place) => place,
            None => {
                let place = format!(".files/{}/{}", bundle.files.len(), file_name(path.as_ref())?);
                let literal = place.replace('\\', r"\\").replace('"', "\\\"").replace("${", "$${");
                rewritten += &format!("{}\"{literal}\"", &text[copied..span.start]);
                copied = span.end;
                place
            }
        };
        if is_script && may_load {
            let loaded = with_files(bundle, written, &job_file::read(path.as_ref())?, given, false)?;
            bundle.add_text(&place, loaded)?;
        } else {
            bundle.add_path(&place, path.as_ref())?;
        }
    }
    Ok(rewritten + &text[copied..])
}

fn path_in(statement: &Statement) -> Option<&Text> {
    match &statement.kind {
        StatementKind::AddFile(path) | StatementKind::Load(path) => Some(path),
        StatementKind::Submit { plan, .. } => plan.as_ref(),
        _ => None,
    }
}

/// One statement of `text` with its variables replaced, whether or not those of the others have values here.
pub fn with_values(text: &str, statement: &Statement, given: &Variables) -> Result<Statement, Diagnostic> {
    let alone = " ".repeat(statement.span.start) + &text[statement.span.start..statement.span.end];
    let mut parsed = parse_with(&alone, &mut downpour_cql_syntax::Variables::new(&given.values))?;
    Ok(parsed.pop().unwrap_or_else(|| statement.clone()))
}
