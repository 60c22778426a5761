//! One job for each kind of operation of the stream API. Each writes its orders again, or totals by consumer.

use downpour::stream::store::{self, Stored};
use downpour::stream::{Aggregator, Connector, Pipeline};
use downpour::{Error, clap};
use serde::{Deserialize, Serialize};

use crate::Options;

const WINDOW_BATCHES: u32 = 1000;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Job {
    Filter,
    Transform,
    Join,
    ReduceByKey,
    GroupByKey,
    Window,
    PersistentAggregate,
    MapWithState,
    UpdateStateByKey,
    StateInRedis,
    StateInSql,
    /// Answers the function "totals"
    Drpc,
}

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: i64,
    ts: i64,
    consumer: String,
    price: i64,
    city: String,
}

pub fn declare(pipeline: &Pipeline, job: Job, options: &Options) -> Result<(), Error> {
    let orders = pipeline.read::<Order>("orders", Connector::new("FileInput", [("path", &*options.input)]));
    let output = Connector::new("FileOutput", [("path", &*options.output)]);
    let prices = || orders.map(|order| (order.consumer, order.price));
    let stored = |store| prices().persistent_aggregate_in("totals", Stored::opaque(store), Aggregator::sum());
    let (url, interval) = (("url", &*options.database), options.interval());
    match job {
        Job::Filter => orders.filter(|order| order.price > 0).write("result", output),
        Job::Transform => orders.transform(|_, batch| batch.into_iter().rev().collect()).write("result", output),
        Job::Join => {
            let pairs = orders.map(|order| (order.id, order.price)).join(orders.map(|order| (order.id, order)));
            pairs.map(|(_, (price, order))| Order { price, ..order }).write("result", output);
        }
        Job::ReduceByKey => prices().reduce_by_key(|a, b| a + b).write("result", output),
        Job::GroupByKey => prices().group_by_key().map_values(|all| all.iter().sum::<i64>()).write("result", output),
        Job::Window => {
            let recent = prices().window("recent", WINDOW_BATCHES * interval, interval);
            recent.reduce_by_key(|a, b| a + b).write("result", output);
        }
        Job::PersistentAggregate => {
            prices().persistent_aggregate("totals", Aggregator::sum()).new_values().write("result", output);
        }
        Job::MapWithState => {
            let (totals, _) = prices().map_with_state("totals", |consumer, price, total: &mut Option<i64>| {
                (consumer, *total.insert(total.unwrap_or(0) + price))
            });
            totals.write("result", output);
        }
        Job::UpdateStateByKey => {
            let add = |_: &String, new: &[i64], total: Option<&i64>| Some(new.iter().chain(total).sum::<i64>());
            prices().update_state_by_key("totals", add).new_values().write("result", output);
        }
        Job::StateInRedis => stored(store::redis([url, ("hash", "totals")])?).new_values().write("result", output),
        Job::StateInSql => stored(store::sql([url, ("table", "totals")])?).new_values().write("result", output),
        Job::Drpc => {
            let totals = prices().persistent_aggregate("totals", Aggregator::sum()).reader();
            pipeline.query("totals", move |request| totals.get(request, [request.args()]));
        }
    }
    Ok(())
}
