//! Ticks, watermarks, idleness and timers.

use std::sync::Arc;
use std::time::Duration;

use downpour_engine::dead_letter::Kind;
use downpour_engine::operator::ThreadId;
use downpour_engine::state::{Grouping, KeyGroup, State, Timers};
use downpour_engine::time::{self, Clocks, Mark, Tick};
use downpour_engine::{Context, Graph, Job, Operator, Options};
use parking_lot::Mutex;

use crate::support::*;

const BRIEF: Duration = Duration::from_millis(30);

/// Each thread's restored clocks and ticks.
type Seen = Arc<Mutex<Vec<(Clocks, Vec<Tick>)>>>;

struct Watcher(ThreadId, Seen);

impl Operator<Vec<(Row, i64)>, Vec<()>> for Watcher {
    fn accept(&mut self, _: usize, _: Vec<(Row, i64)>, context: &mut Context<'_, Vec<()>>) {
        let (restored, ticks) = &self.1.lock()[self.0.index];
        assert_eq!(*context.clocks(), ticks.last().map_or(*restored, |tick| tick.clocks));
    }

    fn end_epoch(&mut self, tick: &Tick, _: &mut Context<'_, Vec<()>>) {
        self.1.lock()[self.0.index].1.push(*tick);
    }

    fn restored(&mut self, clocks: &Clocks) {
        self.1.lock()[self.0.index].0 = *clocks;
    }
}

fn watch(rig: &Rig, threads: usize) -> (Job, Seen) {
    let seen = Seen::new(Mutex::new(vec![Default::default(); threads]));
    let (mut graph, shared) = (Graph::new("watch"), Arc::clone(&seen));
    let rows = graph.source("orders", Box::new(rig.input.clone()), Some(rig.event_time), || Rows);
    graph.operator("watcher", None, &[rows], move |thread| Watcher(thread, Arc::clone(&shared)));
    (Job::start(graph, rig.options(threads)).unwrap(), seen)
}

#[track_caller]
fn assert_clock_rests_at(job: &Job, time: Option<i64>) {
    wait_until(&format!("the clock is at {time:?}"), || job.handle().status().event_time == time);
    assert_eq!(settled(|| job.handle().status().event_time), time);
}

#[test]
fn every_thread_sees_the_same_ticks_and_clocks_never_go_back() {
    let rig = Rig::with_orders(200);
    rig.input.complete();
    let started = time::now();
    let (job, seen) = watch(&rig, 4);
    job.wait().unwrap();
    let seen = seen.lock();
    let ticks = &seen[0].1[..=seen[0].1.iter().position(|tick| tick.end).unwrap()];
    for (_, other) in seen.iter() {
        assert_eq!(format!("{:?}", &other[..ticks.len()]), format!("{ticks:?}"));
        assert_eq!(other.iter().filter(|tick| tick.end).count(), 1);
    }
    assert!(ticks.iter().map(|tick| tick.epoch).eq(0..ticks.len() as u64));
    assert!(ticks.is_sorted_by_key(|tick| tick.clocks.event) && ticks.is_sorted_by_key(|tick| tick.clocks.wall));
    let last = ticks.last().unwrap();
    assert_eq!((last.clocks.event, last.cut, last.latest_event), (Mark::END, true, 1999));
    assert!(started <= ticks[0].clocks.wall && last.clocks.wall <= time::now());
}

#[test]
fn the_clocks_and_the_latest_event_survive_a_restart() {
    let mut rig = Rig::default();
    rig.event_time.delay_ms = 50;
    rig.input.add_times(0, &[1000]);
    // Its first row is behind the clock, which lifts this partition's watermark past anything that it has brought.
    let (job, _) = watch(&rig, 2);
    assert_clock_rests_at(&job, Some(950));
    rig.input.add_times(1, &[10]);
    rig.wait_for_checkpoint();
    job.handle().stop();
    job.wait().unwrap();
    let stored = rig.disk.manifest().clocks;
    rig.input.complete();
    for ends in [1, 0] {
        let (job, seen) = watch(&rig, 3);
        job.wait().unwrap();
        let (restored, ticks) = &seen.lock()[2];
        assert_eq!(restored.event, if ends == 1 { stored.event } else { Mark::END });
        assert!(ticks.iter().all(|tick| tick.latest_event == 1000 && tick.clocks.event >= stored.event), "{ticks:?}");
        assert!(ticks[0].clocks.wall > stored.wall);
        assert_eq!(ticks.iter().filter(|tick| tick.end).count(), ends);
    }
}

#[test]
fn the_clock_is_the_least_watermark_and_rows_are_late_by_their_own() {
    let mut rig = Rig::default();
    rig.event_time.delay_ms = 10;
    rig.input.add_times(0, &[50, 910]);
    rig.input.add_times(0, &[60]);
    rig.input.add_times(1, &[20]);
    let job = rig.start(2);
    assert_clock_rests_at(&job, Some(10));
    rig.input.add_times(1, &[70, 310]);
    assert_clock_rests_at(&job, Some(300));
    rig.wait_for_checkpoint();
    wait_until("the first window is published", || rig.output.published() == [(100, 0, 3)]);
    let letters: Vec<_> = rig.disk.dead_letters().into_iter().map(|letter| (letter.kind, letter.record)).collect();
    assert_eq!(letters, [(Kind::Late, "60".into())]);
}

#[test]
fn the_clock_waits_for_a_source_that_is_not_ready() {
    let rig = Rig::default();
    rig.input.script().not_ready = true;
    rig.input.add_times(0, &[500]);
    let job = rig.start(2);
    rig.wait_for_checkpoint();
    assert_clock_rests_at(&job, None);
    rig.input.script().not_ready = false;
    assert_clock_rests_at(&job, Some(500));
}

#[test]
fn a_quiet_partition_goes_idle_and_an_unreachable_one_does_not() {
    let rig = Rig { event_time: event_time(BRIEF), ..Rig::default() };
    for (lane, time) in [(0, 150), (1, 450), (2, 850)] {
        rig.input.add_times(lane, &[time]);
    }
    rig.input.script().lanes.get_mut(&1).unwrap().unreachable = true;
    let job = rig.start(2);
    assert_clock_rests_at(&job, None);
    rig.input.script().lanes.get_mut(&1).unwrap().unreachable = false;
    assert_clock_rests_at(&job, Some(850));
    // One that comes back, or is new, starts at the job's clock.
    rig.input.add_times(0, &[160, 860]);
    rig.input.add_times(3, &[170]);
    assert_clock_rests_at(&job, Some(860));
    rig.input.complete();
    assert_eq!(job.wait().unwrap().ledger.late, 2);
    assert_eq!(rig.output.published(), [(200, 0, 1), (500, 0, 1), (900, 0, 2)]);
}

#[test]
fn a_source_without_partitions_holds_the_clock_as_a_quiet_one_would() {
    for (timeout, clock) in [(Duration::MAX, None), (BRIEF, Some(500))] {
        let rig = Rig::default();
        rig.input.add_times(0, &[500]);
        let mut graph = rig.graph();
        graph.source("empty", Box::new(Input::default()), Some(event_time(timeout)), || Rows);
        let job = Job::start(graph, rig.options(2)).unwrap();
        rig.wait_for_checkpoint();
        assert_clock_rests_at(&job, clock);
    }
}

#[test]
fn a_row_far_in_the_future_is_kept_and_reported_but_does_not_move_the_clock() {
    let (rig, future) = (Rig::default(), (time::now() + 8 * 3_600_000) / 100 * 100);
    rig.input.add_times(0, &[10, future]);
    rig.input.add_times(0, &[20, future]);
    let job = rig.start(2);
    assert_clock_rests_at(&job, Some(20));
    rig.input.complete();
    rig.check(job.wait().unwrap());
    let notices = rig.notices.lock();
    assert!(matches!(&notices[..], [notice] if notice.contains("lane 0 has a row stamped 8.0 hours")), "{notices:?}");
}

/// Sends each row's time, and the wall clock, once the wall clock has reached it.
struct Alarm(Timers);

impl Operator<Vec<(Row, i64)>, Vec<(i64, i64)>> for Alarm {
    fn accept(&mut self, _: usize, rows: Vec<(Row, i64)>, _: &mut Context<'_, Vec<(i64, i64)>>) {
        rows.iter().for_each(|(row, _)| self.0.set(row.time, b""));
    }

    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, Vec<(i64, i64)>>) {
        while let Some((time, _)) = self.0.pop_due(tick.clocks.wall) {
            context.send(vec![(time, tick.clocks.wall)]);
        }
        self.0.next().into_iter().for_each(|time| context.wake_at(time));
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.0);
    }
}

fn alarms(rig: &Rig, output: &Output<(i64, i64)>, options: Options) -> Job {
    let mut graph = Graph::new("alarms");
    let rows = graph.source("orders", Box::new(rig.input.clone()), None, || Rows);
    let rung = graph
        .operator("totals", Some("timers".into()), &[rows], |_| Alarm(Timers::new(Grouping::Fixed(KeyGroup(700)))));
    graph.sink("rung", rung, output.sink());
    Job::start(graph, options).unwrap()
}

#[test]
fn timers_fire_on_the_wall_clock_without_input_and_after_a_restart() {
    let (rig, output, now) = (Rig::default(), Output::default(), time::now());
    let times = [now + 40, now + 80, now + 400];
    rig.input.add_times(0, &times);
    let job = alarms(&rig, &output, rig.options(1));
    // Only a checkpoint publishes, so this shows that firing alone brings one about.
    wait_until("two have fired", || output.published().len() >= 2);
    drop(job);
    let _job = alarms(&rig, &output, rig.options(3));
    wait_until("all have fired", || output.published().len() == 3);
    assert!(output.published().iter().zip(times).all(|(&(time, wall), set)| time == set && wall >= time));
}

#[test]
fn a_timer_left_at_the_end_does_not_keep_a_staying_job_busy() {
    let (rig, output) = (Rig::default(), Output::default());
    rig.input.add_times(0, &[time::now() + 60]);
    rig.input.complete();
    let job = alarms(&rig, &output, Options { stay: true, ..rig.options(1) });
    wait_until("the job has finished", || job.handle().status().finished);
    let epoch = || job.handle().read("totals", Default::default(), PATIENCE).unwrap().1.epoch;
    let before = epoch();
    std::thread::sleep(Duration::from_millis(120));
    assert_eq!(epoch(), before + 1);
}

/// Sends a heavy piece of output every millisecond.
struct Fountain;

impl Operator<Vec<(Row, i64)>, Vec<[u64; 512]>> for Fountain {
    fn accept(&mut self, _: usize, _: Vec<(Row, i64)>, _: &mut Context<'_, Vec<[u64; 512]>>) {}

    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, Vec<[u64; 512]>>) {
        context.send(vec![[0; 512]; 1024]);
        context.wake_at(tick.clocks.wall + 1);
    }
}

#[test]
fn timers_wait_for_a_blocked_sink() {
    let (mut graph, output) = (Graph::new("fountain"), Output::default());
    let rows = graph.source("orders", Box::new(Input::default()), None, || Rows);
    let heavy = graph.operator("fountain", None, &[rows], |_| Fountain);
    graph.sink("basin", heavy, output.sink());
    output.set_blocked(true);
    let job = Job::start(graph, Options { threads: 1, ..Options::default() }).unwrap();
    let pieces = || job.handle().status().ledger.written / 1024;
    wait_until("32 MiB wait", || pieces() >= 8);
    let waiting = settled(pieces);
    output.set_blocked(false);
    assert!(waiting <= 12, "{waiting} pieces of 4 MiB");
    wait_until("timers fire again", || pieces() > waiting);
}
