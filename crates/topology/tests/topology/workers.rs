//! What is particular to a topology on several workers. The other files run their jobs on several too.

use std::collections::{BTreeMap, BTreeSet};

use downpour_engine::dead_letter;

use crate::support::*;

/// Logs which task of which worker got which value from which task.
fn noting(
    log: &Log<(usize, TaskId, TaskId, Value)>,
    worker: usize,
) -> impl FnMut(Tuple, &mut Collector) -> Result + Clone + use<> {
    let log = log.clone();
    move |input, out| {
        log.push((worker, out.context().task(), input.source_task(), input.values()[0].clone()));
        out.ack(input);
        Ok(())
    }
}

#[test]
fn tasks_are_spread_and_each_grouping_chooses_as_in_one_worker() {
    let run = |workers| {
        let (log, mut worker) = (Log::new(), 0);
        let mut crew = Crew::of(workers, || {
            let mut builder = TopologyBuilder::new();
            builder.spout("in", emitting(&Log::new(), numbers(0..300))).parallelism(2);
            builder.bolt("all", doing(noting(&log, worker))).parallelism(3).all_grouping("in");
            builder.bolt("fields", doing(noting(&log, worker))).parallelism(5).fields_grouping("in", ["x"]);
            builder.bolt("global", doing(noting(&log, worker))).parallelism(2).global_grouping("in");
            builder.bolt("partial", doing(noting(&log, worker))).parallelism(4).partial_key_grouping("in", ["x"]);
            worker += 1;
            patient(builder, Config::new())
        });
        assert_eq!((crew.wait().unwrap().ledger.read, crew.stats("in").acked), (600, 600));
        let (mut by_edge, mut homes) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for (worker, task, sender, value) in log.take() {
            by_edge.entry((sender, task)).or_default().push(value);
            homes.insert((task, worker));
        }
        let tasks_in = |worker| homes.iter().filter(|&&(_, home)| home == worker).count();
        assert!(homes.len() == 13 && (0..workers).all(|worker| tasks_in(worker) + 1 >= 13 / workers), "{homes:?}");
        by_edge
    };
    let alone = run(1);
    assert!(run(2) == alone && run(5) == alone);
}

#[test]
fn local_or_shuffle_stays_in_the_worker_if_it_has_a_task() {
    let (local, far, mut worker) = (Log::new(), Log::new(), 0);
    let mut crew = Crew::of(3, || {
        let mut builder = TopologyBuilder::new();
        builder.spout("in", emitting(&Log::new(), numbers(worker as i64 * 100..worker as i64 * 100 + 100))).tasks(3);
        builder.bolt("local", doing(noting(&local, worker))).parallelism(6).local_or_shuffle_grouping("in");
        builder.bolt("one", doing(noting(&far, worker))).local_or_shuffle_grouping("in");
        worker += 1;
        patient(builder, Config::new())
    });
    crew.wait().unwrap();
    let local = local.take();
    assert!(local.iter().all(|(worker, .., value)| i64::from_value(value).unwrap() / 100 == *worker as i64));
    assert_eq!((local.len(), BTreeSet::from_iter(local.iter().map(|seen| seen.1)).len(), far.len()), (300, 6, 300));
}

fn random_value(random: &mut fastrand::Rng, depth: usize) -> Value {
    let length = *random.choice(&[0, 1, 127, 128, 20_000]).unwrap();
    match random.u8(..if depth < 3 { 9 } else { 7 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => random.i64(..).into(),
        3 => (*random.choice(&[0.1, -0.0, f64::NAN, f64::INFINITY]).unwrap()).into(),
        4 => Value::Decimal("12.30".into()),
        5 => "雨".repeat(length).into(),
        6 => vec![0xff; length].as_slice().into(),
        7 => Vec::from_iter((0..length % 5).map(|_| random_value(random, depth + 1))).into(),
        _ => BTreeMap::from_iter((0..length % 3).map(|key| (key.to_string(), random_value(random, depth + 1)))).into(),
    }
}

#[test]
fn every_value_and_stream_reaches_another_worker_as_it_was_sent() {
    struct Random(usize, Log<String>);

    impl Spout for Random {
        type Id = ();

        fn declare(&self, declarer: &mut Declarer) {
            (0..5).for_each(|width| _ = declarer.stream(&width.to_string(), (0..width).map(|it| format!("f{it}"))));
        }

        fn next_tuple(&mut self, out: &mut SpoutCollector<()>) -> Result {
            let (mut random, width) = (fastrand::Rng::with_seed(self.0 as u64), self.0 % 5);
            let values = Values::from_iter((0..width).map(|_| random_value(&mut random, 0)));
            self.1.push(format!("{width} {values:?}"));
            self.0 += 1;
            if self.0 == 100 {
                out.finish();
            }
            out.emit_on(&width.to_string(), values, None).map(drop)
        }
    }

    let (sent, received) = (Log::new(), Log::new());
    let mut crew = Crew::of(2, || {
        let (mut builder, sent, received) = (TopologyBuilder::new(), sent.clone(), received.clone());
        builder.spout("in", move || Random(0, sent.clone()));
        let note = doing(move |input, _| {
            received.push(format!("{} {:?}", input.source_stream(), input.values()));
            Ok(())
        });
        (0..5).fold(builder.bolt("out", note), |bolt, width| bolt.shuffle_grouping(("in", &*width.to_string())));
        patient(builder, Config::new())
    });
    crew.wait().unwrap();
    assert_eq!(
        (crew.handles[0].stats("in").unwrap().emitted, crew.handles[1].stats("out").unwrap().executed),
        (100, 100)
    );
    assert!(sent.take() == received.take());
}

#[test]
fn a_job_ends_with_more_workers_than_tasks_and_with_ticks_that_keep_crossing() {
    let mut crew = Crew::of(5, || {
        let mut builder = TopologyBuilder::new();
        builder.spout("in", emitting(&Log::new(), numbers(0..100)));
        builder.basic_bolt("ticking", || Pass).shuffle_grouping("in").tick_every(MILLISECOND);
        builder.basic_bolt("last", || Pass).shuffle_grouping("ticking");
        patient(builder, Config::new())
    });
    assert!(crew.wait().unwrap().finished);
    assert_eq!(crew.stats("in").acked, 100);
}

#[test]
fn a_stop_drains_every_worker_even_without_acks() {
    for ackers in [1, 0] {
        let mut crew = Crew::of(3, || {
            let mut builder = TopologyBuilder::new();
            builder.spout("in", emitting(&Log::new(), numbers(0..i64::MAX))).parallelism(2);
            builder.basic_bolt("first", || Pass).parallelism(2).fields_grouping("in", ["x"]);
            builder.basic_bolt("second", || Pass).shuffle_grouping("first");
            patient(builder, Config::new().with("topology.acker.executors", ackers))
        });
        wait_until("tuples flow", || crew.stats("second").executed > 5000);
        let (outcome, spout) = (crew.stop(), crew.stats("in"));
        assert_eq!([outcome.ledger.read, spout.acked, crew.stats("second").executed], [spout.emitted; 3]);
        assert!(!outcome.finished);
    }
}

#[test]
fn a_tuple_that_crashes_tasks_in_different_workers_is_given_up_and_kept() {
    let (folder, verdicts) = (tempfile::tempdir().unwrap(), Log::new());
    let mut crew = Crew::with(4, durable(folder.path(), SECOND, 1), || {
        let mut builder = TopologyBuilder::new();
        // It is asked again after each fail.
        let replay = |out: &mut SpoutCollector<i64>| {
            out.finish();
            out.emit(values!["poison"], Some(0)).map(drop)
        };
        builder.spout("in", emitting(&verdicts, replay));
        builder.bolt("b", doing(|_, _| Err("always".into()))).parallelism(4).shuffle_grouping("in");
        patient(builder, Config::new())
    });
    assert_eq!(crew.wait().unwrap().ledger.bad, 1);
    // A replay may overtake the news of a crash. But counting alone, no worker would give it up before the ninth.
    let verdicts = verdicts.take();
    assert!((3..9).contains(&verdicts.len()) && verdicts.ends_with(&[(0, false), (0, true)]), "{verdicts:?}");
    let (storage, mut kept) = (downpour_engine::checkpoint::ObjectStorage::shared_folder(folder.path()), Vec::new());
    dead_letter::read(&storage.unwrap(), |letter| (kept.push((letter.by, letter.record)), true).1).unwrap();
    assert_eq!(kept, [("b".to_owned(), r#"["poison"]"#.into())]);
}

#[test]
fn workers_that_have_built_different_topologies_say_so() {
    let mut tasks = 0;
    let mut crew = Crew::of(2, || {
        let mut builder = TopologyBuilder::new();
        tasks += 1;
        builder.spout("in", emitting(&Log::new(), numbers(0..100)));
        builder.basic_bolt("out", || Pass).parallelism(tasks).shuffle_grouping("in");
        patient(builder, Config::new())
    });
    let error = crew.wait().unwrap_err();
    assert!(error.message.contains("have built different topologies"), "{error}");
}
