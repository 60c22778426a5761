//! AvroSerDe: a message is one value in Avro's binary encoding, after the id of its schema if there is a registry.

mod read;
mod registry;
mod schema;
mod write;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use arrow_array::ArrayRef;

use super::encode::encode_rows;
use super::keys::Keys;
use crate::decode::translate::{JsonRows, Translation, Translator};
use crate::{Column, Decoder, Encoder, Format, Properties, PropertyError, Splitter, TableDecoders, Usage, Zone};
use read::Reading;
pub use registry::SchemaRegistry;
use schema::Schema;
use write::Writing;

/// Where a message's schema comes from.
#[derive(Clone)]
enum Schemas {
    Fixed(Result<Arc<Reading>, String>),
    Registered(Arc<SchemaRegistry>),
}

pub(super) struct AvroFormat {
    translation: Translation,
    schemas: Schemas,
    /// A schema that cannot be written may still be read.
    writing: Result<Arc<Writing>, String>,
}

impl AvroFormat {
    pub fn new(columns: &[Column], properties: &mut Properties, zone: Zone) -> Result<Self, PropertyError> {
        let given = read_schema(properties)?;
        let has_schema = given.is_some();
        let text = given.unwrap_or_else(|| write::schema_of(columns));
        let schemas = match SchemaRegistry::new(properties, &text)? {
            Some(registry) => Schemas::Registered(Arc::new(registry)),
            None if has_schema => {
                Schemas::Fixed(Schema::parse(&text, &[]).and_then(|schema| Reading::new(schema, columns)).map(Arc::new))
            }
            None => {
                properties.finish()?;
                return Err(PropertyError::new(
                    "AvroSerDe needs the property \"registry\", \"schema\" or \"schemaFile\"",
                ));
            }
        };
        let writing = Schema::parse(&text, &[]).and_then(|schema| Writing::new(schema, columns, &zone)).map(Arc::new);
        Ok(Self { translation: Translation::new(columns, &zone), schemas, writing })
    }

    fn values(&self, columns: Arc<[Column]>) -> Values {
        Values { columns, schemas: self.schemas.clone(), readings: HashMap::new() }
    }
}

fn read_schema(properties: &mut Properties) -> Result<Option<String>, PropertyError> {
    let (name, text) = match (properties.text("schema"), properties.text("schemaFile")) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => return Err(properties.invalid("schemaFile", "cannot be given together with \"schema\"")),
        (Some(text), None) => ("schema", text),
        (None, Some(path)) => {
            let unreadable =
                |error| properties.invalid("schemaFile", format!("names a file that cannot be read: {error}"));
            ("schemaFile", crate::read_definition_text(path).map_err(unreadable)?)
        }
    };
    Schema::parse(&text, &[]).map_err(|why| properties.invalid(name, format!("is not an Avro schema: {why}")))?;
    Ok(Some(text))
}

impl Format for AvroFormat {
    fn splitter(&self) -> Splitter {
        self.translation.splitter()
    }

    fn decoder(&self, wanted: &[usize]) -> Box<dyn Decoder> {
        self.translation.decoder(self.values(self.translation.columns.clone()), wanted)
    }

    fn table_decoders(&self, key: &[usize], wanted: &[usize]) -> Option<TableDecoders> {
        self.registry().filter(|_| !key.is_empty())?;
        let others = Keys::new(&self.translation, key);
        let keys = AvroKeys { avro: self.values(others.0.as_slice().into()), others };
        Some(TableDecoders { values: self.decoder(wanted), keys: self.translation.decoder(keys, wanted) })
    }

    fn encoder(&self) -> Box<dyn Encoder> {
        Box::new(AvroEncoder { writing: self.writing.clone(), registry: self.registry() })
    }

    fn check(&self, usage: Usage) -> Result<(), PropertyError> {
        match (&self.schemas, &self.writing) {
            _ if !usage.has_messages => {
                Err(PropertyError::new("AvroSerDe needs a connector of messages, such as Kafka's")
                    .with_hint("Avro's container files are not supported"))
            }
            (Schemas::Registered(_), _) if !usage.has_registry => {
                Err(PropertyError::new("only KafkaInput and KafkaOutput can use a schema registry"))
            }
            (_, Err(why)) if usage.writes => Err(PropertyError::new(format!("cannot write this Avro schema: {why}"))
                .with_hint("match the columns and the property \"schema\"")),
            (Schemas::Fixed(Err(why)), _) => Err(PropertyError::new(format!("cannot read this Avro schema: {why}"))),
            _ => Ok(()),
        }
    }

    fn registry(&self) -> Option<Arc<SchemaRegistry>> {
        if let Schemas::Registered(registry) = &self.schemas { Some(registry.clone()) } else { None }
    }

    fn preamble(&self) -> Option<Vec<u8>> {
        None
    }

    fn extension(&self) -> &'static str {
        "avro"
    }

    fn writes_lines(&self) -> bool {
        false
    }

    fn likely_cause(&self, record: &[u8]) -> Option<String> {
        Some(String::from(match (&self.schemas, SchemaRegistry::split(record)) {
            _ if record.starts_with(b"{") => "it looks like JSON: use JsonSerDe",
            (Schemas::Fixed(_), Some(_)) => "it seems to begin with the id of a schema: set the property \"registry\"",
            (Schemas::Registered(_), None) => "for bare Avro, give the property \"schema\" in place of \"registry\"",
            _ => return None,
        }))
    }
}

struct Values {
    columns: Arc<[Column]>,
    schemas: Schemas,
    readings: HashMap<u32, Result<Reading, String>>,
}

impl Translator for Values {
    const IS_BINARY: bool = true;

    fn translate(&mut self, message: &[u8], rows: &mut JsonRows) -> Result<(), String> {
        let (reading, value) = match &self.schemas {
            Schemas::Fixed(reading) => (reading.as_deref().map_err(String::clone)?, message),
            Schemas::Registered(registry) => {
                let (id, value) = SchemaRegistry::split(message).ok_or("it does not begin with the id of a schema")?;
                let unknown = || format!("the registry has no schema {id}");
                let reading = match self.readings.entry(id) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(registry.reading(id, &self.columns).ok_or_else(unknown)?),
                };
                (reading.as_ref().map_err(String::clone)?, value)
            }
        };
        rows.add(false, |rows| reading.read(value, rows))
    }
}

/// Reads the keys of tombstones, which may be in Avro or not.
struct AvroKeys {
    avro: Values,
    others: Keys,
}

impl Translator for AvroKeys {
    const IS_BINARY: bool = true;

    fn translate(&mut self, key: &[u8], rows: &mut JsonRows) -> Result<(), String> {
        if SchemaRegistry::split(key).is_none() {
            return self.others.translate(key, rows);
        }
        let mut json = JsonRows::default();
        self.avro.translate(key, &mut json)?;
        self.others.translate(&json.text, rows)
    }
}

struct AvroEncoder {
    writing: Result<Arc<Writing>, String>,
    registry: Option<Arc<SchemaRegistry>>,
}

impl Encoder for AvroEncoder {
    fn encode(
        &mut self,
        columns: &[ArrayRef],
        rows: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Vec<(usize, String)> {
        let prefix = self.registry.as_ref().map_or(Some(Vec::new()), |registry| registry.prefix());
        encode_rows(rows, out, ends, |row, out| {
            out.extend_from_slice(prefix.as_ref().ok_or("this sink has not registered the schema")?);
            self.writing.as_ref().map_err(String::clone)?.write(columns, row, out)
        })
    }
}
