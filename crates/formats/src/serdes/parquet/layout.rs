//! Finds the declared columns among a file's.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::basic::{LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type as Node, TypePtr};

use super::ParquetFormat;
use super::convert::{Fit, fit};
use crate::serdes::names;
use crate::{Column, nearest};

/// The file's column for a declared one.
pub(super) struct Leaf {
    pub index: usize,
    /// How to read it alone, inside any structs that hold it.
    pub levels: FieldLevels,
    /// Whether every value that it can hold fits the declared type.
    pub always_fits: bool,
}

/// `None` stands for a column that the file lacks. An error completes "cannot read FILE: ...".
pub(super) fn match_columns(format: &ParquetFormat, schema: &SchemaDescriptor) -> Result<Vec<Option<Leaf>>, String> {
    let paths: Vec<String> = schema.columns().iter().map(|leaf| leaf.path().string()).collect();
    let find = |column: &Column| {
        let name = &column.name;
        let mut found: Vec<usize> = (0..paths.len()).filter(|&index| names(column, &paths[index])).collect();
        if found.len() > 1 {
            found.retain(|&index| paths[index] == *name);
            if found.len() != 1 {
                return Err(format!("it has several columns named \"{name}\", if case is ignored"));
            }
        }
        let is_group = schema.root_schema().get_fields().iter().any(|field| names(column, field.name()));
        match found.first() {
            Some(&index) if schema.column(index).max_rep_level() == 0 => leaf(column, schema, index).map(Some),
            _ if is_group || !found.is_empty() => Err(format!(
                "its column \"{name}\" is a list, a map or a struct; only a struct's fields can be read, as `a.b`"
            )),
            _ if format.allows_missing => Ok(None),
            _ => Err(match nearest(name, paths.iter().map(String::as_str)) {
                Some(near) => format!("it has no column \"{name}\"; did you mean \"{near}\"?"),
                None => format!("it has no column \"{name}\"; missingColumns = \"null\" reads it as NULL"),
            }),
        }
    };
    format.columns.iter().map(find).collect()
}

fn leaf(column: &Column, schema: &SchemaDescriptor, index: usize) -> Result<Leaf, String> {
    let (name, descriptor) = (&column.name, schema.column(index));
    let unreadable = |error: ParquetError| format!("its column \"{name}\" has a type that cannot be read: {error}");
    let flat = parquet_to_arrow_schema(&root(descriptor.self_type_ptr()).map_err(unreadable)?, None);
    let stored = flat.map_err(unreadable)?.field(0).data_type().clone();
    let is_uuid = descriptor.logical_type_ref() == Some(&LogicalType::Uuid);
    let always_fits = match fit(&stored, column.ty) {
        _ if matches!(stored, DataType::FixedSizeBinary(_)) && !is_uuid => None,
        Fit::Never => None,
        fit => Some(fit == Fit::Always),
    };
    let always_fits = always_fits.ok_or_else(|| format!("its column \"{name}\" holds {stored}, not {}", column.ty))?;
    let narrowed = narrow(schema.get_column_root_ptr(index), &descriptor, stored).and_then(|(node, hint)| {
        parquet_to_arrow_field_levels(&root(node)?, ProjectionMask::all(), Some(&Fields::from(vec![hint])))
    });
    Ok(Leaf { index, levels: narrowed.map_err(unreadable)?, always_fits })
}

fn root(only: TypePtr) -> Result<SchemaDescriptor, ParquetError> {
    Ok(SchemaDescriptor::new(Arc::new(Node::group_type_builder("row").with_fields(vec![only]).build()?)))
}

fn holds(node: &TypePtr, leaf: &TypePtr) -> bool {
    Arc::ptr_eq(node, leaf) || node.is_group() && node.get_fields().iter().any(|field| holds(field, leaf))
}

/// `node` with no leaf but this one, and the Arrow type to read it as.
fn narrow(node: TypePtr, leaf: &ColumnDescriptor, stored: DataType) -> Result<(TypePtr, Field), ParquetError> {
    let repetition = node.get_basic_info().repetition();
    let field = |data_type| Field::new(node.name(), data_type, node.is_optional());
    if node.is_group() {
        let inner = node.get_fields().iter().find(|inner| holds(inner, &leaf.self_type_ptr()));
        let inner = inner.ok_or_else(|| ParquetError::General("it is not in its struct".into()))?;
        let (inner, hint) = narrow(Arc::clone(inner), leaf, stored)?;
        let group = Node::group_type_builder(node.name()).with_repetition(repetition).with_fields(vec![inner]);
        return Ok((Arc::new(group.build()?), field(DataType::Struct(vec![hint].into()))));
    }
    Ok(match stored {
        // Read as text, one value that is not UTF-8 would cost all the others.
        DataType::Utf8 | DataType::Binary => {
            let bytes = Node::primitive_type_builder(node.name(), Physical::BYTE_ARRAY).with_repetition(repetition);
            (Arc::new(bytes.build()?), field(DataType::BinaryView))
        }
        // In nanoseconds, the years before 1677 and after 2262 would wrap.
        _ if leaf.physical_type() == Physical::INT96 => {
            (Arc::clone(&node), field(DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()))))
        }
        stored => (Arc::clone(&node), field(stored)),
    })
}
