//! What becomes of single records: bad ones, unfinished ones, and their decimals.

use std::fs;

use serde_json::Value;

use crate::support::Sandbox;

const SHARES: &str = "CREATE INPUT STREAM s (total INT, heads INT) SOURCE FileInput PROPERTIES (path = 'rows', follow = '${follow:-false}');
    CREATE OUTPUT STREAM o (total INT, share INT) SINK FileOutput PROPERTIES (path = 'out');
    INSERT INTO o SELECT total, total * 1000000 / heads FROM s;";
const SAVED: &str = "run job.cql --checkpoint saved";

fn shares(rows: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job.cql", SHARES);
    sandbox.write("rows", rows);
    sandbox
}

fn published(sandbox: &Sandbox) -> String {
    sandbox.files("out").iter().map(|file| fs::read_to_string(file).unwrap()).collect()
}

#[test]
fn a_record_that_cannot_be_read_or_computed_is_kept_with_its_place_and_reason() {
    let sandbox = shares("1,1000\nmany,2\n3,1000\n4000,1\n5,1000\n");
    sandbox.run(SAVED).ok().said("bad 2, written 3");
    assert_eq!(published(&sandbox), "1,1000\n3,3000\n5,5000\n");
    let letters = sandbox.run("dead-letters saved").ok().stdout;
    for part in ["rows:2: bad", "many,2", "INT", "rows:4: bad", "4000,1"] {
        assert!(letters.contains(part), "no {part:?} in:\n{letters}");
    }
    let listed = sandbox.run("dead-letters saved --json").ok().stdout;
    let reasons = listed.lines().map(|letter| serde_json::from_str::<Value>(letter).unwrap()["reason"].to_string());
    assert_eq!(reasons.filter(|reason| reason.contains("INT")).count(), 2, "{listed}");
}

#[test]
fn on_request_a_bad_record_fails_the_job_and_nothing_is_lost() {
    for bad in ["many,2", "4000,1"] {
        let sandbox = shares(&format!("1,1000\n{bad}\n3,1000\n"));
        sandbox.run(&format!("{SAVED} --fail-on-bad")).failed(1, &["bad record at rows:2", "--fail-on-bad"]);
        assert_eq!(published(&sandbox), "");
        sandbox.run(SAVED).ok().said("bad 1,");
        assert_eq!(published(&sandbox), "1,1000\n3,3000\n");
    }
}

#[test]
fn half_a_line_waits_for_the_rest_across_a_kill() {
    // The half would pass for a whole record.
    let sandbox = shares("1,1000\n2,10");
    let live = format!("{SAVED} --set follow=true --checkpoint-interval 10ms --listen 127.0.0.1:0");
    for (signal, rest, lines, offset) in
        [(libc::SIGKILL, "0", 1, 7), (libc::SIGINT, "0\n3,1", 1, 7), (libc::SIGINT, "", 2, 14)]
    {
        let mut job = sandbox.start(&live);
        job.url();
        job.until("a checkpoint", |_| sandbox.manifest("saved").filter(|saved| saved.ledger.read >= lines));
        job.end_with(signal);
        let saved = sandbox.manifest("saved").unwrap();
        let offsets: Vec<u64> = saved.sources["s"].partitions.values().map(|file| file.position.offset).collect();
        assert_eq!((saved.ledger.read, offsets), (lines, vec![offset]));
        sandbox.append("rows", rest);
    }
    assert_eq!(published(&sandbox), "1,1000\n2,2000\n");
}

#[test]
fn decimals_keep_their_digits_and_scale_in_every_format() {
    const ROWS: &str = "999999999999999999999999999999999999.99,1.50\n-0.01,9007199254740993.000\n100.00,-7\n";
    let binary = |decimals| format!("BinarySerDe PROPERTIES (attributesLength = '44,44', decimalType = '{decimals}')");
    let serdes = ["CSVSerDe", "SimpleSerDe", "JsonSerDe", "KeyValueSerDe", &binary("DECIMAL"), &binary("STRING")];
    for serde in serdes {
        let sandbox = Sandbox::new();
        sandbox.write("rows", ROWS);
        for (from, reader, to, writer) in [("rows", "CSVSerDe", "middle", serde), ("middle", serde, "out", "CSVSerDe")]
        {
            let script = format!(
                "CREATE INPUT STREAM s (a DECIMAL(38, 2), b DECIMAL) SERDE {reader} SOURCE FileInput PROPERTIES (path = '{from}');
                CREATE OUTPUT STREAM o (a DECIMAL(38, 2), b DECIMAL) SERDE {writer} SINK FileOutput PROPERTIES (path = '{to}');
                INSERT INTO o SELECT * FROM s;"
            );
            sandbox.write("job.cql", script);
            sandbox.run("run job.cql").ok();
        }
        assert_eq!(published(&sandbox), ROWS, "{serde}");
    }
}

#[test]
fn a_decimal_that_does_not_fit_is_never_shortened() {
    let sandbox = Sandbox::new();
    // Too fine and too large for the input, too large for the output's column, and too long for its field.
    sandbox.write("rows", "1.25\n1.255\n1234567.00\n1234.50\n123.50\n");
    let script = "CREATE INPUT STREAM s (a DECIMAL(8, 2)) SOURCE FileInput PROPERTIES (path = 'rows');
        CREATE OUTPUT STREAM o (a DECIMAL(5, 2)) SERDE BinarySerDe PROPERTIES (attributesLength = '4', decimalType = 'STRING')
          SINK FileOutput PROPERTIES (path = 'out');
        INSERT INTO o SELECT * FROM s;";
    sandbox.write("job.cql", script);
    sandbox.run("run job.cql").ok().said("bad 4, written 1");
    assert_eq!(published(&sandbox), "1.25");
}
