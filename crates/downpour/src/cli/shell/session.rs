//! What each statement does when it is typed.

use std::collections::BTreeSet;
use std::sync::Arc;

use downpour_cql::{Checked, Options, ScriptErrors};
use downpour_cql_syntax::ast::{Query, StatementKind};
use downpour_formats::Column;
use parking_lot::Mutex;

use super::draft::{self, Draft, Statement};
use super::{Arguments, NAME, preview};
use crate::cli::failure::Failure;
use crate::cli::remote::applications;
use crate::cli::{print, script};

/// Every stream, table and view so far, with its columns.
pub type Streams = Arc<Mutex<Vec<(String, Vec<Column>)>>>;

pub struct Session<'a> {
    arguments: &'a Arguments,
    options: Options,
    draft: Draft,
    /// What `undo` goes back to, newest last.
    earlier: Vec<Draft>,
    warned: BTreeSet<String>,
    pub streams: Streams,
}

impl<'a> Session<'a> {
    pub fn new(arguments: &'a Arguments, options: Options) -> Self {
        let (draft, earlier, warned, streams) = Default::default();
        Self { arguments, options, draft, earlier, warned, streams }
    }

    /// Carries out the statements of one entry, up to the first that fails.
    pub fn enter(&mut self, text: &str) -> Result<(), Failure> {
        let statements = draft::split(text).map_err(|error| ScriptErrors(vec![error.render(NAME, text)]))?;
        statements.into_iter().try_for_each(|statement| self.obey(statement))
    }

    pub fn list(&self) -> Result<(), Failure> {
        self.draft.0.iter().try_for_each(|statement| print::line(format!("{};", statement.text)))
    }

    pub fn reset(&mut self) -> Result<(), Failure> {
        self.warned.clear();
        self.adopt(Draft::default())
    }

    pub fn undo(&mut self) -> Result<(), Failure> {
        let Some(draft) = self.earlier.last().cloned() else {
            print::note("there is nothing to undo");
            return Ok(());
        };
        self.adopt(draft)?;
        self.earlier.truncate(self.earlier.len() - 2);
        Ok(())
    }

    fn obey(&mut self, statement: Statement) -> Result<(), Failure> {
        let script = self.draft.followed_by(&statement);
        match &statement.kind {
            StatementKind::Select(query) => self.select(&statement, query),
            StatementKind::Get(_) | StatementKind::ShowFunctions { .. } => {
                self.check(&script)?.printed.last().map_or(Ok(()), |answer| print::line(answer.trim_end()))
            }
            StatementKind::Explain { .. } => self.carry_out(&script),
            kind if applications::manages(kind) => self.arguments.give_to_cluster(&statement.text).map(drop),
            StatementKind::Submit { .. } if self.arguments.give_to_cluster(&script)? => self.reset(),
            StatementKind::Submit { .. } => self.carry_out(&script).and_then(|()| self.reset()),
            StatementKind::Load(_) => self.load(&statement),
            _ => {
                let (mut draft, name) = (self.draft.clone(), statement.creates().map(String::from));
                let has_replaced = draft.add(statement);
                self.adopt(draft)?;
                name.filter(|_| has_replaced).inspect(|name| print::note(format!("replaced \"{name}\"")));
                Ok(())
            }
        }
    }

    /// Checks a script, and prints the warnings that are new.
    fn check(&mut self, script: &str) -> Result<Checked, Failure> {
        let checked = downpour_cql::check(NAME, script, &self.options)?;
        self.warn(&checked);
        Ok(checked)
    }

    fn warn(&mut self, checked: &Checked) {
        for warning in checked.warnings.iter().map(|warning| super::without_place(warning)) {
            if self.warned.insert(warning.into()) {
                print::note(format!("warning: {warning}"));
            }
        }
    }

    /// Makes `draft` the script so far, if it is sound.
    fn adopt(&mut self, draft: Draft) -> Result<(), Failure> {
        let streams = if draft.0.is_empty() { Vec::new() } else { self.check(&draft.text())?.streams };
        *self.streams.lock() = streams;
        self.earlier.push(std::mem::replace(&mut self.draft, draft));
        Ok(())
    }

    fn carry_out(&mut self, script: &str) -> Result<(), Failure> {
        let compiled = downpour_cql::compile(NAME, script, &self.options)?;
        self.warn(&compiled.checked);
        script::obey(compiled, &self.arguments.settings)
    }

    fn load(&mut self, statement: &Statement) -> Result<(), Failure> {
        // The planner reports a wrong script at its place in the file.
        self.check(&statement.text)?;
        let mut variables = downpour_cql_syntax::Variables::new(&self.options.variables);
        let resolved = downpour_cql_syntax::parse_with(&statement.text, &mut variables).unwrap_or_default();
        let Some(StatementKind::Load(path)) = resolved.first().map(|statement| &statement.kind) else { return Ok(()) };
        let text = script::read(path.value.as_ref())?;
        let mut statements = draft::split(&text).map_err(|error| ScriptErrors(vec![error.render(NAME, &text)]))?;
        statements.retain(|it| !matches!(it.kind, StatementKind::Submit { .. } | StatementKind::Explain { .. }));
        let count = statements.len();
        self.adopt(Draft(statements))?;
        print::note(format!("loaded {count} statements; `list` shows them"));
        Ok(())
    }

    fn select(&mut self, statement: &Statement, query: &Query) -> Result<(), Failure> {
        let is_ours = |name: &&str| self.streams.lock().iter().any(|(known, _)| known == name);
        let remote = if draft::sources(query).iter().any(is_ours) {
            None
        } else {
            match self.arguments.ask_running_job(&statement.text) {
                Err(Failure::Failed(error) | Failure::Usage(error)) => Some(error),
                answered => return answered,
            }
        };
        match (self.check(&self.draft.followed_by(statement)), remote) {
            (Err(Failure::Script(mut errors)), Some(remote)) => {
                let hint = remote.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
                if let Some(last) = errors.0.last_mut() {
                    *last += &format!("\nif you meant a view of a running job: {remote}{hint}");
                }
                Err(errors.into())
            }
            (checked, _) => checked.and_then(|_| {
                preview::show(&self.draft.needed_by(query), statement, query, &self.options, &self.arguments.settings)
            }),
        }
    }
}
