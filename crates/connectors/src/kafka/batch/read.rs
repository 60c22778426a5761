//! A batch as a broker has sent it.

use bytes::Bytes;

use super::record::{Record, records};
use super::{Codec, Fields, HEAD_BYTES, MAGIC, at, attribute, checksum};

/// The key of a control record that ends a transaction by aborting it, after the key's version.
const ABORT: [u8; 2] = [0, 0];

pub struct Fetched(Bytes);

impl Fetched {
    /// Takes the first of `batches`, unless it is cut short, as the last of a fetch may be.
    pub fn take(batches: &mut Bytes) -> Result<Option<Self>, String> {
        let Some(head) = batches.get(..=at::MAGIC) else { return Ok(None) };
        let length = u32::from_be_bytes(*head[at::LENGTH..].first_chunk().expect("it is in the head")) as usize;
        match (head[at::MAGIC], length + at::LEADER_EPOCH) {
            (..MAGIC, _) => Err("it is in a message format from before Kafka 0.11, which cannot be read".into()),
            (MAGIC, bytes @ HEAD_BYTES..) => Ok((bytes <= batches.len()).then(|| Self(batches.split_to(bytes)))),
            _ => Err("its batch is damaged".into()),
        }
    }

    fn field<const BYTES: usize>(&self, at: usize) -> [u8; BYTES] {
        *self.0[at..].first_chunk().expect("it is in the head")
    }

    fn attributes(&self, mask: i16) -> i16 {
        i16::from_be_bytes(self.field(at::ATTRIBUTES)) & mask
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn count(&self) -> usize {
        // A damaged head must not ask for much memory.
        (u32::from_be_bytes(self.field(at::COUNT)) as usize).min(self.0.len())
    }

    pub fn is_compressed(&self) -> bool {
        self.attributes(attribute::CODEC) != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes(attribute::IS_CONTROL) != 0
    }

    pub fn is_intact(&self) -> bool {
        checksum(&self.0) == self.field(at::CRC)
    }

    pub fn leader_epoch(&self) -> i32 {
        i32::from_be_bytes(self.field(at::LEADER_EPOCH))
    }

    pub fn base_offset(&self) -> u64 {
        u64::from_be_bytes(self.field(at::BASE_OFFSET))
    }

    /// The offset after its last record, even if compaction has removed that.
    pub fn end_offset(&self) -> u64 {
        self.base_offset().saturating_add(u64::from(u32::from_be_bytes(self.field(at::LAST_OFFSET_DELTA))) + 1)
    }

    /// The producer in whose transaction it is, if it is in one.
    pub fn transaction(&self) -> Option<i64> {
        (self.attributes(attribute::IS_TRANSACTIONAL) != 0).then(|| i64::from_be_bytes(self.field(at::PRODUCER_ID)))
    }

    /// For a control batch.
    pub fn aborts(&self) -> Result<bool, String> {
        let mut aborts = false;
        self.for_each(&mut Vec::new(), |_, _, fields| {
            aborts = fields.key.and_then(|key| key.get(2..4)) == Some(&ABORT)
        })?;
        Ok(aborts)
    }

    /// Shows each record's offset, time and fields to `take`, and returns how many bytes they had. `room` is for
    /// expanding them.
    #[inline(always)]
    pub fn for_each(&self, room: &mut Vec<u8>, mut take: impl FnMut(u64, i64, Fields)) -> Result<usize, String> {
        let codec = Codec::of_number(self.attributes(attribute::CODEC)).ok_or("its compression is not known")?;
        let (time, delta_mask) = match self.attributes(attribute::HAS_APPEND_TIME) {
            0 => (at::BASE_TIME, -1),
            _ => (at::MAX_TIME, 0),
        };
        let (base_offset, base_time) = (self.base_offset(), i64::from_be_bytes(self.field(time)));
        let mut left = u32::from_be_bytes(self.field(at::COUNT));
        // Compaction may leave a head alone, whatever compression that names.
        let body = if self.0.len() == HEAD_BYTES { &[] } else { codec.expand(&self.0[HEAD_BYTES..], room)? };
        for record in records(body) {
            let Record { time_delta, offset_delta, content } = record.ok_or("its batch is damaged")?;
            let fields = content.fields().ok_or("its batch is damaged")?;
            take(
                base_offset.wrapping_add_signed(offset_delta),
                base_time.wrapping_add(time_delta & delta_mask),
                fields,
            );
            left = left.wrapping_sub(1);
        }
        if left == 0 { Ok(body.len()) } else { Err("its batch is damaged".into()) }
    }
}
