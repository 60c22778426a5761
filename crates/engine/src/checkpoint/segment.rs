//! Changes to state, as bytes. Segments can be merged without knowing what the values mean.
//!
//! A segment is a run of sections, each a name and a body. A body is a run of records, and each record is a tag, a
//! key group, and whatever its tag calls for. Lengths are LEB128; all other numbers are little-endian.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;

use super::{SegmentFile, Storage, frame};
use crate::Result;
use crate::state::KeyGroup;

const PUT: u8 = 0;
const DELETE: u8 = 1;
const ENTER_PANE: u8 = 2;
const DROP_PANE: u8 = 3;
const PIECE_BYTES: usize = 448 << 10;

/// Collects the changes to one piece of state. Later records override earlier ones.
#[derive(Default)]
pub struct Changes {
    /// The start of the body, in pieces: one buffer that kept doubling would touch twice the memory.
    full: Vec<Bytes>,
    body: Vec<u8>,
    pane: i64,
    left_out: Option<KeyGroup>,
}

impl Changes {
    /// Changes that ignore one key group, because another thread saves it.
    pub(crate) fn without(left_out: Option<KeyGroup>) -> Self {
        Self { left_out, ..Self::default() }
    }

    /// Sets a key's value.
    pub fn put(&mut self, pane: i64, group: KeyGroup, key: &[u8], value: &[u8]) {
        if self.left_out != Some(group) {
            self.start(pane, PUT, group.0);
            put_bytes(&mut self.body, key);
            put_bytes(&mut self.body, value);
        }
    }

    /// Removes a key.
    pub fn delete(&mut self, pane: i64, group: KeyGroup, key: &[u8]) {
        if self.left_out != Some(group) {
            self.start(pane, DELETE, group.0);
            put_bytes(&mut self.body, key);
        }
    }

    /// Removes every key of some key groups from a pane.
    pub fn drop_pane(&mut self, pane: i64, groups: Range<u16>) {
        if self.left_out != Some(KeyGroup(groups.start)) {
            self.start(pane, DROP_PANE, groups.start);
            self.body.extend(groups.end.to_le_bytes());
        }
    }

    fn start(&mut self, pane: i64, tag: u8, group: u16) {
        if self.body.len() >= PIECE_BYTES {
            self.full
                .push(std::mem::replace(&mut self.body, Vec::with_capacity(PIECE_BYTES.next_power_of_two())).into());
        }
        if pane != self.pane {
            self.pane = pane;
            self.body.extend([ENTER_PANE, 0, 0]);
            self.body.extend(pane.to_le_bytes());
        }
        let [low, high] = group.to_le_bytes();
        self.body.extend([tag, low, high]);
    }

    /// Appends the changes, if there are any, to a segment's pieces.
    pub fn finish(self, name: &str, pieces: &mut Vec<Bytes>) {
        if !self.body.is_empty() {
            let mut header = Vec::new();
            put_bytes(&mut header, name.as_bytes());
            put_length(&mut header, self.full.iter().map(Bytes::len).sum::<usize>() + self.body.len());
            pieces.extend([header.into()].into_iter().chain(self.full).chain([self.body.into()]));
        }
    }
}

fn put_length(out: &mut Vec<u8>, mut length: usize) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_length(out, bytes.len());
    out.extend_from_slice(bytes);
}

pub(crate) fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = postcard::take_from_bytes::<usize>(input).ok()?;
    let (bytes, rest) = rest.split_at_checked(length)?;
    *input = rest;
    Some(bytes)
}

fn take_array<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    let (array, rest) = input.split_first_chunk()?;
    *input = rest;
    Some(*array)
}

/// A key and its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    /// The pane, or 0 for state without panes.
    pub pane: i64,
    /// Decides which thread restores it.
    pub group: KeyGroup,
    /// The key.
    pub key: &'a [u8],
    /// The value.
    pub value: &'a [u8],
}

enum Record<'a> {
    Put(Entry<'a>),
    Delete(Entry<'a>),
    DropPane(i64, Range<u16>),
}

/// Returns `None` if the segment is malformed.
fn parse<'a>(mut segment: &'a [u8], mut visit: impl FnMut(&'a str, Record<'a>)) -> Option<()> {
    while !segment.is_empty() {
        let name = str::from_utf8(take_bytes(&mut segment)?).ok()?;
        let body = &mut take_bytes(&mut segment)?;
        let mut pane = 0;
        while let Some([tag, low, high]) = take_array(body) {
            let group = KeyGroup(u16::from_le_bytes([low, high]));
            match tag {
                PUT => {
                    visit(name, Record::Put(Entry { pane, group, key: take_bytes(body)?, value: take_bytes(body)? }))
                }
                DELETE => visit(name, Record::Delete(Entry { pane, group, key: take_bytes(body)?, value: &[] })),
                DROP_PANE => visit(name, Record::DropPane(pane, group.0..u16::from_le_bytes(take_array(body)?))),
                ENTER_PANE => pane = i64::from_le_bytes(take_array(body)?),
                _ => return None,
            }
        }
    }
    Some(())
}

/// Calls `visit` with each entry of the named state in a fully merged segment, by pane, key group and key.
pub fn entries<'a>(mut merged: &'a [u8], name: &str, mut visit: impl FnMut(Entry<'a>)) {
    while !merged.is_empty() {
        let section = merged;
        let found = take_bytes(&mut merged).filter(|_| take_bytes(&mut merged).is_some());
        if found.expect("a merged segment is well formed") == name.as_bytes() {
            parse(&section[..section.len() - merged.len()], |_, record| {
                if let Record::Put(entry) = record {
                    visit(entry);
                }
            });
        }
    }
}

#[derive(Default)]
struct Section<'a> {
    /// Each with its age, and whether it is a put.
    entries: Vec<(Entry<'a>, usize, bool)>,
    /// By pane: the key groups dropped, and how many entries came before.
    drops: BTreeMap<i64, Vec<(Range<u16>, usize)>>,
}

/// Merges segments, given from oldest to newest. With `whole`, nothing is older, so removals need not be kept.
/// If one is malformed, returns its index.
pub fn merge(segments: &[Bytes], whole: bool) -> Result<Bytes, usize> {
    merge_to_pieces(segments, whole).map(|pieces| pieces.concat().into())
}

/// A key's first bytes, as a number that sorts as they do.
fn prefix(key: &[u8]) -> u128 {
    let mut prefix = [0; 16];
    prefix.iter_mut().zip(key).for_each(|(to, from)| *to = *from);
    u128::from_be_bytes(prefix)
}

fn merge_to_pieces(segments: &[Bytes], whole: bool) -> Result<Vec<Bytes>, usize> {
    let mut sections = BTreeMap::<&str, Section<'_>>::new();
    for (index, segment) in segments.iter().enumerate() {
        let parsed = parse(segment, |name, record| {
            let section = sections.entry(name).or_default();
            let age = section.entries.len();
            match record {
                Record::Put(entry) => section.entries.push((entry, age, true)),
                Record::Delete(entry) => section.entries.push((entry, age, false)),
                Record::DropPane(pane, groups) => section.drops.entry(pane).or_default().push((groups, age)),
            }
        });
        parsed.ok_or(index)?;
    }
    let mut pieces = Vec::new();
    for (name, Section { mut entries, drops }) in sections {
        let mut changes = Changes::default();
        for (&pane, drops) in drops.iter().filter(|_| !whole) {
            drops.iter().for_each(|(groups, _)| changes.drop_pane(pane, groups.clone()));
        }
        entries.retain(|(entry, age, _)| {
            let mut drops = drops.get(&entry.pane).into_iter().flatten();
            !drops.any(|(groups, before)| age < before && groups.contains(&entry.group.0))
        });
        // Comparing the keys themselves would wait for memory at each step.
        entries.sort_unstable_by_key(|(entry, ..)| (entry.pane, entry.group));
        for group in entries.chunk_by_mut(|(a, ..), (b, ..)| (a.pane, a.group) == (b.pane, b.group)) {
            group.sort_by_cached_key(|(entry, age, _)| (prefix(entry.key), entry.key, std::cmp::Reverse(*age)));
        }
        entries.dedup_by_key(|(entry, ..)| (entry.pane, entry.group, entry.key));
        for (Entry { pane, group, key, value }, _, is_put) in entries {
            if is_put {
                changes.put(pane, group, key, value);
            } else if !whole {
                changes.delete(pane, group, key);
            }
        }
        changes.finish(name, &mut pieces);
    }
    Ok(pieces)
}

pub(super) fn merge_files(storage: &dyn Storage, files: &[SegmentFile], whole: bool) -> Result<Vec<Bytes>> {
    let segments =
        files.iter().map(|file| frame::read(storage, &file.name, frame::STATE)).collect::<Result<Vec<_>>>()?;
    merge_to_pieces(&segments, whole).map_err(|index| frame::damaged(storage, &files[index].name, "it is malformed"))
}
