//! The envelope of every stored object: four bytes that name its kind, a format version, the body, and a CRC-32.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Storage;
use crate::{Error, Result};

/// The newest. An object is written in the version that last changed its kind, or an older one that can hold it.
pub const VERSION: u32 = 3;

pub type Magic = [u8; 4];
pub const MANIFEST: Magic = *b"DPMF";
pub const STATE: Magic = *b"DPST";
pub const DEAD_LETTERS: Magic = *b"DPDL";
pub const LOG: Magic = *b"DPLG";

pub fn seal(magic: Magic, body: Vec<Bytes>) -> Vec<Bytes> {
    seal_as(magic, 1, body)
}

pub fn seal_as(magic: Magic, version: u32, body: Vec<Bytes>) -> Vec<Bytes> {
    let mut pieces = vec![Bytes::from([magic, version.to_le_bytes()].concat())];
    pieces.extend(body);
    let mut checksum = crc32fast::Hasher::new();
    pieces.iter().for_each(|piece| checksum.update(piece));
    pieces.push(Bytes::copy_from_slice(&checksum.finalize().to_le_bytes()));
    pieces
}

pub fn seal_value<T: Serialize + ?Sized>(magic: Magic, value: &T) -> Vec<Bytes> {
    seal(magic, vec![postcard::to_stdvec(value).expect("plain data serializes").into()])
}

pub fn open(storage: &dyn Storage, name: &str, magic: Magic, object: &Bytes) -> Result<Bytes> {
    let Some((covered, checksum)) = object.split_last_chunk::<4>().filter(|(covered, _)| covered.len() >= 8) else {
        return Err(damaged(storage, name, "it is cut short"));
    };
    if covered[..4] != magic || crc32fast::hash(covered) != u32::from_le_bytes(*checksum) {
        return Err(damaged(storage, name, "its checksum does not match"));
    }
    let version = u32::from_le_bytes(covered[4..8].try_into().expect("four bytes"));
    if version > VERSION {
        let location = storage.location();
        let message = format!("{location}/{name} is in format {version}, but this release reads only up to {VERSION}");
        return Err(Error::new(message).hint("a newer downpour wrote this checkpoint: run the job with that release"));
    }
    Ok(object.slice(8..covered.len()))
}

pub fn read(storage: &dyn Storage, name: &str, magic: Magic) -> Result<Bytes> {
    let object = storage.get(name)?.ok_or_else(|| damaged(storage, name, "it is missing"))?;
    open(storage, name, magic, &object)
}

pub fn read_value<T: DeserializeOwned>(storage: &dyn Storage, name: &str, magic: Magic) -> Result<T> {
    postcard::from_bytes(&read(storage, name, magic)?).map_err(|error| damaged(storage, name, &error.to_string()))
}

pub fn damaged(storage: &dyn Storage, name: &str, why: &str) -> Error {
    Error::new(format!("the checkpoint is damaged: {}/{name}: {why}", storage.location()))
        .hint("restore the checkpoint from a backup, or discard it and start from the beginning with --fresh")
}
