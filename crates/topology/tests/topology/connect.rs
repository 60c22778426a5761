//! Connectors as spouts and bolts, in real jobs on files.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use downpour_engine::checkpoint::ObjectStorage;
use downpour_engine::job::Durability;
use downpour_engine::{DeadLetter, Job, Options, dead_letter};
use downpour_topology::connect::{Connector, Type};
use downpour_topology::*;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::support::wait_until;

type Seen = Arc<Mutex<Vec<Values>>>;

/// What the bolt in the middle does with a tuple, given how often it has seen it before.
type Rule = fn(&Values, usize) -> Verdict;

enum Verdict {
    Pass,
    Fail,
    Hold,
}

struct Middle {
    fields: Vec<String>,
    rule: Rule,
    seen: Seen,
    counts: std::collections::HashMap<String, usize>,
}

impl Bolt for Middle {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(&self.fields);
    }

    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        let count = self.counts.entry(input.values().to_string()).or_default();
        *count += 1;
        self.seen.lock().push(input.values().clone());
        match (self.rule)(input.values(), *count - 1) {
            Verdict::Pass => {
                out.emit([&input], input.values().clone())?;
                out.ack(input);
            }
            Verdict::Fail => out.fail(input),
            Verdict::Hold => {}
        }
        Ok(())
    }
}

/// `in.txt` → a bolt → the folder `out`, with checkpoints in `saved`.
struct Pipe {
    folder: TempDir,
    columns: Vec<(&'static str, Type)>,
    config: Config,
}

impl Pipe {
    fn new(input: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("in.txt"), input).unwrap();
        Self { folder, columns: vec![("n", Type::Long)], config: Config::new() }
    }

    fn connector(&self, name: &str, path: &str) -> Connector {
        let connector = Connector::new(name).property("path", self.folder.path().join(path).display().to_string());
        self.columns.iter().fold(connector.serde("CSVSerDe"), |connector, &(name, ty)| connector.field(name, ty))
    }

    fn start_with(&self, input: Connector, output: Connector, rule: Rule) -> (Job, Seen) {
        let (mut builder, seen) = (TopologyBuilder::new(), Seen::default());
        let (fields, record): (Vec<String>, _) =
            (self.columns.iter().map(|it| it.0.into()).collect(), Arc::clone(&seen));
        builder.connector_spout("in", input.attempts(3).retry_delay(Duration::from_millis(1))).unwrap();
        let middle = move || Middle { fields: fields.clone(), rule, seen: record.clone(), counts: Default::default() };
        builder.bolt("middle", middle).shuffle_grouping("in");
        builder.connector_bolt("out", output).unwrap().shuffle_grouping("middle");
        let storage = Arc::new(ObjectStorage::folder(&self.folder.path().join("saved")).unwrap());
        let durability = Durability::Checkpoints { storage, interval: Duration::from_millis(20), fresh: false };
        let graph = builder.build("pipe", self.config.clone()).unwrap().into_graph().unwrap();
        (Job::start(graph, Options { threads: 3, durability, ..Options::default() }).unwrap(), seen)
    }

    fn start(&self, rule: Rule) -> (Job, Seen) {
        let input = self.connector("FileInput", "in.txt").property("readSize", "1KiB");
        self.start_with(input, self.connector("FileOutput", "out"), rule)
    }

    fn output(&self) -> String {
        let files = fs::read_dir(self.folder.path().join("out")).unwrap().map(|file| file.unwrap());
        let visible = files.filter(|file| !file.file_name().to_string_lossy().starts_with('.'));
        BTreeSet::from_iter(visible.map(|file| file.path()))
            .into_iter()
            .map(|it| fs::read_to_string(it).unwrap())
            .collect()
    }

    fn dead_letters(&self) -> Vec<DeadLetter> {
        let (storage, mut letters) = (ObjectStorage::shared_folder(&self.folder.path().join("saved")), Vec::new());
        dead_letter::read(&storage.unwrap(), |letter| (letters.push(letter), true).1).unwrap();
        letters
    }
}

fn numbers(range: impl IntoIterator<Item = usize>) -> String {
    range.into_iter().map(|number| format!("{number}\n")).collect()
}

#[test]
fn single_tasks_keep_the_order_and_each_record_is_counted_once() {
    let pipe = Pipe::new(&numbers(0..10_000));
    let outcome = pipe.start(|_, _| Verdict::Pass).0.wait().unwrap();
    assert_eq!((outcome.finished, outcome.ledger.read, outcome.ledger.written), (true, 10_000, 10_000));
    assert!(pipe.output() == numbers(0..10_000));
    assert!(pipe.start(|_, _| panic!("the job had finished")).0.wait().unwrap().finished);
}

#[test]
fn an_empty_input_ends_the_job() {
    let outcome = Pipe::new("").start(|_, _| Verdict::Pass).0.wait().unwrap();
    assert_eq!((outcome.finished, outcome.ledger.read), (true, 0));
}

#[test]
fn every_type_has_its_value_and_is_written_as_it_was_read() {
    let rows = "true,-1,0.1,NaN,12.50,张三,2024-02-29,23:59:58,1970-01-01 00:00:01.002\n,,,,,,,,\n";
    let mut pipe = Pipe::new(rows);
    let price = Type::Decimal { precision: 10, scale: 2 };
    let types = [
        Type::Boolean,
        Type::Int,
        Type::Float,
        Type::Double,
        price,
        Type::String,
        Type::Date,
        Type::Time,
        Type::Timestamp,
    ];
    pipe.columns = ["b", "i", "f", "d", "unitPrice", "a.b", "day", "time", "at"].into_iter().zip(types).collect();
    let (job, seen) = pipe.start(|_, _| Verdict::Pass);
    job.wait().unwrap();
    let shown: Vec<String> = seen.lock().iter().map(Values::to_string).collect();
    assert_eq!(shown[0], r#"[true,-1,0.1,null,12.50,"张三","2024-02-29","23:59:58",1002]"#);
    assert_eq!(shown[1], format!("[{}]", ["null"; 9].join(",")));
    assert_eq!(pipe.output(), rows.replace(".002", ".002 +0000"));
}

#[test]
fn failed_tuples_are_replayed_and_hopeless_or_unfit_ones_are_dead_letters() {
    let pipe = Pipe::new("1\n2\nmany\n3\n4\n99999999999\n");
    let rule: Rule = |values, before| match (values[0].to_string().as_str(), before) {
        ("2", 0 | 1) | ("3", _) => Verdict::Fail,
        _ => Verdict::Pass,
    };
    let output = Connector::new("FileOutput").property("path", pipe.folder.path().join("out").to_str().unwrap());
    let (job, seen) = pipe.start_with(pipe.connector("FileInput", "in.txt"), output.field("n", Type::Int), rule);
    assert_eq!(job.wait().unwrap().ledger.bad, 3);
    assert_eq!((pipe.output().as_str(), seen.lock().len()), ("1\n4\n2\n", 9));
    let mut letters = pipe.dead_letters();
    letters.sort_by(|a, b| a.record.cmp(&b.record));
    let brief: Vec<_> = letters.iter().map(|it| (&*it.by, &it.record[..], it.origin.as_ref().map(|at| at.1))).collect();
    assert_eq!(brief, [("in", &b"[3]"[..], Some(4)), ("out", b"[99999999999]", None), ("in", b"many", Some(3))]);
    assert_eq!(letters[0].reason, "its tuple failed or timed out 3 times");
}

#[test]
fn a_spout_that_is_held_up_holds_back_its_source_but_no_checkpoint() {
    let mut pipe = Pipe::new(&numbers(0..100_000));
    pipe.config.set("topology.max.spout.pending", 10);
    let (job, seen) = pipe.start(|_, _| Verdict::Hold);
    wait_until("ten are pending", || seen.lock().len() == 10);
    let first = job.handle().status().checkpoint;
    wait_until("more checkpoints", || job.handle().status().checkpoint > first.map(|first| first + 3).or(Some(3)));
    assert!(job.handle().status().ledger.read < 3000, "{:?}", job.handle().status().ledger);
}

fn holds_two(values: &Values, _: usize) -> Verdict {
    if [values![7], values![1500]].contains(values) { Verdict::Hold } else { Verdict::Pass }
}

#[test]
fn a_restart_replays_just_the_tuples_that_were_not_acked() {
    let pipe = Pipe::new(&numbers(0..2000));
    let (job, _) = pipe.start(holds_two);
    wait_until("the others are written", || pipe.output().lines().count() == 1998);
    let then = job.handle().status().checkpoint.unwrap();
    wait_until("their acks are saved", || job.handle().status().checkpoint > Some(then + 2));
    job.handle().stop();
    assert!(!job.wait().unwrap().finished);
    let (job, seen) = pipe.start(|_, _| Verdict::Pass);
    assert!(job.wait().unwrap().finished);
    assert_eq!((&*seen.lock(), pipe.output().lines().count()), (&vec![values![7], values![1500]], 2000));
}

/// The fixture was stopped with the second and the fourth of five rows unacked.
#[test]
fn a_stored_backlog_of_version_1_is_replayed() {
    fn copy(from: &Path, to: &Path) {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            let (from, to) = (entry.path(), to.join(entry.file_name()));
            if from.is_dir() { copy(&from, &to) } else { fs::copy(from, to).map(drop).unwrap() }
        }
    }
    let mut pipe = Pipe::new("");
    pipe.columns = vec![("n", Type::Long), ("price", Type::AnyDecimal), ("city", Type::String)];
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/backlog-1");
    let input = || {
        let listening = Connector::new("TCPServerInput").property("address", "127.0.0.1:0").serde("CSVSerDe");
        pipe.columns.iter().fold(listening, |connector, &(name, ty)| connector.field(name, ty))
    };
    let output =
        || Connector::new("ConsoleOutput").console(connect::Console::to(std::io::sink())).field("n", Type::Long);
    copy(&fixture, &pipe.folder.path().join("saved"));
    let (_job, seen) = pipe.start_with(input(), output(), |_, _| Verdict::Pass);
    wait_until("both are back", || seen.lock().len() >= 2);
    assert_eq!(
        *seen.lock(),
        [values![2, Value::Decimal("12.50".into()), "杭州"], values![4, Value::Null, Value::Null]]
    );
}

#[test]
fn a_field_that_no_tuple_has_fails_the_job() {
    let pipe = Pipe::new("1\n");
    let output = pipe.connector("FileOutput", "out").field("other", Type::Int);
    let error =
        pipe.start_with(pipe.connector("FileInput", "in.txt"), output, |_, _| Verdict::Pass).0.wait().unwrap_err();
    assert!(
        error.message.ends_with("bolt \"out\": it writes the field \"other\", which \"middle\" does not emit"),
        "{error}"
    );
}
