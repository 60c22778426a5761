//! `count(DISTINCT …)` of whole numbers, in groups that never lose rows. It exports what [`super::distinct`] does,
//! in a fifth of the memory.

use std::collections::HashSet;

use downpour_formats::Type;

use super::fold::{Fold, Outcome};
use crate::data::Value;
use crate::data::codec::{put_value, take, take_value};

pub struct DistinctCount {
    pub ty: Type,
}

#[derive(Default)]
pub struct Numbers {
    all: HashSet<i64, foldhash::fast::RandomState>,
    /// Those that no checkpoint holds yet. `None` is all of them, so a set that is never saved keeps no list.
    unsaved: Option<Vec<i64>>,
}

impl DistinctCount {
    pub fn takes(ty: Type) -> bool {
        matches!(ty, Type::Int | Type::Long | Type::Date | Type::Time | Type::Timestamp)
    }

    fn put<'a>(&self, numbers: impl ExactSizeIterator<Item = &'a i64>, out: &mut Vec<u8>) {
        out.extend_from_slice(&(numbers.len() as u32).to_le_bytes());
        numbers.for_each(|&number| put_value(self.ty, Some(Value::Integer(number.into())), out));
    }
}

impl Fold for DistinctCount {
    type State = Numbers;

    const HEAP_BYTES: Option<fn(&Numbers) -> usize> =
        Some(|set| set.all.capacity() * 10 + set.unsaved.as_ref().map_or(0, Vec::capacity) * 8);

    #[inline]
    fn update(&self, set: &mut Numbers, value: Value, _: i64) {
        let Value::Integer(number) = value else { unreachable!("the type is one of whole numbers") };
        if set.all.insert(number as i64) {
            set.unsaved.iter_mut().for_each(|unsaved| unsaved.push(number as i64));
        }
    }

    fn value<'a>(&self, set: &'a Numbers) -> Outcome<'a> {
        Ok(Some(Value::Integer(set.all.len() as i128)))
    }

    fn export(&self, set: &Numbers, whole: bool, out: &mut Vec<u8>) {
        self.put(set.all.iter().take(if whole { usize::MAX } else { 0 }), out);
    }

    fn merge(&self, set: &mut Numbers, exported: &mut &[u8], sign: i64) {
        let count = u32::from_le_bytes(take(exported)) as usize;
        set.all.reserve(count.saturating_sub(set.all.len()));
        for _ in 0..count {
            take_value(self.ty, exported).into_iter().for_each(|value| self.update(set, value, sign));
        }
    }

    fn save_growth(&self, set: &mut Numbers, out: &mut Vec<u8>) -> bool {
        match set.unsaved.replace(Vec::new()) {
            Some(unsaved) => {
                self.put(unsaved.iter(), out);
                !unsaved.is_empty()
            }
            None => {
                self.put(set.all.iter(), out);
                !set.all.is_empty()
            }
        }
    }

    fn load_growth(&self, set: &mut Numbers, saved: &mut &[u8]) {
        set.unsaved = None;
        self.merge(set, saved, 1);
        set.unsaved = Some(Vec::new());
    }

    fn put_away(&self, set: &Numbers, out: &mut Vec<u8>) {
        self.put(set.all.iter(), out);
        out.push(set.unsaved.is_some().into());
        set.unsaved.iter().for_each(|unsaved| self.put(unsaved.iter(), out));
    }

    fn bring_back(&self, set: &mut Numbers, bytes: &mut &[u8]) {
        self.merge(set, bytes, 1);
        if take(bytes) == [1] {
            let mut unsaved = Numbers::default();
            self.merge(&mut unsaved, bytes, 1);
            set.unsaved = Some(unsaved.all.into_iter().collect());
        }
    }
}
