//! Chunks of records that arrive already apart, so that nothing in their bytes says where one ends.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::framing::Framing;
use super::{Chunk, Header, Splitter};

/// A record of a topic's partition.
#[derive(Clone, Copy, Debug, Default)]
pub struct Message<'a> {
    /// Its place in the partition.
    pub offset: u64,
    /// In epoch milliseconds.
    pub timestamp: Option<i64>,
    /// Give it only if it is read.
    pub key: Option<&'a [u8]>,
    /// A message without one is a tombstone, which is only counted unless [`Messages::with_tombstones`].
    pub value: Option<&'a [u8]>,
}

/// No time that can be read is so early.
const NO_TIMESTAMP: i64 = i64::MIN;

#[derive(Debug)]
pub(crate) struct Envelope {
    pub offset: u64,
    timestamp: i64,
    /// In the chunk's bytes, after the line feed that follows each value there.
    end: u32,
    pub is_tombstone: bool,
}

impl Envelope {
    pub fn timestamp(&self) -> Option<i64> {
        (self.timestamp != NO_TIMESTAMP).then_some(self.timestamp)
    }
}

/// All that is known of a chunk's messages beside their values.
#[derive(Debug, Default)]
pub(crate) struct Envelopes {
    pub topic: String,
    pub partition: i32,
    pub each: Vec<Envelope>,
    /// Up to the last message that has one.
    keys: Vec<Option<Range<u32>>>,
    /// Equally many for each message.
    headers: Vec<Option<Range<u32>>>,
    /// The bytes of keys and headers.
    labels: Vec<u8>,
    /// Those that are not in `each`.
    pub tombstones: u64,
    /// The length of the longest value.
    pub bytes_max: usize,
    /// Whether a value is empty or begins with a blank or a control character.
    pub any_starts_blank: bool,
}

impl Envelopes {
    pub fn place(&self, index: usize) -> Range<usize> {
        index.checked_sub(1).map_or(0, |before| self.each[before].end as usize)..self.each[index].end as usize - 1
    }

    pub fn key(&self, index: usize) -> Option<&[u8]> {
        self.label(self.keys.get(index)?.as_ref())
    }

    pub fn header(&self, index: usize, header: usize) -> Option<&[u8]> {
        let count = self.headers.len() / self.each.len();
        self.label(self.headers[index * count..][..count].get(header)?.as_ref())
    }

    fn label(&self, place: Option<&Range<u32>>) -> Option<&[u8]> {
        place.map(|place| &self.labels[place.start as usize..place.end as usize])
    }

    fn add_label(&mut self, label: &[u8]) -> Range<u32> {
        self.labels.extend_from_slice(label);
        (self.labels.len() - label.len()) as u32..self.labels.len() as u32
    }
}

/// Gathers messages into a [`Chunk`]. Each gives exactly one row or one bad record, whatever bytes it holds.
#[derive(Default)]
pub struct Messages {
    values: Vec<u8>,
    envelopes: Envelopes,
    keeps_tombstones: bool,
}

impl Messages {
    /// None yet, of this partition.
    pub fn new(topic: &str, partition: i32) -> Messages {
        let envelopes = Envelopes { topic: topic.into(), partition, ..Envelopes::default() };
        Messages { envelopes, ..Messages::default() }
    }

    /// Keeps tombstones, for a table to delete by. See [`crate::EnvelopeColumns::for_table`].
    pub fn with_tombstones(self) -> Messages {
        Messages { keeps_tombstones: true, ..self }
    }

    /// Makes room for so many more, whose values have so many bytes.
    pub fn reserve(&mut self, count: usize, bytes: usize) {
        self.envelopes.each.reserve(count);
        self.values.reserve(bytes);
    }

    /// Adds the next.
    pub fn push(&mut self, message: Message<'_>) {
        self.push_with_headers(message, []);
    }

    /// Adds the next, with a value for each of [`crate::EnvelopeColumns::headers`].
    #[inline(always)]
    pub fn push_with_headers<'a>(&mut self, message: Message<'_>, headers: impl IntoIterator<Item = Option<&'a [u8]>>) {
        let (Message { offset, timestamp, key, value }, envelopes) = (message, &mut self.envelopes);
        if value.is_none() && !self.keeps_tombstones {
            return envelopes.tombstones += 1;
        }
        let (bytes, is_tombstone) = (value.unwrap_or_default(), value.is_none());
        envelopes.bytes_max = envelopes.bytes_max.max(bytes.len());
        envelopes.any_starts_blank |= bytes.first().is_none_or(|&first| first <= b' ');
        self.values.extend_from_slice(bytes);
        self.values.push(b'\n');
        if let Some(key) = key {
            let place = envelopes.add_label(key);
            envelopes.keys.resize(envelopes.each.len(), None);
            envelopes.keys.push(Some(place));
        }
        let (timestamp, end) = (timestamp.unwrap_or(NO_TIMESTAMP), self.values.len() as u32);
        envelopes.each.push(Envelope { offset, timestamp, end, is_tombstone });
        for header in headers {
            let place = header.map(|header| envelopes.add_label(header));
            envelopes.headers.push(place);
        }
    }

    /// How many tombstones were only counted.
    pub fn tombstones(&self) -> u64 {
        self.envelopes.tombstones
    }

    /// Each one's value or, for a tombstone, its key.
    pub fn contents(&self) -> impl Iterator<Item = &[u8]> {
        self.envelopes.each.iter().enumerate().filter_map(|(index, envelope)| match envelope.is_tombstone {
            true => self.envelopes.key(index),
            false => Some(&self.values[self.envelopes.place(index)]),
        })
    }

    /// The memory that they take. Keep it under 1 GiB.
    pub fn bytes(&self) -> usize {
        let Envelopes { each, keys, headers, labels, .. } = &self.envelopes;
        let places = size_of_val(keys.as_slice()) + size_of_val(headers.as_slice());
        self.values.len() + labels.len() + size_of_val(each.as_slice()) + places
    }
}

impl From<Messages> for Chunk {
    fn from(Messages { values, envelopes, .. }: Messages) -> Chunk {
        Chunk { bytes: values.into(), envelopes: Some(Arc::new(envelopes)), ..Chunk::default() }
    }
}

/// For records that people have typed, and that belong to no partition.
impl Splitter {
    /// Whether a header line says what the records' fields are.
    pub fn has_header(&self) -> bool {
        self.has_header
    }

    /// Text in the format's encoding, unless that lacks one of its characters.
    pub fn encode<'a>(&self, text: &'a str) -> Option<Cow<'a, [u8]>> {
        let Framing::Lines(framing) = &self.framing else { return Some(text.as_bytes().into()) };
        let (bytes, _, is_lossy) = framing.encoding.encode(text);
        (!is_lossy).then_some(bytes)
    }

    /// A chunk in which each of `records` gives one row or one bad record, numbered from 1.
    pub fn chunk_of<'a>(&self, records: impl IntoIterator<Item = &'a [u8]>, header: Option<&[u8]>) -> Chunk {
        let mut messages = Messages::default();
        for (offset, record) in (1..).zip(records) {
            messages.push(Message { offset, value: Some(record), ..Message::default() });
        }
        let header = header.filter(|_| self.has_header).map(|line| Header::Line(line.to_vec().into()));
        Chunk { header, ..messages.into() }
    }
}
