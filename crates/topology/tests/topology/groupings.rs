//! Who gets a tuple, and what an emit returns.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use crate::support::*;

/// For each tuple, the indexes of the tasks out of `tasks` that executed it. The emit must have named the same.
fn receivers(grouping: Grouping, tasks: usize, tuples: Vec<Values>) -> Vec<Vec<usize>> {
    let stream = if tuples[0].len() == 1 { DEFAULT_STREAM } else { "pairs" };
    let (mut builder, named, seen) = (TopologyBuilder::new(), Log::new(), Log::new());
    let (mut waiting, naming, seeing) = (tuples.clone().into_iter(), named.clone(), seen.clone());
    let next = move |out: &mut SpoutCollector<i64>| {
        let first = out.context().tasks_of("b").start;
        let tasks = out.emit_on(stream, waiting.next().unwrap(), None)?;
        naming.push(tasks.iter().map(|task| (task - first) as usize).collect::<Vec<_>>());
        Ok(())
    };
    builder.spout("in", emitting(&Log::new(), next));
    let see = doing(move |_, out| {
        seeing.push(out.context().task_index());
        Ok(())
    });
    builder.bolt("b", see).parallelism(tasks).grouping(("in", stream), grouping);
    local(builder, Config::new()).advance((tuples.len() as u32 - 1) * MILLISECOND);
    let named = named.take();
    assert_eq!((named.len(), named.concat()), (tuples.len(), seen.take()));
    named
}

fn shares(receivers: &[Vec<usize>]) -> Vec<usize> {
    let mut shares = BTreeMap::<usize, usize>::new();
    receivers.concat().into_iter().for_each(|task| *shares.entry(task).or_default() += 1);
    shares.into_values().collect()
}

#[test]
fn shuffles_go_round_and_none_is_uniform() {
    for grouping in [Grouping::Shuffle, Grouping::LocalOrShuffle] {
        let receivers = receivers(grouping, 5, each(0..20));
        assert_eq!(shares(&receivers[..5]), [1; 5]);
        assert_eq!(receivers[..15], receivers[5..]);
    }
    let shares = shares(&receivers(Grouping::None, 4, each(0..1000)));
    assert!(shares.len() == 4 && shares.iter().all(|share| (200..300).contains(share)), "{shares:?}");
}

#[test]
fn fields_choose_the_task_that_storm_would() {
    let by = |fields: &[&str]| Grouping::Fields(fields.iter().map(|&field| field.into()).collect());
    let hashes: [(Value, i32); 10] = [
        ("a".into(), 128),
        ("hello".into(), 99_162_353),
        ("张三".into(), 774_920),
        (1.into(), 32),
        (1.5.into(), 1_073_217_567),
        (Value::Null, 31),
        (true.into(), 31 + 1231),
        (false.into(), 31 + 1237),
        (((5i64 << 32) + 3).into(), 31 + 6),
        ("polygenelubricants".into(), -2_147_483_617),
    ];
    for tasks in [4, 101] {
        let expected: Vec<_> = hashes.iter().map(|(_, hash)| vec![hash.rem_euclid(tasks) as usize]).collect();
        assert_eq!(receivers(by(&["x"]), tasks as usize, each(hashes.iter().map(|(value, _)| value))), expected);
    }
    assert_eq!(receivers(by(&["x", "y"]), 101, vec![values!["a", 1]]), [[3969 % 101]]);
    assert_eq!(receivers(by(&["y", "x"]), 101, vec![values![1, "a"]]), [[3969 % 101]]);
    assert_eq!(receivers(by(&[]), 3, each(0..3)), [[0]; 3]);
}

#[test]
fn a_partial_key_lives_on_two_tasks_evenly() {
    for fields in [vec![], vec!["x".to_owned()]] {
        let receivers = receivers(Grouping::PartialKey(fields), 7, (0..40).map(|y| values!["hot", y]).collect());
        assert_eq!(shares(&receivers), [20, 20]);
    }
    let spread: BTreeSet<_> = receivers(Grouping::PartialKey(vec![]), 7, each(0..100)).into_iter().collect();
    assert_eq!(spread.len(), 7);
    assert_eq!(receivers(Grouping::PartialKey(vec![]), 1, each(0..2)), [[0]; 2]);
}

struct FirstFew(Range<TaskId>);

impl CustomGrouping for FirstFew {
    fn prepare(&mut self, context: &Context, stream: &Stream, targets: Range<TaskId>) {
        assert_eq!((context.component().id(), stream.id()), ("in", DEFAULT_STREAM));
        self.0 = targets;
    }

    fn choose_tasks(&mut self, _: TaskId, values: &[Value]) -> Vec<TaskId> {
        (self.0.start..).take(usize::from_value(&values[0]).unwrap()).collect()
    }
}

#[test]
fn all_global_and_custom() {
    assert_eq!(receivers(Grouping::All, 3, each(0..2)), [[0, 1, 2]; 2]);
    assert_eq!(receivers(Grouping::Global, 3, each(0..4)), [[0]; 4]);
    let custom = Grouping::Custom(Arc::new(|| Box::new(FirstFew(0..0))));
    assert_eq!(receivers(custom, 3, each(0..3)), [vec![], vec![0], vec![0, 1]]);
}

#[test]
fn a_custom_grouping_may_choose_only_its_targets() {
    let mut builder = TopologyBuilder::new();
    builder.spout("in", emitting(&Log::new(), numbers(3..4)));
    builder.basic_bolt("b", || Pass).parallelism(2).custom_grouping("in", || FirstFew(0..0));
    let mut local = local(builder, Config::new());
    local.advance(MILLISECOND);
    assert!(local.stats("in").errors[0].ends_with("chose task 4, not in 2..4") && local.stats("b").executed == 0);
}

#[test]
fn an_emit_is_checked_against_the_streams_and_their_subscribers() {
    let (mut builder, kept, direct) = (builder(), Log::new(), Log::new());
    builder.bolt("a", keeper(&kept)).shuffle_grouping("in");
    builder.bolt("direct", keeper(&direct)).parallelism(2).direct_grouping("a");
    builder.basic_bolt("plain", || Pass).shuffle_grouping(("a", "side"));
    builder.bolt("unheard", keeper(&kept)).shuffle_grouping("in");
    let mut local = fed(builder, Config::new());
    local.feed("in", values![0]);
    let [(_, mut out), (_, mut unheard)] = kept.take().try_into().ok().unwrap();
    let (second, plain) = (out.context().tasks_of("direct").end - 1, out.context().tasks_of("plain").start);

    assert_eq!(out.emit_direct(second, DEFAULT_STREAM, [], values![1]).unwrap(), [second]);
    assert!(out.emit_direct(plain, DEFAULT_STREAM, [], values![2]).unwrap().is_empty());
    assert!(unheard.emit([], values![3]).unwrap().is_empty());
    let refusal = |emit: Result<&[TaskId]>| emit.unwrap_err().to_string();
    assert!(refusal(out.emit([], values![4])).contains("use emit_direct"));
    assert!(refusal(out.emit_direct(plain, "side", [], values![5])).contains("not subscribe with the direct"));
    assert_eq!(refusal(out.emit_on("s", [], values![6])), r#"cannot emit on the stream "s": it is not declared"#);
    assert!(refusal(out.emit_on("side", [], values![7, 7])).contains("there are 2 values"));
    local.advance(MILLISECOND);
    let got: Vec<_> = direct.take().iter().map(|(tuple, out)| (tuple.values().clone(), out.context().task())).collect();
    assert_eq!((got, local.stats("plain").executed), (vec![(values![1], second)], 0));
}

#[test]
fn each_subscription_is_routed_on_its_own_and_a_later_one_replaces_an_earlier() {
    let mut builder = builder();
    builder.basic_bolt("a", || Pass).parallelism(3).all_grouping("in");
    builder.basic_bolt("b", || Pass).parallelism(3).all_grouping("in").global_grouping("in");
    let mut local = fed(builder, Config::new());
    local.feed("in", values![1]);
    assert_eq!((local.emitted("a").len(), local.emitted("b").len()), (3, 1));
    assert_eq!((local.stats("in").emitted, local.stats("in").transferred), (1, 4));
}
