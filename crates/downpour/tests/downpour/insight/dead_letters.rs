//! Dead letters from the listing to the corrected row in the output.

use std::time::Duration;

use super::*;
use crate::support::Ended;

const LINES: &str = "1000,ann,1\n2000,=cmd|' /C calc'!A0,two\n3000,\"<b>,杭州\",three\n";

fn letters(job: &Running, count: usize) -> Vec<Value> {
    let page = job.until("dead-letters", |page| page["letters"].as_array().unwrap().len() == count);
    page["letters"].as_array().unwrap().clone()
}

/// Feeds back the only dead letter that is pending, with another record.
#[track_caller]
fn feed(job: &Running, record: &str, options: &[&str]) -> Ended {
    let page = job.until("dead-letters?pending=true", |page| page["letters"].as_array().unwrap().len() == 1);
    job.sandbox.write("fixed.jsonl", serde_json::json!({"id": page["letters"][0]["id"], "record": record}).to_string());
    job.sandbox.spawn(job.sandbox.command("dead-letters shop --feed fixed.jsonl").args(options)).wait()
}

#[test]
fn a_corrected_export_enters_the_job_once() {
    let job = Running::new(&script(COPY, TO_FILES), &[LINES]);
    let newest_first = letters(&job, 2);
    assert_eq!(Vec::from_iter(newest_first.iter().map(|letter| &letter["line"])), [3, 2]);
    let first = job.until("dead-letters?limit=1", |_| true);
    let second = job.until(&format!("dead-letters?limit=1&after={}", first["next"].as_str().unwrap()), |_| true);
    assert_eq!(
        [&first["letters"][0], &second["letters"][0], &second["next"]],
        [&newest_first[0], &newest_first[1], &Value::Null]
    );
    for (filter, count) in
        [("--contains 杭", 1), ("--contains TWO --by clicks", 1), ("--kind late", 0), ("--by other", 0)]
    {
        for from in [String::new(), format!("--server {}", job.url)] {
            job.sandbox.run(&format!("dead-letters shop {filter} {from}")).ok().said(&format!("{count} dead letter"));
        }
    }
    assert_eq!(get(&job.url, "/api/jobs/shop/dead-letters?limit=0").0, 400);

    let export = job.sandbox.run("dead-letters shop.cql --csv").ok().stdout;
    assert_eq!(get(&job.url, "/api/jobs/shop/dead-letters?format=csv"), (200, export.clone()));
    job.sandbox.write("fixed.csv", export.replace(",three\"\r", ",3\"\r"));
    let refused = ["it still cannot be read", "1 refused, 1 fed back, 0 fed back before"];
    job.sandbox.run("dead-letters shop --feed fixed.csv").failed(1, &refused);

    // What was accepted is in a checkpoint, so a kill changes nothing.
    let Running { process, sandbox, .. } = job;
    process.end_with(libc::SIGKILL);
    let job = Running::start(sandbox);
    let utf_16 = export.replace(",three\"\r", ",3\"\r").replace(",two\"\r", ",2\"\r");
    job.sandbox.write("fixed.csv", Vec::from_iter(utf_16.encode_utf16().flat_map(u16::to_le_bytes)));
    job.sandbox.run("dead-letters .downpour/shop --feed fixed.csv").ok().said("1 fed back, 1 fed back before");
    job.sandbox.run("dead-letters shop --feed fixed.csv").ok().said("0 fed back, 2 fed back before");
    job.sandbox.run("dead-letters shop --pending").ok().said("0 dead letters");
    job.sandbox.run("dead-letters shop --feed shop.cql").failed(2, &["shop.cql", "no header"]);

    let Running { process, sandbox, .. } = job;
    assert_eq!(process.end_with(libc::SIGINT).ok().ledger(), "read 5, filtered 0, late 0, bad 2, written 3");
    assert_eq!(output(&sandbox), ["\"<b>,杭州\",3", "=cmd|' /C calc'!A0,2", "ann,1"]);
}

#[test]
fn a_correction_is_read_as_its_input_reads() {
    let in_gbk =
        script(COPY, TO_FILES).replacen("CSVSerDe", r#"CSVSerDe PROPERTIES (header = "true", encoding = "GBK")"#, 1);
    let job = Running::new(&in_gbk, &["n,ts,name\n1,1000,ann\ntwo,2000,bob\n"]);
    feed(&job, "2,2000,杭州", &[]).failed(1, &["give the first line of the record's file as the header"]);
    feed(&job, "2,2000,🌧", &["--header", "n,ts,name"]).failed(1, &["a character that the input's encoding lacks"]);
    feed(&job, "2,2000,杭州", &["--header", "n,ts,name"]).ok();
    wait_for("the row", || (job.output() == ["ann,1", "杭州,2"]).then_some(()));
}

#[test]
fn a_record_that_another_query_has_counted_is_not_fed_back_unasked() {
    let alone = Running::new(&script(COUNTS, TO_FILES), &["60000,ann,1\n1000,bob,1\n"]);
    let shared = Running::new(
        &script(&format!("{COUNTS}; INSERT INTO STREAM report {COPY}"), TO_FILES),
        &["60000,ann,1\n1000,bob,1\n"],
    );
    feed(&alone, "1000,bob,1", &[]).failed(1, &["it would be late again"]);
    feed(&alone, "61000,bob,1", &[]).ok();
    alone.sandbox.append("in/a", "80000,cy,1\n");
    wait_for("the window", || (alone.output() == ["ann,1", "bob,1"]).then_some(()));

    feed(&shared, "61000,bob,1", &[]).failed(1, &["the input's other readers may have counted it"]);
    feed(&shared, "61000,bob,1", &["--force"]).ok().said("1 fed back");
    let agent =
        downpour_cluster::tls::agent(None).unwrap().timeout_global(Some(Duration::from_secs(60))).build().new_agent();
    assert_eq!(agent.post(format!("{}/api/jobs/shop/dead-letters", shared.url)).send("[]").unwrap().status(), 401);
}
