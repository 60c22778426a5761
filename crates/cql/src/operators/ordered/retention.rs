//! RETAIN: finds the partitions that have had no row for a while. Rows come in order, so each only has to move its
//! partition to the end of a line.

use downpour_engine::operator::ThreadId;
use downpour_engine::state::cache::{is_cold, prefetch};
use downpour_engine::state::cold::Agenda;
use downpour_engine::state::{Changes, ColdStore, Entry, Grouping, Slot, State, Table};

use super::deadlines::Key;

const NONE: Slot = Slot::MAX;

pub struct Retention {
    length: i64,
    /// When each partition last had a row.
    seen: Table<Vec<i64>>,
    /// By slot, the partitions seen just before and just after. Rebuilt from `seen`.
    neighbours: Vec<[Slot; 2]>,
    oldest: Slot,
    newest: Slot,
    /// The partitions on disk, which are in no line. One that has had a row since may still be named here.
    agenda: Agenda,
}

impl Retention {
    pub fn new(length: i64, grouping: Grouping) -> Self {
        let seen = Table::new(Vec::new(), grouping).spillable();
        Self { length, seen, neighbours: Vec::new(), oldest: NONE, newest: NONE, agenda: Agenda::default() }
    }

    fn unlink(&mut self, slot: Slot) {
        let [before, after] = self.neighbours[slot as usize];
        *self.neighbours.get_mut(before as usize).map_or(&mut self.oldest, |[_, after]| after) = after;
        *self.neighbours.get_mut(after as usize).map_or(&mut self.newest, |[before, _]| before) = before;
    }

    fn append(&mut self, slot: Slot) {
        self.neighbours.resize(self.seen.keys().slot_count(), [NONE; 2]);
        let before = std::mem::replace(&mut self.newest, slot);
        *self.neighbours.get_mut(before as usize).map_or(&mut self.oldest, |[_, after]| after) = slot;
        self.neighbours[slot as usize] = [before, NONE];
    }

    /// Prepares for rows of these partitions.
    pub fn warm<'a>(&self, partitions: impl Iterator<Item = &'a [u8]>) {
        self.seen.keys().warm(partitions, |slot| {
            prefetch(&self.neighbours, slot as usize);
            prefetch(&self.seen.values, slot as usize);
        });
    }

    pub fn note(&mut self, partition: &[u8], now: i64) {
        let known = self.seen.keys().len();
        let slot = self.seen.slot(partition);
        self.seen.values[slot as usize] = now;
        if self.seen.keys().len() == known {
            self.unlink(slot);
        }
        self.append(slot);
    }

    #[inline]
    pub fn next_due(&self) -> Option<i64> {
        let in_line = self.seen.values.get(self.oldest as usize).copied();
        in_line.into_iter().chain(self.agenda.next()).min().map(|seen| seen + self.length)
    }

    /// The next partition to free, up to the time `due`.
    pub fn pop(&mut self, due: i64) -> Option<Key> {
        while let Some((time, partition)) = self.agenda.pop(due - self.length) {
            if self.seen.keys().find(&partition).is_none()
                && let Some(slot) = self.seen.fetch(&partition)
            {
                if self.seen.values[slot as usize] == time {
                    self.seen.remove(slot);
                    return Some(Key::from_slice(&partition));
                }
                self.seen.put_back(slot);
            }
        }
        self.next_due().filter(|&next| next <= due)?;
        let (slot, partition) = (self.oldest, Key::from_slice(self.seen.keys().key(self.oldest)));
        self.unlink(slot);
        self.seen.remove(slot);
        // Each of the next two is one load nearer than it was at the last call.
        if let Some(&[_, second]) = self.neighbours.get(self.oldest as usize).filter(|_| is_cold(self.neighbours.len()))
        {
            self.seen.keys().warm_bucket(self.oldest);
            self.seen.keys().warm_key(second);
            prefetch(&self.neighbours, second as usize);
            prefetch(&self.seen.values, second as usize);
        }
        Some(partition)
    }

    pub fn restored(&mut self) {
        let mut slots: Vec<Slot> = self.seen.keys().slots().collect();
        slots.sort_unstable_by_key(|&slot| self.seen.values[slot as usize]);
        slots.into_iter().for_each(|slot| self.append(slot));
    }
}

impl State for Retention {
    fn load(&mut self, entry: Entry<'_>) {
        self.seen.load(entry);
    }

    fn save(&mut self, changes: &mut Changes, thread: ThreadId) {
        self.seen.save(changes, thread);
    }

    fn save_early(&mut self, changes: &mut Changes) -> bool {
        self.seen.save_early(changes)
    }

    fn bytes(&self) -> usize {
        self.seen.bytes() + size_of_val(self.neighbours.as_slice())
    }

    fn spillable_bytes(&self) -> usize {
        if self.seen.spillable_bytes() < self.seen.bytes() { 0 } else { self.bytes() }
    }

    fn spill(&mut self, store: &ColdStore) {
        let (index, times) = self.seen.parts();
        self.agenda.extend(store, index.slots().map(|slot| (times[slot as usize], index.key(slot))));
        self.seen.spill(store);
        (self.neighbours, self.oldest, self.newest) = (Vec::new(), NONE, NONE);
    }
}
