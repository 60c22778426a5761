//! What a host is to run: read from the store, and kept on disk for a start without one.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Setup;
use crate::model::{Artifact, Command, FORMAT, Job};
use crate::worker::{Orders, VERSION, read_json, write_json};

const FILE: &str = "assignments.json";

/// All that it takes to start one worker.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Posting {
    pub slot: usize,
    pub orders: Orders,
    pub artifact: Artifact,
    pub command: Command,
}

/// All that a host is to run. It holds secrets, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Postings {
    format: u32,
    pub(super) workers: Vec<Posting>,
    /// What the host is about to need.
    ahead: Vec<Artifact>,
}

impl Postings {
    pub(super) fn of(host: &str, jobs: &[Job], setup: &Setup) -> Self {
        let mut postings = Self { format: FORMAT, ..Self::default() };
        for job in jobs {
            if job.fetchers.iter().any(|fetcher| fetcher == host) {
                postings.ahead.push(job.next.as_ref().unwrap_or(&job.version).artifact.clone());
            }
            let Some(assignment) = &job.assignment else { continue };
            for (index, placement) in assignment.workers.iter().enumerate().filter(|(_, at)| at.supervisor == host) {
                let orders = Orders {
                    version: VERSION,
                    job: job.name.clone(),
                    term: assignment.term,
                    index,
                    links: assignment.workers.iter().map(|worker| worker.addresses.link.clone()).collect(),
                    listen: placement.addresses.http.clone(),
                    threads: assignment.threads,
                    checkpoint: setup.storage.checkpoints_of(&job.name),
                    checkpoint_interval_ms: job.version.checkpoint_interval_ms,
                    memory_bytes: job.version.memory_bytes,
                    secret: job.secret.clone(),
                    tls: setup.tls.clone(),
                    discard: job.version.discard.clone(),
                    active: job.active && job.kill_at.is_none(),
                    ..Orders::default()
                };
                let (artifact, command) = (job.version.artifact.clone(), job.version.command.clone());
                postings.workers.push(Posting { slot: placement.slot, orders, artifact, command });
            }
        }
        postings
    }

    pub(super) fn artifacts(&self) -> impl Iterator<Item = &Artifact> {
        self.workers.iter().map(|posting| &posting.artifact).chain(&self.ahead)
    }

    /// What a supervisor has left in its data folder: nothing, if that cannot be read.
    pub fn load(data: &Path) -> Self {
        read_json(&path(data)).ok().filter(|postings: &Self| postings.format == FORMAT).unwrap_or_default()
    }

    pub(super) fn save(&self, data: &Path) -> std::io::Result<()> {
        // No copy is better than an old one.
        write_json(&path(data), self).inspect_err(|_| drop(std::fs::remove_file(path(data))))
    }
}

fn path(data: &Path) -> PathBuf {
    data.join(FILE)
}
