//! Windowed bolts.

use std::time::Duration;

use downpour_engine::dead_letter::Kind;

use crate::support::*;

/// Emits each window as `start..end all +new -expired`. Errs at the value 13, and fails at 14.
struct Show;

impl WindowedBolt for Show {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["x"]);
    }

    fn execute(&mut self, window: &TupleWindow, out: &mut BasicCollector) -> Result {
        let numbers = |tuples: &[Tuple]| tuples.iter().map(|tuple| tuple.get(0)).collect::<Result<Vec<i64>>>();
        let (all, new, expired) = (numbers(window.tuples)?, numbers(window.new)?, numbers(window.expired)?);
        if all.contains(&13) || all.contains(&14) {
            return Err(if all.contains(&13) { "unlucky".into() } else { Failed.into() });
        }
        let span = window.start.map(|start| format!("{start}..{} ", window.end)).unwrap_or_default();
        out.emit(values![format!("{span}{all:?} +{new:?} -{expired:?}")]).map(drop)
    }
}

fn windowed(window: Window) -> Local {
    let mut builder = builder();
    builder.windowed_bolt("w", window, || Show).shuffle_grouping("in");
    fed(builder, Config::new())
}

fn feed(local: &mut Local, numbers: impl IntoIterator<Item = i64>) {
    numbers.into_iter().for_each(|number| local.feed("in", values![number]));
}

fn after(local: &mut Local, time: Duration) -> Vec<String> {
    local.advance(time);
    local.emitted("w").iter().map(|values| values[0].to_string()).collect()
}

const NOW: Duration = Duration::ZERO;
const NONE: [&str; 0] = [];

#[test]
fn windows_of_counts_fire_partly_filled_and_ack_what_leaves() {
    let mut local = windowed(Window::sliding(3, 2));
    feed(&mut local, 1..=5);
    assert_eq!(after(&mut local, NOW), ["[1, 2] +[1, 2] -[]", "[2, 3, 4] +[3, 4] -[1]"]);
    assert_eq!(local.acked("in"), each(1..=3));
    local.finish().unwrap();
    assert_eq!((after(&mut local, NOW), local.acked("in")), (vec!["[4, 5] +[5] -[2, 3]".into()], each(4..=5)));

    let mut local = windowed(Window::sliding(2, 1));
    feed(&mut local, 1..=3);
    assert_eq!(after(&mut local, NOW), ["[1] +[1] -[]", "[1, 2] +[2] -[]", "[2, 3] +[3] -[1]"]);

    let mut local = windowed(Window::sliding(1, 3));
    feed(&mut local, 1..=6);
    assert_eq!(after(&mut local, NOW), ["[3] +[3] -[]", "[6] +[6] -[3]"]);
}

#[test]
fn windows_of_time_follow_the_clock_and_empty_ones_do_not_fire() {
    let mut local = windowed(Window::sliding(10 * SECOND, 5 * SECOND));
    feed(&mut local, [1]);
    assert_eq!(after(&mut local, 5 * SECOND - MILLISECOND), NONE);
    assert_eq!(after(&mut local, MILLISECOND), ["-5000..5000 [1] +[1] -[]"]);
    feed(&mut local, [2]);
    assert_eq!(after(&mut local, 57 * SECOND), ["0..10000 [1, 2] +[2] -[]", "5000..15000 [2] +[] -[1]"]);
    assert_eq!(local.acked("in"), each(1..=2));
    feed(&mut local, [3]);
    local.finish().unwrap();
    assert_eq!(after(&mut local, NOW), ["55000..65000 [3] +[3] -[2]", "60000..70000 [3] +[] -[]"]);
}

#[test]
fn counts_and_times_mix() {
    let mut local = windowed(Window::sliding(2, 5 * SECOND));
    feed(&mut local, 1..=3);
    assert_eq!(after(&mut local, 10 * SECOND), ["[2, 3] +[2, 3] -[]", "[2, 3] +[] -[]"]);

    let mut local = windowed(Window::sliding(5 * SECOND, 1));
    feed(&mut local, [1]);
    local.advance(4 * SECOND);
    feed(&mut local, [2]);
    local.advance(SECOND);
    assert_eq!(local.acked("in"), each([1]));
    feed(&mut local, [3]);
    assert_eq!(
        after(&mut local, NOW),
        ["-5000..0 [1] +[1] -[]", "-1000..4000 [1, 2] +[2] -[]", "0..5000 [2, 3] +[3] -[1]"]
    );
}

#[test]
fn windows_are_per_task_and_emits_are_anchored_to_all_of_one() {
    let (mut builder, kept) = (builder(), Log::new());
    builder.windowed_bolt("w", Window::tumbling(2), || Show).parallelism(2).fields_grouping("in", ["x"]);
    builder.bolt("b", keeper(&kept)).shuffle_grouping("w");
    let mut local = fed(builder, Config::new());
    feed(&mut local, 1..=3);
    assert_eq!(after(&mut local, NOW), ["[1, 3] +[1, 3] -[]"]);
    kept.take().into_iter().for_each(|(tuple, mut out)| out.fail(tuple));
    local.advance(1000 * SECOND);
    let mut failed = local.failed("in");
    failed.sort_by_key(Values::to_string);
    assert_eq!((failed, local.acked("in")), (each([1, 3]), vec![]), "2 is still in its window, and has not timed out");
}

fn event_time(length: u32, slide: u32) -> Window {
    Window::sliding(length * MILLISECOND, slide * MILLISECOND).timestamp_field("x")
}

#[test]
fn a_window_in_event_time_includes_its_end_and_fires_when_the_watermark_reaches_it() {
    let mut local = windowed(event_time(20, 10).lag(5 * MILLISECOND));
    feed(&mut local, [21, 10, -1, 11, 24]);
    assert_eq!(after(&mut local, SECOND - MILLISECOND), NONE);
    assert_eq!(after(&mut local, MILLISECOND), ["-20..0 [-1] +[-1] -[]", "-10..10 [-1, 10] +[10] -[]"]);
    feed(&mut local, [19, 25]);
    assert_eq!(after(&mut local, SECOND), ["0..20 [10, 11, 19] +[11, 19] -[-1]"]);
    feed(&mut local, [i64::MAX / 2]);
    assert_eq!(
        after(&mut local, SECOND),
        ["10..30 [11, 19, 21, 24, 25] +[21, 24, 25] -[10]", "20..40 [21, 24, 25] +[] -[11, 19]"]
    );
    feed(&mut local, [i64::MAX, i64::MIN]);
    local.finish().unwrap();
    assert_eq!(local.acked("in").len(), 10);
}

#[test]
fn the_watermark_waits_for_every_input_stream_and_follows_the_slowest() {
    let mut builder = builder();
    let bolt = builder.windowed_bolt("w", event_time(10, 10).watermark_interval(MILLISECOND), || Show);
    bolt.shuffle_grouping("in").shuffle_grouping(("in", "side"));
    let mut local = fed(builder, Config::new());
    feed(&mut local, [1, 15, 50]);
    assert_eq!(after(&mut local, SECOND), NONE);
    local.feed(("in", "side"), values![12]);
    assert_eq!(after(&mut local, MILLISECOND), ["0..10 [1] +[1] -[]"]);
}

#[test]
fn a_late_tuple_is_acked_and_goes_to_the_late_stream_or_the_dead_letters() {
    for has_stream in [true, false] {
        let mut local = windowed(if has_stream { event_time(10, 10).late_stream("late") } else { event_time(10, 10) });
        feed(&mut local, [20]);
        local.advance(SECOND);
        // The second is not behind the watermark, but its only window has fired.
        feed(&mut local, [19, 20]);
        assert_eq!(local.acked("in"), each([20, 19, 20]));
        if has_stream {
            assert_eq!(local.emitted(("w", "late")), each([vec![19], vec![20]]));
        }
        let late = local.dead_letters().iter().filter(|letter| letter.kind == Kind::Late);
        assert_eq!(late.count(), if has_stream { 0 } else { 2 });
    }
}

#[test]
fn windows_of_counts_in_event_time_take_tuples_in_the_order_of_their_times() {
    let mut local = windowed(Window::tumbling(2).timestamp_field("x"));
    feed(&mut local, [4, 1, 3, 2]);
    local.feed("in", values!["no time"]);
    assert_eq!(after(&mut local, SECOND), ["[1, 2] +[1, 2] -[]", "[3, 4] +[3, 4] -[1, 2]"]);
    assert_eq!(local.dead_letters()[0].reason, r#"field "x" from "in" is Text("no time"), not i64"#);
}

#[test]
fn an_error_fails_the_whole_window_and_a_third_crash_gives_it_up() {
    let mut local = windowed(Window::tumbling(2));
    feed(&mut local, [1, 14, 13, 13, 13, 13]);
    assert_eq!((local.failed("in"), local.dead_letters().len()), (each([1, 14, 13, 13, 13, 13]), 0));
    feed(&mut local, [13, 2]);
    assert_eq!((local.failed("in"), local.acked("in"), local.dead_letters().len()), (each([2]), each([13]), 1));
}

#[test]
fn a_window_that_cannot_work_is_refused_and_storms_keys_override_its_shape() {
    let pending = Config::new().with("topology.max.spout.pending", 10);
    for (window, config, expected) in [
        (Window::tumbling(16 * SECOND), Config::new(), "come to 32s, but tuples time out in 30s"),
        (Window::sliding(8, 3), pending.clone(), "come to 11 tuples, but 10 may be pending"),
        (Window::tumbling(2), pending.with("topology.bolts.window.length.count", 20), "come to 22 tuples"),
        (Window::tumbling(0), Config::new(), "at least one tuple or millisecond"),
        (Window::tumbling(1).timestamp_field("t"), Config::new(), r#""in" emits no timestamp field "t""#),
        (Window::tumbling(1).late_stream("late"), Config::new(), "needs a timestamp field"),
    ] {
        let mut builder = builder();
        builder.windowed_bolt("w", window, || Show).shuffle_grouping("in");
        let message = builder.build("test", config).err().expect(expected).message;
        assert!(message.starts_with(r#"bolt "w": "#) && message.contains(expected), "{message}");
    }
}
