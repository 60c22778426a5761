//! A task's queue, and the credits that bound it.
//!
//! Each edge from one task to another has a credit of bytes, which comes back when the receiver takes its queue. A
//! sender with an edge out of credit takes no input, so a slow bolt slows the spouts. Tasks on a cycle would wait for
//! each other, so an edge within a cycle holds back the tasks that feed the cycle instead.
//!
//! Credit is kept in the sender's worker. For an edge between workers it comes back by mail, once it is worth a letter.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use downpour_engine::Error;
use parking_lot::Mutex;

use super::outlet::Outbox;
use super::peers::{Courier, Note};
use super::trees::{Report, Root};
use super::{Shared, Slot};
use crate::plan::Plan;
use crate::{TaskId, Tuple};

pub const CREDIT_BYTES: usize = 64 << 10;
/// An edge between workers must last for a round trip.
const CREDIT_BYTES_ELSEWHERE: usize = 4 * CREDIT_BYTES;
/// Less than this stays owed to a worker. It must not make a task look crowded there, or use up any credit.
const REFUND_BYTES_MIN: usize = CREDIT_BYTES / 4;
/// One call may emit past the credit, but blocks at this much.
const OVERDRAFT_BYTES_MAX: usize = 16 * CREDIT_BYTES;
/// Nothing can slow a cycle that multiplies its own tuples, so that fails the job.
const CYCLE_BYTES_MAX: usize = 256 << 20;

pub struct Inbox {
    queue: Mutex<Queue>,
    /// For shuffle groupings to see who has fallen behind.
    pub backlog_bytes: AtomicUsize,
    /// The tasks outside this one's cycle that send into it.
    feeders: Vec<TaskId>,
}

#[derive(Default)]
struct Queue {
    tuples: VecDeque<Tuple>,
    reports: Vec<Report>,
    /// The credit that each sender in this worker has used.
    used: BySender,
    /// By worker, the credit that its senders have yet to get back.
    owed: BTreeMap<usize, BySender>,
    /// The trees of the batch that the task has taken, each with the position of its last tuple there.
    taken: Vec<(usize, Root)>,
    taken_tuples: usize,
}

type BySender = Vec<(TaskId, usize)>;

fn bytes_of(senders: &mut BySender, sender: TaskId) -> &mut usize {
    let index = senders.iter().position(|&(task, _)| task == sender).unwrap_or_else(|| {
        senders.push((sender, 0));
        senders.len() - 1
    });
    &mut senders[index].1
}

impl Slot {
    /// How many tuples the task has yet to start on.
    pub fn queued(&self) -> usize {
        let queue = self.inbox.queue.lock();
        queue.tuples.len() + queue.taken_tuples.saturating_sub(self.progress.load(Relaxed))
    }

    fn credit(&self) -> usize {
        if self.elsewhere.get().is_some() { CREDIT_BYTES_ELSEWHERE } else { CREDIT_BYTES }
    }
}

impl Inbox {
    pub fn new(plan: &Plan, component: usize) -> Self {
        let on_cycle = |&other: &usize| plan.share_a_cycle(component, other);
        let senders = plan.upstream[component].iter().copied().filter(on_cycle).flat_map(|member| plan.senders(member));
        let feeders = senders.filter(|sender| !on_cycle(sender)).flat_map(|sender| plan.components[sender].tasks());
        Self { queue: Mutex::default(), backlog_bytes: AtomicUsize::new(0), feeders: feeders.collect() }
    }

    pub fn push_tick(&self, tick: Tuple) {
        self.queue.lock().tuples.push_back(tick);
    }

    pub fn is_empty(&self) -> bool {
        self.queue.lock().tuples.is_empty()
    }

    /// Swaps the waiting reports for an empty list.
    pub fn take_reports(&self, reports: &mut Vec<Report>) {
        std::mem::swap(&mut self.queue.lock().reports, reports);
    }
}

impl Shared {
    /// Empties an outbox into its task's inbox. Returns whether the sender must now wait for credit.
    pub fn deliver(&self, sender: TaskId, receiver: TaskId, outbox: &mut Outbox) -> bool {
        self.relay_reports(receiver, outbox);
        let (slot, bytes) = (self.slot(receiver), std::mem::take(&mut outbox.bytes));
        let mut queue = slot.inbox.queue.lock();
        queue.reports.append(&mut outbox.reports);
        queue.tuples.append(&mut outbox.tuples);
        let must_wait = bytes > 0 && self.charge(slot, &mut queue, sender, bytes);
        drop(queue);
        self.wake(receiver);
        must_wait
    }

    /// Takes an outbox that has come from another worker.
    pub fn deliver_from(&self, worker: usize, sender: TaskId, receiver: TaskId, mut outbox: Outbox) {
        self.relay_reports(receiver, &mut outbox);
        let inbox = &self.slot(receiver).inbox;
        let mut queue = inbox.queue.lock();
        queue.reports.append(&mut outbox.reports);
        queue.tuples.append(&mut outbox.tuples);
        if outbox.bytes > 0 {
            inbox.backlog_bytes.fetch_add(outbox.bytes, Relaxed);
            *bytes_of(queue.owed.entry(worker).or_default(), sender) += outbox.bytes;
        }
        drop(queue);
        self.wake(receiver);
    }

    #[inline]
    fn relay_reports(&self, receiver: TaskId, outbox: &mut Outbox) {
        if !outbox.reports.is_empty() && self.has_relays(receiver) {
            self.send_reports(self.pass_on(std::mem::take(&mut outbox.reports)).into_iter());
        }
    }

    /// Sends reports that are in no outlet to their trees.
    pub fn send_reports(&self, reports: impl Iterator<Item = Report>) {
        let (mut outboxes, mut courier) = (BTreeMap::<TaskId, Outbox>::new(), Courier::new(self));
        reports.for_each(|report| outboxes.entry(report.root().task()).or_default().reports.push(report));
        outboxes.into_iter().for_each(|(task, mut outbox)| _ = courier.take(task, task, &mut outbox));
    }

    /// Uses the credit of an edge to another worker. Returns whether the sender must now wait for more.
    pub fn charge_elsewhere(&self, sender: TaskId, receiver: TaskId, bytes: usize) -> bool {
        let slot = self.slot(receiver);
        self.charge(slot, &mut slot.inbox.queue.lock(), sender, bytes)
    }

    /// Takes credit back from a task in another worker.
    pub fn refund(&self, receiver: TaskId, senders: &[(TaskId, usize)]) {
        let slot = self.slot(receiver);
        let queue = &mut *slot.inbox.queue.lock();
        for (sender, bytes) in senders {
            slot.inbox.backlog_bytes.fetch_sub(*bytes, Relaxed);
            let used = bytes_of(&mut queue.used, *sender);
            let had_run_out = *used >= slot.credit();
            *used -= bytes;
            if had_run_out && *used < slot.credit() {
                self.held_back(slot, sender).iter().for_each(|&task| self.unstall(task));
            }
        }
    }

    pub fn stall(&self, task: TaskId) {
        match self.slot(task).elsewhere.get() {
            Some(&worker) => self.tell(worker, &Note::Stall(task)),
            None => _ = self.slot(task).stalls.fetch_add(1, SeqCst),
        }
    }

    pub fn unstall(&self, task: TaskId) {
        if let Some(&worker) = self.slot(task).elsewhere.get() {
            self.tell(worker, &Note::Unstall(task));
        } else if self.slot(task).stalls.fetch_sub(1, SeqCst) == 1 {
            self.wake(task);
            self.announce_credit();
        }
    }

    fn charge(&self, slot: &Slot, queue: &mut Queue, sender: TaskId, bytes: usize) -> bool {
        let backlog = slot.inbox.backlog_bytes.load(Relaxed) + bytes;
        slot.inbox.backlog_bytes.store(backlog, Relaxed);
        let used = bytes_of(&mut queue.used, sender);
        let before = *used;
        *used += bytes;
        if before + bytes < slot.credit() {
            return false;
        }
        let held_back = self.held_back(slot, &sender);
        if before < slot.credit() {
            held_back.iter().for_each(|&task| self.stall(task));
        }
        let is_on_cycle = held_back != [sender];
        if is_on_cycle && backlog > CYCLE_BYTES_MAX {
            let error = Error::new(format!("its cycle has queued over {} MiB of tuples", CYCLE_BYTES_MAX >> 20));
            let error = error.hint("a cycle must not go on emitting more tuples than it takes");
            self.fail(error.within(self.plan.components[slot.component].title()));
        }
        !is_on_cycle && before + bytes >= OVERDRAFT_BYTES_MAX
    }

    /// The tasks that stall while an edge is out of credit.
    fn held_back<'a>(&self, receiver: &'a Slot, sender: &'a TaskId) -> &'a [TaskId] {
        let is_on_cycle = self.plan.share_a_cycle(receiver.component, self.slot(*sender).component);
        if is_on_cycle { &receiver.inbox.feeders } else { std::slice::from_ref(sender) }
    }

    /// Swaps a task's queue for an empty batch, and gives the senders their credit back.
    pub fn take_batch(&self, task: TaskId, batch: &mut VecDeque<Tuple>) {
        let slot = self.slot(task);
        let queue = &mut *slot.inbox.queue.lock();
        // Starts the ring at its beginning again, which is still in the cache.
        batch.clear();
        std::mem::swap(&mut queue.tuples, batch);
        slot.inbox.backlog_bytes.store(0, Relaxed);
        slot.progress.store(0, Relaxed);
        queue.taken.clear();
        queue.taken_tuples = batch.len();
        for (position, tuple) in batch.iter().enumerate() {
            queue.taken.extend(tuple.edges.iter().map(|edge| (position, edge.root)));
        }
        for (sender, _) in queue.used.drain(..).filter(|&(_, used)| used >= CREDIT_BYTES) {
            self.held_back(slot, &sender).iter().for_each(|&task| self.unstall(task));
        }
        for (&worker, owed) in &mut queue.owed {
            if owed.iter().map(|&(_, bytes)| bytes).sum::<usize>() >= REFUND_BYTES_MIN {
                self.tell(worker, &Note::Credit(task, std::mem::take(owed)));
            }
        }
    }

    /// Shows the trees that wait in this worker for a bolt, for credit or for a checkpoint, and so must not time out.
    pub fn visit_waiting(&self, mut visit: impl FnMut(Root)) {
        self.sweep_relays();
        let mut relayed = Vec::new();
        self.visit_waiting_tuples(|root| {
            if self.has_relays(root.task()) { relayed.push(Report::Alive(root)) } else { visit(root) }
        });
        self.pass_on(relayed).into_iter().map(Report::root).for_each(visit);
    }

    fn visit_waiting_tuples(&self, mut visit: impl FnMut(Root)) {
        for slot in self.tasks().map(|task| self.slot(task)) {
            let queue = slot.inbox.queue.lock();
            let started = slot.progress.load(Relaxed).saturating_sub(slot.waits_for_credit.load(SeqCst).into());
            queue.taken.iter().filter(|&&(position, _)| position >= started).for_each(|&(_, root)| visit(root));
            queue.tuples.iter().flat_map(|tuple| &tuple.edges).for_each(|edge| visit(edge.root));
            drop(queue);
            slot.outlet.try_lock().iter().flat_map(|outlet| &outlet.held).for_each(|edge| visit(edge.root));
        }
        self.journal.visit_held(&mut visit);
    }
}
