//! What a running job says of itself: why it is held back, its dead letters, its metrics and its log.

mod cluster;
mod dead_letters;
mod manual;
mod metrics;
mod why;

use std::time::Duration;

use serde_json::Value;

use crate::support::{Process, Sandbox, wait_for};

const COUNTS: &str = "SELECT name, count(*) FROM clicks[RANGE 10 SECONDS BATCH] GROUP BY name";
const COPY: &str = "SELECT name, n FROM clicks";
const TO_FILES: &str = r#"FileOutput PROPERTIES (path = "out")"#;

/// A job named shop that follows the folder `in`, whose lines are a time, a name and a number.
fn script(query: &str, sink: &str) -> String {
    format!(
        r#"CREATE INPUT STREAM clicks (ts LONG, name STRING, n LONG, WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
             SERDE CSVSerDe SOURCE FileInput PROPERTIES (path = "in", follow = "true", idleTimeout = "1h");
           CREATE OUTPUT STREAM report (name STRING, n LONG) SERDE CSVSerDe SINK {sink};
           INSERT INTO STREAM report {query};
           SUBMIT APPLICATION shop;"#
    )
}

const RUN: &str = "run shop.cql --listen 127.0.0.1:0 --threads 2 --checkpoint-interval 100ms";

fn prepare(script: &str, files: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("shop.cql", script);
    files.iter().zip('a'..).for_each(|(lines, name)| sandbox.write(&format!("in/{name}"), lines));
    sandbox
}

struct Running {
    /// Ends before its folder goes.
    process: Process,
    sandbox: Sandbox,
    url: String,
}

impl Running {
    fn new(script: &str, files: &[&str]) -> Self {
        Self::start(prepare(script, files))
    }

    fn start(sandbox: Sandbox) -> Self {
        let mut process = sandbox.start(RUN);
        Self { url: process.url(), process, sandbox }
    }

    /// Waits until a route of the job gives what is wanted.
    #[track_caller]
    fn until(&self, route: &str, is_wanted: impl FnMut(&Value) -> bool) -> Value {
        until(&self.url, route, is_wanted)
    }

    fn output(&self) -> Vec<String> {
        output(&self.sandbox)
    }
}

/// The published lines, sorted.
fn output(sandbox: &Sandbox) -> Vec<String> {
    let text: String = sandbox.files("out").iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    let mut lines = Vec::from_iter(text.lines().map(String::from));
    lines.sort();
    lines
}

pub fn get(url: &str, path: &str) -> (u16, String) {
    let agent = downpour_cluster::tls::agent(None).unwrap().build().new_agent();
    let mut response = agent.get(format!("{url}{path}")).call().unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

#[track_caller]
fn until(url: &str, route: &str, mut is_wanted: impl FnMut(&Value) -> bool) -> Value {
    let mut last = String::new();
    wait_for(route, || {
        let (status, text) = get(url, &format!("/api/jobs/shop/{route}"));
        let answer = serde_json::from_str(&text).ok().filter(|answer| status == 200 && is_wanted(answer));
        if answer.is_none() {
            if route == "why" && last != text {
                println!("{text}");
            }
            last = text;
            std::thread::sleep(Duration::from_millis(100));
        }
        answer
    })
}
