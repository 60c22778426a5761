//! Gives a windowed bolt's tuples their times: from the clock, or from a field and in the order of a watermark.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use downpour_engine::dead_letter::Kind;

use super::frames::{Frames, millis};
use super::{Window, WindowedBolt};
use crate::runtime::clock::NEVER;
use crate::{Bolt, Collector, Context, Declarer, Result, Tuple, Value, values};

pub struct Windowed<B> {
    window: Window,
    frames: Frames<B>,
    /// The wall clock in milliseconds, and the topology's clock, at the start. Windows follow the steady one.
    started: (i64, Duration),
    /// By timestamp and arrival, the tuples that the watermark has not reached.
    early: BTreeMap<(i64, u64), Tuple>,
    arrivals: u64,
    /// Each input stream's highest timestamp.
    highest: Vec<Option<i64>>,
    watermark: i64,
    next_watermark: Duration,
    /// When to next keep the held tuples from timing out, and how many had arrived at the last time.
    next_renewal: (Duration, u64),
    /// The time that the task has been asked to wake at.
    alarm: Duration,
}

impl<B: WindowedBolt> Windowed<B> {
    pub fn new(window: Window, bolt: B) -> Self {
        Self {
            window,
            frames: Frames::new(bolt),
            started: (0, Duration::ZERO),
            early: BTreeMap::new(),
            arrivals: 0,
            highest: Vec::new(),
            watermark: i64::MIN,
            next_watermark: NEVER,
            next_renewal: (NEVER, 0),
            alarm: NEVER,
        }
    }

    fn wall(&self, now: Duration) -> i64 {
        self.started.0 + millis(now - self.started.1)
    }

    fn take_stamped(&mut self, input: Tuple, time: i64, out: &mut Collector) -> Result {
        if time < self.watermark || self.frames.has_passed(time) {
            match &self.window.late_stream {
                Some(stream) => {
                    out.emit_on(stream, [&input], values![Value::List(input.values().to_vec().into())])?;
                    out.ack(input);
                }
                None => out.set_aside(input, Kind::Late, format!("the watermark was at {}", self.watermark)),
            }
            return Ok(());
        }
        let inputs = out.context().component().inputs();
        if let Some(index) = inputs.iter().position(|known| std::ptr::eq(known.stream(), input.stream)) {
            self.highest[index] = self.highest[index].max(Some(time));
        }
        self.early.insert((time, self.arrivals), input);
        Ok(())
    }

    /// Passes on the tuples up to a time, in order.
    fn release(&mut self, through: i64, out: &mut Collector) -> Result {
        while let Some(first) = self.early.first_entry().filter(|first| first.key().0 <= through) {
            let ((time, _), tuple) = first.remove_entry();
            self.frames.add(tuple, time, out)?;
        }
        Ok(())
    }

    fn move_watermark(&mut self, out: &mut Collector) -> Result {
        let Some(least) = self.highest.iter().copied().min().flatten() else { return Ok(()) };
        self.watermark = self.watermark.max(least.saturating_sub(millis(self.window.lag)));
        self.release(self.watermark, out)?;
        self.frames.advance(self.watermark, out)
    }

    /// A replay of a tuple that a window still holds would be counted twice.
    fn renew(&mut self, out: &mut Collector) {
        let held = self.frames.tuples.iter().chain(self.early.values()).filter(|tuple| !tuple.edges.is_empty());
        let held = held.inspect(|tuple| out.reset_timeout(tuple)).count();
        let pending_max = out.context().components().iter().filter_map(|component| component.pending_max).min();
        let is_stuck = self.next_renewal.1 == self.arrivals && pending_max.is_some_and(|limit| held >= limit);
        if is_stuck && self.window.timestamp_field.is_some() {
            let key = crate::config::PENDING_MAX;
            out.context().report_error(format!("its windows hold {held} tuples and may be waiting for {key}"));
        }
    }

    fn set_alarm(&mut self, context: &Context, now: Duration) {
        let on_the_clock = self.frames.next_due().filter(|_| self.window.timestamp_field.is_none());
        let due = on_the_clock.map(|due| Duration::from_millis(due.saturating_sub(self.started.0).max(0) as u64));
        let due = due.map_or(NEVER, |due| self.started.1 + due).min(self.next_watermark).min(self.next_renewal.0);
        if due < self.alarm {
            self.alarm = due;
            context.wake_after(due.saturating_sub(now));
        }
    }
}

impl<B: WindowedBolt> Bolt for Windowed<B> {
    fn declare(&self, declarer: &mut Declarer) {
        self.frames.bolt.declare(declarer);
        self.window.late_stream.iter().for_each(|stream| _ = declarer.stream(stream, ["late_tuple"]));
    }

    fn prepare(&mut self, context: &Context) -> Result {
        let now = context.shared.clock.now();
        self.window = self.window.configured(context.config())?;
        self.started = (millis(context.now().duration_since(SystemTime::UNIX_EPOCH)?), now);
        self.highest = vec![None; context.component().inputs().len()];
        let has_event_time = self.window.timestamp_field.is_some();
        self.frames.shape(self.window.length, self.window.slide, (!has_event_time).then_some(self.started.0));
        if has_event_time {
            self.next_watermark = now.saturating_add(self.window.watermark_interval);
        }
        self.next_renewal.0 = context.shared.plan.timeout.map_or(NEVER, |timeout| now + timeout / 2);
        self.set_alarm(context, now);
        self.frames.bolt.prepare(context)
    }

    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        if input.is_tick() {
            return Ok(());
        }
        self.arrivals += 1;
        match self.window.timestamp_field.as_deref().map(|field| input.get::<i64>(field)) {
            Some(Ok(time)) => self.take_stamped(input, time, out)?,
            Some(Err(error)) => out.reject(input, error),
            None => {
                let now = out.context().shared.clock.now();
                // What arrives in the millisecond at which a window ends belongs to the next.
                self.frames.add(input, self.wall(now) + i64::from(self.frames.slides_by_time()), out)?;
                self.set_alarm(out.context(), now);
            }
        }
        Ok(())
    }

    fn woken(&mut self, out: &mut Collector) -> Result {
        let now = out.context().shared.clock.now();
        if self.window.timestamp_field.is_none() {
            self.frames.advance(self.wall(now), out)?;
        } else if self.next_watermark <= now {
            self.next_watermark = now.saturating_add(self.window.watermark_interval);
            self.move_watermark(out)?;
        }
        if let Some(timeout) = out.context().shared.plan.timeout.filter(|_| self.next_renewal.0 <= now) {
            self.renew(out);
            self.next_renewal = (now + timeout / 2, self.arrivals);
        }
        self.alarm = NEVER;
        self.set_alarm(out.context(), now);
        Ok(())
    }

    fn end_of_input(&mut self, out: &mut Collector) -> Result {
        self.release(i64::MAX, out)?;
        self.watermark = i64::MIN;
        self.highest.fill(None);
        self.frames.close(out)
    }

    fn cleanup(&mut self) -> Result {
        self.frames.bolt.cleanup()
    }
}
