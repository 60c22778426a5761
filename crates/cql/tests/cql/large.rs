//! Windows that are large enough to change how their state is kept, against a recount.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::live::Live;

/// The key and the value of each row. Its time is its index.
fn rows(count: usize, keys: u32) -> Vec<(u32, i64)> {
    let mut random = fastrand::Rng::with_seed(7);
    (0..count).map(|_| (random.u32(..keys), random.i64(0..1000))).collect()
}

/// Runs a query, with a restart two thirds of the way.
fn run(query: &str, rows: &[(u32, i64)]) -> Vec<String> {
    let script = format!(
        "CREATE INPUT STREAM s (k INT, v LONG, ts LONG, WATERMARK FOR ts AS ts) SOURCE Fed PROPERTIES (idleTimeout = '1h');
         INSERT INTO l SELECT * FROM s WHERE ts % 2 = 0; INSERT INTO r SELECT * FROM s WHERE ts % 2 = 1; {query};"
    );
    let lines: Vec<_> = rows.iter().enumerate().map(|(time, (key, value))| format!("{key},{value},{time}")).collect();
    let (folder, (before, after)) = (tempfile::tempdir().unwrap(), lines.split_at(lines.len() * 2 / 3));
    let start = |lines: &[String]| {
        let mut job = Live::start(&script, 1, Some(folder.path())).unwrap();
        lines.chunks(2000).for_each(|lines| job.feed(&lines.join("\n")));
        job
    };
    let first = start(before).stop();
    [first, start(after).finish()].concat()
}

/// For each row, the earlier rows of its key.
fn earlier(rows: &[(u32, i64)]) -> impl Iterator<Item = (usize, Vec<usize>)> {
    let mut by_key = HashMap::<u32, Vec<usize>>::new();
    rows.iter().enumerate().map(move |(row, (key, _))| {
        let earlier = by_key.entry(*key).or_default();
        earlier.push(row);
        (row, earlier[..earlier.len() - 1].to_vec())
    })
}

#[test]
fn sliding_windows_with_many_keys() {
    let rows = rows(40_000, 30_000);
    let expected = earlier(&rows).map(|(row, earlier)| {
        let values = earlier.into_iter().filter(|other| other + 20_000 > row).chain([row]).map(|row| rows[row].1);
        format!("{row},{},{}", values.clone().sum::<i64>(), values.max().unwrap())
    });
    let expected = Vec::from_iter(expected);
    for window in ["ROWS 20000 SLIDE", "RANGE 20 SECONDS SLIDE"] {
        assert!(run(&format!("SELECT ts, sum(v), max(v) FROM s[{window}] GROUP BY k"), &rows) == expected, "{window}");
    }
}

#[test]
fn joins_with_many_keys() {
    let rows = rows(45_000, 60_000);
    let pairs = earlier(&rows).flat_map(|(row, earlier)| earlier.into_iter().map(move |other| [other, row]));
    let pairs = pairs.filter(|[other, row]| (row - other) % 2 == 1 && row - other < 24_000);
    let expected = Vec::from_iter(pairs.map(|pair| format!("{},{}", pair[pair[0] % 2], pair[pair[1] % 2])));
    for join in [
        "l[ROWS 12000 SLIDE] JOIN r[ROWS 12000 SLIDE]",
        "l[RANGE 24 SECONDS SLIDE] JOIN r[RANGE 24 SECONDS SLIDE]",
        "l JOIN r WITHIN 24 SECONDS",
    ] {
        assert!(run(&format!("SELECT l.ts, r.ts FROM {join} ON l.k = r.k"), &rows) == expected, "{join}");
    }
}

#[test]
fn retain_with_many_keys() {
    let rows = rows(40_000, 30_000);
    let expected = earlier(&rows).map(|(row, mut times)| {
        times.push(row);
        format!("{},{}", rows[row].0, 1 + times.windows(2).rev().take_while(|pair| pair[1] - pair[0] < 15_000).count())
    });
    assert!(run("SELECT k, count(*) FROM s GROUP BY k RETAIN 15 SECONDS", &rows).into_iter().eq(expected));
}

#[test]
fn a_sorted_window_whose_rows_come_in_no_order() {
    let (rows, mut held, mut expected) = (rows(5000, 1), BTreeSet::new(), Vec::new());
    for (row, (_, value)) in rows.iter().enumerate() {
        held.insert((value, row));
        expected.extend((held.len() > 1000).then(|| held.pop_first()).flatten());
    }
    let expected = expected.into_iter().chain(held).map(|(value, row)| format!("{value},{row}"));
    assert!(run("SELECT v, ts FROM s[ROWS 1000 SLIDE SORT BY v]", &rows).into_iter().eq(expected));
}

#[test]
fn extremes_of_many_values_that_leave_in_any_order() {
    let (rows, mut newest) = (rows(2000, 100), BTreeMap::new());
    let expected = rows.iter().map(|(key, value)| {
        newest.insert(key, value);
        format!("{},{}", newest.values().min().unwrap(), newest.values().max().unwrap())
    });
    assert!(run("SELECT min(v), max(v) FROM s[ROWS 1 SLIDE PARTITION BY k]", &rows).into_iter().eq(expected));
}

#[test]
fn other_aggregates_over_a_long_queue() {
    let rows = rows(1200, 1);
    let found = run("SELECT bit_xor(v), first_value(v), var_pop(v) FROM s[ROWS 300 SLIDE]", &rows);
    assert_eq!(found.len(), rows.len());
    for (row, line) in found.iter().enumerate() {
        let values = Vec::from_iter(rows[row.saturating_sub(299)..=row].iter().map(|row| row.1));
        let mean = |power| values.iter().map(|value| value.pow(power)).sum::<i64>() as f64 / values.len() as f64;
        let (exact, variance) = line.rsplit_once(',').unwrap();
        assert_eq!(exact, format!("{},{}", values.iter().fold(0, |all, value| all ^ value), values[0]));
        assert!((variance.parse::<f64>().unwrap() - (mean(2) - mean(1).powi(2))).abs() < 1e-6, "{line}");
    }
}

#[test]
fn the_top_rows_of_large_batches() {
    let rows = rows(9000, 7);
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (row, &(key, value)) in rows.iter().enumerate().filter(|(_, (_, value))| *value < 900) {
        groups.entry((row / 2500, key)).or_default().push((-value / 10, row));
    }
    let top = |mut group: Vec<(i64, usize)>| {
        group.sort_unstable();
        let third = group[2].0;
        group.into_iter().take_while(move |(value, _)| *value <= third).map(|(_, row)| row)
    };
    let expected = BTreeSet::from_iter(groups.into_values().flat_map(top));
    for (window, over) in [("", "PARTITION BY k"), ("PARTITION BY k", "")] {
        let from = format!("s[RANGE 2500 MILLISECONDS BATCH {window}] WHERE v < 900");
        let found =
            run(&format!("SELECT ts FROM {from} QUALIFY rank() OVER ({over} ORDER BY v / 10 DESC) <= 3"), &rows);
        assert_eq!(found.len(), expected.len());
        assert_eq!(BTreeSet::from_iter(found.iter().map(|line| line.parse().unwrap())), expected);
    }
}

#[test]
fn distinct_counts_and_the_ends_of_groups() {
    let (rows, mut seen) = (rows(6000, 20), HashMap::<_, (_, BTreeSet<_>)>::new());
    let expected = rows.iter().map(|(key, value)| {
        let (first, values) = seen.entry(key).or_insert((value, BTreeSet::new()));
        values.insert(value);
        format!("{},{first},{value}", values.len())
    });
    let found = run("SELECT count(DISTINCT v), first_value(v), last_value(tostring(v)) FROM s GROUP BY k", &rows);
    assert!(found.into_iter().eq(expected));
}

#[test]
fn distinct_counts_of_near_far_and_negative_numbers() {
    let spread =
        |(key, value): (u32, i64)| (key, (value - 500) * [1, 33, (1 << 36) / 300, i64::MAX / 500][key as usize]);
    let (rows, mut seen) = (Vec::from_iter(rows(9000, 4).into_iter().map(spread)), BTreeMap::<_, BTreeSet<_>>::new());
    rows.iter()
        .enumerate()
        .for_each(|(row, (key, value))| _ = seen.entry((row / 4000, key)).or_default().insert(value));
    let expected = seen.iter().map(|((batch, key), values)| format!("{},{key},{}", batch * 4000, values.len()));
    let query =
        "SELECT window_start, k, count(DISTINCT v) FROM s[RANGE 4 SECONDS BATCH] GROUP BY k HAVING count(*) > 0";
    assert_eq!(BTreeSet::from_iter(run(query, &rows)), expected.collect());
}
