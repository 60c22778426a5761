//! Many emits that are anchored to many tuples.

use crate::support::*;

const WINDOW: i64 = 40;

/// Emits each tuple of the window.
struct Each;

impl WindowedBolt for Each {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["x"]);
    }

    fn execute(&mut self, window: &TupleWindow, out: &mut BasicCollector) -> Result {
        window.tuples.iter().try_for_each(|tuple| out.emit(tuple.values().clone()).map(drop))
    }
}

/// Adds windows in a row after `in`, of which the last is `w0`.
fn add_windows(builder: &mut TopologyBuilder, count: usize, length: i64) {
    for index in 0..count {
        let from = if index + 1 == count { "in".into() } else { format!("w{}", index + 1) };
        let window = Window::tumbling(length as usize);
        builder.windowed_bolt(&format!("w{index}"), window, || Each).shuffle_grouping(&*from);
    }
}

/// Sends one window through so many windowed bolts, and settles all that comes out but the last tuple.
fn all_but_the_last(windows: usize) -> (Local, Tuple, Collector) {
    let (mut builder, kept) = (builder(), Log::new());
    add_windows(&mut builder, windows, WINDOW);
    builder.bolt("end", keeper(&kept)).shuffle_grouping("w0");
    let mut local = fed(builder, Config::new());
    (0..WINDOW).for_each(|number| local.feed("in", values![number]));
    local.advance(MILLISECOND);
    let mut tuples = kept.take();
    let (last, out) = tuples.pop().unwrap();
    tuples.into_iter().for_each(|(tuple, mut out)| out.ack(tuple));
    assert_eq!(after(&mut local, MILLISECOND), (0, 0));
    (local, last, out)
}

/// How many were acked, and how many failed.
fn after(local: &mut Local, time: std::time::Duration) -> (i64, i64) {
    local.advance(time);
    (local.acked("in").len() as i64, local.failed("in").len() as i64)
}

#[test]
fn the_last_emit_decides_for_the_whole_window() {
    for windows in 1..=3 {
        let (mut local, last, mut out) = all_but_the_last(windows);
        out.ack(last);
        assert_eq!(after(&mut local, MILLISECOND), (WINDOW, 0));
        assert_eq!(local.stats("w0").acked, WINDOW as u64);

        let (mut local, last, mut out) = all_but_the_last(windows);
        out.fail(last);
        assert_eq!(after(&mut local, MILLISECOND), (0, WINDOW));
    }
}

#[test]
fn a_lost_emit_times_the_window_out_unless_its_timeout_is_reset() {
    for windows in 1..=3 {
        let (mut local, last, mut out) = all_but_the_last(windows);
        for _ in 0..5 {
            assert_eq!(after(&mut local, 29 * SECOND), (0, 0));
            out.reset_timeout(&last);
        }
        out.ack(last);
        assert_eq!(after(&mut local, MILLISECOND), (WINDOW, 0));

        let (mut local, last, mut out) = all_but_the_last(windows);
        assert_eq!(after(&mut local, 29 * SECOND), (0, 0));
        assert_eq!(after(&mut local, 9 * SECOND), (0, WINDOW));
        out.ack(last);
        assert_eq!(after(&mut local, 100 * SECOND), (0, 0));
    }
}

#[test]
fn emits_that_wait_for_a_blocked_bolt_keep_their_window_from_timing_out_in_any_worker() {
    let start = |workers| {
        let (gate, verdicts) = (Gate::default(), Log::new());
        let crew = Crew::of(workers, || {
            let (mut builder, closed) = (TopologyBuilder::new(), gate.clone());
            builder.spout("in", emitting(&verdicts, numbers(0..WINDOW)));
            add_windows(&mut builder, 2, WINDOW);
            let block = doing(move |input, out| {
                closed.pass();
                out.ack(input);
                Ok(())
            });
            builder.bolt("last", block).shuffle_grouping("w0");
            patient(builder, Config::new().with("topology.message.timeout.secs", 3))
        });
        (gate, crew)
    };
    let crews = [1, 2, 4].map(start);
    std::thread::sleep(5 * SECOND);
    for (gate, mut crew) in crews {
        gate.open();
        crew.wait().unwrap();
        assert_eq!((crew.stats("in").acked, crew.stats("in").failed), (WINDOW as u64, 0));
    }
}

/// Were each emit to name each tree, these would take 160 GB.
#[test]
fn a_large_window_can_emit_a_tuple_for_each_that_it_holds() {
    let (length, mut builder, verdicts) = (100_000, TopologyBuilder::new(), Log::new());
    builder.spout("in", emitting(&verdicts, numbers(0..length)));
    add_windows(&mut builder, 1, length);
    builder.basic_bolt("end", || Pass).shuffle_grouping("w0");
    let (job, handle) = start(builder, Config::new(), threads(2));
    job.wait().unwrap();
    assert_eq!(handle.stats("end").unwrap().executed, length as u64);
    assert_eq!(verdicts.take().into_iter().filter(|&(_, is_ack)| is_ack).count(), length as usize);
}
