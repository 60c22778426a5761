//! How many records become one value.

use std::cmp::Ordering;
use std::ops::Add;
use std::sync::Arc;

use crate::Record;
use crate::packed::packed;
use crate::runtime::fault::Site;
use crate::runtime::fold::{Absorb, absorbing};

type First<T, A> = Arc<dyn Fn(&T) -> A + Send + Sync>;
type Step<T, A> = Arc<dyn Fn(&mut A, &T) + Send + Sync>;

/// Folds records of type `T` into a value of type `A`: for a batch, a partition, a key, a window or for ever.
///
/// All but a [reducer](Aggregator::reducer) combine: each thread folds its own records, in any order, and only one
/// value for each key crosses to another.
#[derive(Clone)]
pub struct Aggregator<T, A> {
    /// The value of no records, if they have one.
    pub(crate) zero: Option<A>,
    first: First<T, A>,
    add: Step<T, A>,
    merge: Option<Step<A, A>>,
}

impl<T: Record, A: Record> Aggregator<T, A> {
    /// Adds records to `zero` in any order, and merges such values, to which `zero` must make no difference.
    #[doc(alias("CombinerAggregator", "combineByKey"))]
    pub fn combiner(
        zero: A,
        add: impl Fn(&mut A, &T) + Send + Sync + 'static,
        merge: impl Fn(&mut A, &A) + Send + Sync + 'static,
    ) -> Self {
        Self { merge: Some(Arc::new(merge)), ..Self::reducer(zero, add) }
    }

    /// Adds records to `initial` one by one, in the order of the input.
    #[doc(alias("ReducerAggregator", "BaseAggregator", "fold"))]
    pub fn reducer(initial: A, add: impl Fn(&mut A, &T) + Send + Sync + 'static) -> Self {
        let add = Arc::new(add);
        let (start, add_first) = (initial.clone(), Arc::clone(&add));
        let first = move |record: &T| {
            let mut value = start.clone();
            add_first(&mut value, record);
            value
        };
        Self { zero: Some(initial), first: Arc::new(first), add, merge: None }
    }

    /// The sum of a number that each record has.
    pub fn sum_of(number: impl Fn(&T) -> A + Send + Sync + 'static) -> Self
    where
        A: Add<Output = A> + Default,
    {
        Self::combiner(
            A::default(),
            move |sum, record| *sum = sum.clone() + number(record),
            |sum, other| *sum = sum.clone() + other.clone(),
        )
    }

    /// Both aggregates, side by side.
    #[doc(alias("chainedAgg", "chainEnd"))]
    pub fn and<B: Record>(self, other: Aggregator<T, B>) -> Aggregator<T, (A, B)> {
        let merge = self.merge.zip(other.merge).map(|(left, right)| -> Step<(A, B), (A, B)> {
            Arc::new(move |(a, b), (other_a, other_b)| {
                left(a, other_a);
                right(b, other_b);
            })
        });
        Aggregator {
            zero: self.zero.zip(other.zero),
            first: Arc::new(move |record| ((self.first)(record), (other.first)(record))),
            add: Arc::new(move |(a, b), record| {
                // A record that makes the second panic must not have counted in the first.
                let mut next = a.clone();
                (self.add)(&mut next, record);
                (other.add)(b, record);
                *a = next;
            }),
            merge,
        }
    }

    pub(crate) fn combines(&self) -> bool {
        self.merge.is_some()
    }

    #[inline]
    pub(crate) fn step(&self, value: &mut Option<A>, record: &T) {
        match value {
            Some(value) => (self.add)(value, record),
            None => *value = Some((self.first)(record)),
        }
    }

    pub(crate) fn absorbing_records(&self, site: Site) -> Absorb<A> {
        let aggregator = self.clone();
        absorbing(site, move |value, record| aggregator.step(value, record))
    }

    /// For values that other threads or batches have folded, if those can be merged.
    pub(crate) fn absorbing_values(&self, site: Site) -> Option<Absorb<A>> {
        let merge = self.merge.clone()?;
        Some(absorbing(site, move |value: &mut Option<A>, other: &A| match value {
            Some(value) => merge(value, other),
            None => *value = Some(other.clone()),
        }))
    }
}

impl<T: Record> Aggregator<T, u64> {
    /// How many records there are.
    #[doc(alias = "Count")]
    pub fn count() -> Self {
        Self::sum_of(|_| 1)
    }
}

impl<T: Record> Aggregator<T, T> {
    /// The sum of the records, which are numbers.
    #[doc(alias = "Sum")]
    pub fn sum() -> Self
    where
        T: Add<Output = T> + Default,
    {
        Self::sum_of(T::clone)
    }

    /// Combines records by a function that is associative and commutative. No records give no value.
    pub fn reduce(combine: impl Fn(&T, &T) -> T + Send + Sync + 'static) -> Self {
        Self::in_place(move |value, record| *value = combine(value, record))
    }

    /// The least record. No records give no value.
    #[doc(alias("min", "minBy", "Min"))]
    pub fn min_by(compare: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static) -> Self {
        Self::in_place(move |least, record| {
            if settled(&compare, record, least).is_lt() {
                least.clone_from(record);
            }
        })
    }

    /// The greatest record. No records give no value.
    #[doc(alias("max", "maxBy", "Max"))]
    pub fn max_by(compare: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static) -> Self {
        Self::min_by(move |a, b| compare(b, a))
    }

    fn in_place(combine: impl Fn(&mut T, &T) + Send + Sync + 'static) -> Self {
        let combine: Step<T, T> = Arc::new(combine);
        Self { zero: None, first: Arc::new(T::clone), add: Arc::clone(&combine), merge: Some(combine) }
    }
}

impl<T: Record> Aggregator<T, Vec<T>> {
    /// The first `count` records, in the order that `compare` sorts them.
    #[doc(alias("FirstN", "top", "takeOrdered"))]
    pub fn first_by(count: usize, compare: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static) -> Self {
        let insert = Arc::new(move |first: &mut Vec<T>, record: &T| {
            let at = first.partition_point(|kept| settled(&compare, kept, record).is_le());
            if at < count {
                first.insert(at, record.clone());
                first.truncate(count);
            }
        });
        let add = Arc::clone(&insert);
        Self::combiner(
            Vec::new(),
            move |first, record| add(first, record),
            move |first, other| other.iter().for_each(|record| insert(first, record)),
        )
    }
}

/// Breaks a tie by the records' bytes, so that it does not fall to whichever thread came first.
fn settled<T: Record>(compare: impl Fn(&T, &T) -> Ordering, a: &T, b: &T) -> Ordering {
    compare(a, b).then_with(|| packed(a).cmp(&packed(b)))
}
