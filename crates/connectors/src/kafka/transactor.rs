//! Transactions that record which checkpoint they wrote.
//!
//! The number is the offset that a consumer group with the name of the transactional id has in the topic's first
//! partition. The offset's metadata has the limits by which recent commits left messages out, so that a repeated commit
//! can name the same ones whatever has become of the topic since.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaError;
use rdkafka::producer::Producer as _;

use super::client::{self, Cluster, Consumer, REQUEST_TIME};
use super::limits::Limits;
use super::offsets::{Id, at, list};
use super::producer::{Producer, failure};
use crate::outage::Failure;

/// Far more than a checkpoint holds unpublished, and few enough for the 4 KiB that brokers allow.
const SCREENINGS_KEPT: usize = 32;
/// Begins the metadata. Each screening follows as ` NUMBER,BYTES,NEEDS_KEY`.
const VERSION: &str = "screened-1";

pub struct Transactor {
    pub producer: Producer,
    pub id: String,
    group: Consumer,
    /// The number last recorded, unless the group has none.
    pub recorded: Option<u64>,
    screenings: Vec<(u64, Limits)>,
}

impl Transactor {
    /// Fences earlier producers of this id and settles their transactions, and only then reads the number. From here
    /// on nobody else can change it without fencing this producer in turn.
    pub fn new(cluster: &Cluster, topic: &str, id: &str, limits: Limits) -> Result<Self, Failure> {
        let producer = Producer::new(cluster, topic, Some(id), limits)?;
        // This makes the brokers hold the answer back while a transaction that would change it is being completed.
        let group = client::consumer(cluster.consumer_config(Some(id)).set("isolation.level", "read_committed"))?;
        let explained = |error: KafkaError| match failure(error.clone()) {
            Failure::Passing(_) => Failure::Passing(client::cause(&group, &error)),
            lasting => lasting,
        };
        // A client that is not yet connected would look for its coordinator only after a pause.
        producer.client.client().fetch_metadata(Some(topic), REQUEST_TIME).map_err(explained)?;
        producer.client.init_transactions(REQUEST_TIME).map_err(explained)?;
        let asked = list([(&first_partition(topic), Offset::Invalid)]).map_err(explained)?;
        let answer = group.committed_offsets(asked, REQUEST_TIME).map_err(explained)?;
        let entry = answer.find_partition(topic, 0).expect("the answer is the list that was asked");
        entry.error().map_err(explained)?;
        let recorded = if let Offset::Offset(number) = entry.offset() { Some(number as u64) } else { None };
        let screenings = entry.metadata().split(' ').skip(1).filter_map(parse_screening).collect();
        Ok(Self { producer, id: id.into(), group, recorded, screenings })
    }

    /// The limits by which the commit of this checkpoint left messages out, if it did.
    pub fn screening(&self, number: u64) -> Option<Limits> {
        self.screenings.iter().find(|(screened, _)| *screened == number).map(|&(_, limits)| limits)
    }

    /// `send` returns the limits by which it left messages out, if it did.
    pub fn commit(
        &mut self,
        number: u64,
        send: impl FnOnce(&Producer) -> Result<Option<Limits>, Failure>,
    ) -> Result<(), Failure> {
        client::serve(&self.group);
        self.producer.client.begin_transaction().map_err(failure)?;
        self.screenings.extend(send(&self.producer)?.map(|limits| (number, limits)));
        self.screenings.drain(..self.screenings.len().saturating_sub(SCREENINGS_KEPT));
        self.record(number)?;
        self.producer.client.commit_transaction(REQUEST_TIME).map_err(failure)?;
        self.recorded = Some(number);
        Ok(())
    }

    /// librdkafka ignores the timeout of this call, and may never return once the group's coordinator has been away.
    /// So the call has a thread that can be left behind, whose producer the next one fences.
    fn record(&self, number: u64) -> Result<(), Failure> {
        let client = Arc::clone(&self.producer.client);
        let offsets = list([(&first_partition(&self.producer.topic), at(number))]).map_err(failure)?;
        offsets.elements()[0].set_metadata(self.screenings.iter().fold(
            VERSION.to_owned(),
            |text, (number, limits)| {
                let bytes = limits.bytes_max.map_or(String::new(), |bytes| bytes.to_string());
                format!("{text} {number},{bytes},{}", limits.needs_key)
            },
        ));
        let group = self.group.group_metadata().expect("the consumer has a group");
        let (sender, answer) = mpsc::channel();
        thread::spawn(move || {
            let sent = client.send_offsets_to_transaction(&offsets, &group, REQUEST_TIME);
            drop(client);
            sender.send(sent)
        });
        let silence = |_| Failure::Passing("the group's coordinator does not answer".into());
        answer.recv_timeout(REQUEST_TIME).map_err(silence)?.map_err(failure)
    }

    /// Whether a connection has broken since it was made. A new one is then safer: see [`Transactor::record`].
    pub fn has_had_trouble(&self) -> bool {
        let client = &self.producer.client;
        // Between transactions, all that is in flight is events.
        (0..client.in_flight_count()).for_each(|_| client.poll(Duration::ZERO));
        client.context().complaints.latest().is_some()
    }
}

fn parse_screening(text: &str) -> Option<(u64, Limits)> {
    let [number, bytes, needs_key] = text.split(',').collect::<Vec<_>>()[..] else { return None };
    Some((number.parse().ok()?, Limits { bytes_max: bytes.parse().ok(), needs_key: needs_key.parse().ok()? }))
}

fn first_partition(topic: &str) -> Id {
    Id { topic: topic.into(), partition: 0 }
}
