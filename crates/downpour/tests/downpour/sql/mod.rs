//! SqlOutput and RDBDataSource against PostgreSQL, MariaDB and SQLite, checked with their own clients.

/// Makes a test for each database of a function that takes one.
macro_rules! on_each_database {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::sql::database::{Database, Product};

            #[test]
            fn postgresql() {
                super::$test(&Database::shared(Product::Postgres));
            }

            #[test]
            fn mariadb() {
                super::$test(&Database::shared(Product::MariaDb));
            }

            #[test]
            fn sqlite() {
                super::$test(&Database::shared(Product::Sqlite));
            }
        }
    )*};
}

mod connecting;
pub mod database;
pub mod destination;
mod job;
mod lookups;
mod recovery;
mod upserts;
mod values;
