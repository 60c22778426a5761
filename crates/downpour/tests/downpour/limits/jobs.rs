//! Limits that `explain` and `run` can be taken to.

use super::{Outcome, Trial, assert_refused, capped, try_both_sides};
use crate::support::Sandbox;

const INPUT: &str = "CREATE INPUT STREAM s (v INT, k STRING) SOURCE RandomGen;";
const QUERY: &str = "SELECT v FROM s;";
const SPOUT: &str = "spouts: [{id: w, className: backtype.storm.testing.TestWordSpout}]\n";

fn explain(sandbox: &Sandbox, arguments: &str, text: String) -> Outcome {
    sandbox.write(arguments.split(' ').next().unwrap(), text);
    let ended = sandbox.spawn(&mut capped(sandbox, &format!("explain {arguments}"))).wait();
    match ended.status.code() {
        Some(0) => Ok(()),
        Some(2) => Err(ended.stderr),
        _ => panic!("{}: {:.1000}", ended.status, ended.stderr),
    }
}

fn script(sandbox: &Sandbox, statements: String) -> Outcome {
    explain(sandbox, "a.cql", format!("{INPUT}{statements}"))
}

fn flux(sandbox: &Sandbox, rest: String) -> Outcome {
    explain(sandbox, "a.yaml", format!("{SPOUT}{rest}"))
}

fn output(sandbox: &Sandbox, columns: String, sink: &str) -> Outcome {
    script(sandbox, format!("CREATE OUTPUT STREAM o (k INT, {columns}) SINK {sink}; {QUERY}"))
}

/// Runs a query over a good record and the one that is offered. The refusal is a dead letter.
fn record(sandbox: &Sandbox, columns_and_serde: &str, query: &str, records: [&str; 2]) -> Outcome {
    sandbox.write("in", records.join("\n"));
    let input = format!("CREATE INPUT STREAM s {columns_and_serde} SOURCE FileInput PROPERTIES (path = 'in');");
    sandbox.write("a.cql", input + query);
    match sandbox.spawn(&mut capped(sandbox, "run a.cql --threads 1")).wait().ok().ledger() {
        ledger if ledger.contains("late 0, bad 0, written 2") => Ok(()),
        ledger if ledger.contains("bad 1, written 1") => Err(sandbox.run("dead-letters a").ok().stdout),
        ledger => panic!("{ledger}"),
    }
}

fn folder(sandbox: &Sandbox, pattern: &str, name: String) -> Outcome {
    let sink = format!("FileOutput PROPERTIES (path = 'out{}', folders = '{pattern}')", name.len());
    let query = format!("CREATE OUTPUT STREAM o (k STRING, v INT) SINK {sink}; INSERT INTO o SELECT k, 1 FROM s;");
    record(sandbox, "(k STRING)", &query, ["a", &name])
}

/// Reads a file with no rows, whose only column lies inside so many groups.
fn parquet(sandbox: &Sandbox, levels: usize) -> Outcome {
    // In Thrift's compact protocol, where the number of elements takes two bytes.
    let start = [0x15, 2, 0x19, 0xFC, (levels + 1) as u8 | 0x80, ((levels + 1) >> 7) as u8];
    let (group, rest) = (b"\x35\0\x18\x01g\x15\x02\0", b"\x15\x02\x25\0\x18\x01k\0\x16\0\x19\x0C\0");
    let footer = [&start[..], &group.repeat(levels), rest].concat();
    sandbox.write("in", [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat());
    let input =
        "(v INT) SERDE ParquetSerDe PROPERTIES (missingColumns = 'null') SOURCE FileInput PROPERTIES (path = 'in')";
    sandbox.write("a.cql", format!("CREATE INPUT STREAM s {input}; {QUERY}"));
    let ended = sandbox.spawn(&mut capped(sandbox, "run a.cql --threads 1")).wait();
    if ended.status.success() { Ok(()) } else { Err(ended.stderr) }
}

fn pad(bytes: usize) -> String {
    "x".repeat(bytes)
}

fn columns(count: usize) -> String {
    Vec::from_iter((0..count).map(|number| format!("c{number} INT"))).join(", ")
}

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

/// Each refers to the one before, and their ids descend, so that the whole chain is freed at once.
fn chain(count: usize) -> String {
    let link = |id| format!("- {{id: c{id:06}, className: A, constructorArgs: [{{ref: c{:06}}}]}}\n", id + 1);
    format!("components:\n- {{id: c{count:06}, className: A}}\n{}", String::from_iter((1..count).rev().map(link)))
}

pub const TRIALS: &[Trial<Sandbox>] = &[
    ("A script", "larger than 16 MiB", |at, n| {
        script(at, format!("{QUERY}/*{}*/", pad(n - INPUT.len() - QUERY.len() - 4)))
    }),
    ("A saved plan, an Avro `schemaFile` or a `--filter` file", "larger than 16 MiB", |at, n| {
        at.write("saved", format!("{INPUT}{QUERY}/*{}*/", pad(n - INPUT.len() - QUERY.len() - 4)));
        script(at, "LOAD APPLICATION 'saved';".into())
    }),
    ("Statements in a script", "at most 20000 statements", |at, n| script(at, "SET a = 1;".repeat(n - 2) + QUERY)),
    ("Columns of a stream", "at most 4096 columns", |at, n| {
        script(at, format!("CREATE INPUT STREAM w ({}) SOURCE RandomGen; SELECT c0 FROM w;", columns(n)))
    }),
    ("Levels of an expression", "at most 128 levels", |at, n| {
        script(at, format!("SELECT v{} FROM s;", " + v".repeat(n - 1)))
    }),
    ("Subqueries inside each other", "at most 16 deep", |at, n| {
        script(at, format!("{}SELECT v FROM s{};", "SELECT v FROM (".repeat(n), ")".repeat(n)))
    }),
    ("The text that a query's aliases stand for", "more than 256 KiB", |at, n| {
        script(at, format!("SELECT '{}' AS a FROM s WHERE a <> k;", pad(n - 2)))
    }),
    ("The text of sources that the branches of `FROM … INSERT` repeat", "more than 1 MiB", |at, n| {
        let source = format!("s (v > /*{}*/ 0)", pad(n - "s (v > /**/ 0)".len()));
        script(at, format!("FROM {source} INSERT INTO t SELECT v INSERT INTO u SELECT v; {QUERY}"))
    }),
    ("A setting with its references replaced", "longer than 1 MiB", |at, n| {
        script(at, format!("SET a = '{}'; SET b = 'x${{conf:a}}'; {QUERY}", pad(n - 1)))
    }),
    ("Days in a window, `EMIT EVERY` or `RETAIN`", "at most 100 years", |at, n| {
        script(at, format!("SELECT count(*) FROM s[RANGE {n} DAYS BATCH];"))
    }),
    ("Days in an `INTERVAL`", "at most 365000 days", |at, n| {
        script(at, format!("SELECT CAST(v AS TIMESTAMP) + INTERVAL '{n}' DAY FROM s;"))
    }),
    ("A hopping window's length over a period of 1 millisecond", "lengthen the period", |at, n| {
        script(at, format!("SELECT count(*) FROM s[RANGE {n} MILLISECONDS SLIDE EVERY 1 MILLISECOND];"))
    }),
    ("Errors shown for a script", "there are more", |at, n| {
        let errors = script(at, "SELECT nothing FROM s;\n".repeat(n)).unwrap_err();
        if errors.matches("has no column").count() == n { Ok(()) } else { Err(errors) }
    }),
    ("Digits of a DECIMAL", "at most 38 digits", |at, n| script(at, format!("SELECT {}BD FROM s;", "9".repeat(n)))),
    ("The year of an event time or a trigger", "9999", |at, n| {
        const YEAR_MILLIS: usize = 31_556_952_000;
        let midsummer = ((n - 1970) * YEAR_MILLIS + YEAR_MILLIS / 2).to_string();
        record(at, "(ts LONG, WATERMARK FOR ts AS ts)", "SELECT ts FROM s;", ["0", &midsummer])
    }),
    ("What `repeat`, `lpad`, `rpad`, `replace` or `regexp_replace` adds to a value", "more than 1 MiB", |at, n| {
        record(at, "(v INT)", "SELECT repeat('x', v + 1) FROM s;", ["0", &n.to_string()])
    }),
    ("A text record", "maxRecordSize is 16777216", |at, n| {
        record(at, "(k STRING) SERDE LineSerDe", "SELECT k IS NULL FROM s;", ["a", &pad(n)])
    }),
    ("A record of BinarySerDe", "more than 16MiB", |at, n| {
        let serde = format!("BinarySerDe PROPERTIES (attributesLength = '{n}')");
        script(
            at,
            format!(
                "CREATE INPUT STREAM b (k STRING) SERDE {serde} SOURCE FileInput PROPERTIES (path = 'in'); {QUERY}"
            ),
        )
    }),
    ("Levels of a JSON record", "more than 128 levels", |at, n| {
        record(at, "(k STRING) SERDE JsonSerDe", "SELECT k FROM s;", ["{}", &format!(r#"{{"k": {}}}"#, nested(n - 1))])
    }),
    ("Levels of a Parquet schema", "more than 128 levels", parquet),
    ("Bytes in the name of an output folder", "more than 255 bytes", |at, n| folder(at, "{k}", pad(n))),
    ("Bytes in the path of an output folder", "more than 600 bytes", |at, n| {
        folder(at, &format!("{0}/{0}/{{k}}", pad(199)), pad(n - 400))
    }),
    ("An output file on S3 or HDFS", "at most 4GiB", |at, n| {
        output(at, columns(1), &format!("FileOutput PROPERTIES (path = 'hdfs://localhost/out', rollSize = '{n}')"))
    }),
    ("Fields of a row for Redis", "at most 3000 fields", |at, n| {
        output(at, columns(n), "RedisOutput PROPERTIES (url = 'redis://localhost', key = 'k')")
    }),
    ("Bytes in the name of an HBase column", "at most 1000 bytes", |at, n| {
        let sink = "HBaseOutput PROPERTIES (url = 'http://localhost', table = 't', key = 'k', family = 'f')";
        output(at, format!("{} INT", pad(n)), sink)
    }),
    ("Bytes in the name of an AMQP queue", "1 to 255 bytes", |at, n| {
        let source = format!("AMQPInput PROPERTIES (url = 'amqp://localhost', queue = '{}')", pad(n));
        script(at, format!("CREATE INPUT STREAM q (k STRING) SOURCE {source}; {QUERY}"))
    }),
    ("Levels of YAML", "too complex", |at, n| flux(at, format!("config: {{a: {}}}", nested(n - 2)))),
    ("Includes", "at most 100 includes", |at, n| {
        at.write("other.yaml", "name: other");
        flux(at, format!("includes:\n{}", "- file: other.yaml\n".repeat(n)))
    }),
    ("Components, spouts or bolts", "at most 2048 objects", |at, n| flux(at, chain(n))),
    ("Tasks", "over the limit of 1024", |at, n| {
        explain(at, "a.yaml", SPOUT.replace("}]", &format!(", parallelism: {n}}}]")))
    }),
];

#[test]
fn a_job_at_a_limit_is_taken_and_one_past_it_is_not() {
    TRIALS.iter().for_each(|trial| try_both_sides(trial, &Sandbox::new()));
}

#[test]
fn small_files_cannot_stand_for_enormous_work() {
    let at = &Sandbox::new();
    assert_eq!(script(at, format!("SELECT v FROM s WHERE k <> '{}';", "${".repeat(200_000) + "}")), Ok(()));
    let branches = format!("FROM s (v IN ({}1)) {};", "1,".repeat(20_000), "INSERT INTO t SELECT v ".repeat(9000));
    let long_names = format!("SELECT v AS {0}a, {0}b FROM s;", pad(100_000));
    let schema =
        "CREATE INPUT STREAM a (v INT) SERDE AvroSerDe PROPERTIES (schemaFile = '/dev/zero') SOURCE RandomGen;";
    let distance = "SELECT levenshtein(repeat('a', v), repeat('b', v)) FROM s;";
    let expanding = format!("a.yaml --set a={}", pad(50_000));
    for (what, words, outcome) in [
        ("branches", "repeat more than 1 MiB", script(at, branches)),
        ("long names", "has no column", script(at, long_names)),
        ("LOAD", "larger than 16 MiB", script(at, "LOAD APPLICATION '/dev/zero';".into())),
        ("schemaFile", "larger than 16 MiB", script(at, schema.into())),
        ("levenshtein", "more than 100000000", record(at, "(v INT)", distance, ["1", "10001"])),
        ("a Parquet schema", "more than 128 levels", parquet(at, 16_000)),
        ("an include", "larger than 16 MiB", flux(at, "includes: [{file: /dev/zero}]".into())),
        ("--filter", "larger than 16 MiB", explain(at, "a.yaml --filter /dev/zero", SPOUT.into())),
        ("variables", "larger than 16 MiB", explain(at, &expanding, "${a}".repeat(100_000))),
    ] {
        assert_refused(what, words, outcome);
    }
}
