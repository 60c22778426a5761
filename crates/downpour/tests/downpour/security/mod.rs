//! Tokens, TLS and Kerberos, as the commands and real clients meet them. The gateway's own tests walk its routes.

mod cluster;
mod jobs;
mod kerberos;
mod manual;
mod realm;
#[cfg(all(feature = "hbase", feature = "hdfs", feature = "kafka", feature = "parquet", feature = "s3"))]
mod towards;

use std::process::Command;

use crate::support::{Process, Sandbox};

const SCRIPT: &str = "
CREATE INPUT STREAM words (word STRING) SERDE CsvSerDe SOURCE FileInput PROPERTIES (path = 'words');
CREATE VIEW counts AS SELECT word, count(*) AS n FROM words GROUP BY word;
CREATE VIEW total AS SELECT count(*) AS n FROM words;
";
const WORDS: &str = "rain\nhail\nrain\n";
const ASK: &str = "drpc counts rain";
const ANSWER: &str = "[[\"rain\",2]]\n";

fn with_script() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("words.cql", SCRIPT);
    sandbox.write("words", WORDS);
    sandbox
}

/// Starts a `run words.cql`, which has read its input and stays.
fn staying(sandbox: &Sandbox, command: &mut Command) -> Process {
    let mut job = sandbox.spawn(command.arg("--stay"));
    job.says("the input has ended");
    job
}
