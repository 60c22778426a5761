//! A spout's turn: hear verdicts, time trees out, ask for tuples.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::trees::{Report, SWEEPS, Verdict};
use super::troubles::{Restarts, dispose, guard};
use super::{Orders, Standing, Task};
use crate::{Context, Result, Spout, SpoutCollector};

const IDLE_PAUSE_MIN: Duration = Duration::from_millis(1);
const IDLE_PAUSE_MAX: Duration = Duration::from_millis(50);
/// In one turn. Bolts take all that they find, so this keeps the tuples in flight within the processor's cache.
const CALLS_MAX: usize = 64;
/// Bounds a task's trees where the user has not.
const PENDING_MAX: usize = 1 << 20;

pub struct SpoutTask<S: Spout> {
    context: Context,
    make: Arc<dyn Fn() -> S + Send + Sync>,
    spout: Option<S>,
    out: SpoutCollector<S::Id>,
    restarts: Restarts,
    is_active: bool,
    reports: Vec<Report>,
    next_sweep: Option<Duration>,
    idle_since: Option<Duration>,
}

impl<S: Spout> SpoutTask<S> {
    pub fn new(context: Context, make: Arc<dyn Fn() -> S + Send + Sync>) -> Self {
        Self {
            out: SpoutCollector::new(context.clone()),
            context,
            make,
            spout: None,
            restarts: Restarts::default(),
            is_active: false,
            reports: Vec::new(),
            next_sweep: None,
            idle_since: None,
        }
    }

    fn track(&mut self, now: Duration) {
        let (shared, trees) = (&self.context.shared, &mut self.out.trees);
        let is_sweep_due = self.next_sweep.take_if(|due| *due <= now).is_some();
        self.context.slot().inbox.take_reports(&mut self.reports);
        trees.now_nanos = now.as_nanos() as u64;
        self.reports.drain(..).for_each(|report| trees.hear(report));
        self.context.slot().counters.latency_nanos.add(std::mem::take(&mut trees.latency_nanos));
        if is_sweep_due {
            trees.sweep();
            shared.visit_waiting(|root| {
                if root.task() == self.context.task {
                    trees.hear(Report::Alive(root));
                }
            });
        }
    }

    fn run(&mut self, spout: &mut S, orders: Orders, calls: &mut usize) -> Result {
        if self.is_active != orders.is_active {
            self.is_active = orders.is_active;
            if self.is_active { spout.activate(&mut self.out) } else { spout.deactivate(&mut self.out) }?;
        }
        if self.context.slot().take_alarm(orders.now) {
            (self.out.paused_until, self.out.is_finished) = (Duration::ZERO, false);
        }
        self.tell_verdicts(spout, calls)?;
        for _ in 0..orders.budget.min(CALLS_MAX) {
            if !self.wants_tuples() || self.out.paused_until > orders.now {
                break;
            }
            let emitted = self.out.emitted;
            *calls += 1;
            spout.next_tuple(&mut self.out)?;
            self.restarts.went_well();
            self.pace(self.out.emitted > emitted, orders.now);
            self.tell_verdicts(spout, calls)?;
            if self.context.slot().is_slow.load(Relaxed) {
                break;
            }
        }
        Ok(())
    }

    /// Verdicts that these calls bring about wait for the next round, so that a turn always ends.
    fn tell_verdicts(&mut self, spout: &mut S, calls: &mut usize) -> Result {
        let counters = &self.context.slot().counters;
        for _ in 0..self.out.trees.verdicts.len() {
            *calls += 1;
            match self.out.trees.verdicts.pop_front() {
                Some(Verdict::Ack(id)) => {
                    counters.acked.add(1);
                    spout.ack(id, &mut self.out)?;
                }
                Some(Verdict::Fail { id, has_timed_out }) => {
                    counters.failed.add(1);
                    (self.out.is_finished, self.out.has_timed_out) = (false, has_timed_out);
                    spout.fail(id, &mut self.out)?;
                }
                None => break,
            }
        }
        Ok(())
    }

    fn is_at_pending_max(&self) -> bool {
        self.out.pending() >= self.context.component().pending_max.unwrap_or(PENDING_MAX)
    }

    fn wants_tuples(&self) -> bool {
        self.is_active && !self.out.is_finished && !self.is_at_pending_max() && !self.context.slot().is_stalled()
    }

    /// Pauses a spout that has nothing, unless it has paused itself.
    fn pace(&mut self, has_emitted: bool, now: Duration) {
        if has_emitted {
            self.idle_since = None;
        }
        // On a virtual clock every call takes a moment, or an endless spout would keep the time from moving.
        if self.out.paused_until > now || has_emitted && !self.context.shared.clock.is_virtual() {
            return;
        }
        let idle = now - *self.idle_since.get_or_insert(now);
        let pause = (idle / 8).clamp(IDLE_PAUSE_MIN, IDLE_PAUSE_MAX);
        // Spouts that have long been idle all wake together.
        let early = if pause == IDLE_PAUSE_MAX { now.as_nanos() % pause.as_nanos() } else { 0 };
        self.out.paused_until = now + pause - Duration::from_nanos(early as u64);
    }
}

impl<S: Spout> Task for SpoutTask<S> {
    fn turn(&mut self, orders: Orders) -> Standing {
        let (emitted, mut calls) = (self.out.emitted, 0);
        self.track(orders.now);
        let open = || {
            let mut spout = (self.make)();
            spout.open(&self.context).map(|()| spout)
        };
        if let Some(mut spout) = self.spout.take().or_else(|| self.restarts.start(&self.context, orders.now, open)) {
            match guard(|| self.run(&mut spout, orders, &mut calls)) {
                Ok(()) => self.spout = Some(spout),
                Err(error) => {
                    self.restarts.crashed(&self.context, &error);
                    dispose(&self.context, Some(spout), |_| Ok(()));
                    self.out.trees.clear();
                    (self.is_active, self.out.is_finished) = (false, false);
                }
            }
        }
        let (shared, slot) = (&self.context.shared, self.context.slot());
        slot.outlet.lock().flush(shared);
        slot.pending_at_max.store(if self.is_at_pending_max() { self.out.pending() } else { 0 }, Relaxed);
        if self.next_sweep.is_none() && self.out.pending() > 0 {
            self.next_sweep = shared.plan.timeout.map(|timeout| shared.clock.now() + timeout / SWEEPS);
        }
        let has_verdicts = !self.out.trees.verdicts.is_empty();
        let asking = self.wants_tuples().then_some(self.out.paused_until);
        let wishes = [asking, has_verdicts.then_some(orders.now), self.next_sweep, slot.alarm()];
        Standing {
            next_turn: if self.spout.is_some() { wishes.into_iter().flatten().min() } else { Some(self.restarts.due) },
            calls,
            is_working: !self.out.is_finished,
            is_busy: false,
            is_unsettled: has_verdicts || self.out.pending() > 0,
            brought_input: self.out.emitted > emitted,
        }
    }

    fn close(&mut self, is_orderly: bool) {
        dispose(&self.context, self.spout.take(), |spout| if is_orderly { spout.close() } else { Ok(()) });
    }
}
