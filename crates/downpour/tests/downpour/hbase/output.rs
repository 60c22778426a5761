//! What rows become in HBase, whatever is repeated or refused.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::thread::JoinHandle;

use downpour::engine::sink::Prepared;
use serde_json::json;

use super::destination::{Cells, HBase};
use super::{SHARED, awkward_keys};
use crate::stores::{ByHand, LIVE, assert_hidden, copying, dead_letters, feed, run};
use crate::support::seed;

const COLUMNS: &str = "id STRING, a STRING, b STRING, gone BOOLEAN";

fn by_hand(hbase: &HBase, table: &str) -> ByHand {
    ByHand::open("HBaseOutput", &[("url", hbase.url()), ("table", table), ("key", "id"), ("family", "f")])
}

#[test]
fn nulls_and_deletes_leave_no_stale_cell_under_any_key() {
    let (hbase, mut random, keys) = (SHARED.read(), fastrand::Rng::with_seed(seed()), awkward_keys());
    hbase.send("POST", "namespaces/shop", &json!({}));
    hbase.create_table("shop:changes");
    hbase.put("shop:changes", [("a", "f:foreign", &b"kept"[..])]);
    let sink = hbase.sink("shop:changes", "key = 'id', family = 'f', column.b = 'g:x/y,z:*', deleteWhen = 'gone'");
    let mut expected = Cells::from([("a".into(), BTreeMap::from([("f:foreign".into(), "kept".into())]))]);
    // Each key is first written in full, and at last deleted.
    for round in 0..4 {
        let mut rows = Vec::new();
        for key in keys.iter().chain(&keys) {
            let gone = round == 3 || (round > 0 && random.u8(..4) == 0);
            let [a, b] = [(); 2].map(|()| (round == 0 || random.bool()).then(|| random.u32(..).to_string()));
            rows.push(json!({"id": key, "a": a, "b": b, "gone": gone}));
            let cells = expected.entry(key.clone()).or_default();
            for (column, value) in [("f:a", a), ("g:x/y,z:*", b)] {
                cells.remove(column);
                cells.extend(value.filter(|_| !gone).map(|value| (column.into(), value)));
            }
        }
        expected.retain(|_, cells| !cells.is_empty());
        let options = if round % 2 == 0 { "" } else { "--checkpoint saved" };
        copying(COLUMNS, &rows, &sink).run(&format!("run job.cql {options}")).ok();
        assert!(hbase.scan("shop:changes") == expected, "round {round}: {:.3000}", hbase.show("shop:changes"));
    }
}

#[test]
fn a_replay_by_a_stale_process_changes_nothing() {
    let hbase = SHARED.read();
    hbase.create_table("stale");
    let (mut stale, mut new) = (by_hand(&hbase, "stale"), by_hand(&hbase, "stale"));
    let old = stale.prepare(2, &[("changed", Some("old")), ("deleted", Some("old")), ("revived", None)]);
    new.commit(&old);
    let later = new.prepare(4, &[("changed", Some("new")), ("deleted", None), ("revived", Some("new"))]);
    new.commit(&later);
    stale.commit(&old);
    assert_eq!(hbase.show("stale"), "changed f:note=new; revived f:note=new");
}

#[test]
fn a_row_that_hbase_refuses_costs_only_itself() {
    let hbase = SHARED.read();
    hbase.create_table("limits");
    // The test server's limits are 1 MB in the region server and 2 MB in the gateway.
    let (large, larger) = ("x".repeat(1_100_000), "x".repeat(2_100_000));
    let mut sink = by_hand(&hbase, "limits");
    let rows = [("a", Some("1")), ("b", Some("2")), ("b", Some(&*large)), ("c", Some(&larger)), ("d", Some("4"))];
    let prepared = sink.prepare(2, &rows);
    for _ in 0..2 {
        assert!(sink.commit(&prepared) == [format!("b,{large}"), format!("c,{larger}")]);
        assert_eq!(hbase.show("limits"), "a f:note=1; b f:note=2; d f:note=4");
    }

    let rows =
        [json!({"id": "", "a": "x"}), json!({"id": "k".repeat(10_001), "a": "x"}), json!({"id": "e", "a": large})];
    let sandbox = copying(COLUMNS, &rows, &hbase.sink("limits", "key = 'id', family = 'f'"));
    run(&sandbox).ok();
    let letters = dead_letters(&sandbox);
    let reasons = ["the key has 0 bytes", "the key has 10001 bytes", "HBase rejects it"];
    assert!(letters.len() == 3 && letters.iter().zip(reasons).all(|(letter, reason)| letter.contains(reason)));
}

#[test]
fn a_table_that_is_dropped_stops_the_job_and_loses_no_later_row() {
    let hbase = SHARED.read();
    hbase.create_table("dropped");
    let sandbox = copying("id STRING, a STRING", &[], &hbase.sink("dropped", "key = 'id', family = 'f'"));
    let mut job = sandbox.start(LIVE);
    job.url();
    hbase.drop_table("dropped");
    let rows: Vec<_> = (0..5000).map(|n| json!({"id": n.to_string(), "a": "x"})).collect();
    feed(&sandbox, &rows);
    job.wait().failed(1, &["does not exist"]);
    hbase.create_table("dropped");
    run(&sandbox).ok();
    assert_eq!(hbase.scan("dropped").len(), 5000);
}

/// Gives each answer, a status and a body, to one request. Ends with the requests' heads.
fn stand_in(answers: &'static [(u16, &str)]) -> (SocketAddr, JoinHandle<Vec<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let answer = move |(status, body): &(u16, &str)| {
        let (client, _) = listener.accept().unwrap();
        let mut lines = BufReader::new(&client).lines().map_while(Result::ok);
        let head = lines.by_ref().take_while(|line| !line.is_empty()).collect();
        write!(&client, "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        lines.for_each(drop);
        head
    };
    (address, std::thread::spawn(move || answers.iter().map(answer).collect()))
}

/// The real gateway has no passwords: they are for a proxy in front of it.
#[test]
fn a_login_is_sent_but_never_shown() {
    let (proxy, asked) = stand_in(&[(401, "")]);
    let url = format!("http://ann:hush%21@{proxy}/gateway/hbase/");
    let sink = format!("SINK HBaseOutput PROPERTIES (url = '{url}', table = 't', key = 'id', family = 'f')");
    assert_hidden("hush", &sink, "check the properties \"userName\" and \"password\"");
    let head = asked.join().unwrap().remove(0);
    assert_eq!(head[0], "GET /gateway/hbase/t/schema HTTP/1.1");
    assert!(head.contains(&"authorization: Basic YW5uOmh1c2gh".into()), "{head:?}");
}

#[test]
fn a_read_only_gateway_and_another_web_server_fail_at_the_start() {
    let read_only: &[_] = &[(200, r#"{"ColumnSchema":[{"name":"f"}]}"#), (403, "Forbidden")];
    for (answers, complaint) in [(read_only, "not read-only"), (&[(200, "<html>")], "not that of a REST gateway")] {
        let url = format!("http://{}", stand_in(answers).0);
        let sink = format!("SINK HBaseOutput PROPERTIES (url = '{url}', table = 't', key = 'id', family = 'f')");
        run(&copying(COLUMNS, &[], &sink)).failed(1, &[complaint]);
    }
}

#[test]
fn wrong_properties_are_explained() {
    for (properties, complaint) in [
        ("table = '../t', family = 'f'", "must be a name or namespace:name"),
        ("table = 't'", "the column \"a\" has no column family"),
        ("table = 't', family = 'f', column.a = 'f:b'", "two columns would be stored as \"f:b\""),
    ] {
        let sink = format!("SINK HBaseOutput PROPERTIES (url = 'http://unused.invalid', key = 'id', {properties})");
        copying(COLUMNS, &[], &sink).run("explain job.cql").failed(2, &[complaint]);
    }
}

#[test]
fn output_that_version_1_prepared_is_published() {
    let hbase = SHARED.read();
    hbase.create_table("stored");
    let data = &include_bytes!("../../fixtures/hbase-prepared-1")[..];
    by_hand(&hbase, "stored").commit(&Prepared { checkpoint: 2, data: data.into() });
    assert_eq!(hbase.show("stored"), "a f:note=1; c f:note=");
}
