//! Values on disk that have a long field.

use std::collections::BTreeMap;
use std::ops::Range;

use downpour_engine::Memory;
use downpour_engine::state::{ColdStore, Grouping, Rows, Slot, State, Table, Values};
use fastrand::Rng;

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
        self.put_away(slot, out);
    }

    fn load(&mut self, slot: Slot, mut saved: &[u8]) {
        for field in &mut self.0[slot as usize] {
            let length = u16::from_le_bytes(saved.split_off(..2).unwrap().try_into().unwrap());
            *field = saved.split_off(..length.into()).unwrap().to_vec();
        }
    }

    fn put_away(&mut self, slot: Slot, out: &mut Vec<u8>) -> Range<usize> {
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
