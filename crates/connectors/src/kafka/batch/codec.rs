//! The compressions of a batch's records.

use std::io::{self, Read, Write};

use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};
use serde::{Deserialize, Serialize};

/// Of one batch's records, once they are expanded.
const PLAIN_BYTES_MAX: usize = 256 << 20;
/// Java's snappy writes this and two versions, and then blocks, each after its length.
const SNAPPY_STREAM: &[u8] = b"\x82SNAPPY\0";
const SNAPPY_STREAM_HEAD_BYTES: usize = 16;

/// Numbered as in a batch's attributes. Checkpoints store it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Compression {
    pub codec: Codec,
    /// For gzip and zstd.
    pub level: Option<u32>,
}

impl Compression {
    /// Replaces what `out` holds.
    pub(super) fn compress(self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        out.clear();
        match self.codec {
            Codec::None => out.extend_from_slice(plain),
            Codec::Gzip => {
                let level = self.level.map(|level| flate2::Compression::new(level.min(9))).unwrap_or_default();
                let mut encoder = flate2::write::GzEncoder::new(out, level);
                encoder.write_all(plain)?;
                encoder.finish()?;
            }
            Codec::Snappy => *out = snap::raw::Encoder::new().compress_vec(plain)?,
            Codec::Lz4 => {
                // Java reads no blocks that depend on each other.
                let info = FrameInfo::new().block_size(BlockSize::Max64KB).block_mode(BlockMode::Independent);
                let mut encoder = FrameEncoder::with_frame_info(info, out);
                encoder.write_all(plain)?;
                encoder.finish()?;
            }
            Codec::Zstd => *out = zstd::bulk::compress(plain, self.level.unwrap_or(0) as i32)?,
        }
        Ok(())
    }
}

impl Codec {
    pub const NAMES: [(&str, Self); 5] = [
        ("none", Self::None),
        ("gzip", Self::Gzip),
        ("snappy", Self::Snappy),
        ("lz4", Self::Lz4),
        ("zstd", Self::Zstd),
    ];

    pub(super) fn of_number(number: i16) -> Option<Self> {
        Self::NAMES.get(number as usize).map(|&(_, codec)| codec)
    }

    /// The records of a batch, which lie in `room` if they were compressed.
    pub(super) fn expand<'a>(self, body: &'a [u8], room: &'a mut Vec<u8>) -> Result<&'a [u8], String> {
        room.clear();
        let mut read = |decoder: &mut dyn Read| decoder.take(PLAIN_BYTES_MAX as u64 + 1).read_to_end(room).map(drop);
        let outcome = match self {
            Self::None => return Ok(body),
            Self::Gzip => read(&mut flate2::bufread::MultiGzDecoder::new(body)),
            Self::Lz4 => read(&mut FrameDecoder::new(body)),
            Self::Zstd => zstd::Decoder::with_buffer(body).and_then(|mut decoder| read(&mut decoder)),
            Self::Snappy => expand_snappy(body, room),
        };
        let outcome = outcome.and_then(|()| check_size(room.len()));
        outcome.map(|()| &room[..]).map_err(|error| format!("its batch cannot be expanded: {error}"))
    }
}

fn check_size(bytes: usize) -> io::Result<()> {
    if bytes > PLAIN_BYTES_MAX { Err(io::Error::other("it holds more than 256 MiB")) } else { Ok(()) }
}

fn expand_snappy(body: &[u8], room: &mut Vec<u8>) -> io::Result<()> {
    let mut expand = |block: &[u8]| {
        let (start, length) = (room.len(), snap::raw::decompress_len(block)?);
        check_size(start + length)?;
        room.resize(start + length, 0);
        snap::raw::Decoder::new().decompress(block, &mut room[start..])?;
        Ok(())
    };
    let Some(mut blocks) = body.get(SNAPPY_STREAM_HEAD_BYTES..).filter(|_| body.starts_with(SNAPPY_STREAM)) else {
        return expand(body);
    };
    while let Some((length, rest)) = blocks.split_first_chunk() {
        blocks = rest;
        expand(blocks.split_off(..u32::from_be_bytes(*length) as usize).ok_or(io::ErrorKind::UnexpectedEof)?)?;
    }
    Ok(())
}
