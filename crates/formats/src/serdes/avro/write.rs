//! Writes rows in Avro's binary encoding, by a given schema or by one made from the columns.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, Time32SecondType,
    TimestampMillisecondType,
};
use arrow_array::{Array, ArrayRef};
use serde_json::json;

use super::schema::{Field, Id, Node, Schema};
use crate::decode::excerpt;
use crate::serdes::logical::{Count, MILLIS};
use crate::serdes::names;
use crate::{Column, Decimal, TextWriter, Type, Zone};

/// A record with a field for each column, which may be null.
pub(super) fn schema_of(columns: &[Column]) -> String {
    let field = |column: &Column| {
        let ty = match column.ty {
            Type::Boolean => json!("boolean"),
            Type::Int => json!("int"),
            Type::Long => json!("long"),
            Type::Float => json!("float"),
            Type::Double => json!("double"),
            Type::Decimal { precision, scale } => {
                json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            Type::AnyDecimal | Type::String => json!("string"),
            Type::Date => json!({"type": "int", "logicalType": "date"}),
            Type::Time => json!({"type": "int", "logicalType": "time-millis"}),
            Type::Timestamp => json!({"type": "long", "logicalType": "timestamp-millis"}),
        };
        json!({"name": column.name, "type": ["null", ty], "default": null})
    };
    let fields = Vec::from_iter(columns.iter().map(field));
    json!({"type": "record", "name": "Row", "namespace": "downpour", "fields": fields}).to_string()
}

enum Step {
    /// Chooses a union's branch that is always the same.
    Branch(usize),
    /// With the branches for a value and for NULL, if it is a union and has them.
    Column { index: usize, node: Id, branch: Option<usize>, null: Option<usize> },
}

/// How to write some columns as values of one schema.
pub(super) struct Writing {
    schema: Schema,
    steps: Vec<Step>,
    columns: Vec<Column>,
    zone: Zone,
}

impl Writing {
    pub fn new(schema: Schema, columns: &[Column], zone: &Zone) -> Result<Self, String> {
        let mut steps = Vec::new();
        match (&schema.nodes[schema.root], columns) {
            (Node::Record(fields), _) => plan_record(&schema, fields, "", columns, &mut steps)?,
            (_, [_]) => steps.push(plan_column(&schema, schema.root, 0, columns)?),
            _ => return Err("it is not of a record".into()),
        }
        let is_written =
            |wanted| steps.iter().any(|step| matches!(step, Step::Column { index, .. } if *index == wanted));
        match (0..columns.len()).find(|&index| !is_written(index)) {
            Some(index) => Err(format!("it has no field for the column \"{}\"", columns[index].name)),
            None => Ok(Self { schema, steps, columns: columns.to_vec(), zone: zone.clone() }),
        }
    }

    pub fn write(&self, arrays: &[ArrayRef], row: usize, out: &mut Vec<u8>) -> Result<(), String> {
        self.steps.iter().try_for_each(|step| match *step {
            Step::Branch(branch) => {
                long(branch as i64, out);
                Ok(())
            }
            Step::Column { index, node, branch, null } => {
                let (Column { name, ty }, array) = (&self.columns[index], &arrays[index]);
                if array.is_null(row) {
                    long(
                        null.ok_or_else(|| format!("column \"{name}\" is NULL, which its field cannot be"))? as i64,
                        out,
                    );
                    return Ok(());
                }
                branch.inspect(|&branch| long(branch as i64, out));
                self.value(&self.schema.nodes[node], array, *ty, row, out).ok_or_else(|| {
                    format!("column \"{name}\": {} does not fit its field", excerpt(&self.text(array, *ty, row)))
                })
            }
        })
    }

    fn text(&self, array: &ArrayRef, ty: Type, row: usize) -> Vec<u8> {
        crate::text::collect(|out| TextWriter::new(array, ty, &self.zone).write(row, out))
    }

    fn value(&self, node: &Node, array: &ArrayRef, ty: Type, row: usize, out: &mut Vec<u8>) -> Option<()> {
        let whole = || match ty {
            Type::Int => array.as_primitive::<Int32Type>().value(row).into(),
            Type::Date => array.as_primitive::<Date32Type>().value(row).into(),
            Type::Time => array.as_primitive::<Time32SecondType>().value(row).into(),
            Type::Timestamp => array.as_primitive::<TimestampMillisecondType>().value(row),
            _ => array.as_primitive::<Int64Type>().value(row),
        };
        let float = || array.as_primitive::<Float32Type>().value(row);
        let decimal = || match ty {
            Type::AnyDecimal => Decimal::from_bytes(array.as_fixed_size_binary().value(row)),
            Type::Decimal { scale, .. } => {
                Decimal { unscaled: array.as_primitive::<Decimal128Type>().value(row), scale: scale.into() }
            }
            _ => whole().into(),
        };
        match (node, ty) {
            (Node::Boolean, _) => out.push(array.as_boolean().value(row).into()),
            (Node::Int, _) => long(i32::try_from(whole()).ok()?.into(), out),
            (Node::Float, _) => out.extend(float().to_le_bytes()),
            (Node::Double, Type::Float) => out.extend(f64::from(float()).to_le_bytes()),
            (Node::Double, _) => out.extend(array.as_primitive::<Float64Type>().value(row).to_le_bytes()),
            (Node::String, Type::String) => sized(array.as_string_view().value(row).as_bytes(), out),
            (Node::String, _) => sized(&self.text(array, ty, row), out),
            (Node::Enum(symbols), _) => {
                long(symbols.iter().position(|symbol| symbol == array.as_string_view().value(row))? as i64, out);
            }
            (&Node::Decimal { size, precision, scale }, _) => {
                let unscaled = decimal().to_fixed(precision.min(38) as u8, scale.try_into().ok()?)?;
                match size {
                    None => sized(&twos_complement(unscaled), out),
                    Some(size) => {
                        let digits = twos_complement(unscaled);
                        out.resize(out.len() + size.checked_sub(digits.len())?, if unscaled < 0 { 0xFF } else { 0 });
                        out.extend(digits);
                    }
                }
            }
            (Node::BigDecimal, _) => {
                let (decimal, mut both) = (decimal(), Vec::new());
                sized(&twos_complement(decimal.unscaled), &mut both);
                long(decimal.scale.into(), &mut both);
                sized(&both, out);
            }
            (Node::Count(Count::Time(unit)), Type::Time) => long(whole() * unit, out),
            (Node::Count(Count::Instant(unit)), Type::Timestamp) => long(whole().checked_mul(unit / MILLIS)?, out),
            (Node::Count(Count::Local(unit)), Type::Timestamp) => {
                long(whole().checked_add(self.zone.offset_millis_at(whole()))?.checked_mul(unit / MILLIS)?, out);
            }
            _ => long(whole(), out),
        }
        Some(())
    }
}

/// Whether values of the type can go in such a field, other than as their text.
fn suits(ty: Type, node: &Node) -> bool {
    matches!(
        (ty, node),
        (Type::Boolean, Node::Boolean)
            | (Type::Int | Type::Long, Node::Int | Node::Long)
            | (Type::Float, Node::Float)
            | (Type::Float | Type::Double, Node::Double)
            | (
                Type::Int | Type::Long | Type::Decimal { .. } | Type::AnyDecimal,
                Node::Decimal { .. } | Node::BigDecimal
            )
            | (Type::String, Node::String | Node::Enum(_))
            | (Type::Date, Node::Count(Count::Date))
            | (Type::Time, Node::Count(Count::Time(_)))
            | (Type::Timestamp, Node::Long)
            | (Type::Timestamp | Type::Long, Node::Count(Count::Instant(_) | Count::Local(_)))
    )
}

/// The first of a field's types that is `wanted`, and its branch if the field is a union.
fn find(schema: &Schema, id: Id, wanted: impl Fn(&Node) -> bool) -> Option<(Id, Option<usize>)> {
    let (branch, &node) = schema.branches(&id).iter().enumerate().find(|&(_, &node)| wanted(&schema.nodes[node]))?;
    Some((node, (node != id).then_some(branch)))
}

fn null_branch(schema: &Schema, id: Id) -> Option<usize> {
    find(schema, id, |node| matches!(node, Node::Null))?.1
}

fn plan_column(schema: &Schema, id: Id, index: usize, columns: &[Column]) -> Result<Step, String> {
    let Column { name, ty } = &columns[index];
    let widest = find(schema, id, |node| matches!((ty, node), (Type::Long, Node::Long) | (Type::String, Node::String)));
    let (node, branch) = widest
        .or_else(|| find(schema, id, |node| suits(*ty, node)))
        .or_else(|| find(schema, id, |node| matches!(node, Node::String)))
        .ok_or_else(|| format!("its field \"{name}\" cannot hold the type {ty}"))?;
    Ok(Step::Column { index, node, branch, null: null_branch(schema, id) })
}

fn plan_record(
    schema: &Schema,
    fields: &[Field],
    prefix: &str,
    columns: &[Column],
    steps: &mut Vec<Step>,
) -> Result<(), String> {
    for Field { name, node: id, .. } in fields {
        let (path, inside) = (format!("{prefix}{name}"), format!("{prefix}{name}.").to_lowercase());
        if let Some(index) = columns.iter().position(|column| names(column, &path)) {
            steps.push(plan_column(schema, *id, index, columns)?);
        } else if columns.iter().any(|column| column.name.to_lowercase().starts_with(&inside))
            && let Some((record, branch)) = find(schema, *id, |node| matches!(node, Node::Record(_)))
            && let Node::Record(fields) = &schema.nodes[record]
        {
            steps.extend(branch.map(Step::Branch));
            plan_record(schema, fields, &inside, columns, steps)?;
        } else {
            let unfilled = || format!("its field \"{path}\" has no column and cannot be null");
            steps.push(Step::Branch(null_branch(schema, *id).ok_or_else(unfilled)?));
        }
    }
    Ok(())
}

fn long(value: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

fn sized(bytes: &[u8], out: &mut Vec<u8>) {
    long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// Big-endian, in as few bytes as keep the sign.
fn twos_complement(value: i128) -> Vec<u8> {
    let sign_bits = if value < 0 { value.leading_ones() } else { value.leading_zeros() };
    value.to_be_bytes()[(sign_bits as usize - 1) / 8..].to_vec()
}
