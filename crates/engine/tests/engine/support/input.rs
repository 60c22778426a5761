//! A source that a test can add to while the job runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use downpour_engine::dead_letter::{Kind, Record};
use downpour_engine::source::{Decode, Feed, LogCodec, Partition, Position, Stamp, Summary, WorkerId};
use downpour_engine::{Context, DeadLetter, Error, Guarantee, Result, Source};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

/// A row with an amount of 0 is bad.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub time: i64,
    pub key: u32,
    pub amount: u64,
}

/// Chunks of ten rows, a millisecond apart. About one row in fifty is bad.
pub fn orders(seed: u64, chunks: usize) -> Vec<Vec<Row>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut row = |time| Row { time, key: random.u32(..40), amount: random.u64(..50) };
    (0..chunks as i64).map(|chunk| (chunk * 10..chunk * 10 + 10).map(&mut row).collect()).collect()
}

#[derive(Default)]
pub struct Lane {
    pub chunks: Vec<Vec<Row>>,
    /// Chunks pushed, counted from the partition's start.
    pub pushed: usize,
    /// The source does not know whether there is more, as with a broker that does not answer.
    pub unreachable: bool,
}

#[derive(Default)]
pub struct Script {
    pub lanes: BTreeMap<u32, Lane>,
    /// No more chunks will be added.
    pub complete: bool,
    pub not_ready: bool,
    /// Like a socket: what was pushed once is gone.
    pub logged: bool,
    /// What each chunk claims to weigh.
    pub chunk_bytes: usize,
    pub failure: Option<Error>,
    pub opened: usize,
}

#[derive(Clone, Default)]
pub struct Input {
    script: Arc<Mutex<Script>>,
    worker: Option<WorkerId>,
}

impl Input {
    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock()
    }

    pub fn add(&self, lane: u32, chunks: &[Vec<Row>]) {
        self.script().lanes.entry(lane).or_default().chunks.extend_from_slice(chunks);
    }

    /// Adds a chunk with a row of amount 1 at each of the times.
    pub fn add_times(&self, lane: u32, times: &[i64]) {
        self.add(lane, &[times.iter().map(|&time| Row { time, key: 0, amount: 1 }).collect()]);
    }

    pub fn complete(&self) {
        self.script().complete = true;
    }

    pub fn pushed(&self, lane: u32) -> usize {
        self.script().lanes[&lane].pushed
    }

    pub fn rows(&self) -> Vec<Row> {
        self.script().lanes.values().flat_map(|lane| lane.chunks.concat()).collect()
    }
}

impl Source<Vec<Row>> for Input {
    fn is_bounded(&self) -> bool {
        self.script().complete
    }

    fn guarantee(&self) -> Guarantee {
        if self.script().logged { Guarantee::ExactlyOnceFromLog } else { Guarantee::ExactlyOnce }
    }

    fn log_codec(&self) -> Option<LogCodec<Vec<Row>>> {
        self.script().logged.then_some(LogCodec {
            encode: |chunk, out| _ = postcard::to_io(chunk, out).unwrap(),
            decode: |bytes| postcard::from_bytes(&bytes).ok(),
        })
    }

    fn open(&mut self, worker: WorkerId) -> Result<()> {
        self.worker = Some(worker);
        let mut script = self.script();
        script.opened += 1;
        script.failure.clone().map_or(Ok(()), Err)
    }

    fn run(self: Box<Self>, feed: Feed<Vec<Row>>) -> Result<()> {
        let (worker, restored) = (self.worker.unwrap(), feed.restored());
        let mut open = BTreeMap::<u32, (Partition<Vec<Row>>, usize)>::new();
        let (mut known, mut is_ready) = (Vec::new(), false);
        while !feed.is_stopping() {
            let mut guard = self.script();
            let script = &mut *guard;
            script.failure.clone().map_or(Ok(()), Err)?;
            for (&number, lane) in &script.lanes {
                if number as usize % worker.count == worker.index && !known.contains(&number) {
                    let name = format!("lane {number}");
                    let resumed = restored.get(&name).map_or(0, |state| state.position.offset as usize);
                    open.insert(number, (feed.open(&name, number), if script.logged { lane.pushed } else { resumed }));
                    known.push(number);
                }
            }
            if !script.not_ready && !std::mem::replace(&mut is_ready, true) {
                feed.ready();
            }
            let has_more = |number: &u32, next: usize| next < script.lanes[number].chunks.len();
            if script.complete {
                open.extract_if(.., |number, (_, next)| !has_more(number, *next)).for_each(|(_, lane)| lane.0.end());
                if open.is_empty() {
                    break;
                }
            }
            let mut readable = Vec::new();
            for (number, (partition, next)) in open.iter().filter(|(number, _)| !script.lanes[number].unreachable) {
                if has_more(number, *next) { readable.push(*number) } else { partition.caught_up() }
            }
            drop(guard);
            let partitions = readable.iter().map(|number| &open[number].0);
            if let Some(index) = feed.wait_for(partitions, Duration::from_millis(2)) {
                let (partition, next) = open.get_mut(&readable[index]).unwrap();
                let script = &mut *self.script();
                let lane = script.lanes.get_mut(&readable[index]).unwrap();
                let position = Position { offset: *next as u64 + 1, resume: Bytes::new() };
                partition.push(lane.chunks[*next].clone(), script.chunk_bytes, position);
                *next += 1;
                lane.pushed = *next;
            }
        }
        Ok(())
    }
}

/// Passes the good rows on, each with its partition's watermark before its chunk.
pub struct Rows;

impl Decode<Vec<Row>> for Rows {
    type Decoded = Vec<Row>;
    type Output = Vec<(Row, i64)>;

    /// A correction is an amount, for a window that no test closes early.
    fn chunk_of(&self, records: &[Record], _: Option<&str>) -> Result<Vec<Row>, String> {
        let row = |record: &Record| match record {
            Record::Text(amount) => Ok(Row { time: 1_000_000, key: 0, amount: amount.parse().unwrap_or(0) }),
            Record::Bytes(_) => Err("not text".to_owned()),
        };
        records.iter().map(row).collect()
    }

    fn decode(&mut self, chunk: Vec<Row>, horizon: i64) -> (Vec<Row>, Summary) {
        let times = || chunk.iter().filter(|row| row.amount > 0).map(|row| row.time);
        let (lines, rows) = (chunk.len() as u64, times().count() as u64);
        let bad_leading = chunk.iter().take_while(|row| row.amount == 0).count() as u64;
        let summary = Summary {
            skipped: 0,
            lines,
            rows,
            bad: lines - rows,
            bad_leading,
            complaint: (bad_leading > 0).then(|| Error::new("no amount")),
            time_max: times().filter(|&time| time <= horizon).max(),
            time_in_future: times().find(|&time| time > horizon),
        };
        (chunk, summary)
    }

    fn finish(&mut self, rows: Vec<Row>, stamp: &Stamp, context: &mut Context<'_, Self::Output>) {
        for (line, row) in (stamp.first_line + 1..).zip(&rows).filter(|(_, row)| row.amount == 0) {
            context.reject(DeadLetter {
                kind: Kind::Bad,
                by: "orders".into(),
                origin: Some((stamp.partition.to_string(), line)),
                reason: "no amount".into(),
                record: row.time.to_string().into(),
            });
        }
        context.send(rows.into_iter().filter(|row| row.amount > 0).map(|row| (row, stamp.watermark)).collect());
    }
}
