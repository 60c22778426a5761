//! storm-redis's store bolt, against a real server.

use crate::redis::destination::Redis;
use crate::support::Sandbox;

#[test]
fn the_store_bolt_writes_each_data_type() {
    let (sandbox, redis) = (Sandbox::new(), Redis::new());
    let (host, port) = redis.0.addresses[0].split_once(':').unwrap();
    let mut text = "spouts: [{id: words, className: downpour.ConnectorSpout, constructorArgs: [FileInput, {path: in}]}]
components:
  - id: pool
    className: org.apache.storm.redis.common.config.JedisPoolConfig
    constructorArgs: ['${host}', ${port}, 2000, '${password}', 0]
  - {id: STRING, className: downpour.RedisStoreMapper, constructorArgs: [STRING, word, count]}
  - {id: HASH, className: downpour.RedisStoreMapper, constructorArgs: [HASH, word, count, '{counts}']}
  - {id: SORTED_SET, className: downpour.RedisStoreMapper, constructorArgs: [SORTED_SET, word, count, ranks]}
bolts:
  - {id: count, className: org.apache.storm.testing.TestWordCounter}
"
    .to_owned();
    let (kinds, class) = (["STRING", "HASH", "SORTED_SET"], "org.apache.storm.redis.bolt.RedisStoreBolt");
    text.extend(
        kinds.map(|id| format!("  - {{id: {id}, className: {class}, constructorArgs: [ref: pool, ref: {id}]}}\n")),
    );
    text += "streams:\n  - {from: words, to: count, grouping: {type: GLOBAL}}\n";
    text.extend(kinds.map(|id| format!("  - {{from: count, to: {id}, grouping: {{type: GLOBAL}}}}\n")));
    sandbox.write("store.yaml", text);
    sandbox.write("in", "rain\n雨\nrain\n");
    sandbox
        .run(&format!("run store.yaml --set host={host} --set port={port} --set password={}", redis.password()))
        .ok();
    let stored = ["MGET rain 雨", "HMGET {counts} rain 雨", "ZRANGE ranks 0 -1 WITHSCORES"].map(|line| redis.ask(line));
    assert_eq!(stored, ["2 1", "2 1", "雨 1 rain 2"]);
}
