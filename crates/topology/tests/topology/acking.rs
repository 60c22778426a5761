//! Trees, verdicts and timeouts, one rule at a time.

use std::time::Duration;

use crate::support::*;

const NOW: Duration = Duration::ZERO;

/// `in` → `a` → `b`, with both bolts in the test's hands.
struct Chain {
    local: Local,
    a: Log<(Tuple, Collector)>,
    b: Log<(Tuple, Collector)>,
}

impl Chain {
    fn new(config: Config) -> Self {
        let (mut builder, a, b) = (builder(), Log::new(), Log::new());
        builder.bolt("a", keeper(&a)).shuffle_grouping("in");
        builder.bolt("b", keeper(&b)).parallelism(2).all_grouping("a");
        Self { local: fed(builder, config), a, b }
    }

    fn feed(&mut self, number: i64) -> (Tuple, Collector) {
        self.local.feed("in", values![number]);
        self.a.take().remove(0)
    }

    fn after(&mut self, time: Duration) -> (Vec<Values>, Vec<Values>) {
        self.local.advance(time);
        (self.local.acked("in"), self.local.failed("in"))
    }
}

#[test]
fn a_root_is_acked_when_the_last_copy_of_its_last_child_is() {
    let mut chain = Chain::new(Config::new());
    let (root, mut out) = chain.feed(1);
    out.emit([&root], values![0]).unwrap();
    out.emit([&root], values![0]).unwrap();
    out.ack(root);
    chain.after(NOW);
    assert_eq!(chain.b.len(), 4);
    for (child, mut out) in chain.b.take() {
        assert_eq!(chain.after(NOW), (vec![], vec![]));
        out.ack(child);
    }
    assert_eq!(chain.after(100 * SECOND), (each([1]), vec![]));
}

#[test]
fn children_may_be_acked_before_their_parent() {
    let mut chain = Chain::new(Config::new());
    let (root, mut out) = chain.feed(1);
    out.emit([&root], values![0]).unwrap();
    chain.after(NOW);
    ack_all(&chain.b);
    assert_eq!(chain.after(NOW), (vec![], vec![]));
    out.ack(root);
    assert_eq!(chain.after(NOW), (each([1]), vec![]));
}

#[test]
fn an_unanchored_tuple_is_outside_every_tree() {
    let mut chain = Chain::new(Config::new());
    let (root, mut out) = chain.feed(1);
    out.emit([], values![0]).unwrap();
    chain.after(NOW);
    chain.b.take().into_iter().for_each(|(child, mut out)| out.fail(child));
    out.ack(root);
    assert_eq!(chain.after(NOW), (each([1]), vec![]));
}

#[test]
fn failing_a_tuple_fails_all_its_trees_at_once_and_only_once() {
    let mut chain = Chain::new(Config::new());
    let [(one, mut out), (two, _), (three, _)] = [1, 2, 3].map(|number| chain.feed(number));
    out.emit([&one, &two], values![0]).unwrap();
    out.ack(three);
    chain.after(NOW);
    chain.b.take().into_iter().for_each(|(child, mut out)| out.fail(child));
    assert_eq!(chain.after(NOW), (vec![], each([1, 2])));
    // New trees take the failed ones' places, and must not hear their news.
    let fresh = [4, 5].map(|number| chain.feed(number));
    out.fail(one);
    out.ack(two);
    fresh.into_iter().for_each(|(tuple, mut out)| out.ack(tuple));
    assert_eq!(chain.after(100 * SECOND), (each([4, 5]), vec![]));
}

#[test]
fn a_tuple_with_two_anchors_keeps_both_trees_open() {
    let mut chain = Chain::new(Config::new());
    let [(one, mut out), (two, _)] = [1, 2].map(|number| chain.feed(number));
    out.emit([&one, &two], values![0]).unwrap();
    [one, two].into_iter().for_each(|tuple| out.ack(tuple));
    assert_eq!(chain.after(NOW), (vec![], vec![]));
    ack_all(&chain.b);
    assert_eq!(chain.after(NOW), (each([1, 2]), vec![]));
}

#[test]
fn the_other_tuples_of_a_failed_tree_carry_on() {
    let mut chain = Chain::new(Config::new());
    let (root, mut out) = chain.feed(1);
    out.emit([&root], values![0]).unwrap();
    out.fail(root);
    assert_eq!((chain.after(NOW), chain.b.len()), ((vec![], each([1])), 2));
}

#[test]
fn a_basic_bolt_anchors_and_acks_by_itself_and_may_fail_with_an_error_on_record() {
    struct Picky;

    impl BasicBolt for Picky {
        fn declare(&self, declarer: &mut Declarer) {
            Pass.declare(declarer);
        }

        fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> Result {
            if input.get::<i64>(0)? == 3 {
                out.context().report_error("not three");
                return Err(Failed.into());
            }
            Pass.execute(input, out)
        }
    }

    let (mut builder, kept) = (builder(), Log::new());
    builder.basic_bolt("a", || Picky).shuffle_grouping("in");
    builder.bolt("b", keeper(&kept)).shuffle_grouping("a");
    let mut local = fed(builder, Config::new());
    (1..=3).for_each(|number| local.feed("in", values![number]));
    assert_eq!(
        (local.acked("in"), local.failed("in"), local.stats("a").errors),
        (vec![], each([3]), vec!["not three".into()])
    );
    let [(one, mut out), (two, _)] = kept.take().try_into().ok().unwrap();
    out.ack(one);
    out.fail(two);
    local.advance(NOW);
    assert_eq!((local.acked("in"), local.failed("in")), (each([1]), each([2])));
}

#[test]
fn a_verdict_goes_to_the_task_that_emitted() {
    let (mut builder, logs) = (TopologyBuilder::new(), Log::new());
    let own_logs = logs.clone();
    let own_id = |out: &mut SpoutCollector<i64>| {
        let id = out.context().task_index() as i64;
        out.finish();
        out.emit(values![id], Some(id)).map(drop)
    };
    let make = move || {
        let log = Log::new();
        own_logs.push(log.clone());
        emitting(&log, own_id)()
    };
    builder.spout("in", make).parallelism(3);
    builder.basic_bolt("b", || Pass).shuffle_grouping("in");
    local(builder, Config::new()).finish().unwrap();
    let mut heard = Vec::from_iter(logs.take().iter().map(Log::take));
    heard.sort();
    // One instance only declares.
    assert_eq!(heard, [vec![], vec![(0, true)], vec![(1, true)], vec![(2, true)]]);
}

#[test]
fn a_components_own_timeout_and_ackers_have_no_effect() {
    let (mut builder, verdicts) = (TopologyBuilder::new(), Log::new());
    let spout = builder.spout("in", emitting(&verdicts, numbers(0..1)));
    spout.set("topology.message.timeout.secs", 1).set("topology.acker.executors", 0);
    builder.bolt("b", doing(|_, _| Ok(()))).shuffle_grouping("in");
    let mut local = local(builder, Config::new());
    local.advance(29 * SECOND);
    assert_eq!(verdicts.len(), 0);
    local.finish().unwrap();
    assert_eq!(verdicts.take(), [(0, false)]);
}

#[test]
fn a_timeout_comes_after_one_period_and_before_two_and_later_news_is_ignored() {
    for offset in [0, 7, 8, 29] {
        let mut chain = Chain::new(Config::new());
        let first = chain.feed(0);
        chain.after(offset * SECOND);
        let (lost, mut out) = chain.feed(1);
        out.ack(first.0);
        assert_eq!(chain.after(30 * SECOND - MILLISECOND), (each([0]), vec![]));
        assert_eq!(chain.after(8 * SECOND), (vec![], each([1])));
        out.ack(lost);
        assert_eq!(chain.after(100 * SECOND), (vec![], vec![]));
    }
}

#[test]
fn a_timeout_can_be_reset_or_turned_off() {
    let mut chain = Chain::new(Config::new().with("topology.message.timeout.secs", 10));
    let (slow, mut out) = chain.feed(1);
    for _ in 0..5 {
        assert_eq!(chain.after(9 * SECOND), (vec![], vec![]));
        out.reset_timeout(&slow);
    }
    assert_eq!(chain.after(20 * SECOND), (vec![], each([1])));

    let mut chain = Chain::new(Config::new().with("topology.enable.message.timeouts", false));
    drop(chain.feed(1));
    assert_eq!(chain.after(1000 * SECOND), (vec![], vec![]));
}

#[test]
fn with_no_ackers_a_tuple_is_acked_at_once_and_never_failed() {
    let mut chain = Chain::new(Config::new().with("topology.acker.executors", 0).with("topology.max.spout.pending", 1));
    let [(one, mut out), _two] = [1, 2].map(|number| chain.feed(number));
    out.fail(one);
    assert_eq!(chain.after(100 * SECOND), (each([1, 2]), vec![]));
}

#[test]
fn no_receivers_mean_an_ack_no_id_means_no_verdict_and_ids_may_repeat() {
    let (mut builder, verdicts, kept) = (TopologyBuilder::new(), Log::new(), Log::new());
    let next = |out: &mut SpoutCollector<i64>| {
        out.emit_on("side", values![0], Some(1))?;
        out.emit(values![0], None)?;
        out.emit(values![0], Some(2))?;
        out.emit(values![0], Some(2))?;
        assert_eq!(out.pending(), 2);
        out.finish();
        Ok(())
    };
    builder.spout("in", emitting(&verdicts, next));
    builder.bolt("b", keeper(&kept)).shuffle_grouping("in");
    let mut local = local(builder, Config::new());
    assert_eq!(verdicts.take(), [(1, true)]);
    ack_all(&kept);
    local.finish().unwrap();
    assert_eq!(verdicts.take(), [(2, true), (2, true)]);
}

#[test]
fn max_pending_holds_each_task_back_between_calls() {
    let (mut builder, kept) = (TopologyBuilder::new(), Log::new());
    let two_at_once =
        |out: &mut SpoutCollector<i64>| (0..2).try_for_each(|id| out.emit(values![id], Some(id)).map(drop));
    builder.spout("in", emitting(&Log::new(), two_at_once)).parallelism(2).max_pending(3);
    builder.bolt("b", keeper(&kept)).shuffle_grouping("in");
    let mut local = local(builder, Config::new().with("topology.max.spout.pending", 100));
    for _ in 0..2 {
        local.advance(SECOND);
        assert_eq!(kept.len(), 2 * 4);
        ack_all(&kept);
    }
}

#[test]
fn a_cycle_is_one_tree() {
    let mut builder = builder();
    let count_down = doing(|input, out| {
        if let number @ 1.. = input.get::<i64>(0)? {
            out.emit([&input], values![number - 1])?;
        }
        out.ack(input);
        Ok(())
    });
    builder.bolt("down", count_down).shuffle_grouping("in").shuffle_grouping("back");
    builder.basic_bolt("back", || Pass).parallelism(2).all_grouping("down");
    let mut local = fed(builder, Config::new());
    local.feed("in", values![3]);
    assert_eq!((local.acked("in"), local.stats("down").executed), (each([3]), 1 + 2 + 4 + 8));
}
