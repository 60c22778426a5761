//! Values through serde: JSON for child processes and people, and a binary form for state.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::{Value, Values};

/// Binary formats have no exact number, so there a decimal is an object with this one key. Stored state depends on it.
const DECIMAL_KEY: &str = "\0decimal";

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(value) => out.serialize_bool(*value),
            Self::Int(number) => out.serialize_i64(*number),
            Self::Float(number) => out.serialize_f64(*number),
            Self::Decimal(digits) if !out.is_human_readable() => out.collect_map([(DECIMAL_KEY, digits)]),
            Self::Decimal(digits) if digits.parse::<serde_json::Number>().is_err() => out.serialize_str(digits),
            Self::Decimal(digits) => {
                RawValue::from_string(digits.to_string()).map_err(S::Error::custom)?.serialize(out)
            }
            Self::Text(text) => out.serialize_str(text),
            Self::Bytes(bytes) => out.serialize_bytes(bytes),
            Self::List(items) => items.serialize(out),
            Self::Map(entries) => entries.serialize(out),
        }
    }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        (**self).serialize(out)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let is_binary = !input.is_human_readable();
        input.deserialize_any(AnyValue { is_binary })
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Vec::<Value>::deserialize(input).map(Self::from)
    }
}

impl From<serde_json::Value> for Value {
    fn from(json: serde_json::Value) -> Self {
        Self::deserialize(json).expect("any JSON is a value")
    }
}

struct AnyValue {
    is_binary: bool,
}

macro_rules! visit {
    ($($method:ident($kind:ty)),*) => {$(
        fn $method<E>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    visit!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str), visit_bytes(&[u8]));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element::<Value>().transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let entries: BTreeMap<String, Value> =
            std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>()?;
        Ok(match entries.get(DECIMAL_KEY) {
            Some(Value::Text(digits)) if self.is_binary && entries.len() == 1 => Value::Decimal((**digits).into()),
            _ => entries.into(),
        })
    }
}
