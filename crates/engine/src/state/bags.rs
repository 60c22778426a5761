use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Changes, Entry, Grouping, KeyGroup, Rows, State};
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

#[derive(Default)]
struct Bag {
    batches: Vec<KeyedRows>,
    /// How many of the batches a checkpoint holds.
    saved: usize,
}

/// Rows for each window, in no set order. Adding a batch copies nothing, and a checkpoint writes each row once.
pub struct Bags {
    bags: BTreeMap<i64, Bag>,
    dropped: Vec<i64>,
    /// Names the next stored entry. It is higher than that of any entry in this thread's key groups.
    next_serial: u64,
    bytes: usize,
    grouping: Grouping,
}

impl Bags {
    /// No bags yet.
    pub fn new(grouping: Grouping) -> Self {
        Self { bags: BTreeMap::new(), dropped: Vec::new(), next_serial: 0, bytes: 0, grouping }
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
        self.dropped.extend((bag.saved > 0).then_some(pane));
        self.bytes -= bag.batches.iter().map(Data::bytes).sum::<usize>();
        bag.batches
    }
}

impl State for Bags {
    fn load(&mut self, mut entry: Entry<'_>) {
        let serial = u64::from_be_bytes(entry.key.try_into().expect("a stored key is a serial number"));
        self.next_serial = self.next_serial.max(serial + 1);
        let bag = self.bags.entry(entry.pane).or_insert_with(|| Bag { batches: vec![KeyedRows::default()], saved: 1 });
        let batch = &mut bag.batches[0];
        self.bytes -= batch.bytes();
        while let Some((key, row)) = take_bytes(&mut entry.value).zip(take_bytes(&mut entry.value)) {
            batch.keys.push(key);
            batch.rows.push(row);
        }
        self.bytes += batch.bytes();
    }

    fn save(&mut self, changes: &mut Changes, thread: ThreadId) {
        self.dropped.drain(..).for_each(|pane| self.grouping.drop_pane(pane, changes, thread));
        let mut by_group = vec![Vec::new(); KeyGroup::COUNT + 1];
        for (&pane, bag) in self.bags.iter_mut().filter(|(_, bag)| bag.saved < bag.batches.len()) {
            for batch in &bag.batches[bag.saved..] {
                for (key, row) in batch.keys.iter().zip(batch.rows.iter()) {
                    let value = &mut by_group[usize::from(self.grouping.group(key).0)];
                    put_bytes(value, key);
                    put_bytes(value, row);
                }
            }
            bag.saved = bag.batches.len();
            for (group, value) in by_group.iter_mut().enumerate().filter(|(_, value)| !value.is_empty()) {
                changes.put(pane, KeyGroup(group as u16), &self.next_serial.to_be_bytes(), value);
                value.clear();
            }
        }
        self.next_serial += 1;
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}
