//! The pages that need only some files, or a job or a server of downpour's own.

use std::fs;

use serde_json::json;

use super::Reader;
use crate::terminal::Terminal;

/// Sums the numbers of each key of `${input}`, and prints them.
const SUMS: &str = r#"CREATE INPUT STREAM s (k STRING, v INT) SOURCE FileInput PROPERTIES (path = "${input}");
SELECT k, sum(v) FROM s GROUP BY k;"#;

/// Follows the file `lines`, into a view of this name.
fn with_view(view: &str) -> String {
    format!(
        "CREATE INPUT STREAM s (k STRING) SOURCE FileInput PROPERTIES (path = 'lines', follow = true);
        CREATE VIEW {view} AS SELECT k, count(*) AS n FROM s GROUP BY k;"
    )
}

impl Reader {
    /// Starts `downpour server`, and waits until it has slots.
    pub fn serve(&mut self, options: &str) -> &mut Self {
        self.run(&format!("downpour server {options}")).until("downpour status", "alive")
    }
}

#[test]
fn readme() {
    let mut reader = Reader::of("README.md");
    reader.replace("--count 200000", "--count 2000").follow();
    reader.sandbox.write("visits.json", r#"{"ts": 61000, "page": "/"}"#);
    reader.until("downpour run visits.cql --set input=visits.json", "1970-01-01 00:01:00.000 +0000,/,1\n");
}

#[test]
fn checkpoints() {
    let mut reader = Reader::of("docs/checkpoints.md");
    reader.sandbox.write("lines", "a\n");
    reader.sandbox.write("job.cql", with_view("sums"));
    reader.run("downpour run job.cql").until("downpour drpc sums a", "[[\"a\",1]]").stop();
    reader.sandbox.write("job.cql", with_view("counts"));
    reader.follow();
}

#[test]
fn command_line() {
    let mut reader = Reader::of("docs/command-line.md");
    reader.run("mkdir orders; cp orders.txt orders/; echo a >lines");
    reader.sandbox.write("words.cql", with_view("counts").replace("lines", "${input:-lines}"));
    reader.serve("").follow();
}

#[test]
fn flux() {
    let mut reader = Reader::of("docs/flux.md");
    reader.run("cp examples/python_operator/split.py .").replace("port=9999", "port=0").step().step();
    let address = reader.said("listening on ");
    reader.replace("localhost/9999", address.replace(':', "/")).follow();
    ["heavy", "rain"].iter().for_each(|word| drop(reader.said(&format!("[\"{word}\"] from split"))));
}

#[test]
fn formats() {
    let mut reader = Reader::of("docs/formats.md");
    reader.sandbox.write("orders.csv", encoding_rs::GBK.encode("day;id;city;price\n01.03.2024;1;杭州;2.50\n").0);
    reader.follow().run("echo 'SELECT * FROM orders;' >>orders.cql");
    reader.until("downpour run orders.cql", "1,杭州,2.50,2024-03-01\n");
}

#[test]
fn http() {
    crate::server::home("jq");
    let mut reader = Reader::of("docs/http.md");
    reader.serve("").run("export DOWNPOUR_TOKEN=$(downpour token show)").step();
    reader.until("downpour query 'SELECT sum(orders) FROM sales_by_day' --json --job orders || true", "[[50]]");
    reader.stop().run("downpour generate orders --count 3 >orders.txt");
    reader.run("downpour run examples/order_stats.cql --set input=orders.txt --set output=again --stay").follow();
}

#[test]
fn shell() {
    let mut reader = Reader::of("docs/shell.md");
    reader.sandbox.write("orders.txt", "杭州,5\nOslo,1200\n杭州,7\n");
    let (session, terminal) = (reader.take().unwrap().text, Terminal::start(reader.sandbox.command("shell")));
    for (prompt, typed) in session.lines().filter_map(|line| line.split_once("> ")) {
        terminal.shows_last(&format!("{prompt}>"));
        terminal.press(&format!("{typed}\r"));
    }
    terminal.shows(session.trim_end());
    reader.sandbox.write("job.cql", SUMS);
    reader.follow();
}

#[test]
fn storm_apis() {
    let mut reader = Reader::of("docs/storm-apis.md");
    reader.replace("--thrift 6627", "--thrift 0").step().run("export LEIN_ROOT=1").run("sparse quickstart words");
    let nimbus = reader.said("over Thrift at ");
    let mut config: serde_json::Value =
        serde_json::from_slice(&fs::read(reader.sandbox.path("words/config.json")).unwrap()).unwrap();
    config["envs"]["prod"] = json!({"nimbus": nimbus, "use_ssh_for_nimbus": false, "use_virtualenv": false});
    reader.sandbox.write("words/config.json", config.to_string());
    // Its spout would take a whole core.
    reader.replace("-j app.jar", "-j app.jar --inactive --timeout 100000");
    reader.run("cd words").follow().until("downpour list", "inactive");
}

#[test]
fn testing() {
    let mut reader = Reader::of("docs/testing.md");
    let files = [
        ("job.cql", SUMS),
        ("cases/sums/query.cql", &format!("-- set: input=input.txt\n{SUMS}")),
        ("cases/sums/input.txt", "a,1\nb,2\na,3\n"),
        ("cases/sums/expected.txt", "a,1\nb,2\na,5\n"),
        ("cases/daily/input.txt", &"a,0\n".repeat(300)),
        ("cases/daily/expected.txt", &"a,0\n".repeat(300)),
    ];
    files.iter().for_each(|(name, text)| reader.sandbox.write(name, text));
    reader.follow();
}
