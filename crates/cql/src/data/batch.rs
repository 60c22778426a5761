//! Rows on their way between the operators of one thread, with when and where each arose.
//!
//! Every row has a **place**: bytes that sort in the order in which rows would arrive if each input row passed
//! through the whole job before the next. It is the row's arrival time, its partition and its number there, followed
//! by a word for each query that it has passed through. Places are only written out for those who need them.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock, OnceLock};

use arrow_array::{ArrayRef, NullArray, UInt32Array};
use arrow_buffer::ScalarBuffer;
use downpour_engine::Data;
use downpour_engine::source::Stamp;
use downpour_engine::state::{Rows, order_preserving};
use downpour_engine::time::Mark;
use downpour_formats::Origins;
use fearless_simd::{Level, dispatch};
use smallvec::SmallVec;

use super::codec;

/// Stands for a column that nothing reads.
pub fn absent() -> ArrayRef {
    static ABSENT: LazyLock<ArrayRef> = LazyLock::new(|| Arc::new(NullArray::new(0)));
    Arc::clone(&ABSENT)
}

/// The chosen values of a column.
pub fn take(column: &ArrayRef, rows: &UInt32Array) -> ArrayRef {
    if column.data_type().is_null() {
        return absent();
    }
    arrow_select::take::take(column, rows, None).expect("the rows are those of the batch")
}

/// Writes the start of a place.
pub fn place_at(mark: Mark, number: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(&order_preserving(mark.time).to_be_bytes());
    out.extend_from_slice(&mark.rank.to_be_bytes());
    out.extend_from_slice(&number.to_be_bytes());
}

/// Reads what [`place_at`] wrote.
#[inline]
pub fn read_place_mark(mut place: &[u8]) -> (Mark, u64) {
    let time = order_preserving(i64::from_be_bytes(codec::take(&mut place)));
    (Mark { time, rank: u64::from_be_bytes(codec::take(&mut place)) }, u64::from_be_bytes(codec::take(&mut place)))
}

/// A row's two times.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// Says which windows the row belongs to.
    pub time: i64,
    /// When it arrives: its time, or its partition's watermark if that was later.
    pub arrival: i64,
}

/// The moments and places of rows, or of steps whose rows share them.
#[derive(Default)]
pub struct Moments {
    times: Vec<i64>,
    arrivals: Vec<i64>,
    places: Rows,
}

impl Moments {
    pub fn len(&self) -> usize {
        self.times.len()
    }

    #[inline]
    pub fn push(&mut self, moment: Moment, place: impl FnOnce(&mut Vec<u8>)) {
        self.times.push(moment.time);
        self.arrivals.push(moment.arrival);
        place(&mut self.places.bytes);
        self.places.end_row();
    }

    /// Adds a step that happens when the clock reaches `due`: after every earlier row and before any at `due`.
    /// `name` tells it from the query's other steps at that time.
    pub fn push_due(&mut self, due: i64, name: &[u8], query: u32) {
        self.push_after(due - 1, due - 1, name, query);
    }

    /// Adds a step with the time `time`, in a place after every row at `after`.
    pub fn push_after(&mut self, time: i64, after: i64, name: &[u8], query: u32) {
        self.push(Moment { time, arrival: time }, |place| {
            place_at(Mark::after(after), query.into(), place);
            place.extend_from_slice(name);
        });
    }
}

/// The chunk of input that rows were read from.
pub struct Read {
    pub stamp: Stamp,
    pub origins: Option<Origins>,
    /// Without them, rows have the stamp's wall time.
    pub event: Option<EventTimes>,
}

pub struct EventTimes {
    pub times: ScalarBuffer<i64>,
    /// The least and greatest of those that are valid.
    pub extent: [i64; 2],
    pub delay: i64,
    pub arrivals: OnceLock<Vec<i64>>,
}

/// The least and the greatest of some times.
pub fn extent(times: &[i64]) -> [i64; 2] {
    dispatch!(Level::new(), _ => times.iter().fold([i64::MAX, i64::MIN], |[a, b], &time| [a.min(time), b.max(time)]))
}

pub enum Lineage {
    Read(Read),
    Made(Moments),
}

impl Lineage {
    /// Times and arrivals, unless they are all the one wall time.
    fn times(&self) -> Result<[&[i64]; 2], i64> {
        let read = match self {
            Self::Made(moments) => return Ok([&moments.times, &moments.arrivals]),
            Self::Read(read) => read,
        };
        let EventTimes { times, delay, arrivals, .. } = read.event.as_ref().ok_or(read.stamp.wall)?;
        let arrivals = arrivals.get_or_init(|| {
            let (mut watermark, horizon, delay) = (read.stamp.watermark, read.stamp.horizon, *delay);
            let arrival = |&time: &i64| {
                let moves = (super::TIME_MIN..=horizon).contains(&time);
                watermark = watermark.max(if moves { time - delay } else { i64::MIN });
                time.max(watermark)
            };
            times.iter().map(arrival).collect()
        });
        Ok([times, arrivals])
    }
}

#[derive(Clone)]
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    pub rows: usize,
    lineage: Arc<Lineage>,
    /// Each row's entry in the lineage, unless that is its own index.
    entries: Option<ScalarBuffer<u32>>,
    /// The queries passed since the lineage was made.
    path: SmallVec<[u32; 4]>,
}

impl Data for Batch {
    fn rows(&self) -> usize {
        self.rows
    }

    fn bytes(&self) -> usize {
        self.columns.iter().map(|column| column.get_buffer_memory_size()).sum()
    }
}

impl Batch {
    /// A batch with a row for each entry of the lineage.
    pub fn new(columns: Vec<ArrayRef>, rows: usize, lineage: Lineage) -> Self {
        Self { columns, rows, lineage: Arc::new(lineage), entries: None, path: SmallVec::new() }
    }

    /// The rows of some steps. `steps` gives each row's step, in rising order.
    pub fn of_steps(columns: Vec<ArrayRef>, steps: Vec<u32>, moments: Moments) -> Self {
        let rows = steps.len();
        Self { entries: Some(steps.into()), ..Self::new(columns, rows, Lineage::Made(moments)) }
    }

    /// The rows of the one step that happens when the clock reaches `due`.
    pub fn due(columns: Vec<ArrayRef>, rows: usize, due: i64, query: u32) -> Self {
        let mut moments = Moments::default();
        moments.push_due(due, &[], query);
        Self::of_steps(columns, vec![0; rows], moments)
    }

    /// Which step or input row a row came from.
    #[inline]
    pub fn entry(&self, row: usize) -> usize {
        self.entries.as_ref().map_or(row, |entries| entries[row] as usize)
    }

    pub fn read(&self) -> Option<&Read> {
        if let Lineage::Read(read) = &*self.lineage { Some(read) } else { None }
    }

    /// Notes that the rows pass through a query.
    pub fn enter(&mut self, query: u32) {
        self.path.push(query);
    }

    /// The chosen rows, in the order given.
    pub fn take(&self, rows: Vec<u32>) -> Self {
        let indexes = UInt32Array::from(rows);
        let entries = match &self.entries {
            Some(entries) => indexes.values().iter().map(|&row| entries[row as usize]).collect(),
            None => indexes.values().clone(),
        };
        Self {
            columns: self.columns.iter().map(|column| take(column, &indexes)).collect(),
            rows: indexes.len(),
            lineage: Arc::clone(&self.lineage),
            entries: Some(entries),
            path: self.path.clone(),
        }
    }

    /// The same rows with other columns.
    pub fn with_columns(&self, columns: Vec<ArrayRef>) -> Self {
        let (lineage, entries) = (Arc::clone(&self.lineage), self.entries.clone());
        Self { columns, rows: self.rows, lineage, entries, path: self.path.clone() }
    }

    /// Two moments between which those of all rows lie, if there are any rows.
    pub fn extent(&self) -> Option<[Moment; 2]> {
        let ([earliest, latest], [first, last]) = match &*self.lineage {
            Lineage::Read(Read { stamp, event: None, .. }) => ([stamp.wall; 2], [stamp.wall; 2]),
            Lineage::Read(Read { stamp, event: Some(times), .. }) => {
                (times.extent, times.extent.map(|time| time.max(stamp.watermark)))
            }
            Lineage::Made(moments) => (extent(&moments.times), extent(&moments.arrivals)),
        };
        (self.rows > 0).then_some([Moment { time: earliest, arrival: first }, Moment { time: latest, arrival: last }])
    }

    /// Each row's time, and each row's arrival.
    pub fn moments(&self) -> [Cow<'_, [i64]>; 2] {
        match (self.lineage.times(), &self.entries) {
            (Err(wall), _) => [vec![wall; self.rows].into(), vec![wall; self.rows].into()],
            (Ok(both), None) => both.map(Cow::from),
            (Ok(both), Some(entries)) => both.map(|all| entries.iter().map(|&entry| all[entry as usize]).collect()),
        }
    }

    /// Appends a row's place. With `as_read`, rows of an input keep the order in which they were read.
    #[inline]
    pub fn put_place(&self, row: usize, as_read: bool, out: &mut Vec<u8>) {
        let entry = self.entry(row);
        match &*self.lineage {
            Lineage::Made(moments) => out.extend_from_slice(moments.places.get(entry)),
            Lineage::Read(Read { stamp, .. }) => match self.lineage.times() {
                Ok([_, arrivals]) if !as_read => {
                    place_at(Mark { time: arrivals[entry], rank: stamp.rank }, stamp.first_row + entry as u64, out);
                }
                _ => place_at(Mark { time: stamp.wall, rank: stamp.ticket }, entry as u64, out),
            },
        }
        self.path.iter().for_each(|query| out.extend_from_slice(&query.to_be_bytes()));
    }

    /// The rows in the order of their places.
    pub fn in_order(&self) -> Vec<u32> {
        let mut rows = Vec::from_iter(0..self.rows as u32);
        match (&*self.lineage, &self.moments()[1]) {
            (Lineage::Made(moments), _) => rows.sort_by_key(|&row| moments.places.get(self.entry(row as usize))),
            (_, arrivals) if arrivals.is_sorted() => {}
            (_, arrivals) => match extent(arrivals) {
                // Plain numbers sort several times faster.
                [first, last] if last - first <= u32::MAX.into() => {
                    let mut packed = Vec::from_iter(
                        rows.iter()
                            .zip(&**arrivals)
                            .map(|(&row, &at)| (at - first) as u64 * (1 << 32) + u64::from(row)),
                    );
                    packed.sort_unstable();
                    rows = packed.into_iter().map(|packed| packed as u32).collect();
                }
                _ => rows.sort_by_key(|&row| arrivals[row as usize]),
            },
        }
        rows
    }

    /// Gives the rows places of their own, by appending to those that they may share.
    pub fn with_places(self, mut suffix: impl FnMut(usize, &mut Vec<u8>)) -> Self {
        let (mut moments, [times, arrivals]) = (Moments::default(), self.moments());
        for row in 0..self.rows {
            moments.push(Moment { time: times[row], arrival: arrivals[row] }, |place| {
                self.put_place(row, false, place);
                suffix(row, place);
            });
        }
        Self::new(self.columns.clone(), self.rows, Lineage::Made(moments))
    }

    /// Gives the rows places of their own, in the order in which they stand.
    pub fn numbered(self) -> Self {
        let (rows, mut first) = (self.with_columns(Vec::new()), 0);
        self.with_places(|row, place| {
            first = if rows.entry(row) == rows.entry(first) { first } else { row };
            place.extend_from_slice(&((row - first) as u32).to_be_bytes());
        })
    }
}
