//! Jobs and hosts as plain data, with supervisors that do at once what they are told.

use std::collections::BTreeSet;

use downpour_cluster::model::{Artifact, Host, Job, SlotAddresses, Version, WorkerStatus};
use downpour_cluster::nimbus::{Decision, FAILURES_MAX, Health, Observed, plan};
use downpour_cluster::worker::Phase;

/// The artifact of a version that fails to start.
pub const BROKEN: &str = "broken";

#[derive(Default)]
pub struct World {
    pub jobs: Vec<Job>,
    pub hosts: Vec<Observed>,
    pub now: u64,
    /// Hosts on which no worker can start.
    pub sick: BTreeSet<String>,
}

pub fn host(id: &str, slots: usize) -> Host {
    let addresses = |slot| SlotAddresses { link: format!("{id}:1{slot}"), http: format!("{id}:2{slot}") };
    Host { id: id.into(), host: id.into(), cores: 4, slots: (0..slots).map(addresses).collect(), ..Host::default() }
}

pub fn version(number: u64, hash: &str, workers: usize) -> Version {
    Version { number, workers, artifact: Artifact { hash: hash.into(), ..Artifact::default() }, ..Version::default() }
}

pub fn job(name: &str, workers: usize) -> Job {
    Job { name: name.into(), active: true, version: version(1, "first", workers), versions: 1, ..Job::default() }
}

pub fn lost() -> Health {
    Health::Lost { answering: BTreeSet::new() }
}

impl World {
    /// The hosts are `a`, `b` and so on.
    pub fn with_slots(slots: &[usize]) -> Self {
        let observed = |(id, &slots): (char, _)| Observed { host: host(&id.to_string(), slots), health: Health::Alive };
        Self { hosts: ('a'..).zip(slots).map(observed).collect(), now: 1_000_000, ..Self::default() }
    }

    pub fn submit(&mut self, job: Job) {
        self.jobs.push(Job { submitted_at: self.now, ..job });
    }

    pub fn propose(&mut self, index: usize, hash: &str, workers: usize, is_rebalance: bool) {
        let job = &mut self.jobs[index];
        job.versions += 1;
        job.shunned.clear();
        job.next = Some(Version { created_at: self.now, is_rebalance, ..version(job.versions, hash, workers) });
    }

    /// Stores those of the leader's decisions that `is_stored` lets through. Returns how many it made.
    pub fn decide_some(&mut self, mut is_stored: impl FnMut() -> bool) -> usize {
        self.now += 1;
        let mut decisions = plan(&self.jobs, &self.hosts, self.now, true);
        let count = decisions.len();
        decisions.sort_by_key(|(index, _)| std::cmp::Reverse(*index));
        for (index, decision) in decisions.into_iter().filter(|_| is_stored()) {
            match decision {
                Decision::Write(job) => self.jobs[index] = *job,
                Decision::Remove => drop(self.jobs.remove(index)),
            }
        }
        count
    }

    pub fn decide(&mut self) -> usize {
        self.decide_some(|| true)
    }

    /// Has one supervisor fetch, start and stop, and report.
    pub fn obey(&mut self, index: usize) {
        let Observed { host, health: Health::Alive } = &mut self.hosts[index] else { return };
        let before = std::mem::take(&mut host.workers);
        host.fetched.clear();
        for job in &self.jobs {
            if job.fetchers.contains(&host.id) {
                host.fetched.insert(job.next.as_ref().unwrap_or(&job.version).artifact.hash.clone());
            }
            for placement in job.placements().iter().filter(|placement| placement.supervisor == host.id) {
                let fresh =
                    WorkerStatus { slot: placement.slot, job: job.name.clone(), term: job.term, ..Default::default() };
                let is_same =
                    |old: &&WorkerStatus| (old.slot, &old.job, old.term) == (fresh.slot, &fresh.job, fresh.term);
                let failures = before.iter().find(is_same).map_or(0, |old| old.failures.min(FAILURES_MAX)) + 1;
                let is_sick = |at: &downpour_cluster::model::Placement| self.sick.contains(&at.supervisor);
                host.fetched.insert(job.version.artifact.hash.clone());
                host.workers.push(if job.version.artifact.hash == BROKEN || is_sick(placement) {
                    let error = Some(downpour_engine::Error::new("it is broken"));
                    WorkerStatus { phase: Phase::Failed, failures, error, ..fresh }
                } else if job.placements().iter().any(is_sick) {
                    WorkerStatus { pid: Some(2), ..fresh }
                } else {
                    WorkerStatus { pid: Some(2), phase: Phase::Running, proven: true, has_worked: true, ..fresh }
                });
            }
        }
    }

    pub fn all_obey(&mut self) {
        (0..self.hosts.len()).for_each(|index| self.obey(index));
    }

    /// Goes on until the leader has had nothing to do for some rounds.
    #[track_caller]
    pub fn settle(&mut self) {
        let mut quiet = 0;
        for _ in 0..200 {
            quiet = if self.decide() == 0 { quiet + 1 } else { 0 };
            self.all_obey();
            if quiet == 5 {
                return;
            }
        }
        panic!("the leader never comes to rest");
    }

    /// A job's slots, such as `a0 b0`.
    pub fn slots(&self, index: usize) -> String {
        let slots = self.jobs[index].placements().iter().map(|at| format!("{}{}", at.supervisor, at.slot));
        slots.collect::<Vec<_>>().join(" ")
    }

    pub fn problem(&self, index: usize) -> &str {
        self.jobs[index].problem.as_ref().map_or("", |problem| &problem.message)
    }
}
