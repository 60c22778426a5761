//! Which calls a component gets, and when.

use std::time::{Duration, SystemTime};

use downpour_engine::Job;

use crate::support::*;

/// Logs its calls, and emits one tuple each second.
struct Telling(Log<&'static str>);

impl Telling {
    fn tell(&self, call: &'static str) -> Result {
        self.0.push(call);
        Ok(())
    }
}

impl Spout for Telling {
    type Id = ();

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["x"]);
    }

    fn open(&mut self, _: &Context) -> Result {
        self.tell("open")
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<()>) -> Result {
        out.emit(values![0], Some(()))?;
        out.pause(SECOND);
        self.tell("next")
    }

    fn ack(&mut self, (): (), _: &mut SpoutCollector<()>) -> Result {
        self.tell("ack")
    }

    fn activate(&mut self, _: &mut SpoutCollector<()>) -> Result {
        self.tell("activate")
    }

    fn deactivate(&mut self, _: &mut SpoutCollector<()>) -> Result {
        self.tell("deactivate")
    }

    fn close(&mut self) -> Result {
        self.tell("close")
    }
}

#[test]
fn an_inactive_spout_is_not_asked_but_still_hears_and_bolts_go_on() {
    let (mut builder, calls, kept) = (TopologyBuilder::new(), Log::new(), Log::new());
    let log = calls.clone();
    builder.spout("in", move || Telling(log.clone()));
    builder.bolt("b", keeper(&kept)).shuffle_grouping("in").tick_every(2 * SECOND);
    let topology = builder.build("test", Config::new()).unwrap();
    let (handle, mut local) = (topology.handle(), Local::new(topology).unwrap());
    assert_eq!(calls.take(), ["open", "activate", "next"]);
    handle.deactivate();
    handle.deactivate();
    local.advance(5 * SECOND);
    assert_eq!(kept.len(), 1 + 2);
    ack_all(&kept);
    local.advance(SECOND);
    assert_eq!(calls.take(), ["deactivate", "ack"]);
    handle.activate();
    local.advance(SECOND);
    drop(local);
    assert_eq!(calls.take(), ["activate", "next", "next", "close"]);
}

#[test]
fn pausing_the_job_deactivates_the_spouts_of_every_worker_while_acks_and_checkpoints_go_on() {
    let (folder, calls, kept) = (tempfile::tempdir().unwrap(), [Log::new(), Log::new()], Log::new());
    let mut logs = calls.iter();
    let crew = Crew::with(2, durable(folder.path(), 10 * MILLISECOND, 1), || {
        let (mut builder, log) = (TopologyBuilder::new(), logs.next().unwrap().clone());
        builder.spout("in", move || Telling(log.clone())).parallelism(2).max_pending(1);
        builder.bolt("b", keeper(&kept)).shuffle_grouping("in");
        patient(builder, Config::new().with("topology.enable.message.timeouts", false))
    });
    let expect = |expected: &[&str]| {
        for log in &calls {
            wait_until("the calls are made", || log.len() >= expected.len());
            assert_eq!(log.take(), expected);
        }
    };
    expect(&["open", "activate", "next"]);
    crew.worker(1).pause();
    expect(&["deactivate"]);
    wait_until("the bolt has both tuples", || kept.len() == 2);
    kept.take().into_iter().for_each(|(tuple, mut out)| out.ack_at_checkpoint(tuple));
    expect(&["ack"]);
    crew.worker(1).resume();
    expect(&["activate", "next"]);
}

#[test]
fn a_stopped_job_drains_and_closes_but_an_aborted_one_does_not() {
    for (is_orderly, last_calls) in [(true, &["deactivate", "close"][..]), (false, &[])] {
        let (mut builder, calls) = (TopologyBuilder::new(), Log::new());
        let log = calls.clone();
        builder.spout("in", move || Telling(log.clone()));
        builder.basic_bolt("b", || Pass).shuffle_grouping("in");
        let job = Job::start(patient(builder, Config::new()).into_graph().unwrap(), threads(1)).unwrap();
        let executed = || job.handle().status().operators.iter().any(|part| part.name == "b" && part.rows_in > 0);
        wait_until("the status shows the bolt at work", executed);
        if is_orderly {
            job.handle().stop()
        } else {
            job.handle().abort()
        }
        assert_eq!(job.wait().map(|outcome| outcome.finished).ok(), is_orderly.then_some(false));
        let calls = calls.take().into_iter().filter(|call| !["next", "ack"].contains(call));
        assert_eq!(calls.skip(2).collect::<Vec<_>>(), last_calls);
    }
}

impl BasicBolt for Telling {
    fn prepare(&mut self, _: &Context) -> Result {
        self.tell("prepare")
    }

    fn execute(&mut self, _: &Tuple, _: &mut BasicCollector) -> Result {
        self.tell("execute")
    }

    fn cleanup(&mut self) -> Result {
        self.tell("cleanup")
    }
}

#[test]
fn a_bolt_is_prepared_before_its_first_tuple_and_cleaned_up_after_its_last() {
    let (mut builder, calls) = (builder(), Log::new());
    let log = calls.clone();
    builder.basic_bolt("b", move || Telling(log.clone())).shuffle_grouping("in");
    let mut local = fed(builder, Config::new());
    assert_eq!(calls.take(), ["prepare"]);
    local.feed("in", values![0]);
    local.finish().unwrap();
    assert_eq!(calls.take(), ["execute", "cleanup"]);
}

#[test]
fn a_tick_waits_behind_the_tuples_in_the_queue_and_none_piles_up() {
    /// Takes nothing until it is woken.
    struct Late(bool);

    impl Bolt for Late {
        fn declare(&self, declarer: &mut Declarer) {
            Pass.declare(declarer);
        }

        fn prepare(&mut self, context: &Context) -> Result {
            context.wake_after(35 * SECOND);
            Ok(())
        }

        fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
            out.emit([], input.values().clone()).map(drop)
        }

        fn woken(&mut self, _: &mut Collector) -> Result {
            self.0 = true;
            Ok(())
        }

        fn load(&self) -> Load {
            if self.0 { Load::Idle } else { Load::Paused }
        }
    }

    let mut builder = builder();
    builder.bolt("b", || Late(false)).shuffle_grouping("in").tick_every(10 * SECOND);
    let mut local = fed(builder, Config::new());
    (1..=2).for_each(|number| local.feed("in", values![number]));
    local.advance(11 * SECOND);
    local.feed("in", values![3]);
    local.advance(25 * SECOND);
    assert_eq!(local.emitted("b"), each([1, 2, 10, 3]));
}

impl WorkerHook for Telling {
    fn start(&mut self, worker: &WorkerContext) -> Result {
        assert_eq!((worker.count(), worker.tasks()), (2, vec![2 + worker.index() as TaskId]));
        self.tell("start")
    }

    fn shutdown(&mut self) -> Result {
        self.tell("shutdown")
    }
}

#[test]
fn a_hook_runs_in_each_worker_around_its_tasks_and_its_error_fails_the_job() {
    let calls = [Log::new(), Log::new()];
    let topology = |log: &Log<_>| {
        let (mut builder, log) = (TopologyBuilder::new(), log.clone());
        builder.worker_hook(Telling(log.clone()));
        builder.spout("in", move || Telling(log.clone())).parallelism(2);
        patient(builder, Config::new())
    };
    let mut logs = calls.iter();
    let mut crew = Crew::of(2, || topology(logs.next().unwrap()));
    wait_until("both spouts have emitted", || crew.handles.iter().all(|it| it.stats("in").unwrap().emitted > 0));
    crew.stop();
    for calls in calls.iter().map(Log::take) {
        assert!(calls.starts_with(&["start", "open"]) && calls.ends_with(&["close", "shutdown"]), "{calls:?}");
    }
    let error = Crew::of(1, || topology(&calls[0])).wait().unwrap_err();
    assert!(error.message.contains("a worker hook: panicked") && calls[0].len() == 0, "{error}");
}

#[test]
fn an_idle_spout_is_asked_less_and_less_until_it_is_woken() {
    let (mut builder, asked) = (TopologyBuilder::new(), Log::new());
    let log = asked.clone();
    let next = move |out: &mut SpoutCollector<i64>| {
        log.push(out.context().waker());
        Ok(())
    };
    builder.spout("in", emitting(&Log::new(), next));
    let mut local = local(builder, Config::new());
    local.advance(5 * MILLISECOND);
    assert_eq!(asked.take().len(), 6);
    local.advance(SECOND);
    asked.take();
    local.advance(SECOND);
    assert_eq!(asked.len(), 20);
    asked.take().remove(0).wake();
    local.advance(Duration::ZERO);
    assert_eq!(asked.len(), 1);
}

#[test]
fn every_task_gets_ticks_which_belong_to_no_tree() {
    let (mut builder, seen) = (builder(), Log::new());
    let log = seen.clone();
    let tick = doing(move |tick, out| {
        assert_eq!((tick.source_component(), tick.source_stream(), tick.source_task()), ("__system", "__tick", -1));
        log.push(out.context().now().duration_since(SystemTime::UNIX_EPOCH)?.as_secs());
        out.emit([&tick], tick.values().clone())?;
        out.ack(tick);
        Ok(())
    });
    builder.bolt("b", tick).parallelism(2).set("topology.tick.tuple.freq.secs", 10);
    builder.basic_bolt("c", || Pass).shuffle_grouping("b");
    let mut local = fed(builder, Config::new());
    local.advance(25 * SECOND);
    assert_eq!((seen.take(), local.emitted("c")), (vec![10, 10, 20, 20], each([10; 4])));
}

/// Adds up its input, and emits the sum at the end.
#[derive(Default)]
struct Sum(Vec<Tuple>);

impl Bolt for Sum {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["x"]);
    }

    fn execute(&mut self, input: Tuple, _: &mut Collector) -> Result {
        self.0.push(input);
        Ok(())
    }

    fn end_of_input(&mut self, out: &mut Collector) -> Result {
        out.emit(&self.0, values![self.0.iter().map(|tuple| tuple.get::<i64>(0)).sum::<Result<i64>>()?])?;
        self.0.drain(..).for_each(|tuple| out.ack(tuple));
        Ok(())
    }
}

#[test]
fn the_end_of_input_passes_through_the_bolts_in_order() {
    let mut builder = builder();
    builder.bolt("parts", Sum::default).parallelism(3).shuffle_grouping("in");
    builder.bolt("all", Sum::default).global_grouping("parts");
    let mut local = fed(builder, Config::new());
    (1..=10).for_each(|number| local.feed("in", values![number]));
    local.finish().unwrap();
    assert_eq!((local.emitted("all"), local.acked("in").len()), (each([55]), 10));
}

#[test]
fn the_end_of_input_passes_through_the_bolts_of_all_workers_in_order() {
    let sums = Log::new();
    let mut crew = Crew::of(3, || {
        let (mut builder, sums) = (TopologyBuilder::new(), sums.clone());
        builder.spout("in", emitting(&Log::new(), numbers(1..101))).parallelism(2);
        builder.bolt("parts", Sum::default).parallelism(4).shuffle_grouping("in");
        builder.bolt("all", Sum::default).global_grouping("parts");
        let note = doing(move |input, out| {
            sums.push(input.values().clone());
            out.ack(input);
            Ok(())
        });
        builder.bolt("out", note).global_grouping("all");
        patient(builder, Config::new().with("topology.enable.message.timeouts", false))
    });
    assert!(crew.wait().unwrap().finished);
    assert_eq!((sums.take(), crew.stats("in").acked), (each([10_100]), 200));
}

#[test]
fn debug_tells_of_each_emit() {
    let (mut builder, told) = (TopologyBuilder::new(), Log::new());
    builder.spout("in", emitting(&Log::new(), numbers(7..8))).set("topology.debug", true);
    builder.basic_bolt("out", || Pass).shuffle_grouping("in");
    let (log, mut options) = (told.clone(), threads(1));
    options.notify = std::sync::Arc::new(move |message| log.push(message.to_owned()));
    start(builder, Config::new(), options).0.wait().unwrap();
    assert_eq!(told.take(), ["in[2]: emits [7] on default to [3]"]);
}
