//! Respells a value in Avro's binary encoding as a JSON row of a stream's columns.
//!
//! The work and the text that a message may cause are bounded by its length, whatever counts it claims.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::schema::{Field, Id, Node, Schema};
use crate::decode::translate::JsonRows;
use crate::serdes::logical::write_decimal;
use crate::{Column, Type, text};

const DEPTH_MAX: usize = 100;
const TEXT_BYTES_MAX: usize = 64 << 20;
const CUT_SHORT: &str = "the message ends too soon for its schema";

type Result<T> = std::result::Result<T, String>;

/// What becomes of one value of the writer's.
enum Step {
    Skip(Id),
    /// As the member of this name, for a column of this type.
    Take(Id, String, Type),
    Record(Vec<Step>),
    Union(Vec<Step>),
}

/// How to read values of one schema into some columns.
pub(super) struct Reading {
    schema: Schema,
    step: Step,
}

impl Reading {
    /// A value that is not a record goes to the only column.
    pub fn new(schema: Schema, columns: &[Column]) -> Result<Self> {
        let is_record = schema.branches(&schema.root).iter().any(|&id| matches!(schema.nodes[id], Node::Record(_)));
        let step = match columns {
            _ if is_record => enter(&schema, schema.root, "", columns),
            [only] => Step::Take(schema.root, only.name.clone(), only.ty),
            _ => return Err("it is not of a record".into()),
        };
        Ok(Self { schema, step })
    }

    /// Appends the members of the row.
    pub fn read(&self, bytes: &[u8], rows: &mut JsonRows) -> Result<()> {
        let text_max = rows.text.len() + (bytes.len() * 256 + (32 << 10)).min(TEXT_BYTES_MAX);
        let values_left = bytes.len() * 16 + 4096;
        let mut walk = Walk { nodes: &self.schema.nodes, bytes, values_left, text_max, rows };
        walk.step(&self.step)?;
        match walk.bytes.len() {
            0 => Ok(()),
            left => Err(format!("the message goes on for {left} bytes after the end of its value")),
        }
    }
}

/// For a value whose fields' paths begin with `prefix`.
fn enter(schema: &Schema, id: Id, prefix: &str, columns: &[Column]) -> Step {
    match &schema.nodes[id] {
        Node::Record(fields) => {
            Step::Record(fields.iter().map(|field| field_step(schema, field, fields, prefix, columns)).collect())
        }
        Node::Union(branches) => Step::Union(branches.iter().map(|&id| enter(schema, id, prefix, columns)).collect()),
        Node::Map(_) if !prefix.is_empty() => Step::Take(id, prefix.trim_end_matches('.').into(), Type::String),
        _ => Step::Skip(id),
    }
}

fn field_step(schema: &Schema, field: &Field, siblings: &[Field], prefix: &str, columns: &[Column]) -> Step {
    let is_free = |alias: &&String| !siblings.iter().any(|other| other.name.eq_ignore_ascii_case(alias));
    for name in std::iter::once(&field.name).chain(field.aliases.iter().filter(is_free)) {
        let (path, inside) = (format!("{prefix}{name}").to_lowercase(), format!("{prefix}{name}.").to_lowercase());
        if let Some(column) = columns.iter().find(|column| column.name.to_lowercase() == path) {
            return Step::Take(field.node, path, column.ty);
        }
        if columns.iter().any(|column| column.name.to_lowercase().starts_with(&inside)) {
            return enter(schema, field.node, &inside, columns);
        }
    }
    Step::Skip(field.node)
}

struct Walk<'a> {
    nodes: &'a [Node],
    bytes: &'a [u8],
    values_left: usize,
    text_max: usize,
    rows: &'a mut JsonRows,
}

impl<'a> Walk<'a> {
    fn step(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Skip(id) => self.value(*id, None, 0),
            Step::Take(id, name, ty) => {
                self.rows.name(name);
                self.value(*id, Some(*ty), 0).map_err(|why| format!("column \"{name}\": {why}"))
            }
            Step::Record(steps) => steps.iter().try_for_each(|step| self.step(step)),
            Step::Union(steps) => {
                let step = self.one_of(steps)?;
                self.step(step)
            }
        }
    }

    /// Writes the value for a column of the type `ty`, or with none only passes it.
    fn value(&mut self, id: Id, ty: Option<Type>, depth: usize) -> Result<()> {
        if depth > DEPTH_MAX {
            return Err(format!("the value is nested more than {DEPTH_MAX} levels deep"));
        }
        if self.values_left == 0 || self.rows.text.len() > self.text_max {
            return Err("the message holds far more than its length allows".into());
        }
        self.values_left -= 1;
        let (nodes, inner) = (self.nodes, ty.map(|_| Type::String));
        match &nodes[id] {
            Node::Union(branches) => {
                let branch = *self.one_of(branches)?;
                self.value(branch, ty, depth + 1)
            }
            Node::Record(fields) => self.enclosed(*b"{}", ty, |walk| {
                fields.iter().try_for_each(|field| {
                    ty.inspect(|_| walk.rows.name(&field.name));
                    walk.value(field.node, inner, depth + 1)
                })
            }),
            Node::Map(values) => self.enclosed(*b"{}", ty, |walk| {
                walk.blocks(|walk| {
                    let key = walk.sized(None)?;
                    if ty.is_some() {
                        walk.rows.name(utf8(key)?);
                    }
                    walk.value(*values, inner, depth + 1)
                })
            }),
            Node::Array(items) => self.enclosed(*b"[]", ty, |walk| {
                walk.blocks(|walk| {
                    let text = &mut walk.rows.text;
                    text.extend(ty.filter(|_| text.last() != Some(&b'[')).map(|_| b','));
                    walk.value(*items, inner, depth + 1)
                })
            }),
            scalar => {
                let (number, bytes) = self.scalar(scalar)?;
                ty.map_or(Ok(()), |ty| write_scalar(scalar, number, bytes, ty, self.rows))
            }
        }
    }

    fn enclosed(&mut self, marks: [u8; 2], ty: Option<Type>, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.rows.text.extend(ty.map(|_| marks[0]));
        read(self)?;
        self.rows.text.extend(ty.map(|_| marks[1]));
        Ok(())
    }

    fn blocks(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            let count = long(&mut self.bytes)?;
            if count == 0 {
                return Ok(());
            }
            if count < 0 {
                // The block's size in bytes.
                long(&mut self.bytes)?;
            }
            (0..count.unsigned_abs()).try_for_each(|_| item(self))?;
        }
    }

    /// Its number or its bytes, whichever it has.
    fn scalar(&mut self, node: &Node) -> Result<(i64, &'a [u8])> {
        let size = match *node {
            Node::Int | Node::Long | Node::Count(_) | Node::Enum(_) => return Ok((long(&mut self.bytes)?, &[])),
            Node::Null => Some(0),
            Node::Boolean => Some(1),
            Node::Float => Some(4),
            Node::Double => Some(8),
            Node::Bytes(size) | Node::Uuid(size) | Node::Decimal { size, .. } => size,
            _ => None,
        };
        Ok((0, self.sized(size)?))
    }

    fn sized(&mut self, size: Option<usize>) -> Result<&'a [u8]> {
        sized(&mut self.bytes, size)
    }

    fn one_of<'b, T>(&mut self, choices: &'b [T]) -> Result<&'b T> {
        choice(choices, long(&mut self.bytes)?)
    }
}

fn write_scalar(node: &Node, number: i64, mut bytes: &[u8], ty: Type, rows: &mut JsonRows) -> Result<()> {
    let out = &mut rows.text;
    match (node, bytes) {
        (Node::Null, _) => out.extend_from_slice(b"null"),
        (Node::Boolean, &[flag @ (0 | 1)]) => text::write_boolean(flag == 1, out),
        (Node::Boolean, _) => return Err("a boolean is neither 0 nor 1".into()),
        (Node::Int | Node::Long, _) => text::write_long(number, out),
        (Node::Count(count), _) => count.write(number, ty, out)?,
        (Node::Float, &[a, b, c, d]) => {
            let value = f32::from_le_bytes([a, b, c, d]);
            match ty {
                Type::Double => float(value.is_finite(), out, |out| text::write_double(value.into(), out)),
                _ => float(value.is_finite(), out, |out| text::write_float(value, out)),
            }
        }
        (Node::Double, _) if let Ok(bits) = bytes.try_into() => {
            let value = f64::from_le_bytes(bits);
            float(value.is_finite(), out, |out| text::write_double(value, out));
        }
        (Node::Decimal { scale, .. }, _) => write_decimal(bytes, *scale as i64, out)?,
        (Node::BigDecimal, _) => write_decimal(sized(&mut bytes, None)?, long(&mut bytes)?, out)?,
        (Node::String, _) => rows.string(utf8(bytes)?),
        (Node::Enum(symbols), _) => rows.string(choice(symbols, number)?),
        (Node::Uuid(_), _) if let Ok(bits) = bytes.try_into() => {
            rows.string(&apache_avro::Uuid::from_bytes(bits).to_string());
        }
        _ => rows.string(&BASE64_STANDARD.encode(bytes)),
    }
    Ok(())
}

/// JSON has no numbers for NaN and the infinities.
fn float(is_finite: bool, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let quote = (!is_finite).then_some(b'"');
    out.extend(quote);
    write(out);
    out.extend(quote);
}

fn long(bytes: &mut &[u8]) -> Result<i64> {
    let mut zigzag = 0u64;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().ok_or(CUT_SHORT)?;
        zigzag |= u64::from(byte & 0x7F) << shift;
        if byte < if shift == 63 { 2 } else { 0x80 } {
            return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    Err("a number has more than 64 bits".into())
}

/// So many bytes, or as many as the length before them says.
fn sized<'a>(bytes: &mut &'a [u8], size: Option<usize>) -> Result<&'a [u8]> {
    let size = match size {
        Some(size) => size,
        None => long(bytes)?.try_into().map_err(|_| "a length is negative")?,
    };
    Ok(bytes.split_off(..size).ok_or(CUT_SHORT)?)
}

fn choice<T>(choices: &[T], index: i64) -> Result<&T> {
    let found = usize::try_from(index).ok().and_then(|index| choices.get(index));
    found.ok_or_else(|| format!("a union or an enum has no choice {index}"))
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| "a string is not valid UTF-8".into())
}
