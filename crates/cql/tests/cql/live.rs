//! A running job whose one input, of the class "Fed", gets its lines from the test.

use std::io::Write;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use downpour_connectors::{Console, Input};
use downpour_cql::Registry;
use downpour_engine::checkpoint::ObjectStorage;
use downpour_engine::job::Durability;
use downpour_engine::query::{Cell, Table};
use downpour_engine::source::{Feed, Position, WorkerId};
use downpour_engine::{Guarantee, Job, JobHandle, Options, Source};
use downpour_formats::{Chunk, Format};
use parking_lot::Mutex;

const PATIENCE: Duration = Duration::from_secs(60);

struct Fed(mpsc::Receiver<String>, Arc<dyn Format>);

impl Source<Chunk> for Fed {
    fn is_bounded(&self) -> bool {
        false
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn open(&mut self, _: WorkerId) -> downpour_engine::Result<()> {
        Ok(())
    }

    fn run(self: Box<Self>, feed: Feed<Chunk>) -> downpour_engine::Result<()> {
        let (partition, mut splitter) = (feed.open("lines", 0), self.1.splitter());
        feed.ready();
        while partition.wait() {
            match self.0.recv_timeout(Duration::from_millis(5)) {
                Ok(text) => {
                    splitter.push(text.as_bytes());
                    partition.push(splitter.take().unwrap(), text.len(), Position::default());
                }
                Err(mpsc::RecvTimeoutError::Timeout) => partition.caught_up(),
                Err(mpsc::RecvTimeoutError::Disconnected) => {
                    partition.end();
                    break;
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone, Default)]
struct Captured(Arc<Mutex<Vec<u8>>>);

impl Write for Captured {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Captured {
    fn lines(&self) -> Vec<String> {
        String::from_utf8_lossy(&self.0.lock()).lines().map(str::to_owned).collect()
    }
}

pub struct Live {
    job: Job,
    pub handle: JobHandle,
    sender: mpsc::Sender<String>,
    sent: u64,
    console: Captured,
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn lines(table: &Table) -> Vec<String> {
    let text = |cell: &Cell| match cell {
        Cell::Null => String::new(),
        Cell::Boolean(value) => value.to_string(),
        Cell::Number(text) | Cell::Text(text) => text.clone(),
    };
    table.rows.iter().map(|row| row.iter().map(text).collect::<Vec<_>>().join(",")).collect()
}

impl Live {
    pub fn start(script: &str, threads: usize, checkpoint: Option<&Path>) -> Result<Self, String> {
        Self::start_with(Registry::default(), script, threads, checkpoint)
    }

    pub fn start_with(
        registry: Registry,
        script: &str,
        threads: usize,
        checkpoint: Option<&Path>,
    ) -> Result<Self, String> {
        let ((sender, receiver), console) = (mpsc::channel(), Captured::default());
        let mut options =
            downpour_cql::Options { console: Console::to(console.clone()), registry, ..Default::default() };
        let receiver = Mutex::new(Some(receiver));
        options.registry.source("Fed", move |_, _, format| {
            Ok(Input::Bytes(Box::new(Fed(receiver.lock().take().unwrap(), format.clone()))))
        });
        let graph = downpour_cql::compile("live.cql", script, &options).map_err(|errors| errors.0.join("\n"))?.graph;
        let durability = checkpoint.map_or(Durability::None { dead_letters: None }, |folder| Durability::Checkpoints {
            storage: Arc::new(ObjectStorage::folder(folder).unwrap()),
            interval: Duration::from_millis(20),
            fresh: false,
        });
        let job =
            Job::start(graph, Options { threads, durability, ..Options::default() }).map_err(|error| error.message)?;
        Ok(Self { handle: job.handle(), job, sender, sent: 0, console })
    }

    /// Returns once the job has read the lines.
    pub fn feed(&mut self, text: &str) {
        self.sender.send(format!("{text}\n")).unwrap();
        self.sent += text.lines().count() as u64;
        wait_until("the lines to be read", || self.handle.status().ledger.read >= self.sent);
    }

    pub fn output(&self) -> Vec<String> {
        self.console.lines()
    }

    pub fn select(&self, sql: &str) -> Result<Vec<String>, String> {
        self.handle.select(sql, PATIENCE).map(|table| lines(&table)).map_err(|error| error.to_string())
    }

    pub fn call(&self, function: &str, arguments: &str) -> Result<Vec<String>, String> {
        self.handle.call(function, arguments, PATIENCE).map(|table| lines(&table)).map_err(|error| error.to_string())
    }

    /// Stops with the windows open, and returns all the output.
    pub fn stop(self) -> Vec<String> {
        self.handle.stop();
        self.job.wait().unwrap();
        self.console.lines()
    }

    /// Ends the input, and returns all the output.
    pub fn finish(self) -> Vec<String> {
        drop(self.sender);
        self.job.wait().unwrap();
        self.console.lines()
    }
}
