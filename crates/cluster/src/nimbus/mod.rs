//! Decides where jobs run. All nimbuses watch the daemons' beats; the one that leads also acts.
//!
//! A standby takes over when the leader's beat has stood still. Two may believe that they lead, but each write is
//! conditional on the revision of the leader's record, so only one of them can change anything.

mod liveness;
mod plan;
mod probe;
mod slots;

use std::collections::BTreeSet;
use std::fs::File;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use downpour_engine::Error;

pub use self::liveness::Liveness;
pub use self::plan::{Decision, FAILURES_MAX, TRIAL_MS, plan};
use self::probe::Probes;
pub use self::slots::{Health, Observed};
use crate::Control;
use crate::daemon::{Heartbeat, Identity, RELEASE, Stopwatch, Trouble};
use crate::error::Result;
use crate::model::{Beat, Ended, Host, Job, Leader, NimbusRecord, Record, Silent, Stored, now_ms};
use crate::signal::Signal;
use crate::store::{Condition, Store, Write};

/// How long a supervisor may be silent before its workers move, unless another time is given.
pub const HOST_TIMEOUT: Duration = Duration::from_secs(5);
/// A supervisor is doubted after half of that time, but never for one late beat.
const DOUBT_MIN: Duration = Duration::from_secs(2);
const LEADER_TIMEOUT: Duration = Duration::from_millis(3500);
/// How long a new leader takes no host for lost: what silenced the old leader may have held up others too.
const NEW_LEADER_GRACE: Duration = Duration::from_millis(1500);
const FORGET_AFTER: Duration = Duration::from_secs(600);
const LOOK_EVERY: Duration = Duration::from_millis(250);
const COLLECT_EVERY: Duration = Duration::from_secs(600);

/// A running nimbus. When it is dropped it resigns, so that a standby takes over at once.
pub struct Nimbus {
    signals: [Signal; 2],
    thread: Option<JoinHandle<()>>,
    _lock: File,
}

impl Nimbus {
    /// `url` is where it serves HTTP. The store need not be up.
    pub fn start(control: &Control, url: String, host_timeout: Duration) -> Result<Self, Error> {
        let (identity, lock) = Identity::take(control.data(), "nimbus")?;
        let record = NimbusRecord { id: identity.id, url, release: RELEASE.into(), started_at: now_ms() };
        let signals = [Signal::default(), Signal::default()];
        let (scheduler, signal) =
            (Scheduler::new(Arc::clone(control.store()), record, host_timeout), signals[0].clone());
        let thread = std::thread::spawn(move || scheduler.run(&signal));
        // Apart, because the storage may keep it waiting.
        let (control, signal) = (control.clone(), signals[1].clone());
        std::thread::spawn(move || {
            let mut trouble = Trouble::default();
            while signal.wait(COLLECT_EVERY) {
                trouble.note("delete unused artifacts", &control.collect_garbage());
            }
        });
        Ok(Self { signals, thread: Some(thread), _lock: lock })
    }
}

impl Drop for Nimbus {
    fn drop(&mut self) {
        self.signals.iter().for_each(Signal::close);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// A nimbus without its thread and its clocks.
pub struct Scheduler {
    store: Arc<dyn Store>,
    record: NimbusRecord,
    host_timeout: Duration,
    heartbeat: Heartbeat,
    liveness: Liveness,
    probes: Probes,
    reign: Option<Reign>,
}

struct Reign {
    /// Holds for as long as it leads.
    fence: Condition,
    since: Duration,
}

impl Scheduler {
    /// Does nothing before its first [`Scheduler::step`].
    pub fn new(store: Arc<dyn Store>, record: NimbusRecord, host_timeout: Duration) -> Self {
        let (heartbeat, liveness, probes) = Default::default();
        Self { store, record, host_timeout, heartbeat, liveness, probes, reign: None }
    }

    fn run(mut self, signal: &Signal) {
        let _watches = [Job::FOLDER, Host::FOLDER, Leader::FOLDER].map(|folder| signal.watch(&*self.store, folder));
        let (mut stopwatch, mut trouble) = (Stopwatch::start(), Trouble::default());
        loop {
            let started = Instant::now();
            let result = self.step(stopwatch.read(), now_ms());
            trouble.note("use the store", &result);
            // However many hosts report changes, it asks the store for only half of the time.
            std::thread::sleep(if result.is_ok() { started.elapsed().min(LOOK_EVERY) } else { LOOK_EVERY });
            if !signal.wait(LOOK_EVERY) {
                break;
            }
        }
        let _ = self.write_as_leader(&[], &[Leader::default().delete()]);
        let _ = self.store.transact(&[], &[self.record.delete(), Beat { id: self.record.id.clone() }.delete()]);
    }

    /// Beats, looks and, if it leads, acts. `watched` is the time for which it has been running, and `now` the wall clock.
    pub fn step(&mut self, watched: Duration, now: u64) -> Result<()> {
        let result = self.try_step(watched, now);
        if result.is_err() {
            self.liveness.interrupt();
            // Leading anew gives a new revision, which fences any write of its own that is still under way.
            self.reign = None;
        }
        result
    }

    fn try_step(&mut self, watched: Duration, now: u64) -> Result<()> {
        self.heartbeat.beat(&*self.store, &self.record)?;
        let leader = Leader::get(&*self.store, Leader::NAME)?;
        if self.reign.as_ref().map(|reign| &reign.fence) != leader.as_ref().map(Stored::unchanged).as_ref()
            && self.reign.take().is_some()
        {
            tracing::warn!("another nimbus has taken the lead");
        }
        // Records before beats: a daemon writes its first beat with its record, so none seems to have no beat.
        let hosts = if self.reign.is_some() { Some(Host::all(&*self.store)?) } else { None };
        let beats = Beat::list(&*self.store)?;
        self.liveness.observe(beats.into_iter().map(|beat| (beat.value.id, beat.revision)), watched);
        match hosts {
            Some(hosts) => self.lead(hosts, watched, now),
            None => self.stand_by(leader, watched),
        }
    }

    fn stand_by(&mut self, leader: Option<Stored<Leader>>, watched: Duration) -> Result<()> {
        self.probes.ask(BTreeSet::new());
        let ours = Leader { id: self.record.id.clone() };
        let vacancy = match leader {
            None => Condition::Absent(Leader::key(Leader::NAME)),
            Some(leader) if leader.value == ours || self.liveness.silence(&leader.value.id) >= LEADER_TIMEOUT => {
                leader.unchanged()
            }
            Some(_) => return Ok(()),
        };
        if self.store.transact(&[vacancy], &[ours.put()])?
            && let Some(leader) = Leader::get(&*self.store, Leader::NAME)?.filter(|leader| leader.value == ours)
        {
            tracing::info!("{} leads", ours.id);
            self.reign = Some(Reign { fence: leader.unchanged(), since: watched });
        }
        Ok(())
    }

    fn lead(&mut self, hosts: Vec<Host>, watched: Duration, now: u64) -> Result<()> {
        let reigned = self.reign.as_ref().map_or(Duration::ZERO, |reign| watched - reign.since);
        let (revisions, jobs): (Vec<_>, Vec<_>) =
            Job::list(&*self.store)?.into_iter().map(|job| (job.unchanged(), job.value)).unzip();
        let silent = self.publish_silent()?;
        let hosts = self.judge(hosts, &silent, reigned >= NEW_LEADER_GRACE);
        for (index, decision) in plan(&jobs, &hosts, now, reigned >= self.host_timeout) {
            let job = &jobs[index];
            let (writes, news) = match &decision {
                Decision::Write(changed) => {
                    let news = changed.events.iter().filter(|event| !job.events.contains(event));
                    (vec![changed.put()], news.map(|event| &*event.text).collect())
                }
                Decision::Remove => {
                    let ended = Ended { name: job.name.clone(), owner: job.owner.clone(), term: job.term };
                    (vec![job.delete(), ended.put()], vec!["is gone"])
                }
            };
            if self.write_as_leader(&revisions[index..=index], &writes)? {
                news.iter().for_each(|news| tracing::info!(job = %job.name, "{news}"));
            }
        }
        let is_needed = |id: &&str| jobs.iter().flat_map(Job::placements).any(|slot| slot.supervisor == *id);
        for id in self.liveness.silent_for(FORGET_AFTER).filter(|id| !is_needed(id)) {
            self.write_as_leader(&[], &[Beat::key(id), Host::key(id), NimbusRecord::key(id)].map(Write::Delete))?;
        }
        Ok(())
    }

    /// Tells the other nimbuses who is silent. What an earlier leader found stands until that daemon is heard.
    fn publish_silent(&self) -> Result<Silent> {
        let before = Silent::read(&*self.store)?;
        let is_silent = |id: &&str| {
            let is_still_silent = before.ids.contains(*id) && !self.liveness.has_heard(id);
            *id != self.record.id && (is_still_silent || self.liveness.silence(id) >= self.host_timeout)
        };
        let silent =
            Silent { ids: self.liveness.silent_for(Duration::ZERO).filter(is_silent).map(Into::into).collect() };
        if silent != before && self.write_as_leader(&[], &[silent.put()])? {
            silent.ids.difference(&before.ids).for_each(|id| tracing::warn!("{id} is silent"));
        }
        Ok(silent)
    }

    fn judge(&mut self, hosts: Vec<Host>, silent: &Silent, may_lose: bool) -> Vec<Observed> {
        let (liveness, timeout) = (&self.liveness, self.host_timeout);
        let is_alive =
            |host: &Host| liveness.silence(&host.id) < DOUBT_MIN.max(timeout / 2) && !silent.ids.contains(&host.id);
        // A host that has come back under another id has the same addresses, and other workers behind them.
        let reused: BTreeSet<_> =
            hosts.iter().filter(|host| is_alive(host)).flat_map(|host| &host.slots).map(|slot| &*slot.http).collect();
        let running = |host| running_slots(host).filter(|(_, address)| !reused.contains(address));
        self.probes.ask(hosts.iter().filter(|host| !is_alive(host)).flat_map(running).map(|(_, at)| at).collect());
        let health = |host| {
            let verdicts: Option<Vec<_>> =
                running(host).map(|(slot, at)| Some((slot, self.probes.verdict(at)?))).collect();
            match verdicts {
                _ if is_alive(host) => Health::Alive,
                Some(verdicts) if may_lose && liveness.silence(&host.id) >= timeout => {
                    Health::Lost { answering: verdicts.into_iter().filter(|at| at.1).map(|at| at.0).collect() }
                }
                _ => Health::Doubted,
            }
        };
        let healths: Vec<_> = hosts.iter().map(health).collect();
        hosts.into_iter().zip(healths).map(|(host, health)| Observed { host, health }).collect()
    }

    fn write_as_leader(&self, conditions: &[Condition], writes: &[Write]) -> Result<bool> {
        let Some(reign) = &self.reign else { return Ok(false) };
        Ok(self.store.transact(&[conditions, std::slice::from_ref(&reign.fence)].concat(), writes)?)
    }
}

/// The slots in which a host last had a process, each with its HTTP address.
fn running_slots(host: &Host) -> impl Iterator<Item = (usize, &str)> {
    let running = host.workers.iter().filter(|worker| worker.pid.is_some());
    running.filter_map(|worker| Some((worker.slot, &*host.slots.get(worker.slot)?.http)))
}
