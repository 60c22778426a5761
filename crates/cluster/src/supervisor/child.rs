//! A worker's process, whether this supervisor started it or an earlier one did.
//!
//! Its standard input is an empty file of the slot, locked before it starts. So the lock is held for exactly as long
//! as the process lives, even before it has read its orders, and whoever waits for the lock hears of its end at once.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::model::{FORMAT, now_ms};
use crate::process::{self, Launch};
use crate::signal::Signal;
use crate::worker::{read_json, write_json};

const ALIVE_FILE: &str = "alive";
const PROCESS_FILE: &str = "process.json";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
struct Identity {
    format: u32,
    pid: Option<u32>,
    started_at: u64,
}

pub struct Child {
    /// Unknown, until it reports, if its supervisor was killed just as it started.
    pub pid: Option<u32>,
    pub started_at: u64,
    /// How it ended, in words.
    end: Arc<OnceLock<String>>,
}

impl Child {
    /// `launch` gets its input here. `ended` is raised at the process's end.
    pub fn spawn(slot: &Path, launch: Launch, ended: &Signal) -> io::Result<Self> {
        // A new file each time: a stray child of the last worker may still hold the old one's lock.
        for name in [ALIVE_FILE, PROCESS_FILE] {
            let _ = std::fs::remove_file(slot.join(name));
        }
        let alive = File::options().read(true).write(true).create_new(true).open(slot.join(ALIVE_FILE))?;
        alive.lock()?;
        let mut child = Launch { input: alive.into(), ..launch }.spawn()?;
        let identity = Identity { format: FORMAT, pid: Some(child.id()), started_at: now_ms() };
        let _ = write_json(&slot.join(PROCESS_FILE), &identity);
        Ok(Self::watch(identity, ended, move || match child.wait() {
            Ok(status) => format!("its process ended with {status}"),
            Err(error) => format!("its process is gone: {error}"),
        }))
    }

    /// The process that an earlier supervisor has left in a slot.
    pub fn adopt(slot: &Path, ended: &Signal) -> Option<Self> {
        let alive = File::open(slot.join(ALIVE_FILE)).ok()?;
        let Err(TryLockError::WouldBlock) = alive.try_lock_shared() else { return None };
        let identity = read_json(&slot.join(PROCESS_FILE));
        let identity = identity.unwrap_or(Identity { started_at: now_ms(), ..Identity::default() });
        Some(Self::watch(identity, ended, move || {
            while alive.lock_shared().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
            "its process ended".into()
        }))
    }

    fn watch(identity: Identity, ended: &Signal, wait: impl FnOnce() -> String + Send + 'static) -> Self {
        let child = Self { pid: identity.pid, started_at: identity.started_at, end: Arc::default() };
        let (end, ended) = (Arc::clone(&child.end), ended.clone());
        std::thread::spawn(move || {
            let _ = end.set(wait());
            ended.raise();
        });
        child
    }

    pub fn end(&self) -> Option<&str> {
        self.end.get().map(String::as_str)
    }

    pub fn kill(&self) {
        self.pid.filter(|_| self.end().is_none()).into_iter().for_each(process::kill);
    }
}
