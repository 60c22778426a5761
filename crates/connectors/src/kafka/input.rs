//! KafkaInput: its properties, and where each partition begins. The checkpoint holds the offsets, so the input assigns
//! itself partitions and never joins a group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use downpour_engine::source::{Feed, WorkerId};
use downpour_engine::{Error, Guarantee, Result, Source};
use downpour_formats::{Chunk, Column, EnvelopeColumns, Format, Properties, PropertyError, header_columns};
use regex::Regex;

use super::cluster::{self, Cluster, RETRY_PAUSE};
use super::cursor::Bookmark;
use super::group;
use super::loss::OnLoss;
use super::offsets::{Id, Listing, Offsets, Place, Start, Topics};
use super::reader::Reader;
use super::registry::Registry;
use super::survey::Surveyor;
use super::unpacker::{OnTombstone, Unpacker};
use super::wire::{Client, Fault};
use crate::outage::Outage;

const DISCOVERY_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct KafkaInput {
    cluster: Cluster,
    topics: Topics,
    group: Option<String>,
    start: Start,
    end: Option<Place>,
    on_loss: OnLoss,
    unpacker: Arc<Unpacker>,
    format: Arc<dyn Format>,
    registry: Option<Registry>,
    discovery_interval: Duration,
    /// From `open` on.
    opened: Option<(Client, WorkerId)>,
}

/// Where reading begins in each partition, and where it ends if it does.
struct Bounds {
    listing: Listing,
    starts: Offsets,
    ends: Offsets,
    /// The partitions whose saved offsets belong to an earlier topic of the same name.
    remade: Vec<Id>,
}

impl KafkaInput {
    pub fn new(
        properties: &mut Properties,
        format: &Arc<dyn Format>,
        columns: &[Column],
    ) -> Result<Self, PropertyError> {
        const STARTS: &str =
            "earliest, latest, group, a time such as 2025-03-01T08:00:00Z, or offsets such as orders-0=15,orders-1=7";
        let cluster = Cluster::new(properties, format.as_ref())?;
        let topics = read_topics(properties)?;
        let group = properties.text("groupId").filter(|group| !group.is_empty());
        properties.alias("fromBeginning", "operator.kafka.read.frombeginning");
        let otherwise =
            if properties.boolean("fromBeginning")? == Some(true) { Place::Earliest } else { Place::Latest };
        let end = properties.parsed("end", "latest, or a time such as 2025-03-01T08:00:00Z", |text| {
            Place::parse(text).filter(|&place| place != Place::Earliest)
        })?;
        let read_start = |text: &str| Start::parse(text, group.as_deref().unwrap_or_default(), otherwise);
        let start = match (properties.parsed("start", STARTS, read_start)?, &group) {
            (Some(Start::Group(..)), None) => return Err(properties.invalid("start", "needs the property \"groupId\"")),
            (Some(start), _) => start,
            (None, Some(group)) => Start::Group(group.clone(), otherwise),
            (None, None) => Start::At(otherwise),
        };
        if end.is_some() && matches!(start, Start::At(Place::Latest)) {
            let error = properties.invalid("end", "leaves nothing to read, as the input starts at the latest message");
            return Err(error.with_hint("add start = \"earliest\", or a time"));
        }
        Ok(Self {
            cluster,
            topics,
            group,
            start,
            end,
            on_loss: OnLoss::new(properties)?,
            unpacker: read_unpacker(properties, format.as_ref(), columns)?.into(),
            format: Arc::clone(format),
            registry: None,
            discovery_interval: properties.duration("discoveryInterval")?.unwrap_or(DISCOVERY_INTERVAL),
            opened: None,
        })
    }

    fn bounds(
        &self,
        client: &mut Client,
        saved: &BTreeMap<Id, (u64, Bookmark)>,
        is_new: bool,
    ) -> Result<Bounds, Fault> {
        let listing = self.topics.partitions(client)?;
        let ids = Vec::from_iter(listing.keys().cloned());
        let is_remade = |id: &&Id| {
            let both = saved.get(id).and_then(|(_, bookmark)| bookmark.topic_id).zip(listing[id]);
            self.on_loss.checks_topic_ids && both.is_some_and(|(then, now)| then != now)
        };
        let mut starts = if is_new {
            self.start.find(client, &ids)?
        } else {
            let added: Vec<Id> = ids.iter().filter(|id| !saved.contains_key(id) || is_remade(id)).cloned().collect();
            Place::Earliest.find(client, &added)?
        };
        let mut ends = self.end.map_or(Ok(Offsets::new()), |end| end.find(client, &ids))?;
        for (id, (offset, bookmark)) in ids.iter().filter(|id| !is_remade(id)).filter_map(|id| saved.get_key_value(id))
        {
            starts.insert(id.clone(), *offset);
            ends.extend(bookmark.end.filter(|(place, _)| Some(*place) == self.end).map(|(_, end)| (id.clone(), end)));
        }
        let remade = ids.iter().filter(is_remade).cloned().collect();
        Ok(Bounds { listing, starts, ends, remade })
    }
}

fn read_unpacker(
    properties: &mut Properties,
    format: &dyn Format,
    columns: &[Column],
) -> Result<Unpacker, PropertyError> {
    let ways = [("delete", OnTombstone::Delete), ("skip", OnTombstone::Skip), ("fail", OnTombstone::Fail)];
    let ways = &ways[usize::from(!format.reads_tombstones())..];
    let headers = header_columns(properties, columns)?.into_iter().map(|(_, name)| name).collect();
    let on_tombstone = properties.choice("onTombstone", ways)?.unwrap_or(ways[0].1);
    Ok(Unpacker::new(properties.text(EnvelopeColumns::KEY).is_some(), headers, on_tombstone))
}

fn read_topics(properties: &mut Properties) -> Result<Topics, PropertyError> {
    let pattern = properties.parsed("topicPattern", "a regular expression", |pattern| {
        Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$"))).ok()
    })?;
    let listed = properties.parsed("topic", "the names of topics, separated by commas", |names| {
        names.split(',').map(|name| cluster::is_topic_name(name.trim()).then(|| name.trim().to_owned())).collect()
    })?;
    match (listed, pattern) {
        (Some(_), Some(_)) => Err(properties.invalid("topicPattern", "cannot be given together with \"topic\"")),
        (None, Some(pattern)) => Ok(Topics::Matching(pattern)),
        (listed, None) => properties.required("topic").map(|_| Topics::Listed(listed.unwrap_or_default())),
    }
}

impl Source<Chunk> for KafkaInput {
    fn is_bounded(&self) -> bool {
        self.end.is_some()
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnce
    }

    fn open(&mut self, worker: WorkerId) -> Result<()> {
        let start = if let Start::At(place) = self.start { Some(place) } else { None };
        for (name, place) in [("start", start), ("end", self.end)] {
            if matches!(place, Some(Place::Time(time)) if time > downpour_engine::time::now()) {
                return Err(Error::new(format!("the time in the property \"{name}\" has not come yet")));
            }
        }
        let mut client = self.cluster.client()?;
        if let Topics::Listed(topics) = &self.topics {
            topics.iter().try_for_each(|topic| self.cluster.check_topic(&mut client, topic).map(drop))?;
        }
        let listing = self.cluster.first_answer(|| self.topics.partitions(&mut client))?;
        if listing.is_empty() {
            return Err(Error::new(format!("no topic of Kafka at {} matches \"topicPattern\"", self.cluster.brokers))
                .hint("the pattern must match a topic's whole name"));
        }
        if let Start::Given(given) = &self.start
            && let Some(stranger) = given.keys().find(|id| !listing.contains_key(id))
        {
            return Err(Error::new(format!("\"start\" names {stranger}, which is not a partition of this input")));
        }
        self.registry = Registry::connect(&*self.format, self.cluster.connect_timeout)?;
        self.opened = Some((client, worker));
        Ok(())
    }

    fn run(mut self: Box<Self>, feed: Feed<Chunk>) -> Result<()> {
        let (mut client, worker) = self.opened.take().expect("the engine opens a source first");
        self.cluster.warning.iter().for_each(|warning| feed.notify(warning));
        let mut saved = BTreeMap::new();
        // A partition that was opened just before the cut has no position yet.
        for (name, state) in feed.restored().into_iter().filter(|(_, state)| !state.position.resume.is_empty()) {
            let bookmark = Bookmark::decode(&state.position.resume)?;
            saved.extend(Id::parse(&name).map(|id| (id, (state.position.offset, bookmark))));
        }
        let is_new = !saved.values().any(|(_, bookmark)| bookmark.is_complete(saved.len()));
        let notifier = feed.clone();
        let mut outage =
            Outage::new(format!("read from Kafka at {}", self.cluster.brokers), move |text| notifier.notify(text));
        let Bounds { listing, starts, ends, remade } = loop {
            match self.bounds(&mut client, &saved, is_new) {
                Ok(bounds) => break bounds,
                Err(fault) => outage.lasts(&fault.to_string()),
            }
            if !feed.sleep(RETRY_PAUSE) {
                return Ok(());
            }
        };
        for id in remade.iter().filter(|id| id.belongs_to(worker)) {
            self.on_loss.meet_new_topic(&feed, id, saved[id].0, starts[id])?;
        }
        if let Some(group) = self.group.take() {
            group::commit_checkpoints(&feed, client.sibling(), group);
        }
        let (unpacker, registry) = (Arc::clone(&self.unpacker), self.registry.take());
        let mut reader = Reader::new(feed.clone(), client.sibling(), worker, unpacker, self.on_loss, registry);
        reader.begin(&starts, &listing, is_new, |id| self.end.zip(ends.get(id).copied()));

        let discovery = self.end.is_none().then(|| (self.topics.clone(), self.discovery_interval));
        let ids = starts.into_keys().filter(|id| id.belongs_to(worker)).collect();
        let surveyor = Surveyor {
            client,
            queues: Arc::clone(&reader.queues),
            worker,
            ids,
            gone: BTreeSet::new(),
            discovery,
            outage,
        };
        let (sender, surveys) = mpsc::sync_channel(1);
        thread::spawn(move || surveyor.run(&feed, &sender));
        reader.run(&surveys, self.end.is_some())
    }
}
