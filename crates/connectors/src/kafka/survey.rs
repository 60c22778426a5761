//! Looks for new partitions and for where each partition ends, on a thread and a connection of its own.
//!
//! A fetch that brings nothing looks the same whether the partition is quiet or unreachable. These answers tell them apart.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::thread::Thread;
use std::time::{Duration, Instant};

use downpour_engine::source::Feed;
use downpour_formats::Chunk;
use rdkafka::error::KafkaResult;

use super::client::{self, Consumer, REQUEST_TIME};
use super::offsets::{Id, Offsets, Place, Topics};
use crate::outage::Outage;

const INTERVAL: Duration = Duration::from_millis(500);

pub struct Survey {
    pub ends: Offsets,
    /// New partitions, with their first offsets.
    pub added: Offsets,
}

pub struct Surveyor {
    pub consumer: Arc<Consumer>,
    pub ids: Vec<Id>,
    /// Where to look for new partitions, and how often.
    pub discovery: Option<(Topics, Duration)>,
    pub outage: Outage,
}

impl Surveyor {
    /// Runs until the job stops or the reader has gone.
    pub fn run(mut self, feed: &Feed<Chunk>, surveys: &SyncSender<Survey>, reader: &Thread) {
        let mut discovered = Instant::now();
        loop {
            match self.survey(&mut discovered) {
                Ok(survey) => {
                    client::serve(&self.consumer);
                    rdkafka::consumer::Consumer::context(&*self.consumer).forget();
                    self.outage.is_over();
                    if surveys.send(survey).is_err() {
                        return;
                    }
                    reader.unpark();
                }
                Err(_) if feed.is_stopping() => return,
                Err(error) => self.outage.lasts(&client::cause(&self.consumer, &error)),
            }
            if !feed.sleep(INTERVAL) {
                return;
            }
        }
    }

    fn survey(&mut self, discovered: &mut Instant) -> KafkaResult<Survey> {
        let mut new = Vec::new();
        if let Some((topics, _)) = self.discovery.as_ref().filter(|(_, interval)| discovered.elapsed() >= *interval) {
            new = topics.partitions(&self.consumer, REQUEST_TIME)?;
            new.retain(|id| self.ids.binary_search(id).is_err());
            *discovered = Instant::now();
        }
        let ends = Place::Latest.find(&self.consumer, &self.ids)?;
        let added = Place::Earliest.find(&self.consumer, &new).unwrap_or_default();
        // Those whose leaders are not ready yet are found again by the next discovery.
        self.ids.extend(added.keys().cloned());
        self.ids.sort();
        Ok(Survey { ends, added })
    }
}
