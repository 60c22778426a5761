//! `min` and `max`, in one form for each way that rows leave.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};

use downpour_engine::state::cache::prefetch;
use downpour_formats::Type;
use smallvec::SmallVec;

use super::fold::{Fold, Outcome};
use crate::data::codec::{put_value, take_i64, take_value};
use crate::data::{Owned, Value};

#[inline(always)]
fn is_beaten(held: &Owned, by: Value, greatest: bool) -> bool {
    if greatest { held.order(by).is_lt() } else { held.order(by).is_gt() }
}

/// For groups that never lose rows.
pub struct Best {
    pub ty: Type,
    pub greatest: bool,
}

impl Fold for Best {
    type State = Option<Owned>;

    const HEAP_BYTES: Option<fn(&Self::State) -> usize> = Some(|best| best.as_ref().map_or(0, Owned::heap_bytes));

    #[inline(always)]
    fn update(&self, best: &mut Self::State, value: Value, _: i64) {
        if best.as_ref().is_none_or(|best| is_beaten(best, value, self.greatest)) {
            *best = Some(Owned::new(value));
        }
    }

    fn value<'a>(&self, best: &'a Self::State) -> Outcome<'a> {
        Ok(best.as_ref().map(Owned::get))
    }

    fn export(&self, best: &Self::State, _: bool, out: &mut Vec<u8>) {
        put_value(self.ty, best.as_ref().map(Owned::get), out);
    }

    fn merge(&self, best: &mut Self::State, exported: &mut &[u8], sign: i64) {
        take_value(self.ty, exported).into_iter().for_each(|value| self.update(best, value, sign));
    }
}

/// For groups that lose their oldest row first: keeps only the values that no later one beats.
pub struct Queue {
    pub ty: Type,
    pub greatest: bool,
}

impl Fold for Queue {
    /// The best, and the others. Most groups are small enough to have no others.
    type State = (Option<Owned>, VecDeque<Owned>);

    const HEAP_BYTES: Option<fn(&Self::State) -> usize> = Some(|(_, rest)| rest.capacity() * size_of::<Owned>());

    #[inline]
    fn update(&self, (best, rest): &mut Self::State, value: Value, sign: i64) {
        match best {
            Some(held) if sign < 0 && held.order(value).is_eq() => *best = rest.pop_front(),
            _ if sign < 0 => {}
            Some(held) if !is_beaten(held, value, self.greatest) => {
                while rest.pop_back_if(|last| is_beaten(last, value, self.greatest)).is_some() {}
                rest.push_back(Owned::new(value));
            }
            _ => {
                rest.clear();
                *best = Some(Owned::new(value));
            }
        }
    }

    fn value<'a>(&self, (best, _): &'a Self::State) -> Outcome<'a> {
        Ok(best.as_ref().map(Owned::get))
    }

    fn put_away(&self, (best, rest): &Self::State, out: &mut Vec<u8>) {
        best.iter()
            .chain(rest)
            .map(|value| Some(value.get()))
            .chain([None])
            .for_each(|value| put_value(self.ty, value, out));
    }

    fn bring_back(&self, (best, rest): &mut Self::State, bytes: &mut &[u8]) {
        rest.extend(std::iter::from_fn(|| take_value(self.ty, bytes).map(Owned::new)));
        *best = rest.pop_front();
    }

    #[inline]
    fn warm(&self, (_, rest): &Self::State) {
        if rest.capacity() > 0 {
            prefetch(rest.as_slices().0, 0);
        }
    }
}

/// For groups that lose rows in any order: counts each value.
pub struct Counted {
    pub ty: Type,
    pub greatest: bool,
}

/// A tree's smallest node is many times the size of one value, and most groups have one or two.
pub enum Counts {
    Few(SmallVec<[(Owned, i64); 1]>),
    Many(BTreeMap<Owned, i64>),
}

const FEW_MAX: usize = 32;

impl Default for Counts {
    fn default() -> Self {
        Self::Few(SmallVec::new())
    }
}

impl Fold for Counted {
    type State = Counts;

    const HEAP_BYTES: Option<fn(&Counts) -> usize> = Some(|counts| match counts {
        Counts::Few(few) => usize::from(few.spilled()) * few.capacity() * size_of::<(Owned, i64)>(),
        Counts::Many(many) => many.len() * 2 * size_of::<Owned>(),
    });

    fn update(&self, counts: &mut Counts, value: Value, sign: i64) {
        let value = Owned::new(value);
        match counts {
            Counts::Few(few) => match few.binary_search_by(|(known, _)| known.cmp(&value)) {
                Ok(at) if few[at].1 + sign == 0 => _ = few.remove(at),
                Ok(at) => few[at].1 += sign,
                Err(at) if few.len() < FEW_MAX => few.insert(at, (value, sign)),
                Err(_) => *counts = Counts::Many(few.drain(..).chain([(value, sign)]).collect()),
            },
            Counts::Many(many) => match many.entry(value) {
                Entry::Occupied(entry) if *entry.get() + sign == 0 => _ = entry.remove(),
                entry => *entry.or_default() += sign,
            },
        }
    }

    fn value<'a>(&self, counts: &'a Counts) -> Outcome<'a> {
        let best = match counts {
            Counts::Few(few) => if self.greatest { few.last() } else { few.first() }.map(|(value, _)| value),
            Counts::Many(many) => {
                if self.greatest {
                    many.keys().next_back()
                } else {
                    many.keys().next()
                }
            }
        };
        Ok(best.map(Owned::get))
    }

    fn put_away(&self, counts: &Counts, out: &mut Vec<u8>) {
        let mut put = |value: &Owned, count: &i64| {
            put_value(self.ty, Some(value.get()), out);
            out.extend_from_slice(&count.to_le_bytes());
        };
        match counts {
            Counts::Few(few) => few.iter().for_each(|(value, count)| put(value, count)),
            Counts::Many(many) => many.iter().for_each(|(value, count)| put(value, count)),
        }
        put_value(self.ty, None, out);
    }

    fn bring_back(&self, counts: &mut Counts, bytes: &mut &[u8]) {
        while let Some(value) = take_value(self.ty, bytes) {
            self.update(counts, value, take_i64(bytes));
        }
    }

    #[inline]
    fn warm(&self, counts: &Counts) {
        if let Counts::Few(few) = counts {
            prefetch(few, 0);
        }
    }

    fn merge(&self, counts: &mut Self::State, exported: &mut &[u8], sign: i64) {
        take_value(self.ty, exported).into_iter().for_each(|value| self.update(counts, value, sign));
    }
}
