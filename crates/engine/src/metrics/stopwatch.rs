//! Time spent in something, counted while it lasts, so that a call that never returns still shows.

use std::time::{Duration, Instant};

/// Runs while it has been started more often than stopped.
#[derive(Default)]
pub struct Stopwatch {
    total: Duration,
    running: Option<(Instant, usize)>,
}

impl Stopwatch {
    pub fn start(&mut self) {
        self.running.get_or_insert_with(|| (Instant::now(), 0)).1 += 1;
    }

    pub fn stop(&mut self) {
        match &mut self.running {
            Some((since, 1)) => (self.total, self.running) = (self.total + since.elapsed(), None),
            Some((_, starts)) => *starts -= 1,
            None => {}
        }
    }

    pub fn nanos(&self) -> u64 {
        (self.total + self.running.map_or(Duration::ZERO, |(since, _)| since.elapsed())).as_nanos() as u64
    }
}
