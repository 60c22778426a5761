//! A database, and its own command-line client.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use crate::server::Server;

pub const PASSWORD: &str = "right-horse-battery";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Postgres,
    MariaDb,
    Sqlite,
}

#[derive(Clone)]
pub struct Database {
    pub product: Product,
    pub server: Arc<Server>,
}

impl Database {
    pub fn new(product: Product) -> Self {
        Self { product, server: Arc::new(Server::new(["postgresql", "mariadb", "sqlite"][product as usize])) }
    }

    /// One that other tests may be using. Never SQLite's, which has one writer at a time.
    pub fn shared(product: Product) -> Self {
        static SERVERS: [OnceLock<Database>; 2] = [const { OnceLock::new() }; 2];
        let new = || Self::new(product);
        SERVERS.get(product as usize).map_or_else(new, |server| server.get_or_init(new).clone())
    }

    /// The one of three that is meant for this product.
    pub fn pick<T>(&self, postgres: T, mariadb: T, sqlite: T) -> T {
        match self.product {
            Product::Postgres => postgres,
            Product::MariaDb => mariadb,
            Product::Sqlite => sqlite,
        }
    }

    pub fn address(&self) -> &str {
        &self.server.addresses[0]
    }

    pub fn url_at(&self, address: &str) -> String {
        let (scheme, name) = self.pick(("postgresql://", "/shop"), ("mysql://", "/shop"), ("sqlite:", ""));
        format!("jdbc:{scheme}{address}{name}")
    }

    /// The properties that reach it.
    pub fn login(&self) -> String {
        format!("url = '{}', userName = 'ann', password = '{PASSWORD}'", self.url_at(self.address()))
    }

    /// Reads statements from its input, and prints bare values. Names go in double quotes.
    pub fn client(&self) -> Command {
        let (host, port) = self.address().split_once(':').unwrap_or_default();
        let mut client = Command::new(self.pick("psql", "mariadb", "sqlite3"));
        match self.product {
            Product::Postgres => {
                client.args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-h", host, "-p", port, "-U", "ann", "shop"]).envs([
                    ("PGPASSWORD", PASSWORD),
                    ("PGCLIENTENCODING", "UTF8"),
                    ("PGTZ", "UTC"),
                    ("PGSSLMODE", "disable"),
                ])
            }
            Product::MariaDb => client
                .args([
                    "--no-defaults",
                    "-NBrn",
                    "--skip-ssl",
                    "--default-character-set=utf8mb4",
                    "-h",
                    host,
                    "-P",
                    port,
                ])
                .args(["--init-command=SET time_zone = '+00:00', sql_mode = 'ANSI_QUOTES'", "-u", "ann", "shop"])
                .env("MYSQL_PWD", PASSWORD),
            Product::Sqlite => client.args(["-bail", "-cmd", ".timeout 120000", self.address()]),
        };
        client.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        client
    }

    #[track_caller]
    pub fn run(&self, sql: &str) -> String {
        let mut client = self.client().spawn().unwrap();
        writeln!(client.stdin.take().unwrap(), "{sql};").unwrap();
        let ended = client.wait_with_output().unwrap();
        assert!(ended.status.success(), "{sql}\n{}", String::from_utf8_lossy(&ended.stderr));
        String::from_utf8(ended.stdout).unwrap()
    }

    /// Creates a table, whose text is Unicode unless a column says otherwise.
    #[track_caller]
    pub fn create(&self, table: &str, columns: &str) {
        self.run(&format!("CREATE TABLE {table} ({columns}){}", self.pick("", " CHARACTER SET utf8mb4", "")));
    }

    /// The values as text, and NULL as `<null>`.
    #[track_caller]
    pub fn select(&self, columns: &[&str], from: &str) -> Vec<Vec<String>> {
        let (array, text) = self.pick(("json_build_array", "text"), ("json_array", "char"), ("json_array", "text"));
        let columns: Vec<_> = columns.iter().map(|it| format!("coalesce(CAST({it} AS {text}), '<null>')")).collect();
        let printed = self.run(&format!("SELECT {array}({}) FROM {from}", columns.join(", ")));
        printed.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    /// Each row with `|` between its values.
    #[track_caller]
    pub fn lines(&self, columns: &[&str], from: &str) -> Vec<String> {
        self.select(columns, from).iter().map(|row| row.join("|")).collect()
    }
}
