//! Sends messages and waits until the brokers have them, with or without a transaction.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use downpour_engine::Error;
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

use super::client::{self, Cluster, Complaints, Consumer, REQUEST_TIME};
use super::framing;
use super::offsets::{self, Id, at, list};

const POLL: Duration = Duration::from_millis(2);
/// How long no message may be acknowledged before that counts as an outage.
const STALL: Duration = Duration::from_secs(5);

/// Why an attempt failed.
pub enum Failure {
    /// A new client may do better.
    Passing(String),
    Lasting(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Lasting(error)
    }
}

impl From<KafkaError> for Failure {
    fn from(error: KafkaError) -> Self {
        let hint = match error.rdkafka_error_code() {
            Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) => {
                "raise the topic's max.message.bytes to kafka.message.max.bytes, and run the job again"
            }
            Some(Code::InvalidRecord) => "a compacted topic needs the property \"key\", and a key that is never NULL",
            Some(Code::InvalidTransactionTimeout) => {
                "set kafka.transaction.timeout.ms to the brokers' transaction.max.timeout.ms or less"
            }
            Some(
                Code::TopicAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::ClusterAuthorizationFailed
                | Code::TransactionalIdAuthorizationFailed,
            ) => "the user needs the topic, and the groups and transactional ids that start with \"downpour-\"",
            Some(Code::UnsupportedFeature | Code::UnsupportedVersion | Code::UnsupportedForMessageFormat) => {
                "the brokers are too old for this: try guarantee = \"atLeastOnce\""
            }
            _ => return Self::Passing(error.to_string()),
        };
        Self::Lasting(Error::new(format!("Kafka refused the output: {error}")).hint(hint))
    }
}

/// Called now and then, with the cause, while nothing is acknowledged. An error gives the attempt up.
pub type OnStall<'a> = &'a mut dyn FnMut(&str) -> Result<(), Error>;

#[derive(Default)]
struct Deliveries {
    complaints: Complaints,
    first_failure: Mutex<Option<KafkaError>>,
}

impl ClientContext for Deliveries {
    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.first_failure.lock().get_or_insert_with(|| error.clone());
        }
    }
}

/// After a failure, drop it and make another.
pub struct Producer {
    client: Arc<BaseProducer<Deliveries>>,
    pub topic: String,
}

impl Producer {
    pub fn new(cluster: &Cluster, topic: &str, transactional_id: Option<&str>) -> Result<Self, Error> {
        let mut config = cluster.config(&[("enable.idempotence", "true"), ("partitioner", "murmur2_random")]);
        let timeout = match transactional_id {
            Some(id) => {
                config.set("transactional.id", id);
                // One checkpoint's output must be sent within this. The brokers allow 15 minutes by default.
                ("transaction.timeout.ms", "600000")
            }
            None => ("message.timeout.ms", "0"),
        };
        if cluster.setting(timeout.0).is_none() {
            config.set(timeout.0, timeout.1);
        }
        let client =
            config.create_with_context(Deliveries::default()).map_err(|error| client::cannot_create(&error))?;
        Ok(Self { client: Arc::new(client), topic: topic.into() })
    }

    /// Returns once the brokers have acknowledged every message.
    pub fn send(&self, framed: &[u8], on_stall: OnStall) -> Result<(), Failure> {
        for (key, value) in framing::messages(framed) {
            let mut record = BaseRecord { key, ..BaseRecord::to(&self.topic).payload(value) };
            while let Err((error, returned)) = self.client.send(record) {
                if error.rdkafka_error_code() != Some(Code::QueueFull) {
                    // The first failure is the cause, and this only its effect.
                    self.wait_until(0, on_stall)?;
                    return Err(error.into());
                }
                self.wait_until(self.client.in_flight_count() / 2, on_stall)?;
                record = returned;
            }
        }
        self.wait_until(0, on_stall)
    }

    fn wait_until(&self, in_flight_max: i32, on_stall: OnStall) -> Result<(), Failure> {
        let (context, mut least, mut since) = (self.client.context(), i32::MAX, Instant::now());
        loop {
            if let Some(error) = context.first_failure.lock().take() {
                return Err(error.into());
            }
            let in_flight = self.client.in_flight_count();
            if in_flight <= in_flight_max {
                return Ok(());
            }
            if in_flight < least {
                (least, since) = (in_flight, Instant::now());
            } else if since.elapsed() >= STALL {
                on_stall(&context.complaints.latest().unwrap_or_else(|| "no message is acknowledged".into()))?;
            }
            self.client.poll(POLL);
        }
    }
}

/// A producer whose every transaction also records a checkpoint's number, as the offset that a consumer group with
/// the name of the transactional id has in the topic's first partition.
pub struct Transactor {
    pub producer: Producer,
    pub id: String,
    group: Consumer,
    /// The number last recorded, unless the group has none.
    pub recorded: Option<u64>,
}

impl Transactor {
    /// Fences earlier producers of this id and settles their transactions, and only then reads the number. From here
    /// on nobody else can change it without fencing this producer in turn.
    pub fn new(cluster: &Cluster, topic: &str, id: &str) -> Result<Self, Failure> {
        let producer = Producer::new(cluster, topic, Some(id))?;
        // This makes the brokers hold the answer back while a transaction that would change it is being completed.
        let group = client::consumer(cluster.consumer_config(Some(id)).set("isolation.level", "read_committed"))?;
        let explained = |error: KafkaError| match Failure::from(error.clone()) {
            Failure::Passing(_) => Failure::Passing(client::cause(&group, &error)),
            lasting => lasting,
        };
        // A client that is not yet connected would look for its coordinator only after a pause.
        producer.client.client().fetch_metadata(Some(topic), REQUEST_TIME).map_err(explained)?;
        producer.client.init_transactions(REQUEST_TIME).map_err(explained)?;
        let recorded = offsets::committed(&group, &[first_partition(topic)]).map_err(explained)?.into_values().next();
        Ok(Self { producer, id: id.into(), group, recorded })
    }

    pub fn commit(&mut self, number: u64, framed: &[u8], on_stall: OnStall) -> Result<(), Failure> {
        client::serve(&self.group);
        self.producer.client.begin_transaction()?;
        self.producer.send(framed, on_stall)?;
        self.record(number)?;
        self.producer.client.commit_transaction(REQUEST_TIME)?;
        self.recorded = Some(number);
        Ok(())
    }

    /// librdkafka ignores the timeout of this call, and may never return once the group's coordinator has been away.
    /// So the call has a thread that can be left behind, whose producer the next one fences.
    fn record(&self, number: u64) -> Result<(), Failure> {
        let (client, offsets) =
            (Arc::clone(&self.producer.client), list([(&first_partition(&self.producer.topic), at(number))])?);
        let group = self.group.group_metadata().expect("the consumer has a group");
        let (sender, answer) = mpsc::channel();
        thread::spawn(move || {
            let sent = client.send_offsets_to_transaction(&offsets, &group, REQUEST_TIME);
            drop(client);
            sender.send(sent)
        });
        let silence = |_| Failure::Passing("the group's coordinator does not answer".into());
        Ok(answer.recv_timeout(REQUEST_TIME).map_err(silence)??)
    }

    /// Whether a connection has broken since it was made. A new one is then safer: see [`Transactor::record`].
    pub fn has_had_trouble(&self) -> bool {
        let client = &self.producer.client;
        // Between transactions, all that is in flight is events.
        (0..client.in_flight_count()).for_each(|_| client.poll(Duration::ZERO));
        client.context().complaints.latest().is_some()
    }
}

fn first_partition(topic: &str) -> Id {
    Id { topic: topic.into(), partition: 0 }
}
