//! Reads standard input or a named pipe.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;

use bytes::{Buf, Bytes};
use downpour_engine::Result;
use downpour_engine::source::{Feed, WorkerId};
use downpour_formats::Chunk;

use super::failed;
use super::packing::Packing;
use crate::reading::Reading;
use crate::stream::{self, SILENCE};

pub(super) const STANDARD_INPUT: &str = "-";

/// What a pipe usually holds.
const BLOCK_BYTES: usize = 64 << 10;
const BLOCKS_WAITING_MAX: usize = 8;

pub(super) fn read(path: &str, worker: WorkerId, reading: &Reading, feed: &Feed<Chunk>) -> Result<()> {
    let number = stream::forget_restored(feed);
    if worker.index != 0 {
        feed.ready();
        return Ok(());
    }
    let origin = if path == STANDARD_INPUT { "standard input" } else { path };
    let partition = stream::open_partition(feed, origin, number);
    feed.ready();
    let has_ended = stream::pump(feed, &partition, reading, Relay::start(path.into()));
    if has_ended.map_err(|error| failed("read", Path::new(origin), &error))? {
        partition.end();
    }
    Ok(())
}

/// Gives a pipe's reads a timeout. Opening or reading one cannot be interrupted, so another thread does both.
struct Relay {
    blocks: Receiver<io::Result<Bytes>>,
    block: Bytes,
}

impl Relay {
    fn start(path: PathBuf) -> Self {
        let (sender, blocks) = mpsc::sync_channel(BLOCKS_WAITING_MAX);
        thread::spawn(move || relay(&path, &sender).or_else(|error| sender.send(Err(error))));
        Self { blocks, block: Bytes::new() }
    }
}

fn relay(path: &Path, blocks: &SyncSender<io::Result<Bytes>>) -> io::Result<()> {
    let mut pipe: Box<dyn Read + Send> = match Packing::of(path) {
        Some(packing) => packing.unpack(File::open(path)?)?,
        None if path == STANDARD_INPUT => Box::new(io::stdin()),
        None => Box::new(File::open(path)?),
    };
    let mut buffer = vec![0; BLOCK_BYTES];
    loop {
        match pipe.read(&mut buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            // A parent process may have left the pipe in non-blocking mode.
            Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(SILENCE / 10),
            read => {
                let block = Bytes::copy_from_slice(&buffer[..read?]);
                if block.is_empty() || blocks.send(Ok(block)).is_err() {
                    return Ok(());
                }
            }
        }
    }
}

impl Read for Relay {
    /// Waits for one block and adds those that are ready, so that a busy pipe makes large chunks.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            if self.block.is_empty() {
                match self.blocks.recv_timeout(if filled == 0 { SILENCE } else { Default::default() }) {
                    Ok(block) => self.block = block?,
                    Err(RecvTimeoutError::Timeout) if filled == 0 => return Err(ErrorKind::TimedOut.into()),
                    Err(_) => break,
                }
            }
            let bytes = self.block.len().min(buffer.len() - filled);
            self.block.copy_to_slice(&mut buffer[filled..filled + bytes]);
            filled += bytes;
        }
        Ok(filled)
    }
}
