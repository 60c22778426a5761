//! Reads segments back as sorted entries, for a start or a merge. If they do not fit in memory, they are sorted a part
//! at a time into [runs](super::run) on the local disk.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::run::{self, Run};
use super::segment::{self, Changes, Entry, Outline, Visit};
use super::{SegmentFile, Storage, frame};
use crate::memory::{Memory, Shares};
use crate::{Error, Result};

/// So many runs are merged into one, which bounds the files and buffers that a reader needs.
const RUNS_MAX: usize = 128;

pub(super) fn given_up() -> Error {
    Error::new("the job has ended")
}

pub(super) fn fit_in(memory: &Memory, files: &[SegmentFile]) -> bool {
    files.iter().map(|file| file.bytes).sum::<u64>() <= Shares::new(Some(memory), 1).sorting as u64
}

pub(super) fn malformed(storage: &dyn Storage, file: &SegmentFile) -> Error {
    frame::damaged(storage, &file.name, "it is malformed")
}

/// The state in some segments.
pub struct StoredState {
    held: Held,
    outlines: BTreeMap<String, Outline>,
}

enum Held {
    Segments(Vec<Bytes>),
    /// From oldest to newest.
    Runs(Vec<Run>, Memory),
}

impl Default for StoredState {
    fn default() -> Self {
        Self { held: Held::Segments(Vec::new()), outlines: BTreeMap::new() }
    }
}

impl StoredState {
    /// Reads and checks `files`, from oldest to newest. It gives up, with an error, once `is_wanted` says no.
    pub fn read(
        storage: &dyn Storage,
        files: &[SegmentFile],
        memory: Option<&Memory>,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Self> {
        let room = Shares::new(memory, 1).sorting as u64;
        let memory = memory.filter(|memory| !fit_in(memory, files));
        let (mut segments, mut outlines, mut bytes) = (Vec::new(), BTreeMap::new(), 0);
        // Each with the number of merges that it has been through.
        let mut runs = Vec::<(usize, Run)>::new();
        for (index, file) in files.iter().enumerate() {
            is_wanted().then_some(()).ok_or_else(given_up)?;
            let segment = frame::read(storage, &file.name, frame::STATE)?;
            segment::outline(&segment, &mut outlines).ok_or_else(|| malformed(storage, file))?;
            segments.push(segment);
            bytes += file.bytes;
            if let Some(memory) = memory.filter(|_| files.get(index + 1).is_none_or(|next| bytes + next.bytes > room)) {
                runs.push((0, Run::sorted(&segments, memory).map_err(|error| memory.unusable(error))?));
                (segments, bytes) = (Vec::new(), 0);
                while let Some(first) =
                    runs.len().checked_sub(RUNS_MAX).filter(|&at| runs[at].0 == runs[runs.len() - 1].0)
                {
                    let (depth, full): (_, Vec<_>) = (runs[first].0, runs.drain(first..).map(|(_, run)| run).collect());
                    runs.push((depth + 1, Run::merged(&full, memory).map_err(|error| memory.unusable(error))?));
                }
            }
        }
        let held = match memory {
            Some(memory) => Held::Runs(runs.into_iter().map(|(_, run)| run).collect(), memory.clone()),
            None => Held::Segments(segments),
        };
        Ok(Self { held, outlines })
    }

    /// Of segments in memory, from oldest to newest. If one is malformed, returns its index.
    pub fn of(segments: &[Bytes]) -> Result<Self, usize> {
        let mut outlines = BTreeMap::new();
        for (index, segment) in segments.iter().enumerate() {
            segment::outline(segment, &mut outlines).ok_or(index)?;
        }
        Ok(Self { held: Held::Segments(segments.to_vec()), outlines })
    }

    fn newest(&self, name: &str, is_wanted: &dyn Fn(&Entry<'_>) -> bool, visit: &mut Visit<'_>) -> Result<()> {
        match &self.held {
            Held::Segments(segments) => {
                segment::gather(segments, name, is_wanted).expect("they have been checked").newest(visit);
                Ok(())
            }
            Held::Runs(runs, memory) => {
                run::newest(runs, name, is_wanted, visit).map_err(|error| memory.unusable(error))
            }
        }
    }

    /// Calls `visit` with each wanted entry of the named state, by pane, key group and key. `is_wanted` is shown no value.
    pub fn entries(
        &self,
        name: &str,
        is_wanted: impl Fn(&Entry<'_>) -> bool,
        mut visit: impl FnMut(Entry<'_>),
    ) -> Result<()> {
        self.newest(name, &is_wanted, &mut |pane, group, key, value| {
            value.into_iter().for_each(|value| visit(Entry { pane, group, key, value }));
            true
        })
    }

    /// Gives `store` the sections of one segment that can replace them all, a few at a time. With `whole`, nothing is
    /// older, so removals need not be kept. `step` is called for each record that is read or written.
    pub(super) fn merge(
        &self,
        whole: bool,
        step: impl Fn(),
        mut store: impl FnMut(Vec<Bytes>) -> Result<()>,
    ) -> Result<()> {
        for (name, outline) in &self.outlines {
            let (mut changes, mut stored) = (Changes::default(), Ok(()));
            for (pane, groups) in outline.drops.iter().filter(|_| !whole) {
                changes.drop_pane(*pane, groups.clone());
            }
            let is_wanted = |_: &Entry<'_>| {
                step();
                true
            };
            self.newest(name, &is_wanted, &mut |pane, group, key, value| {
                step();
                match value {
                    Some(value) => changes.put(pane, group, key, value),
                    None if whole => {}
                    None => changes.delete(pane, group, key),
                }
                if let Some(sections) = changes.take_full(name) {
                    stored = store(sections);
                }
                stored.is_ok()
            })?;
            let mut rest = Vec::new();
            changes.finish(name, &mut rest);
            stored.and_then(|()| store(rest))?;
        }
        Ok(())
    }

    /// The sections of a segment that removes all of the state with the chosen names.
    pub(super) fn erasure(&self, is_chosen: impl Fn(&str) -> bool) -> Vec<Bytes> {
        let mut sections = Vec::new();
        let erase = |(name, Outline { panes, .. }): (&String, &Outline)| {
            let mut changes = Changes::default();
            panes.iter().for_each(|&pane| changes.drop_pane(pane, 0..segment::GROUPS_END));
            changes.finish(name, &mut sections);
        };
        self.outlines.iter().filter(|(name, _)| is_chosen(name)).for_each(erase);
        sections
    }
}
