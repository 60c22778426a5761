//! Runs the acked word count for a set time, flat out or at a set rate, and reports how it kept up.
//!
//! The counts go to standard output and a line of JSON to standard error. Latency runs from the moment at which a
//! sentence was due, not from its emit, so a spout that falls behind cannot hide it.
//!
//! ```sh
//! cargo run --release --example throughput_vs_latency -- README.md --rate 100000
//! ```

mod words;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use downpour::topology::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SPOUTS: u64 = 5;
static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static TALLIES: Mutex<Vec<Tally>> = Mutex::new(Vec::new());

/// Measures the acked word count
#[derive(clap::Args, Clone)]
pub struct Options {
    /// Sentences, one a line, which are emitted round and round
    file: PathBuf,
    /// Sentences a second; 0 leaves the topology idle [default: as many as it takes]
    #[arg(long)]
    rate: Option<u64>,
    /// Seconds before the measurement
    #[arg(long, default_value_t = 1)]
    warm_up: u16,
    /// Seconds to measure for
    #[arg(long, default_value_t = 5)]
    seconds: u16,
    /// Adds a branch with this many tasks that block for 100 ms on each tuple
    #[arg(long, default_value_t = 0)]
    blocking_tasks: u16,
}

impl Options {
    fn measured(&self) -> std::ops::Range<Duration> {
        let start = Duration::from_secs(self.warm_up.into());
        start..start + Duration::from_secs(self.seconds.into())
    }
}

#[derive(Default)]
struct Tally {
    index: u64,
    emitted: u64,
    acked: u64,
    failed: u64,
    latencies: Vec<Duration>,
}

struct Sentences {
    lines: Arc<[String]>,
    options: Options,
    tally: Tally,
}

impl Spout for Sentences {
    /// When the sentence was due.
    type Id = Duration;

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["sentence"]).bounded();
    }

    fn open(&mut self, context: &Context) -> Result {
        self.tally.index = context.task_index() as u64;
        Ok(())
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<Duration>) -> Result {
        let (now, number) = (START.elapsed(), self.tally.emitted * SPOUTS + self.tally.index);
        let due = self
            .options
            .rate
            .map_or(Some(now), |rate| Duration::from_secs(number).checked_div(rate.try_into().unwrap_or(u32::MAX)));
        match due {
            _ if now >= self.options.measured().end => out.finish(),
            None => {}
            Some(due) if due > now => out.pause(due - now),
            Some(due) => {
                out.emit(values![&self.lines[number as usize % self.lines.len()]], Some(due))?;
                self.tally.emitted += 1;
            }
        }
        Ok(())
    }

    fn ack(&mut self, due: Duration, _: &mut SpoutCollector<Duration>) -> Result {
        let (now, measured) = (START.elapsed(), self.options.measured());
        self.tally.acked += u64::from(measured.contains(&now));
        if self.options.rate.is_some() && measured.contains(&due) {
            self.tally.latencies.push(now - due);
        }
        Ok(())
    }

    fn fail(&mut self, _: Duration, _: &mut SpoutCollector<Duration>) -> Result {
        self.tally.failed += 1;
        Ok(())
    }

    fn close(&mut self) -> Result {
        TALLIES.lock().expect("nothing panics with the lock").push(std::mem::take(&mut self.tally));
        Ok(())
    }
}

/// Emits as fast as it may, until a time.
struct Chores(Duration);

impl Spout for Chores {
    type Id = ();

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["chore"]).bounded();
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<()>) -> Result {
        if START.elapsed() >= self.0 {
            out.finish();
        }
        out.emit(values!["wait"], Some(())).map(drop)
    }
}

struct Blocking;

impl BasicBolt for Blocking {
    fn execute(&mut self, _: &Tuple, _: &mut BasicCollector) -> Result {
        std::thread::sleep(Duration::from_millis(100));
        Ok(())
    }
}

/// The whole topology, which a test can run too.
pub fn topology(options: Options) -> Result<Topology, downpour::Error> {
    let unreadable = |error| downpour::Error::new(format!("cannot read {}: {error}", options.file.display()));
    let lines: Arc<[String]> =
        std::fs::read_to_string(&options.file).map_err(unreadable)?.lines().map(Into::into).collect();
    if lines.is_empty() {
        return Err(downpour::Error::new(format!("{} is empty", options.file.display())));
    }
    let mut builder = TopologyBuilder::new();
    if let (tasks @ 1.., end) = (usize::from(options.blocking_tasks), options.measured().end) {
        builder.spout("chores", move || Chores(end)).max_pending(2 * tasks);
        builder.basic_bolt("blocking", || Blocking).parallelism(tasks).shuffle_grouping("chores");
    }
    let sentences = move || Sentences { lines: lines.clone(), options: options.clone(), tally: Tally::default() };
    builder.spout("sentences", sentences).parallelism(SPOUTS as usize);
    words::add_bolts(&mut builder);
    builder.build("throughput-vs-latency", Config::new())
}

fn main() -> ExitCode {
    let status = downpour::launch_with(|options| topology(options)?.into_graph());
    let mut tallies = TALLIES.lock().expect("nothing panics with the lock");
    tallies.sort_by_key(|tally| tally.index);
    let mut latencies: Vec<_> = tallies.iter().flat_map(|tally| &tally.latencies).collect();
    latencies.sort_unstable();
    let percentile = |percent: usize| latencies.get(latencies.len() * percent / 100).map(|latency| latency.as_micros());
    if status == ExitCode::SUCCESS {
        let report = serde_json::json!({
            "emitted": tallies.iter().map(|tally| tally.emitted).collect::<Vec<_>>(),
            "acked": tallies.iter().map(|tally| tally.acked).sum::<u64>(),
            "failed": tallies.iter().map(|tally| tally.failed).sum::<u64>(),
            "p50_us": percentile(50),
            "p99_us": percentile(99),
        });
        eprintln!("report {report}");
    }
    status
}
