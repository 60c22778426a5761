//! Users' values in the engine's tables. They stay typed in memory, and are packed only for a checkpoint.

use std::sync::Arc;

use downpour_engine::state::{KeyIndex, Slot, Values};

use crate::Record;
use crate::packed::{Check, pack, unpack};
use crate::runtime::fault::type_changed;

/// A stored cell is its mark, as a zigzag LEB128 number, and then its packed value if it has one.
pub struct Cells<S> {
    pub values: Vec<Option<S>>,
    /// A number that the operator keeps with each value, such as when it was last touched.
    pub marks: Vec<i64>,
    /// The size of each when it was last saved, which stands for what it holds on the heap.
    sizes: Vec<u32>,
    heap_bytes: usize,
    name: Arc<str>,
}

impl<S> Cells<S> {
    pub fn new(name: &str) -> Self {
        Self { values: Vec::new(), marks: Vec::new(), sizes: Vec::new(), heap_bytes: 0, name: name.into() }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &S)> {
        (0..).zip(&self.values).filter_map(|(slot, value)| Some((slot, value.as_ref()?)))
    }

    fn measure(&mut self, slot: usize, size: usize) {
        if std::mem::needs_drop::<S>() {
            let before = std::mem::replace(&mut self.sizes[slot], size as u32);
            self.heap_bytes = self.heap_bytes + size as u32 as usize - before as usize;
        }
    }
}

impl<S: Record> Values for Cells<S> {
    fn blank(&self) -> Self {
        Self::new(&self.name)
    }

    fn resize(&mut self, slots: usize) {
        (slots..self.values.len()).for_each(|slot| self.measure(slot, 0));
        self.values.resize_with(slots, || None);
        self.marks.resize(slots, 0);
        self.sizes.resize(slots, 0);
    }

    fn reset(&mut self, slot: Slot) {
        let slot = slot as usize;
        (self.values[slot], self.marks[slot]) = (None, 0);
        self.measure(slot, 0);
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) {
        let (slot, start) = (slot as usize, out.len());
        postcard::to_io(&self.marks[slot], &mut *out).expect("a number serializes");
        self.values[slot].iter().for_each(|value| pack(value, out));
        self.measure(slot, out.len() - start);
    }

    fn load(&mut self, slot: Slot, saved: &[u8]) {
        let (slot, (mark, value)) =
            (slot as usize, postcard::take_from_bytes(saved).expect("a cell starts with its mark"));
        let read = || unpack(value).unwrap_or_else(|misfit| type_changed(&self.name, value, &misfit).raise());
        (self.values[slot], self.marks[slot]) = ((!value.is_empty()).then(read), mark);
        self.measure(slot, saved.len());
    }

    fn bytes(&self) -> usize {
        self.values.capacity() * (size_of::<Option<S>>() + size_of::<i64>() + size_of::<u32>()) + self.heap_bytes
    }
}

/// Fails the job if restored keys would not be found by the program's type of key.
pub fn check_keys(name: &str, index: &KeyIndex, check: Check) {
    for key in index.slots().map(|slot| index.key(slot)) {
        check(key).unwrap_or_else(|misfit| type_changed(name, key, &misfit).raise());
    }
}
