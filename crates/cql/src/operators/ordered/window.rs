//! Every kind of window, as the rows that enter and leave it. It knows nothing of what they hold.

use std::sync::Arc;

use downpour_engine::state::{Grouping, KeyGroup, Lists, Rows, State};
use smallvec::SmallVec;

use super::deadlines::{Deadlines, Key};
use super::record::{Arrival, Record};
use super::sorting::Sorting;
use crate::operators::candidates::Bounds;
use crate::plan::{Side, Window};

/// What one step does to a window.
#[derive(Default)]
pub struct Change {
    pub enter: Rows,
    pub leave: Rows,
    pub bounds: Bounds,
    /// Rows only leave, and after the time at which the input ended: nothing is to be output.
    pub is_quiet: bool,
}

impl Change {
    pub fn clear(&mut self) {
        self.enter.clear();
        self.leave.clear();
        self.is_quiet = false;
    }
}

/// Takes rows from the front of a partition's list for as long as `goes` says so, given the row and the list's length.
#[inline]
pub fn pop_while(
    lists: &mut Lists,
    partition: &[u8],
    goes: impl Fn(Record, usize) -> bool,
    mut gone: impl FnMut(&[u8]),
) {
    lists.fetch(partition);
    let Some(list) = lists.keys().find(partition) else { return };
    while let Some(item) = lists.first(list).filter(|&item| goes(Record(lists.row(item)), lists.len(list))) {
        gone(lists.row(item));
        lists.remove(item);
    }
}

/// A partition's rows, oldest first, once it has been fetched.
#[inline]
pub fn rows_of<'a>(lists: &'a Lists, partition: &[u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let first = lists.keys().find(partition).and_then(|list| lists.first(list));
    std::iter::successors(first, |&item| lists.after(item)).map(|item| lists.row(item))
}

/// Every row with its partition.
pub fn all_rows(lists: &Lists) -> impl Iterator<Item = (&[u8], &[u8])> {
    lists
        .keys()
        .slots()
        .flat_map(move |list| lists.items(list).map(move |item| (lists.keys().key(list), lists.row(item))))
}

/// Goes through some lists in turn, a page at a time, to rebuild what is not saved.
#[derive(Default)]
pub struct Rereading(usize);

impl Rereading {
    /// The next page, with the place of its lists among the others.
    pub fn next<'a>(&mut self, lists: impl IntoIterator<Item = &'a mut Lists>) -> Option<(usize, &'a Lists)> {
        lists.into_iter().skip(self.0).find_map(|lists| {
            let page = lists.next_page();
            self.0 += usize::from(page.is_none());
            Some((self.0, page?))
        })
    }
}

pub struct WindowState {
    pub kind: Window,
    /// Rows are held by key group rather than by key, so that there are few lists and they stay in cache.
    is_pooled: bool,
    /// The rows of a sliding window, or of the batch that is being filled.
    held: Lists,
    /// The batch that was released last, if anything needs to know when it leaves.
    released: Option<Lists>,
    sorted: Sorting,
    deadlines: Deadlines,
    rereading: Rereading,
    /// How many rows an unbounded window keeps, for `previous`.
    pub memory: usize,
    /// Whether a session keeps just its first and last row.
    pub keeps_only_ends: bool,
}

impl WindowState {
    /// With `may_spill`, the order of rows matters only within a partition when they are restored.
    pub fn new(side: &Side, keeps_released: bool, may_spill: bool, grouping: &Grouping) -> Self {
        let is_pooled = side.is_spread && matches!(side.window, Window::ClockSlide(_));
        let pool = |name: &[u8]| KeyGroup(u16::from_le_bytes([name[0], name[1]]));
        // A few long lists that every batch of rows adds to would come straight back.
        let may_spill = may_spill && !is_pooled && (side.is_spread || !side.partition.is_empty());
        let lists = |grouping| if may_spill { Lists::new(grouping).spillable() } else { Lists::new(grouping) };
        Self {
            kind: side.window.clone(),
            is_pooled,
            held: lists(if is_pooled && matches!(grouping, Grouping::Key) {
                Grouping::Custom(Arc::new(pool))
            } else {
                grouping.clone()
            }),
            released: keeps_released.then(|| lists(grouping.clone())),
            sorted: Sorting::new(grouping.clone()),
            deadlines: Deadlines::default(),
            rereading: Rereading::default(),
            memory: 0,
            keeps_only_ends: false,
        }
    }

    /// Prepares for a block of arrivals in these partitions.
    pub fn warm<'a>(&self, partitions: impl Iterator<Item = &'a [u8]> + Clone) {
        [&self.held].into_iter().chain(&self.released).for_each(|lists| lists.warm(partitions.clone()));
    }

    /// Now and then, prepares for the next block of partitions that will be due, and shows each one's oldest row.
    #[inline]
    pub fn warm_due(&mut self, oldest: impl FnOnce(&mut dyn Iterator<Item = Record>)) {
        if let Some(partitions) = self.deadlines.upcoming() {
            self.held.warm(partitions.clone());
            oldest(&mut partitions.filter_map(|partition| rows_of(&self.held, partition).next()).map(Record));
        }
    }

    /// The rows of a window without partitions, oldest first.
    pub fn unpartitioned(&self) -> impl Iterator<Item = Record<'_>> {
        rows_of(&self.held, &[]).map(Record)
    }

    /// The row that is `back` rows before one that is about to be admitted.
    pub fn previous(&self, partition: &[u8], back: usize) -> Option<Record<'_>> {
        self.held.newest(self.held.keys().find(partition)?, back - 1).map(|item| Record(self.held.row(item)))
    }

    /// The first half of an arrival: the rows that it pushes out, or the batch that it closes.
    #[inline]
    pub fn make_room(&mut self, arrival: &Arrival, change: &mut Change) {
        let (partition, time) = (arrival.partition, arrival.record.time());
        let leave = |row: &[u8]| change.leave.push(row);
        self.held.fetch(partition);
        match &self.kind {
            Window::RowsSlide(count) => pop_while(&mut self.held, partition, |_, rows| rows >= *count, leave),
            Window::TriggerSlide(length) => {
                pop_while(&mut self.held, partition, |row, _| row.time() <= time - length, leave)
            }
            Window::Today(days) => {
                let midnight = days.interval(time).0;
                pop_while(&mut self.held, partition, |row, _| row.time() < midnight, leave);
            }
            Window::TriggerBatch(length)
                if rows_of(&self.held, partition)
                    .next()
                    .is_some_and(|first| time - Record(first).time() >= *length) =>
            {
                self.release(partition, change);
            }
            _ => {}
        }
    }

    /// The second half. `record` is the arrival's, perhaps with more values.
    #[inline]
    pub fn admit(&mut self, arrival: &Arrival, record: Record, change: &mut Change) {
        let (partition, now) = (arrival.partition, record.arrival());
        if self.kind.slides() || self.kind.is_sorted() {
            change.enter.push(record.0);
        }
        match self.kind {
            Window::Unbounded if self.memory == 0 => return,
            Window::ClockSorted(length) if record.time() + length <= now => return change.leave.push(record.0),
            Window::RowsSorted(_) | Window::ClockSorted(_) => {
                self.sorted.insert(partition, record);
                if matches!(self.kind, Window::RowsSorted(count) if self.sorted.len() > count) {
                    self.sorted.release(&mut change.leave);
                }
                return;
            }
            _ => {}
        }
        let pool = self.is_pooled.then(|| KeyGroup::of(partition).0.to_le_bytes());
        let partition = pool.as_ref().map_or(partition, |pool| pool);
        let (list, _) = self.held.push(partition, &[record.0]);
        if self.keeps_only_ends && self.held.len(list) > 2 {
            self.held.newest(list, 1).into_iter().for_each(|item| self.held.remove(item));
        }
        match (&self.kind, self.held.len(list)) {
            (Window::Unbounded, rows) if rows > self.memory => {
                self.held.first(list).into_iter().for_each(|item| self.held.remove(item))
            }
            (Window::RowsBatch(count), rows) if rows >= *count => self.release(partition, change),
            (Window::ClockSlide(length) | Window::Session(length), _) => self.deadlines.push(now + length, partition),
            (Window::ClockBatch(calendar), 1) => self.deadlines.push(calendar.end(now), partition),
            (Window::Hopping(hopping), 1) => self.deadlines.push(hopping.ends.end(now), partition),
            _ => {}
        }
    }

    /// The open batch enters, in place of the one before.
    fn release(&mut self, partition: &[u8], change: &mut Change) {
        if let Some(released) = &mut self.released {
            pop_while(released, partition, |_, _| true, |row| change.leave.push(row));
        }
        pop_while(
            &mut self.held,
            partition,
            |_, _| true,
            |row| {
                change.enter.push(row);
                self.released.as_mut().map(|released| released.push(partition, &[row]));
            },
        );
    }

    #[inline]
    pub fn next_due(&self, draining: bool) -> Option<i64> {
        match self.kind {
            Window::ClockSlide(_) if draining => None,
            Window::ClockSorted(length) => self.sorted.least().map(|row| row.time() + length),
            _ => self.deadlines.next(),
        }
    }

    /// The partitions that must now be given to [`WindowState::fire`].
    pub fn take_due(&mut self, due: i64, draining: bool) -> SmallVec<[Key; 1]> {
        match self.kind {
            _ if self.next_due(draining).is_none_or(|next| next > due) => SmallVec::new(),
            Window::ClockSorted(_) => [Key::new()].into(),
            _ => self.deadlines.take(due),
        }
    }

    /// Moves a partition to the time `due`. The input's time has only `reached` so far.
    pub fn fire(&mut self, due: i64, reached: i64, draining: bool, partition: &[u8], change: &mut Change) {
        self.held.fetch(partition);
        match &self.kind {
            Window::ClockSlide(length) => {
                change.is_quiet = due > reached;
                pop_while(
                    &mut self.held,
                    partition,
                    |row, _| row.arrival() + length <= due,
                    |row| change.leave.push(row),
                );
            }
            Window::ClockBatch(calendar) => {
                let (before, next) = (change.enter.len(), calendar.end(due));
                change.bounds = calendar.interval(due - 1);
                // The last batch stays for the other side of a join, with no empty one after it.
                if draining && change.bounds.0 > reached && self.held.keys().find(partition).is_none() {
                    return;
                }
                self.release(partition, change);
                change.is_quiet = change.enter.is_empty() && change.bounds.0 > reached;
                if self.released.is_some() && change.enter.len() > before {
                    self.deadlines.push(next, partition);
                }
            }
            Window::Session(gap) => {
                if self.previous(partition, 1).is_some_and(|last| last.arrival() + gap <= due) {
                    let start = rows_of(&self.held, partition).next().map(|row| Record(row).arrival());
                    change.bounds = (start.unwrap_or(due), due);
                    pop_while(&mut self.held, partition, |_, _| true, |row| change.enter.push(row));
                }
            }
            Window::Hopping(hopping) => {
                let window = hopping.ends.number(due);
                let (start, next_start) = (hopping.starts.boundary(window), hopping.starts.boundary(window + 1));
                change.bounds = (start, due);
                rows_of(&self.held, partition)
                    .filter(|row| Record(row).time() >= start)
                    .for_each(|row| change.enter.push(row));
                pop_while(&mut self.held, partition, |row, _| row.time() < next_start, |_| {});
                if self.held.keys().find(partition).is_some() {
                    self.deadlines.push(hopping.ends.end(due), partition);
                }
            }
            _ => {
                while self.next_due(false).is_some_and(|next| next <= due) {
                    self.sorted.release(&mut change.leave);
                }
            }
        }
    }

    /// The partitions that the end of input has a step for, in order, each as often as it has one.
    pub fn unfinished(&mut self) -> Vec<Key> {
        let mut partitions = Vec::new();
        while matches!(self.kind, Window::TriggerBatch(_))
            && let Some(open) = self.held.next_page()
        {
            partitions.extend(open.keys().slots().map(|list| Key::from(open.keys().key(list))));
        }
        partitions.sort_unstable();
        partitions.resize(partitions.len() + self.sorted.len(), Key::new());
        partitions
    }

    pub fn finish(&mut self, partition: &[u8], change: &mut Change) {
        if self.kind.is_sorted() { self.sorted.release(&mut change.leave) } else { self.release(partition, change) }
    }

    /// Drops a partition's rows. Those that had entered leave.
    pub fn forget(&mut self, partition: &[u8], change: &mut Change) {
        if self.is_pooled {
            return;
        }
        let has_entered = self.kind.slides();
        pop_while(
            &mut self.held,
            partition,
            |_, _| true,
            |row| {
                if has_entered {
                    change.leave.push(row)
                }
            },
        );
        self.release(partition, change);
    }

    pub fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.held);
        self.sorted.state(visit);
        visit(&mut self.deadlines);
        self.released.iter_mut().for_each(|released| visit(released));
    }

    /// Rebuilds some of what is not saved, and shows `present` those of its rows that have entered and not left, oldest
    /// first. Returns `false` once nothing was left to do.
    pub fn restore_some(&mut self, clock: i64, present: impl FnMut(Record)) -> bool {
        let lists = [&mut self.held].into_iter().chain(&mut self.released);
        let Some((place, page)) = self.rereading.next(lists) else { return false };
        let due = |row: Record| match &self.kind {
            _ if clock == i64::MAX => None,
            Window::ClockSlide(length) | Window::Session(length) => Some(row.arrival() + length),
            Window::ClockBatch(calendar) => Some(calendar.end(clock)),
            Window::Hopping(hopping) => Some(hopping.ends.end(clock)),
            _ => None,
        };
        self.deadlines
            .restore(all_rows(page).filter_map(|(partition, row)| Some((due(Record(row))?, partition.into()))));
        let slides = self.kind.slides() && self.kind != Window::Unbounded;
        let mut rows: Vec<_> = all_rows(page).filter(|_| slides == (place == 0)).map(|(_, row)| Record(row)).collect();
        // A sorted window has no other rows, and so just one page of them.
        if place == 0 && self.kind.is_sorted() {
            self.sorted.restored();
            rows.extend(self.sorted.records());
        }
        rows.sort_by_key(|row| row.arrival());
        rows.into_iter().for_each(present);
        true
    }
}
