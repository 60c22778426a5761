//! KafkaOutput.
//!
//! librdkafka cannot resume a transaction after a crash, so none is open while a checkpoint is taken. The messages
//! themselves go into the checkpoint. Once it is durable, one transaction writes them together with the checkpoint's
//! number, and recovery writes them again only if Kafka does not have that number.

use std::io::Write;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use downpour_engine::job::Notify;
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::{Error, Guarantee, Result, Sink};
use downpour_formats::{Properties, PropertyError};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::client::{self, Cluster, RETRY_PAUSE};
use super::framing::Framed;
use super::producer::{Failure, OnStall, Producer, Transactor};
use crate::outage::Outage;
use crate::{Output, OutputSpec, Records, stored};

/// librdkafka's default for `message.max.bytes`.
const MESSAGE_BYTES_MAX: usize = 1_000_000;
/// Without transactions, this much is sent even if more output is waiting.
const UNSENT_BYTES_MAX: usize = 4 << 20;
const COMPRESSION_LEVEL: i32 = 1;
const IN_MEMORY: &str = "compressing into memory cannot fail";

/// What to do with recovered output when Kafka no longer knows whether it has it.
#[derive(Clone, Copy)]
enum Doubt {
    Fail,
    Send,
    Skip,
}

/// One checkpoint's messages, as the checkpoint holds them.
#[derive(Serialize, Deserialize)]
struct Parcel {
    transactional_id: String,
    topic: String,
    /// Framed, then compressed with zstd.
    messages: Bytes,
}

struct KafkaOutput {
    cluster: Cluster,
    topic: String,
    stream: String,
    guarantee: Guarantee,
    doubt: Doubt,
    retry_timeout: Duration,
    notify: Notify,
    /// Set by `open` if the run uses transactions.
    transactional_id: Option<String>,
    /// Until then, what is committed was prepared by an earlier process.
    has_started: bool,
    unsent: Vec<u8>,
    producer: Option<Producer>,
    unprepared: Option<zstd::Encoder<'static, Vec<u8>>>,
    transactor: Option<Transactor>,
}

pub(crate) fn output(spec: &OutputSpec, properties: &mut Properties) -> Result<Output, PropertyError> {
    let OutputSpec { stream, format: serde, columns, zone, .. } = *spec;
    let cluster = Cluster::new(properties, serde.as_ref())?;
    let topic = properties.required("topic")?.trim().to_owned();
    if !client::is_topic_name(&topic) {
        return Err(properties.invalid("topic", format!("must be the name of one topic, not \"{topic}\"")));
    }
    let keys: Vec<_> = columns.iter().enumerate().map(|(index, column)| (&*column.name, (index, column.ty))).collect();
    let key = properties.choice("key", &keys)?;
    let guarantees = [("exactlyOnce", Guarantee::ExactlyOnce), ("atLeastOnce", Guarantee::AtLeastOnce)];
    let doubts = [("fail", Doubt::Fail), ("send", Doubt::Send), ("skip", Doubt::Skip)];
    let bytes_max = cluster.setting("message.max.bytes").and_then(|bytes| bytes.parse().ok());
    let sink = KafkaOutput {
        cluster,
        topic,
        stream: stream.into(),
        guarantee: properties.choice("guarantee", &guarantees)?.unwrap_or(Guarantee::ExactlyOnce),
        doubt: properties.choice("onUnknownCommit", &doubts)?.unwrap_or(Doubt::Fail),
        retry_timeout: properties.duration("retryTimeout")?.unwrap_or(Duration::MAX),
        notify: Arc::new(|_| {}),
        transactional_id: None,
        has_started: false,
        unsent: Vec::new(),
        producer: None,
        unprepared: None,
        transactor: None,
    };
    let (serde, zone) = (Arc::clone(serde), zone.clone());
    let format = Framed { serde, key, zone, bytes_max: bytes_max.unwrap_or(MESSAGE_BYTES_MAX) };
    Ok(Output { sink: Box::new(sink), encoder: Arc::new(move || format.encoder()), uses_serde: true })
}

impl KafkaOutput {
    /// Repeats an attempt, with new clients each time, until it works, cannot work, or `retryTimeout` has passed.
    fn persist(&mut self, mut attempt: impl FnMut(&mut Self, OnStall) -> Result<(), Failure>) -> Result<()> {
        let doing = format!("write to the topic \"{}\" at {}", self.topic, self.cluster.brokers);
        let (notify, started, patience) = (Arc::clone(&self.notify), Instant::now(), self.retry_timeout);
        let mut outage = Outage::new(doing.clone(), move |text| notify(text));
        let mut on_stall = |cause: &str| {
            if started.elapsed() >= patience {
                return Err(Error::new(format!("cannot {doing} after trying for {patience:?}: {cause}"))
                    .hint("run the job again when Kafka is back, or raise the property \"retryTimeout\""));
            }
            outage.lasts(cause);
            Ok(())
        };
        while let Err(failure) = attempt(self, &mut on_stall) {
            (self.producer, self.transactor) = (None, None);
            match failure {
                Failure::Lasting(error) => return Err(error),
                Failure::Passing(cause) => on_stall(&cause)?,
            }
            thread::sleep(RETRY_PAUSE);
        }
        outage.is_over();
        Ok(())
    }

    fn transactor(&mut self, topic: &str, id: &str) -> Result<&mut Transactor, Failure> {
        let known = self
            .transactor
            .take()
            .filter(|known| known.id == id && known.producer.topic == topic && !known.has_had_trouble());
        Ok(self.transactor.insert(known.map_or_else(|| Transactor::new(&self.cluster, topic, id), Ok)?))
    }
}

impl Sink<Records> for KafkaOutput {
    fn guarantee(&self) -> Guarantee {
        self.guarantee
    }

    fn notify_with(&mut self, notify: &Notify) {
        self.notify = Arc::clone(notify);
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.cluster.warning.iter().for_each(|warning| (self.notify)(warning));
        // Without checkpoints there is no recovery, and the whole output would wait in memory for the job's end.
        if run.checkpointed && self.guarantee == Guarantee::ExactlyOnce {
            let stream = xxh3_64(self.stream.as_bytes());
            self.transactional_id = Some(format!("downpour-{}-{stream:016x}-{}", run.id, run.worker.index));
        } else {
            self.producer = Some(Producer::new(&self.cluster, &self.topic, None)?);
        }
        let consumer = client::consumer(self.cluster.config(&[]).remove("group.id"))?;
        self.cluster.check_topic(&consumer, &self.topic)
    }

    fn start(&mut self, _: &Run, generation: u64) -> Result<()> {
        self.has_started = true;
        let (Some(id), topic) = (self.transactional_id.clone(), self.topic.clone()) else { return Ok(()) };
        // With a number there from the start, none at all can only mean that Kafka has forgotten it.
        self.persist(|sink, on_stall| match sink.transactor(&topic, &id)? {
            transactor if transactor.recorded.is_none() => transactor.commit(generation, &[], on_stall),
            _ => Ok(()),
        })
    }

    fn write(&mut self, records: Records) -> Result<()> {
        if self.transactional_id.is_none() {
            self.unsent.extend_from_slice(&records.bytes);
            return if self.unsent.len() >= UNSENT_BYTES_MAX { self.flush() } else { Ok(()) };
        }
        if !records.bytes.is_empty() {
            let new = || zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL).expect(IN_MEMORY);
            self.unprepared.get_or_insert_with(new).write_all(&records.bytes).expect(IN_MEMORY);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        let unsent = std::mem::take(&mut self.unsent);
        self.persist(|sink, on_stall| {
            let producer = sink.producer.take().map_or_else(|| Producer::new(&sink.cluster, &sink.topic, None), Ok)?;
            sink.producer.insert(producer).send(&unsent, on_stall)
        })
    }

    fn prepare(&mut self, _: u64) -> Result<Option<Bytes>> {
        self.flush()?;
        Ok(self.unprepared.take().zip(self.transactional_id.clone()).map(|(messages, transactional_id)| {
            let messages = messages.finish().expect(IN_MEMORY).into();
            stored::encode(&Parcel { transactional_id, topic: self.topic.clone(), messages })
        }))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        let Parcel { transactional_id: id, topic, messages } = stored::decode(&prepared.data, "prepared output")?;
        let framed = zstd::decode_all(&messages[..])
            .map_err(|error| Error::new(format!("the checkpoint's prepared output is damaged: {error}")))?;
        // An attempt of this process would have left a number too young to have been forgotten.
        let (number, doubt) = (prepared.checkpoint, if self.has_started { Doubt::Send } else { self.doubt });
        self.persist(|sink, on_stall| {
            let transactor = sink.transactor(&topic, &id)?;
            match (transactor.recorded, doubt) {
                (Some(recorded), _) if recorded >= number => Ok(()),
                (Some(_), _) | (None, Doubt::Send) => transactor.commit(number, &framed, on_stall),
                (None, Doubt::Skip) => Ok(()),
                (None, Doubt::Fail) => Err(forgotten(&topic, &id, number).into()),
            }
        })
    }
}

fn forgotten(topic: &str, group: &str, number: u64) -> Error {
    Error::new(format!(
        "cannot tell whether the topic \"{topic}\" has the output of checkpoint {number}: the offset of the group \
         \"{group}\" has expired or was deleted"
    ))
    .hint("for one start, set onUnknownCommit = \"skip\" if the job had stopped cleanly, or \"send\" to risk repeats")
}
