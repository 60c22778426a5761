//! Stateful bolts across crashes of tasks and of jobs.

use std::collections::BTreeMap;
use std::path::Path;

use downpour_engine::{Job, Memory, Options};

use crate::support::*;

/// Keeps each value under its text, with how often it came. The number `!n`, which has the same hash, deletes `n`, and 13 crashes
/// after the update. It logs the state that it starts with.
struct Tally(Log<(String, (u64, Value))>);

impl StatefulBolt for Tally {
    type Key = String;
    type Value = (u64, Value);

    fn prepare(&mut self, _: &Context, state: &KeyValueState<String, (u64, Value)>) -> Result {
        state.iter().for_each(|(key, value)| self.0.push((key.clone(), value.clone())));
        Ok(())
    }

    fn execute(
        &mut self,
        input: &Tuple,
        state: &mut KeyValueState<String, (u64, Value)>,
        _: &mut BasicCollector,
    ) -> Result {
        let value = &input.values()[0];
        let count = state.get(&value.to_string()).map_or(0, |(count, _)| *count);
        match value {
            Value::Int(number @ ..0) => state.delete(&(!number).to_string()),
            _ => state.put(value.to_string(), (count + 1, value.clone())),
        }
        if *value == Value::Int(13) {
            state.delete("1");
            panic!("unlucky");
        }
        Ok(())
    }
}

#[test]
fn a_crash_undoes_only_its_own_call_and_the_next_instance_gets_the_state() {
    let (mut builder, restored) = (builder(), Log::new());
    let log = restored.clone();
    builder.stateful_bolt("tally", move || Tally(log.clone())).shuffle_grouping("in");
    let mut local = fed(builder, Config::new());
    [1, 1, 2, !2, 13].into_iter().for_each(|number| local.feed("in", values![number]));
    assert_eq!(restored.take(), [("1".to_owned(), (2, 1.into()))]);
    assert_eq!((local.acked("in"), local.failed("in")), (each([1, 1, 2, !2]), each([13])));
}

struct Run {
    crew: Crew,
    verdicts: Log<(i64, bool)>,
    restored: Log<(String, (u64, Value))>,
}

/// Emits `values`, with their positions as ids, and then waits or finishes.
fn run(values: Vec<Value>, finishes: bool, workers: usize, options: impl Fn() -> Options) -> Run {
    run_with_timeout(PATIENCE, values, finishes, workers, options)
}

fn run_with_timeout(
    timeout: std::time::Duration,
    values: Vec<Value>,
    finishes: bool,
    workers: usize,
    options: impl Fn() -> Options,
) -> Run {
    let (verdicts, restored) = (Log::new(), Log::new());
    let topology = || {
        let (mut builder, mut values, log) = (TopologyBuilder::new(), (0..).zip(values.clone()), restored.clone());
        let next = move |out: &mut SpoutCollector<i64>| {
            match values.next() {
                Some((id, value)) => _ = out.emit(values![value], Some(id))?,
                None if finishes => out.finish(),
                None => {}
            }
            Ok(())
        };
        builder.spout("in", emitting(&verdicts, next)).max_pending(150);
        builder.stateful_bolt("tally", move || Tally(log.clone())).parallelism(3).fields_grouping("in", ["x"]);
        patient(builder, Config::new().with("topology.message.timeout.secs", timeout.as_secs()))
    };
    Run { crew: Crew::with(workers, options, topology), verdicts, restored }
}

/// Finishes the run that a folder holds, and returns the state that it had.
fn last_state(folder: &Path) -> BTreeMap<String, (u64, Value)> {
    let Run { mut crew, restored, .. } = run(Vec::new(), true, 1, durable(folder, PATIENCE, 2));
    assert!(crew.wait().unwrap().finished);
    let (restored, mut state) = (restored.take(), BTreeMap::new());
    for (key, value) in restored {
        assert!(state.insert(key.clone(), value).is_none(), "two tasks have {key}");
    }
    state
}

#[test]
fn acks_wait_for_the_checkpoint_without_timing_out_and_a_stop_keeps_the_state() {
    let start = |workers| {
        let (folder, values) = (tempfile::tempdir().unwrap(), [0, 1, 1, 2].map(Value::from).into());
        let run = run_with_timeout(2 * SECOND, values, false, workers, durable(folder.path(), PATIENCE, 1));
        wait_until("the bolt has acked", || run.crew.stats("tally").acked == 4);
        (folder, run)
    };
    let runs = [1, 3].map(start);
    // Nothing is to happen, for longer than the timeout.
    std::thread::sleep(3 * SECOND);
    for (folder, Run { mut crew, verdicts, .. }) in runs {
        assert_eq!((verdicts.len(), crew.worker(0).status().checkpoint), (0, None));
        crew.stop();
        assert_eq!((crew.stats("in").acked, last_state(folder.path())["1"].0), (4, 2));
    }
}

#[test]
fn the_end_of_input_does_not_wait_for_the_checkpoint_interval() {
    for workers in [1, 4] {
        let folder = tempfile::tempdir().unwrap();
        let mut run = run(vec![1.into()], true, workers, durable(folder.path(), 100 * PATIENCE, 1));
        assert!(run.crew.wait().unwrap().finished);
        assert_eq!(run.verdicts.take(), [(0, true)]);
    }
}

#[test]
fn a_spout_at_its_pending_limit_does_not_wait_for_the_checkpoint_interval() {
    let (folder, values) = (tempfile::tempdir().unwrap(), (100..500).map(Value::from).collect());
    let mut run = run(values, false, 1, durable(folder.path(), 100 * PATIENCE, 1));
    // The last ones do not reach the limit of 150.
    wait_until("all but the last are acked", || run.verdicts.len() > 250 && run.crew.stats("tally").acked == 400);
    run.crew.stop();
    assert_eq!(last_state(folder.path()).len(), 400);
}

#[test]
fn no_acked_update_is_lost_in_any_abort_on_any_number_of_workers() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let mut unacked: Vec<i64> = (100..1600).collect();
    for round in 0.. {
        let (workers, options) = (1 + round % 4, durable(folder.path(), 10 * MILLISECOND, 1 + round % 3));
        let keys = unacked.iter().map(|&key| key.into()).collect();
        let Run { mut crew, verdicts, .. } = run(keys, false, workers, options);
        let enough = random.usize(1..400).min(unacked.len());
        wait_until("some tuples are acked", || verdicts.len() >= enough);
        std::thread::sleep(random.u32(..60) * MILLISECOND);
        crew.worker(random.usize(..workers)).abort();
        crew.wait().unwrap_err();
        verdicts.take().into_iter().filter(|&(_, is_ack)| is_ack).for_each(|(id, _)| unacked[id as usize] = 0);
        unacked.retain(|&key| key != 0);
        if unacked.is_empty() {
            break;
        }
    }
    assert_eq!(last_state(folder.path()).len(), 1500);
}

#[test]
fn state_on_disk_is_counted_deleted_and_restored() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(2));
    let mut wanted = BTreeMap::<String, (u64, Value)>::new();
    let limited = |memory: bool| {
        let (options, spill) = (durable(folder.path(), 10 * MILLISECOND, 2), folder.path().join("spill"));
        move || Options { memory: memory.then(|| Memory { bytes: 0, folder: spill.clone() }), ..options() }
    };
    for has_limit in [true, false, true, true] {
        let number = |_| if random.u8(..5) == 0 { !random.i64(20..60) } else { random.i64(20..60) };
        let numbers: Vec<i64> = (0..140).map(number).collect();
        let Run { mut crew, verdicts, restored } =
            run(numbers.iter().map(|&it| it.into()).collect(), false, 1, limited(has_limit));
        wait_until("all are acked", || verdicts.len() == numbers.len());
        crew.stop();
        assert_eq!(restored.take().into_iter().collect::<BTreeMap<_, _>>(), wanted);
        for number in numbers {
            match number {
                ..0 => _ = wanted.remove(&(!number).to_string()),
                _ => wanted.entry(number.to_string()).or_insert((0, number.into())).0 += 1,
            }
        }
    }
    assert!(folder.path().join("spill").exists());
    assert_eq!(last_state(folder.path()), wanted);
}

/// Logs each hook with its txid. The number 13 fails.
struct Hooked(Log<(&'static str, i64)>);

impl StatefulBolt for Hooked {
    type Key = i64;
    type Value = ();

    fn execute(&mut self, input: &Tuple, state: &mut KeyValueState<i64, ()>, _: &mut BasicCollector) -> Result {
        state.put(input.get(0)?, ());
        if input.get::<i64>(0)? == 13 { Err(Failed.into()) } else { Ok(()) }
    }

    fn before_checkpoint(&mut self, txid: i64, state: &KeyValueState<i64, ()>) -> Result {
        assert_eq!(Vec::from_iter(state.iter().map(|(key, ())| *key)), [1]);
        self.0.push(("before", txid));
        Ok(())
    }

    fn after_checkpoint(&mut self, txid: i64) -> Result {
        self.0.push(("after", txid));
        Ok(())
    }

    fn before_rollback(&mut self) {
        self.0.push(("rollback", 0));
    }
}

#[test]
fn the_hooks_come_before_a_rollback_and_on_both_sides_of_a_checkpoint() {
    for (interval, expected) in
        [(PATIENCE, &["rollback", "before"][..]), (MILLISECOND, &["rollback", "before", "after"])]
    {
        let (folder, mut builder, hooks) = (tempfile::tempdir().unwrap(), TopologyBuilder::new(), Log::new());
        let (mut numbers, log) = ([13, 1].into_iter(), hooks.clone());
        let next =
            move |out: &mut SpoutCollector<i64>| numbers.try_for_each(|n| out.emit(values![n], Some(n)).map(drop));
        builder.spout("in", emitting(&Log::new(), next));
        builder.stateful_bolt("hooked", move || Hooked(log.clone())).shuffle_grouping("in");
        let _running = start(builder, Config::new(), durable(folder.path(), interval, 1)());
        wait_until("the hooks are called", || hooks.len() >= expected.len());
        std::thread::sleep(100 * MILLISECOND);
        let (names, txids): (Vec<_>, Vec<_>) = hooks.take().into_iter().unzip();
        assert_eq!(names, expected);
        assert!(txids[1..].iter().all(|&txid| txid > 0 && txid == txids[1]), "{txids:?}");
    }
}

fn every_kind() -> Vec<Value> {
    let json = serde_json::json!([null, true, 7, 0.1, "杭州", [1, [2]], {"a": null}]);
    let mut values = serde_json::from_value::<Vec<Value>>(json).unwrap();
    values.extend([Value::Decimal("12.30".into()), Value::from(&b"\xff"[..])]);
    values
}

/// A checkpoint of version 1: `every_kind` twice, and the number 2, which was deleted by a later run.
const FIXTURE: &str = "state-1";

#[test]
fn stored_state_still_opens_and_keys_go_to_the_same_tasks_in_any_worker() {
    let folder = fixture(FIXTURE);
    for (workers, threads) in [(2, 2), (1, 3), (4, 1), (3, 2)] {
        let mut run = run(every_kind(), false, workers, durable(folder.path(), 10 * MILLISECOND, threads));
        wait_until("all is acked", || run.verdicts.len() == every_kind().len());
        run.crew.stop();
        assert_eq!(run.restored.len(), every_kind().len());
    }
    let expected = every_kind().into_iter().map(|value| (value.to_string(), (2 + 4, value)));
    assert_eq!(last_state(folder.path()), expected.collect());
}

struct OtherTypes;

impl StatefulBolt for OtherTypes {
    type Key = String;
    type Value = String;

    fn execute(&mut self, _: &Tuple, _: &mut KeyValueState<String, String>, _: &mut BasicCollector) -> Result {
        Ok(())
    }
}

#[test]
fn other_types_or_another_number_of_tasks_are_refused_and_the_state_is_kept() {
    let folder = fixture(FIXTURE);
    for (tasks, expected) in
        [(4, r#"the state of "state of tally" was"#), (3, r#"bolt "tally": the stored state does not fit"#)]
    {
        let mut builder = builder();
        builder.stateful_bolt("tally", || OtherTypes).parallelism(tasks).shuffle_grouping("in");
        let graph = builder.build("test", Config::new()).unwrap().into_graph().unwrap();
        let error = Job::start(graph, durable(folder.path(), SECOND, 1)()).and_then(Job::wait).unwrap_err();
        assert!(error.message.contains(expected), "{error}");
    }
    assert_eq!(last_state(folder.path()).len(), every_kind().len());
}
