//! Cuts tuples that come in the order of their times into windows. A window of time is (end − length, end].

use std::collections::VecDeque;
use std::time::Duration;

use super::{Extent, TupleWindow, WindowedBolt};
use crate::runtime::troubles::guard;
use crate::{BasicCollector, Collector, Failed, Result, Tuple};

pub fn millis(time: Duration) -> i64 {
    time.as_millis().try_into().unwrap_or(i64::MAX)
}

pub struct Frames<B> {
    pub bolt: B,
    length: Extent,
    slide: Extent,
    /// Ends are multiples of the slide from here.
    origin: i64,
    /// Whether a window of so many tuples fires again when nothing has changed.
    repeats: bool,
    pub tuples: VecDeque<Tuple>,
    times: VecDeque<i64>,
    /// How many of `tuples` the bolt has seen.
    seen: usize,
    /// Already acked, and kept for the next call.
    expired: Vec<Tuple>,
    /// Tuples since the last window, where the slide is a count.
    arrivals: usize,
    next_end: Option<i64>,
    /// No window that ends here or before is still to fire.
    fired_through: i64,
}

impl<B: WindowedBolt> Frames<B> {
    pub fn new(bolt: B) -> Self {
        Self {
            bolt,
            length: Extent::Count(1),
            slide: Extent::Count(1),
            origin: 0,
            repeats: false,
            tuples: VecDeque::new(),
            times: VecDeque::new(),
            seen: 0,
            expired: Vec::new(),
            arrivals: 0,
            next_end: None,
            fired_through: i64::MIN,
        }
    }

    /// Windows on the wall clock count from `started`; those in event time have none.
    pub fn shape(&mut self, length: Extent, slide: Extent, started: Option<i64>) {
        (self.length, self.slide, self.origin, self.repeats) = (length, slide, started.unwrap_or(0), started.is_some());
    }

    pub fn slides_by_time(&self) -> bool {
        matches!(self.slide, Extent::Time(_))
    }

    /// The end of the first window that is still to fire and does not end before `time`.
    fn end_for(&self, time: i64) -> Option<i64> {
        let Extent::Time(slide) = self.slide else { return None };
        let (time, slide) = (time.max(self.fired_through.saturating_add(1)), millis(slide));
        Some(time.saturating_add((i128::from(self.origin) - i128::from(time)).rem_euclid(slide.into()) as i64))
    }

    /// Whether the last window that could hold a tuple of this time has fired.
    pub fn has_passed(&self, time: i64) -> bool {
        let Extent::Time(length) = self.length else { return false };
        time <= self.fired_through && self.end_for(time).is_some_and(|end| time <= end.saturating_sub(millis(length)))
    }

    /// The next time at which [`Frames::advance`] has something to do.
    pub fn next_due(&self) -> Option<i64> {
        match (self.length, self.slide) {
            (Extent::Time(length), Extent::Count(_)) => Some(self.times.front()?.saturating_add(millis(length))),
            _ => self.next_end,
        }
    }

    pub fn add(&mut self, tuple: Tuple, time: i64, out: &mut Collector) -> Result {
        self.advance(time.saturating_sub(1), out)?;
        self.next_end = self.next_end.or(self.end_for(time));
        self.tuples.push_back(tuple);
        self.times.push_back(time);
        if let Extent::Count(length) = self.length {
            self.evict(self.tuples.len().saturating_sub(length), out);
        }
        if let Extent::Count(slide) = self.slide {
            self.arrivals += 1;
            if self.arrivals == slide {
                return self.fire(time, out);
            }
        }
        Ok(())
    }

    /// Fires the windows that end at or before `time`.
    pub fn advance(&mut self, time: i64, out: &mut Collector) -> Result {
        while let Some(end) = self.next_end.take_if(|end| *end <= time) {
            self.fired_through = end;
            self.fire(end, out)?;
            let goes_on = !self.tuples.is_empty() && (self.repeats || matches!(self.length, Extent::Time(_)));
            self.next_end = self.end_for(end).filter(|&next| goes_on && next > end);
        }
        self.fired_through = self.fired_through.max(time);
        self.expire(time, out);
        Ok(())
    }

    /// Fires every window that has begun, and starts afresh.
    pub fn close(&mut self, out: &mut Collector) -> Result {
        match (self.length, self.next_end.or(self.times.back().copied())) {
            (Extent::Time(_), _) if self.slides_by_time() => self.advance(i64::MAX, out)?,
            (_, Some(end)) if self.seen < self.tuples.len() => self.fire(end, out)?,
            _ => {}
        }
        self.evict(self.tuples.len(), out);
        (self.arrivals, self.next_end, self.fired_through) = (0, None, i64::MIN);
        Ok(())
    }

    fn fire(&mut self, end: i64, out: &mut Collector) -> Result {
        self.arrivals = 0;
        self.expire(end, out);
        if self.tuples.is_empty() {
            return Ok(());
        }
        let start =
            if let Extent::Time(length) = self.length { Some(end.saturating_sub(millis(length))) } else { None };
        let tuples = &*self.tuples.make_contiguous();
        let window = TupleWindow { tuples, new: &tuples[self.seen..], expired: &self.expired, start, end };
        let executed = guard(|| self.bolt.execute(&window, &mut BasicCollector::new(out, tuples)));
        self.expired.clear();
        self.seen = self.tuples.len();
        match (executed, self.length, self.slide) {
            (Err(error), ..) if error.is::<Failed>() => self.remove(self.tuples.len(), |tuple| out.fail(tuple)),
            (Err(error), ..) => {
                out.blame(self.tuples.drain(..), &error);
                return Err(error);
            }
            (_, Extent::Count(length), Extent::Count(slide)) => {
                self.evict(self.tuples.len().saturating_sub(length.saturating_sub(slide)), out);
            }
            (_, _, Extent::Time(slide)) => self.expire(end.saturating_add(millis(slide)), out),
            _ => {}
        }
        Ok(())
    }

    /// Evicts what is too old for a window that ends at `end`.
    fn expire(&mut self, end: i64, out: &mut Collector) {
        if let Extent::Time(length) = self.length {
            let start = end.saturating_sub(millis(length));
            self.evict(self.times.iter().take_while(|&&time| time <= start).count(), out);
        }
    }

    fn evict(&mut self, count: usize, out: &mut Collector) {
        self.remove(count, |tuple| out.ack(tuple));
    }

    fn remove(&mut self, count: usize, mut settle: impl FnMut(Tuple)) {
        self.times.drain(..count);
        for tuple in self.tuples.drain(..count) {
            if self.seen > 0 {
                self.seen -= 1;
                self.expired.push(Tuple::new(tuple.values.clone(), tuple.stream, tuple.sender, Default::default()));
            }
            settle(tuple);
        }
    }
}
