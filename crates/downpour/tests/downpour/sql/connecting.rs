//! URLs, TLS, rights and secrets.

use serde_json::json;

use super::database::{Database, PASSWORD, Product};
use super::job::Job;

fn servers() -> [Database; 2] {
    [Product::Postgres, Product::MariaDb].map(Database::shared)
}

fn job(url: &str, table: &str) -> Job {
    let job = Job::with("n INT", &format!("url = '${{url:-{url}}}', table = '{table}'"));
    job.feed([json!({"n": 1})]);
    job
}

#[test]
fn tls_is_used_and_checked_as_the_url_asks() {
    for (database, other) in servers().iter().zip(servers().iter().rev()) {
        // The table notes whether each row came over TLS.
        database.run(database.pick(
            "CREATE FUNCTION is_tls() RETURNS INT RETURN (SELECT ssl::int FROM pg_stat_ssl WHERE pid = pg_backend_pid());
            CREATE TABLE links (id SERIAL, n INT, tls INT DEFAULT is_tls())",
            "CREATE TABLE links (id SERIAL, n INT, tls INT);
            CREATE TRIGGER noted BEFORE INSERT ON links FOR EACH ROW SET NEW.tls =
              (SELECT variable_value <> '' FROM information_schema.session_status WHERE variable_name = 'ssl_cipher')",
            "",
        ));
        let [own, foreign] = [database, other].map(|it| it.server.folder.join("ca.pem").display().to_string());
        let (scheme, address) = (database.pick("postgres", "mariadb", ""), database.address());
        let plain = format!("{scheme}://ann:{}@{address}/shop", PASSWORD.replace('-', "%2D"));
        let jdbc = format!("{}?user=ann&password={PASSWORD}&useUnicode=true", database.url_at(address));
        let verified = format!("{plain}?sslmode=verify-full&sslrootcert={own}");
        for url in [&plain, &format!("{jdbc}&useSSL=false"), &format!("{jdbc}&sslMode=REQUIRED"), &verified] {
            job(url, "links").run("").ok();
        }
        assert_eq!(database.lines(&["tls"], "links ORDER BY id"), ["1", "0", "1", "1"]);
        let misnamed = verified.replace("127.0.0.1", "localhost");
        for url in [format!("{jdbc}&ssl=true"), format!("{plain}?sslrootcert={foreign}"), misnamed] {
            job(&url, "links").run("").failed(1, &["certificate"]);
        }
    }
}

#[test]
fn no_message_shows_a_password() {
    for database in servers() {
        let (scheme, address) = (database.pick("postgresql", "mysql", ""), database.address());
        let urls = [
            (format!("{scheme}://ann:hush@{address}/shop"), 1, "ann"),
            (format!("jdbc:{scheme}://{address}/shop?user=ann&password=hush"), 1, "ann"),
            (format!("{scheme}://{address}/shop?password=hush&hushed"), 2, "unknown parameter after"),
            (format!("{scheme}://{address}/shop?sslmod=require&password=hush"), 2, "unknown parameter \"sslmod\""),
            (format!("{scheme}://ann:1/hush@{address}/shop"), 2, "percent-encoded"),
            (format!("{scheme}://ann:hush?hush@{address}/shop"), 2, "is no URL"),
            (format!("jdbc:oracle:thin:ann/hush@{address}"), 2, "no database that is supported"),
        ];
        for (url, status, complaint) in urls {
            let ended = job("", "t").run(&format!("--set url={url}")).failed(status, &[complaint]);
            assert!(!ended.stderr.contains("hush"), "{}", ended.stderr);
            if status == 1 {
                let plan =
                    Job::with("n INT", &format!("url = '{url}', table = 't'")).sandbox.run("explain job.cql").ok();
                assert!(plan.stdout.contains(address) && !plan.stdout.contains("hush"), "{}", plan.stdout);
            }
        }
    }
}

#[test]
fn a_user_needs_only_the_rights_that_the_errors_name() {
    for database in servers() {
        database.run(database.pick(
            "CREATE USER bob PASSWORD 'b'; CREATE SCHEMA guarded; GRANT USAGE ON SCHEMA guarded TO bob",
            "CREATE USER bob IDENTIFIED BY 'b'; CREATE SCHEMA guarded; GRANT SELECT ON guarded.* TO bob",
            "",
        ));
        database.create("guarded.t", "n INT");
        let url = database.url_at(database.address()).replace("/shop", database.pick("/shop", "/guarded", ""));
        let job = job(&format!("{url}?user=bob&password=b"), "guarded.t");
        job.run("").failed(1, &["denied"]);
        database.run("GRANT INSERT ON guarded.t TO bob");
        for table in ["downpour_commits", "downpour_rejections"] {
            let ended = job.run("").failed(1, &["cannot create", table]);
            let create = ended.stderr.split_once("on it: ").unwrap().1.lines().next().unwrap();
            database.run(&format!("{create}; GRANT SELECT, INSERT, UPDATE, DELETE ON guarded.{table} TO bob"));
        }
        job.run("").ok();
        assert_eq!(database.lines(&["n"], "guarded.t"), ["1"]);
        assert_eq!(database.lines(&["count(*)"], "guarded.downpour_commits"), ["0"]);
    }
}

#[test]
fn a_table_without_transactions_is_refused() {
    let database = Database::shared(Product::MariaDb);
    database.run("CREATE TABLE loose (n INT) ENGINE = MyISAM");
    Job::new(&database, "n INT", "table = 'loose'").run("").failed(1, &["MyISAM, which has no transactions"]);
}

#[test]
fn wrong_properties_are_refused_with_the_script() {
    for (properties, complaint) in [
        ("table = 'a.b.c'", "must be a name"),
        ("table = 't', key = 'n, m'", "names \"m\", which is not a column"),
        ("table = 't', deleteWhen = 'gone'", "needs the property \"key\""),
        ("table = 't', key = 'n', deleteWhen = 'n'", "must name a BOOLEAN column"),
        ("table = 't', statementTimeout = '0'", "above zero"),
    ] {
        Job::with("n INT, gone BOOLEAN", &format!("url = 'sqlite:x', {properties}")).run("").failed(2, &[complaint]);
    }
}
