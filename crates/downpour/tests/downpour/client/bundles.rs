//! The files that go with a job. Each test removes the originals, or leaves them where no worker looks.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use downpour_cluster::JobState;

use super::{WORDS, counts, published, run, server};
use crate::cluster::support::Cluster;
use crate::support::{BINARY, Ended};

const SHOUT: &str = "import os, sys
sys.path.insert(0, os.path.dirname(__file__))
from multilang import Bolt
class Shout(Bolt):
    def initialize(self, conf, context):
        self.end = conf.get('end', '') + ''.join(name for name in os.listdir('.') if name == '.env')
    def process(self, tup):
        self.emit([tup.values[0].upper() + self.end])
Shout().run()
";
const MULTILANG: &str = include_str!("../../../templates/python/multilang.py");

const TOPOLOGY: &str = r#"name: shouting
config: {end: '${end} ${ENV-WHO}'}
includes:
  - {file: spouts.yaml, resource: true}
  - {file: ../common/streams.yaml}
bolts:
  - id: shout
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [[python3, shout.py], [line]]
  - id: out
    className: downpour.ConnectorBolt
    constructorArgs: [FileOutput, {path: out}]
    properties: [{name: fields, value: [line]}]
"#;

/// Runs a command in a folder whose name has a glob's characters.
fn in_project(cluster: &Cluster, line: &str) -> Ended {
    let mut command = cluster.sandbox.command(line);
    cluster.sandbox.spawn(command.current_dir(cluster.sandbox.path("a [project]")).env("WHO", "云")).wait()
}

fn finishes(cluster: &Cluster, job: &str) {
    cluster.until(job, "to finish", |job| job.state == JobState::Finished);
}

#[test]
fn a_flux_file_goes_with_its_includes_values_and_programs() {
    let cluster = &server("");
    let write = |name: &str, text: &str| cluster.sandbox.write(&format!("a [project]/{name}"), text);
    write("job/t.yaml", TOPOLOGY);
    write(
        "job/spouts.yaml",
        "spouts: [{id: in, className: downpour.ConnectorSpout, constructorArgs: [FileInput, {path: '*.txt'}]}]",
    );
    write("job/shout.py", SHOUT);
    write("job/multilang.py", MULTILANG);
    write("job/.env", "not for the cluster");
    write("values", "end = \\u0021=s3cret\\\\\nunused = 1");
    write("a.txt", "rain\n");
    let streams = "streams: [{from: in, to: shout, grouping: {type: SHUFFLE}}, {from: shout, to: out, grouping: {type: SHUFFLE}}]";
    cluster.sandbox.write("common/streams.yaml", streams);
    in_project(cluster, "submit job/t.yaml -f values -e --threads 1 --no-wait").ok().said("submitted shouting");
    ["a [project]/job", "common"].iter().for_each(|folder| fs::remove_dir_all(cluster.sandbox.path(folder)).unwrap());
    finishes(cluster, "shouting");
    assert_eq!(published(cluster, "a [project]/out"), ["RAIN!=s3cret\\ 云"]);
    assert!(!run(cluster, "status shouting --json").ok().stdout.contains("s3cret"));
}

#[test]
fn a_script_goes_with_what_it_loads_and_adds() {
    let cluster = &server("");
    let write = |name: &str, text: &str| cluster.sandbox.write(&format!("a [project]/{name}"), text);
    write("code/shout.py", SHOUT);
    write("code/multilang.py", MULTILANG);
    write("in", "rain\n");
    write("job.cql", "LOAD APPLICATION \"${plans}/saved.cql\";\nSUBMIT APPLICATION loaded;");
    let saved = r#"ADD FILE "./code/shout.py";
        CREATE INPUT STREAM words (word STRING) SOURCE FileInput PROPERTIES (path = "in");
        CREATE OUTPUT STREAM shouts (word STRING) SINK FileOutput PROPERTIES (path = "out");
        CREATE OPERATOR shout AS "python3 shout.py" INPUT (word STRING) OUTPUT (word STRING);
        INSERT INTO shouts USING OPERATOR shout FROM words;"#;
    cluster.sandbox.write("plans/saved.cql", saved);
    in_project(cluster, "submit job.cql --set plans=nowhere").failed(2, &["job.cql:1:18: there is no file"]);
    in_project(cluster, "submit job.cql --set plans=../plans --file code --threads 1 --no-wait").ok();
    ["a [project]/code", "plans"].iter().for_each(|folder| fs::remove_dir_all(cluster.sandbox.path(folder)).unwrap());
    finishes(cluster, "loaded");
    assert_eq!(published(cluster, "a [project]/out"), ["RAIN"]);
}

#[test]
fn a_program_goes_with_its_arguments() {
    let cluster = &server("");
    let sandbox = &cluster.sandbox;
    sandbox.write("program", format!("#!/bin/sh\nexec {BINARY} run words.cql \"$@\"\n"));
    sandbox.write("words.cql", WORDS);
    sandbox.write("lines", "rain\n");
    let line = "program --file words.cql --threads 1 -- --set input=lines";
    run(cluster, &format!("submit {line}")).failed(2, &["it must be executable"]);
    fs::set_permissions(sandbox.path("program"), Permissions::from_mode(0o755)).unwrap();
    run(cluster, "submit program --set a=b").failed(2, &["go after --"]);
    run(cluster, &format!("submit {line}")).ok().said("words is running");
    counts(cluster, "words", "rain", 1);
    assert!(run(cluster, &format!("upgrade --dry-run {line}")).ok().stdout.starts_with("kept "));
}

#[test]
fn a_program_submits_itself() {
    let (cluster, example) = (&server(""), Path::new(BINARY).with_file_name("examples/exclamation"));
    // An unoptimised build packs slowly.
    cluster.sandbox.spawn(cluster.sandbox.program("strip").args(["-o", "exclamation"]).arg(example)).wait().ok();
    let mut program = cluster.sandbox.program(cluster.sandbox.path("exclamation"));
    program.env("DOWNPOUR_SERVER", cluster.url()).args(["--threads", "1"]);
    cluster.sandbox.spawn(&mut program).wait().ok().said("exclamation is running, with 2 workers of 1 thread");
    cluster.wait("an exclamation", || {
        run(cluster, "logs exclamation").ok().stdout.contains("drizzle!!!!!!").then_some(())
    });
}
