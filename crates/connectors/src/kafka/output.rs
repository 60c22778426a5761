//! KafkaOutput.
//!
//! An open transaction would not outlive a long crash, so none is open while a checkpoint is taken. The batches
//! themselves go into the checkpoint. Once it is durable, one transaction writes them together with the checkpoint's
//! number, and recovery writes them again only if Kafka does not have that number.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use downpour_engine::job::Notify;
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::{DeadLetter, Error, Guarantee, Result, Sink};
use downpour_formats::{Format, Properties, PropertyError};
use xxhash_rust::xxh3::xxh3_64;

use super::batch::{Batcher, Codec, Content, Layout};
use super::cluster::{self, Cluster};
use super::framing::{Framed, Parts};
use super::limits::{Limits, Screen};
use super::parcel::{self, Parcel};
use super::producer::{Producer, failure};
use super::registry::Registry;
use super::transactor::Transactor;
use super::wire::Client;
use crate::outage::{Failure, OnStall, Patience};
use crate::{Output, OutputSpec, Records, stored};

/// Without transactions, this much is sent even if more output is waiting.
const UNSENT_BYTES_MAX: usize = 4 << 20;
/// With them, so much is worth a checkpoint. Memory that is used again is also far cheaper than new.
const PARCEL_BYTES_ENOUGH: usize = 32 << 20;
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
    rejected: Vec<DeadLetter>,
    /// Set by `open` if the run uses transactions.
    transactional_id: Option<String>,
    /// Until then, what is committed was prepared by an earlier process.
    has_started: bool,
    /// From `open` on.
    batcher: Option<Batcher>,
    /// How much the batcher holds, if that is to be sent without a transaction.
    unsent_bytes: usize,
    /// Whether a message over the topic's limit may fit once it is compressed.
    compresses: bool,
    /// For the topic that was last written. That is another only if the script has changed since the checkpoint.
    link: Option<Link>,
}

/// What is known of a topic, and the means to write to it.
struct Link {
    client: Client,
    topic: String,
    partitions: usize,
    limits: Limits,
    limits_seen: Instant,
    /// Whether sizes are left to the broker. That holds until it has refused a batch.
    hopes_for_compression: bool,
    producer: Option<Producer>,
    transactor: Option<Transactor>,
}

pub(crate) fn output(spec: &OutputSpec, properties: &mut Properties) -> Result<Output, PropertyError> {
    let OutputSpec { stream, format: serde, columns, zone, .. } = *spec;
    let cluster = Cluster::new(properties, serde.as_ref())?;
    let topic = properties.required("topic")?.trim().to_owned();
    if !cluster::is_topic_name(&topic) {
        return Err(properties.invalid("topic", format!("must be the name of one topic, not \"{topic}\"")));
    }
    let parts = Parts::new(properties, columns)?;
    let guarantees = [("exactlyOnce", Guarantee::ExactlyOnce), ("atLeastOnce", Guarantee::AtLeastOnce)];
    let doubts = [("fail", Doubt::Fail), ("send", Doubt::Send), ("skip", Doubt::Skip)];
    let producing = cluster.settings.producing;
    let sink = KafkaOutput {
        cluster,
        topic,
        stream: stream.into(),
        guarantee: properties.choice("guarantee", &guarantees)?.unwrap_or(Guarantee::ExactlyOnce),
        doubt: properties.choice("onUnknownCommit", &doubts)?.unwrap_or(Doubt::Fail),
        patience: Patience::new(properties)?,
        serde: Arc::clone(serde),
        registry: None,
        rejected: Vec::new(),
        transactional_id: None,
        has_started: false,
        batcher: None,
        unsent_bytes: 0,
        compresses: producing.compression.codec != Codec::None,
        link: None,
    };
    let (serde, zone) = (Arc::clone(serde), zone.clone());
    let format = Framed { serde, parts, zone, bytes_max: producing.message_bytes_max };
    Ok(Output { sink: Box::new(sink), encoder: Arc::new(move || format.encoder()), uses_serde: true })
}

impl Link {
    /// Returns whether they have changed.
    fn review_limits(&mut self) -> Result<bool, Failure> {
        self.limits_seen = Instant::now();
        let mut limits = Limits::of(&mut self.client, &self.topic).map_err(failure)?;
        limits.bytes_max.take_if(|_| self.hopes_for_compression);
        Ok(std::mem::replace(&mut self.limits, limits) != limits)
    }

    fn layout(&self) -> Layout {
        let producing = self.client.settings().producing;
        let bytes_max = producing.batch_bytes_max.min(producing.message_bytes_max);
        let bytes_max = bytes_max.min(self.limits.bytes_max.unwrap_or(usize::MAX));
        Layout {
            partitions: self.partitions,
            bytes_max,
            count_max: producing.batch_count_max,
            compression: producing.compression,
        }
    }

    fn screen<'a>(&self, stream: &'a str) -> Screen<'a> {
        Screen { limits: self.limits, layout: self.layout(), stream }
    }

    fn transactor(&mut self, id: &str) -> Result<(&mut Transactor, &mut Client), Failure> {
        let known = self.transactor.take().filter(|known| known.id == id);
        let transactor =
            known.map_or_else(|| Transactor::new(&mut self.client, &self.topic, id), Ok).map_err(failure)?;
        Ok((self.transactor.insert(transactor), &mut self.client))
    }

    /// Repeats an attempt at once, with a new producer, for as long as a refusal shows that the limits have changed.
    fn attempt<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T, Failure>) -> Result<T, Failure> {
        self.partitions = self.client.retry(|client| client.leaders(&self.topic)).map_err(failure)?.len();
        let client_bytes_max = self.client.settings().producing.message_bytes_max;
        let may_screen = self.limits.needs_key || self.limits.bytes_max.is_some_and(|bytes| bytes < client_bytes_max);
        if may_screen && self.limits_seen.elapsed() >= LIMITS_AGE_MAX {
            self.review_limits()?;
        }
        loop {
            let failure = match attempt(self) {
                Ok(done) => return Ok(done),
                Err(failure) => failure,
            };
            let producer = self.transactor.take().map(|transactor| transactor.producer).or(self.producer.take());
            let was_refused = producer.is_some_and(|producer| producer.was_refused);
            self.hopes_for_compression &= !was_refused;
            if !was_refused || !self.review_limits()? {
                return Err(failure);
            }
        }
    }
}

impl KafkaOutput {
    fn link(&mut self, topic: &str) -> Result<&mut Link> {
        if let Some(link) = self.link.take().filter(|link| link.topic == topic) {
            return Ok(self.link.insert(link));
        }
        let mut client = self.cluster.client()?;
        let mut link = Link {
            partitions: self.cluster.check_topic(&mut client, topic)?,
            client,
            topic: topic.into(),
            limits: Limits::default(),
            limits_seen: Instant::now(),
            hopes_for_compression: self.compresses,
            producer: None,
            transactor: None,
        };
        // Without them, the first refusal asks again.
        let _ = link.review_limits();
        Ok(self.link.insert(link))
    }

    /// Repeats an attempt until it works, cannot work, or `retryTimeout` has passed.
    fn persist<T>(
        &mut self,
        topic: &str,
        mut attempt: impl FnMut(&mut Link, OnStall) -> Result<T, Failure>,
    ) -> Result<T> {
        let doing = format!("write to the topic \"{topic}\" at {}", self.cluster.brokers);
        let (patience, link) = (self.patience.clone(), self.link(topic)?);
        patience.persist_watching(&doing, |on_stall| link.attempt(|link| attempt(link, on_stall)))
    }

    /// What has been written since the last call. What follows is batched for the topic as it is now known.
    fn take_batches(&mut self) -> Result<Option<Bytes>> {
        let (topic, packed) = (self.topic.clone(), self.batcher.as_mut().and_then(Batcher::finish));
        let layout = self.link(&topic)?.layout();
        if self.batcher.as_ref().is_none_or(|batcher| batcher.layout != layout) {
            let prefix = self.transactional_id.as_ref().map(|id| Parcel::head(id, &topic));
            self.batcher = Some(Batcher::new(layout, prefix.unwrap_or_default()));
        }
        Ok(packed)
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
        // Without checkpoints there is no recovery, and the whole output would wait in memory for the job's end.
        if run.checkpointed && self.guarantee == Guarantee::ExactlyOnce {
            let stream = xxh3_64(self.stream.as_bytes());
            self.transactional_id = Some(format!("downpour-{}-{stream:016x}-{}", run.id, run.worker.index));
        }
        // There are none yet, but this checks the topic and makes the batcher.
        self.take_batches()?;
        self.registry = Registry::connect(&*self.serde, self.cluster.connect_timeout)?;
        Ok(())
    }

    fn start(&mut self, _: &Run, generation: u64) -> Result<()> {
        self.has_started = true;
        if let Some(registry) = &self.registry {
            self.patience.persist(&registry.doing(), || registry.register(&self.topic))?;
        }
        let (Some(id), topic) = (self.transactional_id.clone(), self.topic.clone()) else { return Ok(()) };
        self.persist(&topic, |link, on_stall| match link.transactor(&id)? {
            // With a number there from the start, none at all can only mean that Kafka has forgotten it.
            (transactor, client) if transactor.recorded.is_none() => {
                transactor.commit(client, generation, Vec::new(), None, on_stall)
            }
            (transactor, _) if transactor.recorded > Some(generation) => {
                Err(stored::overtaken(format!("the topic \"{topic}\"")).into())
            }
            _ => Ok(()),
        })
    }

    fn write(&mut self, records: Records) -> Result<()> {
        let batcher = self.batcher.as_mut().expect("the engine opens a sink first");
        // A row that the encoder has refused is empty.
        records.iter().filter(|content| !content.is_empty()).for_each(|content| batcher.add(Content(content)));
        if self.transactional_id.is_none() {
            self.unsent_bytes += records.bytes.len();
        }
        if self.unsent_bytes >= UNSENT_BYTES_MAX { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.unsent_bytes) == 0 {
            return Ok(());
        }
        let mut unsent = parcel::unpack(self.take_batches()?.unwrap_or_default())?;
        let (topic, stream, mut rejected) = (self.topic.clone(), self.stream.clone(), Vec::new());
        self.persist(&topic, |link, on_stall| {
            let (passed, letters) = link.screen(&stream).pass(&unsent)?;
            unsent = passed;
            rejected.extend(letters);
            let producer = link.producer.take().map_or_else(|| Producer::new(&mut link.client, &topic, None), Ok);
            link.producer.insert(producer.map_err(failure)?).send(&mut link.client, &mut unsent, on_stall)
        })?;
        self.rejected.append(&mut rejected);
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.batcher.as_ref().is_some_and(|batcher| batcher.bytes() >= PARCEL_BYTES_ENOUGH)
    }

    fn prepare(&mut self, _: u64) -> Result<Option<Bytes>> {
        self.flush()?;
        self.take_batches()
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        let (parcel, stream) = (Parcel::open(&prepared.data)?, self.stream.clone());
        let Parcel { transactional_id: id, topic, .. } = &parcel;
        // An attempt of this process would have left a number too young to have been forgotten.
        let (number, doubt) = (prepared.checkpoint, if self.has_started { Doubt::Send } else { self.doubt });
        let rejected = self.persist(topic, |link, on_stall| {
            let mut screen = link.screen(&stream);
            let (transactor, client) = link.transactor(id)?;
            let sends = match (transactor.recorded, doubt) {
                (Some(recorded), _) if recorded >= number => {
                    let Some(limits) = transactor.screening(number) else { return Ok(Vec::new()) };
                    screen.limits = limits;
                    false
                }
                (Some(_), _) | (None, Doubt::Send) => true,
                (None, Doubt::Skip) => false,
                (None, Doubt::Fail) => return Err(forgotten(topic, id, number).into()),
            };
            let (batches, letters) = screen.pass(&parcel.batches(screen.layout)?)?;
            if sends {
                transactor.commit(client, number, batches, (!letters.is_empty()).then_some(screen.limits), on_stall)?;
            }
            Ok(letters)
        })?;
        self.rejected.extend(rejected);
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
