//! One partition on its way from the client's queue into the job.

use std::collections::VecDeque;
use std::ffi::CString;

use downpour_engine::source::{Partition, Position};
use downpour_formats::{Chunk, Message, Messages};
use rdkafka::error::RDKafkaErrorCode as Code;
use serde::{Deserialize, Serialize};

use super::offsets::{Id, Place};
use super::queue::{Fetched, Queue};
use crate::stored;

const CHUNK_BYTES: usize = 256 << 10;

/// What a checkpoint holds of a partition beside its next offset.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Bookmark {
    /// Whether the checkpoint has every partition that the run began with, so that any other has been added since.
    pub has_begun: bool,
    /// The property `end`, and the offset that it meant when the run began.
    pub end: Option<(Place, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnTombstone {
    Skip,
    Fail,
    Delete,
}

#[derive(Clone)]
pub struct Choices {
    pub skips_lost: bool,
    pub reads_keys: bool,
    pub headers: Vec<CString>,
    pub on_tombstone: OnTombstone,
}

pub enum Waiting {
    /// With the offset to go on from after them.
    Messages(Messages, u64),
    Failure(Code, String),
}

pub struct Cursor {
    pub id: Id,
    pub partition: Partition<Chunk>,
    queue: Queue,
    /// What has left the queue. It is refilled only when empty.
    waiting: VecDeque<Waiting>,
    /// The first offset that the job does not have.
    pub next: u64,
    pub bookmark: Bookmark,
    pub surveyed_end: Option<u64>,
    /// Whether the job has been told so since the last push.
    pub is_caught_up: bool,
}

impl Cursor {
    pub fn new(id: Id, partition: Partition<Chunk>, queue: Queue, next: u64, bookmark: Bookmark) -> Self {
        Self { id, partition, queue, waiting: VecDeque::new(), next, bookmark, surveyed_end: None, is_caught_up: false }
    }

    pub fn push(&mut self, messages: Messages) {
        let (bytes, position) =
            (messages.bytes(), Position { offset: self.next, resume: stored::encode(&self.bookmark) });
        self.partition.push(messages.into(), bytes, position);
        self.is_caught_up = false;
    }

    /// Forgets what was fetched, and goes on from another offset.
    pub fn jump(&mut self, offset: u64) {
        self.waiting.clear();
        self.next = offset;
        self.push(Messages::default());
    }

    pub fn end(&self) -> u64 {
        self.bookmark.end.map_or(u64::MAX, |(_, end)| end)
    }

    pub fn is_filled(&self) -> bool {
        !self.waiting.is_empty() || !self.queue.is_empty()
    }

    /// The next chunk or failure. The caller moves `next` past a chunk before it takes another.
    pub fn take(&mut self, choices: &Choices) -> Option<Waiting> {
        if self.waiting.is_empty() {
            self.refill(choices);
        }
        self.waiting.pop_front()
    }

    fn refill(&mut self, Choices { reads_keys, headers, on_tombstone, .. }: &Choices) {
        let (end, id, queue, waiting) = (self.end(), &self.id, &self.queue, &mut self.waiting);
        let none = || match Messages::new(&id.topic, id.partition) {
            messages if *on_tombstone == OnTombstone::Delete => messages.with_tombstones(),
            messages => messages,
        };
        let (mut messages, mut covered, mut next) = (none(), self.next, self.next);
        queue.drain(|fetched| {
            let mut failure = None;
            match fetched {
                Fetched::Message(message, all) if (next..end).contains(&message.offset) => {
                    let key = message.key.filter(|_| *reads_keys || message.value.is_none());
                    messages.push_with_headers(Message { key, ..message }, headers.iter().map(|name| all.get(name)));
                    next = message.offset + 1;
                }
                Fetched::Message(Message { offset, .. }, _) | Fetched::End(offset) => next = next.max(offset.min(end)),
                Fetched::Failure(code, reason) => failure = Some(Waiting::Failure(code, reason)),
            }
            if messages.bytes() >= CHUNK_BYTES || failure.is_some() {
                let full = std::mem::replace(&mut messages, none());
                messages.reserve_like(&full);
                waiting.extend([Waiting::Messages(full, next)].into_iter().chain(failure));
                covered = next;
            }
        });
        waiting.extend((next > covered).then_some(Waiting::Messages(messages, next)));
    }
}
