//! Drives one sink, off the Timely threads.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use super::erased::{AnyOperator, AnySink, Kind};
use super::intake::ITEM_OVERHEAD_BYTES;
use super::{Packet, Worker, checkpointer};
use crate::checkpoint::Unpublished;
use crate::metrics::Ledger;
use crate::operator::Effects;
use crate::time::{Clocks, Tick};
use crate::{Guarantee, Result};

/// While a checkpoint is overdue, as when its storage is away, more output than this pauses the sources.
const UNSAVED_BYTES_MAX: usize = 128 << 20;

pub enum Message {
    /// Output that belongs to a checkpoint.
    Write(u64, Packet),
    /// One thread has sent all of its output for a checkpoint, which may be the last.
    Barrier(u64, bool),
    /// A checkpoint is durable.
    Commit(u64),
    Exit,
}

/// The sink's place in the dataflow, on one thread.
pub struct Sender {
    pub worker: Arc<Worker>,
    pub sink: usize,
    pub checkpoint: u64,
}

impl AnyOperator for Sender {
    fn accept(&mut self, _: usize, packet: Packet, effects: &mut Effects, _: Clocks) {
        effects.ledger.written += packet.rows() as u64;
        self.worker.intake.add_backlog(packet.bytes() + ITEM_OVERHEAD_BYTES);
        let _ = self.worker.sinks[self.sink].send(Message::Write(self.checkpoint, packet));
    }

    fn end_epoch(&mut self, _: &Tick, _: &mut Effects, _: Clocks) {}

    fn checkpoint(&mut self, number: u64, is_last: bool) {
        self.checkpoint = number + 1;
        let _ = self.worker.sinks[self.sink].send(Message::Barrier(number, is_last));
    }
}

/// The output since the last durable checkpoint, which a sink may be keeping in memory.
struct Unsaved {
    since: Instant,
    bytes: usize,
    /// What stays in the backlog until the next checkpoint, and so holds the sources back.
    held_bytes: usize,
}

impl Unsaved {
    fn new() -> Self {
        Self { since: Instant::now(), bytes: 0, held_bytes: 0 }
    }

    fn add(&mut self, bytes: usize, worker: &Worker) {
        self.bytes += bytes;
        if self.bytes <= UNSAVED_BYTES_MAX || self.since.elapsed() <= worker.checkpoint_overdue_after {
            return worker.intake.remove_backlog(bytes);
        }
        // A backlog also stops the timer that would end a batch.
        if self.held_bytes == 0 {
            worker.intake.request_checkpoint();
        }
        self.held_bytes += bytes;
        worker.intake.hold_backlog(bytes);
    }
}

/// Serves the sink called `name`, whose first checkpoint is `next`.
pub fn run(
    worker: &Worker,
    name: &str,
    mut sink: Box<dyn AnySink>,
    mut next: u64,
    inbox: &Receiver<Message>,
) -> Result<()> {
    let mut unpublished = Unpublished::default();
    let (mut barriers, mut unsaved) = (0, Unsaved::new());
    // What threads that have passed the barrier send while others have not.
    let (mut early, mut again) = (VecDeque::new(), VecDeque::new());
    let node = worker.nodes.iter().position(|node| node.name == name && matches!(node.kind, Kind::Sink { .. }));
    let keep_rejected = |sink: &mut dyn AnySink, number| {
        let letters = sink.rejected();
        if !letters.is_empty() {
            let ledger = Ledger { bad: letters.len() as u64, ..Ledger::default() };
            worker.metrics.refused_by_sink(node.expect("the sink is in the graph"), &letters);
            worker.keep(number, letters, ledger);
            worker.dirty.store(true, Ordering::Relaxed);
        }
    };
    loop {
        keep_rejected(&mut *sink, next);
        let message = match again.pop_front().or_else(|| inbox.try_recv().ok()) {
            Some(message) => message,
            None if worker.is_exiting() => Message::Exit,
            None => {
                sink.flush()?;
                keep_rejected(&mut *sink, next);
                let before_due = sink.due().and_then(|due| {
                    let waited = inbox.recv_timeout(due.saturating_duration_since(Instant::now()));
                    waited.inspect_err(|_| worker.intake.stir()).ok()
                });
                before_due.unwrap_or_else(|| inbox.recv().unwrap_or(Message::Exit))
            }
        };
        match message {
            Message::Exit => return Ok(()),
            _ if worker.is_exiting() => return Ok(()),
            Message::Write(number, _) | Message::Barrier(number, _) if number > next => early.push_back(message),
            Message::Write(_, packet) => {
                let bytes = packet.bytes() + ITEM_OVERHEAD_BYTES;
                sink.write(packet)?;
                unsaved.add(bytes, worker);
                if worker.hurries_first_output.swap(false, Ordering::Relaxed) || sink.is_full() {
                    worker.hurry_checkpoint();
                }
            }
            Message::Barrier(number, is_last) => {
                barriers += 1;
                if barriers == worker.threads {
                    if is_last {
                        sink.ending();
                    }
                    let prepared = unpublished.add(number, sink.prepare(number)?);
                    keep_rejected(&mut *sink, number);
                    let _ = worker.checkpointer.send(checkpointer::Message::Prepared {
                        number,
                        sink: name.into(),
                        prepared,
                    });
                    (barriers, next) = (0, next + 1);
                    early.append(&mut again);
                    std::mem::swap(&mut early, &mut again);
                }
            }
            Message::Commit(number) => {
                unpublished.publish(number, |prepared| {
                    sink.commit(prepared)?;
                    if sink.guarantee() == Guarantee::AtLeastOnce {
                        let _ = worker.checkpointer.send(checkpointer::Message::Delivered);
                    }
                    Ok(())
                })?;
                keep_rejected(&mut *sink, next);
                worker.intake.release_backlog(std::mem::replace(&mut unsaved, Unsaved::new()).held_bytes);
                let _ = worker.checkpointer.send(checkpointer::Message::Published(number));
            }
        }
    }
}
