//! Every kind of state behind one face, each with a model of what it must do.

use std::collections::{BTreeMap, BTreeSet};

use downpour_engine::operator::ThreadId;
use downpour_engine::state::{
    Bags, Changes, ColdStore, Entry, Grouping, KeyedRows, Lists, Panes, Rows, Slot, Sorted, State, Table, Timers,
    Values,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Add,
    Remove,
    /// Concerns the pane and no key, so every thread does it.
    Close,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub action: Action,
    pub pane: i64,
    pub key: Vec<u8>,
    pub value: u8,
}

/// By pane and key.
pub type Contents = BTreeMap<(i64, Vec<u8>), Vec<u8>>;

pub trait Subject: State {
    fn apply(&mut self, change: &Change);
    fn into_contents(self: Box<Self>) -> Contents;
}

pub struct StateKind {
    pub name: &'static str,
    pub new: fn(Grouping) -> Box<dyn Subject>,
    pub model: fn(&mut Contents, &Change),
}

pub const KINDS: [StateKind; 6] = [
    StateKind {
        name: "table",
        new: |grouping| Box::new(Table::new(Sets::default(), grouping).spillable()),
        model: |contents, change| {
            if change.action != Action::Close {
                model_sets(contents, &Change { pane: 0, ..change.clone() });
            }
        },
    },
    StateKind {
        name: "panes",
        new: |grouping| Box::new(Panes::new(Sets::default, grouping).spillable()),
        model: model_sets,
    },
    StateKind {
        name: "bags",
        new: |grouping| Box::new(Bags::new(grouping).spillable()),
        model: |contents, Change { action, pane, key, value }| match action {
            Action::Add => add_sorted(contents, *pane, key, *value),
            Action::Remove => {}
            Action::Close => contents.retain(|(other, _), _| other != pane),
        },
    },
    StateKind {
        name: "lists",
        new: |grouping| Box::new(Lists::new(grouping).spillable()),
        model: |contents, Change { action, key, value, .. }| {
            let mut list = contents.remove(&(0, key.clone())).unwrap_or_default();
            match action {
                Action::Add => list.push(*value),
                Action::Remove if !list.is_empty() => _ = list.remove(usize::from(*value) % list.len()),
                _ => {}
            }
            contents.extend((!list.is_empty()).then(|| ((0, key.clone()), list)));
        },
    },
    StateKind {
        name: "sorted",
        new: |grouping| Box::new(Keyed(Sorted::new(grouping).spillable(), BTreeSet::new())),
        model: |contents, Change { action, key, value, .. }| match action {
            Action::Add => _ = contents.insert((0, key.clone()), vec![*value; usize::from(value % 3)]),
            Action::Remove => _ = contents.remove(&(0, key.clone())),
            Action::Close => {}
        },
    },
    StateKind {
        name: "timers",
        new: |grouping| Box::new(Timers::new(grouping)),
        model: |contents, Change { action, pane, key, .. }| match action {
            Action::Add => _ = contents.insert((*pane, key.clone()), Vec::new()),
            Action::Remove => _ = contents.remove(&(*pane, key.clone())),
            Action::Close => contents.retain(|(time, _), _| time > pane),
        },
    },
];

fn add_sorted(contents: &mut Contents, pane: i64, key: &[u8], value: u8) {
    let values = contents.entry((pane, key.to_vec())).or_default();
    values.push(value);
    values.sort_unstable();
}

/// A value is a count of additions, followed by the distinct values in order.
fn model_sets(contents: &mut Contents, Change { action, pane, key, value }: &Change) {
    match action {
        Action::Add => {
            let set = contents.entry((*pane, key.clone())).or_insert(vec![0]);
            set[0] = set[0].wrapping_add(1);
            if let Err(at) = set[1..].binary_search(value) {
                set.insert(at + 1, *value);
            }
        }
        Action::Remove => _ = contents.remove(&(*pane, key.clone())),
        Action::Close => contents.retain(|(other, _), _| other != pane),
    }
}

#[derive(Clone, Default)]
struct Set {
    count: u8,
    members: BTreeSet<u8>,
    unsaved: Vec<u8>,
}

#[derive(Default)]
struct Sets(Vec<Set>);

impl Values for Sets {
    fn blank(&self) -> Self {
        Self::default()
    }

    fn put_away(&mut self, slot: Slot, out: &mut Vec<u8>) -> std::ops::Range<usize> {
        self.save(slot, out);
        out.extend(&self.0[slot as usize].members);
        0..0
    }

    fn bring_back(&mut self, slot: Slot, bytes: &[u8]) {
        self.load(slot, bytes);
        self.load_growth(slot, &bytes[1..]);
    }

    fn resize(&mut self, slots: usize) {
        self.0.resize(slots, Set::default());
    }

    fn reset(&mut self, slot: Slot) {
        self.0[slot as usize] = Set::default();
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) {
        out.push(self.0[slot as usize].count);
    }

    fn load(&mut self, slot: Slot, saved: &[u8]) {
        self.0[slot as usize].count = saved[0];
    }

    fn save_growth(&mut self, slot: Slot, out: &mut Vec<u8>) {
        out.append(&mut self.0[slot as usize].unsaved);
    }

    fn load_growth(&mut self, slot: Slot, saved: &[u8]) {
        for &member in saved {
            assert!(self.0[slot as usize].members.insert(member), "a member was stored twice");
        }
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|set| size_of::<Set>() + set.members.len()).sum()
    }
}

fn table_contents(pane: i64, table: &mut Table<Sets>) -> Contents {
    let value = |set: &Set| [set.count].into_iter().chain(set.members.clone()).collect();
    let mut contents = Contents::new();
    while let Some((keys, Sets(sets))) = table.next_page().map(Table::parts) {
        for slot in keys.slots() {
            assert_eq!(contents.insert((pane, keys.key(slot).to_vec()), value(&sets[slot as usize])), None);
        }
    }
    assert_eq!(table.is_empty(), contents.is_empty());
    contents
}

impl Subject for Table<Sets> {
    fn apply(&mut self, change: &Change) {
        let must_find = change.action == Action::Remove || change.value.is_multiple_of(3);
        let slot = match (change.action, must_find.then(|| self.fetch(&change.key)).flatten(), change.value % 3) {
            (Action::Remove, Some(slot), _) => return self.remove(slot),
            (Action::Remove | Action::Close, ..) => return,
            (_, Some(slot), 0) => {
                self.touch(slot);
                slot
            }
            (_, _, 1) => {
                let (mut keys, mut slots) = (Rows::default(), Vec::new());
                [b"not chosen", &change.key[..]].into_iter().for_each(|key| keys.push(key));
                self.slots(&keys, 1..2, &mut slots);
                slots[0]
            }
            _ => self.slot(&change.key),
        };
        let set = &mut self.values.0[slot as usize];
        set.count = set.count.wrapping_add(1);
        set.unsaved.extend(set.members.insert(change.value).then_some(change.value));
    }

    fn into_contents(mut self: Box<Self>) -> Contents {
        table_contents(0, &mut self)
    }
}

impl Subject for Panes<Sets> {
    fn apply(&mut self, change: &Change) {
        if change.action == Action::Close { self.remove(change.pane) } else { self.open(change.pane).apply(change) }
    }

    fn into_contents(mut self: Box<Self>) -> Contents {
        let panes: Vec<_> = self.range(..).collect();
        panes.into_iter().flat_map(|pane| table_contents(pane, self.get(pane).unwrap())).collect()
    }
}

impl Subject for Bags {
    fn apply(&mut self, change: &Change) {
        let mut batch = KeyedRows::default();
        if change.action == Action::Add {
            batch.keys.push(&change.key);
            batch.rows.push(&[change.value]);
        }
        if change.action == Action::Close { drop(self.take(change.pane)) } else { self.add(change.pane, batch) }
    }

    fn into_contents(mut self: Box<Self>) -> Contents {
        let mut contents = Contents::new();
        while let Some(pane) = self.first() {
            let parts = [0..300, 300..1024].into_iter().take(if self.spilled_bytes(pane) > 0 { 2 } else { 0 });
            let parts: Vec<_> = parts.map(|groups| self.take_groups(pane, groups)).collect();
            let whole = self.take(pane);
            assert!(whole.iter().all(|batch| !batch.keys.is_empty()));
            for KeyedRows { keys, rows } in parts.into_iter().chain(whole) {
                keys.iter().zip(rows.iter()).for_each(|(key, row)| add_sorted(&mut contents, pane, key, row[0]));
            }
        }
        assert_eq!(self.bytes(), 0);
        contents
    }
}

impl Subject for Lists {
    fn apply(&mut self, change: &Change) {
        if change.action == Action::Remove {
            self.fetch(&change.key);
        }
        match (change.action, self.keys().find(&change.key)) {
            (Action::Add, _) => _ = self.push(&change.key, &[&[change.value]]),
            (Action::Remove, Some(list)) => {
                let at = usize::from(change.value) % self.len(list);
                let item = self.items(list).nth(at).unwrap();
                assert_eq!(self.newest(list, self.len(list) - 1 - at), Some(item));
                self.remove(item);
            }
            _ => {}
        }
    }

    fn into_contents(mut self: Box<Self>) -> Contents {
        let mut contents = Contents::new();
        while let Some(page) = self.next_page() {
            for list in page.keys().slots() {
                let rows = page.items(list).map(|item| page.row(item)[0]).collect();
                assert_eq!(contents.insert((0, page.keys().key(list).to_vec()), rows), None);
            }
        }
        contents
    }
}

/// With every key that it has ever had, since those on disk cannot be listed.
struct Keyed(Sorted, BTreeSet<Vec<u8>>);

impl State for Keyed {
    fn load(&mut self, entry: Entry<'_>) {
        self.1.insert(entry.key.into());
        self.0.load(entry);
    }

    fn save(&mut self, changes: &mut Changes, thread: ThreadId) {
        self.0.save(changes, thread);
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn spillable_bytes(&self) -> usize {
        self.0.spillable_bytes()
    }

    fn spill(&mut self, store: &ColdStore) {
        self.0.spill(store);
    }
}

impl Subject for Keyed {
    fn apply(&mut self, Change { action, key, value, .. }: &Change) {
        self.1.insert(key.clone());
        self.0.fetch(key);
        match action {
            Action::Add => self.0.insert(key, vec![*value; usize::from(value % 3)].into()),
            Action::Remove => assert_eq!(self.0.get(key).map(Box::from), self.0.remove(key)),
            Action::Close => {}
        }
    }

    fn into_contents(mut self: Box<Self>) -> Contents {
        self.1.iter().for_each(|key| self.0.fetch(key));
        self.0.with_prefix(&[]).map(|(key, value)| ((0, key.to_vec()), value.to_vec())).collect()
    }
}

impl Subject for Timers {
    fn apply(&mut self, change: &Change) {
        match change.action {
            Action::Add => self.set(change.pane, &change.key),
            Action::Remove => self.cancel(change.pane, &change.key),
            Action::Close => while self.pop_due(change.pane).is_some() {},
        }
    }

    fn into_contents(mut self: Box<Self>) -> Contents {
        let timers: Vec<_> = std::iter::from_fn(|| self.pop_due(i64::MAX)).collect();
        assert!(timers.is_sorted());
        timers.into_iter().map(|timer| (timer, Vec::new())).collect()
    }
}
