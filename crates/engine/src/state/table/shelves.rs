//! A table's values on disk.
//!
//! A value with a long field, its bulk, is written whole once. While that field stays the same, only the rest is
//! written again, as a patch on a second shelf.

use std::borrow::Cow;
use std::ops::Range;

use crate::state::cold::{ColdStore, Shelf, Value};

/// A shorter field costs less to write again than a patch does to look up.
const BULK_BYTES_MIN: usize = 384;

/// Tells whether a bulk has changed.
pub type Digest = u128;

pub struct Shelves {
    pub whole: Shelf,
    pub patches: Shelf,
    seed: u64,
}

/// Ends a value with the lengths of its bulk and of what follows that, if it has one, and a byte that says so.
fn mark(value: &mut Vec<u8>, bulk: Option<Range<usize>>) {
    let lengths = bulk.map(|bulk| [bulk.len(), value.len() - bulk.end]);
    value.extend(lengths.iter().flatten().flat_map(|&length| (length as u32).to_le_bytes()));
    value.push(lengths.is_some().into());
}

fn unmark(marked: &[u8]) -> (&[u8], Option<Range<usize>>) {
    match *marked {
        [ref value @ .., a, b, c, d, e, f, g, h, 1] => {
            let [bulk, tail] = [[a, b, c, d], [e, f, g, h]].map(|length| u32::from_le_bytes(length) as usize);
            (value, Some(value.len() - tail - bulk..value.len() - tail))
        }
        _ => (&marked[..marked.len() - 1], None),
    }
}

impl Shelves {
    pub fn new(store: &ColdStore) -> Self {
        Self { whole: Shelf::new(store), patches: Shelf::new(store), seed: fastrand::u64(..) }
    }

    /// Makes a value one for [`Shelves::whole`]. `longest` is its longest field.
    pub fn end_whole(value: &mut Vec<u8>, longest: Range<usize>) {
        mark(value, Some(longest).filter(|field| field.len() >= BULK_BYTES_MIN));
    }

    /// Makes a value one for [`Shelves::patches`], if its longest field is the bulk that the disk has.
    pub fn end_patch(&self, value: &mut Vec<u8>, longest: Range<usize>, shelved: Digest) -> bool {
        let is_same = self.digest(&value[longest.clone()]) == shelved;
        if is_same {
            value.drain(longest.clone());
            mark(value, Some(longest.start..longest.start));
        }
        is_same
    }

    fn digest(&self, bulk: &[u8]) -> Digest {
        xxhash_rust::xxh3::xxh3_128_with_seed(bulk, self.seed)
    }

    /// What is on each shelf for a key.
    pub fn get(&self, key: &[u8]) -> Option<(Value, Option<Value>)> {
        let whole = self.whole.get(key)?;
        let patch = self.patch(key, &whole);
        Some((whole, patch))
    }

    pub fn patch(&self, key: &[u8], whole: &[u8]) -> Option<Value> {
        unmark(whole).1.and_then(|_| self.patches.get(key))
    }

    /// The value, and the digest of its bulk.
    pub fn open<'a>(&self, whole: &'a [u8], patch: Option<&[u8]>) -> (Cow<'a, [u8]>, Option<Digest>) {
        let (whole, bulk) = unmark(whole);
        let bulk = bulk.map(|bulk| &whole[bulk]);
        let value = match (bulk, patch.map(unmark)) {
            (Some(bulk), Some((rest, Some(gap)))) => [&rest[..gap.start], bulk, &rest[gap.start..]].concat().into(),
            _ => whole.into(),
        };
        (value, bulk.map(|bulk| self.digest(bulk)))
    }
}
