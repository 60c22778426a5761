//! An operator, with what the engine does for it: restoring, saving, measuring, spilling and reading its state.

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;

use super::Packet;
use super::checkpointer::Message;
use super::dataflow::Local;
use super::erased::AnyOperator;
use super::timeline::{Phase, Step};
use super::worker::Mail;
use crate::checkpoint::{Manifest, StoredState};
use crate::operator::{Effects, ThreadId};
use crate::state::{Changes, Entry, KeyGroup, State};
use crate::time::{Clocks, Epoch};

/// Measuring walks every pane, which is too much for every epoch.
const MEASURE_EVERY: Epoch = 64;
/// What a loaded entry costs beyond its bytes.
const ENTRY_OVERHEAD_BYTES: usize = 64;

pub struct Runner {
    logic: Box<dyn AnyOperator>,
    node: usize,
    local: Rc<Local>,
    clocks: Clocks,
    /// The checkpoint that changes now belong to. There is none after the last, or in a job that takes none.
    checkpoint: Option<u64>,
    /// For each piece of state: its name, and the changes that have been recorded and not sent.
    pieces: Vec<(String, Changes)>,
    /// The input since the state was last measured.
    unmeasured_bytes: usize,
    /// What it held in memory then.
    pub bytes: u64,
    pub is_paused: bool,
}

fn no_changes(thread: ThreadId) -> Changes {
    Changes::without((thread.index > 0).then_some(KeyGroup::BROADCAST))
}

/// Fills a piece of state from the checkpoint, through the disk if it does not fit.
fn load(state: &mut dyn State, name: &str, stored: &StoredState, local: &Local) {
    let (state, mut unmeasured) = (RefCell::new(state), 0);
    let is_ours = |entry: &Entry<'_>| state.borrow().restores(entry, local.thread);
    let loaded = stored.entries(name, is_ours, |entry| {
        let state = &mut **state.borrow_mut();
        state.load(entry);
        unmeasured += entry.key.len() + entry.value.len() + ENTRY_OVERHEAD_BYTES;
        if let Some(governor) = local.governor.as_ref().filter(|governor| governor.is_due(unmeasured)) {
            unmeasured = 0;
            if governor.must_spill_loaded(state.spillable_bytes()) {
                state.spill(&governor.store);
            }
        }
    });
    loaded.unwrap_or_else(|error| error.raise());
    local.governor.iter().for_each(|governor| governor.loaded(state.borrow().bytes()));
}

impl Runner {
    pub fn new(
        mut logic: Box<dyn AnyOperator>,
        node: usize,
        local: Rc<Local>,
        restored: &Manifest,
        stored: &StoredState,
    ) -> Self {
        let (declared, clocks, mut pieces) = (&local.worker.nodes[node], restored.clocks, Vec::new());
        logic.state(&mut |state| {
            let name = format!("{}#{}", declared.name, pieces.len() + 1);
            // State that meant something else has been given up.
            if restored.operators.get(&declared.name) == declared.signature() {
                load(state, &name, stored, &local);
            }
            pieces.push((name, no_changes(local.thread)));
        });
        logic.restored(&clocks);
        let checkpoint = local.saves_state.then_some(restored.number + 1);
        Self { logic, node, local, clocks, checkpoint, pieces, unmeasured_bytes: 0, bytes: 0, is_paused: false }
    }

    pub fn local(&self) -> &Local {
        &self.local
    }

    fn run(
        &mut self,
        epoch: Epoch,
        rows: usize,
        call: impl FnOnce(&mut dyn AnyOperator, &mut Effects, Clocks),
    ) -> Vec<Packet> {
        self.local.run(self.node, epoch, rows, |effects| {
            effects.room_bytes = self.local.governor.as_ref().map(|governor| governor.room_bytes());
            effects.is_relaxed = self.local.pace.is_relaxed();
            call(&mut *self.logic, effects, self.clocks);
            self.is_paused = effects.is_paused;
        })
    }

    pub fn accept(&mut self, epoch: Epoch, port: usize, packet: Packet) -> Vec<Packet> {
        self.unmeasured_bytes += self.local.governor.as_ref().map_or(0, |_| packet.bytes());
        let output =
            self.run(epoch, packet.rows(), |logic, effects, clocks| logic.accept(port, packet, effects, clocks));
        // Some operators only queue their input, so it goes on counting until the epoch ends.
        if self.is_due_for_measuring() {
            self.measure();
        }
        output
    }

    /// Unless that leaves it paused, this is the last call for the step.
    pub fn end_epoch(&mut self, step: &Step) -> Vec<Packet> {
        let epoch = step.tick.epoch;
        let output = self.run(epoch, 0, |logic, effects, clocks| logic.end_epoch(&step.tick, effects, clocks));
        if self.is_paused {
            self.measure();
            return output;
        }
        self.clocks = step.tick.clocks;
        for read in step.reads.iter().filter(|read| read.node == self.node) {
            let answer = self.logic.answer(&read.request).into();
            self.local.worker.post(read.worker, Mail::Answer { id: read.id, answer });
        }
        // Users' values are measured when they are saved, and so under a limit must be even if nothing keeps them.
        let is_measured_by_saving =
            self.local.governor.is_some() && !self.local.saves_state && step.tick.batch.is_some();
        if step.checkpoint {
            self.logic.checkpoint(step.number, step.phase != Phase::Reading);
        }
        if (step.checkpoint && self.checkpoint.is_some()) || is_measured_by_saving {
            self.for_each_piece(false, |state, changes, thread| {
                state.save(changes, thread);
                true
            });
        }
        if step.checkpoint {
            self.checkpoint = self.checkpoint.map(|number| number + 1).filter(|_| step.phase == Phase::Reading);
        }
        let has_grown = self.local.governor.is_some() && (step.tick.cut || step.tick.batch.is_some());
        if step.checkpoint || epoch.is_multiple_of(MEASURE_EVERY) || has_grown || self.is_due_for_measuring() {
            self.measure();
            self.unmeasured_bytes = 0;
        }
        output
    }

    /// Returns whether there was anything to save.
    pub fn save_early(&mut self) -> bool {
        let mut has_saved = false;
        if self.checkpoint.is_some() && !self.pieces.is_empty() {
            self.for_each_piece(false, |state, changes, _| {
                has_saved |= state.save_early(changes);
                false
            });
        }
        has_saved
    }

    /// Lets each piece of state record changes, and sends them on: all if `record` says so, or else whole sections.
    /// With `is_urgent`, input waits while too many of them do.
    fn for_each_piece(
        &mut self,
        is_urgent: bool,
        mut record: impl FnMut(&mut dyn State, &mut Changes, ThreadId) -> bool,
    ) {
        let (mut pieces, Local { worker, thread, .. }) = (self.pieces.iter_mut(), &*self.local);
        self.logic.state(&mut |state| {
            let (name, changes) = pieces.next().expect("an operator always shows the same pieces");
            let mut sections = Vec::new();
            if record(state, changes, *thread) {
                std::mem::replace(changes, no_changes(*thread)).finish(name, &mut sections);
            } else {
                sections.extend(changes.take_full(name).into_iter().flatten());
            }
            if let Some(number) = self.checkpoint.filter(|_| !sections.is_empty()) {
                let backlog = if is_urgent { sections.iter().map(Bytes::len).sum() } else { 0 };
                worker.intake.add_backlog(backlog);
                let _ = worker.checkpointer.send(Message::State { number, sections, backlog });
            }
        });
    }

    fn is_due_for_measuring(&self) -> bool {
        self.local.governor.as_ref().is_some_and(|governor| governor.is_due(self.unmeasured_bytes))
    }

    fn measure(&mut self) {
        let local = Rc::clone(&self.local);
        let (mut bytes, mut spillable) = (0, 0);
        self.logic.state(&mut |state| {
            bytes += state.bytes();
            spillable += local.governor.as_ref().map_or(0, |_| state.spillable_bytes());
        });
        if let Some(governor) = &local.governor
            && governor.must_spill(self.node, bytes, spillable, &local.worker)
        {
            let least = spillable / (4 * self.pieces.len());
            (bytes, spillable) = (0, 0);
            self.for_each_piece(true, |state, changes, thread| {
                let is_worth_it = state.spillable_bytes() > least;
                if is_worth_it {
                    state.save(changes, thread);
                    state.spill(&governor.store);
                }
                (bytes, spillable) = (bytes + state.bytes(), spillable + state.spillable_bytes());
                is_worth_it
            });
            governor.note(self.node, bytes, spillable);
        }
        self.bytes = bytes as u64;
        local.worker.metrics.set_state_bytes(self.node, local.lane(), self.bytes);
    }
}
