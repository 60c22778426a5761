//! Which partitions an input has, and where in them it starts and ends.

use std::collections::BTreeMap;
use std::fmt;

use downpour_engine::source::WorkerId;
use kafka_protocol::messages::ListOffsetsRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use regex::Regex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::group;
use super::wire::{Client, Code, Fault, Leader, Topic, TopicId, check, text};

/// The times that stand for the two ends of a partition in a request for offsets.
const EARLIEST: i64 = -2;
const LATEST: i64 = -1;

/// A partition of a topic. Its text, as in `orders-3`, is its name in checkpoints and dead letters.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub topic: String,
    pub partition: i32,
}

impl Id {
    pub fn parse(name: &str) -> Option<Self> {
        let (topic, partition) = name.rsplit_once('-')?;
        Some(Self { topic: topic.into(), partition: partition.parse().ok()? })
    }

    /// A topic's partitions are dealt to the workers in turn, from one that its name picks.
    pub fn belongs_to(&self, worker: WorkerId) -> bool {
        (xxh3_64(self.topic.as_bytes()) as u32).wrapping_add(self.partition as u32) as usize % worker.count
            == worker.index
    }

    pub fn leader_among(&self, leaders: &[Option<Leader>]) -> Result<Leader, Fault> {
        let leader = leaders.get(self.partition as usize).ok_or(Code::UnknownTopicOrPartition)?;
        Ok(leader.clone().ok_or(Code::LeaderNotAvailable)?)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.partition)
    }
}

pub type Offsets = BTreeMap<Id, u64>;

/// Partitions, each with the id of its topic.
pub type Listing = BTreeMap<Id, Option<TopicId>>;

/// Makes a request's list of topics from an entry for each partition.
pub fn by_topic<'a, Entry, Listed>(
    entries: impl IntoIterator<Item = (&'a Id, Entry)>,
    list: impl Fn(&str, Vec<Entry>) -> Listed,
) -> Vec<Listed> {
    let mut topics = BTreeMap::<&str, Vec<Entry>>::new();
    entries.into_iter().for_each(|(id, entry)| topics.entry(&id.topic).or_default().push(entry));
    topics.into_iter().map(|(name, entries)| list(name, entries)).collect()
}

#[derive(Clone)]
pub enum Topics {
    Listed(Vec<String>),
    Matching(Regex),
}

impl Topics {
    pub fn partitions(&self, client: &mut Client) -> Result<Listing, Fault> {
        let mut listing = Listing::new();
        let names = if let Self::Listed(names) = self { Some(&names[..]) } else { None };
        for Topic { name, id, leaders } in client.topics(names)? {
            if !matches!(self, Self::Matching(pattern) if name.starts_with("__") || !pattern.is_match(&name)) {
                listing.extend((0..leaders?.len() as i32).map(|partition| (Id { topic: name.clone(), partition }, id)));
            }
        }
        Ok(listing)
    }
}

/// A place that every partition has. Checkpoints store it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    Earliest,
    /// Before the first message that is not yet committed.
    Latest,
    /// Before the first message stamped at or after these epoch milliseconds.
    Time(i64),
}

impl Place {
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "earliest" => Some(Self::Earliest),
            "latest" => Some(Self::Latest),
            _ => {
                let stamp = || text.trim().parse().ok().map(jiff::Timestamp::as_millisecond);
                text.trim().parse().ok().or_else(stamp).filter(|&millis| millis >= 0).map(Self::Time)
            }
        }
    }

    /// Gives an offset for each of `ids`.
    pub fn find(self, client: &mut Client, ids: &[Id]) -> Result<Offsets, Fault> {
        let only_committed = client.settings().fetching.reads_committed;
        let mut found =
            list_edges(client, ids, if self == Self::Earliest { EARLIEST } else { LATEST }, only_committed)?;
        // Asked for second, so that a message which arrives in between is not passed over.
        if let Self::Time(millis) = self {
            found.extend(client.retry(|client| list_offsets(client, ids, millis, only_committed))?);
        }
        Ok(found)
    }
}

/// Where each partition ends, counting the messages of open transactions.
pub fn written_ends(client: &mut Client, ids: &[Id]) -> Result<Offsets, Fault> {
    list_edges(client, ids, LATEST, false)
}

/// Every partition has an offset for [`EARLIEST`] and for [`LATEST`].
fn list_edges(client: &mut Client, ids: &[Id], edge: i64, only_committed: bool) -> Result<Offsets, Fault> {
    client.retry(|client| {
        let found = list_offsets(client, ids, edge, only_committed)?;
        if ids.iter().all(|id| found.contains_key(id)) { Ok(found) } else { Err(Code::OffsetNotAvailable.into()) }
    })
}

/// The first offset at or after `time` in each partition that has one.
fn list_offsets(client: &mut Client, ids: &[Id], time: i64, only_committed: bool) -> Result<Offsets, Fault> {
    let mut by_leader = BTreeMap::<_, Vec<_>>::new();
    for id in ids {
        let Leader { address, epoch } = id.leader_among(&client.leaders(&id.topic)?)?;
        let asked = ListOffsetsPartition::default().with_partition_index(id.partition).with_timestamp(time);
        by_leader.entry(address).or_default().push((id, asked.with_current_leader_epoch(epoch)));
    }
    let isolation = only_committed.into();
    let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_isolation_level(isolation);
    let list = |name: &str, asked| ListOffsetsTopic::default().with_name(text(name)).with_partitions(asked);
    let requests =
        by_leader.into_iter().map(|(leader, asked)| (leader, request.clone().with_topics(by_topic(asked, list))));
    let mut offsets = Offsets::new();
    for answer in client.ask_each(&Vec::from_iter(requests)) {
        for topic in answer?.topics {
            for found in topic.partitions {
                check(found.error_code)?;
                let id = Id { topic: topic.name.to_string(), partition: found.partition_index };
                offsets.extend(u64::try_from(found.offset).map(|offset| (id, offset)));
            }
        }
    }
    Ok(offsets)
}

/// Where a run with no checkpoint begins.
pub enum Start {
    At(Place),
    /// At the group's offsets, and in a topic of which it has none, at this place.
    Group(String, Place),
    Given(Offsets),
}

impl Start {
    pub fn parse(text: &str, group: &str, for_new_group: Place) -> Option<Self> {
        if text.trim().eq_ignore_ascii_case("group") {
            return Some(Self::Group(group.into(), for_new_group));
        }
        let given = |entry: &str| {
            let (name, offset) = entry.split_once('=')?;
            Some((Id::parse(name.trim())?, offset.trim().parse::<i64>().ok()?.try_into().ok()?))
        };
        Place::parse(text).map(Self::At).or_else(|| text.split(',').map(given).collect::<Option<_>>().map(Self::Given))
    }

    pub fn find(&self, client: &mut Client, ids: &[Id]) -> Result<Offsets, Fault> {
        let (known, otherwise) = match self {
            Self::At(place) => return place.find(client, ids),
            Self::Group(name, otherwise) => {
                let committed = group::committed(client, name, ids, false)?;
                (committed.into_iter().map(|(id, (offset, _))| (id, offset)).collect(), *otherwise)
            }
            Self::Given(given) => (given.clone(), Place::Earliest),
        };
        // A partition that the group lacks in a topic that it knows has been added since.
        let missing = ids.iter().filter(|id| !known.contains_key(id)).cloned();
        let (added, new): (Vec<_>, Vec<_>) = missing.partition(|id| known.keys().any(|other| other.topic == id.topic));
        Ok(known
            .into_iter()
            .chain(Place::Earliest.find(client, &added)?)
            .chain(otherwise.find(client, &new)?)
            .collect())
    }
}
