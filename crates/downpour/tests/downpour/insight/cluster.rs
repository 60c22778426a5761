//! The same questions, asked of a cluster about a job on two workers.

use serde_json::json;

use super::metrics::checked_metrics;
use super::*;
use crate::cluster::support::{Cluster, SERVER};

#[test]
fn nimbus_answers_for_all_of_a_jobs_workers() {
    let mut cluster = Cluster::server("--slots 2 --log-format json");
    let in_sandbox = |folder: &str| {
        script(COPY, TO_FILES)
            .replace("\"in\"", "\"${root}/in\"")
            .replace("\"out\"", &format!("\"${{root}}/{folder}\""))
    };
    cluster.sandbox.write("in/a", "1,ann,1\n2,ann,two\n");
    cluster.sandbox.write("in/b", "1,bob,1\n");
    cluster.submit("shop", &in_sandbox("out"), json!({"workers": 2}));
    cluster.running("shop");
    let url = cluster.url().to_owned();
    let status = until(&url, "status", |status| status["ledger"]["read"] == 3 && status["workers"] == json!([0, 1]));
    assert_eq!((&status["threads"], status["partitions"].as_array().unwrap().len()), (&json!(2), 2));

    cluster.submit("second", &in_sandbox("other"), json!({}));
    let said = "The job needs 1 more slot and the cluster has 0 free; start another supervisor";
    cluster.wait("the lack of slots", || cluster.run("why second").ok().stdout.starts_with(said).then_some(()));
    let metrics = checked_metrics(&url, &cluster.sandbox);
    for series in [r#"job_condition{job_name="second",cause="no_slots",severity="error"} 1"#, "cluster_store_up 1"] {
        assert!(metrics.contains(series), "no {series} in:\n{metrics}");
    }
    assert_eq!(get(&url, "/readyz").0, 200);

    until(&url, "dead-letters", |page| page["letters"][0].is_object());
    cluster.sandbox.write("fixed.csv", cluster.run("dead-letters shop --csv").ok().stdout.replace("ann,two", "ann,2"));
    cluster.run("dead-letters shop --feed fixed.csv").ok().said("1 fed back, 0");
    cluster.run("dead-letters shop --feed fixed.csv").ok().said("0 fed back, 1");
    cluster.wait("the corrected row", || (output(&cluster.sandbox) == ["ann,1", "ann,2", "bob,1"]).then_some(()));
    until(&url, "history", |history| history["points"][0].is_object());

    let worker = cluster.get("/api/jobs/shop/logs?worker=1").1["text"].as_str().unwrap().to_owned();
    for log in [worker, cluster.end(SERVER, libc::SIGINT).ok().stderr] {
        assert!(
            log.lines().count() > 0 && log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()),
            "{log}"
        );
    }
}
