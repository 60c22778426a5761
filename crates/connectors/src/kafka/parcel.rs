//! One checkpoint's messages, as the checkpoint holds them: a version, the transactional id, the topic, and then zstd
//! frames of whole [framed](super::framing) messages. Version 1 had one frame, after its length, and neither headers
//! nor tombstones.

use bytes::Bytes;
use downpour_engine::{Error, Result};
use zstd::bulk::Compressor;
use zstd::zstd_safe::{compress_bound, find_frame_compressed_size};

use crate::stored;

const VERSION: u8 = 2;
/// So much is compressed at a time, and so stays in the cache on its way in and out.
const FRAME_BYTES: usize = 256 << 10;
const COMPRESSION_LEVEL: i32 = 1;
const IN_MEMORY: &str = "compressing into memory cannot fail";

pub struct Packer {
    head: Vec<u8>,
    loose: Vec<u8>,
    frame: Vec<u8>,
    packed: Vec<u8>,
    compressor: Compressor<'static>,
}

impl Packer {
    pub fn new(transactional_id: &str, topic: &str) -> Self {
        let head = postcard::to_extend(&(transactional_id, topic), vec![VERSION]).expect("plain data serializes");
        let compressor = Compressor::new(COMPRESSION_LEVEL).expect(IN_MEMORY);
        Self { packed: head.clone(), head, loose: Vec::new(), frame: Vec::new(), compressor }
    }

    pub fn add(&mut self, framed: &[u8]) {
        self.loose.extend_from_slice(framed);
        if self.loose.len() >= FRAME_BYTES {
            self.pack();
        }
    }

    fn pack(&mut self) {
        if !self.loose.is_empty() {
            self.frame.clear();
            self.frame.reserve(compress_bound(self.loose.len()));
            self.compressor.compress_to_buffer(&self.loose, &mut self.frame).expect(IN_MEMORY);
            self.packed.extend_from_slice(&self.frame);
            self.loose.clear();
        }
    }

    /// What has been added since the last call, if anything has.
    pub fn finish(&mut self) -> Option<Bytes> {
        self.pack();
        (self.packed.len() > self.head.len()).then(|| {
            let mut next = Vec::with_capacity(self.packed.len() + self.packed.len() / 4);
            next.extend_from_slice(&self.head);
            std::mem::replace(&mut self.packed, next).into()
        })
    }
}

pub struct Parcel {
    pub transactional_id: String,
    pub topic: String,
    frames: Bytes,
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::new(format!("the checkpoint's prepared output is damaged: {why}"))
}

impl Parcel {
    pub fn open(data: &Bytes) -> Result<Self> {
        let (transactional_id, topic, frames) = match data.strip_prefix(&[VERSION]) {
            Some(rest) => {
                let ((id, topic), frames) = postcard::take_from_bytes(rest).map_err(damaged)?;
                (id, topic, data.slice_ref(frames))
            }
            None => stored::decode(data, "prepared output")?,
        };
        Ok(Self { transactional_id, topic, frames })
    }

    /// Shows the framed messages to `take`, some at a time.
    pub fn unpack<E: From<Error>>(&self, mut take: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let (mut rest, mut framed, mut context) = (&self.frames[..], Vec::new(), zstd::zstd_safe::DCtx::create());
        while !rest.is_empty() {
            let (frame, later) = rest.split_at(find_frame_compressed_size(rest).map_err(damaged)?);
            framed.clear();
            let mut decoder = zstd::Decoder::with_context(frame, &mut context);
            std::io::Read::read_to_end(&mut decoder, &mut framed).map_err(damaged)?;
            take(&framed)?;
            rest = later;
        }
        Ok(())
    }
}
