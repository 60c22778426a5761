//! Windows: the last few batches, every few batches.

mod panes;
mod records;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use downpour_engine::Error;

use crate::keyed::Partials;
use crate::packed::{check_key, check_value};
use crate::runtime::fault::Site;
use crate::runtime::fold::absorbing;
use crate::{Aggregator, Record, Stream};
use panes::{Inverse, Merging};

/// A window in numbers of batches. The one that ends with batch `n` holds those in `(n - length, n]`.
#[derive(Clone, Copy)]
struct Span {
    length: u64,
    slide: u64,
}

impl Span {
    /// Whether any window holds a batch. A slide longer than the window skips some.
    fn covers(self, batch: u64) -> bool {
        batch.next_multiple_of(self.slide) - batch < self.length
    }

    /// The batches up to this one are not in the window that ends with `batch`.
    fn before(self, batch: u64) -> i64 {
        batch as i64 - self.length as i64
    }

    /// The last of the batches that enter and leave windows together with this one.
    fn pane(self, batch: u64) -> i64 {
        let (mut width, mut rest) = (self.length, self.slide);
        while rest > 0 {
            (width, rest) = (rest, width % rest);
        }
        batch.next_multiple_of(width) as i64
    }
}

/// A window over a stream, before it is said what to make of it. The result exists only when the window slides.
#[must_use = "say what to make of the window"]
pub struct Windowed<'p, T> {
    stream: Stream<'p, T>,
    name: String,
    span: Span,
    site: Site,
}

impl<'p, T: Record> Stream<'p, T> {
    /// The batches of the last `length`, every `slide`, counted from the job's first start. Both must be multiples of
    /// this stream's slide, which at first is the pipeline's interval.
    #[doc(alias("tumblingWindow", "slidingWindow"))]
    #[track_caller]
    pub fn window(self, name: &str, length: Duration, slide: Duration) -> Windowed<'p, T> {
        let site = Site::here("window");
        let length = self.pipeline.batches_in(site, "length", length, self.slide);
        let slide = self.pipeline.batches_in(site, "slide", slide, self.slide);
        Windowed { stream: self, name: name.into(), span: Span { length, slide }, site }
    }

    /// The aggregate of each partition's last `length` records, after every `slide` of them, across batches.
    #[doc(alias("TumblingCountWindow", "SlidingCountWindow"))]
    #[track_caller]
    pub fn count_window<A: Record>(
        self,
        name: &str,
        length: usize,
        slide: usize,
        aggregator: Aggregator<T, A>,
    ) -> Stream<'p, A> {
        let site = Site::here("count_window");
        if length == 0 || slide == 0 {
            self.pipeline.refuse(site, Error::new("a window's length and slide must be 1 or more"));
        }
        let by_partition = self.own_step(site, |record, out| out.emit((out.partition(), record)));
        let (windows, _) = by_partition.map_with_state(name, move |_, record, state| {
            let (since_last, records): &mut (usize, VecDeque<T>) = state.get_or_insert_default();
            // A record that the aggregator panics on must not get in, or it would cost every window that holds it.
            aggregator.step(&mut None, &record);
            records.push_back(record);
            records.drain(..records.len().saturating_sub(length));
            *since_last = (*since_last + 1) % slide;
            let mut value = None;
            if *since_last == 0 {
                records.iter().for_each(|record| aggregator.step(&mut value, record));
            }
            value
        });
        windows.own_step(site, |value, out| out.extend(value))
    }
}

impl<'p, T: Record> Windowed<'p, T> {
    /// What a checkpoint must agree with.
    fn signature(&self, holds: &str) -> String {
        let [length, slide] =
            [self.span.length, self.span.slide].map(|batches| self.stream.pipeline.duration_of(batches));
        let interval = self.stream.pipeline.interval_ms;
        format!("{holds} of {} ms every {} ms, in batches of {interval} ms (1)", length.as_millis(), slide.as_millis())
    }

    /// All of the window's records, in their order and their partitions.
    pub fn records(self) -> Stream<'p, T> {
        let signature = self.signature(&format!("records in {} partitions", self.stream.partitions));
        let Self { stream, name, span, site } = self;
        stream.packed(site).with_slide(span.slide).then(move |builder, wiring| {
            Ok(records::build(builder, wiring.inputs[0], (name, signature), span, check_value::<T>))
        })
    }

    /// Keeps a value for each key and pane. `keyed` has packed keys of type `K`.
    fn panes<K: Record, V: Record, A: Record>(
        self,
        keyed: Stream<'p, V>,
        aggregator: &Aggregator<V, A>,
        zero: Option<A>,
        inverse: Option<Inverse<A>>,
    ) -> Stream<'p, A> {
        let signature = self.signature(if inverse.is_some() { "aggregates with an inverse" } else { "aggregates" });
        let Self { name, span, site, .. } = self;
        let Partials { stream, absorb, .. } = keyed.partials(site, aggregator);
        stream.with_slide(span.slide).then(move |builder, wiring| {
            let settings = panes::Settings { name, span, merge: absorb, zero, inverse, check_key: check_key::<K> };
            let cadence = builder.cadence(1);
            Ok(builder.graph.operator(&settings.name.clone(), Some(signature), &wiring.inputs, move |thread| {
                Merging::new(settings.clone(), cadence.clone(), thread)
            }))
        })
    }

    fn inverse<A: Record>(
        &self,
        subtract: impl Fn(&A, &A) -> A + Send + Sync + 'static,
        keep: impl Fn(&A) -> bool + Send + Sync + 'static,
    ) -> Option<Inverse<A>> {
        let subtract = absorbing(self.site, move |total: &mut Option<A>, leaving: &A| {
            total.iter_mut().for_each(|total| *total = subtract(total, leaving));
        });
        Some(Inverse { subtract, keep: Arc::new(keep), site: self.site })
    }

    /// One record for each window: the aggregate of its records, or the aggregator's zero if it has one.
    #[track_caller]
    pub fn aggregate<A: Record>(self, aggregator: Aggregator<T, A>) -> Stream<'p, A> {
        if !aggregator.combines() {
            return self.records().aggregate(aggregator);
        }
        let (site, keyed) = (self.site, self.stream.with_global_key(self.site));
        self.panes::<(), T, A>(keyed, &aggregator, aggregator.zero.clone(), None).without_keys(site)
    }

    /// The window's records combined by a function that is associative and commutative. An empty one gives nothing.
    #[doc(alias = "reduceByWindow")]
    #[track_caller]
    pub fn reduce(self, combine: impl Fn(&T, &T) -> T + Send + Sync + 'static) -> Stream<'p, T> {
        self.aggregate(Aggregator::reduce(combine))
    }

    /// [`Windowed::reduce`] at the cost of what enters and leaves: `subtract` undoes `add`. There is no value before the
    /// first record ever, and always one after it.
    #[track_caller]
    pub fn reduce_with_inverse(
        self,
        add: impl Fn(&T, &T) -> T + Send + Sync + 'static,
        subtract: impl Fn(&T, &T) -> T + Send + Sync + 'static,
    ) -> Stream<'p, T> {
        let site = self.site;
        let totals = self.paired(|record| ((), record)).reduce_by_key_with_inverse(add, subtract, |_| true);
        totals.own_step(site, |((), total), out| out.emit(total))
    }

    /// How many records the window has: nothing before the first record ever, and 0 included after it.
    #[doc(alias = "countByWindow")]
    #[track_caller]
    pub fn count(self) -> Stream<'p, u64> {
        self.paired(|_| 1).reduce_with_inverse(|a, b| a + b, |a, b| a - b)
    }

    /// How often each record occurs in the window.
    #[doc(alias = "countByValueAndWindow")]
    #[track_caller]
    pub fn count_by_value(self) -> Stream<'p, (T, u64)> {
        self.paired(|record| (record, 1)).reduce_by_key_with_inverse(|a, b| a + b, |a, b| a - b, |&count| count > 0)
    }

    fn paired<U: Record>(self, change: impl Fn(T) -> U + Send + Sync + 'static) -> Windowed<'p, U> {
        let Self { stream, name, span, site } = self;
        Windowed { stream: stream.own_step(site, move |record, out| out.emit(change(record))), name, span, site }
    }
}

impl<'p, K: Record, V: Record> Windowed<'p, (K, V)> {
    /// The aggregate of each key's values, for the keys that are in the window.
    #[track_caller]
    pub fn aggregate_by_key<A: Record>(self, aggregator: Aggregator<V, A>) -> Stream<'p, (K, A)> {
        if !aggregator.combines() {
            return self.records().aggregate_by_key(aggregator);
        }
        let (site, keyed) = (self.site, self.stream.with_keys_apart(self.site));
        self.panes::<K, V, A>(keyed, &aggregator, None, None).joined_with_keys(site)
    }

    /// Each key's values in the window, combined by a function that is associative and commutative.
    #[doc(alias = "reduceByKeyAndWindow")]
    #[track_caller]
    pub fn reduce_by_key(self, combine: impl Fn(&V, &V) -> V + Send + Sync + 'static) -> Stream<'p, (K, V)> {
        self.aggregate_by_key(Aggregator::reduce(combine))
    }

    /// [`Windowed::reduce_by_key`] at the cost of what enters and leaves: `subtract` undoes `add`. Only the values that
    /// `keep` accepts are sent on. A key that has left the window is forgotten once `keep` refuses its value, such as
    /// 0, and otherwise stays for ever.
    #[doc(alias = "invReduceFunc")]
    #[track_caller]
    pub fn reduce_by_key_with_inverse(
        self,
        add: impl Fn(&V, &V) -> V + Send + Sync + 'static,
        subtract: impl Fn(&V, &V) -> V + Send + Sync + 'static,
        keep: impl Fn(&V) -> bool + Send + Sync + 'static,
    ) -> Stream<'p, (K, V)> {
        let (site, keyed, inverse) = (self.site, self.stream.with_keys_apart(self.site), self.inverse(subtract, keep));
        self.panes::<K, V, V>(keyed, &Aggregator::reduce(add), None, inverse).joined_with_keys(site)
    }

    /// Each key's values in the window, in the order of the input.
    #[doc(alias = "groupByKeyAndWindow")]
    #[track_caller]
    pub fn group_by_key(self) -> Stream<'p, (K, Vec<V>)> {
        self.records().group_by_key()
    }
}
