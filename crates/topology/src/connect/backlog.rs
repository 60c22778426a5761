//! The tuples that a connector has read and that have not yet been acked. It reads no clock and takes no lock.
//!
//! They are kept by the chunk that they were read in. One that outlives a checkpoint is stored once, under its number
//! and a 0, and from then on only a bit for each tuple that is done, under its number and a 1.
//!
//! Each worker that reads the source has a backlog, with the numbers that leave its index as their remainder.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::time::Duration;

use downpour_engine::DeadLetter;
use downpour_engine::dead_letter::Kind;
use downpour_engine::source::WorkerId;
use serde::{Deserialize, Serialize};

use crate::Values;

/// What the stored entries mean. A checkpoint with another is refused.
pub const SIGNATURE: &str = "unacked tuples, version 1";
const RETRY_DELAY_MAX: Duration = Duration::from_secs(60);
/// Nothing new is emitted while so many tuples are failing, so that an outage does not use up the input's attempts.
const FAILING_MAX: usize = 1000;

/// The tuples of one chunk, each with its line. One that is done is `None`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tuples {
    pub partition: String,
    pub each: Vec<Option<(u64, Values)>>,
}

struct Chunk {
    tuples: Tuples,
    /// How many are not done.
    open: usize,
    is_stored: bool,
    has_changed: bool,
}

/// One attempt at one tuple.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attempt {
    chunk: u64,
    row: u32,
    failures: u32,
}

pub enum Next {
    Tuple(Values, Attempt),
    /// A failed tuple is due at this time.
    At(Duration),
    Nothing,
}

#[derive(Default)]
pub struct Backlog {
    chunks: BTreeMap<u64, Chunk>,
    /// `None` in a worker that does not read the source.
    reader: Option<WorkerId>,
    next_number: u64,
    /// The chunks with tuples that have not been emitted, each with the first of those.
    fresh: VecDeque<(u64, u32)>,
    retries: BinaryHeap<Reverse<(Duration, Attempt)>>,
    failing: usize,
    hopeless: Vec<Attempt>,
    /// Stored chunks that are done.
    obsolete: Vec<u64>,
}

fn key(number: u64, part: u8) -> Vec<u8> {
    [&number.to_be_bytes()[..], &[part]].concat()
}

impl Backlog {
    /// Says which of the source's readers this is, before anything is loaded.
    pub fn belong_to(&mut self, reader: WorkerId) {
        (self.reader, self.next_number) = (Some(reader), reader.index as u64);
    }

    /// Whether a stored entry is this backlog's to load.
    pub fn owns(&self, key: &[u8]) -> bool {
        let number = key.first_chunk().copied().map_or(0, u64::from_be_bytes);
        self.reader.is_some_and(|reader| number % reader.count as u64 == reader.index as u64)
    }

    pub fn add(&mut self, tuples: Tuples) {
        self.insert(self.next_number, tuples, false);
    }

    fn insert(&mut self, number: u64, tuples: Tuples, is_stored: bool) {
        let open = tuples.each.iter().flatten().count();
        if open > 0 {
            self.chunks.insert(number, Chunk { tuples, open, is_stored, has_changed: false });
            self.fresh.push_back((number, 0));
            self.next_number = number + self.reader.map_or(1, |reader| reader.count as u64);
        }
    }

    pub fn fresh_chunks(&self) -> usize {
        self.fresh.len()
    }

    /// Whether a checkpoint would hold nothing of it, and need not.
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub fn open_tuples(&self) -> usize {
        self.chunks.values().map(|chunk| chunk.open).sum()
    }

    fn get(&self, attempt: Attempt) -> Option<&(u64, Values)> {
        self.chunks.get(&attempt.chunk)?.tuples.each.get(attempt.row as usize)?.as_ref()
    }

    pub fn next(&mut self, now: Duration) -> Next {
        loop {
            let attempt = match (self.retries.peek(), self.fresh.front_mut().filter(|_| self.failing < FAILING_MAX)) {
                (Some(&Reverse((due, attempt))), _) if due <= now => {
                    self.retries.pop();
                    attempt
                }
                (_, Some((chunk, row))) => {
                    let attempt = Attempt { chunk: *chunk, row: *row, failures: 0 };
                    *row += 1;
                    if self.chunks.get(chunk).is_none_or(|chunk| *row as usize == chunk.tuples.each.len()) {
                        self.fresh.pop_front();
                    }
                    attempt
                }
                (Some(&Reverse((due, _))), None) => return Next::At(due),
                (None, None) => return Next::Nothing,
            };
            if let Some((_, values)) = self.get(attempt) {
                return Next::Tuple(values.clone(), attempt);
            }
        }
    }

    /// Returns whether that lets new tuples flow again.
    pub fn ack(&mut self, attempt: Attempt) -> bool {
        if let Some(chunk) = self.chunks.get_mut(&attempt.chunk) {
            chunk.open -= usize::from(chunk.tuples.each[attempt.row as usize].take().is_some());
            chunk.has_changed = true;
            if chunk.open == 0 {
                self.obsolete.extend(chunk.is_stored.then_some(attempt.chunk));
                self.chunks.remove(&attempt.chunk);
            }
        }
        self.failing -= usize::from(attempt.failures > 0);
        attempt.failures > 0
    }

    pub fn fail(&mut self, mut attempt: Attempt, now: Duration, attempts: u32, first_delay: Duration) {
        self.failing += usize::from(attempt.failures == 0);
        let delay = first_delay.saturating_mul(1 << attempt.failures.min(30)).min(RETRY_DELAY_MAX);
        attempt.failures = attempt.failures.saturating_add(1);
        match attempt.failures < attempts {
            true => self.retries.push(Reverse((now + delay, attempt))),
            false => self.hopeless.push(attempt),
        }
    }

    /// Gives up the tuples that have used their attempts. The next checkpoint must hold the letters.
    pub fn take_dead_letters(&mut self, by: &str) -> Vec<DeadLetter> {
        let mut letters = Vec::new();
        for attempt in std::mem::take(&mut self.hopeless) {
            letters.extend(self.get(attempt).map(|(line, values)| DeadLetter {
                kind: Kind::Bad,
                by: by.into(),
                origin: Some((self.chunks[&attempt.chunk].tuples.partition.clone(), *line)),
                reason: format!("its tuple failed or timed out {} times", attempt.failures),
                record: values.to_string().into(),
            }));
            self.ack(attempt);
        }
        letters
    }

    /// Calls `write` with each key that has changed, and its value if it still has one.
    pub fn save(&mut self, mut write: impl FnMut(&[u8], Option<&[u8]>)) {
        self.obsolete.drain(..).for_each(|number| (0..2).for_each(|part| write(&key(number, part), None)));
        for (&number, chunk) in &mut self.chunks {
            let has_changed = std::mem::take(&mut chunk.has_changed);
            if !std::mem::replace(&mut chunk.is_stored, true) {
                write(&key(number, 0), Some(&rmp_serde::to_vec(&chunk.tuples).expect("values serialize")));
            } else if has_changed {
                let byte = |eight: &[Option<_>]| eight.iter().rfold(0, |bits, it| bits << 1 | u8::from(it.is_none()));
                write(&key(number, 1), Some(&chunk.tuples.each.chunks(8).map(byte).collect::<Vec<u8>>()));
            }
        }
    }

    /// Takes the stored entries, in the order of their keys.
    pub fn load(&mut self, key: &[u8], value: &[u8]) -> Option<()> {
        let (number, part) = key.split_first_chunk()?;
        let number = u64::from_be_bytes(*number);
        if part == [0] {
            self.insert(number, rmp_serde::from_slice(value).ok()?, true);
            return Some(());
        }
        let rows = self.chunks.get(&number)?.tuples.each.len();
        for row in (0..rows).filter(|row| value.get(row / 8).is_some_and(|bits| bits >> (row % 8) & 1 == 1)) {
            self.ack(Attempt { chunk: number, row: row as u32, failures: 0 });
        }
        Some(())
    }
}
