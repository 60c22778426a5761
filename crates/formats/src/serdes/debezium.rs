//! DebeziumSerDe: change events in JSON, with or without the schema that Kafka Connect wraps them in.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::keys::{Object, member, object, unwrapped};
use super::logical::{Count, MICROS, MILLIS, NANOS, write_decimal};
use super::names;
use crate::decode::excerpt;
use crate::decode::translate::{JsonRows, Translation, Translator};
use crate::{Column, Decoder, Encoder, Format, Properties, PropertyError, Splitter, TableDecoders, Type, Usage, Zone};

/// What stands for a long value of PostgreSQL that an update left as it was.
const UNAVAILABLE: &str = "\"__debezium_unavailable_value\"";
const UNITS: [(&str, i64); 3] = [("millis", MILLIS), ("micros", MICROS), ("nanos", NANOS)];

/// How a column's values are spelt.
#[derive(Clone, Copy)]
enum Encoding {
    /// As JsonSerDe reads them.
    Plain,
    /// If it is a number.
    Count(Count),
    /// If it is a string: the digits in base 64, with this scale.
    Decimal(i64),
    /// A number, in a unit that nothing has named.
    UnknownUnit,
    /// A string of digits, which could be base 64 as well.
    UnknownDecimal,
}

/// One for each column.
type Encodings = Arc<[Encoding]>;

/// A schema of Kafka Connect.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Schema {
    field: String,
    name: Option<String>,
    fields: Vec<Schema>,
    parameters: Option<Parameters>,
}

#[derive(Deserialize)]
struct Parameters {
    scale: Option<String>,
}

impl Schema {
    fn encoding(&self) -> Encoding {
        let scale = self.parameters.as_ref().and_then(|parameters| parameters.scale.as_ref()?.parse().ok());
        let name = self.name.as_deref().unwrap_or_default();
        let own = name.strip_prefix("io.debezium.time.").or(name.strip_prefix("org.apache.kafka.connect.data."));
        Encoding::Count(match (own.unwrap_or_default(), scale) {
            ("Decimal", Some(scale)) => return Encoding::Decimal(scale),
            ("Date", _) => Count::Date,
            ("Time", _) => Count::Time(MILLIS),
            ("MicroTime", _) => Count::Time(MICROS),
            ("NanoTime", _) => Count::Time(NANOS),
            ("Timestamp", _) => Count::Local(MILLIS),
            ("MicroTimestamp", _) => Count::Local(MICROS),
            ("NanoTimestamp", _) => Count::Local(NANOS),
            _ => return Encoding::Plain,
        })
    }
}

pub(super) struct DebeziumFormat {
    translation: Translation,
    /// In events without a schema.
    declared: Encodings,
}

impl DebeziumFormat {
    pub fn new(columns: &[Column], properties: &mut Properties, zone: Zone) -> Result<Self, PropertyError> {
        const EXPECTED: &str = "millis, micros or nanos, or those by column, as in \"micros, created=millis\"";
        let units = properties.parsed("timeUnit", EXPECTED, |text| read_units(text, columns))?.unwrap_or_default();
        let is_precise = properties.choice("decimalMode", &[("precise", true), ("string", false)])?;
        let encoding = |(index, column): (usize, &Column)| match (column.ty, units.get(index).copied().flatten()) {
            (Type::Date, _) => Encoding::Count(Count::Date),
            (Type::Time, Some(unit)) => Encoding::Count(Count::Time(unit)),
            (Type::Timestamp, Some(unit)) => Encoding::Count(Count::Local(unit)),
            (Type::Time | Type::Timestamp, None) => Encoding::UnknownUnit,
            (Type::Decimal { scale, .. }, _) if is_precise == Some(true) => Encoding::Decimal(scale.into()),
            (Type::Decimal { .. } | Type::AnyDecimal, _) if is_precise != Some(false) => Encoding::UnknownDecimal,
            _ => Encoding::Plain,
        };
        let declared = columns.iter().enumerate().map(encoding).collect();
        Ok(Self { translation: Translation::new(columns, &zone), declared })
    }

    fn events(&self, key: Option<&[usize]>) -> Events {
        let (columns, declared) = (self.translation.columns.clone(), self.declared.clone());
        Events { columns, declared, key: key.map(<[usize]>::to_vec), latest: None }
    }
}

fn read_units(text: &str, columns: &[Column]) -> Option<Vec<Option<i64>>> {
    let mut units = vec![None; columns.len()];
    for entry in text.split(',') {
        let (name, unit) = entry.split_once('=').map_or((None, entry), |(name, unit)| (Some(name), unit));
        let &(_, unit) = UNITS.iter().find(|(word, _)| word.eq_ignore_ascii_case(unit.trim()))?;
        match name {
            Some(name) => units[columns.iter().position(|column| names(column, name))?] = Some(unit),
            None => units.iter_mut().for_each(|known| _ = known.get_or_insert(unit)),
        }
    }
    Some(units)
}

impl Format for DebeziumFormat {
    fn splitter(&self) -> Splitter {
        self.translation.splitter()
    }

    fn decoder(&self, wanted: &[usize]) -> Box<dyn Decoder> {
        self.translation.decoder(self.events(None), wanted)
    }

    fn table_decoders(&self, key: &[usize], wanted: &[usize]) -> Option<TableDecoders> {
        let values = self.translation.decoder(self.events(Some(key)), wanted);
        Some(TableDecoders { values, keys: self.translation.decoder(EventKeys(self.events(Some(key))), wanted) })
    }

    /// Writes bare rows. [`Format::check`] keeps the built-in sinks from that.
    fn encoder(&self) -> Box<dyn Encoder> {
        self.translation.json().encoder()
    }

    fn check(&self, usage: Usage) -> Result<(), PropertyError> {
        let refusal = || PropertyError::new("DebeziumSerDe only reads").with_hint("write with JsonSerDe or AvroSerDe");
        if usage.writes { Err(refusal()) } else { Ok(()) }
    }

    fn preamble(&self) -> Option<Vec<u8>> {
        None
    }

    fn extension(&self) -> &'static str {
        "jsonl"
    }

    fn likely_cause(&self, _: &[u8]) -> Option<String> {
        None
    }
}

struct Events {
    columns: Arc<[Column]>,
    declared: Encodings,
    /// `None` in a stream.
    key: Option<Vec<usize>>,
    /// The schema seen last, and what it says of each column.
    latest: Option<(String, Encodings)>,
}

impl Events {
    /// The payload unless it is null, and the encodings of its columns.
    fn open<'a>(&mut self, record: &'a [u8]) -> Result<Option<(Object<'a>, Encodings)>, String> {
        let invalid = |error| format!("invalid JSON: {error}");
        let Some(whole) = serde_json::from_slice::<Option<Object>>(record).map_err(invalid)? else { return Ok(None) };
        let Some((schema, payload)) = unwrapped(&whole) else { return Ok(Some((whole, self.declared.clone()))) };
        let payload: Option<Object> = serde_json::from_str(payload.get()).map_err(invalid)?;
        let encodings = self.encodings(schema.get())?;
        Ok(payload.map(|payload| (payload, encodings)))
    }

    fn encodings(&mut self, text: &str) -> Result<Encodings, String> {
        if let Some((_, encodings)) = self.latest.as_ref().filter(|(latest, _)| latest == text) {
            return Ok(encodings.clone());
        }
        let schema: Option<Schema> = serde_json::from_str(text).map_err(|error| format!("invalid schema: {error}"))?;
        let Some(schema) = schema else { return Ok(self.declared.clone()) };
        let row = schema.fields.iter().find(|field| field.field == "after" && !field.fields.is_empty());
        let field = |column| row.unwrap_or(&schema).fields.iter().find(|field| names(column, &field.field));
        let encodings = self.columns.iter().map(|column| field(column).map_or(Encoding::Plain, Schema::encoding));
        Ok(self.latest.insert((text.to_owned(), encodings.collect())).1.clone())
    }

    fn write(
        &self,
        row: &Object,
        columns: impl IntoIterator<Item = usize>,
        encodings: &[Encoding],
        rows: &mut JsonRows,
    ) -> Result<(), String> {
        columns.into_iter().try_for_each(|index| {
            let column = &self.columns[index];
            let Some(value) = member(row, column) else { return Ok(()) };
            rows.name(&column.name);
            write_value(value, encodings[index], column.ty, rows)
                .map_err(|why| format!("column \"{}\": {why}", column.name))
        })
    }

    fn key(&self) -> impl Iterator<Item = usize> {
        self.key.iter().flatten().copied()
    }

    fn missing_key(&self, row: &Object) -> Option<&Column> {
        self.key().map(|index| &self.columns[index]).find(|column| member(row, column).is_none())
    }

    fn delete(&self, row: &Object, encodings: &[Encoding], rows: &mut JsonRows) -> Result<(), String> {
        rows.add(true, |rows| self.write(row, self.key(), encodings, rows))
    }

    fn changes_key(&self, before: &Object, after: &Object) -> bool {
        let value = |row, index: usize| member(row, &self.columns[index]).map(RawValue::get);
        self.missing_key(before).is_none() && self.key().any(|index| value(before, index) != value(after, index))
    }
}

fn write_value(value: &RawValue, encoding: Encoding, ty: Type, rows: &mut JsonRows) -> Result<(), String> {
    /// A decimal with a scale of its own.
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Scaled {
        scale: i64,
        value: String,
    }

    let json = value.get();
    let decimal = |digits: &str, scale, out| {
        let bytes = BASE64_STANDARD.decode(digits).map_err(|_| format!("{} is not base 64", excerpt(json.as_bytes())));
        write_decimal(&bytes?, scale, out)
    };
    match encoding {
        _ if json == UNAVAILABLE => Err("the event lacks its value; give the table REPLICA IDENTITY FULL".into()),
        _ if json.starts_with('{')
            && ty.is_number()
            && let Ok(Scaled { scale, value }) = serde_json::from_str(json) =>
        {
            decimal(&value, scale, &mut rows.text)
        }
        Encoding::Count(count) if let Ok(number) = json.parse() => count.write(number, ty, &mut rows.text),
        Encoding::Decimal(scale) if let Ok(digits) = serde_json::from_str::<String>(json) => {
            decimal(&digits, scale, &mut rows.text)
        }
        Encoding::UnknownUnit if json.parse::<i64>().is_ok() => {
            Err(format!("the event has no schema to give the unit of {json}; set timeUnit, as in \"micros\""))
        }
        Encoding::UnknownDecimal if json.starts_with('"') && !json.contains('.') => Err(format!(
            "the event has no schema to say how {json:.60} is spelt; set decimalMode to \"string\", or to \"precise\" \
             and declare the source's scale"
        )),
        _ => {
            rows.json(json);
            Ok(())
        }
    }
}

impl Translator for Events {
    const IS_BINARY: bool = false;

    fn translate(&mut self, record: &[u8], rows: &mut JsonRows) -> Result<(), String> {
        if record.trim_ascii().is_empty() {
            return Ok(());
        }
        let Some((event, encodings)) = self.open(record)? else { return Ok(()) };
        let row = |name| event.get(name).and_then(|row| object(row));
        let operation = event.get("op").ok_or("it is not a change event, as it has no \"op\"")?.get();
        match operation.trim_matches('"') {
            "c" | "r" | "u" => {
                let mut after = row("after").ok_or("the event has no row in \"after\"")?;
                if let Some(before) = row("before") {
                    for (name, value) in after.iter_mut().filter(|(_, value)| value.get() == UNAVAILABLE) {
                        *value = before.get(name).filter(|old| old.get() != "null").unwrap_or(value);
                    }
                    if self.changes_key(&before, &after) {
                        self.delete(&before, &encodings, rows)?;
                    }
                }
                rows.add(false, |rows| self.write(&after, 0..self.columns.len(), &encodings, rows))
            }
            "d" => {
                let before = row("before").unwrap_or_default();
                match self.missing_key(&before) {
                    Some(Column { name, .. }) => Err(format!("the deletion has no \"{name}\" in \"before\"")),
                    None => self.delete(&before, &encodings, rows),
                }
            }
            "t" if self.key.is_some() => Err("the source's table was truncated, but this table keeps its rows; \
                to drop them, run the job with --fresh from a new snapshot"
                .into()),
            "t" | "m" => Ok(()),
            _ => Err(format!("the operation {operation:.20} is not known")),
        }
    }
}

/// Reads the tombstone that follows a deletion, which compaction may have left alone.
struct EventKeys(Events);

impl Translator for EventKeys {
    const IS_BINARY: bool = true;

    fn translate(&mut self, key: &[u8], rows: &mut JsonRows) -> Result<(), String> {
        match self.0.open(key) {
            Ok(Some((row, encodings))) if self.0.missing_key(&row).is_none() => self.0.delete(&row, &encodings, rows),
            // The message's key is not this table's, so only the deletion itself can tell.
            _ => Ok(()),
        }
    }
}
