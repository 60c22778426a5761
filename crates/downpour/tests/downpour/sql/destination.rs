//! SqlOutput in the suite for sinks.

use super::database::{Database, PASSWORD, Product};
use crate::server::Restart;
use crate::suites::sinks::{self, Delivery, Destination};
use crate::suites::{Kind, Mistake, Row, Table};

pub struct Tables<'a> {
    pub database: &'a Database,
    pub delivery: Delivery,
}

impl Tables<'_> {
    fn clause(&self, table: &Table) -> String {
        let key = if self.delivery == Delivery::Upserts { format!(", key = '{}'", table.key()) } else { String::new() };
        format!("SINK SqlOutput PROPERTIES ({}, table = '{}'{key})", self.database.login(), table.name)
    }
}

impl Destination for Tables<'_> {
    fn delivery(&self) -> Delivery {
        self.delivery
    }

    fn create(&self, table: &Table) -> String {
        let column = |&(name, kind): &(&str, Kind)| match kind {
            _ if name == table.key() && self.delivery == Delivery::Upserts => {
                format!("\"{name}\" VARCHAR(100) PRIMARY KEY")
            }
            Kind::Long => format!("\"{name}\" BIGINT"),
            Kind::Decimal if self.database.product != Product::Sqlite => format!("\"{name}\" DECIMAL(38, 2)"),
            Kind::Text | Kind::Decimal => format!("\"{name}\" TEXT"),
        };
        self.database.create(&table.name, &table.columns.iter().map(column).collect::<Vec<_>>().join(", "));
        self.clause(table)
    }

    fn read(&self, table: &Table) -> Vec<Row> {
        let columns: Vec<_> = table.columns.iter().map(|(name, _)| format!("\"{name}\"")).collect();
        self.database.select(&columns.iter().map(String::as_str).collect::<Vec<_>>(), &table.name)
    }

    fn server(&self) -> Option<&dyn Restart> {
        (self.database.product != Product::Sqlite).then_some(&*self.database.server)
    }

    fn mistakes(&self, table: &Table, dead_address: &str) -> Vec<Mistake> {
        let (database, name) = (self.database, &table.name);
        let like = |suffix: &str, columns: &str| {
            database.create(&format!("{name}_{suffix}"), columns);
            format!("{name}_{suffix}")
        };
        let columns = "id VARCHAR(100) UNIQUE, n BIGINT, amount TEXT";
        let mistake = |right: &str, wrong: &str, complaint: &str| Mistake {
            clause: self.clause(table).replace(right, wrong),
            complaint: complaint.into(),
        };
        let mut mistakes = vec![
            mistake(database.address(), dead_address, &format!("cannot connect to the database at {dead_address}")),
            mistake(name, "nowhere", "there is no table \"nowhere\""),
            mistake(name, &like("a", &format!("{columns}, notes TEXT")), "has no column \"note\""),
            mistake(name, &like("b", &format!("{columns}, note INT")), "\"note\" is STRING in the stream"),
            mistake(name, &like("c", &format!("{columns}, note TEXT, x INT NOT NULL")), "needs a value for \"x\""),
        ];
        if self.delivery == Delivery::Upserts {
            mistakes.push(mistake("key = 'id'", "key = 'id, n'", "no primary key or unique index on exactly (id, n)"));
        }
        if database.product != Product::Sqlite {
            let refusal = database.pick("password authentication failed", "Access denied", "");
            mistakes.extend([mistake(PASSWORD, "wrong", refusal), mistake("/shop", "/shoop", "shoop")]);
        }
        mistakes
    }
}

on_each_database!(appends_pass_the_suite, upserts_pass_the_suite);

fn appends_pass_the_suite(database: &Database) {
    sinks::check_without_outage(&Tables { database, delivery: Delivery::Appends });
}

fn upserts_pass_the_suite(database: &Database) {
    sinks::check_without_outage(&Tables { database, delivery: Delivery::Upserts });
}
