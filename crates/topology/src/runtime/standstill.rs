//! Notices spouts that are at their limit of pending tuples and wait for acks that only a checkpoint releases.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Shared;

/// A bolt that has taken no tuple for this long is not waited for.
const PATIENCE: Duration = Duration::from_millis(45);
const RECURS_WITHIN: Duration = Duration::from_millis(250);

pub struct Standstill {
    /// By all bolts, and when that was seen to change or a checkpoint was last asked for.
    executed: u64,
    since: Instant,
    has_asked: bool,
    /// When the journal last had most of the acks that spouts waited for.
    starved_at: Option<Instant>,
}

impl Standstill {
    pub fn new() -> Self {
        Self { executed: 0, since: Instant::now(), has_asked: false, starved_at: None }
    }

    /// Whether the next one is worth looking out for.
    pub fn is_recurring(&self) -> bool {
        self.starved_at.is_some_and(|at| at.elapsed() < RECURS_WITHIN)
    }

    pub fn needs_checkpoint(&mut self, shared: &Shared) -> bool {
        let slots = || shared.plan.components.iter().flat_map(|it| it.tasks()).map(|task| shared.slot(task));
        let (executed, now) = (slots().map(|slot| slot.counters.executed.get()).sum(), Instant::now());
        if std::mem::replace(&mut self.executed, executed) != executed {
            (self.since, self.has_asked) = (now, false);
            return false;
        }
        let pending: usize = slots().map(|slot| slot.pending_at_max.load(Relaxed)).sum();
        let held = if pending > 0 { shared.journal.held_acks() } else { 0 };
        // With fewer, a slow bolt may have the rest, and each of its tuples would get a checkpoint of its own.
        let is_starved = held > 0 && held * 2 >= pending;
        self.starved_at = is_starved.then_some(now).or(self.starved_at);
        let is_needed = (is_starved && !self.has_asked) || (held > 0 && now - self.since >= PATIENCE);
        if is_needed {
            (self.since, self.has_asked) = (now, true);
        }
        is_needed
    }
}
