//! Waiting out an outside system that is down: with growing pauses, and in the user's sight.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use downpour_engine::job::Notify;
use downpour_engine::{Error, Result, metrics};
use downpour_formats::{Properties, PropertyError};

const REMINDER_INTERVAL: Duration = Duration::from_secs(60);

/// Why an attempt failed, by what the caller should do about it.
#[derive(Debug)]
pub enum Failure {
    /// It may work later: the server is unreachable, starting or busy.
    Passing(String),
    /// It cannot work until the user changes something.
    Lasting(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Lasting(error)
    }
}

/// How long a connector waits for its server, and whom it tells.
#[derive(Clone)]
pub struct Patience {
    timeout: Duration,
    /// Silent until the job supplies its own.
    pub notify: Notify,
}

/// Waits without end.
impl Default for Patience {
    fn default() -> Self {
        Self { timeout: Duration::MAX, notify: Arc::new(|_| {}) }
    }
}

impl Patience {
    /// Reads `retryTimeout`, which by default has no end.
    pub fn new(properties: &mut Properties) -> Result<Self, PropertyError> {
        Ok(Self { timeout: properties.duration("retryTimeout")?.unwrap_or(Duration::MAX), ..Self::default() })
    }

    /// Repeats an attempt until it works, cannot work, or the time is up. `doing` completes "cannot ...".
    pub fn persist<T>(&self, doing: &str, mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<T> {
        self.persist_watching(doing, |_| attempt())
    }

    /// Like [`Patience::persist`], for attempts that may wait for long by themselves.
    pub fn persist_watching<T>(
        &self,
        doing: &str,
        mut attempt: impl FnMut(OnStall) -> Result<T, Failure>,
    ) -> Result<T> {
        let (notify, started, mut backoff) = (Arc::clone(&self.notify), Instant::now(), Backoff::default());
        let mut outage = Outage::new(doing.into(), move |text| notify(text));
        let mut on_stall = |cause: &str| {
            if started.elapsed() >= self.timeout {
                return Err(Error::new(format!("cannot {doing} after trying for {:?}: {cause}", self.timeout))
                    .hint("run the job again when the server is back, or raise the property \"retryTimeout\""));
            }
            outage.lasts(cause);
            Ok(())
        };
        let done = loop {
            match attempt(&mut on_stall) {
                Ok(done) => break done,
                Err(Failure::Lasting(error)) => return Err(error),
                Err(Failure::Passing(cause)) => on_stall(&cause)?,
            }
            thread::sleep(backoff.next_pause());
        };
        outage.is_over();
        Ok(done)
    }
}

/// For an attempt to call now and then, with the cause, while it makes no progress. An error gives the attempt up.
pub type OnStall<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

/// Tells the user when an outage begins, now and then while it lasts, and when it ends.
pub struct Outage {
    doing: String,
    notify: Box<dyn Fn(&str) + Send>,
    told: Option<Instant>,
}

impl Outage {
    /// `doing` completes "cannot ...".
    pub fn new(doing: String, notify: impl Fn(&str) + Send + 'static) -> Self {
        Self { doing, notify: Box::new(notify), told: None }
    }

    /// Notes a failed attempt.
    pub fn lasts(&mut self, cause: &str) {
        if self.told.is_none_or(|told| told.elapsed() >= REMINDER_INTERVAL) {
            (self.notify)(&metrics::Outage::lasts(&self.doing, cause));
            self.told = Some(Instant::now());
        }
    }

    /// Notes an attempt that worked.
    pub fn is_over(&mut self) {
        if self.told.take().is_some() {
            (self.notify)(&metrics::Outage::is_over(&self.doing));
        }
    }
}

/// Growing pauses between attempts.
#[derive(Default)]
pub struct Backoff(Duration);

impl Backoff {
    /// How long to wait before the next one.
    pub fn next_pause(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(50), Duration::from_secs(2));
        self.0
    }
}
