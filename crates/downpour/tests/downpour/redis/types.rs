//! What rows become in Redis.

use std::collections::BTreeMap;

use serde_json::json;

use super::destination::Redis;
use crate::stores::{copying, dead_letters, run};
use crate::support::seed;

const COLUMNS: &str = "id STRING, a STRING, n LONG, gone BOOLEAN";

#[test]
fn the_last_change_wins_in_every_type_with_nulls_and_deletes() {
    let (redis, mut random) = (Redis::new(), fastrand::Rng::with_seed(seed()));
    let (mut rows, mut last) = (Vec::new(), BTreeMap::new());
    // Enough for several pieces, with values on both sides of the length at which their form changes.
    for n in 0..3500 {
        let (id, gone) = (random.u8(..20), [Some(true), Some(false), None, None][random.usize(..4)]);
        let (a, n) = (random.bool().then(|| "x".repeat(random.usize(25..40))), random.bool().then_some(n));
        rows.push(json!({"id": id.to_string(), "a": a, "n": n, "gone": gone}));
        last.insert(id, if gone == Some(true) { (None, None) } else { (a, n) });
    }
    redis.ask("HSET hash:0 foreign kept");
    for properties in [
        "keyTemplate = 'hash:{id}', column.a = 'Name'",
        "type = 'string', keyTemplate = 'string:{id}', value = 'a'",
        "keyTemplate = 'fields', field = 'id', value = 'a'",
        "type = 'sortedSet', keyTemplate = 'ranks', member = 'id', score = 'n'",
    ] {
        run(&copying(COLUMNS, &rows, &redis.sink(&format!("{properties}, deleteWhen = 'gone'")))).ok();
    }
    assert_eq!(redis.ask("HDEL hash:0 foreign"), "1");
    for (id, (a, n)) in last {
        let fields = (usize::from(a.is_some()) + usize::from(n.is_some())).to_string();
        let (a, n) = (a.unwrap_or_default(), n.map(|n| n.to_string()).unwrap_or_default());
        let questions =
            ["HGET hash:? Name", "HGET hash:? n", "HLEN hash:?", "GET string:?", "HGET fields ?", "ZSCORE ranks ?"];
        let found = questions.map(|question| redis.ask(&question.replace('?', &id.to_string())));
        assert_eq!(found.each_ref(), [&a, &n, &fields, &a, &a, &n], "{id}");
    }
}

#[test]
fn different_rows_never_share_a_key() {
    let redis = Redis::new();
    let pairs = [("a:b", "c"), ("a", "b:c"), ("a\\", "b:c")].into_iter().zip(1..);
    let mut rows: Vec<_> = pairs.map(|((id, a), n)| json!({"id": id, "a": a, "n": n})).collect();
    rows.push(json!({"id": "a", "n": 4}));
    let sandbox = copying(COLUMNS, &rows, &redis.sink("type = 'string', key = 'id, a', value = 'n'"));
    run(&sandbox).ok();
    assert_eq!(redis.ask(r"MGET a\:b:c a:b:c a\\:b:c"), "1 2 3");
    assert!(matches!(&dead_letters(&sandbox)[..], [letter] if letter.contains("the key's column \"a\" is NULL")));
}

#[test]
fn keys_expire_and_a_run_without_checkpoints_leaves_only_its_output() {
    let redis = Redis::new();
    let rows: Vec<_> = (0..3000).map(|n| json!({"id": "k", "n": n})).collect();
    let types =
        [("hash", ""), ("string", ""), ("sortedSet", ", member = 'id', score = 'n'"), ("stream", ", maxLength = '10'")];
    for (kind, more) in types {
        let properties = format!("type = '{kind}', keyTemplate = '{{{{{kind}}}}}', expireAfter = '1 hour'{more}");
        copying(COLUMNS, &rows, &redis.sink(&properties)).run("run job.cql").ok();
        let seconds: u32 = redis.ask(&format!("TTL {{{kind}}}")).parse().unwrap();
        assert!((3000..=3600).contains(&seconds), "{kind}: {seconds}");
    }
    assert!((10..200).contains(&redis.ask("XLEN {stream}").parse().unwrap()));
    assert_eq!(redis.ask("DBSIZE"), "4");
}

#[test]
fn a_score_that_redis_would_alter_is_a_dead_letter() {
    let redis = Redis::new();
    let sink = redis.sink("type = 'sortedSet', keyTemplate = 'ranks', member = 'id', score = 'n'");
    for (ty, good, bad, reason) in [
        ("LONG", "9007199254740992", "9007199254740993", "has more digits than Redis keeps"),
        ("DECIMAL(38, 20)", "0.25", "0.12345678901234567891", "has more digits than Redis keeps"),
        ("DOUBLE", "-0.5", "NaN", "the score is NaN"),
    ] {
        let rows = [json!({"id": "k", "n": good}), json!({"id": "k", "n": bad})];
        let sandbox = copying(&format!("id STRING, n {ty}"), &rows, &sink);
        run(&sandbox).ok();
        assert_eq!(redis.ask("ZSCORE ranks k"), good);
        assert!(matches!(&dead_letters(&sandbox)[..], [letter] if letter.contains(reason)), "{ty}");
    }
}

#[test]
fn wrong_properties_are_explained() {
    for (properties, complaint) in [
        ("type = 'hash'", "RedisOutput needs a key"),
        ("key = 'idd'", "did you mean \"id\"?"),
        ("key = 'id', keyTemplate = 'x'", "cannot be given together"),
        ("keyTemplate = 'x:{id'", "unmatched brace"),
        ("keyTemplate = '{id}{a}'", "no separator between them"),
        ("key = 'id', deleteWhen = 'n'", "must name a BOOLEAN column"),
        ("key = 'id, a, n, gone'", "no column to store"),
        ("key = 'id', column.a = 'n'", "two columns would be stored as \"n\""),
        ("key = 'id', column.b = 'x'", "names \"b\", which is not a column"),
        ("key = 'id', type = 'stream', deleteWhen = 'gone'", "has no property \"deleteWhen\""),
        ("key = 'id', type = 'sortedSet', member = 'a', score = 'a'", "must name a column of numbers"),
        ("key = 'id', expireAfter = '0'", "at least a millisecond"),
        ("key = 'id', tlsCaFile = 'ca.pem'", "must start with rediss://"),
    ] {
        let sink = format!("SINK RedisOutput PROPERTIES (url = 'redis://unused.invalid', {properties})");
        copying(COLUMNS, &[], &sink).run("explain job.cql").failed(2, &[complaint]);
    }
}
