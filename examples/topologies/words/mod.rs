//! The two bolts of the word count.

use std::io::Write;

use downpour::topology::{BasicBolt, BasicCollector, Declarer, Result, Text, TopologyBuilder, Tuple, values};
use foldhash::HashMap;

/// Adds 8 splitters and 12 counters behind the spout `sentences`.
pub fn add_bolts(builder: &mut TopologyBuilder) {
    builder.basic_bolt("split", || Split).parallelism(8).shuffle_grouping("sentences");
    builder.basic_bolt("count", Count::default).parallelism(12).fields_grouping("split", ["word"]);
}

struct Split;

impl BasicBolt for Split {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["word"]);
    }

    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> Result {
        for word in input.get::<&str>(0)?.split_ascii_whitespace() {
            out.emit(values![word])?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Count {
    counts: HashMap<Text, i64>,
}

impl BasicBolt for Count {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["word", "count"]);
    }

    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> Result {
        let word: &Text = input.get(0)?;
        let count = match self.counts.get_mut(word) {
            Some(count) => count,
            None => self.counts.entry(word.clone()).or_default(),
        };
        *count += 1;
        out.emit(values![word, *count])?;
        Ok(())
    }

    fn cleanup(&mut self) -> Result {
        let lines: String = self.counts.iter().map(|(word, count)| format!("{word} {count}\n")).collect();
        Ok(std::io::stdout().write_all(lines.as_bytes())?)
    }
}
