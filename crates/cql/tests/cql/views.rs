//! Views, read while their job runs.

use std::collections::BTreeMap;
use std::time::Duration;

use downpour_engine::query::QueryError;

use crate::live::Live;

const INPUT: &str = r#"CREATE INPUT STREAM s (k STRING, v INT, ts LONG, WATERMARK FOR ts AS ts - INTERVAL '50' MILLISECOND) SOURCE "Fed" PROPERTIES (idleTimeout = "1 hour");"#;

fn view(query: &str, lines: &str) -> Live {
    let mut job = Live::start(&format!("{INPUT} CREATE VIEW totals AS {query};"), 3, None).unwrap();
    job.feed(lines);
    job
}

#[test]
fn drpc_gives_the_keys_asked_for_in_their_order() {
    let job = view("SELECT sum(v) AS total, k FROM s GROUP BY k", "a,1,0\nb c,2,0\n,4,0\na,8,0");
    assert_eq!(job.call("Totals", "x a a").unwrap(), ["a,9", "a,9"]);
    assert_eq!(job.call("totals", r#"["b c", null, "a"]"#).unwrap(), ["b c,2", ",4", "a,9"]);
    assert!(job.call("totals", r#"[["a", "b"]]"#).unwrap_err().contains("has 1 values, not 2"));
    assert!(job.call("total", "a").unwrap_err().contains("did you mean \"totals\"?"));
}

#[test]
fn a_batch_view_is_keyed_by_its_window_and_shows_the_open_one() {
    let job =
        view("SELECT k, sum(v) AS total FROM s[RANGE 100 MILLISECONDS BATCH] GROUP BY k", "a,1,0\na,2,99\na,4,310");
    assert_eq!(job.call("totals", r#"[[300, "a"], [0, "a"], [100, "a"]]"#).unwrap(), ["300,a,4", "0,a,3"]);
    assert!(job.call("totals", "soon a").unwrap_err().contains("\"soon\" is not a LONG"));
}

#[test]
fn a_one_off_select_is_computed_in_pieces_and_ends_at_its_deadline() {
    let job =
        view("SELECT v, count(*) AS n FROM s GROUP BY v", &String::from_iter((1..=3000).map(|v| format!("a,{v},0\n"))));
    assert_eq!(job.select("SELECT sum(strlength(tostring(v * 2))) FROM totals").unwrap(), ["11448"]);
    let overflow = job.select("SELECT v + 2147480648 FROM totals");
    assert!(overflow.unwrap_err().contains("3000 + 2147480648 does not fit"));

    // Its rows come at once, and computing them all would take minutes even when optimised.
    let distance = "levenshtein(lpad(tostring(v), 500, 'a'), lpad(tostring(n), 500, 'b'))";
    let (sql, time) = (format!("SELECT {} FROM totals", [distance; 100].join(", ")), Duration::from_secs(1));
    assert_eq!(job.handle.select(&sql, time), Err(QueryError::Deadline(time)));
    assert_eq!(job.select("SELECT count(*) FROM totals").unwrap(), ["3000"]);
}

#[test]
fn a_one_off_select_can_filter_group_and_sort() {
    let job = view("SELECT k, v, count(*) AS n FROM s GROUP BY k, v", "a,1,0\na,1,0\na,2,0\nb,3,0");
    assert_eq!(job.select("SELECT k, sum(n) AS m FROM totals GROUP BY k ORDER BY m").unwrap(), ["b,1", "a,3"]);
    assert_eq!(job.select("SELECT v FROM totals WHERE n = 1 ORDER BY v DESC LIMIT 1").unwrap(), ["3"]);
    assert_eq!(job.select("SELECT count(*), max(v) FROM totals WHERE k = 'z'").unwrap(), ["0,"]);
    assert!(job.select("SELECT m FROM totals").unwrap_err().starts_with("query:1:8: "));
}

#[test]
fn naming_keys_in_where_gives_the_rows_that_reading_the_whole_view_would() {
    let lines = "a,1,0\na,1,150\na,2,160\nb,2,170\nb,3,310\n,1,320\nA,1,330\na,,340\nc,2,900";
    let conditions = [
        "k = 'a' AND v = 1",
        "2 = v AND 'b' = totals.k AND n > 0",
        "k IN ('a', 'b', 'a', 'z') AND v IN (1, 2, 3)",
        "(k = 'a' AND v = 2) OR (k = 'b' AND v = 3)",
        "(k = 'a' AND v = 2) OR k = 'b'",
        "k = 'a'",
        "k NOT IN ('a') AND v = 2",
        "k = 'a' AND v = 1.0",
        "k = 'a' AND v IN (1, 4294967298L)",
        "NOT (k = 'a' AND v = 1)",
    ];
    for query in [
        "SELECT k, v, count(*) AS n FROM s GROUP BY k, v",
        "SELECT v, k, count(*) AS n FROM s[RANGE 100 MILLISECONDS BATCH] GROUP BY k, v",
        "SELECT k, v, count(*) AS n FROM s GROUP BY k, v ORDER BY n DESC, k, v LIMIT 3",
        "SELECT k, max(v) AS v, count(*) AS n FROM s GROUP BY k",
    ] {
        let (job, mut rows) = (view(query, lines), 0);
        for condition in conditions {
            let select = |condition: &str| job.select(&format!("SELECT * FROM totals WHERE {condition}")).unwrap();
            assert_eq!(select(condition), select(&format!("NOT (NOT ({condition}))")), "{query}: {condition}");
            rows += select(condition).len();
        }
        assert!(rows > 0, "{query}");
    }
}

#[test]
fn a_sum_that_overflows_fails_the_answer() {
    let job = view("SELECT k, sum(v * 9000000000000000000L) FROM s GROUP BY k", "a,1,0\na,1,0\nb,1,0");
    assert_eq!(job.select("SELECT * FROM totals").unwrap_err(), "the sum does not fit in LONG");
    assert_eq!(job.call("totals", "b").unwrap(), ["b,9000000000000000000"]);
    assert_eq!(job.select("SELECT * FROM totals WHERE k IN ('b', 'c')").unwrap(), ["b,9000000000000000000"]);
}

#[test]
fn a_retained_view_counts_every_row_since_each_keys_last_long_silence() {
    const RETAIN: i64 = 200;
    let script =
        format!("{INPUT} CREATE VIEW totals AS SELECT k, sum(v) FROM s GROUP BY k RETAIN {RETAIN} MILLISECONDS;");
    for seed in 0..4 {
        let (mut random, folder) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let (mut now, mut expected) = (0, BTreeMap::<char, (i64, i64)>::new());
        for threads in [2, 1, 3] {
            let mut job = Live::start(&script, threads, Some(folder.path())).unwrap();
            for _ in 0..10 {
                let row = |_| {
                    now += random.i64(0..90);
                    let (key, value) = (random.char('a'..='e'), random.i64(1..100));
                    let (sum, last) = expected.entry(key).or_insert((0, now));
                    (*sum, *last) = (if now - *last < RETAIN { *sum + value } else { value }, now);
                    format!("{key},{value},{now}")
                };
                job.feed(&(0..1 + seed * 3).map(row).collect::<Vec<_>>().join("\n"));
                let present = expected.iter().filter(|(_, (_, last))| last + RETAIN > now - 50);
                let present: Vec<_> = present.map(|(key, (sum, _))| format!("{key},{sum}")).collect();
                assert_eq!(job.select("SELECT * FROM totals ORDER BY k").unwrap(), present, "seed {seed} at {now}");
            }
            job.stop();
        }
    }
}
