//! Values that go into checkpoints. They outlive the release that wrote them, so each starts with a version.

use bytes::Bytes;
use downpour_engine::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) const VERSION: u8 = 1;

pub(crate) fn encode(value: &impl Serialize) -> Bytes {
    encode_as(VERSION, value)
}

/// For a value whose form has changed since the first version.
pub(crate) fn encode_as(version: u8, value: &impl Serialize) -> Bytes {
    postcard::to_extend(value, vec![version]).expect("plain data serializes").into()
}

/// `what` completes "the checkpoint's ...".
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    decode_as(VERSION, bytes, what)
}

pub(crate) fn decode_as<T: DeserializeOwned>(version: u8, bytes: &[u8], what: &str) -> Result<T> {
    match bytes {
        [first, rest @ ..] if *first == version => postcard::from_bytes(rest).map_err(|_| {
            Error::new(format!("the checkpoint's {what} was written by another kind of source or sink"))
                .hint("undo the change to the script, or start a new run with --fresh")
        }),
        _ => Err(Error::new(format!("the checkpoint's {what} is in a form that this release does not know"))
            .hint("use the release that wrote it, or start a new run with --fresh")),
    }
}

/// For prepared output that cannot be unpacked.
#[cfg(any(feature = "hbase", feature = "http", feature = "kafka", feature = "redis", feature = "sql"))]
pub(crate) fn damaged(why: impl std::fmt::Display) -> Error {
    Error::new(format!("the checkpoint's prepared output is damaged: {why}"))
}

/// For a destination that skips what it has had. It would take the coming checkpoints for repeats, and lose their rows.
#[cfg(any(feature = "kafka", feature = "redis", feature = "sql"))]
pub(crate) fn overtaken(destination: impl std::fmt::Display) -> Error {
    Error::new(format!("{destination} already has the output of a later checkpoint"))
        .hint("another process has taken over, or this is an old copy of the checkpoint: use the newest, or --fresh")
}
