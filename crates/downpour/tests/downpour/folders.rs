//! FileInput and FileOutput on the local disk, under the suites.

use std::fs;

use crate::server::Restart;
use crate::suites::sinks::{self, Delivery, Destination};
use crate::suites::sources::{self, Origin, Receipt};
use crate::suites::{Mistake, Row, Table};
use crate::support::{Process, Sandbox};

/// What a FileOutput with JsonSerDe has published.
pub fn rows(sandbox: &Sandbox, folder: &str, table: &Table) -> Vec<Row> {
    let text: String = sandbox.files(folder).iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    text.lines().map(|line| table.parse_json(line)).collect()
}

#[test]
fn folders_that_differ_only_in_case_hold_files_of_different_names() {
    let sandbox = Sandbox::new();
    sandbox.write("cities", "Rome\nrome\n");
    sandbox.write(
        "job.cql",
        "CREATE INPUT STREAM cities (city STRING) SERDE LineSerDe SOURCE FileInput PROPERTIES (path = 'cities');
         CREATE OUTPUT STREAM sorted (city STRING) SERDE CSVSerDe SINK FileOutput PROPERTIES (path = 'out', folders = '{city}');
         INSERT INTO sorted SELECT city FROM cities;",
    );
    sandbox.run("run job.cql").ok();
    let [upper, lower] = ["out/Rome", "out/rome"].map(|folder| sandbox.files(folder));
    assert_ne!(upper.first().unwrap().file_name(), lower.last().unwrap().file_name());
}

struct Disk(Sandbox);

impl Disk {
    fn sink(&self, folder: &str) -> String {
        format!("SERDE JsonSerDe SINK FileOutput PROPERTIES (path = '{}')", self.0.path(folder).display())
    }

    fn source(&self, file: &str) -> String {
        format!("SOURCE FileInput PROPERTIES (path = '{}', follow = 'true')", self.0.path(file).display())
    }
}

impl Destination for Disk {
    fn delivery(&self) -> Delivery {
        Delivery::Appends
    }

    fn create(&self, table: &Table) -> String {
        self.sink(&table.name)
    }

    fn read(&self, table: &Table) -> Vec<Row> {
        rows(&self.0, &table.name, table)
    }

    fn server(&self) -> Option<&dyn Restart> {
        None
    }

    fn mistakes(&self, _: &Table, _: &str) -> Vec<Mistake> {
        self.0.write("file", "");
        vec![
            Mistake { clause: self.sink("file"), complaint: "writes to a folder".into() },
            Mistake { clause: self.sink("file/below"), complaint: "Not a directory".into() },
        ]
    }
}

impl Origin for Disk {
    fn receipt(&self) -> Receipt {
        Receipt::ExactlyOnce
    }

    fn create(&self, name: &str) -> String {
        self.0.write(name, "");
        self.source(name)
    }

    fn send(&self, name: &str, records: &[String], _: &mut Process) {
        // The pieces end anywhere in a line.
        (records.join("\n") + "\n").as_bytes().chunks(1000).for_each(|piece| self.0.append(name, piece));
    }

    fn server(&self) -> Option<&dyn Restart> {
        None
    }

    fn mistakes(&self, _: &str, _: &str) -> Vec<Mistake> {
        vec![Mistake { clause: self.source("misspelt"), complaint: "misspelt".into() }]
    }
}

#[test]
fn the_output_passes_the_suite() {
    sinks::check(&Disk(Sandbox::new()));
}

#[test]
fn the_input_passes_the_suite() {
    sources::check(&Disk(Sandbox::new()));
}
