//! What the sinks and lookups of key-value stores share: how columns make a key, and which of them are stored.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use downpour_formats::{Column, Properties, PropertyError, TextWriter, Type, Zone, nearest};

/// Text with columns in it, such as `sales:{city}:{minute}`.
#[derive(Clone, Default)]
pub(crate) struct KeyTemplate {
    prefix: String,
    parts: Vec<Part>,
}

#[derive(Clone)]
struct Part {
    column: usize,
    suffix: String,
    /// What ends the value, and so is escaped within it. Otherwise ("a:b", "c") and ("a", "b:c") would share a key.
    separator: Option<char>,
}

impl KeyTemplate {
    /// Reads `key` or `keyTemplate`.
    pub fn of_output(properties: &mut Properties, columns: &[Column]) -> Result<Self, PropertyError> {
        match (Self::of_list(properties, "key", columns)?, properties.text("keyTemplate")) {
            (Some(key), None) => Ok(key),
            (None, Some(template)) => {
                Self::parse(&template, columns).map_err(|error| at_property(error, properties, "keyTemplate"))
            }
            (Some(_), Some(_)) => Err(properties.invalid("keyTemplate", "cannot be given together with \"key\"")),
            (None, None) => Err(PropertyError::new(format!("{} needs a key", properties.owner()))
                .with_hint("add key = \"column, ...\" or keyTemplate = \"text:{column}\"")),
        }
    }

    /// Reads a property that lists columns, which are joined with colons.
    pub fn of_list(properties: &mut Properties, name: &str, columns: &[Column]) -> Result<Option<Self>, PropertyError> {
        let Some(list) = column_list(properties, name, columns)? else { return Ok(None) };
        let mut template = Self::default();
        for (index, column) in list.into_iter().enumerate() {
            if index > 0 {
                template.push_text(':');
            }
            template.push_column(column, |index| columns[index].ty)?;
        }
        Ok(Some(template))
    }

    /// Reads a lookup's query, in which each `?` stands for the next argument, and `??` for a question mark.
    pub fn of_query(query: &str, arguments: &[Type]) -> Result<Self, PropertyError> {
        let (mut template, mut characters) = (Self::default(), query.chars().peekable());
        while let Some(character) = characters.next() {
            if character != '?' || characters.next_if_eq(&'?').is_some() {
                template.push_text(character);
            } else if template.parts.len() < arguments.len() {
                let pushed = template.push_column(template.parts.len(), |index| arguments[index]);
                pushed.map_err(|error| PropertyError {
                    message: format!("the key \"{query}\" {}", error.message),
                    ..error
                })?;
            } else {
                return Err(PropertyError::new(format!("the key \"{query}\" has more ? marks than arguments")));
            }
        }
        Ok(template)
    }

    fn parse(text: &str, columns: &[Column]) -> Result<Self, PropertyError> {
        let unmatched = || PropertyError::new("has an unmatched brace").with_hint("write a brace itself as {{ or }}");
        let (mut template, mut rest) = (Self::default(), text);
        while let Some(character) = rest.chars().next() {
            rest = &rest[character.len_utf8()..];
            match character {
                '{' | '}' if rest.starts_with(character) => {
                    template.push_text(character);
                    rest = &rest[1..];
                }
                '{' => {
                    let (name, after) = rest.split_once('}').ok_or_else(unmatched)?;
                    template.push_column(find_column(name, columns)?, |index| columns[index].ty)?;
                    rest = after;
                }
                '}' => return Err(unmatched()),
                _ => template.push_text(character),
            }
        }
        if text.is_empty() { Err(PropertyError::new("is empty")) } else { Ok(template) }
    }

    fn push_text(&mut self, character: char) {
        self.parts.last_mut().map_or(&mut self.prefix, |part| &mut part.suffix).push(character);
    }

    fn push_column(&mut self, column: usize, type_of: impl Fn(usize) -> Type) -> Result<(), PropertyError> {
        if let Some(previous) = self.parts.last_mut() {
            let Some(separator) = previous.suffix.chars().next().filter(|&separator| separator != '\\') else {
                return Err(PropertyError::new("has two values with no separator between them")
                    .with_hint("put a character such as : there, so that different rows cannot share a key"));
            };
            let has_fixed_shape = matches!(type_of(previous.column), Type::Date | Type::Time | Type::Timestamp);
            previous.separator = Some(separator).filter(|_| !has_fixed_shape);
        }
        self.parts.push(Part { column, suffix: String::new(), separator: None });
        Ok(())
    }

    /// The columns or arguments that it holds.
    pub fn columns(&self) -> impl Iterator<Item = usize> + '_ {
        self.parts.iter().map(|part| part.column)
    }

    /// Replaces `key` with a row's key, or says why it has none.
    pub fn write(&self, cells: &Cells, row: usize, key: &mut Vec<u8>) -> Result<(), String> {
        if let Some(column) = self.columns().find(|&column| cells.text[column].is_null(row)) {
            return Err(format!("the key's column \"{}\" is NULL", cells.columns[column].name));
        }
        self.fill(key, |column, key| cells.text[column].write(row, key));
        Ok(())
    }

    /// The key that a lookup's arguments make.
    pub fn with_arguments(&self, arguments: &[String]) -> String {
        let mut key = Vec::new();
        self.fill(&mut key, |index, key| key.extend_from_slice(arguments[index].as_bytes()));
        String::from_utf8(key).expect("it is made of text")
    }

    fn fill(&self, key: &mut Vec<u8>, write_value: impl Fn(usize, &mut Vec<u8>)) {
        key.clear();
        key.extend_from_slice(self.prefix.as_bytes());
        for Part { column, suffix, separator } in &self.parts {
            let start = key.len();
            write_value(*column, key);
            let may_need_escapes = |_: &char| memchr::memchr2(suffix.as_bytes()[0], b'\\', &key[start..]).is_some();
            if let Some(separator) = separator.filter(may_need_escapes) {
                let value = String::from_utf8_lossy(&key.split_off(start)).replace('\\', "\\\\");
                key.extend_from_slice(value.replace(separator, &format!("\\{separator}")).as_bytes());
            }
            key.extend_from_slice(suffix.as_bytes());
        }
    }
}

/// The error's message completes `the property "name" of Owner ...`.
fn find_column(name: &str, columns: &[Column]) -> Result<usize, PropertyError> {
    let (name, names) = (name.trim(), || columns.iter().map(|column| &*column.name));
    names().position(|known| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let listed = || format!("the columns are {}", names().collect::<Vec<_>>().join(", "));
        PropertyError::new(format!("names \"{name}\", which is not a column"))
            .with_hint(nearest(name, names()).map_or_else(listed, |near| format!("did you mean \"{near}\"?")))
    })
}

fn at_property(error: PropertyError, properties: &Properties, name: &str) -> PropertyError {
    PropertyError { hint: error.hint, ..properties.invalid(name, error.message) }
}

/// Reads a property that names one column.
pub(crate) fn column(properties: &mut Properties, name: &str, all: &[Column]) -> Result<Option<usize>, PropertyError> {
    let column = properties.text(name).map(|column| find_column(&column, all));
    column.transpose().map_err(|error| at_property(error, properties, name))
}

/// Reads a property that names columns, with commas between.
pub(crate) fn column_list(
    properties: &mut Properties,
    name: &str,
    all: &[Column],
) -> Result<Option<Vec<usize>>, PropertyError> {
    let list = properties.text(name).map(|list| list.split(',').map(|column| find_column(column, all)).collect());
    list.transpose().map_err(|error| at_property(error, properties, name))
}

/// Reads `deleteWhen`.
pub(crate) fn delete_when(properties: &mut Properties, columns: &[Column]) -> Result<Option<usize>, PropertyError> {
    match column(properties, "deleteWhen", columns)? {
        Some(index) if columns[index].ty != Type::Boolean => {
            Err(properties.invalid("deleteWhen", "must name a BOOLEAN column"))
        }
        found => Ok(found),
    }
}

/// The properties `column.NAME`, which say what the store calls a column.
pub(crate) struct StoredNames(Vec<(String, String)>);

impl StoredNames {
    pub fn new(properties: &mut Properties) -> Self {
        Self(properties.take_prefixed("column."))
    }

    fn given(&self, column: &Column) -> Option<&str> {
        self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(&column.name)).map(|(_, stored)| stored.as_str())
    }

    pub fn of<'a>(&'a self, column: &'a Column) -> &'a str {
        self.given(column).unwrap_or(&column.name)
    }

    /// The columns that an output stores: those that are given a name, and those that have no other role.
    pub fn stored(&self, columns: &[Column], have_roles: &[usize]) -> Result<Vec<usize>, PropertyError> {
        for (name, _) in &self.0 {
            find_column(name, columns).map_err(|error| {
                let key = format!("column.{name}");
                PropertyError { message: format!("the property \"{key}\" {}", error.message), key: Some(key), ..error }
            })?;
        }
        let is_stored = |index: &usize| self.given(&columns[*index]).is_some() || !have_roles.contains(index);
        let stored: Vec<_> = (0..columns.len()).filter(is_stored).collect();
        if stored.is_empty() {
            return Err(PropertyError::new("there is no column to store beside the key")
                .with_hint("store one of the key's too, with column.NAME = \"NAME\""));
        }
        Ok(stored)
    }
}

/// Refuses two columns that would overwrite each other.
pub(crate) fn demand_distinct<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<(), PropertyError> {
    let mut seen = std::collections::HashSet::new();
    match names.into_iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(PropertyError::new(format!("two columns would be stored as \"{name}\""))),
        None => Ok(()),
    }
}

/// A batch's values as text.
pub(crate) struct Cells<'a> {
    pub columns: &'a [Column],
    pub text: Vec<TextWriter<'a>>,
    arrays: &'a [ArrayRef],
}

impl<'a> Cells<'a> {
    pub fn new(columns: &'a [Column], arrays: &'a [ArrayRef], zone: &Zone) -> Self {
        let text = arrays.iter().zip(columns).map(|(array, column)| TextWriter::new(array, column.ty, zone));
        Self { columns, text: text.collect(), arrays }
    }

    /// Whether the BOOLEAN `column`, if there is one, is true.
    pub fn is_true(&self, column: Option<usize>, row: usize) -> bool {
        column.is_some_and(|column| !self.text[column].is_null(row) && self.arrays[column].as_boolean().value(row))
    }
}

/// The frame of [`downpour_formats::Encoder::encode`]: `write` appends a row, or refuses it.
pub(crate) fn encode_rows(
    rows: usize,
    out: &mut Vec<u8>,
    ends: &mut Vec<u32>,
    mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<(), String>,
) -> Vec<(usize, String)> {
    let mut refused = Vec::new();
    for row in 0..rows {
        let start = out.len();
        if let Err(reason) = write(row, out) {
            out.truncate(start);
            refused.push((row, reason));
        }
        ends.push(out.len() as u32);
    }
    refused
}
