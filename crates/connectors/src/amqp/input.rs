//! AMQPInput. A message is acknowledged once a durable checkpoint covers it. Whatever a crash or a broken connection
//! leaves unacknowledged, the broker delivers again.
//!
//! The queue is one partition, whose offset counts the deliveries of the whole run.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use downpour_engine::source::{Feed, Partition, Position, WorkerId};
use downpour_engine::{Error, Guarantee, Result, Source};
use downpour_formats::{Chunk, Format, Message, Messages, Properties, PropertyError};
use futures_util::{FutureExt, StreamExt};
use lapin::Consumer;
use lapin::message::Delivery;
use lapin::options::BasicAckOptions;
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::client::{Link, Queue};
use crate::outage::{Backoff, Failure, Outage};
use crate::stream::SILENCE;

const PREFETCH: NonZeroU16 = NonZeroU16::new(20_000).unwrap();
const CHUNK_BYTES: usize = 256 << 10;
/// Checkpoints make files and transactions, so even a starved reader does not ask for more.
const HURRY_INTERVAL: Duration = Duration::from_millis(100);
/// The next checkpoint waits for an acknowledgement to be sent.
const ACKNOWLEDGE_TIME_MAX: Duration = Duration::from_secs(10);

pub(crate) struct AmqpInput {
    queue: Queue,
    prefetch: NonZeroU16,
    worker: usize,
}

/// A connection's share of the deliveries.
struct Session {
    link: Link,
    /// The offset before its first.
    base: u64,
    /// The offset up to which they are acknowledged.
    acknowledged: AtomicU64,
}

impl Session {
    async fn acknowledge(&self, offset: Option<u64>, is_last: bool) -> lapin::Result<()> {
        if let Some(offset) = offset.filter(|&offset| self.acknowledged.fetch_max(offset, Relaxed) < offset) {
            self.link.channel.basic_ack(offset - self.base, BasicAckOptions { multiple: true }).await?;
        }
        if is_last {
            // The answer shows that the broker has had the acknowledgement.
            self.link.channel.close(200, "OK".into()).await?;
            self.link.connection.close(200, "OK".into()).await?;
        }
        Ok(())
    }
}

impl AmqpInput {
    pub fn new(properties: &mut Properties, format: &dyn Format) -> Result<Self, PropertyError> {
        if format.preamble().is_some() {
            return Err(PropertyError::new("a message of AMQPInput has no header line")
                .with_hint("remove the SerDe's property \"header\""));
        }
        let queue = Queue::new(properties)?;
        let prefetch = properties.parsed("prefetch", "from 1 to 65535", |value| value.trim().parse().ok())?;
        Ok(Self { queue, prefetch: prefetch.unwrap_or(PREFETCH), worker: 0 })
    }
}

fn runtime() -> Result<Runtime> {
    // Its thread keeps up the heartbeat while the source waits for the job.
    let built = tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("amqp").enable_all().build();
    built.map_err(|error| Error::new(format!("cannot start the AMQP client: {error}")))
}

impl Source<Chunk> for AmqpInput {
    fn is_bounded(&self) -> bool {
        false
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn open(&mut self, worker: WorkerId) -> Result<()> {
        self.worker = worker.index;
        let runtime = runtime()?;
        let reached = runtime.block_on(async {
            let link = self.queue.connect().await?;
            let _ = timeout(ACKNOWLEDGE_TIME_MAX, link.connection.close(200, "OK".into())).await;
            Ok(())
        });
        runtime.shutdown_background();
        reached.map_err(|failure| match failure {
            Failure::Lasting(error) => error,
            Failure::Passing(cause) => Error::new(format!("cannot read {}: {cause}", self.queue))
                .hint("check the properties \"url\" and \"queue\"; the queue must exist"),
        })
    }

    fn run(self: Box<Self>, feed: Feed<Chunk>) -> Result<()> {
        if self.worker != 0 {
            feed.ready();
            return Ok(());
        }
        let (runtime, name) = (Arc::new(runtime()?), self.queue.name.clone());
        let offset = feed.restored().get(&name).map_or(0, |state| state.position.offset);
        let current = Arc::new(Mutex::new(None::<Arc<Session>>));
        if feed.is_checkpointed() {
            let (runtime, current, name) = (Arc::clone(&runtime), Arc::clone(&current), name.clone());
            feed.on_checkpoint(move |positions, is_last| {
                let Some(session) = current.lock().clone() else { return };
                let acknowledging = session.acknowledge(positions.get(&name).map(|position| position.offset), is_last);
                // A failure breaks the connection, which the reader reports.
                let _ = runtime.block_on(async { timeout(ACKNOWLEDGE_TIME_MAX, acknowledging).await });
            });
        } else {
            let most = self.prefetch;
            feed.notify(&format!("without checkpoints, at most {most} messages are read, and they stay in \"{name}\""));
        }
        let mut reader = Reader { input: &self, feed: &feed, partition: feed.open(&name, 0), offset };
        reader.push(Messages::default());
        feed.ready();

        let notifier = feed.clone();
        let mut outage = Outage::new(format!("read {}", self.queue), move |text| notifier.notify(text));
        let mut backoff = Backoff::default();
        loop {
            let read = runtime.block_on(async {
                let (link, consumer) = self.queue.consume(self.prefetch).await?;
                outage.is_over();
                let session = Arc::new(Session { link, base: reader.offset, acknowledged: reader.offset.into() });
                *current.lock() = Some(Arc::clone(&session));
                backoff = Backoff::default();
                reader.read(&session, consumer).await
            });
            match read {
                Ok(()) => return Ok(()),
                Err(Failure::Lasting(error)) => return Err(error),
                Err(Failure::Passing(cause)) => outage.lasts(&cause),
            }
            *current.lock() = None;
            // Even an empty chunk makes the partition hold the clock again: unreachable is not idle.
            reader.push(Messages::default());
            if !feed.sleep(backoff.next_pause()) {
                return Ok(());
            }
        }
    }
}

struct Reader<'a> {
    input: &'a AmqpInput,
    feed: &'a Feed<Chunk>,
    partition: Partition<Chunk>,
    offset: u64,
}

impl Reader<'_> {
    fn push(&self, messages: Messages) {
        let bytes = messages.bytes();
        self.partition.push(messages.into(), bytes, Position { offset: self.offset, ..Position::default() });
    }

    /// Returns when the job stops or the connection fails.
    async fn read(&mut self, session: &Session, mut consumer: Consumer) -> Result<(), Failure> {
        let (prefetch, mut hurried) = (u64::from(self.input.prefetch.get()), Instant::now());
        while self.partition.wait() {
            let unacknowledged = self.offset - session.acknowledged.load(Relaxed);
            if unacknowledged * 2 >= prefetch && hurried.elapsed() >= HURRY_INTERVAL {
                self.feed.hurry_checkpoint();
                hurried = Instant::now();
            }
            let Ok(first) = timeout(SILENCE, consumer.next()).await else {
                if unacknowledged < prefetch {
                    self.partition.caught_up();
                }
                continue;
            };
            let (mut messages, mut next) = (Messages::new(&self.input.queue.name, 0), Some(first));
            let mut taken = Ok(());
            while let Some(delivery) = next.take() {
                taken = self.take(delivery, &mut messages);
                if taken.is_ok() && messages.bytes() < CHUNK_BYTES {
                    next = consumer.next().now_or_never();
                }
            }
            self.push(messages);
            taken?;
        }
        Ok(())
    }

    fn take(&mut self, next: Option<lapin::Result<Delivery>>, messages: &mut Messages) -> Result<(), Failure> {
        let queue = &self.input.queue;
        let delivery = next.ok_or_else(|| Failure::Passing("the broker has cancelled the subscription".into()))?;
        let Delivery { routing_key, properties, data, .. } = delivery.map_err(|error| queue.classify(&error))?;
        if properties.headers().as_ref().is_some_and(|headers| headers.contains_key("x-stream-offset")) {
            // Acknowledging does not move a reader of a stream, so a restart would skip messages.
            let error = Error::new(format!("cannot read {queue}: its messages come from a stream"));
            return Err(error.hint("use a classic or a quorum queue").into());
        }
        messages.push(Message {
            offset: self.offset,
            timestamp: properties.timestamp().and_then(|seconds| i64::try_from(seconds).ok()?.checked_mul(1000)),
            key: Some(routing_key.as_str().as_bytes()),
            value: Some(&data),
        });
        self.offset += 1;
        Ok(())
    }
}
