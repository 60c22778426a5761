//! Connectors as spouts and bolts, in real jobs on files.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

use downpour_engine::checkpoint::ObjectStorage;
use downpour_engine::{DeadLetter, dead_letter};
use downpour_topology::connect::{Connector, Type};
use downpour_topology::*;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::support::{Crew, Log, MILLISECOND, PATIENCE, durable, fixture, wait_until};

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

/// `in.txt` → a bolt → the folder `out`, with checkpoints.
struct Pipe {
    folder: TempDir,
    columns: Vec<(&'static str, Type)>,
    config: Config,
    workers: usize,
    /// Of each component.
    tasks: usize,
    saved: TempDir,
}

impl Pipe {
    fn new(input: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("in.txt"), input).unwrap();
        let config = Config::new().with("topology.message.timeout.secs", PATIENCE.as_secs());
        Self {
            folder,
            columns: vec![("n", Type::Long)],
            config,
            workers: 1,
            tasks: 1,
            saved: tempfile::tempdir().unwrap(),
        }
    }

    fn connector(&self, name: &str, path: &str) -> Connector {
        let connector = Connector::new(name).property("path", self.folder.path().join(path).display().to_string());
        self.columns.iter().fold(connector.serde("CSVSerDe"), |connector, &(name, ty)| connector.field(name, ty))
    }

    fn start_with(&self, input: Connector, output: Connector, rule: Rule) -> (Crew, Seen) {
        let seen = Seen::default();
        let topology = || {
            let (mut builder, seen) = (TopologyBuilder::new(), Arc::clone(&seen));
            let fields: Vec<String> = self.columns.iter().map(|it| it.0.into()).collect();
            let middle =
                move || Middle { fields: fields.clone(), rule, seen: seen.clone(), counts: Default::default() };
            builder
                .connector_spout("in", input.clone().attempts(3).retry_delay(MILLISECOND))
                .unwrap()
                .tasks(self.tasks);
            builder.bolt("middle", middle).tasks(self.tasks).shuffle_grouping("in");
            builder.connector_bolt("out", output.clone()).unwrap().tasks(self.tasks).shuffle_grouping("middle");
            builder.build("pipe", self.config.clone()).unwrap()
        };
        (Crew::with(self.workers, durable(self.saved.path(), 20 * MILLISECOND, 3), topology), seen)
    }

    fn start(&self, rule: Rule) -> (Crew, Seen) {
        let input = self.connector("FileInput", "in*.txt").property("readSize", "1KiB");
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

    fn numbers_written(&self) -> Vec<usize> {
        let mut written: Vec<usize> = self.output().lines().map(|line| line.parse().unwrap()).collect();
        written.sort_unstable();
        written
    }

    /// Adds two more files of input to the first, so that there are 1,000 numbers in each.
    fn of_three_files() -> Self {
        let pipe = Self::new(&numbers(0..1000));
        for file in 1..3 {
            fs::write(pipe.folder.path().join(format!("in{file}.txt")), numbers(file * 1000..file * 1000 + 1000))
                .unwrap();
        }
        pipe
    }

    fn dead_letters(&self) -> Vec<DeadLetter> {
        let (storage, mut letters) = (ObjectStorage::shared_folder(self.saved.path()), Vec::new());
        dead_letter::read(&storage.unwrap(), |letter| (letters.push(letter), true).1).unwrap();
        letters
    }
}

fn numbers(range: impl IntoIterator<Item = usize>) -> String {
    range.into_iter().map(|number| format!("{number}\n")).collect()
}

#[test]
fn single_tasks_keep_the_order_and_each_record_is_counted_once() {
    for workers in [1, 3] {
        let pipe = Pipe { workers, ..Pipe::new(&numbers(0..10_000)) };
        let outcome = pipe.start(|_, _| Verdict::Pass).0.wait().unwrap();
        assert_eq!((outcome.finished, outcome.ledger.read, outcome.ledger.written), (true, 10_000, 10_000));
        assert!(pipe.output() == numbers(0..10_000));
        assert!(pipe.start(|_, _| panic!("the job had finished")).0.wait().unwrap().finished);
    }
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
    let (mut job, seen) = pipe.start(|_, _| Verdict::Pass);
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
    let (mut job, seen) = pipe.start_with(pipe.connector("FileInput", "in.txt"), output.field("n", Type::Int), rule);
    assert_eq!(job.wait().unwrap().ledger.bad, 3);
    assert_eq!((pipe.numbers_written(), seen.lock().len()), (vec![1, 2, 4], 9));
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
    let first = job.worker(0).status().checkpoint;
    wait_until("more checkpoints", || job.worker(0).status().checkpoint > first.map(|first| first + 3).or(Some(3)));
    assert!(job.worker(0).status().ledger.read < 3000, "{:?}", job.worker(0).status().ledger);
}

const HELD: [usize; 4] = [7, 500, 1500, 2999];

fn holds_some(values: &Values, _: usize) -> Verdict {
    if HELD.map(|number| values![number]).contains(values) { Verdict::Hold } else { Verdict::Pass }
}

#[test]
fn a_restart_on_any_number_of_workers_replays_just_the_tuples_that_were_not_acked() {
    for (before, after) in [((1, 1), (1, 1)), ((3, 3), (2, 4)), ((2, 2), (3, 1))] {
        let mut pipe = Pipe::of_three_files();
        (pipe.workers, pipe.tasks) = before;
        pipe.config.set("topology.drain.timeout.secs", 0.01);
        let (mut job, _) = pipe.start(holds_some);
        wait_until("the others are acked", || job.stats("in").acked == 2996);
        assert!(!job.stop().finished);
        (pipe.workers, pipe.tasks) = after;
        let (mut job, seen) = pipe.start(|_, _| Verdict::Pass);
        assert!(job.wait().unwrap().finished);
        assert_eq!((seen.lock().len(), pipe.numbers_written()), (HELD.len(), Vec::from_iter(0..3000)));
    }
}

#[test]
fn nothing_is_lost_when_workers_are_aborted_and_their_number_changes() {
    let (mut pipe, mut random) = (Pipe::of_three_files(), fastrand::Rng::with_seed(2));
    pipe.config.set("topology.max.spout.pending", 100);
    for _ in 0..6 {
        (pipe.workers, pipe.tasks) = (random.usize(1..=4), random.usize(1..=4));
        let ((job, seen), enough) = (pipe.start(|_, _| Verdict::Pass), random.usize(..600));
        wait_until("some have passed", || seen.lock().len() >= enough || job.worker(0).status().finished);
        job.worker(random.usize(..pipe.workers)).abort();
    }
    assert_eq!(pipe.start(|_, _| Verdict::Pass).0.wait().unwrap().ledger.read, 3000);
    assert_eq!(BTreeSet::from_iter(pipe.numbers_written()), BTreeSet::from_iter(0..3000));
}

/// Logs each window's numbers.
struct Gather(Log<Vec<usize>>);

impl WindowedBolt for Gather {
    fn execute(&mut self, window: &TupleWindow, _: &mut BasicCollector) -> Result {
        self.0.push(window.tuples.iter().map(|tuple| tuple.get(0)).collect::<Result<_>>()?);
        Ok(())
    }
}

#[test]
fn an_open_window_is_filled_again_after_the_number_of_workers_has_changed() {
    let (pipe, windows) = (Pipe::new(""), Log::new());
    let start = |workers| {
        Crew::with(workers, durable(pipe.saved.path(), 20 * MILLISECOND, 1), || {
            let (mut builder, windows) = (TopologyBuilder::new(), windows.clone());
            builder.connector_spout("in", pipe.connector("FileInput", "in*.txt").property("follow", "true")).unwrap();
            let bolt = builder.windowed_bolt("windows", Window::tumbling(3), move || Gather(windows.clone()));
            bolt.parallelism(2).fields_grouping("in", ["n"]);
            builder.build("pipe", pipe.config.clone().with("topology.drain.timeout.secs", 0.01)).unwrap()
        })
    };
    for (round, workers, acked) in [(0, 3, 0), (1, 2, 6), (2, 1, 6)] {
        let (draft, mut job) = (pipe.folder.path().join("draft"), start(workers));
        fs::write(&draft, numbers(round * 4..round * 4 + 4)).unwrap();
        fs::rename(draft, pipe.folder.path().join(format!("in{round}.txt"))).unwrap();
        wait_until("the full windows are acked", || {
            job.stats("in").acked == acked && job.stats("windows").executed >= [4, 8, 6][round]
        });
        job.stop();
    }
    let windows = BTreeSet::from_iter(windows.take());
    assert_eq!(windows, [[0, 2, 4], [1, 3, 5], [6, 8, 10], [7, 9, 11]].map(Vec::from).into());
}

/// The fixture was stopped with the second and the fourth of five rows unacked.
#[test]
fn a_stored_backlog_of_version_1_is_replayed() {
    let mut pipe = Pipe::new("");
    pipe.columns = vec![("n", Type::Long), ("price", Type::AnyDecimal), ("city", Type::String)];
    let columns = pipe.columns.clone();
    let input = || {
        let listening = Connector::new("TCPServerInput").property("address", "127.0.0.1:0").serde("CSVSerDe");
        columns.iter().fold(listening, |connector, &(name, ty)| connector.field(name, ty))
    };
    let output =
        || Connector::new("ConsoleOutput").console(connect::Console::to(std::io::sink())).field("n", Type::Long);
    for (workers, tasks) in [(1, 1), (3, 1), (2, 2)] {
        (pipe.workers, pipe.tasks, pipe.saved) = (workers, tasks, fixture("backlog-1"));
        let (_job, seen) = pipe.start_with(input(), output(), |_, _| Verdict::Pass);
        wait_until("both are back", || seen.lock().len() >= 2);
        seen.lock().sort_by_key(Values::to_string);
        assert_eq!(
            *seen.lock(),
            [values![2, Value::Decimal("12.50".into()), "杭州"], values![4, Value::Null, Value::Null]]
        );
    }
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
