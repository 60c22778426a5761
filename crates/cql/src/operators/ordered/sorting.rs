//! The rows of a SORT BY window: a list in the order of arrival, and an index that is rebuilt from it.

use std::collections::{BTreeMap, VecDeque};

use downpour_engine::state::{Grouping, Item, Lists, Rows, State};

use super::record::Record;
use super::window::all_rows;
use crate::data::codec::{put_bytes, take_bytes};
use crate::operators::Derived;

/// A row's sortable bytes, with the first of them as numbers, and then its number in the order of arrival.
type Rank = ([u64; 3], Option<Box<[u8]>>, u64);

/// A row that belongs among so many of the greatest is put in its place there.
const DISORDER_MAX: usize = 256;

pub struct Sorting {
    /// Each row is its sortable bytes and its record.
    rows: Lists,
    /// Rows that came nearly in order, as most do, which costs the same however many there are.
    line: VecDeque<(Rank, Item)>,
    /// The others.
    index: BTreeMap<Rank, Item>,
    arrivals: u64,
    scratch: Vec<u8>,
}

fn record(mut row: &[u8]) -> Record<'_> {
    take_bytes(&mut row);
    Record(row)
}

impl Sorting {
    pub fn new(grouping: Grouping) -> Self {
        Self {
            rows: Lists::new(grouping),
            line: VecDeque::new(),
            index: BTreeMap::new(),
            arrivals: 0,
            scratch: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.line.len() + self.index.len()
    }

    fn enter(&mut self, item: Item) {
        let (sortable, mut start) = (take_bytes(&mut self.rows.row(item)), [[0; 8]; 3]);
        let (head, rest) = sortable.split_at(sortable.len().min(24));
        start.as_flattened_mut()[..head.len()].copy_from_slice(head);
        self.arrivals += 1;
        let rank = (start.map(u64::from_be_bytes), (!rest.is_empty()).then(|| rest.into()), self.arrivals);
        let (mut low, mut high) = (self.line.len().saturating_sub(DISORDER_MAX), self.line.len());
        if low > 0 && rank < self.line[low - 1].0 {
            self.index.insert(rank, item);
            return;
        }
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if self.line[middle].0 < rank { (middle + 1, high) } else { (low, middle) };
        }
        self.line.insert(low, (rank, item));
    }

    /// The least row, and whether it is in the line.
    #[inline]
    fn first(&self) -> Option<(Item, bool)> {
        match (self.line.front(), self.index.first_key_value()) {
            (Some((rank, item)), other) if other.is_none_or(|(other, _)| rank < other) => Some((*item, true)),
            (_, other) => other.map(|(_, &item)| (item, false)),
        }
    }

    pub fn insert(&mut self, sortable: &[u8], record: Record) {
        self.scratch.clear();
        put_bytes(sortable, &mut self.scratch);
        let (_, item) = self.rows.push(&[], &[&self.scratch, record.0]);
        self.enter(item);
    }

    #[inline]
    pub fn least(&self) -> Option<Record<'_>> {
        self.first().map(|(item, _)| record(self.rows.row(item)))
    }

    /// Moves the least row to `released`.
    pub fn release(&mut self, released: &mut Rows) {
        if let Some((item, is_in_line)) = self.first() {
            if is_in_line {
                drop(self.line.pop_front())
            } else {
                drop(self.index.pop_first())
            }
            released.push(record(self.rows.row(item)).0);
            self.rows.remove(item);
        }
    }

    /// In the order of arrival.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        all_rows(&self.rows).map(|(_, row)| record(row))
    }

    pub fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.rows);
        visit(&mut Derived((self.line.capacity() + self.index.len() * 2) * size_of::<Rank>()));
    }

    pub fn restored(&mut self) {
        let items: Vec<Item> = self.rows.keys().slots().flat_map(|list| self.rows.items(list)).collect();
        items.into_iter().for_each(|item| self.enter(item));
    }
}
