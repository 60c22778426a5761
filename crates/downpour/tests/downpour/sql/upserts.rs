//! The table ends as if each change had been made by itself, in order.

use std::collections::BTreeMap;

use serde_json::json;

use super::database::{Database, Product};
use super::job::{Job, dead_letters};
use crate::support::seed;

on_each_database!(
    the_last_change_that_the_server_takes_wins,
    keys_that_only_the_server_holds_equal_keep_their_order,
    a_clash_outside_the_key_changes_no_other_row,
    a_delete_finds_just_its_key,
    a_cascade_spares_a_row_that_has_moved_away,
);

fn the_last_change_that_the_server_takes_wins(database: &Database) {
    database.create("changes", "a INT, b VARCHAR(9), n INT NOT NULL CHECK (n >= 0), PRIMARY KEY (b, a)");
    let (mut random, mut expected) = (fastrand::Rng::with_seed(seed()), BTreeMap::new());
    for (options, one_bad_in) in [("", usize::MAX), ("--checkpoint saved", 100), ("", 4)] {
        let columns = "n INT, gone BOOLEAN, a INT, b STRING";
        let job = Job::new(database, columns, "table = 'changes', key = 'a, b', deleteWhen = 'gone'");
        job.feed((1..700).map(|n| {
            let (a, b) = (random.u8(..20), *random.choice(&["x", "y\t", "\\N", ""]).unwrap());
            if random.u8(..3) == 0 {
                expected.remove(&(a, b));
                return json!({"a": a, "b": b, "gone": true});
            }
            let n = if random.usize(..one_bad_in) == 0 { -n } else { n };
            expected.extend((n > 0).then_some(((a, b), n)));
            json!({"a": a, "b": b, "n": n, "gone": random.bool().then_some(false)})
        }));
        job.run(options).ok();
        let expected = expected.iter().map(|((a, b), n)| vec![a.to_string(), b.to_string(), n.to_string()]);
        crate::suites::assert_same_rows(database.select(&["a", "b", "n"], "changes"), expected.collect());
    }
}

fn keys_that_only_the_server_holds_equal_keep_their_order(database: &Database) {
    let (key, [one, same, two, also]) = database.pick(
        ("JSONB", ["1", "1.0", "2", "2.0"]),
        ("VARCHAR(9)", ["a", "A", "b", "B"]),
        ("TEXT COLLATE NOCASE", ["a", "A", "b", "B"]),
    );
    database.create("alike", &format!("k {key} PRIMARY KEY, n INT"));
    let job = Job::new(database, "k STRING, n INT, gone BOOLEAN", "table = 'alike', key = 'k', deleteWhen = 'gone'");
    let changes = [(one, false), (two, false), (same, false), (also, true), (one, false), (same, false)];
    job.feed(changes.iter().zip(0..).map(|((k, gone), n)| json!({"k": k, "n": n, "gone": gone})));
    job.run("").ok().said("bad 0");
    assert_eq!(database.lines(&["n"], "alike"), ["5"]);
}

fn a_clash_outside_the_key_changes_no_other_row(database: &Database) {
    database.create("users", "id INT UNIQUE, mail VARCHAR(20) UNIQUE, name TEXT");
    let job = Job::new(database, "id INT, mail STRING, name STRING", "table = 'users', key = 'id'");
    let users = [(Some(1), "a@x", "Ann"), (Some(2), "a@x", "Bob"), (None, "n@x", "Nil"), (Some(3), "c@x", "Cy")];
    job.feed(users.map(|(id, mail, name)| json!({"id": id, "mail": mail, "name": name})));
    job.run("").ok();
    assert_eq!(database.lines(&["id", "name"], "users ORDER BY id"), ["1|Ann", "3|Cy"]);
    let mut letters = dead_letters(&job.sandbox, "job.cql");
    letters.sort();
    let [(record, clash), (_, null)] = &letters[..] else { panic!("{letters:?}") };
    assert_eq!(record, "2,a@x,Bob");
    assert!(clash.to_lowercase().contains("unique") && null.contains("in the key) cannot hold NULL"), "{letters:?}");
}

fn a_delete_finds_just_its_key(database: &Database) {
    let exact = if database.product == Product::Sqlite { "TEXT" } else { "DECIMAL(30, 1)" };
    database.create("near", &format!("l BIGINT, m {exact}, added INT DEFAULT 0, PRIMARY KEY (l, m)"));
    let (big, next) = ("9007199254740992", "9007199254740993");
    database.run(&format!(
        "INSERT INTO near VALUES ({big}, '{big}.0', 1), ({big}, '{next}.0', 2), ({next}, '{big}.0', 3), (1, '1.0', 4)"
    ));
    let columns = "l LONG, m DECIMAL(30, 1), gone BOOLEAN";
    let job = Job::new(database, columns, "table = 'near', key = 'l, m', deleteWhen = 'gone'");
    let changes = [(big, big, true), (next, big, false), ("1", "1", true), ("1", "1", false)];
    job.feed(changes.map(|(l, m, gone)| format!("{{\"l\": {l}, \"m\": {m}, \"gone\": {gone}}}")));
    job.run("").ok();
    assert_eq!(database.lines(&["added"], "near ORDER BY added"), ["0", "2", "3"]);
}

fn a_cascade_spares_a_row_that_has_moved_away(database: &Database) {
    database.create("tree", "id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE");
    database.run("INSERT INTO tree VALUES (1, NULL), (2, 1), (3, 2), (4, 1)");
    let job = Job::new(database, "id INT, up INT, gone BOOLEAN", "table = 'tree', key = 'id', deleteWhen = 'gone'");
    job.feed([json!({"id": 2}), json!({"id": 1, "gone": true})]);
    job.run("").ok();
    assert_eq!(database.lines(&["id"], "tree ORDER BY id"), ["2", "3"]);
}

#[test]
fn large_batches_for_postgresql_may_hold_new_keys_old_ones_and_deletes() {
    let database = Database::shared(Product::Postgres);
    database.create("bulk", "id INT PRIMARY KEY, note TEXT");
    for (ids, note, deleted) in [(0..3000, "a", None), (2999..6000, "b", None), (6000..9000, "c", Some(7000))] {
        let job =
            Job::new(&database, "id INT, gone BOOLEAN, note STRING", "table = 'bulk', key = 'id', deleteWhen = 'gone'");
        job.feed(ids.map(|id| json!({"id": id, "gone": Some(id) == deleted, "note": note.repeat(100)})));
        job.run("--checkpoint saved").ok().said("bad 0");
    }
    let counts = database.lines(&["left(note, 1)", "count(*)"], "bulk GROUP BY note ORDER BY note");
    assert_eq!(counts, ["a|2999", "b|3001", "c|2999"]);
}
