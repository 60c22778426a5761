//! What a topic does not accept. The brokers refuse whole batches and do not say for which message, so the output asks
//! for the topic's settings and leaves such messages out.

use downpour_engine::{DeadLetter, Result};
use kafka_protocol::messages::DescribeConfigsRequest;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;

use super::batch::{Batch, Batcher, Content, Layout};
use super::parcel::unpack;
use super::wire::{Client, Fault, text};
use crate::records::refused;
use crate::stored::damaged;

/// The kind of resource.
const TOPIC: i8 = 2;
const BYTES_MAX: &str = "max.message.bytes";
const POLICY: &str = "cleanup.policy";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Limits {
    /// Of a batch.
    pub bytes_max: Option<usize>,
    pub needs_key: bool,
}

impl Limits {
    /// There are none for a user who may not see the topic's settings, or at brokers that cannot tell them.
    pub fn of(client: &mut Client, topic: &str) -> Result<Self, Fault> {
        let resource = DescribeConfigsResource::default().with_resource_type(TOPIC).with_resource_name(text(topic));
        let resource = resource.with_configuration_keys(Some(vec![text(BYTES_MAX), text(POLICY)]));
        let results = match client.ask_any(&DescribeConfigsRequest::default().with_resources(vec![resource])) {
            Err(Fault::TooOld(_)) => Vec::new(),
            answer => answer?.results,
        };
        let setting = |name| results.first()?.configs.iter().find(|it| it.name.as_str() == name)?.value.as_deref();
        Ok(Self {
            bytes_max: setting(BYTES_MAX).and_then(|bytes| bytes.parse().ok()),
            needs_key: setting(POLICY).is_some_and(|policy| policy.contains("compact")),
        })
    }

    /// Why the topic would refuse the message.
    fn refusal(&self, content: Content) -> Option<String> {
        if self.needs_key && content.key().is_none() {
            return Some("the topic is compacted, and the message has no key".into());
        }
        let (bytes_max, bytes) = (self.bytes_max?, content.bytes_alone());
        (bytes > bytes_max)
            .then(|| format!("the message needs {bytes} bytes, but the topic's max.message.bytes is {bytes_max}"))
    }
}

/// Sorts out the messages that a topic does not accept.
pub struct Screen<'a> {
    pub limits: Limits,
    pub layout: Layout,
    pub stream: &'a str,
}

impl Screen<'_> {
    /// Most batches pass as they are. One that the topic would refuse, or that is for a partition which it no longer
    /// has, is made anew. Which messages become letters depends on the limits alone.
    pub fn pass(&self, batches: &[Batch]) -> Result<(Vec<Batch>, Vec<DeadLetter>)> {
        let (mut passed, mut letters) = (Vec::with_capacity(batches.len()), Vec::new());
        for batch in batches {
            let partition = Some(batch.label.partition as usize).filter(|&it| it < self.layout.partitions);
            let is_refused = self.limits.needs_key && batch.label.lacks_a_key
                || self.limits.bytes_max.is_some_and(|bytes_max| batch.label.plain_bytes > bytes_max);
            if partition.is_some() && !is_refused {
                passed.push(batch.clone());
                continue;
            }
            let mut batcher = Batcher::new(self.layout, Vec::new());
            let sort = |content: Content| match (self.limits.refusal(content), partition) {
                (Some(reason), _) => letters.push(self.letter(content, reason)),
                (None, Some(partition)) => batcher.add_to(partition, content),
                (None, None) => batcher.add(content),
            };
            batch.for_each(sort).map_err(damaged)?;
            passed.extend(unpack(batcher.finish().unwrap_or_default())?);
        }
        Ok((passed, letters))
    }

    fn letter(&self, content: Content, reason: String) -> DeadLetter {
        let record = content.fields().and_then(|fields| fields.value.or(fields.key)).unwrap_or_default();
        refused(self.stream, record.to_vec(), reason)
    }
}
