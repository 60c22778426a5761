//! Replays, stale processes, and a server that refuses or forgets.

use std::fs;

use downpour::engine::sink::Prepared;
use serde_json::json;

use super::destination::Redis;
use crate::server::Restart;
use crate::stores::{ByHand, LIVE, assert_hidden, copying, dead_letters, feed, run};
use crate::suites::{self, OUTAGE};

const COLUMNS: &str = "id STRING, note STRING";

fn by_hand(redis: &Redis, more: &[(&str, &str)]) -> ByHand {
    ByHand::open("RedisOutput", &[&[("url", &*redis.url()), ("key", "id")], more].concat())
}

#[test]
fn a_repeated_commit_writes_nothing_and_reports_the_same_rejections() {
    let redis = Redis::new();
    redis.ask("SET taken text");
    let properties = [("type", "stream"), ("expireAfter", "1h")];
    let mut first = by_hand(&redis, &properties);
    first.start(1);
    let mut rows = vec![("log", Some("x")); 2500];
    (rows[3], rows[2400]) = (("taken", Some("early")), ("taken", Some("late")));
    let prepared = [first.prepare(2, &rows), first.prepare(3, &[("log", Some("y"))])];
    let rejected = [vec!["XADD taken * note early", "XADD taken * note late"], vec![]];
    assert_eq!(prepared.each_ref().map(|prepared| first.commit(prepared)), rejected);
    assert_eq!(redis.ask("TTL taken"), "-1");

    redis.ask("DEL taken");
    for generation in [4, 5] {
        let mut next = by_hand(&redis, &properties);
        assert_eq!(prepared.each_ref().map(|prepared| next.commit(prepared)), rejected);
        next.start(generation);
    }
    assert_eq!((&*redis.ask("XLEN log"), &*redis.ask("EXISTS taken")), ("2499", "0"));

    let mut last = by_hand(&redis, &properties);
    last.start(6);
    let prepared = last.prepare(7, &[("log", Some("z"))]);
    last.commit(&prepared);
    assert_eq!(redis.ask("KEYS downpour:*"), "downpour:0000abcd:o", "old rejections are forgotten");
}

#[test]
fn a_stale_process_cannot_overwrite() {
    for guarantee in ["exactlyOnce", "atLeastOnce"] {
        let redis = Redis::new();
        let [mut stale, mut new] = [1, 3].map(|_| by_hand(&redis, &[("guarantee", guarantee)]));
        let publish = |sink: &mut ByHand, checkpoint, note| {
            let prepared = sink.prepare(checkpoint, &[("k", Some(note))]);
            assert!(prepared.data.is_empty() || sink.commit(&prepared).is_empty());
        };
        stale.start(1);
        new.start(3);
        publish(&mut new, 4, "new");
        publish(&mut stale, 2, "stale");
        assert_eq!(redis.ask("HGET k note"), "new");
        // An old copy of the checkpoint would have its rows taken for repeats.
        for generation in [2, 3] {
            let refusal = by_hand(&redis, &[("guarantee", guarantee)]).try_start(generation).unwrap_err();
            assert!(refusal.contains("already has the output of a later checkpoint"), "{refusal}");
        }
    }
}

#[test]
fn a_missing_permission_stops_a_commit_which_later_goes_on_where_it_was() {
    let redis = Redis::new();
    redis.ask("ACL SETUSER ann on >own-words ~app:* -@all +eval +@read +@write");
    let properties = [("type", "stream"), ("userName", "ann"), ("password", "own-words"), ("progressPrefix", "app:")];
    let mut sink = by_hand(&redis, &properties);
    sink.start(1);
    let prepared = sink.prepare(2, &[("app:log", Some("1")), ("other", Some("2")), ("app:log", Some("3"))]);
    assert!(sink.try_commit(&prepared).unwrap_err().contains("refuses"));
    redis.ask("ACL SETUSER ann ~other");
    assert_eq!(by_hand(&redis, &properties).commit(&prepared), [""; 0]);
    assert_eq!((&*redis.ask("XLEN app:log"), &*redis.ask("XLEN other")), ("2", "1"));
}

#[test]
fn rejected_rows_are_dead_letters_once_despite_kills() {
    let redis = Redis::new();
    redis.ask("SET taken text");
    let sandbox = copying(COLUMNS, &[], &redis.sink("key = 'id'"));
    for round in 0..6u64 {
        feed(
            &sandbox,
            &[json!({"id": "taken", "note": round.to_string()}), json!({"id": "k", "note": round.to_string()})],
        );
        let mut job = sandbox.start(LIVE);
        if round % 2 == 0 {
            suites::kill_at_checkpoint(job, &sandbox, |manifest| manifest.ledger.read == 2 * round + 2);
        } else {
            job.until("the row", |_| (redis.ask("HGET k note") == round.to_string()).then_some(()));
            suites::kill(job);
        }
    }
    run(&sandbox).ok();
    let reason = "Redis rejects it: WRONGTYPE Operation against a key holding the wrong kind of value";
    let expected: Vec<_> = (0..6).map(|round| format!("{reason} <- \"HSET taken note {round}\"")).collect();
    assert_eq!(dead_letters(&sandbox), expected);
}

#[test]
fn a_server_that_is_full_or_a_replica_is_waited_for() {
    let redis = Redis::new();
    suites::with_dead_address(|primary| {
        let demote = format!("REPLICAOF {}", primary.replace(':', " "));
        let troubles =
            [("CONFIG SET maxmemory 1", "OOM", "CONFIG SET maxmemory 0"), (&demote, "READONLY", "REPLICAOF NO ONE")];
        for (cause, code, cure) in troubles {
            let sandbox = copying(COLUMNS, &[], &redis.sink("type = 'stream', key = 'id'"));
            let mut job = sandbox.start(LIVE);
            job.url();
            redis.ask(cause);
            feed(&sandbox, &[json!({"id": code, "note": "x"})]);
            assert!(job.says(OUTAGE).contains(code));
            redis.ask(cure);
            job.says("can write to Redis");
            assert_eq!(job.end_with(libc::SIGINT).ok().ledger(), "read 1, filtered 0, late 0, bad 0, written 1");
            assert_eq!(redis.ask(&format!("XLEN {code}")), "1");
        }
    });
}

#[test]
fn a_server_that_has_lost_writes_stops_the_job_unless_told_otherwise() {
    let redis = Redis::new();
    let sink = redis.sink("key = 'id', onLostWrites = '${lost:-fail}'");
    let sandbox = copying(COLUMNS, &[json!({"id": "kept", "note": "x"})], &sink);
    let mut job = sandbox.start(LIVE);
    job.until("the first row", |_| (redis.ask("EXISTS kept") == "1").then_some(()));
    redis.ask("CONFIG SET appendonly no");
    feed(&sandbox, &[json!({"id": "lost", "note": "x"})]);
    job.until("the second row", |_| (redis.ask("EXISTS lost") == "1").then_some(()));
    redis.0.restart_around(&mut || {});
    feed(&sandbox, &[json!({"id": "later", "note": "x"})]);
    job.wait().failed(1, &["has lost output that it had accepted", "onLostWrites"]);
    sandbox.run("run job.cql --checkpoint saved --set lost=continue").ok();
    assert_eq!(redis.ask("EXISTS kept later"), "2");
}

#[test]
fn tls_and_databases() {
    let redis = Redis::new();
    let (url, folder) = (format!("rediss://{}/3", redis.0.addresses[1]), redis.0.folder.display());
    let job = |more: &str| {
        let identity = format!("tlsCertificateFile = '{folder}/server.pem', tlsKeyFile = '{folder}/server.key'");
        let login = format!("url = '{url}', password = '{}', {identity}", redis.password());
        copying(
            COLUMNS,
            &[json!({"id": "k", "note": "x"})],
            &format!("SINK RedisOutput PROPERTIES ({login}, key = 'id'{more})"),
        )
    };
    run(&job("")).failed(1, &["certificate"]);
    run(&job(&format!(", tlsCaFile = '{folder}/ca.pem'"))).ok();
    let with_system_roots = job(", column.note = 'other'");
    let mut command = with_system_roots.command("run job.cql");
    with_system_roots.spawn(command.env("SSL_CERT_FILE", redis.0.folder.join("ca.pem"))).wait().ok();
    assert_eq!((&*redis.ask("-n 3 HGETALL k"), &*redis.ask("DBSIZE")), ("note x other x", "0"));
}

#[test]
fn secrets_never_show() {
    let redis = Redis::new();
    let address = &redis.0.addresses[0];
    let sink = |login: String| format!("SINK RedisOutput PROPERTIES ({login}, key = 'id')");
    assert_hidden("hush", &sink(format!("url = 'redis://ann:hush@{address}'")), "refuses");
    assert_hidden("hush", &sink("url = 'redis+unix:///missing/socket?pass=hush'".into()), "cannot reach");
    assert_hidden("hush", &sink(format!("url = 'redis://{address}', password = 'hush'")), "refuses");
}

#[test]
fn a_node_of_a_cluster_is_refused() {
    let redis = Redis::new();
    redis.0.restart_around(&mut || fs::write(redis.0.folder.join("extra.conf"), "cluster-enabled yes\n").unwrap());
    run(&copying(COLUMNS, &[], &redis.sink("key = 'id'"))).failed(1, &["a node of a Redis Cluster"]);
}

#[test]
fn output_that_version_1_prepared_is_published() {
    let redis = Redis::new();
    let data = &include_bytes!("../../fixtures/redis-prepared-1")[..];
    // The first of its two pieces, which deletes this key, has been written.
    redis.ask("SET gone again");
    redis.ask(&format!("HSET downpour:0000abcd:o 0 {:020}{:030} 0:resume 0", 2, 0));
    by_hand(&redis, &[]).commit(&Prepared { checkpoint: 2, data: data.into() });
    assert_eq!(redis.ask("MGET gone k"), "again a value of more than 31 bytes, last");
}
