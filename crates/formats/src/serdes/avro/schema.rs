//! An Avro schema, reduced to what the bytes and their meaning depend on.

use std::collections::HashMap;

use apache_avro::schema::{InnerDecimalSchema, Schema as Parsed, UuidSchema};
use serde_json::Value;

use crate::serdes::logical::{Count, MICROS, MILLIS, NANOS};

/// A place in [`Schema::nodes`]. Types can contain themselves.
pub(super) type Id = usize;

pub(super) enum Node {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    /// With its size, if that is fixed.
    Bytes(Option<usize>),
    Uuid(Option<usize>),
    Decimal {
        size: Option<usize>,
        precision: usize,
        scale: usize,
    },
    BigDecimal,
    Count(Count),
    Enum(Vec<String>),
    Array(Id),
    Map(Id),
    Union(Vec<Id>),
    Record(Vec<Field>),
}

pub(super) struct Field {
    pub name: String,
    pub aliases: Vec<String>,
    pub node: Id,
}

pub(super) struct Schema {
    pub nodes: Vec<Node>,
    pub root: Id,
}

impl Schema {
    /// `references` define the named types that `text` only mentions.
    pub fn parse(text: &str, references: &[String]) -> Result<Self, String> {
        let references: Vec<String> = references.iter().map(|text| without_defaults(text)).collect::<Result<_, _>>()?;
        let (root, others) =
            Parsed::parse_str_with_list(&without_defaults(text)?, &references).map_err(|error| error.to_string())?;
        let mut reducer = Reducer::default();
        others.iter().for_each(|other| _ = reducer.add(other));
        let root = reducer.add(&root);
        let nodes = reducer.nodes.into_iter().collect::<Option<_>>().ok_or("it uses a type that it does not define")?;
        Ok(Self { nodes, root })
    }

    /// The types that a value of this one may have: a union's branches, or else itself.
    pub fn branches<'a>(&'a self, id: &'a Id) -> &'a [Id] {
        if let Node::Union(branches) = &self.nodes[*id] { branches } else { std::slice::from_ref(id) }
    }
}

/// Defaults play no part here, and registries hold schemas with wrong ones, which the parser would refuse.
fn without_defaults(text: &str) -> Result<String, String> {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(members) => {
                members.remove("default");
                members.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    let mut value = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
    strip(&mut value);
    Ok(value.to_string())
}

#[derive(Default)]
struct Reducer {
    /// `None` for a name that has only been mentioned.
    nodes: Vec<Option<Node>>,
    named: HashMap<String, Id>,
}

impl Reducer {
    fn add(&mut self, schema: &Parsed) -> Id {
        let unused = self.nodes.len();
        let id = schema.name().map_or(unused, |name| *self.named.entry(name.fullname(None)).or_insert(unused));
        self.nodes.extend((id == unused).then_some(None));
        self.nodes[id] = Some(match schema {
            Parsed::Ref { .. } => return id,
            Parsed::Null => Node::Null,
            Parsed::Boolean => Node::Boolean,
            Parsed::Int => Node::Int,
            Parsed::Long => Node::Long,
            Parsed::Float => Node::Float,
            Parsed::Double => Node::Double,
            Parsed::String | Parsed::Uuid(UuidSchema::String) => Node::String,
            Parsed::Bytes => Node::Bytes(None),
            Parsed::Fixed(fixed) | Parsed::Duration(fixed) => Node::Bytes(Some(fixed.size)),
            Parsed::Uuid(UuidSchema::Bytes) => Node::Uuid(None),
            Parsed::Uuid(UuidSchema::Fixed(fixed)) => Node::Uuid(Some(fixed.size)),
            Parsed::Decimal(decimal) => Node::Decimal {
                size: if let InnerDecimalSchema::Fixed(fixed) = &decimal.inner { Some(fixed.size) } else { None },
                precision: decimal.precision.get(),
                scale: decimal.scale,
            },
            Parsed::BigDecimal => Node::BigDecimal,
            Parsed::Date => Node::Count(Count::Date),
            Parsed::TimeMillis => Node::Count(Count::Time(MILLIS)),
            Parsed::TimeMicros => Node::Count(Count::Time(MICROS)),
            Parsed::TimestampMillis => Node::Count(Count::Instant(MILLIS)),
            Parsed::TimestampMicros => Node::Count(Count::Instant(MICROS)),
            Parsed::TimestampNanos => Node::Count(Count::Instant(NANOS)),
            Parsed::LocalTimestampMillis => Node::Count(Count::Local(MILLIS)),
            Parsed::LocalTimestampMicros => Node::Count(Count::Local(MICROS)),
            Parsed::LocalTimestampNanos => Node::Count(Count::Local(NANOS)),
            Parsed::Enum(symbols) => Node::Enum(symbols.symbols.clone()),
            Parsed::Array(array) => Node::Array(self.add(&array.items)),
            Parsed::Map(map) => Node::Map(self.add(&map.types)),
            Parsed::Union(union) => Node::Union(union.variants().iter().map(|branch| self.add(branch)).collect()),
            Parsed::Record(record) => Node::Record(Vec::from_iter(record.fields.iter().map(|field| Field {
                name: field.name.clone(),
                aliases: field.aliases.clone(),
                node: self.add(&field.schema),
            }))),
        });
        id
    }
}
