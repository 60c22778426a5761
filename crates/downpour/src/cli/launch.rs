//! Gives a program that builds its own job the options, messages and exit statuses of `downpour run`.

use std::process::ExitCode;

use clap::{Args, Parser};
use downpour_engine::{Error, Graph};

use super::execute::{Settings, execute};
use super::failure::{self, Failure};
use super::logging;

#[derive(Parser)]
struct Program<Own: Args> {
    #[command(flatten)]
    settings: Settings,

    #[command(flatten)]
    own: Own,

    #[command(flatten)]
    logging: logging::Arguments,
}

#[derive(Args)]
pub struct NoOptions {}

/// Runs `job` as `downpour run` would, with the options on this process's command line, such as `--checkpoint`.
///
/// It takes over the process's signals, so call it from `main`.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     let graph = downpour::Graph::new("clicks");
///     downpour::launch(graph)
/// }
/// ```
pub fn launch(job: impl TryInto<Graph, Error: Into<Error>>) -> ExitCode {
    launch_with(|NoOptions {}| Ok(job))
}

/// Like [`launch`], for a program with options of its own. An error from `build` is reported as wrong usage.
///
/// ```no_run
/// use downpour::clap;
///
/// /// Counts clicks
/// #[derive(clap::Args)]
/// struct Options {
///     /// The job's name
///     #[arg(long)]
///     name: String,
/// }
///
/// fn main() -> std::process::ExitCode {
///     downpour::launch_with(|options: Options| Ok(downpour::Graph::new(options.name)))
/// }
/// ```
pub fn launch_with<Own: Args, J: TryInto<Graph, Error: Into<Error>>>(
    build: impl FnOnce(Own) -> Result<J, Error>,
) -> ExitCode {
    match read_command_line(build) {
        Ok((job, settings)) => settings.run(job),
        Err(failure) => failure::exit_code(Err(failure)),
    }
}

/// Builds a job from the program's own options, and returns it with the others.
pub fn read_command_line<Own: Args, J>(build: impl FnOnce(Own) -> Result<J, Error>) -> Result<(J, Settings), Failure> {
    let Program { own, settings, logging } = Program::parse();
    logging.apply_if_json();
    Ok((build(own).map_err(Failure::Usage)?, settings))
}

impl Settings {
    /// Runs `job` to its end, or until Ctrl-C, and reports how it went. This is [`launch`] for a program that reads its
    /// command line by itself.
    pub fn run(&self, job: impl TryInto<Graph, Error: Into<Error>>) -> ExitCode {
        logging::Arguments::of_environment().apply_if_json();
        let graph = job.try_into().map_err(|error| Failure::Usage(error.into()));
        failure::exit_code(graph.and_then(|graph| execute(graph, self)))
    }
}
