//! Fetched batches that wait for the job. Each partition has a bounded queue of its own, so one that the job does not
//! want yet stops being fetched while the others go on.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::ops::Range;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::batch::Fetched;
use super::offsets::Id;
use super::wire::{Address, Fault, Leader, TopicId};

/// What an entry costs beside its batch, so that tiny ones cannot pile up unseen.
const ENTRY_BYTES: usize = 64;

/// Why a partition is fetched no further.
pub enum Halt {
    /// The partition does not have the offset.
    OutOfRange,
    /// From this offset on, the partition no longer has what was fetched from it.
    Truncated(u64),
    /// Its topic was deleted, and this one has the name now.
    NewTopic(TopicId),
    Failure(String),
}

pub struct Entry {
    /// None stands for aborted batches and markers.
    pub batch: Option<Fetched>,
    /// The offset to go on from after it.
    pub next: u64,
}

impl Entry {
    fn bytes(&self) -> usize {
        ENTRY_BYTES + self.batch.as_ref().map_or(0, Fetched::bytes)
    }
}

pub enum Taken {
    Batches { batches: Vec<Fetched>, next: u64, expanded_bytes: usize },
    Halt(Halt),
}

pub struct Queue {
    pub id: Id,
    /// The topic that the offsets belong to. Without it, any of that name will do.
    pub topic_id: Option<TopicId>,
    /// The offsets that are still to be fetched.
    pub unfetched: Range<u64>,
    /// The leader's epoch in the last batch, by which a later leader can tell whether it has that batch too.
    pub last_epoch: Option<i32>,
    /// Only that broker's fetcher takes it away, so a partition is never in two fetches at once.
    pub leader: Option<Leader>,
    /// The leader's epoch, as the last survey found it.
    surveyed_epoch: Option<i32>,
    /// Since when it could not be fetched, and why not the last time.
    pub trouble: Option<(Instant, Fault)>,
    /// When it last got a batch. A fetch has room for only so much, and asks first for those that have waited longest.
    pub served: Instant,
    entries: VecDeque<Entry>,
    bytes: usize,
    /// It comes after the entries.
    halt: Option<Halt>,
    is_halted: bool,
}

impl Queue {
    fn new(id: Id, topic_id: Option<TopicId>, unfetched: Range<u64>) -> Self {
        let (entries, bytes, last_epoch, leader, trouble, halt) = Default::default();
        Self {
            id,
            topic_id,
            surveyed_epoch: None,
            unfetched,
            last_epoch,
            leader,
            trouble,
            served: Instant::now(),
            entries,
            bytes,
            halt,
            is_halted: false,
        }
    }

    pub fn is_live(&self) -> bool {
        !self.is_halted && !self.unfetched.is_empty()
    }

    /// A broker that is cut off from its cluster does not know that it has been replaced, and answers without an error.
    pub fn has_deposed_leader(&self) -> bool {
        self.leader.as_ref().zip(self.surveyed_epoch).is_some_and(|(leader, newest)| leader.epoch < newest)
    }

    pub fn has_room(&self, bytes_max: usize) -> bool {
        self.bytes < bytes_max
    }

    pub fn push(&mut self, entry: Entry) {
        self.unfetched.start = entry.next;
        self.bytes += entry.bytes();
        self.entries.push_back(entry);
    }

    pub fn halt(&mut self, halt: Halt) {
        (self.halt, self.is_halted, self.trouble) = (Some(halt), true, None);
    }

    /// Has its leader looked up again.
    pub fn lose_leader(&mut self, fault: &Fault) {
        let since = self.trouble.take().map_or_else(Instant::now, |(since, _)| since);
        (self.leader, self.trouble) = (None, Some((since, fault.clone())));
    }
}

#[derive(Default)]
pub struct State {
    pub queues: Vec<Queue>,
    /// The brokers that have a fetcher.
    pub fetchers: HashSet<Address>,
    pub is_closed: bool,
}

pub struct Queues {
    pub state: Mutex<State>,
    /// Wakes the fetchers: a queue has room again, or a new leader.
    pub can_fetch: Condvar,
    /// Wakes the thread that looks leaders up.
    pub lacks_leader: Condvar,
    /// To be unparked when there is something to take.
    pub reader: Thread,
    pub bytes_max: usize,
}

impl Queues {
    /// For the calling thread to take from.
    pub fn new(bytes_max: usize) -> Self {
        let (state, can_fetch, lacks_leader) = Default::default();
        Self { state, can_fetch, lacks_leader, reader: thread::current(), bytes_max }
    }

    /// Returns the index of a new queue for these offsets.
    pub fn add(&self, id: Id, topic_id: Option<TopicId>, offsets: Range<u64>) -> usize {
        let mut state = self.state.lock();
        state.queues.push(Queue::new(id, topic_id, offsets));
        self.lacks_leader.notify_all();
        state.queues.len() - 1
    }

    /// Has a partition whose halt has been taken fetched again.
    pub fn resume(&self, index: usize, topic_id: Option<TopicId>, offsets: Range<u64>) {
        let queue = &mut self.state.lock().queues[index];
        *queue = Queue::new(queue.id.clone(), topic_id, offsets);
        self.lacks_leader.notify_all();
    }

    /// The places in `indexes` of the queues that have something to take.
    pub fn filled(&self, indexes: impl Iterator<Item = usize>) -> Vec<usize> {
        let queues = &self.state.lock().queues;
        let is_filled = |queue: &Queue| !queue.entries.is_empty() || queue.halt.is_some();
        indexes.enumerate().filter(|&(_, index)| is_filled(&queues[index])).map(|(place, _)| place).collect()
    }

    /// Takes at least one entry, and more while they fit `bytes_max`. Compressed batches count `expansion` times.
    pub fn take(&self, index: usize, bytes_max: usize, expansion: usize) -> Option<Taken> {
        let queue = &mut self.state.lock().queues[index];
        let (mut batches, mut next, mut expanded_bytes) = (Vec::new(), None, 0);
        let weight = |batch: &Fetched| batch.bytes() * if batch.is_compressed() { expansion } else { 1 };
        let had_room = queue.has_room(self.bytes_max);
        while let Some(entry) = queue.entries.pop_front_if(|entry| {
            batches.is_empty() || expanded_bytes + entry.batch.as_ref().map_or(0, weight) <= bytes_max
        }) {
            queue.bytes -= entry.bytes();
            expanded_bytes += entry.batch.as_ref().map_or(0, weight);
            batches.extend(entry.batch);
            next = Some(entry.next);
        }
        if !had_room && queue.has_room(self.bytes_max) {
            self.can_fetch.notify_all();
        }
        next.map(|next| Taken::Batches { batches, next, expanded_bytes }).or_else(|| queue.halt.take().map(Taken::Halt))
    }

    /// Takes the epochs of the partitions' leaders, as another broker may know them.
    pub fn note_epochs(&self, epochs: &BTreeMap<&Id, i32>) {
        self.state.lock().queues.iter_mut().for_each(|queue| queue.surveyed_epoch = epochs.get(&queue.id).copied());
    }

    /// Why some partition that is not `gone` has not been fetched for so long, if one has not.
    pub fn trouble(&self, lasted: Duration, gone: &BTreeSet<Id>) -> Option<String> {
        self.state.lock().queues.iter().filter(|queue| !gone.contains(&queue.id)).find_map(|queue| {
            let (_, fault) = queue.trouble.as_ref().filter(|(since, _)| since.elapsed() >= lasted)?;
            Some(format!("{}: {fault}", queue.id))
        })
    }

    /// Ends the threads that fetch.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.can_fetch.notify_all();
        self.lacks_leader.notify_all();
    }
}
