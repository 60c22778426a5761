//! Finds the keys of a state that no batch has touched for a while.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use downpour_engine::state::cold::Agenda;
use downpour_engine::state::{ColdStore, Slot, Table};

use super::cells::Cells;
use crate::Record;

/// An entry for each key, no later than its mark.
#[derive(Default)]
pub struct Idleness {
    oldest: BinaryHeap<Reverse<(i64, Slot)>>,
    is_queued: Vec<bool>,
    /// For the keys that have gone to disk.
    agenda: Agenda,
}

impl Idleness {
    pub fn queue(&mut self, slot: Slot, time: i64) {
        self.is_queued.resize(self.is_queued.len().max(slot as usize + 1), false);
        if !std::mem::replace(&mut self.is_queued[slot as usize], true) {
            self.oldest.push(Reverse((time, slot)));
        }
    }

    /// The slots whose marks are before a time. The caller removes them.
    pub fn idle<S: Record>(&mut self, table: &mut Table<Cells<S>>, before: i64) -> Vec<Slot> {
        while let Some((time, key)) = self.agenda.pop(before.saturating_sub(1)) {
            let is_in_memory = table.keys().find(&key).is_some();
            match table.fetch(&key) {
                Some(slot) if table.values.marks[slot as usize] == time => self.queue(slot, time),
                Some(slot) if !is_in_memory => table.put_back(slot),
                _ => {}
            }
        }
        let mut idle = Vec::new();
        while let Some(&Reverse((_, slot))) = self.oldest.peek().filter(|Reverse((time, _))| *time < before) {
            self.oldest.pop();
            self.is_queued[slot as usize] = false;
            match table.values.marks[slot as usize] {
                _ if !table.keys().is_live(slot) => {}
                time if time < before => idle.push(slot),
                time => self.queue(slot, time),
            }
        }
        idle
    }

    /// Comes just before the table goes to disk.
    pub fn spill<S: Record>(&mut self, table: &Table<Cells<S>>, store: &ColdStore) {
        let index = table.keys();
        self.agenda.extend(store, index.slots().map(|slot| (table.values.marks[slot as usize], index.key(slot))));
        (self.oldest, self.is_queued) = Default::default();
    }
}
