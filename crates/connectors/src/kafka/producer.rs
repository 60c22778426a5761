//! Sends batches until the brokers have them, with or without a transaction.
//!
//! A partition has one batch in flight at most, so none can overtake another. One whose fate is unknown is sent again
//! under the same sequence number, by which the leader knows it if it has it.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::thread;
use std::time::{Duration, Instant};

use downpour_engine::Error;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse, ProduceRequest};

use super::batch::{Batch, Sender};
use super::wire::{Address, Client, Code, Coordinator, Fault, check, text};
use crate::outage::{Backoff, Failure, OnStall};

/// Of the batches in one request, unless it has only one.
const REQUEST_BYTES_MAX: usize = 8 << 20;
/// How long a batch may fail to arrive before that is more than a leader that has moved.
const STALL: Duration = Duration::from_secs(2);
const ALL_REPLICAS: i16 = -1;

pub fn failure(fault: Fault) -> Failure {
    const TOO_OLD: &str = "the brokers are too old for this: try guarantee = \"atLeastOnce\", or another compression";
    let hint = match fault.code() {
        Some(Code::MessageTooLarge | Code::RecordListTooLarge) => {
            "raise the topic's max.message.bytes, or give the user DescribeConfigs on it to make such rows dead letters"
        }
        Some(Code::InvalidRecord) => {
            "a compacted topic needs keys; give the user DescribeConfigs on it to make rows without one dead letters"
        }
        Some(Code::InvalidTimestamp) => "this host's clock is further from the brokers' than the topic allows",
        Some(Code::InvalidTransactionTimeout) => {
            "set kafka.transaction.timeout.ms to the brokers' transaction.max.timeout.ms or less"
        }
        Some(
            Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed,
        ) => "the user needs the topic, and the groups and transactional ids that start with \"downpour-\"",
        Some(Code::UnsupportedVersion | Code::UnsupportedForMessageFormat | Code::UnsupportedCompressionType) => {
            TOO_OLD
        }
        _ if matches!(fault, Fault::TooOld(_)) => TOO_OLD,
        _ => return Failure::Passing(fault.to_string()),
    };
    Failure::Lasting(Error::new(format!("Kafka refused the output: {fault}")).hint(hint))
}

/// After a failure, drop it and make another.
pub struct Producer {
    pub topic: String,
    pub transactional_id: Option<String>,
    pub sender: Sender,
    /// Of each partition's next batch.
    sequences: HashMap<u32, i32>,
    /// Whether the brokers have objected to what was in a batch.
    pub was_refused: bool,
}

/// The batches that the brokers do not have yet, by partition. No queue is empty.
type Unsent = BTreeMap<u32, VecDeque<Batch>>;

impl Producer {
    /// With a transactional id, this fences its earlier producers and settles their transactions.
    pub fn new(client: &mut Client, topic: &str, transactional_id: Option<&str>) -> Result<Self, Fault> {
        let timeout = client.settings().producing.transaction_timeout.as_millis() as i32;
        let request = InitProducerIdRequest::default().with_transactional_id(transactional_id.map(text));
        let request = request.with_transaction_timeout_ms(timeout);
        let read = |answer: InitProducerIdResponse| {
            let (id, epoch) = (answer.producer_id.0, answer.producer_epoch);
            check(answer.error_code).map(|()| Sender { id, epoch, is_transactional: transactional_id.is_some() })
        };
        let sender = match transactional_id {
            Some(id) => client.coordinate(&Coordinator::Transactions(id.into()), &request, read)?,
            None => client.retry(|client| read(client.ask_any(&request)?))?,
        };
        let transactional_id = transactional_id.map(str::to_owned);
        Ok(Self { topic: topic.into(), transactional_id, sender, sequences: HashMap::new(), was_refused: false })
    }

    /// Leaves in `batches` those that the brokers have not acknowledged, which are none unless it fails.
    pub fn send(&mut self, client: &mut Client, batches: &mut Vec<Batch>, on_stall: OnStall) -> Result<(), Failure> {
        let mut unsent = Unsent::new();
        batches.drain(..).for_each(|batch| unsent.entry(batch.label.partition).or_default().push_back(batch));
        let outcome = self.deliver(client, &mut unsent, on_stall);
        batches.extend(unsent.into_values().flatten());
        outcome
    }

    fn deliver(&mut self, client: &mut Client, unsent: &mut Unsent, on_stall: OnStall) -> Result<(), Failure> {
        let mut linger = Some(client.settings().producing.linger);
        let (mut healthy, mut backoff) = (Instant::now(), Backoff::default());
        // Only this producer can repeat a batch in doubt safely, so a refusal of another waits until none is.
        let (mut in_doubt, mut refusal) = (BTreeSet::new(), None);
        while !unsent.is_empty() && (refusal.is_none() || !in_doubt.is_empty()) {
            // The last batches are those that are not full. Meanwhile, rows gather for the next ones.
            if let Some(linger) = linger.take_if(|_| unsent.values().all(|queue| queue.len() == 1)) {
                thread::sleep(linger);
            }
            let due = unsent.iter().filter(|(partition, _)| refusal.is_none() || in_doubt.contains(*partition));
            let mut trouble = None;
            for (partition, outcome) in self.send_once(client, due.map(|(_, queue)| &queue[0])) {
                in_doubt.remove(&partition);
                match outcome {
                    Ok(()) => self.advance(unsent, partition),
                    Err(fault) if can_repeat(&fault) => {
                        in_doubt.insert(partition);
                        trouble = Some(fault);
                    }
                    Err(fault) => refusal = refusal.or(Some(fault)),
                }
            }
            let Some(fault) = trouble else {
                (healthy, backoff) = (Instant::now(), Backoff::default());
                continue;
            };
            if healthy.elapsed() >= STALL {
                on_stall(&fault.to_string())?;
            }
            client.forget();
            thread::sleep(backoff.next_pause());
        }
        let Some(fault) = refusal else { return Ok(()) };
        let objections = [Code::MessageTooLarge, Code::RecordListTooLarge, Code::InvalidRecord, Code::CorruptMessage];
        self.was_refused = fault.code().is_some_and(|code| objections.contains(&code));
        Err(failure(fault))
    }

    fn advance(&mut self, unsent: &mut Unsent, partition: u32) {
        let queue = unsent.get_mut(&partition).expect("its batch was sent");
        let count = queue.pop_front().map_or(0, |batch| batch.label.count);
        if queue.is_empty() {
            unsent.remove(&partition);
        }
        let sequence = self.sequences.entry(partition).or_default();
        *sequence = sequence.wrapping_add(count as i32) & i32::MAX;
    }

    /// Sends each leader one request, with as many of the batches as fit. Returns what became of those, by partition.
    fn send_once<'a>(
        &self,
        client: &mut Client,
        batches: impl Iterator<Item = &'a Batch>,
    ) -> Vec<(u32, Result<(), Fault>)> {
        let (leaders, now) = (client.leaders(&self.topic), downpour_engine::time::now());
        let (mut outcomes, mut loads) = (Vec::new(), BTreeMap::<Address, (usize, Vec<_>)>::new());
        for batch in batches {
            let partition = batch.label.partition;
            let leader = leaders.clone().and_then(|leaders| match leaders.get(partition as usize) {
                Some(leader) => Ok(leader.clone().ok_or(Code::LeaderNotAvailable)?),
                None => Err(Fault::Refused(Code::InvalidPartitions, Some("the topic has lost partitions".into()))),
            });
            match leader.map(|leader| loads.entry(leader.address).or_default()) {
                Err(fault) => outcomes.push((partition, Err(fault))),
                Ok((bytes, _)) if *bytes >= REQUEST_BYTES_MAX => {}
                Ok((bytes, load)) => {
                    let records =
                        batch.with_head(self.sender, self.sequences.get(&partition).copied().unwrap_or(0), now);
                    *bytes += records.len();
                    load.push(PartitionProduceData::default().with_index(partition as i32).with_records(Some(records)));
                }
            }
        }
        let timeout = client.settings().producing.request_timeout.as_millis() as i32;
        let request = ProduceRequest::default().with_acks(ALL_REPLICAS).with_timeout_ms(timeout);
        let request = request.with_transactional_id(self.transactional_id.as_deref().map(text));
        let requests = Vec::from_iter(loads.into_iter().map(|(leader, (_, load))| {
            let topic = TopicProduceData::default().with_name(text(&self.topic)).with_partition_data(load);
            (leader, request.clone().with_topic_data(vec![topic]))
        }));
        for (answer, (_, request)) in client.ask_each(&requests).into_iter().zip(&requests) {
            for PartitionProduceData { index, .. } in &request.topic_data[0].partition_data {
                let outcome = answer.as_ref().map_err(Fault::clone).and_then(|answer| {
                    let mut verdicts = answer.responses.iter().flat_map(|topic| &topic.partition_responses);
                    match verdicts.find(|verdict| verdict.index == *index).ok_or(Code::NetworkException)? {
                        verdict if verdict.error_code == Code::DuplicateSequenceNumber.code() => Ok(()),
                        verdict => {
                            check(verdict.error_code).map_err(|it| it.with_words(verdict.error_message.as_ref()))
                        }
                    }
                });
                outcomes.push((*index as u32, outcome));
            }
        }
        outcomes
    }
}

/// Whether the same batch, from the same producer, may yet be taken.
fn can_repeat(fault: &Fault) -> bool {
    match fault {
        // Old brokers say so of a message without a key in a compacted topic.
        Fault::Refused(Code::CorruptMessage, _) | Fault::TooOld(_) => false,
        Fault::Refused(..) => fault.is_momentary(),
        Fault::Unreachable(_) | Fault::Broken(_) | Fault::Untrusted(_) | Fault::Login(_) => true,
    }
}
