//! `count(DISTINCT …)` of whole numbers, in groups that never lose rows. It exports what [`super::distinct`] does,
//! in a fifth of the memory, or far less if the numbers lie close together, as ids do.

use std::cell::{RefCell, RefMut};

use downpour_formats::Type;
use foldhash::{HashMap, HashSet};

use super::fold::{Fold, Outcome};
use crate::data::Value;
use crate::data::codec::{put_value, take, take_value};

/// Numbers join their set so many at a time, which brings it into the cache once for all of them.
const RECENT_MAX: usize = 256;
const WORD_BITS: i64 = u32::BITS as i64;

pub struct DistinctCount {
    pub ty: Type,
}

#[derive(Default)]
struct Set {
    /// A bit for each number whose word has a small enough index.
    words: HashMap<i32, u32>,
    others: HashSet<i64>,
    count: usize,
    /// Those that no checkpoint holds yet. `None` is all of them, so a set that is never saved keeps no list.
    unsaved: Option<Vec<i64>>,
}

impl Set {
    #[inline]
    fn insert(&mut self, number: i64) {
        let is_new = match i32::try_from(number.div_euclid(WORD_BITS)) {
            Ok(index) => {
                let (word, bit) = (self.words.entry(index).or_default(), 1 << number.rem_euclid(WORD_BITS));
                std::mem::replace(word, *word | bit) & bit == 0
            }
            Err(_) => self.others.insert(number),
        };
        self.count += usize::from(is_new);
        if let Some(unsaved) = self.unsaved.as_mut().filter(|_| is_new) {
            unsaved.push(number);
        }
    }

    fn iter(&self) -> impl Iterator<Item = i64> {
        let near = self.words.iter().flat_map(|(&index, &word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & (rest - 1)).filter(|&rest| rest != 0));
            rests.map(move |rest| i64::from(index) * WORD_BITS + i64::from(rest.trailing_zeros()))
        });
        near.chain(self.others.iter().copied())
    }
}

#[derive(Default)]
pub struct Numbers {
    /// Not yet in the set, and perhaps repeated. A small group that a combiner only passes on never needs a set.
    recent: Vec<i64>,
    set: Option<Box<Set>>,
}

impl Numbers {
    #[inline]
    fn add(&mut self, number: i64) {
        if self.recent.last() != Some(&number) {
            self.recent.push(number);
            if self.recent.len() == RECENT_MAX {
                self.set();
            }
        }
    }

    fn set(&mut self) -> &mut Set {
        let set = self.set.get_or_insert_default();
        self.recent.drain(..).for_each(|number| set.insert(number));
        set
    }

    fn heap_bytes(&self) -> usize {
        let of_set = |set: &Set| {
            size_of::<Set>()
                + (set.words.capacity() + set.others.capacity()) * 10
                + set.unsaved.as_ref().map_or(0, Vec::capacity) * 8
        };
        self.recent.capacity() * 8 + self.set.as_deref().map_or(0, of_set)
    }
}

/// For a moment at which the group may fall quiet.
fn settled(numbers: &RefCell<Numbers>) -> RefMut<'_, Set> {
    RefMut::map(numbers.borrow_mut(), |numbers| {
        numbers.set();
        numbers.recent.shrink_to(4);
        numbers.set()
    })
}

impl DistinctCount {
    pub fn takes(ty: Type) -> bool {
        matches!(ty, Type::Int | Type::Long | Type::Date | Type::Time | Type::Timestamp)
    }

    fn put(&self, count: usize, numbers: impl Iterator<Item = i64>, out: &mut Vec<u8>) {
        out.extend_from_slice(&(count as u32).to_le_bytes());
        numbers.for_each(|number| put_value(self.ty, Some(Value::Integer(number.into())), out));
    }
}

impl Fold for DistinctCount {
    type State = RefCell<Numbers>;

    const HEAP_BYTES: Option<fn(&Self::State) -> usize> = Some(|numbers| numbers.borrow().heap_bytes());

    #[inline]
    fn update(&self, numbers: &mut Self::State, value: Value, _: i64) {
        let Value::Integer(number) = value else { unreachable!("the type is one of whole numbers") };
        numbers.get_mut().add(number as i64);
    }

    fn value<'a>(&self, numbers: &'a Self::State) -> Outcome<'a> {
        Ok(Some(Value::Integer(settled(numbers).count as i128)))
    }

    fn export(&self, numbers: &Self::State, whole: bool, out: &mut Vec<u8>) {
        let Numbers { recent, set } = &*numbers.borrow();
        let count = if whole { recent.len() + set.as_ref().map_or(0, |set| set.count) } else { 0 };
        self.put(count, set.iter().flat_map(|set| set.iter()).chain(recent.iter().copied()).take(count), out);
    }

    fn merge(&self, numbers: &mut Self::State, exported: &mut &[u8], sign: i64) {
        for _ in 0..u32::from_le_bytes(take(exported)) {
            take_value(self.ty, exported).into_iter().for_each(|value| self.update(numbers, value, sign));
        }
    }

    fn save_growth(&self, numbers: &mut Self::State, out: &mut Vec<u8>) -> bool {
        let mut set = settled(numbers);
        let unsaved = set.unsaved.replace(Vec::new());
        let count = unsaved.as_ref().map_or(set.count, Vec::len);
        match unsaved {
            Some(unsaved) => self.put(count, unsaved.into_iter(), out),
            None => self.put(count, set.iter(), out),
        }
        count > 0
    }

    fn load_growth(&self, numbers: &mut Self::State, saved: &mut &[u8]) {
        settled(numbers).unsaved = None;
        self.merge(numbers, saved, 1);
        settled(numbers).unsaved = Some(Vec::new());
    }

    fn put_away(&self, numbers: &Self::State, out: &mut Vec<u8>) {
        let set = settled(numbers);
        self.put(set.count, set.iter(), out);
        out.push(set.unsaved.is_some().into());
        set.unsaved.iter().for_each(|unsaved| self.put(unsaved.len(), unsaved.iter().copied(), out));
    }

    fn bring_back(&self, numbers: &mut Self::State, bytes: &mut &[u8]) {
        self.merge(numbers, bytes, 1);
        if take(bytes) == [1] {
            let mut unsaved = RefCell::default();
            self.merge(&mut unsaved, bytes, 1);
            settled(numbers).unsaved = Some(settled(&unsaved).iter().collect());
        }
    }
}
