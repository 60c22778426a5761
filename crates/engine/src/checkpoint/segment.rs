//! Changes to state, as bytes. Segments can be merged without knowing what the values mean.
//!
//! A segment is a run of sections, each a name and a body. A body is a run of records, and each record is a tag, a
//! key group, and whatever its tag calls for. Lengths are LEB128; all other numbers are little-endian.

use std::collections::{BTreeMap, BTreeSet};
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
    /// With its new value, unless it is removed.
    Key(&'a [u8], Option<&'a [u8]>),
    DropPane {
        end: u16,
    },
}

/// Calls `visit` with each section's name and body. Returns `None` if the segment is malformed or `visit` does.
fn sections<'a>(mut segment: &'a [u8], mut visit: impl FnMut(&'a str, &'a [u8]) -> Option<()>) -> Option<()> {
    while !segment.is_empty() {
        visit(str::from_utf8(take_bytes(&mut segment)?).ok()?, take_bytes(&mut segment)?)?;
    }
    Some(())
}

/// Returns `None` if the body is malformed.
fn records<'a>(mut body: &'a [u8], mut visit: impl FnMut(i64, KeyGroup, Record<'a>)) -> Option<()> {
    let (body, mut pane) = (&mut body, 0);
    while let Some([tag, low, high]) = take_array(body) {
        let group = KeyGroup(u16::from_le_bytes([low, high]));
        match tag {
            PUT => visit(pane, group, Record::Key(take_bytes(body)?, Some(take_bytes(body)?))),
            DELETE => visit(pane, group, Record::Key(take_bytes(body)?, None)),
            DROP_PANE => visit(pane, group, Record::DropPane { end: u16::from_le_bytes(take_array(body)?) }),
            ENTER_PANE => pane = i64::from_le_bytes(take_array(body)?),
            _ => return None,
        }
    }
    Some(())
}

/// A key's first bytes, as a number that sorts as they do. Comparing the keys themselves would wait for memory.
fn prefix(key: &[u8]) -> u128 {
    let (mut prefix, length) = ([0; 16], key.len().min(16));
    prefix[..length].copy_from_slice(&key[..length]);
    u128::from_be_bytes(prefix)
}

type Version<'a> = (&'a [u8], Option<&'a [u8]>);

/// The records of one piece of state, gathered from oldest to newest.
#[derive(Default)]
struct Gathered<'a> {
    /// By pane and key group: few enough in each to be sorted within the cache.
    versions: foldhash::HashMap<(i64, u16), Vec<Version<'a>>>,
    drops: Vec<(i64, Range<u16>)>,
}

impl<'a> Gathered<'a> {
    fn add(&mut self, body: &'a [u8], is_wanted: impl Fn(&Entry<'_>) -> bool) -> Option<()> {
        records(body, |pane, group, record| match record {
            Record::Key(key, value) if is_wanted(&Entry { pane, group, key, value: &[] }) => {
                self.versions.entry((pane, group.0)).or_default().push((key, value));
            }
            Record::Key(..) => {}
            Record::DropPane { end } => {
                (group.0..end).for_each(|group| _ = self.versions.remove(&(pane, group)));
                self.drops.push((pane, group.0..end));
            }
        })
    }

    /// Visits each key's newest version, by pane, key group and key.
    fn newest(self, mut visit: impl FnMut(i64, KeyGroup, Version<'a>)) {
        let (mut groups, mut order) = (Vec::from_iter(self.versions), Vec::new());
        groups.sort_unstable_by_key(|(place, _)| *place);
        for ((pane, group), versions) in groups {
            order.clear();
            order.extend(versions.iter().enumerate().map(|(age, (key, _))| (prefix(key), age)));
            let key = |&(_, age): &(u128, usize)| versions[age].0;
            order.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a).cmp(key(b))));
            for same in order.chunk_by(|a, b| a.0 == b.0 && key(a) == key(b)) {
                visit(pane, KeyGroup(group), versions[same[same.len() - 1].1]);
            }
        }
    }
}

/// Calls `visit` with each wanted entry of the named state, by pane, key group and key. `is_wanted` is shown no
/// value. The segments go from oldest to newest. If one is malformed, returns its index.
pub fn entries<'a>(
    segments: &'a [Bytes],
    name: &str,
    is_wanted: impl Fn(&Entry<'_>) -> bool,
    mut visit: impl FnMut(Entry<'a>),
) -> Result<(), usize> {
    let mut gathered = Gathered::default();
    for (index, segment) in segments.iter().enumerate() {
        sections(segment, |found, body| if found == name { gathered.add(body, &is_wanted) } else { Some(()) })
            .ok_or(index)?;
    }
    gathered.newest(|pane, group, (key, value)| {
        value.into_iter().for_each(|value| visit(Entry { pane, group, key, value }))
    });
    Ok(())
}

/// A segment that removes all that `segments` hold of the state with the chosen names.
pub(super) fn erasure(segments: &[Bytes], is_chosen: impl Fn(&str) -> bool) -> Vec<Bytes> {
    let mut panes = BTreeMap::<&str, BTreeSet<i64>>::new();
    for segment in segments {
        sections(segment, |name, body| match is_chosen(name) {
            true => records(body, |pane, _, _| _ = panes.entry(name).or_default().insert(pane)),
            false => Some(()),
        });
    }
    let mut pieces = Vec::new();
    for (name, panes) in panes {
        let mut changes = Changes::default();
        panes.into_iter().for_each(|pane| changes.drop_pane(pane, 0..KeyGroup::BROADCAST.0 + 1));
        changes.finish(name, &mut pieces);
    }
    pieces
}

/// Merges segments, given from oldest to newest. With `whole`, nothing is older, so removals need not be kept.
/// If one is malformed, returns its index.
pub fn merge(segments: &[Bytes], whole: bool) -> Result<Bytes, usize> {
    merge_to_pieces(segments, whole).map(|pieces| pieces.concat().into())
}

fn merge_to_pieces(segments: &[Bytes], whole: bool) -> Result<Vec<Bytes>, usize> {
    let mut states = BTreeMap::<&str, Gathered<'_>>::new();
    for (index, segment) in segments.iter().enumerate() {
        sections(segment, |name, body| states.entry(name).or_default().add(body, |_| true)).ok_or(index)?;
    }
    let mut pieces = Vec::new();
    for (name, gathered) in states {
        let mut changes = Changes::default();
        for (pane, groups) in gathered.drops.iter().filter(|_| !whole) {
            changes.drop_pane(*pane, groups.clone());
        }
        gathered.newest(|pane, group, (key, value)| match value {
            Some(value) => changes.put(pane, group, key, value),
            None if whole => {}
            None => changes.delete(pane, group, key),
        });
        changes.finish(name, &mut pieces);
    }
    Ok(pieces)
}

pub(super) fn read_files(storage: &dyn Storage, files: &[SegmentFile]) -> Result<Vec<Bytes>> {
    files.iter().map(|file| frame::read(storage, &file.name, frame::STATE)).collect()
}

pub(super) fn merge_files(storage: &dyn Storage, files: &[SegmentFile], whole: bool) -> Result<Vec<Bytes>> {
    merge_to_pieces(&read_files(storage, files)?, whole)
        .map_err(|index| frame::damaged(storage, &files[index].name, "it is malformed"))
}
