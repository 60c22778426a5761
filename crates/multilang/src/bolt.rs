//! A bolt's child. Tuples are sent ahead of its answers, and kept until it has acked or failed them.
//!
//! When a child dies, the next is given its unsettled tuples one at a time. Only a tuple that a new child dies on
//! before it has settled any other is failed, so those that merely waited behind it are not.

use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::time::{Duration, Instant};

use crate::child::{Child, END};
use crate::message::{Emit, Message};
use crate::restart::Restarts;
use crate::{Error, Fault, Level, Limits, Receivers, Setup};

const HEARTBEAT: &[u8] = br#"{"id":"-1","comp":null,"stream":"__heartbeat","task":-1,"tuple":[]}
end
"#;
const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
/// Beyond these, the oldest tuple that a child has read and not settled is failed.
const HELD_MAX: usize = 1 << 20;
const HELD_BYTES_MAX: usize = 256 << 20;

/// Where a tuple comes from.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    /// The sender's component.
    pub component: &'a str,
    /// The stream.
    pub stream: &'a str,
    /// The sender's task.
    pub task: i64,
}

/// Takes what a child does. `T` is what the host keeps with each tuple.
pub trait Listener<T> {
    /// The child has emitted a tuple.
    fn emit(&mut self, emit: &Emit, anchors: &[&T]) -> Receivers;

    /// The child is done with a tuple. Each gets one call of this or of [`Listener::fail`].
    fn ack(&mut self, tuple: T);

    /// The child has failed a tuple, or died on it. There is a cause unless it simply chose to.
    fn fail(&mut self, tuple: T, cause: Option<&str>);

    /// The child has died, and the next will be given the unsettled tuples again.
    fn restarting(&mut self) {}
}

struct Held<T> {
    tuple: T,
    message: Box<[u8]>,
    is_tick: bool,
}

/// What is known of the present child.
#[derive(Default)]
struct Life {
    /// It has answered a heartbeat, so it is past its own setting up.
    is_ready: bool,
    has_settled: bool,
    /// The highest id sent.
    sent: u64,
    /// Sent, and not yet known to have been read.
    unread: VecDeque<u64>,
    /// For each unanswered heartbeat, the highest id sent before it.
    heartbeats: VecDeque<u64>,
    heartbeat_at: Option<Instant>,
    /// An `error` message that explains the next `fail`.
    error: Option<String>,
}

impl Life {
    fn has_read(&mut self, id: u64) {
        self.unread.drain(..self.unread.partition_point(|&unread| unread <= id));
    }
}

/// One task of a bolt that is a program. Dropping it ends the child.
pub struct Bolt<T> {
    restarts: Restarts,
    child: Option<Child>,
    life: Life,
    held: BTreeMap<u64, Held<T>>,
    held_bytes: usize,
    unsent: VecDeque<u64>,
    last_id: u64,
    /// Tuples up to this id were with a child when it died.
    suspects: u64,
    /// Tuples up to this id may have been failed without the child's knowledge.
    forgotten: u64,
}

impl<T> Bolt<T> {
    /// Starts the child, and waits until it is ready for tuples.
    pub fn start(setup: Setup, listener: &mut impl Listener<T>) -> Result<Self, Error> {
        let mut bolt = Self {
            restarts: Restarts::new(setup)?,
            child: None,
            life: Life::default(),
            held: BTreeMap::new(),
            held_bytes: 0,
            unsent: VecDeque::new(),
            last_id: 0,
            suspects: 0,
            forgotten: 0,
        };
        while !bolt.life.is_ready {
            bolt.poll(listener, HEARTBEAT_EVERY)?;
        }
        Ok(bolt)
    }

    /// The bounds that the configuration has set.
    pub fn limits(&self) -> Limits {
        self.restarts.limits
    }

    /// Whether to push another tuple. If not, [`Bolt::poll`] first.
    pub fn has_room(&self) -> bool {
        self.unsent.len() < self.limits().unread_max.div_ceil(2)
    }

    /// How many tuples have been neither acked nor failed.
    pub fn unsettled(&self) -> usize {
        self.held.len()
    }

    /// Whether there are tuples that the child is not yet known to have read.
    pub fn is_behind(&self) -> bool {
        !self.unsent.is_empty() || !self.life.unread.is_empty()
    }

    /// The tuples that only wait for their turn.
    pub fn waiting(&self) -> impl Iterator<Item = &T> {
        self.life.unread.iter().skip(1).chain(&self.unsent).filter_map(|id| Some(&self.held.get(id)?.tuple))
    }

    /// How soon to poll again, if [`Setup::wake`] is not called before.
    pub fn next_poll(&self) -> Duration {
        if self.child.is_some() { HEARTBEAT_EVERY / 4 } else { self.restarts.remaining() }
    }

    /// Queues a tuple for [`Bolt::poll`] to send. `values` appends a JSON array, on one line.
    pub fn push(&mut self, tuple: T, origin: Origin<'_>, values: impl FnOnce(&mut Vec<u8>)) {
        self.last_id += 1;
        let mut message = Vec::with_capacity(256);
        let _ = write!(message, r#"{{"id":"{}","task":{},"comp":"#, self.last_id, origin.task);
        let _ = serde_json::to_writer(&mut message, origin.component);
        message.extend_from_slice(br#","stream":"#);
        let _ = serde_json::to_writer(&mut message, origin.stream);
        message.extend_from_slice(br#","tuple":"#);
        values(&mut message);
        message.push(b'}');
        message.extend_from_slice(END);
        self.held_bytes += message.len();
        self.held.insert(self.last_id, Held { tuple, message: message.into(), is_tick: origin.stream == "__tick" });
        self.unsent.push_back(self.last_id);
    }

    /// Sends what there is room for and handles what has come, waiting at most `patience` for something to.
    /// Heartbeats and restarts also happen here. After an error the bolt is of no more use.
    pub fn poll(&mut self, listener: &mut impl Listener<T>, patience: Duration) -> Result<(), Error> {
        if self.child.is_none() && !self.restarts.remaining().is_zero() {
            std::thread::sleep(patience.min(self.restarts.remaining()));
            return Ok(());
        }
        let mut child = match self.child.take().map_or_else(|| self.restarts.start(), Ok) {
            Ok(child) => child,
            Err(fault) => return self.lose(None, fault, listener),
        };
        let was_ready = self.life.is_ready;
        if let Err(fault) = self.exchange(&mut child, listener, patience) {
            self.life.is_ready = was_ready;
            return self.lose(Some(child), fault, listener);
        }
        if self.life.is_ready {
            self.restarts.started_well();
        }
        self.child = Some(child);
        Ok(())
    }

    /// Polls until the child has dealt with every tuple pushed. Those that it has read and then leaves unsettled for
    /// [`Limits::silence`] are failed.
    pub fn drain(&mut self, listener: &mut impl Listener<T>) -> Result<(), Error> {
        let (mut count, mut changed_at) = (self.held.len(), Instant::now());
        while !self.held.is_empty() {
            self.poll(listener, HEARTBEAT_EVERY)?;
            if count != self.held.len() || self.is_behind() {
                (count, changed_at) = (self.held.len(), Instant::now());
            } else if changed_at.elapsed() > self.limits().silence {
                let reason = format!("the program neither acked nor failed it in {:?}", self.limits().silence);
                self.fail_up_to(self.last_id, &reason, listener);
            }
        }
        self.catch_up(listener)
    }

    /// Polls until the child has read every tuple pushed, and all that it wrote meanwhile has been handled.
    pub fn catch_up(&mut self, listener: &mut impl Listener<T>) -> Result<(), Error> {
        loop {
            if let Some(child) = self.child.as_mut().filter(|_| self.life.is_ready) {
                Self::heartbeat(&mut self.life, child);
            }
            while self.life.is_ready && !self.life.heartbeats.is_empty() {
                self.poll(listener, HEARTBEAT_EVERY)?;
            }
            if !self.is_behind() {
                return Ok(());
            }
            self.poll(listener, if self.life.is_ready { Duration::ZERO } else { HEARTBEAT_EVERY })?;
        }
    }

    fn exchange(&mut self, child: &mut Child, listener: &mut impl Listener<T>, wait: Duration) -> Result<(), Fault> {
        self.feed(child);
        for message in child.receive(wait, !self.life.is_ready || !self.life.heartbeats.is_empty())? {
            self.handle(message?, child, listener)?;
        }
        while (self.held.len() > HELD_MAX || self.held_bytes > HELD_BYTES_MAX)
            && let Some(&oldest) = self.held.keys().next()
            && self.life.unread.front().map_or(oldest <= self.life.sent, |&unread| oldest < unread)
        {
            self.fail_up_to(oldest, "the program holds too many tuples that it has neither acked nor failed", listener);
        }
        self.feed(child);
        child.flush()
    }

    fn feed(&mut self, child: &mut Child) {
        let (life, unread_max) = (&mut self.life, self.restarts.limits.unread_max);
        // Waiting until half have been read makes for few, large writes.
        if life.is_ready && life.unread.len() <= unread_max / 2 {
            while let Some(&id) = self.unsent.front()
                && life.unread.front().is_none_or(|&first| first > self.suspects && life.unread.len() < unread_max)
                && !child.is_congested()
            {
                child.send_framed(&self.held[&id].message);
                life.unread.extend(self.unsent.pop_front());
                life.sent = id;
            }
        }
        // A child that holds its tuples shows only by a heartbeat's answer that it has read them.
        let is_held_up = !self.unsent.is_empty() && !life.unread.is_empty();
        let is_due = is_held_up || life.heartbeat_at.is_none_or(|last| last.elapsed() >= HEARTBEAT_EVERY);
        if is_due && child.has_greeted() && life.heartbeats.is_empty() {
            Self::heartbeat(life, child);
        }
    }

    fn heartbeat(life: &mut Life, child: &mut Child) {
        child.send_framed(HEARTBEAT);
        child.expect();
        life.heartbeats.push_back(life.sent);
        life.heartbeat_at = Some(Instant::now());
    }

    fn handle(&mut self, message: Message, child: &mut Child, listener: &mut impl Listener<T>) -> Result<(), Fault> {
        match message {
            Message::Emit(emit) => {
                let known = emit.anchors.iter().filter_map(|&id| self.find(id, "anchored to").transpose());
                let receivers = listener.emit(&emit, &known.collect::<Result<Vec<_>, _>>()?);
                child.answer(&emit, receivers)?;
            }
            Message::Ack(id) => self.settle(id, "acked")?.into_iter().for_each(|tuple| {
                self.life.error = None;
                listener.ack(tuple);
            }),
            Message::Fail(id) => self.settle(id, "failed")?.into_iter().for_each(|tuple| {
                listener.fail(tuple, self.life.error.take().as_deref());
            }),
            Message::Sync => {
                if let Some(sent) = self.life.heartbeats.pop_front() {
                    self.life.has_read(sent);
                    self.life.is_ready = true;
                }
            }
            Message::Log(Level::Failure, text) => self.life.error = Some(text),
            Message::Pid => return Err("wrote a message with no \"command\"".into()),
            Message::Log(..) | Message::Unknown(_) => {}
        }
        Ok(())
    }

    fn find(&self, id: u64, verb: &str) -> Result<Option<&T>, Fault> {
        match self.held.get(&id).filter(|_| id <= self.life.sent) {
            None if id > self.forgotten || id == 0 => {
                Err(format!("{verb} the tuple {id}, which it was never given or has already acked or failed"))
            }
            held => Ok(held.map(|held| &held.tuple)),
        }
    }

    fn settle(&mut self, id: u64, verb: &str) -> Result<Option<T>, Fault> {
        self.find(id, verb)?;
        self.life.has_read(id);
        let Some(held) = self.release(id) else { return Ok(None) };
        if !held.is_tick {
            self.life.has_settled = true;
            self.restarts.made_progress();
        }
        Ok(Some(held.tuple))
    }

    fn release(&mut self, id: u64) -> Option<Held<T>> {
        self.held.remove(&id).inspect(|held| self.held_bytes -= held.message.len())
    }

    /// They must all have been sent.
    fn fail_up_to(&mut self, last: u64, reason: &str, listener: &mut impl Listener<T>) {
        while let Some(&id) = self.held.keys().next().filter(|&&id| id <= last) {
            self.release(id).into_iter().for_each(|held| listener.fail(held.tuple, Some(reason)));
            self.forgotten = id;
        }
    }

    fn lose(&mut self, child: Option<Child>, fault: Fault, listener: &mut impl Listener<T>) -> Result<(), Error> {
        let life = std::mem::take(&mut self.life);
        let ticks: Vec<u64> = self.held.iter().filter(|(_, held)| held.is_tick).map(|(&id, _)| id).collect();
        ticks.into_iter().filter_map(|id| self.release(id)).for_each(|held| listener.ack(held.tuple));
        let culprits = if life.has_settled { 0 } else { life.sent.min(self.suspects) };
        if self.held.range(..=culprits).next().is_some() {
            self.restarts.made_progress();
        }
        let why = self.restarts.fault(child, fault, life.is_ready)?;
        self.fail_up_to(culprits, &why, listener);
        listener.restarting();
        (self.suspects, self.forgotten) = (self.suspects.max(life.sent), 0);
        self.unsent = self.held.keys().copied().collect();
        Ok(())
    }
}
