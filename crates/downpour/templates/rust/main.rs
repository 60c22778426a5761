//! Counts the words of a file. To read Kafka or a socket instead, name another connector.

use std::process::ExitCode;

use downpour::clap;
use downpour::topology::connect::{Connector, Type};
use downpour::topology::*;

/// Counts words
#[derive(clap::Args)]
struct Options {
    /// The text to read
    #[arg(long, default_value = "sentences.txt")]
    input: String,
}

fn main() -> ExitCode {
    downpour::launch_with(|options: Options| topology(&options.input)?.into_graph())
}

fn topology(input: &str) -> Result<Topology, downpour::Error> {
    let mut builder = TopologyBuilder::new();
    builder.connector_spout("sentences", Connector::new("FileInput").property("path", input))?;
    builder.basic_bolt("split", || Split).parallelism(2).shuffle_grouping("sentences");
    builder.stateful_bolt("count", || Count).parallelism(2).fields_grouping("split", ["word"]);
    let console = Connector::new("ConsoleOutput").field("word", Type::String).field("count", Type::Long);
    builder.connector_bolt("print", console)?.global_grouping("count");
    builder.build("{{name}}", Config::new())
}

struct Split;

impl BasicBolt for Split {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["word"]);
    }

    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> Result {
        for word in input.get::<&str>("line")?.split_whitespace() {
            out.emit(values![word.to_lowercase()])?;
        }
        Ok(())
    }
}

/// With `--checkpoint`, its counts survive a crash.
struct Count;

impl StatefulBolt for Count {
    type Key = String;
    type Value = u64;

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["word", "count"]);
    }

    fn execute(&mut self, input: &Tuple, counts: &mut KeyValueState<String, u64>, out: &mut BasicCollector) -> Result {
        let word: &str = input.get("word")?;
        let count = counts.get(word).unwrap_or(&0) + 1;
        counts.put(word.to_owned(), count);
        out.emit(values![word, count])?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_counted() -> Result {
        let mut local = Local::with_fed_spouts(topology("sentences.txt")?, &["sentences"])?;
        local.feed("sentences", values!["Rain rain"]);
        assert_eq!(local.emitted("count"), [values!["rain", 1], values!["rain", 2]]);
        assert_eq!(local.acked("sentences"), [values!["Rain rain"]]);
        Ok(())
    }
}
