//! `kill`, `activate`, `deactivate`, `rebalance` and `savepoint`.

use std::time::{Duration, Instant};

use downpour_cluster::{JobInfo, Savepoint};
use downpour_engine::Error;
use downpour_gateway::requests::{Kill, Label, Resize};
use serde::de::IgnoredAny;
use ureq::http::{Method, StatusCode};

use super::{size_of, spinner};
use crate::cli::client::{Client, Payload, Server, Unanswered, Wanted, job_route, segment};
use crate::cli::failure::Failure;
use crate::cli::print::{self, shell_word};

/// How long a killed job may take over its last checkpoint before the command gives up on it.
const STOP_TIME_MAX: Duration = Duration::from_secs(120);
const LOOK_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Target {
    /// The job's name
    pub job: String,

    #[command(flatten)]
    server: Server,
}

impl Target {
    pub fn client(&self) -> Result<Client, Failure> {
        self.server.find(Wanted::Job(&self.job))
    }
}

#[derive(clap::Args)]
pub struct Killing {
    #[command(flatten)]
    target: Target,

    /// Stop reading the sources now, return, and stop the job this many seconds later
    #[arg(long, short, value_name = "SECONDS", default_value_t = 0, hide_default_value = true)]
    wait: u64,
}

#[derive(clap::Args)]
pub struct Rebalancing {
    #[command(flatten)]
    target: Target,

    /// How many worker processes
    #[arg(long, short = 'n', value_name = "N")]
    workers: Option<usize>,

    /// Threads in each worker
    #[arg(long, value_name = "N")]
    threads: Option<usize>,

    /// Give a component of a Flux file this many tasks; may be repeated
    #[arg(long, short = 'e', value_name = "COMPONENT=N", value_parser = crate::cli::flux::hint)]
    parallelism: Vec<(String, usize)>,
}

#[derive(clap::Args)]
pub struct Saving {
    #[command(flatten)]
    target: Target,

    /// The savepoint's name
    label: String,

    /// Delete the savepoint
    #[arg(long)]
    delete: bool,
}

pub fn kill(Killing { target, wait }: &Killing) -> Result<(), Failure> {
    Ok(kill_job(&target.client()?, &target.job, *wait)?)
}

/// Without a wait, this returns only when the name is free.
pub fn kill_job(client: &Client, name: &str, wait_secs: u64) -> Result<(), Unanswered> {
    let (job, working) = (client.get::<JobInfo>(&job_route(name, ""))?, spinner(format!("stopping {name}")));
    client.post::<IgnoredAny>(&job_route(name, "/kill"), &Kill { wait_secs })?;
    let (started, is_own_server) = (Instant::now(), job.artifact.is_empty());
    let is_gone = || match client.get::<JobInfo>(&job_route(name, "")) {
        Ok(now) => now.id != job.id,
        Err(Unanswered { status, .. }) => status.map_or(is_own_server, |status| status == StatusCode::NOT_FOUND),
    };
    while wait_secs == 0 && !is_gone() {
        if started.elapsed() > STOP_TIME_MAX {
            let error = Error::new(format!("{name} is marked as killed, but has not stopped yet"));
            return Err(Unanswered {
                status: None,
                error: error.hint(format!("see `downpour status {}`", shell_word(name))),
            });
        }
        std::thread::sleep(LOOK_EVERY);
    }
    drop(working);
    print::note(match wait_secs {
        0 => format!("killed {name}"),
        _ => format!("{name} no longer reads its sources, and stops in {wait_secs} s"),
    });
    Ok(())
}

pub fn set_active(client: &Client, name: &str, active: bool) -> Result<(), Failure> {
    let verb = if active { "activate" } else { "deactivate" };
    client.post::<IgnoredAny>(&job_route(name, &format!("/{verb}")), &serde_json::json!({}))?;
    print::note(format!("{verb}d {name}"));
    Ok(())
}

pub fn rebalance(Rebalancing { target, workers, threads, parallelism }: &Rebalancing) -> Result<(), Failure> {
    let size = Resize { workers: *workers, threads: *threads, parallelism: parallelism.iter().cloned().collect() };
    resize(&target.client()?, &target.job, &size)
}

pub fn resize(client: &Client, name: &str, size: &Resize) -> Result<(), Failure> {
    let working = spinner(format!("rebalancing {name}"));
    let job: JobInfo = client.post(&job_route(name, "/rebalance"), size)?;
    drop(working);
    print::note(format!("rebalanced {name}: it has {}", size_of(&job)));
    job.problem.inspect(|problem| print::note(format!("warning: {problem}")));
    Ok(())
}

pub fn savepoint(Saving { target, label, delete }: &Saving) -> Result<(), Failure> {
    let (client, name, route) = (target.client()?, &target.job, job_route(&target.job, "/savepoints"));
    if *delete {
        client.send(Method::DELETE, &format!("{route}/{}", segment(label)), &Payload::Nothing)?;
        print::note(format!("deleted the savepoint {name}/{label}"));
        return Ok(());
    }
    let working = spinner(format!("saving {name}"));
    let Savepoint { checkpoint, .. } = client.post(&route, &Label { label: label.clone() })?;
    drop(working);
    print::note(format!("saved checkpoint {checkpoint}; start a job from it with --from-savepoint {name}/{label}"));
    Ok(())
}
