//! A DRPC function: how many people follow someone who has shared a page?
//!
//! ```sh
//! cargo run --example reach &
//! curl localhost:8080/drpc/reach/forecast
//! ```

use std::collections::HashSet;
use std::process::ExitCode;

use downpour::topology::*;

/// Stands in for a database: keys, each with its values.
type Table = &'static [(&'static str, &'static [&'static str])];

const SHARERS: Table = &[("forecast", &["ann", "bo", "cy"]), ("radar", &["bo", "di"])];
const FOLLOWERS: Table =
    &[("ann", &["bo", "di", "ed"]), ("bo", &["ann", "ed", "flo"]), ("cy", &["ed", "gus"]), ("di", &["flo"])];

/// Emits each value that a table has for the input's second field.
struct LookUp {
    table: Table,
    field: &'static str,
}

impl BasicBolt for LookUp {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["id", self.field]);
    }

    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> Result {
        let (id, key): (i64, &str) = (input.get(0)?, input.get(1)?);
        for &value in self.table.iter().filter(|(known, _)| *known == key).flat_map(|(_, values)| *values) {
            out.emit(values![id, value])?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct PartialUniquer {
    followers: HashSet<String>,
}

impl BatchBolt for PartialUniquer {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["id", "partial-count"]);
    }

    fn execute(&mut self, input: &Tuple, _: &mut BasicCollector) -> Result {
        self.followers.insert(input.get("follower")?);
        Ok(())
    }

    fn finish_batch(&mut self, id: i64, out: &mut BasicCollector) -> Result {
        out.emit(values![id, self.followers.len()])?;
        Ok(())
    }
}

#[derive(Default)]
struct CountAggregator {
    count: i64,
}

impl BatchBolt for CountAggregator {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["id", "reach"]);
    }

    fn execute(&mut self, input: &Tuple, _: &mut BasicCollector) -> Result {
        self.count += input.get::<i64>("partial-count")?;
        Ok(())
    }

    fn finish_batch(&mut self, id: i64, out: &mut BasicCollector) -> Result {
        out.emit(values![id, self.count])?;
        Ok(())
    }
}

/// The whole topology, which a test can run too.
pub fn topology() -> Result<Topology, downpour::Error> {
    let mut builder = LinearDrpcBuilder::new("reach");
    builder.basic_bolt(|| LookUp { table: SHARERS, field: "sharer" }).parallelism(4);
    builder.basic_bolt(|| LookUp { table: FOLLOWERS, field: "follower" }).parallelism(12).shuffle_grouping();
    builder.batch_bolt(PartialUniquer::default).parallelism(6).fields_grouping(["id", "follower"]);
    builder.batch_bolt(CountAggregator::default).parallelism(3).fields_grouping(["id"]);
    builder.build("reach", Config::new())
}

/// Answers the function `reach`
#[derive(clap::Args)]
struct Options {}

fn main() -> ExitCode {
    downpour::launch_with(|Options {}| topology()?.into_graph())
}
