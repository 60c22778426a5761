//! Copies each durable checkpoint's offsets to the consumer group, for lag tools and for later runs to start from.
//! Recovery never reads them, so a commit that fails costs nothing but a warning.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use downpour_engine::source::Feed;
use downpour_formats::Chunk;
use kafka_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{OffsetCommitRequest, OffsetFetchRequest};
use parking_lot::Mutex;

use super::cluster::REQUEST_TIME;
use super::offsets::{Id, Offsets, by_topic};
use super::wire::{Client, Code, Coordinator, Fault, check, text};
use crate::outage::Outage;

/// How soon a commit that failed is repeated, if no checkpoint comes first.
const REPEAT_INTERVAL: Duration = Duration::from_secs(5);

/// The offset and the note that the group has for some of `ids`. With `is_stable`, the brokers hold the answer back while
/// a transaction that would change it is being completed.
pub fn committed(
    client: &mut Client,
    group: &str,
    ids: &[Id],
    is_stable: bool,
) -> Result<BTreeMap<Id, (u64, String)>, Fault> {
    let list =
        |name: &str, asked| OffsetFetchRequestTopic::default().with_name(text(name)).with_partition_indexes(asked);
    let topics = by_topic(ids.iter().map(|id| (id, id.partition)), list);
    let request = OffsetFetchRequest::default().with_group_id(text(group)).with_topics(Some(topics));
    client.coordinate(&Coordinator::Group(group.into()), &request.with_require_stable(is_stable), |answer| {
        check(answer.error_code)?;
        let mut found = BTreeMap::new();
        for topic in answer.topics {
            for entry in topic.partitions {
                check(entry.error_code)?;
                let id = Id { topic: topic.name.to_string(), partition: entry.partition_index };
                let note = entry.metadata.unwrap_or_default().to_string();
                found.extend(u64::try_from(entry.committed_offset).map(|offset| (id, (offset, note))));
            }
        }
        Ok(found)
    })
}

fn commit(client: &mut Client, group: &str, offsets: &Offsets) -> Result<(), Fault> {
    let entries = offsets.iter().map(|(id, &offset)| {
        (
            id,
            OffsetCommitRequestPartition::default()
                .with_partition_index(id.partition)
                .with_committed_offset(offset as i64),
        )
    });
    let list = |name: &str, entries| OffsetCommitRequestTopic::default().with_name(text(name)).with_partitions(entries);
    let request = OffsetCommitRequest::default().with_group_id(text(group)).with_topics(by_topic(entries, list));
    client.coordinate(&Coordinator::Group(group.into()), &request, |answer| {
        // A topic that has been deleted has no use for offsets.
        let entries = answer.topics.iter().flat_map(|topic| &topic.partitions);
        let mut entries = entries.filter(|entry| entry.error_code != Code::UnknownTopicOrPartition.code());
        entries.try_for_each(|entry| check(entry.error_code)).map_err(|fault| match fault.code() {
            Some(Code::UnknownMemberId) => fault.with_words(Some("the group has members of its own")),
            _ => fault,
        })
    })
}

pub fn commit_checkpoints(feed: &Feed<Chunk>, mut client: Client, group: String) {
    let uncommitted = Arc::new(Mutex::new(Offsets::new()));
    let (bell, rung) = mpsc::sync_channel(1);
    let (committer_lives, committer) = mpsc::channel::<()>();
    let (shared, notifier) = (Arc::clone(&uncommitted), feed.clone());
    let mut outage = Outage::new(format!("commit offsets to the group \"{group}\""), move |text| notifier.notify(text));
    thread::spawn(move || {
        let _lives = committer_lives;
        let mut goes_on = true;
        while goes_on {
            goes_on = rung.recv_timeout(REPEAT_INTERVAL) != Err(mpsc::RecvTimeoutError::Disconnected);
            let offsets = std::mem::take(&mut *shared.lock());
            if offsets.is_empty() {
                continue;
            }
            match commit(&mut client, &group, &offsets) {
                Ok(()) => outage.is_over(),
                Err(error) => {
                    outage.lasts(&error.to_string());
                    offsets.into_iter().for_each(|(id, offset)| _ = shared.lock().entry(id).or_insert(offset));
                }
            }
        }
    });
    let mut bell = Some(bell);
    feed.on_checkpoint(move |positions, is_last| {
        let placed = positions.into_iter().filter(|(_, position)| !position.resume.is_empty());
        uncommitted.lock().extend(placed.filter_map(|(name, position)| Some((Id::parse(&name)?, position.offset))));
        if is_last {
            bell = None;
            let _ = committer.recv_timeout(REQUEST_TIME);
        } else if let Some(bell) = &bell {
            let _ = bell.try_send(());
        }
    });
}
