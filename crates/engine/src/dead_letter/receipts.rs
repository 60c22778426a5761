//! Says which dead letters have been fed back.
//!
//! A receipt lists the ids of one chunk of corrections, and is stored before the chunk enters the job. The chunk
//! passes for an entry of the input log, so the manifest that covers its effects also counts its receipt, and no
//! other does. After a crash, a receipt that no manifest counts means nothing.

use std::collections::HashSet;

use crate::checkpoint::{Manifest, Storage, frame};
use crate::{Error, Result};

const FOLDER: &str = "corrections";
const MAGIC: frame::Magic = *b"DPCR";

/// The name of a stream of receipts, and a number in it, from 1.
pub(super) type Receipt = (String, u64);

fn name(stream: &str, number: u64) -> String {
    format!("{FOLDER}/{stream}-{number}")
}

/// The receipt after `last`, or else the first of a new stream.
pub(super) fn next(last: Option<Receipt>) -> Receipt {
    let new = || (format!("{FOLDER}-{:016x}", fastrand::u64(..)), 1);
    last.map_or_else(new, |(stream, number)| (stream, number + 1))
}

pub(super) fn store(storage: &dyn Storage, (stream, number): &Receipt, ids: &[&str]) -> Result<()> {
    let name = name(stream, *number);
    let is_new = storage.create(&name, frame::seal_value(MAGIC, ids))?;
    if is_new { Ok(()) } else { Err(Error::new(format!("{}/{name} exists already", storage.location()))) }
}

pub(super) fn is_counted(manifest: &Manifest, (stream, number): &Receipt) -> bool {
    manifest.log_covered(stream) >= *number
}

/// The dead letters whose corrections the checkpoint covers.
pub(super) fn ids(storage: &dyn Storage, manifest: &Manifest) -> Result<HashSet<String>> {
    let mut ids = HashSet::new();
    for name in storage.list(FOLDER)? {
        let receipt = name.rsplit_once('/').and_then(|(_, file)| file.rsplit_once('-'));
        let receipt = receipt.and_then(|(stream, number)| Some((stream.to_owned(), number.parse().ok()?)));
        if receipt.is_some_and(|receipt| is_counted(manifest, &receipt)) {
            ids.extend(frame::read_value::<Vec<String>>(storage, &name, MAGIC)?);
        }
    }
    Ok(ids)
}
