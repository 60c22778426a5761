//! Runs pipelines on a virtual clock, and collects what they give.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use downpour_engine::checkpoint::ObjectStorage;
use downpour_engine::job::{Durability, Outcome};
use downpour_engine::{Job, Options, dead_letter};
use downpour_stream::{Error, Pipeline, Record, Stream};
use parking_lot::Mutex;

pub const SECOND: Duration = Duration::from_secs(1);
/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub fn seeded() -> fastrand::Rng {
    let seed = std::env::var("DOWNPOUR_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("DOWNPOUR_TEST_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Batches of a second, all of which are overdue.
pub fn virtual_pipeline() -> Pipeline {
    Pipeline::new("test", SECOND).starting_at(0)
}

/// Short batches in real time, for inputs that come from outside.
pub fn live_pipeline() -> Pipeline {
    Pipeline::new("test", Duration::from_millis(5))
}

pub fn options(threads: usize) -> Options {
    Options { threads, ..Options::default() }
}

pub fn checkpointed(folder: &Path, threads: usize) -> Options {
    let storage = Arc::new(ObjectStorage::shared_folder(folder).unwrap());
    Options { durability: Durability::Checkpoints { storage, interval: SECOND, fresh: false }, ..options(threads) }
}

pub fn start(pipeline: Pipeline, options: Options) -> Job {
    Job::start(pipeline.build().unwrap(), options).unwrap()
}

pub fn try_run(pipeline: Pipeline, options: Options) -> Result<Outcome, Error> {
    Job::start(pipeline.build()?, options)?.wait()
}

pub fn stop(job: Job) {
    job.handle().stop();
    job.wait().unwrap();
}

#[track_caller]
pub fn assert_says<T>(result: Result<T, Error>, text: &str) {
    let Err(error) = result else { panic!("no error with {text:?}") };
    assert!(error.message.contains(text), "no {text:?} in {error:?}");
}

/// Each dead letter's record and reason, sorted.
pub fn dead_letters(folder: &Path) -> Vec<(String, String)> {
    let mut letters = Vec::new();
    dead_letter::read(&ObjectStorage::shared_folder(folder).unwrap(), |letter| {
        letters.push((String::from_utf8_lossy(&letter.record).into_owned(), letter.reason));
        true
    })
    .unwrap();
    sorted(letters)
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// A stream's records by the number of their batch.
#[derive(Clone)]
pub struct Seen<T>(pub Arc<Mutex<BTreeMap<u64, Vec<T>>>>);

impl<T> Default for Seen<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Record> Seen<T> {
    pub fn of(name: &str, stream: Stream<'_, T>) -> Self {
        let seen = Self::default();
        let shared = seen.clone();
        stream.for_each_batch(name, move |batch, records| {
            shared.0.lock().insert(batch.number, records);
            Ok(())
        });
        seen
    }

    pub fn batches(&self) -> Vec<Vec<T>> {
        self.0.lock().values().cloned().collect()
    }

    pub fn all(&self) -> Vec<T> {
        self.batches().concat()
    }
}

/// The batches that `declare` makes of `input`, which must be the same on 1 thread and on 3.
#[track_caller]
pub fn results_with<T: Record, U: Record + PartialEq + std::fmt::Debug>(
    input: &[&[T]],
    tidy: impl Fn(Vec<U>) -> Vec<U>,
    declare: impl for<'p> Fn(&'p Pipeline, Stream<'p, T>) -> Stream<'p, U>,
) -> Vec<Vec<U>> {
    let [one, three] = [1, 3].map(|threads| {
        let pipeline = virtual_pipeline();
        let seen = Seen::of("seen", declare(&pipeline, pipeline.batches(input.iter().map(|batch| batch.to_vec()))));
        assert_eq!(try_run(pipeline, options(threads)).unwrap().ledger.bad, 0);
        seen.batches().into_iter().map(&tidy).collect::<Vec<_>>()
    });
    assert_eq!(one, three);
    one
}

/// In the order in which they come.
#[track_caller]
pub fn results<T: Record, U: Record + PartialEq + std::fmt::Debug>(
    input: &[&[T]],
    declare: impl for<'p> Fn(Stream<'p, T>) -> Stream<'p, U>,
) -> Vec<Vec<U>> {
    results_with(input, |batch| batch, |_, stream| declare(stream))
}

/// For after a keyed operation, which leaves no order.
#[track_caller]
pub fn sorted_results<T: Record, U: Record + Ord + std::fmt::Debug>(
    input: &[&[T]],
    declare: impl for<'p> Fn(Stream<'p, T>) -> Stream<'p, U>,
) -> Vec<Vec<U>> {
    results_with(input, sorted, |_, stream| declare(stream))
}

#[derive(Clone, Default)]
pub struct Screen(Arc<Mutex<Vec<u8>>>);

impl Screen {
    pub fn text(&self) -> String {
        String::from_utf8(self.0.lock().clone()).unwrap()
    }
}

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
