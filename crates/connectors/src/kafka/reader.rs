//! Moves fetched batches into the job, from whichever partition it wants most.

use std::collections::BTreeMap;
use std::slice;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

use downpour_engine::Result;
use downpour_engine::job::Notify;
use downpour_engine::metrics::Unit;
use downpour_engine::source::{Feed, WorkerId};
use downpour_formats::{Chunk, Messages};

use super::cursor::{Bookmark, Cursor};
use super::fetcher;
use super::loss::OnLoss;
use super::offsets::{Id, Listing, Offsets, Place};
use super::queues::{Halt, Queues, Taken};
use super::registry::Registry;
use super::survey::Survey;
use super::unpacker::{Packed, Unpacker, unreadable};
use super::wire::Client;
use crate::outage::{Backoff, Failure, Outage};

/// Enough to make a chunk's fixed costs vanish, and little enough to stay in cache. A batch is never cut.
const CHUNK_BYTES: usize = 512 << 10;
/// An older survey no longer shows that a partition is quiet rather than unreachable.
const SURVEY_AGE_MAX: Duration = Duration::from_secs(2);
/// How often a reader with nothing to do looks whether the job is stopping.
const REST: Duration = Duration::from_millis(50);
/// How long to wait for the job to want a filled queue before looking whether others have filled.
const WAIT: Duration = Duration::from_millis(5);

pub struct Reader {
    feed: Feed<Chunk>,
    cursors: Vec<Cursor>,
    pub queues: Arc<Queues>,
    client: Client,
    worker: WorkerId,
    unpacker: Arc<Unpacker>,
    on_loss: OnLoss,
    registry: Option<Registry>,
    /// The number of each partition that has ever had one.
    numbers: BTreeMap<String, u32>,
    /// See [`Bookmark::peers`].
    peers: Option<usize>,
    /// For the progress bar of a bounded input: the offsets that there were to read.
    total: u64,
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.queues.close();
    }
}

impl Reader {
    pub fn new(
        feed: Feed<Chunk>,
        client: Client,
        worker: WorkerId,
        unpacker: Arc<Unpacker>,
        on_loss: OnLoss,
        registry: Option<Registry>,
    ) -> Self {
        let numbers = feed.restored().into_iter().map(|(name, state)| (name, state.number)).collect();
        let queues = Arc::new(Queues::new(client.settings().fetching.queue_bytes_max));
        fetcher::start(&queues, client.sibling());
        let (cursors, peers) = (Vec::new(), None);
        Self { feed, cursors, queues, client, worker, unpacker, on_loss, registry, numbers, peers, total: 0 }
    }

    /// `starts` has every worker's partitions. `is_new` says that no checkpoint has had all of them.
    pub fn begin(
        &mut self,
        starts: &Offsets,
        listing: &Listing,
        is_new: bool,
        end_of: impl Fn(&Id) -> Option<(Place, u64)>,
    ) {
        self.peers = (is_new && self.worker.count > 1).then_some(starts.len());
        let peers = self.peers;
        self.open(starts, |id| Bookmark { has_begun: false, end: end_of(id), peers, topic_id: listing[id] });
        // A checkpoint that covers one of these chunks covers every partition's first.
        for cursor in &mut self.cursors {
            cursor.bookmark.has_begun = true;
            cursor.push(Messages::default());
        }
        self.total = self.left();
        self.feed.ready();
    }

    /// Opens this worker's share of some partitions.
    fn open(&mut self, starts: &Offsets, bookmark_of: impl Fn(&Id) -> Bookmark) {
        let (index, count) = (self.worker.index as u32, self.worker.count as u32);
        for (id, &next) in starts.iter().filter(|(id, _)| id.belongs_to(self.worker)) {
            let unused = self.numbers.values().max().map_or(0, |highest| highest / count + 1) * count + index;
            let partition = self.feed.open(&id.to_string(), *self.numbers.entry(id.to_string()).or_insert(unused));
            let (id, mut bookmark) = (id.clone(), bookmark_of(id));
            bookmark.topic_id.take_if(|_| !self.on_loss.checks_topic_ids);
            let mut cursor = Cursor {
                id,
                partition,
                queue: 0,
                next,
                bookmark,
                surveyed_end: None,
                is_gone: false,
                is_caught_up: false,
            };
            cursor.queue = self.queues.add(cursor.id.clone(), bookmark.topic_id, next..cursor.end());
            cursor.push(Messages::default());
            self.cursors.push(cursor);
        }
    }

    fn left(&self) -> u64 {
        self.cursors.iter().filter_map(|cursor| Some(cursor.bookmark.end?.1.saturating_sub(cursor.next))).sum()
    }

    pub fn run(mut self, surveys: &Receiver<Survey>, is_bounded: bool) -> Result<()> {
        let mut surveyed = Instant::now();
        while !self.feed.is_stopping() {
            if let Ok(survey) = surveys.try_recv() {
                surveyed = Instant::now();
                self.heed(survey);
            }
            if is_bounded {
                self.feed.set_progress(self.total.saturating_sub(self.left()), self.total);
                for cursor in self.cursors.extract_if(.., |cursor| cursor.next >= cursor.end()) {
                    cursor.partition.end();
                }
                if self.cursors.is_empty() {
                    break;
                }
            } else {
                self.review_idleness(surveyed.elapsed() < SURVEY_AGE_MAX);
            }
            let filled = self.queues.filled(self.cursors.iter().map(|cursor| cursor.queue));
            if filled.is_empty() {
                thread::park_timeout(REST);
            } else if let Some(wanted) = self.feed.wait_for(filled.iter().map(|&at| &self.cursors[at].partition), WAIT)
            {
                let index = filled[wanted];
                match self.queues.take(self.cursors[index].queue, CHUNK_BYTES, self.unpacker.expansion()) {
                    Some(Taken::Batches { batches, next, expanded_bytes }) => {
                        let (id, offsets) = (self.cursors[index].id.clone(), self.cursors[index].next..next);
                        self.hand_over(index, Packed { id, batches, offsets, expanded_bytes })?;
                    }
                    Some(Taken::Halt(halt)) => self.recover(index, halt)?,
                    None => {}
                }
                // Without event time the job wants the first, so each takes its turn at the front.
                self.cursors[index..].rotate_left(1);
            }
        }
        Ok(())
    }

    fn heed(&mut self, Survey { ends, added, topic_ids, gone }: Survey) {
        for cursor in &mut self.cursors {
            let is_gone = gone.contains(&cursor.id) && self.queues.filled([cursor.queue].into_iter()).is_empty();
            if is_gone && !cursor.is_gone {
                let Cursor { id, next, surveyed_end, .. } = &*cursor;
                let lost = surveyed_end.filter(|end| end > next).map(|end| format!(" of at least {end}"));
                let lost = lost.unwrap_or_default();
                self.feed
                    .notify(&format!("warning: {id} was deleted after it had been read up to offset {next}{lost}"));
            }
            cursor.is_gone = is_gone;
            cursor.surveyed_end = if is_gone { Some(cursor.next) } else { ends.get(&cursor.id).copied() };
            cursor.surveyed_end.inspect(|&end| cursor.partition.set_end(end.min(cursor.end()), Unit::Messages));
        }
        let peers = self.peers;
        self.open(&added, |id| Bookmark { has_begun: true, end: None, peers, topic_id: topic_ids[id] });
    }

    fn hand_over(&mut self, index: usize, packed: Packed) -> Result<()> {
        if self.registry.is_none() {
            let (cursor, unpacker, bytes) =
                (&mut self.cursors[index], Arc::clone(&self.unpacker), packed.expanded_bytes);
            cursor.next = packed.offsets.end;
            let position = cursor.position();
            cursor.partition.push_packed(
                move |notify| unpacker.unpack(&packed, notify).map(Chunk::from),
                bytes,
                position,
            );
            return Ok(());
        }
        // The job's threads cannot wait for a schema, so these messages are looked at here.
        let feed = self.feed.clone();
        let notify: Notify = Arc::new(move |text| feed.notify(text));
        let messages = self.unpacker.unpack(&packed, &notify)?;
        if self.learn_schemas(&messages)? {
            self.cursors[index].next = packed.offsets.end;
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

    /// Going on would skip messages, so the job stops unless the user has allowed that.
    fn recover(&mut self, index: usize, halt: Halt) -> Result<()> {
        let cursor = &mut self.cursors[index];
        let (id, next) = (&cursor.id, cursor.next);
        cursor.next = match halt {
            Halt::Failure(why) => return Err(unreadable(id, next, &why)),
            Halt::NewTopic(topic_id) => {
                self.on_loss.meet_new_topic(&self.feed, id, next, 0)?;
                // All that it holds came after the end of a bounded run was looked up.
                cursor.bookmark.end.iter_mut().for_each(|(_, end)| *end = 0);
                cursor.bookmark.topic_id = Some(topic_id);
                0
            }
            Halt::Truncated(end) => {
                let loss = format!("{id} was truncated to offset {end} after it had been read up to offset {next}");
                self.on_loss.meet(&self.feed, &loss, end.min(next))?;
                end.min(next)
            }
            Halt::OutOfRange => {
                let mut find = |place: Place| place.find(&mut self.client, slice::from_ref(id)).map(|found| found[id]);
                let Ok((first, end)) = find(Place::Earliest).and_then(|first| Ok((first, find(Place::Latest)?))) else {
                    // The brokers are away, which the survey reports. The next fetch leads here again.
                    self.queues.resume(cursor.queue, cursor.bookmark.topic_id, next..cursor.end());
                    return Ok(());
                };
                let loss = if next < first {
                    format!("the offsets {next} to {} of {id} were removed before they were read", first - 1)
                } else {
                    format!(
                        "{id} has no offset {next} to go on from, as it ends at {end}; was it truncated or made anew?"
                    )
                };
                self.on_loss.meet(&self.feed, &loss, first)?;
                first
            }
        };
        cursor.push(Messages::default());
        self.queues.resume(cursor.queue, cursor.bookmark.topic_id, cursor.next..cursor.end());
        Ok(())
    }
}
