//! A queue of rows for each key, linked through its [`Nodes`].
//!
//! The rows that one checkpoint finds new are a *generation*, stored as a pane with entries for each key group. A
//! later removal adds a tombstone to that pane. A pane goes whole with its last row, and is written again once most of
//! it is dead, so a window that rows pass through costs no work for each row that leaves.

mod nodes;
mod spill;

use std::collections::{BTreeMap, HashSet};

use nodes::{Link, Nodes};
use smallvec::SmallVec;

use super::cache::{BLOCK, is_cold, prefetch};
use super::cold::Bookmark;
use super::{Changes, ColdStore, Entry, Grouping, KeyGroup, KeyIndex, Slot, State};
use crate::checkpoint::segment::{put_bytes, take_bytes};
use crate::operator::ThreadId;

const NONE: u32 = u32::MAX;
/// How stored keys start. Tombstones sort first, so loading knows them before the rows.
const TOMBSTONES: u8 = 0;
const ROWS: u8 = 1;
/// A key group's rows are stored in numbered entries of about this size, so that no buffer grows with the generation.
const ENTRY_BYTES: usize = 16 << 10;

/// One row of a list. It stays valid until that row is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item(u32);

#[derive(Clone, Copy, Default)]
struct Ends {
    first: u32,
    last: u32,
    length: u32,
}

#[derive(Default)]
struct Generation {
    /// `None` until it is stored.
    pane: Option<i64>,
    /// Nodes in the order of their lists, or `NONE` for those removed.
    members: Vec<u32>,
    live: usize,
    /// How many rows its pane holds, dead or alive, and how many of the living are not in memory.
    stored: usize,
    shelved: usize,
    /// Each stored member has a serial that is unique within its pane and key group: its index, unless it was loaded.
    serials: Vec<u32>,
    /// The key group and serial of each stored row that has been removed since the last save.
    removed: Vec<(u16, u32)>,
}

impl Generation {
    fn serial(&self, member: u32) -> u32 {
        self.serials.get(member as usize).copied().unwrap_or(member)
    }
}

/// A queue of rows for each key. A checkpoint writes only the rows that are new, however long their queue is.
pub struct Lists {
    index: KeyIndex,
    ends: Vec<Ends>,
    nodes: Nodes,
    generations: Vec<Generation>,
    free_generations: Vec<u32>,
    /// The generation that new rows join.
    current: u32,
    /// Stored generations that have lost rows since the last save.
    changed: Vec<u32>,
    /// Loaded generations with tombstones. In this thread's key groups they may be all dead, so the first save that
    /// writes anything looks at them too.
    thinned: Vec<u32>,
    /// Higher than any pane or tombstone number in this thread's key groups.
    next_number: i64,
    /// While loading: the pane and key group being read, its generation, and its dead rows.
    loading: Option<(i64, KeyGroup, u32, HashSet<u32>)>,
    grouping: Grouping,
    may_spill: bool,
    cold: Option<Box<spill::Cold>>,
    /// How far [`Lists::next_page`] has come.
    reading: Option<Bookmark>,
}

impl Lists {
    /// No lists yet.
    pub fn new(grouping: Grouping) -> Self {
        let (index, ends, nodes, free_generations, changed) = Default::default();
        let generations = vec![Generation::default()];
        Self {
            index,
            ends,
            nodes,
            generations,
            free_generations,
            current: 0,
            changed,
            thinned: Vec::new(),
            next_number: 0,
            loading: None,
            grouping,
            may_spill: false,
            cold: None,
            reading: None,
        }
    }

    /// The keys that have rows.
    pub fn keys(&self) -> &KeyIndex {
        &self.index
    }

    /// How many rows a list has. One that has just lost its last row has none.
    #[inline]
    pub fn len(&self, list: Slot) -> usize {
        self.ends[list as usize].length as usize
    }

    #[inline]
    fn item(node: u32) -> Option<Item> {
        (node != NONE).then_some(Item(node))
    }

    /// A list's oldest row.
    #[inline]
    pub fn first(&self, list: Slot) -> Option<Item> {
        Self::item(self.ends[list as usize].first)
    }

    /// The next newer row of the same list.
    #[inline]
    pub fn after(&self, item: Item) -> Option<Item> {
        Self::item(self.nodes.get(item.0, Link::After))
    }

    /// A list's rows, oldest first.
    #[inline]
    pub fn items(&self, list: Slot) -> impl Iterator<Item = Item> + use<'_> {
        std::iter::successors(self.first(list), |&item| self.after(item))
    }

    /// The row that has `back` newer ones in its list.
    #[inline]
    pub fn newest(&self, list: Slot, back: usize) -> Option<Item> {
        let last = Self::item(self.ends[list as usize].last).filter(|_| back < self.len(list));
        (0..back).try_fold(last?, |item, _| Self::item(self.nodes.get(item.0, Link::Before)))
    }

    /// A row's bytes.
    #[inline]
    pub fn row(&self, item: Item) -> &[u8] {
        self.nodes.row(item.0)
    }

    /// Whether there are so many keys that [`Lists::warm`] does anything.
    #[inline]
    pub fn is_cold(&self) -> bool {
        is_cold(self.ends.len())
    }

    /// Prepares for work at the ends of the lists of a [block](super::cache) of keys.
    pub fn warm<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        let mut lists = SmallVec::<[Slot; BLOCK]>::new();
        self.index.warm(keys, |list| {
            prefetch(&self.ends, list as usize);
            lists.push(list);
        });
        let ends = lists.iter().map(|&list| self.ends[list as usize]);
        ends.clone().for_each(|ends| [ends.first, ends.last].into_iter().for_each(|node| self.nodes.prefetch(node)));
        ends.filter(|ends| ends.length > 2)
            .for_each(|ends| self.nodes.prefetch(self.nodes.get(ends.first, Link::After)));
    }

    /// Adds a row, given in parts, to the end of a key's list.
    #[inline]
    pub fn push(&mut self, key: &[u8], parts: &[&[u8]]) -> (Slot, Item) {
        self.fetch(key);
        self.append(key, parts, self.current)
    }

    fn append(&mut self, key: &[u8], parts: &[&[u8]], generation: u32) -> (Slot, Item) {
        let list = self.index.intern(key);
        if list as usize >= self.ends.len() {
            self.ends.push(Ends { first: NONE, last: NONE, length: 0 });
        }
        let (ends, Generation { members, live, .. }) =
            (&mut self.ends[list as usize], &mut self.generations[generation as usize]);
        let at = self.nodes.add([list, ends.last, NONE, members.len() as u32, generation], parts);
        match std::mem::replace(&mut ends.last, at) {
            NONE => ends.first = at,
            before => self.nodes.set(before, Link::After, at),
        }
        ends.length += 1;
        members.push(at);
        *live += 1;
        // Without checkpoints nothing else would ever shorten the members.
        if members.len() > 2 * *live + 1024 && generation == self.current {
            self.close_ranks(generation);
        }
        (list, Item(at))
    }

    /// Takes a row out of its list. A key goes with its last row.
    pub fn remove(&mut self, item: Item) {
        let [list, before, after, member, generation] = self.nodes.links(item.0);
        self.nodes.remove(item.0);
        let own = &mut self.generations[generation as usize];
        own.members[member as usize] = NONE;
        own.live -= 1;
        if own.pane.is_some() {
            self.changed.extend(own.removed.is_empty().then_some(generation));
            own.removed.push((self.grouping.group(self.index.key(list)).0, own.serial(member)));
        }
        let ends = &mut self.ends[list as usize];
        if before == NONE {
            ends.first = after
        } else {
            self.nodes.set(before, Link::After, after)
        }
        if after == NONE {
            ends.last = before
        } else {
            self.nodes.set(after, Link::Before, before)
        }
        ends.length -= 1;
        if ends.length == 0 {
            self.unshelve(list);
            self.index.remove(list);
        } else if before == NONE {
            // Rows mostly leave oldest first, and whoever takes one looks at the next.
            self.nodes.prefetch(self.nodes.get(after, Link::After));
        }
    }

    fn close_ranks(&mut self, generation: u32) {
        let members = &mut self.generations[generation as usize].members;
        let unmoved = members.iter().position(|&node| node == NONE).unwrap_or(members.len());
        members.retain(|&node| node != NONE);
        (0..).zip(members).skip(unmoved).for_each(|(member, node)| self.nodes.set(*node, Link::Member, member));
    }

    fn new_generation(&mut self) -> u32 {
        self.free_generations.pop().unwrap_or_else(|| {
            self.generations.push(Generation::default());
            self.generations.len() as u32 - 1
        })
    }

    /// Writes all of a generation's rows.
    fn store(&mut self, generation: u32, pane: i64, changes: &mut Changes) {
        self.close_ranks(generation);
        let (generation, mut by_group) =
            (&mut self.generations[generation as usize], vec![Vec::new(); KeyGroup::COUNT + 1]);
        (generation.pane, generation.serials, generation.stored) = (Some(pane), Vec::new(), generation.members.len());
        generation.members.shrink_to_fit();
        let mut entries = 0_u32;
        let mut put = |group: u16, value: &mut Vec<u8>| {
            changes.put(pane, KeyGroup(group), &[&[ROWS][..], &entries.to_be_bytes()].concat(), value);
            value.clear();
            entries += 1;
        };
        for (at, &node) in generation.members.iter().enumerate() {
            if let Some(&[soon, .., later]) = generation.members.get(at + BLOCK / 4..at + BLOCK / 2) {
                self.nodes.prefetch(later);
                self.index.warm_key(self.nodes.get(soon, Link::List));
            }
            let key = self.index.key(self.nodes.get(node, Link::List));
            let KeyGroup(group) = self.grouping.group(key);
            let value = &mut by_group[usize::from(group)];
            value.extend_from_slice(&(at as u32).to_le_bytes());
            put_bytes(value, key);
            put_bytes(value, self.nodes.row(node));
            if value.len() >= ENTRY_BYTES {
                put(group, value);
            }
        }
        (0..).zip(&mut by_group).filter(|(_, value)| !value.is_empty()).for_each(|(group, value)| put(group, value));
    }
}

impl State for Lists {
    fn load(&mut self, Entry { pane, group, key, mut value }: Entry<'_>) {
        let (generation, mut dead) = match self.loading.take() {
            Some((same, same_group, generation, dead)) if same == pane => {
                (generation, if same_group == group { dead } else { HashSet::new() })
            }
            _ => (self.new_generation(), HashSet::new()),
        };
        self.generations[generation as usize].pane = Some(pane);
        self.next_number = self.next_number.max(pane + 1);
        if let [TOMBSTONES, number @ ..] = key {
            let number = i64::from_be_bytes(number.try_into().expect("tombstones are numbered"));
            self.next_number = self.next_number.max(number + 1);
            dead.extend(value.as_chunks().0.iter().map(|serial| u32::from_le_bytes(*serial)));
            self.thinned.extend((self.thinned.last() != Some(&generation)).then_some(generation));
        } else {
            while let Some((serial, mut rest)) = value.split_first_chunk() {
                let serial = u32::from_le_bytes(*serial);
                let (key, row) =
                    take_bytes(&mut rest).zip(take_bytes(&mut rest)).expect("a stored row follows its key");
                if dead.contains(&serial) {
                    self.generations[generation as usize].members.push(NONE);
                } else {
                    self.fetch(key);
                    self.append(key, &[row], generation);
                }
                self.generations[generation as usize].stored += 1;
                self.generations[generation as usize].serials.push(serial);
                value = rest;
            }
        }
        self.loading = Some((pane, group, generation, dead));
    }

    fn save(&mut self, changes: &mut Changes, thread: ThreadId) {
        self.renew();
        let (number, mut changed) = (self.next_number, std::mem::take(&mut self.changed));
        (self.next_number, self.loading) = (number + 1, None);
        if !changed.is_empty() || self.generations[self.current as usize].live > 0 {
            changed.append(&mut self.thinned);
        }
        changed.sort_unstable();
        changed.dedup();
        for index in changed {
            let generation = &mut self.generations[index as usize];
            let (pane, removed) = (generation.pane.expect("it was stored"), std::mem::take(&mut generation.removed));
            if generation.live * 3 > generation.stored || generation.shelved > 0 {
                let mut by_group = BTreeMap::<u16, Vec<u8>>::new();
                removed
                    .into_iter()
                    .for_each(|(group, serial)| by_group.entry(group).or_default().extend(serial.to_le_bytes()));
                let key = [&[TOMBSTONES][..], &number.to_be_bytes()].concat();
                by_group.into_iter().for_each(|(group, value)| changes.put(pane, KeyGroup(group), &key, &value));
                continue;
            }
            self.grouping.drop_pane(pane, changes, thread);
            if generation.live > 0 {
                self.store(index, pane, changes);
            } else {
                *generation = Generation::default();
                self.free_generations.push(index);
            }
        }
        if self.generations[self.current as usize].live > 0 {
            self.store(self.current, number, changes);
            self.current = self.new_generation();
        }
    }

    fn bytes(&self) -> usize {
        self.index.bytes() + size_of_val(self.ends.as_slice()) + self.nodes.bytes()
    }

    fn spillable_bytes(&self) -> usize {
        self.freeable_bytes()
    }

    fn spill(&mut self, store: &ColdStore) {
        self.put_on_shelf(store);
    }
}
