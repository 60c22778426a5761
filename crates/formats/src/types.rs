//! Column types and the Arrow types that hold them.

use std::fmt;

use arrow_schema::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::Decimal;

/// The type of a column. Any value may be NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// True or false.
    Boolean,
    /// A signed 32-bit integer.
    Int,
    /// A signed 64-bit integer.
    Long,
    /// A 32-bit IEEE 754 number.
    Float,
    /// A 64-bit IEEE 754 number.
    Double,
    /// `DECIMAL(p, s)`: one scale for the whole column.
    Decimal {
        /// Digits in all, from 1 to 38.
        precision: u8,
        /// Digits after the point, at most `precision`.
        scale: u8,
    },
    /// Bare `DECIMAL`: a scale for each value, held as [`Decimal::to_bytes`].
    AnyDecimal,
    /// Unicode text.
    String,
    /// Days since 1970-01-01.
    Date,
    /// Seconds since midnight.
    Time,
    /// Milliseconds since the epoch.
    Timestamp,
}

impl Type {
    /// The Arrow type of an array of such values.
    pub fn arrow(self) -> DataType {
        match self {
            Type::Boolean => DataType::Boolean,
            Type::Int => DataType::Int32,
            Type::Long => DataType::Int64,
            Type::Float => DataType::Float32,
            Type::Double => DataType::Float64,
            Type::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
            Type::AnyDecimal => DataType::FixedSizeBinary(Decimal::BYTES as i32),
            Type::String => DataType::Utf8View,
            Type::Date => DataType::Date32,
            Type::Time => DataType::Time32(TimeUnit::Second),
            Type::Timestamp => DataType::Timestamp(TimeUnit::Millisecond, None),
        }
    }

    /// The exact inverse of [`Type::arrow`]: any other Arrow type needs a cast first.
    pub fn from_arrow(data_type: &DataType) -> Option<Type> {
        Some(match *data_type {
            DataType::Boolean => Type::Boolean,
            DataType::Int32 => Type::Int,
            DataType::Int64 => Type::Long,
            DataType::Float32 => Type::Float,
            DataType::Float64 => Type::Double,
            DataType::Decimal128(precision, scale) => Type::Decimal { precision, scale: scale.try_into().ok()? },
            DataType::FixedSizeBinary(width) if width == Decimal::BYTES as i32 => Type::AnyDecimal,
            DataType::Utf8View => Type::String,
            DataType::Date32 => Type::Date,
            DataType::Time32(TimeUnit::Second) => Type::Time,
            DataType::Timestamp(TimeUnit::Millisecond, None) => Type::Timestamp,
            _ => return None,
        })
    }

    /// Whether arithmetic applies to it.
    pub fn is_number(self) -> bool {
        matches!(self, Type::Int | Type::Long | Type::Float | Type::Double | Type::Decimal { .. } | Type::AnyDecimal)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Type::Boolean => "BOOLEAN",
            Type::Int => "INT",
            Type::Long => "LONG",
            Type::Float => "FLOAT",
            Type::Double => "DOUBLE",
            Type::Decimal { precision, scale } => return f.pad(&format!("DECIMAL({precision}, {scale})")),
            Type::AnyDecimal => "DECIMAL",
            Type::String => "STRING",
            Type::Date => "DATE",
            Type::Time => "TIME",
            Type::Timestamp => "TIMESTAMP",
        })
    }
}

/// A named column of a stream.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    /// The name as declared.
    pub name: String,
    /// The type of its values.
    pub ty: Type,
}

impl Column {
    /// A column of this name and type.
    pub fn new(name: impl Into<String>, ty: Type) -> Column {
        Column { name: name.into(), ty }
    }
}
