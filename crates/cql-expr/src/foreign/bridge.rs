//! Carries values between our types and the wider choice of Arrow types that DataFusion uses.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMillisecondType;
use arrow_array::{ArrayRef, BinaryArray, StringViewArray};
use arrow_cast::{CastOptions, can_cast_types, cast_with_options};
use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use datafusion_common::{DataFusionError, ScalarValue};
use datafusion_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use downpour_formats::{Type, Zone};

use crate::Expr;
use crate::constant::Role;
use crate::describe::Form;
use crate::expr::Kind;

/// The functions whose bytes we show in hexadecimal.
const DIGESTS: &[&str] = &["digest", "sha224", "sha256", "sha384", "sha512"];

/// The arguments of one call, and how to hand them over.
pub(super) struct Bridge {
    /// The types that DataFusion is given.
    pub fields: Vec<FieldRef>,
    /// The arguments that are constant, in those types.
    pub constants: Vec<Option<ScalarValue>>,
    /// The zone, as Arrow names it, unless it is UTC.
    pub zone_name: Option<Arc<str>>,
    /// Whether the first argument is the hexadecimal text of the bytes that are meant.
    takes_digest: bool,
}

impl Bridge {
    /// Fits arguments to a function. They are converted by our casts as far as those go, so that numbers
    /// and times read and print as they do elsewhere. A bare DECIMAL, which Arrow lacks, goes as `bare`.
    pub fn new(function: &impl UDFCoercionExt, args: &mut [Expr], bare: Type, zone: &Zone) -> Result<Bridge, String> {
        let takes_digest = function.name() == "encode" && args.first().is_some_and(is_digest);
        let mut bridge = Bridge { fields: Vec::new(), constants: Vec::new(), zone_name: zone_name(zone), takes_digest };
        let wanted = bridge.coerce(function, args, bare)?;
        for (arg, field) in args.iter_mut().zip(&wanted) {
            let ours = match field.data_type() {
                DataType::Interval(_) | DataType::Null => None,
                _ if arg.is_untyped() || is_plain(field.data_type()) => our_type(field.data_type()),
                _ => None,
            };
            let to = ours.unwrap_or(if arg.ty == Type::AnyDecimal { bare } else { arg.ty });
            if (ours.is_some() || to != arg.ty)
                && let Some(converted) = arg.clone().cast(to, zone)
            {
                *arg = converted;
            }
        }
        bridge.fields = bridge.coerce(function, args, bare)?;
        let constants = args.iter().enumerate().map(|(index, arg)| bridge.constant(index, arg));
        bridge.constants = constants.collect::<Result<_, _>>()?;
        Ok(bridge)
    }

    fn coerce(&self, function: &impl UDFCoercionExt, args: &[Expr], bare: Type) -> Result<Vec<FieldRef>, String> {
        let offered = args.iter().enumerate().map(|(index, arg)| match (arg.role(), arg.ty) {
            _ if index == 0 && self.takes_digest => DataType::Binary,
            (Role::UntypedNull, _) => DataType::Null,
            (Role::Interval(millis), _) => interval(millis).data_type(),
            (_, Type::Timestamp) => self.timestamp(),
            (_, Type::AnyDecimal) => bare.arrow(),
            (_, ty) => ty.arrow(),
        });
        let offered: Vec<FieldRef> = offered.enumerate().map(|(index, ty)| field(index, ty)).collect();
        fields_with_udf(&offered, function).map_err(|_| refusal(function.name(), args))
    }

    fn constant(&self, index: usize, arg: &Expr) -> Result<Option<ScalarValue>, String> {
        let array = match (arg.role(), arg.constant()) {
            (Role::Interval(millis), _) => interval(millis).to_array().map_err(reason)?,
            (_, Some(array)) => array,
            (_, None) => return Ok(None),
        };
        ScalarValue::try_from_array(&self.send(index, &array)?, 0).map(Some).map_err(reason)
    }

    fn timestamp(&self) -> DataType {
        DataType::Timestamp(TimeUnit::Millisecond, self.zone_name.clone())
    }

    /// An argument in the type that DataFusion wants.
    pub fn send(&self, index: usize, array: &ArrayRef) -> Result<ArrayRef, String> {
        let wanted = self.fields[index].data_type();
        if *wanted == DataType::Null {
            return Ok(arrow_array::new_null_array(wanted, array.len()));
        }
        if index == 0 && self.takes_digest {
            let bytes: BinaryArray = array.as_string_view().iter().map(|text| text.map(from_hex)).collect();
            return convert(&(Arc::new(bytes) as ArrayRef), wanted);
        }
        convert(&in_zone(array, self.zone_name.clone()), wanted)
    }

    /// A result of the function `name`, in our type for it.
    pub fn receive(&self, name: &str, array: &ArrayRef, ty: Type) -> Result<ArrayRef, String> {
        if DIGESTS.contains(&name) {
            let bytes = convert(array, &DataType::Binary)?;
            let texts = bytes.as_binary::<i32>().iter().map(|bytes| bytes.map(to_hex));
            return Ok(Arc::new(texts.collect::<StringViewArray>()));
        }
        match ty {
            // A result with no zone is a reading of the local clock.
            Type::Timestamp => Ok(in_zone(&convert(array, &self.timestamp())?, None)),
            _ => convert(array, &ty.arrow()),
        }
    }
}

pub(super) fn field(index: usize, ty: DataType) -> FieldRef {
    Arc::new(Field::new(format!("c{index}"), ty, true))
}

fn interval(millis: i64) -> ScalarValue {
    const DAY: i64 = crate::cast::DAY_MILLIS;
    ScalarValue::new_interval_mdn(0, (millis / DAY) as i32, millis % DAY * 1_000_000)
}

fn is_digest(expr: &Expr) -> bool {
    matches!(&expr.kind, Kind::Apply(operation, _)
        if matches!(&operation.form, Form::Function(name) if DIGESTS.contains(&name.as_str())))
}

/// Digests are not folded, so that `encode` can tell them from text.
pub(super) fn must_stay_a_call(name: &str) -> bool {
    DIGESTS.contains(&name)
}

fn to_hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

fn from_hex(text: &str) -> Vec<u8> {
    (0..text.len() / 2).filter_map(|at| u8::from_str_radix(text.get(2 * at..2 * at + 2)?, 16).ok()).collect()
}

fn zone_name(zone: &Zone) -> Option<Arc<str>> {
    (zone.fixed_offset_millis() != Some(0)).then(|| match zone.time_zone().iana_name() {
        Some(name) => name.into(),
        None => zone.to_string().trim_start_matches("GMT").into(),
    })
}

/// The same instants under another zone's name; any other array as it is.
fn in_zone(array: &ArrayRef, zone_name: Option<Arc<str>>) -> ArrayRef {
    match array.as_primitive_opt::<TimestampMillisecondType>() {
        Some(instants) => Arc::new(instants.clone().with_timezone_opt(zone_name)),
        None => array.clone(),
    }
}

fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(|error| error.to_string())
}

/// Whether [`our_type`] holds such values as they are, rather than their text.
fn is_plain(ty: &DataType) -> bool {
    ty.is_string() || our_type(ty).is_some_and(|ours| ours != Type::String)
}

/// The type that holds values of an Arrow type. Lists, bytes and the like are held as their text.
pub(super) fn our_type(ty: &DataType) -> Option<Type> {
    Type::from_arrow(ty).or(match ty {
        DataType::Int8 | DataType::Int16 | DataType::UInt8 | DataType::UInt16 => Some(Type::Int),
        DataType::UInt32 | DataType::UInt64 => Some(Type::Long),
        DataType::Float16 => Some(Type::Float),
        DataType::Decimal32(..) | DataType::Decimal64(..) | DataType::Decimal256(..) => Some(Type::Double),
        DataType::Date64 => Some(Type::Date),
        DataType::Time32(_) | DataType::Time64(_) => Some(Type::Time),
        DataType::Timestamp(..) => Some(Type::Timestamp),
        _ => can_cast_types(ty, &DataType::Utf8View).then_some(Type::String),
    })
}

pub(super) fn refusal(name: &str, args: &[Expr]) -> String {
    let types: Vec<String> = args.iter().map(|arg| arg.ty.to_string()).collect();
    format!("{name} does not take ({})", types.join(", "))
}

/// DataFusion's message, without the name of its category or its request for a bug report.
pub(super) fn reason(error: DataFusionError) -> String {
    let message = error.find_root().message();
    message.split("\nThis issue was likely").next().unwrap_or("").split_whitespace().collect::<Vec<_>>().join(" ")
}
