//! One slot: brings its process in line with its posting.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use downpour_engine::Error;

use super::child::Child;
use super::postings::Posting;
use super::restart::Ending;
use crate::Setup;
use crate::artifact::workspace;
use crate::logs::Logs;
use crate::model::WorkerStatus;
use crate::process::Launch;
use crate::signal::Signal;
use crate::worker::{ORDERS_FILE, Orders, Phase, REPORT_FILE, Report, read_json, write_json};

/// A worker whose beat stands still for so long is killed.
const HANG_TIME: Duration = Duration::from_secs(10);
/// The same before its first report, for a program that takes long to build its job.
const FIRST_REPORT_TIME: Duration = Duration::from_secs(90);
/// How long a worker has for its last checkpoint. Its successors on other hosts wait a little longer than this.
const STOP_TIME: Duration = Duration::from_secs(15);
/// A worker that has run for so long is forgiven its failures.
const STEADY_TIME: Duration = Duration::from_secs(60);
/// Every worker's error is in its host's record, which must fit the store.
const ERROR_LENGTH_MAX: usize = 1000;

/// What all slots share.
pub struct Surroundings<'a> {
    pub setup: &'a Setup,
    pub logs: &'a Logs,
    pub signal: &'a Signal,
    /// The supervisor's stopwatch.
    pub now: Duration,
}

pub fn workspace_of(data: &Path, job: &str) -> PathBuf {
    data.join("work").join(job)
}

pub struct Slot {
    folder: PathBuf,
    /// Those of the worker that it has or tries to have.
    orders: Option<Orders>,
    status: WorkerStatus,
    process: Option<Process>,
    /// When the next process is due, if ever.
    start_at: Option<Duration>,
    starts: u32,
}

struct Process {
    child: Child,
    report: Option<Report>,
    born_at: Duration,
    beat_at: Duration,
    up_at: Option<Duration>,
    told_to_stop_at: Option<Duration>,
    has_hung: bool,
}

impl Process {
    fn new(child: Child, now: Duration) -> Self {
        Self { child, report: None, born_at: now, beat_at: now, up_at: None, told_to_stop_at: None, has_hung: false }
    }
}

impl Slot {
    /// Adopts the worker in it, if there is one.
    pub fn open(data: &Path, index: usize, signal: &Signal) -> Self {
        let folder = data.join("slots").join(index.to_string());
        let status = WorkerStatus { slot: index, ..WorkerStatus::default() };
        let mut slot = Self { folder, orders: None, status, process: None, start_at: None, starts: 0 };
        if let Some(child) = Child::adopt(&slot.folder, signal) {
            let orders: Orders = read_json(&slot.folder.join(ORDERS_FILE)).unwrap_or_default();
            tracing::info!(job = %orders.job, worker = orders.index, pid = child.pid, "adopted a worker");
            slot.take_on(Some(&orders));
            (slot.process, slot.starts) = (Some(Process::new(child, Duration::ZERO)), 1);
        }
        slot
    }

    pub fn status(&self) -> Option<&WorkerStatus> {
        self.orders.as_ref().map(|_| &self.status)
    }

    /// The orders of its process, if it has one.
    pub fn running(&self) -> Option<&Orders> {
        self.process.as_ref().and(self.orders.as_ref())
    }

    pub fn is_steady(&self) -> bool {
        self.orders.is_none() || self.status.is_up() && self.status.proven
    }

    fn take_on(&mut self, orders: Option<&Orders>) {
        let (job, term) = orders.map(|orders| (orders.job.clone(), orders.term)).unwrap_or_default();
        self.status = WorkerStatus { slot: self.status.slot, job, term, ..WorkerStatus::default() };
        (self.orders, self.start_at, self.starts) = (orders.cloned(), Some(Duration::ZERO), 0);
    }

    /// Reads the process's report, and deals with its end or its hanging.
    pub fn observe(&mut self, around: &Surroundings) {
        let (Some(process), Some(orders)) = (&mut self.process, &self.orders) else { return };
        // The end first, so that the report is the last one.
        let end = process.child.end().map(String::from);
        if let Ok(report) = read_json::<Report>(&self.folder.join(REPORT_FILE))
            && process.report.as_ref().is_none_or(|last| last.beat != report.beat)
        {
            process.child.pid.get_or_insert(report.pid);
            let status = &mut self.status;
            (status.phase, status.addresses) = (report.phase, report.addresses.clone());
            status.proven = report.proven || report.phase == Phase::Finished;
            status.has_worked |= status.proven;
            if report.checkpoint.is_some() || matches!(report.phase, Phase::Running | Phase::Finished) {
                status.missed_meetings = 0;
                process.up_at.get_or_insert(around.now);
            }
            (process.report, process.beat_at) = (Some(report), around.now);
        }
        (self.status.pid, self.status.started_at) = (process.child.pid, Some(process.child.started_at));
        let _ = around.logs.bound(&orders.job, orders.index);
        if self.status.proven && process.up_at.is_some_and(|at| around.now - at > STEADY_TIME) {
            self.status.failures = 0;
        }
        let patience = if process.report.is_some() { HANG_TIME } else { FIRST_REPORT_TIME };
        if let Some(end) = end {
            self.bury(&end, around);
        } else if around.now - process.beat_at > patience {
            process.has_hung = true;
            process.child.kill();
        }
    }

    fn bury(&mut self, end: &str, around: &Surroundings) {
        let (Some(process), Some(orders)) = (self.process.take(), &self.orders) else { return };
        let error = match &process.report {
            _ if process.has_hung => Error::new("it hung, and was killed"),
            Some(Report { error: Some(error), .. }) => error.clone(),
            Some(_) => Error::new(end),
            None => {
                let log = around.logs.read(&orders.job, orders.index, None).unwrap_or_default().text;
                let said = log.rsplit_once("supervisor: ").and_then(|(_, rest)| rest.split_once('\n'));
                Error::new(format!("{end} before it could start\n{}", said.map_or("", |said| said.1)).trim_end())
            }
        };
        let is_reported = !process.has_hung && process.report.as_ref().is_some_and(|report| report.error.is_some());
        let phase = match (process.told_to_stop_at, process.report) {
            (Some(_), _) => Phase::Stopped,
            (None, report) => report.map(|report| report.phase).unwrap_or_default(),
        };
        let ending = Ending { phase, was_up: process.up_at.is_some(), lived: around.now - process.born_at, error };
        self.conclude(ending, is_reported, around);
    }

    fn conclude(&mut self, mut ending: Ending, is_reported: bool, around: &Surroundings) {
        let Some(Orders { job, index, .. }) = &self.orders else { return };
        if ending.phase == Phase::Stopped {
            tracing::info!(%job, worker = index, "a worker has stopped");
        } else {
            tracing::warn!(%job, worker = index, "a worker has ended: {}", ending.error);
        }
        // A worker that has reported its end has logged it too.
        if !is_reported && ending.phase != Phase::Stopped {
            around.logs.note(job, *index, &format!("the worker has ended: {}", ending.error));
        }
        for text in [&mut ending.error.message].into_iter().chain(&mut ending.error.hint) {
            text.truncate(text.floor_char_boundary(ERROR_LENGTH_MAX));
        }
        self.start_at = ending.judge(&mut self.status).map(|delay| around.now + delay);
    }

    /// Passes changes of orders on to the process, or stops it if it is no longer wanted.
    pub fn follow(&mut self, wanted: Option<&Orders>, now: Duration) {
        let is_same = |(wanted, has): &(&Orders, &Orders)| (&wanted.job, wanted.term) == (&has.job, has.term);
        let standing = wanted.zip(self.orders.as_ref()).filter(is_same).map(|(wanted, _)| wanted.active);
        let path = self.folder.join(ORDERS_FILE);
        match (&mut self.process, &mut self.orders, standing) {
            (Some(_), Some(orders), Some(active)) if orders.active != active => {
                let written = write_json(&path, &Orders { active, ..orders.clone() });
                orders.active = written.map_or(orders.active, |()| active);
            }
            (Some(process), Some(orders), None) => {
                // Without its orders a worker stops too, and deleting them works on a full disk.
                if process.told_to_stop_at.is_none()
                    && write_json(&path, &Orders { stop: true, ..orders.clone() }).is_err()
                {
                    let _ = fs::remove_file(&path);
                }
                // One that still waits for its peers has nothing to save, and may be busy calling a lost host.
                let is_idle = process.report.as_ref().is_some_and(|report| report.phase == Phase::Connecting);
                let is_idle = is_idle || process.report.is_none();
                if now - *process.told_to_stop_at.get_or_insert(now) > STOP_TIME || is_idle {
                    process.child.kill();
                }
            }
            (None, _, None) => self.take_on(wanted),
            _ => {}
        }
    }

    /// Whether it is time to start this posting's worker.
    pub(super) fn is_due(&self, posting: &Posting, now: Duration) -> bool {
        self.process.is_none() && self.status.term == posting.orders.term && self.start_at.is_some_and(|at| at <= now)
    }

    /// `files` is the artifact's folder, or why there is none.
    pub(super) fn start(&mut self, posting: &Posting, files: Result<PathBuf, Error>, around: &Surroundings) {
        self.orders = Some(posting.orders.clone());
        (self.status.restarts, self.starts) = (self.starts, self.starts.saturating_add(1));
        let unstarted = |error| Error::new(format!("cannot start {}: {error}", posting.command.file()));
        match files.and_then(|files| self.spawn(posting, &files, around).map_err(unstarted)) {
            Ok(child) => {
                tracing::info!(job = %posting.orders.job, worker = posting.orders.index, pid = child.pid, "started a worker");
                (self.status.pid, self.status.started_at) = (child.pid, Some(child.started_at));
                (self.status.phase, self.process) = (Phase::Connecting, Some(Process::new(child, around.now)));
            }
            Err(error) => self.conclude(
                Ending { phase: Phase::Failed, was_up: false, lived: Duration::ZERO, error },
                false,
                around,
            ),
        }
    }

    fn spawn(&self, posting: &Posting, files: &Path, around: &Surroundings) -> io::Result<Child> {
        let Posting { orders, command, .. } = posting;
        let folder = workspace_of(&around.setup.data, &orders.job);
        workspace::furnish(&folder, files)?;
        fs::create_dir_all(&self.folder)?;
        let _ = fs::remove_file(self.folder.join(REPORT_FILE));
        write_json(&self.folder.join(ORDERS_FILE), orders)?;
        around.logs.note(
            &orders.job,
            orders.index,
            &format!("starting worker {} in term {}", orders.index, orders.term),
        );
        let launch = Launch {
            executable: &around.setup.executable,
            command,
            workspace: &folder,
            option: ("--worker", &self.folder),
            input: Stdio::null(),
            output: around.logs.open(&orders.job, orders.index)?,
        };
        Child::spawn(&self.folder, launch, around.signal)
    }
}
