//! The pages that need a real server of another kind.

use super::Reader;
use crate::files::hdfs::HDFS;
use crate::files::s3::S3;
use crate::files::store::{Store, unique};
use crate::http::hook::Hook;
use crate::kafka::broker::{self, SHARED as KAFKA};
use crate::redis::destination::Redis;
use crate::server::Server;
use crate::sql::database::{self, Database, Product};
use crate::support::wait_for;

#[test]
fn cluster() {
    let (etcd, mut reader) = (Server::new("etcd"), Reader::of("docs/cluster.md"));
    reader.step().stop();
    reader.replace("etcd1:2379,etcd2:2379,etcd3:2379", &etcd.addresses[0]).replace("s3://shop/downpour", "shared");
    reader.replace("0.0.0.0:8080", "127.0.0.1:0").replace("/etc/downpour/token", "token");
    reader.replace("--host \"$(hostname -f)\"", "--stop-workers").step().until("downpour status", "alive");
    reader.run("downpour submit examples/order_stats.cql --set input=orders.txt --set follow=true --set output=again");
    reader.until("downpour list", "running").follow();
    reader.until("downpour query 'SELECT sum(orders) FROM sales_by_day' --json --job trial || true", "[[50]]");
}

#[test]
fn hbase() {
    let (hbase, mut reader) = (crate::hbase::SHARED.read(), Reader::of("docs/hbase.md"));
    ["customers", "sales"].iter().for_each(|table| hbase.create_table(table));
    hbase.put("customers", [("7", "f:city", &b"Oslo"[..])]);
    reader.replace("http://localhost:8080", hbase.url()).follow();
    assert_eq!(hbase.show("sales"), "Oslo f:purchases=2 f:total=12.75; unknown f:purchases=1 f:total=1.00");
}

#[test]
fn http_connectors() {
    let (hook, mut reader) = (Hook::taking_all(), Reader::of("docs/http-connectors.md"));
    reader.replace("https://example.com/alerts", format!("http://{}/alerts --set port=0", hook.address)).step();
    let url = reader.said("listening on ");
    reader.replace("localhost:9000", url).follow().stop();
    assert_eq!(hook.taken(), [r#"[{"sensor":"oven","celsius":251.5}]"#]);
}

#[test]
fn kafka() {
    let mut reader = Reader::of("docs/kafka.md");
    ["purchases", "sales", "audit"].iter().for_each(|topic| drop(KAFKA.ask(&format!("create {topic} 1"))));
    let purchase = |time| format!(r#"{{"ts": {time}, "city": "Oslo", "price": 299.90}}"#);
    KAFKA.send("purchases", 0, &[1000, 2000, 70_000].map(purchase));
    reader.replace("localhost:9092", &KAFKA.address).step();
    let sale = wait_for("a row", || KAFKA.read("sales").pop());
    assert_eq!(sale.key.as_deref(), Some("Oslo"));
    assert!(sale.value.ends_with(r#""city":"Oslo","total":599.80}"#), "{sale:?}");

    KAFKA.send("audit", 0, &["ann logged in"]);
    let brokers = format!("'{}', start = 'earliest', end = 'latest'", KAFKA.server.addresses[2]);
    reader.stop().replace("\"kafka:9093\"", brokers + ", connectTimeout = '2 minutes'");
    reader.replace("ca.pem", KAFKA.server.folder.join("ca.pem").display()).follow();
    reader.run("echo 'SELECT * FROM audit;' >>audit.cql");
    reader.until(&format!("KAFKA_PASSWORD={} downpour run audit.cql", broker::PASSWORD), "ann logged in\n");
}

#[test]
fn redis() {
    let (redis, mut reader) = (Redis::new(), Reader::of("docs/redis.md"));
    let address = &redis.0.addresses[0];
    reader.run(&format!("export REDISCLI_AUTH={}", redis.password()));
    reader.replace("redis-cli", format!("redis-cli -e -h {}", address.replace(':', " -p ")));
    reader.replace("redis://localhost:6379", redis.url()).follow();
    assert_eq!(redis.ask("HGETALL sales:unknown"), "purchases 1 total 1.00");

    reader.run("echo 7,1.00 >purchases.csv");
    reader.run(&format!("downpour run examples/redis_sales.cql --set url=redis://job:PASSWORD@{address}"));
    assert_eq!(redis.ask("HGETALL sales:Oslo"), "purchases 1 total 1.00");
}

#[test]
fn s3_and_hdfs() {
    let (s3, hdfs, top) = (S3.read(), HDFS.read(), unique("manual"));
    let mut reader = Reader::of("docs/s3-and-hdfs.md");
    reader.sandbox.write("job.cql", "CREATE INPUT STREAM s (n INT) SOURCE FileInput PROPERTIES (path = 'numbers');");
    reader.run("echo 'SELECT * FROM s;' >>job.cql; printf '1\\none\\n' >numbers");
    reader.run(&format!("export AWS_ACCESS_KEY_ID={} AWS_SECRET_ACCESS_KEY={}", s3.0.addresses[1], s3.secret()));
    reader.replace("s3://shop", s3.url(&top)).replace("?region", format!("?endpoint=http://{}&region", s3.address()));
    reader.replace("hdfs://namenode:8020", hdfs.url(&top));
    reader.run("downpour run job.cql --checkpoint hdfs://namenode:8020/checkpoints/orders").follow();
    assert_ne!(s3.list(&format!("{top}/checkpoints/orders/manifests")), [""; 0]);
}

#[test]
fn sql() {
    let (postgres, mut reader) = (Database::shared(Product::Postgres), Reader::of("docs/sql.md"));
    postgres.run("CREATE TABLE homes (id INT, city TEXT); INSERT INTO homes VALUES (7, 'Oslo')");
    reader.replace("//db/", format!("//{}/", postgres.address())).replace("FROM customers", "FROM homes").follow();
    reader.sandbox.write("rows", "1,7\n");
    reader.sandbox.write(
        "job.cql",
        "CREATE INPUT STREAM orders (id INT, customer INT) SOURCE FileInput PROPERTIES (path = 'rows');",
    );
    reader.run("cat lookup.cql >>job.cql");
    reader.until(&format!("DB_PASSWORD={} downpour run job.cql", database::PASSWORD), "1,Oslo\n");
}

#[test]
fn streams_stores() {
    let (hbase, mut reader) = (crate::hbase::SHARED.read(), Reader::of("docs/streams-stores.md"));
    let orders = crate::shop::orders(1, 20);
    hbase.create_table("taken_over");
    KAFKA.ask("create taken_over 2");
    (0..2).for_each(|partition| KAFKA.send("taken_over", partition, &Vec::from_iter(orders.lines())));
    reader.replace("localhost:9092", format!("{} --topic taken_over", KAFKA.address)).replace("orders-", "taken_over-");
    reader.replace("http://localhost:8080", format!("{} --table taken_over", hbase.url()));
    reader.replace("--drpc 3772", "--drpc 0").follow().until("downpour drpc numOrderOfDay 20160828", ",18]]");
}
