//! Values that have a long field, on disk and in checkpoints.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use downpour_engine::Memory;
use downpour_engine::checkpoint::{Manifest, ObjectStorage, StoredState};
use downpour_engine::state::{ColdStore, Entry, Grouping, KeyGroup, Rows, Slot, State, Table, Values};
use fastrand::Rng;

use crate::support::segments::{merge, save, stored, thread};

type Fields = [Vec<u8>; 3];

#[derive(Default)]
struct Records(Vec<Fields>);

impl Values for Records {
    fn blank(&self) -> Self {
        Self::default()
    }

    fn resize(&mut self, slots: usize) {
        self.0.resize(slots, Fields::default());
    }

    fn reset(&mut self, slot: Slot) {
        self.0[slot as usize] = Fields::default();
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) {
        self.save_fields(slot, out);
    }

    fn load(&mut self, slot: Slot, mut saved: &[u8]) {
        for field in &mut self.0[slot as usize] {
            let length = u16::from_le_bytes(saved.split_off(..2).unwrap().try_into().unwrap());
            *field = saved.split_off(..length.into()).unwrap().to_vec();
        }
    }

    fn save_fields(&mut self, slot: Slot, out: &mut Vec<u8>) -> Range<usize> {
        let fields = self.0[slot as usize].iter().map(|field| {
            out.extend((field.len() as u16).to_le_bytes());
            out.extend_from_slice(field);
            out.len() - field.len()..out.len()
        });
        fields.max_by_key(Range::len).unwrap()
    }

    fn bytes(&self) -> usize {
        self.0.iter().flatten().map(Vec::len).sum()
    }
}

fn table_and_store(folder: &tempfile::TempDir) -> (Table<Records>, ColdStore) {
    let store = ColdStore::new(Memory { bytes: 0, folder: folder.path().into() }, 1 << 20);
    (Table::new(Records::default(), Grouping::Key).spillable(), store)
}

fn slots_of(table: &mut Table<Records>, keys: &[Vec<u8>]) -> Vec<Slot> {
    let (mut rows, mut slots) = (Rows::default(), Vec::new());
    keys.iter().for_each(|key| rows.push(key));
    table.slots(&rows, 0..keys.len(), &mut slots);
    slots
}

fn contents(table: &mut Table<Records>) -> BTreeMap<Vec<u8>, Fields> {
    let mut all = BTreeMap::new();
    while let Some(page) = table.next_page() {
        all.extend(
            page.keys().slots().map(|slot| (page.keys().key(slot).to_vec(), page.values.0[slot as usize].clone())),
        );
    }
    all
}

#[test]
fn fields_that_grow_shrink_and_stay_follow_their_model() {
    let key = |number: u16| [vec![7; if number < 4 { 70_000 } else { 1 }], number.to_le_bytes().into()].concat();
    for seed in 0..2 {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
        let ((mut table, store), mut model) = (table_and_store(&folder), BTreeMap::<_, Fields>::new());
        for round in 0..40 {
            // Few entries are written one by one, and many as a file.
            let keys = Vec::from_iter((0..[30, 900][random.usize(..2)]).map(|_| key(random.u16(..700))));
            for (key, slot) in keys.iter().zip(slots_of(&mut table, &keys)) {
                let (fields, expected) = (&mut table.values.0[slot as usize], model.entry(key.clone()).or_default());
                assert_eq!(fields, expected, "seed {seed}, round {round}");
                let length = [0, 1, 9, 383, 384, 600][random.usize(..6)];
                fields[random.usize(..3)] = vec![random.u8(..3); length];
                expected.clone_from(fields);
            }
            for key in Vec::from_iter((0..60).map(|_| key(random.u16(..700)))) {
                let slot = table.fetch(&key);
                assert_eq!(
                    slot.map(|slot| &table.values.0[slot as usize]),
                    model.get(&key),
                    "seed {seed}, round {round}"
                );
                match slot {
                    Some(slot) if random.bool() => table.put_back(slot),
                    Some(slot) => _ = (table.remove(slot), model.remove(&key)),
                    None => {}
                }
            }
            if random.u8(..4) > 0 {
                table.spill(&store);
            }
            assert!(round % 8 != 7 || contents(&mut table) == model, "seed {seed}, round {round}");
        }
    }
}

#[test]
fn a_long_field_that_stays_the_same_is_written_once() {
    const NOTE_BYTES: usize = 8 << 10;
    let folder = tempfile::tempdir().unwrap();
    let (mut table, store) = table_and_store(&folder);
    let keys = Vec::from_iter((0..500_u16).map(|number| number.to_le_bytes().to_vec()));
    let fields = |round: u8| [vec![round; round.into()], vec![9; NOTE_BYTES], vec![round]];
    for round in 0..4 {
        slots_of(&mut table, &keys).into_iter().for_each(|slot| table.values.0[slot as usize] = fields(round));
        table.spill(&store);
    }
    assert!((1.0..1.2).contains(&(store.bytes() as f64 / (keys.len() * NOTE_BYTES) as f64)));
    assert!(contents(&mut table) == keys.into_iter().map(|key| (key, fields(3))).collect());
}

fn restored(stored: &StoredState, mut loaded: impl FnMut(&mut Table<Records>)) -> Table<Records> {
    let mut table = Table::new(Records::default(), Grouping::Fixed(KeyGroup(3))).spillable();
    let load = |entry: Entry<'_>| {
        table.load(entry);
        loaded(&mut table);
    };
    stored.entries("state", |_| true, load).unwrap();
    table
}

#[test]
fn fields_follow_their_model_through_saves_merges_and_restores() {
    for seed in 0..6 {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
        let (store, spills) = (table_and_store(&folder).1, seed % 2 == 1);
        let (mut table, mut model) = (restored(&StoredState::default(), |_| {}), BTreeMap::<_, Fields>::new());
        let mut segments = Vec::<Bytes>::new();
        for round in 0..40 {
            for _ in 0..40 {
                // One key's records sort among another's if it goes on with the bytes that end those.
                let key = Vec::from_iter((0..random.usize(..4)).map(|_| random.u8(..4)));
                let slot = table.slot(&key);
                if random.u8(..5) == 0 {
                    _ = (table.remove(slot), model.remove(&key));
                    continue;
                }
                let fields = &mut table.values.0[slot as usize];
                fields[random.usize(..3)] = vec![random.u8(..2); [0, 1, 9, 383, 384, 600][random.usize(..6)]];
                model.insert(key, fields.clone());
            }
            segments.push(save(&mut table, thread(0, 1)).into());
            if spills && random.bool() {
                table.spill(&store);
            }
            if random.u8(..3) == 0 {
                let first = random.usize(..segments.len());
                let merged = merge(&segments.split_off(first), None, first == 0);
                segments.push(merged);
            }
            let mut other = restored(&stored(&segments, None), |table| {
                (spills && random.u8(..20) == 0).then(|| table.spill(&store));
            });
            assert!(contents(&mut other) == model, "seed {seed}, round {round}");
            if random.u8(..4) == 0 {
                table = other;
            }
        }
    }
}

fn noted(key: u8, round: u8) -> Fields {
    [vec![round; round.into()], vec![key; if key < 3 { 1000 } else { 10 }], vec![round]]
}

/// Returns the segment.
fn set_round(table: &mut Table<Records>, round: u8) -> Bytes {
    for key in 0..4 {
        let slot = table.slot(&[key]);
        table.values.0[slot as usize] = noted(key, round);
    }
    save(table, thread(0, 1)).into()
}

#[test]
fn a_long_field_that_stays_the_same_is_saved_once_even_across_the_disk_and_a_start() {
    let folder = tempfile::tempdir().unwrap();
    let (mut table, store) = table_and_store(&folder);
    let mut segments = vec![set_round(&mut table, 0), set_round(&mut table, 1)];
    table.spill(&store);
    segments.push(set_round(&mut table, 2));
    segments.push(set_round(&mut restored(&stored(&segments, None), |_| {}), 3));
    assert!(segments[0].len() > 3000 && segments[1..].iter().all(|segment| segment.len() < 150), "{segments:?}");
}

/// It has two checkpoints, of rounds 0 and 1.
#[test]
fn state_in_format_3_still_opens() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/state-3");
    let fixture = ObjectStorage::shared_folder(&folder).unwrap();
    let files = Manifest::latest(&fixture).unwrap().unwrap().segments;
    let mut table = restored(&StoredState::read(&fixture, &files, None, &|| true).unwrap(), |_| {});
    assert!(contents(&mut table) == (0..4).map(|key| (vec![key], noted(key, 1))).collect());
}
