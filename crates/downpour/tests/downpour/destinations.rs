//! The order job from Kafka into five systems at once, with the job killed thirty times and each server once.

use std::thread::{self, sleep};
use std::time::Duration;

use crate::files::hdfs::Hadoop;
use crate::files::store::{Files, Store};
use crate::hbase::destination::HBase;
use crate::kafka::broker::Broker;
use crate::kafka::kills::Topics;
use crate::redis::destination::Redis;
use crate::server::Restart;
use crate::shop;
use crate::sql::database::{Database, PASSWORD, Product};
use crate::sql::destination::Tables;
use crate::suites::sinks::{Delivery, Destination};
use crate::suites::{self, Kind, OUTAGE, Row, SAVED, Table};
use crate::support::{Process, Sandbox, seed};

const SCRIPT: &str = include_str!("../../../../examples/order_destinations.cql");
const KILLS: usize = 30;
const ORDERS_PER_SHARE: usize = 200;
/// Two for each start at most, and a few for the outage and the end.
const SHARES: usize = 2 * KILLS + 4;
const PARTITIONS: usize = 3;
const NAMES: [&str; 5] = ["Kafka", "PostgreSQL", "Redis", "HBase", "HDFS"];

struct Scene<'a> {
    kafka: &'a Broker,
    /// In the order of [`NAMES`].
    destinations: [&'a (dyn Destination + Sync); 5],
    table: Table,
    sandbox: Sandbox,
    orders: Vec<&'a str>,
    fed: usize,
    expected: Vec<String>,
}

fn as_recounted(rows: Vec<Row>) -> Vec<String> {
    let mut rows: Vec<String> = rows.iter().map(|row| row.join(",")).collect();
    rows.sort();
    rows
}

impl Scene<'_> {
    fn feed(&mut self, count: usize) {
        let message = |at: usize| (at % PARTITIONS, None, Some(self.orders[at].as_bytes()));
        self.kafka.send_as("orders", "none", (self.fed..self.fed + count).map(message));
        self.fed += count;
    }

    /// The rows that the newest checkpoint has for each destination.
    fn covered(&self) -> usize {
        self.sandbox.manifest(SAVED).map_or(0, |manifest| manifest.ledger.written as usize / NAMES.len())
    }

    fn until_saved(&self, job: &mut Process) {
        job.until("a checkpoint", |_| {
            self.sandbox.manifest(SAVED).filter(|saved| saved.ledger.read == self.fed as u64)
        });
    }

    fn until_delivered(&self, job: &mut Process) {
        self.until_saved(job);
        for (name, destination) in NAMES.iter().zip(self.destinations) {
            job.until(name, |_| (destination.read_without_waiting(&self.table).len() == self.covered()).then_some(()));
        }
    }

    /// What a kill leaves must be right already. Returns, for each destination, whether its commit is undone.
    fn inspect_remains(&self) -> [bool; 5] {
        std::array::from_fn(|at| {
            let (name, found) = (NAMES[at], as_recounted(self.destinations[at].read_without_waiting(&self.table)));
            assert_eq!(found.iter().find(|row| self.expected.binary_search(row).is_err()), None, "wrong in {name}");
            assert_eq!(found.windows(2).find(|pair| pair[0] == pair[1]), None, "repeated in {name}");
            assert!(found.len() <= self.covered(), "{name} is ahead of the checkpoint");
            found.len() < self.covered()
        })
    }

    /// The outages overlap, as the servers are slow to start.
    fn restart_the_servers(&mut self, job: &mut Process) {
        let server = |at: usize| self.destinations[at].server().unwrap();
        let [kafka, postgres, redis, hbase, hdfs] = std::array::from_fn(server);
        self.until_delivered(job);
        // These three are met by a commit, which a checkpoint must get past HDFS to reach.
        [postgres, redis, hbase].into_iter().for_each(Restart::stop);
        self.feed(ORDERS_PER_SHARE);
        job.until("three warnings", |job| (job.stderr().matches(OUTAGE).count() >= 3).then_some(()));
        hdfs.stop();
        self.feed(ORDERS_PER_SHARE);
        kafka.stop();
        job.says("cannot read from Kafka");
        thread::scope(|scope| {
            self.destinations.iter().for_each(|destination| _ = scope.spawn(|| destination.server().unwrap().start()));
        });
        self.feed(ORDERS_PER_SHARE);
        self.until_delivered(job);
    }
}

#[test]
fn thirty_kills_and_a_restart_of_each_server_change_nothing() {
    let seed = seed();
    let (mut random, orders) = (fastrand::Rng::with_seed(seed), shop::orders(seed, SHARES * ORDERS_PER_SHARE));
    let (kafka, database, redis, hbase, hdfs) = thread::scope(|scope| {
        let (kafka, hbase, hdfs) = (scope.spawn(Broker::new), scope.spawn(HBase::new), scope.spawn(Hadoop::new));
        let (database, redis) = (Database::new(Product::Postgres), Redis::new());
        (kafka.join().unwrap(), database, redis, hbase.join().unwrap(), hdfs.join().unwrap())
    });
    // By default, Redis may answer before it has written.
    redis.ask("CONFIG SET appendfsync always");
    let columns = vec![("bucket", Kind::Text), ("sales", Kind::Decimal), ("orders", Kind::Long)];
    let mut scene = Scene {
        kafka: &kafka,
        destinations: [
            &Topics { broker: &kafka, delivery: Delivery::Appends },
            &Tables { database: &database, delivery: Delivery::Appends },
            &redis,
            &hbase,
            &Files::new(&hdfs),
        ],
        table: Table { name: "totals".into(), columns },
        sandbox: Sandbox::new(),
        orders: orders.lines().collect(),
        fed: 0,
        expected: shop::recount(&orders, 0),
    };
    kafka.ask(&format!("create orders {PARTITIONS}"));
    scene.destinations.iter().for_each(|destination| _ = destination.create(&scene.table));
    let addresses = [
        ("${brokers}", kafka.address.clone()),
        ("${postgres}", format!("postgresql://ann:{PASSWORD}@{}/shop", database.address())),
        ("${redis}", redis.url()),
        ("${hbase}", hbase.url().into()),
        ("${hdfs}", hdfs.url("totals")),
    ];
    let script = addresses.iter().fold(SCRIPT.to_owned(), |script, (variable, value)| script.replace(variable, value));
    scene.sandbox.write("job.cql", &script);

    let (mut threads, mut before_commit) = (1, [0; 5]);
    for kill in 0..KILLS {
        threads = (threads + random.usize(0..3)) % 4 + 1;
        scene.feed(ORDERS_PER_SHARE);
        let mut job = suites::start(&scene.sandbox, threads);
        if kill % 5 == 4 {
            // In start-up or recovery.
            sleep(Duration::from_millis(random.u64(0..600)));
            suites::kill(job);
            continue;
        }
        job.url();
        scene.until_saved(&mut job);
        if kill == KILLS / 2 {
            scene.restart_the_servers(&mut job);
        }
        if kill % 2 == 0 {
            scene.feed(ORDERS_PER_SHARE);
            sleep(Duration::from_millis(random.u64(0..100)));
            suites::kill(job);
            scene.inspect_remains();
            continue;
        }
        scene.until_delivered(&mut job);
        let written = (scene.covered() * NAMES.len()) as u64;
        // So that the checkpoint cannot come before the kill is aimed.
        crate::support::signal(&job.child, libc::SIGSTOP);
        scene.feed(ORDERS_PER_SHARE);
        suites::kill_at_checkpoint(job, &scene.sandbox, |manifest| manifest.ledger.written > written);
        (before_commit.iter_mut().zip(scene.inspect_remains())).for_each(|(count, fell)| *count += usize::from(fell));
    }
    println!("kills between prepare and commit, at least: {before_commit:?} for {NAMES:?}");
    assert!(before_commit.iter().all(|&count| count >= 2));

    scene.feed(scene.orders.len() - scene.fed);
    scene.sandbox.write("job.cql", script.replace("start = \"earliest\"", "start = \"earliest\", end = \"latest\""));
    let last = scene.sandbox.run(&format!("run job.cql --checkpoint {SAVED}")).ok();
    let written = scene.expected.len() * NAMES.len();
    assert_eq!(last.ledger(), format!("read {}, filtered 0, late 0, bad 0, written {written}", scene.fed));
    for (name, destination) in NAMES.iter().zip(scene.destinations) {
        println!("checking {name}");
        shop::assert_same(&as_recounted(destination.read(&scene.table)), &scene.expected);
    }
}
