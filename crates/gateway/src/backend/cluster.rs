//! Reaches a cluster's workers. What the store said of them is kept, so that a query costs the store nothing, and is
//! answered while the store is down.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use downpour_cluster::{Control, ControlError, Endpoints, tls};
use downpour_engine::Error;
use downpour_engine::query::View;
use parking_lot::Mutex;

use crate::Problem;
use crate::wire::Refusal;

const FRESH_TIME: Duration = Duration::from_secs(1);
/// Each call to a store that is down takes seconds.
const OUTAGE_RETRY: Duration = Duration::from_secs(10);
const CONNECT_TIME_MAX: Duration = Duration::from_secs(3);
/// Less than a worker lets a connection be idle.
const IDLE_TIME_MAX: Duration = Duration::from_secs(5);
const ANSWER_BYTES_MAX: u64 = 256 << 20;

pub struct Cluster {
    pub control: Control,
    agent: OnceLock<Result<ureq::Agent, Error>>,
    endpoints: Remembered<Endpoints>,
    views: Remembered<Vec<(String, Vec<View>)>>,
    turn: AtomicUsize,
}

/// A request to a worker.
pub struct Errand<'a> {
    pub path: &'a str,
    pub body: &'a [u8],
    pub time_max: Duration,
}

/// A worker's answer.
pub struct Reply {
    /// Otherwise it is JSON. A job's code may answer anything, and must not get a page of its own on our origin.
    pub is_text: bool,
    pub body: Vec<u8>,
}

enum Miss {
    /// The job has not seen the request, so another worker may be asked.
    Absent(Refusal),
    Final(Refusal),
}

impl Cluster {
    pub fn new(control: Control) -> Self {
        let (agent, endpoints, views, turn) = Default::default();
        Self { control, agent, endpoints, views, turn }
    }

    /// With `afresh`, they are as the store has them now.
    pub fn endpoints(&self, job: &str, afresh: bool) -> Result<Arc<Endpoints>, Refusal> {
        let get = |afresh| self.endpoints.get(job, afresh, || self.control.endpoints(job));
        let has_any = |endpoints: &Arc<Endpoints>| !endpoints.urls.is_empty();
        let endpoints = get(afresh).and_then(|known| if afresh || has_any(&known) { Ok(known) } else { get(true) })?;
        Some(endpoints).filter(has_any).ok_or_else(|| {
            let refusal = Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("the job {job} has no workers"));
            refusal.hint(format!("`downpour status {job}` says why"))
        })
    }

    /// The job with a view or a function that has one of these names.
    pub fn job_with(&self, names: &[&str]) -> Result<String, Refusal> {
        let is_meant = |view: &View| names.iter().any(|name| name.eq_ignore_ascii_case(&view.name));
        let find = |afresh| -> Result<Vec<String>, Refusal> {
            let all = self.views.get("", afresh, || {
                Ok(self.control.jobs()?.into_iter().map(|job| (job.name, job.description.views)).collect())
            })?;
            Ok(all.iter().filter(|(_, views)| views.iter().any(is_meant)).map(|(job, _)| job.clone()).collect())
        };
        let mut jobs = find(false)?;
        if jobs.len() != 1 {
            jobs = find(true)?;
        }
        let name = names.first().copied().unwrap_or_default();
        match &jobs[..] {
            [job] => Ok(job.clone()),
            [] => Err(Refusal::new(StatusCode::NOT_FOUND, format!("no job has a view or a function {name:?}"))),
            _ => {
                let error = Error::new(format!("several jobs have {name:?}: {}", jobs.join(", ")));
                Err(Refusal::of(StatusCode::CONFLICT, error.hint("name one with --job, or ask under /api/jobs/JOB")))
            }
        }
    }

    pub fn send(&self, job: &str, endpoints: &Endpoints, worker: usize, errand: &Errand) -> Result<Reply, Refusal> {
        self.attempt(job, endpoints, worker, errand).map_err(|(Miss::Absent(refusal) | Miss::Final(refusal))| refusal)
    }

    /// Takes the workers in turn. A request that one may have begun is not repeated, since a function may have effects.
    pub fn send_to_any(&self, job: &str, errand: &Errand) -> Result<Reply, Refusal> {
        let (first, mut tried, mut absence) = (self.turn.fetch_add(1, Relaxed), Vec::new(), None);
        for afresh in [false, true] {
            let endpoints = self.endpoints(job, afresh)?;
            let count = endpoints.urls.len();
            for worker in (0..count).map(|index| (first % count + index) % count) {
                let address = (endpoints.urls[worker].clone(), endpoints.secret.clone());
                if tried.contains(&address) {
                    continue;
                }
                tried.push(address);
                match self.attempt(job, &endpoints, worker, errand) {
                    Ok(reply) => return Ok(reply),
                    Err(Miss::Final(refusal)) => return Err(refusal),
                    Err(Miss::Absent(refusal)) => absence = Some(refusal),
                }
            }
        }
        Err(absence.unwrap_or_else(|| unreachable(job, 0, "it has no address")))
    }

    fn attempt(&self, job: &str, endpoints: &Endpoints, worker: usize, errand: &Errand) -> Result<Reply, Miss> {
        let failed = |error: ureq::Error| match &error {
            ureq::Error::Timeout(ureq::Timeout::Global) => {
                let message = format!("worker {worker} of {job} gave no answer within {:?}", errand.time_max);
                Miss::Final(Refusal::new(StatusCode::GATEWAY_TIMEOUT, message))
            }
            _ if is_unconnected(&error) => Miss::Absent(unreachable(job, worker, error)),
            _ => Miss::Final(unreachable(job, worker, error)),
        };
        let request = self.agent().map_err(Miss::Final)?.post(format!("{}{}", endpoints.urls[worker], errand.path));
        let request = request.header("Authorization", format!("Bearer {}", endpoints.secret));
        let mut response =
            request.config().timeout_global(Some(errand.time_max)).build().send(errand.body).map_err(failed)?;
        let body = response.body_mut().with_config().limit(ANSWER_BYTES_MAX).read_to_vec().map_err(failed)?;
        let status = response.status();
        if status.is_success() {
            return Ok(Reply { is_text: response.body().mime_type() == Some("text/plain"), body });
        }
        Err(match serde_json::from_slice::<Problem>(&body) {
            _ if status == StatusCode::UNAUTHORIZED => {
                Miss::Absent(unreachable(job, worker, "another job has its slot"))
            }
            Ok(problem) => Miss::Final(Refusal { status, message: problem.error_message, hint: problem.hint }),
            Err(_) => Miss::Final(unreachable(job, worker, format!("it answers with the status {status}"))),
        })
    }

    fn agent(&self) -> Result<&ureq::Agent, Refusal> {
        let agent = self.agent.get_or_init(|| {
            let config = tls::agent(self.control.tls())?.timeout_connect(Some(CONNECT_TIME_MAX));
            let config = config.max_idle_age(IDLE_TIME_MAX).max_idle_connections(256).max_idle_connections_per_host(16);
            Ok(config.build().new_agent())
        });
        agent.as_ref().map_err(|error| Refusal::of(StatusCode::INTERNAL_SERVER_ERROR, error.clone()))
    }
}

/// Whether a request failed before any of it was sent.
pub fn is_unconnected(error: &ureq::Error) -> bool {
    use ErrorKind::{AddrNotAvailable, ConnectionRefused, HostUnreachable, NetworkUnreachable};
    use ureq::Timeout::{Connect, Resolve};
    match error {
        ureq::Error::Io(error) => {
            matches!(error.kind(), ConnectionRefused | HostUnreachable | NetworkUnreachable | AddrNotAvailable)
        }
        _ => matches!(
            error,
            ureq::Error::HostNotFound | ureq::Error::ConnectionFailed | ureq::Error::Timeout(Connect | Resolve)
        ),
    }
}

fn unreachable(job: &str, worker: usize, why: impl std::fmt::Display) -> Refusal {
    let error = Error::new(format!("worker {worker} of {job} cannot be reached: {why}"));
    Refusal::of(StatusCode::SERVICE_UNAVAILABLE, error.hint(format!("it may be starting; see `downpour status {job}`")))
}

/// The store's last answers, by key.
struct Remembered<T>(Mutex<HashMap<String, Memory<T>>>);

struct Memory<T> {
    value: Arc<T>,
    good_until: Instant,
    /// The store did not answer when it was last asked.
    is_outage: bool,
}

impl<T> Default for Remembered<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Remembered<T> {
    fn get(&self, key: &str, afresh: bool, read: impl FnOnce() -> Result<T, ControlError>) -> Result<Arc<T>, Refusal> {
        if let Some(memory) = self.0.lock().get(key)
            && Instant::now() < memory.good_until
            && (memory.is_outage || !afresh)
        {
            return Ok(Arc::clone(&memory.value));
        }
        let (answer, mut memories) = (read(), self.0.lock());
        let (value, time, is_outage) = match (answer, memories.remove(key)) {
            (Ok(value), _) => (Arc::new(value), FRESH_TIME, false),
            (Err(ControlError::Unavailable(_)), Some(memory)) => (memory.value, OUTAGE_RETRY, true),
            (Err(error), _) => return Err(error.into()),
        };
        memories.insert(key.into(), Memory { value: Arc::clone(&value), good_until: Instant::now() + time, is_outage });
        Ok(value)
    }
}
