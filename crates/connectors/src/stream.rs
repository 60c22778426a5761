//! What pipes and sockets share: their bytes can be read only once, so the engine logs their chunks,
//! and each is a partition that no later start goes on with.

use std::io::{self, ErrorKind, Read};
use std::time::{Duration, Instant};

use downpour_engine::source::{Feed, LogCodec, Partition, Position};
use downpour_formats::{Chunk, Splitter};

use crate::reading::Reading;
use crate::stored;

/// How long a read may block, and so how soon silence and a stop are noticed.
pub(crate) const SILENCE: Duration = Duration::from_millis(100);

/// How long a stopping source goes on taking what has already arrived. The engine allows a second.
const DRAIN_TIME: Duration = Duration::from_millis(300);

pub(crate) const LOG_CODEC: LogCodec<Chunk> = LogCodec {
    encode: |chunk, log| {
        log.push(stored::VERSION);
        postcard::to_io(chunk, log).expect("a chunk serializes");
    },
    decode: |entry| stored::decode(&entry, "input log").ok(),
};

/// Opens a partition whose name no other start of the job has used.
pub(crate) fn open_partition(feed: &Feed<Chunk>, origin: &str, number: u32) -> Partition<Chunk> {
    feed.open(&format!("{origin} at {:.6}", jiff::Timestamp::now()), number)
}

/// Forgets the partitions of earlier starts, and returns the first number after theirs.
pub(crate) fn forget_restored(feed: &Feed<Chunk>) -> u32 {
    let restored = feed.restored();
    restored.keys().for_each(|name| feed.forget(name));
    restored.values().map(|state| state.number.wrapping_add(1)).max().unwrap_or(0)
}

/// Pushes the records of `reader`, whose reads must time out after [`SILENCE`]. Returns whether it reached the end,
/// rather than being stopped. Only then does a last record without its terminator count.
pub(crate) fn pump(
    feed: &Feed<Chunk>,
    partition: &Partition<Chunk>,
    reading: &Reading,
    mut reader: impl Read,
) -> io::Result<bool> {
    let mut splitter = reading.format.splitter();
    let push = |chunk: Option<Chunk>, splitter: &Splitter| {
        let Some(chunk) = chunk else { return };
        let bytes = chunk.len();
        partition.push(chunk, bytes, Position { offset: splitter.position().offset, ..Position::default() });
        // Waiting comes second, so that a partition that is held up with records in hand does not pass for idle.
        partition.wait();
    };
    let mut drain_until = None;
    loop {
        if feed.is_stopping() && *drain_until.get_or_insert_with(|| Instant::now() + DRAIN_TIME) < Instant::now() {
            return Ok(false);
        }
        match splitter.read_from(&mut reader, reading.bytes) {
            Ok(0) => {
                push(splitter.finish(), &splitter);
                return Ok(true);
            }
            Ok(_) => push(splitter.take(), &splitter),
            Err(error) => match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::TimedOut if feed.is_stopping() => return Ok(false),
                ErrorKind::WouldBlock | ErrorKind::TimedOut => partition.caught_up(),
                ErrorKind::Interrupted => {}
                _ => return Err(error),
            },
        }
    }
}
