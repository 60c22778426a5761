//! The commands that ask a cluster, or tell it what to do.

#[cfg(feature = "cql")]
pub mod applications;
mod change;
mod logs;
mod show;
mod submit;
mod submitter;

pub use self::submitter::Submitter;
use super::failure::Failure;
use super::print::counted;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send a script, a Flux file or a program to a cluster, and start it
    Submit(submit::Submitting),
    /// List the jobs
    List(super::listing::Listing),
    /// Show a job's state and workers, or the cluster's daemons
    Status(show::Showing),
    /// Print what a job's workers have logged
    Logs(logs::Arguments),
    /// Stop a job with a last checkpoint, from which it resumes if it is submitted again
    Kill(change::Killing),
    /// Have a job read its sources again
    Activate(change::Target),
    /// Have a job stop reading its sources; it goes on answering queries
    Deactivate(change::Target),
    /// Change a job's workers and threads, keeping its state
    Rebalance(change::Rebalancing),
    /// Replace a job with an edited one, keeping its state
    Upgrade(submit::Upgrading),
    /// Keep a named copy of a job's state, or delete one
    Savepoint(change::Saving),
    /// List the savepoints
    Savepoints(show::Showing),
}

pub fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Submit(arguments) => submit::submit(&arguments),
        Command::List(arguments) => show::list(&arguments),
        Command::Status(arguments) => show::status(&arguments),
        Command::Logs(arguments) => logs::run(&arguments),
        Command::Kill(arguments) => change::kill(&arguments),
        Command::Activate(target) => change::set_active(&target.client()?, &target.job, true),
        Command::Deactivate(target) => change::set_active(&target.client()?, &target.job, false),
        Command::Rebalance(arguments) => change::rebalance(&arguments),
        Command::Upgrade(arguments) => submit::upgrade(&arguments),
        Command::Savepoint(arguments) => change::savepoint(&arguments),
        Command::Savepoints(arguments) => show::savepoints(&arguments),
    }
}

fn size_of(job: &downpour_cluster::JobInfo) -> String {
    format!("{} of {}", counted(job.workers.len(), "worker"), counted(job.threads, "thread"))
}

/// Shows that the server is at work, on a terminal, until it is dropped.
fn spinner(message: String) -> indicatif::ProgressBar {
    let spinner = indicatif::ProgressBar::new_spinner().with_message(super::print::one_line(&message));
    spinner.enable_steady_tick(std::time::Duration::from_millis(100));
    spinner.with_finish(indicatif::ProgressFinish::AndClear)
}
