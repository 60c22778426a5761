//! Samples, history, metrics and logs.

use std::collections::BTreeSet;
use std::fs::File;

use serde_json::json;

use super::*;
use crate::cases::repository;
use crate::server::home;

/// Has Prometheus's own checker look at a scrape, and returns it.
pub fn checked_metrics(url: &str, sandbox: &Sandbox) -> String {
    let (status, metrics) = get(url, "/metrics");
    assert_eq!(status, 200, "{metrics}");
    sandbox.write("metrics", &metrics);
    let mut check = sandbox.program(home("promtool").join("bin/promtool"));
    sandbox.spawn(check.args(["check", "metrics"]).stdin(File::open(sandbox.path("metrics")).unwrap())).wait().ok();
    metrics
}

/// The names of metrics in a text, without the ends that a histogram adds.
fn names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let ours = words.filter(|word| word.starts_with("downpour_"));
    ours.map(|name| ["_bucket", "_sum", "_count"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name))
        .collect()
}

#[test]
fn a_job_shows_its_rows_its_past_and_its_metrics() {
    let sandbox = prepare(&script(COUNTS, TO_FILES), &[]);
    sandbox.write("in/\"a\\\nb\"", "1000,ann,1\n2000,ann,x\n20000,bob,1\n");
    let job = Running::start(sandbox);
    let status = job.until("status", |status| status["ledger"]["written"] == 1 && status["checkpoints_done"] != 0);
    assert_eq!([&status["partitions"][0]["lag"], &status["partitions"][0]["unit"]], [&json!(0), &json!("bytes")]);

    let metrics = checked_metrics(&job.url, &job.sandbox);
    for line in [
        r#"downpour_job_up{job_name="shop"} 1"#,
        r#"downpour_records_total{job_name="shop",outcome="read"} 3"#,
        r#"downpour_records_total{job_name="shop",outcome="bad"} 1"#,
        r#"downpour_job_event_time_seconds{job_name="shop"} 19"#,
        r#"downpour_partition_lag_bytes{job_name="shop",input="clicks",partition="in/\"a\\\nb\""} 0"#,
    ] {
        assert!(metrics.lines().any(|found| found.trim_end_matches(".0") == line), "no {line} in:\n{metrics}");
    }
    let [dashboard, manual] = ["deploy/grafana/downpour.json", "docs/monitoring.md"]
        .map(|name| std::fs::read_to_string(repository(name)).unwrap());
    assert_eq!(Vec::from_iter(names(&dashboard).difference(&names(&metrics))), [&""; 0]);
    assert_eq!(names(&manual), names(&metrics));
    check_queries(&serde_json::from_str(&dashboard).unwrap(), &job.sandbox);
    assert_eq!([get(&job.url, "/healthz"), get(&job.url, "/readyz")], [(200, "ok\n".into()), (200, "ready\n".into())]);

    let sampled = |route: &str, more: &dyn Fn() -> String| {
        job.until(route, |sample| {
            job.sandbox.append("in/\"a\\\nb\"", more());
            sample["rows"][0].is_array()
        })
    };
    let input = sampled("sample/report%20from%20clicks%3A%20combine", &|| "20000,<b>,1\n".into());
    assert_eq!(
        [&input["operator"], &input["columns"], &input["rows"][0]],
        [&json!("report from clicks: rows"), &json!(["ts", "name"]), &json!(["20000", "<b>"])]
    );
    let time = std::cell::Cell::new(30_000);
    let output = sampled("sample/report", &|| format!("{},cy,1\n", time.replace(time.get() + 10_000)));
    assert_eq!(output["columns"].as_array().unwrap().len(), 2, "{output}");
    assert_eq!(get(&job.url, "/api/jobs/shop/sample/nothing").0, 404);

    let history = job.until("history", |history| history["points"].as_array().unwrap().len() >= 2);
    let points = history["points"].as_array().unwrap();
    assert!(points.iter().all(|point| point["time"].as_i64().unwrap() % 1000 == 0), "{history}");
    job.until("history", |all| all["points"].as_array().unwrap().iter().any(|point| point["read"].as_f64() > Some(0.)));
    job.until("history", |all| {
        all["points"].as_array().unwrap().iter().any(|point| point["latency_p99_ms"].is_number())
    });
    assert_eq!(job.until(&format!("history?since={}", points[0]["time"]), |_| true)["points"][0], points[1]);
}

/// Has each of a dashboard's queries parsed, as that of a rule.
fn check_queries(dashboard: &Value, sandbox: &Sandbox) {
    let targets =
        dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array()).flatten();
    let rule = |(index, target): (usize, &Value)| json!({"record": format!("query:{index}"), "expr": target["expr"].as_str().unwrap().replace("$__rate_interval", "1m")});
    let rules = Vec::from_iter(targets.enumerate().map(rule));
    assert!(rules.len() > 20);
    sandbox.write("rules.yml", json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string());
    sandbox
        .spawn(sandbox.program(home("promtool").join("bin/promtool")).args(["check", "rules", "rules.yml"]))
        .wait()
        .ok();
}

#[test]
fn every_line_of_a_json_log_is_an_object() {
    let sandbox = prepare(&script(COPY, TO_FILES).replace("follow = \"true\"", "follow = \"false\""), &["1,ann,1\n"]);
    let events = |log: &str| Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let log = events(&sandbox.run("run shop.cql --fresh --log-format json").ok().stderr);
    assert_eq!(Vec::from_iter(log.iter().map(|event| &event["level"])), ["WARN", "INFO"]);
    assert!(log[1]["message"].as_str().unwrap().ends_with("bad 0, written 1") && log[1]["job"] == "shop", "{log:?}");
    log[1]["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();

    let failed = sandbox.spawn(sandbox.command("run shop.cql").env("DOWNPOUR_LOG_FORMAT", "json")).wait();
    let log = events(&failed.stderr);
    assert!(log.iter().any(|event| event["level"] == "ERROR" && event["hint"].is_string()), "{log:?}");
}
