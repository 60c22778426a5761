//! Credits, queues and threads.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, mpsc};

use crate::support::*;

#[test]
fn order_holds_between_two_tasks() {
    for workers in [1, 3] {
        let topology = || {
            let (mut builder, mut next) = (TopologyBuilder::new(), std::collections::HashMap::new());
            builder.spout("in", emitting(&Log::new(), numbers(0..10_000))).parallelism(2);
            let check = doing(move |input, out| {
                let (number, last) = (input.get::<i64>(0)?, next.entry(input.source_task()).or_insert(-1));
                assert!(std::mem::replace(last, number) < number);
                out.ack(input);
                Ok(())
            });
            builder.bolt("b", check).parallelism(3).shuffle_grouping("in");
            patient(builder, Config::new())
        };
        let mut crew = Crew::with(workers, || threads(3), topology);
        assert!(crew.wait().unwrap().finished);
        assert_eq!(crew.stats("in").acked, 20_000);
    }
}

/// Takes one tuple each second.
struct Plodding(Option<Tuple>);

impl Bolt for Plodding {
    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        self.0 = Some(input);
        out.context().wake_after(SECOND);
        Ok(())
    }

    fn woken(&mut self, out: &mut Collector) -> Result {
        self.0.take().into_iter().for_each(|tuple| out.ack(tuple));
        Ok(())
    }

    fn load(&self) -> Load {
        if self.0.is_some() { Load::Paused } else { Load::Idle }
    }
}

#[test]
fn a_slow_bolt_slows_the_spout_and_waiting_sets_off_no_timeout() {
    let (mut builder, verdicts) = (TopologyBuilder::new(), Log::new());
    builder.spout("in", emitting(&verdicts, numbers(0..3000)));
    builder.basic_bolt("quick", || Pass).shuffle_grouping("in");
    builder.bolt("slow", || Plodding(None)).shuffle_grouping("quick");
    let mut local = local(builder, Config::new());
    local.advance(100 * SECOND);
    assert!((100..2000).contains(&local.stats("in").emitted), "{:?}", local.stats("in"));
    local.finish().unwrap();
    assert_eq!(verdicts.take(), (0..3000).map(|id| (id, true)).collect::<Vec<_>>());
}

#[test]
fn a_blocked_bolt_holds_up_no_unrelated_task_and_only_its_present_tuple_times_out() {
    let (mut builder, gate, blocked, free) = (TopologyBuilder::new(), Gate::default(), Log::new(), Log::new());
    builder.spout("to-blocked", emitting(&blocked, numbers(0..5000)));
    let closed = gate.clone();
    let block = doing(move |input, out| {
        closed.pass();
        out.ack(input);
        Ok(())
    });
    builder.bolt("blocked", block).parallelism(3).shuffle_grouping("to-blocked");
    builder.spout("to-free", emitting(&free, numbers(0..5000)));
    builder.basic_bolt("free", || Pass).shuffle_grouping("to-free");
    let (job, handle) = start(builder, Config::new().with("topology.message.timeout.secs", 1), threads(1));
    wait_until("the other branch is done", || free.len() == 5000);
    wait_until("the three tuples in hand have timed out", || blocked.len() >= 3);
    assert!(handle.stats("to-blocked").unwrap().emitted < 5000);
    gate.open();
    job.wait().unwrap();
    let stats = handle.stats("to-blocked").unwrap();
    assert_eq!((stats.acked, stats.failed), (4997, 3));
}

#[test]
fn a_blocked_bolt_in_another_worker_stops_its_spout_and_what_waits_for_it_does_not_time_out() {
    let (gate, verdicts) = (Gate::default(), Log::new());
    let mut crew = Crew::of(3, || {
        let (mut builder, closed) = (TopologyBuilder::new(), gate.clone());
        builder.spout("in", emitting(&verdicts, numbers(0..20_000)));
        builder.basic_bolt("quick", || Pass).shuffle_grouping("in");
        let block = doing(move |input, out| {
            closed.pass();
            out.ack(input);
            Ok(())
        });
        builder.bolt("blocked", block).shuffle_grouping("quick");
        patient(builder, Config::new().with("topology.message.timeout.secs", 3))
    });
    wait_until("the tuple in hand has timed out", || verdicts.len() > 0);
    assert!(crew.stats("in").emitted < 10_000, "{:?}", crew.stats("in"));
    gate.open();
    crew.wait().unwrap();
    assert_eq!((crew.stats("in").acked, verdicts.take()[0]), (19_999, (0, false)));
}

#[test]
fn all_tasks_can_block_at_once_on_one_thread() {
    let (mut builder, all) = (TopologyBuilder::new(), Arc::new(Barrier::new(20)));
    builder.spout("in", emitting(&Log::new(), numbers(0..3)));
    let meet = doing(move |input, out| {
        all.wait();
        out.ack(input);
        Ok(())
    });
    builder.bolt("b", meet).parallelism(20).all_grouping("in");
    let (job, handle) = start(builder, Config::new(), threads(1));
    job.wait().unwrap();
    assert_eq!(handle.stats("in").unwrap().acked, 3);
}

#[test]
fn what_a_quick_bolt_emits_before_it_blocks_is_delivered() {
    let (mut builder, gate) = (TopologyBuilder::new(), Gate::default());
    builder.spout("in", emitting(&Log::new(), numbers(0..3000)));
    let closed = gate.clone();
    let block_at_last = doing(move |input, out| {
        if input.get::<i64>(0)? == 2999 {
            out.emit([&input], values![0])?;
            closed.pass();
        }
        out.ack(input);
        Ok(())
    });
    builder.bolt("a", block_at_last).shuffle_grouping("in");
    let open = doing(move |input, out| {
        gate.open();
        out.ack(input);
        Ok(())
    });
    builder.bolt("b", open).shuffle_grouping("a");
    let (job, handle) = start(builder, Config::new(), threads(1));
    job.wait().unwrap();
    assert_eq!(handle.stats("in").unwrap().acked, 3000);
}

#[test]
fn a_shuffle_passes_over_a_task_that_has_fallen_behind_unless_told_not_to() {
    struct FirstIsSlow(usize, Plodding);
    impl Bolt for FirstIsSlow {
        fn prepare(&mut self, context: &Context) -> Result {
            self.0 = context.task_index();
            Ok(())
        }

        fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
            if self.0 == 0 {
                self.1.execute(input, out)?
            } else {
                out.ack(input)
            }
            Ok(())
        }

        fn load(&self) -> Load {
            self.1.load()
        }
    }
    for is_even in [false, true] {
        let mut builder = TopologyBuilder::new();
        builder.spout("in", emitting(&Log::new(), numbers(0..3000)));
        builder.bolt("b", || FirstIsSlow(0, Plodding(None))).parallelism(2).shuffle_grouping("in");
        let mut local = local(builder, Config::new().with("topology.disable.loadaware.messaging", is_even));
        local.advance(4 * SECOND);
        assert_eq!(local.stats("in").emitted < 3000, is_even);
    }
}

#[test]
fn one_call_cannot_emit_without_bound() {
    for workers in [1, 2] {
        let (lead, leads) = (Arc::new(AtomicI64::new(0)), Log::new());
        let topology = || {
            let (mut builder, emitted, lead, log) = (TopologyBuilder::new(), lead.clone(), lead.clone(), leads.clone());
            let flood = move |out: &mut SpoutCollector<i64>| {
                out.finish();
                for _ in 0..2000 {
                    out.emit(values![&[0u8; 10_000][..]], None)?;
                    emitted.fetch_add(1, SeqCst);
                }
                Ok(())
            };
            builder.spout("in", emitting(&Log::new(), flood));
            let take = doing(move |_, _| {
                std::thread::sleep(MILLISECOND / 10);
                log.push(lead.fetch_sub(1, SeqCst));
                Ok(())
            });
            builder.bolt("b", take).shuffle_grouping("in");
            patient(builder, Config::new())
        };
        Crew::with(workers, || threads(2), topology).wait().unwrap();
        let leads = leads.take();
        assert!(leads.len() == 2000 && leads.iter().all(|&lead| lead < 300), "{:?}", leads.iter().max());
    }
}

#[test]
fn a_cycle_whose_edges_are_all_full_does_not_deadlock() {
    let topology = || {
        let mut builder = TopologyBuilder::new();
        builder.spout("in", emitting(&Log::new(), numbers(0..20)));
        // Each tuple is larger than an edge's credit, and splits in two on each of four rounds.
        let split = doing(|input, out| {
            let size = input.get::<&[u8]>(0).map_or(270_004, <[u8]>::len);
            for _ in 0..if size > 270_000 { 2 } else { 0 } {
                out.emit([&input], values![&vec![0u8; size - 1][..]])?;
            }
            out.ack(input);
            Ok(())
        });
        builder.bolt("split", split).parallelism(2).shuffle_grouping("in").shuffle_grouping("back");
        builder.basic_bolt("back", || Pass).shuffle_grouping("split");
        patient(builder, Config::new())
    };
    for workers in [1, 2, 4] {
        let mut crew = Crew::with(workers, || threads(2), topology);
        crew.wait().unwrap();
        assert_eq!((crew.stats("in").acked, crew.stats("split").executed), (20, 20 * 31));
    }
}

#[test]
fn a_cycle_that_is_blocked_stops_a_spout_in_another_worker() {
    let gate = Gate::default();
    let mut crew = Crew::of(3, || {
        let (mut builder, closed) = (TopologyBuilder::new(), gate.clone());
        builder.spout("in", emitting(&Log::new(), numbers(0..i64::MAX)));
        builder.basic_bolt("entry", || Pass).shuffle_grouping("in").shuffle_grouping("turn");
        let block = doing(move |_, _| {
            closed.pass();
            Ok(())
        });
        builder.bolt("turn", block).shuffle_grouping("entry");
        patient(builder, Config::new().with("topology.acker.executors", 0))
    });
    let mut emitted = 0;
    wait_until("the spout stands still", || {
        std::thread::sleep(100 * MILLISECOND);
        std::mem::replace(&mut emitted, crew.stats("in").emitted) == emitted && crew.stats("entry").executed > 1000
    });
    assert!(emitted < 100_000, "{emitted}");
    gate.open();
    wait_until("the spout goes on", || crew.stats("in").emitted > emitted + 10_000);
    crew.stop();
}

#[test]
fn a_cycle_that_grows_for_ever_fails_the_job() {
    for workers in [1, 2] {
        let mut crew = Crew::of(workers, || {
            let mut builder = TopologyBuilder::new();
            builder.spout("in", emitting(&Log::new(), numbers(0..1)));
            let large = Value::from(&[0u8; 100_000][..]);
            let double = doing(move |_, out| (0..2).try_for_each(|_| out.emit([], values![&large]).map(drop)));
            builder.bolt("double", double).shuffle_grouping("in").shuffle_grouping("double");
            patient(builder, Config::new())
        });
        let error = crew.wait().unwrap_err();
        assert!(error.message.contains(r#"bolt "double": its cycle has queued over 256 MiB"#), "{error}");
    }
}

/// Has another thread emit and ack.
#[derive(Default)]
struct Background {
    work: Option<mpsc::Sender<Tuple>>,
    unfinished: Arc<AtomicI64>,
}

impl Bolt for Background {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["x"]);
    }

    fn prepare(&mut self, context: &Context) -> Result {
        let ((work, inbox), unfinished) = (mpsc::channel::<Tuple>(), self.unfinished.clone());
        let (mut out, waker) = (context.collector(), context.waker());
        self.work = Some(work);
        std::thread::spawn(move || {
            for input in inbox {
                out.emit([&input], input.values().clone()).unwrap();
                out.ack(input);
                unfinished.fetch_sub(1, SeqCst);
                waker.wake_by_ref();
            }
        });
        Ok(())
    }

    fn execute(&mut self, input: Tuple, _: &mut Collector) -> Result {
        self.unfinished.fetch_add(1, SeqCst);
        self.work.iter().next().unwrap().send(input).map_err(|_| "the thread has ended".into())
    }

    fn load(&self) -> Load {
        if self.unfinished.load(SeqCst) > 0 { Load::Busy } else { Load::Idle }
    }
}

#[test]
fn a_job_and_local_mode_wait_for_work_in_the_background_even_without_acks() {
    let topology = || {
        let mut builder = TopologyBuilder::new();
        builder.spout("in", emitting(&Log::new(), numbers(0..500)));
        builder.bolt("a", Background::default).parallelism(2).shuffle_grouping("in");
        builder.basic_bolt("b", || Pass).shuffle_grouping("a");
        builder
    };
    let config = Config::new().with("topology.acker.executors", 0);
    for workers in [1, 3] {
        let mut crew = Crew::with(workers, || threads(2), || patient(topology(), config.clone()));
        crew.wait().unwrap();
        assert_eq!(crew.stats("b").executed, 500);
    }
    assert_eq!(local(topology(), config).emitted("b"), each([0]));
}
