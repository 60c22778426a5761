//! Streams, and the operations that look at one record at a time.

use std::fmt::Display;
use std::marker::PhantomData;

use downpour_engine::{Error, Result};

use crate::runtime::chain::Link;
use crate::runtime::fault::Site;
use crate::runtime::parcel::{Out, Parcel};
use crate::runtime::plan::{Builder, Edge, Kind, Wiring};
use crate::{Emitter, Pipeline, Record};

/// Batches of records. It is only a description, so it can be copied and read any number of times.
///
/// A stream of pairs also has the keyed operations. After one of those, the order within a batch is not defined.
#[doc(alias("DStream", "JavaDStream", "PairDStreamFunctions", "GroupedStream"))]
#[must_use = "only what leads to an output runs"]
pub struct Stream<'p, T> {
    pub(crate) pipeline: &'p Pipeline,
    pub(crate) node: usize,
    /// The stream exists in the batches whose number is a multiple of this.
    pub(crate) slide: u64,
    pub(crate) partitions: usize,
    record: PhantomData<fn() -> T>,
}

impl<T> Clone for Stream<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Stream<'_, T> {}

impl<'p, T> Stream<'p, T> {
    pub(crate) fn new(pipeline: &'p Pipeline, node: usize, slide: u64) -> Self {
        Self { pipeline, node, slide, partitions: 1, record: PhantomData }
    }

    /// A node that reads this stream and has its slide and partitions.
    pub(crate) fn then<U>(self, build: impl FnOnce(&mut Builder, Wiring) -> Result<Edge> + 'static) -> Stream<'p, U> {
        self.at(self.pipeline.add_built(&[self.node], build))
    }

    pub(crate) fn at<U>(self, node: usize) -> Stream<'p, U> {
        Stream { partitions: self.partitions, ..Stream::new(self.pipeline, node, self.slide) }
    }

    pub(crate) fn with_partitions(self, partitions: usize) -> Self {
        Self { partitions, ..self }
    }

    pub(crate) fn with_slide(self, slide: u64) -> Self {
        Self { slide, ..self }
    }

    /// Whether `pipeline` is this stream's, which is refused if not.
    pub(crate) fn belongs_to(self, site: Site, pipeline: &Pipeline) -> bool {
        let is_same = std::ptr::eq(self.pipeline, pipeline);
        if !is_same {
            self.pipeline.refuse(site, Error::new("its argument belongs to another pipeline"));
        }
        is_same
    }

    /// The parents of a node that reads two streams batch by batch.
    pub(crate) fn beside<U>(self, site: Site, other: Stream<'p, U>) -> [usize; 2] {
        if self.slide != other.slide {
            let [own, others] = [self.slide, other.slide].map(|slide| self.pipeline.duration_of(slide));
            let error = Error::new(format!("the streams have different slides, {own:?} and {others:?}"));
            self.pipeline.refuse(site, error.hint("put a window with the same slide on both"));
        }
        [self.node, if self.belongs_to(site, other.pipeline) { other.node } else { self.node }]
    }
}

impl<'p, T: Record> Stream<'p, T> {
    /// A closure that calls the user's.
    pub(crate) fn step<U: Record>(
        self,
        site: Site,
        closure: impl Fn(T, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> Stream<'p, U> {
        self.at(self.pipeline.add(&[self.node], Kind::Link(Link::new(site, true, closure))))
    }

    /// A closure that only rearranges records.
    pub(crate) fn own_step<U: Record>(
        self,
        site: Site,
        closure: impl Fn(T, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> Stream<'p, U> {
        self.at(self.pipeline.add(&[self.node], Kind::Link(Link::new(site, false, closure))))
    }

    /// The same records, as bytes.
    pub(crate) fn packed(self, site: Site) -> Self {
        self.own_step(site, |record, out| out.emit_packed(None::<&()>, &record))
    }

    /// Replaces each record with any number. Unlike with [`Stream::flat_map`], they can be made while borrowing from it:
    /// `lines.each(|line, out| out.extend(line.split(' ').map(String::from)))`.
    #[doc(alias = "BaseFunction")]
    #[track_caller]
    pub fn each<U: Record>(self, function: impl Fn(T, &mut Emitter<'_, U>) + Send + Sync + 'static) -> Stream<'p, U> {
        self.step(Site::here("each"), function)
    }

    /// Replaces each record with one.
    #[doc(alias("project", "mapToPair", "keyBy", "groupBy"))]
    #[track_caller]
    pub fn map<U: Record>(self, function: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<'p, U> {
        self.step(Site::here("map"), move |record, out| out.emit(function(record)))
    }

    /// Replaces each record with one, or keeps it as a dead letter with the error for its reason.
    #[track_caller]
    pub fn try_map<U: Record, E: Display>(
        self,
        function: impl Fn(T) -> Result<U, E> + Send + Sync + 'static,
    ) -> Stream<'p, U> {
        self.step(Site::here("try_map"), move |record, out| match function(record) {
            Ok(record) => out.emit(record),
            Err(error) => out.reject(error),
        })
    }

    /// Replaces each record with those of a list or an option.
    #[doc(alias("flatMap", "flatMapToPair", "FilterNull"))]
    #[track_caller]
    pub fn flat_map<U: Record, I: IntoIterator<Item = U>>(
        self,
        function: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Stream<'p, U> {
        self.step(Site::here("flat_map"), move |record, out| out.extend(function(record)))
    }

    /// Keeps the records for which `keep` is true.
    #[doc(alias("BaseFilter", "Negate", "Equals"))]
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.step(
            Site::here("filter"),
            move |record, out| {
                if keep(&record) { out.emit(record) } else { out.count_filtered() }
            },
        )
    }

    /// Shows each record to `look` at once, before its batch is durable.
    #[doc(alias("peek", "Debug"))]
    #[track_caller]
    pub fn inspect(self, look: impl Fn(&T) + Send + Sync + 'static) -> Self {
        self.step(Site::here("inspect"), move |record, out| {
            look(&record);
            out.emit(record);
        })
    }

    /// This stream's records and then the other's, batch by batch and partition by partition.
    #[doc(alias = "merge")]
    #[track_caller]
    pub fn union(self, other: Self) -> Self {
        let node = self.pipeline.add_built(&self.beside(Site::here("union"), other), |builder, wiring| {
            let sides = (0..).zip(wiring.inputs).map(|(side, input)| {
                builder.alter(input, move |mut parcel| {
                    parcel.label.place.insert(0, side);
                    Some(parcel)
                })
            });
            let sides: Vec<Edge> = sides.collect();
            Ok(builder.graph.map("", &sides, |_| |parcel: Parcel, out: &mut Out<'_>| out.send(parcel)))
        });
        self.at(node).with_partitions(self.partitions.max(other.partitions))
    }
}
