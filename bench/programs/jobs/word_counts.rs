//! The word counts that `bench/streams.py` measures.

use downpour::clap;
use downpour::engine::time::now;
use downpour::stream::{Aggregator, Connector, Pipeline};

use crate::Options;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Workload {
    /// Writes the totals that each batch changes
    Running,
    /// Writes the counts of the last three batches, after each
    Windowed,
    /// Follows its input, answers the function "count", and prints each batch's time, keys and delay
    Live,
}

pub fn declare(pipeline: &Pipeline, workload: Workload, options: &Options) {
    let (input, output, interval) = (&*options.input, &*options.output, options.interval());
    let follow = (workload == Workload::Live).to_string();
    let lines = pipeline.read::<String>("lines", Connector::new("FileInput", [("path", input), ("follow", &follow)]));
    let pairs = lines.each(|line, out| out.extend(line.split(' ').map(|word| (word.to_owned(), 1_u64))));
    match workload {
        Workload::Running => {
            let totals = pairs.persistent_aggregate("counts", Aggregator::sum()).new_values();
            totals.write("totals", Connector::new("FileOutput", [("path", output)]));
        }
        Workload::Windowed => {
            let counts = pairs.window("recent", 3 * interval, interval).reduce_by_key(|a, b| a + b);
            counts.save_as_text_files(&format!("{output}/at"), "");
        }
        Workload::Live => {
            let counts = pairs.persistent_aggregate("counts", Aggregator::sum());
            counts.new_values().count().for_each_batch("report", |batch, keys| {
                println!("{} {} {}", batch.time, keys[0], now() - batch.time);
                Ok(())
            });
            let counts = counts.reader();
            pipeline.query("count", move |request| counts.get(request, [request.args()]));
        }
    }
}
