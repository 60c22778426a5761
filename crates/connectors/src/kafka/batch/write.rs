//! Sorts messages into batches. A batch's body is built and compressed once, and checkpoints hold it as it will be sent.
//! Only its head waits for the sending, as that has the producer, the sequence and the time.

use std::collections::VecDeque;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::record::{records, varint_bytes};
use super::{Codec, Compression, Content, HEAD_BYTES, MAGIC, at, attribute, checksum, put_varint};

/// One is being sent, one is being saved, and one is in the checkpoint before.
const LENT_MAX: usize = 3;

/// What is known of a batch without a look at its body. Checkpoints store it, before the body.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Label {
    pub partition: u32,
    pub count: u32,
    /// The size of the whole batch, were it not compressed.
    pub plain_bytes: usize,
    pub lacks_a_key: bool,
    codec: Codec,
    body_bytes: usize,
}

#[derive(Clone)]
pub struct Batch {
    pub label: Label,
    body: Bytes,
}

/// Who sends a batch.
#[derive(Clone, Copy)]
pub struct Sender {
    pub id: i64,
    pub epoch: i16,
    pub is_transactional: bool,
}

impl Batch {
    /// Reads what a [`Batcher`] has made.
    pub fn all_in(mut packed: Bytes) -> Option<Vec<Self>> {
        let mut batches = Vec::new();
        while !packed.is_empty() {
            let (label, rest): (Label, _) = postcard::take_from_bytes(&packed).ok()?;
            let (body, rest) = rest.split_at_checked(label.body_bytes)?;
            batches.push(Self { label, body: packed.slice_ref(body) });
            packed = packed.slice_ref(rest);
        }
        Some(batches)
    }

    pub fn for_each(&self, mut take: impl FnMut(Content)) -> Result<(), String> {
        records(self.label.codec.expand(&self.body, &mut Vec::new())?).try_for_each(|record| {
            take(record.ok_or("a batch is cut short")?.content);
            Ok(())
        })
    }

    /// As a broker takes it. All its records have the time `now`.
    pub fn with_head(&self, sender: Sender, sequence: i32, now: i64) -> Bytes {
        let Label { count, codec, .. } = self.label;
        let attributes = codec as i16 | if sender.is_transactional { attribute::IS_TRANSACTIONAL } else { 0 };
        let mut batch = Vec::with_capacity(HEAD_BYTES + self.body.len());
        batch.resize(HEAD_BYTES, 0);
        batch.extend_from_slice(&self.body);
        let length = (batch.len() - at::LEADER_EPOCH) as u32;
        let mut put = |at: usize, field: &[u8]| batch[at..at + field.len()].copy_from_slice(field);
        put(at::LENGTH, &length.to_be_bytes());
        put(at::LEADER_EPOCH, &(-1_i32).to_be_bytes());
        put(at::MAGIC, &[MAGIC]);
        put(at::ATTRIBUTES, &attributes.to_be_bytes());
        put(at::LAST_OFFSET_DELTA, &(count - 1).to_be_bytes());
        put(at::BASE_TIME, &now.to_be_bytes());
        put(at::MAX_TIME, &now.to_be_bytes());
        put(at::PRODUCER_ID, &sender.id.to_be_bytes());
        put(at::PRODUCER_EPOCH, &sender.epoch.to_be_bytes());
        put(at::BASE_SEQUENCE, &sequence.to_be_bytes());
        put(at::COUNT, &count.to_be_bytes());
        let crc = checksum(&batch);
        batch[at::CRC..at::ATTRIBUTES].copy_from_slice(&crc);
        batch.into()
    }
}

/// What batches are made for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub partitions: usize,
    /// Before compression. A message that is larger is alone in its batch.
    pub bytes_max: usize,
    pub count_max: usize,
    pub compression: Compression,
}

#[derive(Clone, Default)]
struct Open {
    body: Vec<u8>,
    count: usize,
    lacks_a_key: bool,
}

pub struct Batcher {
    pub layout: Layout,
    /// By partition.
    open: Vec<Open>,
    /// Messages without a key go here until the batch is closed, and then to the next partition.
    keyless_partition: usize,
    compressed: Vec<u8>,
    prefix: Vec<u8>,
    packed: Vec<u8>,
    /// What the last few calls of [`Batcher::finish`] gave, to be filled again once nobody else has it.
    lent: VecDeque<Bytes>,
}

impl Batcher {
    /// All that it makes begins with `prefix`.
    pub fn new(layout: Layout, prefix: Vec<u8>) -> Self {
        let (open, keyless_partition) =
            (vec![Open::default(); layout.partitions], fastrand::usize(..layout.partitions));
        Self {
            layout,
            open,
            keyless_partition,
            compressed: Vec::new(),
            prefix,
            packed: Vec::new(),
            lent: VecDeque::new(),
        }
    }

    /// A key goes to the partition that the Java client would pick.
    #[inline]
    pub fn add(&mut self, content: Content) {
        match content.key() {
            Some(key) => self.add_to((murmur2(key) & 0x7FFF_FFFF) as usize % self.open.len(), content),
            None => {
                if !self.has_room(self.keyless_partition, content) {
                    self.close(self.keyless_partition);
                }
                self.add_to(self.keyless_partition, content);
            }
        }
    }

    #[inline(always)]
    fn has_room(&self, partition: usize, content: Content) -> bool {
        let Open { body, count, .. } = &self.open[partition];
        // Beyond what it takes alone, its offset may need three more bytes, and so its length one.
        *count < self.layout.count_max && body.len() + content.bytes_alone() + 4 <= self.layout.bytes_max
    }

    #[inline(always)]
    pub fn add_to(&mut self, partition: usize, content: Content) {
        if !self.has_room(partition, content) {
            self.close(partition);
        }
        let Open { body, count, lacks_a_key } = &mut self.open[partition];
        put_varint(body, (2 + varint_bytes(*count) + content.0.len()) as i64);
        body.extend_from_slice(&[0, 0]);
        put_varint(body, *count as i64);
        body.extend_from_slice(content.0);
        *count += 1;
        *lacks_a_key |= content.key().is_none();
    }

    #[inline(never)]
    fn close(&mut self, partition: usize) {
        let Open { body: plain, count, lacks_a_key } = &mut self.open[partition];
        if *count == 0 {
            return;
        }
        let compression = self.layout.compression;
        let has_shrunk = compression.codec != Codec::None
            && compression.compress(plain, &mut self.compressed).is_ok()
            && self.compressed.len() < plain.len();
        let (codec, body) = if has_shrunk { (compression.codec, &self.compressed) } else { (Codec::None, &*plain) };
        let label = Label {
            partition: partition as u32,
            count: std::mem::take(count) as u32,
            plain_bytes: HEAD_BYTES + plain.len(),
            lacks_a_key: std::mem::take(lacks_a_key),
            codec,
            body_bytes: body.len(),
        };
        if self.packed.is_empty() {
            let returned = self.lent.iter().position(Bytes::is_unique).and_then(|index| self.lent.remove(index));
            self.packed = returned.map(Vec::from).unwrap_or_default();
            self.packed.clear();
            self.packed.extend_from_slice(&self.prefix);
        }
        // Growing copies all, while room that is never used costs nothing.
        if self.packed.capacity() - self.packed.len() < HEAD_BYTES + body.len() {
            self.packed.reserve(self.packed.len() * 3 + HEAD_BYTES + body.len());
        }
        postcard::to_io(&label, &mut self.packed).expect("plain data serializes");
        self.packed.extend_from_slice(body);
        plain.clear();
        if label.lacks_a_key && partition == self.keyless_partition {
            self.keyless_partition = (partition + 1) % self.open.len();
        }
    }

    /// The batches of all that has been added since the last call, if anything has.
    pub fn finish(&mut self) -> Option<Bytes> {
        (0..self.open.len()).for_each(|partition| self.close(partition));
        // After a burst, its memory is let go.
        if self.packed.len() < self.packed.capacity() / 16 {
            self.packed.shrink_to_fit();
        }
        let packed = Bytes::from(std::mem::take(&mut self.packed));
        self.lent.retain(|earlier| earlier.len() / 4 < packed.len());
        self.lent.push_front(packed.clone());
        self.lent.truncate(LENT_MAX);
        (!packed.is_empty()).then_some(packed)
    }

    /// Of the batches that are closed.
    pub fn bytes(&self) -> usize {
        self.packed.len()
    }
}

/// MurmurHash2, with the seed of Kafka's Java client.
fn murmur2(key: &[u8]) -> u32 {
    const FACTOR: u32 = 0x5BD1_E995;
    let mix = |hash: u32, shift: u32| (hash ^ hash >> shift).wrapping_mul(FACTOR);
    let (words, tail) = key.as_chunks();
    let mut hash = words.iter().fold(0x9747_B28C ^ key.len() as u32, |hash: u32, word| {
        hash.wrapping_mul(FACTOR) ^ mix(u32::from_le_bytes(*word).wrapping_mul(FACTOR), 24)
    });
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))).wrapping_mul(FACTOR);
    }
    hash = mix(hash, 13);
    hash ^ hash >> 15
}
