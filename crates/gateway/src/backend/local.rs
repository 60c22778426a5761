//! A job in this process, seen as a cluster would show it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::http::StatusCode;
use downpour_cluster::model::now_ms;
use downpour_cluster::worker::{Description, Phase};
use downpour_cluster::{JobInfo, JobState, WorkerInfo};
use downpour_engine::JobHandle;

use crate::wire::Refusal;

/// The gateway goes with its job, and must first answer whoever killed it.
const KILL_WAIT_MIN: Duration = Duration::from_millis(250);

/// What is known of a job only to whoever started it.
#[derive(Clone, Debug, Default)]
pub struct About {
    /// Its state and its guarantee.
    pub description: Description,
    /// How many threads it has.
    pub threads: usize,
    /// Where its checkpoints are, if it takes any.
    pub checkpoints: String,
}

pub struct Local {
    pub job: JobHandle,
    pub about: About,
    name: String,
    started_at: u64,
    is_killed: AtomicBool,
}

impl Local {
    pub fn new(job: JobHandle, mut about: About) -> Self {
        about.description.views = job.views();
        let started_at = now_ms();
        Self { name: job.status().job, job, about, started_at, is_killed: false.into() }
    }

    pub fn named(&self, name: &str) -> Result<&Self, Refusal> {
        let unknown =
            || Refusal::new(StatusCode::NOT_FOUND, format!("there is no job {name:?}; this is {:?}", self.name));
        if name == self.name { Ok(self) } else { Err(unknown()) }
    }

    pub fn kill(&self, wait: Duration) {
        self.is_killed.store(true, Relaxed);
        self.job.pause();
        let job = self.job.clone();
        tokio::spawn(async move {
            tokio::time::sleep(wait.max(KILL_WAIT_MIN)).await;
            job.stop();
        });
    }

    pub fn info(&self) -> JobInfo {
        let (is_finished, active) = (self.job.is_finished(), !self.job.is_paused());
        let state = match (self.is_killed.load(Relaxed), is_finished, active) {
            (true, ..) => JobState::Killed,
            (_, true, _) => JobState::Finished,
            (.., true) => JobState::Running,
            (.., false) => JobState::Inactive,
        };
        let worker = WorkerInfo {
            index: 0,
            host: "localhost".into(),
            supervisor: String::new(),
            slot: 0,
            http: String::new(),
            pid: Some(std::process::id()),
            started_at: Some(self.started_at),
            phase: if is_finished { Phase::Finished } else { Phase::Running },
            restarts: 0,
            error: None,
            addresses: self.job.addresses(),
        };
        JobInfo {
            name: self.name.clone(),
            id: format!("{}-1-{}", self.name, self.started_at / 1000),
            owner: String::new(),
            state,
            active,
            problem: None,
            submitted_at: self.started_at,
            version: 1,
            term: 0,
            artifact: String::new(),
            file: String::new(),
            is_program: false,
            workers_wanted: 1,
            workers: vec![worker],
            threads: self.about.threads,
            checkpoint_interval_ms: None,
            memory_bytes: None,
            checkpoints: self.about.checkpoints.clone(),
            description: self.about.description.clone(),
            savepoints: Vec::new(),
            events: Vec::new(),
        }
    }
}
