//! Keeps input that cannot be read twice until a checkpoint covers it.
//!
//! Chunks are processed and logged side by side. A crash loses only those that were neither synced here nor covered
//! by a checkpoint, and the next start replays the rest before any new input.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Worker;
use super::partitions::Pushed;
use crate::checkpoint::{Folder, Manifest, Object, Storage, frame};
use crate::source::{Feed, LogCodec, Position};
use crate::state::stable_hash;
use crate::{Error, Result};

/// A trickle of input is gathered for this long, so that it does not cost an object for each line.
const GATHER: Duration = Duration::from_millis(20);

#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// The stream's entries up to and including this one.
    count: u64,
    partition: String,
    number: u32,
    position: Position,
    chunk: Bytes,
}

/// A logged chunk that no checkpoint covers, with its stream.
pub type Replay = (String, Entry);

fn source_id(name: &str) -> u64 {
    stable_hash(name.as_bytes()) >> 32
}

/// An entry for a source, or `None` at the end.
type Message = Option<(usize, Entry)>;

/// See [`Feed::on_logged`].
type Listener = Box<dyn FnMut(&str, &Position) + Send>;

pub struct Appender {
    /// Each source's stream.
    streams: Vec<Object>,
    sender: Sender<Message>,
    /// By source.
    listeners: Mutex<BTreeMap<usize, Listener>>,
}

impl Appender {
    pub fn new(sources: &[String], generation: u64, worker: usize) -> (Self, Receiver<Message>) {
        let stream = |name: &String| Object {
            folder: Folder::Log,
            number: 0,
            generation,
            worker: worker as u64,
            part: source_id(name),
        };
        let (sender, receiver) = channel();
        (Self { streams: sources.iter().map(stream).collect(), sender, listeners: Mutex::default() }, receiver)
    }

    pub fn listen(&self, source: usize, listener: Listener) {
        self.listeners.lock().insert(source, listener);
    }

    pub fn append(
        &self,
        pushed: &mut Pushed,
        (source, partition, number): (usize, &str, u32),
        count: &mut u64,
        chunk: Vec<u8>,
    ) -> usize {
        *count += 1;
        pushed.logged = Some((self.streams[source].log_stream(), *count));
        let bytes = chunk.len();
        let entry = Entry {
            count: *count,
            partition: partition.into(),
            number,
            position: pushed.position.clone(),
            chunk: chunk.into(),
        };
        let _ = self.sender.send(Some((source, entry)));
        bytes
    }

    pub fn close(&self) {
        let _ = self.sender.send(None);
    }
}

/// The body of the thread that writes the log.
pub fn write(worker: &Arc<Worker>, storage: &dyn Storage, receiver: &Receiver<Message>) -> Result<()> {
    let Appender { streams, listeners, .. } = worker.log.as_ref().expect("the thread is started with the log");
    while let Ok(Some(first)) = receiver.recv() {
        worker.intake.sleep(GATHER);
        // A job that ends well has all of its input in its last checkpoint, unless some never had its turn.
        if worker.result().is_ok() && !worker.intake.is_loading() {
            break;
        }
        let mut by_source = BTreeMap::<usize, Vec<Entry>>::new();
        let mut closed = false;
        for message in std::iter::once(Some(first)).chain(receiver.try_iter()) {
            match message {
                Some((source, entry)) => by_source.entry(source).or_default().push(entry),
                None => closed = true,
            }
        }
        for (source, entries) in by_source {
            let object = Object { number: entries.last().map_or(0, |entry| entry.count), ..streams[source] };
            object.create(storage, frame::seal_value(frame::LOG, &entries))?;
            worker.intake.remove_backlog(entries.iter().map(|entry| entry.chunk.len()).sum());
            if let Some(listener) = listeners.lock().get_mut(&source) {
                entries.iter().for_each(|entry| listener(&entry.partition, &entry.position));
            }
        }
        if closed {
            break;
        }
    }
    Ok(())
}

/// Reads what each source must replay on top of `manifest`.
pub fn load(storage: &dyn Storage, manifest: &Manifest, sources: &[String]) -> Result<Vec<Vec<Replay>>> {
    let mut objects = Object::list(storage, Folder::Log)?;
    objects.retain(|object| manifest.covers(object));
    objects.sort_by_key(|object| (object.generation, object.worker, object.number));
    let mut replays: Vec<Vec<Replay>> = sources.iter().map(|_| Vec::new()).collect();
    for object in objects {
        let source = sources.iter().position(|name| source_id(name) == object.part).ok_or_else(lost_source)?;
        let entries: Vec<Entry> = frame::read_value(storage, &object.to_string(), frame::LOG)?;
        let stream = object.log_stream();
        let covered = manifest.log_covered(&stream);
        let before = replays[source].last().filter(|(other, _)| *other == stream);
        if entries.first().is_some_and(|first| first.count > before.map_or(covered, |(_, entry)| entry.count) + 1) {
            return Err(frame::damaged(storage, &object.to_string(), "the part of the log before it is missing"));
        }
        replays[source]
            .extend(entries.into_iter().filter(|entry| entry.count > covered).map(|entry| (stream.clone(), entry)));
    }
    Ok(replays)
}

fn lost_source() -> Error {
    Error::new("the checkpoint holds logged records that no input of this job can read")
        .hint("run the job once more with its inputs as they were, or discard the checkpoint with --fresh")
}

/// Pushes logged chunks again. Their partitions cannot go on, so they are closed afterwards.
pub fn replay<C: Send + 'static>(entries: Vec<Replay>, codec: Option<&LogCodec<C>>, feed: &Feed<C>) -> Result<()> {
    let mut partitions = BTreeMap::new();
    for (_, entry) in &entries {
        partitions.entry(entry.partition.clone()).or_insert_with(|| feed.open(&entry.partition, entry.number));
    }
    for (stream, entry) in entries {
        let bytes = entry.chunk.len();
        let chunk = codec.and_then(|codec| (codec.decode)(entry.chunk)).ok_or_else(lost_source)?;
        let pushed = Pushed {
            id: partitions[&entry.partition].id(),
            chunk: Some(Box::new(chunk)),
            bytes,
            position: entry.position,
            logged: Some((stream, entry.count)),
            replayed: true,
            at: std::time::Instant::now(),
        };
        feed.worker.intake.push(pushed, |_, _, _| 0);
    }
    partitions.into_values().for_each(crate::source::Partition::close);
    feed.worker.intake.replayed(feed.source);
    Ok(())
}
