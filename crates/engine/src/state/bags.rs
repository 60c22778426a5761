use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::cold::Shelf;
use super::{Changes, ColdStore, Entry, Grouping, KeyGroup, Rows, State};
use crate::Data;
use crate::checkpoint::segment::{put_bytes, take_bytes};
use crate::operator::ThreadId;

/// A batch of rows, each with a key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyedRows {
    /// The keys.
    pub keys: Rows,
    /// The rows, as many as there are keys.
    pub rows: Rows,
}

impl Data for KeyedRows {
    fn rows(&self) -> usize {
        self.keys.len()
    }

    fn bytes(&self) -> usize {
        self.keys.memory() + self.rows.memory()
    }
}

impl KeyedRows {
    /// Adds the rows that [`by_group`] wrote.
    fn extend(&mut self, mut stored: &[u8]) {
        while let Some((key, row)) = take_bytes(&mut stored).zip(take_bytes(&mut stored)) {
            self.keys.push(key);
            self.rows.push(row);
        }
    }
}

/// The keys and rows of each key group, as they are stored.
fn by_group<B: Borrow<KeyedRows>>(batches: impl IntoIterator<Item = B>, grouping: &Grouping) -> Vec<Vec<u8>> {
    let mut groups = vec![Vec::new(); KeyGroup::COUNT + 1];
    for batch in batches {
        for (key, row) in batch.borrow().keys.iter().zip(batch.borrow().rows.iter()) {
            let stored = &mut groups[usize::from(grouping.group(key).0)];
            put_bytes(stored, key);
            put_bytes(stored, row);
        }
    }
    groups
}

#[derive(Default)]
struct Bag {
    batches: Vec<KeyedRows>,
    /// How many of the batches a checkpoint holds.
    saved: usize,
    is_stored: bool,
    /// The rows on disk, by key group and serial, and how much memory they took.
    shelf: Option<(Shelf, usize)>,
    /// The batches by key group, once [`Bags::take_groups`] has been called.
    grouped: Vec<Vec<u8>>,
}

/// Rows for each window, in no set order. Adding a batch copies nothing, and a checkpoint writes each row once.
pub struct Bags {
    bags: BTreeMap<i64, Bag>,
    dropped: Vec<i64>,
    /// Names the next stored entry. It is higher than that of any entry in this thread's key groups.
    next_serial: u64,
    bytes: usize,
    grouping: Grouping,
    may_spill: bool,
    spills: u64,
}

impl Bags {
    /// No bags yet.
    pub fn new(grouping: Grouping) -> Self {
        let (bags, dropped) = Default::default();
        Self { bags, dropped, next_serial: 0, bytes: 0, grouping, may_spill: false, spills: 0 }
    }

    /// Lets them go to disk between two calls of their operator. Rows there come only from [`Bags::take_groups`].
    #[must_use]
    pub fn spillable(self) -> Self {
        Self { may_spill: true, ..self }
    }

    /// Adds rows to a pane.
    pub fn add(&mut self, pane: i64, batch: KeyedRows) {
        if batch.rows() > 0 {
            self.bytes += batch.bytes();
            self.bags.entry(pane).or_default().batches.push(batch);
        }
    }

    /// The earliest pane that has rows.
    pub fn first(&self) -> Option<i64> {
        self.bags.keys().next().copied()
    }

    /// Every batch of every pane.
    pub fn batches(&self) -> impl Iterator<Item = &KeyedRows> {
        self.bags.values().flat_map(|bag| &bag.batches)
    }

    /// Removes a pane and returns its rows.
    pub fn take(&mut self, pane: i64) -> Vec<KeyedRows> {
        let bag = self.bags.remove(&pane).unwrap_or_default();
        self.dropped.extend(bag.is_stored.then_some(pane));
        self.bytes -= bag.batches.iter().map(Data::bytes).sum::<usize>();
        bag.batches
    }

    /// How much memory a pane's rows on disk would take.
    pub fn spilled_bytes(&self, pane: i64) -> usize {
        self.bags.get(&pane).and_then(|bag| bag.shelf.as_ref()).map_or(0, |(_, bytes)| *bytes)
    }

    /// A pane's rows in some key groups, from memory and disk. The caller must [`Bags::take`] the pane before the next cut.
    pub fn take_groups(&mut self, pane: i64, groups: Range<u16>) -> KeyedRows {
        let mut rows = KeyedRows::default();
        let Some(bag) = self.bags.get_mut(&pane) else { return rows };
        if !bag.batches.is_empty() {
            self.bytes -= bag.batches.iter().map(Data::bytes).sum::<usize>();
            (bag.grouped, bag.saved) = (by_group(std::mem::take(&mut bag.batches), &self.grouping), 0);
        }
        let in_memory = bag.grouped.iter_mut().take(groups.end.into()).skip(groups.start.into());
        in_memory.for_each(|stored| rows.extend(&std::mem::take(stored)));
        if let Some((shelf, _)) = &bag.shelf {
            shelf.read_between(&groups.start.to_be_bytes(), &groups.end.to_be_bytes(), |stored| rows.extend(stored));
        }
        rows
    }
}

impl State for Bags {
    fn load(&mut self, entry: Entry<'_>) {
        let serial = u64::from_be_bytes(entry.key.try_into().expect("a stored key is a serial number"));
        self.next_serial = self.next_serial.max(serial + 1);
        let bag = self.bags.entry(entry.pane).or_default();
        bag.batches.resize_with(1, KeyedRows::default);
        (bag.saved, bag.is_stored) = (1, true);
        self.bytes -= bag.batches[0].bytes();
        bag.batches[0].extend(entry.value);
        self.bytes += bag.batches[0].bytes();
    }

    fn save(&mut self, changes: &mut Changes, thread: ThreadId) {
        self.dropped.drain(..).for_each(|pane| self.grouping.drop_pane(pane, changes, thread));
        for (&pane, bag) in self.bags.iter_mut().filter(|(_, bag)| bag.saved < bag.batches.len()) {
            let groups = (0..).zip(by_group(&bag.batches[bag.saved..], &self.grouping));
            for (group, stored) in groups.filter(|(_, stored)| !stored.is_empty()) {
                changes.put(pane, KeyGroup(group), &self.next_serial.to_be_bytes(), &stored);
            }
            (bag.saved, bag.is_stored) = (bag.batches.len(), true);
        }
        self.next_serial += 1;
    }

    fn bytes(&self) -> usize {
        self.bytes
    }

    fn spillable_bytes(&self) -> usize {
        if self.may_spill { self.bytes } else { 0 }
    }

    fn spill(&mut self, store: &ColdStore) {
        (self.bytes, self.spills) = (0, self.spills + 1);
        for bag in self.bags.values_mut().filter(|bag| !bag.batches.is_empty()) {
            let (shelf, bytes) = bag.shelf.get_or_insert_with(|| (Shelf::new(store), 0));
            *bytes += bag.batches.iter().map(Data::bytes).sum::<usize>();
            let groups = (0_u16..).zip(by_group(std::mem::take(&mut bag.batches), &self.grouping));
            let name = |group: u16| [&group.to_be_bytes()[..], &self.spills.to_be_bytes()].concat();
            let groups: Vec<_> =
                groups.filter(|(_, rows)| !rows.is_empty()).map(|(group, rows)| (name(group), rows)).collect();
            shelf.put_all(groups.iter(), |(name, _)| name, |(_, rows), out| out.extend_from_slice(rows));
            bag.saved = 0;
        }
    }
}
