//! What a topic does not accept. The brokers refuse whole batches and do not say for which message, so the output asks
//! for the topic's settings and leaves such messages out.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::KafkaResult;

use super::client::Cluster;
use super::framing::Outgoing;

/// What a batch of Kafka's format 2 has before its first record.
const BATCH_HEAD_BYTES: usize = 61;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Limits {
    /// Of a batch.
    pub bytes_max: Option<usize>,
    pub needs_key: bool,
}

impl Limits {
    /// There are none for a user who may not see the topic's settings.
    pub fn of(cluster: &Cluster, topic: &str, timeout: Duration) -> KafkaResult<Self> {
        let admin: AdminClient<DefaultClientContext> = cluster.config(&[]).create()?;
        let options = AdminOptions::new().request_timeout(Some(timeout));
        let described = block_on(admin.describe_configs(&[ResourceSpecifier::Topic(topic)], &options));
        // It takes a tenth of a second to notice that it is dropped.
        thread::spawn(move || drop(admin));
        let described = described?;
        let setting = |name| described.first()?.as_ref().ok()?.get(name)?.value.as_deref();
        Ok(Self {
            bytes_max: setting("max.message.bytes").and_then(|bytes| bytes.parse().ok()),
            needs_key: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
        })
    }

    /// Why the topic would refuse the message.
    #[inline]
    pub fn refusal(&self, message: &Outgoing) -> Option<String> {
        if self.needs_key && message.key.is_none() {
            return Some("the topic is compacted, and the message has no key".into());
        }
        let (bytes_max, bytes) = (self.bytes_max?, bytes_alone(message));
        (bytes > bytes_max)
            .then(|| format!("the message needs {bytes} bytes, but the topic's max.message.bytes is {bytes_max}"))
    }
}

/// The size of a batch of this message alone, uncompressed.
fn bytes_alone(message: &Outgoing) -> usize {
    let varint = |number: usize| ((number * 2) | 1).ilog2() as usize / 7 + 1;
    let sized = |length: usize| varint(length) + length;
    let field = |bytes: Option<&[u8]>| sized(bytes.map_or(0, <[u8]>::len));
    let (count, headers) = (message.headers())
        .fold((0, 0), |(count, bytes), (name, value)| (count + 1, bytes + sized(name.len()) + sized(value.len())));
    // Its attributes, and its time and offset within the batch, take a byte each.
    BATCH_HEAD_BYTES + sized(3 + field(message.key) + field(message.value) + varint(count) + headers)
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(done) => return done,
            Poll::Pending => thread::park(),
        }
    }
}
