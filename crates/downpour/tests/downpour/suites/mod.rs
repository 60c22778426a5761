//! What every sink and every source must withstand, as whole jobs. A connector implements [`sinks::Destination`] or
//! [`sources::Origin`], and has a test that calls [`sinks::check`] or [`sources::check`].

pub mod sinks;
pub mod sources;
mod table;

use std::net::{TcpListener, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::thread;
use std::time::{Duration, Instant};

use downpour::engine::checkpoint::Manifest;
pub use table::{Kind, Row, Table};

use crate::support::{Process, Sandbox, signal};

/// The checkpoint's folder.
pub const SAVED: &str = "saved";
/// Every warning of an outage has this.
pub const OUTAGE: &str = "will keep trying";

/// Stops the server, calls its argument, and starts the server again.
pub type Outage<'a> = &'a mut dyn FnMut(&mut dyn FnMut());

/// Starts `job.cql`, with frequent checkpoints.
pub fn start(sandbox: &Sandbox, threads: usize) -> Process {
    let live = "--checkpoint-interval 20ms --listen 127.0.0.1:0";
    sandbox.start(&format!("run job.cql --checkpoint {SAVED} {live} --threads {threads}"))
}

#[track_caller]
pub fn kill(job: Process) {
    let killed = job.end_with(libc::SIGKILL);
    assert_eq!(killed.status.signal(), Some(libc::SIGKILL), "the job ended by itself:\n{}", killed.stderr);
}

/// Kills the job the moment that a `wanted` checkpoint exists, which is mostly before it is committed. A job that
/// is paused goes on.
#[track_caller]
pub fn kill_at_checkpoint(mut job: Process, sandbox: &Sandbox, wanted: impl Fn(&Manifest) -> bool) {
    let newest = || {
        sandbox.files(&format!("{SAVED}/manifests")).into_iter().rfind(|file| {
            // A manifest is written under another name first.
            !file.to_string_lossy().contains('#')
        })
    };
    let mut seen = None;
    job.until("the checkpoint to kill it at", |job| {
        let pause_at = Instant::now() + Duration::from_millis(500);
        while Instant::now() < pause_at {
            let found = newest();
            if found != seen {
                // Reading the manifest takes longer than some commits do.
                signal(&job.child, libc::SIGSTOP);
                if sandbox.manifest(SAVED).is_some_and(|manifest| wanted(&manifest)) {
                    return Some(());
                }
                signal(&job.child, libc::SIGCONT);
                seen = found;
            }
            thread::sleep(Duration::from_micros(20));
        }
        None
    });
    kill(job);
}

/// Lends out an address that refuses connections, and that nothing else can take meanwhile.
pub fn with_dead_address<T>(borrow: impl FnOnce(&str) -> T) -> T {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let holder = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    borrow(&holder.local_addr().unwrap().to_string())
}

/// A clause that cannot work, and what the error must say.
pub struct Mistake {
    pub clause: String,
    pub complaint: String,
}

/// Says what differs, in any order, rather than printing thousands of rows.
#[track_caller]
pub fn assert_same_rows(mut found: Vec<Row>, mut expected: Vec<Row>) {
    found.sort();
    expected.sort();
    let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
    assert!(found == expected, "{} rows for {}; first difference: {difference:.300?}", found.len(), expected.len());
}

pub fn distinct(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort();
    rows.dedup();
    rows
}
