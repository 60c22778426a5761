//! Columns that come from what surrounds a message's value, rather than from the SerDe, and rows that come from
//! tombstones.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array, StringViewArray, TimestampMillisecondArray, new_null_array};
use arrow_select::interleave::interleave;
use bytes::Bytes;

use crate::calendar::READABLE_MILLIS;
use crate::decode::translate::Translation;
use crate::serdes::keys::Keys;
use crate::split::Envelopes;
use crate::{
    BadRecord, Chunk, Column, Container, Decoded, Decoder, Encoder, Format, Message, Messages, Origins, Properties,
    PropertyError, Splitter, TableDecoders, Type, Usage, Zone,
};

const HEADERS: &str = "headerColumns";

#[derive(Clone, Copy)]
enum Field {
    Key,
    Topic,
    Partition,
    Offset,
    Timestamp,
    /// By its place in [`EnvelopeColumns::headers`].
    Header(usize),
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
    /// The bytes of a key or a header.
    fn label(self, envelopes: &Envelopes, line: usize) -> Option<&[u8]> {
        match self {
            Field::Key => envelopes.key(line),
            Field::Header(header) => envelopes.header(line, header),
            _ => None,
        }
    }

    /// For the messages at `lines`.
    fn column(self, ty: Type, envelopes: &Envelopes, lines: &[usize]) -> ArrayRef {
        let lines = lines.iter().copied();
        let timestamp = |line: usize| envelopes.each[line].timestamp();
        match self {
            Field::Key | Field::Header(_) => {
                let text = |line| str::from_utf8(self.label(envelopes, line)?).ok();
                Arc::new(StringViewArray::from_iter(lines.map(text)))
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

/// Reads the property `headerColumns`, as in `trace=trace-id, tenant`: each column's index and its header's name.
pub fn header_columns(properties: &mut Properties, columns: &[Column]) -> Result<Vec<(usize, String)>, PropertyError> {
    let entry = |entry: &str| {
        let (name, header) = entry.split_once('=').unwrap_or((entry, entry));
        let index = columns.iter().position(|column| column.name.eq_ignore_ascii_case(name.trim()))?;
        Some((index, header.trim().to_owned())).filter(|(_, header)| !header.is_empty() && !header.contains('\0'))
    };
    let expected = "columns of the stream, each perhaps with its header's name, as in \"trace=trace-id, tenant\"";
    Ok(properties.parsed(HEADERS, expected, |text| text.split(',').map(entry).collect())?.unwrap_or_default())
}

/// Which of a stream's columns are a message's key, topic, partition, offset, timestamp and headers. By default none is.
#[derive(Clone, Default)]
pub struct EnvelopeColumns {
    fields: Vec<(usize, Field, Type)>,
    headers: Vec<String>,
    table: Option<Table>,
}

#[derive(Clone)]
struct Table {
    /// Those of the primary key's columns that the SerDe reads, by their places there.
    key: Vec<usize>,
    translation: Translation,
}

impl EnvelopeColumns {
    /// The property that names the column of the key.
    pub const KEY: &str = "keyColumn";

    /// Reads them from a source's properties.
    pub fn new(properties: &mut Properties, columns: &[Column]) -> Result<Self, PropertyError> {
        let (mut found, names) = (Self::default(), Vec::from_iter(columns.iter().map(|column| &*column.name).zip(0..)));
        let mut named = Vec::new();
        for (property, field, types) in FIELDS {
            named.extend(properties.choice(property, &names)?.map(|index| (property, index, field, types)));
        }
        for (index, header) in header_columns(properties, columns)? {
            named.push((HEADERS, index, Field::Header(found.headers.len()), &[Type::String]));
            found.headers.push(header);
        }
        for (property, index, field, types) in named {
            let Column { name, ty } = &columns[index];
            if !types.contains(ty) {
                let complaint = format!("needs a column of the type {}, but \"{name}\" is {ty}", types[0]);
                return Err(properties.invalid(property, complaint));
            }
            if found.field(index).is_some() {
                return Err(properties.invalid(property, format!("names \"{name}\", as another property does")));
            }
            found.fields.push((index, field, *ty));
        }
        Ok(found)
    }

    /// The names of the headers that are read.
    pub fn headers(&self) -> &[String] {
        &self.headers
    }

    /// Makes the stream a table with this primary key, so that a tombstone gives a row of [`Decoded::deleted`].
    pub fn for_table(self, key: &[usize], columns: &[Column], zone: &Zone) -> Self {
        let (key, others) = (self.in_serde(key), self.others(columns));
        let table = (!others.is_empty()).then(|| Table { key, translation: Translation::new(&others, zone) });
        Self { table, ..self }
    }

    fn field(&self, index: usize) -> Option<(Field, Type)> {
        self.fields.iter().find(|(column, ..)| *column == index).map(|&(_, field, ty)| (field, ty))
    }

    /// The places among the SerDe's columns of those that are its own.
    fn in_serde(&self, indexes: &[usize]) -> Vec<usize> {
        let place = |&index: &usize| index - self.fields.iter().filter(|(column, ..)| *column < index).count();
        indexes.iter().filter(|&&index| self.field(index).is_none()).map(place).collect()
    }

    /// The columns that are left for the SerDe.
    pub fn others(&self, columns: &[Column]) -> Vec<Column> {
        let others = columns.iter().enumerate().filter(|(index, _)| self.field(*index).is_none());
        others.map(|(_, column)| column.clone()).collect()
    }

    /// The format that reads all the columns, given that of the others. Where records are not messages, these are NULL.
    pub fn around(self, serde: Arc<dyn Format>) -> Arc<dyn Format> {
        if self.fields.is_empty() && self.table.is_none() {
            serde
        } else {
            Arc::new(Enveloped { columns: self, serde })
        }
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
        let own = self.columns.in_serde(wanted);
        let table = self.columns.table.as_ref().map(|Table { key, translation }| {
            self.serde.table_decoders(key, &own).unwrap_or_else(|| TableDecoders {
                values: self.serde.decoder(&own),
                keys: translation.decoder(Keys::new(translation, key), &own),
            })
        });
        let (values, keys) = match table {
            Some(TableDecoders { values, keys }) => (values, Some(keys)),
            None => (self.serde.decoder(&own), None),
        };
        let fields = wanted.iter().enumerate().filter_map(|(place, &index)| Some((place, self.columns.field(index)?)));
        Box::new(Splicer { values, keys, fields: fields.collect(), columns: self.columns.clone() })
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

    fn reads_envelopes(&self) -> bool {
        !self.columns.fields.is_empty()
    }

    fn container(&self) -> Option<&dyn Container> {
        self.serde.container()
    }

    fn check(&self, usage: Usage) -> Result<(), PropertyError> {
        self.serde.check(usage)
    }

    fn reads_tombstones(&self) -> bool {
        self.columns.table.is_some()
    }

    #[cfg(feature = "avro")]
    fn registry(&self) -> Option<Arc<crate::SchemaRegistry>> {
        self.serde.registry()
    }
}

struct Splicer {
    values: Box<dyn Decoder>,
    /// For a table's tombstones.
    keys: Option<Box<dyn Decoder>>,
    /// By place among the wanted columns, in order.
    fields: Vec<(usize, (Field, Type))>,
    columns: EnvelopeColumns,
}

impl Splicer {
    /// What is wrong with a message, whatever its value is.
    fn fault(&self, envelopes: &Envelopes, line: usize) -> Option<String> {
        if envelopes.each[line].is_tombstone && envelopes.key(line).is_none_or(<[u8]>::is_empty) {
            return Some("the tombstone has no key".into());
        }
        let is_invalid =
            |field: &Field| field.label(envelopes, line).is_some_and(|label| str::from_utf8(label).is_err());
        Some(match self.columns.fields.iter().map(|&(_, field, _)| field).find(is_invalid)? {
            Field::Header(header) => format!("the header \"{}\" is not valid UTF-8", self.columns.headers[header]),
            _ => "the message's key is not valid UTF-8".into(),
        })
    }

    /// Decodes the values and the tombstones' keys each by themselves, and merges their rows.
    fn decode_apart(&mut self, chunk: &Chunk, envelopes: &Envelopes) -> Decoded {
        let (mut parts, mut bad) = (<[(Messages, Vec<u32>); 2]>::default(), Vec::new());
        for (line, envelope) in envelopes.each.iter().enumerate() {
            let (key, value) = (envelopes.key(line).unwrap_or_default(), &chunk.bytes[envelopes.place(line)]);
            let content = if envelope.is_tombstone { key } else { value };
            if let Some(reason) = self.fault(envelopes, line) {
                bad.push(BadRecord {
                    line: line as u64,
                    rows_before: 0,
                    bytes: Bytes::copy_from_slice(content),
                    reason,
                });
                continue;
            }
            let (messages, lines) = &mut parts[usize::from(envelope.is_tombstone)];
            messages.push(Message { value: Some(content), ..Message::default() });
            lines.push(line as u32);
        }
        let (mut columns, mut rows, mut skipped) = (Vec::new(), Vec::new(), 0);
        let decoders = [Some(&mut self.values), self.keys.as_mut()].into_iter().flatten();
        for (part, (decoder, (messages, lines))) in decoders.zip(parts).enumerate() {
            let decoded = decoder.decode(&messages.into());
            let deletes = |row| decoded.deleted.binary_search(&row).is_ok();
            let line_of = |row| lines[decoded.origins.line_of(row) as usize];
            rows.extend((0..decoded.rows).map(|row| (line_of(row), (part, row), deletes(row))));
            bad.extend(decoded.bad.into_iter().map(|bad| BadRecord { line: lines[bad.line as usize].into(), ..bad }));
            skipped += decoded.skipped;
            columns.push(decoded.columns);
        }
        rows.sort_unstable();
        let picks = Vec::from_iter(rows.iter().map(|&(_, pick, _)| pick));
        let merge = |column: usize| {
            let parts = Vec::from_iter(columns.iter().map(|part| part[column].as_ref()));
            interleave(&parts, &picks).expect("both parts have the same types")
        };
        let origins = Origins::of_messages(chunk).pick(rows.iter().map(|&(line, ..)| line).collect());
        origins.place(&mut bad, rows.len());
        Decoded {
            columns: (0..columns[0].len()).map(merge).collect(),
            rows: rows.len(),
            lines: envelopes.each.len() as u64,
            bad,
            deleted: (0..rows.len()).filter(|&row| rows[row].2).collect(),
            skipped,
            origins,
        }
    }
}

impl Decoder for Splicer {
    fn decode(&mut self, chunk: &Chunk) -> Decoded {
        let is_mixed = |envelopes: &&Envelopes| {
            (0..envelopes.each.len())
                .any(|line| envelopes.each[line].is_tombstone || self.fault(envelopes, line).is_some())
        };
        let mut decoded = match chunk.envelopes.as_deref().filter(is_mixed) {
            Some(envelopes) => self.decode_apart(chunk, envelopes),
            None => self.values.decode(chunk),
        };
        let rows = if self.fields.is_empty() { 0 } else { decoded.rows };
        let lines = Vec::from_iter((0..rows).map(|row| decoded.origins.line_of(row) as usize));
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
