//! Every source and sink of CQL, for streams of the user's own types.

mod fields;
mod input;
mod output;

use std::sync::Arc;

use downpour_connectors::{Assembly, explained};
use downpour_engine::{Error, Result};
use downpour_formats::{Column, Format, Properties, PropertyError, Type, Zone};

use crate::Record;

type Pairs = Vec<(String, String)>;

/// A source or a sink, by the names and properties that it has in CQL. See [`crate::Pipeline::read`] and
/// [`crate::Stream::write`].
///
/// The record's type gives the columns: each field of a struct under its name, each member of a tuple as `_1`, `_2`
/// and so on, and nested ones in their order. An `Option` may be NULL, and an enum is its variant's name.
///
/// ```
/// use downpour_stream::Connector;
///
/// let orders = Connector::new("FileInput", [("path", "orders.csv")]).serde("CSVSerDe", [("header", "true")]);
/// let counts = Connector::new("FileOutput", [("path", "counts")]).serde("JsonSerDe", []).columns(["word", "count"]);
/// ```
#[doc(alias("KafkaUtils", "createDirectStream", "KafkaTridentSpoutOpaque"))]
#[derive(Clone)]
#[must_use]
pub struct Connector {
    class: String,
    properties: Pairs,
    serde: Option<(String, Pairs)>,
    names: Option<Vec<String>>,
    timestamps: Vec<String>,
}

fn owned<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Pairs {
    pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

impl Connector {
    /// The connector called `class`, such as `KafkaInput`.
    pub fn new<'a>(class: &str, properties: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self { class: class.into(), properties: owned(properties), serde: None, names: None, timestamps: Vec::new() }
    }

    /// How records are written. Unless this is given, a `String` is a whole line and anything else is CSV.
    pub fn serde<'a>(self, class: &str, properties: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self { serde: Some((class.into(), owned(properties))), ..self }
    }

    /// Other names for all of the columns, in order.
    pub fn columns<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        Self { names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Makes a column of epoch milliseconds, an `i64`, a TIMESTAMP.
    pub fn timestamp(mut self, column: &str) -> Self {
        self.timestamps.push(column.into());
        self
    }

    fn assembly<'a>(&'a self, columns: &'a [Column]) -> Assembly<'a> {
        Assembly { class: &self.class, properties: &self.properties, columns }
    }

    /// The fields of `T`, and the columns for them.
    fn layout<T: Record>(&self) -> Result<(Vec<fields::Field>, Vec<Column>)> {
        let fields = fields::of::<T>()?;
        let name =
            |(index, field): (usize, &fields::Field)| field.name.map_or_else(|| format!("_{}", index + 1), Into::into);
        let names = self.names.clone().unwrap_or_else(|| fields.iter().enumerate().map(name).collect());
        if names.len() != fields.len() {
            return Err(Error::new(format!("{} columns are named, but the record has {}", names.len(), fields.len())));
        }
        if let Some((_, twice)) = names.iter().enumerate().find(|(index, name)| names[..*index].contains(name)) {
            return Err(
                Error::new(format!("two columns are named \"{twice}\"")).hint("name them with Connector::columns")
            );
        }
        let mut columns: Vec<Column> =
            names.into_iter().zip(&fields).map(|(name, field)| Column::new(name, field.ty)).collect();
        for name in &self.timestamps {
            let column = columns.iter_mut().find(|column| column.name == *name && column.ty == Type::Long);
            column.ok_or_else(|| Error::new(format!("the record has no i64 column \"{name}\"")))?.ty = Type::Timestamp;
        }
        Ok((fields, columns))
    }

    fn format(&self, columns: &[Column]) -> Result<Arc<dyn Format>, PropertyError> {
        let default = if matches!(columns, [Column { ty: Type::String, .. }]) { "LineSerDe" } else { "CSVSerDe" };
        let (class, pairs) = self.serde.clone().unwrap_or((default.into(), Vec::new()));
        downpour_formats::serde(&class, columns, Properties::new(&class, pairs, Vec::new()), &Zone::default())
    }
}
