//! Each value arrives unchanged, or its row becomes a dead letter.

use serde_json::json;

use super::database::{Database, Product};
use super::job::{Job, dead_letters};

on_each_database!(every_type_arrives_and_comes_back, a_value_that_does_not_fit_is_a_dead_letter, names_stay_names);

const BERLIN: &str = "--set timezone=Europe/Berlin";

fn every_type_arrives_and_comes_back(database: &Database) {
    let table = database.pick(
        "b BOOLEAN, i INT, l BIGINT, f REAL, d FLOAT8, m NUMERIC(38, 10), a NUMERIC, s TEXT, dt DATE, t TIME, \
         ts TIMESTAMPTZ, wall TIMESTAMP(3)",
        "b BIT, i INT, l BIGINT, f FLOAT, d DOUBLE, m DECIMAL(38, 10), a DECIMAL(20, 9), s TEXT, dt DATE, t TIME, \
         ts TIMESTAMP(3) NULL, wall DATETIME(3)",
        "b BOOLEAN, i INT, l BIGINT, f REAL, d DOUBLE, m TEXT, a TEXT, s TEXT, dt DATE, t TIME, ts DATETIME, wall TEXT",
    );
    database.create("types", &format!("id INT PRIMARY KEY, {table}"));
    let columns = "b BOOLEAN, i INT, l LONG, f FLOAT, d DOUBLE, m DECIMAL(38, 10), a DECIMAL, s STRING, dt DATE, \
        t TIME, ts TIMESTAMP, wall TIMESTAMP";
    let values = r#""b": true, "i": -2147483648, "l": 9007199254740993, "f": 0.1, "d": 0.30000000000000004,
        "m": 1234567890123456789012345678.0123456789, "a": 0.000000010, "s": "🌧 \\N\t'", "dt": "2024-02-29",
        "t": "23:59:59", "ts": "2024-07-01T10:00:00.123Z", "wall": "2024-07-01T10:00:00.123Z""#
        .replace('\n', " ");
    // Enough rows for COPY, and then an upsert.
    for (ids, key) in [(1..100, ""), (99..101, ", key = 'id'")] {
        let job = Job::new(database, &format!("id INT, {columns}"), &format!("table = 'types'{key}"));
        job.feed(ids.map(|id| if id == 1 { r#"{"id": 1}"#.into() } else { format!("{{\"id\": {id}, {values}}}") }));
        job.run(BERLIN).ok().said("bad 0");
    }
    let bit = database.pick("b", "b + 0", "b");
    let read = [bit, "i", "l", "f", "CASE WHEN d > 0.3 THEN 1 END", "m", "a", "s", "dt", "t", "ts", "wall"];
    let [truth, tiny, times] = database.pick(
        ["true", "0.000000010", "2024-07-01 10:00:00.123+00|2024-07-01 12:00:00.123"],
        ["1", "0.000000010", "2024-07-01 10:00:00.123|2024-07-01 12:00:00.123"],
        ["1", "1.0E-8", "2024-07-01 10:00:00.123Z|2024-07-01 10:00:00.123Z"],
    );
    let expected = format!(
        "{truth}|-2147483648|9007199254740993|0.1|1|1234567890123456789012345678.0123456789|{tiny}|🌧 \\N\t'|\
         2024-02-29|23:59:59|{times}"
    );
    assert_eq!(database.lines(&read, "types WHERE id > 1"), vec![expected; 99]);
    assert_eq!(database.lines(&read, "types WHERE id = 1"), [["<null>"; 12].join("|")]);

    // Each value is also an argument, except the FLOAT, which MariaDB compares as a DOUBLE.
    let names = ["b", "i", "l", "d", "m", "a", "s", "dt", "t", "ts", "wall"];
    let (equal, given) = (names.map(|name| format!("{name} = ?")).join(" AND "), names.map(|it| format!("s.{it}")));
    let script = format!(
        "SET 'timezone' = '${{timezone}}';
        CREATE INPUT STREAM s ({columns}) SERDE JsonSerDe SOURCE FileInput PROPERTIES (path = 'rows');
        CREATE OUTPUT STREAM o ({columns}) SERDE JsonSerDe SINK ConsoleOutput;
        CREATE DATASOURCE db SOURCE RDBDataSource PROPERTIES ({});
        INSERT INTO o SELECT * FROM s;
        INSERT INTO o SELECT x.* FROM s, DATASOURCE db [SCHEMA ({columns}),
          QUERY ('SELECT b, i, l, f, d, m, a, s, dt, t, ts, wall FROM types WHERE id = 2 AND {equal}', {})] x;",
        database.login(),
        given.join(", ")
    );
    let job = Job::with("", "");
    job.sandbox.write("job.cql", script);
    job.feed([format!("{{{values}}}")]);
    let printed = job.run(database.pick(BERLIN, "--set timezone=GMT+02:00", "--set timezone=GMT-03:30")).ok().stdout;
    let [first, second] = printed.lines().collect::<Vec<_>>()[..] else { panic!("{printed}") };
    assert_eq!(first, second);
}

fn a_value_that_does_not_fit_is_a_dead_letter(database: &Database) {
    // The table's type, the stream's, a value that fits and how it reads, one that does not and why.
    let mut cases = vec![
        ("BIGINT", "DECIMAL", "2.00", "2", "2.5", "cannot hold 2.5 exactly"),
        ("BIGINT", "DOUBLE", "1e15", "1000000000000000", "0.5", "cannot hold 0.5 exactly"),
        ("BIGINT", "DECIMAL", "1E+3", "1000", "9223372036854775808", database.pick("range", "range", "exactly")),
        ("DOUBLE PRECISION", "LONG", "null", "<null>", "9007199254740993", "exactly"),
        ("INT CHECK (v# > 0)", "INT", "1", "1", "0", "constraint"),
    ];
    let servers = [
        ("DECIMAL(5, 2)", "DECIMAL(9, 3)", "1.500", "1.50", "1.505", "cannot hold 1.505 exactly"),
        ("DECIMAL(5, 2)", "DECIMAL(9, 2)", "999.99", "999.99", "1000", database.pick("overflow", "range", "")),
        ("DECIMAL(12, 2)", "DOUBLE", "1.25e8", "125000000.00", "\"NaN\"", "cannot hold NaN"),
        ("SMALLINT", "INT", "-32768", "-32768", "32768", "range"),
        ("FLOAT4", "DOUBLE", "0.1", "0.1", "0.123456789", "exactly"),
        ("VARCHAR(3)", "STRING", "\"杭州🌧\"", "杭州🌧", "\"abc \"", "cannot hold 4 characters"),
    ];
    let wall = database.pick("TIMESTAMP(0)", "DATETIME", "");
    let (summer, winter) = ("\"2024-10-27T00:30:00Z\"", "\"2024-10-27T01:30:00Z\"");
    let times = [
        (wall, "TIMESTAMP", "1000", "1970-01-01 01:00:01", "1500", "500 milliseconds"),
        (wall, "TIMESTAMP", summer, "2024-10-27 02:30:00", winter, "Europe/Berlin show for the second time"),
    ];
    match database.product {
        Product::Postgres => {
            database.run("CREATE DOMAIN cents AS NUMERIC(9, 2); CREATE DOMAIN price AS cents");
            cases.extend(servers.into_iter().chain(times).chain([
                ("TEXT", "STRING", r#""\\.""#, "\\.", r#""a\u0000b""#, "NUL"),
                ("price", "DECIMAL", "1.5", "1.50", "1.001", "exactly"),
                ("NUMERIC(5, -2)", "INT", "1200", "1200", "1250", "exactly"),
                ("JSONB", "STRING", "\"[1]\"", "[1]", "\"[1\"", "json"),
                ("INT DEFAULT 1 UNIQUE DEFERRABLE INITIALLY DEFERRED", "INT", "1", "1", "1", "duplicate key"),
            ]));
        }
        Product::MariaDb => cases.extend(servers.into_iter().chain(times).chain([
            ("TEXT CHARACTER SET utf8mb3", "STRING", r#""a\u0000杭""#, "a\0杭", "\"🌧\"", "Incorrect string value"),
            ("TEXT CHARACTER SET latin1", "STRING", "\"é\"", "é", "\"杭\"", "Incorrect string value"),
            ("TIMESTAMP NOT NULL", "TIMESTAMP", "1000", "1970-01-01 00:00:01", "null", "cannot hold NULL"),
            ("TIMESTAMP NULL", "TIMESTAMP", "null", "<null>", "5000000000000", "Incorrect datetime"),
            ("INT NOT NULL", "INT", "0", "0", "null", "cannot be null"),
            ("INT UNSIGNED", "INT", "0", "0", "-1", "range"),
            ("ENUM('a', 'b')", "STRING", "\"b\"", "b", "\"c\"", "truncated"),
        ])),
        Product::Sqlite => cases.extend([
            ("JSON", "STRING", "\"[7]\"", "[7]", "\"007\"", "looks like a number"),
            ("REAL", "DOUBLE", "1.5", "1.5", "\"NaN\"", "cannot hold NaN"),
            ("INT NOT NULL ON CONFLICT IGNORE", "INT", "0", "0", "null", "NOT NULL"),
        ]),
    }
    // Row 0 has every value that fits. Each other row has one that does not.
    let numbered = || cases.iter().zip(1..);
    let table = numbered().map(|(case, n)| format!(", v{n} {}", case.0.replace('#', &n.to_string())));
    database.create("misfits", &format!("id INT{}", table.collect::<String>()));
    let columns: String = numbered().map(|(case, n)| format!(", v{n} {}", case.1)).collect();
    let job = Job::new(database, &format!("id INT{columns}"), "table = 'misfits'");
    job.feed((0..=cases.len()).map(|id| {
        let values = numbered().map(|(case, n)| format!(", \"v{n}\": {}", if n == id { case.4 } else { case.2 }));
        format!("{{\"id\": {id}{}}}", values.collect::<String>())
    }));
    job.run(BERLIN).ok();
    let names: Vec<_> = numbered().map(|(_, n)| format!("v{n}")).collect();
    let found = database.select(&names.iter().map(String::as_str).collect::<Vec<_>>(), "misfits");
    assert_eq!(found, [cases.iter().map(|case| case.3).collect::<Vec<_>>()]);
    let letters = dead_letters(&job.sandbox, "job.cql");
    assert_eq!(letters.len(), cases.len());
    for (record, reason) in letters {
        let id: usize = record.trim_start_matches("{\"id\": ").split(',').next().unwrap().parse().unwrap();
        assert!(reason.to_lowercase().contains(&cases[id - 1].5.to_lowercase()), "{:?}: {reason}", cases[id - 1]);
    }
}

fn names_stay_names(database: &Database) {
    let table = r#""Odd ""table"".; --""#;
    database.create(table, r#""Order" INT PRIMARY KEY, "a""b ?; --" TEXT, "城市" TEXT"#);
    let job = Job::new(
        database,
        "`order` INT, `a\"b ?; --` STRING, `城市` STRING",
        &format!("table = '{table}', key = 'order'"),
    );
    job.feed([json!({"order": 1, "a\"b ?; --": "x", "城市": "杭州"})]);
    job.run("").ok();
    assert_eq!(database.lines(&["\"Order\"", r#""a""b ?; --""#, "\"城市\""], table), ["1|x|杭州"]);
}

#[test]
fn a_decimal_is_never_written_to_a_column_that_would_make_it_a_float() {
    let database = Database::shared(Product::Sqlite);
    database.create("prices", "price DECIMAL(10, 2)");
    Job::new(&database, "price DECIMAL(10, 2)", "table = 'prices'")
        .run("")
        .failed(1, &["would become a float", "TEXT"]);
}

#[test]
fn a_row_too_long_for_a_packet_is_a_dead_letter() {
    let database = Database::shared(Product::MariaDb);
    database.create("essays", "s LONGTEXT");
    let job = Job::new(&database, "s STRING", "table = 'essays'");
    // A line of the file may not be so long.
    let script = std::fs::read_to_string(job.sandbox.path("job.cql")).unwrap();
    job.sandbox.write("job.cql", script.replace("SELECT *", &format!("SELECT concat({})", ["s"; 20].join(", "))));
    job.feed([json!({"s": "a".repeat(100_000)}), json!({"s": "b".repeat(900_000)})]);
    job.run("").ok().said("bad 1");
    assert_eq!(database.lines(&["length(s)"], "essays"), ["2000000"]);
}

#[test]
fn postgresql_takes_rows_for_a_view_in_another_schema() {
    let database = Database::shared(Product::Postgres);
    database.run(
        "CREATE SCHEMA other; CREATE TABLE other.numbers (n INT);
        CREATE VIEW other.small AS SELECT n FROM other.numbers WHERE n < 2000 WITH CHECK OPTION",
    );
    let job = Job::new(&database, "n INT", "table = 'Other.Small'");
    job.feed((0..=2000).map(|n| json!({"n": n})));
    job.run("--checkpoint saved").ok().said("bad 1");
    assert_eq!(database.lines(&["count(*)"], "other.numbers"), ["2000"]);
    assert_eq!(database.lines(&["line"], "other.downpour_rejections"), ["2000"]);
}
