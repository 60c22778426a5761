//! Aggregates and joins within one batch. One over all records is one by key, with `()` for the key.

use crate::runtime::fault::Site;
use crate::runtime::fold::{Absorb, Fold, Groups, collecting};
use crate::runtime::gather::Inbox;
use crate::runtime::plan::{Builder, Edge};
use crate::{Aggregator, Record, Stream};

/// Records, or values folded from them, on the threads that own their keys.
pub(crate) struct Partials<'p, A> {
    pub stream: Stream<'p, ()>,
    pub absorb: Absorb<A>,
    /// They are the records themselves.
    pub needs_order: bool,
}

impl Builder {
    fn fold<A: Record>(
        &mut self,
        (site, slide): (Site, u64),
        inputs: &[Edge],
        absorbs: Vec<Absorb<A>>,
        needs_order: bool,
        zero: Option<A>,
    ) -> Edge {
        let cadence = self.cadence(slide);
        self.graph.operator(&site.to_string(), None, inputs, move |thread| Fold {
            absorbs: absorbs.clone(),
            inbox: needs_order.then(|| Inbox::new(absorbs.len())),
            groups: Groups::default(),
            zero: zero.clone(),
            cadence: cadence.clone(),
            thread,
        })
    }
}

/// These are for streams whose parcels carry packed keys beside their records.
impl<'p, V: Record> Stream<'p, V> {
    pub(crate) fn with_global_key(self, site: Site) -> Self {
        self.own_step(site, |record, out| out.emit_keyed(&(), record))
    }

    pub(crate) fn joined_with_keys<K: Record>(self, site: Site) -> Stream<'p, (K, V)> {
        self.with_partitions(1).own_step(site, |value, out| out.emit((out.key(), value)))
    }

    pub(crate) fn without_keys(self, site: Site) -> Self {
        self.with_partitions(1).own_step(site, |value, out| out.emit(value))
    }

    pub(crate) fn by_key(self) -> Stream<'p, ()> {
        self.then(|builder, wiring| Ok(builder.by_key(wiring.inputs[0])))
    }

    /// Folds on each thread before the exchange, if the aggregator allows.
    pub(crate) fn partials<A: Record>(self, site: Site, aggregator: &Aggregator<V, A>) -> Partials<'p, A> {
        let records = aggregator.absorbing_records(site);
        let Some(values) = aggregator.absorbing_values(site) else {
            return Partials { stream: self.by_key(), absorb: records, needs_order: true };
        };
        let at = (site, self.slide);
        let folded: Stream<'p, A> =
            self.then(move |builder, wiring| Ok(builder.fold(at, &wiring.inputs, vec![records], false, None)));
        Partials { stream: folded.by_key(), absorb: values, needs_order: false }
    }

    pub(crate) fn folded<A: Record>(self, site: Site, aggregator: &Aggregator<V, A>, zero: Option<A>) -> Stream<'p, A> {
        let (Partials { stream, absorb, needs_order }, at) = (self.partials(site, aggregator), (site, self.slide));
        stream.then(move |builder, wiring| Ok(builder.fold(at, &wiring.inputs, vec![absorb], needs_order, zero)))
    }
}

impl<'p, T: Record> Stream<'p, T> {
    /// One record for each batch: the aggregate of all of its records. An empty batch gives the aggregator's zero, if
    /// it has one.
    #[track_caller]
    pub fn aggregate<A: Record>(self, aggregator: Aggregator<T, A>) -> Stream<'p, A> {
        let site = Site::here("aggregate");
        self.with_global_key(site).folded(site, &aggregator, aggregator.zero.clone()).without_keys(site)
    }

    /// How many records each batch has, 0 included.
    #[track_caller]
    pub fn count(self) -> Stream<'p, u64> {
        self.own_step(Site::here("count"), |_, out| out.emit(())).aggregate(Aggregator::count())
    }

    /// Each batch's records combined by a function that is associative and commutative. An empty batch gives nothing.
    #[track_caller]
    pub fn reduce(self, combine: impl Fn(&T, &T) -> T + Send + Sync + 'static) -> Self {
        self.aggregate(Aggregator::reduce(combine))
    }

    /// How often each record occurs in its batch.
    #[doc(alias = "countByValue")]
    #[track_caller]
    pub fn count_by_value(self) -> Stream<'p, (T, u64)> {
        self.own_step(Site::here("count_by_value"), |record, out| out.emit((record, ())))
            .aggregate_by_key(Aggregator::count())
    }
}

/// A key's values on both sides of a join.
type Sides<V, W> = (Vec<V>, Vec<W>);

impl<'p, K: Record, V: Record> Stream<'p, (K, V)> {
    pub(crate) fn with_keys_apart(self, site: Site) -> Stream<'p, V> {
        self.own_step(site, |(key, value), out| out.emit_keyed(&key, value))
    }

    /// Replaces each value and keeps its key.
    #[doc(alias = "mapValues")]
    #[track_caller]
    pub fn map_values<U: Record>(self, function: impl Fn(V) -> U + Send + Sync + 'static) -> Stream<'p, (K, U)> {
        self.step(Site::here("map_values"), move |(key, value), out| out.emit((key, function(value))))
    }

    /// Replaces each value with any number, each with its key.
    #[doc(alias = "flatMapValues")]
    #[track_caller]
    pub fn flat_map_values<U: Record, I: IntoIterator<Item = U>>(
        self,
        function: impl Fn(V) -> I + Send + Sync + 'static,
    ) -> Stream<'p, (K, U)> {
        self.step(Site::here("flat_map_values"), move |(key, value), out| {
            out.extend(function(value).into_iter().map(|value| (key.clone(), value)));
        })
    }

    /// The aggregate of each key's values, for the keys that are in the batch.
    #[doc(alias("aggregateByKey", "combineByKey", "groupBy"))]
    #[track_caller]
    pub fn aggregate_by_key<A: Record>(self, aggregator: Aggregator<V, A>) -> Stream<'p, (K, A)> {
        let site = Site::here("aggregate_by_key");
        self.with_keys_apart(site).folded(site, &aggregator, None).joined_with_keys(site)
    }

    /// Each key's values in the batch, combined by a function that is associative and commutative.
    #[doc(alias = "reduceByKey")]
    #[track_caller]
    pub fn reduce_by_key(self, combine: impl Fn(&V, &V) -> V + Send + Sync + 'static) -> Self {
        self.aggregate_by_key(Aggregator::reduce(combine))
    }

    /// Each key's values in the batch, in the order of the input.
    #[doc(alias = "groupByKey")]
    #[track_caller]
    pub fn group_by_key(self) -> Stream<'p, (K, Vec<V>)> {
        let (site, slide) = (Site::here("group_by_key"), self.slide);
        let grouped: Stream<'p, Vec<V>> = self.with_keys_apart(site).by_key().then(move |builder, wiring| {
            Ok(builder.fold((site, slide), &wiring.inputs, vec![collecting::<V, Vec<V>>(|list| list)], true, None))
        });
        grouped.joined_with_keys(site)
    }

    /// Each key's values in this stream's batch and in the other's. Either list may be empty.
    #[doc(alias = "multiReduce")]
    #[track_caller]
    pub fn cogroup<W: Record>(self, other: Stream<'p, (K, W)>) -> Stream<'p, (K, Sides<V, W>)> {
        let (site, slide) = (Site::here("cogroup"), self.slide);
        let parents = self.with_keys_apart(site).by_key().beside(site, other.with_keys_apart(site).by_key());
        let node = self.pipeline.add_built(&parents, move |builder, wiring| {
            let sides = vec![collecting::<V, Sides<V, W>>(|sides| &mut sides.0), collecting(|sides| &mut sides.1)];
            Ok(builder.fold((site, slide), &wiring.inputs, sides, true, None))
        });
        self.at::<Sides<V, W>>(node).joined_with_keys(site)
    }

    /// Every pair of values that have the same key and batch.
    #[track_caller]
    pub fn join<W: Record>(self, other: Stream<'p, (K, W)>) -> Stream<'p, (K, (V, W))> {
        self.crossed(other, |values| values, |values| values)
    }

    /// [`Stream::join`], and this stream's values that have no match.
    #[doc(alias = "leftOuterJoin")]
    #[track_caller]
    pub fn left_outer_join<W: Record>(self, other: Stream<'p, (K, W)>) -> Stream<'p, (K, (V, Option<W>))> {
        self.crossed(other, |values| values, or_missing)
    }

    /// [`Stream::join`], and the other stream's values that have no match.
    #[doc(alias = "rightOuterJoin")]
    #[track_caller]
    pub fn right_outer_join<W: Record>(self, other: Stream<'p, (K, W)>) -> Stream<'p, (K, (Option<V>, W))> {
        self.crossed(other, or_missing, |values| values)
    }

    /// [`Stream::join`], and both streams' values that have no match.
    #[doc(alias = "fullOuterJoin")]
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "the type says what the join gives")]
    pub fn full_outer_join<W: Record>(self, other: Stream<'p, (K, W)>) -> Stream<'p, (K, (Option<V>, Option<W>))> {
        self.crossed(other, or_missing, or_missing)
    }

    #[track_caller]
    fn crossed<W: Record, L: Record, R: Record>(
        self,
        other: Stream<'p, (K, W)>,
        left: fn(Vec<V>) -> Vec<L>,
        right: fn(Vec<W>) -> Vec<R>,
    ) -> Stream<'p, (K, (L, R))> {
        self.cogroup(other).own_step(Site::here("join"), move |(key, (lefts, rights)), out| {
            let rights = right(rights);
            for left in left(lefts) {
                out.extend(rights.iter().map(|right| (key.clone(), (left.clone(), right.clone()))));
            }
        })
    }
}

fn or_missing<V>(values: Vec<V>) -> Vec<Option<V>> {
    if values.is_empty() { vec![None] } else { values.into_iter().map(Some).collect() }
}
