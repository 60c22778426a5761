//! Storm's verbs on a Flux file with programs, whose tasks are in several processes.

use std::collections::BTreeSet;
use std::fs;

use super::support::{Cluster, SERVER, signal_worker};
use crate::cases::repository;

const TOPOLOGY: &str = "
name: tags
config: {topology.workers: 2}
spouts:
  - id: in
    className: downpour.ConnectorSpout
    constructorArgs: [FileInput, {path: '${root}/in', follow: true}]
    parallelism: 2
  - id: switch
    className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
    constructorArgs: [[python3, -S, parts.py, '${root}/switch']]
bolts:
  - id: tag
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [[python3, -S, parts.py], [line, task]]
  - id: out
    className: downpour.ConnectorBolt
    constructorArgs: [FileOutput, {path: '${root}/out'}]
    properties: [{name: fields, value: [line, task]}, {name: serde, value: CSVSerDe}]
streams:
  - {from: in, to: tag, grouping: {type: FIELDS, args: [line]}}
  - {from: tag, to: out, grouping: {type: LOCAL_OR_SHUFFLE}}";

/// A bolt that tags each line with its task, and a spout that notes in a file whether it is active.
const PARTS: &str = r#"
import pathlib, sys
from multilang import Bolt
class Tag(Bolt):
    def initialize(self, conf, context): self.task = context["taskid"]
    def process(self, tup): self.emit([tup.values.line, self.task])
class Switch(Bolt):
    def initialize(self, conf, context):
        while command := self._read()["command"]:
            if command != "next": pathlib.Path(sys.argv[1]).write_text(command)
            self._send(command="sync")
(Switch if sys.argv[1:] else Tag)().run()
"#;

#[test]
fn a_topology_is_activated_rebalanced_and_loses_nothing_with_a_worker() {
    let cluster = Cluster::server("");
    let (sandbox, library) = (&cluster.sandbox, repository("crates/downpour/templates/python/multilang.py"));
    sandbox.write("job/tags.yaml", TOPOLOGY);
    sandbox.write("job/resources/parts.py", PARTS);
    sandbox.write("job/resources/multilang.py", fs::read(library).unwrap());
    let files = ["a", "b", "c"];
    files.iter().for_each(|file| sandbox.write(&format!("in/{file}"), ""));
    let feed = |round: usize| {
        let lines = |file| (0..100).map(|line| format!("{round} {file} {line}\n")).collect::<String>();
        files.iter().for_each(|file| sandbox.append(&format!("in/{file}"), lines(file)));
    };
    // Waits for a round's lines, and returns how many tasks have tagged them.
    let taggers = |round: usize| {
        cluster.wait("every line", || {
            let written: String = sandbox.files("out").iter().map(|file| fs::read_to_string(file).unwrap()).collect();
            let own = written.lines().filter(|line| line.starts_with(&format!("{round} ")));
            let (lines, tasks): (BTreeSet<_>, BTreeSet<_>) = own.map(|line| line.split_once(',').unwrap()).unzip();
            (lines.len() == 300).then_some(tasks.len())
        })
    };
    let switch = || fs::read_to_string(sandbox.path("switch")).ok();

    feed(0);
    let mut submit = cluster.command("submit job/tags.yaml --inactive --threads 1 --checkpoint-interval 50ms --set");
    sandbox.spawn(submit.arg(format!("root={}", sandbox.path("").display()))).wait().ok();
    assert_eq!((cluster.job("tags").unwrap().workers.len(), switch()), (2, None));
    for verb in ["activate", "deactivate", "activate"] {
        cluster.run(&format!("{verb} tags")).ok();
        cluster.wait("the spout to be told", || switch().filter(|told| told == verb));
    }
    assert_eq!(taggers(0), 1);

    feed(1);
    cluster.run("rebalance tags -e tga=3").failed(2, &["there is no component \"tga\""]);
    cluster.run("rebalance tags -n 3 -e tag=3").ok();
    cluster.wait("the old workers to go", || (cluster.workers(SERVER).len() == 3).then_some(()));
    feed(2);
    signal_worker(cluster.workers(SERVER)[1], libc::SIGKILL);
    assert!(taggers(1) > 0 && taggers(2) == 3);
    cluster.run("kill tags").ok();
}
