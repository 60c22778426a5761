//! HBaseDataSource.

use serde_json::json;

use super::destination::HBase;
use super::{SHARED, awkward_keys};
use crate::stores::{LIVE, dead_letters, feed, looking_up, run};

const LOOKUP: &str = "SCHEMA (n INT, other STRING), QUERY ('?', s.id)";

fn source(hbase: &HBase, table: &str, family: &str) -> String {
    let columns = format!("family = '{family}', column.other = 'g:Other'");
    format!("HBaseDataSource PROPERTIES (url = '{}', table = '{table}', {columns})", hbase.url())
}

#[test]
fn any_key_is_found_among_more_than_a_url_holds() {
    let hbase = SHARED.read();
    hbase.create_table("known");
    let keys: Vec<_> = awkward_keys().into_iter().chain((0..1000).map(|n| format!("{n:0100}"))).collect();
    let numbers: Vec<_> = (0..keys.len()).map(|n| n.to_string()).collect();
    hbase.put("known", keys.iter().zip(&numbers).map(|(key, n)| (&**key, "f:n", n.as_bytes())));
    hbase.put("known", [("partial", "g:Other", &b"x"[..]), ("binary", "g:Other", b"\xff"), ("foreign", "f:m", b"1")]);

    let too_long = "k".repeat(70_000);
    let unknown = ["", "sch*", "foreign", "missing"];
    let ids: Vec<_> =
        ["binary", &too_long, "partial"].into_iter().chain(unknown).chain(keys.iter().map(String::as_str)).collect();
    let sandbox = looking_up(&ids, &source(&hbase, "known", "f"), LOOKUP);
    let mut expected = vec!["partial,,x".to_owned()];
    expected.extend(unknown.map(|id| format!("{id},,")));
    expected.extend(keys.iter().zip(&numbers).map(|(key, n)| format!("{key},{n},")));
    let printed = run(&sandbox).ok().stdout;
    assert_eq!(printed.lines().count(), expected.len());
    assert_eq!(printed.lines().zip(&expected).find(|(found, expected)| found != expected), None);
    let letters = dead_letters(&sandbox);
    assert!(matches!(&letters[..], [a, b] if a.contains("g:Other in HBase is not UTF-8") && b.contains("70000 bytes")));
}

#[test]
fn a_missing_table_or_family_is_never_taken_for_a_missing_row() {
    let hbase = SHARED.read();
    hbase.create_table("vanishing");
    run(&looking_up(&[], &source(&hbase, "missing", "f"), LOOKUP)).failed(1, &["does not exist"]);
    run(&looking_up(&[], &source(&hbase, "vanishing", "h"), LOOKUP)).failed(1, &["has no column family \"h\""]);

    let sandbox = looking_up(&["a"], &source(&hbase, "vanishing", "f"), LOOKUP);
    let mut job = sandbox.start(LIVE);
    job.until("the first row", |job| (job.stdout() == "a,,\n").then_some(()));
    hbase.drop_table("vanishing");
    feed(&sandbox, &[json!({"id": "b"})]);
    assert_eq!(job.wait().failed(1, &["does not exist"]).stdout, "a,,\n");
}
