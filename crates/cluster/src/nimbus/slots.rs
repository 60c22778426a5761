//! The cluster's slots, and which of them a job should get.

use std::collections::{BTreeMap, BTreeSet};

use crate::control::THREADS_MAX;
use crate::model::{Host, Job, Placement, WorkerStatus};

/// What the leader makes of a supervisor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// It beats.
    Alive,
    /// It has missed beats. It keeps its workers, and gets no more.
    Doubted,
    /// It has been silent for too long.
    Lost {
        /// The slots whose workers run all the same.
        answering: BTreeSet<usize>,
    },
}

/// A supervisor's record, and how far to believe it.
#[derive(Clone)]
pub struct Observed {
    /// What it last said.
    pub host: Host,
    /// What has become of it since.
    pub health: Health,
}

impl Observed {
    /// Whether a worker that it has reported may still be there.
    pub(super) fn may_run(&self, worker: &WorkerStatus) -> bool {
        match &self.health {
            Health::Lost { answering } => answering.contains(&worker.slot),
            _ => true,
        }
    }
}

pub(super) struct Slots<'a> {
    pub hosts: &'a [Observed],
    /// The job that has each slot. One that is given up is free only once that is known to be stored.
    taken: BTreeMap<(String, usize), String>,
}

impl<'a> Slots<'a> {
    pub fn new(hosts: &'a [Observed], jobs: &[Job]) -> Self {
        let mut slots = Self { hosts, taken: BTreeMap::new() };
        jobs.iter().for_each(|job| slots.take(job));
        slots
    }

    pub fn take(&mut self, job: &Job) {
        self.taken.extend(job.placements().iter().map(|at| ((at.supervisor.clone(), at.slot), job.name.clone())));
    }

    pub fn host(&self, placement: &Placement) -> Option<&'a Observed> {
        self.hosts.iter().find(|observed| observed.host.id == placement.supervisor)
    }

    pub fn status(&self, job: &Job, placement: &Placement) -> Option<&'a WorkerStatus> {
        self.host(placement)?.host.status(&job.name, job.term, placement)
    }

    /// Whether a supervisor would hear of new orders for this slot.
    pub fn is_served(&self, placement: &Placement) -> bool {
        self.host(placement).is_some_and(|Observed { host, health }| {
            !matches!(health, Health::Lost { .. }) && host.slots.get(placement.slot) == Some(&placement.addresses)
        })
    }

    /// Finds up to `count` slots for a job, on hosts that `allows` accepts. Of its first `keep` workers, those that
    /// can stay do. The others go where the job has the fewest, and then where the fewest of any job are.
    pub fn place(&self, job: &Job, count: usize, keep: usize, allows: impl Fn(&str) -> bool) -> Vec<Placement> {
        let stays = |placement: &&Placement| self.is_served(placement) && allows(&placement.supervisor);
        let mut chosen: Vec<_> = job.placements().iter().take(keep).map(|at| Some(at).filter(stays).cloned()).collect();
        chosen.resize(count, None);
        for index in 0..count {
            if chosen[index].is_none() {
                let open = self.hosts.iter().filter(|at| at.health == Health::Alive && allows(&at.host.id));
                let offers = open.filter_map(|observed| self.offer(&observed.host, job, &chosen));
                chosen[index] = offers.min_by_key(|(load, _)| *load).map(|(_, placement)| placement);
            }
        }
        chosen.into_iter().flatten().collect()
    }

    /// A host's best free slot, after how many workers the job has there and how many other jobs have.
    fn offer(&self, host: &Host, job: &Job, chosen: &[Option<Placement>]) -> Option<((usize, usize), Placement)> {
        let ours: Vec<_> = chosen.iter().flatten().filter(|at| at.supervisor == host.id).map(|at| at.slot).collect();
        let is_theirs = |slot: &usize| self.taken.get(&(host.id.clone(), *slot)).is_some_and(|name| *name != job.name);
        let (theirs, free): (Vec<_>, Vec<_>) = (0..host.slots.len()).partition(is_theirs);
        let is_being_left = |slot: &usize| host.workers.iter().any(|at| at.slot == *slot && at.job != job.name);
        let slot = free.into_iter().filter(|slot| !ours.contains(slot)).min_by_key(is_being_left)?;
        let placement = Placement { supervisor: host.id.clone(), slot, addresses: host.slots[slot].clone() };
        Some(((ours.len(), theirs.len()), placement))
    }

    /// As many threads as each of these workers has cores, as they must all have the same number.
    pub fn threads(&self, workers: &[Placement]) -> usize {
        let share = |placement: &Placement| {
            let neighbours = workers.iter().filter(|other| other.supervisor == placement.supervisor).count();
            self.host(placement).map_or(1, |observed| observed.host.cores / neighbours)
        };
        workers.iter().map(share).min().unwrap_or(1).min(THREADS_MAX / workers.len().max(1)).max(1)
    }
}
