//! Each cause, staged in a real job. Most need seconds of rates, so they run side by side.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use downpour::engine::checkpoint::{ObjectStorage, Storage};
use downpour::engine::job::{Durability, Notify};
use downpour::engine::metrics::Outage;
use downpour::engine::sink::Run;
use downpour::engine::source::{Decode, Feed, Position, Stamp, Summary, WorkerId};
use downpour::engine::{Call, Context, Guarantee, Options, Result, Routed, Sink, Source};
use downpour::gateway::{Gateway, Listener};
use downpour::topology::{
    self, Bolt, Collector, Config, Declarer, Spout, SpoutCollector, TopologyBuilder, Tuple, values,
};
use downpour::{Graph, Job};
use serde_json::Value;

use super::*;

/// Waits for a cause, and demands a sentence with these parts, about this operator.
#[track_caller]
fn is_told(url: &str, cause: &str, operator: Option<&str>, parts: &[&str]) -> Value {
    let has_parts = |why: &Value| parts.iter().all(|part| why["sentence"].as_str().unwrap().contains(part));
    until(url, "why", |why| why["cause"] == cause && why["operator"].as_str() == operator && has_parts(why))
}

#[test]
fn each_cause_gets_its_sentence() {
    let stages = [
        a_window_waits_and_then_a_partition_is_silent,
        a_partition_lags,
        all_rows_are_late,
        all_rows_are_bad,
        all_rows_are_filtered,
        nobody_reads_the_output,
        the_output_is_down,
        || an_operator_is_slow(false),
        || an_operator_is_slow(true),
        a_bolt_has_a_hot_key,
        a_bolt_fails_its_tuples,
        an_output_is_slow,
        a_checkpoint_is_not_stored,
    ];
    std::thread::scope(|scope| stages.into_iter().for_each(|stage: fn()| _ = scope.spawn(stage)));
}

fn a_window_waits_and_then_a_partition_is_silent() {
    let job = Running::new(&script(COUNTS, TO_FILES), &["3000,ann,1\n", "4000,bob,1\n"]);
    let said = "\"report from clicks\" has its next result when the watermark reaches 1970-01-01T00:00:10Z, and it is 8 seconds short";
    let why = is_told(&job.url, "window_waiting", Some("report from clicks"), &[said]);
    assert_eq!(why["arguments"]["watermark"], "1970-01-01T00:00:02Z");
    wait_for("the command to say so", || job.sandbox.run("why shop.cql").ok().stdout.starts_with(said).then_some(()));

    job.sandbox.append("in/b", "60000,bob,1\n");
    let parts = [
        "The partition \"in/a\" of \"clicks\" has been silent for",
        "windows of \"report from clicks\" open",
        "idleTimeout",
    ];
    is_told(&job.url, "silent_partition", Some("clicks"), &parts);
    assert_eq!(job.output(), [""; 0]);
}

fn a_partition_lags() {
    let job = Running::new(&script(COUNTS, TO_FILES), &["3000,ann,1\n", "603000,bob,1\n"]);
    let said = "The partition \"in/a\" of \"clicks\" is 10 minutes behind the others in event time;";
    job.until("why", |why| {
        job.sandbox.append("in/a", "3000,ann,1\n");
        why["cause"] == "lagging_partition" && why["sentence"].as_str().unwrap().starts_with(said)
    });
}

fn all_rows_are_late() {
    let job = Running::new(&script(COUNTS, TO_FILES), &[&format!("60000,ann,1\n{}", "1,ann,1\n".repeat(19))]);
    is_told(
        &job.url,
        "all_late",
        Some("report from clicks: combine"),
        &["95% of its rows after their window has closed"],
    );
}

fn all_rows_are_bad() {
    let job = Running::new(&script(COPY, TO_FILES), &[&format!("1,ann,1\n{}", "1,ann,many\n".repeat(19))]);
    let why =
        is_told(&job.url, "all_bad", Some("clicks"), &["\"clicks\" finds 95% of its rows bad", "many", "dead letters"]);
    assert_eq!((&why["severity"], &why["arguments"]["percent"]), (&"error".into(), &95.into()));
}

fn all_rows_are_filtered() {
    let job = Running::new(&script(&format!("{COPY} WHERE n > 1"), TO_FILES), &[&"1,ann,1\n".repeat(20)]);
    is_told(&job.url, "all_filtered", Some("report from clicks: rows"), &["filters out all of its rows"]);
    job.until("why", |why| {
        job.sandbox.append("in/a", "1,ann,2\n");
        why["cause"] == "healthy" && why["severity"] == "ok"
    });
}

fn nobody_reads_the_output() {
    let sandbox = prepare(&script(COPY, "ConsoleOutput"), &[&format!("1,{},1\n", "n".repeat(1000)).repeat(300)]);
    let mut process = sandbox.spawn_with_output(&mut sandbox.command(RUN), Some(Stdio::piped()));
    is_told(&process.url(), "blocked_sink", Some("report"), &["The output \"report\" has been blocked for at least"]);
}

fn the_output_is_down() {
    let (listener, is_over) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicBool::new(false)));
    let (address, told_over) = (listener.local_addr().unwrap(), Arc::clone(&is_over));
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let is_post = lines.next().is_some_and(|line| line.starts_with("POST"));
            lines.find(|line| if is_post { line.starts_with("ann") } else { line.is_empty() });
            let status = if told_over.load(Relaxed) { "200 OK" } else { "503 Service Unavailable" };
            let _ = write!(stream, "HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
    });
    let sink = format!(r#"HTTPOutput PROPERTIES (url = "http://{address}/")"#);
    let job = Running::new(&script(COPY, &sink), &["1,ann,1\n"]);
    is_told(&job.url, "blocked_sink", Some("report"), &["503", "check the system that it writes to"]);
    is_over.store(true, Relaxed);
    job.until("status", |status| status["operators"].as_array().unwrap().iter().all(|node| node["outage"].is_null()));
}

/// Counts up, as fast as the job takes it, in chunks that claim to be large.
struct Numbers;

impl Source<u64> for Numbers {
    fn is_bounded(&self) -> bool {
        false
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn open(&mut self, _: WorkerId) -> Result<()> {
        Ok(())
    }

    fn run(self: Box<Self>, feed: Feed<u64>) -> Result<()> {
        let partition = feed.open("numbers", 0);
        feed.ready();
        for offset in (0..).take_while(|_| partition.wait()) {
            partition.push(offset, 1 << 20, Position { offset, ..Position::default() });
        }
        Ok(())
    }
}

/// Sends each number to a thread: all to the first, if they have one key.
struct Route(bool);

impl Decode<u64> for Route {
    type Decoded = u64;
    type Output = Routed<Vec<u64>>;

    fn decode(&mut self, number: u64, _: i64) -> (u64, Summary) {
        (number, Summary { lines: 1, rows: 1, ..Summary::default() })
    }

    fn finish(&mut self, number: u64, _: &Stamp, context: &mut Context<'_, Self::Output>) {
        context.send(Routed { thread: if self.0 { 0 } else { number as usize % 2 }, data: vec![number] });
    }
}

struct Dawdle;

impl Call<Vec<u64>, Vec<u64>> for Dawdle {
    fn call(&mut self, _: Vec<u64>, _: &mut Context<'_, Vec<u64>>) -> Result<()> {
        std::thread::sleep(Duration::from_millis(100));
        Ok(())
    }
}

fn dawdling(has_one_key: bool) -> Graph {
    let mut graph = Graph::new("shop");
    let routed = graph.source("numbers", Box::new(Numbers), None, move || Route(has_one_key));
    let by_key = graph.exchange(routed);
    graph.call("enrich", &[by_key], |_| Dawdle);
    graph
}

fn serve(graph: Graph, durability: Durability) -> (Gateway, Job) {
    let job = Job::start(graph, Options { threads: 2, durability, ..Options::default() }).unwrap();
    (Gateway::start(Listener::bind("127.0.0.1:0").unwrap(), job.handle()).unwrap(), job)
}

fn an_operator_is_slow(has_one_key: bool) {
    let (gateway, _job) = serve(dawdling(has_one_key), Options::default().durability);
    let (cause, said) = match has_one_key {
        true => ("hot_key", "A hot key sends 100% of the rows of \"enrich\" to one of its 2 threads"),
        false => ("slow_operator", "% of the time and sets the job's pace; make its work cheaper"),
    };
    is_told(&gateway.url(), cause, Some("enrich"), &[said]);
    until(&gateway.url(), "status", |status| status["rates"]["numbers"]["backpressure"].as_f64() > Some(0.5));
}

struct OneWord;

impl Spout for OneWord {
    type Id = ();

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["word"]);
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<()>) -> topology::Result {
        out.emit(values!["rain"], None)?;
        out.pause(Duration::from_millis(5));
        Ok(())
    }
}

impl Bolt for Dawdle {
    fn execute(&mut self, input: Tuple, out: &mut Collector) -> topology::Result {
        std::thread::sleep(Duration::from_millis(50));
        out.ack(input);
        Ok(())
    }
}

fn a_bolt_has_a_hot_key() {
    let mut builder = TopologyBuilder::new();
    builder.spout("words", || OneWord);
    builder.bolt("count", || Dawdle).parallelism(4).fields_grouping("words", ["word"]);
    let graph = builder.build("shop", Config::new()).unwrap().into_graph().unwrap();
    let (gateway, _job) = serve(graph, Options::default().durability);
    is_told(&gateway.url(), "hot_key", Some("count"), &["100% of the rows of \"count\" to one of its 4 threads"]);
    let sample = until(&gateway.url(), "sample/count", |sample| sample["rows"][0].is_array());
    assert_eq!(sample["operator"], "words");
    assert!(sample["rows"][0].as_array().unwrap().contains(&"rain".into()), "{sample}");
}

struct Refuse;

impl Bolt for Refuse {
    fn execute(&mut self, input: Tuple, out: &mut Collector) -> topology::Result {
        out.fail(input);
        Ok(())
    }
}

fn a_bolt_fails_its_tuples() {
    let mut builder = TopologyBuilder::new();
    builder.spout("words", || OneWord);
    builder.bolt("store", || Refuse).shuffle_grouping("words");
    let graph = builder.build("shop", Config::new()).unwrap().into_graph().unwrap();
    let (gateway, _job) = serve(graph, Options::default().durability);
    is_told(&gateway.url(), "tuples_failing", Some("store"), &["\"store\" sees all of its tuples fail or time out"]);
}

impl Sink<Vec<u64>> for Dawdle {
    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn open(&mut self, _: &Run) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, _: Vec<u64>) -> Result<()> {
        std::thread::sleep(Duration::from_millis(100));
        Ok(())
    }
}

fn an_output_is_slow() {
    let mut graph = Graph::new("shop");
    let routed = graph.source("numbers", Box::new(Numbers), None, || Route(false));
    let numbers = graph.exchange(routed);
    // Large batches soon fill the output's queue, and the job then rests.
    let heavy = graph.map("", &[numbers], |_| |_, out: &mut Context<'_, Vec<u64>>| out.send(vec![0; 1 << 17]));
    graph.sink("archive", heavy, Box::new(Dawdle));
    let (gateway, _job) = serve(graph, Options::default().durability);
    is_told(&gateway.url(), "slow_sink", Some("archive"), &["The output \"archive\" is busy", "write fewer rows"]);
}

/// A disk whose writes hang while it is told so.
struct Hanging(ObjectStorage, Arc<AtomicBool>, OnceLock<Notify>);

impl Storage for Hanging {
    fn location(&self) -> String {
        self.0.location()
    }

    fn create(&self, name: &str, pieces: Vec<Bytes>) -> Result<bool> {
        wait_for("the disk to come back", || (!self.1.load(Relaxed)).then_some(()));
        self.0.create(name, pieces)
    }

    fn get(&self, name: &str) -> Result<Option<Bytes>> {
        self.0.get(name)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.0.list(folder)
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.0.delete(name)
    }

    fn notify_with(&self, notify: &Notify) {
        self.2.get_or_init(|| Arc::clone(notify));
    }
}

fn a_checkpoint_is_not_stored() {
    let (sandbox, hangs) = (Sandbox::new(), Arc::new(AtomicBool::new(false)));
    let storage =
        Arc::new(Hanging(ObjectStorage::folder(&sandbox.path("saved")).unwrap(), Arc::clone(&hangs), OnceLock::new()));
    let durability =
        Durability::Checkpoints { storage: storage.clone(), interval: Duration::from_millis(100), fresh: false };
    let (gateway, _job) = serve(dawdling(false), durability);
    hangs.store(true, Relaxed);
    is_told(&gateway.url(), "failing_checkpoint", None, &["has not been stored after", "check the checkpoint storage"]);
    storage.2.get().unwrap()(&Outage::lasts("write state", "the disk is away"));
    is_told(&gateway.url(), "failing_checkpoint", None, &["(cannot write state: the disk is away)"]);
    hangs.store(false, Relaxed);
}
