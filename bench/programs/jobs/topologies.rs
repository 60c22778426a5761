//! One topology for each kind of bolt. Each acks every order, and writes totals by consumer.

use downpour::clap;
use downpour::topology::connect::{Connector, Type};
use downpour::topology::*;
use foldhash::HashMap;

use crate::Options;

const TASKS: usize = 4;
const WINDOW_TUPLES: usize = 1000;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Job {
    Basic,
    Stateful,
    Windowed,
    /// Reads nothing, and answers the function "totals" with the length of its argument
    Drpc,
}

fn declare_totals(declarer: &mut Declarer) {
    declarer.fields(["consumer", "total"]);
}

#[derive(Default)]
struct Basic(HashMap<Text, i64>);

impl BasicBolt for Basic {
    fn declare(&self, declarer: &mut Declarer) {
        declare_totals(declarer);
    }

    fn execute(&mut self, order: &Tuple, out: &mut BasicCollector) -> Result {
        let consumer: &Text = order.get("consumer")?;
        let total = self.0.entry(consumer.clone()).or_default();
        *total += order.get::<i64>("price")?;
        out.emit(values![consumer, *total])?;
        Ok(())
    }
}

struct Stateful;

impl StatefulBolt for Stateful {
    type Key = String;
    type Value = i64;

    fn declare(&self, declarer: &mut Declarer) {
        declare_totals(declarer);
    }

    fn execute(&mut self, order: &Tuple, state: &mut KeyValueState<String, i64>, out: &mut BasicCollector) -> Result {
        let consumer: &str = order.get("consumer")?;
        let total = state.get(consumer).unwrap_or(&0) + order.get::<i64>("price")?;
        state.put(consumer.to_owned(), total);
        out.emit(values![consumer, total])?;
        Ok(())
    }
}

struct Windowed;

impl WindowedBolt for Windowed {
    fn declare(&self, declarer: &mut Declarer) {
        declare_totals(declarer);
    }

    fn execute(&mut self, window: &TupleWindow<'_>, out: &mut BasicCollector) -> Result {
        let mut totals: HashMap<&Text, i64> = HashMap::default();
        for order in window.tuples {
            *totals.entry(order.get("consumer")?).or_default() += order.get::<i64>("price")?;
        }
        for (consumer, total) in totals {
            out.emit(values![consumer, total])?;
        }
        Ok(())
    }
}

struct Length;

impl BasicBolt for Length {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["id", "length"]);
    }

    fn execute(&mut self, request: &Tuple, out: &mut BasicCollector) -> Result {
        out.emit(values![request.get::<i64>(0)?, request.get::<&str>(1)?.len()])?;
        Ok(())
    }
}

fn file(class: &str, path: &str, fields: &[(&str, Type)]) -> Connector {
    fields.iter().fold(Connector::new(class).property("path", path), |file, &(name, ty)| file.field(name, ty))
}

pub fn build(job: Job, options: &Options) -> Result<Topology, downpour::Error> {
    let mut builder = TopologyBuilder::new();
    let totals = match job {
        Job::Basic => builder.basic_bolt("totals", Basic::default),
        Job::Stateful => builder.stateful_bolt("totals", || Stateful),
        Job::Windowed => builder.windowed_bolt("totals", Window::tumbling(WINDOW_TUPLES), || Windowed),
        Job::Drpc => {
            let mut function = LinearDrpcBuilder::new("totals");
            function.basic_bolt(|| Length).parallelism(TASKS);
            return function.build("bench", Config::new());
        }
    };
    totals.parallelism(TASKS).fields_grouping("orders", ["consumer"]);
    let (number, text) = (Type::Long, Type::String);
    let order = [("id", number), ("ts", number), ("consumer", text), ("price", number), ("city", text)];
    builder.connector_spout("orders", file("FileInput", &options.input, &order))?;
    let result = file("FileOutput", &options.output, &[("consumer", text), ("total", number)]);
    builder.connector_bolt("result", result)?.shuffle_grouping("totals");
    builder.build("bench", Config::new())
}
