//! Turns batches into a chunk of messages. That is done on the job's threads, just before they decode it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use downpour_engine::job::Notify;
use downpour_engine::{Error, Result};
use downpour_formats::{Message, Messages};

use super::batch::Fetched;
use super::offsets::Id;

/// Of a chunk, were its batches to expand far more than those before.
const CHUNK_BYTES_MAX: usize = 512 << 20;
const FIRST_EXPANSION: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnTombstone {
    Skip,
    Fail,
    Delete,
}

pub struct Unpacker {
    reads_keys: bool,
    headers: Vec<String>,
    on_tombstone: OnTombstone,
    had_tombstones: AtomicBool,
    expansion: AtomicUsize,
}

/// Batches of one partition that make one chunk.
pub struct Packed {
    pub id: Id,
    pub batches: Vec<Fetched>,
    /// The first and the last batch may have others too.
    pub offsets: Range<u64>,
    /// A guess.
    pub expanded_bytes: usize,
}

impl Unpacker {
    pub fn new(reads_keys: bool, headers: Vec<String>, on_tombstone: OnTombstone) -> Self {
        Self { reads_keys, headers, on_tombstone, had_tombstones: false.into(), expansion: FIRST_EXPANSION.into() }
    }

    /// How many times as large compressed batches have lately become.
    pub fn expansion(&self) -> usize {
        self.expansion.load(Ordering::Relaxed)
    }

    pub fn unpack(
        &self,
        Packed { id, batches, offsets, expanded_bytes }: &Packed,
        notify: &Notify,
    ) -> Result<Messages> {
        let (mut messages, mut room) = (Messages::new(&id.topic, id.partition), Vec::new());
        if self.on_tombstone == OnTombstone::Delete {
            messages = messages.with_tombstones();
        }
        messages.reserve(batches.iter().map(Fetched::count).sum(), *expanded_bytes);
        for batch in batches {
            let unreadable = |why: &str| unreadable(id, batch.base_offset().max(offsets.start), why);
            let plain_bytes = batch.for_each(
                &mut room,
                #[inline(always)]
                |offset, time, fields| {
                    if offsets.contains(&offset) {
                        let key = fields.key.filter(|_| self.reads_keys || fields.value.is_none());
                        let message =
                            Message { offset, timestamp: (time != -1).then_some(time), key, value: fields.value };
                        messages
                            .push_with_headers(message, self.headers.iter().map(|name| fields.header(name.as_bytes())));
                    }
                },
            );
            let plain_bytes = plain_bytes.map_err(|why| unreadable(&why))?;
            if batch.is_compressed() {
                let expansion = plain_bytes.div_ceil(batch.bytes()).max(self.expansion() / 2).max(1);
                self.expansion.store(expansion, Ordering::Relaxed);
            }
            if messages.bytes() > CHUNK_BYTES_MAX {
                return Err(unreadable("its batches expand to more than 512 MiB"));
            }
        }
        if messages.tombstones() > 0 && self.on_tombstone == OnTombstone::Fail {
            return Err(Error::new(format!("{id} has a tombstone, and the property \"onTombstone\" is \"fail\""))
                .hint("remove the property, so that a table deletes the key and a stream skips the message"));
        }
        if messages.tombstones() > 0 && !self.had_tombstones.swap(true, Ordering::Relaxed) {
            notify(&format!("{id} has tombstones: they count as filtered, and delete nothing"));
        }
        Ok(messages)
    }
}

pub fn unreadable(id: &Id, offset: u64, why: &str) -> Error {
    Error::new(format!("cannot read {id} at offset {offset}: {why}"))
}
