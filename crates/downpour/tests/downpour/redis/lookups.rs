//! RedisDataSource.

use serde_json::json;

use super::destination::Redis;
use crate::server::Restart;
use crate::stores::{LIVE, dead_letters, feed, looking_up, run};
use crate::suites::OUTAGE;

fn source(redis: &Redis, more: &str) -> String {
    format!("RedisDataSource PROPERTIES (url = '{}'{more})", redis.url())
}

#[test]
fn each_type_is_read() {
    let redis = Redis::new();
    redis.ask("HSET user:a Name Ann owed 0.10 other x");
    redis.ask("HSET user:b owed 5");
    redis.ask("MSET count:a 7 count:b 8");
    redis.ask("HSET cities a Oslo");
    redis.ask("ZADD ranks 0.1 a 1e20 b");
    for (properties, lookup, printed) in [
        (
            ", column.name = 'Name'",
            "(name STRING, owed DECIMAL(9, 2)), QUERY ('user:?', s.id)",
            "a,Ann,0.10\nb,,5.00\nc,,\n",
        ),
        (", type = 'string'", "(n INT), QUERY ('count:?', s.id)", "a,7\nb,8\nc,\n"),
        ("", "(city STRING), QUERY ('cities', s.id)", "a,Oslo\nb,\nc,\n"),
        (
            ", type = 'sortedSet'",
            "(score DECIMAL(38, 17)), QUERY ('ranks', s.id)",
            "a,0.10000000000000000\nb,100000000000000000000.00000000000000000\nc,\n",
        ),
    ] {
        let sandbox = looking_up(&["a", "b", "c"], &source(&redis, properties), &format!("SCHEMA {lookup}"));
        assert_eq!(run(&sandbox).ok().stdout, printed);
    }
}

#[test]
fn a_key_of_another_type_or_with_binary_data_costs_only_its_row() {
    let redis = Redis::new();
    redis.call(&[
        "EVAL",
        "for n = 0, 2499 do redis.call('SET', n, -n - 1) end redis.call('SET', 'binary', '\\255')",
        "0",
    ]);
    redis.ask("HSET hash a b");
    let ids: Vec<_> = (0..2500).map(|n| n.to_string()).collect();
    let ids: Vec<_> = ["hash", "binary"].into_iter().chain(ids.iter().map(String::as_str)).collect();
    let sandbox = looking_up(&ids, &source(&redis, ", type = 'string'"), "SCHEMA (n INT), QUERY ('?', s.id)");
    assert_eq!(run(&sandbox).ok().stdout, (0..2500).map(|n| format!("{n},{}\n", -n - 1)).collect::<String>());
    let letters = dead_letters(&sandbox);
    assert!(matches!(&letters[..], [a, b] if a.contains("WRONGTYPE") && b.contains("not UTF-8")), "{letters:?}");
}

#[test]
fn an_outage_is_waited_out_and_a_closed_connection_is_none() {
    let redis = Redis::new();
    redis.ask("HSET a n 1");
    let sandbox = looking_up(&["a"], &source(&redis, ""), "SCHEMA (n INT), QUERY ('?', s.id)");
    let mut job = sandbox.start(&format!("{LIVE} --threads 1"));
    job.until("the first row", |job| (job.stdout() == "a,1\n").then_some(()));
    redis.ask("CLIENT KILL TYPE normal");
    feed(&sandbox, &[json!({"id": "a"})]);
    job.until("the second row", |job| (job.stdout() == "a,1\n".repeat(2)).then_some(()));
    assert!(!job.stderr().contains(OUTAGE));
    redis.0.restart_around(&mut || {
        feed(&sandbox, &[json!({"id": "a"})]);
        job.says(OUTAGE);
    });
    job.until("the third row", |job| (job.stdout() == "a,1\n".repeat(3)).then_some(()));
}

#[test]
fn mistakes_fail_at_the_start() {
    let redis = Redis::new();
    for (properties, lookup, status, complaint) in [
        (", password = 'wrong'", "(n INT), QUERY ('?', s.id)", 1, "check the properties"),
        ("", "(n INT), QUERY ('?:?', s.id)", 2, "more ? marks than arguments"),
        ("", "(n INT, m INT), QUERY ('user', s.id)", 2, "must have one column"),
        (", type = 'string'", "(n INT), QUERY ('user', s.id)", 2, "fewer ? marks than arguments"),
        (", type = 'sortedSet'", "(n INT), QUERY ('?', s.id)", 2, "needs a member"),
    ] {
        run(&looking_up(&[], &source(&redis, properties), &format!("SCHEMA {lookup}"))).failed(status, &[complaint]);
    }
}
