//! Which input is taken when: backpressure, partitions that run ahead, and tables that load first.

use std::time::Duration;

use downpour_engine::time::{Batches, Tick};
use downpour_engine::{Context, Data, Graph, Guarantee, Job, Operator, Options, Result, Routed, Sink};

use crate::recovery::wait_for_log;
use crate::support::*;

const MIB: usize = 1 << 20;

/// Rows that claim to weigh a mebibyte each.
#[derive(Clone)]
struct Heavy(Vec<i64>);

impl Data for Heavy {
    fn rows(&self) -> usize {
        self.0.len()
    }

    fn bytes(&self) -> usize {
        self.0.len() * MIB
    }
}

struct Scales(Box<dyn Sink<Vec<i64>>>);

impl Sink<Heavy> for Scales {
    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn open(&mut self, _: &downpour_engine::sink::Run) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, heavy: Heavy) -> Result<()> {
        self.0.write(heavy.0)
    }
}

/// Sends the times of the rig's rows to `output`, by way of the job's last thread.
pub fn heavy_copy(rig: &Rig, output: &Output<i64>) -> Graph {
    let mut graph = Graph::new("copy");
    let rows = graph.source("orders", Box::new(rig.input.clone()), Some(rig.event_time), || Rows);
    let routed = graph.map("route", &[rows], |thread| {
        move |rows: Vec<(Row, i64)>, context: &mut Context<'_, Routed<Vec<i64>>>| {
            context.send(Routed { thread: thread.count - 1, data: rows.iter().map(|(row, _)| row.time).collect() });
        }
    });
    let times = graph.exchange(routed);
    let heavy = graph.map("weigh", &[times], |_| |times, context: &mut Context<'_, Heavy>| context.send(Heavy(times)));
    graph.sink("copy", heavy, Box::new(Scales(output.sink())));
    graph
}

/// Adds a chunk of a mebibyte for each time.
pub fn add_heavy(input: &Input, lane: u32, times: std::ops::Range<i64>) {
    input.script().chunk_bytes = MIB;
    times.for_each(|time| input.add_times(lane, &[time]));
}

#[test]
fn a_blocked_sink_stops_the_source_and_loses_nothing() {
    for threads in [1, 3] {
        let (rig, output) = (Rig::default(), Output::default());
        add_heavy(&rig.input, 0, 0..1000);
        rig.input.complete();
        output.set_blocked(true);
        let job = Job::start(heavy_copy(&rig, &output), rig.options(threads)).unwrap();
        wait_until("32 MiB wait", || rig.input.pushed(0) > 32);
        let pushed = settled(|| rig.input.pushed(0));
        output.set_blocked(false);
        assert!(pushed <= 34 + 8 * threads, "{pushed} MiB were read at {threads} threads");
        job.wait().unwrap();
        let mut written = output.written();
        written.sort_unstable();
        assert!(written.into_iter().eq(0..1000));
    }
}

#[test]
fn a_paused_partition_does_not_go_idle() {
    let timeout = Duration::from_millis(500);
    let rig = Rig { event_time: event_time(timeout), ..Rig::default() };
    let set_unreachable = |unreachable| rig.input.script().lanes.entry(0).or_default().unreachable = unreachable;
    set_unreachable(true);
    // This is just enough to be paused, and the partition then says that it has caught up.
    add_heavy(&rig.input, 1, 0..7);
    let job = rig.start(1);
    rig.wait_for_checkpoint();
    std::thread::sleep(timeout + timeout / 5);
    rig.input.add_times(1, &[50]);
    rig.input.add_times(0, &[5000]);
    set_unreachable(false);
    rig.input.complete();
    rig.check(job.wait().unwrap());
}

#[test]
fn a_failed_job_ends_although_its_sink_is_stuck() {
    let (rig, output) = (Rig::default(), Output::default());
    rig.input.add_times(0, &[1]);
    output.set_blocked(true);
    let job = Job::start(heavy_copy(&rig, &output), rig.options(1)).unwrap();
    wait_until("the sink has the row", || job.handle().status().ledger.written == 1);
    rig.input.script().failure = Some(downpour_engine::Error::new("gone"));
    assert_fails(job.wait(), "gone");
    assert_eq!(output.written(), [0; 0]);
    output.set_blocked(false);
}

#[test]
fn a_partition_that_runs_ahead_is_paused_until_the_clock_follows() {
    let rig = Rig::default();
    rig.input.add_times(0, &[0]);
    add_heavy(&rig.input, 1, 0..500);
    let job = rig.start(2);
    for clock in [0, 200] {
        rig.input.add_times(0, &[clock as i64]);
        wait_until("it is 12 MiB ahead", || rig.input.pushed(1) >= clock + 12);
        let pushed = settled(|| rig.input.pushed(1));
        assert!(pushed <= clock + 32, "{pushed} chunks were read with the clock at {clock}");
    }
    rig.input.complete();
    rig.check(job.wait().unwrap());
}

#[test]
fn a_partition_is_paused_for_another_source_that_is_not_ready_but_not_for_its_own() {
    let (rig, other) = (Rig::default(), Input::default());
    add_heavy(&rig.input, 0, 0..100);
    rig.input.script().not_ready = true;
    other.script().not_ready = true;
    let mut graph = rig.graph();
    graph.source("other", Box::new(other.clone()), Some(event_time(Duration::ZERO)), || Rows);
    let job = Job::start(graph, rig.options(1)).unwrap();
    rig.wait_for_checkpoint();
    rig.input.script().not_ready = false;
    add_heavy(&rig.input, 0, 100..200);
    assert_eq!(settled(|| rig.input.pushed(0)), 100);
    other.script().not_ready = false;
    rig.wait_for_checkpoint();
    wait_until("the clock has followed", || job.handle().status().event_time == Some(199));
}

/// For each row of the stream, sends how many rows of the table had come in earlier epochs.
#[derive(Default)]
struct Lookup {
    loaded: usize,
    loading: usize,
}

impl Operator<Vec<i64>, Vec<usize>> for Lookup {
    fn accept(&mut self, port: usize, rows: Vec<i64>, context: &mut Context<'_, Vec<usize>>) {
        if port == 0 { context.send(vec![self.loaded; rows.len()]) } else { self.loading += rows.len() }
    }

    fn end_epoch(&mut self, _: &Tick, _: &mut Context<'_, Vec<usize>>) {
        self.loaded = self.loading;
    }
}

fn lookup_graph(rig: &Rig, table: &Input, output: &Output<usize>) -> Graph {
    let mut graph = Graph::new("lookups");
    let sources = [("stream", &rig.input), ("table", table)]
        .map(|(name, input)| graph.source(name, Box::new(input.clone()), Some(rig.event_time), || Rows));
    graph.load_first(sources[1]);
    let inputs = sources.map(|rows| {
        let routed = graph.map("route", &[rows], |_| {
            |rows: Vec<(Row, i64)>, context: &mut Context<'_, Routed<Vec<i64>>>| {
                context.send(Routed { thread: 0, data: rows.iter().map(|(row, _)| row.time).collect() });
            }
        });
        graph.exchange(routed)
    });
    let found = graph.operator("lookup", None, &inputs, |_| Lookup::default());
    graph.sink("found", found, output.sink());
    graph
}

fn lookups(rig: &Rig, table: &Input, output: &Output<usize>, options: Options) -> Job {
    Job::start(lookup_graph(rig, table, output), options).unwrap()
}

#[test]
fn no_worker_takes_other_input_until_every_worker_has_loaded_its_part_of_a_table() {
    let (rig, table, output) = (Rig::default(), Input::default(), Output::default());
    rig.input.add_times(0, &[1, 2]);
    rig.input.complete();
    table.add_times(1, &[1, 2, 3]);
    table.complete();
    table.script().lanes.get_mut(&1).unwrap().unreachable = true;
    let jobs = crate::workers::start_all(2, || (lookup_graph(&rig, &table, &output), rig.options(1)));
    wait_until("the stream has pushed", || rig.input.pushed(0) == 1);
    assert_eq!(settled(|| output.written().len()), 0);
    table.script().lanes.get_mut(&1).unwrap().unreachable = false;
    jobs.into_iter().for_each(|job| assert!(job.wait().unwrap().finished));
    assert_eq!(output.published(), [3, 3]);
}

#[test]
fn a_table_is_loaded_before_any_other_input_whether_it_ends_or_not() {
    for (threads, ends) in [(1, true), (1, false), (3, true), (4, false)] {
        let (rig, table, output) = (Rig::default(), Input::default(), Output::default());
        add_heavy(&rig.input, 0, 0..50);
        rig.input.complete();
        add_heavy(&table, 0, 0..70);
        add_heavy(&table, 1, 0..30);
        table.script().complete = ends;
        table.script().lanes.get_mut(&1).unwrap().unreachable = true;
        let _job = lookups(&rig, &table, &output, rig.options(threads));
        wait_until("one partition of the table is read", || table.pushed(0) == 70);
        assert!(rig.input.pushed(0) <= 2 * threads);
        table.script().lanes.get_mut(&1).unwrap().unreachable = false;
        // A table with event time holds the clock like any input.
        wait_until("the stream is read", || output.written().len() >= 30);
        table.complete();
        wait_until("the job has ended", || output.published().len() == 50);
        assert_eq!(output.published(), [100; 50]);
    }
}

#[test]
fn a_job_stopped_before_its_table_is_loaded_leaves_other_input_to_the_next_start() {
    for logged in [false, true] {
        let (rig, table, output) = (Rig::default(), Input::default(), Output::default());
        rig.input.script().logged = logged;
        rig.input.add_times(0, &[1, 2]);
        table.script().not_ready = true;
        let job = lookups(&rig, &table, &output, rig.options(2));
        wait_until("the stream has pushed", || rig.input.pushed(0) == 1);
        job.handle().stop();
        assert_eq!(job.wait().unwrap().ledger.read, 0);
        if logged {
            wait_for_log(&rig, 1);
        }
        table.add_times(0, &[1, 2, 3]);
        table.complete();
        rig.input.complete();
        lookups(&rig, &table, &output, rig.options(2)).wait().unwrap();
        assert_eq!(output.published(), [3, 3]);
    }
}

#[test]
fn output_that_waits_for_stalled_storage_stops_the_source() {
    for batches in [None, Some(Batches { interval_ms: 10, start: None })] {
        let (rig, output) = (Rig::default(), Output::default());
        let mut graph = heavy_copy(&rig, &output);
        batches.into_iter().for_each(|batches| graph.in_batches(batches));
        let job = Job::start(graph, rig.options(2)).unwrap();
        let stalled = rig.disk.platter();
        std::thread::sleep(Duration::from_millis(1100));
        add_heavy(&rig.input, 0, 0..1000);
        assert!(settled(|| output.written().len()) < 300);
        drop(stalled);
        rig.input.complete();
        job.wait().unwrap();
        assert_eq!(output.written().len(), 1000);
    }
}
