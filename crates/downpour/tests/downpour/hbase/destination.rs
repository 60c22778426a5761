//! The server, and the sink suite.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::SHARED;
use crate::server::{Restart, Server};
use crate::suites::sinks::{self, Delivery, Destination};
use crate::suites::{Mistake, Row, Table};

const JSON: &str = "application/json";

/// Each row's cells, by `family:qualifier`.
pub type Cells = BTreeMap<String, BTreeMap<String, String>>;

pub struct HBase(pub Server);

impl HBase {
    pub fn new() -> Self {
        Self(Server::new("hbase"))
    }

    pub fn url(&self) -> &str {
        &self.0.addresses[0]
    }

    pub fn sink(&self, table: &str, properties: &str) -> String {
        format!("SINK HBaseOutput PROPERTIES (url = '{}', table = '{table}', {properties})", self.url())
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: &Value) {
        let request = ureq::http::Request::builder().method(method).uri(format!("{}/{path}", self.url()));
        ureq::run(request.header("Content-Type", JSON).header("X-XSRF-HEADER", "1").body(body.to_string()).unwrap())
            .unwrap();
    }

    /// With the families `f` and `g`.
    pub fn create_table(&self, name: &str) {
        self.send("PUT", &format!("{name}/schema"), &json!({"ColumnSchema": [{"name": "f"}, {"name": "g"}]}));
    }

    pub fn drop_table(&self, name: &str) {
        ureq::delete(format!("{}/{name}/schema", self.url())).header("X-XSRF-HEADER", "1").call().unwrap();
    }

    pub fn put<'a>(&self, table: &str, cells: impl IntoIterator<Item = (&'a str, &'a str, &'a [u8])>) {
        let encode = |bytes: &[u8]| BASE64_STANDARD.encode(bytes);
        let row = |(key, column, value): (&str, &str, &[u8])| json!({"key": encode(key.as_bytes()), "Cell": [{"column": encode(column.as_bytes()), "$": encode(value)}]});
        self.send("PUT", &format!("{table}/any"), &json!({"Row": cells.into_iter().map(row).collect::<Vec<_>>()}));
    }

    pub fn scan(&self, table: &str) -> Cells {
        let mut reply = ureq::get(format!("{}/{table}/*", self.url())).header("Accept", JSON).call().unwrap();
        let found: Value = serde_json::from_reader(std::io::BufReader::new(reply.body_mut().as_reader())).unwrap();
        let text = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap();
        let cells = |row: &Value| {
            row["Cell"].as_array().unwrap().iter().map(|cell| (text(&cell["column"]), text(&cell["$"]))).collect()
        };
        found["Row"].as_array().unwrap().iter().map(|row| (text(&row["key"]), cells(row))).collect()
    }

    /// The table as `key family:qualifier=value ...; key ...`.
    pub fn show(&self, table: &str) -> String {
        let show_row = |(key, cells): (String, BTreeMap<String, String>)| {
            cells.iter().fold(key, |row, (column, value)| format!("{row} {column}={value}"))
        };
        self.scan(table).into_iter().map(show_row).collect::<Vec<_>>().join("; ")
    }
}

impl Destination for HBase {
    fn delivery(&self) -> Delivery {
        Delivery::Upserts
    }

    fn create(&self, table: &Table) -> String {
        self.create_table(&table.name);
        self.sink(&table.name, &format!("key = '{}', family = 'f'", table.key()))
    }

    fn read(&self, table: &Table) -> Vec<Row> {
        let row = |(key, cells): (String, BTreeMap<String, String>)| {
            assert_eq!(cells.len(), table.columns.len() - 1, "{cells:?}");
            let values = table.columns[1..].iter().map(|(name, _)| cells[&format!("f:{name}")].clone());
            std::iter::once(key).chain(values).collect()
        };
        self.scan(&table.name).into_iter().map(row).collect()
    }

    fn server(&self) -> Option<&dyn Restart> {
        Some(&self.0)
    }

    fn mistakes(&self, table: &Table, dead_address: &str) -> Vec<Mistake> {
        let sink = |name, family| self.sink(name, &format!("key = '{}', family = '{family}'", table.key()));
        let mistake = |clause, complaint: &str| Mistake { clause, complaint: complaint.into() };
        vec![
            mistake(sink(&table.name, "f").replace(self.url(), &format!("http://{dead_address}")), "cannot reach"),
            mistake(sink("missing", "f"), &format!("the HBase table \"missing\" at {} does not exist", self.url())),
            mistake(sink(&table.name, "h"), "has no column family \"h\""),
        ]
    }
}

#[test]
fn the_sink_passes_the_suite() {
    sinks::check_without_outage(&*SHARED.read());
}

#[test]
fn a_restart_is_waited_out() {
    let hbase = SHARED.write();
    sinks::an_outage_is_waited_out(&*hbase, &mut |meanwhile| hbase.0.restart_around(meanwhile));
}
