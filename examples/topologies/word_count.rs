//! Counts the words of a file with 5 spouts, 8 splitters and 12 counters, and prints the counts at the end.
//!
//! ```sh
//! cargo run --release --example word_count -- README.md
//! ```

mod words;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;
use std::process::ExitCode;

use downpour::topology::*;

/// Each task reads its own share of the lines.
struct Sentences {
    path: PathBuf,
    lines: Box<dyn Iterator<Item = io::Result<String>> + Send>,
}

impl Spout for Sentences {
    type Id = ();

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["sentence"]).bounded();
    }

    fn open(&mut self, context: &Context) -> Result {
        let file = File::open(&self.path).map_err(|error| format!("cannot open {}: {error}", self.path.display()))?;
        let (index, tasks) = (context.task_index(), context.component().tasks().len());
        let lines = BufReader::new(file).split(b'\n').skip(index).step_by(tasks);
        self.lines = Box::new(lines.map(|line| Ok(String::from_utf8_lossy(&line?).into_owned())));
        Ok(())
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<()>) -> Result {
        match self.lines.next() {
            Some(line) => _ = out.emit(values![line?], Some(()))?,
            None => out.finish(),
        }
        Ok(())
    }
}

/// The whole topology, which a test can run too.
pub fn topology(file: PathBuf) -> Result<Topology, downpour::Error> {
    let mut builder = TopologyBuilder::new();
    builder
        .spout("sentences", move || Sentences { path: file.clone(), lines: Box::new(std::iter::empty()) })
        .parallelism(5);
    words::add_bolts(&mut builder);
    builder.build("word-count", Config::new())
}

/// Counts the words of a file
#[derive(clap::Args)]
struct Options {
    /// Any text
    file: PathBuf,
}

fn main() -> ExitCode {
    downpour::launch_with(|Options { file }| topology(file)?.into_graph())
}
