//! Functions that topologies answer.

use std::sync::Arc;

use downpour_engine::Job;
use downpour_engine::query::{QueryError, Table};

use crate::support::*;

/// Emits each word of the arguments.
struct Words;

impl BasicBolt for Words {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["id", "word"]);
    }

    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> Result {
        for word in input.get::<&str>("args")?.split_whitespace() {
            out.emit(values![input.get::<i64>("request")?, word])?;
        }
        Ok(())
    }
}

/// Adds up numbers, with words as 1. Holds a token, to show how many instances live.
struct Add(i64, #[expect(dead_code, reason = "only counted")] Arc<()>);

impl BatchBolt for Add {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["id", "sum"]);
    }

    fn execute(&mut self, input: &Tuple, _: &mut BasicCollector) -> Result {
        self.0 += match input.get::<&str>(1) {
            Ok("crash") => return Err("as asked".into()),
            Ok("fail") => return Err(Failed.into()),
            Ok(_) => 1,
            Err(_) => input.get::<i64>(1)?,
        };
        Ok(())
    }

    fn finish_batch(&mut self, request: i64, out: &mut BasicCollector) -> Result {
        out.emit(values![request, self.0]).map(drop)
    }
}

fn word_count(instances: &Arc<()>, config: Config) -> Topology {
    let (mut builder, token) = (LinearDrpcBuilder::new("count"), Arc::downgrade(instances));
    let add = move || Add(0, token.upgrade().unwrap());
    builder.basic_bolt(|| Words).parallelism(2);
    builder.batch_bolt(add.clone()).parallelism(4).fields_grouping(["word"]);
    builder.batch_bolt(add).grouping(DEFAULT_STREAM, Grouping::Global);
    builder.build("test", config).unwrap()
}

#[test]
fn every_task_finishes_each_batch_even_without_tuples() {
    for ackers in [1, 0] {
        let instances = Arc::new(());
        let mut local =
            Local::new(word_count(&instances, Config::new().with("topology.acker.executors", ackers))).unwrap();
        assert_eq!(local.call("count", "a b a c d e").unwrap(), "6");
        assert_eq!(local.call("count", "").unwrap(), "0");
        assert_eq!((local.emitted("bolt1").len(), Arc::strong_count(&instances)), (2 * 4, 1));
    }
}

#[test]
fn a_task_without_tuples_does_not_answer_before_the_one_that_has_them() {
    /// Takes its time, if it has something to say.
    struct Ponder(i64);

    impl BatchBolt for Ponder {
        fn declare(&self, declarer: &mut Declarer) {
            declarer.fields(["id", "count"]);
        }

        fn execute(&mut self, _: &Tuple, _: &mut BasicCollector) -> Result {
            self.0 += 1;
            Ok(())
        }

        fn finish_batch(&mut self, request: i64, out: &mut BasicCollector) -> Result {
            std::thread::sleep(20 * self.0 as u32 * MILLISECOND);
            out.emit(values![request, self.0]).map(drop)
        }
    }

    for ackers in [1, 0] {
        let mut builder = LinearDrpcBuilder::new("count");
        builder.basic_bolt(|| Words);
        builder.batch_bolt(|| Ponder(0)).parallelism(3).fields_grouping(["id"]);
        let topology = builder.build("test", Config::new().with("topology.acker.executors", ackers)).unwrap();
        let job = Job::start(topology.into_graph().unwrap(), threads(2)).unwrap();
        for (words, count) in [("a b c", "3"), ("", "0"), ("a b", "2")] {
            assert_eq!(job.handle().call("count", words, PATIENCE).unwrap(), Table::of_text(count.into()));
        }
    }
}

#[test]
fn a_failure_gives_an_error_and_never_a_partial_result_and_frees_the_batches() {
    let instances = Arc::new(());
    let mut local = Local::new(word_count(&instances, Config::new())).unwrap();
    for arguments in ["a fail b", "a b c d e f crash g h"] {
        assert_eq!(local.call("count", arguments), Err(QueryError::Invalid("Request failed".into())));
    }
    local.advance(2 * SECOND);
    assert_eq!((Arc::strong_count(&instances), local.call("count", "a")), (1, Ok("1".into())));
    let unknown = QueryError::Unknown(r#"there is no function "cuont", only "count""#.into());
    assert_eq!(local.call("cuont", ""), Err(unknown));
}

/// Emits each item of the JSON array in the arguments.
struct Items;

impl BasicBolt for Items {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.stream("items", ["id", "item"]);
    }

    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> Result {
        for item in serde_json::from_str::<Vec<Value>>(input.get(1)?)? {
            out.emit_on("items", values![input.get::<i64>(0)?, item])?;
        }
        Ok(())
    }
}

#[test]
fn the_first_result_is_the_answer_as_java_would_print_it_and_none_is_an_error() {
    let mut builder = LinearDrpcBuilder::new("first");
    builder.basic_bolt(|| Items);
    let mut local = Local::new(builder.build("test", Config::new()).unwrap()).unwrap();
    assert_eq!(local.call("first", r#"["a \"b\"", 2]"#).unwrap(), r#"a "b""#);
    let answer = local.call("first", r#"[[1, 100.0, 12345678.9, 0.0001, null, {"k": "v"}]]"#);
    assert_eq!(answer.unwrap(), "[1, 100.0, 1.23456789E7, 1.0E-4, null, {k=v}]");
    assert!(local.call("first", "[]").unwrap_err().to_string().contains("the last bolt emitted no result"));
}

#[test]
fn a_wrong_chain_is_refused() {
    let refusal = |add: fn(&mut LinearDrpcBuilder)| {
        let mut builder = LinearDrpcBuilder::new("f");
        add(&mut builder);
        builder.build("test", Config::new()).err().unwrap().message
    };
    assert!(refusal(|_| {}).contains("has no bolt"));
    assert_eq!(refusal(|b| _ = b.basic_bolt(|| Pass)), r#"bolt "bolt0" must declare one stream of two fields"#);
    assert_eq!(refusal(|b| (0..2).for_each(|_| _ = b.basic_bolt(|| Words))), r#"bolt "bolt1" needs a grouping"#);
}

struct Echo;

impl Bolt for Echo {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["result", "return-info"]);
    }

    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        match input.get::<&str>("args")? {
            "drop" => return Ok(()),
            "fail" => return Err(Failed.into()),
            "ignore" => {}
            other => {
                for answer in [format!("{other}!"), "too late".into()] {
                    out.emit([&input], values![answer, input.get::<&str>("return-info")?])?;
                }
            }
        }
        out.ack(input);
        Ok(())
    }
}

#[test]
fn the_spout_and_return_results_work_alone_and_errors_say_which_they_are() {
    let builder = || {
        let mut builder = TopologyBuilder::new();
        builder.spout("calls", || DrpcSpout::new("echo")).parallelism(2);
        builder.bolt("echo", || Echo).shuffle_grouping("calls");
        builder.basic_bolt("return", || ReturnResults).shuffle_grouping("echo");
        builder
    };
    let crew = Crew::of(4, || patient(builder(), Config::new()));
    for worker in (0..4).map(|index| crew.worker(index)) {
        assert_eq!(worker.call("echo", "hello", PATIENCE).unwrap().as_text(), Some("hello!"));
    }
    let mut local = local(builder(), Config::new().with("drpc.request.timeout.secs", 100));
    assert_eq!(local.call("echo", "hello").unwrap(), "hello!");
    assert_eq!(local.call("echo", "fail"), Err(QueryError::Invalid("Request failed".into())));
    assert_eq!(local.call("echo", "drop"), Err(QueryError::Deadline(30 * SECOND)));
    assert_eq!(local.call("echo", "ignore"), Err(QueryError::Deadline(100 * SECOND)));
}

#[test]
fn any_worker_keeps_calls_apart_honours_their_deadline_and_refuses_them_once_stopped() {
    for (workers, ackers) in [(1, 1), (4, 1), (3, 0)] {
        let (instances, config) = (Arc::new(()), Config::new().with("topology.acker.executors", ackers));
        let mut crew = Crew::with(workers, || threads(2), || word_count(&instances, config.clone()));
        let handles = Vec::from_iter((0..4).map(|caller| crew.worker(caller % workers)));
        std::thread::scope(|scope| {
            for (caller, handle) in handles.iter().enumerate() {
                scope.spawn(move || {
                    assert_eq!(handle.views()[0].name, "count");
                    for words in (caller..60).step_by(4) {
                        let arguments: String = (0..words).map(|word| format!("w{word} ")).collect();
                        let answer = handle.call("count", &arguments, PATIENCE).unwrap();
                        assert_eq!(answer.as_text(), Some(&*words.to_string()));
                    }
                });
            }
        });
        for handle in handles.iter().filter(|_| ackers > 0) {
            assert_eq!(handle.call("count", "a b c fail", PATIENCE), Err(QueryError::Invalid("Request failed".into())));
        }
        wait_until("the batches of failed calls are freed", || Arc::strong_count(&instances) == 1);
        crew.handles.iter().for_each(TopologyHandle::deactivate);
        for handle in &handles {
            wait_until("a call passes its deadline", || {
                handle.call("count", "a", 20 * MILLISECOND) == Err(QueryError::Deadline(20 * MILLISECOND))
            });
        }
        handles[0].stop();
        assert_eq!(handles[1].call("count", "a", PATIENCE), Err(QueryError::NotRunning));
        crew.wait().unwrap();
    }
}
