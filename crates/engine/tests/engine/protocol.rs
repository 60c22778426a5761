//! The checkpoint protocol without threads or clocks, crashed and interrupted at every step.
//!
//! The job counts upwards. Each number is written out and changes some state, and every fifth is a dead letter too.

use std::collections::BTreeMap;
use std::sync::Arc;

use downpour_engine::checkpoint::{
    Author, Checkpoints, Compaction, Folder, Intent, Manifest, Object, ObjectStorage, Part, SegmentFile, SegmentWriter,
    Shape, Unpublished, inspect,
};
use downpour_engine::dead_letter::Kind;
use downpour_engine::sink::Run;
use downpour_engine::source::WorkerId;
use downpour_engine::state::{Changes, KeyGroup};
use downpour_engine::time::Clocks;
use downpour_engine::{DeadLetter, Result, Sink};
use fastrand::Rng;
use object_store::memory::InMemory;

use crate::support::*;

const WORKERS: usize = 2;

/// The key that a number sets, or else removes.
fn change(number: u64) -> ([u8; 1], bool) {
    ([(number * number % 23) as u8], !number.is_multiple_of(4))
}

fn state_after(count: u64) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let mut state = BTreeMap::new();
    for number in 0..count {
        match change(number) {
            (key, true) => state.insert(key.to_vec(), number.to_be_bytes().to_vec()),
            (key, false) => state.remove(&key[..]),
        };
    }
    state
}

#[derive(Default)]
struct World {
    disk: Disk,
    output: Output<u64>,
}

type Numbers = Box<dyn Sink<Vec<u64>>>;

struct Process<'a> {
    disk: &'a Disk,
    checkpoints: Checkpoints,
    sinks: Vec<(Numbers, Unpublished)>,
    compaction: Option<Compaction>,
}

impl World {
    fn start(&self, fresh: bool) -> Result<Process<'_>> {
        let shape = Shape { job: "count".into(), sinks: vec!["numbers".into()], ..Shape::default() };
        let (disk, storage) = (&self.disk, self.disk.storage());
        let intent = Intent { fresh, ..Intent::default() };
        let inspected = inspect(disk, &shape, &intent)?;
        let checkpoints = inspected
            .load_state(disk, None)
            .and_then(|_| Checkpoints::claim(Arc::clone(&storage), inspected.clone()))
            .or_else(|error| Checkpoints::take_over(&storage, &shape, &intent, &inspected, error))?;
        let (manifest, mut sinks) = (checkpoints.manifest(), Vec::new());
        for index in 0..WORKERS {
            let run = Run { id: manifest.run.clone(), worker: WorkerId { index, count: WORKERS }, checkpointed: true };
            let mut sink = self.output.sink();
            sink.open(&run)?;
            for prepared in manifest.prepared.values().flatten().filter(|_| index == 0) {
                disk.step("publish", |_| sink.commit(prepared))?;
            }
            disk.step("discard", |_| sink.start(&run, manifest.generation))?;
            sinks.push((sink, Unpublished::default()));
        }
        checkpoints.collect_garbage()?;
        Ok(Process { disk, checkpoints, sinks, compaction: None })
    }

    /// Starts a process and lets it count up to `end`.
    fn run(&self, end: u64, seed: u64) -> Result<()> {
        let (mut process, mut random) = (self.start(false)?, Rng::with_seed(seed));
        while process.checkpoints.manifest().ledger.read < end {
            process.checkpoint(end, &mut random)?;
        }
        process.publish()
    }

    /// Checks the newest checkpoint against the model, and returns how far it has counted.
    #[track_caller]
    fn check(&self, case: &str) -> u64 {
        let manifest = self.disk.manifest();
        let (count, mut state) = (manifest.ledger.read, BTreeMap::new());
        let stored = manifest.load_state(&self.disk, None).unwrap_or_else(|error| panic!("{case}: {error}"));
        stored.entries("state", |_| true, |entry| _ = state.insert(entry.key.to_vec(), entry.value.to_vec())).unwrap();
        assert_eq!(state, state_after(count), "{case}");
        let mut letters: Vec<_> = self.disk.dead_letters().into_iter().map(|letter| letter.origin.unwrap().1).collect();
        letters.sort_unstable();
        assert_eq!(letters, (0..count).step_by(5).collect::<Vec<_>>(), "{case}");
        let published = self.output.published();
        assert!(published.is_sorted_by(|a, b| a < b) && published.last() < Some(&count), "{case}: {published:?}");
        count
    }

    /// Counts up to `end` undisturbed, and checks that nothing is missing or left over.
    #[track_caller]
    fn finish(&self, end: u64, case: &str) {
        self.run(end, 0).unwrap_or_else(|error| panic!("{case}: {error}"));
        assert_eq!(self.check(case), end, "{case}");
        assert_eq!(self.output.published(), (0..end).collect::<Vec<_>>(), "{case}");
        self.start(false).unwrap();
        let manifest = self.disk.manifest();
        let left_over = |name: &&String| !manifest.covers(&Object::parse(name).unwrap());
        assert_eq!(self.disk.objects().keys().find(left_over), None, "{case}");
    }
}

impl Process<'_> {
    /// Takes one checkpoint. Publishing and compaction run on other threads in a job, so here they may lag.
    fn checkpoint(&mut self, end: u64, random: &mut Rng) -> Result<()> {
        let Manifest { number, generation, ledger, .. } = *self.checkpoints.manifest();
        let (disk, number, mut parts) = (self.disk, number + 1, Vec::new());
        let numbers = ledger.read..end.min(ledger.read + random.u64(1..8));
        for (worker, (sink, unpublished)) in self.sinks.iter_mut().enumerate() {
            let at = Object { folder: Folder::State, number, generation, worker: worker as u64, part: 0 };
            let (mut part, mut changes, mut sections) = (Part::default(), Changes::default(), Vec::new());
            for number in numbers.clone().filter(|&number| usize::from(change(number).0[0]) % WORKERS == worker) {
                match change(number) {
                    (key, true) => changes.put(0, KeyGroup::of(&key), &key, &number.to_be_bytes()),
                    (key, false) => changes.delete(0, KeyGroup::of(&key), &key),
                }
                if number.is_multiple_of(5) {
                    let (by, reason, record) = Default::default();
                    let origin = Some((String::new(), number));
                    part.store_dead_letters(disk, at, &[DeadLetter { kind: Kind::Bad, by, origin, reason, record }])?;
                }
                sink.write(vec![number])?;
                part.ledger.read += 1;
            }
            let prepared = disk.step("prepare", |_| sink.prepare(number))?;
            part.prepared.insert("numbers".into(), unpublished.add(number, prepared));
            changes.finish("state", &mut sections);
            // Sections that change nothing more make it a segment of several objects.
            let mut writer = SegmentWriter::new(at, Author::Worker, 0);
            (0..random.usize(1..3)).try_for_each(|_| writer.add(disk, sections.clone()))?;
            part.segments = writer.finish(disk)?;
            parts.push(part);
        }
        self.checkpoints.commit(parts, Clocks::default(), false)?;
        if random.bool() {
            self.publish()?;
        }
        if let Some(compaction) = self.compaction.take_if(|_| random.bool()) {
            self.checkpoints.adopt(compaction.run(None, &|| true)?);
        }
        self.checkpoints.collect_garbage()?;
        self.compaction = self.compaction.take().or_else(|| self.checkpoints.plan_compaction(0));
        Ok(())
    }

    fn publish(&mut self) -> Result<()> {
        let number = self.checkpoints.manifest().number;
        self.sinks.iter_mut().try_for_each(|(sink, unpublished)| {
            unpublished.publish(number, |prepared| self.disk.step("publish", |_| sink.commit(prepared)))
        })
    }
}

const END: u64 = 48;

/// A world in which a run has ended early, leaving state to restore, garbage and unpublished output.
fn used_world(seed: u64) -> World {
    let world = World::default();
    let (mut process, mut random) = (world.start(false).unwrap(), Rng::with_seed(seed));
    (0..seed).for_each(|_| process.checkpoint(END, &mut random).unwrap());
    drop(process);
    world.disk.reboot(&mut random);
    world
}

fn steps_of_a_run(seed: u64) -> usize {
    let world = used_world(seed);
    let before = world.disk.platter().steps;
    world.run(END, seed).unwrap();
    let steps = world.disk.platter().steps - before;
    assert!(world.disk.manifest().segments.iter().any(|segment| segment.name.ends_with("1")), "nothing was merged");
    steps
}

#[test]
fn a_crash_at_any_step_loses_and_repeats_nothing() {
    for seed in [0, 3] {
        for (step, last_step_counts) in (0..steps_of_a_run(seed)).flat_map(|step| [(step, false), (step, true)]) {
            let case = format!("seed {seed}, step {step}, which counts: {last_step_counts}");
            let (world, mut random) = (used_world(seed), Rng::with_seed(step as u64));
            world.disk.crash_after(step, last_step_counts);
            assert_fails(world.run(END, seed), "the power failed");
            world.disk.reboot(&mut random);
            let count = world.check(&case);
            // The recovery crashes too.
            world.disk.crash_after(random.usize(..40), random.bool());
            let _ = world.run(END, step as u64);
            world.disk.reboot(&mut random);
            assert!(world.check(&case) >= count, "{case}");
            world.finish(END, &case);
        }
    }
}

#[test]
fn a_process_that_is_paused_at_any_step_while_another_runs_does_no_harm() {
    let seed = 2;
    // The other process only starts, or gets ahead and deletes what this one relies on.
    for (step, others_end) in (0..steps_of_a_run(seed)).flat_map(|step| [(step, 0), (step, END + 20)]) {
        let case = format!("step {step}, with the other counting to {others_end}");
        let world = Arc::new(used_world(seed));
        let (shared, mut steps) = (Arc::clone(&world), 0..);
        world.disk.interrupt(move |_| steps.next() == Some(step), move || shared.run(others_end, 9).unwrap());
        if let Err(error) = world.run(END, seed) {
            assert!(error.message.contains("another process has taken over"), "{case}: {error}");
        }
        assert!(world.check(&case) >= others_end, "{case}");
        world.finish(END + 25, &case);
    }
}

#[test]
fn an_old_generation_is_fenced_even_when_its_next_name_is_free_again() {
    for others_end in [0, 30] {
        let (world, mut random) = (World::default(), Rng::with_seed(0));
        let mut old = world.start(false).unwrap();
        old.checkpoint(END, &mut random).unwrap();
        world.run(others_end, 1).unwrap();
        let (manifest, published) = (world.disk.manifest(), world.output.published());
        assert_fails(old.checkpoint(END, &mut random), "another process has taken over the checkpoint memory");
        assert_eq!((world.disk.manifest(), world.output.published()), (manifest, published));
    }
}

#[test]
fn a_fresh_start_that_crashes_leaves_the_old_run_or_the_new_one() {
    for step in 0.. {
        let (world, mut random) = (used_world(6), Rng::with_seed(step as u64));
        let old = world.disk.manifest();
        world.disk.crash_after(step, random.bool());
        let has_started = world.start(true).is_ok();
        world.disk.reboot(&mut random);
        let is_new = world.disk.manifest().run != old.run;
        if is_new {
            world.output.destination().published.clear();
        }
        let case = format!("step {step}");
        assert_eq!(world.check(&case), if is_new { 0 } else { old.ledger.read });
        world.finish(END, &case);
        if has_started {
            assert!(is_new);
            break;
        }
    }
}

#[test]
fn storage_follows_the_size_of_the_state_and_not_the_age_of_the_job() {
    let (world, mut random) = (World::default(), Rng::with_seed(0));
    let mut process = world.start(false).unwrap();
    for _ in 0..400 {
        process.checkpoint(u64::MAX, &mut random).unwrap();
        let objects = world.disk.objects();
        let state: Vec<_> = world.disk.names("state").iter().map(|name| objects[name].len()).collect();
        assert!(state.len() <= 40 && state.iter().sum::<usize>() < 4000, "{state:?}");
        assert_eq!(world.disk.names("manifests").len(), 1);
    }
    world.check("at the end");
}

#[test]
fn large_segments_are_merged_only_once_they_hold_garbage() {
    let is_merged = |megabytes: &[u64], held_megabytes: u64| {
        let storage = Arc::new(ObjectStorage::new(Arc::new(InMemory::new()), "memory").unwrap());
        let mut manifest = inspect(&*storage, &Shape::default(), &Intent::default()).unwrap();
        for (number, megabytes) in (1..).zip(megabytes) {
            let name = Object { folder: Folder::State, number, generation: 1, worker: 0, part: 0 }.to_string();
            manifest.segments.push(SegmentFile { name, bytes: megabytes << 20 });
        }
        Checkpoints::claim(storage, manifest).unwrap().plan_compaction(held_megabytes << 20).is_some()
    };
    assert!(!is_merged(&[100; 10], 1000));
    assert!(is_merged(&[100; 10], 500));
    assert!(is_merged(&[100, 1, 1, 1, 1, 1, 1, 1, 1], 1000), "small ones would otherwise pile up");
}
