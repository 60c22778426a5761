//! The fault suite's stream job and topology. Each does what `numbers.cql` does.

use std::{process::ExitCode, time::Duration};

use downpour::engine::Graph;
use downpour::stream::{self, Pipeline};
use downpour::topology::connect::{Connector, Type};
use downpour::topology::*;
use downpour::{Error, clap};

#[derive(Clone, clap::ValueEnum)]
enum Api {
    Stream,
    Topology,
}

/// Copies the topic "numbers" to the one that is named after the API
#[derive(clap::Args)]
struct Options {
    #[arg(long)]
    api: Api,
    #[arg(long)]
    brokers: String,
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Number {
    n: i64,
    bucket: i64,
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Counted {
    n: i64,
    seen: i64,
}

fn pipeline(brokers: &str) -> Result<Graph, Error> {
    let pipeline = Pipeline::new("stream", Duration::from_millis(500));
    let input =
        stream::Connector::new("KafkaInput", [("brokers", brokers), ("topic", "numbers"), ("start", "earliest")]);
    let output = stream::Connector::new("KafkaOutput", [("brokers", brokers), ("topic", "stream")]);
    let numbers = pipeline.read::<Number>("numbers", input.serde("JsonSerDe", []));
    let (counted, _) = numbers
        .map(|number| (number.bucket, number.n))
        .map_with_state("seen", |_, n, seen| Counted { n, seen: *seen.insert(seen.unwrap_or(0) + 1) });
    counted.write("counted", output.serde("JsonSerDe", []));
    pipeline.build()
}

struct Count;

impl StatefulBolt for Count {
    type Key = i64;
    type Value = i64;

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["n", "seen"]);
    }

    fn execute(&mut self, input: &Tuple, counts: &mut KeyValueState<i64, i64>, out: &mut BasicCollector) -> Result {
        let bucket: i64 = input.get("bucket")?;
        let seen = counts.get(&bucket).unwrap_or(&0) + 1;
        counts.put(bucket, seen);
        out.emit(values![input.get::<i64>("n")?, seen])?;
        Ok(())
    }
}

fn topology(brokers: &str) -> Result<Graph, Error> {
    let kafka = |class, topic| {
        let connector = Connector::new(class).property("brokers", brokers).property("topic", topic);
        connector.serde("JsonSerDe").field("n", Type::Long)
    };
    let input = kafka("KafkaInput", "numbers").property("start", "earliest").field("bucket", Type::Long);
    let mut builder = TopologyBuilder::new();
    builder.connector_spout("numbers", input)?;
    builder.stateful_bolt("count", || Count).parallelism(4).fields_grouping("numbers", ["bucket"]);
    builder
        .connector_bolt("counted", kafka("KafkaOutput", "topology").field("seen", Type::Long))?
        .shuffle_grouping("count");
    builder.build("topology", Config::new())?.into_graph()
}

fn main() -> ExitCode {
    downpour::launch_with(|Options { api, brokers }| match api {
        Api::Stream => pipeline(&brokers),
        Api::Topology => topology(&brokers),
    })
}
