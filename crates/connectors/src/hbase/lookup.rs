//! HBaseDataSource.

use std::sync::Arc;

use downpour_formats::{Properties, PropertyError};

use super::client::{Cell, Gateway, Table, check_key};
use super::columns;
use crate::keyed::{KeyTemplate, StoredNames};
use crate::lookup::{Answer, Lookup, LookupSpec, MakeLookup};
use crate::outage::Failure;

#[derive(Clone)]
struct HBaseLookup {
    table: Table,
    key: KeyTemplate,
}

pub(crate) fn data_source(spec: &LookupSpec, properties: &mut Properties) -> Result<MakeLookup, PropertyError> {
    let (gateway, name) = (Gateway::new(properties)?, columns::table(properties)?);
    let names = StoredNames::new(properties);
    let columns = columns::qualified(properties, &names, spec.columns.iter())?;
    let key = KeyTemplate::of_query(spec.query, spec.arguments)?;
    if key.columns().count() < spec.arguments.len() {
        return Err(PropertyError::new(format!("the key \"{}\" has fewer ? marks than arguments", spec.query)));
    }
    let lookup = HBaseLookup { table: Table { gateway, name, columns }, key };
    Ok(Arc::new(move || Box::new(lookup.clone())))
}

impl HBaseLookup {
    fn answer(&self, cells: &[Cell]) -> Answer {
        let value = |column: &String| {
            let cell = cells.iter().find(|cell| cell.column == column.as_bytes());
            let text = cell.map(|cell| String::from_utf8(cell.value.clone())).transpose();
            text.map_err(|_| format!("the value of {column} in HBase is not UTF-8"))
        };
        let row = self.table.columns.iter().map(value).collect::<Result<Vec<_>, _>>()?;
        Ok(if row.iter().any(Option::is_some) { vec![row] } else { Vec::new() })
    }
}

impl Lookup for HBaseLookup {
    fn doing(&self) -> String {
        format!("read {}", self.table.description())
    }

    fn check(&mut self) -> Result<(), Failure> {
        Ok(self.table.check()?)
    }

    fn find(&mut self, questions: &[Vec<String>]) -> Result<Vec<Answer>, Failure> {
        let keys: Vec<_> = questions.iter().map(|arguments| self.key.with_arguments(arguments)).collect();
        let found = self.table.get(keys.iter().map(String::as_str).filter(|key| check_key(key.as_bytes()).is_ok()))?;
        let answer = |key: &String| match found.get(key.as_bytes()) {
            Some(cells) => self.answer(cells),
            None if key.is_empty() => Ok(Vec::new()),
            None => check_key(key.as_bytes()).map(|()| Vec::new()),
        };
        Ok(keys.iter().map(answer).collect())
    }
}
