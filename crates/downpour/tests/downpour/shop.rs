//! The order job, seeded input for it, and a recount that shares no code with the product.

use std::collections::BTreeMap;
use std::fs;

use crate::support::Sandbox;

pub const SCRIPT: &str = include_str!("../../../../examples/order_stats.cql");
pub const RUN: &str = "run order_stats.cql --set input=orders --set output=stats";
pub const FOLLOW: &str = "--set follow=true --listen 127.0.0.1:0 --checkpoint-interval 10ms";
pub const CHECKPOINT: &str = ".downpour/order_stats";
pub const OUTPUTS: [&str; 6] = ["city", "country", "day", "hour", "minute", "province"];

/// A sandbox with the script, and `lines` in the file `orders`.
pub fn open(lines: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("order_stats.cql", SCRIPT);
    sandbox.write("orders", lines);
    sandbox
}

/// About ten seconds apart from 2016-08-28 08:00 UTC on, and out of order by less than the script allows.
pub fn orders(seed: u64, count: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut clock = 1_472_371_205_000_i64;
    let order = |_| {
        clock += random.i64(0..20_000);
        let (time, cents, place) = (clock - random.i64(0..5000), random.u32(1..1_000_000), random.usize(..24));
        let (country, price) = (["中国", "日本"][place % 2], format!("{}.{:02}", cents / 100, cents % 100));
        format!("\"{time}\" \"张三\" \"电视 55寸\" \"{price}\" \"{country}\" \"省{}\" \"市{}\"\n", place % 3, place / 6)
    };
    (0..count).map(order).collect()
}

/// Every output's rows as `output:row`, sorted, for the zone that is `offset_hours` ahead of UTC.
pub fn recount(lines: &str, offset_hours: i8) -> Vec<String> {
    let zone = jiff::tz::offset(offset_hours).to_time_zone();
    let mut totals: BTreeMap<String, (u64, u64)> = BTreeMap::new();
    for line in lines.lines() {
        let fields: Vec<&str> = line.trim_matches('"').split("\" \"").collect();
        let [time, _, _, price, country, province, city] = fields[..] else { panic!("not an order: {line}") };
        let time = jiff::Timestamp::from_millisecond(time.parse().unwrap()).unwrap().to_zoned_datetime(zone.clone());
        let day = time.date();
        for key in [
            format!("day:{day}"),
            format!("hour:{}", time.strftime("%F %H:00:00.000 %z")),
            format!("minute:{}", time.strftime("%F %H:%M:00.000 %z")),
            format!("country:{day},{country}"),
            format!("province:{day},{country},{province}"),
            format!("city:{day},{country},{province},{city}"),
        ] {
            let (cents, count) = totals.entry(key).or_default();
            *cents += price.replace('.', "").parse::<u64>().unwrap();
            *count += 1;
        }
    }
    let mut rows: Vec<String> = totals
        .iter()
        .map(|(key, (cents, count))| format!("{key},{}.{:02},{count}", cents / 100, cents % 100))
        .collect();
    rows.sort();
    rows
}

/// What the job has published under `folder`, in the form of [`recount`].
pub fn published(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let mut rows = Vec::new();
    for output in OUTPUTS {
        for file in sandbox.files(&format!("{folder}/{output}")) {
            rows.extend(fs::read_to_string(file).unwrap().lines().map(|row| format!("{output}:{row}")));
        }
    }
    rows.sort();
    rows
}

/// Says what differs, rather than printing thousands of rows.
#[track_caller]
pub fn assert_same(found: &[String], expected: &[String]) {
    let difference = found.iter().zip(expected).find(|(found, expected)| found != expected);
    assert!(found == expected, "{} rows for {}; first difference: {difference:?}", found.len(), expected.len());
}

/// Runs the job in follow mode until a checkpoint covers `records`, and stops it cleanly.
#[track_caller]
pub fn follow_until(sandbox: &Sandbox, records: u64) -> crate::support::Ended {
    let mut job = sandbox.start(&format!("{RUN} {FOLLOW}"));
    job.url();
    job.until("a checkpoint", |_| sandbox.manifest(CHECKPOINT).filter(|manifest| manifest.ledger.read >= records));
    job.end_with(libc::SIGINT).ok()
}

/// Resumes the job without `follow`, so that it reads the rest and closes its windows.
#[track_caller]
pub fn finish(sandbox: &Sandbox) -> crate::support::Ended {
    sandbox.run(&format!("{RUN} --checkpoint {CHECKPOINT}")).ok()
}
