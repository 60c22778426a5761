//! Lets a program send itself to a cluster.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use downpour_engine::{Error, Graph};
use downpour_gateway::requests::Submit;

use super::submit::{Dispatch, START_WAIT};
use crate::cli::bundle::Bundle;
use crate::cli::client::{Server, Wanted};
use crate::cli::execute::Settings;
use crate::cli::failure::{self, Failure};
use crate::cli::launch::{NoOptions, read_command_line};

/// Submits the running program, as `downpour submit` would.
///
/// The cluster runs the same executable with the same arguments, so `main` must come to the same call there, with the
/// same job. There the call runs one of the job's workers.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     let graph = downpour::Graph::new("clicks");
///     downpour::Submitter::new().workers(4).submit(graph)
/// }
/// ```
#[derive(Clone, Default)]
#[doc(alias("StormSubmitter", "submitTopology"))]
#[must_use]
pub struct Submitter {
    server: Option<String>,
    request: Submit,
    files: Vec<PathBuf>,
}

impl Submitter {
    /// Goes to `DOWNPOUR_SERVER`, or else to this user's server on this machine.
    pub fn new() -> Self {
        Self::default()
    }

    /// Goes to this URL instead, or to any of several with commas between them.
    pub fn server(self, url: impl Into<String>) -> Self {
        Self { server: Some(url.into()), ..self }
    }

    /// Gives the job another name than its own.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.request.name = Some(name.into());
        self
    }

    /// How many worker processes. By default as many as the job asks for, or one.
    pub fn workers(mut self, count: usize) -> Self {
        self.request.workers = Some(count);
        self
    }

    /// Threads in each worker, unless the command line has `--threads`.
    pub fn threads(mut self, count: usize) -> Self {
        self.request.threads = Some(count);
        self
    }

    /// The memory that each worker keeps to, unless the command line has `--memory`. State beyond it goes to disk.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.request.memory_bytes = Some(bytes);
        self
    }

    /// Has the job read nothing until it is activated.
    pub fn inactive(mut self) -> Self {
        self.request.inactive = true;
        self
    }

    /// Also sends a file or a folder, for the job to find in its working directory.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.push(path.into());
        self
    }

    /// Takes the place of [`launch`](crate::launch). It returns when the job has started, or with why it has not.
    ///
    /// Of the options on the command line, `--threads`, `--memory`, `--checkpoint-interval`, `--fresh`, `--inactive`,
    /// `--discard` and `--from-savepoint` apply to the submission.
    pub fn submit(self, job: impl TryInto<Graph, Error: Into<Error>>) -> ExitCode {
        self.submit_with(|NoOptions {}| Ok(job))
    }

    /// Like [`Submitter::submit`], in the place of [`launch_with`](crate::launch_with).
    pub fn submit_with<Own: Args, J: TryInto<Graph, Error: Into<Error>>>(
        self,
        build: impl FnOnce(Own) -> Result<J, Error>,
    ) -> ExitCode {
        match read_command_line(build) {
            Ok((job, settings)) if settings.is_for_cluster() => settings.run(job),
            built => failure::exit_code(built.and_then(|(_, settings)| self.send(&settings))),
        }
    }

    fn send(self, settings: &Settings) -> Result<(), Failure> {
        if settings.checkpoint.is_some() || settings.listen.is_some() || settings.drpc.is_some() || settings.dry_run {
            let error = Error::new("--checkpoint, --listen, --drpc and --dry-run are not for a job in a cluster");
            return Err(Failure::Usage(error.hint("the cluster keeps its checkpoints, and answers for it")));
        }
        let server = Server { server: self.server.or_else(|| std::env::var("DOWNPOUR_SERVER").ok()) };
        let client = &server.find(Wanted::Cluster)?;
        let program =
            std::env::current_exe().map_err(|error| Error::new(format!("cannot find this program's file: {error}")))?;
        let arguments = std::env::args_os().skip(1).map(|argument| argument.into_string());
        let arguments =
            arguments.collect::<Result<_, _>>().map_err(|_| Failure::Usage(Error::new("an argument is not UTF-8")))?;
        let request = settings.applied_to(self.request);
        Dispatch { client, request, files: &self.files, wait: START_WAIT, json: false }
            .submit(Bundle::of_program(&program, arguments)?)
    }
}

impl Settings {
    /// A submission with those of these options that mean something in a cluster.
    pub(in crate::cli) fn applied_to(&self, request: Submit) -> Submit {
        Submit {
            threads: self.threads.map(usize::from).or(request.threads),
            memory_bytes: self.memory.or(request.memory_bytes),
            checkpoint_interval_ms: self.checkpoint_interval.as_ref().map(Duration::as_millis).map(|time| time as u64),
            discard: self.discard.clone(),
            fresh: self.fresh,
            inactive: self.inactive || request.inactive,
            from_savepoint: self.from_savepoint.as_ref().map(|label| label.to_string_lossy().into_owned()),
            ..request
        }
    }
}
