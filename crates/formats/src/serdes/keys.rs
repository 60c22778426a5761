//! Reads a table's primary key from the key of a tombstone.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::names;
use crate::Column;
use crate::decode::excerpt;
use crate::decode::translate::{JsonRows, Translation, Translator};

pub(super) type Object<'a> = BTreeMap<String, &'a RawValue>;

pub(super) fn object(json: &RawValue) -> Option<Object<'_>> {
    serde_json::from_str(json.get()).ok()
}

/// The value of a column, unless it is missing or null.
pub(super) fn member<'a>(object: &Object<'a>, column: &Column) -> Option<&'a RawValue> {
    let nested = || {
        let (outer, rest) = column.name.split_once('.')?;
        let outer = member(object, &Column::new(outer, column.ty))?;
        member(&self::object(outer)?, &Column::new(rest, column.ty))
    };
    let direct = object.iter().find(|(name, _)| names(column, name)).map(|(_, &value)| value);
    direct.or_else(nested).filter(|value| value.get() != "null")
}

/// Takes off the wrapper of Kafka Connect's JsonConverter, if there is one. Returns its schema and its payload.
pub(super) fn unwrapped<'a>(object: &Object<'a>) -> Option<(&'a RawValue, &'a RawValue)> {
    Some((*object.get("schema")?, *object.get("payload")?)).filter(|_| object.len() == 2)
}

/// Reads keys that are JSON objects or, for one column, plain text.
#[derive(Clone)]
pub(crate) struct Keys(pub(super) Vec<Column>);

impl Keys {
    pub fn new(translation: &Translation, key: &[usize]) -> Self {
        Self(key.iter().map(|&index| translation.columns[index].clone()).collect())
    }

    fn write_members(&self, object: &Object, rows: &mut JsonRows) -> Result<(), String> {
        self.0.iter().try_for_each(|column| {
            let missing = || format!("the tombstone's key has no \"{}\"", column.name);
            rows.name(&column.name);
            member(object, column).map(|value| rows.json(value.get())).ok_or_else(missing)
        })
    }

    fn write(&self, key: &[u8], rows: &mut JsonRows) -> Result<(), String> {
        match (serde_json::from_slice::<Object>(key), &self.0[..]) {
            (_, []) => {}
            (Ok(whole), columns) => match (unwrapped(&whole).map(|(_, payload)| (object(payload), payload)), columns) {
                (Some((Some(payload), _)), _) => self.write_members(&payload, rows)?,
                (Some((None, value)), [only]) => self.write_members(&[(only.name.clone(), value)].into(), rows)?,
                _ => self.write_members(&whole, rows)?,
            },
            (Err(_), [only]) => {
                rows.name(&only.name);
                rows.string(str::from_utf8(key).map_err(|_| "the tombstone's key is not valid UTF-8")?);
            }
            (Err(_), _) => {
                return Err(format!("the primary key has several columns, but {} is not a JSON object", excerpt(key)));
            }
        }
        Ok(())
    }
}

impl Translator for Keys {
    const IS_BINARY: bool = true;

    fn translate(&mut self, key: &[u8], rows: &mut JsonRows) -> Result<(), String> {
        rows.add(true, |rows| self.write(key, rows))
    }
}
