//! A packed value without its type, for showing it and for taking it apart into fields.

use std::fmt;

use downpour_formats::text::{write_double, write_float};

use super::read::{Reader, Token};
use super::{END, LIST, Misfit, STRUCT, TUPLE, VARIANT};

pub enum Value<'a> {
    None,
    Some(Box<Value<'a>>),
    Unit,
    Boolean(bool),
    Integer(i128),
    Float(f32),
    Double(f64),
    Decimal(String),
    Text(&'a str),
    List(Vec<Value<'a>>),
    Tuple(Vec<Value<'a>>),
    Map(Vec<(Value<'a>, Value<'a>)>),
    Struct(Vec<(Value<'a>, Value<'a>)>),
    Variant(Vec<(Value<'a>, Value<'a>)>),
}

impl<'a> Value<'a> {
    pub fn of(bytes: &'a [u8]) -> Self {
        Self::read(&mut Reader::new(bytes)).unwrap_or(Self::Text("(a value that cannot be serialized)"))
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, Misfit> {
        Ok(match reader.token()? {
            Token::None => Self::None,
            Token::Some => Self::Some(Box::new(Self::read(reader)?)),
            Token::Unit => Self::Unit,
            Token::Boolean(value) => Self::Boolean(value),
            Token::Positive(value) => value.try_into().map_or_else(|_| Self::Decimal(value.to_string()), Self::Integer),
            Token::Negative(value) => Self::Integer(value),
            Token::Float(value) => Self::Float(value),
            Token::Double(value) => Self::Double(value),
            Token::Text(text) => Self::Text(text),
            Token::Bytes(bytes) => Self::List(bytes.iter().map(|&byte| Self::Integer(byte.into())).collect()),
            Token::Decimal(text) | Token::Digits(text) => Self::Decimal(text.into()),
            Token::Open(tag @ (LIST | TUPLE)) => {
                let mut members = Vec::new();
                while !reader.passes(END) {
                    members.push(Self::read(reader)?);
                }
                if tag == LIST { Self::List(members) } else { Self::Tuple(members) }
            }
            Token::Open(tag) => {
                let mut members = Vec::new();
                while !reader.passes(END) {
                    members.push((Self::read(reader)?, Self::read(reader)?));
                }
                match tag {
                    STRUCT => Self::Struct(members),
                    VARIANT => Self::Variant(members),
                    _ => Self::Map(members),
                }
            }
        })
    }

    /// The fields of the flat tuple that this stands for, each with its name if it has one. Tuples and structs are
    /// opened at any depth, `()` has no field, and `Some` is left out.
    pub fn fields(self) -> Vec<(Option<&'a str>, Self)> {
        let mut fields = Vec::new();
        self.flatten(None, &mut fields);
        fields
    }

    fn flatten(self, name: Option<&'a str>, fields: &mut Vec<(Option<&'a str>, Self)>) {
        match self {
            Self::Unit => {}
            Self::Tuple(members) => members.into_iter().for_each(|member| member.flatten(None, fields)),
            Self::Struct(members) => {
                for (name, member) in members {
                    member.flatten(if let Self::Text(name) = name { Some(name) } else { None }, fields);
                }
            }
            Self::Some(value) => fields.push((name, *value)),
            value => fields.push((name, value)),
        }
    }
}

fn joined<T>(
    f: &mut fmt::Formatter<'_>,
    [open, between, close]: [&str; 3],
    members: &[T],
    show: impl Fn(&mut fmt::Formatter<'_>, &T) -> fmt::Result,
) -> fmt::Result {
    f.write_str(open)?;
    for (index, member) in members.iter().enumerate() {
        f.write_str(if index > 0 { between } else { "" })?;
        show(f, member)?;
    }
    f.write_str(close)
}

/// As Scala shows tuples, options and numbers.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = Vec::new();
        match self {
            Self::None => return f.write_str("None"),
            Self::Some(value) => return write!(f, "Some({value})"),
            Self::Unit => return f.write_str("()"),
            Self::Boolean(value) => return value.fmt(f),
            Self::Integer(value) => return value.fmt(f),
            Self::Decimal(text) => return f.write_str(text),
            Self::Text(text) => return f.write_str(text),
            Self::List(members) => return joined(f, ["[", ", ", "]"], members, |f, member| member.fmt(f)),
            Self::Tuple(members) => return joined(f, ["(", ",", ")"], members, |f, member| member.fmt(f)),
            Self::Map(members) | Self::Struct(members) => {
                return joined(f, ["{", ", ", "}"], members, |f, (name, value)| write!(f, "{name}: {value}"));
            }
            Self::Variant(members) => {
                return joined(f, [""; 3], members, |f, (name, value)| match value {
                    Self::Tuple(_) | Self::Struct(_) => write!(f, "{name}{value}"),
                    _ => write!(f, "{name}({value})"),
                });
            }
            Self::Float(value) => write_float(*value, &mut digits),
            Self::Double(value) => write_double(*value, &mut digits),
        }
        f.write_str(&String::from_utf8_lossy(&digits))
    }
}
