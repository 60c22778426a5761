//! Gives tasks their turns on as few threads as will do.
//!
//! One thread serves a quiet topology, with no hand-over between its tasks. More join in, up to the job's thread count,
//! while work keeps waiting. A thread whose task is slow, as when it blocks, does not count, so another takes its place:
//! a monitor notices the first time, and from then on the task is known. In the end each task may have its own thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use downpour_engine::Error;
use parking_lot::{Mutex, MutexGuard};

use super::clock::NEVER;
use super::scheduler::{Agenda, Scheduler};
use super::{Orders, Shared, Task};
use crate::TaskId;

/// What budgets aim at.
const TURN: Duration = Duration::from_micros(200);
const BUDGET_MAX: usize = 1024;
/// A task is slow if its calls take this long on average.
const SLOW_CALL: Duration = Duration::from_micros(100);
/// How often the monitor looks, and how long a turn must have lasted to count as slow.
const WATCH_INTERVAL: Duration = Duration::from_millis(1);
/// How long work must have kept waiting to be worth waking another thread for.
const HELP_AFTER: Duration = Duration::from_micros(200);

/// The threads, as the scheduler's lock guards them.
#[derive(Default)]
pub struct Crew {
    /// Threads that are awake or have been called, and are not in a slow turn.
    active: usize,
    /// Threads that sleep or are being started.
    resting: usize,
    /// Calls that no thread has answered yet.
    calls: usize,
    /// When a resting thread will wake for the timers.
    alarm: Option<Duration>,
    /// The turns under way that are not known to be slow, and when they began.
    watched: Vec<(TaskId, Duration)>,
    /// Whether such a turn has begun since the monitor last looked.
    has_stirred: bool,
    is_monitor_asleep: bool,
    backlog_since: Option<Duration>,
    /// By task.
    paces: Vec<Pace>,
}

/// What a task's turns have shown.
#[derive(Clone, Copy, Default)]
struct Pace {
    budget: usize,
    is_slow: bool,
    /// The turns that have ended, together, and when the one under way began.
    spent: Duration,
    began: Option<Duration>,
}

impl Pace {
    fn learn(&mut self, calls: usize, spent: Duration) {
        (self.spent, self.began) = (self.spent + spent, None);
        if let Some(call_nanos) = (spent.as_nanos() as usize).checked_div(calls) {
            self.is_slow = call_nanos >= SLOW_CALL.as_nanos() as usize;
            self.budget = (TURN.as_nanos() as usize / call_nanos.max(1)).clamp(1, BUDGET_MAX.min(4 * self.budget));
        }
    }
}

impl Shared {
    /// The time that a task has spent in its turns, so that one which is stuck shows as busy.
    pub fn busy(&self, task: TaskId) -> Duration {
        let pace = self.scheduler.lock().crew.paces.get(task as usize).copied().unwrap_or_default();
        pace.spent + pace.began.map_or(Duration::ZERO, |began| self.clock.now().saturating_sub(began))
    }
}

impl Scheduler {
    /// Sees to it that some thread will attend to the queue and the timers.
    pub(super) fn staff(&self, agenda: &mut Agenda) {
        if agenda.crew.paces.is_empty() {
            // There is no pool: not yet, or this is local mode.
            self.watch.notify_one();
        } else if agenda.crew.active == 0
            && (agenda.has_work() || agenda.next_timer() < agenda.crew.alarm.unwrap_or(NEVER))
        {
            self.call_thread(&mut agenda.crew);
        }
    }

    fn call_thread(&self, crew: &mut Crew) {
        crew.active += 1;
        crew.calls += 1;
        if crew.calls <= crew.resting {
            self.work.notify_one()
        } else {
            self.watch.notify_one()
        };
    }
}

pub struct Pool {
    shared: Arc<Shared>,
    tasks: Vec<Mutex<Option<Box<dyn Task>>>>,
    /// The most threads that are active at once.
    width: usize,
}

impl Pool {
    /// Starts the tasks. The threads end by themselves once every task has closed.
    pub fn start(shared: &Arc<Shared>, width: usize) {
        let tasks: Vec<_> = shared.make_tasks().into_iter().map(Mutex::new).collect();
        let agenda = &mut *shared.scheduler.lock();
        agenda.crew.paces = vec![Pace { budget: 1, ..Pace::default() }; tasks.len()];
        shared.scheduler.staff(agenda);
        Arc::new(Self { shared: Arc::clone(shared), tasks, width }).spawn("task monitor", Self::monitor);
    }

    fn spawn(self: &Arc<Self>, name: &str, run: fn(&Arc<Self>)) {
        let pool = Arc::clone(self);
        let guarded = move || {
            if let Err(error) = super::troubles::guard(|| {
                run(&pool);
                Ok(())
            }) {
                let error = Error::new(format!("internal error: {error}"));
                pool.shared.fail(error.hint("this is a fault in downpour: please report it"));
            }
        };
        if let Err(error) = std::thread::Builder::new().name(name.into()).spawn(guarded) {
            self.shared.fail(Error::new(format!("cannot start a thread: {error}")));
        }
    }

    fn work(self: &Arc<Self>) {
        let (scheduler, clock) = (&self.shared.scheduler, &self.shared.clock);
        let mut agenda = scheduler.lock();
        while self.rest(&mut agenda) {
            let mut now = clock.now();
            while agenda.crew.active <= self.width
                && let Some((task, orders)) = scheduler.begin(&mut agenda, now)
            {
                now = self.give_turn(&mut agenda, task, orders);
            }
            agenda.crew.active -= 1;
            agenda.crew.resting += 1;
            agenda.crew.backlog_since = None;
        }
        scheduler.work.notify_all();
        scheduler.watch.notify_all();
    }

    /// Sleeps until this thread is needed and counts as active. Returns `false` if it never will be.
    fn rest(&self, agenda: &mut MutexGuard<'_, Agenda>) -> bool {
        let (scheduler, clock) = (&self.shared.scheduler, &self.shared.clock);
        while agenda.crew.calls == 0 {
            if agenda.is_closed() {
                return false;
            }
            let due = agenda.next_timer();
            if agenda.crew.active > 0 || due >= agenda.crew.alarm.unwrap_or(NEVER) {
                scheduler.work.wait(agenda);
                continue;
            }
            agenda.crew.alarm = Some(due);
            let has_rung = scheduler.work.wait_until(agenda, clock.instant(due)).timed_out();
            agenda.crew.alarm.take_if(|alarm| *alarm == due);
            if has_rung && agenda.crew.active == 0 {
                agenda.crew.active += 1;
                agenda.crew.calls += 1;
            }
        }
        agenda.crew.calls -= 1;
        agenda.crew.resting -= 1;
        true
    }

    /// Returns the time at the turn's end.
    fn give_turn(&self, agenda: &mut MutexGuard<'_, Agenda>, task: TaskId, orders: Orders) -> Duration {
        let (scheduler, slot) = (&self.shared.scheduler, self.shared.slot(task));
        let (pace, closing) = (agenda.crew.paces[task as usize], agenda.closing);
        agenda.crew.paces[task as usize].began = Some(orders.now);
        slot.is_slow.store(pace.is_slow, Relaxed);
        if pace.is_slow {
            agenda.crew.active -= 1;
            scheduler.staff(agenda);
        } else {
            self.watch(agenda, task, orders.now);
        }
        let (standing, now) = MutexGuard::unlocked(agenda, || {
            let mut held = self.tasks[task as usize].lock();
            let standing = match closing {
                Some(is_orderly) => held.take().map(|mut task| task.close(is_orderly)).and(None),
                None => held.as_mut().map(|task| task.turn(Orders { budget: pace.budget, ..orders })),
            };
            (standing, self.shared.clock.now())
        });
        let (crew, spent) = (&mut agenda.crew, now.saturating_sub(orders.now));
        match crew.watched.iter().position(|&(watched, _)| watched == task) {
            Some(index) => _ = crew.watched.swap_remove(index),
            None => crew.active += 1,
        }
        crew.paces[task as usize].learn(standing.map_or(0, |standing| standing.calls), spent);
        scheduler.end(agenda, task, standing, now);
        now
    }

    /// Puts a turn under the monitor's eye, and calls for help if others keep having to wait.
    fn watch(&self, agenda: &mut Agenda, task: TaskId, now: Duration) {
        let (scheduler, has_work, crew) = (&self.shared.scheduler, agenda.has_work(), &mut agenda.crew);
        crew.watched.push((task, now));
        crew.has_stirred = true;
        if std::mem::take(&mut crew.is_monitor_asleep) {
            scheduler.watch.notify_one();
        }
        crew.backlog_since = has_work.then(|| crew.backlog_since.unwrap_or(now));
        if crew.active < self.width && crew.backlog_since.take_if(|since| *since + HELP_AFTER <= now).is_some() {
            scheduler.call_thread(crew);
        }
    }

    /// Starts threads as they are called for, and relieves those whose turns drag on.
    fn monitor(self: &Arc<Self>) {
        let (shared, scheduler) = (&*self.shared, &self.shared.scheduler);
        // The tasks that were found slow with output that is still to be sent on for them.
        let mut unflushed = Vec::new();
        let mut agenda = scheduler.lock();
        while !agenda.is_closed() {
            let (now, crew) = (shared.clock.now(), &mut agenda.crew);
            for (task, _) in crew.watched.extract_if(.., |(_, began)| *began + WATCH_INTERVAL <= now) {
                shared.slot(task).is_slow.store(true, Relaxed);
                unflushed.push(task);
                crew.active -= 1;
            }
            scheduler.staff(&mut agenda);
            let crew = &mut agenda.crew;
            let lacking = crew.calls.saturating_sub(crew.resting);
            crew.resting += lacking;
            if lacking > 0 || !unflushed.is_empty() {
                MutexGuard::unlocked(&mut agenda, || {
                    (0..lacking).for_each(|_| self.spawn("tasks", Self::work));
                    let flush = |task| shared.slot(task).outlet.try_lock().map(|mut outlet| outlet.flush(shared));
                    unflushed.retain(|&task| flush(task).is_none());
                });
            }
            let crew = &mut agenda.crew;
            let is_quiet = !std::mem::take(&mut crew.has_stirred) && crew.watched.is_empty() && unflushed.is_empty();
            if crew.calls <= crew.resting && !agenda.is_closed() {
                agenda.crew.is_monitor_asleep = is_quiet;
                scheduler.watch.wait_for(&mut agenda, if is_quiet { NEVER } else { WATCH_INTERVAL });
            }
        }
    }
}
