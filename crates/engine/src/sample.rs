//! Shows a few of the rows that leave a node, while somebody is looking. Otherwise a batch costs one atomic load.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};

use crate::metrics::shortened;
use crate::query::QueryError;
use crate::runtime::Packet;
use crate::{Data, Graph, JobHandle, Stream};

const CELL_BYTES_MAX: usize = 500;
/// A tap takes [`Sample::ROWS_MAX`] rows in this time, and no more.
const ROUND: Duration = Duration::from_millis(500);
/// After each request. Rare rows, such as a window's, are then there for the next.
const OPEN_FOR: Duration = Duration::from_secs(60);

/// Some rows, as text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    /// The columns' names.
    pub columns: Vec<String>,
    /// One cell for each column, `None` for no value. The newest row is the last.
    pub rows: Vec<Vec<Option<String>>>,
}

impl Sample {
    /// The most rows that a sample holds.
    pub const ROWS_MAX: usize = 20;

    /// Appends rows that may have other columns, and drops the oldest beyond [`Sample::ROWS_MAX`].
    pub fn append(&mut self, other: Self) {
        let mut places = Vec::new();
        for name in other.columns {
            let known = (0..self.columns.len()).find(|place| self.columns[*place] == name && !places.contains(place));
            places.push(known.unwrap_or(self.columns.len()));
            self.columns.extend(known.is_none().then_some(name));
        }
        for cells in other.rows {
            let mut row = vec![None; self.columns.len()];
            for (&place, cell) in places.iter().zip(cells) {
                row[place] = cell.map(|text| shortened(&text, CELL_BYTES_MAX));
            }
            self.rows.push(row);
        }
        self.rows.drain(..self.rows.len().saturating_sub(Self::ROWS_MAX));
        self.rows.iter_mut().for_each(|row| row.resize(self.columns.len(), None));
    }
}

pub(crate) type Show = Box<dyn Fn(&Packet, usize) -> Sample + Send + Sync>;

/// Where a node offers the rows that it sends.
#[derive(Default)]
pub struct Tap {
    is_open: AtomicBool,
    look: Mutex<Option<Look>>,
    filled: Condvar,
}

struct Look {
    asked_at: Instant,
    round: Instant,
    /// How many more rows this round takes.
    room: usize,
    sample: Sample,
}

impl Tap {
    /// Call it once for each batch. If rows are wanted, `show` is asked for at most so many.
    #[inline]
    pub fn offer(&self, show: impl FnOnce(usize) -> Sample) {
        if self.is_open.load(Relaxed)
            && let Some(most) = self.room()
        {
            self.add(show(most));
        }
    }

    fn room(&self) -> Option<usize> {
        let mut look = self.look.lock();
        if look.take_if(|look| look.asked_at.elapsed() > OPEN_FOR).is_some() {
            self.is_open.store(false, Relaxed);
        }
        let look = look.as_mut()?;
        if look.round.elapsed() >= ROUND {
            (look.round, look.room) = (Instant::now(), Sample::ROWS_MAX);
        }
        Some(look.room).filter(|&room| room > 0)
    }

    fn add(&self, rows: Sample) {
        if let Some(look) = self.look.lock().as_mut() {
            look.room = look.room.saturating_sub(rows.rows.len());
            look.sample.append(rows);
            self.filled.notify_all();
        }
    }

    fn read(&self, timeout: Duration) -> Sample {
        let (mut look, now) = (self.look.lock(), Instant::now());
        let new = Look { asked_at: now, round: now, room: Sample::ROWS_MAX, sample: Sample::default() };
        look.get_or_insert(new).asked_at = now;
        self.is_open.store(true, Relaxed);
        let is_empty = |look: &mut Option<Look>| look.as_ref().is_some_and(|look| look.sample.rows.is_empty());
        self.filled.wait_while_for(&mut look, is_empty, timeout);
        look.as_ref().map(|look| look.sample.clone()).unwrap_or_default()
    }
}

impl Graph {
    /// Says how to show a stream's rows to people. `show` gets some data, and the most rows that are wanted of it.
    pub fn show<D: Data>(&mut self, stream: Stream<D>, show: impl Fn(&D, usize) -> Sample + Send + Sync + 'static) {
        self.shows.insert(stream.node, Box::new(move |packet, most| show(packet.peek(), most)));
    }
}

impl JobHandle {
    /// Recent rows that left the operator `id` in this worker, and the id of the one that they are from: where rows
    /// have no form to show, that is the nearest upstream whose rows have. Waits up to `timeout` for the first row.
    pub fn sample(&self, id: &str, timeout: Duration) -> Result<(String, Sample), QueryError> {
        let status = self.status();
        let asked = status.operator(id).ok_or_else(|| QueryError::Unknown(format!("the job has no operator \"{id}\"")));
        let (mut nearest, mut seen) = (VecDeque::from([asked?]), vec![id]);
        while let Some(operator) = nearest.pop_front() {
            if let Some(tap) = self.worker.metrics.tap(&operator.id) {
                return Ok((operator.id.clone(), tap.read(timeout)));
            }
            for input in &operator.inputs {
                if !seen.contains(&input.as_str()) {
                    seen.push(input);
                    nearest.extend(status.operator(input));
                }
            }
        }
        Err(QueryError::Invalid(format!("the rows of \"{id}\" have no form that can be shown")))
    }
}
