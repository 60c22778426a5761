//! `downpour logs`.

use std::collections::HashMap;
use std::time::Duration;

use downpour_cluster::{JobInfo, LogText, WorkerInfo};
use downpour_engine::Error;
use ureq::http::StatusCode;

use super::change::Target;
use crate::cli::client::{Client, Unanswered, job_route};
use crate::cli::failure::Failure;
use crate::cli::print::{self, counted};

const LOOK_EVERY: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,

    /// Go on printing new lines, until the job is gone or Ctrl-C
    #[arg(long, short)]
    follow: bool,

    /// Only this worker's, counted from 0 [default: all, each line after its worker's number]
    #[arg(long, value_name = "N")]
    worker: Option<usize>,

    /// Start at the oldest line that is kept, rather than near the end
    #[arg(long)]
    all: bool,
}

struct Reader<'a> {
    arguments: &'a Arguments,
    client: Client,
    /// Where to read on, by worker and supervisor: a worker that moves starts another log.
    places: HashMap<(usize, String), u64>,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let mut reader = Reader { arguments, client: arguments.target.client()?, places: HashMap::new() };
    let (name, route) = (&arguments.target.job, job_route(&arguments.target.job, ""));
    let mut job: JobInfo = reader.client.get(&route)?;
    if arguments.worker.is_some_and(|worker| worker >= job.workers_wanted) {
        return Err(Failure::Usage(Error::new(format!(
            "{name} has {}, numbered from 0",
            counted(job.workers_wanted, "worker")
        ))));
    }
    if job.workers.is_empty() {
        print::note(format!("{name} has no workers yet"));
    }
    let mut has_warned = false;
    loop {
        match reader.print_new(&job)? {
            Some(trouble) if !arguments.follow || is_lasting(&trouble) => return Err(trouble.into()),
            Some(trouble) if !std::mem::replace(&mut has_warned, true) => {
                print::note(format!("warning: {}", trouble.error))
            }
            Some(_) => {}
            None if arguments.follow => has_warned = false,
            None => return Ok(()),
        }
        std::thread::sleep(LOOK_EVERY);
        match reader.client.get(&route) {
            Ok(now) => job = now,
            Err(trouble) if trouble.status == Some(StatusCode::NOT_FOUND) => {
                print::note(format!("{name} is gone"));
                return Ok(());
            }
            Err(_) => {}
        }
    }
}

/// Whether asking again is of no use. A worker that is not found may be on its way to another host.
fn is_lasting(trouble: &Unanswered) -> bool {
    trouble.status.is_some_and(|status| status.is_client_error() && status != StatusCode::NOT_FOUND)
}

impl Reader<'_> {
    /// Prints all that can be had, and returns why some could not.
    fn print_new(&mut self, job: &JobInfo) -> Result<Option<Unanswered>, Failure> {
        let (only, mut trouble) = (self.arguments.worker, None);
        for worker in job.workers.iter().filter(|worker| only.is_none_or(|only| only == worker.index)) {
            let prefix =
                if only.is_none() && job.workers.len() > 1 { format!("[{}] ", worker.index) } else { String::new() };
            loop {
                match self.next_piece(&job.name, worker) {
                    Ok(text) if text.is_empty() => break,
                    Ok(text) => text.lines().try_for_each(|line| print::line(format_args!("{prefix}{line}")))?,
                    Err(error) => break trouble = Some(error),
                }
            }
        }
        Ok(trouble)
    }

    fn next_piece(&mut self, job: &str, worker: &WorkerInfo) -> Result<String, Unanswered> {
        let log = (worker.index, worker.supervisor.clone());
        let from = self.places.get(&log).copied().or(self.arguments.all.then_some(0));
        let query =
            format!("/logs?worker={}{}", worker.index, from.map(|from| format!("&from={from}")).unwrap_or_default());
        let LogText { text, next } = self.client.get(&job_route(job, &query))?;
        self.places.insert(log, next);
        Ok(text)
    }
}
