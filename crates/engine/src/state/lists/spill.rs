//! Lists that are partly on disk. All go there at once, each as one value, and each comes back when it is next used.
//!
//! A row keeps its generation and serial there, so that its removal is still a tombstone. A generation with rows on
//! disk cannot be written again; instead the lists there are moved to new generations, in turn, as garbage builds up.

use std::collections::HashSet;

use super::nodes::Link;
use super::{Item, Lists};
use crate::checkpoint::segment::{put_bytes, take_bytes};
use crate::state::cold::{Bookmark, ColdStore, Shelf};
use crate::state::{Rows, Slot, State};

pub struct Cold {
    shelf: Shelf,
    /// The lists in memory that have a copy on disk, which is never read.
    fetched: HashSet<Slot, foldhash::fast::RandomState>,
    page: Lists,
    /// How far the lists have been renewed.
    renewed: Bookmark,
}

/// Each row's generation, serial and bytes.
fn rows(mut value: &[u8]) -> impl Iterator<Item = (u32, u32, &[u8])> {
    std::iter::from_fn(move || {
        let (generation, serial);
        ((generation, serial), value) = postcard::take_from_bytes(value).ok()?;
        Some((generation, serial, take_bytes(&mut value)?))
    })
}

impl Lists {
    /// Lets them go to disk between two calls of their operator, which must therefore keep no slot or item from one to
    /// the next. [`Lists::keys`] then has only those in memory: see [`Lists::fetch`] and [`Lists::next_page`].
    #[must_use]
    pub fn spillable(self) -> Self {
        Self { may_spill: true, ..self }
    }

    /// Whether any have gone to disk.
    #[inline]
    pub fn is_spilled(&self) -> bool {
        self.cold.is_some()
    }

    /// Brings a key's list into memory, if it is on disk. Adding a row does that by itself.
    #[inline]
    pub fn fetch(&mut self, key: &[u8]) {
        if self.cold.is_some() && self.index.find(key).is_none() {
            self.bring_back(key);
        }
    }

    #[cold]
    fn bring_back(&mut self, key: &[u8]) {
        let Some(mut cold) = self.cold.take() else { return };
        if let Some(value) = cold.shelf.get(key) {
            for (number, serial, row) in rows(&value) {
                self.append(key, &[row], number);
                let generation = &mut self.generations[number as usize];
                generation.serials.push(serial);
                (generation.live, generation.shelved) = (generation.live - 1, generation.shelved - 1);
            }
        }
        cold.fetched.extend(self.index.find(key));
        self.cold = Some(cold);
    }

    /// Forgets the copy on disk of a list that has just lost its last row.
    #[inline]
    pub(super) fn unshelve(&mut self, list: Slot) {
        if let Some(cold) = &mut self.cold
            && cold.fetched.remove(&list)
        {
            cold.shelf.remove(self.index.key(list));
        }
    }

    /// As [`crate::state::Table::next_page`].
    pub fn next_page(&mut self) -> Option<&Self> {
        let Some(bookmark) = &mut self.reading else {
            self.reading = Some(Bookmark::default());
            return Some(self);
        };
        let has_page = self.cold.as_deref_mut().is_some_and(|Cold { shelf, page, .. }| {
            *page = Self::new(self.grouping.clone());
            shelf.read_page(bookmark, |key, value| {
                if self.index.find(key).is_none() {
                    rows(value).for_each(|(_, _, row)| _ = page.push(key, &[row]));
                }
            })
        });
        self.reading.take_if(|_| !has_page);
        self.cold.as_ref().filter(|_| has_page).map(|cold| &cold.page)
    }

    pub(super) fn freeable_bytes(&self) -> usize {
        let shelf = self.cold.as_ref().map(|cold| &cold.shelf);
        let can = self.may_spill && self.reading.is_none() && Shelf::suits(shelf, self.bytes(), self.ends.len());
        if can { self.bytes() } else { 0 }
    }

    /// Every row must be in a stored generation.
    pub(super) fn put_on_shelf(&mut self, store: &ColdStore) {
        let mut cold = self.cold.take().unwrap_or_else(|| {
            let (fetched, renewed) = Default::default();
            Box::new(Cold { shelf: Shelf::new(store), fetched, page: Self::new(self.grouping.clone()), renewed })
        });
        let write = |list, out: &mut Vec<u8>| {
            for item @ Item(node) in self.items(list) {
                let (member, generation) = (self.nodes.get(node, Link::Member), self.nodes.get(node, Link::Generation));
                let serial = self.generations[generation as usize].serial(member);
                postcard::to_io(&(generation, serial), &mut *out).expect("numbers serialize");
                put_bytes(out, self.row(item));
            }
        };
        cold.shelf.put_all(self.index.slots(), |list| self.index.key(list), write);
        for generation in &mut self.generations {
            (generation.members, generation.serials, generation.shelved) = (Vec::new(), Vec::new(), generation.live);
        }
        (self.index, self.ends, self.nodes, cold.fetched) = Default::default();
        self.cold = Some(cold);
    }

    /// Makes the rows of some lists on disk new, if most of what is stored is dead: about twice as many as have been
    /// removed since the last save.
    pub(super) fn renew(&mut self) {
        let sum = |count: fn(&super::Generation) -> usize| self.generations.iter().map(count).sum::<usize>();
        if self.cold.is_none() || self.reading.is_some() || sum(|it| it.stored) <= 4 * sum(|it| it.live) {
            return;
        }
        let (mut owed, mut keys, mut renewed) = (2 * sum(|it| it.removed.len()), Rows::default(), Rows::default());
        while let Some(Cold { shelf, renewed: bookmark, .. }) = self.cold.as_deref_mut().filter(|_| owed > 0) {
            keys.clear();
            if !shelf.read_page(bookmark, |key, _| keys.push(key)) {
                (*bookmark, owed) = (Bookmark::default(), 0);
            }
            for key in keys.iter() {
                self.fetch(key);
                let Some(list) = self.index.find(key) else { continue };
                let items: Vec<Item> = self.items(list).collect();
                renewed.clear();
                items.iter().for_each(|&item| renewed.push(self.row(item)));
                renewed.iter().for_each(|row| _ = self.push(key, &[row]));
                owed = owed.saturating_sub(items.len());
                items.into_iter().for_each(|item| self.remove(item));
            }
        }
    }
}
