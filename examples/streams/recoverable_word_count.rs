//! Saves the running counts of each second. Kill it however you like and start it again: it goes on from its checkpoint.

use std::{env, process::ExitCode, time::Duration};

use downpour::stream::Pipeline;

fn main() -> ExitCode {
    let pipeline = Pipeline::new("recoverable_word_count", Duration::from_secs(1));
    let lines = pipeline.socket("lines", &env::var("SERVER").unwrap_or("localhost:9999".into()));
    let pairs = lines.each(|line, out| out.extend(line.split_whitespace().map(|word| (word.to_owned(), 1))));
    let counts = pairs.update_state_by_key("counts", |_, new, old| Some(old.unwrap_or(&0) + new.iter().sum::<u64>()));
    counts.snapshots().save_as_text_files("counts/at", "txt");
    downpour::launch(pipeline)
}
