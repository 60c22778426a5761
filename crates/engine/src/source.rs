//! The contract for bringing data in.
//!
//! A [`Source`] does I/O on threads of its own and pushes undecoded chunks into [`Partition`]s. Any of the job's
//! threads may then [`Decode`] any chunk, so one large file uses them all and still counts as one ordered partition.
//! A checkpoint stores, for each partition, the [`Position`] given with the last chunk that it covers.

use std::any::Any;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::dead_letter::Record;
use crate::job::Notify;
use crate::metrics::{Level, OperatorStatus, Unit};
use crate::runtime::{PartitionId, Worker};
use crate::sample::Tap;
use crate::state::ColdStore;
use crate::{Context, Data, Guarantee, Result};

/// Reads an outside system. Each worker has its own instance.
pub trait Source<C>: Send + 'static {
    /// Whether the input ends by itself.
    fn is_bounded(&self) -> bool;

    /// What a crash can do to this input.
    fn guarantee(&self) -> Guarantee;

    /// For an input that cannot be read twice: how to write its chunks to the input log in checkpoint storage.
    /// After a crash the engine replays the logged chunks that no checkpoint covers, before it calls [`Source::run`].
    fn log_codec(&self) -> Option<LogCodec<C>> {
        None
    }

    /// Finds what can be found wrong before the job starts, such as a missing file or a busy port.
    fn open(&mut self, worker: WorkerId) -> Result<()>;

    /// Runs on a thread of its own, and may block and start others. It opens the partitions that exist, calls
    /// [`Feed::ready`], and pushes chunks until the input ends or [`Feed::is_stopping`]. An error fails the job.
    fn run(self: Box<Self>, feed: Feed<C>) -> Result<()>;
}

/// How a source's chunks are kept in the input log. The bytes outlive the release that wrote them.
pub struct LogCodec<C> {
    /// Appends a chunk to a buffer.
    pub encode: fn(&C, &mut Vec<u8>),
    /// Reads what `encode` wrote.
    pub decode: fn(Bytes) -> Option<C>,
}

/// One of the processes that run a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkerId {
    /// Which one, from 0.
    pub index: usize,
    /// How many there are. Their sources must divide the partitions among themselves.
    pub count: usize,
}

/// How far a partition has been read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The figure that users are shown, such as the bytes up to the end of the last whole record.
    pub offset: u64,
    /// Whatever else the source needs in order to go on from here.
    pub resume: Bytes,
}

/// A partition as a checkpoint or a query's answer has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionState {
    /// The number that the source gave it.
    pub number: u32,
    /// After the last chunk covered.
    pub position: Position,
    /// Lines covered, blank and bad ones included.
    pub lines: u64,
    /// Good rows covered.
    pub rows: u64,
    /// Its highest event time, less the allowed delay.
    pub watermark: i64,
    /// Whether it was read to its end.
    pub ended: bool,
}

/// How an input's rows move the job's event clock.
#[derive(Clone, Copy, Debug)]
pub struct EventTime {
    /// How far a partition's watermark stays behind its highest event time.
    pub delay_ms: i64,
    /// How long a partition that has been read to its end goes on holding the clock back.
    pub idle_timeout: Duration,
    /// A row further than this ahead of the wall clock does not move the watermark.
    pub future_ms_max: i64,
}

/// A running source's link to the job.
pub struct Feed<C> {
    pub(crate) worker: Arc<Worker>,
    pub(crate) source: usize,
    pub(crate) encode: Option<fn(&C, &mut Vec<u8>)>,
    pub(crate) chunk: PhantomData<fn(C)>,
}

impl<C> Clone for Feed<C> {
    fn clone(&self) -> Self {
        Self { worker: Arc::clone(&self.worker), ..*self }
    }
}

impl<C: Send + 'static> Feed<C> {
    /// This source's partitions, by name, in the checkpoint that the job resumed from.
    pub fn restored(&self) -> BTreeMap<String, PartitionState> {
        self.worker.intake.restored(self.source)
    }

    /// How many threads decode in this worker.
    pub fn threads(&self) -> usize {
        self.worker.threads
    }

    /// Opens a partition, which holds the job's clock back from now on. It goes on from the restored partition of
    /// the same name, if there is one. Rows with equal event times are ordered by `number`, which should be unique.
    pub fn open(&self, name: &str, number: u32) -> Partition<C> {
        let id = self.worker.intake.open_partition(self.source, name, number);
        Partition { feed: self.clone(), id }
    }

    /// Says that all partitions that exist now are open. Until then the job's clock stands still.
    pub fn ready(&self) {
        self.worker.intake.ready(self.source);
    }

    /// Blocks until the job wants a chunk from one of `partitions`, and returns the index of the one that it wants
    /// most: the furthest behind in event time, or else the first. Partitions that have run ahead are not wanted.
    /// Returns `None` once `timeout` has passed or the job is stopping.
    pub fn wait_for<'a>(
        &self,
        partitions: impl IntoIterator<Item = &'a Partition<C>>,
        timeout: Duration,
    ) -> Option<usize> {
        let ids: Vec<PartitionId> = partitions.into_iter().map(|partition| partition.id).collect();
        self.worker.metrics.blocking(self.source, || self.worker.intake.wait_for(&ids, timeout))
    }

    /// How many chunks this source has pushed in this process, those replayed from the input log included.
    pub fn chunks_pushed(&self) -> u64 {
        self.worker.intake.chunks_pushed(self.source)
    }

    /// Has the job want no more of this source once [`Feed::chunks_pushed`] reaches `total`. That lets a slow reader
    /// hold back one source, where a slow sink would hold back all.
    pub fn limit_chunks(&self, total: u64) {
        self.worker.intake.limit_chunks(self.source, total);
    }

    /// Sleeps, but wakes as soon as the job is stopping. Returns whether the source should go on.
    pub fn sleep(&self, duration: Duration) -> bool {
        self.worker.intake.sleep(duration)
    }

    /// Whether the source should push what it holds and return. Chunks pushed within a second are still processed.
    pub fn is_stopping(&self) -> bool {
        self.worker.intake.is_stopping()
    }

    /// Whether the user has paused the job. No partition is then wanted, though what is pushed is still processed.
    pub fn is_paused(&self) -> bool {
        self.worker.intake.is_halted()
    }

    /// Has this source's partitions wanted even while the job is paused, for one that only passes on what is under way.
    pub fn ignore_pause(&self) {
        self.worker.intake.ignore_halt(self.source);
    }

    /// Gives the job's sources `time`, if that is more than the usual second, to return from a later stop.
    pub fn allow_for_stop(&self, time: Duration) {
        self.worker.intake.allow_for_stop(time);
    }

    /// Drops a partition that is not open and will never come back, so that checkpoints do not grow for ever.
    pub fn forget(&self, name: &str) {
        self.worker.intake.forget(self.source, name);
    }

    /// Has `listener` called after each durable checkpoint, with the positions that it moved, by partition, and with
    /// whether it is the job's last. The next checkpoint waits for the call.
    pub fn on_checkpoint(&self, listener: impl FnMut(BTreeMap<String, Position>, bool) + Send + 'static) {
        self.worker.listen(self.source, Box::new(listener));
    }

    /// Has `listener` called with each chunk's partition and position once the input log holds it durably. That may
    /// never happen for the last chunks of a job that is ending.
    pub fn on_logged(&self, listener: impl FnMut(&str, &Position) + Send + 'static) {
        if let Some(log) = &self.worker.log {
            log.listen(self.source, Box::new(listener));
        }
    }

    /// Whether the job takes checkpoints while it runs.
    pub fn is_checkpointed(&self) -> bool {
        self.worker.log.is_some()
    }

    /// Under a memory limit, for a source that holds state itself: a store for it, and how much may stay in memory.
    pub fn cold_store(&self) -> Option<(ColdStore, usize)> {
        let shares = self.worker.shares;
        Some((ColdStore::new(self.worker.memory.clone()?, shares.cache), shares.state / 2))
    }

    /// Has the next checkpoint taken without waiting for the interval to pass.
    pub fn hurry_checkpoint(&self) {
        self.worker.hurry_checkpoint();
    }

    /// Whether the job has failed or been aborted, so that nothing pushed from now on is processed.
    pub fn is_abandoned(&self) -> bool {
        self.worker.is_exiting()
    }

    /// Shows what runs inside this source, such as a topology's components, in the job's status.
    pub fn set_parts(&self, parts: Vec<OperatorStatus>) {
        self.worker.metrics.set_parts(self.source, parts);
    }

    /// Reports how much of a bounded input has been read, in any unit, for progress bars.
    pub fn set_progress(&self, done: u64, total: u64) {
        self.worker.metrics.set_progress(self.source, done, total);
    }

    /// Tells the user where the source listens, now and in the job's status.
    pub fn listening_on(&self, address: &str) {
        self.worker.set_address(self.source, address);
        self.notify(&format!("listening on {address}"));
    }

    /// Tells the user something.
    pub fn notify(&self, message: &str) {
        self.worker.metrics.say(self.source, None, Level::Info, message);
    }

    /// Like [`Feed::notify`], for one of the parts of [`Feed::set_parts`].
    pub fn report(&self, part: &str, level: Level, message: &str) {
        self.worker.metrics.say(self.source, Some(part), level, message);
    }

    /// Where one of the parts of [`Feed::set_parts`] offers the rows that it sends.
    pub fn tap(&self, part: &str) -> Arc<Tap> {
        self.worker.metrics.tap_of_part(part)
    }
}

/// An ordered sequence of chunks with a watermark of its own: a file, a connection, a topic's partition.
pub struct Partition<C> {
    feed: Feed<C>,
    id: PartitionId,
}

impl<C: Send + 'static> Partition<C> {
    /// Blocks until the job wants a chunk from this partition. Returns `false` if the job is stopping.
    pub fn wait(&self) -> bool {
        while self.feed.wait_for([self], Duration::from_secs(3600)).is_none() {
            if self.feed.is_stopping() {
                return false;
            }
        }
        true
    }

    /// Hands over a chunk of whole records that takes `bytes` of memory; `position` is just after it.
    /// This never blocks, so that one thread can serve many partitions: wait before each push.
    pub fn push(&self, chunk: C, bytes: usize, position: Position) {
        let logged = self.feed.encode.map(|encode| {
            let mut logged = Vec::new();
            encode(&chunk, &mut logged);
            logged
        });
        self.feed.worker.push(self.id, Box::new(chunk), bytes, position, logged);
    }

    /// Like [`Partition::push`], for a chunk that it takes work to make, as when it is compressed. The thread that will
    /// decode it calls `unpack` first, and an error fails the job. No input log holds such a chunk.
    pub fn push_packed(
        &self,
        unpack: impl FnOnce(&Notify) -> Result<C> + Send + 'static,
        bytes: usize,
        position: Position,
    ) {
        assert!(self.feed.encode.is_none(), "a source with an input log pushes whole chunks");
        let packed = Packed(Box::new(|notify| Ok(Box::new(unpack(notify)?))));
        self.feed.worker.push(self.id, Box::new(packed), bytes, position, None);
    }

    pub(crate) fn id(&self) -> PartitionId {
        self.id
    }

    /// Says which [`Position::offset`] the partition ends at for now, so that the job's status shows its lag.
    pub fn set_end(&self, offset: u64, unit: Unit) {
        self.feed.worker.intake.with_partitions(|partitions| partitions.get(self.id).end = Some((offset, unit)));
    }

    /// Says that there is nothing more to read for now. If that lasts, the partition stops holding the clock back.
    /// A partition that is slow, paused or unreachable has not caught up.
    pub fn caught_up(&self) {
        self.feed.worker.intake.caught_up(self.id);
    }

    /// Says that the partition has ended. Checkpoints remember that, until [`Feed::forget`].
    pub fn end(self) {
        self.feed.worker.intake.end_partition(self.id, false);
    }

    /// Ends a partition that will never come back, such as a connection, and forgets it.
    pub fn close(self) {
        self.feed.worker.intake.end_partition(self.id, true);
    }
}

/// Stands in for a chunk until a thread is about to decode it.
pub(crate) struct Packed(pub Box<Unpack>);

type Unpack = dyn FnOnce(&Notify) -> Result<Box<dyn Any + Send>> + Send;

/// Turns chunks into rows on the job's threads, in two steps: the costly one needs nothing from earlier chunks.
pub trait Decode<C>: 'static {
    /// A chunk between the two steps.
    type Decoded: 'static;
    /// What the source's stream carries.
    type Output: Data;

    /// Decodes a chunk. Event times after `horizon` must be left out of [`Summary::time_max`].
    fn decode(&mut self, chunk: C, horizon: i64) -> (Self::Decoded, Summary);

    /// Sends the rows on and rejects the bad records, now that the chunk's place in its partition is known.
    fn finish(&mut self, decoded: Self::Decoded, stamp: &Stamp, context: &mut Context<'_, Self::Output>);

    /// Makes a chunk of corrected dead letters, or says why the input cannot take them. `header` names their fields.
    fn chunk_of(&self, records: &[Record], header: Option<&str>) -> Result<C, String> {
        let _ = (records, header);
        Err("its input takes no corrections: send the corrected record the way that the input's records come".into())
    }
}

/// What a chunk held.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// Lines, blank and bad ones included.
    pub lines: u64,
    /// Good rows.
    pub rows: u64,
    /// Bad records.
    pub bad: u64,
    /// Records that are neither good nor bad, such as tombstones. They count as read.
    pub skipped: u64,
    /// Bad records before the first good row.
    pub bad_leading: u64,
    /// What is wrong with the first of those, to report if the input turns out to hold nothing else.
    pub complaint: Option<crate::Error>,
    /// The highest event time up to the horizon.
    pub time_max: Option<i64>,
    /// The first event time past the horizon.
    pub time_in_future: Option<i64>,
}

/// A chunk's place in the input.
#[derive(Clone, Debug)]
pub struct Stamp {
    /// The partition's name.
    pub partition: Arc<str>,
    /// The partition's place among all of the job's, as in [`crate::time::Mark`]. Never 0 or `u64::MAX`.
    pub rank: u64,
    /// The partition's lines before this chunk.
    pub first_line: u64,
    /// The partition's good rows before this chunk.
    pub first_row: u64,
    /// The partition's watermark before this chunk.
    pub watermark: i64,
    /// The horizon that the chunk was decoded with.
    pub horizon: i64,
    /// The wall clock when the chunk entered the job.
    pub wall: i64,
    /// Rises with each chunk that enters this worker, and differs between workers.
    pub ticket: u64,
}
