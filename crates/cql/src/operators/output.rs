//! Encodes output on every thread, with the places by which [`super::gather`] orders it.

use bytes::Bytes;
use downpour_engine::dead_letter::Kind;
use downpour_engine::state::Rows;
use downpour_engine::{Context, Data, Routed};
use downpour_formats::Encoder;
use serde::{Deserialize, Serialize};

use crate::data::{Batch, Tally};

/// So many rows are encoded at a time, or fewer if they would come to more than `PIECE_BYTES_MAX`.
const PIECE_ROWS_MAX: usize = 16 << 10;
const PIECE_BYTES_MAX: usize = 256 << 20;

/// Records in runs that each have a place.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Encoded {
    pub bytes: Bytes,
    pub ends: Vec<u32>,
    pub places: Rows,
    /// The first record of each run.
    starts: Vec<u32>,
}

impl Encoded {
    /// The records of one run.
    pub fn records(&self, run: usize) -> impl Iterator<Item = &[u8]> {
        let last = self.starts.get(run + 1).map_or(self.ends.len(), |&next| next as usize);
        (self.starts[run] as usize..last).map(|record| {
            let start = record.checked_sub(1).map_or(0, |before| self.ends[before]);
            &self.bytes[start as usize..self.ends[record] as usize]
        })
    }
}

impl Data for Encoded {
    fn rows(&self) -> usize {
        self.ends.len()
    }

    fn bytes(&self) -> usize {
        self.bytes.len()
    }
}

/// How the rows that reach an output are to be ordered.
#[derive(Clone, Copy, Default)]
pub struct Arrangement {
    /// No query on the way holds rows back, so they stay in the order in which they were read.
    pub as_read: bool,
    /// The rows of one batch may belong between those of another.
    pub is_interleaved: bool,
    /// One thread makes them all, in order.
    pub is_serial: bool,
}

pub struct Encode {
    pub encoder: Box<dyn Encoder>,
    pub tally: Tally,
    pub arrangement: Arrangement,
    /// The thread that gathers this worker's output.
    pub thread: usize,
    /// About how long the last records were.
    pub row_bytes: usize,
}

impl Encode {
    pub fn run(&mut self, batch: &Batch, context: &mut Context<'_, Routed<Encoded>>) {
        let step = PIECE_ROWS_MAX.min(batch.rows / (batch.bytes() / PIECE_BYTES_MAX + 1)).max(1);
        for first in (0..batch.rows).step_by(step) {
            let data = self.piece(batch, first, step.min(batch.rows - first));
            if !data.ends.is_empty() {
                context.send(Routed { thread: self.thread, data });
            }
        }
        self.tally.report(context);
    }

    fn piece(&mut self, batch: &Batch, first: usize, rows: usize) -> Encoded {
        let columns: Vec<_> = batch.columns.iter().map(|column| column.slice(first, rows)).collect();
        let (mut bytes, mut ends) = (Vec::with_capacity(rows * self.row_bytes), Vec::with_capacity(rows));
        let mut refused = self.encoder.encode(&columns, rows, &mut bytes, &mut ends).into_iter().peekable();
        self.row_bytes = bytes.len() / rows + 2;
        let mut encoded = Encoded { bytes: bytes.into(), ends: Vec::with_capacity(rows), ..Encoded::default() };
        for (row, end) in ends.into_iter().enumerate() {
            if let Some((_, reason)) = refused.next_if(|(refused, _)| *refused == row) {
                self.tally.reject(batch, first + row, Kind::Bad, reason);
                continue;
            }
            if self.arrangement.is_interleaved || encoded.starts.is_empty() {
                if !self.arrangement.is_serial {
                    batch.put_place(first + row, self.arrangement.as_read, &mut encoded.places.bytes);
                }
                encoded.places.end_row();
                encoded.starts.push(encoded.ends.len() as u32);
            }
            encoded.ends.push(end);
        }
        encoded
    }
}
