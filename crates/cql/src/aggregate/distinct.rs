//! DISTINCT inside an aggregate: a set for each group that passes on each value's first coming and last going.

use downpour_engine::state::{KeyIndex, Slot};
use downpour_formats::Type;

use super::Removal;
use super::fold::{Fold, Outcome};
use crate::data::Value;
use crate::data::codec::{put_bytes, put_value, take, take_bytes, take_i64, take_value};

pub struct Distinct<F> {
    pub inner: F,
    pub ty: Type,
    pub removal: Removal,
}

#[derive(Default)]
pub struct Set<S> {
    values: KeyIndex,
    /// How often each value is there, if rows leave.
    counts: Vec<i64>,
    /// A checkpoint holds the values before this slot.
    saved: Slot,
    /// The last value written, kept for its memory.
    scratch: Vec<u8>,
    inner: S,
}

impl<F: Fold> Distinct<F> {
    /// Writes the values from a slot on. In a set that never loses any, slots are in order of arrival.
    fn put_from(&self, set: &Set<F::State>, first: Slot, out: &mut Vec<u8>) {
        let end = set.values.slot_count() as Slot;
        out.extend_from_slice(&(end - first).to_le_bytes());
        (first..end).for_each(|slot| out.extend_from_slice(set.values.key(slot)));
    }
}

impl<F: Fold> Fold for Distinct<F> {
    type State = Set<F::State>;

    const HEAP_BYTES: Option<fn(&Self::State) -> usize> = Some(|set| set.values.bytes() + set.counts.capacity() * 8);

    fn update(&self, set: &mut Self::State, value: Value, sign: i64) {
        // Of equal values only one can count, and it must not be whichever came first.
        let value = value.canonical();
        set.scratch.clear();
        put_value(self.ty, Some(value), &mut set.scratch);
        let before = set.values.len();
        let slot = set.values.intern(&set.scratch);
        if self.removal != Removal::Never {
            set.counts.resize(set.values.slot_count(), 0);
            set.counts[slot as usize] += sign;
            if set.counts[slot as usize] == 0 {
                set.values.remove(slot);
            }
        }
        if set.values.len() != before {
            self.inner.update(&mut set.inner, value, sign);
        }
    }

    fn value<'a>(&self, set: &'a Self::State) -> Outcome<'a> {
        self.inner.value(&set.inner)
    }

    fn export(&self, set: &Self::State, whole: bool, out: &mut Vec<u8>) {
        self.put_from(set, if whole { 0 } else { set.values.slot_count() as Slot }, out);
    }

    fn merge(&self, set: &mut Self::State, exported: &mut &[u8], sign: i64) {
        for _ in 0..Slot::from_le_bytes(take(exported)) {
            take_value(self.ty, exported).into_iter().for_each(|value| self.update(set, value, sign));
        }
    }

    fn save_growth(&self, set: &mut Self::State, out: &mut Vec<u8>) -> bool {
        self.put_from(set, set.saved, out);
        let end = set.values.slot_count() as Slot;
        std::mem::replace(&mut set.saved, end) < end
    }

    fn load_growth(&self, set: &mut Self::State, saved: &mut &[u8]) {
        self.merge(set, saved, 1);
        set.saved = set.values.slot_count() as Slot;
    }

    fn put_away(&self, set: &Self::State, out: &mut Vec<u8>) {
        out.extend_from_slice([set.saved, set.values.len() as Slot].map(Slot::to_le_bytes).as_flattened());
        for slot in set.values.slots() {
            put_bytes(set.values.key(slot), out);
            out.extend(set.counts.get(slot as usize).into_iter().flat_map(|count| count.to_le_bytes()));
        }
        self.inner.put_away(&set.inner, out);
    }

    fn bring_back(&self, set: &mut Self::State, bytes: &mut &[u8]) {
        set.saved = Slot::from_le_bytes(take(bytes));
        for _ in 0..Slot::from_le_bytes(take(bytes)) {
            set.values.intern(take_bytes(bytes));
            set.counts.extend((self.removal != Removal::Never).then(|| take_i64(bytes)));
        }
        self.inner.bring_back(&mut set.inner, bytes);
    }
}
