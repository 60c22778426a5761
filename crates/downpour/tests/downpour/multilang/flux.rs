//! Flux files through the command line.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::TcpStream;

use super::{run, sorted_lines, start, with_python};
use crate::support::Sandbox;

const LIVE: &str = "--checkpoint saved --checkpoint-interval 20ms --listen 0";

/// What `sparse run --debug` hands to Storm.
const WRITE_FLUX: &str = "
import json, sys
from ruamel.yaml import YAML
from streamparse.cli.common import resolve_options
from streamparse.util import get_topology_from_file, set_topology_serializer
config = json.load(open('config.json'))
topology = get_topology_from_file('topologies/wordcount.py')
set_topology_serializer(config['envs']['prod'], config, topology)
flux = topology.to_flux_dict('wordcount')
flux['config'] = resolve_options({'topology.debug': True}, config['envs']['prod'], topology, 'wordcount', local_only=True)
yaml = YAML(typ='safe', pure=True)
yaml.default_flow_style = False
yaml.dump(flux, open('../written.yaml', 'w'))
";

#[test]
fn streamparses_own_project_runs_from_the_file_that_it_writes() {
    let sandbox = Sandbox::new();
    let mut quickstart = sandbox.program("sparse");
    sandbox.spawn(with_python(quickstart.args(["quickstart", "words"]).env("LEIN_ROOT", "1"))).wait().ok();
    let mut write = sandbox.program("python3");
    sandbox.spawn(with_python(write.args(["-c", WRITE_FLUX]).current_dir(sandbox.path("words")))).wait().ok();
    let plan = run(&sandbox, "explain written.yaml").ok().stdout;
    assert!(plan.contains("2 tasks\n  take from word_spout, by (word)\n  emit (word, count)"), "{plan}");
    let mut job = start(&sandbox, "run written.yaml --resources words/src --listen 0");
    job.says(r#"emits ["dog",30]"#);
    let ended = job.end_with(libc::SIGINT).ok();
    assert!(!ended.stderr.contains("error") && !ended.stderr.contains("warning"), "{}", ended.stderr);
}

const PYSTORM: &str = r#"
import os, sys
from pystorm import BatchingBolt, Bolt, ReliableSpout

class Numbers(ReliableSpout):
    def initialize(self, conf, context):
        self.left, self.acked = list(range(conf["count"])), set()
    def next_tuple(self):
        if self.left:
            number = self.left.pop()
            self.emit([number], tup_id=number)
    def ack(self, number):
        super().ack(number)
        self.acked.add(number)
        if len(self.acked) == self.storm_conf["count"]:
            self.log("all acked in " + os.path.basename(os.getcwd()) + " " + os.environ["GREETING"])

class Fragile(Bolt):
    def process(self, tup):
        if tup.values.n == 13 and not os.path.exists("raised"):
            open("raised", "w").close()
            raise ValueError("unlucky")
        assert len(self.emit([tup.values.n], need_task_ids=True)) == 1

class Sums(BatchingBolt):
    ticks_between_batches = 0
    def process_batch(self, key, tups):
        self.emit([len(tups), sum(tup.values.n for tup in tups)], stream="sums")

globals()[sys.argv[1]]().run()
"#;

#[test]
fn pystorms_reliable_spout_and_batching_bolt_run_unchanged() {
    let sandbox = Sandbox::new();
    sandbox.write("job/resources/parts.py", PYSTORM);
    sandbox.write("job.properties", "count=300\ngreeting=overridden\n");
    sandbox.write(
        "job/t.yml",
        "config: {count: ${count}}
spouts:
  - id: numbers
    className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
    constructorArgs: [[python3, parts.py, Numbers], [n]]
    configMethods: [{name: setEnv, args: [{GREETING: '${greeting} ${ENV-LEIN_ROOT}'}]}]
bolts:
  - id: fragile
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [[python3, job/resources/parts.py, Fragile], [n]]
    configMethods: [{name: changeChildCWD, args: [false]}]
  - id: sums
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [[python3, parts.py, Sums]]
    configMethods:
      - {name: setNamedStream, args: [sums, [count, sum]]}
      - {name: addComponentConfig, args: [topology.tick.tuple.freq.secs, 0.1]}
  - {id: log, className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt}
streams:
  - {from: numbers, to: fragile, grouping: {type: SHUFFLE}}
  - {from: fragile, to: sums, grouping: {type: GLOBAL}}
  - {from: sums, to: log, grouping: {type: GLOBAL, streamId: sums}}",
    );
    let mut command = sandbox.command("run job/t.yml -f job.properties -e --set greeting=hello --listen 0");
    let mut job = sandbox.spawn(with_python(command.env("LEIN_ROOT", "there")));
    assert_eq!(job.says("all acked in "), "resources hello there");
    let ended = job.end_with(libc::SIGINT).ok().said("ValueError: unlucky").said("starting it again");
    let logged = ended.stderr.lines().filter(|line| line.starts_with("log["));
    let pairs = logged.map(|line| serde_json::from_str::<[u64; 2]>(line.split(' ').nth(1).unwrap()).unwrap());
    assert_eq!(pairs.fold([0, 0], |total, pair| [total[0] + pair[0], total[1] + pair[1]]), [300, 299 * 150]);
    assert!(sandbox.path("raised").exists());
}

/// `input` → a Python bolt that raises at "poison" and hangs at `$HANG_AT` → the folder `out`.
fn relay(input: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let bolt =
        "import os, pystorm, time\nclass B(pystorm.Bolt):\n  exit_on_exception = False\n  def process(self, tup):
    if tup.values.line == os.environ.get('HANG_AT'): time.sleep(1000)
    assert tup.values.line != 'poison'\n    self.emit(tup.values)\nB().run()";
    sandbox.write("relay.py", bolt);
    let text = format!(
        "name: relay
spouts: [{{id: in, className: downpour.ConnectorSpout, constructorArgs: [{input}]}}]
bolts:
  - {{id: python, className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt, constructorArgs: [[python3, relay.py], [line]]}}
  - id: out
    className: downpour.ConnectorBolt
    constructorArgs: [FileOutput, {{path: out}}]
    properties: [{{name: fields, value: [line]}}, {{name: serde, value: LineSerDe}}]
streams:
  - {{from: in, to: python, grouping: {{type: SHUFFLE}}}}
  - {{from: python, to: out, grouping: {{type: SHUFFLE}}}}"
    );
    sandbox.write("relay.yaml", text);
    sandbox
}

fn written(sandbox: &Sandbox) -> String {
    sandbox.files("out").iter().map(|file| std::fs::read_to_string(file).unwrap()).collect()
}

fn distinct(text: &str) -> usize {
    BTreeSet::from_iter(text.lines()).len()
}

#[test]
fn a_file_is_relayed_at_least_once_across_kills() {
    const LINES: usize = 12_000;
    let sandbox = relay("FileInput, {path: in.txt, readSize: 4KiB}");
    sandbox.write("in.txt", (0..LINES).map(|line| format!("{line}\n")).collect::<String>());
    for hang_at in (1..=4).map(|round| round * LINES / 5) {
        let (before, mut command) = (distinct(&written(&sandbox)), sandbox.command(&format!("run relay.yaml {LIVE}")));
        let mut job = sandbox.spawn(with_python(command.env("HANG_AT", hang_at.to_string())));
        job.until("more output", |_| Some(distinct(&written(&sandbox))).filter(|&now| now > before));
        job.end_with(libc::SIGKILL);
        assert!(distinct(&written(&sandbox)) <= hang_at);
    }
    run(&sandbox, &format!("run relay.yaml {LIVE}")).ok();
    assert_eq!(distinct(&written(&sandbox)), LINES);
}

#[test]
fn lines_from_tcp_that_a_checkpoint_covers_survive_a_kill_while_unacked() {
    let sandbox = relay("TCPServerInput, {address: '127.0.0.1:0'}");
    let working = std::fs::read_to_string(sandbox.path("relay.py")).unwrap();
    sandbox.write("relay.py", working.replace("exit_on_exception", "auto_ack").replace("self.emit(tup.values)", ""));
    let mut job = start(&sandbox, &format!("run relay.yaml {LIVE}"));
    TcpStream::connect(job.says("listening on ")).unwrap().write_all(b"a\n\nc\n").unwrap();
    job.until("a checkpoint", |_| sandbox.manifest("saved").filter(|manifest| manifest.ledger.read == 3));
    job.end_with(libc::SIGKILL);
    sandbox.write("relay.py", working);
    let mut job = start(&sandbox, &format!("run relay.yaml {LIVE}"));
    job.until("the lines", |_| (written(&sandbox) == "a\n\nc\n").then_some(()));
    assert_eq!(job.end_with(libc::SIGINT).ok().ledger(), "read 3, filtered 0, late 0, bad 0, written 3");
}

#[test]
fn a_tuple_that_always_raises_is_listed_as_a_dead_letter() {
    let sandbox = relay("FileInput, {path: '${input}'}");
    sandbox.write("in.txt", "a\npoison\nb\n");
    let ended = run(&sandbox, "run relay.yaml --set input=in.txt").ok();
    assert_eq!(ended.ledger(), "read 3, filtered 0, late 0, bad 1, written 2");
    assert_eq!(sorted_lines(&written(&sandbox)), ["a", "b"]);
    let letters = run(&sandbox, "dead-letters relay.yaml").ok().stdout;
    assert!(
        letters.contains("bad in python") && letters.contains("AssertionError") && letters.contains("[\"poison\"]")
    );
}

#[test]
fn an_inactive_job_reads_once_it_is_activated() {
    let sandbox = relay("FileInput, {path: in.txt}");
    sandbox.write("in.txt", "a\n");
    let mut job = start(&sandbox, "run relay.yaml --inactive --stay --listen 0");
    job.url();
    assert!(run(&sandbox, "status relay").ok().stdout.contains("inactive"));
    run(&sandbox, "activate relay").ok();
    job.until("the line", |_| (written(&sandbox) == "a\n").then_some(()));
    assert_eq!(job.end_with(libc::SIGINT).ok().ledger(), "read 1, filtered 0, late 0, bad 0, written 1");
}

#[test]
fn a_wrong_file_is_wrong_usage_and_a_program_that_cannot_start_is_a_failure() {
    let sandbox = relay("FileInput, {path: in.txt}");
    sandbox.write("in.txt", "a\n");
    sandbox.write("relay.py", "import no_such_library");
    run(&sandbox, "run relay.yaml").failed(1, &["bolt \"python\"", "No module named 'no_such_library'"]);
    sandbox.write("java.yaml", "spouts:\n  - {id: s, className: com.example.Spout}");
    run(&sandbox, "run java.yaml").failed(2, &["java.yaml:2: no spout is known as com.example.Spout", "hint: "]);
    run(&sandbox, "run relay.yaml --filter absent").failed(2, &["cannot read absent"]);
    let plan = run(&sandbox, "explain relay.yaml --parallelism python=2 --parallelism=python=3").ok().stdout;
    assert!(plan.contains("3 tasks\n  take from in"), "{plan}");
    run(&sandbox, "run relay.yaml --parallelism java=2").failed(2, &["there is no component \"java\""]);
    run(&sandbox, "run a.cql --env-filter").failed(2, &["are for Flux files"]);
}
