//! How rows travel to KafkaOutput: each as the [content](super::batch::Content) of a Kafka record.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use downpour_formats::{Column, Encoder, Format, Properties, PropertyError, TextWriter, Type, Zone, header_columns};

use super::batch::{Content, put_field, put_varint};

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
        properties.set_prefix(super::cluster::PREFIX);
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
        Box::new(Framer { format: self.clone(), encoder: self.serde.encoder(), values: Vec::new(), label: Vec::new() })
    }
}

struct Framer {
    format: Framed,
    encoder: Box<dyn Encoder>,
    values: Vec<u8>,
    /// The text of one key or header.
    label: Vec<u8>,
}

impl Encoder for Framer {
    fn encode(
        &mut self,
        columns: &[ArrayRef],
        rows: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Vec<(usize, String)> {
        let Self { format: Framed { serde, parts, zone, bytes_max }, encoder, values, label } = self;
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
            let (start, keys) = (out.len(), keys.as_ref().filter(|keys| !keys.is_null(row)));
            let mut put_text = |out: &mut Vec<u8>, texts: &TextWriter| {
                label.clear();
                texts.write(row, label);
                put_field(out, Some(label));
            };
            match keys {
                Some(keys) => put_text(out, keys),
                None => put_field(out, None),
            }
            put_field(out, (!is_tombstone).then(|| &record[..record.len().saturating_sub(terminator)]));
            let given = headers.iter().filter(|(_, texts)| !texts.is_null(row));
            put_varint(out, given.clone().count() as i64);
            for (name, texts) in given {
                put_field(out, Some(name.as_bytes()));
                put_text(out, texts);
            }
            let bytes = Content(&out[start..]).bytes_alone();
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
