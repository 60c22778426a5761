//! The contract for the steps between sources and sinks.

use std::marker::PhantomData;

use crate::Data;
use crate::dead_letter::{DeadLetter, Kind};
use crate::metrics::Ledger;
use crate::runtime::Packet;
use crate::state::State;
use crate::time::{Clocks, Tick};

/// A step that remembers things. Each thread has its own instance, and no method may block.
///
/// The engine hands over one epoch at a time: all of its input, then [`Operator::end_epoch`], and only then any input
/// of the next. So state saved or read between epochs is a cut. Within an epoch, input comes in no set order.
pub trait Operator<I, O>: 'static {
    /// Takes data from the input with the index `port`.
    fn accept(&mut self, port: usize, data: I, context: &mut Context<'_, O>);

    /// Does all the work that is due by the tick's clocks.
    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, O>);

    /// Shows the engine each piece of state, always in the same order, to be restored, saved and measured.
    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        let _ = visit;
    }

    /// Called once before any input, when the state has been loaded. `clocks` are those of the checkpoint.
    fn restored(&mut self, clocks: &Clocks) {
        let _ = clocks;
    }

    /// Answers this thread's share of a [`crate::JobHandle::read`].
    fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        let _ = request;
        Vec::new()
    }
}

/// One of the job's threads, counted across all workers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadId {
    /// Which one, from 0.
    pub index: usize,
    /// How many there are.
    pub count: usize,
    /// The first thread of the same worker.
    pub worker_first: usize,
}

/// What an operator did during one call.
#[derive(Default)]
pub(crate) struct Effects {
    pub output: Vec<Packet>,
    pub ledger: Ledger,
    pub dead_letters: Vec<DeadLetter>,
    pub wake_at: Option<i64>,
    /// `None` unless the operator said.
    pub waits_for: Option<Option<i64>>,
    pub is_paused: bool,
    /// What the operator is told: see the methods of [`Context`].
    pub room_bytes: Option<usize>,
    pub is_relaxed: bool,
}

/// Where an operator sends its output and accounts for the rows that it drops.
pub struct Context<'a, O> {
    effects: &'a mut Effects,
    clocks: Clocks,
    output: PhantomData<fn(O)>,
}

impl<'a, O: Data> Context<'a, O> {
    pub(crate) fn new(effects: &'a mut Effects, clocks: Clocks) -> Self {
        Self { effects, clocks, output: PhantomData }
    }

    /// Sends data to every reader of this operator's stream, in the current epoch.
    pub fn send(&mut self, data: O) {
        self.effects.output.push(Packet::new(data));
    }

    /// The clocks before the current epoch: whatever they have closed stays closed. Only an [`Operator`] has them.
    pub fn clocks(&self) -> &Clocks {
        &self.clocks
    }

    /// In [`Operator::end_epoch`]: asks to be called again with the same tick, before anything else. Meanwhile the output
    /// so far goes on its way and state may go to disk, so work of any size can be done in parts.
    pub fn pause(&mut self) {
        self.effects.is_paused = true;
    }

    /// Under a memory limit, how much an operator may hold that it does not show as state.
    pub fn room_bytes(&self) -> Option<usize> {
        self.effects.room_bytes
    }

    /// Whether the thread has time to spare, so that work is better done now than all at once at the next cut.
    pub fn is_relaxed(&self) -> bool {
        self.effects.is_relaxed
    }

    /// Counts rows that a condition discarded.
    pub fn filtered(&mut self, rows: usize) {
        self.effects.ledger.filtered += rows as u64;
    }

    /// Keeps a late or bad record, with the next checkpoint.
    pub fn reject(&mut self, letter: DeadLetter) {
        match letter.kind {
            Kind::Late => self.effects.ledger.late += 1,
            Kind::Bad => self.effects.ledger.bad += 1,
        }
        self.effects.dead_letters.push(letter);
    }

    /// Says, for the job's status only, which event time the operator's next result waits for, if any.
    pub fn waits_for(&mut self, event_time: Option<i64>) {
        self.effects.waits_for = Some(event_time);
    }

    /// Asks for an epoch to end once the wall clock reaches `wall`, even if no input comes. Ask again at every tick.
    pub fn wake_at(&mut self, wall: i64) {
        self.effects.wake_at = Some(self.effects.wake_at.map_or(wall, |earlier| earlier.min(wall)));
    }
}
