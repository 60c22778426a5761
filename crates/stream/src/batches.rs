//! Operations on whole batches and partitions, and values that every thread shares.
//!
//! A stream has one partition until it is given more. Partitions only say which records a closure sees together, so
//! they do not depend on the number of threads, all of which share the per-record and keyed work anyway.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use downpour_engine::job::Notify;
use downpour_engine::state::{KeyGroup, stable_hash};
use downpour_engine::time::Tick;
use downpour_engine::{Data, Error, Operator};
use parking_lot::Mutex;

use crate::packed::packed;
use crate::runtime::fault::{Site, guard};
use crate::runtime::gather::{Bundle, Inbox};
use crate::runtime::parcel::{Body, Label, Out, Parcel, RECORDS_MAX, unpacked};
use crate::runtime::plan::{Builder, Edge};
use crate::{Aggregator, Batch, Emitter, Fallible, Pipeline, Record, Stream};

pub(crate) fn send_all<T: Record>(partition: usize, records: impl IntoIterator<Item = T>, out: &mut Out<'_>) {
    let mut records = records.into_iter().peekable();
    for serial in 0.. {
        if records.peek().is_none() {
            break;
        }
        let body = Body::of(records.by_ref().take(RECORDS_MAX).collect());
        out.send(Parcel::new(Label { partition, place: vec![serial] }, body));
    }
}

fn records_of<T: Record>(parcels: Vec<Parcel>) -> Vec<T> {
    parcels.into_iter().flat_map(|parcel| parcel.body.open()).collect()
}

/// Runs user code that takes all of `inputs`. If it panics, they are dead letters.
fn at_once<U: Record>(
    (site, partition): (Site, usize),
    inputs: Vec<Vec<Parcel>>,
    code: impl FnOnce(Vec<Vec<Parcel>>) -> Vec<U>,
    out: &mut Out<'_>,
) {
    let copy = |parcel: &Parcel| Parcel::new(Label::default(), Body::Packed(parcel.body.packed()));
    let copies: Vec<Parcel> = inputs.iter().flatten().map(copy).collect();
    match guard(|| code(inputs)) {
        Ok(records) => send_all(partition, records, out),
        Err(reason) if copies.is_empty() => out.reject(site.letter(reason, "(no records)".into())),
        Err(reason) => {
            for parcel in copies {
                (0..parcel.rows()).for_each(|row| out.reject(parcel.letter(row, site, reason.clone())));
            }
        }
    }
}

impl Builder {
    /// `split` gives a parcel's parts, each with its new partition.
    fn repartition<I: IntoIterator<Item = (usize, Parcel)>>(
        &mut self,
        input: Edge,
        split: impl Fn(Parcel) -> I + Copy + Send + Sync + 'static,
    ) -> Edge {
        self.exchange(input, move |parcel, threads| {
            split(parcel).into_iter().map(move |(partition, mut parcel)| {
                let before = std::mem::replace(&mut parcel.label.partition, partition);
                parcel.label.place.insert(0, before as u64);
                (partition % threads, Parcel { keys: Arc::default(), ..parcel })
            })
        })
    }
}

impl<'p, T: Record> Stream<'p, T> {
    /// Replaces each batch, even an empty one, with what `function` makes of its records, which are in order.
    /// It may block, and so may consult data that changes.
    #[doc(alias = "transformToPair")]
    #[track_caller]
    pub fn transform<U: Record>(
        self,
        function: impl Fn(Batch, Vec<T>) -> Vec<U> + Send + Sync + 'static,
    ) -> Stream<'p, U> {
        self.transforming(Site::here("transform"), &[self.node], move |batch, mut inputs| {
            function(batch, records_of(inputs.remove(0)))
        })
    }

    /// [`Stream::transform`] for the batches of two streams.
    #[doc(alias("transformWith", "multiReduce"))]
    #[track_caller]
    pub fn transform_with<W: Record, U: Record>(
        self,
        other: Stream<'p, W>,
        function: impl Fn(Batch, Vec<T>, Vec<W>) -> Vec<U> + Send + Sync + 'static,
    ) -> Stream<'p, U> {
        let site = Site::here("transform_with");
        self.transforming(site, &self.beside(site, other), move |batch, mut inputs| {
            function(batch, records_of(inputs.remove(0)), records_of(inputs.remove(0)))
        })
    }

    fn transforming<U: Record>(
        self,
        site: Site,
        parents: &[usize],
        function: impl Fn(Batch, Vec<Vec<Parcel>>) -> Vec<U> + Send + Sync + 'static,
    ) -> Stream<'p, U> {
        let (function, slide) = (Arc::new(function), self.slide);
        let node = self.pipeline.add_built(parents, move |builder, wiring| {
            let bundles = builder.gather_all(&wiring.inputs, slide);
            Ok(builder.beside(&site.to_string(), bundles, move |_| {
                let function = Arc::clone(&function);
                move |Bundle { batch, inputs }, _: &Notify, out: &mut Out<'_>| {
                    at_once((site, 0), inputs, |inputs| function(batch, inputs), out);
                    Ok(())
                }
            }))
        });
        Stream::new(self.pipeline, node, slide)
    }

    /// Replaces each partition of each batch, even an empty one. `function` gets the partition's number and its
    /// records, and may block. Partitions are spread over the threads.
    #[doc(alias("mapPartitions", "glom"))]
    #[track_caller]
    pub fn map_partitions<U: Record>(
        self,
        function: impl Fn(usize, Vec<T>) -> Vec<U> + Send + Sync + 'static,
    ) -> Stream<'p, U> {
        let site = Site::here("map_partitions");
        self.each_partition(site, move |partition, parcels, out| {
            at_once(
                (site, partition),
                vec![parcels],
                |mut inputs| function(partition, records_of(inputs.remove(0))),
                out,
            );
        })
    }

    /// The aggregate of each partition of each batch. An empty one gives the aggregator's zero, if it has one.
    #[doc(alias = "partitionAggregate")]
    #[track_caller]
    pub fn partition_aggregate<A: Record>(self, aggregator: Aggregator<T, A>) -> Stream<'p, A> {
        let site = Site::here("partition_aggregate");
        let absorb = aggregator.absorbing_records(site);
        self.each_partition(site, move |partition, parcels, out| {
            let mut value = [None];
            for parcel in parcels {
                let slots = vec![0; parcel.rows()];
                absorb(parcel, &slots, &mut value, out);
            }
            send_all(partition, value[0].take().or_else(|| aggregator.zero.clone()), out);
        })
    }

    fn each_partition<U>(
        self,
        site: Site,
        serve: impl Fn(usize, Vec<Parcel>, &mut Out<'_>) + Send + Sync + 'static,
    ) -> Stream<'p, U> {
        let (serve, slide, count) = (Arc::new(serve), self.slide, self.partitions);
        self.then(move |builder, wiring| {
            let placed =
                builder.exchange(wiring.inputs[0], |parcel, threads| [(parcel.label.partition % threads, parcel)]);
            let bundles = builder.gather(&[placed], slide, count);
            Ok(builder.beside(&site.to_string(), bundles, move |thread| {
                let serve = Arc::clone(&serve);
                move |mut bundle: Bundle, _: &Notify, out: &mut Out<'_>| {
                    let parcels = &mut bundle.inputs[0];
                    for partition in (thread.index..count).step_by(thread.count) {
                        let own = parcels.partition_point(|parcel| parcel.label.partition == partition);
                        serve(partition, parcels.drain(..own).collect(), out);
                    }
                    Ok(())
                }
            }))
        })
    }

    fn checked_count(self, site: Site, count: usize) -> usize {
        if !(1..=KeyGroup::COUNT).contains(&count) {
            let complaint = format!("a stream can have from 1 to {} partitions, not {count}", KeyGroup::COUNT);
            self.pipeline.refuse(site, Error::new(complaint));
        }
        count.clamp(1, KeyGroup::COUNT)
    }

    /// Deals the records out evenly to `count` partitions.
    #[doc(alias("shuffle", "localOrShuffle", "global", "parallelismHint"))]
    #[track_caller]
    pub fn repartition(self, count: usize) -> Self {
        let count = self.checked_count(Site::here("repartition"), count);
        self.with_partitions(count).then(move |builder, wiring| {
            Ok(builder.repartition(wiring.inputs[0], move |parcel| {
                let first = parcel
                    .label
                    .place
                    .iter()
                    .fold(parcel.label.partition, |sum, &step| sum.wrapping_add(step as usize));
                let targets: Vec<usize> = (0..parcel.rows()).map(|row| (first % count + row) % count).collect();
                parcel.scatter(&targets, count)
            }))
        })
    }

    /// Puts records with equal keys in the same one of `count` partitions.
    #[doc(alias = "partitionBy")]
    #[track_caller]
    pub fn partition_by<K: Record>(self, count: usize, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        self.partition_with(count, move |record| [(stable_hash(&packed(&key(record))) % count as u64) as usize])
    }

    /// Puts each record in those of `count` partitions that `choose` names: one, several, all or none.
    #[doc(alias("partition", "broadcast", "CustomStreamGrouping"))]
    #[track_caller]
    pub fn partition_with<I: IntoIterator<Item = usize>>(
        self,
        count: usize,
        choose: impl Fn(&T) -> I + Send + Sync + 'static,
    ) -> Self {
        let site = Site::here("partition_with");
        let count = self.checked_count(site, count);
        let addressed: Self = self.step(site, move |record, out| {
            for partition in choose(&record) {
                if partition < count {
                    out.emit_keyed(&partition, record.clone());
                } else {
                    out.reject(format!("there is no partition {partition} among {count}"));
                }
            }
        });
        addressed.with_partitions(count).then(move |builder, wiring| {
            Ok(builder.repartition(wiring.inputs[0], move |parcel| {
                let targets: Vec<usize> = parcel.keys.iter().map(unpacked).collect();
                parcel.scatter(&targets, count)
            }))
        })
    }

    /// Puts each whole batch in one of `count` partitions, which take turns.
    #[doc(alias = "batchGlobal")]
    #[track_caller]
    pub fn partition_by_batch(self, count: usize) -> Self {
        let site = Site::here("partition_by_batch");
        let (count, slide) = (self.checked_count(site, count), self.slide);
        let tagged = self.transform(move |batch, records| {
            records.into_iter().map(|record| ((batch.number / slide) as usize % count, record)).collect()
        });
        tagged.partition_with(count, |(partition, _)| [*partition]).own_step(site, |(_, record), out| out.emit(record))
    }

    /// [`Stream::each`], with the value that a broadcast has when the record's batch ends.
    #[track_caller]
    pub fn each_with<B: Record, U: Record>(
        self,
        broadcast: Broadcast<'p, B>,
        function: impl Fn(T, &B, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> Stream<'p, U> {
        let site = Site::here("each_with");
        let values = if self.belongs_to(site, broadcast.values.pipeline) { broadcast.values.node } else { self.node };
        let node = self.pipeline.add_built(&[self.node, values], move |builder, wiring| {
            Ok(builder.graph.operator("", None, &wiring.inputs, |_| Attach::<T, B> {
                inbox: Inbox::new(2),
                value: None,
                records: PhantomData,
            }))
        });
        self.at::<Attached<T, B>>(node).step(site, move |Attached(record, value), out| {
            function(record, &value.expect("the value stays on its thread"), out);
        })
    }
}

/// A value that every thread has a copy of, and that is loaded anew from time to time. See [`Stream::each_with`].
pub struct Broadcast<'p, B> {
    values: Stream<'p, B>,
}

impl<B> Clone for Broadcast<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for Broadcast<'_, B> {}

impl Pipeline {
    /// A value that `load` gives for the first batch after each start, and again every `refresh`. It may block.
    /// If it fails the first time, so does the job; later the old value stays, with a warning.
    ///
    /// A value that never changes needs none of this: move it into the closure.
    #[track_caller]
    pub fn broadcast<B: Record>(
        &self,
        refresh: Duration,
        load: impl FnMut() -> Fallible<B> + Send + 'static,
    ) -> Broadcast<'_, B> {
        let site = Site::here("broadcast");
        let (every, load) = (self.batches_in(site, "time between loads", refresh, 1), Arc::new(Mutex::new(load)));
        let node = self.add_built(&[], move |builder, _| {
            let ticks = builder.gather(&[], 1, 1);
            let loaded = builder.beside(&site.to_string(), ticks, move |_| {
                let (load, mut due) = (Arc::clone(&load), None);
                move |Bundle { batch, .. }, notify: &Notify, out: &mut Out<'_>| {
                    if due.is_none_or(|due| batch.number >= due) {
                        match guard(|| load.lock()().map_err(|error| error.to_string())).flatten() {
                            Ok(value) => send_all(0, [value], out),
                            Err(reason) if due.is_none() => return Err(Error::new(reason)),
                            Err(reason) => notify(&format!("warning: {site} keeps its old value: {reason}")),
                        }
                        due = Some(batch.number + every);
                    }
                    Ok(())
                }
            });
            Ok(builder.exchange(loaded, |parcel, threads| (0..threads).map(move |thread| (thread, parcel.clone()))))
        });
        Broadcast { values: Stream::new(self, node, 1) }
    }
}

/// A record with its batch's value. A dead letter shows the record alone.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
#[serde(transparent, bound = "T: Record")]
struct Attached<T, B>(T, #[serde(skip)] Option<Arc<B>>);

struct Attach<T, B> {
    inbox: Inbox,
    value: Option<Arc<B>>,
    records: PhantomData<T>,
}

impl<T: Record, B: Record> Operator<Parcel, Parcel> for Attach<T, B> {
    fn accept(&mut self, port: usize, parcel: Parcel, _: &mut Out<'_>) {
        self.inbox.put(port, parcel);
    }

    fn end_epoch(&mut self, tick: &Tick, out: &mut Out<'_>) {
        if tick.batch.is_some() {
            self.value = records_of(self.inbox.take(1)).pop().map(Arc::new).or(self.value.take());
            for Parcel { label, body, .. } in self.inbox.take(0) {
                let records = body.open::<T>().into_iter().map(|record| Attached(record, self.value.clone()));
                out.send(Parcel::new(label, Body::of(records.collect())));
            }
        }
    }
}
