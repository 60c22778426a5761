//! Crashes, edited programs and several workers.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use downpour_engine::job::Peers;
use downpour_engine::{Job, Memory, Options};
use downpour_stream::store::{MemoryStore, Stored, Write};
use downpour_stream::{Aggregator, Error, Pipeline, Record, Stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::queries::{assert_whole_batches, counting_in_step};
use crate::stores::Watched;
use crate::support::*;

/// Each output's sorted records by batch. A batch that comes again must be the same.
#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Entries>>);

type Entries = BTreeMap<(String, u64), Vec<String>>;

impl Journal {
    pub fn record<T: Record>(&self, name: &str, stream: Stream<'_, T>) {
        let (journal, own_name) = (self.clone(), name.to_owned());
        stream.for_each_batch(name, move |batch, records| {
            let records = sorted(records.iter().map(serde_json::to_string).collect::<Result<_, _>>()?);
            let before = journal.0.lock().insert((own_name.clone(), batch.number), records.clone());
            if before.is_none_or(|before| before == records) { Ok(()) } else { Err("a replay differs".into()) }
        });
    }

    pub fn entries(&self) -> Entries {
        self.0.lock().clone()
    }
}

/// Every kind of state, over batches of a second.
pub fn keep_everything(pairs: Stream<'_, (String, i64)>, journal: &Journal, store: &MemoryStore) {
    let window = |name| pairs.window(name, 4 * SECOND, 2 * SECOND);
    journal.record("records", window("records").group_by_key());
    journal.record("panes", window("panes").reduce_by_key(|a, b| a + b));
    journal
        .record("inverse", window("inverse").reduce_by_key_with_inverse(|a, b| a + b, |a, b| a - b, |&sum| sum != 0));
    journal.record("counted", pairs.map(|pair| pair.1).count_window("counted", 3, 2, Aggregator::sum()));
    journal.record("sums", pairs.persistent_aggregate("sums", Aggregator::sum()).new_values());
    let ages = pairs.update_state_by_key("ages", |_, new, age| {
        new.first().map(|_| 0).or(age.map(|age| age + 1)).filter(|&age| age < 3)
    });
    journal.record("ages", ages.with_initial([("first".to_owned(), 0)]).snapshots());
    let (previous, lasts) = pairs.map_with_state("lasts", |key, value, last| (key, last.replace(value)));
    journal.record("previous", previous);
    journal.record("expired", lasts.expire(2 * SECOND, SECOND).expired());
    journal.record(
        "stored",
        pairs.persistent_aggregate_in("stored", Stored::opaque(store.clone()).cache(4), Aggregator::sum()).new_values(),
    );
}

fn random_batches(count: usize) -> Vec<Vec<(String, i64)>> {
    let mut random = seeded();
    (0..count)
        .map(|_| (0..random.usize(..8)).map(|_| (format!("k{}", random.u8(..12)), random.i64(-5..9))).collect())
        .collect()
}

fn without_faults(batches: &[Vec<(String, i64)>]) -> (Journal, MemoryStore) {
    let (pipeline, journal, store) = (virtual_pipeline(), Journal::default(), MemoryStore::default());
    keep_everything(pipeline.batches(batches.to_vec()), &journal, &store);
    try_run(pipeline, options(1)).unwrap();
    (journal, store)
}

#[test]
fn aborts_other_thread_counts_and_memory_limits_change_no_result() {
    let (batches, mut random) = (random_batches(400), seeded());
    let (folder, journal, store) = (TempDir::new().unwrap(), Journal::default(), MemoryStore::default());
    let mut aborts = 0;
    loop {
        let (pipeline, goal) = (virtual_pipeline(), journal.entries().len() + random.usize(1..100));
        keep_everything(pipeline.batches(batches.clone()), &journal, &store);
        let memory = random.bool().then(|| Memory { bytes: 0, folder: folder.path().join("spill") });
        let job = start(pipeline, Options { memory, ..checkpointed(folder.path(), random.usize(1..4)) });
        let handle = job.handle();
        wait_for("progress", || (journal.0.lock().len() >= goal || handle.status().finished).then_some(()));
        handle.abort();
        match job.wait() {
            Ok(_) => break,
            Err(error) => assert_eq!(error.message, "the job was aborted"),
        }
        aborts += 1;
    }
    let wanted = without_faults(&batches);
    assert!(aborts > 0 && journal.entries() == wanted.0.entries());
    assert_eq!(store.values(), wanted.1.values());
}

/// Batches here follow the real clock, so an attempt that is not durable differs from its replay.
#[test]
fn crashes_halfway_through_a_write_count_nothing_twice() {
    let (folder, mut random) = (TempDir::new().unwrap(), seeded());
    let (input, kinds) = (folder.path().join("in"), [Stored::non_transactional, Stored::transactional, Stored::opaque]);
    let (stores, journal) = ([(); 3].map(|()| MemoryStore::default()), Journal::default());
    fs::create_dir(&input).unwrap();
    let mut wanted = BTreeMap::<String, u64>::new();
    for round in 0..=12 {
        let (pipeline, writes_left) =
            (live_pipeline(), Arc::new(AtomicUsize::new(if round < 12 { random.usize(..7) } else { usize::MAX })));
        let words = pipeline.folder("words", input.to_str().unwrap());
        journal.record("words", words);
        for (index, (kind, store)) in kinds.iter().zip(&stores).enumerate() {
            let writes_left = Arc::clone(&writes_left);
            let crash = move |store: &mut MemoryStore, write: &Write<'_>| {
                if writes_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
                    return Ok(());
                }
                write.entries.iter().step_by(2).for_each(|(key, value)| store.insert(key, value.as_ref().unwrap()));
                Err(Error::new("a crash").into())
            };
            let store = Watched { inner: store.clone(), before_put: Some(Arc::new(crash)), ..Watched::default() };
            words.map(|word| (word, ())).persistent_aggregate_in(
                &format!("counts {index}"),
                kind(store).cache(6),
                Aggregator::count(),
            );
        }
        let job =
            match Job::start(pipeline.build().unwrap(), checkpointed(&folder.path().join("state"), random.usize(1..4)))
            {
                Ok(job) => job,
                failed => {
                    assert_says(failed, "a crash");
                    continue;
                }
            };
        let mut add_file = || {
            let words: Vec<String> = (0..20).map(|_| format!("w{}", random.u8(..30))).collect();
            words.iter().for_each(|word| *wanted.entry(word.clone()).or_default() += 1);
            fs::write(input.join(format!("{}.txt", wanted.values().sum::<u64>())), words.join("\n") + "\n").unwrap();
        };
        if round < 12 {
            let waiter = std::thread::spawn(|| job.wait());
            while !waiter.is_finished() {
                add_file();
                std::thread::sleep(Duration::from_millis(20));
            }
            assert_says(waiter.join().unwrap(), "a crash");
        } else {
            let total = wanted.values().sum::<u64>() as usize;
            wait_for("every word", || (journal.entries().values().map(Vec::len).sum::<usize>() >= total).then_some(()));
            stop(job);
        }
    }
    for store in stores {
        let current = |(key, text): (String, String)| {
            let value: serde_json::Value = serde_json::from_str(&text).unwrap();
            (key, value.as_u64().or(value[1].as_u64()).unwrap())
        };
        assert_eq!(store.values().into_iter().map(current).collect::<BTreeMap<_, _>>(), wanted);
    }
}

/// Sends one batch through a program, and stops it.
fn visit<U: Record>(
    folder: &Path,
    declare: impl for<'p> Fn(Stream<'p, String>) -> Stream<'p, U>,
) -> Result<Vec<U>, Error> {
    let pipeline = live_pipeline();
    let (sender, words) = pipeline.queue("words");
    let seen = Seen::of("seen", declare(words));
    let job = Job::start(pipeline.build()?, checkpointed(folder, 2))?;
    let _ = sender.send(vec!["a".to_owned()]);
    job.handle().stop();
    job.wait().map(|_| seen.all())
}

#[test]
fn an_edited_program_resumes_unless_its_state_no_longer_fits() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Before {
        count: i32,
        gone: bool,
    }
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    struct After {
        #[serde(default)]
        new: String,
        count: Option<i64>,
    }
    let folder = TempDir::new().unwrap();
    let before = visit(folder.path(), |words| {
        let counting = Aggregator::reducer(Before::default(), |before, ()| before.count += 1);
        words.map(|word| (word, ())).persistent_aggregate("counts", counting).new_values()
    });
    assert_eq!(before.unwrap().len(), 1);
    let edited = || {
        visit(folder.path(), |words| {
            let pairs = words.filter(|word| !word.is_empty()).map(|word| (word, 10));
            pairs.persistent_aggregate("added", Aggregator::sum());
            let (counts, _) = pairs.map_with_state("counts", |_, more, after: &mut Option<After>| {
                let count = &mut after.get_or_insert_default().count;
                *count = count.map(|count| count + more);
                *count
            });
            counts
        })
    };
    assert_eq!(edited().unwrap(), [Some(11)]);

    fn with_counts<K: Record, S: Record>(words: Stream<'_, String>, key: fn(String) -> K, state: S) -> Stream<'_, ()> {
        words.map(|word| (word, 1)).persistent_aggregate("added", Aggregator::sum());
        words.map(move |word| (key(word), ())).map_with_state("counts", move |_, (), old| *old = Some(state.clone())).0
    }
    let other_value = visit(folder.path(), |words| with_counts(words, |word| word, 0.5));
    assert_says(other_value, "\"counts\" holds {new: , count: Some(11)}, which does not fit its type in this program");
    assert_says(
        visit(folder.path(), |words| with_counts(words, |word| word.len(), After::default())),
        "\"counts\" holds a, which",
    );
    assert_says(visit(folder.path(), |words| words), "which the job no longer has");
    assert!(matches!(edited().unwrap()[..], [Some(21..), ..]));
}

fn two_workers(declare: impl Fn() -> Pipeline) -> [Job; 2] {
    let mut peers = Peers::loopback(2).unwrap().into_iter();
    [(); 2].map(|()| start(declare(), Options { peers: peers.next(), ..options(2) }))
}

#[test]
fn two_workers_give_the_results_and_answers_of_one() {
    let (batches, journal, store) = (random_batches(20), Journal::default(), MemoryStore::default());
    let jobs = two_workers(|| {
        let pipeline = virtual_pipeline();
        keep_everything(pipeline.batches(batches.clone()), &journal, &store);
        pipeline
    });
    jobs.into_iter().for_each(|job| assert!(job.wait().unwrap().finished));
    assert_eq!(journal.entries(), without_faults(&batches).0.entries());

    let jobs = two_workers(|| {
        let pipeline = live_pipeline();
        counting_in_step(&pipeline, None, &Arc::default());
        pipeline
    });
    assert_whole_batches(&jobs[1].handle());
    jobs.into_iter().for_each(stop);
}
