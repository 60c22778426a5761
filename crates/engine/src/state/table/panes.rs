//! A table for each window.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

use super::{Table, Values};
use crate::operator::ThreadId;
use crate::state::{Changes, ColdStore, Entry, Grouping, State};

const SPARES_MAX: usize = 256;
const SMALL_BYTES_MAX: usize = 32 << 10;

/// A [`Table`] for each window, in the order of a time that names it. That order serves as the windows' timers.
pub struct Panes<V> {
    /// Each with whether a checkpoint holds any of it.
    tables: BTreeMap<i64, (Table<V>, bool)>,
    dropped: Vec<i64>,
    /// Tables of dropped panes, kept for their memory: one of any size, or many small ones.
    spare: Vec<Table<V>>,
    new_values: Box<dyn Fn() -> V>,
    grouping: Grouping,
    may_spill: bool,
}

impl<V: Values> Panes<V> {
    /// No panes yet.
    pub fn new(new_values: impl Fn() -> V + 'static, grouping: Grouping) -> Self {
        Self {
            tables: BTreeMap::new(),
            dropped: Vec::new(),
            spare: Vec::new(),
            new_values: Box::new(new_values),
            grouping,
            may_spill: false,
        }
    }

    /// Makes every pane [`Table::spillable`].
    #[must_use]
    pub fn spillable(self) -> Self {
        Self { may_spill: true, ..self }
    }

    /// A pane's table, which is made if there is none.
    pub fn open(&mut self, pane: i64) -> &mut Table<V> {
        &mut self.entry(pane).0
    }

    fn entry(&mut self, pane: i64) -> &mut (Table<V>, bool) {
        self.tables.entry(pane).or_insert_with(|| {
            let new = || Table { may_spill: self.may_spill, ..Table::new((self.new_values)(), self.grouping.clone()) };
            (self.spare.pop().unwrap_or_else(new), false)
        })
    }

    /// A pane's table, if there is one.
    pub fn get(&mut self, pane: i64) -> Option<&mut Table<V>> {
        self.tables.get_mut(&pane).map(|(table, _)| table)
    }

    /// The panes in a range, in order.
    pub fn range(&self, range: impl RangeBounds<i64>) -> impl DoubleEndedIterator<Item = i64> {
        self.tables.range(range).map(|(&pane, _)| pane)
    }

    /// Drops a pane whole, at no cost for each key.
    pub fn remove(&mut self, pane: i64) {
        if let Some((mut table, saved)) = self.tables.remove(&pane) {
            self.dropped.extend(saved.then_some(pane));
            table.clear();
            if self.spare.is_empty() || (self.spare.len() < SPARES_MAX && table.bytes() < SMALL_BYTES_MAX) {
                self.spare.push(table);
            }
        }
    }
}

impl<V: Values> State for Panes<V> {
    fn load(&mut self, entry: Entry<'_>) {
        let (table, saved) = self.entry(entry.pane);
        *saved = true;
        table.load(entry);
    }

    fn save(&mut self, changes: &mut Changes, thread: ThreadId) {
        self.dropped.drain(..).for_each(|pane| self.grouping.drop_pane(pane, changes, thread));
        for (&pane, (table, saved)) in &mut self.tables {
            *saved = true;
            table.save_pane(pane, changes);
        }
    }

    fn bytes(&self) -> usize {
        self.tables.values().map(|(table, _)| table).chain(&self.spare).map(Table::bytes).sum()
    }

    fn save_early(&mut self, changes: &mut Changes) -> bool {
        // A drop must come before whatever a new pane of the same name holds.
        self.tables.iter_mut().rev().filter(|(pane, _)| !self.dropped.contains(pane)).any(|(&pane, (table, saved))| {
            let has_saved = table.save_pane_early(pane, changes);
            *saved |= has_saved;
            has_saved
        })
    }

    fn spillable_bytes(&self) -> usize {
        let spare = self.spare.iter().filter(|_| self.may_spill).map(Table::bytes);
        self.tables.values().map(|(table, _)| table.freeable_bytes()).chain(spare).sum()
    }

    fn spill(&mut self, store: &ColdStore) {
        self.spare.clear();
        self.tables.values_mut().for_each(|(table, _)| table.put_on_shelf(store));
    }
}
