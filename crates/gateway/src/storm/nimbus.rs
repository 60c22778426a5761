//! Storm's `Nimbus` service: what its command line and its submitters call.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use downpour_cluster::model::{check_name, seconds_since};
use downpour_cluster::{Command, JobInfo, JobState};
use thrift::{ApplicationError, ApplicationErrorKind};

use super::codec::{Outcome, Struct, Value};
use super::counters::Counters;
use super::summary;
use super::transport::{Service, exception, unknown_method};
use super::uploads::{RESOURCES, Uploads};
use super::{VERSION, begin, flux};
use crate::Role::{Operate, Read};
use crate::auth::sasl::Client;
use crate::backend::put_files;
use crate::requests::{Resize, Submit};
use crate::served::Served;
use crate::wire::Refusal;
use crate::{Caller, Role};

const FLUX_FILE: &str = "topology.yaml";

/// The exceptions that a method declares, from field 1 on. `AuthorizationException` always comes after these.
#[derive(Clone, Copy, PartialEq)]
enum Throws {
    NotAlive,
    AlreadyAlive,
    InvalidTopology,
}

fn signature(method: &str) -> Option<(Role, &'static [Throws])> {
    use Throws::{AlreadyAlive, InvalidTopology, NotAlive};
    Some(match method {
        "getLeader" | "getClusterInfo" | "getTopologySummaries" | "getNimbusConf" | "isTopologyNameAllowed" => {
            (Read, &[])
        }
        "getTopologySummary" | "getTopologySummaryByName" => (Read, &[NotAlive]),
        "beginFileUpload" | "uploadChunk" | "finishFileUpload" => (Operate, &[]),
        "submitTopology" | "submitTopologyWithOpts" => (Operate, &[AlreadyAlive, InvalidTopology]),
        "killTopology" | "killTopologyWithOpts" | "activate" | "deactivate" => (Operate, &[NotAlive]),
        "rebalance" => (Operate, &[NotAlive, InvalidTopology]),
        _ => return None,
    })
}

#[derive(Clone)]
pub struct Nimbus {
    uploads: Arc<Uploads>,
    started: Instant,
    /// What the client dialled. Java clients move to the leader's address, and any nimbus will do for them.
    address: SocketAddr,
}

impl Service for Nimbus {
    async fn call(&self, method: &str, given: Struct, client: &Client, served: &Served) -> Outcome {
        let known = "only those that list, upload, submit, kill, activate, deactivate and rebalance";
        let (role, throws) = signature(method).ok_or_else(|| unknown_method(method, known))?;
        let (caller, name) = (client.caller(served), given.text(1).unwrap_or_default().to_owned());
        let outcome = match caller.require(role) {
            Ok(()) => self.perform(method, given, caller, served).await,
            Err(refusal) if refusal.status == StatusCode::UNAUTHORIZED => {
                Err(refusal.hint(format!("log in by SASL, or have the server started with --thrift-anonymous {role}")))
            }
            Err(refusal) => Err(refusal),
        };
        if role == Operate && !throws.is_empty() {
            let status = outcome.as_ref().map_or_else(|refusal| refusal.status, |_| StatusCode::OK);
            client.record(served, format!("thrift {method} {name}"), status).await;
        }
        outcome.map(|value| Struct(value.map(|value| (0, value)).into_iter().collect())).or_else(|it| throw(it, throws))
    }
}

fn throw(refusal: Refusal, declared: &[Throws]) -> Outcome {
    let (status, message) = (refusal.status, refusal.in_one());
    let place = |kind| declared.iter().position(|declared| *declared == kind);
    let place = match status.as_u16() {
        401 | 403 => Some(declared.len()),
        404 => place(Throws::NotAlive),
        409 => place(Throws::AlreadyAlive).or(place(Throws::InvalidTopology)).or(place(Throws::NotAlive)),
        400 => place(Throws::InvalidTopology),
        _ => None,
    };
    let declared = place.map(|place| exception(place as i16 + 1, &message));
    declared.ok_or_else(|| ApplicationError::new(ApplicationErrorKind::InternalError, message))
}

fn number(value: impl TryInto<i32>) -> Value {
    Value::I32(value.try_into().unwrap_or(i32::MAX))
}

impl Nimbus {
    pub fn new(address: SocketAddr) -> Self {
        Self { uploads: Arc::default(), started: Instant::now(), address }
    }

    /// For one connection.
    pub fn reached_at(&self, address: Option<SocketAddr>) -> Self {
        Self { address: address.unwrap_or(self.address), ..self.clone() }
    }

    async fn perform(
        &self,
        method: &str,
        given: Struct,
        caller: Caller,
        served: &Served,
    ) -> Result<Option<Value>, Refusal> {
        let (name, options) = (given.text(1).unwrap_or_default(), given.fields(2));
        match method {
            "killTopology" | "killTopologyWithOpts" => {
                let wait = Duration::from_secs(options.number(1).unwrap_or(0).max(0) as u64);
                begin(served, name, JobState::Killed, move |served, job| served.backend.kill(&caller, job, wait))
                    .await?;
            }
            "rebalance" => {
                let size = resize(options)?;
                let change = move |served: &Served, job: &str| served.backend.rebalance(&caller, job, size);
                begin(served, name, JobState::Rebalancing, change).await?;
            }
            _ => {
                let (nimbus, method) = (self.clone(), method.to_owned());
                return served.blocking(move |served| nimbus.answer(&method, &given, &caller, served)).await;
            }
        }
        Ok(None)
    }

    fn answer(&self, method: &str, given: &Struct, caller: &Caller, served: &Served) -> Result<Option<Value>, Refusal> {
        let (backend, first) = (&served.backend, given.text(1).unwrap_or_default());
        let topologies = || {
            let jobs = backend.jobs()?;
            Ok::<_, Refusal>(Value::List(jobs.iter().zip(Counters::of_each(served, &jobs)).map(topology).collect()))
        };
        let one = |job: JobInfo| topology((&job, Counters::of(served, &job)));
        Ok(match method {
            "getLeader" => Some(self.summary()),
            "getClusterInfo" => {
                Some([(1, supervisors(served)), (3, topologies()?), (4, Value::List(vec![self.summary()]))].into())
            }
            "getTopologySummaries" => Some(topologies()?),
            "getTopologySummaryByName" => Some(one(backend.job(first)?)),
            "getTopologySummary" => Some(one(backend.job_with_id(first)?)),
            "getNimbusConf" => Some(summary::configuration().to_string().as_str().into()),
            "isTopologyNameAllowed" => {
                Some(Value::Bool(check_name(first).is_ok() && backend.jobs()?.iter().all(|job| job.name != first)))
            }
            "beginFileUpload" => Some(self.uploads.begin(caller, backend.control("take new jobs")?)?.as_str().into()),
            "uploadChunk" => self
                .uploads
                .append(caller, first, given.get(2).and_then(Value::bytes).unwrap_or_default())
                .map(|()| None)?,
            "finishFileUpload" => self.uploads.finish(caller, first).map(|()| None)?,
            "activate" | "deactivate" => backend.set_active(caller, first, method == "activate").map(|()| None)?,
            _ => self.submit(first, given, caller, served).map(|()| None)?,
        })
    }

    fn summary(&self) -> Value {
        Value::from([
            (1, self.address.ip().to_canonical().to_string().as_str().into()),
            (2, number(self.address.port())),
            (3, number(self.started.elapsed().as_secs())),
            (4, Value::Bool(true)),
            (5, VERSION.into()),
        ])
    }

    fn submit(&self, name: &str, given: &Struct, caller: &Caller, served: &Served) -> Result<(), Refusal> {
        let control = served.backend.control("take new jobs")?;
        let config = flux::settings(given.text(3));
        let config =
            config.map_err(|error| Refusal::invalid(format!("the settings are not a JSON object: {error}")))?;
        let text = flux::file(name, &config, given.fields(4)).map_err(Refusal::invalid)?;
        let scratch = control.scratch()?;
        self.uploads.unpack(caller, given.text(2).unwrap_or_default(), scratch.path())?;
        let resources = vec![(RESOURCES.into(), scratch.path().join(RESOURCES))];
        let submit = Submit {
            name: Some(name.into()),
            artifact: Some(put_files(control, resources, &[(FLUX_FILE.into(), text)])?),
            command: Some(Command::Script { file: FLUX_FILE.into(), args: Vec::new() }),
            inactive: given.fields(5).number(1) == Some(2),
            ..Submit::default()
        };
        served.backend.submit(caller, submit).map(drop)
    }
}

fn resize(options: &Struct) -> Result<Resize, Refusal> {
    if !options.map(4).is_empty() || !flux::settings(options.text(5)).is_ok_and(|settings| settings.is_empty()) {
        return Err(Refusal::invalid("a rebalance cannot change settings or resources").hint("use `downpour upgrade`"));
    }
    let count = |count: i32| count.max(0) as usize;
    let parallelism = options.map(3).iter().filter_map(|(id, tasks)| Some((id.text()?.into(), count(tasks.number()?))));
    Ok(Resize { workers: options.number(2).map(count), threads: None, parallelism: parallelism.collect() })
}

fn supervisors(served: &Served) -> Value {
    let alive = served.backend.overview().cluster.supervisors.into_iter().filter(|supervisor| supervisor.alive);
    let summaries = alive.map(|supervisor| {
        Value::from([
            (1, supervisor.host.as_str().into()),
            (2, number(seconds_since(supervisor.started_at))),
            (3, number(supervisor.slots)),
            (4, number(supervisor.used)),
            (5, supervisor.id.as_str().into()),
            (6, VERSION.into()),
        ])
    });
    Value::List(summaries.collect())
}

fn topology((job, counters): (&JobInfo, Counters)) -> Value {
    let tasks = counters.tasks();
    Value::from([
        (1, job.id.as_str().into()),
        (2, job.name.as_str().into()),
        (3, number(tasks)),
        (4, number(tasks)),
        (5, number(job.workers.len())),
        (6, number(seconds_since(job.submitted_at))),
        (7, summary::status(job).into()),
        (8, VERSION.into()),
        (513, job.problem.as_ref().map_or("", |problem| &problem.message).into()),
        (514, job.owner.as_str().into()),
        (515, number(1)),
    ])
}
