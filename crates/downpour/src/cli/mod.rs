//! The command line. Rows go to standard output and all else to standard error.
//!
//! Each command has a module with its `Arguments` and its `run`. The modules that they share:
//!
//! | Module | Job |
//! |---|---|
//! | `job_file` | Reads a job's file, its name, and `--set` |
//! | `script`, `flux` | Compile a script or a topology |
//! | `execute` | Runs a job to its end |
//! | `resuming` | Dry runs of an edited job, and starts from a savepoint |
//! | `worker` | Runs a job as one of its workers in a cluster |
//! | `launch` | The options of `run`, for programs that build their own job |
//! | `progress` | The progress bar and the ledger |
//! | `interrupt` | Ctrl-C |
//! | `print`, `failure` | Output that is safe on a terminal; errors and exit statuses |
//! | `client`, `bundle` | Requests to a server, and the files that go with a job |
//! | `listing` | A table, or `--json` |
//! | `logging` | Messages as JSON |
//! | `running` | Lets other commands find a job's address |
//! | `security`, `credentials` | Who may reach a server; how a command proves who runs it |
//! | `orders` | Sample data |
#![cfg_attr(not(feature = "cql"), allow(dead_code, reason = "some shared parts serve only the commands for CQL"))]

mod bundle;
mod client;
#[cfg(feature = "completions")]
mod completions;
mod credentials;
mod daemons;
mod dead_letters;
#[cfg(feature = "cql")]
mod demo;
mod execute;
mod failure;
mod flux;
mod generate;
mod interrupt;
mod job_file;
mod launch;
mod listing;
mod logging;
mod new;
mod orders;
mod print;
mod progress;
mod query;
mod remote;
mod resuming;
mod run;
mod running;
#[cfg(feature = "cql")]
mod script;
mod security;
#[cfg(feature = "cql")]
mod shell;
#[cfg(feature = "cql")]
mod test;
mod token;
mod why;
mod worker;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
pub use execute::Settings as RunOptions;
pub use launch::{launch, launch_with};
pub use remote::Submitter;

/// Scripts are planned by recursion. The main thread has this much on Unix, but only 1 MiB on Windows.
const STACK_BYTES: usize = 8 << 20;

/// Rust code that jobs can name.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct UserCode {
    /// For CQL scripts.
    #[cfg(feature = "cql")]
    pub cql: downpour_cql::Registry,
    /// For Flux files.
    pub flux: downpour_topology::flux::Classes,
}

impl UserCode {
    /// What a gateway needs to take CQL, if this build has it.
    fn scripts(&self) -> Option<std::sync::Arc<dyn downpour_gateway::Scripts>> {
        #[cfg(feature = "cql")]
        return Some(std::sync::Arc::new(script::ForGateway(self.cql.clone())));
        #[cfg(not(feature = "cql"))]
        None
    }
}

#[cfg(feature = "cql")]
impl From<&downpour_cql::Registry> for UserCode {
    fn from(registry: &downpour_cql::Registry) -> Self {
        Self { cql: registry.clone(), ..Self::default() }
    }
}

impl From<downpour_topology::flux::Classes> for UserCode {
    #[cfg_attr(not(feature = "cql"), allow(clippy::needless_update))]
    fn from(flux: downpour_topology::flux::Classes) -> Self {
        Self { flux, ..Self::default() }
    }
}

/// Stream processing with exact results after any crash
#[derive(Parser)]
#[command(name = "downpour", version, after_help = "New here? Try: downpour demo")]
struct CommandLine {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    logging: logging::Arguments,
}

#[derive(Subcommand)]
enum Command {
    /// Show live order statistics on generated orders
    #[cfg(feature = "cql")]
    Demo(demo::Arguments),
    /// Make a project with a topology, in Python or Rust
    New(new::Arguments),
    /// Run a script or a topology until its inputs end, or until Ctrl-C
    Run(run::Arguments),
    /// Print a job's plan, its state and its guarantee; start nothing
    Explain(run::Script),
    #[command(flatten)]
    Remote(remote::Command),
    /// Select from a view of a running job
    Query(query::Select),
    /// Look keys up in a view of a running job
    Drpc(query::Call),
    /// Say what holds a job back, and what to do about it
    Why(why::Arguments),
    /// List the late and bad records that a job has set aside, or feed corrected ones back in
    DeadLetters(dead_letters::Arguments),
    /// Run a cluster of one host, with no set-up
    Server(daemons::ServerArguments),
    /// Take jobs for a cluster and decide where they run; several stand in for each other
    Nimbus(daemons::NimbusArguments),
    /// Run a cluster's workers on this host
    Supervisor(daemons::SupervisorArguments),
    /// Show, make, list or revoke tokens
    #[command(subcommand)]
    Token(token::Command),
    /// List who changed what, newest first
    Audit(token::Auditing),
    /// Print sample data
    Generate(generate::Arguments),
    /// Type CQL statements and preview their rows
    #[cfg(feature = "cql")]
    Shell(shell::Arguments),
    /// Check scripts against their expected output, also across crashes
    #[cfg(feature = "cql")]
    Test(test::Arguments),
    /// Print a script that completes commands and options in a shell
    #[cfg(feature = "completions")]
    Completions(completions::Arguments),
    /// Write a man page for each command
    #[cfg(feature = "completions")]
    ManPages(completions::ManPages),
}

/// Runs the `downpour` command on this process's arguments. Jobs can use what `user_code` holds.
///
/// It takes over the process's signals, so call it once, from `main`.
pub fn command_line(user_code: impl Into<UserCode>) -> ExitCode {
    let user_code = &user_code.into();
    if !cfg!(windows) {
        return obey(user_code);
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || obey(user_code));
        thread
            .expect("a new process can start a thread")
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn obey(user_code: &UserCode) -> ExitCode {
    let CommandLine { command, logging } = CommandLine::parse();
    logging.apply();
    logging.bequeath();
    failure::exit_code(match command {
        #[cfg(feature = "cql")]
        Command::Demo(arguments) => demo::run(&arguments, &user_code.cql),
        Command::New(arguments) => new::run(&arguments),
        Command::Run(arguments) => run::run(arguments, user_code),
        Command::Explain(script) => run::explain(&script, user_code),
        Command::Remote(command) => remote::run(command),
        Command::Query(arguments) => query::select(&arguments),
        Command::Drpc(arguments) => query::call(&arguments),
        Command::Why(arguments) => why::run(&arguments),
        Command::DeadLetters(arguments) => dead_letters::run(&arguments),
        Command::Server(arguments) => daemons::server(&arguments, user_code),
        Command::Nimbus(arguments) => daemons::nimbus(&arguments, user_code),
        Command::Supervisor(arguments) => daemons::supervisor(&arguments),
        Command::Token(command) => token::run(command),
        Command::Audit(arguments) => token::audit(&arguments),
        Command::Generate(arguments) => generate::run(&arguments),
        #[cfg(feature = "cql")]
        Command::Shell(arguments) => return shell::run(arguments, &user_code.cql),
        #[cfg(feature = "cql")]
        Command::Test(arguments) => return test::run(arguments, &user_code.cql),
        #[cfg(feature = "completions")]
        Command::Completions(arguments) => completions::print(&arguments),
        #[cfg(feature = "completions")]
        Command::ManPages(arguments) => completions::write_man_pages(&arguments),
    })
}
