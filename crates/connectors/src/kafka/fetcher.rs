//! Fills the queues: one thread for each broker that leads a partition, and one that looks up which that is.
//!
//! They read only the heads of batches, which is enough to leave aborted transactions out.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use uuid::Uuid;

use super::batch::Fetched;
use super::queues::{Entry, Halt, Queue, Queues};
use super::settings::Fetching;
use super::wire::{Address, Client, Code, Fault, Leader, Topic, TopicId, check, text};

const PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(1));
/// The first version of a fetch in which the leader checks the epoch of the last batch that was fetched.
const DIVERGENCE_VERSION: i16 = 12;
/// The first that names topics by id, and so cannot be answered from a new topic of the same name.
const TOPIC_ID_VERSION: i16 = 13;
/// Batches keep their whole answer in memory. Less than one part in so many of it is copied out.
const SHARE_MIN: usize = 8;

/// Fetches until the queues are closed.
pub fn start(queues: &Arc<Queues>, client: Client) {
    let queues = Arc::clone(queues);
    spawn("kafka-leaders", move || find_leaders(&queues, client));
}

fn spawn(name: &str, run: impl FnOnce() + Send + 'static) {
    thread::Builder::new().name(name.into()).spawn(run).expect("a thread can be started");
}

fn find_leaders(queues: &Arc<Queues>, mut client: Client) {
    let lacks_leader = |queue: &Queue| queue.is_live() && queue.leader.is_none();
    loop {
        let mut state = queues.state.lock();
        queues.lacks_leader.wait_while(&mut state, |state| !state.is_closed && !state.queues.iter().any(lacks_leader));
        if state.is_closed {
            return;
        }
        let lacking = state.queues.iter().filter(|queue| lacks_leader(queue));
        let names = Vec::from_iter(BTreeSet::from_iter(lacking.clone().map(|queue| queue.id.topic.clone())));
        let newest_trouble = lacking.map(|queue| queue.trouble.as_ref().map(|(since, _)| since.elapsed())).min();
        drop(state);
        if let Some(lasted) = newest_trouble.flatten() {
            thread::sleep((lasted / 2).clamp(PAUSES.0, PAUSES.1));
            client.forget();
        }
        let topics = client.topics(Some(&names));

        let state = &mut *queues.state.lock();
        for queue in state.queues.iter_mut().filter(|queue| lacks_leader(queue) && names.contains(&queue.id.topic)) {
            match topics.as_deref().map_err(Fault::clone).and_then(|topics| look_up(queue, topics)) {
                Err(fault) => queue.lose_leader(&fault),
                Ok((_, Some(topic_id))) if queue.topic_id.is_some_and(|known| known != topic_id) => {
                    queue.halt(Halt::NewTopic(topic_id));
                    queues.reader.unpark();
                }
                Ok((leader, topic_id)) => {
                    queue.topic_id = queue.topic_id.and(topic_id);
                    if state.fetchers.insert(leader.address.clone()) {
                        let fetcher = Fetcher::new(queues, client.sibling(), leader.address.clone());
                        spawn("kafka-fetch", move || fetcher.run());
                    }
                    queue.leader = Some(leader);
                }
            }
        }
        queues.can_fetch.notify_all();
    }
}

/// A partition's leader, and the id that its topic has now.
fn look_up(queue: &Queue, topics: &[Topic]) -> Result<(Leader, Option<TopicId>), Fault> {
    let topic = topics.iter().find(|topic| topic.name == queue.id.topic).ok_or(Code::UnknownTopicOrPartition)?;
    Ok((queue.id.leader_among(&topic.leaders.clone()?)?, topic.id))
}

struct Fetcher {
    queues: Arc<Queues>,
    client: Client,
    broker: Address,
    settings: Fetching,
    /// When an answer last had a batch.
    served: Instant,
}

/// The index of each queue that a fetch is for, by topic and partition.
type Asked = HashMap<String, HashMap<i32, usize>>;

impl Fetcher {
    fn new(queues: &Arc<Queues>, client: Client, broker: Address) -> Self {
        let settings = client.settings().fetching;
        Self { queues: Arc::clone(queues), client, broker, settings, served: Instant::now() }
    }

    fn run(mut self) {
        while let Some((request, asked)) = self.next_request() {
            let answer = self.ask(request);
            let queues = &mut self.queues.state.lock().queues;
            let (mut has_news, mut has_faults) = (false, false);
            let mut settle = |queue: &mut Queue, outcome: Result<bool, Fault>| match outcome {
                Ok(is_served) if queue.has_deposed_leader() => {
                    queue.lose_leader(&Code::FencedLeaderEpoch.into());
                    (has_news, has_faults) = (has_news | is_served, true);
                }
                Ok(is_served) => (has_news, queue.trouble) = (has_news | is_served, None),
                Err(fault) if is_final(&fault) => {
                    queue.halt(Halt::Failure(fault.to_string()));
                    has_news = true;
                }
                Err(fault) => {
                    queue.lose_leader(&fault);
                    has_faults = true;
                }
            };
            match answer {
                Err(fault) => {
                    let indexes = asked.values().flat_map(HashMap::values);
                    indexes.for_each(|&index| settle(&mut queues[index], Err(fault.clone())));
                }
                Ok(FetchResponse { responses, .. }) => {
                    let all = responses.iter().flat_map(|topic| &topic.partitions);
                    let total: usize = all.filter_map(|data| data.records.as_ref()).map(Bytes::len).sum();
                    for topic in responses {
                        let Some(indexes) = asked.get(topic.topic.as_str()) else { continue };
                        for data in topic.partitions {
                            let Some(&index) = indexes.get(&data.partition_index) else { continue };
                            let outcome = accept(&mut queues[index], data, total, self.settings);
                            settle(&mut queues[index], outcome);
                        }
                    }
                }
            }
            if has_news {
                self.served = Instant::now();
                self.queues.reader.unpark();
            }
            if has_faults {
                self.queues.lacks_leader.notify_all();
            }
        }
    }

    /// Waits until a queue has room. Returns `None` once the broker leads no partition that is still wanted.
    fn next_request(&self) -> Option<(FetchRequest, Asked)> {
        let Fetching { reads_committed, mut wait_max, bytes_min, bytes_max, partition_bytes_max, .. } = self.settings;
        let is_ours =
            |queue: &Queue| queue.is_live() && queue.leader.as_ref().is_some_and(|it| it.address == self.broker);
        let mut state = self.queues.state.lock();
        let mut wanted = loop {
            let ours = (0..state.queues.len()).filter(|&index| is_ours(&state.queues[index]));
            let (wanted, full): (Vec<_>, Vec<_>) =
                ours.partition(|&at| state.queues[at].has_room(self.queues.bytes_max));
            if state.is_closed || wanted.is_empty() && full.is_empty() {
                state.fetchers.remove(&self.broker);
                return None;
            }
            if wanted.is_empty() {
                self.queues.can_fetch.wait(&mut state);
                continue;
            }
            // A busy partition whose queue is full for a moment must not wait for the quiet ones.
            if !full.is_empty() {
                wait_max = wait_max.min(self.served.elapsed() + Duration::from_millis(2));
            }
            break wanted;
        };
        wanted.sort_by_key(|&index| state.queues[index].served);
        let (mut topics, mut asked) = (Vec::<FetchTopic>::new(), Asked::new());
        for index in wanted {
            let Queue { id, topic_id, unfetched, last_epoch, leader, .. } = &state.queues[index];
            let partition = FetchPartition::default()
                .with_partition(id.partition)
                .with_current_leader_epoch(leader.as_ref().map_or(-1, |leader| leader.epoch))
                .with_fetch_offset(unfetched.start as i64)
                .with_last_fetched_epoch(last_epoch.unwrap_or(-1))
                .with_partition_max_bytes(partition_bytes_max as i32);
            let topic_id = topic_id.map(Uuid::from_bytes).unwrap_or_default();
            match topics.last_mut().filter(|last| last.topic.as_str() == id.topic && last.topic_id == topic_id) {
                Some(last) => last.partitions.push(partition),
                None => {
                    let topic = FetchTopic::default().with_topic(text(&id.topic)).with_topic_id(topic_id);
                    topics.push(topic.with_partitions(vec![partition]));
                }
            }
            asked.entry(id.topic.clone()).or_default().insert(id.partition, index);
        }
        let request = FetchRequest::default()
            .with_max_wait_ms(wait_max.as_millis() as i32)
            .with_min_bytes(bytes_min as i32)
            .with_max_bytes(bytes_max as i32)
            .with_isolation_level(reads_committed.into());
        Some((request.with_topics(topics), asked))
    }

    /// The answer names its topics, in whichever version it comes.
    fn ask(&mut self, mut request: FetchRequest) -> Result<FetchResponse, Fault> {
        let connection = self.client.connection(&self.broker)?;
        let mut version = connection.version::<FetchRequest>()?;
        if request.topics.iter().any(|topic| topic.topic_id.is_nil()) {
            version = version.min(TOPIC_ID_VERSION - 1);
        }
        if version < DIVERGENCE_VERSION {
            let partitions = request.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
            partitions.for_each(|partition| partition.last_fetched_epoch = -1);
        }
        connection.send_as(&request, version)?;
        let mut answer = connection.receive::<FetchRequest>()?;
        if version >= TOPIC_ID_VERSION {
            let names: HashMap<_, _> = request.topics.into_iter().map(|topic| (topic.topic_id, topic.topic)).collect();
            for topic in &mut answer.responses {
                topic.topic = names.get(&topic.topic_id).cloned().unwrap_or_default();
            }
        }
        check(answer.error_code).map(|()| answer)
    }
}

/// Whether no later fetch could do better until the user has changed something.
fn is_final(fault: &Fault) -> bool {
    use Code::{CorruptMessage, TopicAuthorizationFailed, UnsupportedCompressionType, UnsupportedVersion};
    matches!(fault, Fault::TooOld(_))
        || matches!(
            fault.code(),
            Some(CorruptMessage | TopicAuthorizationFailed | UnsupportedCompressionType | UnsupportedVersion)
        )
}

/// Queues one partition's part of an answer that has `total` bytes of batches. Returns whether the reader has news.
fn accept(queue: &mut Queue, data: PartitionData, total: usize, settings: Fetching) -> Result<bool, Fault> {
    let halt = if data.error_code == Code::OffsetOutOfRange.code() {
        Halt::OutOfRange
    } else if let Ok(end) = u64::try_from(data.diverging_epoch.end_offset) {
        Halt::Truncated(end)
    } else {
        check(data.error_code)?;
        let before = queue.unfetched.start;
        match queue_batches(queue, data, total, settings) {
            Ok(()) => return Ok(queue.unfetched.start > before),
            Err(why) => Halt::Failure(why),
        }
    };
    queue.halt(halt);
    Ok(true)
}

fn queue_batches(queue: &mut Queue, data: PartitionData, total: usize, settings: Fetching) -> Result<(), String> {
    let mut batches = data.records.unwrap_or_default();
    if batches.len() * SHARE_MIN < total {
        batches = Bytes::copy_from_slice(&batches);
    }
    // Each names a producer, whose batches are aborted from that offset until its next marker that says so.
    let mut ahead = data.aborted_transactions.unwrap_or_default();
    ahead.sort_by_key(|aborted| std::cmp::Reverse(aborted.first_offset));
    let mut aborting = HashSet::new();
    while !queue.unfetched.is_empty()
        && let Some(batch) = Fetched::take(&mut batches)?
    {
        if settings.checks_crcs && !batch.is_intact() {
            return Err("the checksum of its batch does not match".into());
        }
        let next = batch.end_offset();
        while let Some(aborted) = ahead.pop_if(|aborted| (aborted.first_offset as u64) < next) {
            aborting.insert(aborted.producer_id.0);
        }
        let aborted = batch.transaction().filter(|producer| aborting.contains(producer));
        if let Some(producer) = aborted
            && batch.is_control()
            && batch.aborts()?
        {
            aborting.remove(&producer);
        }
        if next > queue.unfetched.start {
            (queue.last_epoch, queue.served) = (Some(batch.leader_epoch()), Instant::now());
            let batch = (aborted.is_none() && !batch.is_control()).then_some(batch);
            queue.push(Entry { batch, next: next.min(queue.unfetched.end) });
        }
    }
    Ok(())
}
