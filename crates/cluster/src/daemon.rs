//! What nimbuses and supervisors both need: a name that lasts, a heartbeat, and a clock to judge others by.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use downpour_engine::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::model::{Beat, FORMAT, Record, random_hex};
use crate::store::{Store, StoreError, Write};
use crate::worker::{read_json, write_json};

pub const RELEASE: &str = env!("CARGO_PKG_VERSION");
const BEAT_EVERY: Duration = Duration::from_secs(1);
/// The leader forgets a daemon that was silent for long, so a record is written again even if it is unchanged.
const RECORD_EVERY: Duration = Duration::from_secs(10);

/// Makes a daemon's data folder if it is missing. It holds secrets, so only this user may then enter it.
pub fn make_data_folder(data: &Path) -> Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(data).map_err(|error| unusable(data, error))
}

pub fn unusable(data: &Path, error: io::Error) -> Error {
    Error::new(format!("cannot use the data folder {}: {error}", data.display()))
}

/// What a daemon remembers of itself, in `ROLE.json`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    format: u32,
    pub id: String,
    /// A supervisor's first port.
    pub port: Option<u16>,
}

impl Identity {
    /// Takes a data folder for one daemon of this role, for as long as the file that it returns is open.
    pub fn take(data: &Path, role: &str) -> Result<(Self, File)> {
        make_data_folder(data)?;
        let lock = File::create(data.join(format!("{role}.lock"))).map_err(|error| unusable(data, error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::new(format!("another {role} is using {}", data.display()))
                .hint("stop that one first, or give this one another --data"),
            TryLockError::Error(error) => unusable(data, error),
        })?;
        let identity = match read_json::<Self>(&data.join(format!("{role}.json"))) {
            Ok(identity) if !identity.id.is_empty() => identity,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(unusable(data, error)),
            // A power cut may have emptied it. Under a new id this is a new host, to which its old workers can move.
            _ => {
                let identity = Self { format: FORMAT, id: format!("{role}-{}", random_hex(4)), port: None };
                identity.save(data, role)?;
                identity
            }
        };
        Ok((identity, lock))
    }

    pub fn save(&self, data: &Path, role: &str) -> Result<()> {
        write_json(&data.join(format!("{role}.json")), self).map_err(|error| unusable(data, error))
    }
}

/// Writes a daemon's beat when it is due, and its record when that has changed.
#[derive(Default)]
pub struct Heartbeat {
    beaten_at: Option<Instant>,
    written: Option<(Write, Instant)>,
}

impl Heartbeat {
    pub fn beat(&mut self, store: &dyn Store, record: &impl Record) -> Result<(), StoreError> {
        let (now, put) = (Instant::now(), record.put());
        let mut writes = vec![Beat { id: record.name() }.put()];
        let written = self.written.take().filter(|(written, at)| *written == put && now - *at < RECORD_EVERY);
        if written.is_none() {
            writes.push(put.clone());
        }
        if written.is_none() || self.beaten_at.is_none_or(|at| now - at >= BEAT_EVERY) {
            store.transact(&[], &writes)?;
            self.beaten_at = Some(now);
        }
        self.written = written.or(Some((put, now)));
        Ok(())
    }
}

/// Counts only the time for which its owner was watching. What was silent while the watcher itself was paused, or
/// waited for the store, is not to blame.
pub struct Stopwatch {
    read_at: Instant,
    time: Duration,
}

impl Stopwatch {
    const STEP_MAX: Duration = Duration::from_secs(1);

    pub fn start() -> Self {
        Self { read_at: Instant::now(), time: Duration::ZERO }
    }

    pub fn read(&mut self) -> Duration {
        let now = Instant::now();
        self.time += (now - std::mem::replace(&mut self.read_at, now)).min(Self::STEP_MAX);
        self.time
    }
}

/// Logs a trouble when it begins and when it ends, not at each try.
#[derive(Default)]
pub struct Trouble(bool);

impl Trouble {
    pub fn note<T>(&mut self, what: &str, result: &Result<T, impl std::fmt::Display>) {
        match (std::mem::replace(&mut self.0, result.is_err()), result) {
            (false, Err(error)) => tracing::warn!("cannot {what}: {error}"),
            (true, Ok(_)) => tracing::info!("can {what} again"),
            _ => {}
        }
    }
}
