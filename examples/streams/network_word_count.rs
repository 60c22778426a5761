//! Counts the words of each second. Run `nc -lk 9999`, and type there.

use std::{env, process::ExitCode, time::Duration};

use downpour::stream::Pipeline;

fn main() -> ExitCode {
    let pipeline = Pipeline::new("network_word_count", Duration::from_secs(1));
    let lines = pipeline.socket("lines", &env::var("SERVER").unwrap_or("localhost:9999".into()));
    let pairs = lines.each(|line, out| out.extend(line.split_whitespace().map(|word| (word.to_owned(), 1))));
    pairs.reduce_by_key(|a, b| a + b).print();
    downpour::launch(pipeline)
}
