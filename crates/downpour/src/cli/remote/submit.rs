//! `submit` and `upgrade`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use downpour_cluster::{JobInfo, JobState};
use downpour_engine::Error;
use downpour_engine::checkpoint::Changes;
use downpour_gateway::requests::Submit;

use super::{size_of, spinner};
use crate::cli::bundle::{self, Bundle};
use crate::cli::client::{Client, Server, Wanted, job_route};
use crate::cli::execute::{duration, memory};
use crate::cli::failure::Failure;
use crate::cli::job_file::Variables;
use crate::cli::{flux, print, resuming};

pub const START_WAIT: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// What is sent, and how it is to run.
#[derive(clap::Args)]
pub struct Parcel {
    /// A CQL script, a Flux file (.yaml or .yml), or a program built on the library
    pub job: PathBuf,

    /// The job's name [default: the one that it gives itself]
    #[arg(long)]
    name: Option<String>,

    /// How many worker processes [default: as the job asks for or has, or else 1]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,

    /// Threads in each worker [default: as the job has, or else its share of the host's cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,

    /// Use about this much memory at most in each worker, such as 2GiB [default: as the job has, or else no limit]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    memory: Option<usize>,

    /// Time between checkpoints, such as 200ms or 1m [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    checkpoint_interval: Option<Duration>,

    /// Go on even though the job no longer has this state, input or output, and lose it; may be repeated
    #[arg(long, value_name = "NAME")]
    discard: Vec<String>,

    /// Also send this file or folder, for the job to find in its working directory; may be repeated
    #[arg(long = "file", value_name = "PATH")]
    pub files: Vec<PathBuf>,

    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    server: Server,

    #[command(flatten)]
    pub variables: Variables,

    /// The program's own arguments
    #[arg(last = true, value_name = "ARGS")]
    arguments: Vec<String>,

    #[command(flatten)]
    flux: flux::Arguments,
}

#[derive(clap::Args)]
pub struct Submitting {
    /// Discard the checkpoint that an earlier job of this name has left
    #[arg(long, conflicts_with = "from_savepoint")]
    fresh: bool,

    /// Start from a copy of this savepoint
    #[arg(long, value_name = "[JOB/]LABEL")]
    from_savepoint: Option<String>,

    /// Do not read the sources until `downpour activate`
    #[arg(long, short)]
    inactive: bool,

    /// Return once the job is checked and recorded, without waiting for it to start
    #[arg(long)]
    no_wait: bool,

    #[command(flatten)]
    parcel: Parcel,
}

#[derive(clap::Args)]
pub struct Upgrading {
    /// List what the job would keep, start anew and drop; change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    parcel: Parcel,
}

enum Kind {
    Script,
    Flux,
    Program,
}

impl Parcel {
    fn kind(&self) -> Result<Kind, Failure> {
        let wrong = |message: &str, hint: &str| Err(Failure::Usage(Error::new(message).hint(hint)));
        if bundle::is_program(&self.job) {
            self.flux.refuse()?;
            let is_given_values = !self.variables.values.is_empty();
            return if is_given_values {
                wrong("--set is not for programs", "a program's own arguments go after --")
            } else {
                Ok(Kind::Program)
            };
        }
        if !self.arguments.is_empty() && self.job.is_file() {
            return wrong("arguments after -- are for programs", "a script or a Flux file takes --set");
        }
        if flux::is_flux(&self.job) { Ok(Kind::Flux) } else { self.flux.refuse().map(|()| Kind::Script) }
    }

    fn request(&self) -> Submit {
        Submit {
            name: self.name.clone(),
            workers: self.workers,
            threads: self.threads,
            memory_bytes: self.memory,
            checkpoint_interval_ms: self.checkpoint_interval.map(|time| time.as_millis() as u64),
            discard: self.discard.clone(),
            ..Submit::default()
        }
    }

    /// With the name that the job gives itself, if that shows without running it.
    fn gather(&self) -> Result<(Bundle, Option<String>), Failure> {
        match self.kind()? {
            Kind::Program => Ok((Bundle::of_program(&self.job, self.arguments.clone())?, None)),
            Kind::Flux => {
                bundle::of_flux(&self.job, &self.variables, &self.flux).map(|(bundle, name)| (bundle, Some(name)))
            }
            #[cfg(feature = "cql")]
            Kind::Script => {
                super::applications::gather_job(&self.job, &self.variables).map(|(bundle, name)| (bundle, Some(name)))
            }
            #[cfg(not(feature = "cql"))]
            Kind::Script => Err(crate::cli::run::lacks_cql(&self.job)),
        }
    }
}

/// How jobs go to a cluster.
pub struct Dispatch<'a> {
    pub client: &'a Client,
    /// All but the artifact and the command.
    pub request: Submit,
    pub files: &'a [PathBuf],
    /// How long to wait for the start.
    pub wait: Duration,
    pub json: bool,
}

pub fn submit(Submitting { fresh, from_savepoint, inactive, no_wait, parcel }: &Submitting) -> Result<(), Failure> {
    let (kind, client) = (parcel.kind()?, &parcel.server.find(Wanted::Cluster)?);
    let request =
        Submit { fresh: *fresh, from_savepoint: from_savepoint.clone(), inactive: *inactive, ..parcel.request() };
    let wait = if *no_wait { Duration::ZERO } else { START_WAIT };
    let dispatch = Dispatch { client, request, files: &parcel.files, wait, json: parcel.json };
    match kind {
        #[cfg(feature = "cql")]
        Kind::Script => super::applications::submit_file(&parcel.job, &parcel.variables, &dispatch),
        _ => dispatch.submit(parcel.gather()?.0),
    }
}

pub fn upgrade(Upgrading { dry_run, parcel }: &Upgrading) -> Result<(), Failure> {
    let ((bundle, own_name), client) = (parcel.gather()?, &parcel.server.find(Wanted::Cluster)?);
    let name = parcel.name.clone().or(own_name).map_or_else(|| job_running(client, &bundle.file), Ok)?;
    let request = Submit { dry_run: *dry_run, ..parcel.request() };
    Dispatch { client, request, files: &parcel.files, wait: START_WAIT, json: parcel.json }.upgrade(&name, bundle)
}

fn job_running(client: &Client, program: &str) -> Result<String, Failure> {
    let mut jobs: Vec<JobInfo> = client.get("/api/jobs")?;
    jobs.retain(|job| job.is_program && job.file == program);
    match &jobs[..] {
        [job] => Ok(job.name.clone()),
        _ => {
            let error = Error::new(format!(
                "{} a program called {program}",
                if jobs.is_empty() { "no job runs" } else { "several jobs run" }
            ));
            Err(Failure::Usage(error.hint("say which job to upgrade with --name")))
        }
    }
}

fn tell_warnings(job: &JobInfo) {
    job.description.warnings.iter().for_each(|warning| print::note(format!("warning: {warning}")));
}

impl Dispatch<'_> {
    fn upload(&self, mut bundle: Bundle) -> Result<Submit, Failure> {
        self.files.iter().try_for_each(|path| bundle.add_extra(path))?;
        let (artifact, command) = bundle.upload(self.client)?;
        Ok(Submit { artifact: Some(artifact), command: Some(command), ..self.request.clone() })
    }

    pub fn submit(&self, bundle: Bundle) -> Result<(), Failure> {
        let request = self.upload(bundle)?;
        let working = spinner("checking".into());
        let mut job: JobInfo = self.client.post("/api/jobs", &request)?;
        let (name, started) = (job.name.clone(), Instant::now());
        let beginning = job.events.first().and_then(|event| event.text.strip_prefix("submitted")).unwrap_or_default();
        working.suspend(|| {
            tell_warnings(&job);
            print::note(format!("submitted {name}{beginning}"));
        });
        working.set_message("starting");
        while job.state == JobState::Starting && started.elapsed() < self.wait {
            std::thread::sleep(LOOK_EVERY);
            job = self.client.get(&job_route(&name, ""))?;
        }
        drop(working);
        if self.json {
            print::line(serde_json::to_string(&job).expect("plain data serializes"))?;
        }
        self.tell_start(job)
    }

    fn tell_start(&self, job: JobInfo) -> Result<(), Failure> {
        let (name, size) = (&job.name, size_of(&job));
        match (job.state, &job.problem) {
            (JobState::Failing, Some(problem)) => {
                let advice = problem.hint.as_ref().map(|hint| format!("{hint}\n")).unwrap_or_default();
                let next = format!("the cluster goes on trying: see `downpour logs {name}`, then upgrade or kill it");
                return Err(Error::new(format!("{name} failed to start: {problem}")).hint(advice + &next).into());
            }
            (JobState::Killed, _) => return Err(Error::new(format!("{name} was killed before it started")).into()),
            (JobState::Starting, _) if self.wait.is_zero() => {}
            (JobState::Running, _) => print::note(format!("{name} is running, with {size}")),
            (JobState::Inactive, _) => {
                print::note(format!("{name} is ready, with {size}; `downpour activate {name}` starts it"))
            }
            (JobState::Finished, _) => {
                print::note(format!("{name} has finished, and answers queries until it is killed"))
            }
            (state, _) => print::note(format!("{name} is {state}; follow it with `downpour status {name}`")),
        }
        job.problem.iter().for_each(|problem| print::note(format!("warning: {problem}")));
        let addresses = job.workers.iter().flat_map(|worker| &worker.addresses);
        addresses.for_each(|(input, address)| print::note(format!("{input} listens at {address}")));
        Ok(())
    }

    pub fn upgrade(&self, name: &str, bundle: Bundle) -> Result<(), Failure> {
        // A wrong name should not cost an upload.
        self.client.get::<JobInfo>(&job_route(name, ""))?;
        let request = self.upload(bundle)?;
        let working = spinner(format!("upgrading {name}"));
        let changes: Changes = self.client.post(&job_route(name, "/upgrade"), &request)?;
        drop(working);
        match self.json {
            true => print::line(serde_json::to_string(&changes).expect("plain data serializes"))?,
            false => resuming::print_changes(&changes)?,
        }
        if !request.dry_run {
            let job: JobInfo = self.client.get(&job_route(name, ""))?;
            tell_warnings(&job);
            print::note(format!("upgraded {name} to version {}", job.version));
            job.problem.iter().for_each(|problem| print::note(format!("warning: {problem}")));
        }
        Ok(())
    }
}
