//! Tells a lost host from a lost supervisor, whose workers go on, by asking those workers.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::net::connect;

const ANSWER_TIME: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(100);
/// One miss may be a busy host.
const MISSES_MAX: u32 = 2;

/// Keeps asking some addresses, each on a thread that ends when its verdict is dropped.
#[derive(Default)]
pub struct Probes(BTreeMap<String, Arc<Mutex<Option<bool>>>>);

impl Probes {
    /// Asks these HTTP addresses from now on, and no others.
    pub fn ask(&mut self, addresses: BTreeSet<&str>) {
        self.0.retain(|address, _| addresses.contains(&**address));
        for address in addresses {
            self.0.entry(address.into()).or_insert_with(|| start(address.into()));
        }
    }

    /// Whether a worker answers there, once that is known.
    pub fn verdict(&self, address: &str) -> Option<bool> {
        self.0.get(address).and_then(|verdict| *verdict.lock())
    }
}

fn start(address: String) -> Arc<Mutex<Option<bool>>> {
    let verdict = Arc::new(Mutex::new(None));
    let wanted = Arc::downgrade(&verdict);
    std::thread::spawn(move || {
        let mut misses = 0;
        while let Some(verdict) = wanted.upgrade() {
            misses = if answers(&address) { 0 } else { misses + 1 };
            if misses != 1 {
                *verdict.lock() = Some(misses < MISSES_MAX);
            }
            drop(verdict);
            std::thread::sleep(if misses == 1 { PAUSE } else { ANSWER_TIME });
        }
    });
    verdict
}

/// The kernel accepts connections for a paused process too, so the worker must react. Any reaction will do, even the
/// hang-up with which it meets plain text if it speaks TLS.
fn answers(address: &str) -> bool {
    let Ok(mut stream) = connect(address, ANSWER_TIME) else { return false };
    let request = format!("GET /healthz HTTP/1.0\r\nHost: {address}\r\n\r\n");
    match stream.write_all(request.as_bytes()).and_then(|()| stream.read(&mut [0; 512])) {
        Ok(_) => true,
        Err(error) => error.kind() == ErrorKind::ConnectionReset,
    }
}
