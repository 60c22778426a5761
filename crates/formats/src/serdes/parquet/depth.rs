//! Measures the schema in a footer before the library builds it, which it does by recursion and with no limit.

use parquet::errors::ParquetError;
use thrift::protocol::{TCompactInputProtocol, TInputProtocol, TType};

const DEPTH_MAX: usize = 128;

/// The numbers of fields in Parquet's `FileMetaData` and `SchemaElement`.
const SCHEMA: i16 = 2;
const NUM_CHILDREN: i16 = 5;

/// Any other damage is left for the library to describe.
pub(super) fn check(footer: &[u8]) -> Result<(), ParquetError> {
    match is_too_deep(&mut TCompactInputProtocol::new(footer)) {
        Ok(true) => Err(ParquetError::General(format!("its schema is nested more than {DEPTH_MAX} levels deep"))),
        _ => Ok(()),
    }
}

/// Skips to a field of the current struct, or past its end.
fn find(input: &mut impl TInputProtocol, id: i16) -> thrift::Result<bool> {
    loop {
        match input.read_field_begin()? {
            field if field.field_type == TType::Stop => return Ok(false),
            field if field.id == Some(id) => return Ok(true),
            field => input.skip(field.field_type)?,
        }
    }
}

/// The schema is a list of its elements, each before its children.
fn is_too_deep(input: &mut impl TInputProtocol) -> thrift::Result<bool> {
    input.read_struct_begin()?;
    let elements = if find(input, SCHEMA)? { input.read_list_begin()?.size } else { 0 };
    // For each group that is open, how many of its children are yet to come.
    let mut open: Vec<i32> = Vec::new();
    for _ in 0..elements {
        let mut children = 0;
        input.read_struct_begin()?;
        while find(input, NUM_CHILDREN)? {
            children = input.read_i32()?;
        }
        input.read_struct_end()?;
        open.last_mut().into_iter().for_each(|left| *left -= 1);
        open.push(children);
        while open.pop_if(|left| *left <= 0).is_some() {}
        if open.len() > DEPTH_MAX {
            return Ok(true);
        }
    }
    Ok(false)
}
