//! State is freed, survives edits that keep its meaning, and opens from what earlier releases stored.

use std::fs;
use std::path::Path;

use crate::live::{Live, wait_until};

const INPUT: &str = r#"CREATE INPUT STREAM s (k STRING, v INT, ts LONG, WATERMARK FOR ts AS ts - INTERVAL '5' MILLISECOND) SOURCE "Fed" PROPERTIES (idleTimeout = "1 hour");
    INSERT INTO l SELECT * FROM s WHERE v % 2 = 0; INSERT INTO r SELECT * FROM s WHERE v % 2 = 1;"#;

/// Queries whose state has a bound. Together they use every operator.
const BOUNDED: &[&str] = &[
    "SELECT k, sum(v), count(DISTINCT v) FROM s[RANGE 40 MILLISECONDS BATCH] GROUP BY k",
    "SELECT k, max(v) FROM s[RANGE 40 MILLISECONDS SLIDE EVERY 10 MILLISECONDS] GROUP BY k",
    "SELECT k, avg(v * 0.5) FROM s[RANGE 40 MILLISECONDS BATCH] GROUP BY k EMIT EVERY 15 MILLISECONDS",
    "SELECT k, min(k), sum(v * 1.5BD) FROM s GROUP BY k RETAIN 40 MILLISECONDS",
    "SELECT k, sum(v) FROM s[ROWS 3 SLIDE PARTITION BY k] GROUP BY k EMIT EVERY 15 MILLISECONDS RETAIN 40 MILLISECONDS",
    "SELECT k, previous(1, v), max(v) FROM s[RANGE 40 MILLISECONDS SLIDE] GROUP BY k",
    "SELECT k, count(*) FROM s[ROWS 7 BATCH] GROUP BY k",
    "SELECT k, v FROM s[ROWS 9 SLIDE SORT BY v]",
    "SELECT k, count(*) FROM s[SESSION GAP 20 MILLISECONDS PARTITION BY k] GROUP BY k",
    "SELECT count(*), sum(r.v) FROM l[RANGE 40 MILLISECONDS BATCH] JOIN r[RANGE 40 MILLISECONDS BATCH] ON l.k = r.k",
    "SELECT count(*), sum(r.v) FROM l[RANGE 30 MILLISECONDS SLIDE] FULL JOIN r[ROWS 9 SLIDE] ON l.k = r.k",
    "SELECT l.v, r.v FROM l[RANGE UNBOUNDED] JOIN r[RANGE UNBOUNDED] ON l.k = r.k RETAIN 40 MILLISECONDS",
    "SELECT l.v, r.v FROM l LEFT JOIN r WITHIN 6 MILLISECONDS ON l.k = r.k",
    "SELECT l.v, r.v FROM l, r COMBINE (l.k, r.k) RETAIN 40 MILLISECONDS",
];

/// One row a millisecond. A key gets a few rows and never comes back.
fn rows(times: std::ops::Range<i64>) -> String {
    times.map(|ts| format!("key {},{},{ts}", ts / 16 * 3 + ts % 3, ts * 7 % 11)).collect::<Vec<_>>().join("\n")
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[test]
fn state_that_has_left_its_window_is_freed() {
    let queries: String = BOUNDED.iter().map(|query| format!("{query};")).collect();
    let script =
        format!("{INPUT} {queries} CREATE VIEW v AS SELECT k, count(*) FROM s GROUP BY k RETAIN 40 MILLISECONDS;");
    let plan =
        downpour_cql::compile("a.cql", &script.replace("\"Fed\"", "RandomGen"), &Default::default()).ok().unwrap().plan;
    assert!(!plan.contains("no bound"), "{plan}");
    let folder = tempfile::tempdir().unwrap();
    let mut job = Live::start(&script, 2, Some(folder.path())).unwrap();
    let mut state_after = |blocks: std::ops::Range<i64>| {
        for block in blocks {
            job.feed(&rows(block * 100..block * 100 + 100));
            job.call("v", "x").unwrap();
        }
        // State is measured at checkpoints, and the one under way may have begun before the last rows.
        let (handle, seen) = (&job.handle, job.handle.status().checkpoint.unwrap_or(0));
        let started = std::time::Instant::now();
        wait_until("a checkpoint", || handle.status().checkpoint > Some(seen) || started.elapsed().as_secs() >= 1);
        handle.status().operators.into_iter().map(|operator| (operator.name, operator.state_bytes)).collect::<Vec<_>>()
    };
    let (early, late) = (state_after(0..10), state_after(10..150));
    assert!(early.iter().filter(|(_, bytes)| *bytes > 0).count() >= BOUNDED.len());
    for ((name, early), (_, late)) in early.iter().zip(&late) {
        assert!(*late < 2 * early + 30_000, "{name} grew from {early} to {late} bytes");
    }
}

#[test]
fn explain_names_the_state_that_has_no_bound() {
    let unbounded = [
        "SELECT k, count(*) FROM s GROUP BY k",
        "SELECT k, count(*) FROM s GROUP BY k EMIT EVERY 1 SECOND",
        "SELECT count(DISTINCT k) FROM s",
        "SELECT sum(v) FROM s[ROWS 3 SLIDE PARTITION BY k]",
        "SELECT l.v FROM l[ROWS 2 SLIDE] JOIN r[RANGE UNBOUNDED] ON l.k = r.k",
        "SELECT l.v FROM l, r COMBINE (l.k, r.k)",
        "CREATE VIEW v AS SELECT count(*) FROM s[RANGE 1 HOUR BATCH]",
    ];
    for query in unbounded {
        let script = format!("{} {query};", INPUT.replace("\"Fed\"", "RandomGen"));
        let plan = downpour_cql::compile("a.cql", &script, &Default::default()).ok().unwrap().plan;
        assert!(plan.contains("state: no bound"), "{plan}");
    }
}

#[test]
fn an_edited_job_keeps_its_state_unless_that_would_mean_something_else() {
    let folder = tempfile::tempdir().unwrap();
    let start =
        |queries: &str| Live::start(&format!("{INPUT} {queries} SELECT * FROM totals;"), 2, Some(folder.path()));
    let mut job = start("INSERT INTO totals SELECT k, sum(v) FROM s[RANGE 1 SECOND BATCH] GROUP BY k;").unwrap();
    job.feed("a,1,0\na,2,1");
    assert!(job.stop().is_empty());

    for changed in ["sum(v) FROM s[RANGE 2 SECONDS BATCH]", "max(v) FROM s[RANGE 1 SECOND BATCH]"] {
        let error = start(&format!("INSERT INTO totals SELECT k, {changed} GROUP BY k;")).err().unwrap();
        assert!(error.contains("totals from s"), "{error}");
    }

    let edited = "CREATE VIEW other AS SELECT count(*) FROM s;
        INSERT INTO totals SELECT upper(k), sum(v) * 10 FROM s[RANGE 1 SECOND BATCH] WHERE v < 9 GROUP BY k HAVING count(*) > 0;";
    let mut job = start(edited).unwrap();
    job.feed("a,4,2\na,9,3");
    assert_eq!(job.finish(), ["A,70"]);
}

#[test]
fn days_that_were_counted_in_one_zone_are_not_continued_in_another() {
    let folder = tempfile::tempdir().unwrap();
    let start = |zone: &str| {
        let view =
            "CREATE VIEW days AS SELECT from_unixtime(ts / 1000, 'yyyy-MM-dd') AS d, count(*) FROM s GROUP BY d;";
        Live::start(&format!("SET timezone = '{zone}'; {INPUT} {view}"), 1, Some(folder.path()))
    };
    let mut job = start("UTC").unwrap();
    job.feed("a,1,0");
    job.stop();
    assert!(start("Asia/Shanghai").err().unwrap().contains("view days"));
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let to = to.join(entry.file_name());
        if entry.path().is_dir() { copy_folder(&entry.path(), &to) } else { _ = fs::copy(entry.path(), to).unwrap() }
    }
}

/// `fixtures/state-1` is what this script stored after the rows `0..130`. Never make it again: add another.
#[test]
fn state_of_format_1_goes_on_as_if_the_job_had_never_stopped() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/state-1");
    let script = fs::read_to_string(fixture.join("job.cql")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut first = Live::start(&script, 2, Some(&folder.path().join("new"))).unwrap();
    first.feed(&rows(0..130));
    let before = first.stop();

    copy_folder(&fixture.join("checkpoint"), &folder.path().join("stored"));
    let mut resumed = Live::start(&script, 3, Some(&folder.path().join("stored"))).unwrap();
    let mut whole = Live::start(&script, 1, None).unwrap();
    resumed.feed(&rows(130..150));
    whole.feed(&rows(0..150));
    for view in ["retained", "batches"] {
        let sql = format!("SELECT * FROM {view}");
        assert_eq!(resumed.select(&sql).unwrap(), whole.select(&sql).unwrap());
    }
    let (after, whole) = (resumed.finish(), whole.finish());
    assert!(after.len() > 100);
    assert_eq!(sorted([before, after].concat()), sorted(whole));
}

/// `fixtures/aggregates-1` is what release 0.2 stored after `a,1,one`, `a,2,` with the long text, `b,,` and `a,2,`.
#[test]
fn first_and_last_values_and_distinct_counts_of_release_0_2_go_on() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/aggregates-1");
    let (script, folder) = (fs::read_to_string(fixture.join("job.cql")).unwrap(), tempfile::tempdir().unwrap());
    copy_folder(&fixture.join("checkpoint"), folder.path());
    let rows_after = |lines: &str| {
        let mut job = Live::start(&script, 1, Some(folder.path())).unwrap();
        job.feed(lines);
        job.stop()
    };
    assert_eq!(rows_after("a,,\nb,5,five"), ["a,1,a text of more than twelve bytes,3.0,2", "b,5,five,7.5,1"]);
    assert_eq!(rows_after("a,1,x\nb,6,"), ["a,1,x,1.5,2", "b,5,five,9.0,2"]);
}

#[test]
fn an_unbounded_side_keeps_no_row_that_where_would_reject() {
    let filters_early = |join: &str, condition: &str| {
        let input = INPUT.replace("\"Fed\"", "RandomGen");
        let script = format!("{input} SELECT l.v FROM {join} ON l.k = r.k WHERE {condition};");
        let plan = downpour_cql::compile("a.cql", &script, &Default::default()).ok().unwrap().plan;
        plan.contains("  where ts = 7L\n  take")
    };
    let unbounded = "l[ROWS 2 SLIDE] JOIN r[RANGE UNBOUNDED]";
    assert!(filters_early(unbounded, "l.v < r.v AND r.ts = 7L"));
    assert!(!filters_early(unbounded, "l.v > 0 AND l.ts = 7L"), "a row takes a place in its window");
    assert!(!filters_early(unbounded, "l.v * r.v > 0 AND r.ts = 7L"), "the product may make a dead letter");
    assert!(!filters_early(unbounded, "l.v > 0 AND r.ts = 7L RETAIN 1 SECOND"), "a row keeps its key");
    assert!(!filters_early(&unbounded.replace("JOIN", "LEFT JOIN"), "l.v > 0 AND r.ts = 7L"), "a row prevents padding");
}
