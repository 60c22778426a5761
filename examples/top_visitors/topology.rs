//! The ten most frequent visitors of the last ten minutes, every ten seconds: `query.cql` as a topology.
//!
//! ```sh
//! cargo run --release --example rolling_top_ten
//! echo "$(date -u '+%F %T'),ann,/shop" | nc 127.0.0.1 9999      # in another terminal
//! ```
//!
//! ```text
//! visits (TCP) ── by visitor ─▶ count × 4 ── global ─▶ gather ─▶ the console, Kafka, Redis or a database
//! timer ───────── to all ─────▶
//! ```
//!
//! A visit counts at its own time, but it is the timer that closes windows, so the visits must be live.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use downpour::clap;
use downpour::topology::connect::{Connector, Type};
use downpour::topology::*;

const PERIOD_MS: i64 = 10_000;
const LENGTH_MS: i64 = 600_000;
/// How long a window waits for visits that are on their way.
const DELAY_MS: i64 = 2_000;
const PLACES: usize = 10;

/// The most frequent visitors of the last ten minutes
#[derive(clap::Args, Default)]
pub struct Options {
    /// Where visits arrive, as lines of time, visitor and page
    #[arg(long, default_value = "127.0.0.1:9999")]
    pub address: String,

    /// Write to the topic top_ten of these brokers
    #[arg(long, value_name = "BROKERS", group = "output")]
    pub kafka: Option<String>,

    /// Write each place to the hash top_ten:PLACE
    #[arg(long, value_name = "URL", group = "output")]
    pub redis: Option<String>,

    /// Write to the table top_ten (at, place, visitor, visits), whose key is (at, place)
    #[arg(long, value_name = "URL", group = "output")]
    pub database: Option<String>,
}

fn main() -> ExitCode {
    downpour::launch_with(|options| topology(options)?.into_graph())
}

/// Wires the spouts and bolts together.
pub fn topology(options: Options) -> Result<Topology, downpour::Error> {
    let input = Connector::new("TCPServerInput").property("address", options.address).serde("CSVSerDe");
    let input = input.field("ts", Type::Timestamp).field("visitor", Type::String).field("page", Type::String);
    let output = if let Some(brokers) = options.kafka {
        Connector::new("KafkaOutput").property("brokers", brokers).property("topic", "top_ten").serde("JsonSerDe")
    } else if let Some(url) = options.redis {
        Connector::new("RedisOutput").property("url", url).property("keyTemplate", "top_ten:{place}")
    } else if let Some(url) = options.database {
        Connector::new("SqlOutput").property("url", url).property("table", "top_ten").property("key", "at, place")
    } else {
        Connector::new("ConsoleOutput").serde("CSVSerDe")
    };
    let output = output.field("at", Type::Timestamp).field("place", Type::Int);
    let output = output.field("visitor", Type::String).field("visits", Type::Long);

    let mut builder = TopologyBuilder::new();
    builder.connector_spout("visits", input)?;
    builder.spout("timer", Timer::default);
    builder
        .stateful_bolt("count", || Count)
        .parallelism(4)
        .fields_grouping("visits", ["visitor"])
        .all_grouping("timer");
    builder.basic_bolt("gather", Gather::default).global_grouping("count");
    builder.connector_bolt("top_ten", output)?.global_grouping("gather");
    builder.build("rolling_top_ten", Config::new())
}

/// Emits the end of each window, once that is over.
#[derive(Default)]
struct Timer {
    last_end: i64,
}

impl Spout for Timer {
    type Id = ();

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["end"]);
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<()>) -> Result {
        let now = out.context().now().duration_since(UNIX_EPOCH)?.as_millis() as i64 - DELAY_MS;
        let end = now - now.rem_euclid(PERIOD_MS);
        if end > self.last_end {
            self.last_end = end;
            out.emit(values![end], None)?;
        }
        out.pause(Duration::from_millis((end + PERIOD_MS - now) as u64));
        Ok(())
    }
}

fn best(mut visitors: Vec<(String, i64)>) -> Vec<(String, i64)> {
    visitors.sort_by(|(a, a_visits), (b, b_visits)| (Reverse(a_visits), a).cmp(&(Reverse(b_visits), b)));
    visitors.truncate(PLACES);
    visitors
}

/// Keeps the visits of its share of the visitors, by period. When the timer says so, it emits their best.
struct Count;

impl StatefulBolt for Count {
    type Key = (i64, String);
    type Value = i64;

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["end", "visitors", "visits"]);
    }

    fn execute(
        &mut self,
        input: &Tuple,
        counts: &mut KeyValueState<Self::Key, i64>,
        out: &mut BasicCollector,
    ) -> Result {
        if input.source_component() == "visits" {
            let time: i64 = input.get("ts")?;
            let key = (time - time.rem_euclid(PERIOD_MS), input.get("visitor")?);
            let count = counts.get(&key).unwrap_or(&0) + 1;
            counts.put(key, count);
            return Ok(());
        }
        let (end, mut totals, mut expired): (i64, HashMap<String, i64>, _) =
            (input.get("end")?, HashMap::new(), Vec::new());
        for (key @ (start, visitor), count) in counts.iter() {
            if *start < end - LENGTH_MS {
                expired.push(key.clone());
            } else if *start < end {
                *totals.entry(visitor.clone()).or_default() += count;
            }
        }
        expired.iter().for_each(|key| counts.delete(key));
        let (visitors, visits): (Vec<_>, Vec<_>) = best(totals.into_iter().collect()).into_iter().unzip();
        out.emit(values![end, visitors, visits])?;
        Ok(())
    }
}

/// Ranks a window's visitors once every counter has reported on it.
#[derive(Default)]
struct Gather {
    /// By the window's end: how many counters have reported, and whom.
    windows: BTreeMap<i64, (usize, Vec<(String, i64)>)>,
}

impl BasicBolt for Gather {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["at", "place", "visitor", "visits"]);
    }

    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> Result {
        let end: i64 = input.get("end")?;
        let (reports, visitors) = self.windows.entry(end).or_default();
        for (visitor, visits) in input.get::<&[Value]>("visitors")?.iter().zip(input.get::<&[Value]>("visits")?) {
            visitors.push((visitor.to_string(), i64::from_value(visits).ok_or("a count must be a number")?));
        }
        *reports += 1;
        if *reports == out.context().tasks_of("count").len() {
            for (place, (visitor, visits)) in (1..).zip(best(std::mem::take(visitors))) {
                out.emit(values![end, place, visitor, visits])?;
            }
            self.windows.retain(|&later, _| later > end);
        }
        Ok(())
    }
}
