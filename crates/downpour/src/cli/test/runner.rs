//! Runs the case in the working directory, in each of the ways.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use downpour_cql::{Action, Compiled, Registry};
use downpour_engine::job::{Durability, Notify, Outcome, Peers};
use downpour_engine::metrics::Ledger;
use downpour_engine::query::Cell;
use downpour_engine::{Job, Memory};
use parking_lot::Mutex;

use super::capture::Captured;
use super::case::{Case, SCRIPT};
use super::classes::Classes;
use super::crash::{Fate, Life, Objects};
use super::inputs;
use super::replay::Tapes;
use crate::cli::failure::explained;

/// About how many pieces the input is cut into when it is not read plainly.
const PIECES: u64 = 48;
const THREADS_MAX: usize = 4;
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(1);
const WATCH_INTERVAL: Duration = Duration::from_millis(2);

/// What a run gave.
#[derive(Default)]
pub struct Observed {
    pub rows: Vec<u8>,
    pub messages: Vec<String>,
    pub ledger: Ledger,
    pub input_bytes: u64,
    pub crashes: usize,
    /// Starts from a checkpoint in the middle of the input.
    pub restores: usize,
}

/// What a run gave, or the message that the user would see.
pub type Ran = Result<Observed, String>;

pub struct Runner<'a> {
    pub case: &'a Case,
    pub classes: Classes,
    pub registry: &'a Registry,
    pub timeout: Duration,
}

impl Runner<'_> {
    /// Compiles the script with its real connectors, which checks their properties and opens nothing.
    pub fn check(&self) -> Result<(), String> {
        self.compile(self.registry.clone()).map(drop)
    }

    /// Without checkpoints. Given the size of the input, it reads in small pieces, so that every thread gets some.
    pub fn straight(&self, workers: usize, threads: usize, input_bytes: Option<u64>) -> Ran {
        let captured = Captured::default();
        let mut registry = self.capturing(&captured);
        inputs::replace(&self.classes.sources, &mut registry, input_bytes.map(piece_bytes), |_, files| Ok(files));
        let links = if workers > 1 { Peers::loopback(workers) } else { Peers::plain(vec![None]).map(|it| vec![it]) };
        let worker = |peers| {
            let options = downpour_engine::Options { threads, peers: Some(peers), ..Default::default() };
            Ok((self.compile(registry.clone())?, options))
        };
        let links = links.map_err(|error| format!("cannot link the workers: {error}"))?;
        self.execute(links.into_iter().map(worker).collect::<Result<_, String>>()?, &captured)
    }

    /// With checkpoints, and a new thread count and memory limit after each crash.
    pub fn crashing(&self, crashes: usize, random: &mut fastrand::Rng, input_bytes: u64) -> Ran {
        let (captured, objects, tapes) = (Captured::default(), Arc::<Objects>::default(), Arc::<Tapes>::default());
        let read_bytes = piece_bytes(input_bytes) + random.u64(..=piece_bytes(input_bytes));
        let prepare = |fate| {
            let life = Life::new(&objects, &tapes, fate).map_err(explained)?;
            let tables = self.classes.tables.clone();
            let (mut registry, tapes, gate) = (self.capturing(&captured), Arc::clone(&tapes), Arc::clone(&life));
            inputs::replace(&self.classes.sources, &mut registry, Some(read_bytes), move |input, files| {
                tapes.play(input, tables.iter().any(|table| table == input), files, &gate)
            });
            self.compile(registry).map(|compiled| (compiled, life))
        };
        // The first compilation makes the recordings, and only they tell how long the input is.
        prepare(Fate::SURVIVE)?;
        let mut fates = Fate::draw(random, crashes, tapes.chunks()).into_iter();
        let (mut crashes, mut restores) = (0, 0);
        let spill = tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        loop {
            let (compiled, life) = prepare(fates.next().unwrap_or(Fate::SURVIVE))?;
            restores += usize::from(life.is_midway());
            let durability = Durability::Checkpoints {
                storage: Arc::clone(&life) as _,
                interval: CHECKPOINT_INTERVAL,
                fresh: false,
            };
            let threads = random.usize(1..=THREADS_MAX);
            // With no memory to spare, all state that can goes through the disk.
            let memory = random.bool().then(|| Memory { bytes: 0, folder: spill.path().into() });
            let options = downpour_engine::Options { threads, durability, memory, ..Default::default() };
            let ran = self.execute(vec![(compiled, options)], &captured);
            if !life.has_crashed() {
                return ran.map(|observed| Observed { crashes, restores, ..observed });
            }
            crashes += 1;
        }
    }

    fn capturing(&self, captured: &Captured) -> Registry {
        let mut registry = self.registry.clone();
        self.classes.sinks.iter().for_each(|class| captured.replace(class, &mut registry));
        registry
    }

    fn compile(&self, registry: Registry) -> Result<Compiled, String> {
        let options = downpour_cql::Options { variables: self.case.variables.clone(), registry, ..Default::default() };
        downpour_cql::compile(SCRIPT, &self.case.script, &options).map_err(|errors| errors.0.join("\n"))
    }

    fn execute(&self, workers: Vec<(Compiled, downpour_engine::Options)>, captured: &Captured) -> Ran {
        let Compiled { graph, action, plan, checked } = &workers[0].0;
        let messages = [&checked.warnings[..], &checked.printed].concat();
        if *action != Action::Run {
            return Ok(Observed { rows: plan.trim_end().into(), messages, ..Observed::default() });
        }
        if !graph.is_bounded() {
            return Err("an input of this job never ends\nhint: give RandomGen a totalNumber, or read a file".into());
        }
        let messages = Arc::new(Mutex::new(messages));
        let heard = Arc::clone(&messages);
        let notify: Notify = Arc::new(move |message: &str| heard.lock().push(message.to_owned()));
        let stay = !self.case.queries.is_empty();
        let start = |(compiled, options): (Compiled, _)| {
            let options = downpour_engine::Options { notify: Arc::clone(&notify), stay, ..options };
            Job::start(compiled.graph, options).map_err(explained)
        };
        let jobs = workers.into_iter().map(start).collect::<Result<Vec<_>, _>>()?;
        let handle = jobs[0].handle();
        let (outcome, answers) = self.watch(jobs)?;
        let rows = [captured.published(), answers].concat();
        let input_bytes = handle.status().progress.map_or(0, |(_, total)| total);
        let messages = messages.lock().clone();
        Ok(Observed { rows, messages, ledger: outcome.ledger, input_bytes, ..Observed::default() })
    }

    /// Waits for the job's end, and returns that with the answers to the case's queries.
    fn watch(&self, jobs: Vec<Job>) -> Result<(Outcome, Vec<u8>), String> {
        let (handle, started) = (jobs[0].handle(), Instant::now());
        let (sender, ended) = mpsc::channel();
        // A job whose user code hangs cannot be joined, and must not take the other cases with it.
        let waits: Vec<_> = jobs.into_iter().map(|job| thread::spawn(move || job.wait())).collect();
        thread::spawn(move || {
            let outcomes = waits.into_iter().map(|wait| wait.join().ok()).collect::<Option<Vec<_>>>()?;
            sender.send(outcomes.into_iter().reduce(Result::and)?).ok()
        });
        let mut answers = None;
        loop {
            match ended.recv_timeout(WATCH_INTERVAL) {
                Ok(outcome) => return Ok((outcome.map_err(explained)?, answers.transpose()?.unwrap_or_default())),
                Err(RecvTimeoutError::Disconnected) => return Err("the job panicked".into()),
                Err(RecvTimeoutError::Timeout) if started.elapsed() > self.timeout => {
                    handle.abort();
                    return Err(format!("the job did not end within {:?}\nhint: raise --timeout", self.timeout));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            if answers.is_none() && !self.case.queries.is_empty() && handle.status().finished {
                answers = Some(self.ask(&handle));
                handle.stop();
            }
        }
    }

    fn ask(&self, job: &downpour_engine::JobHandle) -> Result<Vec<u8>, String> {
        let mut answers = Vec::new();
        for sql in &self.case.queries {
            for row in job.select(sql, self.timeout).map_err(|error| error.to_string())?.rows {
                let cells = row.into_iter().map(|cell| match cell {
                    Cell::Null => String::new(),
                    Cell::Boolean(value) => value.to_string(),
                    Cell::Number(text) | Cell::Text(text) => text,
                });
                answers.extend(format!("{}\n", cells.collect::<Vec<_>>().join(",")).bytes());
            }
        }
        Ok(answers)
    }
}

fn piece_bytes(input_bytes: u64) -> u64 {
    (input_bytes / PIECES).clamp(1, 256 << 10)
}
