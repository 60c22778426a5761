//! Counts the words that are not in `blacklist.txt`, which can be edited meanwhile. Run `nc -lk 9999`, and type there.

use std::{collections::HashSet, env, fs, process::ExitCode, time::Duration};

use downpour::stream::Pipeline;

fn main() -> ExitCode {
    let pipeline = Pipeline::new("blacklist", Duration::from_secs(1));
    let blacklist = pipeline.broadcast(Duration::from_secs(1), || {
        Ok(fs::read_to_string("blacklist.txt")?.lines().map(String::from).collect::<HashSet<_>>())
    });
    let lines = pipeline.socket("lines", &env::var("SERVER").unwrap_or("localhost:9999".into()));
    let words = lines.each_with(blacklist, |line, blacklist, out| {
        out.extend(line.split_whitespace().filter(|word| !blacklist.contains(*word)).map(String::from));
    });
    words.count_by_value().print();
    downpour::launch(pipeline)
}
