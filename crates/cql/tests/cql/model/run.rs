//! Runs a case as a real job, through its interruptions and to its end.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use bytes::Bytes;
use downpour_engine::checkpoint::Storage;
use downpour_engine::job::{Durability, Outcome};
use downpour_engine::metrics::Ledger;
use downpour_engine::{Job, Options};
use parking_lot::Mutex;

use super::case::{Case, Interruption};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Ran {
    pub lines: Vec<String>,
    pub ledger: Ledger,
    /// Whether a start went on from the middle of the input.
    pub resumed_midway: bool,
}

#[derive(Default)]
struct Memory(Mutex<BTreeMap<String, Bytes>>);

impl Storage for Memory {
    fn location(&self) -> String {
        "memory".to_owned()
    }

    fn create(&self, name: &str, pieces: Vec<Bytes>) -> downpour_engine::Result<bool> {
        let mut objects = self.0.lock();
        let is_new = !objects.contains_key(name);
        objects.entry(name.to_owned()).or_insert_with(|| pieces.concat().into());
        Ok(is_new)
    }

    fn get(&self, name: &str) -> downpour_engine::Result<Option<Bytes>> {
        Ok(self.0.lock().get(name).cloned())
    }

    fn list(&self, folder: &str) -> downpour_engine::Result<Vec<String>> {
        let prefix = format!("{folder}/");
        Ok(self.0.lock().keys().filter(|name| name.starts_with(&prefix)).cloned().collect())
    }

    fn delete(&self, name: &str) -> downpour_engine::Result<()> {
        self.0.lock().remove(name);
        Ok(())
    }
}

pub fn run(case: &Case) -> Result<Ran, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("in")).unwrap();
    for index in 0..case.files.len() {
        fs::write(folder.path().join(format!("in/{index}")), case.file_text(index)).unwrap();
    }
    let storage = Arc::new(Memory::default());
    let records = case.files.concat().len() as u64;
    let (mut resumed_midway, mut starts) = (false, 0);
    let mut start = |threads| {
        let variables = vec![("dir".to_owned(), folder.path().display().to_string())];
        let compiled = downpour_cql::compile(
            "case.cql",
            &case.script(),
            &downpour_cql::Options { variables, ..Default::default() },
        );
        let durability = match case.interruptions[..] {
            [] => Durability::None { dead_letters: None },
            _ => Durability::Checkpoints { storage: storage.clone(), interval: Duration::from_millis(1), fresh: false },
        };
        let graph = compiled.map_err(|errors| errors.0.join("\n"))?.graph;
        // About a third of the starts have no memory to spare, so that all state goes through the disk.
        starts += 1;
        let spills = (starts + case.read_bytes + records as usize).is_multiple_of(3);
        let memory = spills.then(|| downpour_engine::Memory { bytes: 0, folder: folder.path().join("spill") });
        let job = Job::start(graph, Options { threads, durability, memory, ..Options::default() })
            .map_err(|error| error.to_string())?;
        resumed_midway |= job.resumed().is_some_and(|resumed| (1..records).contains(&resumed.ledger.read));
        Ok::<Job, String>(job)
    };
    for interruption in &case.interruptions {
        let outcome = finish(start(interruption.threads)?, Some(interruption));
        if !interruption.crashes {
            outcome?;
        }
    }
    let ledger = finish(start(case.threads)?, None)?.ledger;
    Ok(Ran { lines: published(&folder.path().join("out")), ledger, resumed_midway })
}

fn finish(job: Job, interruption: Option<&Interruption>) -> Result<Outcome, String> {
    let (handle, started) = (job.handle(), Instant::now());
    let waiter = thread::spawn(move || job.wait());
    while !waiter.is_finished() {
        match interruption.filter(|interruption| handle.status().ledger.read >= interruption.after_records) {
            _ if started.elapsed() > PATIENCE => {
                handle.abort();
                return Err("the job never ends".to_owned());
            }
            Some(Interruption { crashes: true, .. }) => handle.abort(),
            Some(_) => handle.stop(),
            None => {}
        }
        thread::sleep(Duration::from_micros(200));
    }
    waiter.join().map_err(|_| "the job panicked")?.map_err(|error| error.to_string())
}

fn published(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(Result::unwrap);
    let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']));
    let mut paths: Vec<_> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    let text: String = paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    text.lines().map(str::to_owned).collect()
}
