//! Cuts a byte stream into chunks of whole records, which any thread can then decode on its own.

pub(crate) mod framing;
mod messages;
mod pool;

use std::any::Any;
use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use memchr::{memchr, memrchr};
use serde::{Deserialize, Serialize};

use framing::{Framing, LineFraming, Lookahead, count_lines, line_at, without_line_end};
pub(crate) use messages::Envelopes;
pub use messages::{Message, Messages};
pub use pool::Buffer;

/// How much is kept of a record that is over the size limit.
pub(crate) const OVERSIZE_BYTES_KEPT: usize = 1024;

/// Whole records, and what a decoder must know about the partition they come from.
/// Input logs store its serialized form, as checkpoints do that of [`SplitPosition`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chunk {
    /// Whole records; less than 1 GiB. Empty if the chunk only reports lines that were skipped or refused.
    pub bytes: Bytes,
    /// Title and header lines that came before `oversize` and `bytes`.
    pub(crate) lines_skipped: u64,
    /// The start of a line, just before `bytes`, that was too long to hold.
    pub(crate) oversize: Option<Bytes>,
    pub(crate) header: Option<Header>,
    pub(crate) mark: Option<Mark>,
    /// Set if the records are messages. Those can be read again, so no input log holds them.
    #[serde(skip)]
    pub(crate) envelopes: Option<Arc<Envelopes>>,
    /// Set if the records are part of a [`crate::Container`]: that part, and the memory that it stands for.
    #[serde(skip)]
    pub(crate) part: Option<(Arc<dyn Any + Send + Sync>, usize)>,
}

impl Chunk {
    /// For a [`crate::ContainerReader`]: rows that only its own format's decoder understands.
    pub fn of_container(part: Arc<dyn Any + Send + Sync>, bytes: usize) -> Chunk {
        Chunk { part: Some((part, bytes)), ..Chunk::default() }
    }

    /// What [`Chunk::of_container`] was given.
    pub fn part_of_container<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        Arc::clone(&self.part.as_ref()?.0).downcast().ok()
    }

    /// How many messages without a value it covers but does not hold.
    pub fn tombstones(&self) -> u64 {
        self.envelopes.as_ref().map_or(0, |envelopes| envelopes.tombstones)
    }

    /// The number of bytes that it holds.
    pub fn len(&self) -> usize {
        self.bytes.len() + self.oversize.as_ref().map_or(0, Bytes::len) + self.part.as_ref().map_or(0, |part| part.1)
    }

    /// Whether it holds no record. It may still cover lines, so decode it to keep count of them.
    pub fn is_empty(&self) -> bool {
        self.len() == 0 && self.envelopes.as_ref().is_none_or(|envelopes| envelopes.each.is_empty())
    }
}

impl From<Bytes> for Chunk {
    /// Whole records with no header before them, so their fields are in declared order.
    fn from(bytes: Bytes) -> Chunk {
        Chunk { bytes, ..Chunk::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Header {
    Line(Bytes),
    TooLong,
}

/// What shows how a whole partition was saved: its byte-order mark, or its line ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mark {
    Utf8,
    Utf16,
    /// It ended without a line feed, but has carriage returns inside.
    CarriageReturns,
}

const MARKS: [(&[u8], Mark); 3] =
    [(b"\xEF\xBB\xBF", Mark::Utf8), (b"\xFF\xFE", Mark::Utf16), (b"\xFE\xFF", Mark::Utf16)];

/// How far a [`Splitter`] has come: all that another needs to go on from there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SplitPosition {
    /// The bytes consumed, up to the end of the last whole record that was taken.
    pub offset: u64,
    titles_skipped: u64,
    header: Option<Header>,
    mark: Option<Mark>,
}

/// A line that is being discarded as it streams by.
struct Oversize {
    start: Bytes,
    discarded: u64,
}

/// Cuts one partition into [`Chunk`]s. The records never depend on how the input arrives.
///
/// Read into it with [`Splitter::read_from`], or with [`Splitter::spare`] and [`Splitter::filled`], and
/// call [`Splitter::take`] once after each read. A read should be at most 256 MiB.
pub struct Splitter {
    framing: Framing,
    titles: u64,
    has_header: bool,
    position: SplitPosition,
    buffer: Buffer,
    /// The bytes not yet taken are `buffer[start..end]`.
    start: usize,
    end: usize,
    /// How many of them are whole lines, and how many have been searched for a line feed.
    whole: usize,
    searched: usize,
    seen: Lookahead,
    oversize: Option<Oversize>,
}

impl Splitter {
    pub(crate) fn new(framing: Framing, titles: u64, has_header: bool) -> Splitter {
        Splitter {
            framing,
            titles,
            has_header,
            position: SplitPosition::default(),
            buffer: Buffer::default(),
            start: 0,
            end: 0,
            whole: 0,
            searched: 0,
            seen: Lookahead::default(),
            oversize: None,
        }
    }

    /// Room for exactly `length` more bytes. Say how many were written with [`Splitter::filled`].
    pub fn spare(&mut self, length: usize) -> &mut [u8] {
        if self.buffer.0.len() - self.end < length {
            let held = self.end - self.start;
            // Room that grows with what is held keeps the copying of a long record linear.
            self.move_to(Buffer::with_at_least(held + length.max(held)));
        }
        &mut self.buffer.0[self.end..self.end + length]
    }

    /// Accepts the first `length` bytes of the last [`Splitter::spare`].
    pub fn filled(&mut self, length: usize) {
        assert!(length <= self.buffer.0.len() - self.end, "more bytes were filled than were spare");
        self.end += length;
    }

    /// Reads once, at most `max` bytes, and returns how many came: 0 at the end of input.
    pub fn read_from(&mut self, reader: &mut (impl Read + ?Sized), max: usize) -> io::Result<usize> {
        loop {
            match reader.read(self.spare(max)) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result.inspect(|&length| self.filled(length)),
            }
        }
    }

    /// Accepts bytes that are already in memory.
    pub fn push(&mut self, bytes: &[u8]) {
        self.spare(bytes.len()).copy_from_slice(bytes);
        self.filled(bytes.len());
    }

    /// All the whole records that have arrived.
    pub fn take(&mut self) -> Option<Chunk> {
        self.next_chunk(false)
    }

    /// All that is left at the end of input, where the last record needs no line end.
    pub fn finish(&mut self) -> Option<Chunk> {
        self.next_chunk(true)
    }

    /// The bytes that have been read beyond [`Splitter::position`].
    pub fn pending(&self) -> u64 {
        (self.end - self.start) as u64 + self.oversize.as_ref().map_or(0, |oversize| oversize.discarded)
    }

    /// The position after the chunks taken so far.
    pub fn position(&self) -> SplitPosition {
        self.position.clone()
    }

    /// Drops what is pending and goes on from `position`. The next byte read must be the one at its `offset`.
    pub fn resume(&mut self, position: SplitPosition) {
        *self = Splitter { position, ..Splitter::new(self.framing.clone(), self.titles, self.has_header) };
    }

    fn held(&self) -> &[u8] {
        &self.buffer.0[self.start..self.end]
    }

    /// Moves the held bytes to the front of `buffer`, and returns the one that they were in.
    fn move_to(&mut self, mut buffer: Buffer) -> Buffer {
        let held = self.held().len();
        buffer.0[..held].copy_from_slice(self.held());
        (self.start, self.end) = (0, held);
        std::mem::replace(&mut self.buffer, buffer)
    }

    fn consume(&mut self, length: usize) {
        self.start += length;
        self.position.offset += length as u64;
        self.whole = self.whole.saturating_sub(length);
        self.searched = self.searched.saturating_sub(length);
        self.seen = self.seen.after(length);
    }

    /// Consumes bytes for a chunk. They keep the buffer only if they are a fair share of it.
    fn detach(&mut self, length: usize) -> Bytes {
        let taken = self.start..self.start + length;
        self.consume(length);
        let (size, rest) = (self.buffer.0.len(), self.held().len());
        if length * 3 < size || length < rest {
            return Bytes::copy_from_slice(&self.buffer.0[taken]);
        }
        // A buffer just big enough for the tail would only be replaced at the next read.
        let next = if rest == 0 { Buffer::default() } else { Buffer::with_at_least(taken.end + rest) };
        self.move_to(next).into_bytes().slice(taken)
    }

    fn next_chunk(&mut self, at_end: bool) -> Option<Chunk> {
        let mut chunk = Chunk::default();
        match &self.framing.clone() {
            Framing::Lines(lines) => self.take_lines(lines, at_end, &mut chunk),
            Framing::Fixed(_) if at_end => chunk.bytes = self.detach(self.held().len()),
            Framing::Fixed(width) => chunk.bytes = self.detach(self.held().len() / width * width),
        }
        if self.start == self.end {
            (self.start, self.end) = (0, 0);
        }
        (!chunk.is_empty() || chunk.lines_skipped > 0).then(|| Chunk {
            header: self.position.header.clone(),
            mark: self.position.mark,
            ..chunk
        })
    }

    fn take_lines(&mut self, framing: &LineFraming, at_end: bool, chunk: &mut Chunk) {
        if !self.pass_oversize(at_end, chunk) || !self.pass_mark(at_end) {
            return;
        }
        let held = self.held().len();
        if at_end && held <= framing.bytes_max && self.has_only_carriage_returns() {
            // As a title or a header, it would vanish without a word.
            self.position.mark = Some(Mark::CarriageReturns);
            chunk.bytes = self.detach(held);
            return;
        }
        if at_end {
            self.whole = held;
        } else if let Some(newline) = memrchr(b'\n', &self.held()[self.searched..]) {
            self.whole = self.searched + newline + 1;
        }
        self.searched = held;
        let more = held - self.whole;
        if self.pass_titles_and_header(framing, (!at_end).then_some(more), chunk) {
            let lines = &self.buffer.0[self.start..self.start + self.whole];
            let length = if at_end { lines.len() } else { framing.cut(lines, more, &mut self.seen) };
            chunk.bytes = self.detach(length);
        }
        if more > framing.bytes_max {
            let start = Bytes::copy_from_slice(&self.held()[..OVERSIZE_BYTES_KEPT.min(framing.bytes_max)]);
            self.oversize = Some(Oversize { start, discarded: more as u64 });
            (self.start, self.searched) = (self.end, 0);
        }
    }

    /// Discards an oversize line, and says whether it is over.
    fn pass_oversize(&mut self, at_end: bool, chunk: &mut Chunk) -> bool {
        let Some(mut oversize) = self.oversize.take() else { return true };
        let newline = memchr(b'\n', self.held());
        let length = newline.map_or(self.held().len(), |newline| newline + 1);
        self.start += length;
        oversize.discarded += length as u64;
        if newline.is_none() && !at_end {
            self.oversize = Some(oversize);
            return false;
        }
        self.position.offset += oversize.discarded;
        if newline.is_some() && self.position.titles_skipped < self.titles {
            self.position.titles_skipped += 1;
        } else if newline.is_some() && self.awaits_header() {
            self.position.header = Some(Header::TooLong);
        } else {
            chunk.oversize = Some(oversize.start);
        }
        chunk.lines_skipped += u64::from(chunk.oversize.is_none());
        true
    }

    /// Consumes a byte-order mark, and says whether enough has come to tell.
    fn pass_mark(&mut self, at_end: bool) -> bool {
        if self.position.offset > 0 {
            return true;
        }
        if let Some(&(bytes, mark)) = MARKS.iter().find(|(bytes, _)| self.held().starts_with(bytes)) {
            self.position.mark = Some(mark);
            self.consume(bytes.len());
            return true;
        }
        at_end || !MARKS.iter().any(|(bytes, _)| bytes.starts_with(self.held()))
    }

    /// Whether what is held is the whole partition, and its lines end in carriage returns alone.
    fn has_only_carriage_returns(&self) -> bool {
        let is_whole = match self.position.mark {
            None => self.position.offset == 0,
            Some(mark) => mark == Mark::Utf8 && self.position.offset == MARKS[0].0.len() as u64,
        };
        is_whole && memchr(b'\n', self.held()).is_none() && memchr(b'\r', self.held().trim_ascii()).is_some()
    }

    fn awaits_header(&self) -> bool {
        self.has_header && self.position.header.is_none()
    }

    /// Consumes what comes before the first record, and says whether that is over.
    fn pass_titles_and_header(&mut self, framing: &LineFraming, more: Option<usize>, chunk: &mut Chunk) -> bool {
        while self.position.titles_skipped < self.titles || self.awaits_header() {
            let lines = &self.buffer.0[self.start..self.start + self.whole];
            if lines.is_empty() {
                return false;
            }
            // A last line that is too long may be a whole file with other line ends, so it is a bad record.
            if more.is_none() && memchr(b'\n', lines).is_none() && framing.is_too_long(lines) {
                return true;
            }
            let length = if self.position.titles_skipped < self.titles {
                self.position.titles_skipped += 1;
                line_at(lines, 0).1
            } else {
                let Some(end) = framing.record_end(lines, 0, more, &mut self.seen) else { return false };
                let header = without_line_end(&lines[..end]);
                if framing.is_too_long(&lines[..end]) {
                    self.position.header = Some(Header::TooLong);
                } else if !header.trim_ascii().is_empty() && !framing.is_blank_row(header) {
                    self.position.header = Some(Header::Line(Bytes::copy_from_slice(header)));
                }
                end
            };
            chunk.lines_skipped += count_lines(&lines[..length]) as u64;
            self.consume(length);
        }
        true
    }
}
