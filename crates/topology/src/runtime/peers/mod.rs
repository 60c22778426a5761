//! A topology on several workers.
//!
//! Tasks are dealt out to the workers in turn. Every worker has a [`Slot`](super::Slot) for every task: that of a task
//! which is elsewhere only keeps the credit of the edges to it. What a turn has for another worker travels as one
//! letter of the engine's mail, in the [`wire`] format. All else that workers tell each other is a [`Note`].

mod referee;
mod wire;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use downpour_engine::Error;
use downpour_engine::mail::Mailbox;
use downpour_engine::source::{Feed, WorkerId};
use downpour_engine::state::stable_hash;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::referee::Account;
use self::referee::{Order, Referee, Traffic};
use super::Shared;
use super::outlet::Outbox;
use super::trees::Report;
use crate::TaskId;
use crate::drpc::News;

/// The first byte of a letter.
const BATCHES: u8 = 0;
const NOTE: u8 = 1;

#[derive(Serialize, Deserialize)]
pub enum Note {
    /// The first, with a hash of the topology.
    Hello(u64),
    /// A task has taken so many bytes of each of these senders' tuples.
    Credit(TaskId, Vec<(TaskId, usize)>),
    /// An edge of a cycle that this task feeds has run out of credit.
    Stall(TaskId),
    Unstall(TaskId),
    /// How often a component has blamed the tuple with this fingerprint; 0 once it has acked it.
    Blames(usize, u64, u32),
    /// About the DRPC request with this id.
    Request(i64, News),
    Account(Account),
    Order(Order),
}

pub struct Peers {
    id: WorkerId,
    mailbox: OnceLock<Mailbox>,
    /// By worker, the letters that can make work.
    sent: Vec<AtomicU64>,
    received: Vec<AtomicU64>,
    /// Only the first worker's is used.
    referee: Mutex<Referee>,
}

impl Peers {
    fn send(&self, to: usize, letter: Vec<u8>, makes_work: bool) {
        self.sent[to].fetch_add(makes_work.into(), SeqCst);
        self.mailbox.get().expect("tasks and calls wait for the link").send(to, letter.into());
    }
}

impl Note {
    fn to_letter(&self) -> Vec<u8> {
        let mut letter = vec![NOTE];
        rmp_serde::encode::write(&mut letter, self).expect("notes serialize");
        letter
    }

    fn makes_work(&self) -> bool {
        matches!(self, Self::Request(..))
    }
}

impl Shared {
    /// Says which worker this is, before anything runs.
    pub fn place_tasks(&self, id: WorkerId) {
        if id.count == 1 {
            return;
        }
        let mut dealt = 0;
        for component in &self.plan.components {
            // A source that listens, or cannot be divided, is read by the first worker.
            let first = if component.is_connector { 0 } else { dealt };
            dealt += component.tasks().len();
            let placed = component.tasks().zip((first..).map(|turn| turn % id.count));
            for (task, worker) in placed.filter(|&(_, worker)| worker != id.index) {
                self.slot(task).elsewhere.get_or_init(|| worker);
            }
        }
        self.scheduler.share_out(self.all_tasks().filter(|&task| !self.is_here(task)));
        let counts = || (0..id.count).map(|_| AtomicU64::new(0)).collect();
        let referee = Mutex::new(Referee::new(id.count, &self.plan));
        self.peers.get_or_init(|| Peers { id, mailbox: OnceLock::new(), sent: counts(), received: counts(), referee });
    }

    /// Starts the mail, if there are other workers.
    pub fn link<C>(self: &Arc<Self>, feed: &Feed<C>) {
        let Some(peers) = self.peers.get() else { return };
        peers.mailbox.get_or_init(|| feed.mailbox());
        self.tell_others(&Note::Hello(self.shape()));
        let reader = Arc::downgrade(self);
        feed.on_mail(move |from, letter| {
            if let Some(shared) = reader.upgrade().filter(|shared| shared.failure.get().is_none())
                && shared.read(from, &letter).is_none()
            {
                let error = Error::new(format!("internal error: a message from worker {from} cannot be read"));
                shared.fail(error.hint("all workers must run the same version of downpour"));
            }
        });
    }

    pub fn worker(&self) -> WorkerId {
        self.peers.get().map_or(WorkerId { index: 0, count: 1 }, |peers| peers.id)
    }

    pub fn has_peers(&self) -> bool {
        self.peers.get().is_some()
    }

    pub fn is_here(&self, task: TaskId) -> bool {
        self.slot(task).elsewhere.get().is_none()
    }

    pub fn worker_of(&self, task: TaskId) -> usize {
        self.slot(task).elsewhere.get().copied().unwrap_or(self.worker().index)
    }

    pub fn tell(&self, worker: usize, note: &Note) {
        self.peers.get().inspect(|peers| peers.send(worker, note.to_letter(), note.makes_work()));
    }

    pub fn tell_others(&self, note: &Note) {
        let WorkerId { index, count } = self.worker();
        (0..count).filter(|&worker| worker != index).for_each(|worker| self.tell(worker, note));
    }

    /// How this worker stands, for the referee.
    pub fn account(&self) -> Option<Account> {
        let peers = self.peers.get()?;
        let read = |counts: &[AtomicU64]| counts.iter().map(|count| count.load(SeqCst)).collect();
        // In this order, a lull comes after the work of all letters counted as received, and before none that it sent.
        let received = read(&peers.received);
        let agenda = self.scheduler.lock();
        let lull = self.scheduler.lull(&agenda).map(|lull| (lull, Traffic { sent: read(&peers.sent), received }));
        Some(Account { has_open_spouts: agenda.has_open_spouts(), steps_taken: agenda.steps_taken(), lull })
    }

    /// Keeps the trees of other workers' spouts from timing out while their tuples wait here.
    pub fn spare_waiting_trees(&self) {
        let mut roots = Vec::new();
        self.visit_waiting(|root| roots.extend((!self.is_here(root.task())).then_some(root)));
        roots.sort_unstable();
        roots.dedup();
        self.send_reports(roots.into_iter().map(Report::Alive));
    }

    /// What the workers must agree on to understand each other.
    fn shape(&self) -> u64 {
        let components = self.plan.components.iter();
        let shape: Vec<_> = components.map(|it| (it.id(), it.tasks(), it.streams(), it.is_connector)).collect();
        stable_hash(format!("{shape:?}").as_bytes())
    }

    fn read(&self, from: usize, letter: &[u8]) -> Option<()> {
        let (peers, (&kind, mut rest)) = (self.peers.get()?, letter.split_first()?);
        let makes_work = if kind == BATCHES {
            while !rest.is_empty() {
                let (sender, receiver, outbox) = wire::take_batch(&mut rest, self)?;
                self.deliver_from(from, sender, receiver, outbox);
            }
            true
        } else {
            let note: Note = rmp_serde::from_slice(rest).ok()?;
            let makes_work = note.makes_work();
            self.heed(peers, from, note);
            makes_work
        };
        peers.received[from].fetch_add(makes_work.into(), SeqCst);
        Some(())
    }

    fn heed(&self, peers: &Peers, from: usize, note: Note) {
        match note {
            Note::Hello(shape) if shape == self.shape() => {}
            Note::Hello(_) => self.fail(
                Error::new(format!("workers {} and {from} have built different topologies", peers.id.index))
                    .hint("components, streams and numbers of tasks must not depend on the host"),
            ),
            Note::Credit(receiver, senders) => self.refund(receiver, &senders),
            Note::Stall(task) => self.stall(task),
            Note::Unstall(task) => self.unstall(task),
            Note::Blames(component, fingerprint, blames) => self.troubles[component].hear(fingerprint, blames),
            Note::Request(id, news) => self.hear_of_request(from, id, news),
            Note::Account(account) => {
                for note in peers.referee.lock().hear(from, account).into_iter().map(Note::Order) {
                    (0..peers.id.count).for_each(|worker| self.tell(worker, &note));
                }
            }
            Note::Order(Order::Drain(is_draining)) => self.scheduler.set_draining(is_draining),
            Note::Order(Order::Take(step)) => self.scheduler.take_step(step),
        }
    }
}

/// Takes outboxes to their tasks. Those for other workers leave when it is dropped, in one letter for each worker.
pub struct Courier<'a> {
    shared: &'a Shared,
    letters: BTreeMap<usize, Vec<u8>>,
}

impl<'a> Courier<'a> {
    #[inline]
    pub fn new(shared: &'a Shared) -> Self {
        Self { shared, letters: BTreeMap::new() }
    }

    /// Empties an outbox. Returns whether the sender must now wait for credit.
    #[inline]
    pub fn take(&mut self, sender: TaskId, receiver: TaskId, outbox: &mut Outbox) -> bool {
        match self.shared.slot(receiver).elsewhere.get() {
            None => self.shared.deliver(sender, receiver, outbox),
            Some(&worker) => self.pack(worker, sender, receiver, outbox),
        }
    }

    fn pack(&mut self, worker: usize, sender: TaskId, receiver: TaskId, outbox: &mut Outbox) -> bool {
        let (letter, bytes) = (self.letters.entry(worker).or_insert_with(|| vec![BATCHES]), outbox.bytes);
        wire::put_batch(letter, self.shared, sender, receiver, outbox);
        bytes > 0 && self.shared.charge_elsewhere(sender, receiver, bytes)
    }
}

impl Drop for Courier<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(peers) = self.shared.peers.get() {
            std::mem::take(&mut self.letters).into_iter().for_each(|(worker, letter)| peers.send(worker, letter, true));
        }
    }
}
