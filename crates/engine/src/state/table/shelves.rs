//! A table's values on disk.
//!
//! A value with a [bulk](super::bulk) is written whole once. While that stays the same, only the rest is
//! written again, as a patch on a second shelf.

use std::borrow::Cow;
use std::ops::Range;

use super::bulk::{self, Digest, digest};
use crate::state::cold::{ColdStore, Shelf, Value};

pub struct Shelves {
    pub whole: Shelf,
    pub patches: Shelf,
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
        Self { whole: Shelf::new(store), patches: Shelf::new(store) }
    }

    /// Makes a value one for [`Shelves::whole`]. `longest` is its longest field.
    pub fn end_whole(value: &mut Vec<u8>, longest: Range<usize>) {
        mark(value, bulk::of(longest));
    }

    /// Makes a value one for [`Shelves::patches`], if its longest field is the bulk that the disk has.
    pub fn end_patch(value: &mut Vec<u8>, longest: Range<usize>, shelved: Digest) -> bool {
        let is_same = digest(&value[longest.clone()]) == shelved;
        if is_same {
            value.drain(longest.clone());
            mark(value, Some(longest.start..longest.start));
        }
        is_same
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
    pub fn open<'a>(whole: &'a [u8], patch: Option<&[u8]>) -> (Cow<'a, [u8]>, Option<Digest>) {
        let (whole, bulk) = unmark(whole);
        let bulk = bulk.map(|bulk| &whole[bulk]);
        let value = match (bulk, patch.map(unmark)) {
            (Some(bulk), Some((rest, Some(gap)))) => bulk::join(rest, gap.start, bulk).into(),
            _ => whole.into(),
        };
        (value, bulk.map(digest))
    }
}
