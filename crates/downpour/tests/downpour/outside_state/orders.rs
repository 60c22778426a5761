//! The example `order_stats`, from Kafka into each store.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;

use parking_lot::Mutex;

use super::{Place, Values};
use crate::kafka::broker::SHARED as KAFKA;
use crate::queries::thrift_calls;
use crate::redis::destination::Redis;
use crate::sql::database::{Database, Product};
use crate::suites::{SAVED, kill};
use crate::support::{BINARY, Process, Sandbox};

const KILLS: usize = 30;
/// Storm has committed the first so many orders, and has written the next so many for a few keys.
const STORM_ORDERS: usize = 100;
const STORM_TXID: u64 = 471_000_000;

/// The cents and the orders of each day, and of each place and hour, in Shanghai.
fn recount(lines: &[&str]) -> BTreeMap<String, (u64, u64)> {
    let mut totals = BTreeMap::<_, (u64, u64)>::new();
    for line in lines {
        let [time, _, _, price, country, province, city] = Vec::from_iter(line.trim_matches('"').split("\" \""))[..]
        else {
            panic!("not an order: {line}")
        };
        let time = jiff::tz::offset(8).to_datetime(jiff::Timestamp::from_millisecond(time.parse().unwrap()).unwrap());
        for key in
            [time.strftime("%Y%m%d").to_string(), format!("{city}_{province}_{country}_{}", time.strftime("%Y%m%d%H"))]
        {
            let total = totals.entry(key).or_default();
            *total = (total.0 + price.replace('.', "").parse::<u64>().unwrap(), total.1 + 1);
        }
    }
    totals
}

fn money(cents: u64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}

/// What Storm leaves when it is killed while it writes a transaction. Its sums are doubles.
fn storms_cells(lines: &[&str]) -> Values {
    let (committed, unfinished) = (recount(&lines[..STORM_ORDERS]), recount(&lines[..2 * STORM_ORDERS]));
    let cells = unfinished.iter().filter(|(key, _)| key.contains('_')).enumerate().filter_map(|(at, (key, after))| {
        let before = committed.get(key).map(|total| format!("{:?}", total.0 as f64 / 100.0));
        let cell = match at % 3 {
            0 => format!("[{},{:E},{}]", STORM_TXID + 1, after.0 as f64 / 100.0, before.as_deref().unwrap_or("null")),
            _ => format!("[{STORM_TXID},{},null]", before?),
        };
        Some((key.clone(), cell))
    });
    cells.collect()
}

/// The share of the next write that reaches the server, and whom to tell. Its client then hears nothing more.
type Trap = Arc<Mutex<Option<(f64, mpsc::Sender<()>)>>>;

/// Stands between the job and its store, and returns its address.
fn relay(server: String, mark: &'static str, trap: Trap) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let pass = move |mut client: TcpStream| {
        let mut server = TcpStream::connect(&server)?;
        [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
        let (mut replies, mut back, trap) = (server.try_clone()?, client.try_clone()?, Arc::clone(&trap));
        thread::spawn(move || io::copy(&mut replies, &mut back));
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 20];
            while let Ok(length @ 1..) = client.read(&mut buffer) {
                let is_write = String::from_utf8_lossy(&buffer[..length]).contains(mark);
                let Some((share, caught)) = trap.lock().take_if(|_| is_write) else {
                    server.write_all(&buffer[..length])?;
                    continue;
                };
                server.write_all(&buffer[..(length as f64 * share) as usize])?;
                caught.send(()).unwrap();
                let _ = io::copy(&mut client, &mut io::sink());
            }
            server.shutdown(Shutdown::Both)
        });
        io::Result::Ok(())
    };
    thread::spawn(move || listener.incoming().try_for_each(|client| pass(client?)));
    address
}

fn start(sandbox: &Sandbox, options: &str) -> Process {
    let mut command = sandbox.program(Path::new(BINARY).with_file_name("examples").join("order_stats"));
    sandbox.spawn(command.args(format!("--checkpoint {SAVED} --listen 0 --drpc 0 {options}").split_whitespace()))
}

fn curl(sandbox: &Sandbox, url: &str, body: &str) -> String {
    sandbox
        .spawn(sandbox.program("curl").args(["-sS", "--noproxy", "*", url, "--data-binary", body]))
        .wait()
        .ok()
        .stdout
}

fn takes_over_from_storm_and_survives_kills(place: &dyn Place, topic: &str) {
    let orders = crate::shop::orders(5, 2 * STORM_ORDERS + 100 * KILLS);
    let (lines, sandbox, trap) = (Vec::from_iter(orders.lines()), Sandbox::new(), Trap::default());
    let (storms, later) = lines.split_at(2 * STORM_ORDERS);
    KAFKA.ask(&format!("create {topic} 2"));
    KAFKA.send(topic, 0, storms);
    place.create("order_stats", &storms_cells(&lines));
    let options = format!(
        "--brokers {} --topic {topic} --start {topic}-0={STORM_ORDERS} --take-over-after {STORM_TXID} \
         --zone Asia/Shanghai --store {}",
        KAFKA.address,
        place.url_at(&relay(place.address(), place.write_mark(), Arc::clone(&trap)))
    );

    let mut random = fastrand::Rng::with_seed(1);
    for (round, more) in later.chunks(100).enumerate() {
        let (caught, is_caught) = mpsc::channel();
        *trap.lock() = (round % 2 == 0).then(|| ([random.f64(), 1.0][round / 2 % 2], caught));
        KAFKA.send(topic, round % 2, more);
        let before = sandbox.manifest(SAVED).map_or(0, |manifest| manifest.ledger.read);
        let mut job = start(&sandbox, &format!("{options} --batch-ms 50 --threads {}", random.usize(1..4)));
        match round % 4 {
            0 | 2 => job.until("a write", |_| is_caught.try_recv().ok()),
            1 => drop(job.until("progress", |_| sandbox.manifest(SAVED).filter(|it| it.ledger.read > before))),
            _ => thread::sleep(std::time::Duration::from_millis(random.u64(..300))),
        }
        kill(job);
    }

    let mut job = start(&sandbox, &format!("{options} --batch-ms 50"));
    let (thrift, http) = (job.says("answering DRPC over Thrift at "), job.url());
    let unread = (lines.len() - STORM_ORDERS) as u64;
    job.until("all orders", |_| sandbox.manifest(SAVED).filter(|manifest| manifest.ledger.read == unread));
    let (all, own) = (recount(&lines), recount(&lines[STORM_ORDERS..]));
    let (day, (hour, sales)) = ("20160828", all.last_key_value().unwrap());
    let calls = [("saleAmtOfDay", "20160827 20160828"), ("numOrderOfDay", day), ("saleTotalAmtOfAddrAndHour", hour)];
    let tuple = |key, value| format!("[[\"{key}\",{value}]]");
    let expected = [tuple(day, money(own[day].0)), tuple(day, own[day].1.to_string()), tuple(hour, money(sales.0))];
    assert_eq!(thrift_calls(&sandbox, &thrift, &calls), expected);
    assert_eq!(calls.map(|(function, keys)| curl(&sandbox, &format!("{http}/drpc/{function}"), keys)), expected);
    job.end_with(libc::SIGINT).ok();

    let current = |(key, cell): (String, String)| {
        let (txid, cents, _): (u64, f64, Option<f64>) = serde_json::from_str(&cell).unwrap();
        assert!(txid != STORM_TXID + 1, "{key}: {cell}");
        (key, (cents * 100.0).round() as u64)
    };
    let expected = all.into_iter().filter(|(key, _)| key.contains('_')).map(|(key, total)| (key, total.0));
    assert_eq!(BTreeMap::from_iter(place.read("order_stats").into_iter().map(current)), expected.collect());
}

#[test]
fn in_redis() {
    takes_over_from_storm_and_survives_kills(&Redis::new(), "to_redis");
}

#[test]
fn in_hbase() {
    takes_over_from_storm_and_survives_kills(&*crate::hbase::SHARED.read(), "to_hbase");
}

#[test]
fn in_postgresql() {
    takes_over_from_storm_and_survives_kills(&Database::shared(Product::Postgres), "to_postgresql");
}

#[test]
fn with_no_options_it_counts_invented_orders_of_today() {
    let sandbox = Sandbox::new();
    let days = [0, 1].map(|days| jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * days));
    let days = days.map(|day| day.strftime("%Y%m%d").to_string()).join(" ");
    let mut job = start(&sandbox, "");
    let url = format!("{}/drpc/numOrderOfDay", job.url());
    let counts = |_: &Process| serde_json::from_str::<Vec<(String, u64)>>(&curl(&sandbox, &url, &days)).unwrap().pop();
    assert_eq!(job.until("a batch", counts).1 % 100, 0);
}

#[test]
fn taking_over_asks_for_the_zone_and_the_offsets() {
    let ended =
        start(&Sandbox::new(), "--store sqlite:shop.db --take-over-after 7").wait().said("--zone").said("--start");
    assert_eq!(ended.status.code(), Some(2));
}
