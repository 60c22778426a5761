//! Adds each second's word counts to a table, exactly once. Run `nc -lk 9999`, and first:
//! `sqlite3 words.db 'CREATE TABLE counts (word TEXT, count BIGINT)'`

use std::{env, process::ExitCode, time::Duration};

use downpour::stream::{Connector, Pipeline};

fn main() -> ExitCode {
    let pipeline = Pipeline::new("word_count_to_database", Duration::from_secs(1));
    let lines = pipeline.socket("lines", &env::var("SERVER").unwrap_or("localhost:9999".into()));
    let pairs = lines.each(|line, out| out.extend(line.split_whitespace().map(|word| (word.to_owned(), 1))));
    let table = Connector::new("SqlOutput", [("url", "sqlite:words.db"), ("table", "counts")]);
    pairs.reduce_by_key(|a, b| a + b).write("counts", table.columns(["word", "count"]));
    downpour::launch(pipeline)
}
