//! Changes to state, as bytes. Segments can be merged without knowing what the values mean.
//!
//! A segment is a run of sections, each a name and a body. A body is a run of records, and each record is a tag, a
//! key group, and whatever its tag calls for. Lengths are LEB128; all other numbers are little-endian.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bytes::Bytes;

use crate::state::KeyGroup;

const PUT: u8 = 0;
const DELETE: u8 = 1;
const ENTER_PANE: u8 = 2;
const DROP_PANE: u8 = 3;
pub(super) const GROUPS_END: u16 = KeyGroup::BROADCAST.0 + 1;
const PIECE_BYTES: usize = 448 << 10;

/// Collects the changes to one piece of state. Later records override earlier ones.
#[derive(Default)]
pub struct Changes {
    /// Bodies that are long enough. Each is a section of its own, so a segment can be cut between them.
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
            self.pane = 0;
        }
        if pane != self.pane {
            self.pane = pane;
            self.body.extend([ENTER_PANE, 0, 0]);
            self.body.extend(pane.to_le_bytes());
        }
        let [low, high] = group.to_le_bytes();
        self.body.extend([tag, low, high]);
    }

    /// The sections that are complete, if any are, as [`Changes::finish`] gives them.
    #[inline]
    pub(crate) fn take_full(&mut self, name: &str) -> Option<Vec<Bytes>> {
        let section = |body: Bytes| {
            let mut header = Vec::new();
            put_bytes(&mut header, name.as_bytes());
            put_length(&mut header, body.len());
            [header.into(), body]
        };
        (!self.full.is_empty()).then(|| self.full.drain(..).flat_map(section).collect())
    }

    /// Appends the changes, if there are any, to a segment's pieces: a header and a body for each section.
    pub fn finish(mut self, name: &str, pieces: &mut Vec<Bytes>) {
        let last = std::mem::take(&mut self.body);
        self.full.extend((!last.is_empty()).then(|| last.into()));
        pieces.extend(self.take_full(name).into_iter().flatten());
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

pub(super) enum Record<'a> {
    /// With its new value, unless it is removed.
    Key(&'a [u8], Option<&'a [u8]>),
    DropPane {
        end: u16,
    },
}

/// Calls `visit` with each section's name and body. Returns `None` if the segment is malformed or `visit` does.
pub(super) fn sections<'a>(
    mut segment: &'a [u8],
    mut visit: impl FnMut(&'a str, &'a [u8]) -> Option<()>,
) -> Option<()> {
    while !segment.is_empty() {
        visit(str::from_utf8(take_bytes(&mut segment)?).ok()?, take_bytes(&mut segment)?)?;
    }
    Some(())
}

/// Returns `None` if the body is malformed.
pub(super) fn records<'a>(mut body: &'a [u8], mut visit: impl FnMut(i64, KeyGroup, Record<'a>)) -> Option<()> {
    let (body, mut pane) = (&mut body, 0);
    while !body.is_empty() {
        let [tag, low, high] = take_array(body)?;
        let group = Some(KeyGroup(u16::from_le_bytes([low, high]))).filter(|group| group.0 < GROUPS_END)?;
        match tag {
            PUT => visit(pane, group, Record::Key(take_bytes(body)?, Some(take_bytes(body)?))),
            DELETE => visit(pane, group, Record::Key(take_bytes(body)?, None)),
            DROP_PANE => {
                let end = take_array(body).map(u16::from_le_bytes).filter(|&end| end <= GROUPS_END)?;
                visit(pane, group, Record::DropPane { end });
            }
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

/// Takes a key's pane, group, bytes and value, or no value if it is removed. Returns whether to go on.
pub(super) type Visit<'a> = dyn FnMut(i64, KeyGroup, &[u8], Option<&[u8]>) -> bool + 'a;

type Version<'a> = (&'a [u8], Option<&'a [u8]>);

/// The records of one piece of state, gathered from oldest to newest.
#[derive(Default)]
pub(super) struct Gathered<'a> {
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

    /// Visits each key's newest version, by pane, key group and key, and returns what was dropped.
    pub fn newest(self, visit: &mut Visit<'_>) -> Vec<(i64, Range<u16>)> {
        let (mut groups, mut order) = (Vec::from_iter(self.versions), Vec::new());
        groups.sort_unstable_by_key(|(place, _)| *place);
        'groups: for ((pane, group), versions) in groups {
            order.clear();
            order.extend(versions.iter().enumerate().map(|(age, (key, _))| (prefix(key), age)));
            let key = |&(_, age): &(u128, usize)| versions[age].0;
            order.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a).cmp(key(b))));
            for same in order.chunk_by(|a, b| a.0 == b.0 && key(a) == key(b)) {
                let (key, value) = versions[same[same.len() - 1].1];
                if !visit(pane, KeyGroup(group), key, value) {
                    break 'groups;
                }
            }
        }
        self.drops
    }
}

/// The wanted records of the named state, in segments from oldest to newest. `None` if one is malformed.
pub(super) fn gather<'a>(
    segments: &'a [Bytes],
    name: &str,
    is_wanted: &dyn Fn(&Entry<'_>) -> bool,
) -> Option<Gathered<'a>> {
    let mut gathered = Gathered::default();
    for segment in segments {
        sections(segment, |found, body| if found == name { gathered.add(body, is_wanted) } else { Some(()) })?;
    }
    Some(gathered)
}

/// The pieces of state that segments change.
pub(super) fn names(segments: &[Bytes]) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for segment in segments {
        sections(segment, |name, _| {
            names.insert(name);
            Some(())
        });
    }
    names
}

/// What is known of a piece of state without its keys.
#[derive(Default)]
pub(super) struct Outline {
    pub panes: BTreeSet<i64>,
    pub drops: Vec<(i64, Range<u16>)>,
}

/// Adds a segment to the outlines, by name. Returns `None` if it is malformed.
pub(super) fn outline(segment: &[u8], outlines: &mut BTreeMap<String, Outline>) -> Option<()> {
    sections(segment, |name, body| {
        let (Outline { panes, drops }, mut last) = (outlines.entry(name.to_owned()).or_default(), None);
        records(body, |pane, group, record| {
            panes.extend((last.replace(pane) != last).then_some(pane));
            if let Record::DropPane { end } = record {
                drops.push((pane, group.0..end));
            }
        })
    })
}
