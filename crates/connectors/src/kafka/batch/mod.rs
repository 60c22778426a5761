//! Record batches, in Kafka's format 2: a head of fixed size, and then the records, perhaps compressed together.

mod codec;
mod read;
mod record;
mod write;

pub use codec::{Codec, Compression};
pub use read::Fetched;
pub use record::{Content, Fields, put_field, put_varint};
pub use write::{Batch, Batcher, Layout, Sender};

pub const HEAD_BYTES: usize = 61;
const MAGIC: u8 = 2;

/// Where the fields of the head lie. All are big-endian.
mod at {
    pub const BASE_OFFSET: usize = 0;
    /// Of all that follows this field.
    pub const LENGTH: usize = 8;
    pub const LEADER_EPOCH: usize = 12;
    pub const MAGIC: usize = 16;
    /// Of all that follows this field.
    pub const CRC: usize = 17;
    pub const ATTRIBUTES: usize = 21;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const BASE_TIME: usize = 27;
    pub const MAX_TIME: usize = 35;
    pub const PRODUCER_ID: usize = 43;
    pub const PRODUCER_EPOCH: usize = 51;
    pub const BASE_SEQUENCE: usize = 53;
    pub const COUNT: usize = 57;
}

/// The bits of the attributes.
mod attribute {
    pub const CODEC: i16 = 0b111;
    /// Every record has the batch's highest time, which is when the broker appended it.
    pub const HAS_APPEND_TIME: i16 = 1 << 3;
    pub const IS_TRANSACTIONAL: i16 = 1 << 4;
    pub const IS_CONTROL: i16 = 1 << 5;
}

fn checksum(batch: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(&batch[at::ATTRIBUTES..]).to_be_bytes()
}
