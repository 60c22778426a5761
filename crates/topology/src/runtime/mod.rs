//! Runs tasks.
//!
//! A task is a state machine that takes short turns. The [`scheduler`] says whose turn it is, and either the [`pool`]
//! of threads or local mode gives it. In a turn a task takes all that waits in its [`inbox`] and fills its [`outlet`],
//! which is sent on when the turn ends: batches are single tuples in a quiet topology and grow with the load.
//! The tasks may be spread over several workers, the [`peers`].

pub mod bolt_task;
pub mod clock;
mod ending;
pub mod inbox;
pub mod job;
pub mod journal;
mod latch;
pub mod outlet;
pub mod peers;
pub mod pool;
pub mod relays;
pub mod scheduler;
pub mod spout_task;
mod standstill;
mod status;
pub mod stored;
pub mod trees;
pub mod troubles;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use downpour_engine::Error;
use downpour_engine::metrics::Level;
use parking_lot::{Condvar, Mutex};

use self::clock::{Clock, NEVER};
use self::inbox::Inbox;
use self::journal::Journal;
use self::latch::Latch;
use self::outlet::Outlet;
use self::peers::Peers;
use self::relays::Relays;
use self::scheduler::Scheduler;
use self::troubles::Troubles;
use crate::drpc::Requests;
use crate::plan::Plan;
use crate::state::Stored;
use crate::{Context, TaskId, WorkerHook};

/// Takes a message for the user, with the component that it is about.
pub type Notify = Arc<dyn Fn(Option<&str>, Level, &str) + Send + Sync>;

/// A spout's or a bolt's task.
pub trait Task: Send {
    fn turn(&mut self, orders: Orders) -> Standing;

    /// The last call. `is_orderly` is false if the job was abandoned.
    fn close(&mut self, is_orderly: bool);
}

/// What a task is told at the start of a turn.
#[derive(Clone, Copy)]
pub struct Orders {
    pub now: Duration,
    /// How many tuples to handle or ask for, at most.
    pub budget: usize,
    /// Whether spouts may emit.
    pub is_active: bool,
    /// Whether no new input is expected, so that nothing should be put off.
    pub is_draining: bool,
    pub is_end_of_input: bool,
}

/// How a task stands after a turn.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    /// When it wants its next turn, if nothing wakes it before.
    pub next_turn: Option<Duration>,
    /// Calls to user code in this turn.
    pub calls: usize,
    /// A spout may emit more, or a bolt has input or background work.
    pub is_working: bool,
    /// A bolt has background work.
    pub is_busy: bool,
    /// A spout awaits verdicts, or a bolt holds something for the journal.
    pub is_unsettled: bool,
    /// Whether a spout has emitted in this turn.
    pub brought_input: bool,
}

/// A number that only one thread at a time adds to.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, count: u64) {
        if count > 0 {
            self.0.store(self.get().wrapping_add(count), Relaxed);
        }
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Counters {
    pub emitted: Counter,
    pub transferred: Counter,
    pub executed: Counter,
    pub acked: Counter,
    pub failed: Counter,
    pub latency_nanos: Counter,
}

/// Keeps what one thread writes often off the cache lines that others read.
#[repr(align(128))]
pub struct Padded<T>(T);

impl<T> std::ops::Deref for Padded<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// The part of a task that other threads can reach.
pub struct Slot {
    pub component: usize,
    /// The worker that has the task, unless that is this one.
    pub elsewhere: OnceLock<usize>,
    pub inbox: Padded<Inbox>,
    pub outlet: Padded<Latch<Outlet>>,
    /// How many tuples of its present batch the task has started on.
    pub progress: Padded<AtomicUsize>,
    /// How many edges that this task answers for are out of credit. It takes no input while there are any.
    pub stalls: AtomicUsize,
    /// Set while the task's turn takes long: it then sends each tuple on at once, and ends the turn when it can.
    pub is_slow: AtomicBool,
    pub waits_for_credit: AtomicBool,
    /// A spout's pending tuples if they hold it back, and otherwise 0.
    pub pending_at_max: AtomicUsize,
    alarm_nanos: AtomicU64,
    pub state: OnceLock<Arc<dyn Stored>>,
    pub relays: Padded<Mutex<Relays>>,
    pub counters: Counters,
}

impl Slot {
    #[inline]
    pub fn is_stalled(&self) -> bool {
        self.stalls.load(SeqCst) > 0
    }

    pub fn set_alarm(&self, at: Duration) {
        self.alarm_nanos.fetch_min(at.min(NEVER).as_nanos() as u64, SeqCst);
    }

    pub fn alarm(&self) -> Option<Duration> {
        Some(Duration::from_nanos(self.alarm_nanos.load(SeqCst))).filter(|&at| at < NEVER)
    }

    /// Clears the alarm if it is due, and says whether it was.
    pub fn take_alarm(&self, now: Duration) -> bool {
        let is_due = self.alarm().is_some_and(|at| at <= now);
        if is_due {
            self.alarm_nanos.swap(u64::MAX, SeqCst);
        }
        is_due
    }
}

/// What all tasks of a topology share.
pub struct Shared {
    pub plan: Plan,
    /// By task id. Those of ids that no task has are never used.
    slots: Vec<Slot>,
    /// By component.
    pub troubles: Vec<Troubles>,
    pub scheduler: Scheduler,
    pub journal: Journal,
    pub requests: Requests,
    pub hooks: Mutex<Vec<Box<dyn WorkerHook>>>,
    pub clock: Clock,
    pub notify: Mutex<Option<Notify>>,
    pub failure: OnceLock<Error>,
    peers: OnceLock<Peers>,
    credit: (Mutex<()>, Condvar),
}

impl Shared {
    pub fn new(plan: Plan, hooks: Vec<Box<dyn WorkerHook>>) -> Self {
        let slot = |task: TaskId| {
            let component = plan.components.partition_point(|component| component.tasks().end <= task);
            Slot {
                component,
                elsewhere: OnceLock::new(),
                inbox: Padded(Inbox::new(&plan, component)),
                outlet: Padded(Latch::new(Outlet::new(task))),
                progress: Padded(AtomicUsize::new(0)),
                stalls: AtomicUsize::new(0),
                is_slow: AtomicBool::new(false),
                waits_for_credit: AtomicBool::new(false),
                pending_at_max: AtomicUsize::new(0),
                alarm_nanos: AtomicU64::new(u64::MAX),
                state: OnceLock::new(),
                relays: Padded(Relays::new(task).into()),
                counters: Counters::default(),
            }
        };
        Self {
            slots: (0..plan.task_end()).map(slot).collect(),
            troubles: plan.components.iter().map(|_| Troubles::default()).collect(),
            scheduler: Scheduler::new(&plan),
            journal: Journal::default(),
            requests: Requests::default(),
            hooks: Mutex::new(hooks),
            clock: Clock::new(),
            notify: Mutex::new(None),
            failure: OnceLock::new(),
            peers: OnceLock::new(),
            credit: Default::default(),
            plan,
        }
    }

    #[inline]
    pub fn slot(&self, task: TaskId) -> &Slot {
        &self.slots[task as usize]
    }

    pub fn all_tasks(&self) -> impl Iterator<Item = TaskId> {
        self.plan.components.iter().flat_map(|component| component.tasks())
    }

    /// Those of this worker.
    pub fn tasks(&self) -> impl Iterator<Item = TaskId> {
        self.all_tasks().filter(|&task| self.is_here(task))
    }

    /// Makes the tasks, by id. None runs any user code before its first turn.
    pub fn make_tasks(self: &Arc<Self>) -> Vec<Option<Box<dyn Task>>> {
        let mut tasks: Vec<_> = self.slots.iter().map(|_| None).collect();
        for task in self.tasks() {
            let context = Context { shared: Arc::clone(self), task };
            tasks[task as usize] = Some((context.component().make_task)(context.clone()));
        }
        tasks
    }

    #[inline]
    pub fn wake(&self, task: TaskId) {
        self.scheduler.wake(task);
    }

    pub fn notify(&self, component: Option<&str>, level: Level, message: &str) {
        let notify = self.notify.lock().clone();
        notify.inspect(|notify| notify(component, level, message));
    }

    /// Fails the job.
    pub fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
    }

    /// Blocks a thread that has emitted far past its credit. Local mode has no other thread that could make room.
    #[cold]
    pub fn wait_for_credit(&self, slot: &Slot) {
        slot.waits_for_credit.store(true, SeqCst);
        let must_wait = |_: &mut ()| slot.is_stalled() && !self.clock.is_virtual() && !self.scheduler.is_closing();
        self.credit.1.wait_while(&mut self.credit.0.lock(), must_wait);
        slot.waits_for_credit.store(false, SeqCst);
    }

    /// Has those that wait for credit look again.
    pub fn announce_credit(&self) {
        drop(self.credit.0.lock());
        self.credit.1.notify_all();
    }
}
