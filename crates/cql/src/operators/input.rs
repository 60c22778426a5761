//! Turns an input's chunks into batches, and its bad records into dead letters.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMillisecondType};
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::ScalarBuffer;
use downpour_engine::dead_letter::{Kind, Record};
use downpour_engine::source::{Decode, Stamp, Summary};
use downpour_engine::time::{Clocks, Mark, Tick};
use downpour_engine::{Context, Operator};
use downpour_formats::{BadRecord, Chunk, Decoded, Decoder, Format, Origins};

use crate::data::{
    Batch, EventTimes, Lineage, Moment, Moments, Read, TIME_MAX, TIME_MIN, Tally, absent, extent, place_at,
};

/// A chunk's rows, before their place in the partition is known.
pub struct Unplaced {
    columns: Vec<ArrayRef>,
    rows: usize,
    origins: Option<Origins>,
    bad: Vec<BadRecord>,
    event: Option<EventTimes>,
    has_bad_times: bool,
    /// The rows that delete their key.
    deleted: Vec<usize>,
    skipped: u64,
}

/// The part of decoding that is the same for every kind of chunk.
#[derive(Clone)]
pub struct Intake {
    pub tally: Tally,
    /// The event-time column and the input's delay.
    pub event: Option<(usize, i64)>,
    /// A table's batch that has deletions goes on with one more column, which is true for them.
    pub is_table: bool,
}

impl Intake {
    fn unplaced(&self, columns: Vec<ArrayRef>, rows: usize, horizon: i64, summary: &mut Summary) -> Unplaced {
        summary.rows = rows as u64;
        let mut event = self.event.map(|(column, delay)| {
            let times = times(&columns[column]);
            EventTimes { extent: extent(&times), times, delay, arrivals: Default::default() }
        });
        let mut has_bad_times = false;
        if let Some(EventTimes { times, extent, .. }) = event.as_mut().filter(|_| rows > 0) {
            let ([least, most], horizon) = (*extent, horizon.min(TIME_MAX));
            has_bad_times = least < TIME_MIN || most > TIME_MAX;
            *extent = extent.map(|time| time.clamp(TIME_MIN, TIME_MAX));
            summary.time_max = Some(most);
            if has_bad_times || most > horizon {
                summary.time_max = times.iter().copied().filter(|time| (TIME_MIN..=horizon).contains(time)).max();
                summary.time_in_future = times.iter().copied().find(|time| (horizon + 1..=TIME_MAX).contains(time));
            }
        }
        Unplaced {
            columns,
            rows,
            origins: None,
            bad: Vec::new(),
            event,
            has_bad_times,
            deleted: Vec::new(),
            skipped: 0,
        }
    }

    fn place(&mut self, unplaced: Unplaced, stamp: &Stamp, context: &mut Context<'_, Batch>) {
        let Unplaced { mut columns, rows, origins, bad, mut event, has_bad_times, deleted, skipped } = unplaced;
        self.tally.filtered += skipped as usize;
        for BadRecord { line, bytes, reason, .. } in bad {
            self.tally.letter(
                Kind::Bad,
                origins.as_ref().map(|origins| (stamp.partition.to_string(), origins.number(stamp.first_line, line))),
                reason,
                bytes,
            );
        }
        let width = columns.len();
        if !deleted.is_empty() {
            let mut deletes = vec![false; rows];
            deleted.into_iter().for_each(|row| deletes[row] = true);
            event.iter_mut().for_each(|event| date_deletions(event, &deletes, stamp));
            columns.push(Arc::new(BooleanArray::from(deletes)));
        }
        let times = event.as_ref().map(|event| event.times.clone());
        let stamp = Stamp { horizon: stamp.horizon.min(TIME_MAX), ..stamp.clone() };
        let mut batch = Batch::new(columns, rows, Lineage::Read(Read { stamp, origins, event }));
        if let Some(times) = times.filter(|_| has_bad_times) {
            let errors = times.iter().enumerate().filter_map(|(row, &time)| Some((row, bad_time(time)?)));
            batch = batch.take(self.tally.survivors(&batch, errors.collect()));
        }
        if !self.is_table {
            batch = without_deletions(batch, width, &mut self.tally);
        }
        self.tally.send(batch, context);
    }
}

/// Gives a deletion that has no time the latest in its partition so far, so that it follows the row that it deletes.
fn date_deletions(event: &mut EventTimes, deletes: &[bool], stamp: &Stamp) {
    let mut latest = stamp.watermark.saturating_add(event.delay).clamp(TIME_MIN, TIME_MAX);
    let date = |(&time, &deletes): (&i64, &bool)| {
        latest = latest.max(if time <= stamp.horizon.min(TIME_MAX) { time } else { latest });
        if deletes && time == i64::MIN { latest } else { time }
    };
    event.times = event.times.iter().zip(deletes).map(date).collect();
    event.extent = extent(&event.times).map(|time| time.clamp(TIME_MIN, TIME_MAX));
}

/// The other rows of an input that has `width` columns.
pub fn without_deletions(mut batch: Batch, width: usize, tally: &mut Tally) -> Batch {
    let Some(deletes) = batch.columns.drain(width..).next() else { return batch };
    let kept = !deletes.as_boolean().values();
    tally.filtered += batch.rows - kept.count_set_bits();
    batch.take(kept.set_indices_u32().collect())
}

/// Why a value cannot serve as a row's time, if it cannot. The least LONG stands for NULL.
pub fn bad_time(time: i64) -> Option<String> {
    match time {
        TIME_MIN..=TIME_MAX => None,
        i64::MIN => Some("the row has no time".into()),
        _ => Some(format!("its time, {time}, is not in the years 1 to 9999; times are milliseconds since 1970")),
    }
}

/// A LONG or TIMESTAMP column, with the least LONG for NULL.
pub fn times(column: &ArrayRef) -> ScalarBuffer<i64> {
    let longs = column.as_primitive_opt::<Int64Type>().map(|longs| longs.values());
    let values = longs.unwrap_or_else(|| column.as_primitive::<TimestampMillisecondType>().values());
    match column.nulls().filter(|nulls| nulls.null_count() > 0) {
        None => values.clone(),
        Some(nulls) => {
            values.iter().zip(nulls).map(|(&time, is_valid)| if is_valid { time } else { i64::MIN }).collect()
        }
    }
}

/// Decodes records with a SerDe.
pub struct Records {
    intake: Intake,
    format: Arc<dyn Format>,
    decoder: Box<dyn Decoder>,
    wanted: Vec<usize>,
    width: usize,
}

impl Records {
    /// Of the `width` columns, only the `wanted` ones are built.
    pub fn new(intake: Intake, format: Arc<dyn Format>, wanted: Vec<usize>, width: usize) -> Self {
        Self { intake, decoder: format.decoder(&wanted), format, wanted, width }
    }
}

impl Decode<Chunk> for Records {
    type Decoded = Unplaced;
    type Output = Batch;

    fn chunk_of(&self, records: &[Record], header: Option<&str>) -> Result<Chunk, String> {
        downpour_connectors::corrected(&*self.format, records, header)
    }

    fn decode(&mut self, chunk: Chunk, horizon: i64) -> (Unplaced, Summary) {
        let decoded = self.decoder.decode(&chunk);
        let mut summary = downpour_connectors::summarize(&chunk, &decoded, &*self.format);
        let mut columns = vec![absent(); self.width];
        self.wanted.iter().zip(decoded.columns).for_each(|(&index, column)| columns[index] = column);
        let unplaced = self.intake.unplaced(columns, decoded.rows, horizon, &mut summary);
        let Decoded { origins, bad, deleted, .. } = decoded;
        (Unplaced { origins: Some(origins), bad, deleted, skipped: summary.skipped, ..unplaced }, summary)
    }

    fn finish(&mut self, decoded: Unplaced, stamp: &Stamp, context: &mut Context<'_, Batch>) {
        self.intake.place(decoded, stamp, context);
    }
}

impl Decode<downpour_connectors::Rows> for Intake {
    type Decoded = Unplaced;
    type Output = Batch;

    fn decode(&mut self, chunk: downpour_connectors::Rows, horizon: i64) -> (Unplaced, Summary) {
        let mut summary = Summary { lines: chunk.rows as u64, ..Summary::default() };
        (self.unplaced(chunk.columns, chunk.rows, horizon, &mut summary), summary)
    }

    fn finish(&mut self, decoded: Unplaced, stamp: &Stamp, context: &mut Context<'_, Batch>) {
        self.place(decoded, stamp, context);
    }
}

/// Gives rows that have no event time that of the job's clock.
pub struct Retime;

impl Operator<Batch, Batch> for Retime {
    fn accept(&mut self, _: usize, batch: Batch, context: &mut Context<'_, Batch>) {
        let Clocks { event: Mark { time, .. }, .. } = *context.clocks();
        let (time, mut moments) = (time.clamp(TIME_MIN, TIME_MAX), Moments::default());
        for row in 0..batch.rows {
            moments.push(Moment { time, arrival: time }, |place| {
                place_at(Mark { time, rank: 0 }, 0, place);
                batch.put_place(row, false, place);
            });
        }
        context.send(Batch::new(batch.columns, batch.rows, Lineage::Made(moments)));
    }

    fn end_epoch(&mut self, _: &Tick, _: &mut Context<'_, Batch>) {}
}
