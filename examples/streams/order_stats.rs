//! A shop's sales and order counts, by time and by place. With no options it invents orders. While it runs:
//!
//! ```sh
//! downpour drpc saleAmtOfDay 20160828 20160827
//! downpour drpc numOrderOfDay 20160828
//! downpour drpc saleTotalAmtOfAddrAndHour 苏州_江苏_中国_2016082815
//! downpour drpc totals 2016082815 201608281507 中国_20160828 江苏_中国_20160828 苏州_江苏_中国_20160828
//! ```

use std::{process::ExitCode, time::Duration};

use downpour::stream::store::{self, Stored};
use downpour::stream::{Aggregator, Connector, Decimal, Fallible, Pipeline, Reader, Record, Request};
use downpour::{Error, clap};
use jiff::{Timestamp, tz::TimeZone};

/// Sums a shop's orders by time and by place
#[derive(clap::Args)]
struct Options {
    /// Read orders from Kafka at HOST:PORT, rather than invent them
    #[arg(long)]
    brokers: Option<String>,
    /// The topic, with lines as `downpour generate orders` prints them
    #[arg(long, default_value = "orders")]
    topic: String,
    /// Where a new run begins: earliest, latest, a time, or offsets such as orders-0=15,orders-1=7
    #[arg(long, default_value = "earliest")]
    start: String,
    /// Keep the hourly sales by place in redis://…, in HBase through http://…, or in a SQL database
    #[arg(long, value_name = "URL", env = "STORE", hide_env_values = true)]
    store: Option<String>,
    /// The table or hash there. In HBase the column is f:amount
    #[arg(long, default_value = "order_stats")]
    table: String,
    /// Go on from Storm's values: its last committed transaction. Give that one's offsets, and the zone of its keys
    #[arg(long, value_name = "TXID", requires_all = ["store", "start", "zone"])]
    take_over_after: Option<u64>,
    /// Where days and hours begin, such as Asia/Shanghai [default: UTC]
    #[arg(long, value_parser = TimeZone::get)]
    zone: Option<TimeZone>,
    /// The milliseconds from one batch to the next
    #[arg(long, default_value = "500")]
    batch_ms: u64,
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Order {
    time: i64,
    consumer: String,
    product: String,
    price: Decimal,
    country: String,
    province: String,
    city: String,
}

fn invent(time: i64) -> Order {
    let places =
        [["中国", "江苏", "苏州"], ["中国", "江苏", "南京"], ["中国", "浙江", "杭州"], ["日本", "北海道", "札幌"]];
    let [country, province, city] = places[fastrand::usize(..places.len())].map(String::from);
    let price = format!("{}.90", fastrand::u32(9..2000)).parse().expect("it is a number");
    Order { time, consumer: "张三".into(), product: "咖啡".into(), price, country, province, city }
}

fn stored(url: &str, table: &str, take_over_after: Option<u64>) -> Result<Stored, Error> {
    let stored = Stored::opaque(match url.split(':').next() {
        Some("redis" | "rediss") => store::redis([("url", url), ("hash", table)]),
        Some("http" | "https") => {
            store::hbase([("url", url), ("table", table), ("family", "f"), ("qualifier", "amount")])
        }
        _ => store::sql([("url", url), ("table", table)]),
    }?);
    Ok(take_over_after.into_iter().fold(stored, Stored::take_over_after))
}

/// Those of the request's keys that have had orders.
fn found<S: Record>(
    state: &Reader<String, S>,
    request: &Request,
) -> Fallible<impl Iterator<Item = (String, S)> + use<S>> {
    let values = state.get(request, request.args().split_whitespace())?;
    Ok(values.into_iter().filter_map(|(key, value)| Some((key, value?))))
}

fn build(options: Options) -> Result<Pipeline, Error> {
    let pipeline = Pipeline::new("order_stats", Duration::from_millis(options.batch_ms));
    let orders = match &options.brokers {
        None => pipeline.generate(|batch| (0..100).map(|_| invent(batch.time)).collect()),
        Some(brokers) => {
            let kafka = [("brokers", &**brokers), ("topic", &options.topic), ("start", &options.start)];
            pipeline.read("orders", Connector::new("KafkaInput", kafka).serde("CSVSerDe", [("separator", " ")]))
        }
    };
    let zone = options.zone.unwrap_or(TimeZone::UTC);
    let orders = orders.try_map(move |order: Order| {
        let time = zone.to_datetime(Timestamp::from_millisecond(order.time)?);
        Fallible::Ok((["%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M"].map(|pattern| time.strftime(pattern).to_string()), order))
    });

    let totals = orders
        .each(|([day, hour, minute], order), out| {
            let country = format!("{}_{day}", order.country);
            let province = format!("{}_{country}", order.province);
            let city = format!("{}_{province}", order.city);
            out.extend([day, hour, minute, country, province, city].map(|key| (key, order.price)));
        })
        .persistent_aggregate("totals", Aggregator::sum().and(Aggregator::count()))
        .reader();
    let [sales, counts] = [totals.clone(), totals.clone()];
    pipeline.query("saleAmtOfDay", move |request| Ok(found(&sales, request)?.map(|(day, (sales, _))| (day, sales))));
    pipeline.query("numOrderOfDay", move |request| Ok(found(&counts, request)?.map(|(day, (_, count))| (day, count))));
    pipeline.query("totals", move |request| found(&totals, request));

    let by_place =
        orders.map(|([_, hour, _], order)| ([order.city, order.province, order.country, hour].join("_"), order.price));
    let hourly = match &options.store {
        None => by_place.persistent_aggregate("hourly", Aggregator::sum()),
        Some(url) => {
            let stored = stored(url, &options.table, options.take_over_after)?;
            by_place.persistent_aggregate_in("hourly", stored, Aggregator::sum())
        }
    };
    let hourly = hourly.reader();
    pipeline.query("saleTotalAmtOfAddrAndHour", move |request| found(&hourly, request));
    Ok(pipeline)
}

fn main() -> ExitCode {
    downpour::launch_with(build)
}
