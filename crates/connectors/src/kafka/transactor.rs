//! Transactions that record which checkpoint they wrote.
//!
//! The number is the offset that a consumer group with the name of the transactional id has in the topic's first
//! partition. The offset's metadata has the limits by which recent commits left messages out, so that a repeated commit
//! can name the same ones whatever has become of the topic since.

use std::collections::BTreeSet;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, TxnOffsetCommitRequest,
};

use super::batch::{Batch, Sender};
use super::group;
use super::limits::Limits;
use super::offsets::Id;
use super::producer::{Producer, failure};
use super::wire::{Client, Code, Coordinator, Fault, check, text};
use crate::outage::{Failure, OnStall};

/// Far more than a checkpoint holds unpublished, and few enough for the 4 KiB that brokers allow.
const SCREENINGS_KEPT: usize = 32;
/// Begins the metadata. Each screening follows as ` NUMBER,BYTES,NEEDS_KEY`.
const VERSION: &str = "screened-1";

/// After a failure, drop it and make another.
pub struct Transactor {
    pub producer: Producer,
    pub id: String,
    /// The number last recorded, unless the group has none.
    pub recorded: Option<u64>,
    screenings: Vec<(u64, Limits)>,
}

impl Transactor {
    /// Fences earlier producers of this id and settles their transactions, and only then reads the number. From here
    /// on nobody else can change it without fencing this producer in turn.
    pub fn new(client: &mut Client, topic: &str, id: &str) -> Result<Self, Fault> {
        let producer = Producer::new(client, topic, Some(id))?;
        let first_partition = Id { topic: topic.into(), partition: 0 };
        let (recorded, note) = group::committed(client, id, &[first_partition], true)?.into_values().next().unzip();
        let screenings = note.unwrap_or_default().split(' ').skip(1).filter_map(parse_screening).collect();
        Ok(Self { producer, id: id.into(), recorded, screenings })
    }

    /// The limits by which the commit of this checkpoint left messages out, if it did.
    pub fn screening(&self, number: u64) -> Option<Limits> {
        self.screenings.iter().find(|(screened, _)| *screened == number).map(|&(_, limits)| limits)
    }

    /// `screening` has the limits by which messages were left out of the batches, if any were.
    pub fn commit(
        &mut self,
        client: &mut Client,
        number: u64,
        mut batches: Vec<Batch>,
        screening: Option<Limits>,
        on_stall: OnStall,
    ) -> Result<(), Failure> {
        self.screenings.extend(screening.map(|limits| (number, limits)));
        self.screenings.drain(..self.screenings.len().saturating_sub(SCREENINGS_KEPT));
        self.add_partitions(client, &batches).map_err(failure)?;
        let written = self.producer.send(client, &mut batches, on_stall);
        let written = written.and_then(|()| self.record(client, number).map_err(failure));
        if self.producer.was_refused {
            // No other producer may follow, and read-committed consumers would wait for the transaction to time out.
            let _ = self.end(client, false);
        }
        written?;
        self.end(client, true).map_err(failure)?;
        self.recorded = Some(number);
        Ok(())
    }

    fn coordinator(&self) -> Coordinator {
        Coordinator::Transactions(self.id.clone())
    }

    fn add_partitions(&self, client: &mut Client, batches: &[Batch]) -> Result<(), Fault> {
        let partitions = BTreeSet::from_iter(batches.iter().map(|batch| batch.label.partition as i32));
        if partitions.is_empty() {
            return Ok(());
        }
        let topic = AddPartitionsToTxnTopic::default().with_name(text(&self.producer.topic));
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(&self.id))
            .with_v3_and_below_producer_id(self.producer.sender.id.into())
            .with_v3_and_below_producer_epoch(self.producer.sender.epoch)
            .with_v3_and_below_topics(vec![topic.with_partitions(partitions.into_iter().collect())]);
        client.coordinate(&self.coordinator(), &request, |answer| {
            let results = answer.results_by_topic_v3_and_below.iter().flat_map(|topic| &topic.results_by_partition);
            // One that was not attempted was held back by another's fault.
            let codes = results.map(|result| result.partition_error_code).filter(|&code| code != 0);
            check(codes.min_by_key(|&code| code == Code::OperationNotAttempted.code()).unwrap_or(0))
        })
    }

    fn record(&self, client: &mut Client, number: u64) -> Result<(), Fault> {
        let Sender { id, epoch, .. } = self.producer.sender;
        let request =
            AddOffsetsToTxnRequest::default().with_transactional_id(text(&self.id)).with_group_id(text(&self.id));
        let request = request.with_producer_id(id.into()).with_producer_epoch(epoch);
        client.coordinate(&self.coordinator(), &request, |answer| check(answer.error_code))?;

        let note = self.screenings.iter().fold(VERSION.to_owned(), |note, (number, limits)| {
            let bytes = limits.bytes_max.map_or(String::new(), |bytes| bytes.to_string());
            format!("{note} {number},{bytes},{}", limits.needs_key)
        });
        let offset = TxnOffsetCommitRequestPartition::default().with_committed_offset(number as i64);
        let topic = TxnOffsetCommitRequestTopic::default().with_name(text(&self.producer.topic));
        let topic = topic.with_partitions(vec![offset.with_committed_metadata(Some(text(&note)))]);
        let request =
            TxnOffsetCommitRequest::default().with_transactional_id(text(&self.id)).with_group_id(text(&self.id));
        let request = request.with_producer_id(id.into()).with_producer_epoch(epoch).with_topics(vec![topic]);
        client.coordinate(&Coordinator::Group(self.id.clone()), &request, |answer| {
            answer.topics.iter().flat_map(|topic| &topic.partitions).try_for_each(|result| check(result.error_code))
        })
    }

    /// If the answer is lost, this is not asked again: a late copy could end the next transaction.
    fn end(&self, client: &mut Client, commits: bool) -> Result<(), Fault> {
        let Sender { id, epoch, .. } = self.producer.sender;
        let request = EndTxnRequest::default().with_transactional_id(text(&self.id)).with_committed(commits);
        let request = request.with_producer_id(id.into()).with_producer_epoch(epoch);
        client.coordinate(&self.coordinator(), &request, |answer| check(answer.error_code))
    }
}

fn parse_screening(text: &str) -> Option<(u64, Limits)> {
    let [number, bytes, needs_key] = text.split(',').collect::<Vec<_>>()[..] else { return None };
    Some((number.parse().ok()?, Limits { bytes_max: bytes.parse().ok(), needs_key: needs_key.parse().ok()? }))
}
