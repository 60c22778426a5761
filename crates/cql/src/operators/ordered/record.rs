//! The bytes of a row on its way to an ordered query, and in that query's state.

use crate::data::Moment;
use crate::data::codec::{put_bytes, take, take_bytes, take_i64};

/// The top bit of an arrival's side.
const DELETES: u16 = 1 << 15;

/// A row as windows keep it: its time, its arrival, its join key and its stored values.
#[derive(Clone, Copy)]
pub struct Record<'a>(pub &'a [u8]);

impl<'a> Record<'a> {
    /// Writes all but the stored values, which follow.
    #[inline]
    pub fn begin(moment: Moment, join_key: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(&moment.time.to_le_bytes());
        out.extend_from_slice(&moment.arrival.to_le_bytes());
        put_bytes(join_key, out);
    }

    /// Its trigger, if the window has one.
    #[inline]
    pub fn time(mut self) -> i64 {
        take_i64(&mut self.0)
    }

    #[inline]
    pub fn arrival(self) -> i64 {
        take_i64(&mut &self.0[8..])
    }

    #[inline]
    pub fn join_key(self) -> &'a [u8] {
        take_bytes(&mut &self.0[16..])
    }

    #[inline]
    pub fn values(self) -> &'a [u8] {
        let mut rest = &self.0[16..];
        take_bytes(&mut rest);
        rest
    }
}

/// A row as it crosses the exchange: its place, its side, its own time and its record.
pub struct Arrival<'a> {
    pub place: &'a [u8],
    pub side: usize,
    /// It takes its partition out of a table, and does not enter.
    pub deletes: bool,
    pub time: i64,
    /// For a SORT BY window, the bytes that it sorts by.
    pub partition: &'a [u8],
    pub record: Record<'a>,
}

/// The partitions of one side's arrivals.
pub fn partitions<'a>(arrivals: &'a [Arrival], side: usize) -> impl Iterator<Item = &'a [u8]> + Clone {
    arrivals.iter().filter(move |arrival| arrival.side == side).map(|arrival| arrival.partition)
}

impl<'a> Arrival<'a> {
    /// Writes all but the record, which follows.
    #[inline]
    pub fn begin(place: &[u8], side: usize, deletes: bool, time: i64, out: &mut Vec<u8>) {
        put_bytes(place, out);
        out.extend_from_slice(&(side as u16 | if deletes { DELETES } else { 0 }).to_le_bytes());
        out.extend_from_slice(&time.to_le_bytes());
    }

    #[inline]
    pub fn place(mut row: &[u8]) -> &[u8] {
        take_bytes(&mut row)
    }

    #[inline]
    pub fn read(partition: &'a [u8], mut row: &'a [u8]) -> Self {
        let (place, side, time) = (take_bytes(&mut row), u16::from_le_bytes(take(&mut row)), take_i64(&mut row));
        Self {
            place,
            side: (side & !DELETES).into(),
            deletes: side & DELETES != 0,
            time,
            partition,
            record: Record(row),
        }
    }
}
