//! `list`, `status` and `savepoints`.

use std::fmt::Display;

use downpour_cluster::model::seconds_since;
use downpour_cluster::{JobInfo, Savepoint};
use downpour_engine::Error;
use downpour_engine::query::Cell;
use downpour_gateway::requests::{Mode, Overview};
use jiff::Timestamp;
use serde_json::Value;

use super::size_of;
use crate::cli::client::{Client, Wanted, job_route};
use crate::cli::failure::{Failure, explained};
use crate::cli::listing::{Listing, print_table};
use crate::cli::{print, running};

const EVENTS_SHOWN_MAX: usize = 5;

#[derive(clap::Args)]
pub struct Showing {
    /// A job's name
    job: Option<String>,

    #[command(flatten)]
    listing: Listing,
}

fn text(value: impl Display) -> Cell {
    Cell::Text(value.to_string())
}

pub fn number(value: impl Display) -> Cell {
    Cell::Number(value.to_string())
}

/// In its two largest units, as in `3h 12m`.
fn age(milliseconds: u64) -> String {
    match seconds_since(milliseconds) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ ..86400 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86400, seconds / 3600 % 24),
    }
}

fn moment(milliseconds: u64) -> String {
    let time = Timestamp::from_millisecond(milliseconds as i64).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

/// Without `--server`, it lists the jobs of all of this user's servers and runs on this machine.
pub fn list(listing: &Listing) -> Result<(), Failure> {
    let urls = if listing.server.given().is_some() { Vec::new() } else { running::urls() };
    let mut clients: Vec<Client> = urls.iter().map(|url| Client::new(url)).collect::<Result<_, _>>()?;
    if clients.is_empty() {
        clients.push(listing.server.find(Wanted::Cluster)?);
    }
    let jobs = clients.iter().map(|client| client.get::<Vec<Value>>("/api/jobs")).collect::<Result<Vec<_>, _>>()?;
    listing.print(&clients[0], &jobs.concat().into(), |jobs: Vec<JobInfo>| {
        if jobs.is_empty() {
            print::note("there are no jobs");
            return Ok(());
        }
        let row = |job: &JobInfo| {
            let (has, wants) = (job.workers.len(), job.workers_wanted);
            let workers = number(if has == wants { has.to_string() } else { format!("{has} of {wants}") });
            vec![
                text(&job.name),
                text(job.state),
                workers,
                number(job.threads),
                number(age(job.submitted_at)),
                text(&job.owner),
            ]
        };
        print_table(&["name", "state", "workers", "threads", "uptime", "owner"], jobs.iter().map(row))?;
        let problems = jobs.iter().filter_map(|job| Some((&job.name, job.problem.as_ref()?.message.lines().next()?)));
        problems.for_each(|(name, problem)| print::note(format!("{name}: {problem}")));
        Ok(())
    })
}

pub fn status(Showing { job, listing }: &Showing) -> Result<(), Failure> {
    let client = listing.server.find(job.as_deref().map_or(Wanted::Views(&[]), Wanted::Job))?;
    match job {
        Some(job) => listing.print(&client, &client.get(&job_route(job, ""))?, print_job),
        None => listing.print(&client, &client.get("/api/cluster")?, |overview: Overview| match overview.mode {
            Mode::Cluster => print_cluster(overview),
            Mode::Run => client.get::<Vec<JobInfo>>("/api/jobs")?.into_iter().try_for_each(print_job),
        }),
    }
}

/// Leaves out those without a value.
fn print_facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> Result<(), Failure> {
    let mut facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
    facts.try_for_each(|(name, value)| {
        print::line(format!("{name:12} {}", value.replace('\n', &format!("\n{:13}", ""))))
    })
}

fn print_job(job: JobInfo) -> Result<(), Failure> {
    let views: Vec<_> = job.description.views.iter().map(|view| view.name.as_str()).collect();
    let labels: Vec<_> = job.savepoints.iter().map(|savepoint| savepoint.label.as_str()).collect();
    let addresses = job.workers.iter().flat_map(|worker| &worker.addresses);
    let addresses: Vec<_> = addresses.map(|(input, address)| format!("{input} at {address}")).collect();
    let recent = job.events[job.events.len().saturating_sub(EVENTS_SHOWN_MAX)..].iter();
    let recent: Vec<_> = recent.map(|event| format!("{}  {}", moment(event.at), event.text)).collect();
    print_facts([
        ("job", job.name.clone()),
        ("state", job.state.to_string()),
        ("problem", job.problem.clone().map(explained).unwrap_or_default()),
        ("runs", if job.file.is_empty() { String::new() } else { format!("{}, version {}", job.file, job.version) }),
        ("owner", job.owner.clone()),
        ("uptime", age(job.submitted_at)),
        ("size", size_of(&job)),
        (
            "memory",
            job.memory_bytes
                .map(|bytes| format!("{} in each worker", indicatif::HumanBytes(bytes as u64)))
                .unwrap_or_default(),
        ),
        ("guarantee", job.description.guarantee.clone()),
        ("checkpoints", job.checkpoints.clone()),
        ("listens", addresses.join("\n")),
        ("views", views.join(", ")),
        ("savepoints", labels.join(", ")),
        ("events", recent.join("\n")),
    ])?;
    let rows = job.workers.iter().map(|worker| {
        let phase = serde_json::to_value(worker.phase).unwrap_or_default();
        vec![
            number(worker.index),
            text(&worker.host),
            worker.pid.map_or(text(""), number),
            text(phase.as_str().unwrap_or_default().replace('_', " ")),
            number(worker.started_at.map(age).unwrap_or_default()),
            number(worker.restarts),
            text(worker.error.as_ref().and_then(|error| error.message.lines().next()).unwrap_or_default()),
        ]
    });
    print::line("")?;
    print_table(&["worker", "host", "pid", "phase", "uptime", "restarts", "last error"], rows)
}

fn print_cluster(Overview { version, cluster, .. }: Overview) -> Result<(), Failure> {
    print_facts([("downpour", version), ("store", cluster.store.location), ("storage", cluster.storage)])?;
    if let Some(error) = cluster.store.error {
        return Err(Error::new(error).hint("running jobs go on, and answer queries").into());
    }
    let state = |is_alive, word| text(if is_alive { word } else { "silent" });
    let nimbuses = cluster.nimbuses.iter().map(|nimbus| {
        let role = state(nimbus.alive, if nimbus.leader { "leader" } else { "standby" });
        vec![text(&nimbus.url), role, number(age(nimbus.started_at)), text(&nimbus.version)]
    });
    print::line("")?;
    print_table(&["nimbus", "state", "uptime", "version"], nimbuses)?;
    let supervisors = cluster.supervisors.iter().map(|host| {
        let slots = number(format!("{} of {}", host.used, host.slots));
        vec![
            text(&host.id),
            text(&host.host),
            state(host.alive, "alive"),
            slots,
            number(host.cores),
            number(age(host.started_at)),
            text(&host.version),
        ]
    });
    print::line("")?;
    print_table(&["supervisor", "host", "state", "slots used", "cores", "uptime", "version"], supervisors)
}

pub fn savepoints(Showing { job, listing }: &Showing) -> Result<(), Failure> {
    let client = listing.server.find(Wanted::Cluster)?;
    let route = job.as_ref().map_or("/api/savepoints".into(), |job| job_route(job, "/savepoints"));
    listing.print(&client, &client.get(&route)?, |savepoints: Vec<Savepoint>| {
        let row =
            |it: &Savepoint| vec![text(&it.job), text(&it.label), number(it.checkpoint), text(moment(it.taken_at))];
        print_table(&["job", "label", "checkpoint", "taken"], savepoints.iter().map(row))
    })
}
