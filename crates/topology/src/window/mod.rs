//! Bolts that see their input a window at a time.

mod bolt;
mod frames;

use std::time::Duration;

use downpour_engine::Error;

pub(crate) use self::bolt::Windowed;
use crate::{BasicCollector, Component, Config, Context, Declarer, Result, Tuple};

/// A bolt that is called for each window that is not empty. Windows are per task, not per key.
///
/// Emits are anchored to the whole window. A tuple is acked once no later window can hold it, and does not time out
/// before. After an error or a panic all of the window's tuples are failed; the third time they become dead letters.
#[doc(alias("IWindowedBolt", "BaseWindowedBolt"))]
#[allow(unused_variables)]
pub trait WindowedBolt: Send + 'static {
    /// Says what it emits. This is called on an instance that is never prepared.
    #[doc(alias = "declareOutputFields")]
    fn declare(&self, declarer: &mut Declarer) {}

    /// Called first.
    fn prepare(&mut self, context: &Context) -> Result {
        Ok(())
    }

    /// Handles a window.
    fn execute(&mut self, window: &TupleWindow<'_>, out: &mut BasicCollector<'_>) -> Result;

    /// Called last, when the job ends or is stopped; not after a crash.
    fn cleanup(&mut self) -> Result {
        Ok(())
    }
}

/// One window's tuples, oldest first.
#[derive(Debug)]
#[non_exhaustive]
pub struct TupleWindow<'a> {
    /// All of them.
    #[doc(alias = "get")]
    pub tuples: &'a [Tuple],
    /// Those that were not in the window before.
    #[doc(alias = "getNew")]
    pub new: &'a [Tuple],
    /// Those of the window before that are not in this one.
    #[doc(alias = "getExpired")]
    pub expired: &'a [Tuple],
    /// Where it starts, in milliseconds since 1970, if its length is a duration.
    #[doc(alias = "getStartTimestamp")]
    pub start: Option<i64>,
    /// Where it ends, in milliseconds since 1970.
    #[doc(alias = "getEndTimestamp")]
    pub end: i64,
}

/// A window's length or slide. A number or a [`Duration`] converts into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// So many tuples.
    Count(usize),
    /// So much time, in whole milliseconds.
    Time(Duration),
}

impl From<usize> for Extent {
    fn from(count: usize) -> Self {
        Self::Count(count)
    }
}

impl From<Duration> for Extent {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

/// The shape of a [`WindowedBolt`]'s windows. Storm's `topology.bolts.*` keys, where set, override it.
#[derive(Clone, Debug)]
pub struct Window {
    length: Extent,
    slide: Extent,
    timestamp_field: Option<String>,
    lag: Duration,
    watermark_interval: Duration,
    late_stream: Option<String>,
}

impl Window {
    /// Windows that follow each other without overlap.
    #[doc(alias = "withTumblingWindow")]
    pub fn tumbling(length: impl Into<Extent>) -> Self {
        let length = length.into();
        Self::sliding(length, length)
    }

    /// A window of the last `length` at each `slide`. A slide of 1 gives a window for every tuple.
    #[doc(alias = "withWindow")]
    pub fn sliding(length: impl Into<Extent>, slide: impl Into<Extent>) -> Self {
        Self {
            length: length.into(),
            slide: slide.into(),
            timestamp_field: None,
            lag: Duration::ZERO,
            watermark_interval: Duration::from_secs(1),
            late_stream: None,
        }
    }

    /// Takes each tuple's time from a field, in milliseconds since 1970, rather than from the clock.
    #[must_use]
    #[doc(alias = "withTimestampField")]
    pub fn timestamp_field(self, field: &str) -> Self {
        Self { timestamp_field: Some(field.into()), ..self }
    }

    /// How far the watermark stays behind the least of the input streams' highest timestamps. The default is 0.
    #[must_use]
    #[doc(alias = "withLag")]
    pub fn lag(self, lag: Duration) -> Self {
        Self { lag, ..self }
    }

    /// How often the watermark moves. The default is a second.
    #[must_use]
    #[doc(alias = "withWatermarkInterval")]
    pub fn watermark_interval(self, watermark_interval: Duration) -> Self {
        Self { watermark_interval, ..self }
    }

    /// Emits late tuples on a stream, as a list in the field `late_tuple`. Otherwise they become dead letters.
    #[must_use]
    #[doc(alias = "withLateTupleStream")]
    pub fn late_stream(self, stream: &str) -> Self {
        Self { late_stream: Some(stream.into()), ..self }
    }

    fn configured(&self, config: &Config) -> downpour_engine::Result<Self> {
        let count = |key: &str| config.count(&format!("topology.bolts.{key}"), 0);
        let time = |key: &str| Ok::<_, Error>(count(key)?.map(|millis| Duration::from_millis(millis as u64)));
        let extent = |key: &str| -> downpour_engine::Result<_> {
            let time = time(&format!("window.{key}.duration.ms"))?.map(Extent::Time);
            Ok(count(&format!("window.{key}.count"))?.map(Extent::Count).or(time))
        };
        Ok(Self {
            length: extent("length")?.unwrap_or(self.length),
            slide: extent("sliding.interval")?.unwrap_or(self.slide),
            lag: time("tuple.timestamp.max.lag.ms")?.unwrap_or(self.lag),
            watermark_interval: time("watermark.event.interval.ms")?.unwrap_or(self.watermark_interval),
            ..self.clone()
        })
    }

    pub(crate) fn check(&self, bolt: &Component, timeout: Option<Duration>) -> downpour_engine::Result<()> {
        let Self { length, slide, timestamp_field, watermark_interval, late_stream, .. } =
            self.configured(bolt.config())?;
        let (mut count, mut time) = (0, Duration::ZERO);
        for extent in [length, slide] {
            match extent {
                Extent::Count(tuples @ 1..) => count = tuples.saturating_add(count),
                Extent::Time(span) if span.as_millis() > 0 => time = time.saturating_add(span),
                _ => return Err(Error::new("a window's length and slide must be at least one tuple or millisecond")),
            }
        }
        if watermark_interval.is_zero() {
            return Err(Error::new("the watermark interval cannot be 0"));
        }
        if let Some(timeout) = timeout.filter(|&timeout| time > timeout) {
            return Err(Error::new(format!(
                "its length and slide come to {time:?}, but tuples time out in {timeout:?}"
            ))
            .hint(format!("raise {}", crate::config::TIMEOUT)));
        }
        if let Some(pending) = bolt.pending_max.filter(|&pending| count > pending) {
            return Err(Error::new(format!(
                "its length and slide come to {count} tuples, but {pending} may be pending"
            ))
            .hint(format!("raise {}", crate::config::PENDING_MAX)));
        }
        let Some(field) = timestamp_field else {
            return late_stream.map_or(Ok(()), |_| Err(Error::new("a late stream needs a timestamp field")));
        };
        match bolt.inputs().iter().map(|input| input.stream()).find(|stream| !stream.fields().contains(&field)) {
            Some(stream) => Err(Error::new(format!("\"{}\" emits no timestamp field \"{field}\"", stream.component()))),
            None => Ok(()),
        }
    }
}
