//! A worker's life: it takes its slot, meets the others, runs the job, heeds its orders and reports.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use downpour_engine::checkpoint::{Manifest, Storage};
use downpour_engine::job::{Durability, Outcome};
use downpour_engine::{Error, Graph, Job, JobHandle, Options, Result};
use parking_lot::Mutex;

use super::{LOCK_FILE, Meeting, ORDERS_FILE, Orders, Phase, REPORT_EVERY, REPORT_FILE, Report, VERSION};
use super::{read_json, write_json};

const LOOK_EVERY: Duration = Duration::from_millis(20);
/// How long a worker waits for the others.
const MEETING_TIME_MAX: Duration = Duration::from_secs(20);
/// How long a job runs before it is made to take its first checkpoint, whatever its interval.
const PROOF_AFTER: Duration = Duration::from_secs(1);

/// The slot that this process works in.
pub struct Duty {
    /// As they stood at the start.
    pub orders: Orders,
    folder: PathBuf,
    report: Mutex<Report>,
    /// Once it runs, with the checkpoint that it resumed from and the time.
    job: Mutex<Option<(JobHandle, Option<u64>, Instant)>>,
    is_stopping: AtomicBool,
}

impl Duty {
    /// Locks the slot for as long as the process lives, reads its orders, and starts to report.
    pub fn take(folder: &Path) -> Result<Arc<Self>> {
        let unusable = |error| Error::new(format!("cannot work in the slot {}: {error}", folder.display()));
        let lock = File::create(folder.join(LOCK_FILE)).map_err(unusable)?;
        // Waits for any earlier worker of this slot to end.
        lock.lock().map_err(unusable)?;
        std::mem::forget(lock);
        let orders: Orders = read_json(&folder.join(ORDERS_FILE)).map_err(unusable)?;
        let report = Report { version: VERSION, pid: std::process::id(), term: orders.term, ..Report::default() };
        let (report, job, is_stopping) = (report.into(), Mutex::default(), orders.stop.into());
        let duty = Arc::new(Self { orders, folder: folder.into(), report, job, is_stopping });
        duty.report(|_| {});
        let watched = Arc::clone(&duty);
        std::thread::Builder::new().name("orders".into()).spawn(move || watched.watch()).map_err(unusable)?;
        Ok(duty)
    }

    /// Stops the job cleanly, now or as soon as it has started.
    pub fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    /// Runs the job until it is told to stop, which may be before it has started. Of `options`, the orders override
    /// all that they name. What `serve` returns is kept while the job runs.
    pub fn perform<T>(
        &self,
        graph: Graph,
        options: Options,
        serve: impl FnOnce(&Job) -> Result<T>,
    ) -> Result<Option<Outcome>> {
        let Durability::Checkpoints { storage, .. } = &options.durability else {
            panic!("a job in a cluster takes checkpoints")
        };
        let (storage, mut is_blameless) = (Arc::clone(storage), false);
        let result = self.run(graph, options, serve, &mut is_blameless);
        let phase = match &result {
            Ok(_) => Phase::Stopped,
            Err(_) if self.is_superseded(&*storage) => Phase::Superseded,
            Err(_) if is_blameless => Phase::PeerLost,
            Err(_) => Phase::Failed,
        };
        self.end(phase, result.as_ref().err());
        result
    }

    /// Reports a failure from before [`Duty::perform`].
    pub fn fail(&self, error: &Error) {
        self.end(Phase::Failed, Some(error));
    }

    fn end(&self, phase: Phase, error: Option<&Error>) {
        self.report(|report| (report.phase, report.error) = (phase, error.cloned()));
    }

    fn run<T>(
        &self,
        mut graph: Graph,
        options: Options,
        serve: impl FnOnce(&Job) -> Result<T>,
        is_blameless: &mut bool,
    ) -> Result<Option<Outcome>> {
        let orders = &self.orders;
        let met = Meeting::open(orders)?.hold(MEETING_TIME_MAX, || self.is_stopping.load(Relaxed));
        if self.is_stopping.load(Relaxed) {
            return Ok(None);
        }
        let peers = met.inspect_err(|_| *is_blameless = true)?;
        self.report(|report| report.phase = Phase::Starting);
        graph.rename(&orders.job);
        let options = Options {
            threads: if orders.threads > 0 { orders.threads } else { options.threads },
            stay: true,
            paused: !orders.active,
            discard: orders.discard.clone(),
            term: Some(orders.term),
            peers: Some(peers),
            ..options
        };
        let job = Job::start(graph, options).inspect_err(|error| *is_blameless = error.is_of_lost_link())?;
        let (handle, _serving) = (job.handle(), serve(&job)?);
        *self.job.lock() = Some((job.handle(), job.resumed().map(|resumed| resumed.checkpoint), Instant::now()));
        self.report(|report| report.phase = Phase::Running);
        job.wait().map(Some).inspect_err(|_| *is_blameless = handle.has_failed_elsewhere())
    }

    fn is_superseded(&self, storage: &dyn Storage) -> bool {
        matches!(Manifest::latest(storage), Ok(Some(newest)) if newest.term > Some(self.orders.term))
    }

    /// Writes the report. A full disk must not stop the job: the supervisor decides what a missing beat means.
    fn report(&self, change: impl FnOnce(&mut Report)) {
        let mut report = self.report.lock();
        change(&mut report);
        self.observe(&mut report);
        report.beat += 1;
        let _ = write_json(&self.folder.join(REPORT_FILE), &*report);
    }

    fn observe(&self, report: &mut Report) {
        if let Some((job, resumed, _)) = &*self.job.lock() {
            (report.checkpoint, report.addresses) = (job.newest_checkpoint(), job.addresses());
            report.proven = report.checkpoint > *resumed;
            if report.phase == Phase::Running && job.is_finished() {
                report.phase = Phase::Finished;
            }
        }
    }

    fn watch(&self) {
        let (mut active, mut reported_at) = (self.orders.active, Instant::now());
        let (mut has_stopped, mut has_asked) = (false, self.orders.index > 0);
        loop {
            std::thread::sleep(LOOK_EVERY);
            let orders = read_json::<Orders>(&self.folder.join(ORDERS_FILE));
            // Without its slot, nobody could ever stop the worker.
            if orders.as_ref().map_or_else(|error| error.kind() == ErrorKind::NotFound, |orders| orders.stop) {
                self.stop();
            }
            let before = self.report.lock().clone();
            if let Some((job, _, since)) = &*self.job.lock() {
                if self.is_stopping.load(Relaxed) && !std::mem::replace(&mut has_stopped, true) {
                    job.stop();
                }
                if orders.is_ok_and(|orders| std::mem::replace(&mut active, orders.active) != active) {
                    if active { job.resume() } else { job.pause() }
                }
                if !before.proven && since.elapsed() > PROOF_AFTER && !std::mem::replace(&mut has_asked, true) {
                    let _ = job.checkpoint(Duration::ZERO);
                }
            }
            let mut now = before.clone();
            self.observe(&mut now);
            if (Report { checkpoint: before.checkpoint, ..now }) != before || reported_at.elapsed() >= REPORT_EVERY {
                self.report(|_| {});
                reported_at = Instant::now();
            }
        }
    }
}
