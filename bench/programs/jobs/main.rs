//! The jobs in Rust that `bench/streams.py` and `bench/yardstick breadth` measure.

mod streams;
mod topologies;
mod word_counts;

use std::process::ExitCode;
use std::time::Duration;

use downpour::clap::{self, ValueEnum};
use downpour::stream::Pipeline;
use downpour::{Error, Graph};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, ValueEnum)]
enum Family {
    WordCount,
    Stream,
    Topology,
}

#[derive(clap::Args)]
struct Options {
    family: Family,
    job: String,
    input: String,
    output: String,
    /// Between a stream's batches
    #[arg(long, default_value_t = 500)]
    interval_ms: u64,
    /// The URL of the database that holds the state
    #[arg(long, default_value = "")]
    database: String,
}

impl Options {
    fn job<Job: ValueEnum>(&self) -> Result<Job, Error> {
        Job::from_str(&self.job, false).map_err(Error::new)
    }

    fn interval(&self) -> Duration {
        Duration::from_millis(self.interval_ms)
    }
}

fn graph(options: Options) -> Result<Graph, Error> {
    let pipeline = Pipeline::new("bench", options.interval());
    match options.family {
        Family::WordCount => word_counts::declare(&pipeline, options.job()?, &options),
        Family::Stream => streams::declare(&pipeline, options.job()?, &options)?,
        Family::Topology => return topologies::build(options.job()?, &options)?.into_graph(),
    }
    pipeline.build()
}

fn main() -> ExitCode {
    downpour::launch_with(graph)
}
