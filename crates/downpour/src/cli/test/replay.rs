//! Records the chunks of an input once, and plays them to each life of a job only as fast as its fate allows.
//! A partition's offset is the number of its chunks that have been played.

use std::collections::{BTreeMap, btree_map};
use std::sync::Arc;
use std::time::Duration;

use downpour_engine::checkpoint::Manifest;
use downpour_engine::source::{Decode, Feed, Position, Stamp, Summary, WorkerId};
use downpour_engine::{Context, Graph, Guarantee, Job, Options, Result, Source};
use downpour_formats::Chunk;
use parking_lot::Mutex;

use super::crash::Life;
use super::inputs::ByteSource;

/// How soon a waiting source notices that its job has ended.
const PATIENCE: Duration = Duration::from_millis(5);

/// Each partition's chunks, by its number and name.
type Tape = BTreeMap<(u32, Arc<str>), Vec<Chunk>>;

/// The recordings of one case, by input.
#[derive(Default)]
pub struct Tapes(Mutex<BTreeMap<String, Arc<Tape>>>);

impl Tapes {
    /// A source that gives `life` what `files` holds.
    pub fn play(&self, input: &str, is_table: bool, files: ByteSource, life: &Arc<Life>) -> Result<ByteSource> {
        let tape = match self.0.lock().entry(input.into()) {
            btree_map::Entry::Occupied(known) => Arc::clone(known.get()),
            btree_map::Entry::Vacant(new) => Arc::clone(new.insert(Arc::new(record(input, files)?))),
        };
        Ok(Box::new(Player { tape, is_table, life: Arc::clone(life) }))
    }

    pub fn chunks(&self) -> u64 {
        self.0.lock().values().map(|tape| length(tape)).sum()
    }

    /// How many of the chunks a checkpoint covers.
    pub fn covered_by(&self, manifest: &Manifest) -> u64 {
        let tapes = self.0.lock();
        let played = manifest.sources.iter().filter(|(name, _)| tapes.contains_key(*name));
        played.flat_map(|(_, source)| source.partitions.values()).map(|partition| partition.position.offset).sum()
    }
}

fn length(tape: &Tape) -> u64 {
    tape.values().map(|chunks| chunks.len() as u64).sum()
}

fn record(input: &str, files: ByteSource) -> Result<Tape> {
    let tape = Arc::new(Mutex::new(Tape::new()));
    let (mut graph, shared) = (Graph::new("recording"), Arc::clone(&tape));
    graph.source(input, files, None, move || Recorder(Arc::clone(&shared)));
    Job::start(graph, Options { threads: 1, ..Options::default() })?.wait()?;
    Ok(std::mem::take(&mut tape.lock()))
}

struct Recorder(Arc<Mutex<Tape>>);

impl Decode<Chunk> for Recorder {
    type Decoded = Chunk;
    type Output = Vec<()>;

    fn decode(&mut self, chunk: Chunk, _: i64) -> (Chunk, Summary) {
        (chunk, Summary::default())
    }

    fn finish(&mut self, chunk: Chunk, stamp: &Stamp, _: &mut Context<'_, Vec<()>>) {
        // Within one source, the low half of the rank keeps the partitions' order.
        self.0.lock().entry((stamp.rank as u32, Arc::clone(&stamp.partition))).or_default().push(chunk);
    }
}

struct Player {
    tape: Arc<Tape>,
    is_table: bool,
    life: Arc<Life>,
}

impl Source<Chunk> for Player {
    fn is_bounded(&self) -> bool {
        true
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnce
    }

    fn open(&mut self, _: WorkerId) -> Result<()> {
        if self.is_table {
            self.life.put_first(length(&self.tape));
        }
        Ok(())
    }

    fn run(self: Box<Self>, feed: Feed<Chunk>) -> Result<()> {
        let restored = feed.restored();
        let mut open = Vec::new();
        for ((number, name), chunks) in self.tape.iter() {
            let state = restored.get(&**name);
            if !state.is_some_and(|state| state.ended) {
                open.push((feed.open(name, *number), chunks, state.map_or(0, |state| state.position.offset)));
            }
        }
        feed.ready();
        while !feed.is_stopping() {
            let ended = open.extract_if(.., |(_, chunks, played)| *played == chunks.len() as u64);
            ended.for_each(|(partition, ..)| partition.end());
            if open.is_empty() {
                break;
            }
            if let Some(index) = feed.wait_for(open.iter().map(|(partition, ..)| partition), PATIENCE)
                && self.life.admit(self.is_table, PATIENCE)
            {
                let (partition, chunks, played) = &mut open[index];
                let chunk = &chunks[*played as usize];
                *played += 1;
                partition.push(chunk.clone(), chunk.len(), Position { offset: *played, ..Position::default() });
            }
        }
        Ok(())
    }
}
