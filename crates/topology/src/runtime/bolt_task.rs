//! A bolt's turn: take a batch, execute it, hand changes to the journal.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::troubles::{Restarts, dispose, fail_job, guard};
use super::{Orders, Standing, Task};
use crate::tuple::{Salvage, TICKS};
use crate::{Bolt, Collector, Context, Error, Failed, Load, Result, Tuple, Value, values};

/// How long changes and held acks gather before they go to the journal.
const JOURNAL_INTERVAL: Duration = Duration::from_millis(50);
/// Several workers end only at a moment when no tuple is between them, so quicker ticks slow down as they drain.
const DRAINING_TICK_MIN: Duration = Duration::from_millis(200);

pub struct BoltTask<B> {
    context: Context,
    make: Arc<dyn Fn() -> B + Send + Sync>,
    bolt: Option<B>,
    out: Collector,
    restarts: Restarts,
    batch: VecDeque<Tuple>,
    /// Numbers the calls of `execute`, to tell the tuple that caused a crash from those that the bolt just held.
    call: u32,
    next_tick: Option<Duration>,
    has_tick_queued: bool,
    owes_end_of_input: bool,
    journal_due: Option<Duration>,
    txid: i64,
    /// What has gone to the journal and is not durable yet, each with its page.
    unsaved: VecDeque<(i64, u64)>,
}

impl<B: Bolt> BoltTask<B> {
    pub fn new(context: Context, make: Arc<dyn Fn() -> B + Send + Sync>) -> Self {
        Self {
            out: Collector::new(context.clone(), true),
            next_tick: context.component().tick.map(|interval| context.shared.clock.now() + interval),
            context,
            make,
            bolt: None,
            restarts: Restarts::default(),
            batch: VecDeque::new(),
            call: 0,
            has_tick_queued: false,
            owes_end_of_input: false,
            journal_due: None,
            txid: 0,
            unsaved: VecDeque::new(),
        }
    }

    /// Ticks do not pile up behind a bolt that is slow.
    fn tick(&mut self, Orders { now, is_draining, .. }: Orders) {
        let Some((due, interval)) = self.next_tick.zip(self.context.component().tick) else { return };
        if due > now {
            return;
        }
        let must_leave_lulls = is_draining && self.context.shared.has_peers();
        let pause = if must_leave_lulls { interval.max(DRAINING_TICK_MIN) } else { interval };
        self.next_tick = Some(if due + pause > now { due + pause } else { now + pause });
        if !std::mem::replace(&mut self.has_tick_queued, true) {
            let is_whole = interval.subsec_nanos() == 0;
            let seconds = if is_whole { Value::from(interval.as_secs()) } else { interval.as_secs_f64().into() };
            self.context.slot().inbox.push_tick(Tuple::new(values![seconds], &TICKS, -1, Default::default()));
        }
    }

    /// An error comes with the number of the call of `execute` that caused it, or 0.
    fn run(&mut self, bolt: &mut B, orders: Orders, dropped: &Salvage, calls: &mut usize) -> Result<(), (Error, u32)> {
        let (shared, slot) = (&*self.context.shared, self.context.slot());
        if slot.take_alarm(orders.now) {
            *calls += 1;
            guard(|| bolt.woken(&mut self.out)).map_err(|error| (error, 0))?;
        }
        if std::mem::take(&mut self.owes_end_of_input) {
            guard(|| bolt.end_of_input(&mut self.out)).map_err(|error| (error, 0))?;
        }
        if self.batch.is_empty() && !slot.is_stalled() {
            shared.take_batch(self.context.task, &mut self.batch);
        }
        let mut executed = 0;
        let result = guard(|| {
            while executed < orders.budget && !slot.is_stalled() && bolt.load().takes_input() {
                let Some(mut input) = self.batch.pop_front() else { break };
                dropped.discard();
                self.call = self.call.wrapping_add(1).max(1);
                input.call = self.call;
                self.has_tick_queued &= !input.is_tick();
                slot.progress.store(slot.progress.load(Relaxed) + 1, Relaxed);
                executed += 1;
                bolt.execute(input, &mut self.out)?;
                self.restarts.went_well();
                if slot.is_slow.load(Relaxed) {
                    break;
                }
            }
            Ok(())
        });
        *calls += executed;
        slot.counters.executed.add(executed as u64);
        result.map_err(|error| (error, self.call))
    }

    fn recover(&mut self, bolt: B, error: &Error, call: u32, dropped: &Salvage) {
        if error.is::<Failed>() {
            self.bolt = Some(bolt);
            return dropped.take().into_iter().for_each(|tuple| self.out.fail(tuple));
        }
        self.restarts.crashed(&self.context, error);
        dispose(&self.context, Some(bolt), |_| Ok(()));
        let (culprit, others): (Vec<_>, Vec<_>) = dropped.take().into_iter().partition(|tuple| tuple.call == call);
        self.out.blame(culprit, error);
        others.into_iter().for_each(|tuple| self.out.fail(tuple));
    }

    /// Sends the turn's output on, and returns whether anything is still to go to the journal.
    fn finish_turn(&mut self, now: Duration, is_urgent: bool) -> bool {
        let (shared, slot) = (&*self.context.shared, self.context.slot());
        let mut outlet = slot.outlet.lock();
        outlet.flush(shared);
        if outlet.held.is_empty() && !slot.state.get().is_some_and(|state| state.has_changes()) {
            return false;
        }
        let due = *self.journal_due.get_or_insert(now + JOURNAL_INTERVAL);
        if due > now && !is_urgent && shared.journal.is_durable() {
            return true;
        }
        self.journal_due = None;
        let acks = std::mem::take(&mut outlet.held);
        drop(outlet);
        self.txid = downpour_engine::time::now().max(self.txid + 1);
        let changes = guard(|| {
            self.bolt.iter_mut().try_for_each(|bolt| bolt.before_checkpoint(self.txid))?;
            slot.state.get().map_or(Ok(Vec::new()), |state| state.take_changes())
        });
        match changes {
            Ok(changes) => self.unsaved.push_back((self.txid, shared.write_journal(self.context.task, changes, acks))),
            Err(error) => fail_job(&self.context, format!("its state cannot be stored: {error}").into()),
        }
        false
    }

    fn tell_of_checkpoints(&mut self) {
        while let Some((txid, _)) = self.unsaved.pop_front_if(|(_, page)| self.context.shared.journal.has_saved(*page))
        {
            if let Err(error) = guard(|| self.bolt.iter_mut().try_for_each(|bolt| bolt.after_checkpoint(txid))) {
                fail_job(&self.context, error);
            }
        }
    }
}

impl<B: Bolt> Task for BoltTask<B> {
    fn turn(&mut self, mut orders: Orders) -> Standing {
        let (now, mut calls) = (orders.now, 0);
        self.owes_end_of_input |= orders.is_end_of_input;
        self.tick(orders);
        let is_journal_full = self.context.shared.journal.is_full();
        if is_journal_full {
            orders.budget = 0;
        }
        let prepare = || {
            let mut bolt = (self.make)();
            bolt.prepare(&self.context).map(|()| bolt)
        };
        if let Some(mut bolt) = self.bolt.take().or_else(|| self.restarts.start(&self.context, now, prepare)) {
            let dropped = Salvage::start();
            match self.run(&mut bolt, orders, &dropped, &mut calls) {
                Ok(()) => self.bolt = Some(bolt),
                Err((error, call)) => self.recover(bolt, &error, call, &dropped),
            }
        }
        let is_unsettled = self.finish_turn(now, orders.is_draining);
        self.tell_of_checkpoints();
        let saved_by = (!self.unsaved.is_empty()).then_some(now + JOURNAL_INTERVAL);

        let slot = self.context.slot();
        let load = self.bolt.as_ref().map_or(Load::Paused, |bolt| guard(|| Ok(bolt.load())).unwrap_or(Load::Idle));
        let has_input = !self.batch.is_empty() || !slot.inbox.is_empty();
        let can_go_on = has_input && load.takes_input() && !slot.is_stalled();
        let going_on = can_go_on.then(|| if is_journal_full { now + JOURNAL_INTERVAL } else { now });
        let alarm = if self.bolt.is_some() { slot.alarm() } else { Some(self.restarts.due) };
        Standing {
            next_turn: [going_on, alarm, self.next_tick, self.journal_due, saved_by].into_iter().flatten().min(),
            calls,
            is_working: has_input || load != Load::Idle,
            is_busy: matches!(load, Load::Busy | Load::Full),
            is_unsettled,
            brought_input: false,
        }
    }

    fn close(&mut self, is_orderly: bool) {
        if is_orderly {
            self.finish_turn(Duration::ZERO, true);
            self.tell_of_checkpoints();
        }
        dispose(&self.context, self.bolt.take(), |bolt| if is_orderly { bolt.cleanup() } else { Ok(()) });
    }
}
