//! What happens when user code goes wrong: the record of errors, restarts, and tuples that keep causing them.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use parking_lot::Mutex;

use super::Shared;
use super::peers::Note;
use crate::{Context, Error, Result, Tuple, Value};

const ERRORS_KEPT: usize = 10;
/// The user is told of at most `ERRORS_KEPT` errors of a component in this time.
const TELLING_PERIOD: Duration = Duration::from_secs(10);
/// A tuple becomes a dead letter when it has been blamed this often, and not acked in between.
const BLAMES_MAX: u32 = 3;
const SUSPECTS_MAX: usize = 1 << 20;
const RESTART_DELAY_MAX: Duration = Duration::from_secs(1);

/// Calls user code, and turns a panic into an error.
#[inline]
pub fn guard<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(format!("panicked: {}", text.unwrap_or("no message")).into())
    })
}

/// One component's errors and suspects.
#[derive(Default)]
pub struct Troubles {
    record: Mutex<Record>,
    /// One bit of each suspect's fingerprint, so that acks seldom need the lock.
    filter: AtomicU64,
    crashes: AtomicU64,
}

#[derive(Default)]
struct Record {
    errors: VecDeque<String>,
    told: (Duration, usize),
    /// By fingerprint, how often a tuple was blamed and for which crash last. A replay is known by its values.
    suspects: HashMap<u64, (u32, u64)>,
}

impl Troubles {
    /// Returns whether to tell the user.
    pub fn record(&self, error: &str, now: Duration) -> bool {
        let record = &mut *self.record.lock();
        if record.errors.len() == ERRORS_KEPT {
            record.errors.pop_front();
        }
        record.errors.push_back(error.into());
        let (since, count) = record.told;
        record.told = if now < since + TELLING_PERIOD { (since, count + 1) } else { (now, 1) };
        record.told.1 <= ERRORS_KEPT
    }

    pub fn errors(&self) -> Vec<String> {
        self.record.lock().errors.clone().into()
    }

    pub fn new_crash(&self) -> u64 {
        self.crashes.fetch_add(1, Relaxed) + 1
    }

    /// Changes how often a tuple was blamed and for which crash last, and returns the former.
    fn suspect(&self, fingerprint: u64, change: impl FnOnce(&mut (u32, u64))) -> u32 {
        let suspects = &mut self.record.lock().suspects;
        if suspects.len() == SUSPECTS_MAX {
            suspects.clear();
        }
        self.filter.fetch_or(1 << (fingerprint % 64), Relaxed);
        let suspect = suspects.entry(fingerprint).or_default();
        change(suspect);
        suspect.0
    }

    /// Returns whether it was a suspect.
    fn forget(&self, fingerprint: u64) -> bool {
        if self.filter.load(Relaxed) & (1 << (fingerprint % 64)) == 0 {
            return false;
        }
        let suspects = &mut self.record.lock().suspects;
        let was_suspect = suspects.remove(&fingerprint).is_some();
        if suspects.is_empty() {
            self.filter.store(0, Relaxed);
        }
        was_suspect
    }

    /// Takes another worker's count, since a replay may go to any task.
    pub fn hear(&self, fingerprint: u64, theirs: u32) {
        match theirs {
            0 => _ = self.forget(fingerprint),
            _ => _ = self.suspect(fingerprint, |(blames, _)| *blames = theirs.max(*blames)),
        }
    }
}

impl Shared {
    /// Blames a tuple. It stays a suspect when it is given up, or two bad tuples of one tree could take turns for ever.
    pub fn is_hopeless(&self, component: usize, tuple: &Tuple, crash: u64) -> bool {
        let fingerprint = fingerprint(tuple);
        let blames = self.troubles[component].suspect(fingerprint, |(blames, last)| {
            *blames = blames.saturating_add((std::mem::replace(last, crash) != crash).into());
        });
        self.tell_others(&Note::Blames(component, fingerprint, blames));
        blames >= BLAMES_MAX
    }

    #[inline]
    pub fn acquit(&self, component: usize, tuple: &Tuple) {
        if self.troubles[component].filter.load(Relaxed) != 0 {
            self.acquit_suspect(component, fingerprint(tuple));
        }
    }

    fn acquit_suspect(&self, component: usize, fingerprint: u64) {
        if self.troubles[component].forget(fingerprint) {
            self.tell_others(&Note::Blames(component, fingerprint, 0));
        }
    }
}

fn fingerprint(tuple: &Tuple) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    (tuple.source_component(), tuple.source_stream()).hash(&mut hasher);
    for value in tuple.values.iter() {
        match value {
            Value::Text(text) => hasher.write(text.as_bytes()),
            Value::Int(number) => hasher.write_i64(*number),
            other => hasher.write(other.to_string().as_bytes()),
        }
        hasher.write_u8(0xff);
    }
    hasher.finish()
}

/// When a task that has no instance gets a new one.
#[derive(Default)]
pub struct Restarts {
    has_started: bool,
    /// Since the last call that went well.
    crashes: u32,
    pub due: Duration,
}

impl Restarts {
    /// Makes and opens an instance, if one is due.
    pub fn start<T>(&mut self, context: &Context, now: Duration, open: impl FnOnce() -> Result<T>) -> Option<T> {
        if now < self.due {
            return None;
        }
        let is_first = !std::mem::replace(&mut self.has_started, true);
        let opened = guard(|| {
            if is_first {
                context.slot().outlet.lock().connect(context);
            }
            open()
        });
        match opened {
            Ok(instance) => return Some(instance),
            Err(error) if is_first => {
                self.due = super::clock::NEVER;
                fail_job(context, error);
            }
            Err(error) => self.crashed(context, &error),
        }
        None
    }

    #[inline]
    pub fn went_well(&mut self) {
        self.crashes = 0;
    }

    /// The first restarts are immediate, so that a bad tuple is soon out of the way.
    pub fn crashed(&mut self, context: &Context, error: &Error) {
        context.report_error(error);
        self.crashes = self.crashes.saturating_add(1);
        let doublings = self.crashes.checked_sub(BLAMES_MAX + 1);
        let delay = doublings.map_or(Duration::ZERO, |doublings| Duration::from_millis(1 << doublings.min(16)));
        self.due = context.shared.clock.now() + delay.min(RESTART_DELAY_MAX);
    }
}

/// Keeps the hint of an error that has one.
pub fn into_job_error(error: Error) -> downpour_engine::Error {
    error.downcast().map_or_else(|other| downpour_engine::Error::new(other.to_string()), |error| *error)
}

pub fn fail_job(context: &Context, error: Error) {
    context.shared.fail(into_job_error(error).within(context.component().title()));
}

/// Makes an instance's last call, if there is one, and drops it.
pub fn dispose<T>(context: &Context, instance: Option<T>, last_call: impl FnOnce(&mut T) -> Result) {
    if let Err(error) = guard(|| instance.map_or(Ok(()), |mut instance| last_call(&mut instance))) {
        context.report_error(error);
    }
}
