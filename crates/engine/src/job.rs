//! Starts, watches and stops a job.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::checkpoint::Storage;
use crate::metrics::{Ledger, Status};
use crate::query::{Cut, Queries, QueryError, Table, View};
use crate::runtime::{self, Running, Worker};
use crate::{Graph, Memory, Result};

/// Receives a message for the user, on any thread.
pub type Notify = Arc<dyn Fn(&str) + Send + Sync>;

/// How to run a job.
pub struct Options {
    /// Threads in this worker. Any number gives the same result and can resume any checkpoint.
    pub threads: usize,
    /// Whether and where to take checkpoints.
    pub durability: Durability,
    /// Without a limit, all state stays in memory.
    pub memory: Option<Memory>,
    /// Goes on answering queries after the input has ended, until [`JobHandle::stop`].
    pub stay: bool,
    /// Fails the job at a bad record, which would otherwise become a dead letter. Late ones still do.
    pub fails_on_bad: bool,
    /// Reads nothing until [`JobHandle::resume`].
    pub paused: bool,
    /// State, inputs and outputs that the checkpoint holds and this job may do without. They are lost with its first
    /// checkpoint. Any other such loss refuses the start.
    pub discard: Vec<String>,
    /// In a cluster, a number that rises each time that the job is assigned. The checkpoint refuses one below the
    /// highest that it has seen, so workers that were cut off cannot take the job back.
    pub term: Option<u64>,
    /// The job's other workers, if it has any.
    pub peers: Option<Peers>,
    /// Receives what sources and the engine have to tell the user.
    pub notify: Notify,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            durability: Durability::None { dead_letters: None },
            memory: None,
            stay: false,
            fails_on_bad: false,
            paused: false,
            discard: Vec::new(),
            term: None,
            peers: None,
            notify: Arc::new(|_| {}),
        }
    }
}

/// What a job keeps across a crash.
pub enum Durability {
    /// Nothing: output is published when the job ends.
    None {
        /// A folder for the dead letters, made only if there are any. They replace those of the run before.
        /// Without one they are only counted.
        dead_letters: Option<PathBuf>,
    },
    /// Everything: the job resumes from the newest checkpoint in `storage`.
    Checkpoints {
        /// Holds checkpoints, the input log and dead letters.
        storage: Arc<dyn Storage>,
        /// From the start of one checkpoint to the start of the next. None is taken while nothing changes.
        interval: Duration,
        /// Discards what `storage` holds and starts a new run.
        fresh: bool,
    },
}

/// Links to a job's other workers. All must have the same graph, thread count and storage.
pub struct Peers {
    /// A connection to each worker, by index, with `None` in this worker's own place.
    /// The engine trusts whoever is at the other end: authenticate first.
    pub links: Vec<Option<Connection>>,
}

impl Peers {
    /// The links of each of `count` workers in this process, for tests.
    pub fn loopback(count: usize) -> io::Result<Vec<Self>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let mut sockets: Vec<Vec<_>> = (0..count).map(|_| (0..count).map(|_| None).collect()).collect();
        for (one, other) in (0..count).flat_map(|one| (0..one).map(move |other| (one, other))) {
            let near = TcpStream::connect(listener.local_addr()?)?;
            while sockets[other][one].is_none() {
                let (far, caller) = listener.accept()?;
                sockets[other][one] = (caller == near.local_addr()?).then_some(far);
            }
            sockets[one][other] = Some(near);
        }
        sockets.into_iter().map(Self::plain).collect()
    }

    /// Uses sockets as they are.
    pub fn plain(sockets: Vec<Option<TcpStream>>) -> io::Result<Self> {
        let plain = |socket: TcpStream| {
            Ok(Connection { reader: Box::new(socket.try_clone()?), writer: Box::new(socket.try_clone()?), socket })
        };
        Ok(Self { links: sockets.into_iter().map(|socket| socket.map(plain).transpose()).collect::<io::Result<_>>()? })
    }
}

/// A link to another worker, in halves that two threads can use at once. An error from either fails the job.
pub struct Connection {
    /// What the halves use in the end. The engine only shuts it down.
    pub socket: TcpStream,
    /// Gives what the other worker wrote.
    pub reader: Box<dyn Read + Send>,
    /// Sends at once.
    pub writer: Box<dyn Write + Send>,
}

/// The checkpoint that a job went on from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resumed {
    /// Its number.
    pub checkpoint: u64,
    /// The run's ledger up to it.
    pub ledger: Ledger,
    /// Whether the run had already reached the end of its input, so that nothing is left to do.
    pub finished: bool,
}

/// How a job ended well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// Whether it reached the end of its input, rather than being stopped.
    pub finished: bool,
    /// The whole run's ledger, over all workers and restarts.
    pub ledger: Ledger,
}

/// A running job. Dropping it without [`Job::wait`] aborts it.
pub struct Job {
    running: Running,
    handle: JobHandle,
}

impl Job {
    /// Opens the sources and sinks, restores the newest checkpoint and starts the threads.
    /// If anything is found wrong on the way, nothing stored has been lost.
    pub fn start(mut graph: Graph, options: Options) -> Result<Self> {
        let queries = graph.queries.take();
        let running = runtime::start(graph, options)?;
        Ok(Self { handle: JobHandle { worker: Arc::clone(&running.worker), queries }, running })
    }

    /// The checkpoint that the job went on from, unless this is a new run.
    pub fn resumed(&self) -> Option<Resumed> {
        self.running.resumed
    }

    /// A handle for other threads.
    pub fn handle(&self) -> JobHandle {
        self.handle.clone()
    }

    /// Blocks until the job has ended and published its output, or has failed.
    pub fn wait(mut self) -> Result<Outcome> {
        self.running.join()
    }
}

/// Watches, queries and stops a job from any thread.
#[derive(Clone)]
pub struct JobHandle {
    pub(crate) worker: Arc<Worker>,
    queries: Option<Arc<dyn Queries>>,
}

impl JobHandle {
    /// The counters as they stand.
    pub fn status(&self) -> Status {
        self.worker.status()
    }

    /// Stops reading, takes a last checkpoint and publishes its output. Open windows stay open, for the next start.
    pub fn stop(&self) {
        self.worker.stop();
    }

    /// Stops reading, in every worker. What has been read is still processed, and queries are answered.
    pub fn pause(&self) {
        self.worker.pause(true);
    }

    /// Goes on reading.
    pub fn resume(&self) {
        self.worker.pause(false);
    }

    /// Whether the job is paused.
    pub fn is_paused(&self) -> bool {
        self.worker.intake.is_halted()
    }

    /// Takes a checkpoint now, or at the end of the open batch, and returns its number once it is durable.
    pub fn checkpoint(&self, timeout: Duration) -> Result<u64, QueryError> {
        self.worker.checkpoint(timeout)
    }

    /// The number of the newest durable checkpoint.
    pub fn newest_checkpoint(&self) -> Option<u64> {
        self.worker.newest_checkpoint()
    }

    /// Whether every input has ended and all output is published.
    pub fn is_finished(&self) -> bool {
        self.worker.is_finished()
    }

    /// Where this worker's sources listen, by input.
    pub fn addresses(&self) -> BTreeMap<String, String> {
        self.worker.addresses()
    }

    /// Whether the job has failed because another worker did, or could not be reached.
    pub fn has_failed_elsewhere(&self) -> bool {
        self.worker.has_failed_elsewhere()
    }

    /// Ends the job at once, as a crash would. [`Job::wait`] then returns an error.
    pub fn abort(&self) {
        self.worker.abort();
    }

    /// The views that can be selected from and called.
    pub fn views(&self) -> Vec<View> {
        self.queries.as_ref().map_or_else(Vec::new, |queries| queries.views())
    }

    /// Runs a one-off `SELECT` over a view.
    pub fn select(&self, sql: &str, timeout: Duration) -> Result<Table, QueryError> {
        self.queries()?.select(self, sql, timeout)
    }

    /// Calls a DRPC function.
    pub fn call(&self, function: &str, arguments: &str, timeout: Duration) -> Result<Table, QueryError> {
        self.queries()?.call(self, function, arguments, timeout)
    }

    /// Makes a cut and asks the named operator, on every thread of every worker, to [`crate::Operator::answer`] there.
    pub fn read(&self, operator: &str, request: Bytes, timeout: Duration) -> Result<(Vec<Bytes>, Cut), QueryError> {
        self.worker.read(operator, request, timeout)
    }

    fn queries(&self) -> Result<&dyn Queries, QueryError> {
        self.queries.as_deref().ok_or_else(|| QueryError::Unknown("this job has no views".into()))
    }
}
