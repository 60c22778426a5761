//! Two bolts that anchor and ack by hand each add "!!!" to a word. Ctrl-C stops it.
//!
//! ```sh
//! cargo run --example exclamation
//! DOWNPOUR_SERVER=localhost:8080 cargo run --release --example exclamation   # submits itself to that cluster
//! ```

use std::process::ExitCode;
use std::time::Duration;

use downpour::topology::*;

#[derive(Default)]
struct Words {
    emitted: usize,
}

impl Spout for Words {
    type Id = ();

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["word"]);
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<()>) -> Result {
        let words = ["drizzle", "shower", "squall", "monsoon"];
        out.emit(values![words[self.emitted % words.len()]], None)?;
        self.emitted += 1;
        out.pause(Duration::from_millis(100));
        Ok(())
    }
}

struct Exclaim;

impl Bolt for Exclaim {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["word"]);
    }

    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        out.emit([&input], values![format!("{}!!!", input.get::<&str>("word")?)])?;
        out.ack(input);
        Ok(())
    }
}

/// The whole topology, which a test can run too.
pub fn topology() -> Result<Topology, downpour::Error> {
    let mut builder = TopologyBuilder::new();
    builder.spout("word", Words::default).parallelism(10);
    builder.bolt("exclaim1", || Exclaim).parallelism(3).shuffle_grouping("word");
    builder.bolt("exclaim2", || Exclaim).parallelism(2).shuffle_grouping("exclaim1").set("topology.debug", true);
    builder.build("exclamation", Config::new())
}

/// Adds exclamation marks to words
#[derive(clap::Args)]
struct Options {}

fn main() -> ExitCode {
    let build = |Options {}| topology()?.into_graph();
    match std::env::var("DOWNPOUR_SERVER") {
        Ok(server) => downpour::Submitter::new().server(server).workers(2).submit_with(build),
        Err(_) => downpour::launch_with(build),
    }
}
