//! Moves fetched messages into the job. Each partition has a bounded queue of its own, so one that the job does not
//! want yet stops being fetched while the others go on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

use downpour_engine::source::{Feed, WorkerId};
use downpour_engine::{Error, Result};
use downpour_formats::{Chunk, Messages};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use xxhash_rust::xxh3::xxh3_64;

use super::client::{self, Consumer, REQUEST_TIME};
use super::cursor::{Bookmark, Choices, Cursor, OnTombstone, Waiting};
use super::offsets::{Id, Offsets, Place, at, list};
use super::queue::Queue;
use super::registry::Registry;
use super::survey::Survey;
use crate::outage::{Backoff, Failure, Outage};

/// An older survey no longer shows that a partition is quiet rather than unreachable.
const SURVEY_AGE_MAX: Duration = Duration::from_secs(2);
/// How often a reader with nothing to do looks whether the job is stopping.
const REST: Duration = Duration::from_millis(50);
/// How long to wait for the job to want a filled queue before looking whether others have filled.
const WAIT: Duration = Duration::from_millis(5);

pub struct Reader {
    feed: Feed<Chunk>,
    cursors: Vec<Cursor>,
    consumer: Arc<Consumer>,
    worker: WorkerId,
    choices: Choices,
    registry: Option<Registry>,
    had_tombstones: bool,
    /// The number of each partition that has ever had one.
    numbers: BTreeMap<String, u32>,
    /// For the progress bar of a bounded input: the offsets that there were to read.
    total: u64,
}

impl Reader {
    pub fn new(
        feed: Feed<Chunk>,
        consumer: Consumer,
        worker: WorkerId,
        choices: Choices,
        registry: Option<Registry>,
    ) -> Self {
        let numbers = feed.restored().into_iter().map(|(name, state)| (name, state.number)).collect();
        let (cursors, consumer) = (Vec::new(), Arc::new(consumer));
        Self { feed, cursors, consumer, worker, choices, registry, had_tombstones: false, numbers, total: 0 }
    }

    pub fn begin(&mut self, starts: &Offsets, end_of: impl Fn(&Id) -> Option<(Place, u64)>) -> Result<()> {
        self.open(starts, |id| Bookmark { has_begun: false, end: end_of(id) })?;
        // A checkpoint that covers one of these chunks covers every partition's first.
        for cursor in &mut self.cursors {
            cursor.bookmark.has_begun = true;
            cursor.push(Messages::default());
        }
        self.total = self.left();
        self.feed.ready();
        Ok(())
    }

    /// Opens this worker's share of some partitions.
    fn open(&mut self, starts: &Offsets, bookmark_of: impl Fn(&Id) -> Bookmark) -> Result<()> {
        let (index, count) = (self.worker.index as u32, self.worker.count as u32);
        let is_ours =
            |id: &Id| (xxh3_64(id.topic.as_bytes()) as u32).wrapping_add(id.partition as u32) % count == index;
        let first = self.cursors.len();
        for (id, &next) in starts.iter().filter(|(id, _)| is_ours(id)) {
            let unused = self.numbers.values().max().map_or(0, |highest| highest / count + 1) * count + index;
            let partition = self.feed.open(&id.to_string(), *self.numbers.entry(id.to_string()).or_insert(unused));
            let queue = Queue::new(&self.consumer, id).ok_or_else(|| Error::new(format!("cannot open {id}")))?;
            let mut cursor = Cursor::new(id.clone(), partition, queue, next, bookmark_of(id));
            cursor.push(Messages::default());
            self.cursors.push(cursor);
        }
        self.assign(&self.cursors[first..])
    }

    fn assign(&self, cursors: &[Cursor]) -> Result<()> {
        let listed = list(cursors.iter().map(|cursor| (&cursor.id, at(cursor.next))));
        listed.and_then(|listed| self.consumer.incremental_assign(&listed)).map_err(cannot_assign)
    }

    fn unassign(&self, cursor: &Cursor) -> Result<()> {
        let listed = list([(&cursor.id, at(cursor.next))]);
        listed.and_then(|listed| self.consumer.incremental_unassign(&listed)).map_err(cannot_assign)
    }

    fn left(&self) -> u64 {
        self.cursors.iter().filter_map(|cursor| Some(cursor.bookmark.end?.1.saturating_sub(cursor.next))).sum()
    }

    pub fn run(mut self, surveys: &Receiver<Survey>, is_bounded: bool) -> Result<()> {
        let mut surveyed = Instant::now();
        while !self.feed.is_stopping() {
            if let Ok(Survey { ends, added }) = surveys.try_recv() {
                surveyed = Instant::now();
                client::serve(&self.consumer);
                self.cursors.iter_mut().for_each(|cursor| cursor.surveyed_end = ends.get(&cursor.id).copied());
                if !added.is_empty() {
                    self.open(&added, |_| Bookmark { has_begun: true, end: None })?;
                }
            }
            if is_bounded {
                self.feed.set_progress(self.total.saturating_sub(self.left()), self.total);
                for cursor in self.cursors.extract_if(.., |cursor| cursor.next >= cursor.end()).collect::<Vec<_>>() {
                    self.unassign(&cursor)?;
                    cursor.partition.end();
                }
                if self.cursors.is_empty() {
                    break;
                }
            } else {
                self.review_idleness(surveyed.elapsed() < SURVEY_AGE_MAX);
            }
            let filled: Vec<usize> = (0..self.cursors.len()).filter(|&at| self.cursors[at].is_filled()).collect();
            if filled.is_empty() {
                thread::park_timeout(REST);
            } else if let Some(wanted) = self.feed.wait_for(filled.iter().map(|&at| &self.cursors[at].partition), WAIT)
            {
                match self.cursors[filled[wanted]].take(&self.choices) {
                    Some(Waiting::Messages(messages, next)) => self.hand_over(filled[wanted], messages, next)?,
                    Some(Waiting::Failure(code, reason)) => self.recover(filled[wanted], code, &reason)?,
                    None => {}
                }
                // Without event time the job wants the first, so each takes its turn at the front.
                self.cursors[filled[wanted]..].rotate_left(1);
            }
        }
        Ok(())
    }

    fn hand_over(&mut self, index: usize, messages: Messages, next: u64) -> Result<()> {
        let id = &self.cursors[index].id;
        if messages.tombstones() > 0 && self.choices.on_tombstone == OnTombstone::Fail {
            return Err(Error::new(format!("{id} has a tombstone, and the property \"onTombstone\" is \"fail\""))
                .hint("remove the property, so that a table deletes the key and a stream skips the message"));
        }
        if messages.tombstones() > 0 && !std::mem::replace(&mut self.had_tombstones, true) {
            self.feed.notify(&format!("{id} has tombstones: they count as filtered, and delete nothing"));
        }
        if self.learn_schemas(&messages)? {
            self.cursors[index].next = next;
            self.cursors[index].push(messages);
        }
        Ok(())
    }

    /// Waits for the registry, if need be. Returns `false` if the job is stopping first.
    fn learn_schemas(&mut self, messages: &Messages) -> Result<bool> {
        let strangers = self.registry.as_mut().map(|registry| registry.strangers(messages)).unwrap_or_default();
        for id in strangers {
            // No partition is read meanwhile, so none may pass for idle.
            self.review_idleness(false);
            let (registry, feed) = (self.registry.as_mut().expect("it named the id"), self.feed.clone());
            let (mut outage, mut backoff) =
                (Outage::new(registry.doing(), move |text| feed.notify(text)), Backoff::default());
            while let Err(failure) = registry.fetch(id) {
                match failure {
                    Failure::Passing(cause) => outage.lasts(&cause),
                    Failure::Lasting(error) => return Err(error),
                }
                if !self.feed.sleep(backoff.next_pause()) {
                    return Ok(false);
                }
            }
            outage.is_over();
        }
        Ok(true)
    }

    fn review_idleness(&mut self, is_survey_fresh: bool) {
        for cursor in &mut self.cursors {
            let is_caught_up = is_survey_fresh && cursor.surveyed_end.is_some_and(|end| cursor.next >= end);
            match (std::mem::replace(&mut cursor.is_caught_up, is_caught_up), is_caught_up) {
                (false, true) => cursor.partition.caught_up(),
                // Even an empty chunk makes a partition hold the clock again.
                (true, false) => cursor.push(Messages::default()),
                _ => {}
            }
        }
    }

    /// The client retries what can be retried by itself. After most else it would skip messages, so the job stops.
    fn recover(&mut self, index: usize, code: Code, reason: &str) -> Result<()> {
        let Cursor { id, next, .. } = &self.cursors[index];
        match code {
            Code::AutoOffsetReset => {}
            // A broker that is starting says so too. If it lasts, the survey reports it.
            Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition => return Ok(()),
            _ => return Err(Error::new(format!("cannot read {id} at offset {next}: {reason}"))),
        }
        let (first, end) = (self.consumer.fetch_watermarks(&id.topic, id.partition, REQUEST_TIME))
            .map(|(first, end)| (first as u64, end as u64))
            .map_err(|error| Error::new(format!("cannot read {id} at offset {next}: {reason}; {error}")))?;
        let loss = if *next < first {
            format!("the offsets {next} to {} of {id} were removed before they were read", first - 1)
        } else {
            format!("{id} has no offset {next} to go on from, as it ends at {end}; was it truncated or made anew?")
        };
        if !self.choices.skips_lost {
            return Err(
                Error::new(loss).hint("to go on from the oldest message left, set onLostOffsets = \"earliest\"")
            );
        }
        self.feed.notify(&format!("warning: {loss}; going on from offset {first}"));
        self.unassign(&self.cursors[index])?;
        self.cursors[index].jump(first);
        self.assign(&self.cursors[index..=index])
    }
}

fn cannot_assign(error: KafkaError) -> Error {
    Error::new(format!("cannot choose the partitions to read: {error}"))
}
