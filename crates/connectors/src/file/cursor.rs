//! A place in a file, from which reading can go on after the file was closed: by a crash, or to save descriptors.

use std::fs;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Instant;

use downpour_engine::source::{Partition, Position};
use downpour_engine::{Error, Result};
use downpour_formats::{Chunk, ContainerReader, SplitPosition, Splitter};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::failed;
use super::listing::Entry;
use super::volume::{Handle, Volume};
use crate::reading::Reading;
use crate::stored;

/// How many of a file's first bytes, once unpacked, make its fingerprint.
const HEAD_BYTES: usize = 4096;
/// How many of the bytes before a bookmark are checked too, since an edit further up would have moved them.
const BEHIND_BYTES: usize = 256;

/// What a checkpoint keeps of a file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Bookmark {
    /// The path with links resolved, the same however the script spells it.
    pub canonical: String,
    /// [`Entry::id`].
    pub id: u64,
    /// The length on disk and the time of the last change, when the file was first seen.
    pub first_length: u64,
    pub first_modified_nanos: u64,
    head_bytes: usize,
    head_hash: u64,
    behind_bytes: usize,
    behind_hash: u64,
    /// After the last chunk. In a container, its offset counts rows.
    split: Option<SplitPosition>,
}

impl Bookmark {
    /// `None` if nothing had been read.
    pub fn restore(position: &Position) -> Result<Option<Self>> {
        (!position.resume.is_empty()).then(|| stored::decode(&position.resume, "position in a file")).transpose()
    }

    pub fn is_started(&self) -> bool {
        self.head_bytes > 0
    }

    /// Whether the file at `path` has the bytes that this one did at its start and, if it is plain, at the bookmark.
    pub fn matches(&self, volume: &Volume, path: &Path) -> io::Result<bool> {
        let (mut file, _) = volume.open(path)?;
        let has_head = self.read_head(&mut unpacked(volume, path, file.clone())?)?.is_some();
        Ok(has_head && (volume.is_packed(path) || self.seek(&mut file)?))
    }

    /// Moves a plain file to the bookmark, and says whether the bytes before it, if it has them, are the same.
    fn seek(&self, file: &mut Handle) -> io::Result<bool> {
        let mut behind = Vec::with_capacity(self.behind_bytes);
        file.seek(SeekFrom::Start(self.offset() - self.behind_bytes as u64))?;
        file.take(self.behind_bytes as u64).read_to_end(&mut behind)?;
        file.seek(SeekFrom::Start(self.offset()))?;
        Ok(behind.is_empty() || behind.len() < self.behind_bytes || xxh3_64(&behind) == self.behind_hash)
    }

    fn read_head(&self, content: &mut dyn Read) -> io::Result<Option<Vec<u8>>> {
        let mut head = Vec::with_capacity(self.head_bytes);
        content.take(self.head_bytes as u64).read_to_end(&mut head)?;
        Ok((!self.is_started() || xxh3_64(&head) == self.head_hash).then_some(head))
    }

    fn offset(&self) -> u64 {
        self.split.as_ref().map_or(0, |split| split.offset)
    }
}

pub(super) fn canonical(path: &Path) -> String {
    fs::canonicalize(path).as_deref().unwrap_or(path).to_string_lossy().into_owned()
}

fn unpacked(volume: &Volume, path: &Path, file: Handle) -> io::Result<Box<dyn Read + Send>> {
    match volume.packing(path) {
        Some(packing) => packing.unpack(file),
        None => Ok(Box::new(file)),
    }
}

pub(super) struct Cursor {
    pub path: PathBuf,
    pub bookmark: Bookmark,
    pub volume: Volume,
    reader: Option<Box<Reader>>,
}

struct Reader {
    file: Handle,
    content: Content,
    splitter: Splitter,
    /// Takes the place of the splitter, with a format that has one.
    container: Option<Box<dyn ContainerReader>>,
    read_bytes: usize,
    last_used: Instant,
}

/// A file's unpacked bytes, of which the first are kept as they go by.
struct Content {
    bytes: Box<dyn Read + Send>,
    is_packed: bool,
    offset: u64,
    head: Vec<u8>,
}

impl Read for Content {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        // Decoders return little at a time.
        while filled < buffer.len() && (filled == 0 || self.is_packed) {
            match self.bytes.read(&mut buffer[filled..]) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => filled += read?,
            }
        }
        if let Some(known) = (self.head.len() as u64).checked_sub(self.offset) {
            let unknown = buffer[..filled].iter().skip(known as usize);
            self.head.extend(unknown.take(HEAD_BYTES - self.head.len()));
        }
        self.offset += filled as u64;
        Ok(filled)
    }
}

impl Cursor {
    /// At the start of a file.
    pub fn new(volume: &Volume, entry: &Entry) -> Self {
        let (first_length, first_modified_nanos) = (entry.length, entry.modified_nanos);
        let mut cursor = Self::resume(volume, Bookmark { first_length, first_modified_nanos, ..Bookmark::default() });
        cursor.move_to(entry);
        cursor
    }

    /// At a bookmark, in the file that it names.
    pub fn resume(volume: &Volume, bookmark: Bookmark) -> Self {
        Self { path: bookmark.canonical.clone().into(), bookmark, volume: volume.clone(), reader: None }
    }

    /// Keeps the place, in a file that is the same under another name, or a copy.
    pub fn move_to(&mut self, entry: &Entry) {
        if entry.id != self.bookmark.id {
            self.close();
        } else if entry.path == self.path {
            return;
        }
        self.path.clone_from(&entry.path);
        self.bookmark.id = entry.id;
        self.bookmark.canonical = canonical(&entry.path);
    }

    pub fn is_packed(&self) -> bool {
        self.volume.is_packed(&self.path)
    }

    /// See [`Bookmark::matches`].
    pub fn matches(&self, path: &Path) -> io::Result<bool> {
        self.bookmark.matches(&self.volume, path)
    }

    pub fn is_open(&self) -> bool {
        self.reader.is_some()
    }

    /// Unpacked bytes read, an unfinished record included.
    pub fn bytes_read(&self) -> u64 {
        self.reader.as_ref().map_or(self.bookmark.offset(), |reader| reader.content.offset)
    }

    /// How far into the file on disk reading has come, as far as is known.
    pub fn progress(&self) -> u64 {
        match &self.reader {
            _ if !self.is_packed() => self.bookmark.offset(),
            Some(reader) => reader.file.clone().stream_position().unwrap_or(0),
            None => 0,
        }
    }

    /// Opens the file at the bookmark. Returns `false` if another file has taken its place.
    pub fn open(&mut self, reading: &Reading) -> io::Result<bool> {
        let (mut file, id) = self.volume.open(&self.path)?;
        if id != self.bookmark.id {
            return Ok(false);
        }
        let mut bytes = unpacked(&self.volume, &self.path, file.clone())?;
        let Some(mut head) = self.bookmark.read_head(&mut bytes)? else { return Ok(false) };
        let (offset, is_packed) = (self.bookmark.offset(), self.is_packed());
        let mut container = None;
        if let Some(format) = reading.format.container() {
            bytes.by_ref().take((HEAD_BYTES - head.len()) as u64).read_to_end(&mut head)?;
            container = Some(format.reader(Box::new(file.clone()), offset)?);
        } else if is_packed {
            bytes = Box::new(io::Cursor::new(head.clone()).chain(bytes));
            io::copy(&mut bytes.by_ref().take(offset), &mut io::sink())?;
        } else if !self.bookmark.seek(&mut file)? {
            return Ok(false);
        }
        let mut splitter = reading.format.splitter();
        if let Some(split) = &self.bookmark.split {
            splitter.resume(split.clone());
        }
        let content = Content { bytes, is_packed, offset, head };
        let (read_bytes, last_used) = (reading.bytes, Instant::now());
        self.reader = Some(Box::new(Reader { file, content, splitter, container, read_bytes, last_used }));
        Ok(true)
    }

    /// Frees the descriptor and the buffers.
    pub fn close(&mut self) {
        self.reader = None;
    }

    /// Pushes the next chunk of an open file. Returns `false` if there is none, for now.
    pub fn push_next(&mut self, partition: &Partition<Chunk>) -> io::Result<bool> {
        let Some(reader) = &mut self.reader else { return Ok(false) };
        if let Some(container) = &mut reader.container {
            let Some((chunk, rows)) = container.next_chunk()? else { return Ok(false) };
            let mut position = SplitPosition::default();
            position.offset = rows;
            reader.splitter.resume(position);
            self.push(partition, chunk);
            return Ok(true);
        }
        while reader.splitter.read_from(&mut reader.content, reader.read_bytes)? > 0 {
            if let Some(chunk) = reader.splitter.take() {
                self.push(partition, chunk);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Pushes the last record if it lacks its terminator, and closes the file.
    pub fn finish(&mut self, partition: &Partition<Chunk>) {
        if let Some(chunk) = self.reader.as_mut().and_then(|reader| reader.splitter.finish()) {
            self.push(partition, chunk);
        }
        self.close();
    }

    fn push(&mut self, partition: &Partition<Chunk>, chunk: Chunk) {
        let Some(reader) = &mut self.reader else { return };
        reader.last_used = Instant::now();
        let head = &reader.content.head;
        if head.len() != self.bookmark.head_bytes {
            (self.bookmark.head_bytes, self.bookmark.head_hash) = (head.len(), xxh3_64(head));
        }
        let behind = &chunk.bytes[chunk.bytes.len().saturating_sub(BEHIND_BYTES)..];
        (self.bookmark.behind_bytes, self.bookmark.behind_hash) = (behind.len(), xxh3_64(behind));
        self.bookmark.split = Some(reader.splitter.position());
        let position = Position { offset: self.bookmark.offset(), resume: stored::encode(&self.bookmark) };
        let bytes = chunk.len();
        partition.push(chunk, bytes, position);
    }

    /// The error that stops a job when this file cannot be read.
    pub fn unreadable(&self, error: &io::Error) -> Error {
        if let Some(remote) = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
            remote.clone()
        } else if self.volume.packing(&self.path).is_some()
            && error.kind() != ErrorKind::NotFound
            && error.raw_os_error().is_none()
        {
            failed("unpack", &self.path, error).hint("the file is damaged, cut short, or not what its name says")
        } else {
            failed("read", &self.path, error)
        }
    }
}

/// Closes a file if `limit` are open: a plain one first, since a packed one is reopened by unpacking it again.
pub(super) fn make_room<'a>(cursors: impl Iterator<Item = &'a mut Cursor>, limit: usize) {
    let open: Vec<_> = cursors.filter(|cursor| cursor.is_open()).collect();
    let worth = |cursor: &Cursor| cursor.reader.as_ref().map(|reader| (reader.content.is_packed, reader.last_used));
    if open.len() >= limit
        && let Some(cursor) = open.into_iter().min_by_key(|cursor| worth(cursor))
    {
        cursor.close();
    }
}
