//! Looks for new partitions and for where each partition ends, on a thread and a connection of its own.
//!
//! A fetch that brings nothing looks the same whether the partition is quiet or unreachable. These answers tell them apart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use downpour_engine::source::{Feed, WorkerId};
use downpour_formats::Chunk;

use super::offsets::{Id, Listing, Offsets, Place, Topics, written_ends};
use super::queues::Queues;
use super::wire::{Client, Fault};
use crate::outage::Outage;

const INTERVAL: Duration = Duration::from_millis(500);
/// A partition that cannot be fetched for longer is more than a leader that has moved.
const TROUBLE_TIME: Duration = Duration::from_secs(5);

pub struct Survey {
    /// Open transactions count: their messages would be late if their partition passed for idle meanwhile.
    pub ends: Offsets,
    /// New partitions, with their first offsets.
    pub added: Offsets,
    pub topic_ids: Listing,
    /// Partitions that the brokers no longer list.
    pub gone: BTreeSet<Id>,
}

pub struct Surveyor {
    pub client: Client,
    pub queues: Arc<Queues>,
    pub worker: WorkerId,
    /// This worker's partitions, in order.
    pub ids: Vec<Id>,
    /// Those of them that the last discovery did not find. They are kept, in case that was only a broker's old news.
    pub gone: BTreeSet<Id>,
    /// Where to look for new partitions, and how often.
    pub discovery: Option<(Topics, Duration)>,
    pub outage: Outage,
}

impl Surveyor {
    /// Runs until the job stops or the reader has gone.
    pub fn run(mut self, feed: &Feed<Chunk>, surveys: &SyncSender<Survey>) {
        let mut discovered = Instant::now();
        loop {
            match self.survey(&mut discovered) {
                Ok(survey) => {
                    match self.queues.trouble(TROUBLE_TIME, &self.gone) {
                        Some(cause) => self.outage.lasts(&cause),
                        None => self.outage.is_over(),
                    }
                    if surveys.send(survey).is_err() {
                        return;
                    }
                    self.queues.reader.unpark();
                }
                Err(_) if feed.is_stopping() || self.queues.state.lock().is_closed => return,
                Err(error) => self.outage.lasts(&error.to_string()),
            }
            if !feed.sleep(INTERVAL) {
                return;
            }
        }
    }

    fn survey(&mut self, discovered: &mut Instant) -> Result<Survey, Fault> {
        let mut topic_ids = Listing::new();
        if let Some((topics, _)) = self.discovery.as_ref().filter(|(_, interval)| discovered.elapsed() >= *interval) {
            topic_ids = topics.partitions(&mut self.client)?;
            self.gone = self.ids.iter().filter(|id| !topic_ids.contains_key(id)).cloned().collect();
            topic_ids.retain(|id, _| id.belongs_to(self.worker) && self.ids.binary_search(id).is_err());
            *discovered = Instant::now();
        }
        let added = Place::Earliest.find(&mut self.client, &Vec::from_iter(topic_ids.keys().cloned()));
        let present = Vec::from_iter(self.ids.iter().filter(|id| !self.gone.contains(id)).cloned());
        let ends = written_ends(&mut self.client, &present)?;
        let mut epochs = BTreeMap::new();
        for id in &present {
            epochs.extend(id.leader_among(&self.client.leaders(&id.topic)?).map(|leader| (id, leader.epoch)));
        }
        self.queues.note_epochs(&epochs);
        // Those whose leaders are not ready yet are found again by the next discovery.
        let added = added.unwrap_or_default();
        self.ids.extend(added.keys().cloned());
        self.ids.sort();
        Ok(Survey { ends, added, topic_ids, gone: self.gone.clone() })
    }
}
