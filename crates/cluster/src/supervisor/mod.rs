//! Runs the workers that are assigned to one host.
//!
//! One thread tends the slots and never waits for the store, so a dead worker is restarted whatever else is down. A
//! second reads the jobs, and a third reports. Workers are detached, and outlive the supervisor.
//!
//! | In the data folder | Holds |
//! |---|---|
//! | `supervisor.json`, `assignments.json` | Its id and ports; what it was last told to run |
//! | `artifacts/HASH` | Unpacked artifacts |
//! | `slots/N` | See [`crate::worker`] |
//! | `work/JOB` | A job's working folder |
//! | `logs/JOB` | Its workers' logs |

mod child;
mod fetcher;
mod ports;
mod postings;
mod restart;
mod slot;

use std::collections::BTreeSet;
use std::fs::File;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use downpour_engine::{Error, Result};
use parking_lot::Mutex;

use self::fetcher::Fetcher;
use self::ports::Ports;
pub use self::ports::SLOTS_MAX;
pub use self::postings::Postings;
pub use self::restart::{DELAY_MAX, Ending};
use self::slot::{Slot, Surroundings, workspace_of};
use crate::Setup;
use crate::artifact::{Cache, workspace};
use crate::daemon::{Heartbeat, Identity, RELEASE, Stopwatch, Trouble};
use crate::logs::{LogServer, Logs};
use crate::model::{Host, Job, Record, now_ms, random_hex};
use crate::signal::Signal;

const ROLE: &str = "supervisor";
const LOG_FILE_BYTES: u64 = 16 << 20;
/// How often reports are read, while all workers run and while one does not.
const LOOK_EVERY: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(25)];
/// In case a watch has missed something.
const READ_EVERY: Duration = Duration::from_secs(2);
const BEAT_CHECK_EVERY: Duration = Duration::from_millis(250);
/// How long a start waits for the store before it trusts what it was told in its last life.
const FIRST_ANSWER_TIME: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_secs(600);

/// What a host offers.
#[derive(Clone, Debug)]
pub struct Offer {
    /// The name or address on which it and its workers listen, and by which others reach them.
    pub host: String,
    /// The first of its ports: one, and two for each slot. By default the first that are free from 6700 on.
    pub port: Option<u16>,
    /// How many workers it can have.
    pub slots: usize,
}

impl Offer {
    /// Refuses what cannot work on any machine.
    pub fn check(&self) -> Result<()> {
        if self.host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_unspecified()) {
            let error = Error::new(format!("other hosts cannot reach this one as {}", self.host));
            return Err(error.hint("give --host the machine's own name or address"));
        }
        if !(1..=SLOTS_MAX).contains(&self.slots) {
            return Err(Error::new(format!("a supervisor can have 1 to {SLOTS_MAX} slots, not {}", self.slots)));
        }
        if self.port.is_some_and(|first| first == 0 || first.checked_add(2 * self.slots as u16).is_none()) {
            return Err(Error::new(format!("--port must be the first of {} ports in a row", 2 * self.slots + 1)));
        }
        Ok(())
    }
}

/// A running supervisor. Dropping it leaves its workers running.
pub struct Supervisor {
    shared: Arc<Shared>,
    /// The tender and the reporter. The reader may be waiting for the store, and has nothing to finish.
    threads: Vec<JoinHandle<()>>,
    _logs: LogServer,
    _lock: File,
}

struct Shared {
    setup: Setup,
    /// What the store last said, if it has spoken.
    told: Mutex<Option<Postings>>,
    record: Mutex<Host>,
    is_leaving: Mutex<bool>,
    tend: Signal,
    read: Signal,
    report: Signal,
}

impl Supervisor {
    /// Adopts the workers that it finds. The store need not be up.
    pub fn start(setup: Setup, offer: &Offer) -> Result<Self> {
        offer.check()?;
        let (mut identity, lock) = Identity::take(&setup.data, ROLE)?;
        let (ports, listener) = Ports::claim(&offer.host, offer.slots, offer.port, identity.port)?;
        if identity.port.replace(ports.first) != Some(ports.first) {
            identity.save(&setup.data, ROLE)?;
        }
        let record = Host {
            id: identity.id,
            host: offer.host.clone(),
            release: RELEASE.into(),
            started_at: now_ms(),
            cores: std::thread::available_parallelism().map_or(1, Into::into),
            logs: ports.logs(),
            secret: random_hex(32),
            slots: ports.slots(),
            ..Host::default()
        };
        let logs = Arc::new(Logs::new(setup.data.join("logs"), LOG_FILE_BYTES));
        let log_server = LogServer::start(listener, Arc::clone(&logs), record.secret.clone(), setup.tls.as_ref())?;
        let cache = Cache::open(&setup.data, setup.storage.clone())?;
        let (told, is_leaving, tend, read, report) = Default::default();
        let shared = Arc::new(Shared { setup, told, record: record.into(), is_leaving, tend, read, report });

        let mut tender = Tender::new(Arc::clone(&shared), cache, logs);
        // So that its first record has the workers that it has adopted.
        tender.tend(Duration::ZERO);
        let (reader, reporter) = (Arc::clone(&shared), Arc::clone(&shared));
        std::thread::spawn(move || reader.read_jobs());
        let threads = vec![std::thread::spawn(move || tender.run()), std::thread::spawn(move || reporter.report())];
        Ok(Self { shared, threads, _logs: log_server, _lock: lock })
    }

    /// Its id and its ports, for people.
    pub fn describe(&self) -> String {
        let Host { id, logs, slots, .. } = &*self.shared.record.lock();
        let last = slots.last().and_then(|slot| slot.http.rsplit(':').next()).unwrap_or_default();
        format!("{id} has {} slots, and listens on {logs} to {last}", slots.len())
    }

    /// Stops its workers cleanly and gives up its slots, so that the jobs move at once if they can.
    pub fn leave(mut self) {
        *self.shared.is_leaving.lock() = true;
        self.shared.tend.raise();
        let _ = self.threads.remove(0).join();
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        [&self.shared.tend, &self.shared.read, &self.shared.report].into_iter().for_each(Signal::close);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Shared {
    fn read_jobs(&self) {
        let (id, store) = (self.record.lock().id.clone(), &*self.setup.store);
        let (_watch, mut reading, mut saving) =
            (self.read.watch(store, Job::FOLDER), Trouble::default(), Trouble::default());
        loop {
            let jobs = Job::all(store);
            reading.note("read the jobs", &jobs);
            let pause = if jobs.is_ok() { READ_EVERY } else { BEAT_CHECK_EVERY };
            let postings = jobs.ok().map(|jobs| Postings::of(&id, &jobs, &self.setup));
            if let Some(postings) = postings.filter(|postings| self.told.lock().as_ref() != Some(postings)) {
                saving.note("keep a copy of the assignments", &postings.save(&self.setup.data));
                *self.told.lock() = Some(postings);
                self.tend.raise();
            }
            if !self.read.wait(pause) {
                return;
            }
        }
    }

    fn report(&self) {
        let (mut heartbeat, mut trouble, mut is_open) = (Heartbeat::default(), Trouble::default(), true);
        loop {
            let record = self.record.lock().clone();
            let result = heartbeat.beat(&*self.setup.store, &record);
            trouble.note("report to the store", &result);
            // Once more after the close, to say that it has left.
            if !std::mem::replace(&mut is_open, self.report.wait(BEAT_CHECK_EVERY)) || !is_open && result.is_err() {
                return;
            }
        }
    }
}

struct Tender {
    shared: Arc<Shared>,
    slots: Vec<Slot>,
    fetcher: Fetcher,
    logs: Arc<Logs>,
    remembered: Postings,
    /// The jobs that have a working folder in use.
    present: BTreeSet<String>,
    swept_at: Duration,
}

impl Tender {
    fn new(shared: Arc<Shared>, cache: Cache, logs: Arc<Logs>) -> Self {
        let data = &shared.setup.data;
        // All that there can be: it may have had more slots in its last life, with workers that it must now stop.
        let slots = (0..SLOTS_MAX).map(|index| Slot::open(data, index, &shared.tend)).collect();
        let (fetcher, remembered) = (Fetcher::new(cache, shared.tend.clone()), Postings::load(data));
        Self { shared, slots, fetcher, logs, remembered, present: BTreeSet::new(), swept_at: Duration::ZERO }
    }

    fn run(mut self) {
        let mut stopwatch = Stopwatch::start();
        while self.shared.tend.wait(LOOK_EVERY[usize::from(!self.slots.iter().all(Slot::is_steady))]) {
            self.tend(stopwatch.read());
            if *self.shared.is_leaving.lock() && self.slots.iter().all(|slot| slot.running().is_none()) {
                return self.shared.record.lock().slots.clear();
            }
        }
    }

    fn tend(&mut self, now: Duration) {
        let shared = Arc::clone(&self.shared);
        let told = if *shared.is_leaving.lock() { Some(Postings::default()) } else { shared.told.lock().clone() };
        let (is_told, logs) = (told.is_some(), Arc::clone(&self.logs));
        let postings = told.unwrap_or_else(|| self.remembered.clone());
        let around = Surroundings { setup: &shared.setup, logs: &logs, signal: &shared.tend, now };
        self.fetcher.want(postings.artifacts(), now);

        let had_workers = self.slots.iter().any(|slot| slot.running().is_some());
        for (index, slot) in self.slots.iter_mut().enumerate() {
            slot.observe(&around);
            // What it only remembers is no reason to stop anything.
            if is_told || slot.running().is_none() {
                let posting = postings.workers.iter().find(|posting| posting.slot == index);
                slot.follow(posting.map(|posting| &posting.orders), now);
            }
        }
        // Workers that have outlived the last supervisor show that what it knew is recent.
        if is_told || had_workers || now > FIRST_ANSWER_TIME {
            self.start_workers(&postings, &around);
        }
        self.tidy(&postings, now);

        let mut record = shared.record.lock();
        let before = record.clone();
        record.workers = self.slots.iter().filter_map(Slot::status).cloned().collect();
        (record.fetched, record.fetch_errors) = self.fetcher.results();
        if *record != before {
            shared.report.raise();
        }
    }

    fn start_workers(&mut self, postings: &Postings, around: &Surroundings) {
        for posting in &postings.workers {
            // Those of another term use the same working folder, and may be taking their last checkpoint.
            let mut running = self.slots.iter().filter_map(Slot::running);
            if !running.any(|other| other.job == posting.orders.job && other.term != posting.orders.term)
                && let Some(slot) = self.slots.get_mut(posting.slot).filter(|slot| slot.is_due(posting, around.now))
                && let Some(files) = self.fetcher.result(&posting.artifact.hash)
            {
                slot.start(posting, files.clone(), around);
            }
        }
    }

    fn tidy(&mut self, postings: &Postings, now: Duration) {
        let wanted = postings.workers.iter().map(|posting| &posting.orders);
        let present = wanted.chain(self.slots.iter().filter_map(Slot::running)).map(|orders| orders.job.clone());
        let present: BTreeSet<_> = present.collect();
        self.present.difference(&present).for_each(|job| workspace::clear(&workspace_of(&self.shared.setup.data, job)));
        self.present = present;
        if now - self.swept_at > SWEEP_EVERY {
            self.swept_at = now;
            let (cache, logs, present) = (self.fetcher.cache.clone(), Arc::clone(&self.logs), self.present.clone());
            let needed = postings.artifacts().map(|artifact| artifact.hash.clone()).collect();
            std::thread::spawn(move || {
                cache.sweep(&needed);
                logs.sweep(|job| present.contains(job));
            });
        }
    }
}
