//! The server, and the sink suite for each type.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::server::{Restart, Server};
use crate::suites::sinks::{self, Delivery, Destination};
use crate::suites::{Mistake, Row, Table};

/// Each of a table's keys, with its fields or its value.
const READ_KEYS: &str = "local found = {}
    for _, key in ipairs(redis.call('KEYS', ARGV[1] .. '*')) do found[#found + 1] = {key, redis.call(ARGV[2], key)} end
    return cjson.encode(found)";

pub struct Redis(pub Server);

impl Redis {
    pub fn new() -> Self {
        Self(Server::new("redis"))
    }

    pub fn password(&self) -> &str {
        &self.0.addresses[2]
    }

    pub fn url(&self) -> String {
        format!("redis://:{}@{}", self.password(), self.0.addresses[0])
    }

    pub fn sink(&self, properties: &str) -> String {
        format!("SINK RedisOutput PROPERTIES (url = '{}', {properties})", self.url())
    }

    #[track_caller]
    pub fn call(&self, words: &[&str]) -> String {
        let (host, port) = self.0.addresses[0].split_once(':').unwrap();
        let mut client = Command::new("redis-cli");
        client.env("REDISCLI_AUTH", self.password()).args(["-e", "--raw", "-h", host, "-p", port]);
        let printed = client.args(words).output().unwrap();
        assert!(printed.status.success(), "{printed:?}");
        String::from_utf8(printed.stdout).unwrap().trim_end_matches('\n').into()
    }

    /// `line` is split at blanks, and the reply's lines are joined with them.
    #[track_caller]
    pub fn ask(&self, line: &str) -> String {
        self.call(&line.split(' ').collect::<Vec<_>>()).replace('\n', " ")
    }

    /// Runs a script that returns an array as JSON, where an empty one is an object.
    fn list(&self, script: &str, arguments: &[&str]) -> Vec<Value> {
        let listed: Value = serde_json::from_str(&self.call(&[&["EVAL", script, "0"], arguments].concat())).unwrap();
        listed.as_array().cloned().unwrap_or_default()
    }

    fn keys(&self, table: &Table, command: &str) -> Vec<Value> {
        self.list(READ_KEYS, &[&format!("{}:", table.name), command])
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn row(table: &Table, key: Option<&str>, fields: &Value) -> Row {
    let pairs = fields.as_array().unwrap().chunks(2).map(|pair| (text(&pair[0]), text(&pair[1])));
    let fields: BTreeMap<_, _> = pairs.chain(key.map(|key| (table.key(), key))).collect();
    assert_eq!(fields.len(), table.columns.len(), "{fields:?}");
    table.columns.iter().map(|(name, _)| fields[name].to_owned()).collect()
}

/// A hash for each key.
impl Destination for Redis {
    fn delivery(&self) -> Delivery {
        Delivery::Upserts
    }

    fn create(&self, table: &Table) -> String {
        self.sink(&format!("keyTemplate = '{}:{{{}}}'", table.name, table.key()))
    }

    fn read(&self, table: &Table) -> Vec<Row> {
        let to_row = |found: &Value| row(table, Some(&text(&found[0])[table.name.len() + 1..]), &found[1]);
        self.keys(table, "HGETALL").iter().map(to_row).collect()
    }

    fn server(&self) -> Option<&dyn Restart> {
        Some(&self.0)
    }

    fn mistakes(&self, table: &Table, dead_address: &str) -> Vec<Mistake> {
        let address = &self.0.addresses[0];
        let mistake = |url: String, complaint: &str| Mistake {
            clause: format!("SINK RedisOutput PROPERTIES (url = '{url}', key = '{}')", table.key()),
            complaint: complaint.into(),
        };
        vec![
            mistake(format!("redis://{dead_address}"), &format!("cannot reach Redis at {dead_address}")),
            mistake(format!("redis://{address}"), "NOAUTH"),
            mistake(format!("redis://:wrong@{address}"), "check the properties \"userName\" and \"password\""),
            mistake(format!("{}/99", self.url()), "out of range"),
        ]
    }
}

struct Strings(Redis);

impl Destination for Strings {
    fn delivery(&self) -> Delivery {
        Delivery::Upserts
    }

    fn create(&self, table: &Table) -> String {
        format!("SERDE JsonSerDe {}", self.0.sink(&format!("type = 'string', keyTemplate = '{}:{{id}}'", table.name)))
    }

    fn read(&self, table: &Table) -> Vec<Row> {
        self.0.keys(table, "GET").iter().map(|found| table.parse_json(text(&found[1]))).collect()
    }

    fn server(&self) -> Option<&dyn Restart> {
        self.0.server()
    }

    fn mistakes(&self, table: &Table, dead_address: &str) -> Vec<Mistake> {
        self.0.mistakes(table, dead_address)
    }
}

struct Stream(Redis, Delivery);

impl Destination for Stream {
    fn delivery(&self) -> Delivery {
        self.1
    }

    fn create(&self, table: &Table) -> String {
        let guarantee = if self.1 == Delivery::Appends { "exactlyOnce" } else { "atLeastOnce" };
        self.0.sink(&format!("type = 'stream', keyTemplate = '{}', guarantee = '{guarantee}'", table.name))
    }

    fn read(&self, table: &Table) -> Vec<Row> {
        let entries = self.0.list("return cjson.encode(redis.call('XRANGE', ARGV[1], '-', '+'))", &[&table.name]);
        entries.iter().map(|entry| row(table, None, &entry[1])).collect()
    }

    fn server(&self) -> Option<&dyn Restart> {
        self.0.server()
    }

    fn mistakes(&self, table: &Table, dead_address: &str) -> Vec<Mistake> {
        self.0.mistakes(table, dead_address)
    }
}

#[test]
fn hashes_pass_the_suite() {
    sinks::check(&Redis::new());
}

#[test]
fn strings_pass_the_suite() {
    sinks::check(&Strings(Redis::new()));
}

#[test]
fn a_stream_passes_the_suite() {
    sinks::check(&Stream(Redis::new(), Delivery::Appends));
}

#[test]
fn a_stream_that_is_written_at_once_passes_the_suite() {
    sinks::check(&Stream(Redis::new(), Delivery::AtLeastOnce));
}
