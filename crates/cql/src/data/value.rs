//! Single values and their order.

use std::cmp::Ordering;

use downpour_cql_expr::compare_strings;
use downpour_formats::{Decimal, Type};

/// A value that is not NULL. Its column's type says what it means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// INT, LONG, BOOLEAN (0 or 1), the digits of a `DECIMAL(p, s)`, DATE (days since 1970), TIME (seconds since
    /// midnight) or TIMESTAMP (milliseconds since 1970).
    Integer(i128),
    /// FLOAT or DOUBLE.
    Float(f64),
    /// A bare DECIMAL.
    Decimal(Decimal),
    /// STRING.
    Text(&'a str),
}

impl Value<'_> {
    /// Whether a column of type `ty` can hold it.
    #[inline]
    pub fn fits(self, ty: Type) -> bool {
        match (self, ty) {
            (Value::Integer(value), Type::Boolean) => value == 0 || value == 1,
            (Value::Integer(value), Type::Time) => (0..86_400).contains(&value),
            (Value::Integer(value), Type::Int | Type::Date) => i32::try_from(value).is_ok(),
            (Value::Integer(value), Type::Long | Type::Timestamp) => i64::try_from(value).is_ok(),
            (Value::Integer(unscaled), Type::Decimal { precision, .. }) => {
                Decimal { unscaled, scale: 0 }.fits(precision)
            }
            (Value::Decimal(value), Type::AnyDecimal) => value.fits(Decimal::DIGITS),
            (Value::Float(_), Type::Float | Type::Double) | (Value::Text(_), Type::String) => true,
            _ => false,
        }
    }

    /// The one value that stands for all those equal to this.
    #[inline]
    pub(crate) fn canonical(self) -> Self {
        match self {
            Value::Float(value) => Value::Float(if value.is_nan() { f64::NAN } else { value + 0.0 }),
            Value::Decimal(value) => {
                let shortest = value.normalized();
                Value::Decimal(shortest.rescale(shortest.scale.max(0)).unwrap_or(shortest))
            }
            other => other,
        }
    }
}

/// Orders two values of one type, with NULL lowest and NaN highest.
#[inline]
pub fn compare(a: Option<Value>, b: Option<Value>) -> Ordering {
    match (a, b) {
        (Some(Value::Integer(a)), Some(Value::Integer(b))) => a.cmp(&b),
        (Some(Value::Float(a)), Some(Value::Float(b))) => {
            a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
        }
        (Some(Value::Decimal(a)), Some(Value::Decimal(b))) => a.compare(b),
        (Some(Value::Text(a)), Some(Value::Text(b))) => compare_strings(a.as_bytes(), b.as_bytes()),
        _ => a.is_some().cmp(&b.is_some()),
    }
}

/// A value that outlives its batch. Equal numbers that print differently are told apart, so that the least or
/// greatest of a set does not depend on the order in which its members came.
#[derive(Clone, Debug)]
pub enum Owned {
    Integer(i64),
    Float(f64),
    Decimal(i64, i16),
    Text(Box<str>),
    /// A number of over 64 bits, which would double the size of all the others.
    Wide(Box<Value<'static>>),
}

impl Owned {
    #[inline]
    pub fn new(value: Value) -> Self {
        let wide = |value| Self::Wide(Box::new(value));
        match value {
            Value::Integer(value) => i64::try_from(value).map_or_else(|_| wide(Value::Integer(value)), Self::Integer),
            Value::Float(value) => Self::Float(value),
            Value::Decimal(value) => i64::try_from(value.unscaled)
                .map_or_else(|_| wide(Value::Decimal(value)), |unscaled| Self::Decimal(unscaled, value.scale)),
            Value::Text(text) => Self::Text(text.into()),
        }
    }

    #[inline]
    pub fn get(&self) -> Value<'_> {
        match *self {
            Self::Integer(value) => Value::Integer(value.into()),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(unscaled, scale) => Value::Decimal(Decimal { unscaled: unscaled.into(), scale }),
            Self::Text(ref text) => Value::Text(text),
            Self::Wide(ref value) => **value,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len().next_multiple_of(16),
            Self::Wide(_) => size_of::<Value>(),
            _ => 0,
        }
    }

    #[inline(always)]
    pub fn order(&self, other: Value) -> Ordering {
        match (self, other) {
            (&Self::Integer(a), Value::Integer(b)) => i128::from(a).cmp(&b),
            _ => self.order_other(other),
        }
    }

    fn order_other(&self, other: Value) -> Ordering {
        compare(Some(self.get()), Some(other)).then_with(|| match (self.get(), other) {
            (Value::Decimal(a), Value::Decimal(b)) => a.scale.cmp(&b.scale),
            (Value::Float(a), Value::Float(b)) if a == 0.0 => a.total_cmp(&b),
            _ => Ordering::Equal,
        })
    }
}

impl Ord for Owned {
    fn cmp(&self, other: &Self) -> Ordering {
        self.order(other.get())
    }
}

impl PartialOrd for Owned {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Owned {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Owned {}
