//! FileInput: its properties, and the choice of how to read.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use downpour_engine::source::{Feed, LogCodec, WorkerId};
use downpour_engine::{Error, Guarantee, Result, Source};
use downpour_formats::{Chunk, Format, Properties, PropertyError};

use super::listing::{Entry, Listing};
use super::remote_listing::RemoteListing;
use super::volume::Volume;
use super::{Location, bounded, failed, follow, pipe};
use crate::reading::Reading;
use crate::stream;

/// Each listing of a remote folder is a request, which S3 charges for.
const REMOTE_SCAN_INTERVAL_DEFAULT: Duration = Duration::from_secs(1);

pub(crate) struct FileInput {
    location: Location,
    /// The least time between listings, if the input is followed.
    follow: Option<Duration>,
    reading: Reading,
    opened: Option<(WorkerId, Volume, Mode)>,
}

enum Mode {
    Pipe(String),
    Bounded(Vec<Entry>),
    Follow(Listing, Duration),
}

impl FileInput {
    pub fn new(properties: &mut Properties, format: &Arc<dyn Format>) -> Result<Self, PropertyError> {
        let location = Location::new(properties)?;
        let interval = match location {
            Location::Local(_) => follow::SCAN_INTERVAL,
            Location::Remote(_) => properties.duration("pollInterval")?.unwrap_or(REMOTE_SCAN_INTERVAL_DEFAULT),
        };
        let follow = properties.boolean("follow")?.unwrap_or(false).then_some(interval.max(follow::SCAN_INTERVAL));
        Ok(Self { location, follow, reading: Reading::new(properties, format)?, opened: None })
    }

    /// The engine and `explain` ask before `open`, so until then this looks at the path, without opening it.
    fn is_pipe(&self) -> bool {
        match (&self.opened, &self.location) {
            (Some((.., mode)), _) => matches!(mode, Mode::Pipe(_)),
            (None, Location::Local(path)) => {
                path == pipe::STANDARD_INPUT
                    || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
            }
            (None, Location::Remote(_)) => false,
        }
    }

    fn mode(&self, volume: &mut Volume) -> Result<Mode> {
        let listing = match &self.location {
            Location::Local(_) if self.is_pipe() && volume.has_containers => {
                return Err(Error::new("Parquet cannot be read from a pipe").hint("save it as a file first"));
            }
            Location::Local(path) if self.is_pipe() => return Ok(Mode::Pipe(path.clone())),
            Location::Local(path) => Listing::new(path)?,
            Location::Remote(site) => {
                Listing::Remote(RemoteListing::new(volume.remote.insert(Arc::new(site.connect()?)))?)
            }
        };
        let entries = listing.entries()?;
        let check = |path: &Path| match volume.open(path) {
            Ok(_) => Ok(()),
            Err(error) => Err(error.downcast().unwrap_or_else(|error| failed("read", path, &error))),
        };
        if let Some(interval) = self.follow {
            Ok(Mode::Follow(listing, interval))
        } else if entries.is_empty() {
            Err(listing.empty())
        } else {
            let checked = if volume.remote.is_some() { 1 } else { entries.len() };
            entries[..checked].iter().try_for_each(|entry| check(&entry.path))?;
            Ok(Mode::Bounded(entries))
        }
    }
}

impl Source<Chunk> for FileInput {
    fn is_bounded(&self) -> bool {
        self.follow.is_none() || self.is_pipe()
    }

    fn guarantee(&self) -> Guarantee {
        if self.is_pipe() { Guarantee::ExactlyOnceFromLog } else { Guarantee::ExactlyOnce }
    }

    fn log_codec(&self) -> Option<LogCodec<Chunk>> {
        self.is_pipe().then_some(stream::LOG_CODEC)
    }

    fn open(&mut self, worker: WorkerId) -> Result<()> {
        let mut volume = Volume { remote: None, has_containers: self.reading.format.container().is_some() };
        let mode = self.mode(&mut volume)?;
        self.opened = Some((worker, volume, mode));
        Ok(())
    }

    fn run(self: Box<Self>, feed: Feed<Chunk>) -> Result<()> {
        let (worker, volume, mode) = self.opened.expect("the engine opens a source first");
        if let Some(remote) = &volume.remote {
            let (told, asked) = (feed.clone(), feed.clone());
            remote.watch(Arc::new(move |message| told.notify(message)), move || asked.is_stopping());
        }
        let reading = &self.reading;
        let read = match mode {
            Mode::Pipe(path) => pipe::read(&path, worker, reading, &feed),
            Mode::Bounded(entries) => bounded::read(&entries, &volume, worker, reading, &feed),
            Mode::Follow(listing, interval) => follow::read(&listing, interval, &volume, worker, reading, &feed),
        };
        // A stop ends the wait for an outage, and is a clean one all the same.
        if volume.remote.is_some() && feed.is_stopping() { Ok(()) } else { read }
    }
}
