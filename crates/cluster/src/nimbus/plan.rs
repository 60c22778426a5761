//! Every decision of the leader, as a function of the records and the time. It keeps nothing between calls, so any
//! nimbus can go on where another stopped.
//!
//! A new version first has its hosts fetch it, while the old one runs. One write then swaps it in with a new term, and
//! the supervisors do the rest, so no failure of nimbus or store can leave a job stopped half-way.

use downpour_engine::Error;

use super::slots::{Health, Observed, Slots};
use crate::model::{Assignment, Job, Placement, Rejection, WorkerStatus};

/// After so many failures in a row, a worker tries another host.
pub const FAILURES_MAX: u32 = 3;
/// The same for a job that seems to fail wherever it is. They take a minute and a half.
const OWN_FAILURES_MAX: u32 = 10;
const MISSED_MEETINGS_MAX: u32 = 2;
/// A job that has failed on so many hosts is taken to be at fault itself.
const SHUNNED_MAX: usize = 3;
const SHUN_MS: u64 = 300_000;
/// How long a new version has to be fetched, and then to take its first checkpoint.
pub const TRIAL_MS: u64 = 300_000;
const RESERVATION_MS: u64 = 3_600_000;
/// Spaces the terms of a job whose checkpoint somebody else keeps taking.
const RECLAIM_MS: u64 = 10_000;

/// What to do with one job's record.
pub enum Decision {
    /// Store this in its place.
    Write(Box<Job>),
    /// It has been killed, and its workers are gone.
    Remove,
}

/// Returns the decisions, each with its job's place in `jobs`. Each is sound whether or not the others are stored.
///
/// Without `is_settled`, the hosts' records may be older than they seem, and nothing is given up for being slow.
pub fn plan(jobs: &[Job], hosts: &[Observed], now: u64, is_settled: bool) -> Vec<(usize, Decision)> {
    let (mut slots, mut decisions) = (Slots::new(hosts, jobs), Vec::new());
    let mut order: Vec<_> = (0..jobs.len()).collect();
    order.sort_by_key(|&index| {
        let job = &jobs[index];
        (job.placements().iter().any(|placement| slots.is_served(placement)), job.submitted_at)
    });
    for index in order {
        let mut planner = Planner { job: jobs[index].clone(), slots: &slots, now, is_settled };
        let (is_over, job) = (planner.decide(), planner.job);
        slots.take(&job);
        if is_over {
            decisions.push((index, Decision::Remove));
        } else if job != jobs[index] {
            decisions.push((index, Decision::Write(Box::new(job))));
        }
    }
    decisions
}

struct Planner<'a> {
    job: Job,
    slots: &'a Slots<'a>,
    now: u64,
    is_settled: bool,
}

impl<'a> Planner<'a> {
    /// Returns whether the job is over.
    fn decide(&mut self) -> bool {
        if self.job.reserved && self.age(self.job.submitted_at) > RESERVATION_MS {
            self.job.kill_at = Some(0);
        }
        if self.job.kill_at.is_some_and(|at| at <= self.now) {
            return self.wind_up();
        }
        if self.job.kill_at.is_some() {
            self.job.next = None;
        }
        if !self.job.reserved {
            let now = self.now;
            self.job.shunned.retain(|_, since| now.saturating_sub(*since) < SHUN_MS);
            self.job.fetchers.clear();
            let _has_new_term = self.judge_trial() || self.repair() || self.leave_failing_host() || self.improve();
            self.job.stranded = self.job.placements().iter().any(|placement| self.is_lost(placement));
            self.job.problem = self.problem();
        }
        false
    }

    fn age(&self, time: u64) -> u64 {
        self.now.saturating_sub(time)
    }

    fn term_age(&self) -> u64 {
        self.job.assignment.as_ref().map_or(0, |assignment| self.age(assignment.made_at))
    }

    /// What the supervisors say of the workers of this term.
    fn statuses(&self) -> Vec<(Placement, &'a WorkerStatus)> {
        let status = |placement: &Placement| Some((placement.clone(), self.slots.status(&self.job, placement)?));
        self.job.placements().iter().filter_map(status).collect()
    }

    fn is_up(&self) -> bool {
        self.statuses().iter().filter(|(_, status)| status.is_up()).count() == self.job.placements().len()
    }

    fn host_name(&self, placement: &Placement) -> String {
        self.slots.host(placement).map_or(&placement.supervisor, |observed| &observed.host.host).clone()
    }

    fn wind_up(&mut self) -> bool {
        (self.job.assignment, self.job.next, self.job.fetchers) = (None, None, Vec::new());
        let runs_it = |observed: &&Observed| {
            observed.host.workers.iter().any(|worker| worker.job == self.job.name && observed.may_run(worker))
        };
        let holdouts: Vec<_> = self.slots.hosts.iter().filter(runs_it).collect();
        let silent = holdouts.iter().find(|observed| observed.health != Health::Alive);
        self.job.problem = silent.map(|observed| silent_supervisor(&observed.host.host));
        holdouts.is_empty()
    }

    /// Accepts or rolls back a version that has yet to show that it works.
    fn judge_trial(&mut self) -> bool {
        let Some(former) = self.job.former.take() else { return false };
        let statuses = self.statuses();
        if statuses.iter().any(|(_, status)| status.has_worked) {
            self.job.note(self.now, format!("version {} has taken over", self.job.version.number));
            return false;
        }
        let failed = statuses.iter().filter(|(_, at)| at.failures > 0 || at.missed_meetings >= MISSED_MEETINGS_MAX);
        let error = match failed.max_by_key(|(_, status)| status.failures) {
            Some((_, status)) => status.error.clone().unwrap_or_else(|| Error::new("a worker failed")),
            None if self.is_settled && self.term_age() > TRIAL_MS => {
                Error::new(format!("it took no checkpoint in {} minutes", TRIAL_MS / 60_000))
            }
            None => {
                self.job.former = Some(former);
                return false;
            }
        };
        let failed = std::mem::replace(&mut self.job.version, former);
        // It may yet take a checkpoint before it is stopped, and what only it has must not keep the old one out.
        let changes = self.job.version.description.shape.changes_from(&failed.description.shape);
        let discard = &mut self.job.version.discard;
        discard.extend(changes.dropped.into_iter().map(|change| change.name));
        discard.sort();
        discard.dedup();
        self.reject(failed.number, error, "is rolled back");
        // The version and the term must change together, even if that leaves the job nowhere to run.
        let workers = self.place_anywhere();
        self.assign(workers);
        true
    }

    fn reject(&mut self, version: u64, error: Error, outcome: &str) {
        self.job.note(self.now, format!("version {version} {outcome}: {error}"));
        self.job.rejected = Some(Rejection { version, error });
    }

    /// Places a job that has no workers, or cannot go on with those that it has.
    fn repair(&mut self) -> bool {
        if self.job.assignment.is_none() {
            if let Some(next) = self.job.next.take() {
                self.job.version = next;
            }
        } else if let Some(lost) = self.job.placements().iter().find(|placement| self.is_lost(placement)) {
            // With nowhere to go it stays, as the host may come back with the worker still running.
            if self.place_anywhere().is_empty() {
                return false;
            }
            self.job.note(self.now, format!("lost its worker on {}", self.host_name(lost)));
        } else if self.term_age() < RECLAIM_MS || !self.statuses().iter().any(|(_, status)| status.is_superseded()) {
            return false;
        }
        let workers = self.place_anywhere();
        !workers.is_empty() && self.assign(workers)
    }

    /// A worker outlives its supervisor, and is left alone for as long as the whole job runs.
    fn is_lost(&self, placement: &Placement) -> bool {
        let (host, status) = (self.slots.host(placement), self.slots.status(&self.job, placement));
        let goes_on = host.zip(status).is_some_and(|(host, status)| status.is_up() && host.may_run(status));
        !(self.slots.is_served(placement) || goes_on && self.is_up())
    }

    fn place_anywhere(&self) -> Vec<Placement> {
        let count = self.job.version.workers;
        let unshunned = self.slots.place(&self.job, count, count, |host| !self.job.shunned.contains_key(host));
        if unshunned.is_empty() { self.slots.place(&self.job, count, count, |_| true) } else { unshunned }
    }

    fn leave_failing_host(&mut self) -> bool {
        let statuses = self.statuses();
        self.job.is_to_blame &= !(self.is_up() && statuses.iter().all(|(_, at)| at.proven && at.failures == 0));
        let failures_max = if self.job.is_to_blame { OWN_FAILURES_MAX } else { FAILURES_MAX };
        let culprit = match statuses.iter().max_by_key(|(_, status)| status.failures) {
            Some(worst @ (_, status)) if status.failures >= failures_max => Some(worst),
            Some((_, status)) if status.failures > 0 && !status.is_up() => None,
            // Hosts that cannot reach each other are equally to blame, so the first worker's stays.
            _ if statuses.iter().any(|(_, status)| status.missed_meetings >= MISSED_MEETINGS_MAX) => {
                statuses.iter().rfind(|(placement, _)| placement.supervisor != self.job.placements()[0].supervisor)
            }
            _ => None,
        };
        let Some((placement, status)) = culprit else { return false };
        let allows = |host: &str| host != placement.supervisor && !self.job.shunned.contains_key(host);
        let workers = self.slots.place(&self.job, self.job.version.workers, self.job.version.workers, allows);
        if workers.is_empty() || self.job.shunned.len() >= SHUNNED_MAX {
            return self.acquit_hosts();
        }
        self.job.is_to_blame = false;
        let why = status.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        self.job.note(self.now, format!("leaves {}, where it keeps failing{why}", self.host_name(placement)));
        self.job.shunned.insert(placement.supervisor.clone(), self.now);
        self.assign(workers)
    }

    /// For a job whose moves have not helped. It must not stay crowded on its last host once its own trouble is over.
    fn acquit_hosts(&mut self) -> bool {
        if std::mem::take(&mut self.job.shunned).is_empty() {
            return false;
        }
        self.job.is_to_blame = true;
        self.job.note(self.now, "fails on other hosts too, so they are not to blame");
        let workers = self.slots.place(&self.job, self.job.version.workers, 1, |_| true);
        !workers.is_empty() && workers != self.job.placements() && self.assign(workers)
    }

    /// Swaps in the next version, or gives a job the workers that it lacks, once the hosts have the files.
    fn improve(&mut self) -> bool {
        let version = self.job.next.as_ref().unwrap_or(&self.job.version);
        let may_grow = self.job.placements().len() < version.workers && self.job.former.is_none() && self.is_up();
        if self.job.assignment.is_none() || !(may_grow || self.job.next.is_some()) {
            return false;
        }
        // The first worker has the sources that listen, so even a rebalance leaves it where it is.
        let keep = if self.job.next.as_ref().is_some_and(|next| next.is_rebalance) { 1 } else { version.workers };
        let workers = self.slots.place(&self.job, version.workers, keep, |host| !self.job.shunned.contains_key(host));
        if self.job.next.is_none() && workers.len() <= self.job.placements().len() {
            return false;
        }
        let (hash, hosts) = (&version.artifact.hash, workers.iter().filter_map(|placement| self.slots.host(placement)));
        let failure = hosts.clone().find_map(|observed| Some((&observed.host, observed.host.fetch_errors.get(hash)?)));
        let mut present = self.job.placements().iter().filter_map(|placement| self.slots.host(placement));
        let is_ready = !workers.is_empty()
            && hosts.clone().all(|observed| observed.host.fetched.contains(hash))
            && present.all(|observed| observed.health != Health::Doubted);
        let is_overdue = self.is_settled && self.age(version.created_at) > TRIAL_MS;
        let mut fetchers: Vec<_> = hosts.map(|observed| observed.host.id.clone()).collect();
        fetchers.sort();
        fetchers.dedup();
        match (self.job.next.take(), failure) {
            (Some(next), _) if is_ready => {
                let verb = if next.is_rebalance { "rebalances" } else { "upgrades" };
                self.job.note(self.now, format!("{verb} to version {}", next.number));
                self.job.former = Some(std::mem::replace(&mut self.job.version, next));
                return self.assign(workers);
            }
            (None, _) if is_ready => return self.assign(workers),
            (Some(next), Some((host, error))) => {
                self.reject(next.number, error.clone().within(&host.host), "is given up")
            }
            (None, Some((host, _))) => drop(self.job.shunned.insert(host.id.clone(), self.now)),
            (Some(next), None) if is_overdue => {
                self.reject(next.number, Error::new("the supervisors did not fetch its files in time"), "is given up");
            }
            (next, None) => (self.job.next, self.job.fetchers) = (next, fetchers),
        }
        false
    }

    /// Starts a new term. Returns true, for the callers' sake.
    fn assign(&mut self, workers: Vec<Placement>) -> bool {
        // The clock keeps terms rising even if the store has lost its memory of them.
        self.job.term = self.now.max(self.job.term + 1);
        let threads = self.job.version.threads.unwrap_or_else(|| self.slots.threads(&workers));
        let assignment = Assignment { term: self.job.term, made_at: self.now, threads, workers };
        let hosts: Vec<_> = assignment.workers.iter().map(|placement| self.host_name(placement)).collect();
        self.job.assignment = Some(assignment).filter(|assignment| !assignment.workers.is_empty());
        if !hosts.is_empty() {
            self.job.note(self.now, format!("placed on {}", hosts.join(", ")));
        }
        true
    }

    fn problem(&self) -> Option<Error> {
        let (workers, wanted) = (self.job.placements(), self.job.version.workers);
        let more_slots = "start another supervisor, give one more --slots, or kill or shrink another job";
        if let Some(placement) = workers.iter().find(|placement| !self.slots.is_served(placement)) {
            let host = self.host_name(placement);
            return Some(if self.is_lost(placement) {
                Error::new(format!("it has lost its worker on {host}, and there is no free slot")).hint(more_slots)
            } else {
                silent_supervisor(&host)
            });
        }
        let alive = self.slots.hosts.iter().filter(|observed| observed.health == Health::Alive);
        let message = match (workers.len(), alive.map(|observed| observed.host.slots.len()).sum()) {
            (0, 0_usize) => "there is no slot for it, as no supervisor is running".into(),
            (0, slots) => format!("there is no free slot for it: other jobs have all {slots}"),
            (has, _) if has >= wanted => return None,
            (has, _) if self.job.shunned.is_empty() => format!("it has {has} of its {wanted} workers: no slot is free"),
            (has, _) => format!("it has {has} of its {wanted} workers: no slot is free where it has not failed lately"),
        };
        Some(Error::new(message).hint(more_slots))
    }
}

fn silent_supervisor(host: &str) -> Error {
    Error::new(format!("the supervisor on {host} is silent, so its worker goes on without orders"))
        .hint("start that supervisor again: it adopts the worker")
}
