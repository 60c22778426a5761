//! Where in a table each column of a stream lies.

use std::collections::BTreeSet;

use downpour_formats::{Column, Properties, PropertyError};

use crate::keyed::StoredNames;

/// Names travel in URLs.
const NAME_BYTES_MAX: usize = 1000;

/// Reads `table`.
pub fn table(properties: &mut Properties) -> Result<String, PropertyError> {
    let table = properties.required("table")?.trim().to_owned();
    let is_name = |part: &str| {
        part.starts_with(|first: char| first.is_alphanumeric() || first == '_')
            && part.chars().all(|character| character.is_alphanumeric() || "_-.".contains(character))
    };
    if !table.splitn(2, ':').all(is_name) {
        return Err(properties.invalid("table", format!("must be a name or namespace:name, not \"{table}\"")));
    }
    Ok(table)
}

/// Gives each column its `family:qualifier`, by the property `family` and `names`.
pub fn qualified<'a>(
    properties: &mut Properties,
    names: &StoredNames,
    columns: impl Iterator<Item = &'a Column>,
) -> Result<Vec<String>, PropertyError> {
    let family = properties.parsed("family", "the name of a column family", |family| {
        Some(family.trim().to_owned()).filter(|family| !family.is_empty() && !family.contains(':'))
    })?;
    let qualify = |column: &Column| match (names.of(column), &family) {
        (name, _) if name.len() > NAME_BYTES_MAX => {
            Err(PropertyError::new(format!("the name of a column in HBase can have at most {NAME_BYTES_MAX} bytes")))
        }
        (name, _) if name.contains(':') => Ok(name.to_owned()),
        (name, Some(family)) => Ok(format!("{family}:{name}")),
        (_, None) => Err(PropertyError::new(format!("the column \"{}\" has no column family", column.name))
            .with_hint(format!("add family = \"...\", or column.{} = \"family:qualifier\"", column.name))),
    };
    columns.map(qualify).collect()
}

pub fn families(qualified: &[String]) -> BTreeSet<&str> {
    qualified.iter().filter_map(|name| name.split(':').next()).collect()
}
