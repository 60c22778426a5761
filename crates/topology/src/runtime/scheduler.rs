//! Says whose turn it is, and when the topology has nothing left to do. It reads no clock and starts no thread.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::clock::NEVER;
use super::ending::{Ending, Lull, Step};
use super::pool::Crew;
use super::{Orders, Padded, Standing};
use crate::TaskId;
use crate::plan::Plan;

pub struct Scheduler {
    agenda: Padded<Mutex<Agenda>>,
    /// By task: whether it has been woken since its last turn began, so that waking it again needs no lock.
    woken: Vec<AtomicBool>,
    is_closing: AtomicBool,
    /// Threads without work wait here.
    pub work: Condvar,
    /// The pool's monitor waits here, and so does local mode.
    pub watch: Condvar,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Waiting,
    Queued,
    Running,
    /// Closed, in another worker, or an id that no task has.
    Gone,
}

struct Entry {
    place: Place,
    is_spout: bool,
    standing: Standing,
    owes_end_of_input: bool,
}

/// Who decides on the steps towards the end.
enum Judge {
    Here(Ending),
    /// The first of several workers, which also says whether all of their spouts have finished.
    Referee {
        is_draining: bool,
        steps_taken: u64,
    },
}

pub struct Agenda {
    entries: Vec<Entry>,
    queue: VecDeque<TaskId>,
    running: usize,
    /// Not after the earliest timer.
    earliest: Duration,
    /// Spout tasks that may emit more.
    open_spouts: usize,
    /// In how many turns spouts have emitted.
    inputs: u64,
    judge: Judge,
    /// As the topology's handle has it, and as the job does. Either stops the spouts.
    is_active: bool,
    is_paused: bool,
    is_stopping: bool,
    /// Whether all is drained and settled.
    pub is_done: bool,
    /// Set when tasks are to close, to whether that is orderly.
    pub closing: Option<bool>,
    pub crew: Crew,
}

impl Scheduler {
    pub fn new(plan: &Plan) -> Self {
        let standing = Standing { is_working: true, ..Standing::default() };
        let unused =
            || Entry { place: Place::Gone, is_spout: false, standing: Standing::default(), owes_end_of_input: false };
        let mut entries: Vec<Entry> = (0..plan.task_end()).map(|_| unused()).collect();
        let mut queue = VecDeque::new();
        for component in plan.upstream_first().rev() {
            for task in component.tasks() {
                entries[task as usize] =
                    Entry { place: Place::Queued, is_spout: component.is_spout(), standing, ..unused() };
                queue.push_back(task);
            }
        }
        let agenda = Agenda {
            open_spouts: entries.iter().filter(|entry| entry.is_spout).count(),
            inputs: 0,
            judge: Judge::Here(Ending::new(plan)),
            entries,
            queue,
            running: 0,
            earliest: NEVER,
            is_active: true,
            is_paused: false,
            is_stopping: false,
            is_done: false,
            closing: None,
            crew: Crew::default(),
        };
        Self {
            agenda: Padded(Mutex::new(agenda)),
            woken: (0..plan.task_end()).map(|_| AtomicBool::new(false)).collect(),
            is_closing: AtomicBool::new(false),
            work: Condvar::new(),
            watch: Condvar::new(),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, Agenda> {
        self.agenda.lock()
    }

    /// Leaves some tasks to other workers, before any turn.
    pub fn share_out(&self, tasks: impl Iterator<Item = TaskId>) {
        let agenda = &mut *self.lock();
        agenda.judge = Judge::Referee { is_draining: false, steps_taken: 0 };
        for task in tasks {
            let entry = &mut agenda.entries[task as usize];
            (entry.place, entry.standing) = (Place::Gone, Standing::default());
            agenda.open_spouts -= usize::from(entry.is_spout);
        }
        agenda.queue.retain(|&task| agenda.entries[task as usize].place != Place::Gone);
    }

    /// This worker's lull, if it has one and no task is being woken.
    pub fn lull(&self, agenda: &Agenda) -> Option<Lull> {
        let is_woken = |(entry, woken): (&Entry, &AtomicBool)| entry.place != Place::Gone && woken.load(SeqCst);
        agenda.lull().filter(|_| !agenda.entries.iter().zip(&self.woken).any(is_woken))
    }

    /// Takes the referee's word on whether all spouts have finished.
    pub fn set_draining(&self, have_finished: bool) {
        if let Judge::Referee { is_draining, .. } = &mut self.lock().judge {
            *is_draining = have_finished;
        }
    }

    /// Takes a step that the referee has ordered.
    pub fn take_step(&self, step: Step) {
        let agenda = &mut *self.lock();
        if let Judge::Referee { steps_taken, .. } = &mut agenda.judge {
            *steps_taken += 1;
        }
        agenda.take_step(step);
        self.staff(agenda);
    }

    /// Gives a task another turn, which begins after this call.
    pub fn wake(&self, task: TaskId) {
        if !self.woken[task as usize].swap(true, SeqCst) {
            let agenda = &mut *self.lock();
            agenda.enqueue(task);
            self.staff(agenda);
        }
    }

    pub fn set_active(&self, is_active: bool) {
        self.tell_all(|agenda| agenda.is_active = is_active);
    }

    pub fn set_paused(&self, is_paused: bool) {
        if self.lock().is_paused != is_paused {
            self.tell_all(|agenda| agenda.is_paused = is_paused);
        }
    }

    /// Deactivates the spouts for good, so that the topology drains.
    pub fn stop(&self) {
        self.tell_all(|agenda| agenda.is_stopping = true);
    }

    pub fn close(&self, is_orderly: bool) {
        self.is_closing.store(true, SeqCst);
        self.tell_all(|agenda| agenda.closing = Some(is_orderly));
        // A worker may have no task whose last turn would end the monitor.
        self.watch.notify_all();
    }

    pub fn is_closing(&self) -> bool {
        self.is_closing.load(SeqCst)
    }

    fn tell_all(&self, change: impl FnOnce(&mut Agenda)) {
        let agenda = &mut *self.lock();
        change(agenda);
        for task in 0..agenda.entries.len() {
            self.woken[task].store(true, SeqCst);
            agenda.enqueue(task as TaskId);
        }
        self.staff(agenda);
    }

    /// Begins the next turn, if any task wants one. Its budget is for the caller to set.
    pub fn begin(&self, agenda: &mut Agenda, now: Duration) -> Option<(TaskId, Orders)> {
        if agenda.earliest <= now {
            agenda.ring_timers(now);
        }
        if let Some(lull) = agenda.lull()
            && let Judge::Here(ending) = &mut agenda.judge
        {
            match ending.step(lull) {
                Some(step) => agenda.take_step(step),
                None => agenda.is_done = false,
            }
        }
        let task = agenda.queue.pop_front()?;
        self.woken[task as usize].swap(false, SeqCst);
        agenda.running += 1;
        let is_active = agenda.is_active && !agenda.is_paused && !agenda.is_stopping;
        let is_draining = agenda.is_draining();
        let entry = &mut agenda.entries[task as usize];
        entry.place = Place::Running;
        let is_end_of_input = std::mem::take(&mut entry.owes_end_of_input);
        Some((task, Orders { now, budget: 1, is_active, is_draining, is_end_of_input }))
    }

    /// Ends a turn. `standing` is `None` if the task has closed.
    pub fn end(&self, agenda: &mut Agenda, task: TaskId, standing: Option<Standing>, now: Duration) {
        agenda.running -= 1;
        let entry = &mut agenda.entries[task as usize];
        entry.place = if standing.is_some() { Place::Waiting } else { Place::Gone };
        let standing = standing.unwrap_or_default();
        if entry.is_spout {
            agenda.open_spouts += usize::from(standing.is_working);
            agenda.open_spouts -= usize::from(entry.standing.is_working);
        }
        entry.standing = standing;
        agenda.inputs += u64::from(standing.brought_input);
        match standing.next_turn.unwrap_or(NEVER) {
            due if due <= now || self.woken[task as usize].load(SeqCst) => {
                self.woken[task as usize].store(true, SeqCst);
                agenda.enqueue(task);
            }
            due => agenda.earliest = agenda.earliest.min(due),
        }
    }
}

impl Agenda {
    pub fn has_work(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn next_timer(&self) -> Duration {
        self.earliest
    }

    pub fn is_draining(&self) -> bool {
        match self.judge {
            Judge::Here(_) => self.is_stopping || self.open_spouts == 0,
            Judge::Referee { is_draining, .. } => self.is_stopping || is_draining,
        }
    }

    pub fn has_open_spouts(&self) -> bool {
        self.open_spouts > 0
    }

    pub fn steps_taken(&self) -> u64 {
        if let Judge::Referee { steps_taken, .. } = self.judge { steps_taken } else { 0 }
    }

    pub fn is_closed(&self) -> bool {
        self.closing.is_some() && self.entries.iter().all(|entry| entry.place == Place::Gone)
    }

    pub fn busy_in_background(&self) -> Option<TaskId> {
        self.entries.iter().position(|entry| entry.standing.is_busy).map(|task| task as TaskId)
    }

    fn enqueue(&mut self, task: TaskId) {
        let entry = &mut self.entries[task as usize];
        if entry.place == Place::Waiting {
            entry.place = Place::Queued;
            self.queue.push_back(task);
        }
    }

    fn ring_timers(&mut self, now: Duration) {
        self.earliest = NEVER;
        for task in 0..self.entries.len() {
            match self.entries[task].standing.next_turn {
                Some(due) if due <= now => self.enqueue(task as TaskId),
                Some(due) => self.earliest = self.earliest.min(due),
                None => {}
            }
        }
    }

    #[inline]
    fn lull(&self) -> Option<Lull> {
        let is_working = |entry: &Entry| !entry.is_spout && entry.standing.is_working;
        let is_idle = self.queue.is_empty() && self.running == 0;
        (is_idle && self.is_draining() && !self.entries.iter().any(is_working)).then(|| Lull {
            inputs: self.inputs,
            is_stopping: self.is_stopping,
            is_unsettled: self.entries.iter().any(|entry| entry.standing.is_unsettled),
        })
    }

    fn take_step(&mut self, step: Step) {
        match step {
            Step::EndInputOf(tasks) => {
                for task in tasks {
                    self.entries[task as usize].owes_end_of_input = true;
                    self.enqueue(task);
                }
            }
            Step::Done => self.is_done = true,
        }
    }
}
