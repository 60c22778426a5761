//! Tells whether a thread has time to spare, in which it does ahead what would otherwise hold up the next cut.

use std::cell::Cell;
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_millis(50);

pub struct Pace {
    /// When the window began, and how long the thread has waited in it.
    window: Cell<(Instant, Duration)>,
    /// The share of the last window that it waited for.
    idle_share: Cell<f32>,
    /// Whether an input has no end, so that someone may be waiting for each row's result.
    is_live: bool,
    /// Between checkpoints, if they come by the clock.
    interval: Option<Duration>,
    last_cut: Cell<Instant>,
}

impl Pace {
    pub fn new(interval: Option<Duration>, is_live: bool) -> Self {
        let now = Instant::now();
        Self { window: (now, Duration::ZERO).into(), idle_share: 0.0.into(), is_live, interval, last_cut: now.into() }
    }

    /// Counts a wait for work, which may be of no length.
    pub fn waited(&self, since: Instant, until: Instant) {
        let (start, waited) = self.window.get();
        self.window.set((start, waited + (until - since)));
        if until - start >= WINDOW {
            self.idle_share.set(self.window.replace((until, Duration::ZERO)).1.div_duration_f32(until - start));
        }
    }

    pub fn cut(&self) {
        self.last_cut.set(Instant::now());
    }

    /// Whether the thread has lately waited for a third of its time or more.
    pub fn is_relaxed(&self) -> bool {
        self.idle_share.get() > 1.0 / 3.0
    }

    /// Whether to avoid pauses, at some cost in work. A live job that has little time to spare needs that most,
    /// since it takes longest to catch up.
    pub fn avoids_pauses(&self) -> bool {
        self.is_relaxed() || (self.is_live && self.idle_share.get() > 1.0 / 16.0)
    }

    /// Only the last part of an interval is used, since a key that changes again after that is saved twice.
    pub fn should_save_early(&self, now: Instant) -> bool {
        self.avoids_pauses() && self.interval.is_some_and(|interval| now - self.last_cut.get() >= interval / 3 * 2)
    }
}
