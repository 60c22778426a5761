//! What the tests of Redis and HBase share: small jobs, and a sink that is driven by hand.

use std::io;

use bytes::Bytes;
use downpour::connectors::{self, Console, Output, OutputSpec, Records};
use downpour::engine::sink::{Prepared, Run};
use downpour::engine::source::WorkerId;
use downpour::formats::{self, Column, Properties, Type, Zone};
use serde_json::Value;

use crate::support::{Ended, Sandbox};

/// A job that reads `rows` as JSON lines, and goes on as `rest` says. With `--set follow=true` it waits for more.
pub fn job(columns: &str, rows: &[Value], rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("rows", "");
    feed(&sandbox, rows);
    let source = "SERDE JsonSerDe SOURCE FileInput PROPERTIES (path = 'rows', follow = '${follow:-false}')";
    sandbox.write("job.cql", format!("CREATE INPUT STREAM s ({columns}) {source};\n{rest}"));
    sandbox
}

pub fn feed(sandbox: &Sandbox, rows: &[Value]) {
    sandbox.append("rows", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
}

/// A [`job`] that copies its rows to `sink`.
pub fn copying(columns: &str, rows: &[Value], sink: &str) -> Sandbox {
    job(columns, rows, &format!("CREATE OUTPUT STREAM o ({columns}) {sink};\nINSERT INTO o SELECT * FROM s;"))
}

/// A [`job`] that prints each `id` with what `lookup`, the text in square brackets, finds in `source`.
pub fn looking_up(ids: &[&str], source: &str, lookup: &str) -> Sandbox {
    let rows: Vec<_> = ids.iter().map(|id| serde_json::json!({ "id": id })).collect();
    let query = format!("SELECT s.id, found.* FROM s, DATASOURCE d [{lookup}] found;");
    job("id STRING", &rows, &format!("CREATE DATASOURCE d SOURCE {source};\n{query}"))
}

/// Options for a job that waits for more rows.
pub const LIVE: &str =
    "run job.cql --set follow=true --checkpoint saved --checkpoint-interval 20ms --listen 127.0.0.1:0";

#[track_caller]
pub fn run(sandbox: &Sandbox) -> Ended {
    sandbox.run("run job.cql --checkpoint saved")
}

#[track_caller]
pub fn dead_letters(sandbox: &Sandbox) -> Vec<String> {
    let listed = sandbox.run("dead-letters --checkpoint saved --json").ok().stdout;
    let letters = listed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    letters.map(|letter| format!("{} <- {}", letter["reason"].as_str().unwrap(), letter["record"])).collect()
}

/// Demands that neither `explain` nor a run that fails with `complaint` shows the secret.
#[track_caller]
pub fn assert_hidden(secret: &str, sink: &str, complaint: &str) {
    let sandbox = copying("id STRING, note STRING", &[], sink);
    let failed = run(&sandbox).said(complaint);
    assert!(!failed.status.success());
    for ended in [sandbox.run("explain job.cql"), failed] {
        assert!(!ended.stdout.contains(secret) && !ended.stderr.contains(secret), "{ended:?}");
    }
}

/// The sink of one process of a run, for rows of `id STRING, note STRING`.
pub struct ByHand {
    output: Output,
    run: Run,
}

impl ByHand {
    pub fn open(name: &str, pairs: &[(&str, &str)]) -> Self {
        let pairs = pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let (columns, zone, console) = (Self::columns(), Zone::default(), Console::to(io::sink()));
        let spec =
            OutputSpec { stream: "o", columns: &columns, format: &Self::format(), zone: &zone, console: &console };
        let mut output = connectors::output(name, &spec, Properties::new(name, pairs, Vec::new())).unwrap();
        let run = Run { id: "0000abcd".into(), worker: WorkerId { index: 0, count: 1 }, checkpointed: true };
        output.sink.open(&run).unwrap();
        Self { output, run }
    }

    fn columns() -> [Column; 2] {
        [Column::new("id", Type::String), Column::new("note", Type::String)]
    }

    fn format() -> std::sync::Arc<dyn formats::Format> {
        let properties = Properties::new("JsonSerDe", Vec::new(), Vec::new());
        formats::serde("JsonSerDe", &Self::columns(), properties, &Zone::default()).unwrap()
    }

    pub fn try_start(&mut self, generation: u64) -> Result<(), String> {
        self.output.sink.start(&self.run, generation).map_err(|error| error.message)
    }

    pub fn start(&mut self, generation: u64) {
        self.try_start(generation).unwrap();
    }

    pub fn prepare(&mut self, checkpoint: u64, rows: &[(&str, Option<&str>)]) -> Prepared {
        self.write(rows);
        Prepared { checkpoint, data: self.output.sink.prepare(checkpoint).unwrap().unwrap_or_else(Bytes::new) }
    }

    pub fn write(&mut self, rows: &[(&str, Option<&str>)]) {
        use downpour::arrow_array::{ArrayRef, StringViewArray};
        let ids: StringViewArray = rows.iter().map(|row| Some(row.0)).collect();
        let notes: StringViewArray = rows.iter().map(|row| row.1).collect();
        let columns = [ids, notes].map(|column| std::sync::Arc::new(column) as ArrayRef);
        let (mut bytes, mut ends) = (Vec::new(), Vec::new());
        assert_eq!((self.output.encoder)().encode(&columns, rows.len(), &mut bytes, &mut ends), []);
        self.output.sink.write(Records { bytes: bytes.into(), ends }).unwrap();
        self.output.sink.flush().unwrap();
    }

    /// Returns the records that were rejected.
    pub fn try_commit(&mut self, prepared: &Prepared) -> Result<Vec<String>, String> {
        self.output.sink.commit(prepared).map_err(|error| error.message)?;
        Ok(self.output.sink.rejected().iter().map(|letter| String::from_utf8_lossy(&letter.record).into()).collect())
    }

    #[track_caller]
    pub fn commit(&mut self, prepared: &Prepared) -> Vec<String> {
        self.try_commit(prepared).unwrap()
    }
}
