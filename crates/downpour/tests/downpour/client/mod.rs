//! What users and their tools say to a server: the commands, CQL's statements, HTTP, and Storm's own clients.

mod applications;
mod bundles;
mod commands;
mod routes;
mod storm;

use serde_json::Value;

use crate::cluster::support::Cluster;
use crate::support::Ended;

/// Counts the lines of `${input}`, a relative path, and copies them to the folder `out`.
const WORDS: &str = r#"CREATE INPUT STREAM words (word STRING) SOURCE FileInput PROPERTIES (path = "${input:-in}", follow = "true");
CREATE OUTPUT STREAM copies (word STRING) SINK FileOutput PROPERTIES (path = "${output:-out}");
INSERT INTO copies SELECT word FROM words;
CREATE VIEW counts AS SELECT word, count(*) AS seen FROM words GROUP BY word;
"#;

/// A server that has a slot, so that no job is told to wait for one.
pub fn server(options: &str) -> Cluster {
    let cluster = Cluster::server(options);
    cluster.wait("the supervisor", || cluster.overview().supervisors.iter().any(|host| host.alive).then_some(()));
    cluster
}

/// Runs a command that finds the server, and its token, by itself.
#[track_caller]
fn run(cluster: &Cluster, line: &str) -> Ended {
    cluster.sandbox.run(line)
}

#[track_caller]
fn json(cluster: &Cluster, line: &str) -> Value {
    serde_json::from_str(&run(cluster, line).ok().stdout).unwrap()
}

/// The cells of a printed table's rows, after its heading.
fn rows(table: &str) -> Vec<Vec<&str>> {
    let lines = table.lines().filter(|line| line.starts_with('|')).skip(2);
    lines.map(|line| line.trim_matches('|').split('|').map(str::trim).collect()).collect()
}

#[track_caller]
fn counts(cluster: &Cluster, job: &str, word: &str, count: u64) {
    let (route, expected) = (format!("/api/jobs/{job}/drpc/counts/{word}"), serde_json::json!([[word, count]]));
    cluster.wait(&format!("{job} to count {word} {count} times"), || {
        (cluster.get(&route).1["rows"] == expected).then_some(())
    });
}

/// The lines that have been published in a folder, sorted.
fn published(cluster: &Cluster, folder: &str) -> Vec<String> {
    let text: String =
        cluster.sandbox.files(folder).iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    let mut lines: Vec<String> = text.lines().map(String::from).collect();
    lines.sort();
    lines
}
