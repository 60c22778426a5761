//! Sends messages and waits until the brokers have them, with or without a transaction.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use downpour_engine::Error;
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

use super::batch;
use super::client::{self, Cluster, Complaints};
use super::framing::Outgoing;
use super::limits::Limits;
use crate::outage::{Failure, OnStall};

/// librdkafka's default for `batch.size`.
const BATCH_BYTES: usize = 1_000_000;
const MESSAGES_PER_CALL: usize = 1024;
const POLL: Duration = Duration::from_millis(2);
/// How long no message may be acknowledged before that counts as an outage.
const STALL: Duration = Duration::from_secs(5);

pub fn failure(error: KafkaError) -> Failure {
    let hint = match error.rdkafka_error_code() {
        Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge) => {
            "raise the topic's max.message.bytes, or give the user DescribeConfigs on it to make such rows dead letters"
        }
        Some(Code::InvalidRecord) => {
            "a compacted topic needs keys; give the user DescribeConfigs on it to make rows without one dead letters"
        }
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
        _ => return Failure::Passing(error.to_string()),
    };
    Failure::Lasting(Error::new(format!("Kafka refused the output: {error}")).hint(hint))
}

#[derive(Default)]
pub struct Deliveries {
    pub complaints: Complaints,
    first_failure: Mutex<Option<KafkaError>>,
    was_refused: AtomicBool,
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
            let refusals = [Code::MessageSizeTooLarge, Code::MessageBatchTooLarge, Code::InvalidRecord];
            let is_refusal = error.rdkafka_error_code().is_some_and(|code| refusals.contains(&code));
            self.was_refused.fetch_or(is_refusal, Ordering::Relaxed);
            self.first_failure.lock().get_or_insert_with(|| error.clone());
        }
    }
}

/// After a failure, drop it and make another.
pub struct Producer {
    pub client: Arc<BaseProducer<Deliveries>>,
    pub topic: String,
}

impl Producer {
    pub fn new(cluster: &Cluster, topic: &str, transactional_id: Option<&str>, limits: Limits) -> Result<Self, Error> {
        let mut config = cluster.config(&[
            ("enable.idempotence", "true"),
            ("partitioner", "murmur2_random"),
            ("delivery.report.only.error", "true"),
        ]);
        // Unlike Java's client, this one does not split a batch that is too large for the topic.
        let batch_bytes = cluster.setting("batch.size").and_then(|bytes| bytes.parse().ok()).unwrap_or(BATCH_BYTES);
        config.set("batch.size", batch_bytes.min(limits.bytes_max.unwrap_or(usize::MAX)).max(1).to_string());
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

    /// Whether the brokers have objected to what was in a batch.
    pub fn was_refused(&self) -> bool {
        self.client.context().was_refused.load(Ordering::Relaxed)
    }

    /// Returns once the client has taken every message.
    pub fn send(&self, mut messages: &[Outgoing], on_stall: OnStall) -> Result<(), Failure> {
        while let Some(first) = messages.first() {
            let plain = messages.iter().take(MESSAGES_PER_CALL).take_while(|message| !message.has_headers()).count();
            let outcome = match plain {
                0 => self.enqueue_with_headers(first).map_err(|code| (0, code)),
                _ => batch::enqueue(self.client.client(), &self.topic, &messages[..plain]),
            };
            let taken = match outcome {
                Ok(()) => plain.max(1),
                Err((taken, Code::QueueFull)) => {
                    self.wait_until(self.client.in_flight_count() / 2, on_stall)?;
                    taken
                }
                Err((_, code)) => {
                    // The first failure is the cause, and this only its effect.
                    self.flush(on_stall)?;
                    return Err(failure(KafkaError::MessageProduction(code)));
                }
            };
            messages = &messages[taken..];
        }
        Ok(())
    }

    fn enqueue_with_headers(&self, message: &Outgoing) -> Result<(), Code> {
        let add = |all: OwnedHeaders, (key, value)| all.insert(Header { key, value: Some::<&[u8]>(value) });
        let headers = Some(message.headers().fold(OwnedHeaders::new(), add));
        let record = BaseRecord { key: message.key, payload: message.value, headers, ..BaseRecord::to(&self.topic) };
        self.client.send(record).map_err(|(error, _)| error.rdkafka_error_code().unwrap_or(Code::Fail))
    }

    /// Returns once the brokers have acknowledged every message.
    pub fn flush(&self, on_stall: OnStall) -> Result<(), Failure> {
        self.wait_until(0, on_stall)
    }

    fn wait_until(&self, in_flight_max: i32, on_stall: OnStall) -> Result<(), Failure> {
        let (context, mut least, mut since) = (self.client.context(), i32::MAX, Instant::now());
        loop {
            if let Some(error) = context.first_failure.lock().take() {
                return Err(failure(error));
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
