use std::collections::VecDeque;

use super::{Changes, Entry, Grouping, KeyIndex, Rows, Slot, State};
use crate::operator::ThreadId;

/// A row's serial number, and its bytes.
type Item = (u64, Box<[u8]>);

/// A queue of rows for each key. A checkpoint writes each row once, however long its queue is.
pub struct Lists {
    index: KeyIndex,
    lists: Vec<(VecDeque<Item>, bool)>,
    changed: Vec<Slot>,
    /// The stored keys of rows that a checkpoint holds and the lists no longer do.
    removed: Rows,
    next_serial: u64,
    saved_below: u64,
    item_bytes: usize,
    grouping: Grouping,
}

impl Lists {
    /// No lists yet.
    pub fn new(grouping: Grouping) -> Self {
        Self {
            index: KeyIndex::default(),
            lists: Vec::new(),
            changed: Vec::new(),
            removed: Rows::default(),
            next_serial: 0,
            saved_below: 0,
            item_bytes: 0,
            grouping,
        }
    }

    /// The keys that have rows.
    pub fn keys(&self) -> &KeyIndex {
        &self.index
    }

    /// A list's rows, oldest first.
    pub fn rows(&self, list: Slot) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        self.lists[list as usize].0.iter().map(|(_, row)| &**row)
    }

    /// How many rows a list has. One that has just lost its last row has none.
    #[inline]
    pub fn len(&self, list: Slot) -> usize {
        self.lists[list as usize].0.len()
    }

    /// One row of a list, counting from the oldest.
    #[inline]
    pub fn get(&self, list: Slot, at: usize) -> Option<&[u8]> {
        self.lists[list as usize].0.get(at).map(|(_, row)| &**row)
    }

    /// Adds a row to the end of a key's list, and returns the list.
    pub fn push(&mut self, key: &[u8], row: Box<[u8]>) -> Slot {
        let list = self.append(key, (self.next_serial, row));
        self.next_serial += 1;
        if !std::mem::replace(&mut self.lists[list as usize].1, true) {
            self.changed.push(list);
        }
        list
    }

    fn append(&mut self, key: &[u8], item: Item) -> Slot {
        let list = self.index.intern(key);
        self.lists.resize_with(self.index.slot_count(), Default::default);
        self.item_bytes += size_of::<Item>() + item.1.len();
        self.lists[list as usize].0.push_back(item);
        list
    }

    /// Takes a row out of a list, which is quick near either end. A key goes with its last row.
    pub fn remove(&mut self, list: Slot, at: usize) -> Option<Box<[u8]>> {
        let items = &mut self.lists[list as usize].0;
        let (serial, row) = if at == 0 { items.pop_front() } else { items.remove(at) }?;
        self.item_bytes -= size_of::<Item>() + row.len();
        if serial < self.saved_below {
            self.removed.bytes.extend_from_slice(self.index.key(list));
            self.removed.push(&serial.to_be_bytes());
        }
        if items.is_empty() {
            items.shrink_to(4);
            self.index.remove(list);
        }
        Some(row)
    }
}

fn split_serial(stored: &[u8]) -> (&[u8], u64) {
    let (key, serial) = stored.split_last_chunk().expect("a stored key ends in a serial number");
    (key, u64::from_be_bytes(*serial))
}

impl State for Lists {
    fn load(&mut self, entry: Entry<'_>) {
        let (key, serial) = split_serial(entry.key);
        self.append(key, (serial, entry.value.into()));
        self.next_serial = self.next_serial.max(serial + 1);
        self.saved_below = self.next_serial;
    }

    fn save(&mut self, changes: &mut Changes, _: ThreadId) {
        for stored in std::mem::take(&mut self.removed).iter() {
            changes.delete(0, self.grouping.group(split_serial(stored).0), stored);
        }
        let mut stored = Vec::new();
        for list in self.changed.drain(..) {
            let (items, changed) = &mut self.lists[list as usize];
            *changed = false;
            if items.is_empty() {
                continue;
            }
            let key = self.index.key(list);
            let group = self.grouping.group(key);
            for (serial, row) in items.iter().rev().take_while(|(serial, _)| *serial >= self.saved_below) {
                stored.clear();
                stored.extend_from_slice(key);
                stored.extend(serial.to_be_bytes());
                changes.put(0, group, &stored, row);
            }
        }
        self.saved_below = self.next_serial;
    }

    fn bytes(&self) -> usize {
        self.index.bytes() + size_of_val(self.lists.as_slice()) + self.item_bytes + self.removed.memory()
    }
}
