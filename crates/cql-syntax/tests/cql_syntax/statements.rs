use std::fs;
use std::path::Path;

use downpour_cql_syntax::ast::{FromClause, JoinKind, StatementKind, WindowKind};
use downpour_cql_syntax::parse;
use downpour_formats::Type;

use crate::{query, statement};

#[test]
fn every_sound_script_in_the_repository_parses() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let entries = |folder| fs::read_dir(root.join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let is_wrong = |case: &Path| case.file_name().unwrap().to_string_lossy().starts_with("error_");
    let cases = entries("tests/conformance/cql")
        .filter(|path| path.is_dir() && !is_wrong(path))
        .map(|path| path.join("query.cql"));
    let scripts: Vec<_> = cases.chain(entries("bench/queries")).collect();
    assert!(scripts.len() > 60);
    for path in scripts {
        let text = fs::read_to_string(&path).unwrap();
        for text in [format!("\u{feff}{}", text.replace('\n', "\r\n")), text] {
            parse(&text).unwrap_or_else(|error| panic!("{}", error.render(&path.to_string_lossy(), &text)));
        }
    }
}

#[test]
fn each_statement_has_its_kind() {
    for (text, kind) in [
        ("CREATE STREAM s (a INT COMMENT 'x') COMMENT 'y'", "CreateStream"),
        ("CREATE OUTPUT STREAM s (a INT) SINK 'my.Sink' PROPERTIES () PARALLEL 2", "CreateOutput"),
        ("CREATE TABLE t (key INT, PRIMARY KEY (key)) SOURCE FileInput", "CreateTable"),
        ("CREATE VIEW v AS SELECT k, count(*) FROM s GROUP BY k RETAIN 7 DAYS", "CreateView"),
        ("CREATE DATASOURCE d SOURCE RDBDataSource PROPERTIES (url = 'x')", "CreateDataSource"),
        ("CREATE OPERATOR o AS 'x' INPUT (a INT) OUTPUT (b INT) PROPERTIES (a = 'b')", "CreateOperator"),
        ("CREATE FUNCTION f AS 'x'", "CreateFunction"),
        ("DROP FUNCTION IF EXISTS f", "DropFunction"),
        ("INSERT INTO STREAM t USING OPERATOR o FROM s DISTRIBUTE BY a PARALLEL 2", "UseOperator"),
        ("INSERT INTO STREAM rs sum(p), avg(p) FROM t", "Insert"),
        ("FROM s INSERT INTO a SELECT x WHERE x > 1 INSERT INTO b SELECT * PARALLEL 2", "MultiInsert"),
        ("SELECT * FROM t[ROWS 10 SLIDE PARTITION BY TYPE];;", "Select"),
        ("ADD JAR 'x'", "AddJar"),
        ("ADD FILE 'x'", "AddFile"),
        ("SET 'a.b' = 'c'", "Set"),
        ("GET a.b", "Get"),
        ("SUBMIT APPLICATION FORCE App 'plan'", "Submit { name: Name { text: \"App\""),
        ("EXPLAIN APPLICATION a", "Explain"),
        ("LOAD APPLICATION 'plan'", "Load"),
        ("SHOW APPLICATIONS 'a*'", "ShowApplications(Some(\"a*\"))"),
        ("SHOW FUNCTIONS EXTENDED abs", "ShowFunctions { extended: true"),
        ("DROP APPLICATION IF EXISTS a", "DropApplication"),
        ("DEACTIVE APPLICATION a", "Deactivate"),
        ("ACTIVE APPLICATION a", "Activate"),
        ("REBALANCE APPLICATION a SET WORKER 3", "Rebalance"),
    ] {
        assert!(format!("{:?}", statement(text)).starts_with(kind), "{text}");
    }
}

#[test]
fn an_input_keeps_its_parts() {
    let StatementKind::CreateInput(input) = statement(
        "CREATE INPUT STREAM S (TS BIGINT, user VARCHAR(20), p NUMERIC(10, 2), watermark DOUBLE PRECISION,
         WATERMARK FOR ts AS ts - INTERVAL '2' SECOND) SOURCE KafkaInput PROPERTIES (kafka.group.id = 'g', port = 9)",
    ) else {
        panic!("not an input")
    };
    let columns: Vec<_> = input.columns.iter().map(|column| (column.name.text.as_str(), column.ty)).collect();
    let money = Type::Decimal { precision: 10, scale: 2 };
    assert_eq!(columns, [("ts", Type::Long), ("user", Type::String), ("p", money), ("watermark", Type::Double)]);
    assert_eq!(input.watermark.unwrap().delay_ms, 2000);
    let properties: Vec<_> = input.connector.properties.iter().map(|p| (&*p.key.text, &*p.value.value)).collect();
    assert_eq!(properties, [("kafka.group.id", "g"), ("port", "9")]);
}

#[test]
fn windows_have_their_sizes() {
    for (text, kind) in [
        ("ROWS 3 BATCH", WindowKind::Rows { count: 3, batch: true }),
        ("RANGE 1 DAY 6 HOURS", WindowKind::Range { length_ms: 108_000_000, batch: false }),
        ("range 1 minute slide every 10 seconds", WindowKind::Hopping { length_ms: 60_000, period_ms: 10_000 }),
        ("SESSION GAP 30 SECONDS PARTITION BY k", WindowKind::Session { gap_ms: 30_000 }),
        ("RANGE UNBOUNDED BATCH EXCLUDE NOW", WindowKind::Unbounded),
    ] {
        let FromClause::Source(source) = query(&format!("SELECT * FROM s[{text}]")).from else { panic!("{text}") };
        assert_eq!(source.window.unwrap().kind, kind);
    }
}

#[test]
fn added_words_are_keywords_only_where_they_must_be() {
    let names = query("SELECT emit retain, qualify FROM s qualify WHERE within > 1");
    assert!(names.qualify.is_none() && names.retain.is_none() && names.filter.is_some());
    let clauses = query("SELECT a FROM s QUALIFY n = 1 RETAIN 1 DAY EMIT EVERY 1 SECOND PARALLEL 2");
    assert!(clauses.qualify.is_some() && clauses.parallel.is_some());
    assert_eq!((clauses.emit_every.unwrap().value, clauses.retain.unwrap().value), (1000, 86_400_000));
}

#[test]
fn from_takes_joins_combines_and_lookups() {
    let from = |text: &str| query(&format!("SELECT * FROM {text}")).from;
    let FromClause::Join(join) = from("a o UNIDIRECTIONAL LEFT OUTER JOIN b WITHIN 15 MINUTES ON o.id = b.id") else {
        panic!("not a join")
    };
    assert_eq!((join.kind, join.within.unwrap().value), (JoinKind::Left, 900_000));
    assert!(join.left.unidirection.is_some() && join.right.alias.is_none());
    assert!(matches!(from("(SELECT x FROM a)(x > 1)[ROWS 1 SLIDE] t, b"), FromClause::Join(_)));
    assert!(
        matches!(from("a, b(x > 1), c COMBINE (a.k, b.k, c.k)"), FromClause::Combine { keys, .. } if keys.len() == 3)
    );
    assert!(matches!(from("s, DATASOURCE d [SCHEMA (a INT), QUERY ('q', s.id)] r"), FromClause::Lookup(_)));
}
