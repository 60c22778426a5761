//! Changes in a temporary file, sorted by state, pane, key group and key, with only each key's newest version.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use bytes::Bytes;
use parking_lot::Mutex;

use super::segment::{self, Entry, Visit};
use crate::memory::Memory;
use crate::state::KeyGroup;

const BUFFER_BYTES: usize = 32 << 10;
/// In place of a value's length.
const REMOVED: u32 = u32::MAX;

type Drops = Vec<(i64, Range<u16>)>;

pub struct Run {
    /// Every thread of a worker reads it.
    file: Mutex<File>,
    /// Where each state lies, and what it drops of older runs.
    states: BTreeMap<String, (Range<u64>, Drops)>,
}

impl Run {
    /// Of segments that have been checked.
    pub fn sorted(segments: &[Bytes], memory: &Memory) -> io::Result<Self> {
        Self::write(segment::names(segments), memory, |name, visit| {
            let gathered = segment::gather(segments, name, &|_| true).expect("they have been checked");
            Ok(gathered.newest(visit))
        })
    }

    pub fn merged(runs: &[Run], memory: &Memory) -> io::Result<Self> {
        Self::write(
            runs.iter().flat_map(|run| run.states.keys()).map(String::as_str).collect(),
            memory,
            |name, visit| {
                newest(runs, name, &|_| true, visit)?;
                Ok(runs.iter().filter_map(|run| run.states.get(name)).flat_map(|(_, drops)| drops.clone()).collect())
            },
        )
    }

    fn write(
        names: BTreeSet<&str>,
        memory: &Memory,
        read: impl Fn(&str, &mut Visit<'_>) -> io::Result<Drops>,
    ) -> io::Result<Self> {
        let (mut file, mut states) =
            (BufWriter::with_capacity(8 * BUFFER_BYTES, memory.temporary_file()?), BTreeMap::new());
        for name in names {
            let (start, mut written) = (file.stream_position()?, Ok(()));
            let drops = read(name, &mut |pane, group, key, value| {
                let lengths =
                    [key.len() as u32, value.map_or(REMOVED, |value| value.len() as u32)].map(u32::to_le_bytes);
                let parts = [
                    &pane.to_le_bytes(),
                    &group.0.to_le_bytes()[..],
                    lengths.as_flattened(),
                    key,
                    value.unwrap_or(&[]),
                ];
                written = parts.into_iter().try_for_each(|part| file.write_all(part));
                written.is_ok()
            })?;
            written?;
            states.insert(name.to_owned(), (start..file.stream_position()?, drops));
        }
        Ok(Self { file: file.into_inner()?.into(), states })
    }
}

struct Part<'a>(&'a Mutex<File>, Range<u64>);

impl Read for Part<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let file = &mut *self.0.lock();
        file.seek(SeekFrom::Start(self.1.start))?;
        let count = file.take(self.1.end - self.1.start).read(out)?;
        self.1.start += count as u64;
        Ok(count)
    }
}

/// A run's next version. Of those of one key, the newest run's is the least.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    pane: i64,
    group: u16,
    key: Vec<u8>,
    run: Reverse<usize>,
}

struct Reader<'a> {
    part: BufReader<Part<'a>>,
    value: Vec<u8>,
    is_removed: bool,
}

impl Reader<'_> {
    /// Moves to the next wanted version, if there is one.
    fn advance(&mut self, head: &mut Head, is_wanted: &dyn Fn(&Entry<'_>) -> bool) -> io::Result<bool> {
        while !self.part.fill_buf()?.is_empty() {
            (head.pane, head.group) = (i64::from_le_bytes(self.take()?), u16::from_le_bytes(self.take()?));
            let [key_bytes, value_bytes] = [self.take()?, self.take()?].map(u32::from_le_bytes);
            self.is_removed = value_bytes == REMOVED;
            head.key.resize(key_bytes as usize, 0);
            self.value.resize(if self.is_removed { 0 } else { value_bytes as usize }, 0);
            self.part.read_exact(&mut head.key)?;
            self.part.read_exact(&mut self.value)?;
            if is_wanted(&Entry { pane: head.pane, group: KeyGroup(head.group), key: &head.key, value: &[] }) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn take<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.part.read_exact(&mut bytes).map(|()| bytes)
    }
}

/// Visits the newest version of each wanted key that no later run has dropped. The runs go from oldest to newest.
pub fn newest(
    runs: &[Run],
    name: &str,
    is_wanted: &dyn Fn(&Entry<'_>) -> bool,
    visit: &mut Visit<'_>,
) -> io::Result<()> {
    let (mut readers, mut heads, mut drops) = (Vec::new(), BinaryHeap::new(), HashMap::<i64, Vec<_>>::new());
    for (file, (place, dropped)) in runs.iter().filter_map(|run| Some((&run.file, run.states.get(name)?))) {
        let part = BufReader::with_capacity(BUFFER_BYTES, Part(file, place.clone()));
        let mut reader = Reader { part, value: Vec::new(), is_removed: false };
        let mut head = Box::new(Head { run: Reverse(readers.len()), ..Head::default() });
        heads.extend(reader.advance(&mut head, is_wanted)?.then_some(Reverse(head)));
        dropped.iter().for_each(|(pane, groups)| drops.entry(*pane).or_default().push((readers.len(), groups)));
        readers.push(reader);
    }
    // The key before, and the newest run that drops its pane and key group.
    let (mut place, mut key, mut dropped_by) = (None, Vec::new(), 0);
    while let Some(mut least) = heads.peek_mut() {
        let head = &mut *least.0;
        let (run, is_new_place) = (head.run.0, place.replace((head.pane, head.group)) != place);
        if is_new_place {
            let dropping =
                drops.get(&head.pane).into_iter().flatten().rfind(|(_, groups)| groups.contains(&head.group));
            dropped_by = dropping.map_or(0, |&(run, _)| run);
        }
        if is_new_place || key != head.key {
            std::mem::swap(&mut key, &mut head.key);
            let value = (!readers[run].is_removed).then_some(&readers[run].value[..]);
            if run >= dropped_by && !visit(head.pane, KeyGroup(head.group), &key, value) {
                break;
            }
        }
        if !readers[run].advance(head, is_wanted)? {
            PeekMut::pop(least);
        }
    }
    Ok(())
}
