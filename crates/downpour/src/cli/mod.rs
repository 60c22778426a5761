//! The command line. Rows go to standard output and all else to standard error.
//!
//! Each command has a module with its `Arguments` and its `run`. The modules that they share:
//!
//! | Module | Job |
//! |---|---|
//! | `script` | Reads and compiles a script, with `--set` |
//! | `execute` | Runs a compiled script to its end |
//! | `progress` | The progress bar and the ledger |
//! | `interrupt` | Ctrl-C |
//! | `print`, `failure` | Output that is safe on a terminal; errors and exit statuses |
//! | `running` | Lets other commands find a job's address |
//! | `orders` | Sample data |

mod dead_letters;
mod demo;
mod execute;
mod failure;
mod generate;
mod interrupt;
mod orders;
mod print;
mod progress;
mod query;
mod run;
mod running;
mod script;
mod shell;
mod test;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use downpour_cql::Registry;

/// Stream processing with exact results after any crash
#[derive(Parser)]
#[command(name = "downpour", version, after_help = "New here? Try: downpour demo")]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show live order statistics on generated orders
    Demo(demo::Arguments),
    /// Run a script until its inputs end, or until Ctrl-C
    Run(run::Arguments),
    /// Print a script's plan, its state and its guarantee; start nothing
    Explain(run::Script),
    /// Select from a view of a running job
    Query(query::Select),
    /// Look keys up in a view of a running job
    Drpc(query::Call),
    /// List the late and bad records that a job has set aside
    DeadLetters(dead_letters::Arguments),
    /// Print sample data
    Generate(generate::Arguments),
    /// Type CQL statements and preview their rows
    Shell(shell::Arguments),
    /// Check scripts against their expected output, also across crashes
    Test(test::Arguments),
}

/// Runs the `downpour` command on this process's arguments. Scripts can use what `registry` holds.
///
/// It takes over the process's signals, so call it once, from `main`.
pub fn command_line(registry: &Registry) -> ExitCode {
    failure::exit_code(match CommandLine::parse().command {
        Command::Demo(arguments) => demo::run(&arguments, registry),
        Command::Run(arguments) => run::run(&arguments, registry),
        Command::Explain(script) => run::explain(&script, registry),
        Command::Query(arguments) => query::select(&arguments),
        Command::Drpc(arguments) => query::call(&arguments),
        Command::DeadLetters(arguments) => dead_letters::run(&arguments),
        Command::Generate(arguments) => generate::run(&arguments),
        Command::Shell(arguments) => return shell::run(arguments, registry),
        Command::Test(arguments) => return test::run(arguments, registry),
    })
}
