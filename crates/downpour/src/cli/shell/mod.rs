//! `downpour shell`. On a terminal, statements are checked as they are typed and add up to a script, a bare SELECT
//! shows its rows, and SUBMIT runs the script. Piped input is a script, as for `downpour run`.

mod draft;
mod editor;
mod live_table;
mod preview;
mod session;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use downpour_cql::{Options, Registry, ScriptErrors};
use downpour_cql_syntax::ast::StatementKind;
use downpour_engine::Error;
use reedline::Signal;

use self::session::Session;
use super::execute::Settings;
use super::failure::{self, Failure};
use super::remote::applications::Script;
use super::script::{self, Variables};
use super::{print, query};

/// Stands for the file's name in messages.
const NAME: &str = "shell";

const HELP: &str = "\
Statements end with a semicolon. Each is checked at once and added to the script.
  SELECT ...;                        show rows until the input ends or Ctrl-C; or ask a view of a running job
  EXPLAIN APPLICATION name;          print the plan; with a \"path\" after the name, save the script
  LOAD APPLICATION \"path\";           replace the script by a saved one
  SUBMIT APPLICATION name;           send the script to the server, or else run it here until it ends or Ctrl-C
  SHOW APPLICATIONS;                 list the server's jobs; DROP, ACTIVE, DEACTIVE and REBALANCE APPLICATION change one
  list, undo, reset                  print the script, take back the last change, or start again
  exit                               or Ctrl-D
Tab completes names, Up recalls a statement, and Ctrl-R searches for one.";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    variables: Variables,

    #[command(flatten)]
    settings: Settings,

    #[command(flatten)]
    asking: query::Asking,
}

impl Arguments {
    /// Carries out a script that is meant for a cluster, and says whether it was.
    fn give_to_cluster(&self, text: &str) -> Result<bool, Failure> {
        let script = Script::parse(NAME, text, &self.variables)?;
        let Some(client) = script.cluster(&self.asking.server)? else { return Ok(false) };
        script.obey_with(&client, &self.settings).map(|()| true)
    }

    fn ask_running_job(&self, sql: &str) -> Result<(), Failure> {
        query::select(&query::Select { sql: sql.into(), asking: self.asking.clone() })
    }
}

/// A word for the shell itself, which needs no semicolon.
#[derive(Clone, Copy)]
enum Command {
    Help,
    List,
    Undo,
    Reset,
    Exit,
}

impl Command {
    fn parse(text: &str) -> Option<Self> {
        Some(match text.trim().trim_end_matches(';').trim_end().to_lowercase().as_str() {
            "help" | "?" => Self::Help,
            "list" => Self::List,
            "undo" => Self::Undo,
            "reset" => Self::Reset,
            "exit" | "quit" => Self::Exit,
            _ => return None,
        })
    }
}

pub fn run(arguments: Arguments, registry: &Registry) -> ExitCode {
    let options = arguments.variables.options(registry);
    let serve = if io::stdin().is_terminal() { converse } else { run_piped };
    failure::exit_code(serve(&arguments, options))
}

fn run_piped(arguments: &Arguments, options: Options) -> Result<(), Failure> {
    let text = script::read_from(NAME, io::stdin())?;
    match draft::split(&text).as_deref() {
        Ok([only]) if matches!(only.kind, StatementKind::Select(_)) => arguments.ask_running_job(&only.text),
        _ if arguments.give_to_cluster(&text)? => Ok(()),
        _ => script::obey(script::compile(NAME, &text, &options)?, &arguments.settings),
    }
}

fn converse(arguments: &Arguments, options: Options) -> Result<(), Failure> {
    let mut session = Session::new(arguments, options);
    let mut editor = editor::open(session.streams.clone());
    print::note(format!("downpour {}. End statements with a semicolon; `help` says more.", env!("CARGO_PKG_VERSION")));
    loop {
        let unusable = |error| Error::new(format!("cannot use the terminal: {error}")).hint("pipe a script in instead");
        let text = match editor.read_line(&editor::Cql).map_err(unusable)? {
            Signal::Success(text) => text,
            Signal::CtrlD => return Ok(()),
            _ => continue,
        };
        // A second Ctrl-C during a job ends the process, and must not cost the history.
        let _ = editor.sync_history();
        let done = match Command::parse(&text) {
            Some(Command::Help) => print::line(HELP),
            Some(Command::List) => session.list(),
            Some(Command::Undo) => session.undo(),
            Some(Command::Reset) => session.reset(),
            Some(Command::Exit) => return Ok(()),
            None => session.enter(&text),
        };
        done.unwrap_or_else(report);
    }
}

fn report(failure: Failure) {
    match failure {
        Failure::Script(ScriptErrors(errors)) => {
            Failure::Script(ScriptErrors(errors.iter().map(|error| without_place(error).into()).collect())).report();
        }
        other => other.report(),
    }
}

/// Line numbers in the script so far mean nothing to someone who types, and the message quotes its line anyway.
fn without_place(message: &str) -> &str {
    let place = message.strip_prefix(NAME).filter(|rest| rest.starts_with(':'));
    place.and_then(|rest| rest.split_once(": ")).map_or(message, |(_, rest)| rest)
}
