//! Every two seconds, counts the words of the last six. Run `nc -lk 9999`, and type there.

use std::{env, process::ExitCode, time::Duration};

use downpour::stream::Pipeline;

fn main() -> ExitCode {
    let pipeline = Pipeline::new("windowed_word_count", Duration::from_secs(1));
    let lines = pipeline.socket("lines", &env::var("SERVER").unwrap_or("localhost:9999".into()));
    let pairs = lines.each(|line, out| out.extend(line.split_whitespace().map(|word| (word.to_owned(), 1))));
    pairs.window("recent", Duration::from_secs(6), Duration::from_secs(2)).reduce_by_key(|a, b| a + b).print();
    downpour::launch(pipeline)
}
