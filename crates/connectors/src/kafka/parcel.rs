//! One checkpoint's messages, as the checkpoint holds them: a version, the transactional id, the topic, and then what
//! a [`Batcher`] has made.
//!
//! Version 2 had zstd frames of messages there. Each had the lengths of its key and its value, then the key and the
//! value, and then its headers if it had any: their size, and each name and value after its length. Lengths were four
//! little-endian bytes. Version 1 had one such frame, after its length, and neither headers nor tombstones.

use bytes::Bytes;
use downpour_engine::Result;

use super::batch::{Batch, Batcher, Content, Layout, put_field, put_varint};
use crate::stored::{self, damaged};

const VERSION: u8 = 3;
const FRAMED_VERSION: u8 = 2;

const NO_KEY: u32 = u32::MAX;
/// These two are in the length of the value.
const HAS_HEADERS: u32 = 1 << 31;
const TOMBSTONE: u32 = HAS_HEADERS - 1;

pub struct Parcel {
    pub transactional_id: String,
    pub topic: String,
    version: u8,
    rest: Bytes,
}

/// Reads what a [`Batcher`] has made.
pub fn unpack(packed: Bytes) -> Result<Vec<Batch>> {
    Batch::all_in(packed).ok_or_else(|| damaged("a batch is cut short"))
}

impl Parcel {
    /// What comes before the batches.
    pub fn head(transactional_id: &str, topic: &str) -> Vec<u8> {
        stored::encode_as(VERSION, &(transactional_id, topic)).into()
    }

    pub fn open(data: &Bytes) -> Result<Self> {
        let (transactional_id, topic, rest) = match data.split_first() {
            Some((&(VERSION | FRAMED_VERSION), rest)) => {
                let ((id, topic), rest) = postcard::take_from_bytes(rest).map_err(damaged)?;
                (id, topic, data.slice_ref(rest))
            }
            _ => stored::decode(data, "prepared output")?,
        };
        Ok(Self { transactional_id, topic, version: data[0], rest })
    }

    /// `layout` is for the earlier versions, whose messages are not in batches yet.
    pub fn batches(&self, layout: Layout) -> Result<Vec<Batch>> {
        if self.version == VERSION {
            return unpack(self.rest.clone());
        }
        let framed = zstd::decode_all(&self.rest[..]).map_err(damaged)?;
        let (mut framed, mut batcher, mut content) = (&framed[..], Batcher::new(layout, Vec::new()), Vec::new());
        while !framed.is_empty() {
            content.clear();
            convert(&mut framed, &mut content).ok_or_else(|| damaged("a message is cut short"))?;
            batcher.add(Content(&content));
        }
        unpack(batcher.finish().unwrap_or_default())
    }
}

/// Takes a message of an earlier version, and appends it as a [`Content`].
fn convert(framed: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (key, value) = (take_length(framed)?, take_length(framed)?);
    let (has_headers, value) = (value & HAS_HEADERS != 0, value & !HAS_HEADERS);
    put_field(out, if key == NO_KEY { None } else { Some(framed.split_off(..key as usize)?) });
    put_field(out, if value == TOMBSTONE { None } else { Some(framed.split_off(..value as usize)?) });
    let mut headers = if has_headers { take_sized(framed)? } else { &[] };
    let names_and_values = Vec::from_iter(std::iter::from_fn(|| take_sized(&mut headers)));
    put_varint(out, names_and_values.len() as i64 / 2);
    names_and_values.into_iter().for_each(|field| put_field(out, Some(field)));
    Some(())
}

fn take_length(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?))
}

fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_length(bytes)?;
    bytes.split_off(..length as usize)
}
