//! The job that most tests run: input, exchange by key, totals, output.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use downpour_engine::dead_letter::Kind;
use downpour_engine::job::{Durability, Outcome};
use downpour_engine::query::Cut;
use downpour_engine::source::EventTime;
use downpour_engine::state::KeyGroup;
use downpour_engine::{Context, Graph, Job, Options, Routed};
use parking_lot::Mutex;

use super::{Disk, Input, Output, PATIENCE, Row, Rows, Total, Totals, expected, orders, wait_until};

type Stamped = Vec<(Row, i64)>;

pub fn event_time(idle_timeout: Duration) -> EventTime {
    EventTime { delay_ms: 0, idle_timeout, future_ms_max: 3_600_000 }
}

/// All that outlasts a process, and the settings for the next.
pub struct Rig {
    pub input: Input,
    pub output: Output<Total>,
    pub disk: Disk,
    pub notices: Arc<Mutex<Vec<String>>>,
    pub event_time: EventTime,
    pub interval: Duration,
    pub fresh: bool,
    /// Of the job, the input, the operator, its signature and the output.
    pub names: [&'static str; 5],
}

impl Default for Rig {
    fn default() -> Self {
        Self {
            input: Input::default(),
            output: Output::default(),
            disk: Disk::default(),
            notices: Arc::default(),
            event_time: event_time(Duration::from_secs(3600)),
            interval: Duration::from_millis(2),
            fresh: false,
            names: ["shop", "orders", "totals", "sum by key", "report"],
        }
    }
}

impl Rig {
    /// With `chunks` chunks in each of three partitions, and more to come.
    pub fn with_orders(chunks: usize) -> Self {
        let rig = Self::default();
        rig.grow_to(chunks);
        rig
    }

    pub fn grow_to(&self, chunks: usize) {
        for lane in 0..3 {
            self.input.script().lanes.entry(lane).or_default().chunks = orders(lane.into(), chunks);
        }
    }

    pub fn graph(&self) -> Graph {
        let [job, input, operator, signature, output] = self.names;
        let mut graph = Graph::new(job);
        let rows = graph.source(input, Box::new(self.input.clone()), Some(self.event_time), || Rows);
        let routed = graph.map("route", &[rows], |thread| {
            move |rows: Stamped, context: &mut Context<'_, Routed<Stamped>>| {
                let mut by_thread = BTreeMap::<usize, Stamped>::new();
                for row in rows {
                    by_thread.entry(KeyGroup::of(&row.0.key.to_be_bytes()).thread(thread.count)).or_default().push(row);
                }
                by_thread.into_iter().for_each(|(thread, data)| context.send(Routed { thread, data }));
            }
        });
        let by_key = graph.exchange(routed);
        let totals = graph.operator(operator, Some(signature.into()), &[by_key], |_| Totals::default());
        graph.sink(output, totals, self.output.sink());
        graph
    }

    pub fn options(&self, threads: usize) -> Options {
        let notices = Arc::clone(&self.notices);
        Options {
            threads,
            durability: Durability::Checkpoints {
                storage: self.disk.storage(),
                interval: self.interval,
                fresh: self.fresh,
            },
            notify: Arc::new(move |notice| notices.lock().push(notice.into())),
            ..Options::default()
        }
    }

    pub fn try_start(&self, threads: usize) -> downpour_engine::Result<Job> {
        Job::start(self.graph(), self.options(threads))
    }

    pub fn start(&self, threads: usize) -> Job {
        self.try_start(threads).unwrap()
    }

    /// Waits until the newest checkpoint covers all of the input so far.
    #[track_caller]
    pub fn wait_for_checkpoint(&self) {
        let rows = self.input.rows().len() as u64;
        wait_until("a checkpoint covers the input", || self.disk.manifest().ledger.read == rows);
    }

    /// Runs the job over the input so far and stops it.
    pub fn run_and_stop(&self, threads: usize) -> Outcome {
        let job = self.start(threads);
        self.wait_for_checkpoint();
        job.handle().stop();
        job.wait().unwrap()
    }

    /// Runs the job to its end, and checks that the whole run did what one clean run does.
    #[track_caller]
    pub fn finish(&self, threads: usize) {
        self.input.complete();
        self.check(self.start(threads).wait().unwrap());
    }

    #[track_caller]
    pub fn check(&self, outcome: Outcome) {
        let (rows, ledger) = (self.input.rows(), outcome.ledger);
        assert!(outcome.finished);
        assert_eq!(self.output.published(), expected(&rows));
        let letters = self.disk.dead_letters();
        assert!(letters.iter().all(|letter| letter.kind == Kind::Bad));
        let mut kept: Vec<_> = letters.into_iter().map(|letter| letter.origin.unwrap()).collect();
        kept.sort();
        assert_eq!(kept, self.bad_lines());
        let counts = [rows.len(), kept.len(), 0, expected(&rows).len()].map(|count| count as u64);
        assert_eq!([ledger.read, ledger.bad, ledger.late, ledger.written], counts);
    }

    pub fn bad_lines(&self) -> Vec<(String, u64)> {
        let mut lines = Vec::new();
        for (number, lane) in &self.input.script().lanes {
            let bad = (1..).zip(lane.chunks.concat()).filter(|(_, row)| row.amount == 0);
            lines.extend(bad.map(|(line, _)| (format!("lane {number}"), line)));
        }
        lines
    }

    /// The sum of all amounts at a cut.
    pub fn read(&self, job: &Job) -> (u64, Cut) {
        let (parts, cut) = job.handle().read(self.names[2], Bytes::new(), PATIENCE).unwrap();
        (parts.iter().map(|part| u64::from_be_bytes(part[..].try_into().unwrap())).sum(), cut)
    }

    /// Reads, checks the answer against a recount up to its positions, and returns the lines that it covers.
    #[track_caller]
    pub fn read_and_recount(&self, job: &Job) -> u64 {
        let (sum, cut) = self.read(job);
        let script = self.input.script();
        let mut recount = 0;
        for position in &cut.positions {
            let lane = &script.lanes[&position.partition["lane ".len()..].parse().unwrap()];
            let rows = lane.chunks[..position.offset as usize].concat();
            assert_eq!((&*position.input, position.lines), ("orders", rows.len() as u64));
            recount += rows.iter().map(|row| row.amount).sum::<u64>();
        }
        assert_eq!(sum, recount, "at {cut:?}");
        cut.positions.iter().map(|position| position.lines).sum()
    }
}
