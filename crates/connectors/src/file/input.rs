//! FileInput: its properties, and the choice of how to read.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use downpour_engine::source::{Feed, LogCodec, WorkerId};
use downpour_engine::{Guarantee, Result, Source};
use downpour_formats::{Chunk, Format, Properties, PropertyError};

use super::listing::{Entry, Listing};
use super::{bounded, failed, follow, local_path, pipe};
use crate::reading::Reading;
use crate::stream;

pub(crate) struct FileInput {
    path: String,
    follow: bool,
    reading: Reading,
    opened: Option<(WorkerId, Mode)>,
}

enum Mode {
    Pipe,
    Bounded(Vec<Entry>),
    Follow(Listing),
}

impl FileInput {
    pub fn new(properties: &mut Properties, format: &Arc<dyn Format>) -> Result<Self, PropertyError> {
        let path = local_path(properties)?;
        let follow = properties.boolean("follow")?.unwrap_or(false);
        Ok(Self { path, follow, reading: Reading::new(properties, format)?, opened: None })
    }

    /// The engine and `explain` ask before `open`, so until then this looks at the path, without opening it.
    fn is_pipe(&self) -> bool {
        match &self.opened {
            Some((_, mode)) => matches!(mode, Mode::Pipe),
            None => {
                self.path == pipe::STANDARD_INPUT
                    || fs::metadata(&self.path).is_ok_and(|found| !found.is_file() && !found.is_dir())
            }
        }
    }

    fn mode(&self) -> Result<Mode> {
        if self.is_pipe() {
            return Ok(Mode::Pipe);
        }
        let listing = Listing::new(&self.path)?;
        let entries = listing.entries()?;
        let check = |path: &Path| fs::File::open(path).map(drop).map_err(|error| failed("read", path, &error));
        if self.follow {
            Ok(Mode::Follow(listing))
        } else if entries.is_empty() {
            Err(listing.empty())
        } else {
            entries.iter().try_for_each(|entry| check(&entry.path))?;
            Ok(Mode::Bounded(entries))
        }
    }
}

impl Source<Chunk> for FileInput {
    fn is_bounded(&self) -> bool {
        !self.follow || self.is_pipe()
    }

    fn guarantee(&self) -> Guarantee {
        if self.is_pipe() { Guarantee::ExactlyOnceFromLog } else { Guarantee::ExactlyOnce }
    }

    fn log_codec(&self) -> Option<LogCodec<Chunk>> {
        self.is_pipe().then_some(stream::LOG_CODEC)
    }

    fn open(&mut self, worker: WorkerId) -> Result<()> {
        self.opened = Some((worker, self.mode()?));
        Ok(())
    }

    fn run(self: Box<Self>, feed: Feed<Chunk>) -> Result<()> {
        let (worker, mode) = self.opened.expect("the engine opens a source first");
        let reading = &self.reading;
        match mode {
            Mode::Pipe => pipe::read(&self.path, worker, reading, &feed),
            Mode::Bounded(entries) => bounded::read(&entries, worker, reading, &feed),
            Mode::Follow(listing) => follow::read(&listing, worker, reading, &feed),
        }
    }
}
