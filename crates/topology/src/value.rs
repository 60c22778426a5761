//! What tuples hold.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use compact_str::CompactString;
use smallvec::SmallVec;

/// One field of a tuple. With serde it reads and writes as the JSON that it resembles.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A floating-point number.
    Float(f64),
    /// The digits of a JSON number that must not pass through a float.
    Decimal(Arc<str>),
    /// A string.
    Text(Text),
    /// Raw bytes. In JSON they are an array of numbers.
    Bytes(Arc<[u8]>),
    /// A list.
    List(Arc<[Value]>),
    /// An object.
    Map(Arc<BTreeMap<String, Value>>),
}

/// A string that needs no allocation up to 24 bytes, which also makes it a quick key for a map.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(CompactString);

impl Deref for Text {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Display for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The values of one tuple, usually made by [`values!`](crate::values). Up to two need no allocation.
#[derive(Clone, Default, PartialEq)]
pub struct Values(SmallVec<[Value; 2]>);

/// Makes [`Values`] from anything that converts into a [`Value`].
///
/// ```
/// # use downpour_topology::values;
/// assert_eq!(values!["rain", 3, None::<f64>].to_string(), r#"["rain",3,null]"#);
/// ```
#[macro_export]
macro_rules! values {
    ($($value:expr),* $(,)?) => {
        $crate::Values::from([$($crate::Value::from($value)),*])
    };
}

impl Deref for Values {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        &self.0
    }
}

impl<const N: usize> From<[Value; N]> for Values {
    #[inline]
    fn from(values: [Value; N]) -> Self {
        if N > 2 {
            return Vec::from(values).into();
        }
        let mut values = values.into_iter();
        let pair = [values.next().unwrap_or_default(), values.next().unwrap_or_default()];
        Self(SmallVec::from_buf_and_len(pair, N))
    }
}

impl From<Vec<Value>> for Values {
    fn from(values: Vec<Value>) -> Self {
        Self(values.into())
    }
}

impl From<&[Value]> for Values {
    fn from(values: &[Value]) -> Self {
        Self(values.into())
    }
}

impl<T: Into<Value>> FromIterator<T> for Values {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self(values.into_iter().map(Into::into).collect())
    }
}

/// As a JSON array.
impl fmt::Display for Values {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(&**self).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Values {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Text as it is, and anything else as JSON.
impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => formatter.pad(text),
            other => formatter.pad(&serde_json::to_string(other).map_err(|_| fmt::Error)?),
        }
    }
}

impl Value {
    /// Roughly the memory that it holds outside itself.
    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        match self {
            Self::Null | Self::Bool(_) | Self::Int(_) | Self::Float(_) => 0,
            Self::Text(text) => text.len(),
            Self::Decimal(digits) => digits.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(items) => weigh(items.iter()),
            Self::Map(entries) => weigh(entries.values()) + entries.keys().map(String::len).sum::<usize>(),
        }
    }
}

fn weigh<'a>(values: impl Iterator<Item = &'a Value>) -> usize {
    values.map(|value| size_of::<Value>() + value.heap_bytes()).sum()
}

macro_rules! into_value {
    ($($from:ty: $name:ident => $value:expr;)*) => {$(
        impl From<$from> for Value {
            #[inline]
            fn from($name: $from) -> Self {
                $value
            }
        }
    )*};
}

into_value! {
    bool: value => Self::Bool(value);
    i32: number => Self::Int(number.into());
    u32: number => Self::Int(number.into());
    i64: number => Self::Int(number);
    u64: number => i64::try_from(number).map_or_else(|_| Self::Decimal(number.to_string().into()), Self::Int);
    usize: number => (number as u64).into();
    f64: number => Self::Float(number);
    &str: text => Self::Text(Text(text.into()));
    &String: text => text.as_str().into();
    String: text => Self::Text(Text(text.into()));
    &Text: text => Self::Text(text.clone());
    &[u8]: bytes => Self::Bytes(bytes.into());
    &Value: value => value.clone();
    BTreeMap<String, Value>: entries => Self::Map(Arc::new(entries));
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// A type that [`Tuple::get`](crate::Tuple::get) can read a field as.
pub trait FromValue<'a>: Sized {
    /// `None` if the value is of another kind, or does not fit.
    fn from_value(value: &'a Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($to:ty: $($pattern:pat => $result:expr),+;)*) => {$(
        impl<'a> FromValue<'a> for $to {
            #[inline]
            fn from_value(value: &'a Value) -> Option<Self> {
                match value {
                    $($pattern => $result,)+
                    _ => None,
                }
            }
        }
    )*};
}

from_value! {
    bool: Value::Bool(value) => Some(*value);
    i32: Value::Int(number) => (*number).try_into().ok();
    u32: Value::Int(number) => (*number).try_into().ok();
    i64: Value::Int(number) => Some(*number);
    u64: Value::Int(number) => (*number).try_into().ok(), Value::Decimal(digits) => digits.parse().ok();
    usize: Value::Int(number) => (*number).try_into().ok();
    f64: Value::Float(number) => Some(*number), Value::Int(number) => Some(*number as f64),
        Value::Decimal(digits) => digits.parse().ok();
    &'a str: Value::Text(text) => Some(&**text);
    &'a Text: Value::Text(text) => Some(text);
    String: Value::Text(text) => Some(str::to_owned(text));
    &'a [u8]: Value::Bytes(bytes) => Some(&**bytes);
    &'a [Value]: Value::List(items) => Some(&**items);
    &'a BTreeMap<String, Value>: Value::Map(entries) => Some(&**entries);
}

impl<'a> FromValue<'a> for &'a Value {
    fn from_value(value: &'a Value) -> Option<Self> {
        Some(value)
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: &'a Value) -> Option<Self> {
        if matches!(value, Value::Null) { Some(None) } else { T::from_value(value).map(Some) }
    }
}
