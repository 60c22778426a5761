//! Looks for new partitions and for where each partition ends, on a thread and a connection of its own.
//!
//! A fetch that brings nothing looks the same whether the partition is quiet or unreachable. These answers tell them apart.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use downpour_engine::source::{Feed, WorkerId};
use downpour_formats::Chunk;

use super::offsets::{Id, Offsets, Place, Topics};
use super::queues::Queues;
use super::wire::{Client, Fault};
use crate::outage::Outage;

const INTERVAL: Duration = Duration::from_millis(500);
/// A partition that cannot be fetched for longer is more than a leader that has moved.
const TROUBLE_TIME: Duration = Duration::from_secs(5);

pub struct Survey {
    pub ends: Offsets,
    /// New partitions, with their first offsets.
    pub added: Offsets,
}

pub struct Surveyor {
    pub client: Client,
    pub queues: Arc<Queues>,
    pub worker: WorkerId,
    /// This worker's partitions, in order.
    pub ids: Vec<Id>,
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
                    match self.queues.trouble(TROUBLE_TIME) {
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
        let mut new = Vec::new();
        if let Some((topics, _)) = self.discovery.as_ref().filter(|(_, interval)| discovered.elapsed() >= *interval) {
            new = topics.partitions(&mut self.client)?;
            new.retain(|id| id.belongs_to(self.worker) && self.ids.binary_search(id).is_err());
            *discovered = Instant::now();
        }
        let added = Place::Earliest.find(&mut self.client, &new).unwrap_or_default();
        let ends = Place::Latest.find(&mut self.client, &self.ids)?;
        // Those whose leaders are not ready yet are found again by the next discovery.
        self.ids.extend(added.keys().cloned());
        self.ids.sort();
        Ok(Survey { ends, added })
    }
}
