//! ParquetSerDe, against Arrow's C++ reader and writer.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use super::in_each_store;
use super::reading::stop_midway;
use super::store::{Store, unique};
use crate::cases::repository;
use crate::suites::{self, SAVED};
use crate::support::{Ended, Sandbox};

static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = Command::new(repository("scripts/servers")).args(["home", "pyarrow"]).output().unwrap();
    assert!(home.status.success(), "{}", String::from_utf8_lossy(&home.stderr));
    PathBuf::from(String::from_utf8(home.stdout).unwrap().trim_end()).join("bin/python")
});

/// Runs a function of `arrow.py` in the sandbox, and returns what it prints.
#[track_caller]
fn arrow(sandbox: &Sandbox, function: &str) -> String {
    let script = repository("crates/downpour/tests/downpour/files/arrow.py");
    sandbox.spawn(sandbox.program(&*PYTHON).arg(script).arg(function)).wait().ok().stdout
}

/// The column `id` of each row group in a folder's files.
pub fn ids_in(store: &dyn Store, folder: &str) -> Vec<Vec<usize>> {
    let sandbox = Sandbox::new();
    for (index, name) in store.visible(folder).iter().enumerate() {
        sandbox.write(&format!("{index:06}.parquet"), store.get(&format!("{folder}/{name}")));
    }
    serde_json::from_str(&arrow(&sandbox, "ids")).unwrap()
}

fn select(sandbox: &Sandbox, file: &str, columns: &str, query: &str) -> Ended {
    let input =
        format!("CREATE INPUT STREAM s ({columns}) SERDE ParquetSerDe SOURCE FileInput PROPERTIES (path = '{file}');");
    sandbox.write("job.cql", format!("SET 'timezone' = 'GMT+02:00'; {input} {query};"));
    sandbox.run("run job.cql --threads 2")
}

const EVERY_TYPE: &str = "(b BOOLEAN, i INT, l LONG, f FLOAT, d DOUBLE, small DECIMAL(5, 2), wide DECIMAL(38, 10), \
    loose DECIMAL, s STRING, day DATE, t TIME, ts TIMESTAMP)";
const EVERY_VALUE: &str = concat!(
    r#"{"b":true,"i":-2147483648,"l":9223372036854775807,"f":0.1,"d":1.0E300,"small":-999.99,"#,
    r#""wide":9999999999999999999999999999.9999999999,"loose":1.500,"s":"杭州, more than twelve bytes","#,
    r#""day":"0001-01-01","t":"23:59:59","ts":"1969-12-31 23:59:59.999 +0000"}"#,
    "\n",
    r#"{"b":null,"i":null,"l":null,"f":null,"d":null,"small":null,"wide":null,"loose":null,"s":null,"#,
    r#""day":null,"t":null,"ts":null}"#,
    "\n",
    r#"{"b":false,"i":0,"l":-1,"f":"-Infinity","d":-0.0,"small":0.10,"wide":-0.0000000001,"loose":1E+10,"s":"","#,
    r#""day":"9999-12-31","t":"00:00:00","ts":"9999-12-30 00:00:00.000 +0000"}"#,
    "\n",
);

fn copy(sandbox: &Sandbox, from: (&str, &str), to: (&str, &str)) {
    let script = format!(
        "CREATE INPUT STREAM s {EVERY_TYPE} SERDE {} SOURCE FileInput PROPERTIES ({});
         CREATE OUTPUT STREAM o {EVERY_TYPE} SERDE {} SINK FileOutput PROPERTIES ({});
         INSERT INTO o SELECT * FROM s;",
        from.0, from.1, to.0, to.1
    );
    sandbox.write("job.cql", script);
    sandbox.run("run job.cql").ok().said("bad 0");
}

#[test]
fn every_type_is_written_and_read_as_arrow_has_it() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.json", EVERY_VALUE);
    for compression in ["snappy", "zstd", "gzip", "lz4", "none"] {
        let serde = format!("ParquetSerDe PROPERTIES (compression = '{compression}')");
        copy(&sandbox, ("JsonSerDe", "path = 'rows.json'"), (&serde, &format!("path = 'ours/{compression}'")));
    }
    assert_eq!(arrow(&sandbox, "every_type"), "GZIP LZ4 UNCOMPRESSED SNAPPY ZSTD\n");
    copy(&sandbox, ("ParquetSerDe", "path = 'theirs'"), ("JsonSerDe", "path = 'back'"));
    let theirs = sandbox.files("theirs").len();
    assert_eq!((theirs, fs::read_to_string(&sandbox.files("back")[0]).unwrap()), (4, EVERY_VALUE.repeat(theirs)));
}

#[test]
fn every_type_comes_back_from_each_store() {
    in_each_store(|store| {
        let (sandbox, there) = (Sandbox::new(), store.properties(&unique("parquet")));
        sandbox.write("rows.json", EVERY_VALUE);
        copy(&sandbox, ("JsonSerDe", "path = 'rows.json'"), ("ParquetSerDe", &there));
        copy(&sandbox, ("ParquetSerDe", &there), ("JsonSerDe", "path = 'back'"));
        assert_eq!(fs::read_to_string(&sandbox.files("back")[0]).unwrap(), EVERY_VALUE);
    });
}

#[test]
fn other_types_are_converted_and_a_bad_value_costs_only_its_row() {
    let sandbox = Sandbox::new();
    arrow(&sandbox, "odd_types");
    for (column, good, reason) in [
        ("unsigned LONG", "7", "\"18446744073709551615\" does not fit LONG"),
        ("wide INT", "7", "\"2147483648\" does not fit INT"),
        ("wide DECIMAL(4, 2)", "7.00", "does not fit DECIMAL(4, 2)"),
        ("money DECIMAL(6, 1)", "1.5", "\"1.505\" does not fit DECIMAL(6, 1)"),
        ("huge DECIMAL", "1.00", "does not fit DECIMAL"),
        ("text INT", "12", "\"twelve\" does not fit INT"),
        ("bytes STRING", "fine", "is not UTF-8"),
        ("fine TIME", "01:02:03", "\"01:02:03.5\" does not fit TIME"),
        ("far DATE", "1970-01-02", "does not fit DATE"),
        ("big FLOAT", "0.5", "\"1.0E300\" does not fit FLOAT"),
    ] {
        let (name, columns) = (column.split(' ').next().unwrap(), format!("id INT, {column}"));
        let ended = select(&sandbox, "odd.parquet", &columns, &format!("SELECT id, `{name}` FROM s")).ok();
        assert_eq!(ended.stdout, format!("1,{good}\n3,\n"), "{column}");
        let letters = sandbox.run("dead-letters job.cql").stdout;
        assert!(
            letters.starts_with("odd.parquet:2: ") && letters.contains(reason) && letters.contains("{\"id\":2,"),
            "{letters}"
        );
        assert_eq!(select(&sandbox, "odd.parquet", &columns, "SELECT id FROM s").stdout, "1\n3\n", "{column}");
    }
    let columns = "clock TIMESTAMP, nanos TIMESTAMP, `Inner.X` LONG, uuid STRING, money STRING, nothing INT";
    let first =
        "2024-03-01 12:00:00.000 +0200,1970-01-01 01:59:59.999 +0200,5,00010203-0405-0607-0809-0a0b0c0d0e0f,1.500,";
    assert_eq!(
        select(&sandbox, "odd.parquet", columns, "SELECT * FROM s").ok().stdout,
        format!("{first}\n,,,,1.505,\n,,,,,\n")
    );
    assert_eq!(
        select(&sandbox, "int96.parquet", "ts TIMESTAMP", "SELECT * FROM s").stdout,
        "1500-01-01 02:00:00.000 +0200\n"
    );

    // A row that a query fails on is shown whole, though only one column was decoded.
    select(&sandbox, "odd.parquet", "id INT, text STRING", "SELECT (2 - id % 2) * 2000000000 FROM s")
        .ok()
        .said("bad 1");
    assert!(sandbox.run("dead-letters job.cql").stdout.ends_with("  {\"id\":2,\"text\":\"twelve\"}\n"));
}

#[test]
fn a_file_that_does_not_match_fails_the_job_and_is_named() {
    let sandbox = Sandbox::new();
    arrow(&sandbox, "odd_types");
    let whole = fs::read(sandbox.path("odd.parquet")).unwrap();
    sandbox.write("cut.parquet", &whole[..whole.len() - 1]);
    sandbox.write("text.parquet", "id\n1\n2\n3\n4\n5\n6\n");
    sandbox.write("boast.parquet", b"PAR1....\xff\xff\xff\xffPAR1");
    for (file, columns, complaint) in [
        ("odd.parquet", "mony DECIMAL", "it has no column \"mony\"; did you mean \"money\"?"),
        ("odd.parquet", "big DECIMAL", "its column \"big\" holds Float64, not DECIMAL"),
        ("odd.parquet", "items STRING", "is a list, a map or a struct"),
        ("brotli.parquet", "id INT", "Brotli"),
        ("cut.parquet", "id INT", "it is cut short"),
        ("text.parquet", "id INT", "it is not a Parquet file"),
        ("boast.parquet", "id INT", "its footer claims 4294967295 bytes"),
    ] {
        select(&sandbox, file, columns, "SELECT * FROM s").failed(1, &[&format!("cannot read {file}: "), complaint]);
    }
    let lenient =
        "SERDE ParquetSerDe PROPERTIES (missingColumns = 'null') SOURCE FileInput PROPERTIES (path = 'odd.parquet')";
    sandbox.write("job.cql", format!("CREATE INPUT STREAM s (id INT, added DATE) {lenient}; SELECT * FROM s;"));
    assert_eq!(sandbox.run("run job.cql").ok().stdout, "1,\n2,\n3,\n");
}

#[test]
fn a_column_is_decoded_only_if_it_is_wanted_and_damage_costs_its_row_group() {
    let sandbox = Sandbox::new();
    arrow(&sandbox, "damaged");
    let columns = "id LONG, note STRING";
    assert_eq!(select(&sandbox, "damaged.parquet", columns, "SELECT id FROM s").ok().stdout, "0\n1\n2\n3\n4\n5\n");
    assert_eq!(select(&sandbox, "damaged.parquet", columns, "SELECT * FROM s").ok().stdout, "0,0\n1,1\n4,4\n5,5\n");
    assert_eq!(sandbox.run("dead-letters job.cql").stdout.matches("column \"note\" is damaged").count(), 2);
}

#[test]
fn reading_resumes_inside_a_row_group() {
    let made = Sandbox::new();
    arrow(&made, "long");
    let file = fs::read(made.path("long.parquet")).unwrap();
    let expected: String = (0..LONG_ROWS).step_by(1000).map(|id| format!("{id},{}\n", "x".repeat(100))).collect();
    in_each_store(|store| {
        let (sandbox, key) = (Sandbox::new(), unique("long") + "/a.parquet");
        store.put(&key, &file);
        let source = format!("SERDE ParquetSerDe SOURCE FileInput PROPERTIES ({})", store.properties(&key));
        let query = format!("SELECT id, '{}' FROM s WHERE id % 1000 = 0", "x".repeat(100));
        sandbox.write("job.cql", format!("CREATE INPUT STREAM s (id LONG) {source}; {query};"));
        let first = stop_midway(&sandbox, LONG_ROWS);
        assert!(first + &sandbox.run(&format!("run job.cql --checkpoint {SAVED} --threads 3")).ok().stdout == expected);
    });
}

/// As many as `long` in `arrow.py` writes.
const LONG_ROWS: usize = 3_000_000;

#[test]
fn a_followed_file_waits_for_its_footer() {
    let sandbox = Sandbox::new();
    arrow(&sandbox, "damaged");
    let file = fs::read(sandbox.path("damaged.parquet")).unwrap();
    sandbox.write("in/a", &file[..100]);
    sandbox.write("in/b", &file);
    let source = "SERDE ParquetSerDe SOURCE FileInput PROPERTIES (path = 'in', follow = 'true')";
    sandbox.write("job.cql", format!("CREATE INPUT STREAM s (id LONG) {source}; SELECT * FROM s;"));
    let mut job = suites::start(&sandbox, 1);
    job.until("the whole file's rows", |job| (job.stdout().lines().count() == 6).then_some(()));
    sandbox.append("in/a", &file[100..]);
    job.until("the other's", |job| (job.stdout().lines().count() == 12).then_some(()));
    assert_eq!(job.end_with(libc::SIGINT).ok().stdout, "0\n1\n2\n3\n4\n5\n".repeat(2));
}

#[test]
fn only_files_carry_it_and_a_test_shows_its_rows_as_json() {
    let sandbox = Sandbox::new();
    for clause in [
        "INPUT STREAM s (id INT) SERDE ParquetSerDe SOURCE TCPServerInput PROPERTIES (address = '0')",
        "OUTPUT STREAM s (id INT) SERDE ParquetSerDe SINK ConsoleOutput",
    ] {
        sandbox.write("job.cql", format!("CREATE {clause};"));
        sandbox.run("run job.cql").failed(2, &["Parquet is a format of whole files"]);
    }
    select(&sandbox, "-", "id INT", "SELECT * FROM s").failed(1, &["Parquet cannot be read from a pipe"]);

    let script = "CREATE INPUT STREAM s (id INT) SOURCE FileInput PROPERTIES (path = 'hdfs:///rows');
        CREATE OUTPUT STREAM o (id INT) SERDE ParquetSerDe SINK FileOutput PROPERTIES (path = 'out');
        INSERT INTO o SELECT * FROM s;";
    sandbox.write("case/query.cql", script);
    sandbox.write("case/input.txt", "1\n");
    sandbox.write("case/expected.txt", "{\"id\":1}\n");
    sandbox.run("test case").ok();
}
