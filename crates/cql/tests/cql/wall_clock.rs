//! Without a WATERMARK, time passes with no input.

use crate::live::{Live, wait_until};

/// The first `count` lines of output, which must come while the input is quiet.
fn output_of(query: &str, input: &str, count: usize) -> Vec<String> {
    let script = format!("CREATE INPUT STREAM s (k STRING, v INT) SOURCE \"Fed\"; {query};");
    let mut job = Live::start(&script, 2, None).unwrap();
    job.feed(input);
    wait_until(query, || job.output().len() >= count);
    job.finish()
}

#[test]
fn a_batch_closes_and_is_then_reported_empty_once() {
    assert_eq!(output_of("SELECT count(*), sum(v) FROM s[RANGE 30 MILLISECONDS BATCH]", "a,1\nb,2", 2), ["2,3", "0,"]);
    assert_eq!(output_of("SELECT k, sum(v) FROM s[RANGE 30 MILLISECONDS BATCH]", "a,1\nb,2", 2), ["a,3", "b,3"]);
}

#[test]
fn rows_expire_from_a_sliding_window() {
    assert_eq!(output_of("SELECT sum(v) FROM s[RANGE 30 MILLISECONDS SLIDE]", "a,1\nb,2", 3), ["1", "3", ""]);
}

#[test]
fn a_row_is_in_each_hopping_window_that_covers_it() {
    let query = "SELECT k, sum(v) FROM s[RANGE 60 MILLISECONDS SLIDE EVERY 20 MILLISECONDS] GROUP BY k";
    assert_eq!(output_of(query, "a,1\na,2", 3), ["a,3"; 3]);
}

#[test]
fn a_session_ends_after_its_gap() {
    let query = "SELECT count(*), tolong(window_end) - tolong(window_start) FROM s[SESSION GAP 30 MILLISECONDS]";
    assert_eq!(output_of(query, "a,1\nb,2", 1), ["2,30"]);
}

#[test]
fn changes_are_emitted_once_a_period() {
    for window in ["", "[ROWS 5 SLIDE]"] {
        let query = format!("SELECT k, sum(v) FROM s{window} GROUP BY k EMIT EVERY 30 MILLISECONDS");
        assert_eq!(output_of(&query, "a,1\na,2", 1), ["a,3"]);
    }
}

#[test]
fn an_outer_row_is_padded_when_its_time_is_up() {
    let query = "SELECT l.k, r.v FROM s(v = 1) l LEFT JOIN s(v = 2) r WITHIN 30 MILLISECONDS ON l.k = r.k";
    assert_eq!(output_of(query, "a,1\nb,1\nb,2", 2), ["b,2", "a,"]);
}

#[test]
fn joined_batches_close() {
    let query = "INSERT INTO l SELECT * FROM s WHERE v = 1; INSERT INTO r SELECT * FROM s WHERE v > 1;
        SELECT sum(r.v) FROM l[RANGE 30 MILLISECONDS BATCH] JOIN r[RANGE 30 MILLISECONDS BATCH] ON l.k = r.k";
    assert_eq!(output_of(query, "a,1\na,2\na,3\nb,4", 2), ["5", ""]);
}

#[test]
fn event_time_runs_on_while_idle_only_on_request() {
    let start = |advances| {
        let script = format!(
            r#"SET advanceWhenIdle = "{advances}";
            CREATE INPUT STREAM s (ts LONG, WATERMARK FOR ts AS ts) SOURCE "Fed" PROPERTIES (idleTimeout = "10ms");
            SELECT window_start, count(*) FROM s[RANGE 200 MILLISECONDS BATCH];"#
        );
        let mut job = Live::start(&script, 2, None).unwrap();
        job.feed("1000\n1001");
        job
    };
    let (waiting, running) = (start(false), start(true));
    wait_until("the window to close", || running.output().len() == 2);
    assert_eq!(running.stop(), ["1000,2", "1200,0"]);
    assert_eq!(waiting.stop(), [""; 0]);
}
