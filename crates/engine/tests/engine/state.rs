//! Each kind of state against its model, through saves, merges and restores at other thread counts.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use downpour_engine::Memory;
use downpour_engine::checkpoint::{Sieve, StoredState};
use downpour_engine::state::cold::Shelf;
use downpour_engine::state::{
    Changes, ColdStore, Grouping, KeyGroup, KeyIndex, Lists, Panes, Rows, Sorted, State, stable_hash,
};
use fastrand::Rng;

use crate::support::kinds::{Action, Change, Contents, KINDS, StateKind, Subject};
use crate::support::segments::{merge, save, stored, thread};
use crate::support::wait_until;

/// Short keys of bytes that the stored forms use as tags, and keys around the longest that is kept inline.
fn random_key(random: &mut Rng) -> Vec<u8> {
    let mut key = vec![0; [0, 0, 0, 4, 29, 200][random.usize(..6)]];
    key.extend((0..random.usize(..4)).map(|_| [0, 1, 0xFF][random.usize(..3)]));
    key
}

fn random_change(random: &mut Rng) -> Change {
    let action = match random.u8(..100) {
        0..2 => Action::Close,
        2..35 => Action::Remove,
        _ => Action::Add,
    };
    let pane = [i64::MIN, -1, 0, 1, i64::MAX][random.usize(..5)];
    Change { action, pane, key: random_key(random), value: random.u8(..12) }
}

fn save_all(threads: &mut [Box<dyn Subject>]) -> Bytes {
    let count = threads.len();
    // Threads reach the cut in any order; the last first is the less obvious one.
    threads.iter_mut().enumerate().rev().flat_map(|(index, state)| save(&mut **state, thread(index, count))).collect()
}

fn no_memory(folder: &tempfile::TempDir) -> (Memory, ColdStore) {
    let memory = Memory { bytes: 0, folder: folder.path().into() };
    (memory.clone(), ColdStore::new(memory, 1 << 20))
}

fn spill(state: &mut dyn State, store: &ColdStore) {
    if state.spillable_bytes() > 0 {
        state.spill(store);
    }
}

fn restore(
    kind: &StateKind,
    grouping: &Grouping,
    stored: &StoredState,
    count: usize,
    mut loaded: impl FnMut(&mut dyn State),
) -> Vec<Box<dyn Subject>> {
    let mut threads: Vec<_> = (0..count).map(|_| (kind.new)(grouping.clone())).collect();
    for (index, thread) in threads.iter_mut().enumerate() {
        let load = |entry: downpour_engine::state::Entry<'_>| {
            thread.load(entry);
            loaded(&mut **thread);
        };
        stored.entries("state", |entry| entry.group.thread(count) == index, load).unwrap();
    }
    threads
}

fn contents(threads: Vec<Box<dyn Subject>>) -> Contents {
    threads.into_iter().flat_map(Subject::into_contents).collect()
}

#[test]
fn every_kind_follows_its_model() {
    follow_models(None);
}

#[test]
fn every_kind_follows_its_model_while_it_goes_to_disk() {
    let folder = tempfile::tempdir().unwrap();
    follow_models(Some(no_memory(&folder)));
}

fn follow_models(limit: Option<(Memory, ColdStore)>) {
    let (memory, store) = (limit.as_ref().map(|limit| &limit.0), limit.as_ref().map(|limit| &limit.1));
    let by_length = Grouping::Custom(Arc::new(|key| KeyGroup::of(&key.len().to_be_bytes())));
    let groupings = [Grouping::Key, by_length, Grouping::Fixed(KeyGroup(600))];
    for (kind, seed) in KINDS.iter().flat_map(|kind| (0..6).map(move |seed| (kind, seed))) {
        let (mut random, grouping) = (Rng::with_seed(seed), &groupings[seed as usize % 3]);
        let (mut threads, mut segments) = (restore(kind, grouping, &StoredState::default(), 3, |_| {}), Vec::new());
        let mut model = Contents::new();
        for round in 0..40 {
            let case = format!("{}, seed {seed}, round {round}", kind.name);
            for _ in 0..random.usize(..120) {
                let change = random_change(&mut random);
                (kind.model)(&mut model, &change);
                let owner = grouping.group(&change.key).thread(threads.len());
                let reached =
                    if change.action == Action::Close { &mut threads[..] } else { &mut threads[owner..=owner] };
                reached.iter_mut().for_each(|state| state.apply(&change));
                if let Some(store) = store.filter(|_| random.u8(..50) == 0) {
                    let count = threads.len();
                    segments.push(save(&mut *threads[owner], thread(owner, count)).into());
                    spill(&mut *threads[owner], store);
                }
            }
            segments.push(save_all(&mut threads));
            assert_eq!(save_all(&mut threads), "", "{case}: nothing has changed since");
            if random.u8(..3) == 0 {
                let first = random.usize(..segments.len());
                let merged = first..random.usize(first + 1..=segments.len());
                segments.splice(merged.clone(), [merge(&segments[merged], memory, first == 0)]);
            }
            let count = random.usize(1..=7);
            let mut restored = restore(kind, grouping, &stored(&segments, memory), count, |state| {
                store.filter(|_| random.u8(..40) == 0).into_iter().for_each(|store| spill(state, store));
            });
            assert_eq!(save_all(&mut restored), "", "{case}: loading is no change");
            if random.u8(..4) == 0 {
                std::mem::swap(&mut threads, &mut restored);
            }
            assert_eq!(contents(restored), model, "{case}");
        }
        assert_eq!(contents(threads), model, "{}, seed {seed}", kind.name);
    }
}

/// Keeps a hundred keys alive for a long time, saving now and then if asked to. Returns the segments.
fn churn(state: &mut dyn Subject, numbers: std::ops::Range<i64>, saves: bool) -> Vec<Bytes> {
    let mut segments = Vec::new();
    for number in numbers {
        let change =
            |action, number: i64| Change { action, pane: number / 50, key: number.to_be_bytes().repeat(5), value: 1 };
        state.apply(&change(Action::Add, number));
        state.apply(&change(Action::Remove, number - 100));
        state.apply(&change(Action::Close, number - 150));
        if saves && number % 500 == 499 {
            segments.push(save(state, thread(0, 1)).into());
        }
    }
    segments
}

#[test]
fn memory_and_stored_bytes_do_not_grow_with_age_whether_state_is_saved_or_not() {
    for (kind, saves) in KINDS.iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        let mut state = (kind.new)(Grouping::Key);
        let mut segments = churn(&mut *state, 200..3000, saves);
        let (memory, size) = (state.bytes(), merge(&segments, None, true).len());
        assert!(memory > 100 * 40, "{} counts only {memory} bytes", kind.name);
        segments.extend(churn(&mut *state, 3000..12_000, saves));
        assert!(state.bytes() <= memory * 3 / 2, "{}: from {memory} to {} bytes", kind.name, state.bytes());
        assert!(merge(&segments, None, true).len() <= size * 11 / 10, "{}", kind.name);
    }
}

#[test]
fn a_save_writes_what_changed_and_not_what_is_held() {
    for kind in &KINDS {
        let mut state = (kind.new)(Grouping::Key);
        let add = |number: u16, value| Change { action: Action::Add, pane: 1, key: number.to_be_bytes().into(), value };
        (0..1000).for_each(|number| state.apply(&add(number, 0)));
        (0..200).for_each(|value| state.apply(&add(7, value)));
        assert!(save(&mut *state, thread(0, 1)).len() > 5000);
        state.apply(&add(7, 200));
        assert!(save(&mut *state, thread(0, 1)).len() < 50, "{}", kind.name);
    }
}

#[test]
fn a_thread_drops_only_its_own_share_of_a_pane() {
    for (grouping, count) in [(Grouping::Key, 3), (Grouping::Key, 1024), (Grouping::Fixed(KeyGroup(600)), 2)] {
        let mut threads: Vec<_> = (0..count).map(|_| Panes::new(Vec::<u8>::new, grouping.clone())).collect();
        let keys = || (0..3000u16).map(u16::to_be_bytes);
        keys().for_each(|key| _ = threads[grouping.group(&key).thread(count)].open(5).slot(&key));
        let mut segments: Vec<Bytes> = Vec::new();
        for (index, panes) in threads.iter_mut().enumerate() {
            panes.open(5);
            segments.push(save(panes, thread(index, count)).into());
        }
        for (index, panes) in threads.iter_mut().enumerate().step_by(2) {
            panes.remove(5);
            segments.push(save(panes, thread(index, count)).into());
        }
        let mut left = 0;
        stored(&segments, None).entries("state", |_| true, |_| left += 1).unwrap();
        assert_eq!(left, keys().filter(|key| grouping.group(key).thread(count) % 2 == 1).count());
    }
}

#[test]
fn a_key_index_follows_its_model() {
    // The last is large enough to be prefetched.
    for (seed, distinct, rounds) in [(0, 0, 300), (1, 300, 300), (2, 60_000, 700)] {
        let (mut random, mut index) = (Rng::with_seed(seed), KeyIndex::default());
        let (mut model, mut slots) = (BTreeMap::new(), Vec::new());
        for round in 0..rounds {
            let mut keys = Rows::default();
            for _ in 0..random.usize(..100) {
                let number = random.u16(..=distinct).to_be_bytes();
                keys.push(&[&random_key(&mut random), &number[..if distinct > 0 { 2 } else { 0 }]].concat());
            }
            let chosen: Vec<_> = (0..keys.len()).filter(|_| random.u8(..4) > 0).collect();
            index.intern_all(&keys, chosen.iter().copied(), &mut slots);
            assert_eq!(slots.len(), chosen.len());
            for (&row, &slot) in chosen.iter().zip(&slots) {
                assert_eq!(*model.entry(keys.get(row).to_vec()).or_insert(slot), slot, "seed {seed}");
            }
            for key in keys.iter() {
                assert_eq!(index.find(key), model.get(key).copied(), "seed {seed}");
                match random.u8(..4) {
                    0 => model.remove(key).into_iter().for_each(|slot| index.remove(slot)),
                    1 => {
                        let slot = index.intern(key);
                        assert_eq!(*model.entry(key.to_vec()).or_insert(slot), slot, "seed {seed}");
                    }
                    _ => {}
                }
            }
            assert_eq!(index.len(), model.len(), "seed {seed}");
            if round == 100 || round == rounds - 1 {
                assert!(model.iter().all(|(key, &slot)| index.key(slot) == key && index.find(key) == Some(slot)));
                assert!(index.slots().eq(model.values().copied().collect::<BTreeSet<_>>()), "seed {seed}");
                index.clear();
                model.clear();
            }
        }
    }
}

#[test]
fn a_prefix_selects_the_keys_that_start_with_it() {
    let (mut random, mut sorted) = (Rng::with_seed(0), Sorted::new(Grouping::Key));
    let keys: BTreeSet<_> = (0..300).map(|_| random_key(&mut random)).collect();
    keys.iter().for_each(|key| sorted.insert(key, Box::default()));
    for prefix in (0..300).map(|_| random_key(&mut random)) {
        let wanted = keys.iter().filter(|key| key.starts_with(&prefix)).map(Vec::as_slice);
        assert!(sorted.with_prefix(&prefix).map(|(key, _)| key).eq(wanted), "{prefix:?}");
    }
}

#[test]
fn key_groups_are_the_top_bits_of_xxh3() {
    // The hash of no bytes, from the XXH3 reference implementation's own test vectors.
    assert_eq!((stable_hash(b""), KeyGroup::of(b"")), (0x2D06_8005_38D3_94C2, KeyGroup(0x2D06 >> 6)));
}

#[test]
fn a_malformed_segment_is_named_and_causes_no_panic() {
    let (mut random, mut state) = (Rng::with_seed(0), (KINDS[1].new)(Grouping::Key));
    (0..20).for_each(|_| state.apply(&random_change(&mut random)));
    let good = Bytes::from(save(&mut *state, thread(0, 1)));
    for at in 1..good.len() {
        assert_eq!(StoredState::of(&[good.clone(), good.slice(..at)]).err(), Some(1));
        let mut altered = good.to_vec();
        altered[at] = random.u8(..);
        assert_eq!(Sieve::new(false).sift(&altered, || {}).is_some(), StoredState::of(&[altered.into()]).is_ok());
    }
    let section = |body: &[u8]| StoredState::of(&[[&[1, b's', body.len() as u8], body].concat().into()]).err();
    assert_eq!(section(&[3, 0, 0, 1, 4]), None, "every key group is dropped");
    // Stray bytes, a key group that does not exist, and a drop that ends past the last.
    for body in [&[3, 0, 0, 1, 4, 0, 0][..], &[1, 1, 4, 0], &[3, 0, 0, 2, 4]] {
        assert_eq!(section(body), Some(0), "{body:?}");
    }
}

#[test]
fn long_lists_with_rows_of_any_length_survive_saves_and_restores() {
    for grouping in [Grouping::Key, Grouping::Fixed(KeyGroup(7))] {
        let (mut random, mut lists) = (Rng::with_seed(1), Lists::new(grouping.clone()));
        let (mut model, mut segments) = (BTreeMap::<Vec<u8>, VecDeque<Vec<u8>>>::new(), Vec::new());
        for round in 0..6 {
            for number in 0..12_000_u32 {
                let key = random.u32(..[5, 30_000][number as usize % 2]).to_be_bytes();
                lists.warm([&key[..], b"none"].into_iter());
                let rows = model.entry(key.into()).or_default();
                if random.u8(..3) == 0 && rows.pop_front().is_some() {
                    lists.remove(lists.first(lists.keys().find(&key).unwrap()).unwrap());
                } else {
                    let filling =
                        vec![round; [random.usize(..40), random.usize(470..500)][usize::from(number % 9 == 0)]];
                    rows.push_back([&number.to_be_bytes(), &filling[..]].concat());
                    lists.push(&key, &[&number.to_be_bytes(), &filling]);
                }
            }
            segments.push(save(&mut lists, thread(0, 1)).into());
            if round % 2 == 1 {
                lists = Lists::new(grouping.clone());
                stored(&segments, None).entries("state", |_| true, |entry| lists.load(entry)).unwrap();
            }
        }
        assert!(lists.is_cold());
        model.retain(|_, rows| !rows.is_empty());
        let rows = |list| lists.items(list).map(|item| lists.row(item).to_vec()).collect();
        assert!(model == lists.keys().slots().map(|list| (lists.keys().key(list).to_vec(), rows(list))).collect());
    }
}

#[test]
fn early_saves_leave_the_cut_little_to_do_and_lose_nothing() {
    for kind in &KINDS[..2] {
        let (mut random, mut state, mut model) = (Rng::with_seed(3), (kind.new)(Grouping::Key), Contents::new());
        let (mut changes, mut pieces) = (Changes::default(), Vec::new());
        for number in 0..20_000_u16 {
            let change = Change { key: random.u16(..4000).to_be_bytes().into(), pane: 0, ..random_change(&mut random) };
            if change.action != Action::Close || number % 100 == 0 {
                (kind.model)(&mut model, &change);
                state.apply(&change);
            }
            if number % 5000 == 4999 {
                while state.save_early(&mut changes) {}
            }
        }
        changes.finish("state", &mut pieces);
        let segments = [pieces.concat().into(), Bytes::from(save(&mut *state, thread(0, 1)))];
        assert_eq!(contents(restore(kind, &Grouping::Key, &stored(&segments, None), 2, |_| {})), model);
        assert!(kind.name == "panes" || segments[1].len() * 20 < segments[0].len());
    }
}

#[test]
fn many_keys_and_very_long_ones_come_back_from_files() {
    let folder = tempfile::tempdir().unwrap();
    let store = no_memory(&folder).1;
    let key = |number: u32| {
        [&vec![7; if number.is_multiple_of(400) { 70_000 } else { 3 }][..], &number.to_le_bytes()].concat()
    };
    for kind in &KINDS[..5] {
        let (mut random, mut state, mut model) = (Rng::with_seed(4), (kind.new)(Grouping::Key), Contents::new());
        for _ in 0..12 {
            for _ in 0..600 {
                let change = Change { key: key(random.u32(..2000)), pane: 0, ..random_change(&mut random) };
                if change.action != Action::Close {
                    (kind.model)(&mut model, &change);
                    state.apply(&change);
                }
            }
            save(&mut *state, thread(0, 1));
            spill(&mut *state, &store);
        }
        assert!(store.bytes() > 0 && state.into_contents() == model, "{}", kind.name);
    }
    drop(store);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn idle_lists_on_disk_do_not_keep_dead_rows_in_the_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let (store, mut lists, mut segments) = (no_memory(&folder).1, Lists::new(Grouping::Key).spillable(), Vec::new());
    for round in 0..60_u32 {
        // One row of each generation stays for ever.
        lists.push(&round.to_be_bytes(), &[&[1; 100]]);
        for key in (0..100_u8).map(|key| [key]) {
            let (list, _) = lists.push(&key, &[&[2; 100]]);
            lists.first(list).filter(|_| round > 0).into_iter().for_each(|oldest| lists.remove(oldest));
        }
        segments.push(save(&mut lists, thread(0, 1)).into());
        spill(&mut lists, &store);
    }
    assert!(merge(&segments, None, true).len() < 6 * 160 * 120);
    let mut restored = Lists::new(Grouping::Key);
    stored(&segments, None).entries("state", |_| true, |entry| restored.load(entry)).unwrap();
    assert_eq!(restored.keys().slots().map(|list| restored.len(list)).collect::<Vec<_>>(), [1; 160]);
}

#[test]
fn more_segments_than_can_be_read_at_once_are_merged_in_steps() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(5));
    let mut state = (KINDS[1].new)(Grouping::Key);
    let mut segment = |_| {
        (0..8).for_each(|_| state.apply(&random_change(&mut random)));
        Bytes::from(save(&mut *state, thread(0, 1)))
    };
    let segments: Vec<Bytes> = (0..300).map(&mut segment).collect();
    let (memory, expected) = (no_memory(&folder).0, entries(&segments));
    for (kept, memory) in [0, 100].into_iter().flat_map(|kept| [(kept, None), (kept, Some(&memory))]) {
        let merged = merge(&segments[kept..], memory, kept == 0);
        assert_eq!(entries(&[&segments[..kept], &[merged]].concat()), expected);
    }
}

fn entries(segments: &[Bytes]) -> Vec<(i64, Vec<u8>, Vec<u8>)> {
    let mut all = Vec::new();
    stored(segments, None)
        .entries("state", |_| true, |it| all.push((it.pane, it.key.into(), it.value.into())))
        .unwrap();
    all
}

#[test]
fn a_pane_that_was_dropped_and_filled_again_survives_a_merge_into_several_objects() {
    let segment = |drops: bool, keys: std::ops::Range<u8>| {
        let (mut changes, mut pieces) = (Changes::default(), Vec::new());
        drops.then(|| changes.drop_pane(7, 0..1024));
        keys.for_each(|key| changes.put(7, KeyGroup::of(&[key]), &[key], &vec![key; 1 << 20]));
        changes.finish("state", &mut pieces);
        Bytes::from(pieces.concat())
    };
    let segments = [segment(false, 0..2), segment(false, 2..4), segment(true, 4..6), segment(false, 5..26)];
    let left = entries(&[segments[0].clone(), merge(&segments[1..], None, false)]);
    assert_eq!(BTreeSet::from_iter(left.iter().map(|entry| entry.1[0])), (4..26).collect());
}

#[test]
fn long_values_that_are_replaced_do_not_fill_the_disk() {
    const KEYS: usize = 1000;
    const VALUE_BYTES: usize = 4 << 10;
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(5));
    let store = no_memory(&folder).1;
    let (mut shelf, mut rounds) = (Shelf::new(&store), BTreeMap::new());
    for round in 0..120_u8 {
        // One key of each round is never replaced, so no file is ever all garbage.
        let mut keys = Vec::from_iter((0..KEYS as u16).chain([u16::MAX - u16::from(round)]).map(u16::to_be_bytes));
        keys.retain(|key| key[0] == u8::MAX || random.bool());
        shelf.put_all(keys.iter(), |key| key, |_, out| out.extend_from_slice(&[round; VALUE_BYTES]));
        rounds.extend(keys.into_iter().map(|key| (key, round)));
    }
    // Of 240 MB that were written.
    wait_until("the garbage to go", || store.bytes() < 80 << 20);
    for (key, round) in rounds {
        assert_eq!(shelf.get(&key).as_deref(), Some(&[round; VALUE_BYTES][..]));
    }
}
