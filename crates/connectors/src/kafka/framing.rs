//! How rows travel to KafkaOutput, and lie in checkpoints. Each has the lengths of its key and its value, then the key
//! and the value, and then its headers if it has any: their size, and each name and value after its length. Lengths
//! are four little-endian bytes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use downpour_formats::{Column, Encoder, Format, Properties, PropertyError, TextWriter, Type, Zone, header_columns};

const NO_KEY: u32 = u32::MAX;
/// These two are in the length of the value.
const HAS_HEADERS: u32 = 1 << 31;
const TOMBSTONE: u32 = HAS_HEADERS - 1;
/// More than Kafka adds to a message that is alone in its batch.
const OVERHEAD_BYTES: usize = 128;

/// Which columns make which part of a message.
#[derive(Clone)]
pub struct Parts {
    columns: Vec<Column>,
    key: Option<usize>,
    headers: Vec<(usize, String)>,
    tombstone: Option<usize>,
    value: Vec<usize>,
}

impl Parts {
    pub fn new(properties: &mut Properties, columns: &[Column]) -> Result<Self, PropertyError> {
        properties.set_prefix(super::client::PREFIX);
        let names = Vec::from_iter(columns.iter().map(|column| &*column.name).zip(0..));
        let (key, key_alone) = (properties.choice("key", &names)?, properties.choice("keyColumn", &names)?);
        let (headers, tombstone) =
            (header_columns(properties, columns)?, properties.choice("tombstoneColumn", &names)?);
        if key.is_some() && key_alone.is_some() {
            return Err(properties.invalid("keyColumn", "cannot be given together with \"key\""));
        }
        if tombstone.is_some_and(|index: usize| columns[index].ty != Type::Boolean) {
            return Err(properties.invalid("tombstoneColumn", "needs a column of the type BOOLEAN"));
        }
        if tombstone.is_some() && key.or(key_alone).is_none() {
            return Err(properties.invalid("tombstoneColumn", "needs the property \"key\" or \"keyColumn\""));
        }
        let apart = Vec::from_iter(headers.iter().map(|&(index, _)| index).chain(key_alone).chain(tombstone));
        let value = (0..columns.len()).filter(|index| !apart.contains(index)).collect();
        Ok(Self { columns: columns.to_vec(), key: key.or(key_alone), headers, tombstone, value })
    }

    /// Those that the SerDe writes.
    pub fn value_columns(&self) -> Vec<Column> {
        self.value.iter().map(|&index| self.columns[index].clone()).collect()
    }
}

/// A SerDe whose encoder writes framed messages.
#[derive(Clone)]
pub struct Framed {
    pub serde: Arc<dyn Format>,
    pub parts: Parts,
    pub zone: Zone,
    /// The client's `message.max.bytes`.
    pub bytes_max: usize,
}

impl Framed {
    pub fn encoder(&self) -> Box<dyn Encoder> {
        Box::new(Framer { format: self.clone(), encoder: self.serde.encoder(), values: Vec::new() })
    }
}

struct Framer {
    format: Framed,
    encoder: Box<dyn Encoder>,
    values: Vec<u8>,
}

/// Appends what `write` does, after its length.
fn sized(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len() + 4;
    out.extend_from_slice(&[0; 4]);
    write(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

impl Encoder for Framer {
    fn encode(
        &mut self,
        columns: &[ArrayRef],
        rows: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Vec<(usize, String)> {
        let Self { format: Framed { serde, parts, zone, bytes_max }, encoder, values } = self;
        let in_value = Vec::from_iter(parts.value.iter().map(|&index| Arc::clone(&columns[index])));
        let mut value_ends = Vec::with_capacity(rows);
        values.clear();
        let mut unwritable = encoder.encode(&in_value, rows, values, &mut value_ends).into_iter().peekable();
        let text_of = |index: usize| TextWriter::new(&columns[index], parts.columns[index].ty, zone);
        let (keys, tombstones) = (parts.key.map(text_of), parts.tombstone.map(|index| columns[index].as_boolean()));
        let headers = Vec::from_iter(parts.headers.iter().map(|(index, name)| (name, text_of(*index))));
        let (mut refused, mut value_start, terminator) = (Vec::new(), 0, usize::from(serde.writes_lines()));
        for (row, end) in value_ends.into_iter().enumerate() {
            let record = &values[std::mem::replace(&mut value_start, end as usize)..end as usize];
            let is_tombstone = tombstones.is_some_and(|flags| flags.is_valid(row) && flags.value(row));
            let value = if is_tombstone { &[] } else { &record[..record.len().saturating_sub(terminator)] };
            let (start, keys) = (out.len(), keys.as_ref().filter(|keys| !keys.is_null(row)));
            out.extend_from_slice(&[0; 8]);
            keys.inspect(|keys| keys.write(row, out));
            let key_length = keys.map_or(NO_KEY, |_| (out.len() - start - 8) as u32);
            let mut value_length = if is_tombstone { TOMBSTONE } else { value.len() as u32 };
            out.extend_from_slice(value);
            if !headers.is_empty() {
                value_length |= HAS_HEADERS;
                sized(out, |out| {
                    for (name, texts) in headers.iter().filter(|(_, texts)| !texts.is_null(row)) {
                        sized(out, |out| out.extend_from_slice(name.as_bytes()));
                        sized(out, |out| texts.write(row, out));
                    }
                });
            }
            out[start..start + 8].copy_from_slice([key_length, value_length].map(u32::to_le_bytes).as_flattened());
            let bytes = out.len() - start - 8 + OVERHEAD_BYTES;
            let refusal = match unwritable.next_if(|(unwritable, _)| *unwritable == row) {
                Some((_, reason)) if !is_tombstone => Some(reason),
                _ if is_tombstone && keys.is_none() => Some("a tombstone needs a key, but this one is NULL".into()),
                _ => (bytes > *bytes_max)
                    .then(|| format!("the message needs {bytes} bytes, but kafka.message.max.bytes is {bytes_max}")),
            };
            if let Some(reason) = refusal {
                refused.push((row, reason));
                out.truncate(start);
            }
            ends.push(out.len() as u32);
        }
        refused
    }
}

#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    headers: &'a [u8],
}

impl<'a> Outgoing<'a> {
    pub fn has_headers(&self) -> bool {
        !self.headers.is_empty()
    }

    pub fn headers(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        let mut rest = self.headers;
        std::iter::from_fn(move || Some((str::from_utf8(take_sized(&mut rest)?).ok()?, take_sized(&mut rest)?)))
    }
}

fn take_length(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?))
}

fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_length(bytes)?;
    bytes.split_off(..length as usize)
}

pub fn messages(mut framed: &[u8]) -> impl Iterator<Item = Outgoing<'_>> {
    std::iter::from_fn(move || {
        let (key, value) = (take_length(&mut framed)?, take_length(&mut framed)?);
        let (has_headers, value) = (value & HAS_HEADERS != 0, value & !HAS_HEADERS);
        let key = if key == NO_KEY { None } else { Some(framed.split_off(..key as usize)?) };
        let value = if value == TOMBSTONE { None } else { Some(framed.split_off(..value as usize)?) };
        Some(Outgoing { key, value, headers: if has_headers { take_sized(&mut framed)? } else { &[] } })
    })
}
