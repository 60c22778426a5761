//! Columns that come from what surrounds a message's value, rather than from the SerDe.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array, StringViewArray, TimestampMillisecondArray, new_null_array};

use crate::calendar::READABLE_MILLIS;
use crate::split::Envelopes;
use crate::{Chunk, Column, Decoded, Decoder, Encoder, Format, Properties, PropertyError, Splitter, Type};

#[derive(Clone, Copy)]
enum Field {
    Key,
    Topic,
    Partition,
    Offset,
    Timestamp,
}

/// The property that names each field's column, and the types that it may have.
const FIELDS: [(&str, Field, &[Type]); 5] = [
    (EnvelopeColumns::KEY, Field::Key, &[Type::String]),
    ("topicColumn", Field::Topic, &[Type::String]),
    ("partitionColumn", Field::Partition, &[Type::Int]),
    ("offsetColumn", Field::Offset, &[Type::Long]),
    ("timestampColumn", Field::Timestamp, &[Type::Timestamp, Type::Long]),
];

impl Field {
    /// For the messages at `lines`.
    fn column(self, ty: Type, envelopes: &Envelopes, lines: &[usize]) -> ArrayRef {
        let lines = lines.iter().copied();
        let timestamp = |line: usize| envelopes.each[line].timestamp;
        match self {
            Field::Key => {
                Arc::new(StringViewArray::from_iter(lines.map(|line| str::from_utf8(envelopes.key(line)?).ok())))
            }
            Field::Topic => Arc::new(StringViewArray::from_iter_values(lines.map(|_| &envelopes.topic))),
            Field::Partition => Arc::new(Int32Array::from_value(envelopes.partition, lines.len())),
            Field::Offset => {
                Arc::new(Int64Array::from_iter_values(lines.map(|line| envelopes.each[line].offset as i64)))
            }
            Field::Timestamp if ty == Type::Long => Arc::new(Int64Array::from_iter(lines.map(timestamp))),
            Field::Timestamp => {
                let times = lines.map(|line| timestamp(line).filter(|time| READABLE_MILLIS.contains(time)));
                Arc::new(TimestampMillisecondArray::from_iter(times).with_data_type(ty.arrow()))
            }
        }
    }
}

/// Which of a stream's columns are a message's key, topic, partition, offset and timestamp. By default none is.
#[derive(Clone, Default)]
pub struct EnvelopeColumns(Vec<(usize, Field, Type)>);

impl EnvelopeColumns {
    /// The property that names the column of the key.
    pub const KEY: &str = "keyColumn";

    /// Reads them from a source's properties.
    pub fn new(properties: &mut Properties, columns: &[Column]) -> Result<Self, PropertyError> {
        let (mut found, names) = (Self::default(), Vec::from_iter(columns.iter().map(|column| &*column.name).zip(0..)));
        for (property, field, types) in FIELDS {
            let Some(index) = properties.choice(property, &names)? else { continue };
            let Column { name, ty } = &columns[index];
            if !types.contains(ty) {
                let complaint = format!("needs a column of the type {}, but \"{name}\" is {ty}", types[0]);
                return Err(properties.invalid(property, complaint));
            }
            if found.field(index).is_some() {
                return Err(properties.invalid(property, format!("names \"{name}\", as another property does")));
            }
            found.0.push((index, field, *ty));
        }
        Ok(found)
    }

    fn field(&self, index: usize) -> Option<(Field, Type)> {
        self.0.iter().find(|(column, ..)| *column == index).map(|&(_, field, ty)| (field, ty))
    }

    /// The columns that are left for the SerDe.
    pub fn others(&self, columns: &[Column]) -> Vec<Column> {
        let others = columns.iter().enumerate().filter(|(index, _)| self.field(*index).is_none());
        others.map(|(_, column)| column.clone()).collect()
    }

    /// The format that reads all the columns, given that of the others. Where records are not messages, these are NULL.
    pub fn around(self, serde: Arc<dyn Format>) -> Arc<dyn Format> {
        if self.0.is_empty() { serde } else { Arc::new(Enveloped { columns: self, serde }) }
    }
}

struct Enveloped {
    columns: EnvelopeColumns,
    serde: Arc<dyn Format>,
}

impl Format for Enveloped {
    fn splitter(&self) -> Splitter {
        self.serde.splitter()
    }

    fn decoder(&self, wanted: &[usize]) -> Box<dyn Decoder> {
        let others = wanted.iter().filter(|&&index| self.columns.field(index).is_none());
        let in_serde = |&index: &usize| index - self.columns.0.iter().filter(|(column, ..)| *column < index).count();
        let fields = wanted.iter().enumerate().filter_map(|(place, &index)| Some((place, self.columns.field(index)?)));
        Box::new(Splicer { serde: self.serde.decoder(&Vec::from_iter(others.map(in_serde))), fields: fields.collect() })
    }

    /// Writes the other columns alone.
    fn encoder(&self) -> Box<dyn Encoder> {
        self.serde.encoder()
    }

    fn preamble(&self) -> Option<Vec<u8>> {
        self.serde.preamble()
    }

    fn extension(&self) -> &'static str {
        self.serde.extension()
    }

    fn likely_cause(&self, record: &[u8]) -> Option<String> {
        self.serde.likely_cause(record)
    }
}

struct Splicer {
    serde: Box<dyn Decoder>,
    /// By place among the wanted columns, in order.
    fields: Vec<(usize, (Field, Type))>,
}

impl Decoder for Splicer {
    fn decode(&mut self, chunk: &Chunk) -> Decoded {
        let mut decoded = self.serde.decode(chunk);
        let mut bad = decoded.bad.iter().map(|bad| bad.line as usize).peekable();
        let lines: Vec<usize> = (0..decoded.lines as usize).filter(|line| bad.next_if_eq(line).is_none()).collect();
        for &(place, (field, ty)) in &self.fields {
            let column = match &chunk.envelopes {
                Some(envelopes) => field.column(ty, envelopes, &lines),
                None => new_null_array(&ty.arrow(), decoded.rows),
            };
            decoded.columns.insert(place, column);
        }
        decoded
    }
}
