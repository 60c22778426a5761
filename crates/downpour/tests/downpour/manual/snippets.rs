//! The Rust of the manual that is in no example. A page must have the same text, but for blanks and the lines that say
//! that they are not shown.

use std::process::ExitCode;
use std::time::Duration;

use downpour::Job;
use downpour::topology::flux::{self, Classes};
use downpour::topology::shell::Shell;
use downpour::topology::*;

use crate::support::{Sandbox, wait_for};

/// Has one sentence, and then ends.
#[derive(Default)]
struct Sentences;

impl Spout for Sentences {
    type Id = ();

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["line"]).bounded();
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<()>) -> Result {
        out.emit(values!["heavy rain"], Some(()))?;
        out.finish();
        Ok(())
    }
}

/// At this separator.
struct Split(String);

impl BasicBolt for Split {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["word"]);
    }

    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> Result {
        for word in input.get::<&str>(0)?.split(&*self.0) {
            out.emit(values![word])?;
        }
        Ok(())
    }
}

/// Of its own task's tuples.
#[derive(Default)]
struct Count(i64);

impl BasicBolt for Count {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["page", "count"]);
    }

    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> Result {
        self.0 += 1;
        out.emit(values![input.get::<&str>(0)?, self.0])?;
        Ok(())
    }
}

fn word_count() -> Result<Topology> {
    let mut builder = TopologyBuilder::new();
    builder.spout("sentences", Sentences::default).parallelism(5);
    builder.basic_bolt("split", || Split(" ".into())).parallelism(8).shuffle_grouping("sentences");
    builder.basic_bolt("count", Count::default).parallelism(12).fields_grouping("split", ["word"]);
    let topology = builder.build("word-count", Config::new())?;
    Ok(topology)
}

/// Runs a topology to its end, and returns how many tuples a component has emitted.
fn emitted_by(component: &str, topology: Topology) -> Result<u64> {
    let handle = topology.handle();
    Job::start(topology.into_graph()?, Default::default())?.wait()?;
    Ok(handle.stats(component).unwrap().emitted)
}

#[test]
fn topologies() -> Result {
    assert_eq!(emitted_by("count", word_count()?)?, 10);

    let topology = word_count()?;
    let mut local = Local::with_fed_spouts(topology, &["sentences"])?;
    local.feed("sentences", values!["heavy rain"]);
    local.advance(Duration::from_secs(60));
    assert_eq!(local.emitted("split"), [values!["heavy"], values!["rain"]]);
    assert_eq!(local.acked("sentences").len(), 1);
    Ok(())
}

#[test]
fn multilang() -> Result {
    let (sandbox, mut builder) = (Sandbox::new(), TopologyBuilder::new());
    let python = crate::server::home("python").join("bin/python3");
    let script = crate::cases::repository("examples/python_operator/split.py");
    // The job's own `python3` need not have pystorm.
    sandbox.write("split.py", format!("import os\nos.execv({python:?}, [{python:?}, {script:?}])"));
    builder.spout("lines", Sentences::default);
    let split = Shell::new(["python3", "split.py"]).fields(["word"]);
    let split = split.folder(sandbox.path("")); // Not shown.
    builder.shell_bolt("split", split).shuffle_grouping("lines");
    assert_eq!(emitted_by("split", builder.build("words", Config::new())?)?, 2);
    Ok(())
}

fn classes() -> Classes {
    let mut classes = Classes::default();
    classes.bolt("com.example.Split", |object, builder, id| {
        let separator: String = object.arguments().get(0)?;
        Ok(builder.basic_bolt(id, move || Split(separator.clone())))
    });
    classes
}

#[expect(dead_code, reason = "it would take the tests' command line")] // Not shown.
fn main() -> ExitCode {
    downpour::command_line(classes())
}

#[test]
fn flux() -> Result {
    let sandbox = Sandbox::new();
    sandbox.write(
        "words.yaml",
        "{spouts: [{id: lines, className: org.apache.storm.testing.TestWordSpout}],
          bolts: [{id: split, className: com.example.Split, constructorArgs: ['-']}],
          streams: [{from: lines, to: split, grouping: {type: SHUFFLE}}]}",
    );
    let options = flux::Options { classes: classes(), ..Default::default() };
    let topology = flux::load(&sandbox.path("words.yaml"), &options, &mut |warning| panic!("{warning}"))?.topology;
    let mut local = Local::with_fed_spouts(topology, &["lines"])?;
    local.feed("lines", values!["a-b"]);
    assert_eq!(local.emitted("split"), [values!["a"], values!["b"]]);
    Ok(())
}

#[test]
#[cfg(all(feature = "kafka", feature = "redis"))]
fn topology_connectors() -> Result {
    use downpour::topology::connect::{Connector, Type};

    use crate::kafka::broker::SHARED as KAFKA;

    let (redis, mut builder) = (crate::redis::destination::Redis::new(), TopologyBuilder::new());
    let (brokers, url) = (&KAFKA.address, redis.url());
    KAFKA.ask("create page_visits 1");
    KAFKA.send("page_visits", 0, &[r#"{"page": "/shop"}"#; 2]);
    let visits = Connector::new("KafkaInput").property("brokers", brokers).property("topic", "page_visits");
    let visits = visits.property("start", "earliest").property("end", "latest"); // Not shown.
    builder.connector_spout("visits", visits.serde("JsonSerDe").field("page", Type::String))?;
    builder.basic_bolt("count", Count::default).fields_grouping("visits", ["page"]);
    let counts = Connector::new("RedisOutput").property("url", url).property("key", "page");
    let counts = counts.field("page", Type::String).field("count", Type::Long);
    builder.connector_bolt("store", counts)?.shuffle_grouping("count");
    assert_eq!(emitted_by("count", builder.build("visits", Config::new())?)?, 2);
    assert_eq!(redis.ask("HGET /shop count"), "2");
    Ok(())
}

#[test]
fn streams_drpc() -> Result {
    use downpour::stream::{Aggregator, Pipeline};

    let pipeline = Pipeline::new("words", Duration::from_secs(1)).starting_at(0);
    let words = pipeline.batches([vec![("rain".to_owned(), ()); 4]]);
    let counts = words.persistent_aggregate("counts", Aggregator::count()).reader();
    pipeline.query("counts", move |request| counts.get(request, request.args().split(' ')));
    let job = Job::start(pipeline.build()?, downpour::engine::Options { stay: true, ..Default::default() })?;
    wait_for("the batch", || job.handle().is_finished().then_some(()));
    let answer = downpour::gateway::Answer::from(job.handle().call("counts", "rain snow", Duration::from_secs(60))?);
    assert_eq!(answer.tuples(), r#"[["rain",4],["snow",null]]"#);
    job.handle().stop();
    Ok(job.wait().map(drop)?)
}

#[test]
#[cfg(all(feature = "kafka", feature = "redis"))]
fn streams_from_kafka_to_a_store() -> Result {
    use downpour::stream::store::{self, Stored};
    use downpour::stream::{Aggregator, Connector, Decimal, Pipeline};
    use serde::{Deserialize, Serialize};

    use crate::kafka::broker::SHARED as KAFKA;

    let (redis, pipeline) = (crate::redis::destination::Redis::new(), Pipeline::new("shop", Duration::from_secs(1)));
    let (brokers, url) = (&*KAFKA.address, &*redis.url());
    KAFKA.ask("create paid_orders 1");
    KAFKA.send("paid_orders", 0, &[r#"{"city": "Oslo", "price": 1.25, "time": 1000}"#; 2]);

    #[derive(Clone, Serialize, Deserialize)]
    struct Order {
        city: String,
        price: Decimal,
        coupon: Option<String>,
        time: i64,
    }

    let properties = [("brokers", brokers), ("topic", "paid_orders"), ("start", "earliest")];
    let properties = properties.into_iter().chain([("end", "latest")]); // Not shown.
    let kafka = Connector::new("KafkaInput", properties).serde("JsonSerDe", []).timestamp("time");
    let orders = pipeline.read::<Order>("orders", kafka);

    let sales = orders.map(|order| (order.city, order.price));
    let hash = store::redis([("url", url), ("hash", "sales")])?;
    sales.persistent_aggregate_in("sales", Stored::opaque(hash), Aggregator::sum());
    Job::start(pipeline.build()?, Default::default())?.wait()?;
    let stored = redis.ask("HGET sales Oslo");
    assert!(stored.contains(",2.50,"), "{stored}");
    Ok(())
}
