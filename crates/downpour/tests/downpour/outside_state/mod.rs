//! A stream's state in real databases, read back with their own clients.

mod contract;
mod orders;

use std::collections::BTreeMap;

use downpour::stream::store::{self, Store};

use crate::hbase::destination::HBase;
use crate::redis::destination::Redis;
use crate::sql::database::{Database, PASSWORD, Product};

type Values = BTreeMap<String, String>;

/// A database, as the example `order_stats` uses it.
trait Place {
    /// `HOST:PORT`.
    fn address(&self) -> String;

    fn url_at(&self, address: &str) -> String;

    /// Bytes that only a write of values sends.
    fn write_mark(&self) -> &'static str;

    /// Makes a table with these values, as another program would.
    fn create(&self, table: &str, values: &Values);

    fn read(&self, table: &str) -> Values;

    fn store(&self, table: &str) -> Box<dyn Store>;
}

impl Place for Redis {
    fn address(&self) -> String {
        self.0.addresses[0].clone()
    }

    fn url_at(&self, address: &str) -> String {
        format!("redis://:{}@{address}", self.password())
    }

    fn write_mark(&self) -> &'static str {
        "HDEL"
    }

    fn create(&self, table: &str, values: &Values) {
        values.iter().for_each(|(key, value)| _ = self.call(&["HSET", table, key, value]));
    }

    fn read(&self, table: &str) -> Values {
        let printed = self.call(&["HGETALL", table]);
        Vec::from_iter(printed.lines()).as_chunks().0.iter().map(|&[key, value]| (key.into(), value.into())).collect()
    }

    fn store(&self, table: &str) -> Box<dyn Store> {
        store::redis([("url", &*self.url()), ("hash", table)]).unwrap()
    }
}

impl Place for HBase {
    fn address(&self) -> String {
        self.url().trim_start_matches("http://").into()
    }

    fn url_at(&self, address: &str) -> String {
        format!("http://{address}")
    }

    fn write_mark(&self) -> &'static str {
        "\"timestamp\""
    }

    fn create(&self, table: &str, values: &Values) {
        self.create_table(table);
        self.put(table, values.iter().map(|(key, value)| (&**key, "f:amount", value.as_bytes())));
    }

    fn read(&self, table: &str) -> Values {
        let rows = self.scan(table).into_iter().filter(|(key, _)| !key.starts_with("downpour_owner"));
        rows.map(|(key, cells)| (key, cells["f:amount"].clone())).collect()
    }

    fn store(&self, table: &str) -> Box<dyn Store> {
        store::hbase([("url", self.url()), ("table", table), ("family", "f"), ("qualifier", "amount")]).unwrap()
    }
}

impl Place for Database {
    fn address(&self) -> String {
        Database::address(self).into()
    }

    fn url_at(&self, address: &str) -> String {
        match self.product {
            Product::Sqlite => Database::url_at(self, address),
            _ => Database::url_at(self, &format!("ann:{PASSWORD}@{address}")) + "?sslmode=disable",
        }
    }

    fn write_mark(&self) -> &'static str {
        // How each value starts: the txids stay close to Storm's last.
        "[471"
    }

    fn create(&self, table: &str, values: &Values) {
        assert!(self.store(table).open().is_ok());
        let inserts: String =
            values.iter().map(|(key, value)| format!("INSERT INTO {table} VALUES ('{key}', '{value}');")).collect();
        self.run(&format!("{inserts} SELECT 1"));
    }

    fn read(&self, table: &str) -> Values {
        self.select(&["state_key", "state_value"], table)
            .into_iter()
            .map(|row| (row[0].clone(), row[1].clone()))
            .collect()
    }

    fn store(&self, table: &str) -> Box<dyn Store> {
        store::sql([("url", &*Place::url_at(self, Database::address(self))), ("table", table)]).unwrap()
    }
}
