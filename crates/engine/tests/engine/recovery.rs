//! Whole jobs that crash, stop and start again.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use downpour_engine::checkpoint::{Folder, Object};
use downpour_engine::dead_letter::Kind;
use downpour_engine::job::Resumed;
use downpour_engine::source::{Feed, Position, WorkerId};
use downpour_engine::{Context, DeadLetter, Graph, Guarantee, Job, Result, Source};

use crate::support::*;

#[test]
fn aborts_at_any_moment_leave_the_output_of_a_clean_run() {
    for seed in 0..6 {
        let (rig, mut random) = (Rig::default(), fastrand::Rng::with_seed(seed));
        let mut checkpoints = BTreeSet::new();
        for round in 1..=12 {
            rig.grow_to(round * 25);
            let job = rig.start(random.usize(1..=4));
            checkpoints.extend(job.resumed().map(|resumed| resumed.checkpoint));
            let moment = rig.disk.platter().steps + random.usize(..25);
            let rows = rig.input.rows().len() as u64;
            wait_until("the moment", || rig.disk.platter().steps >= moment || rig.disk.manifest().ledger.read == rows);
            if round % 3 == 0 {
                rig.wait_for_checkpoint();
            }
            job.handle().abort();
            assert_fails(job.wait(), "aborted");
        }
        assert!(checkpoints.len() >= 3, "seed {seed} resumed from only {checkpoints:?}");
        rig.finish(random.usize(1..=4));
    }
}

#[test]
fn power_failures_at_any_step_of_storage_leave_the_output_of_a_clean_run() {
    let (rig, mut random) = (Rig::default(), fastrand::Rng::with_seed(1));
    for steps in 0..90 {
        rig.grow_to(steps * 4);
        rig.disk.crash_after(steps, random.bool());
        let result = rig.try_start(random.usize(1..=4)).and_then(|job| {
            let mut chunks = steps * 4;
            // The job takes steps only while something happens.
            wait_until("the power fails", || {
                chunks += 1;
                rig.input.add(3, &[vec![Row { time: (steps * 1_000_000 + chunks) as i64, key: 1, amount: 1 }]]);
                job.handle().read("totals", Default::default(), PATIENCE).is_err()
            });
            job.wait()
        });
        assert_fails(result, "the power failed");
        rig.disk.reboot(&mut random);
    }
    assert!(rig.disk.manifest().ledger.read > 0);
    rig.finish(2);
}

#[test]
fn a_stopped_job_keeps_its_windows_open_and_goes_on() {
    let rig = Rig::default();
    for (round, threads) in (1..).zip([1, 4, 2, 3]) {
        rig.grow_to(round * 15);
        let outcome = rig.run_and_stop(threads);
        assert_eq!((outcome.finished, outcome.ledger.read), (false, round as u64 * 450));
        let mut closed = expected(&rig.input.rows());
        closed.retain(|total| total.0 < round as i64 * 150);
        assert_eq!(rig.output.published(), closed);
    }
    let stored = rig.disk.manifest();
    let resumed = Resumed { checkpoint: stored.number, ledger: stored.ledger, finished: false };
    let job = rig.start(2);
    assert_eq!(job.resumed(), Some(resumed));
    assert!(job.handle().status().checkpoint >= Some(stored.number));
    drop(job);
    rig.finish(1);
}

#[test]
fn stops_at_any_moment_leave_the_output_of_a_clean_run() {
    let rig = Rig::default();
    for round in 1..=30 {
        rig.grow_to(round * 10);
        let job = rig.start(round % 4 + 1);
        std::thread::sleep(Duration::from_micros(round as u64 * 100));
        job.handle().stop();
        assert!(!job.wait().unwrap().finished);
    }
    rig.finish(2);
}

/// Hands over one more row when the job stops, closes its connections, and then hangs until it is released.
struct Server(Receiver<()>);

impl Source<Vec<Row>> for Server {
    fn is_bounded(&self) -> bool {
        false
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn open(&mut self, _: WorkerId) -> Result<()> {
        Ok(())
    }

    fn run(self: Box<Self>, feed: Feed<Vec<Row>>) -> Result<()> {
        let (behind, ahead) = (feed.open("behind", 0), feed.open("ahead", 1));
        feed.ready();
        assert!(ahead.wait());
        ahead.push(vec![Row { time: 900, key: 0, amount: 1 }], 1, Position::default());
        assert!(!feed.sleep(Duration::MAX) && !behind.wait());
        behind.push(vec![Row { time: 10, key: 0, amount: 1 }], 1, Position::default());
        behind.close();
        ahead.close();
        let _ = self.0.recv();
        Ok(())
    }
}

#[test]
fn a_stop_takes_the_last_chunks_closes_no_window_and_leaves_a_stuck_source_behind() {
    let (rig, (_release, released), mut graph) = (Rig::default(), channel(), Graph::new("server"));
    graph.source("orders", Box::new(Server(released)), Some(rig.event_time), || Rows);
    let job = Job::start(graph, rig.options(2)).unwrap();
    wait_until("the first row is read", || job.handle().status().ledger.read == 1);
    job.handle().stop();
    assert_eq!(job.wait().unwrap().ledger.read, 2);
    let manifest = rig.disk.manifest();
    assert_eq!((manifest.clocks.event.time, manifest.sources["orders"].partitions.len()), (10, 0));
}

#[test]
fn dead_letters_that_are_stored_early_count_only_with_their_checkpoint() {
    let rig = Rig { interval: Duration::MAX, ..Rig::default() };
    (0..12).for_each(|time| rig.input.add_times(0, &[time]));
    let start = || {
        let mut graph = Graph::new("rejects");
        let rows = graph.source("orders", Box::new(rig.input.clone()), None, || Rows);
        graph.map("reject", &[rows], |_| {
            |rows: Vec<(Row, i64)>, context: &mut Context<'_, Vec<()>>| {
                let (by, reason, record) = ("reject".into(), rows[0].0.time.to_string(), vec![0; 1 << 20].into());
                context.reject(DeadLetter { kind: Kind::Bad, by, origin: None, reason, record });
            }
        });
        Job::start(graph, rig.options(2)).unwrap()
    };
    let job = start();
    wait_until("some are stored", || !rig.disk.names("dead-letters").is_empty());
    drop(job);
    let left_over = rig.disk.names("dead-letters");
    assert_eq!(rig.disk.dead_letters().len(), 0);
    rig.input.complete();
    start().wait().unwrap();
    let mut kept: Vec<i64> = rig.disk.dead_letters().iter().map(|letter| letter.reason.parse().unwrap()).collect();
    kept.sort_unstable();
    assert!(kept.into_iter().eq(0..12));
    assert!(rig.disk.names("dead-letters").iter().all(|name| !left_over.contains(name)));
}

#[test]
fn a_finished_run_changes_nothing_even_if_it_is_stopped() {
    let rig = Rig::with_orders(40);
    rig.finish(2);
    let (rows, before) = (rig.input.rows(), rig.disk.manifest());
    let (written, letters) = (rig.output.written(), rig.disk.dead_letters());
    rig.grow_to(60);
    for round in 0..10 {
        let job = rig.start(round % 4 + 1);
        assert!(job.resumed().unwrap().finished);
        if round % 2 == 0 {
            job.handle().stop();
        }
        let outcome = job.wait().unwrap();
        assert_eq!((outcome.finished, outcome.ledger), (true, before.ledger));
    }
    let after = rig.disk.manifest();
    assert_eq!((after.clocks, after.sources, after.segments), (before.clocks, before.sources, before.segments));
    assert_eq!((rig.output.written(), rig.disk.dead_letters()), (written, letters));
    assert_eq!((rig.output.published(), rig.input.script().opened), (expected(&rows), 1));
}

#[test]
fn fresh_discards_the_run_and_all_that_it_stored() {
    let old = Rig::with_orders(60);
    old.run_and_stop(2);
    let (old_run, old_names) = (old.disk.manifest().run, old.disk.objects());
    let mut rig = Rig { disk: old.disk, fresh: true, ..Rig::with_orders(20) };
    rig.names[0] = "another job";
    let job = rig.start(3);
    assert_eq!(job.resumed(), None);
    drop(job);
    rig.fresh = false;
    rig.finish(1);
    assert_ne!(rig.disk.manifest().run, old_run);
    assert!(rig.disk.objects().keys().all(|name| !old_names.contains_key(name)));
}

#[test]
fn no_checkpoint_is_taken_while_nothing_changes() {
    let rig = Rig::with_orders(10);
    let job = rig.start(2);
    rig.wait_for_checkpoint();
    let steps = settled(|| rig.disk.platter().steps);
    let epoch = rig.read(&job).1.epoch;
    assert_eq!(settled(|| rig.disk.platter().steps), steps);
    assert_eq!(rig.read(&job).1.epoch, epoch + 1, "an idle job has no epochs");
}

#[test]
fn storage_stays_bounded_over_many_checkpoints_and_many_short_runs() {
    let rig = Rig::default();
    let check = || {
        let (state, manifests) = (rig.disk.names("state").len(), rig.disk.names("manifests").len());
        assert!(state <= 40 && manifests <= 2, "{state} segments and {manifests} manifests");
    };
    let job = rig.start(2);
    for time in 0..80 {
        rig.input.add_times(0, &[time * 30]);
        rig.wait_for_checkpoint();
        check();
    }
    drop(job);
    let rig = Rig { interval: Duration::MAX, disk: rig.disk.clone(), input: rig.input.clone(), ..Rig::default() };
    for time in 80..140 {
        rig.input.add_times(0, &[time]);
        rig.input.add_times(0, &[time * 30]);
        let job = rig.start(1);
        wait_until("the rows are read", || job.handle().status().ledger.read == 2);
        job.handle().stop();
        job.wait().unwrap();
        check();
    }
}

fn logged() -> Rig {
    let rig = Rig { interval: Duration::MAX, ..Rig::default() };
    rig.input.script().logged = true;
    rig
}

#[track_caller]
pub fn wait_for_log(rig: &Rig, entries: u64) {
    let generation = rig.disk.manifest().generation;
    wait_until("the input is logged", || {
        let objects = Object::list(&rig.disk, Folder::Log).unwrap();
        // A checkpoint may cover the entries, and collect their objects, before they are seen here.
        let manifest = rig.disk.manifest();
        let mut covered = manifest.sources.values().flat_map(|source| &source.log);
        objects.iter().any(|object| (object.generation, object.number) == (generation, entries))
            || covered.any(|(stream, &count)| stream.starts_with(&format!("{generation}-")) && count == entries)
    });
}

#[test]
fn input_that_cannot_be_read_twice_is_replayed_from_the_log() {
    let mut rig = logged();
    for round in 1..=6 {
        // Some crashes follow a checkpoint, and some follow another crash.
        rig.interval = if round % 3 == 0 { Duration::from_millis(2) } else { Duration::MAX };
        rig.input.add(round, &orders(round.into(), round as usize * 20)[round as usize * 20 - 20..]);
        let job = rig.start(round as usize % 4 + 1);
        wait_for_log(&rig, 20);
        drop(job);
    }
    rig.finish(2);
    assert_eq!(rig.disk.names("log"), [""; 0]);
}

#[test]
fn a_power_failure_loses_only_input_that_was_neither_logged_nor_checkpointed() {
    let (mut rig, mut random) = (logged(), fastrand::Rng::with_seed(2));
    for round in 0..30 {
        rig.interval = Duration::from_millis(if round % 2 == 0 { 2 } else { 60 });
        let job = rig.start(random.usize(1..=4));
        rig.disk.crash_after(random.usize(..30), random.bool());
        let mut time = i64::from(round) * 1_000_000;
        wait_until("the power fails", || {
            time += 1;
            rig.input.add(round, &[vec![Row { time, key: time as u32, amount: 1 }]]);
            job.handle().read("totals", Default::default(), PATIENCE).is_err()
        });
        assert_fails(job.wait(), "the power failed");
        rig.disk.reboot(&mut random);
        let manifest = rig.disk.manifest();
        let logged = Object::list(&rig.disk, Folder::Log).unwrap().into_iter();
        let logged = logged.filter(|object| object.generation == manifest.generation).map(|object| object.number);
        let covered = manifest.sources.values().flat_map(|source| &source.log);
        let covered = covered.filter(|(stream, _)| stream.starts_with(&format!("{}-", manifest.generation)));
        let safe = logged.chain(covered.map(|(_, &count)| count)).max().unwrap_or(0);
        rig.input.script().lanes.get_mut(&round).unwrap().chunks.truncate(safe as usize);
    }
    assert!(!rig.input.rows().is_empty());
    rig.finish(2);
}

#[test]
fn after_a_replay_the_clock_waits_for_senders_to_come_back() {
    let before = logged();
    before.input.add_times(0, &[10]);
    before.input.add_times(1, &[900]);
    let job = before.start(1);
    wait_for_log(&before, 2);
    drop(job);
    let after = Rig { disk: before.disk, ..logged() };
    let job = after.start(1);
    wait_until("the log is replayed", || job.handle().status().ledger.read == 2);
    assert_eq!(settled(|| job.handle().status().event_time), None);
}

#[test]
fn a_log_that_cannot_be_replayed_whole_stops_the_start() {
    let mut rig = logged();
    let job = rig.start(1);
    for entries in 1..=3 {
        rig.input.add_times(0, &[entries]);
        wait_for_log(&rig, entries as u64);
    }
    drop(job);
    let intact = rig.disk.objects();
    for name in &rig.disk.names("log")[..2] {
        rig.disk.platter().objects.remove(name);
        assert_fails(rig.try_start(1), "the part of the log before it is missing");
        rig.disk.platter().objects = intact.clone();
    }
    rig.names[1] = "renamed";
    assert_fails(rig.try_start(1), "logged records that no input of this job can read");
    rig.names[1] = "orders";
    rig.finish(2);
}

#[test]
fn a_later_start_fences_a_process_that_still_runs() {
    let rig = Rig::with_orders(30);
    let mut old = rig.start(2);
    for round in 2..=8 {
        rig.grow_to(round * 30);
        let new = rig.start(round % 4 + 1);
        rig.grow_to(round * 30 + 15);
        assert_fails(std::mem::replace(&mut old, new).wait(), "another process has taken over the checkpoint");
    }
    rig.input.complete();
    rig.check(old.wait().unwrap());
}

#[test]
fn a_start_that_a_running_process_overtakes_goes_on_from_its_newest_checkpoint() {
    let rig = std::sync::Arc::new(Rig::with_orders(10));
    let old = rig.start(1);
    rig.wait_for_checkpoint();
    settled(|| rig.disk.platter().steps);
    let meanwhile = std::sync::Arc::clone(&rig);
    rig.disk.interrupt(
        |step| step.starts_with("create manifests/"),
        move || {
            meanwhile.grow_to(20);
            meanwhile.wait_for_checkpoint();
        },
    );
    let new = rig.start(3);
    assert_eq!(new.resumed().unwrap().ledger.read, 600);
    rig.input.complete();
    assert_fails(old.wait(), "another process has taken over");
    rig.check(new.wait().unwrap());
}
