//! Which partitions an input has, and where in them it starts and ends.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::client::{Consumer, REQUEST_TIME};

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
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.partition)
    }
}

pub type Offsets = BTreeMap<Id, u64>;

#[derive(Clone)]
pub enum Topics {
    Listed(Vec<String>),
    Matching(Regex),
}

impl Topics {
    pub fn partitions(&self, consumer: &Consumer, patience: Duration) -> KafkaResult<Vec<Id>> {
        let asked = match self {
            Self::Listed(topics) => topics.iter().map(|topic| Some(topic.as_str())).collect(),
            Self::Matching(_) => vec![None],
        };
        let mut ids = Vec::new();
        for asked in asked {
            for topic in consumer.fetch_metadata(asked, patience)?.topics() {
                let name = topic.name();
                if matches!(self, Self::Matching(pattern) if name.starts_with("__") || !pattern.is_match(name)) {
                    continue;
                }
                if let Some(error) = topic.error() {
                    return Err(KafkaError::MetadataFetch(error.into()));
                }
                ids.extend(
                    topic.partitions().iter().map(|partition| Id { topic: name.into(), partition: partition.id() }),
                );
            }
        }
        ids.sort();
        ids.dedup();
        Ok(ids)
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
    pub fn find(self, consumer: &Consumer, ids: &[Id]) -> KafkaResult<Offsets> {
        if ids.is_empty() {
            return Ok(Offsets::new());
        }
        let ask = |wanted| read(&consumer.offsets_for_times(list(ids.iter().map(|id| (id, wanted)))?, REQUEST_TIME)?);
        let mut found = ask(if self == Self::Earliest { Offset::Beginning } else { Offset::End })?;
        if found.len() < ids.len() {
            return Err(KafkaError::OffsetFetch(Code::LeaderNotAvailable));
        }
        // Asked for second, so that a message which arrives in between is not passed over.
        if let Self::Time(millis) = self {
            found.extend(ask(Offset::Offset(millis))?);
        }
        Ok(found)
    }
}

/// Where a run with no checkpoint begins.
pub enum Start {
    At(Place),
    /// At the group's offsets, and in a topic of which it has none, at this place.
    Group(Place),
    Given(Offsets),
}

impl Start {
    pub fn parse(text: &str, for_new_group: Place) -> Option<Self> {
        if text.trim().eq_ignore_ascii_case("group") {
            return Some(Self::Group(for_new_group));
        }
        let given = |entry: &str| {
            let (name, offset) = entry.split_once('=')?;
            Some((Id::parse(name.trim())?, offset.trim().parse::<i64>().ok()?.try_into().ok()?))
        };
        Place::parse(text).map(Self::At).or_else(|| text.split(',').map(given).collect::<Option<_>>().map(Self::Given))
    }

    pub fn find(&self, consumer: &Consumer, ids: &[Id]) -> KafkaResult<Offsets> {
        let (known, otherwise) = match self {
            Self::At(place) => return place.find(consumer, ids),
            Self::Group(otherwise) => (committed(consumer, ids)?, *otherwise),
            Self::Given(given) => (given.clone(), Place::Earliest),
        };
        // A partition that the group lacks in a topic that it knows has been added since.
        let missing = ids.iter().filter(|id| !known.contains_key(id)).cloned();
        let (added, new): (Vec<_>, Vec<_>) = missing.partition(|id| known.keys().any(|other| other.topic == id.topic));
        Ok(known
            .into_iter()
            .chain(Place::Earliest.find(consumer, &added)?)
            .chain(otherwise.find(consumer, &new)?)
            .collect())
    }
}

/// The offsets that the consumer's group has for some of `ids`.
pub fn committed(consumer: &Consumer, ids: &[Id]) -> KafkaResult<Offsets> {
    read(&consumer.committed_offsets(list(ids.iter().map(|id| (id, Offset::Invalid)))?, REQUEST_TIME)?)
}

pub fn at(offset: u64) -> Offset {
    Offset::Offset(offset as i64)
}

pub fn list<'a>(entries: impl IntoIterator<Item = (&'a Id, Offset)>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    entries.into_iter().try_for_each(|(id, offset)| list.add_partition(&id.topic, id.partition).set_offset(offset))?;
    Ok(list)
}

fn read(list: &TopicPartitionList) -> KafkaResult<Offsets> {
    let mut offsets = Offsets::new();
    for entry in list.elements() {
        entry.error()?;
        if let Offset::Offset(offset) = entry.offset() {
            offsets.insert(Id { topic: entry.topic().into(), partition: entry.partition() }, offset as u64);
        }
    }
    Ok(offsets)
}
