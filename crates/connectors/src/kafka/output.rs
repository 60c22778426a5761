//! KafkaOutput.
//!
//! librdkafka cannot resume a transaction after a crash, so none is open while a checkpoint is taken. The messages
//! themselves go into the checkpoint. Once it is durable, one transaction writes them together with the checkpoint's
//! number, and recovery writes them again only if Kafka does not have that number.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use downpour_engine::dead_letter::Kind;
use downpour_engine::job::Notify;
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::{DeadLetter, Error, Guarantee, Result, Sink};
use downpour_formats::{Format, Properties, PropertyError};
use xxhash_rust::xxh3::xxh3_64;

use super::client::{self, Cluster, REQUEST_TIME};
use super::framing::{self, Framed, Outgoing, Parts};
use super::limits::Limits;
use super::parcel::{Packer, Parcel};
use super::producer::{Producer, failure};
use super::registry::Registry;
use super::transactor::Transactor;
use crate::outage::{Failure, OnStall, Patience};
use crate::{Output, OutputSpec, Records};

/// librdkafka's default for `message.max.bytes`.
const MESSAGE_BYTES_MAX: usize = 1_000_000;
/// Without transactions, this much is sent even if more output is waiting.
const UNSENT_BYTES_MAX: usize = 4 << 20;
/// Limits that could keep a message out are looked up again after this, in case they have been lifted.
const LIMITS_AGE_MAX: Duration = Duration::from_secs(30);

/// What to do with recovered output when Kafka no longer knows whether it has it.
#[derive(Clone, Copy)]
enum Doubt {
    Fail,
    Send,
    Skip,
}

struct KafkaOutput {
    cluster: Cluster,
    topic: String,
    stream: String,
    guarantee: Guarantee,
    doubt: Doubt,
    patience: Patience,
    serde: Arc<dyn Format>,
    registry: Option<Registry>,
    /// The client's limit.
    bytes_max: usize,
    limits: Limits,
    limits_seen: Instant,
    /// Whether a message over the topic's limit may fit once it is compressed. That holds until one has not.
    hopes_for_compression: bool,
    rejected: Vec<DeadLetter>,
    /// Set by `open` if the run uses transactions.
    transactional_id: Option<String>,
    /// Until then, what is committed was prepared by an earlier process.
    has_started: bool,
    unsent: Vec<u8>,
    producer: Option<Producer>,
    unprepared: Option<Packer>,
    transactor: Option<Transactor>,
}

pub(crate) fn output(spec: &OutputSpec, properties: &mut Properties) -> Result<Output, PropertyError> {
    let OutputSpec { stream, format: serde, columns, zone, .. } = *spec;
    let cluster = Cluster::new(properties, serde.as_ref())?;
    let topic = properties.required("topic")?.trim().to_owned();
    if !client::is_topic_name(&topic) {
        return Err(properties.invalid("topic", format!("must be the name of one topic, not \"{topic}\"")));
    }
    let parts = Parts::new(properties, columns)?;
    let guarantees = [("exactlyOnce", Guarantee::ExactlyOnce), ("atLeastOnce", Guarantee::AtLeastOnce)];
    let doubts = [("fail", Doubt::Fail), ("send", Doubt::Send), ("skip", Doubt::Skip)];
    let bytes_max = cluster.setting("message.max.bytes").and_then(|bytes| bytes.parse().ok());
    let bytes_max = bytes_max.unwrap_or(MESSAGE_BYTES_MAX);
    let codec = cluster.setting("compression.type").or(cluster.setting("compression.codec"));
    let hopes_for_compression = codec.is_some_and(|codec| codec != "none");
    let sink = KafkaOutput {
        cluster,
        topic,
        stream: stream.into(),
        guarantee: properties.choice("guarantee", &guarantees)?.unwrap_or(Guarantee::ExactlyOnce),
        doubt: properties.choice("onUnknownCommit", &doubts)?.unwrap_or(Doubt::Fail),
        patience: Patience::new(properties)?,
        serde: Arc::clone(serde),
        registry: None,
        bytes_max,
        limits: Limits::default(),
        limits_seen: Instant::now(),
        hopes_for_compression,
        rejected: Vec::new(),
        transactional_id: None,
        has_started: false,
        unsent: Vec::new(),
        producer: None,
        unprepared: None,
        transactor: None,
    };
    let (serde, zone) = (Arc::clone(serde), zone.clone());
    let format = Framed { serde, parts, zone, bytes_max };
    Ok(Output { sink: Box::new(sink), encoder: Arc::new(move || format.encoder()), uses_serde: true })
}

/// Sorts out the messages that a topic does not accept.
struct Screen {
    limits: Limits,
    stream: String,
    letters: Vec<DeadLetter>,
}

impl Screen {
    fn pass<'a>(&mut self, framed: &'a [u8]) -> Vec<Outgoing<'a>> {
        let passes = |message: &Outgoing| {
            let Some(reason) = self.limits.refusal(message) else { return true };
            let record = Bytes::copy_from_slice(message.value.or(message.key).unwrap_or_default());
            self.letters.push(DeadLetter { kind: Kind::Bad, by: self.stream.clone(), origin: None, reason, record });
            false
        };
        framing::messages(framed).filter(passes).collect()
    }
}

impl KafkaOutput {
    /// Repeats an attempt, with new clients each time, until it works, cannot work, or `retryTimeout` has passed.
    /// What the attempt that works has screened out is rejected.
    fn persist(
        &mut self,
        topic: &str,
        mut attempt: impl FnMut(&mut Self, &mut Screen, OnStall) -> Result<(), Failure>,
    ) -> Result<()> {
        let may_screen = self.limits.needs_key || self.limits.bytes_max.is_some_and(|bytes| bytes < self.bytes_max);
        if may_screen && self.limits_seen.elapsed() >= LIMITS_AGE_MAX {
            // If the brokers are away, the attempt will say so.
            let _ = self.review_limits(topic);
        }
        let doing = format!("write to the topic \"{topic}\" at {}", self.cluster.brokers);
        self.patience.clone().persist_watching(&doing, |on_stall| {
            loop {
                let mut screen = Screen { limits: self.limits, stream: self.stream.clone(), letters: Vec::new() };
                let Err(failure) = attempt(self, &mut screen, on_stall) else {
                    self.rejected.append(&mut screen.letters);
                    return Ok(());
                };
                let producer = self.transactor.take().map(|transactor| transactor.producer).or(self.producer.take());
                let was_refused = producer.is_some_and(|producer| producer.was_refused());
                self.hopes_for_compression &= !was_refused;
                if !was_refused || !self.review_limits(topic)? {
                    return Err(failure);
                }
            }
        })
    }

    /// Returns whether they have changed.
    fn review_limits(&mut self, topic: &str) -> Result<bool, Failure> {
        self.limits_seen = Instant::now();
        let mut limits = Limits::of(&self.cluster, topic, REQUEST_TIME).map_err(failure)?;
        limits.bytes_max.take_if(|_| self.hopes_for_compression);
        let has_changed = std::mem::replace(&mut self.limits, limits) != limits;
        if has_changed {
            (self.producer, self.transactor) = (None, None);
        }
        Ok(has_changed)
    }

    fn producer(&mut self) -> Result<&mut Producer> {
        let new = || Producer::new(&self.cluster, &self.topic, None, self.limits);
        let producer = self.producer.take().map_or_else(new, Ok)?;
        Ok(self.producer.insert(producer))
    }

    fn transactor(&mut self, topic: &str, id: &str) -> Result<&mut Transactor, Failure> {
        let known = self
            .transactor
            .take()
            .filter(|known| known.id == id && known.producer.topic == topic && !known.has_had_trouble());
        Ok(self.transactor.insert(known.map_or_else(|| Transactor::new(&self.cluster, topic, id, self.limits), Ok)?))
    }
}

impl Sink<Records> for KafkaOutput {
    fn guarantee(&self) -> Guarantee {
        self.guarantee
    }

    fn notify_with(&mut self, notify: &Notify) {
        self.patience.notify = Arc::clone(notify);
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.cluster.warning.iter().for_each(|warning| (self.patience.notify)(warning));
        let consumer = client::consumer(self.cluster.config(&[]).remove("group.id"))?;
        self.cluster.check_topic(&consumer, &self.topic)?;
        self.registry = Registry::connect(&*self.serde, self.cluster.connect_timeout)?;
        // A refusal has the whole attempt repeated, which only a transaction hides.
        self.hopes_for_compression &= run.checkpointed || self.guarantee == Guarantee::AtLeastOnce;
        // Without them, the first refusal asks again.
        let _ = self.review_limits(&self.topic.clone());
        // Without checkpoints there is no recovery, and the whole output would wait in memory for the job's end.
        if run.checkpointed && self.guarantee == Guarantee::ExactlyOnce {
            let id = format!("downpour-{}-{:016x}-{}", run.id, xxh3_64(self.stream.as_bytes()), run.worker.index);
            (self.unprepared, self.transactional_id) = (Some(Packer::new(&id, &self.topic)), Some(id));
        } else {
            self.producer()?;
        }
        Ok(())
    }

    fn start(&mut self, _: &Run, generation: u64) -> Result<()> {
        self.has_started = true;
        if let Some(registry) = &self.registry {
            self.patience.persist(&registry.doing(), || registry.register(&self.topic))?;
        }
        let (Some(id), topic) = (self.transactional_id.clone(), self.topic.clone()) else { return Ok(()) };
        // With a number there from the start, none at all can only mean that Kafka has forgotten it.
        self.persist(&topic, |sink, _, _| match sink.transactor(&topic, &id)? {
            transactor if transactor.recorded.is_none() => transactor.commit(generation, |_| Ok(None)),
            _ => Ok(()),
        })
    }

    fn write(&mut self, records: Records) -> Result<()> {
        match &mut self.unprepared {
            Some(packer) => packer.add(&records.bytes),
            None => self.unsent.extend_from_slice(&records.bytes),
        }
        if self.unsent.len() >= UNSENT_BYTES_MAX { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        let unsent = std::mem::take(&mut self.unsent);
        self.persist(&self.topic.clone(), |sink, screen, on_stall| {
            let producer = sink.producer()?;
            producer.send(&screen.pass(&unsent), on_stall)?;
            producer.flush(on_stall)
        })
    }

    fn prepare(&mut self, _: u64) -> Result<Option<Bytes>> {
        self.flush()?;
        Ok(self.unprepared.as_mut().and_then(Packer::finish))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        let parcel = Parcel::open(&prepared.data)?;
        let Parcel { transactional_id: id, topic, .. } = &parcel;
        if *topic != self.topic {
            // The script has been given another topic since, whose limits say nothing of this one.
            (self.limits, self.transactor) = (Limits::default(), None);
        }
        // An attempt of this process would have left a number too young to have been forgotten.
        let (number, doubt) = (prepared.checkpoint, if self.has_started { Doubt::Send } else { self.doubt });
        self.persist(topic, |sink, screen, on_stall| {
            let transactor = sink.transactor(topic, id)?;
            match (transactor.recorded, doubt) {
                (Some(recorded), _) if recorded >= number => {
                    let Some(limits) = transactor.screening(number) else { return Ok(()) };
                    screen.limits = limits;
                }
                (Some(_), _) | (None, Doubt::Send) => {
                    return transactor.commit(number, |producer| {
                        parcel.unpack(|framed| producer.send(&screen.pass(framed), on_stall))?;
                        producer.flush(on_stall)?;
                        Ok((!screen.letters.is_empty()).then_some(screen.limits))
                    });
                }
                (None, Doubt::Skip) => {}
                (None, Doubt::Fail) => return Err(forgotten(topic, id, number).into()),
            }
            parcel.unpack(|framed| {
                screen.pass(framed);
                Ok(())
            })
        })?;
        if *topic != self.topic {
            let _ = self.review_limits(&self.topic.clone());
        }
        Ok(())
    }

    fn rejected(&mut self) -> Vec<DeadLetter> {
        std::mem::take(&mut self.rejected)
    }
}

fn forgotten(topic: &str, group: &str, number: u64) -> Error {
    Error::new(format!(
        "cannot tell whether the topic \"{topic}\" has the output of checkpoint {number}: the offset of the group \
         \"{group}\" has expired or was deleted"
    ))
    .hint("for one start, set onUnknownCommit = \"skip\" if the job had stopped cleanly, or \"send\" to risk repeats")
}
