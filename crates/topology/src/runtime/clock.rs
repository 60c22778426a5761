//! The time since a topology was built: real, or moved by a test.

use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

/// Later than any timer, and small enough to add to an `Instant`.
pub const NEVER: Duration = Duration::from_secs(200 * 365 * 86_400);

pub struct Clock {
    start: Instant,
    simulated: OnceLock<Mutex<Duration>>,
}

impl Clock {
    pub fn new() -> Self {
        Self { start: Instant::now(), simulated: OnceLock::new() }
    }

    pub fn now(&self) -> Duration {
        self.simulated.get().map_or_else(|| self.start.elapsed(), |now| *now.lock())
    }

    pub fn wall(&self) -> SystemTime {
        if self.is_virtual() { SystemTime::UNIX_EPOCH + self.now() } else { SystemTime::now() }
    }

    pub fn instant(&self, time: Duration) -> Instant {
        self.start + time.min(NEVER)
    }

    pub fn is_virtual(&self) -> bool {
        self.simulated.get().is_some()
    }

    /// Makes the clock virtual, if it was not.
    pub fn set(&self, now: Duration) {
        *self.simulated.get_or_init(Mutex::default).lock() = now;
    }
}
