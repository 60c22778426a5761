//! RDBDataSource.

use std::fs;

use super::database::{Database, PASSWORD, Product};
use super::job::dead_letters;
use crate::cases::repository;
use crate::suites::with_dead_address;
use crate::support::Sandbox;

on_each_database!(
    each_question_gets_its_own_rows_in_order,
    marks_count_only_outside_literals_and_comments,
    a_refused_question_costs_only_its_row,
    mistakes_fail_before_any_row,
    the_example_runs,
);

/// A job that prints each line of `rows` with what it finds.
pub fn script(database: &Database, columns: &str, schema: &str, query: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let script = format!(
        "CREATE INPUT STREAM s ({columns}) SOURCE FileInput PROPERTIES (path = 'rows', follow = '${{follow:-false}}');
        CREATE DATASOURCE db SOURCE RDBDataSource PROPERTIES ({});
        SELECT * FROM s, DATASOURCE db [SCHEMA ({schema}), QUERY ({query})] x;",
        database.login()
    );
    sandbox.write("job.cql", script);
    sandbox.write("rows", "");
    sandbox
}

fn each_question_gets_its_own_rows_in_order(database: &Database) {
    database.create("parts", "n INT, kind TEXT");
    let values: Vec<_> = (0..300).map(|n| format!("({n}, 'o''k')")).collect();
    database.run(&format!("INSERT INTO parts VALUES {}", values.join(", ")));
    let query =
        "\"SELECT n, n FROM parts WHERE n BETWEEN ? - 2 AND ? AND kind = ? ORDER BY 1 DESC;\", s.id, s.id, s.kind";
    let sandbox = script(database, "id LONG, kind STRING", "a INT, b STRING", query);
    let (mut rows, mut expected) = ("7,x' OR ''='\n".to_owned(), "7,x' OR ''=',,\n".to_owned());
    for id in (0..700_i64).chain([5, 1 << 40]) {
        rows += &format!("{id},o'k\n");
        let found = (id - 2..=id).rev().filter(|n| (0..300).contains(n));
        let found: String = found.map(|n| format!("{id},o'k,{n},{n}\n")).collect();
        expected += &if found.is_empty() { format!("{id},o'k,,\n") } else { found };
    }
    sandbox.write("rows", rows);
    assert_eq!(sandbox.run("run job.cql").ok().stdout, expected);

    let sandbox = script(database, "id INT", "n LONG", "'SELECT count(*) FROM parts'");
    sandbox.write("rows", "1\n2\n");
    assert_eq!(sandbox.run("run job.cql").ok().stdout, "1,300\n2,300\n");
}

fn marks_count_only_outside_literals_and_comments(database: &Database) {
    let own = database.pick(
        r#"$x$?$$'$x$ || E'\'?' || '\' /* /* ? */ ? */ || ('{"a": 1}'::jsonb ?? 'a') AS "?""#,
        "concat('\\'?', \"?\") AS `?` # ?\n",
        r"'?\' AS [?]",
    );
    let query = format!("SELECT '?''?;', /* ?' */ {own}, ? + 1 -- ?");
    let literal = format!("'{}', s.id", query.replace('\\', "\\\\").replace('\'', "\\'"));
    let sandbox = script(database, "id INT", "a STRING, b STRING, c INT", &literal);
    sandbox.write("rows", "1\n2\n");
    let own = database.pick(r"?$$''?\true", "'??", r"?\");
    assert_eq!(sandbox.run("run job.cql").ok().stdout, format!("1,?'?;,{own},2\n2,?'?;,{own},3\n"));
}

fn a_refused_question_costs_only_its_row(database: &Database) {
    let (query, reason) = database.pick(
        ("SELECT 1 WHERE 7 <> ?", "invalid input syntax for type integer"),
        ("SELECT (SELECT 1 UNION SELECT 2 FROM DUAL WHERE ? = 'x')", "more than 1 row"),
        ("SELECT iif(? = 'x', x'ff', 1)", "not text"),
    );
    let sandbox = script(database, "id STRING", "n INT", &format!("\"{query}\", s.id"));
    sandbox.write("rows", "1\n2\nx\n3\n4\n");
    assert_eq!(sandbox.run("run job.cql").ok().stdout, "1,1\n2,1\n3,1\n4,1\n");
    let letters = dead_letters(&sandbox, "job.cql");
    assert!(letters.len() == 1 && letters[0].0 == "x" && letters[0].1.contains(reason), "{letters:?}");
}

fn mistakes_fail_before_any_row(database: &Database) {
    database.create("asked", "id INT");
    let sandbox = script(database, "id INT", "n INT", "'SELECT id FROM asked WHERE id = ?', s.id");
    let right = fs::read_to_string(sandbox.path("job.cql")).unwrap();
    let fails = |from: &str, to: &str, status, complaint: &str| {
        sandbox.write("job.cql", right.replace(from, to));
        sandbox.run("run job.cql").failed(status, &[complaint]);
    };
    fails("FROM asked", "FROM nowhere", 1, "nowhere");
    fails("SELECT id", "SELECT nothing_such", 1, "nothing_such");
    fails("SELECT id", "SELECT id, id", 1, "selects 2 columns, but SCHEMA has 1");
    fails("= ?", "= ? + ?", 2, "has 2 \"?\" to fill, but QUERY gives it 1");
    fails("= ?", "= ?; SELECT 1", 2, "must be one statement");
    fails("userName", "decryptType = 'ALL', userName", 2, "decryptType = \"NONE\"");
    with_dead_address(|dead| fails(database.address(), dead, 1, dead));
    if database.product != Product::Sqlite {
        fails(PASSWORD, "wrong", 1, database.pick("password authentication failed", "Access denied", ""));
    }
}

#[test]
fn the_properties_of_streamcql_may_be_settings() {
    let (database, sandbox) = (Database::shared(Product::Postgres), Sandbox::new());
    let url = database.url_at(database.address());
    let script = format!(
        r#"SET "datasource.rdb.driver" = "org.postgresql.Driver"; SET "datasource.rdb.url" = "{url}";
        CREATE INPUT STREAM s (id STRING) SOURCE FileInput PROPERTIES (path = 'rows');
        CREATE DATASOURCE db SOURCE RDBDataSource
          PROPERTIES (username = "ann", "datasource.rdb.password" = "{PASSWORD}", decryptType = "NONE");
        SELECT x.n FROM s, DATASOURCE db [SCHEMA (n BOOLEAN), QUERY ("SELECT gen_random_uuid() <> ?", s.id)] x;"#
    );
    sandbox.write("job.cql", script);
    sandbox.write("rows", "00000000-0000-0000-0000-000000000000\n");
    assert_eq!(sandbox.run("run job.cql").ok().stdout, "true\n");
}

fn the_example_runs(database: &Database) {
    let (sandbox, example) = (Sandbox::new(), repository("examples/sql_sales"));
    database.run(&fs::read_to_string(example.join("tables.sql")).unwrap());
    let url = database.url_at(database.address());
    let mut command = sandbox.command(&format!("run --set url={url} --set user=ann"));
    command.arg(example.join("job.cql")).arg("--set").arg(format!("input={}", example.join("orders.txt").display()));
    sandbox.spawn(command.env("DB_PASSWORD", PASSWORD)).wait().ok();
    assert_eq!(database.lines(&["city", "orders", "cents"], "sales ORDER BY city"), ["Oslo|3|4600", "Rome|1|990"]);
}

#[test]
fn mariadb_needs_the_names_of_zones_only_for_timestamps() {
    let run = |schema: &str, query: &str| {
        let sandbox = script(&Database::shared(Product::MariaDb), "id INT", schema, query);
        let script = fs::read_to_string(sandbox.path("job.cql")).unwrap();
        sandbox.write("job.cql", format!("SET 'timezone' = 'Asia/Shanghai'; {script}"));
        sandbox.write("rows", "1\n");
        sandbox.run("run job.cql")
    };
    assert_eq!(run("zone STRING", "'SELECT @@time_zone'").ok().stdout, "1,+08:00\n");
    run("ts TIMESTAMP", "'SELECT now()'").failed(1, &["Asia/Shanghai", "time zone tables"]);
}
