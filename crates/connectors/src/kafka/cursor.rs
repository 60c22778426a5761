//! How far the job has been given one partition.

use bytes::Bytes;
use downpour_engine::Result;
use downpour_engine::source::{Partition, Position};
use downpour_formats::{Chunk, Messages};
use serde::{Deserialize, Serialize};

use super::offsets::{Id, Place};
use super::wire::TopicId;
use crate::stored;

/// The form of a position that has [`Bookmark::peers`].
const SHARED_VERSION: u8 = 2;
/// That of one which has [`Bookmark::topic_id`].
const IDENTIFIED_VERSION: u8 = 3;

/// What a checkpoint holds of a partition beside its next offset.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Bookmark {
    /// Whether the checkpoint has every partition that this worker began the run with.
    pub has_begun: bool,
    /// The property `end`, and the offset that it meant when the run began.
    pub end: Option<(Place, u64)>,
    /// If a run begins on several workers: how many partitions all of them begin with. A checkpoint may be taken
    /// before one of them has looked its offsets up.
    #[serde(skip)]
    pub peers: Option<usize>,
    /// The topic that the offset belongs to, unless the brokers do not say or the user does not care.
    #[serde(skip)]
    pub topic_id: Option<TopicId>,
}

impl Bookmark {
    pub fn decode(resume: &[u8]) -> Result<Self> {
        match resume.first() {
            Some(&IDENTIFIED_VERSION) => {
                let (bookmark, peers, topic_id) = stored::decode_as(IDENTIFIED_VERSION, resume, "position")?;
                Ok(Self { peers, topic_id: Some(topic_id), ..bookmark })
            }
            Some(&SHARED_VERSION) => {
                let (bookmark, peers) = stored::decode_as(SHARED_VERSION, resume, "position")?;
                Ok(Self { peers: Some(peers), ..bookmark })
            }
            _ => stored::decode(resume, "position"),
        }
    }

    fn encode(&self) -> Bytes {
        match (self.peers, self.topic_id) {
            (peers, Some(topic_id)) => stored::encode_as(IDENTIFIED_VERSION, &(self, peers, topic_id)),
            (Some(peers), None) => stored::encode_as(SHARED_VERSION, &(self, peers)),
            (None, None) => stored::encode(self),
        }
    }

    /// Whether a checkpoint of so many partitions has all that the run began with, so that any other has been added.
    pub fn is_complete(&self, saved: usize) -> bool {
        self.has_begun && self.peers.is_none_or(|peers| saved >= peers)
    }
}

pub struct Cursor {
    pub id: Id,
    pub partition: Partition<Chunk>,
    /// Its index among the [queues](super::queues::Queues).
    pub queue: usize,
    /// The first offset that the job does not have.
    pub next: u64,
    pub bookmark: Bookmark,
    pub surveyed_end: Option<u64>,
    /// Whether the user has been told that the brokers no longer have it.
    pub is_gone: bool,
    /// Whether the job has been told since the last push that it is read to its end.
    pub is_caught_up: bool,
}

impl Cursor {
    /// For a chunk that is about to be pushed.
    pub fn position(&mut self) -> Position {
        self.is_caught_up = false;
        Position { offset: self.next, resume: self.bookmark.encode() }
    }

    pub fn push(&mut self, messages: Messages) {
        let (bytes, position) = (messages.bytes(), self.position());
        self.partition.push(messages.into(), bytes, position);
    }

    pub fn end(&self) -> u64 {
        self.bookmark.end.map_or(u64::MAX, |(_, end)| end)
    }
}
